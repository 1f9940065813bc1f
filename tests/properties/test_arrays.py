"""The core's whole-array passes and activations agree with NumPy and SciPy."""

import numpy as np
import scipy.special
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from hashldl import LSH, _core
from hashldl.kernel_features import GaussianKernel, gaussian
from hashldl.ldl._pooling import softmax
from hashldl.ldl.anchor_functions import AnchorKernel, KernelFunction
from strategies import seeds

sizes = st.sampled_from([1, 2, 7, 8, 16, 17, 63, 64, 65, 130, 300])
floats = st.sampled_from(["f4", "f8"])


@given(sizes, sizes, floats, seeds)
def test_fortran_order_reads_as_c_order_does(kernel, n_rows, width, dtype, seed):
    wider = np.random.default_rng(seed).standard_normal((n_rows + 5, width + 1))
    X = wider.astype(dtype, "F")[3:-2, 1:]
    X = X if n_rows > 1 else X.copy()
    rows = X.copy("C")
    assert_array_equal(_core.in_c_order(X), rows, strict=True)
    assert _core.in_c_order(X).flags.c_contiguous
    assert_array_equal(_core.pack(X), _core.pack(rows))
    ours, plain = (LSH(40, random_state=0).fit(each).project(each) for each in (X, rows))
    assert_array_equal(ours, plain)


@given(sizes, sizes, seeds)
def test_softmax(kernel, n_rows, width, seed):
    logits = np.random.default_rng(seed).uniform(-14, 14, (n_rows, width)) + 1000
    assert_allclose(softmax(logits.copy()), scipy.special.softmax(logits, axis=1), 1e-12)
    assert_array_equal(softmax(logits[-1:].copy()), softmax(logits.copy())[-1:])
    assert softmax(logits * 1e6).min() > 0


def test_the_gaussian_is_exact_to_float32(kernel):
    distances = np.linspace(0, 80, 100_003, dtype=np.float32)
    assert_allclose(gaussian(distances, 2), np.exp(-distances.astype(float) / 2), 3e-7)


@given(sizes, sizes, sizes, sizes, st.booleans(), seeds)
def test_gaussian_sums(kernel, n_rows, width, n_anchors, n_outputs, multiscale, seed):
    random = np.random.default_rng(seed)
    X, anchors = random.standard_normal((n_rows, width)), random.standard_normal((n_anchors, width))
    weights, bias = random.standard_normal((n_anchors, n_outputs)), random.random(n_outputs)
    base = GaussianKernel(np.zeros(width), np.ones(width), anchors, 8 * width)
    function = KernelFunction(AnchorKernel(base, None, multiscale), weights, bias)
    g = np.exp(-cdist(X, anchors, "sqeuclidean") / (8 * width))
    expected = (g + multiscale * (0.3 * g**4 + 0.1 * g**16)) @ weights + bias
    assert_allclose(function(X, 2), expected, atol=1e-4)
    assert_array_equal(function(X[-1:], 1), function(X, 2)[-1:])
