"""Checking vectors, and keeping them for reranking."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import is_readable, is_sparse, row_slices
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_finite
from hashldl._rows.nearest import lengths_of, merged, nearest_rows

_TYPES = [np.dtype(name) for name in ("uint8", "float16", "float32", "float64")]
_SPARE_SHARE = 1 / 16
_CACHED_VALUES, _SEARCHED_VALUES = 1 << 16, 1 << 23
# Squares of values within this factor of 1 fit in float64.
MAX_MAGNITUDE = 1e140
_SAFE_VALUE = 1e130  # No row of such values is that long.


def check_vectors(X: MatrixLike, metric: str) -> Array:
    """Return X as a matrix whose rows all have distances. A single vector may be flat."""
    if is_sparse(X):
        raise TypeError("VectorIndex needs dense vectors; convert sparse ones with toarray()")
    if np.ma.is_masked(X):
        raise ValueError(f"X has a masked value in row {np.argwhere(np.atleast_2d(X.mask))[0, 0]}")
    X = np.array(X, copy=None, ndmin=2)
    X = X.astype(np.float64) if X.dtype == object else X
    if X.ndim != 2 or X.dtype.kind not in "fiub" or X.shape[1] == 0:
        raise ValueError(f"X must be a numeric matrix, not {X.dtype} with shape {X.shape}")
    if metric != "cosine" and is_readable(X) and float(np.einsum("ij,ij->", X, X)) < _SAFE_VALUE**2:
        return X
    check_finite(X)
    if metric == "cosine" or X.dtype.itemsize > 4:
        lengths = lengths_of(X)
        if lengths.max(initial=0) > MAX_MAGNITUDE:
            raise ValueError(f"row {lengths.argmax()} of X is too large to measure")
        if metric == "cosine" and lengths.min(initial=1) < 1 / MAX_MAGNITUDE:
            raise ValueError(f"row {lengths.argmin()} of X is zero, so it has no cosine")
    return X


def _holds_exactly(dtype: np.dtype[np.generic], X: Array) -> bool:
    if np.can_cast(X.dtype, dtype):
        return True
    with np.errstate(over="ignore", invalid="ignore"):
        return all(
            np.array_equal(X[rows].astype(dtype), X[rows])
            for rows in row_slices(len(X), X.shape[1], _CACHED_VALUES)
        )


def can_share(X: Array) -> bool:
    """Tell whether the core can read X where it lies."""
    return X.dtype in _TYPES and X.flags.c_contiguous and X.flags.aligned


@dataclass(frozen=True)
class Vectors:
    """Rows in a few arrays. Adding never moves or changes the rows that are there.

    Successive Vectors share `room`, the array that the last segment is the start of.
    """

    n_features: int
    metric: str
    segments: tuple[Array, ...] = ()
    room: Array | None = None
    core: _core.KeptVectors = field(init=False)

    def __post_init__(self) -> None:
        core = _core.KeptVectors(self.segments, self.n_features, self.metric)
        object.__setattr__(self, "core", core)

    def _with(self, segments: tuple[Array, ...], room: Array | None = None) -> Self:
        return type(self)(self.n_features, self.metric, segments, room)

    def shared(self, X: Array) -> Self:
        return self._with((*self.segments, X))

    def copied(self, X: Array) -> Self:
        """Append X in the narrowest type that loses nothing: pixels take a byte each."""
        # Never narrowing again keeps a run of small adds in one segment.
        types = _TYPES[0 if self.room is None else _TYPES.index(self.room.dtype) :]
        dtype = next((dtype for dtype in types[:-1] if _holds_exactly(dtype, X)), types[-1])
        room, full = self.room, self.segments[:-1]
        used = 0 if room is None else len(self.segments[-1])
        if room is None or room.dtype != dtype or used + len(X) > len(room):
            capacity = max(len(X), int(sum(map(len, self.segments)) * _SPARE_SHARE))
            room, full, used = np.empty((capacity, self.n_features), dtype), self.segments, 0
        room[used : used + len(X)] = X
        return self._with((*full, room[: used + len(X)]), room)

    def nearest(self, Q: Array, k: int, rows: Array, n_threads: int) -> tuple[Array, Array]:
        """Search these ascending rows exactly. There must be at least one."""
        best, start = None, 0
        for segment in self.segments:
            for part in row_slices(len(segment), self.n_features, _SEARCHED_VALUES):
                share = rows[slice(*rows.searchsorted([start + part.start, start + part.stop]))]
                X = (
                    segment[part]
                    if len(share) == part.stop - part.start
                    else segment[share - start]
                )
                if len(X):
                    found = nearest_rows(X, Q, min(k, len(X)), self.metric, n_threads)
                    best = merged(best, found._replace(rows=share[found.rows]), k)
            start += len(segment)
        assert best
        return best.distances, best.rows

    def only(self, rows: Array) -> Self:
        """Keep these ascending rows."""
        starts = np.cumsum([0, *map(len, self.segments)])
        shares = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        parts = zip(self.segments, starts, shares, strict=False)
        return self._with(tuple(part[share - start] for part, start, share in parts if len(share)))
