"""A training set whose features stay on the workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from hashldl._base.types import Array
from hashldl._rows.training_set import TrainingSet
from hashldl.distributed.futures import PartFutures


def _call_on_part(
    features: Array,
    distributions: Array | None,
    weights: Array | None,
    groups: Array | None,
    first_row: int,
    function: Callable[..., Any],
    *arguments: Any,
    n_threads: int,
) -> Any:
    part = TrainingSet(features, distributions, weights, groups, first_row)
    return function(part, *arguments, n_threads=n_threads)


def _add(a: Any, b: Any) -> Any:
    return [x + y for x, y in zip(a, b, strict=True)] if isinstance(a, (list, tuple)) else a + b


class ClusterSet(TrainingSet):
    """`features` is a Dask array from `as_row_chunks`. The others are checked, and cut alike."""

    def __init__(
        self,
        features: Any,
        distributions: PartFutures | None = None,
        weights: PartFutures | None = None,
        groups: PartFutures | None = None,
    ) -> None:
        self.shape, self.is_sparse, self.first_row = features.shape, False, 0
        self._features = PartFutures.of(features)
        self._beside = distributions, weights, groups
        self.distributions, self.weights, self.groups = (
            None if values is None else self.gather(values) for values in self._beside
        )

    def map(self, function: Callable[..., Any], *arguments: Any, n_threads: int) -> PartFutures:
        of_part = *self._beside, self._features.first_rows
        return self._features.apply(_call_on_part, [*of_part, function, *arguments])

    def reduce(self, results: PartFutures) -> Any:
        return results.combined(_add)

    def gather(self, results: PartFutures, rows: Array | None = None) -> Array:
        return np.concatenate(results.fetched()) if rows is None else results.fetch_rows(rows)

    def unzip(self, pairs: PartFutures) -> tuple[PartFutures, PartFutures]:
        return pairs.item(0), pairs.item(1)

    def _take_features(self, rows: Array | None) -> Array:
        return self.gather(self._features, rows)

    def require_memory(self, alternative: str) -> None:
        raise ValueError(f"on a cluster, X needs {alternative}, but its shape is {self.shape}")
