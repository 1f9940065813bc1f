"""Rows beyond memory, and rows that come after the fit."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from hashldl import BCLDL, DBCLDL, ITQ, SGH, AdditiveHash, KNeighborsLDL, TwoStepLDL
from reference import search as reference
from samples import labelled_rows

NEIGHBOR_MODELS = [DBCLDL, BCLDL, TwoStepLDL, KNeighborsLDL]


def seeded(model):
    return model.set_params(**dict.fromkeys({"random_state"} & model.get_params().keys(), 0))


@pytest.mark.parametrize(
    "estimator",
    [
        DBCLDL(),
        TwoStepLDL(n_anchors=64),
        SGH(16, max_samples=5000),
        ITQ(16, max_samples=5000),
        AdditiveHash(16, max_samples=5000),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_a_mapped_file_is_never_loaded_whole(estimator, mapped_rows):
    X, D = mapped_rows
    tracemalloc.start()
    estimator.set_params(n_jobs=1).fit(X, D)
    estimator.transform(X) if hasattr(estimator, "transform") else estimator.kneighbors(X, 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.fixture(scope="module")
def mapped_rows(tmp_path_factory):
    X, D = labelled_rows(4000, 600, 2)
    path = tmp_path_factory.mktemp("mapped") / "X.npy"
    np.save(path, np.tile(X, (12, 1)))
    yield np.load(path, mmap_mode="r"), np.tile(D, (12, 1))
    path.unlink()


def test_the_two_step_model_consults_added_rows():
    X, D = labelled_rows(1100)
    D = np.eye(4)[D.argmax(axis=1)]
    D[300:] = [1, 0, 0, 0]
    model = TwoStepLDL(random_state=0).fit(X[:300], D[:300])
    before = model.predict(X[1000:])[:, 0].mean()
    assert model.add(X[300:1000], D[300:1000]).predict(X[1000:])[:, 0].mean() > before

    distances, rows = model.kneighbors(X[1000:], 1000)
    share = (reference.neighbour_weights(distances, model.n_neighbors_) * D[rows, 0]).sum(axis=1)
    assert_allclose(model.spread(X[1000:])[:, 0] ** 2, share * (1 - share), atol=1e-12)


@pytest.mark.parametrize("model", [DBCLDL, BCLDL, KNeighborsLDL])
def test_added_rows_become_neighbours(model):
    X, D = labelled_rows(3000)
    model = seeded(model(n_neighbors=50)).fit(X[:100], D[:100])
    before = model.score(X[2000:], D[2000:])
    model = pickle.loads(pickle.dumps(model.add(X[100:2000], D[100:2000])))
    assert model.score(X[2000:], D[2000:]) > before
    assert (model.kneighbors(X[2000:])[1] >= 100).mean() > 0.8


@pytest.mark.parametrize("as_given", [np.asarray, scipy.sparse.csr_array])
def test_an_added_row_gets_the_code_that_training_gave_its_twin(as_given):
    X, D = labelled_rows()
    model = DBCLDL(random_state=0).fit(as_given(X), D).add(as_given(X[:50]), D[:50])
    assert_array_equal(model.codes_[400:], model.codes_[:50])


def test_adding_to_aa_knn_equals_fitting_on_all():
    X, D = labelled_rows()
    grown = KNeighborsLDL().fit(X[:5], D[:5]).add(X[5:300], D[5:300])
    assert_allclose(grown.predict(X[300:]), KNeighborsLDL().fit(X[:300], D[:300]).predict(X[300:]))


@pytest.mark.parametrize("model", NEIGHBOR_MODELS)
def test_a_failed_add_changes_nothing(model):
    X, D = labelled_rows(100)
    model = model().fit(X, D)
    before, spoiled = model.predict(X), X.copy()
    spoiled[2, 0] = np.nan
    for rows, labels, message in [
        (spoiled, D, "NaN in row 2"),
        (X, D * 5, "sums to 5"),
        (X, np.full((100, 2), 0.5), "2 labels, but the model has 4"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.add(rows, labels)
    assert_array_equal(model.add(X[:0], D[:0]).predict(X), before)


@pytest.mark.parametrize("model", NEIGHBOR_MODELS)
@pytest.mark.parametrize("has_twins", [False, True])
def test_rows_added_one_by_one_act_as_one_batch(model, has_twins):
    X, D = labelled_rows(360)
    X[310:330] = X[:20]
    X[200:250] = X[:50] if has_twins else X[200:250]
    weights = np.where(np.arange(360) < 345, 1, 3)
    batched = seeded(model()).fit(X[:300], D[:300])
    single = copy.copy(batched)
    for i in range(300, 360):
        # A copy that goes its own way must leave the model alone.
        other = copy.copy(single)
        if i == 333:
            other.add(X[:1], D[:1])
        single.add(X[i : i + 1], D[i : i + 1], weights[i : i + 1])
        if i != 333 and i % 7 == 0:
            other.add(X[:1], D[:1])
        if i % 20 == 19:
            expected = copy.copy(batched).add(X[300 : i + 1], D[300 : i + 1], weights[300 : i + 1])
            for found in (single, pickle.loads(pickle.dumps(single))):
                assert_allclose(found.predict(X), expected.predict(X), atol=1e-12)
                assert_allclose(found.spread(X), expected.spread(X), atol=1e-7)
                assert_array_equal(found.kneighbors(X)[1], expected.kneighbors(X)[1])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_added_rows_tie_with_those_in_a_tree(dtype):
    random = np.random.default_rng(0)
    X = (random.integers(60, size=(3060, 2)) / 7 + 100).astype(dtype)
    D, queries = random.dirichlet([1, 1], len(X)), X[-200:] + dtype(0.01)
    model = KNeighborsLDL(3).fit(X[:3000], D[:3000])
    for first in range(3000, 3060, 10):
        model.add(X[first : first + 10], D[first : first + 10]).predict(X[:1])
    search = model.averager_._distinct[1]
    assert search._tree.n < len(search.rows)
    assert_allclose(model.predict(queries), KNeighborsLDL(3).fit(X, D).predict(queries))


@pytest.mark.parametrize("model", [DBCLDL, KNeighborsLDL])
def test_adding_a_row_copies_no_others(model):
    X, D = labelled_rows(20_000)
    model = model().fit(X, D).add(X[:1], D[:1])
    model.predict(X[:1])
    tracemalloc.start()
    model.add(X[1:2], D[1:2]).predict(X[:1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < D.nbytes / 10
