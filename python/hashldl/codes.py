"""Packed binary codes.

A code is a row of ``uint64`` words. Bit ``j`` is bit ``j % 64`` of word ``j // 64``, and the
padding bits of the last word are 0.
"""

import binascii
import operator
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_plain_array, float_chunks, is_readable
from hashldl._base.types import Array, Codes, MatrixLike
from hashldl._base.validation import RowError, check_choice, check_finite, check_n_bits

__all__ = ["from_bytes", "from_hex", "from_integers", "pack", "to_bytes", "to_hex", "unpack"]

type ByteFormat = Literal["faiss", "packbits", "ubinary", "binary"]
_WORD, _BYTE = np.dtype(np.uint64), np.dtype(np.uint8)
# Each format's type, whether its first bit is the highest of a byte, and whether it is less 128.
_FORMATS = {
    "faiss": (_BYTE, False, False),
    "packbits": (_BYTE, True, False),
    "ubinary": (_BYTE, True, False),
    "binary": (np.dtype(np.int8), True, True),
}


def n_words(n_bits: int) -> int:
    """Return the number of words in a code of `n_bits`."""
    return -(-n_bits // 64)


def check_codes(codes: MatrixLike, n_bits: int, name: str = "codes") -> Codes:
    """Return `codes` as a C-ordered matrix of words. A single code may be one-dimensional."""
    width = n_words(n_bits)
    if type(codes) is np.ndarray and codes.dtype is _WORD and codes.shape[1:] == (width,):
        if codes.flags.carray:
            return codes
    elif not hasattr(codes, "dtype") and len(codes) == 0:
        return np.empty((0, width), _WORD)
    array = np.atleast_2d(as_plain_array(codes))
    if array.dtype.kind != "u" or array.dtype.itemsize != 8:
        raise ValueError(
            f"{name} must be packed uint64 words, not {array.dtype}; convert bits with "
            "hashldl.codes.pack, and bytes with hashldl.codes.from_bytes"
        )
    if array.shape[1:] != (width,):
        raise ValueError(
            f"{name} must have shape (rows, {width}) for {n_bits} bits, not {np.shape(codes)}"
        )
    return np.require(array, _WORD, ["C", "A", "E"])


def clear_padding(codes: Codes, n_bits: int) -> Codes:
    """Zero the bits past `n_bits` in place, and return `codes`."""
    if n_bits % 64:
        codes[:, -1] &= np.uint64((1 << n_bits % 64) - 1)
    return codes


def _as_words(data: Array) -> Codes:
    """Return rows of bytes, padded to whole words. The result may share their memory."""
    if data.shape[1] % 8:
        data = np.pad(data, [(0, 0), (0, -data.shape[1] % 8)])
    return np.ascontiguousarray(data).view(_WORD)


def pack(bits: MatrixLike) -> Codes:
    """Pack rows of bits, given as bool, 0/1, -1/+1 or any scores. Positive values become 1.

    Examples
    --------
    >>> pack([[1, 0, 1], [-1, 1, -1]])
    array([[5],
           [2]], dtype=uint64)
    """
    values = np.atleast_2d(as_plain_array(bits))
    if values.ndim != 2 or values.dtype.kind not in "fiub":
        raise ValueError(f"bits must be a numeric matrix, not {values.dtype} {values.shape}")
    n_bits = check_n_bits(values.shape[1])
    if values.dtype.kind == "b":
        return _as_words(np.packbits(values, axis=1, bitorder="little"))
    if is_readable(values):
        return _packed(values, values)
    codes = np.empty((len(values), n_words(n_bits)), _WORD)
    for rows, chunk in float_chunks(values, cached_by=1):
        codes[rows] = _packed(chunk, values)
    return codes


def _packed(chunk: Array, values: Array) -> Codes:
    codes = _core.pack(chunk)
    if codes is None:
        check_finite(values, "bits")
        raise ValueError("bits has a value too large for float64")
    return codes


def unpack(codes: MatrixLike, n_bits: int) -> Array:
    """Return the bits of packed codes as a bool matrix.

    Examples
    --------
    >>> unpack(pack([[1, 0, 1]]), 3)
    array([[ True, False,  True]])
    """
    data = check_codes(codes, check_n_bits(n_bits)).view(_BYTE)
    return np.unpackbits(data, axis=1, count=n_bits, bitorder="little").view(bool)


def _holds_bytes(data: Any) -> bool:
    if isinstance(data, np.ndarray) and data.dtype != object:
        return False  # NumPy's own type for bytes drops the zeros at their end.
    return isinstance(next(iter(data), None), bytes) if hasattr(data, "__iter__") else False


def byte_rows(cells: Sequence[Any]) -> Array:
    """Return equally long `bytes` as a matrix."""
    for row, cell in enumerate(cells):
        if not isinstance(cell, bytes):
            raise RowError("", row, " has no bytes")
        if len(cell) != len(cells[0]):
            raise RowError("", row, f" has {len(cell):,} bytes, but others have {len(cells[0]):,}")
    return np.frombuffer(b"".join(cells), _BYTE).reshape(len(cells), -1)


def from_bytes(
    data: MatrixLike, format: ByteFormat | None = None, n_bits: int | None = None
) -> Codes:
    """Convert another library's rows of bytes to codes.

    Parameters
    ----------
    data : matrix of uint8, or of int8 for "binary"; or a `bytes` for each row
    format : {"faiss", "packbits", "ubinary", "binary"}, optional
        Faiss and RDKit put the first bit lowest in its byte, as is assumed for unnamed data.
        `np.packbits` and sentence-transformers' ``ubinary`` put it highest. ``binary`` is
        ``ubinary`` minus 128.
    n_bits : int, optional
        The code length, if the last byte is not full.

    Examples
    --------
    >>> from_bytes(np.packbits([[1, 0, 1]], axis=1), "packbits")
    array([[5]], dtype=uint64)
    """
    data = [data] if isinstance(data, bytes) else data
    cells = list(data) if _holds_bytes(data) else None
    array = np.atleast_2d(as_plain_array(data)) if cells is None else byte_rows(cells)
    if format is None and array.dtype == np.int8:
        raise ValueError(
            "int8 data needs its format named: pass `format='binary'` for sentence-transformers' "
            "binary embeddings, or view plain bytes as uint8"
        )
    expected, is_reversed, is_centred = _FORMATS[
        check_choice("format", format or "faiss", _FORMATS)
    ]
    if array.dtype != expected or array.ndim != 2:
        raise ValueError(
            f"format {format or 'faiss'!r} is a matrix of {expected}, "
            f"not {array.dtype} with shape {array.shape}"
        )
    n_bits = check_n_bits(8 * array.shape[1] if n_bits is None else n_bits)
    if -(-n_bits // 8) != array.shape[1]:
        raise ValueError(f"{n_bits} bits take {-(-n_bits // 8)} bytes, not {array.shape[1]}")
    ours = _core.mirror_bytes(array.view(_BYTE), is_centred) if is_reversed else array.copy()
    return clear_padding(_as_words(ours), n_bits)


def to_bytes(codes: MatrixLike, n_bits: int, format: ByteFormat = "faiss") -> Array:
    """Convert codes to another library's rows of bytes. The formats are those of `from_bytes`."""
    byte_type, is_reversed, is_centred = _FORMATS[check_choice("format", format, _FORMATS)]
    words = check_codes(codes, check_n_bits(n_bits))
    if n_bits % 64 or not is_reversed:
        words = clear_padding(words.copy(), n_bits)
    data = np.ascontiguousarray(words.view(_BYTE)[:, : -(-n_bits // 8)])
    return _core.mirror_bytes(data, 128 * is_centred).view(byte_type) if is_reversed else data


def _from_numbers(data: Array, n_bits: int) -> Codes:
    """Convert big-endian numbers whose highest bit of `n_bits` is the first."""
    if (n_spare := 8 * data.shape[1] - n_bits) == 0:
        return from_bytes(data, "packbits")
    bits = np.unpackbits(data, axis=1)
    if (is_long := bits[:, :n_spare].any(axis=1)).any():
        raise RowError("", is_long.argmax(), f" does not fit in {n_bits:,} bits")
    return pack(bits[:, n_spare:].view(bool))


def _hex_rows(texts: list[str], n_digits: int) -> Array:
    if set(map(len, texts)) <= {n_digits}:
        try:
            joined = "".join(texts) if n_digits % 2 == 0 else "0".join(["", *texts])
            return np.frombuffer(binascii.a2b_hex(joined), _BYTE).reshape(-1, -(-n_digits // 2))
        except ValueError:
            pass
    valid = re.compile(f"[0-9a-fA-F]{{{n_digits}}}")
    row = next(row for row, text in enumerate(texts) if not valid.fullmatch(text))
    raise RowError("", row, f" has {texts[row][:70]!r}, which is not {n_digits:,} hex digits")


def from_hex(
    texts: str | Iterable[Any], format: Literal["hex", "fps"] = "hex", n_bits: int | None = None
) -> Codes:
    """Convert hashes or fingerprints that are written in hex.

    Parameters
    ----------
    texts : str, or one for each row
        imagehash's hashes may be given as they are.
    format : {"hex", "fps"}
        "hex" is a number whose highest bit is the first, as imagehash and PDQ write. "fps" is bytes
        whose lowest bit is the first, as in FPS files and RDKit's ``BitVectToFPSText``.
    n_bits : int, optional
        By default four for each digit. A number that starts with "0x" may lack its leading zeros.

    Examples
    --------
    >>> unpack(from_hex(["a1"]), 8).astype(int)
    array([[1, 0, 1, 0, 0, 0, 0, 1]])
    """
    check_choice("format", format, ("hex", "fps"))
    cells = list(map(str, [texts] if isinstance(texts, str) else texts))
    has_prefix = bool(cells) and cells[0].startswith(("0x", "0X"))
    n_bits = check_n_bits(
        4 * (max(map(len, cells), default=0) - 2 * has_prefix) if n_bits is None else n_bits
    )
    n_digits = 2 * -(-n_bits // 8) if format == "fps" else -(-n_bits // 4)
    if has_prefix:
        cells = [x[2:].zfill(n_digits) if x[:2].lower() == "0x" and x[2:] else x for x in cells]
    data = _hex_rows(cells, n_digits)
    return from_bytes(data, "faiss", n_bits) if format == "fps" else _from_numbers(data, n_bits)


def to_hex(codes: MatrixLike, n_bits: int, format: Literal["hex", "fps"] = "hex") -> list[str]:
    """Write codes in hex. The formats are those of `from_hex`."""
    if check_choice("format", format, ("hex", "fps")) == "fps":
        return [row.tobytes().hex() for row in to_bytes(codes, n_bits)]
    rows = to_bytes(codes, n_bits, "packbits")
    return [f"{int.from_bytes(row.tobytes()) >> -n_bits % 8:0{-(-n_bits // 4)}x}" for row in rows]


def from_integers(values: Iterable[Any], n_bits: int = 64) -> Codes:
    """Convert hashes that are kept as integers, such as ``int(str(image_hash), 16)``.

    The highest bit is the first, as in `from_hex`. A negative integer is a database's signed form
    of the same bits. Python's integers may have any length. Floats are refused: they lose bits.

    Examples
    --------
    >>> to_hex(from_integers([-1, 2**64 - 1, 255]), 64)
    ['ffffffffffffffff', 'ffffffffffffffff', '00000000000000ff']
    """
    n_bytes = -(-check_n_bits(n_bits) // 8)
    # NumPy would turn a list of large and negative integers into floats.
    is_typed = isinstance(getattr(values, "dtype", None), np.dtype)
    array = np.asarray(values) if is_typed else np.array(list(values), object)
    if array.shape[1:] not in ((), (1,)):
        raise ValueError(f"there must be one integer for each row, not the shape {array.shape}")
    if array.dtype.kind in "iu" and n_bits == 64:
        return _from_numbers(array.astype(">u8", order="C").reshape(-1, 1).view(_BYTE), 64)
    cells = []
    for row, value in enumerate(array.reshape(-1).tolist()):
        if not hasattr(value, "__index__") or not -(2**n_bits) <= 2 * int(value) < 2 ** (
            n_bits + 1
        ):
            raise RowError("", row, f" has {value!r:.70}, which is not a {n_bits:,}-bit integer")
        cells.append((operator.index(value) % 2**n_bits).to_bytes(n_bytes))
    return _from_numbers(np.frombuffer(b"".join(cells), _BYTE).reshape(-1, n_bytes), n_bits)
