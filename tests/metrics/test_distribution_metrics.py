import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial import distance
from sklearn.model_selection import cross_validate

from hashldl import KNeighborsLDL, metrics
from samples import labelled_rows


def ratios(numerators, denominators):
    return np.array([n / d for n, d in zip(numerators, denominators, strict=True) if d])


DEFINITIONS = {
    "chebyshev": distance.chebyshev,
    "clark": lambda d, p: np.linalg.norm(ratios(d - p, d + p)),
    "canberra": distance.canberra,
    "kl_divergence": lambda d, p: stats.entropy(d, np.maximum(p, np.finfo(float).eps)),
    "cosine": lambda d, p: 1 - distance.cosine(d, p),
    "intersection": lambda d, p: 1 - distance.cityblock(d, p) / 2,
    "euclidean": distance.euclidean,
    "sorensen": distance.braycurtis,
    "squared_chi2": lambda d, p: ratios((d - p) ** 2, d + p).sum(),
    "jensen_shannon": lambda d, p: distance.jensenshannon(d, p) ** 2,
    "earth_movers": lambda d, p: stats.wasserstein_distance(range(len(d)), range(len(d)), d, p),
    "fidelity": lambda d, p: np.sqrt(d) @ np.sqrt(p),
    "spearman": lambda d, p: stats.spearmanr(d, p).statistic,
    "kendall": lambda d, p: stats.kendalltau(d, p).statistic,
    "top_label_accuracy": lambda d, p: np.mean(d[p == p.max()] == d.max()),
}


@pytest.mark.parametrize("n_labels", [7, 400])
@pytest.mark.parametrize("name", metrics.METRICS)
def test_each_metric_matches_its_definition_with_zeros_and_ties(name, n_labels):
    D, P = np.random.default_rng(0).multinomial(9, np.ones(n_labels) / n_labels, (2, 60)) / 9
    expected = [DEFINITIONS[name](d, p) for d, p in zip(D, P, strict=True)]
    metric = getattr(metrics, name)
    assert_allclose(metric(D, P, per_row=True), expected, atol=1e-12)
    assert metric(D, P) == pytest.approx(np.mean(expected))
    assert (metric(D, D) > metric(D, P)) == metric.greater_is_better


def test_a_worked_example():
    scores = metrics.evaluate([1, 0], [0.5, 0.5])
    assert list(scores) == list(metrics.PAPER_METRICS)
    assert_allclose(list(scores.values()), [0.5, 1.0541, 1.3333, 0.6931, 0.7071, 0.5], atol=1e-4)


def test_a_uniform_row_has_no_rank_correlation():
    assert metrics.spearman([0.7, 0.3], [0.5, 0.5]) == metrics.kendall([0.5, 0.5], [1, 0]) == 0


@pytest.mark.parametrize(
    ("prediction", "message"),
    [
        ([[0.5, 0.5]], "shape"),
        ([[0.5, 0.5], [np.nan, 1]], "NaN in row 1"),
        ([[0.5, 0.5], [1.5, -0.5]], "row 1 of prediction has a negative"),
        ([[0.5, 0.5], [3, 1]], "row 1 of prediction sums to 4"),
    ],
)
def test_bad_predictions_are_named(prediction, message):
    with pytest.raises(ValueError, match=message):
        metrics.evaluate(np.eye(2), prediction)


def test_scorers_make_greater_better_and_pickle():
    X, D = labelled_rows()
    scoring = pickle.loads(pickle.dumps(metrics.scorers()))
    split = np.arange(300), np.arange(300, 400)
    scores = cross_validate(KNeighborsLDL(), X, D, scoring=scoring, cv=[split])
    expected = metrics.evaluate(D[300:], KNeighborsLDL().fit(X[:300], D[:300]).predict(X[300:]))
    assert scores["test_clark"] == pytest.approx(-expected["clark"])
    assert scores["test_cosine"] == pytest.approx(expected["cosine"])
