from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits

from hashldl import LSH, SGH, _core, codes, metrics
from hashldl._linalg import sequential
from reference import sgh as reference
from samples import labelled_rows

DIGITS = load_digits().data


def agreement(scores, expected):
    """The share of equal bits in each column, up to the arbitrary sign of an eigenvector."""
    same = ((scores > 0) == (expected > 0)).mean(axis=0)
    return np.maximum(same, 1 - same)


def mean_precision(packed, X):
    return metrics.mean_average_precision(
        packed, packed[:200], metrics.exact_neighbors(X, X[:200], 36)
    )


def learn(K, P, n_bits, ridge=1e-6, n_refinements=1):
    mean, weights = sequential.learn_bits(
        lambda rows: (K[rows].copy(), P[rows]),
        len(K),
        n_bits=n_bits,
        ridge=ridge,
        n_refinements=n_refinements,
        random=np.random.default_rng(0),
        n_threads=1,
        verbose=False,
    )
    return (K - mean) @ weights


def test_the_references_feature_transformation_gives_its_explicit_similarity():
    X = np.random.default_rng(0).uniform(-0.4, 0.4, (50, 6))
    P, Q = reference.transformed_features(X, 2)
    np.testing.assert_allclose(P @ Q.T, reference.explicit_similarity(X, 2), atol=1e-12)


@pytest.mark.parametrize(("seed", "rho"), [(0, 2), (1, 1), (2, 3)])
def test_agrees_with_the_reference_that_forms_the_similarity(kernel, seed, rho):
    # With every row an anchor and no refinement, the method leaves nothing to chance. Repeated
    # rows keep the features' rank low, and tie the largest norm, so that it is the radius.
    rows = np.random.default_rng(seed).standard_normal((125, 10)) * np.linspace(3, 1, 10) + 7
    X = np.repeat(rows[:8], 5, axis=0)
    hasher = SGH(4, n_anchors=len(X), rho=rho, n_refinements=0).fit(X)
    project = reference.fit(X, 4, np.arange(len(X)), [], rho, width_factor=1, explicit=True)

    scores, expected = hasher.project(rows), project(rows) * np.sqrt(len(X))
    np.testing.assert_allclose(scores * np.sign((scores * expected).sum(axis=0)), expected, 0, 2e-3)


@pytest.mark.parametrize("ridge", [1e-6, 50.0])
@pytest.mark.parametrize("n_refinements", [0, 1])
def test_the_solver_takes_any_features_and_similarity(ridge, n_refinements):
    X, D = labelled_rows(200, 12, 6)
    P, K = D - D.mean(axis=0), X - X.mean(axis=0)
    P /= np.linalg.norm(P, axis=1, keepdims=True)
    scores = learn(X + 3, P, 5, ridge, n_refinements)

    def matches(order):
        expected = K @ reference.learn_weights(K, K.T @ (P @ P.T) @ K, 5, order, ridge)
        return agreement(scores, expected).min() == 1

    # A round of refinement may take the bits in any order, but must change some.
    assert matches([]) == (n_refinements == 0)
    assert n_refinements == 0 or any(map(matches, permutations(range(5))))


@pytest.mark.parametrize("n_features", [2, 10])
def test_int8_storage_fits_the_similarity_as_well_as_floats(kernel, monkeypatch, n_features):
    X = np.random.default_rng(0).standard_normal((3000, n_features))
    X *= np.geomspace(8, 1, n_features)
    floats = SGH(6, n_anchors=50, random_state=0).fit(X).project(X)
    monkeypatch.setattr(sequential, "_MAX_FLOAT_VALUES", 0)
    rounded = SGH(6, n_anchors=50, random_state=0).fit(X).project(X)
    assert not np.array_equal(rounded, floats)

    # A bit can turn where two eigenvalues are close, so compare what the method minimises.
    S = reference.explicit_similarity(X[:500] / np.linalg.norm(X, axis=1).max(), 2)
    float_error, rounded_error = (
        np.linalg.norm(6 * S - B @ B.T) for B in np.sign([floats[:500], rounded[:500]])
    )
    assert rounded_error == pytest.approx(float_error, rel=0.01)


@pytest.mark.parametrize(
    "X", [DIGITS, DIGITS @ np.random.default_rng(0).random((64, 2))], ids=["64-d", "2-d"]
)
def test_defaults_are_as_precise_as_the_reference(X):
    random = np.random.default_rng(0)
    project = reference.fit(
        X, 32, random.choice(len(X), 300, replace=False), random.permutation(32)
    )
    ours = mean_precision(SGH(32, random_state=0).fit_transform(X), X)
    assert ours > mean_precision(codes.pack(project(X)), X) - 0.02
    assert ours > mean_precision(LSH(32, random_state=0).fit_transform(X), X)


@pytest.mark.parametrize("factor", [3, 10, 1e6, 1e300])
def test_an_outlier_does_not_spoil_the_codes(factor):
    spoiled = np.vstack([DIGITS, DIGITS[0] * factor])
    clean, kept = (
        mean_precision(SGH(32, random_state=0).fit(X).transform(DIGITS), DIGITS)
        for X in (DIGITS, spoiled)
    )
    assert kept > clean - 0.02


@pytest.mark.parametrize("size", [2, 7, 97, 300])
def test_lanczos_finds_the_top_eigenvector_among_larger_negative_ones(size, monkeypatch):
    monkeypatch.setattr(sequential, "_MAX_DIRECT_SIZE", 0)
    random = np.random.default_rng(size)
    axes = np.linalg.qr(random.standard_normal((size, size)))[0]
    matrix = axes * np.linspace(1, -50, size) @ axes.T
    found = sequential.top_eigenvector(matrix, random.standard_normal(size), 1e-9)
    assert abs(found @ axes[:, 0]) == pytest.approx(1)


@given(
    st.sampled_from([1, 7, 8, 9, 2049, 4500]),
    st.sampled_from([16, 48, 304]),
    st.sampled_from([np.int8, np.float32]),
    st.integers(1, 3),
)
def test_the_fused_pass_is_exact_on_whole_numbers(kernel, n_rows, width, dtype, n_threads):
    random = np.random.default_rng(n_rows + width)
    values = random.integers(-127, 128, (n_rows, width)).astype(dtype)
    scales = random.choice(np.float32([0.5, 1, 2]), n_rows)
    direction = random.integers(-3, 4, width).astype(np.float32)
    rows = values * scales[:, None].astype(np.float64)
    positive = rows @ direction > 10
    total, n_positive = _core.signed_sum(values, scales, direction, 10, n_threads)
    assert n_positive == positive.sum()
    assert np.array_equal(total, (2 * positive - 1) @ rows)


@pytest.mark.parametrize(
    ("name", "value"),
    [("n_anchors", 0), ("n_anchors", 4097), ("rho", 0), ("n_refinements", -1), ("max_samples", 0)],
)
def test_bad_parameters_are_named(name, value):
    with pytest.raises(ValueError, match=name):
        SGH(**{name: value}).fit(DIGITS)
