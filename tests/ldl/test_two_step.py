"""TwoStepLDL: its ridge solvers against their definitions, and its accuracy on unlike problems."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesRegressor

import hashldl
from hashldl import MaxEntLDL, TwoStepLDL, datasets, metrics
from hashldl._rows.training_set import TrainingSet
from hashldl.ldl import _kernel_ridge, two_step
from hashldl.ldl._views import View, relevance, standard_view
from reference.regression import exact_ridge, nystroem_ridge
from samples import labelled_rows


def solve(X, D, n_anchors, ridge=0.3, weights=None, groups=None):
    anchors = np.random.default_rng(0).permutation(len(X))[:n_anchors]
    kernel, targets = View().kernel(X[anchors]), (D - D.mean(axis=0)).astype(np.float32)
    solver = _kernel_ridge.fit_ridge(
        kernel, anchors, TrainingSet(X, None, weights, groups), targets, ridge, 1, False
    )
    return solver, kernel.values(X).astype(float), anchors, targets


@pytest.mark.parametrize("n_anchors", [50, 20])
def test_held_out_residuals_equal_those_of_refitting(n_anchors, kernel, monkeypatch):
    monkeypatch.setattr(_kernel_ridge, "_CHUNK_ROWS", 16)
    monkeypatch.setattr(_kernel_ridge, "_KEPT_VALUES", 400)
    X, D = labelled_rows(50, 5)
    solver, K, anchors, targets = solve(X, D, n_anchors)

    def predict(kept):
        if n_anchors < len(X):
            return nystroem_ridge(K[kept], K[anchors], targets[kept], 0.3, K)
        square = K[:, anchors.argsort()][:, kept]
        return exact_ridge(square[kept], targets[kept], 0.3, square)

    rows = np.arange(len(X))
    held_out = np.array([predict(rows != row)[row] for row in rows])
    assert_allclose(solver.function(X, 1), predict(rows), atol=1e-4)
    assert_allclose(solver.residuals(), targets - predict(rows), atol=1e-4)
    assert_allclose(solver.held_out_residuals(), targets - held_out, atol=1e-4)


@pytest.mark.parametrize("groups", [None, np.arange(50) % 7])
@pytest.mark.parametrize("n_anchors", [50, 20])
def test_weights_are_repetitions_and_groups_are_held_out_whole(n_anchors, groups, monkeypatch):
    monkeypatch.setattr(_kernel_ridge, "_CHUNK_ROWS", 16)
    (X, D), rows = labelled_rows(50, 5), np.arange(50)
    weights = 1 + rows % 3
    solver, K, anchors, targets = solve(X, D, n_anchors, 0.3, weights.astype(float), groups)

    def predict(is_kept):
        kept = rows.repeat(weights * is_kept)
        if n_anchors < len(X):
            return nystroem_ridge(K[kept], K[anchors], targets[kept], 0.3, K)
        square = K[:, anchors.argsort()][:, kept]
        return exact_ridge(square[kept], targets[kept], 0.3, square)

    folds = rows if groups is None else TrainingSet(X, groups=groups).folds
    held_out = np.array([predict(folds != folds[row])[row] for row in rows])
    assert_allclose(solver.residuals(), targets - predict(True), atol=2e-4)
    assert_allclose(solver.held_out_residuals(), targets - held_out, atol=2e-4)
    assert_allclose(solver.held_out_residuals(rows[::-9]), (targets - held_out)[::-9], atol=2e-4)


def test_sketched_leverages_are_near_the_exact_ones(monkeypatch):
    solver = solve(*labelled_rows(2400, 20), 300)[0]
    sketched = solver.held_out_residuals()
    monkeypatch.setattr(_kernel_ridge, "_SKETCHED_ROWS_PER_ANCHOR", 100)
    exact, in_sample = solver.held_out_residuals(), solver.residuals()
    assert 0 < np.linalg.norm(sketched - exact) < 0.3 * np.linalg.norm(in_sample - exact)


def test_relevance_finds_curved_effects_and_nothing_in_noise():
    X, noise = labelled_rows(400, 200)[0], labelled_rows(400, seed=1)[1]
    points = standard_view(X)[1]
    D = softmax(np.c_[np.abs(X[:, 7]), X[:, 30] / 2, np.zeros(400)], axis=1)
    assert set(relevance(points, D).argsort()[-2:]) == {7, 30}
    assert not relevance(points, noise).any()


def few_of_many_in_mixed_units(random):
    X = random.random((700, 40))
    logits = np.c_[2 * np.sin(3 * X[:, 0] * X[:, 1]), 8 * (X[:, 2] - 0.5) ** 2, 2 * X[:, 3]]
    return X * 10 ** random.uniform(-3, 3, 40), logits


def more_features_than_rows(random):
    X = random.standard_normal((300, 400))
    return X, X[:, :3]


def heavy_tails(random):
    Z = random.standard_normal((700, 8))
    return np.exp(3 * Z), Z[:, :4] + np.abs(Z[:, 4:])


def many_ordered_labels(random):
    X = random.uniform(-1, 1, (500, 5))
    return X, -np.square(15 * np.sin(2 * X[:, :1] + X[:, 1:2]) - np.arange(-20, 20)) / 20


@pytest.mark.parametrize("n_anchors", [2048, 100])
@pytest.mark.parametrize(
    "problem",
    [few_of_many_in_mixed_units, more_features_than_rows, heavy_tails, many_ordered_labels],
)
def test_it_beats_trees_and_maximum_entropy(problem, n_anchors):
    random = np.random.default_rng(0)
    X, logits = problem(random)
    D = softmax(logits + 0.3 * random.standard_normal(logits.shape), axis=1)
    trees = ExtraTreesRegressor(20, min_samples_leaf=5, max_features=0.3, random_state=0)
    ours, *peers = (
        metrics.evaluate(D[:100], model.fit(X[100:], D[100:]).predict(X[:100]))
        for model in (TwoStepLDL(n_anchors=n_anchors, random_state=0), trees, MaxEntLDL())
    )
    assert ours["kl_divergence"] < min(peer["kl_divergence"] for peer in peers)
    assert ours["intersection"] > max(peer["intersection"] for peer in peers)


@pytest.mark.parametrize("n_features", [3, 300])
@pytest.mark.parametrize("concentration", [0.1, 2])
def test_on_noise_it_is_as_good_as_the_mean(n_features, concentration):
    excesses = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        X = random.standard_normal((700, n_features))
        D = random.dirichlet(concentration * np.arange(1, 5), 700)
        model = TwoStepLDL(random_state=0).fit(X[:200], D[:200])
        floor = metrics.kl_divergence(D[200:], np.tile(D[:200].mean(axis=0), (500, 1)))
        excesses.append(metrics.kl_divergence(D[200:], model.predict(X[200:])) / floor - 1)
    assert np.mean(excesses) < 0.01


def test_no_prediction_is_zero():
    X = np.repeat(100 * np.eye(3), 40, axis=0)
    D = np.repeat(np.eye(3, 4), 40, axis=0)
    predictions = TwoStepLDL(random_state=0).fit(X, D).predict(X)
    assert predictions.min() > 0
    assert_allclose(predictions, D, atol=0.01)


def test_spread_is_wide_where_the_labels_are_noisy():
    random = np.random.default_rng(0)
    X = random.uniform(-1, 1, (500, 1))
    D = softmax(np.c_[X, -X] + (X > 0) * random.standard_normal((500, 2)), axis=1)
    model = TwoStepLDL(random_state=0).fit(X, D)
    calm, noisy = model.spread([[-0.6], [0.6]])
    assert (noisy > 4 * calm).all()
    assert_array_equal(np.sign(X[model.kneighbors([[-0.6]], 10)[1][0], 0]), -1)


@pytest.mark.parametrize("objective", ["kl", "intersection"])
def test_with_many_labels_it_keeps_only_the_values_that_it_uses(objective, tmp_path, monkeypatch):
    X, D = labelled_rows(700, 6, 130)
    D = datasets.normalize(D * np.random.default_rng(0).lognormal(size=D.shape))
    model = TwoStepLDL(objective=objective, random_state=0).fit(X[:400], D[:400])
    model.add(X[400:500], D[400:500]).save(tmp_path / "model.hldl")
    model = hashldl.load(tmp_path / "model.hldl")
    assert model.averager_.distributions.shape == (500, 130 if objective == "kl" else 390)
    assert model.spread(X[:2]).shape == (2, 130)

    monkeypatch.setattr(two_step, "_COSTLY_LABELS", 1000)
    full = TwoStepLDL(objective=objective, random_state=0).fit(X[:400], D[:400])
    full.add(X[400:500], D[400:500])
    found, expected = (metrics.kl_divergence(D[500:], x.predict(X[500:])) for x in (model, full))
    assert found < 1.005 * expected


def test_neighbours_that_earn_nothing_are_not_searched(monkeypatch):
    monkeypatch.setattr(two_step, "_COSTLY_ROWS", 100)
    X, D = labelled_rows()
    monkeypatch.setattr(two_step, "_WORTH_A_SEARCH", -0.5)
    assert TwoStepLDL(random_state=0).fit(X, D).pooling_weights_[2:].any()
    monkeypatch.setattr(two_step, "_WORTH_A_SEARCH", 10)
    model = TwoStepLDL(random_state=0).fit(X, D)
    model.averager_ = None
    assert model.score(X, D) > metrics.intersection(D, 0 * D + D.mean(axis=0))


@pytest.mark.parametrize("half", [0, 1])
def test_a_long_batch_that_skips_an_unused_half_predicts_as_short_ones_do(half):
    random = np.random.default_rng(0)
    X = random.normal(size=(900, 60))
    D = np.exp(X[:, :5]) / np.exp(X[:, :5]).sum(axis=1, keepdims=True)
    model = TwoStepLDL(random_state=0).fit(X[:300], D[:300])
    model.pooling_weights_ = np.eye(5)[half]
    assert_array_equal(
        model.predict(X), np.vstack([model.predict(part) for part in np.split(X, 9)])
    )


def test_a_bad_value_in_a_long_batch_is_cited_by_its_own_row():
    X = np.random.default_rng(0).normal(size=(1500, 60))
    model = TwoStepLDL(random_state=0).fit(X[:200], softmax(X[:200, :3], axis=1))
    X[1300, 2] = np.inf
    with pytest.raises(ValueError, match=r"row 1,?300"):
        model.predict(X)
    X[1300, 2] = np.nan
    with pytest.raises(ValueError, match=r"row 1,?300"):
        model.predict(X)
