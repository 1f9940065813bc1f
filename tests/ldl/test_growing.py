"""Rows beyond memory, and rows that come after the fit."""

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
