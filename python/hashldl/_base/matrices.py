"""Kinds of matrix, the forms that the core reads, and slices of rows that bound memory."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from hashldl import _core
from hashldl._base.types import Array

CHUNK_VALUES = 1 << 21
# How cells say that they have no value, in lower case.
MISSING = ("", "na", "n/a", "nan", "null", "none", "-", "?", "#n/a")
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def is_sparse(X: object) -> bool:
    """Tell SciPy's sparse matrices and arrays, without the cost of importing SciPy."""
    return hasattr(X, "tocsr") and hasattr(X, "nnz")


def as_plain_array(values: Any) -> Array:
    """Like `np.asarray`, but pandas' nullable numbers stay numbers. A missing one becomes NaN."""
    if not hasattr(values, "iloc"):
        return np.asarray(values)
    types = {*values.dtypes} if values.ndim == 2 else {values.dtype}
    plain = [getattr(type, "numpy_dtype", type) for type in types]
    if not plain or not all(isinstance(type, np.dtype) and type.kind in "fiub" for type in plain):
        return np.asarray(values)
    if all(isinstance(type, np.dtype) for type in types) or not values.isna().any(axis=None):
        return values.to_numpy(np.result_type(*plain))
    return values.astype(np.float64).to_numpy()


def row_slices(n_rows: int, width: int, max_values: int = CHUNK_VALUES) -> list[slice]:
    """Cut the rows into slices of at most `max_values` values, or one row."""
    step = max(1, max_values // max(1, width))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def empty_on_cache_line(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Like `np.empty`. A short row that straddles cache lines takes half as long again to fetch."""
    n_bytes = math.prod(shape) * dtype.itemsize
    memory = np.empty(n_bytes + 63, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:n_bytes].view(dtype).reshape(shape)


def is_readable(X: Array) -> bool:
    """Tell whether the core can read X where it lies: floats, with contiguous rows or columns."""
    if not (isinstance(X, np.ndarray) and X.dtype in _FLOATS):
        return False
    flags = X.flags
    return flags.aligned and (
        flags.c_contiguous or (X.strides[0] == X.itemsize and X.strides[1] > 0)
    )


def as_floats(X: Array) -> Array:
    """Return X in a form that the core reads, with no change of value and no needless copy."""
    if is_readable(X):
        return X
    exact = np.float32 if np.can_cast(X.dtype, np.float32) else np.float64
    if is_sparse(X):
        return X.astype(exact, copy=False).toarray()  # type: ignore[attr-defined]
    return np.array(X, dtype=exact, order="K")


def as_float_rows(X: Array) -> Array:
    """Like `as_floats`, but in C order."""
    return _core.in_c_order(as_floats(X))


def owned_rows(X: Array) -> Array:
    """Return a C-ordered float copy of X, for keeping."""
    rows = as_float_rows(X)
    return np.array(rows, copy=True if np.may_share_memory(rows, X) else None)


def float_chunks(X: Array, cached_by: int = 0) -> Iterator[tuple[slice, Array]]:
    """Yield (rows, values) for the core. Chunks do not depend on X's type, so neither do sums.

    A pass that makes no sums names its threads in `cached_by`. Any copies are then small enough to
    stay in their caches.
    """
    task_rows = 2048  # The core's unit of work.
    step = max(1, 4 * CHUNK_VALUES // (X.shape[1] * task_rows)) * task_rows
    if cached_by and not is_readable(X):
        step = min(step, cached_by * task_rows)
    for rows in row_slices(len(X), 1, step):
        yield rows, as_floats(X[rows])
