import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hashldl import codes
from reference import search as reference
from strategies import bit_matrices


@given(bit_matrices())
def test_every_spelling_of_the_bits_packs_as_the_reference_does(kernel, matrices):
    bits = matrices[0]
    for spelling in (
        bits,
        bits.astype(np.uint8),
        2 * bits.astype(np.int8) - 1,
        (bits - 0.5) * 1e-300,
    ):
        assert_array_equal(codes.pack(spelling), reference.pack(bits), strict=True)
    assert_array_equal(codes.unpack(reference.pack(bits), bits.shape[1]), bits, strict=True)


@given(bit_matrices(), st.sampled_from(["faiss", "packbits", "ubinary", "binary"]))
def test_bytes_convert_both_ways(kernel, matrices, format):
    bits = matrices[0]
    data = np.packbits(bits, axis=1, bitorder="little" if format == "faiss" else "big")
    if format == "binary":
        data = (data.astype(np.int16) - 128).astype(np.int8)
    assert_array_equal(codes.from_bytes(data, format, bits.shape[1]), reference.pack(bits))
    assert_array_equal(
        codes.to_bytes(reference.pack(bits), bits.shape[1], format), data, strict=True
    )
