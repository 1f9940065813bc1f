"""How well a set of codes uses its bits."""

from collections.abc import Iterator

import numpy as np

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array, Codes
from hashldl._base.validation import check_integer, check_n_bits
from hashldl.codes import check_codes, clear_padding, unpack

_MAX_CORRELATED_BITS = 8192  # Their matrix takes 512 MB.
_MIN_CHUNK_ROWS = 256


def _checked(codes: Codes, n_bits: int) -> Codes:
    codes = check_codes(codes, check_n_bits(n_bits))
    if len(codes) == 0:
        raise ValueError("there are no codes to measure")
    return codes


def _bit_chunks(codes: Codes, n_bits: int) -> Iterator[Array]:
    """Yield the bits in float32, in chunks so short that their counts are exact."""
    for rows in row_slices(len(codes), 1, max(_MIN_CHUNK_ROWS, (1 << 18) // n_bits)):
        yield unpack(codes[rows], n_bits).astype(np.float32)


def bit_balance(codes: Codes, n_bits: int) -> Array:
    """Return the share of the codes in which each bit is set. 0.5 is best; 0 and 1 tell nothing.

    Examples
    --------
    >>> from hashldl.codes import pack
    >>> bit_balance(pack([[1, 0], [1, 1]]), 2)
    array([1. , 0.5])
    """
    codes, counts = _checked(codes, n_bits), np.zeros(n_bits)
    for bits in _bit_chunks(codes, n_bits):
        counts += np.ones(len(bits), np.float32) @ bits
    return counts / len(codes)


def bit_correlation(codes: Codes, n_bits: int) -> Array:
    """Return the Pearson correlation of each pair of bits, for up to 8,192 bits.

    A constant bit has a correlation of 0 with every other.

    Examples
    --------
    >>> from hashldl.codes import pack
    >>> bit_correlation(pack([[1, 0], [0, 1]]), 2)
    array([[ 1., -1.],
           [-1.,  1.]])
    """
    codes = _checked(codes, check_integer("n_bits", n_bits, 1, _MAX_CORRELATED_BITS))
    matrix = np.zeros((n_bits, n_bits))
    for bits in _bit_chunks(codes, n_bits):
        matrix += bits.T @ bits
    matrix /= len(codes)
    shares = matrix.diagonal().copy()
    matrix -= np.outer(shares, shares)
    spreads = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf))
    matrix /= np.outer(spreads, spreads)
    np.fill_diagonal(matrix, 1)
    return matrix.clip(-1, 1, out=matrix)


def count_distinct(codes: Codes, n_bits: int) -> int:
    """Return the number of different codes."""
    codes = check_codes(codes, check_n_bits(n_bits))
    return len(_core.Groups(clear_padding(codes.copy(), n_bits)).sizes)


def describe_codes(codes: Codes, n_bits: int) -> dict[str, float]:
    """Summarise the three diagnostics.

    Returns
    -------
    dict
        ``n_codes`` and ``n_distinct``; ``constant_bits``; ``imbalance``, the mean of
        ``|2 * share - 1|``; and ``correlation``, the mean absolute correlation between two bits
        that vary. For the last three, 0 is best.

    Examples
    --------
    >>> from hashldl.codes import pack
    >>> describe_codes(pack([[0, 0], [0, 1], [1, 0], [1, 1]]), 2)
    {'n_codes': 4, 'n_distinct': 4, 'constant_bits': 0, 'imbalance': 0.0, 'correlation': 0.0}
    """
    codes = _checked(codes, n_bits)
    off_diagonal = np.abs(bit_correlation(codes, n_bits)).sum() - n_bits
    shares = bit_balance(codes, n_bits)
    n_varying = int(np.count_nonzero((shares > 0) & (shares < 1)))
    return {
        "n_codes": len(codes),
        "n_distinct": count_distinct(codes, n_bits),
        "constant_bits": n_bits - n_varying,
        "imbalance": float(np.abs(2 * shares - 1).mean()),
        "correlation": float(off_diagonal / max(1, n_varying * (n_varying - 1))),
    }
