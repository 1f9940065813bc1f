import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hashldl
from hashldl import DBCLDL, ITQ, LSH, PCAH, DBCHash, KNeighborsLDL, codes, datasets, metrics
from hashldl._base.limits import MAX_FEATURES, MAX_LABELS
from samples import labelled_rows

HASHERS = [DBCHash, LSH, PCAH, ITQ]


def documents(n_rows, n_words, seed=0):
    """Word counts in which a third of the words follow the row's distribution over four topics."""
    random = np.random.default_rng(seed)
    D = random.dirichlet(np.full(4, 0.5), n_rows)
    topics = (random.random((n_rows, 30, 1)) > D.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    on_topic = topics * 20 + random.integers(20, size=topics.shape)
    words = np.where(
        random.random(topics.shape) < 1 / 3, on_topic, random.integers(n_words, size=topics.shape)
    )
    cells = np.arange(n_rows).repeat(30), words.ravel()
    return scipy.sparse.csr_array((np.ones(words.size), cells), (n_rows, n_words)), D


def seeded(cls, n_bits=16, **parameters):
    estimator = cls(n_bits, **parameters)
    return estimator.set_params(random_state=0) if hasattr(estimator, "random_state") else estimator


def held_out_score(X, D, n=600):
    return seeded(DBCLDL, 64).fit(X[:n], D[:n]).score(X[n:], D[n:])


def with_duplicates(X):
    """Each value as two halves in one cell, and the columns in descending order."""
    columns = np.concatenate([row[::-1] for row in np.split(X.indices, X.indptr[1:-1])])
    values = np.concatenate([row[::-1] for row in np.split(X.data, X.indptr[1:-1])])
    return scipy.sparse.csr_matrix((values.repeat(2) / 2, columns.repeat(2), 2 * X.indptr), X.shape)


FORMS = {
    "csr": scipy.sparse.csr_matrix,
    "csc": scipy.sparse.csc_array,
    "coo": scipy.sparse.coo_array,
    "lil": scipy.sparse.lil_matrix,
    "int8": lambda X: X.astype(np.int8),
    "float32": lambda X: X.astype(np.float32),
    "duplicates": with_duplicates,
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("cls", HASHERS)
def test_narrow_sparse_input_gives_the_dense_result(cls, form):
    X, D = documents(200, 100)
    given = form(X)
    before = pickle.dumps(given)
    expected = seeded(cls).fit(X.toarray(), D).project(X.toarray())
    hasher = seeded(cls).fit(given, D)
    scores = hasher.project(given)
    assert_allclose(scores, expected, atol=1e-4 * np.abs(expected).max())
    assert_array_equal(hasher.transform(given), codes.pack(scores))
    assert pickle.dumps(given) == before


@pytest.mark.parametrize("cls", HASHERS)
def test_wide_input_is_never_made_dense(cls, tmp_path):
    X, D = documents(2000, 40_000)  # Dense, it would take 640 MB.
    tracemalloc.start()
    try:
        hasher = seeded(cls).fit(X, D)
        scores = hasher.project(X)
        assert tracemalloc.get_traced_memory()[1] < 80e6
    finally:
        tracemalloc.stop()
    assert_allclose(hasher.project(X[:20].toarray()), scores[:20], atol=1e-4 * np.abs(scores).max())
    hasher.save(tmp_path / "hasher.hldl")
    assert_array_equal(hashldl.load(tmp_path / "hasher.hldl", mmap=True).project(X), scores)
    assert hasher.transform(X[:0]).shape == (0, 1)


@pytest.mark.parametrize("n_rows", [12, 400])
def test_wide_principal_axes_hold_the_variance_that_exact_ones_do(n_rows):
    X = documents(n_rows, 1500)[0]
    exact, iterated = (PCAH(8).fit(given).project(X).var(axis=0) for given in (X.toarray(), X))
    assert_allclose(iterated, exact, rtol=0.03)
    assert_allclose(iterated[:3], exact[:3], rtol=1e-3)


def test_itq_samples_sparse_rows():
    X = documents(300, 100)[0]
    dense, sparse = (seeded(ITQ, max_samples=200).fit(given) for given in (X.toarray(), X))
    assert_allclose(sparse.loss_, dense.loss_, rtol=1e-4)


def test_wide_dbc_learns_as_well_as_it_does_from_the_useful_columns_alone():
    X, D = documents(900, 20_000)
    floor = metrics.intersection(D[600:], np.tile(D[:600].mean(axis=0), (300, 1)))
    narrow = held_out_score(X[:, :80], D)
    assert narrow > floor + 0.15
    assert held_out_score(X, D) > narrow - 0.02


def test_wide_dense_and_sparse_agree_in_any_units():
    X, D = documents(900, 1100)
    score, dense = held_out_score(X, D), X.toarray()
    for same in (dense, dense * 1e-3 + 100, X * 1e30, scipy.sparse.csr_array(dense + 1e6)):
        assert held_out_score(same, D) == pytest.approx(score, abs=0.005)


def test_wide_columns_of_mixed_units():
    latent, D = labelled_rows(900, 8)
    random = np.random.default_rng(0)
    X = latent @ random.standard_normal((8, 1100)) + 3 * random.standard_normal((900, 1100))
    X[:, 1000:] = random.standard_normal((900, 100))
    units = np.where(np.arange(1100) < 1000, 1, 1e5)
    assert held_out_score(X * units, D) > held_out_score(X, D) - 0.01


def test_wide_noise_is_not_mistaken_for_signal():
    X, D = documents(900, 20_000)[0], documents(900, 100, seed=1)[1]
    floor = metrics.intersection(D[600:], np.tile(D[:600].mean(axis=0), (300, 1)))
    assert held_out_score(X, D) > floor - 0.005


@pytest.mark.parametrize("n_rows", [1, 2, 7])
@pytest.mark.parametrize("case", ["plain", "no entries", "equal labels"])
def test_degenerate_wide_input(n_rows, case):
    X, D = documents(n_rows, 2000)
    X = scipy.sparse.csr_array(X.shape) if case == "no entries" else X
    D = np.full_like(D, 0.25) if case == "equal labels" else D
    for given in (X, X.toarray()):
        assert_allclose(DBCLDL().fit(given, D).predict(given).sum(axis=1), 1)
    for cls in HASHERS:
        assert np.isfinite(seeded(cls).fit(X, D).project(X)).all()


def test_threads_change_nothing(monkeypatch):
    monkeypatch.setattr("hashldl._rows.sparse._CHUNK_ENTRIES", 1000)
    X, D = documents(2500, 1100)
    one, two = (seeded(DBCLDL, n_jobs=n).fit(X, D).predict(X) for n in (1, 2))
    assert_array_equal(one, two)


@pytest.mark.parametrize("width", [100, 2000])
@pytest.mark.parametrize("cls", HASHERS)
def test_bad_sparse_input(cls, width):
    X, D = documents(30, width)
    hasher = seeded(cls).fit(X, D)
    for value, message in [(np.nan, "NaN in row 2"), (np.inf, "infinity in row 2")]:
        bad = X.copy()
        bad.data[bad.indptr[2]] = value
        for call in (lambda X: hasher.fit(X, D), hasher.transform):
            with pytest.raises(ValueError, match=message):
                call(bad)
    bad.data[bad.indptr[2]] = 1e300
    with pytest.raises(ValueError, match=r"row 2 .* overflows"):
        hasher.transform(bad)
    with pytest.raises(ValueError, match=f"expecting {width} features"):
        hasher.transform(X[:, 1:])
    X.indices[0] = width
    with pytest.raises(ValueError, match="outside its shape"):
        hasher.transform(X)


def test_other_estimators_say_that_they_need_dense_features():
    with pytest.raises(TypeError, match=r"KNeighborsLDL does not take sparse.*toarray.*DBCLDL"):
        KNeighborsLDL().fit(*documents(30, 100))


def test_limits():
    with pytest.raises(ValueError, match="features, but the limit is 16,777,216"):
        LSH().fit(scipy.sparse.csr_array((2, MAX_FEATURES + 1)))
    with pytest.raises(ValueError, match="labels, but the limit is 16,384"):
        datasets.normalize(np.ones((1, MAX_LABELS + 1)))
    hasher = LSH(65_536).fit([[0], [1]])
    with pytest.raises(ValueError, match="a result of 1,000,000 x 65,536 has"):
        hasher.project(np.zeros((1_000_000, 1)))
