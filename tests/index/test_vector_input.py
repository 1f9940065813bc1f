import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hashldl.index.vector_input import narrowest

HALVES = np.arange(2**16, dtype=np.uint16).view(np.float16)
HALVES = HALVES[np.isfinite(HALVES)].reshape(-1, 8)


@pytest.mark.parametrize("dtype", ["f4", "f8", ">f4"])
def test_every_float16_is_kept_as_one(dtype):
    kept = narrowest(np.asfortranarray(HALVES, dtype))
    assert kept.dtype == np.float16
    assert_array_equal(kept.view(np.uint16), HALVES.view(np.uint16))


@pytest.mark.parametrize("value", [65536, 65505, 1 + 2**-11, 2**-25, 3 * 2**-25, 1e-42, -3e38])
def test_one_value_that_float16_lacks_keeps_the_rows_wide(value):
    X = np.tile(HALVES, (3, 1)).astype(np.float32)
    X[-1, -1] = value
    assert narrowest(X).dtype == np.float32
    assert_array_equal(narrowest(X), X)
