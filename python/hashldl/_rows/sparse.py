"""Sparse features: checking them, and multiplying by them without centring them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import scipy.sparse

from hashldl._base.matrices import row_slices
from hashldl._base.types import Array

# A column whose mean is this many times its range would lose its digits in float32.
_MAX_SINGLE_OFFSET = 16
_CHUNK_ENTRIES = 1 << 18


class SparseRows(scipy.sparse.csr_array):
    """CSR with a length, so that code which walks over rows takes it as it takes an array."""

    def __len__(self) -> int:
        return int(self.shape[0])


def as_sparse_rows(X: Any) -> SparseRows:
    """Return X as CSR. The caller's matrix is shared or copied, never changed."""
    if X.ndim != 2 or X.dtype.kind not in "fiub":
        raise ValueError(f"sparse X must be a matrix of real numbers, not {X.dtype} {X.shape}")
    rows = SparseRows(X.tocsr())
    # SciPy does not check a matrix built from raw arrays, and would write out of bounds.
    in_range = not rows.nnz or 0 <= rows.indices.min() <= rows.indices.max() < rows.shape[1]
    if not in_range or (rows.indptr[1:] < rows.indptr[:-1]).any():
        raise ValueError("sparse X has indices outside its shape")
    return rows


def stacked(parts: Iterable[Any]) -> SparseRows:
    # SciPy would take parts that have a length for nested lists.
    return SparseRows(scipy.sparse.vstack([scipy.sparse.csr_array(part) for part in parts], "csr"))


def summarise_columns(X: Any) -> Array:
    """Return each column's sum, least and greatest value, counting the zeros not stored."""
    n_rows, n_columns = X.shape
    summary = np.zeros((3, n_columns))
    summary[1], summary[2] = np.inf, -np.inf
    counts = np.zeros(n_columns, np.int64)
    for rows in entry_slices(X):
        chunk = X[rows].astype(np.float64)  # A copy, since the next line works in place.
        chunk.sum_duplicates()
        np.add.at(counts, chunk.indices, 1)
        with np.errstate(invalid="ignore", over="ignore"):
            for gather, values in zip((np.add, np.minimum, np.maximum), summary, strict=True):
                gather.at(values, chunk.indices, chunk.data)
    has_zeros = counts < n_rows
    np.minimum(summary[1], 0, out=summary[1], where=has_zeros)
    np.maximum(summary[2], 0, out=summary[2], where=has_zeros)
    return summary


def entry_slices(X: Any, result_width: int = 1, entries: int = 0) -> list[slice]:
    """Cut the rows so that slices have, on average, a bounded number of entries and of results."""
    row_size = max(X.nnz // max(1, X.shape[0]), result_width)
    return row_slices(X.shape[0], row_size, max(_CHUNK_ENTRIES, entries))


def product_type(mean: Array, scale: Array) -> Any:
    """Return the type in which ``X @ W - mean @ W`` is as exact as the dense passes."""
    return np.float32 if np.abs(mean * scale).max() <= _MAX_SINGLE_OFFSET else np.float64


def scaled_rows(X: Any, rows: slice, scale: Array, dtype: Any) -> Any:
    """Return ``X[rows] * scale`` in time that follows its entries, not its width."""
    starts = X.indptr[rows.start : rows.stop + 1]
    entries = slice(starts[0], starts[-1])
    columns = X.indices[entries]
    with np.errstate(over="ignore"):
        values = (X.data[entries] * scale[columns]).astype(dtype, copy=False)
    shape = len(starts) - 1, X.shape[1]
    return scipy.sparse.csr_array((values, columns, starts - starts[0]), shape)
