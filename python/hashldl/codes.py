"""Packed binary codes.

A code is a row of ``uint64`` words. Bit ``j`` is bit ``j % 64`` of word ``j // 64``, and the
padding bits of the last word are 0.
"""

from typing import Literal, TypeAlias

import numpy as np

from hashldl import _core
from hashldl._base.matrices import float_chunks, is_readable
from hashldl._base.types import Array, Codes, MatrixLike
from hashldl._base.validation import check_choice, check_finite, check_n_bits

__all__ = ["from_bytes", "pack", "to_bytes", "unpack"]

ByteFormat: TypeAlias = Literal["faiss", "packbits", "ubinary", "binary"]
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
    array = np.atleast_2d(codes)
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
    values = np.atleast_2d(np.asarray(bits))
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


def from_bytes(
    data: MatrixLike, format: ByteFormat | None = None, n_bits: int | None = None
) -> Codes:
    """Convert another library's rows of bytes to codes.

    Parameters
    ----------
    data : matrix of uint8, or of int8 for "binary"
    format : {"faiss", "packbits", "ubinary", "binary"}, optional
        Faiss puts the first bit lowest in its byte, and is assumed for unnamed uint8 data.
        `np.packbits` and sentence-transformers' ``ubinary`` put it highest. ``binary`` is
        ``ubinary`` minus 128.
    n_bits : int, optional
        The code length, if the last byte is not full.

    Examples
    --------
    >>> from_bytes(np.packbits([[1, 0, 1]], axis=1), "packbits")
    array([[5]], dtype=uint64)
    """
    array = np.atleast_2d(np.asarray(data))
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
