"""The rows that an estimator learns from, wherever they lie."""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import float_chunks, is_sparse, row_slices
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._base.validation import check_finite, check_integer
from hashldl._rows.sampling import sample_numbers

N_FOLDS = 5

# What `map` returns. It may lie on a cluster, so only the set's own methods can read it.
PerPart = Any
Change = Callable[[Array], Array] | None

_MAX_COPIED_VALUES = 1 << 26


def effective_share(weights: Array | None) -> float:
    """Return Kish's effective number of rows, as a share of all."""
    return 1.0 if weights is None else float(weights.mean() ** 2 / np.square(weights).mean())


def weights_at(weights: Array | None, rows: Array | slice) -> Array | None:
    return None if weights is None else weights[rows]


def weighted(values: Array, weights: Array | None) -> Array:
    """Multiply each row of a matrix by its weight, if there are weights."""
    return values if weights is None else values * weights[:, None].astype(values.dtype)


class _ChosenRows:
    """``change(X[rows])``, made only a piece at a time, for an X that is mapped or large."""

    def __init__(self, X: Any, rows: Array, change: Change) -> None:
        self._X, self._rows, self._change = X, rows, change or np.asarray
        self.shape, self.size = (len(rows), X.shape[1]), len(rows) * X.shape[1]
        self.dtype = self[:0].dtype

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, where: Any) -> Array:
        if not isinstance(where, tuple):
            return self._change(self._X[self._rows[where]])
        pieces = row_slices(*self.shape)
        return np.vstack([self[rows][:, where[1]].copy() for rows in pieces])[where[0]]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:], dtype)


def choose_rows(X: Any, rows: Array, change: Change) -> Any:
    if is_sparse(X):
        return X[rows] if change is None else _ChosenRows(X, rows, change)
    chosen = _ChosenRows(X, rows, change)
    is_mapped = isinstance(X, np.memmap) or isinstance(getattr(X, "base", None), np.memmap)
    return chosen if is_mapped or chosen.size > _MAX_COPIED_VALUES else chosen[:]


class TrainingSet:
    """Checked features, dense or sparse, with each row's distribution, weight and group, if any.

    The rows come in parts, each a TrainingSet that knows its `first_row`. In memory the set is its
    own only part. On a cluster the features stay on the workers, and the rest is here too. Code
    that reads features only through `map` and `take` runs on either.

    The set that a self-tuning estimator learns from has no twins, and weights with a mean of 1. If
    it has groups, rows are held out by `folds`, and otherwise in any way.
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
        self._known: dict[str, Any] = {}  # About the features, whatever the labels.

    def __len__(self) -> int:
        return int(self.shape[0])

    @cached_property
    def label_mean(self) -> Array:
        if self.weights is not None:
            return np.einsum("i,ij->j", self.weights, self.distributions) / self.weights.sum()
        return np.einsum("ij->j", self.distributions) / len(self)

    @cached_property
    def folds(self) -> Array:
        """Each row's fold, of up to `N_FOLDS`. Groups stay whole, and the folds are about even."""
        if self.groups is None:
            return np.random.default_rng(0).permutation(len(self)) % N_FOLDS
        groups = np.unique(self.groups, return_inverse=True)[1]
        ranks = np.argsort(np.argsort(-np.bincount(groups), kind="stable"), kind="stable")
        turns = ranks % (2 * N_FOLDS)  # The largest first, dealt forth and back.
        return np.minimum(turns, 2 * N_FOLDS - 1 - turns)[groups]

    def map(self, function: Callable[..., Any], *arguments: Any, n_threads: int) -> PerPart:
        """Call ``function(part, *arguments, n_threads=...)`` on each part, where that lies.

        An argument that came from `map` or `split` gives each part its own result.
        """
        return function(self, *arguments, n_threads=n_threads)

    def side_by_side[Result](
        self, function: Callable[[Any], Result], items: Sequence[Any], n_threads: int
    ) -> list[Result]:
        """Call `function` on each item, on threads or else on workers. It must not use this set."""
        return list(parallel_map(function, items, n_threads))

    def reduce(self, results: PerPart) -> Any:
        """Add up the parts' results: arrays, or sequences of them."""
        return results

    def gather(self, results: PerPart, rows: Array | None = None) -> Array:
        """Join the parts' arrays. With `rows`, fetch only the rows that have these numbers."""
        return results if rows is None else results[rows]

    def split(self, values: Array | None) -> PerPart:
        """Give each part its own rows of `values`."""
        return values

    def unzip(self, pairs: PerPart) -> tuple[PerPart, PerPart]:
        return pairs

    def labelled(self, distributions: Any, weights: Array | None, groups: Array | None) -> Self:
        """Return the same features with other values beside them."""
        other = copy.copy(self)
        other.distributions, other.weights, other.groups = distributions, weights, groups
        for name in ("label_mean", "folds", "_beside"):
            vars(other).pop(name, None)
        return other

    def _beside_rows(self, rows: Array | None) -> list[Any]:
        beside = self.distributions, self.weights, self.groups
        return [each if each is None or rows is None else each[rows] for each in beside]

    def take(self, rows: Array | None = None) -> TrainingSet:
        """Return the rows with these numbers, or all of them, in memory."""
        D, weights, groups = self._beside_rows(rows)
        return TrainingSet(self._take_features(rows), D, weights, groups)

    def _take_features(self, rows: Array | None) -> Array:
        return self.gather(self.features, rows)

    def select(self, rows: Array, change: Change = None) -> TrainingSet:
        """Return the rows with these ascending numbers, where they lie, with features changed."""
        D, weights, groups = self._beside_rows(rows)
        weights = None if weights is None else weights / weights.mean()
        groups = None if groups is None or groups.min() == groups.max() else groups
        return self._select_features(rows, change).labelled(D, weights, groups)

    def _select_features(self, rows: Array, change: Change) -> TrainingSet:
        return TrainingSet(choose_rows(self.features, rows, change))

    def with_features(self, parts: PerPart, width: int, is_sparse: bool = False) -> TrainingSet:
        """Return the same rows with other features, which came from `map`."""
        return TrainingSet(parts, self.distributions, self.weights, self.groups)

    def sample(self, max_samples: int | None, random: np.random.Generator) -> TrainingSet:
        """Take at most `max_samples` random rows. If some are left out, check all for NaN."""
        if max_samples is None or len(self) <= check_integer("max_samples", max_samples):
            return self.take()
        self.check_finite()
        return self.take(sample_numbers(len(self), max_samples, random))

    def column_summary(self, n_threads: int) -> Array:
        """Return each column's sum, least and greatest value. This rejects NaN and infinity."""
        if "summary" not in self._known:
            parts = self.gather(self.map(_summaries, n_threads=n_threads))
            with np.errstate(over="ignore", invalid="ignore"):
                summary = np.array([parts[:, 0].sum(0), parts[:, 1].min(0), parts[:, 2].max(0)])
            if not np.isfinite(summary).all():
                self.check_finite()
            self._known["summary"] = summary
        return self._known["summary"]

    def check_finite(self) -> None:
        self.reduce(self.map(_check_part, n_threads=1))

    def require_memory(self, alternative: str) -> None:
        """Refuse rows that are not in memory, and say what X would need instead."""


class Draw:
    """Random rows in random order, the heavier the likelier, so that any `first` few stand for all.

    This is priority sampling (Duffield, Lund & Thorup 2007).
    """

    def __init__(self, data: TrainingSet, count: int, random: np.random.Generator) -> None:
        self._weights = data.weights
        if data.weights is None or not count:
            self.rows = random.choice(len(data), min(len(data), count), replace=False)
            return
        priorities = data.weights / (1 - random.random(len(data)))
        order = np.argsort(-priorities)[: count + 1]
        self.rows, self._thresholds = order[:count], np.append(priorities[order], 0)

    def first(self, count: int | None = None) -> tuple[Array, Array | None]:
        """Return the rows, and weights with a mean of 1 that make up for how they were drawn."""
        rows = self.rows[:count]
        if self._weights is None or not len(rows):
            return rows, None
        weights = np.maximum(self._weights[rows], self._thresholds[len(rows)])
        return rows, weights / weights.mean()


def _check_part(part: TrainingSet, n_threads: int) -> int:
    if not isinstance(part.features, _ChosenRows):  # Those were checked before they were chosen.
        check_finite(part.features)
    return len(part)


def _summaries(part: TrainingSet, n_threads: int) -> Array:
    """Return the sums, minima and maxima of the columns, for each chunk of rows."""
    X = part.features
    if part.is_sparse:
        from hashldl._rows.sparse import summarise_columns

        return summarise_columns(X)[None]
    return np.array([_core.summarise_columns(rows, n_threads) for _, rows in float_chunks(X)])
