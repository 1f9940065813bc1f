"""Binary codes in files: a column of hashes or fingerprints, or a matrix of words, bytes or bits.

Hex digits, bytes and an integer are three spellings of the same bytes, in the order written. The
format says which bit is first, so an index and its queries may use different spellings.
"""

from typing import Any

import numpy as np

from hashldl import codes
from hashldl._base.listing import listing
from hashldl._base.matrices import is_sparse
from hashldl._base.types import Array, Codes
from hashldl._base.validation import RowError
from hashldl.datasets._numbers import hash_spelling, is_integer
from hashldl.datasets._roles import Roles, named_keys, usual_id
from hashldl.datasets._table import Table

BITS_PER_VALUE = {
    **dict.fromkeys(("words", "integer"), 64),
    **dict.fromkeys(("hex", "fps", "faiss", "packbits", "ubinary", "binary"), 8),
    "bits": 1,
}
USUAL_FORMATS = {"integer": "integer", "hex": "hex", "bytes": "faiss", "bits": "bits"}
_BYTE_FORMATS: dict[str, Any] = {"hex": "packbits", "integer": "packbits", "fps": "faiss"}


def spelling_of(table: Table, column: int, format: str | None, n_bits: int | None) -> str | None:
    """Say how a column spells a code in each cell. A `format` says that it holds codes."""
    cells, kind = [cell for cell in table.samples[column] if cell], table.kinds[column]
    if kind == "bytes":
        return "bytes" if format or len(set(map(len, cells))) == 1 else None
    if kind not in ("number", "text") or not cells:
        return None
    spelling = hash_spelling(cells)
    if format is None or spelling == "bits":
        return spelling
    is_hex = format in ("hex", "fps")
    if all(map(is_integer, cells)) and n_bits in (None, *range(65)):
        # Sixteen digits could be either, but few 64-bit integers are so short.
        if is_hex and spelling != "integer" and len(set(map(len, cells))) == 1:
            return "hex"
        if is_hex or format in ("words", "integer") or spelling == "integer":
            return "integer"
    if format == "bits" and all(len(cell) > 1 and not cell.strip("01") for cell in cells):
        return "bits"
    return "hex" if is_hex else spelling


def find_hashes(roles: Roles, format: str | None) -> list[int]:
    """Return the columns that hold a table's codes, if it has such and not vectors."""
    table = roles.table
    keys = set(named_keys(table))
    free = [column for column in roles.free() if column not in keys]
    if any(table.kinds[column] == "vector" for column in free):
        return []
    hashes = [column for column in free if spelling_of(table, column, None, None)]
    numbers = sorted({c for c in free if table.kinds[c] == "number"}.difference(hashes))
    if len(hashes) + len(numbers) > 1 and not roles.id and not (format and len(hashes) == 1):
        ids = usual_id(table, set(free)) if hashes else []
        hashes = [column for column in hashes if column not in ids]
    if not hashes and format in ("hex", "fps", "bits") and not numbers:
        hashes = [c for c in free if table.kinds[c] == "text"][-1:]  # Short, or of unequal lengths.
    if len(hashes) > 1 or (hashes and numbers and not format):
        if format in ("words", "integer") and all(table.kinds[c] == "number" for c in hashes):
            return hashes
        names = listing([table.names[column] for column in hashes + numbers])
        raise ValueError(
            f"{table.path} has hashes in {table.names[hashes[0]]!r}, and other columns that could "
            f"be searched; choose with `features` or `ignore` among: {names}"
        )
    return hashes


def _integers(values: Any) -> Array:
    """Return a column of signed or unsigned integers, or of their digits, as uint64."""
    import pyarrow as pa

    from hashldl._base.arrow import as_numbers

    if pa.types.is_integer(values.type) and not values.null_count:
        return as_numbers(values).astype(np.uint64)
    texts = values.cast(pa.string())
    texts = texts.fill_null("") if texts.null_count else texts
    for type in (pa.uint64(), pa.int64()):
        try:
            return as_numbers(texts.cast(type)).astype(np.uint64)
        except pa.ArrowInvalid:
            pass
    cells = texts.to_pylist()
    for row, cell in enumerate(cells):
        if not is_integer(cell):
            raise RowError("", row, f" has {cell[:60]!r}, which is not a 64-bit integer in full")
    return np.array([int(cell) % 2**64 for cell in cells], np.uint64)


def _bits(cells: list[str]) -> Array:
    for row, cell in enumerate(cells):
        if len(cell) != len(cells[0]) or cell.strip("01") or not cell:
            raise RowError("", row, f" is not a string of {len(cells[0]):,} zeros and ones")
    return np.frombuffer("".join(cells).encode(), np.uint8).reshape(len(cells), -1) == ord("1")


def default_bits(spelling: str, cell: str) -> int:
    """Return the length of the code that a sampled cell spells."""
    if spelling == "integer":
        return 64
    return len(cell) if spelling == "bits" else 4 * len(cell.lower().removeprefix("0x"))


def column_codes(columns: list[Any], spelling: str, format: str, n_bits: int) -> Codes:
    """Convert Arrow columns of hashes. Only integers may take several."""
    from hashldl.datasets._arrow_values import hex_bytes

    if spelling == "integer":
        return _integer_codes(np.column_stack(list(map(_integers, columns))), format, n_bits)
    if spelling == "hex" and format != "words" and (n_bits % 8 == 0 or format == "fps"):
        data = hex_bytes(columns[0], -(-n_bits // 8))
        if data is not None:
            return _byte_codes(data, format, n_bits)
    cells = columns[0].to_pylist()
    if spelling == "bits":
        return matrix_codes(_bits([cell or "" for cell in cells]), "bits", n_bits)
    if spelling == "bytes":
        return _byte_codes(codes.byte_rows(cells), format, n_bits)
    if format in ("hex", "integer"):
        return codes.from_hex(cells, n_bits=n_bits)
    whole_bytes = 8 * -(-n_bits // 8) if format != "words" else 64 * codes.n_words(n_bits)
    data = codes.to_bytes(codes.from_hex(cells, "fps", whole_bytes), whole_bytes)
    return _byte_codes(data, format, n_bits)


def _integer_codes(words: Array, format: str, n_bits: int) -> Codes:
    if format == "words":
        return codes.check_codes(words, n_bits)
    if format in ("hex", "integer") and words.shape[1] == 1 and n_bits <= 64:
        return codes.from_integers(words[:, 0], n_bits)
    return _byte_codes(words.astype(">u8", order="C").view(np.uint8), format, n_bits)


def _byte_codes(data: Array, format: str, n_bits: int) -> Codes:
    if format == "words":
        if data.shape[1] % 8:
            raise ValueError(f"{data.shape[1]} bytes are not a whole number of 64-bit words")
        return codes.check_codes(np.ascontiguousarray(data).view(">u8"), n_bits)
    data = data.view(np.int8) if format == "binary" else data
    return codes.from_bytes(data, _BYTE_FORMATS.get(format, format), n_bits)


def are_words(X: Any) -> bool:
    return bool(X.dtype.kind == "u" and X.dtype.itemsize == 8)


def are_rounded(X: Any) -> bool:
    """Tell floats that span the range of 64-bit integers."""
    return not is_sparse(X) and X.dtype.kind == "f" and bool(2**62 < np.abs(X).max() <= 2**64)


def usual_format(X: Any) -> str:
    """Tell the format of a matrix that is known to hold codes."""
    if are_words(X):
        return "words"
    return "packbits" if X.dtype == np.uint8 and X.max() > 1 else "bits"


def matrix_codes(X: Any, format: str, n_bits: int) -> Codes:
    """Convert rows of numbers: words, integers, bits or bytes."""
    X = X.toarray() if is_sparse(X) else X
    if format in ("words", "integer"):
        if X.dtype.kind not in "iu" or X.dtype.itemsize != 8:
            raise ValueError(f"`codes={format!r}` needs 64-bit integers, not {X.dtype}")
        return _integer_codes(X if are_words(X) else X.astype(np.uint64), format, n_bits)
    if format == "bits":
        if X.shape[1] != n_bits:
            raise ValueError(f"the codes have {X.shape[1]:,} bits, not {n_bits:,}")
        return codes.pack(X)
    # A table does not say that its numbers are bytes.
    narrow = np.int8 if format == "binary" else np.uint8
    if X.dtype.itemsize > 1 and np.array_equal(X, data := X.astype(np.int64).astype(narrow)):
        X = data
    return codes.from_bytes(X, _BYTE_FORMATS.get(format, format), n_bits)
