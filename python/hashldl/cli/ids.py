"""Between a file's column of ids and an index's ids, with no Python string for each."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from hashldl._base.arrow import joined
from hashldl._base.types import Array
from hashldl._core import Texts
from hashldl.index.ids import Ids


def as_integers(column: Any) -> Array | None:
    """Return the ids as integers, if they would be written back the same."""
    try:
        numbers = joined(column.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    is_faithful = numbers.cast(column.type).equals(joined(column))
    return np.from_dlpack(numbers) if is_faithful else None


def as_texts(column: Any) -> Texts:
    column = joined(column.cast(pa.large_string()))
    _, offsets, utf8 = column.buffers()
    starts = np.frombuffer(offsets, np.int64)[column.offset :][: len(column) + 1]
    return Texts(starts, np.frombuffer(utf8 or b"", np.uint8))


def ids_for(index: Any, column: Any, path: str) -> Ids:
    """Return a column's ids in the index's own kind. A new index takes integers if it can."""
    if index.id_type is str:
        return as_texts(column)
    if (integers := as_integers(column)) is not None:
        return integers
    if index.id_type is int:
        raise ValueError(
            f"the index has integer ids, but those of {path} are text; an index takes both only "
            "if it is built with --text-ids"
        )
    return as_texts(column)


@contextmanager
def explaining_ids(path: str, column: str | None) -> Iterator[None]:
    """Make an error about a repeated id say where it is, and what to do."""
    try:
        yield
    except ValueError as error:
        if str(error).endswith("is already in the index"):
            raise ValueError(f"{path}: {error}; --replace gives it its new row") from None
        if not str(error).endswith("is given more than once"):
            raise
        raise ValueError(
            f"{path}: {error} in {column!r}. Each item needs its own id: choose another column "
            "with --id, or number the rows by leaving this one out with --ignore"
        ) from None
