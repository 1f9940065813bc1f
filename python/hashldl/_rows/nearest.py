"""Exact search among plain vectors, of any type, layout and units."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_floats, float_chunks, is_readable
from hashldl._base.types import Array

# Values within 2 to this power of 1 have squares that float64 holds with room to spare.
_SAFE_EXPONENT = 256
# A k-d tree beats the scan once there are this many rows for each of 2^dimensions corners, counting
# the dimensions that the rows really spread in.
_TREE_ROWS_PER_CORNER, _MAX_TREE_FEATURES = 64, 16
_TREE_RANGE = 1e-100, 1e100


class Nearest(NamedTuple):
    """Each query's nearest rows. Unless `finite`, some distance was NaN or too large to hold."""

    distances: Array
    rows: Array
    finite: bool


def lengths_of(X: Array) -> Array:
    return np.sqrt(np.einsum("ij,ij->i", X, X, dtype=np.float64, casting="unsafe"))


def equal_rows(X: Array) -> _core.Groups:
    """Group the rows of a float matrix that have the same bits."""
    in_words = X.shape[1] * X.itemsize % 8 == 0
    return _core.Groups(np.ascontiguousarray(X, None if in_words else float).view(np.uint64))


def _unsafe_exponent(X: Array) -> int:
    """Return the power of two near X's typical values if their squares are at risk, or else 0."""
    if X.dtype.kind != "f" or X.dtype.itemsize < 8:
        return 0
    sizes = np.abs(X[:: max(1, len(X) // 15)]).max(axis=1)
    sizes = np.sort(sizes[sizes > 0])
    exponent = int(np.frexp(sizes[len(sizes) // 2])[1]) if len(sizes) else 0
    return exponent if abs(exponent) > _SAFE_EXPONENT else 0


def _parts(X: Array, exponent: int) -> Iterator[tuple[slice, Array]]:
    if len(X) == 0 or (is_readable(X) and not exponent):
        yield slice(0, len(X)), as_floats(X)
        return
    for rows, chunk in float_chunks(X):
        with np.errstate(over="ignore"):
            scaled = np.ldexp(chunk.astype(np.float64), -exponent) if exponent else chunk
        yield rows, scaled


def _merged(earlier: Nearest | None, later: Nearest, k: int) -> Nearest:
    """Return the nearest k of what two runs of rows gave."""
    if earlier is None:
        return later
    distances = np.hstack([earlier.distances, later.distances])
    order = distances.argsort(kind="stable")[:, :k]
    return Nearest(
        np.take_along_axis(distances, order, 1),
        np.take_along_axis(np.hstack([earlier.rows, later.rows]), order, 1),
        earlier.finite and later.finite,
    )


def _search(base: Array, exponent: int, Q: Array, k: int, metric: str, n_threads: int) -> Nearest:
    if metric == "cosine":
        lengths = lengths_of(Q)[:, None]
        # A length that overflows would otherwise leave a query of zeros.
        Q = Q / np.where(lengths < np.inf, lengths.clip(1e-300), np.nan)
    best = None
    for part, rows in _parts(base, exponent):
        found = Nearest(*_core.nearest_rows(rows, Q, metric, k, n_threads))
        if part.start:
            found.rows[:] += part.start
        best = _merged(best, found, k)
    assert best
    return best


def nearest_rows(base: Array, queries: Array, k: int, metric: str, n_threads: int) -> Nearest:
    """Find each query's k nearest rows, ties in row order. k is from 1 to the number of rows."""
    exponent = _unsafe_exponent(base)
    # Only a Euclidean query has to share the base's units.
    own_exponent = exponent if metric == "euclidean" else _unsafe_exponent(queries)
    parts = [
        _search(base, exponent, Q, k, metric, n_threads) for _, Q in _parts(queries, own_exponent)
    ]
    nearest = parts[0]
    if len(parts) > 1:
        distances, rows, finite = zip(*parts, strict=True)
        nearest = Nearest(np.vstack(distances), np.vstack(rows), all(finite))
    if power := {"euclidean": exponent, "inner_product": exponent + own_exponent}.get(metric):
        with np.errstate(over="ignore"):
            np.ldexp(nearest.distances, power, out=nearest.distances)
    return nearest


def _suits_tree(rows: Array) -> bool:
    """The tree squares distances as they are, which must not overflow or vanish."""
    return bool(_TREE_RANGE[0] < float(np.abs(rows).max(initial=0)) < _TREE_RANGE[1])


def tree_is_quicker(rows: Array, metric: str) -> bool:
    is_narrow = metric == "euclidean" and rows.shape[1] <= _MAX_TREE_FEATURES
    if not (is_narrow and len(rows) >= 8 * _TREE_ROWS_PER_CORNER and _suits_tree(rows)):
        return False
    # The dimensions show in how much farther some rows' 32nd neighbours are than their 8th.
    distances = nearest_rows(rows, rows[:: max(1, len(rows) // 31)], 33, metric, 1).distances
    ratio = np.median(distances[:, -1] / distances[:, len(distances.T) // 4].clip(1e-200))
    dimensions = min(np.log(4) / np.log(max(ratio, 1.01)), rows.shape[1])
    return bool(len(rows) >= _TREE_ROWS_PER_CORNER * 2**dimensions)


class ExactSearch:
    """Searches fixed rows, through a k-d tree if that is the quicker. A tree orders ties freely."""

    def __init__(self, rows: Array, metric: str = "euclidean") -> None:
        self.rows, self.metric = rows, metric

    @cached_property
    def _tree(self) -> Any:
        if not tree_is_quicker(self.rows, self.metric):
            return None
        from scipy.spatial import KDTree

        return KDTree(self.rows, balanced_tree=False)

    def extended(self, rows: Array) -> ExactSearch:
        """Return a search of `rows`, which start with these. Any tree is kept, and not rebuilt."""
        longer = ExactSearch(rows, self.metric)
        if "_tree" in vars(self):
            longer._tree = self._tree
        return longer

    def __call__(self, queries: Array, k: int, n_threads: int) -> tuple[Array, Array]:
        if (tree := self._tree) is None or k > tree.n or not _suits_tree(queries):
            return nearest_rows(self.rows, queries, k, self.metric, n_threads)[:2]
        distances, rows = tree.query(queries, range(1, k + 1), workers=n_threads)
        if not len(rest := self.rows[tree.n :].astype(np.float64)):
            return distances, rows
        later = nearest_rows(rest, queries.astype(float), min(k, len(rest)), self.metric, n_threads)
        later.rows[:] += tree.n
        return _merged(Nearest(distances, rows, True), later, k)[:2]
