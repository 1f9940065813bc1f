import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hashldl import DBCLDL, DBCHash, KNeighborsLDL, TrainingMeanLDL, datasets, evaluation
from hashldl.ldl._pooling import pool
from reference import search as reference
from samples import labelled_rows


def held_out_score(model, X, D):
    half = len(X) // 2
    return model.fit(X[:half], D[:half]).score(X[half:], D[half:])


def test_the_papers_settings_give_the_papers_row(public_data):
    sbu = {"sbu": datasets.load(public_data("ldl/SBU_3DFE.mat"))}
    model = DBCLDL(128, 50, gamma=0.01, max_iter=5, random_state=0)
    dbc, knn, _ = evaluation.compare(sbu, {"dbc": model, "knn": "aa-knn"}).results
    published = [0.1003, 0.3131, 0.6411, 0.0553, 0.9441, 0.8825]
    assert_allclose([dbc.mean(name) for name in dbc.scores], published, rtol=0.015)
    published = [0.1249, 0.3877, 0.8217, 0.0734, 0.9280, 0.8517]
    assert_allclose([knn.mean(name) for name in knn.scores], published, rtol=0.01)


def test_the_objective_never_rises():
    model = DBCHash(max_iter=12, random_state=0).fit(*labelled_rows())
    assert len(model.objective_) == model.n_iter_ == 12
    assert (np.diff(model.objective_) < 0).all()


def test_iterations_stop_once_no_bit_flips():
    assert DBCHash(4, max_iter=500, random_state=0).fit(*labelled_rows(40)).n_iter_ < 500


def test_noise_is_no_worse_than_the_training_mean():
    X, D = labelled_rows(2000, seed=1)[0], labelled_rows(2000, seed=2)[1]
    floor = held_out_score(TrainingMeanLDL(), X, D)
    assert held_out_score(DBCLDL(random_state=0), X, D) > floor - 0.003
    assert held_out_score(DBCLDL(n_neighbors=50, random_state=0), X, D) < floor - 0.01


@pytest.mark.parametrize("units", [1e-150, 1e150, np.logspace(-8, 8, 12)])
def test_extreme_and_mixed_units(units):
    X, D = labelled_rows(2000)
    plain = held_out_score(DBCLDL(random_state=0), X, D)
    assert held_out_score(DBCLDL(random_state=0), X * units, D) == pytest.approx(plain, abs=0.005)


@pytest.mark.parametrize("gamma", ["auto", 0.01])
def test_signal_in_a_faint_direction_survives_many_rows(gamma):
    X, D = labelled_rows(20_000)
    model = DBCLDL(gamma=gamma, random_state=0)
    drowned = X + 3000 * np.random.default_rng(5).standard_normal((len(X), 1))
    drowned = np.column_stack([drowned, drowned[:, 0] - X[:, 0]])
    assert held_out_score(model, drowned, D) > held_out_score(model, X, D) - 0.01


def test_more_rows_do_no_harm():
    X, D = labelled_rows(305_000, 20, 8)
    few, many = (
        DBCLDL(random_state=0).fit(X[:n], D[:n]).score(X[-5000:], D[-5000:])
        for n in (5000, 300_000)
    )
    assert many >= few


def test_threads_do_not_change_the_codes():
    X, D = labelled_rows(20_000, 40)
    one, three = (DBCLDL(random_state=0, n_jobs=n).fit(X, D) for n in (1, 3))
    assert_array_equal(one.codes_, three.codes_)
    assert_array_equal(one.predict(X[:500]), three.predict(X[:500]))


def test_a_row_that_overflows_is_named():
    X, D = labelled_rows()
    model = DBCLDL(n_neighbors=50, gamma=0.01).fit(X, D)
    X[2, 0] = 1e300
    with pytest.raises(ValueError, match="row 2 of X is so far outside"):
        model.predict(X)


@pytest.mark.parametrize("n_features", [2, 30])
@pytest.mark.parametrize("k", [1, 5, 40, 1000])
def test_euclidean_neighbours_share_weight_among_ties(n_features, k):
    random = np.random.default_rng(0)
    X, D = random.integers(3, size=(330, n_features)), random.dirichlet(np.ones(3), 300)
    weights = reference.neighbour_weights(np.square(X[300:, None] - X[:300]).sum(axis=2), k)
    model = KNeighborsLDL(k).fit(X[:300] + 10**9, D)
    assert_allclose(model.predict(X[300:] + 10**9), weights @ D)
    assert_allclose(
        model.spread(X[300:] + 10**9) ** 2, weights @ D**2 - (weights @ D) ** 2, atol=1e-12
    )


def test_predictions_pool_the_opinions_that_the_fit_weighed(kernel):
    X, D = labelled_rows()
    model = DBCLDL(random_state=0).fit(X, D)
    model.pooling_weights_ = np.array([0.7, 1.3])
    means = model.averager_.average(model._encode(X), model.n_neighbors_, 1)
    expected = pool(model.log_prior_, model._opinions_of_mean(means), model.pooling_weights_)
    assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_one_row_meets_the_fence_as_a_batch_does(dtype):
    X, D = labelled_rows()
    model, queries = DBCLDL(random_state=0).fit(X, D), X[:4].astype(dtype)
    queries[1, 0], queries[2, -1], queries[3, 2] = -999, 999, 1.5 * X[:, 2].max()
    assert_allclose([model.predict(row[None])[0] for row in queries], model.predict(queries))
