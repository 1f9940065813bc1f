"""The rows that an estimator learns from, wherever they lie."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from hashldl._base.matrices import is_sparse
from hashldl._base.types import Array
from hashldl._base.validation import check_finite, check_integer
from hashldl._rows.sampling import sample_numbers

# What `map` returns. It may lie on a cluster, so only the set's own methods can read it.
PerPart = Any


class TrainingSet:
    """Checked features, dense or sparse, with each row's distribution, weight and group, if any.

    The rows come in parts, each a TrainingSet that knows its `first_row`. In memory the set is its
    own only part. On a cluster the features stay on the workers, and the rest is here too. Code
    that reads features only through `map` and `take` runs on either.
    """

    def __init__(
        self,
        features: Array,
        distributions: Any = None,
        weights: Array | None = None,
        groups: Array | None = None,
        first_row: int = 0,
    ) -> None:
        self.features, self.distributions = features, distributions
        self.weights, self.groups, self.first_row = weights, groups, first_row
        self.shape, self.is_sparse = features.shape, is_sparse(features)

    def __len__(self) -> int:
        return int(self.shape[0])

    @cached_property
    def label_mean(self) -> Array:
        return np.einsum("ij->j", self.distributions) / len(self)

    def map(self, function: Callable[..., Any], *arguments: Any, n_threads: int) -> PerPart:
        """Call ``function(part, *arguments, n_threads=...)`` on each part, where that lies.

        An argument that came from `map` gives each part its own result.
        """
        return function(self, *arguments, n_threads=n_threads)

    def reduce(self, results: PerPart) -> Any:
        """Add up the parts' results: arrays, or sequences of them."""
        return results

    def gather(self, results: PerPart, rows: Array | None = None) -> Array:
        """Join the parts' arrays. With `rows`, fetch only the rows that have these numbers."""
        return results if rows is None else results[rows]

    def unzip(self, pairs: PerPart) -> tuple[PerPart, PerPart]:
        return pairs

    def take(self, rows: Array | None = None) -> "TrainingSet":
        """Return the rows with these numbers, or all of them, in memory."""
        beside = self.distributions, self.weights, self.groups
        D, weights, groups = (
            each if each is None or rows is None else each[rows] for each in beside
        )
        return TrainingSet(self._take_features(rows), D, weights, groups)

    def _take_features(self, rows: Array | None) -> Array:
        return self.gather(self.features, rows)

    def sample(self, max_samples: int | None, random: np.random.Generator) -> "TrainingSet":
        """Take at most `max_samples` random rows. If some are left out, check all for NaN."""
        if max_samples is None or len(self) <= check_integer("max_samples", max_samples):
            return self.take()
        self.check_finite()
        return self.take(sample_numbers(len(self), max_samples, random))

    def check_finite(self) -> None:
        self.reduce(self.map(_check_part, n_threads=1))

    def require_memory(self, alternative: str) -> None:
        """Refuse rows that are not in memory, and say what X would need instead."""


def _check_part(part: TrainingSet, n_threads: int) -> int:
    check_finite(part.features)
    return len(part)
