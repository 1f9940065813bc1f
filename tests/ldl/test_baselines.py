"""MaxEntLDL, CPNN, LDSVR and BCLDL solve the problems that they state."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

from hashldl import BCLDL, CPNN, LDSVR, MaxEntLDL, TwoStepLDL, datasets, metrics
from hashldl.codes import unpack
from hashldl.evaluation import compare
from hashldl.ldl import cpnn
from reference.regression import cpnn_loss, multi_output_svr
from samples import labelled_rows


@pytest.mark.parametrize("solver", ["bfgs", "iis"])
@pytest.mark.parametrize("shape", [(200, 8), (40, 300)])
def test_maximum_entropy_is_weighted_logistic_regression(solver, shape):
    X, D = labelled_rows(*shape)
    (n, c), alpha = D.shape, 0.05
    standard = (X - X.mean(axis=0)) / X.std(axis=0)
    peer = LogisticRegression(C=1 / (alpha * n), tol=1e-10, max_iter=1000)
    peer.fit(standard.repeat(c, axis=0), np.tile(np.arange(c), n), D.ravel())
    model = MaxEntLDL(solver, alpha=alpha, tol=1e-9, max_iter=500).fit(X * 7 + 3, D)
    assert_allclose(model.predict(X * 7 + 3), peer.predict_proba(standard), atol=1e-3)
    assert_allclose(model.coef_ * 7 * X.std(axis=0), peer.coef_, atol=2e-3)
    assert_allclose(softmax(X @ model.coef_.T + model.intercept_, 1), model.predict(X), atol=1e-5)


@pytest.mark.parametrize("solver", ["bfgs", "iis"])
def test_maximum_entropy_recovers_an_exact_model(solver):
    X = labelled_rows()[0]
    D = softmax(X[:, :3] + [1, 0, -2], axis=1)
    assert_allclose(MaxEntLDL(solver, alpha=0).fit(X, D).predict(X), D, atol=0.01)


@pytest.mark.parametrize("size", [1, 30])
def test_cpnn_gradient_matches_finite_differences(kernel, size):
    X, D = labelled_rows(30, 3)
    X, log_prior = X.astype(np.float32), np.log(D.mean(axis=0))
    network = np.random.default_rng(0).standard_normal((5, 4), np.float32)
    network[:-1] *= size
    rows, loss = cpnn._Rows(X, D, None, log_prior, 1), partial(cpnn_loss, X, D, log_prior)
    nudges = 1e-6 * np.eye(network.size).reshape(-1, *network.shape)
    slopes = [(loss(network + it) - loss(network - it)) / 2e-6 for it in nudges]
    assert rows.loss(network) == pytest.approx(loss(network.astype(float)), abs=1e-5)
    assert_allclose(rows.gradient(network).ravel() / len(X), slopes, atol=1e-5)
    weights = np.arange(30) % 3
    weighted = cpnn._Rows(X, D, weights.astype(float), log_prior, 1)
    repeated = cpnn._Rows(X.repeat(weights, 0), D.repeat(weights, 0), None, log_prior, 1)
    assert weighted.loss(network) == pytest.approx(repeated.loss(network))
    assert_allclose(weighted.gradient(network), repeated.gradient(network), atol=1e-4)


@pytest.mark.parametrize("n_rows", [600, 4000], ids=["rprop", "adam"])
def test_cpnn_learns_what_no_linear_model_can(n_rows):
    X = np.random.default_rng(0).uniform(-2, 2, (n_rows, 1))
    D = softmax(-np.square(X**2 + X - np.arange(6)), axis=1)
    errors = [
        metrics.kl_divergence(D[400:], model.fit(X[:400], D[:400]).predict(X[400:]))
        for model in (CPNN(random_state=0), MaxEntLDL())
    ]
    assert errors[0] < errors[1] / 2


@pytest.mark.parametrize("epsilon", [0, 0.5])
def test_ldsvr_agrees_with_reweighted_least_squares(epsilon):
    X, D = labelled_rows(60, 4)
    D = (D + 0.1) / 1.4  # Clear of the floor under the logits.
    model = LDSVR(2.0, epsilon=epsilon, tol=1e-6, max_iter=500, random_state=0).fit(X, D)
    values = model.regression_.kernel.values(X).astype(float)
    K, mean = values[:, values.argmax(axis=1)], logit(D).mean(axis=0)
    expected = expit(mean + multi_output_svr(K, logit(D) - mean, 2.0, epsilon))
    assert_allclose(model.predict(X), datasets.normalize(expected), atol=1e-3)


def test_ldsvr_on_anchors_is_near_the_exact_solution():
    X, D = labelled_rows(300, 3)
    exact, approximate = (
        LDSVR(0.5, epsilon=0.5, n_anchors=count, random_state=0).fit(X, D) for count in (150, 100)
    )
    assert len(approximate.regression_.weights) == 100
    assert np.abs(exact.predict(X) - approximate.predict(X)).mean() < 0.003


def test_bc_codes_follow_the_similarity_of_distributions():
    X, D = labelled_rows()
    offsets = D - D.mean(axis=0)
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    learned = 2.0 * unpack(BCLDL(64, random_state=0).fit(X, D).codes_, 64) - 1
    unlearned = np.sign(X @ np.random.default_rng(0).standard_normal((12, 64)))
    ours, chance = (
        np.corrcoef((signs @ signs.T).ravel(), (directions @ directions.T).ravel())[0, 1]
        for signs in (learned, unlearned)
    )
    assert ours > 1.5 * chance


def test_bc_is_not_fooled_by_codes_that_fit_noise():
    X, D = labelled_rows(300, 150)[0], labelled_rows(300, seed=1)[1]
    assert BCLDL(alpha=0.01, random_state=0).fit(X, D).shrinkage_ >= 0.5


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (MaxEntLDL("newton"), "solver"),
        (MaxEntLDL(alpha=-1), "alpha"),
        (CPNN(0), "n_hidden"),
        (LDSVR(0), "C"),
        (LDSVR(epsilon=-1), "epsilon"),
        (BCLDL(n_neighbors="many"), "n_neighbors"),
        (TwoStepLDL(n_anchors=5000), "n_anchors"),
        (TwoStepLDL(0), "n_bits"),
    ],
)
def test_a_bad_parameter_is_named(model, name):
    with pytest.raises((ValueError, TypeError), match=f"^{name} must"):
        model.fit(*labelled_rows(20))


@pytest.mark.parametrize("kind", [MaxEntLDL, CPNN, BCLDL])
def test_a_set_too_large_to_whiten_is_refused(kind):
    with pytest.raises(ValueError, match=r"limit .* is 8,192"):
        kind().fit(np.broadcast_to(np.arange(9000.0)[:, None], (9000, 9000)), np.ones((9000, 1)))


@pytest.mark.parametrize(
    ("name", "published", "allowed"),
    [
        ("bc-ldl", (0.1005, 0.0541, 0.8811), 0.1),
        ("bfgs-ldl", (0.1058, 0.0559, 0.8692), 0.05),
        ("iis-ldl", (0.1211, 0.0654, 0.8561), 0.05),
        ("cpnn", (0.1064, 0.0554, 0.8703), 0.05),
        ("ldsvr", (0.1260, 0.0726, 0.8518), 0.05),
        ("two-step", (0.090, 0.042, 0.892), 0),
    ],
)
def test_accuracy_on_sbu_3dfe(name, published, allowed, public_data):
    data = {"set": datasets.load(public_data("ldl/SBU_3DFE.mat"))}
    result = compare(data, [name]).on("set")[name]
    assert result.mean("chebyshev") <= published[0] * (1 + allowed)
    assert result.mean("kl_divergence") <= published[1] * (1 + allowed)
    assert result.mean("intersection") >= published[2] * (1 - allowed)


def test_cpnn_loses_nothing_by_small_batches_on_wide_rows(monkeypatch):
    X, D = labelled_rows(4500, 200)
    batched = CPNN(random_state=0).fit(X[500:], D[500:])
    monkeypatch.setattr(cpnn, "_MIN_BATCHED_ROWS", 5000)
    whole = CPNN(random_state=0).fit(X[500:], D[500:])
    found, expected = (metrics.kl_divergence(D[:500], x.predict(X[:500])) for x in (batched, whole))
    assert batched.n_iter_ < whole.n_iter_ / 2
    assert found < expected
