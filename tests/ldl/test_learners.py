"""Trees and the linear model: against their definitions, and within TwoStepLDL."""

import sys

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression

import hashldl
from hashldl import TwoStepLDL, metrics
from hashldl._rows.training_set import TrainingSet
from hashldl.ldl import _binning
from hashldl.ldl._binning import Binned
from hashldl.ldl._boosting_learner import BoostingLearner
from hashldl.ldl._forest_learner import ForestLearner
from hashldl.ldl._linear_learner import LinearLearner
from hashldl.ldl.logit_functions import Trees
from processes import run_python
from samples import labelled_rows


def steps(n_rows, seed=0):
    """Rules with sharp edges, among columns of noise. Each row has one vote."""
    random = np.random.default_rng(seed)
    X = random.random((n_rows, 8)) * 10.0 ** np.arange(8)
    band = np.floor(X[:, 0] * 9) % 2
    P = softmax(np.c_[3 * band, 3 * (X[:, 3] > 600) * (X[:, 5] < 7e4), np.ones(n_rows)], axis=1)
    return X, random.multinomial(1, P).astype(float), P


def walk(trees, row):
    """Return the leaf that each tree gives the row."""
    leaves = []
    for node in trees.roots:
        while trees.lefts[node]:
            node = trees.lefts[node] + (row[trees.columns[node]] > trees.thresholds[node])
        leaves.append(np.count_nonzero(trees.lefts[:node] == 0))
    return leaves


def binned(n_labels):
    X, D = labelled_rows(240, 5, n_labels)
    X[:, 0], X[:, 1] = X[:, 0] > 1, 2**40 + X[:, 1]
    data = TrainingSet(X, D, 0.5 + np.arange(240) % 3 / 2)
    return data, Binned.of(data, np.random.default_rng(0)), data.folds == 0


@pytest.mark.parametrize("n_labels", [2, 5, 19])
def test_a_forests_leaves_are_the_weighted_means_of_their_rows(n_labels, kernel):
    data, sample, held_out = binned(n_labels)
    grown = sample.bins.forest(sample.distributions, sample.weights, held_out, 3, 6, 4, 0)
    trees = sample.trees(grown)
    leaves = np.array([walk(trees, row) for row in data.features])
    assert_allclose(trees(data.features, 1), trees.values[leaves].sum(axis=1), atol=1e-6)
    assert len(trees.values) > 45
    for leaf, values in enumerate(trees.values):
        weights = data.weights * (leaves == leaf).any(axis=1) * ~held_out
        assert weights.sum() >= 4
        assert_allclose(values, np.average(data.distributions, 0, weights), atol=1e-5)


@pytest.mark.parametrize("n_labels", [2, 5, 10])
def test_boosting_takes_the_best_cut_and_a_newton_step(n_labels, kernel):
    data, sample, held_out = binned(n_labels)
    prior, rows = data.label_mean, (sample.distributions, sample.weights, held_out)
    trees = sample.trees(sample.bins.boosted(*rows, prior.astype("f4"), 1, 1, 2, 0.5, 2, 5, 1, 0))

    def step(inside):
        weights = data.weights * inside * ~held_out
        slope = weights @ (data.distributions - prior)
        return slope, slope / (weights.sum() * prior * (1 - prior) + 2)

    def score(left):
        return sum(np.dot(*step(side)) for side in (left, ~left))

    cuts = zip(sample.columns, sample.edges, strict=True)
    best = max((data.features[:, j] <= edge for j, edges in cuts for edge in edges), key=score)
    expected = np.where(best[:, None], step(best)[1], step(~best)[1]) / 2 * (1 - 1 / n_labels)
    assert_allclose(trees(data.features, 1), expected, atol=1e-4)


@pytest.mark.parametrize("lefts", [[1, 1, 0], [2, 0, 0], [1, 0, 7], [0, 0, 0]])
def test_trees_that_loop_or_lack_leaves_are_refused(lefts):
    numbers = [np.array(each, np.uint32) for each in ([0], [0, 0, 0], lefts)]
    with pytest.raises(ValueError, match="not well formed"):
        Trees(*numbers[:2], np.zeros(3), numbers[2], np.zeros((2, 1), np.float32))


LEARNERS = {
    "forest": lambda sample: ForestLearner(sample, 10, 0, 1),
    "boosting": lambda sample: BoostingLearner(sample, 0, 1),
    "linear": lambda sample: LinearLearner(0, 1),
}


def fit(name, data):
    return LEARNERS[name](Binned.of(data, np.random.default_rng(0))).fit(data)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_holds_out_whole_groups(name):
    random, groups = np.random.default_rng(0), np.arange(600) // 20
    X, D = np.eye(30)[groups], random.dirichlet(np.ones(3), 30)[groups]

    def explained(groups):
        offsets = D - D.mean(axis=0)
        errors = fit(name, TrainingSet(X, D, None, groups))[1][:, :3] - offsets
        return 1 - np.square(errors).sum() / np.square(offsets).sum()

    assert explained(None) > 0.2
    assert explained(groups) < 0.03


@pytest.mark.parametrize("name", LEARNERS)
def test_a_learner_follows_the_heavy_rows(name):
    X, is_heavy = np.random.default_rng(0).standard_normal((800, 2)), np.arange(800) % 2 == 0
    D = softmax(np.where(is_heavy, 1, -1)[:, None] * np.c_[X[:, 0], -X[:, 0]], axis=1)
    data = TrainingSet(X, D, np.where(is_heavy, 1.96, 0.04))
    errors = fit(name, data)[0](X, 1)[:, :2] + data.label_mean - D
    assert np.abs(errors[is_heavy]).mean() < 0.06


@pytest.fixture(scope="module")
def boosted():
    return TwoStepLDL(n_anchors=100, random_state=0, n_jobs=1).fit(*steps(2500)[:2])


def test_on_sharp_rules_it_beats_a_booster_and_says_why(boosted):
    (X, D, _), (queries, _, truth) = steps(2500), steps(2000, seed=1)
    peer = HistGradientBoostingClassifier(early_stopping=True, random_state=0)
    theirs = peer.fit(X, D.argmax(axis=1)).predict_proba(queries)
    assert metrics.kl_divergence(truth, boosted.predict(queries)) < metrics.kl_divergence(
        truth, theirs
    )
    assert boosted.contributions_["boosted trees"] > 0.5
    assert sum(boosted.contributions_.values()) == pytest.approx(1)


def test_trees_depend_on_neither_threads_nor_batches_nor_saving(boosted, tmp_path):
    X, D, _ = steps(2500)
    expected = boosted.predict(X)
    TwoStepLDL(n_anchors=100, random_state=0, n_jobs=2).fit(X, D).save(tmp_path / "model.hldl")
    assert_array_equal(hashldl.load(tmp_path / "model.hldl", mmap=True).predict(X), expected)
    assert_allclose(boosted.predict(X[7:8]), expected[7:8], atol=1e-12)


def test_trees_may_learn_from_a_sample(monkeypatch):
    monkeypatch.setattr(_binning, "_MAX_ROWS", 1500)
    X, D, truth = steps(4000)
    held_out = fit("boosting", TrainingSet(X, D))[1][:, :3]
    assert (
        np.abs(held_out + D.mean(axis=0) - truth).mean() < np.abs(D.mean(axis=0) - truth).mean() / 2
    )


def test_smooth_wide_rows_keep_no_trees():
    model = TwoStepLDL(random_state=0).fit(*labelled_rows(600, 100))
    assert model.contributions_["kernel ridge"] == pytest.approx(1)


@pytest.mark.parametrize("shape", [(300, 8), (1500, 15), (700, 60)])
def test_on_dense_rows_with_linear_classes_it_matches_logistic_regression(shape):
    random, (n_rows, n_features) = np.random.default_rng(0), shape
    X = random.standard_normal((n_rows + 1000, n_features))
    truth = softmax(4 * X @ random.standard_normal((n_features, 3)) / n_features**0.5, axis=1)
    rows = X[1000:], random.multinomial(1, truth[1000:]).argmax(axis=1)
    ours = TwoStepLDL(random_state=0).fit(*rows).predict(X[:1000])
    theirs = LogisticRegression().fit(*rows).predict_proba(X[:1000])
    losses = [-np.vdot(truth[:1000], np.log(P)) for P in (ours, theirs)]
    assert losses[0] < 1.04 * losses[1]


def test_on_wide_sparse_rows_it_matches_tuned_logistic_regression(tmp_path):
    random = np.random.default_rng(0)
    chances = 1 / np.arange(5, 1505)
    X = scipy.sparse.csr_array(random.multinomial(15, chances / chances.sum(), 2000).clip(max=1))
    truth = softmax(X @ random.standard_normal((1500, 3)) / 2, axis=1)
    classes = random.multinomial(1, truth).argmax(axis=1)
    TwoStepLDL(n_anchors=100, random_state=0).fit(X[500:], classes[500:]).save(tmp_path / "m.hldl")
    ours = metrics.kl_divergence(truth[:500], hashldl.load(tmp_path / "m.hldl").predict(X[:500]))
    peers = (LogisticRegression(C=C).fit(X[500:], classes[500:]) for C in (0.03, 0.1, 0.3, 1))
    best = min(metrics.kl_divergence(truth[:500], peer.predict_proba(X[:500])) for peer in peers)
    assert ours < 1.05 * best


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_grows_and_walks_trees():
    run_python("""
        import os
        import numpy as np
        from hashldl import TwoStepLDL

        X = np.random.default_rng(0).random((1000, 4))
        model = TwoStepLDL(n_anchors=50, n_jobs=2, random_state=0)
        expected = model.fit(X, (X[:, 0] * 9).astype(int) % 2).predict(X)
        assert model.contributions_["boosted trees"] > 0
        if not os.fork():
            again = model.fit(X, (X[:, 0] * 9).astype(int) % 2).predict(X)
            os._exit(int((again != expected).any()))
        assert os.wait()[1] == 0
    """)
