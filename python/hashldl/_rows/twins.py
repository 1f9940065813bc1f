"""Twins are rows with equal features. They must never stand on both sides of a test."""

from typing import Any, NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.matrices import is_sparse, row_slices
from hashldl._base.types import Array
from hashldl._rows.training_set import TrainingSet

_CACHED_VALUES = 1 << 15
_GLANCED_COLUMNS = 6
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
_SAMPLE_ROWS = 20_000
_MAX_FEW_VALUES = 256
_COPIED_SHARE = 0.9


class Twins(NamedTuple):
    """The distinct rows, in order of first appearance, and which of them each row equals."""

    first_rows: Array
    of_row: Array

    @classmethod
    def by_key(cls, keys: Array) -> Twins:
        groups = _core.Groups(np.ascontiguousarray(keys, np.uint64)[:, None])
        return cls(groups.first_rows.astype(np.int64), groups.group_of_row.astype(np.int64))

    @property
    def exist(self) -> bool:
        return len(self.first_rows) < len(self.of_row)

    def are_copies(self, D: Array) -> bool:
        """Tell whether nearly every set of twins agrees exactly in its rows of D."""
        differs = np.abs(D - D[self.first_rows][self.of_row]).max(axis=1) > 1e-9
        agrees = np.bincount(self.of_row, differs) == 0
        return bool(agrees[np.bincount(self.of_row) > 1].mean() >= _COPIED_SHARE)

    def sums(self, values: Array, weights: Array) -> Array:
        """Return the weighted sum of the rows of `values` for each distinct row."""
        from scipy.sparse import csc_array

        entries = weights, self.of_row, np.arange(len(weights) + 1)
        return csc_array(entries, (len(self.first_rows), len(weights))) @ values


def _mixed(values: Array, columns: Array) -> Array:
    """Hash each value with its column. Zero stays 0, so dense and sparse rows agree."""
    bits = np.add(values, 0.0, dtype=np.float64).view(np.uint64)  # The sum turns -0.0 into 0.0.
    bits ^= bits >> np.uint64(32)
    bits *= (2 * columns.astype(np.uint64) + np.uint64(1)) * _GOLDEN_RATIO
    bits ^= bits >> np.uint64(29)
    bits *= _GOLDEN_RATIO
    bits ^= bits >> np.uint64(32)
    return bits


def row_keys(X: Any) -> Array:
    """Return a 64-bit hash of each row's values, whatever their type. Saved models rely on it."""
    if is_sparse(X):
        X = X.astype(np.float64).tocsr()  # A copy, since the next line works in place.
        X.sum_duplicates()
        totals = np.append(np.uint64(0), _mixed(X.data, X.indices).cumsum())
        return np.diff(totals[X.indptr])
    keys, columns = np.empty(len(X), np.uint64), np.arange(X.shape[1])
    for rows in row_slices(len(X), X.shape[1], _CACHED_VALUES):
        keys[rows] = np.einsum("ij->i", _mixed(X[rows], columns))
    return keys


def _glance(part: TrainingSet, n_threads: int) -> Array:
    """Hash a few columns, which tells most rows apart without reading them."""
    if part.is_sparse or part.shape[1] <= _GLANCED_COLUMNS:
        return row_keys(part.features)
    first = (part.shape[1] - _GLANCED_COLUMNS) // 2
    return row_keys(part.features[:, first : first + _GLANCED_COLUMNS])


def _look_closer(part: TrainingSet, keys: Array, suspects: Array, n_threads: int) -> Array:
    first, last = np.searchsorted(suspects, [part.first_row, part.first_row + len(part)])
    own, keys = suspects[first:last] - part.first_row, keys.copy()
    for some in row_slices(len(own), part.shape[1]):
        keys[own[some]] = row_keys(part.features[own[some]])
    return keys


def find_keys(data: TrainingSet) -> Array | None:
    """Return keys that are equal only among twins, or None if there are surely no twins."""
    by_part = data.map(_glance, n_threads=1)
    keys = data.gather(by_part)
    ordered = np.sort(keys)
    if (ordered[1:] != ordered[:-1]).all():
        return None
    if data.is_sparse or data.shape[1] <= _GLANCED_COLUMNS:
        return keys
    alike = Twins.by_key(keys).of_row
    suspects = np.flatnonzero(np.bincount(alike)[alike] > 1)
    return data.gather(data.map(_look_closer, by_part, suspects, n_threads=1))


def join_groups(groups: Array, twins: Twins) -> Array | None:
    """Return the groups, with those that share twins made one. None if that leaves too few."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = groups, groups[twins.first_rows][twins.of_row]
    graph = coo_array((np.ones(len(groups)), links), (groups.max() + 1,) * 2)
    joined = connected_components(graph, directed=False)[1][groups]
    largest = max(len(groups) // 2, int(np.bincount(groups).max()))
    return joined if np.bincount(joined).max() <= largest else None


def most_values(X: Array) -> int:
    """Return how many distinct values the most varied column has."""
    ordered = np.sort(X, axis=0)
    return int((ordered[1:] != ordered[:-1]).sum(axis=0).max(initial=0)) + 1


def repeat_by_chance(data: TrainingSet, twins: Twins) -> bool:
    """Tell whether the features have so few values that new rows will repeat old ones.

    Copies of rows, and the votes on one item, stop being twins once each column is shuffled.
    """
    if 10 * len(twins.first_rows) > len(twins.of_row):
        return False
    random = np.random.default_rng(0)
    count = np.clip(_SAMPLE_ROWS * 100 // data.shape[1], 2, _SAMPLE_ROWS)
    X: Any = data.sample(count, random).features
    X = X.toarray() if data.is_sparse else X
    n_shuffled = len(np.unique(row_keys(random.permuted(X, axis=0))))
    return most_values(X) <= _MAX_FEW_VALUES and 2 * n_shuffled <= len(X)
