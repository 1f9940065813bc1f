"""Moving columns into and out of Arrow. Its own conversions would first import pandas."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from hashldl._base.types import Array
from hashldl._core import Texts


def as_column(values: Array) -> Any:
    """Wrap an array of numbers, booleans or Python strings."""
    values = np.ascontiguousarray(values).reshape(-1)
    if values.dtype == object:
        return text_column(values.tolist())
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(type, len(values), [None, pa.py_buffer(data)])


def text_column(strings: Iterable[str]) -> Any:
    texts = Texts.of(tuple(strings))
    buffers = [None, *map(pa.py_buffer, texts.arrays())]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def joined(column: Any) -> Any:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def as_numbers(column: Any) -> Array:
    """Return a column of numbers, with NaN for any that are missing."""
    column = joined(column)
    if column.null_count:
        return column.to_numpy(zero_copy_only=False)
    return np.from_dlpack(column)
