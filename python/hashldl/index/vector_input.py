"""Checking the vectors that users pass, and choosing the type to keep them in."""

import numpy as np

from hashldl import _core
from hashldl._base.matrices import empty_on_cache_line, is_readable, is_sparse, row_slices
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import RowError, check_finite, column_names
from hashldl._rows.nearest import lengths_of

_TYPES = [np.dtype(name) for name in ("uint8", "float16", "float32", "float64")]
_CACHED_VALUES = 1 << 16
# Squares of values within this factor of 1 fit in float64.
MAX_MAGNITUDE = 1e140
_SAFE_SQUARE = 1e260  # One query that passes this needs no slower check.


def with_columns(X: MatrixLike, wanted: list[str] | None) -> MatrixLike:
    """Return a table's `wanted` columns, in that order. An array's are matched by position."""
    if wanted is None:
        return X
    if hasattr(X, "to_frame") and hasattr(X, "iloc"):  # One row of a DataFrame.
        X = X.to_frame().T
    names = column_names(X)
    if names is None or names == wanted:
        return X
    if missing := set(wanted).difference(names):
        raise ValueError(f"X lacks the column {min(missing)!r}, which the index has")
    return X[wanted] if hasattr(X, "iloc") else X.select(wanted)


def as_coded(X: Array, metric: str) -> Array:
    """Cosine is Euclidean distance between unit vectors."""
    return X / lengths_of(X)[:, None] if metric == "cosine" else X


def coded_rows(contents: _core.Contents, rows: Array, metric: str) -> Array:
    """Return these rows of an index as a search takes its queries."""
    return as_coded(contents.read_vectors(rows.astype(np.uint32)), metric)


def check_measurable(X: Array) -> None:
    """Refuse rows whose squares would all vanish."""
    if X.dtype == np.float64 and X.size and 0 < max(X.max(), -X.min()) < 1 / MAX_MAGNITUDE:
        raise ValueError("the rows of X are too small to measure; scale them up")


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
    if len(X) == 1 and is_readable(X):
        square = float(np.vdot(X, X))
        if square < _SAFE_SQUARE and (metric != "cosine" or square > 1 / _SAFE_SQUARE):
            return X
    check_finite(X)
    if metric == "cosine" or X.dtype.itemsize > 4:
        lengths = lengths_of(X)
        if lengths.max(initial=0) > MAX_MAGNITUDE:
            raise RowError("", lengths.argmax(), " of X is too large to measure")
        if metric == "cosine" and lengths.min(initial=1) < 1 / MAX_MAGNITUDE:
            raise RowError("", lengths.argmin(), " of X is zero, so it has no cosine")
    return X


def _as_halves(X: Array) -> tuple[Array, bool]:
    """Return float32 values as float16, and whether that lost nothing. NumPy's cast is slow."""
    moved = X * np.float32(2.0**-112)  # This gives the exponent float16's bias.
    bits = moved.view(np.uint32)
    is_exact = not np.bitwise_or.reduce(bits, None) & 0x70001FFF and np.abs(X).max() < 2**16
    halves = (bits >> 13 | bits >> 16 & 0x8000).astype(np.uint16).view(np.float16)
    return halves, bool(is_exact) and np.array_equal(moved * np.float32(2.0**112), X)


def _converted(X: Array, dtype: np.dtype[np.generic], must_be_exact: bool) -> Array | None:
    if X.dtype == dtype and can_share(X):
        return X
    out = empty_on_cache_line(X.shape, dtype)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        for rows in row_slices(len(X), X.shape[1], _CACHED_VALUES):
            if dtype == np.float16 and X.dtype == np.float32:
                out[rows], is_exact = _as_halves(X[rows])
            else:
                out[rows] = X[rows]
                is_exact = np.can_cast(X.dtype, dtype) or np.array_equal(out[rows], X[rows])
            if must_be_exact and not is_exact:
                return None
    return out


def can_share(X: Array) -> bool:
    """Tell whether the core can read X where it lies."""
    return X.dtype in _TYPES and X.flags.c_contiguous and X.flags.aligned


def narrowest(X: Array, at_least: np.dtype[np.generic] = _TYPES[0]) -> Array:
    """Return X in C order and the narrowest type that loses nothing: pixels take a byte each."""
    tries = (_converted(X, each, each != _TYPES[-1]) for each in _TYPES[_TYPES.index(at_least) :])
    return next(rows for rows in tries if rows is not None)
