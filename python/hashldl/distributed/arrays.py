"""Dask arrays of rows."""

from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np

from hashldl._base.matrices import as_plain_array, row_slices
from hashldl._base.types import Array, MatrixLike, PathLike
from hashldl.distributed.frames import is_frame
from hashldl.distributed.tables import Partitions

_CHUNK_VALUES = 1 << 25


def _mapped_rows(path: Path, shape: tuple[int, ...], rows: slice) -> Array:
    X = np.load(path, mmap_mode="r")
    if X.shape != shape:
        raise ValueError(f"{path} has shape {X.shape} on a worker, but {shape} on the client")
    return X[rows]


def read_npy(path: PathLike, chunk_rows: int | None = None) -> Any:
    """Return a .npy file as a Dask array. Each worker maps the file, so all must see this path."""
    path = Path(path).resolve()
    X = np.load(path, mmap_mode="r")
    read = dask.delayed(_mapped_rows)
    step = chunk_rows or max(1, _CHUNK_VALUES // max(1, X[:1].size))
    parts = [
        da.from_delayed(read(path, X.shape, rows), X[rows].shape, X.dtype)
        for rows in row_slices(len(X), 1, step)
    ]
    return da.concatenate(parts) if parts else da.from_array(np.array(X))


def as_row_chunks(values: MatrixLike, name: str, ndim: int = 2) -> Any:
    """Return a Dask array whose chunks are whole rows, with known lengths and none empty."""
    if is_frame(values):
        values = Partitions.of(values).as_array()
    if not isinstance(values, da.Array):
        values = as_plain_array(values)
    if values.ndim != ndim or values.dtype.kind not in "fiub":
        raise ValueError(
            f"{name} must be numeric with {ndim} dimensions, not {values.dtype} {values.shape}"
        )
    if not isinstance(values, da.Array):
        values = da.from_array(values, ("auto", -1)[:ndim])
    if np.isnan(values.shape).any():
        values = values.copy().compute_chunk_sizes()
    lengths = tuple(filter(None, values.chunks[0])) or (0,)
    return values.rechunk((lengths, -1)[:ndim])


def aligned(values: MatrixLike, name: str, rows: Any, ndim: int = 2) -> Any:
    """Return `values` cut where `rows` are."""
    values = as_row_chunks(values, name, ndim)
    if len(values) != len(rows):
        raise ValueError(f"there are {len(rows):,} rows, but {name} has {len(values):,}")
    return values.rechunk({0: rows.chunks[0]})
