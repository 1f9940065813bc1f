"""Arrow columns as numbers or text. A fault is a RowError, to which the table adds the place."""

import binascii
import uuid
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashldl._base.arrow import as_numbers
from hashldl._base.matrices import MISSING
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._base.validation import RowError

_LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType
_TEXTS = pa.string(), pa.large_string(), pa.string_view()
_BYTES = pa.binary(), pa.large_binary(), pa.binary_view()


def is_list(type: Any) -> bool:
    return isinstance(type, _LISTS)


def is_text(type: Any) -> bool:
    return type in _TEXTS


def is_bytes(type: Any) -> bool:
    return type in _BYTES or pa.types.is_fixed_size_binary(type)


def is_number(type: Any) -> bool:
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(type) for test in tests)


def own_buffer(data: bytes | memoryview) -> Any:
    """Copy bytes for Arrow's threads. One that frees Python's memory at exit aborts the process."""
    buffer = pa.allocate_buffer(len(data))
    memoryview(buffer).cast("B")[:] = data
    return buffer


def plain(values: Any) -> Any:
    """Return a column without its dictionary or extension, such as a tensor's shape."""
    if isinstance(values, pa.ChunkedArray):
        values = values.combine_chunks()
    if pa.types.is_dictionary(values.type):
        return values.dictionary_decode()
    if not isinstance(values, pa.ExtensionArray):
        return values
    if values.type.extension_name == "arrow.uuid":
        cells = values.storage.to_pylist()
        return pa.array([cell and str(uuid.UUID(bytes=cell)) for cell in cells], pa.string())
    return values.storage


def _bytes_as_text(cell: bytes) -> str:
    text = cell.decode(errors="replace")
    return text if text.isprintable() and "\ufffd" not in text else cell.hex()


def as_texts(values: Any) -> Any:
    values = plain(values)
    if is_bytes(values.type):
        return pa.array([_bytes_as_text(cell or b"") for cell in values.to_pylist()], pa.string())
    texts = values.cast(pa.string())
    return texts.fill_null("") if texts.null_count else texts


def _as_floats(values: Any, width: int) -> Any:
    try:
        return values.cast(pa.float64())
    except pa.ArrowInvalid:
        start, end = 0, len(values)
    while end - start > 1:  # Arrow does not say which value it was.
        middle = (start + end) // 2
        try:
            values[start:middle].cast(pa.float64())
            start = middle
        except pa.ArrowInvalid:
            end = middle
    raise RowError("", start // width, f"{str(values[start])[:60]!r} is not a number")


def _split_vectors(texts: Any) -> Any:
    """Split cells such as [1, 2], [1 2] or {1,2}."""
    inner = pc.ascii_trim(texts, "[]{} \n")
    first = (inner[0].as_py() or "") if len(inner) else ""
    if "," in first:
        with suppress(pa.ArrowInvalid):  # Most files use one separator all the way down.
            lists = pc.split_pattern(inner, ", " if ", " in first else ",")
            return lists.cast(pa.list_(pa.float64()))
    return pc.ascii_split_whitespace(pc.replace_substring(inner, ",", " "))


def hex_bytes(texts: Any, n_bytes: int) -> Array | None:
    """Decode cells that are all plain hex of this length, without a Python string for each."""
    parts = []
    for chunk in filter(len, getattr(texts, "chunks", [texts])):
        if chunk.type not in (pa.string(), pa.large_string()) or chunk.null_count:
            return None
        _, offsets, data = chunk.buffers()
        starts = np.frombuffer(offsets, np.int32 if chunk.type == pa.string() else np.int64)
        starts = starts[chunk.offset :][: len(chunk) + 1]
        if (np.diff(starts) != 2 * n_bytes).any():
            return None
        try:
            parts.append(binascii.a2b_hex(memoryview(data)[starts[0] : starts[-1]]))
        except ValueError:
            return None
    return np.frombuffer(b"".join(parts), np.uint8).reshape(-1, n_bytes)


def as_block(values: Any, width: int, has_gaps: bool = False) -> Array:
    """Return a column of numbers, or of vectors, as a matrix that is finite but for its gaps."""
    if width > 1 and getattr(values, "num_chunks", 0) > 1:
        with suppress(RowError):  # The parts do not know their rows, so the whole names the fault.
            convert = partial(as_block, width=width)
            return np.concatenate(list(parallel_map(convert, values.chunks, pa.cpu_count())))
    values = plain(values)
    if is_text(values.type) and width > 1:
        values = _split_vectors(values.cast(pa.string()))
    if is_list(values.type):
        lengths = np.nan_to_num(as_numbers(pc.list_value_length(values)))
        if (lengths != width).any():
            row = (lengths != width).argmax()
            fault = f"the list has {lengths[row]:.0f} values, but others have {width}"
            raise RowError("", row, fault)
        values = values.flatten()
    if has_gaps and values.null_count == len(values):
        values = pa.nulls(len(values), pa.float64())
    if is_text(values.type):
        values = pc.ascii_trim_whitespace(values.cast(pa.large_string()))
        if has_gaps:
            values = pc.if_else(pc.is_in(pc.ascii_lower(values), pa.array(MISSING)), None, values)
        values = _as_floats(values, width)
    elif not is_number(values.type):
        raise RowError("", 0, f"it does not hold numbers, but {values.type}")
    elif not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        values = values.cast(pa.float64())
    block = as_numbers(values).reshape(-1, width)
    if (is_faulty := np.isinf(block) if has_gaps else ~np.isfinite(block)).any():
        raise RowError("", is_faulty.any(axis=1).argmax(), "the value is missing or infinite")
    return block
