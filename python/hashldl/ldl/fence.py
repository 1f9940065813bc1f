"""Keeping wild values, such as -999 for "unknown", from a model that would take them literally."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.special import chdtri

from hashldl import _core
from hashldl._base.limits import MAX_NARROW_FEATURES
from hashldl._base.matrices import as_floats, is_sparse, row_slices
from hashldl._base.types import Array
from hashldl._base.validation import RowError, check_finite
from hashldl._rows.sampling import sample_numbers
from hashldl._rows.training_set import TrainingSet
from hashldl._saving.storage import Storable

_N_STAND_INS = 8
_CHUNK_VALUES = 1 << 22
_SAMPLE_ROWS = 128
# A wild value is this many times farther from the median than all usual ones. Where few rows of
# the sample differ from the median, they show the usual values less well.
_GAP, _GAP_AMONG_FEW, _FEW = 8, 100, 48
_FALSE_ALARM_RATE = 1e-3
# In widths of the training range: how far a query may extrapolate, and where it becomes unknown.
_MARGIN, _FAR = 0.1, 1


def _usual_reach(deviations: Array) -> tuple[Array, Array]:
    """Return each row's last value before a gap in its top quarter, and where wild ones begin."""
    ordered, size = np.sort(deviations), deviations.shape[1]
    n_varying = np.count_nonzero(ordered, axis=1)
    gaps = np.where(n_varying >= min(_FEW, size - 1), _GAP, _GAP_AMONG_FEW)
    top = ordered[:, size - 1 - size // 4 :]
    may_be_last = np.arange(top.shape[1] - 1, 0, -1) <= n_varying[:, None] // 4
    is_last = (top[:, 1:] / gaps[:, None] > top[:, :-1]) & may_be_last
    last = np.column_stack([is_last, np.ones(len(top), bool)]).argmax(axis=1)
    reach = top[np.arange(len(top)), last]
    return reach, np.where(n_varying >= 4, gaps * reach, np.inf)


def _sums_beyond(
    part: TrainingSet, columns: Array, limits: Array, mean: Array, n_threads: int
) -> Array:
    """Count the rows below and above the limits of these columns, and sum their labels' offsets."""
    sums = np.zeros((2, len(columns), len(mean) + 1))
    for rows in row_slices(len(part), part.shape[1]):
        X = as_floats(part.features[rows])[:, columns]
        offsets = np.column_stack([np.ones(len(X)), part.distributions[rows] - mean])
        sums += [(limits[0] > X).T @ offsets, (limits[1] < X).T @ offsets]
    return sums


def _tell_of_labels(data: TrainingSet, columns: Array, limits: Array) -> Array:
    """Tell whether the rows beyond each limit have labels that differ by more than chance."""
    sums = data.reduce(data.map(_sums_beyond, columns, limits, data.label_mean, n_threads=1))
    variances = data.distributions.var(axis=0) + 1e-12
    scores = (np.square(sums[..., 1:]) / variances).max(axis=2) / sums[..., 0].clip(1)
    return (sums[..., 0] > 2) & (scores > chdtri(1, _FALSE_ALARM_RATE / len(variances)))


def _stays_sparse(X: Any) -> bool:
    return is_sparse(X) and X.shape[1] > MAX_NARROW_FEATURES


def _entries_by_column(part: TrainingSet, n_threads: int) -> Array:
    X: Any = part.features
    return np.bincount(X.indices, minlength=X.shape[1])


def _dense_columns(part: TrainingSet, columns: Array, n_threads: int) -> Array:
    return as_floats(part.features[:, columns])


def _changed(part: TrainingSet, change: Callable[[Array], Array], n_threads: int) -> Array:
    return change(part.features)


class Fence(Storable):
    """Values are clipped to the low and high `edges`. Those beyond the `limits` count as unknown.

    `stand_ins` are usual values, one from each eighth of a column.
    """

    def __init__(self, edges: Array, limits: Array, stand_ins: Array) -> None:
        self.edges, self.limits, self.stand_ins = edges, limits, stand_ins
        with np.errstate(over="ignore"):
            self._edges_by_size = {4: tuple(edges.astype(np.float32)), 8: tuple(edges)}

    @classmethod
    def around(cls, data: TrainingSet, n_threads: int, *, clips: bool) -> Self | None:
        """Among wide, sparse rows only the mostly filled columns, the measurements, are fenced."""
        if not (data.is_sparse and data.shape[1] > MAX_NARROW_FEATURES):
            return cls._around_all(data, n_threads, clips)
        counts = data.reduce(data.map(_entries_by_column, n_threads=1))
        if not len(filled := np.flatnonzero(2 * counts > len(data))):
            return None
        data.check_finite()
        measured = data.with_features(data.map(_dense_columns, filled, n_threads=1), len(filled))
        inner = cls._around_all(measured, n_threads, clips)
        edges, limits = np.tile([[-np.inf], [np.inf]], (2, 1, len(counts)))
        stand_ins = np.zeros((_N_STAND_INS, len(counts)))
        edges[:, filled], limits[:, filled] = inner.edges, inner.limits
        stand_ins[:, filled] = inner.stand_ins
        return cls(edges, limits, stand_ins)

    @classmethod
    def _around_all(cls, data: TrainingSet, n_threads: int, clips: bool) -> Self:
        """Wild values that tell of the labels stay known, but with `clips` move to the edge."""
        random, span = np.random.default_rng(0), data.column_summary(n_threads)[1:]
        rows = sample_numbers(len(data), min(len(data), _SAMPLE_ROWS), random)
        sample = np.array(as_floats(data.take(rows).features).T, np.float64, order="C")
        sample.sort()
        centre, sides = sample[:, len(rows) // 2], np.array([[-1], [1]])
        with np.errstate(over="ignore"):
            reach, wild = _usual_reach(np.abs(sample - centre[:, None]))
            is_wild = sides * (span - centre) > wild
            telling = np.zeros_like(is_wild)
            if len(columns := np.flatnonzero(is_wild.any(axis=0))):
                beyond = (centre + sides * wild)[:, columns]
                telling[:, columns] = _tell_of_labels(data, columns, beyond)
            usual = np.where(is_wild, centre + sides * reach, span)
            known, width = np.where(telling, span, usual), usual[1] - usual[0]
            edges = (usual if clips else known) + sides * _MARGIN * width
            limits = known + sides * _FAR * width
        limits[:, width == 0] = sides * np.inf  # A constant column is only clipped.
        ranks = (np.arange(_N_STAND_INS) + 0.5) * len(rows) / _N_STAND_INS
        return cls(edges, limits, sample[:, ranks.astype(int)].T.clip(*edges))

    def enclose(self, data: TrainingSet, n_threads: int) -> TrainingSet:
        if data.is_sparse and data.shape[1] > MAX_NARROW_FEATURES:
            tamed = data.map(_changed, self.tamed, n_threads=1)
            return data.with_features(tamed, data.shape[1], is_sparse=True)
        _, lowest, highest = data.column_summary(n_threads)
        if (lowest >= self.edges[0]).all() and (highest <= self.edges[1]).all():
            return data
        return data.select(np.arange(len(data)), self.tamed)

    def _clip(self, X: Array) -> tuple[Array, Array, Array]:
        """Return X within the edges, and the rows and columns of its unknown values."""
        if _stays_sparse(X):
            return self._clip_entries(X)
        values = as_floats(X)
        low, high = self._edges_by_size[values.itemsize]
        outside = ((values < low) | (values > high)).ravel().nonzero()[0]
        if not len(outside):
            return X, outside, outside
        rows, columns = np.divmod(outside, X.shape[1])
        if np.isinf(strays := values[rows, columns]).any():
            check_finite(X)
        values = values.copy()
        values[rows, columns] = strays.clip(low[columns], high[columns])
        is_unknown = (strays < self.limits[0, columns]) | (strays > self.limits[1, columns])
        return values, rows[is_unknown], columns[is_unknown]

    def _clip_entries(self, X: Any) -> tuple[Array, Array, Array]:
        low, high = self.edges
        outside = np.flatnonzero((X.data < low[X.indices]) | (X.data > high[X.indices]))
        if not len(outside):
            return X, outside, outside
        check_finite(X)
        X = X.astype(np.result_type(X.dtype, np.float32))  # A copy.
        X.sum_duplicates()
        limits = self.limits[:, X.indices]
        unknown = np.flatnonzero((X.data < limits[0]) | (X.data > limits[1]))
        X.data[:] = X.data.clip(low[X.indices], high[X.indices])
        return X, np.searchsorted(X.indptr, unknown, "right") - 1, X.indices[unknown]

    def tamed(self, X: Array) -> Array:
        """Return X within the edges, with a middle value for each that is unknown."""
        X, rows, columns = self._clip(X if _stays_sparse(X) else as_floats(X))
        if len(rows):
            X[rows, columns] = self.stand_ins[_N_STAND_INS // 2, columns]
        return X

    def predict(self, X: Array, predict: Callable[[Array], Array], mean: Array) -> Array:
        """Predict for the rows within the edges. Average over the stand-ins of unknown values."""
        if _stays_sparse(X):
            return self._predict_chunk(X, predict, mean)
        if len(X) == 1 and not _core.leaves_range(as_floats(X), self.edges):
            return predict(X)
        if X.shape[0] * X.shape[1] <= _CHUNK_VALUES:
            return self._predict_chunk(X, predict, mean)
        P = np.empty((len(X), len(mean)))
        for rows in row_slices(len(X), X.shape[1], _CHUNK_VALUES):
            try:
                P[rows] = self._predict_chunk(X[rows], predict, mean)
            except RowError as error:
                raise error.after(rows.start) from None
        return P

    def _predict_chunk(self, X: Array, predict: Callable[[Array], Array], mean: Array) -> Array:
        X, rows, columns = self._clip(X)
        P = predict(X)
        if not len(rows):
            return P
        unsure, places, counts = np.unique(rows, return_inverse=True, return_counts=True)
        X, average = X[unsure], np.zeros((len(unsure), len(mean)))
        for turn in range(_N_STAND_INS):
            # Columns take their stand-ins in different orders, so as not to be all low at once.
            ranks = (turn * (2 * columns + 1) + columns // 4) % _N_STAND_INS
            X[places, columns] = self.stand_ins[ranks, columns]
            average += predict(X) / _N_STAND_INS
        # So few stand-ins can miss an outcome, and the more so the more columns they stand in for.
        doubt = np.maximum(counts / X.shape[1], 1 / (2 * _N_STAND_INS))[:, None]
        P[unsure] = average + doubt.clip(max=1 - 1e-6) * (mean - average)
        return P
