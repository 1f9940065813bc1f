"""AGH and DGH."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits, make_blobs

from hashldl import AGH, DGH, _core, codes, metrics
from reference import hashers as reference

X = np.random.default_rng(0).standard_normal((300, 5)) * [3, 2.5, 2, 1.5, 1]
DIGITS = load_digits().data


def explicit_graph(hasher):
    kernel = hasher.kernel_
    points = (X - kernel.centring.mean) * kernel.centring.scale
    Z = reference.anchor_weights(points, kernel.anchors, hasher.n_nearest, kernel.width)
    return reference.graph_similarity(Z)


@pytest.mark.parametrize("n_nearest", [2, 3, 6])
def test_agh_projects_on_the_graphs_eigenvectors(n_nearest):
    hasher = AGH(6, n_anchors=30, n_nearest=n_nearest, random_state=0).fit(X)
    expected = np.linalg.eigh(explicit_graph(hasher))[1][:, -2:-8:-1] * np.sqrt(len(X))
    scores = hasher.project(X)
    np.testing.assert_allclose(scores * np.sign((scores * expected).sum(axis=0)), expected, 0, 1e-3)


@pytest.mark.parametrize("init", ["i", "r"])
@pytest.mark.parametrize("rho", [0.5, 5])
def test_dgh_agrees_with_the_reference_that_forms_the_graph(kernel, init, rho):
    hasher = DGH(6, init=init, rho=rho, n_anchors=30, random_state=0).fit(X)
    A = explicit_graph(hasher)
    Y = AGH(6, n_anchors=30, random_state=0).fit(X).project(X).astype(float)
    start = Y
    if init == "r":
        weighted = A @ Y
        rotation, _ = reference.itq_rotation(weighted, np.eye(6), 100)
        start, Y = weighted @ rotation, Y @ rotation
    B, objectives = reference.dgh(A, reference.signs(start), Y, rho, hasher.n_iter_)
    np.testing.assert_allclose(hasher.objective_ * B.size, objectives, rtol=1e-5)
    np.testing.assert_allclose(hasher.project(X), A @ B, atol=1e-4)


@pytest.mark.parametrize("init", ["i", "r"])
@pytest.mark.parametrize("rho", [0.05, 2, 20])
def test_dgh_objective_never_falls(init, rho):
    hasher = DGH(48, init=init, rho=rho, n_anchors=100, random_state=0).fit(DIGITS)
    assert np.diff(hasher.objective_).min() > -1e-9


@pytest.mark.parametrize("make", [AGH, DGH])
@pytest.mark.parametrize("n_features", [2, 20])
def test_a_graph_in_pieces_still_separates_them(make, n_features):
    rows, blobs = make_blobs(2000, n_features, centers=6, cluster_std=0.05, random_state=0)
    packed = make(16, random_state=0).fit_transform(rows)
    assert metrics.describe_codes(packed, 16)["constant_bits"] == 0
    assert not set.intersection(*(set(packed[blobs == blob, 0]) for blob in (0, 1)))


def test_a_far_row_gets_finite_scores():
    assert np.isfinite(AGH(6, random_state=0).fit(X).project(X * 1e200)).all()


@given(
    st.sampled_from([1, 32, 63, 64, 96, 130]),
    st.sampled_from([1, 50, 2100]),
    st.integers(1, 4),
    st.booleans(),
)
def test_the_fused_pass_is_exact_on_whole_numbers(kernel, n_bits, n_rows, per_row, with_rows):
    random = np.random.default_rng(n_bits + n_rows)
    anchors = random.integers(0, 7, (n_rows, per_row), np.int32)
    weights, of_anchors, of_rows = (
        random.integers(-4, 5, shape).astype(np.float32)
        for shape in (anchors.shape, (7, n_bits), (n_rows, n_bits))
    )
    Z = (np.eye(7)[anchors] * weights[..., None]).sum(axis=1)
    before, after = random.random((n_rows, n_bits)) < 0.5, Z @ of_anchors + with_rows * of_rows > 0
    packed, sums = codes.pack(before), Z.T @ before
    n_flips = _core.update_graph_codes(
        anchors, weights, of_anchors, of_rows if with_rows else None, packed, sums, 2
    )
    assert n_flips == (before != after).sum()
    assert np.array_equal(packed, codes.pack(after))
    assert np.array_equal(sums, Z.T @ after)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_anchors", 5000), ("n_nearest", 0), ("rho", -1), ("init", "x"), ("max_iter", 0)],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        DGH(**{name: value}).fit(X)
