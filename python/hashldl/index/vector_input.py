"""Checking the vectors that users pass, and choosing the type to keep them in."""

import numpy as np

from hashldl._base.matrices import is_readable, is_sparse, row_slices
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


def narrowest(X: Array, at_least: np.dtype[np.generic] = _TYPES[0]) -> Array:
    """Return X in C order and the narrowest type that loses nothing: pixels take a byte each."""
    types = _TYPES[_TYPES.index(at_least) :]
    dtype = next((dtype for dtype in types[:-1] if _holds_exactly(dtype, X)), types[-1])
    return np.require(X, dtype, ["C", "A"])
