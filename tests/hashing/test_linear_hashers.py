"""ITQ, PCAH, LSH and LFH."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA

from hashldl import ITQ, LFH, LSH, PCAH, SGH, metrics
from hashldl._linalg.axes import random_orthonormal
from hashldl.hashing._latent_factors import LatentFactors, group_label_sets
from hashldl.hashing.itq import learn_rotation
from reference import hashers as reference

X, y = load_digits(return_X_y=True)


@pytest.mark.parametrize("n_bits", [8, 20])
def test_itq_rotation_agrees_with_the_reference(kernel, n_bits):
    random = np.random.default_rng(0)
    V = random.standard_normal((500, 8), np.float32) * np.linspace(2, 1, 8, dtype=np.float32)
    V /= np.sqrt(np.square(V).sum() / (500 * n_bits))
    start = random_orthonormal(8, n_bits, random)
    rotation, losses = learn_rotation(V, start, 10, 1, False)
    expected_rotation, expected_losses = reference.itq_rotation(V, start, 10)
    np.testing.assert_allclose(rotation, expected_rotation, atol=1e-4)
    np.testing.assert_allclose(losses, expected_losses, atol=1e-5)


@pytest.mark.parametrize("n_bits", [2, 32, 100])
def test_itq_loss_never_rises_and_describes_the_projection(n_bits):
    hasher = ITQ(n_bits, max_iter=300, random_state=0).fit(X)
    assert np.diff(hasher.loss_).max() < 1e-7
    assert hasher.loss_[-1] < hasher.loss_[0]
    assert np.square(np.abs(hasher.project(X)) - 1).mean() == pytest.approx(hasher.loss_[-1], 1e-3)


@pytest.mark.parametrize("n_rows", [30, 1797])
@pytest.mark.parametrize("n_bits", [5, 20])
def test_pcah_projects_on_the_principal_components(n_rows, n_bits):
    scores = PCAH(n_bits).fit(X[:n_rows]).project(X)
    expected = PCA(n_bits, svd_solver="full").fit(X[:n_rows]).transform(X)
    np.testing.assert_allclose(scores / scores.std(), expected / expected.std(), atol=2e-3)


@pytest.mark.parametrize("orthogonal", [False, True])
def test_lsh_bits_differ_in_proportion_to_the_angle(orthogonal):
    hasher = LSH(65_536, orthogonal=orthogonal, random_state=0).fit([[4, 5, 5], [6, 5, 5]])
    packed = hasher.transform([[6, 5, 5], [6, 6, 5], [5, 5, 6], [4, 5, 5]])
    shares = np.bitwise_count(packed ^ packed[0]).sum(axis=1) / 65_536
    np.testing.assert_allclose(shares, [0, 0.25, 0.5, 1], atol=0.01)


def test_orthogonal_lsh_keeps_distances():
    scores = LSH(64, random_state=0).fit(X).project(X)
    ratios = np.linalg.norm(scores, axis=1) / np.linalg.norm(X - X.mean(axis=0), axis=1)
    np.testing.assert_allclose(ratios, ratios[0], rtol=1e-5)


def class_map(hasher, X, y):
    hasher.fit(X[::2], y[::2])
    base, queries = hasher.transform(X[::2]), hasher.transform(X[1:400:2])
    return metrics.mean_average_precision(base, queries, labels=(y[::2], y[1:400:2]))


def many_label_sets(n_rows=3000, n_labels=24):
    random = np.random.default_rng(0)
    labels = random.random((n_rows, n_labels)) < 0.1
    return labels @ random.standard_normal((n_labels, 40)) + 1.5 * random.standard_normal(
        (n_rows, 40)
    ), labels


def test_lfh_objective_is_the_posterior_of_all_pairs_and_never_falls():
    labels = np.random.default_rng(0).random((120, 4)) < 0.3
    sets, set_of_row = group_label_sets(scipy.sparse.csr_array(labels.astype(np.float32)))
    assert np.array_equal(sets.toarray()[set_of_row], labels)
    factors = LatentFactors(
        sets,
        np.bincount(set_of_row),
        n_bits=6,
        beta=30,
        random=np.random.default_rng(0),
        n_threads=1,
    )
    history = []
    for _ in range(30):
        after = factors.sweep()[1]
        history.append(reference.lfh_objective(factors.U[set_of_row].astype(float), labels, 30))
        assert after == pytest.approx(history[-1])
    assert np.diff(history).min() >= 0
    assert history[-1] > history[0] + 0.1


def test_lfh_with_sampled_columns_raises_the_posterior_of_all_pairs():
    labels = many_label_sets(800)[1]
    sets, set_of_row = group_label_sets(scipy.sparse.csr_array(labels.astype(np.float32)))
    assert sets.shape[0] > 256
    factors = LatentFactors(
        sets,
        np.bincount(set_of_row),
        n_bits=24,
        beta=100,
        random=np.random.default_rng(0),
        n_threads=1,
    )
    start = reference.lfh_objective(factors.U[set_of_row], labels, 100)
    before, after = np.transpose([factors.sweep() for _ in range(20)])
    assert (after > before).all()
    assert reference.lfh_objective(factors.U[set_of_row], labels, 100) > start + 0.15


def test_lfh_finds_classes_better_than_unsupervised_hashers():
    others = [class_map(make(32, random_state=0), X, y) for make in (ITQ, SGH, LSH)]
    assert class_map(LFH(32, random_state=0), X, y) > max(others) + 0.1


def test_lfh_learns_from_multi_label_rows():
    rows, labels = many_label_sets()
    assert (
        class_map(LFH(32, random_state=0), rows, labels)
        > class_map(ITQ(32, random_state=0), rows, labels) + 0.02
    )


@pytest.mark.parametrize("n_classes", [100, 600])
def test_lfh_does_not_collapse_with_many_classes(n_classes):
    random = np.random.default_rng(0)
    classes = np.arange(6000) // 2 % n_classes
    rows = random.normal(random.standard_normal((n_classes, 16))[classes], 0.2)
    assert class_map(LFH(48, random_state=0), rows, classes) > 0.9


ONE_HOT = np.eye(10)[y]
LABEL_FORMS = {
    "text": np.array([f"class {digit}" for digit in y]),
    "series": pd.Series(y).astype(str),
    "categories": pd.Series(y, dtype="category"),
    "column": y[:, None],
    "floats": y * 2.0 - 5,
    "one-hot": ONE_HOT,
    "bool": ONE_HOT > 0,
    "sparse": scipy.sparse.csc_matrix(ONE_HOT),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_lfh_takes_labels_in_any_form(form):
    given, plain = (
        LFH(8, max_iter=3, random_state=0).fit(X, labels) for labels in (LABEL_FORMS[form], y)
    )
    assert np.array_equal(given.transform(X), plain.transform(X))


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "y is missing"),
        ([0, 1], "3 rows, but y has 2"),
        ([1, 1, 1], "two or more classes"),
        ([0, 1, np.nan], "row 2 of y is nan"),
        ([0, 1, 0.5], "row 2 of y is 0.5"),
        (["a", "b", None], "row 2 of y is None"),
        (pd.Series(["a", "b", pd.NA], dtype="string"), "row 2 of y"),
        ([[1, 0], [0, 1], [0.5, 0.5]], "row 2 of y has 0.5"),
        ([[1, 0], [0, 1], [np.nan, 0]], "row 2 of y has nan"),
    ],
)
def test_lfh_names_what_is_wrong_with_labels(labels, message):
    with pytest.raises(ValueError, match=message):
        LFH().fit(X[:3], labels)
