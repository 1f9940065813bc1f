"""The text ids of an index's items. They are saved with the index, as Arrow lays out strings."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashldl._base.types import Array
from hashldl.cli.writers import as_column


def _joined(values: Any) -> Any:
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def as_numbers(texts: Any) -> Array | None:
    """Return the ids as integers, if they are distinct and would be written back the same."""
    try:
        numbers = _joined(texts.cast(pa.int64()))
    except pa.ArrowInvalid:
        return None
    if not pc.all(pc.equal(numbers.cast(pa.string()), texts)).as_py():
        return None
    ids = np.from_dlpack(numbers)
    ordered = np.sort(ids)
    return ids if (ordered[1:] > ordered[:-1]).all() else None


def annotations_for(texts: Any) -> dict[str, Array]:
    joined = _joined(texts.cast(pa.large_string()))
    _, offsets, data = joined.buffers()
    starts = np.frombuffer(offsets, np.int64)[joined.offset :][: len(joined) + 1]
    return {"id_offsets": starts, "id_text": np.frombuffer(data, np.uint8)}


class ItemNames:
    """Gives the id that the user knows for each id of an index."""

    def __init__(self, annotations: dict[str, Any]) -> None:
        self._texts = None
        if "id_offsets" in annotations:
            offsets, text = annotations["id_offsets"], annotations["id_text"]
            self._offsets = offsets
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
            self._texts = pa.Array.from_buffers(pa.large_string(), len(offsets) - 1, buffers)
            self._texts.validate(full=True)

    def __getitem__(self, ids: Array) -> Any:
        column = as_column(ids)
        if self._texts is None:
            return column
        named = (ids.ravel() >= 0) & (ids.ravel() < len(self._texts))
        rows = ids.ravel()[named]
        named[named] = self._offsets[rows + 1] > self._offsets[rows]  # A removed row's is blank.
        if named.all():
            return self._texts.take(column)
        # Rows that were added later, from Python, have only their numbers.
        texts = self._texts.take(pa.array(ids.ravel(), mask=~named))
        return pc.coalesce(texts, column.cast(pa.large_string()))
