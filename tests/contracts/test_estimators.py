"""What every label distribution estimator promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import hashldl
from hashldl import datasets, metrics
from hashldl.codes import n_words
from hashldl.evaluation.methods import METHODS, method
from samples import FEATURE_LAYOUTS, LAYOUTS, labelled_rows

VARIANTS = {name: (name, {}) for name in METHODS if name != "mean"} | {
    "two-step-nystroem": ("two-step", {"n_anchors": 40}),
    "ldsvr-nystroem": ("ldsvr", {"n_anchors": 40}),
}
NEIGHBOR_METHODS = ["two-step", "dbc-ldl", "bc-ldl", "aa-knn"]
X_ALL, D_ALL = labelled_rows(400, 6)
X, D, QUERIES, TRUTH = X_ALL[:150], D_ALL[:150], X_ALL[150:], D_ALL[150:]


def make(variant, **parameters):
    name, settings = VARIANTS[variant]
    return method(name, **{"random_state": 0, "n_bits": 32, "n_hidden": 16} | settings | parameters)


@pytest.fixture(params=VARIANTS)
def model(request):
    return make(request.param)


@pytest.fixture(params=VARIANTS, scope="module")
def fitted(request):
    return make(request.param).fit(X, D)


def assert_distributions(P, shape):
    assert P.shape == shape
    assert P.dtype == np.float64
    assert P.min() >= 0
    assert_allclose(P.sum(axis=1), 1, atol=1e-9)


def test_every_exported_estimator_is_covered():
    exported = [getattr(hashldl, name) for name in hashldl.__all__ if name[0].isupper()]
    predictors = {kind.__name__ for kind in exported if hasattr(kind, "predict")}
    assert predictors == {class_name for class_name, _ in METHODS.values()}


# scikit-learn's checks


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("name", METHODS)
def test_scikit_learn_checks(name, routing):
    estimator, inapplicable = method(name, n_bits=16, n_hidden=4, max_iter=10), {}
    if estimator.takes_sparse:
        for kind in ("array", "matrix"):
            inapplicable[f"check_estimator_sparse_{kind}"] = "it wants a vector from predict"
    if name != "mean":
        for kind in ("dense", "sparse"):
            inapplicable[f"check_sample_weight_equivalence_on_{kind}_data"] = (
                "a weight is not a number of copies: those count once, or as many neighbours"
            )
    with sklearn.config_context(enable_metadata_routing=routing):
        results = estimator_checks.check_estimator(
            estimator, expected_failed_checks=inapplicable, on_skip=None, on_fail=None
        )
    assert not {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert sum(result["status"] == "passed" for result in results) >= 40


def test_pipelines_and_searches_need_no_scorer(model):
    pipeline = make_pipeline(StandardScaler(), model)
    floor = cross_val_score(method("mean"), X, D, cv=2, error_score="raise")
    assert (cross_val_score(pipeline, X, D, cv=2, error_score="raise") > floor + 0.05).all()
    grid = {"standardscaler__with_std": [False], f"{pipeline.steps[1][0]}__n_jobs": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, D)
    assert search.score(QUERIES, TRUTH) == metrics.intersection(TRUTH, search.predict(QUERIES))


def test_data_frames_keep_their_names(model, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model.fit(frame, pd.DataFrame(D, columns=list("wxyz"))).save(tmp_path / "model.hldl")
    loaded = hashldl.load(tmp_path / "model.hldl")
    assert list(loaded.label_names_) == list("wxyz")
    with pytest.raises(ValueError, match="same order"):
        loaded.predict(frame[list("fedcba")])


# Saving and repeating


def test_copies_agree(fitted, tmp_path):
    path = tmp_path / "model.hldl"
    fitted.save(path)
    for copy in hashldl.load(path), hashldl.load(path, True), pickle.loads(pickle.dumps(fitted)):
        assert copy.get_params() == fitted.get_params()
        assert_array_equal(copy.predict(QUERIES), fitted.predict(QUERIES))


def test_a_prediction_does_not_depend_on_its_batch(fitted):
    singly = np.vstack([fitted.predict(row[None]) for row in QUERIES[:20]])
    assert_allclose(singly, fitted.predict(QUERIES)[:20], atol=1e-9)
    assert fitted.predict(QUERIES[:0]).shape == (0, 4)


@pytest.mark.parametrize("variant", VARIANTS)
def test_threads_change_nothing(variant):
    X, D = labelled_rows(2200, 500 if "-ldl" in variant else 6)
    one, two = (make(variant, n_jobs=n, max_iter=4).fit(X, D).predict(X[:300]) for n in (1, 2))
    assert_array_equal(one, two)


def test_the_model_keeps_none_of_the_callers_memory(fitted):
    X_copy, D_copy = X.copy(), D.copy()
    model = clone(fitted).fit(X_copy, D_copy)
    assert_array_equal(X_copy, X)
    assert_array_equal(D_copy, D)
    X_copy[:], D_copy[:] = 0, 0
    assert_array_equal(model.predict(QUERIES), fitted.predict(QUERIES))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), fitted.predict(X))


# Arrays


@pytest.mark.parametrize("layout", FEATURE_LAYOUTS)
def test_layouts_give_the_plain_result(fitted, layout, tmp_path_factory):
    def arranged(values, layouts=FEATURE_LAYOUTS):
        return layouts.get(layout, lambda same, _: same)(values, tmp_path_factory.mktemp("array"))

    model = clone(fitted).fit(arranged(X), arranged(D, LAYOUTS))
    assert_allclose(model.predict(arranged(QUERIES)), fitted.predict(QUERIES), atol=1e-9)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64, bool])
def test_whole_numbers_give_the_plain_result(model, dtype):
    whole = (X * 30).clip(-127, 127).astype(int).astype(dtype)
    expected = clone(model).fit(whole.astype(float), D).predict(whole.astype(float))
    assert_allclose(model.fit(whole, D).predict(whole), expected, atol=1e-9)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_nonfinite_value_is_named_and_changes_nothing(fitted, value):
    before, spoiled = fitted.predict(QUERIES), X.copy()
    spoiled[2, 1] = value
    with pytest.raises(ValueError, match="row 2"):
        fitted.fit(spoiled, D)
    with pytest.raises(ValueError, match="row 2"):
        fitted.predict(spoiled)
    assert_array_equal(fitted.predict(QUERIES), before)


@pytest.mark.parametrize(
    ("factor", "offset"), [(1, 100), (1000, 0), (0.001, 0), (1, 1e9), (1e100, 0), (1e-100, 0)]
)
def test_units_and_offset_do_not_matter(fitted, factor, offset):
    score = clone(fitted).fit(X * factor + offset, D).score(QUERIES * factor + offset, TRUTH)
    assert score == pytest.approx(fitted.score(QUERIES, TRUTH), abs=0.01)


@pytest.mark.parametrize("variant", [name for name in VARIANTS if name != "aa-knn"])
def test_columns_may_have_different_units(variant):
    units = np.logspace(-4, 4, 6)
    score = make(variant).fit(X * units, D).score(QUERIES * units, TRUTH)
    assert score > make(variant).fit(X, D).score(QUERIES, TRUTH) - 0.02


AWKWARD_FEATURES = {
    "constant columns": np.hstack([X, np.full((150, 3), 0.1)]),
    "all constant": np.full((150, 3), 7.0),
    "repeated columns": np.tile(X, 3),
    "repeated rows": np.repeat(X[:3], 50, axis=0),
    "one column": X[:, :1],
    "one row": X[:1],
    "two rows": X[:2],
    "wide": labelled_rows(12, 300)[0],
    "wide and constant": np.ones((12, 300)),
    "outliers": np.vstack([X[:148], np.full((2, 6), 1e20)]),
}


@pytest.mark.parametrize("case", AWKWARD_FEATURES)
def test_awkward_features_give_distributions(model, case):
    features = AWKWARD_FEATURES[case]
    model.fit(features, D[: len(features)])
    for queries in features, features + 1000:
        assert_distributions(model.predict(queries), (len(features), 4))


@pytest.mark.parametrize("n_bits", [1, 7, 65, 257])
@pytest.mark.parametrize("name", NEIGHBOR_METHODS[:3])
def test_any_code_length(name, n_bits, kernel):
    model = make(name, n_bits=n_bits).fit(X[:60], D[:60])
    assert model.codes_.shape == (60, n_words(n_bits))
    assert model.kneighbors(QUERIES, 60)[0].max() <= n_bits
    assert_distributions(model.predict(QUERIES), TRUTH.shape)


# Distributions


def test_rounded_rows_are_renormalised(fitted):
    for rounded in D * (1 + 3e-6), D.round(2):
        model = clone(fitted).fit(X, rounded)
        assert_distributions(model.predict(QUERIES), TRUTH.shape)
        exact = clone(fitted).fit(X, datasets.normalize(rounded))
        assert_allclose(model.predict(QUERIES), exact.predict(QUERIES), atol=1e-9)


@pytest.mark.parametrize("total", [20, 100, 0.57])
def test_other_sums_are_refused_with_a_remedy_that_works(model, total):
    wrong = D.copy()
    wrong[3:] *= total
    with pytest.raises(ValueError, match=r"row 3 .*hashldl\.datasets\.normalize"):
        model.fit(X, wrong)
    assert_distributions(model.fit(X, datasets.normalize(wrong)).predict(X), D.shape)


@pytest.mark.parametrize("row", [[1.1, -0.1, 0, 0], [0, 0, 0, 0], [np.nan, 1, 0, 0]])
def test_an_impossible_row_is_named(model, row):
    with pytest.raises(ValueError, match="row 5"):
        model.fit(X, np.vstack([D[:5], row, D[6:]]))


AWKWARD_LABELS = {
    "one-hot": np.eye(4)[D.argmax(axis=1)],
    "a row equal to the mean": np.vstack([D[1:], D[1:].mean(axis=0)]),
    "a label that is always 0": np.hstack([D, np.zeros((150, 1))]),
    "more labels than rows": labelled_rows(150, 6, 200)[1],
}


@pytest.mark.parametrize("case", AWKWARD_LABELS)
def test_awkward_labels_give_distributions(model, case):
    labels = AWKWARD_LABELS[case]
    assert_distributions(model.fit(X, labels).predict(QUERIES), (250, labels.shape[1]))


@pytest.mark.parametrize("row", [[0.1, 0.2, 0.7], [0, 1, 0], [1]])
def test_equal_rows_are_predicted(model, row):
    predictions = model.fit(X, np.tile(row, (150, 1))).predict(QUERIES)
    assert_distributions(predictions, (250, len(row)))
    assert_allclose(predictions, np.tile(row, (250, 1)), atol=1e-3)


def test_noise_costs_little_against_the_mean(model):
    noise, labels = labelled_rows(400, 30)[0], labelled_rows(400, seed=1)[1]
    scores = [
        each.fit(noise[:200], labels[:200]).score(noise[200:], labels[200:])
        for each in (model, method("mean"))
    ]
    assert scores[0] > scores[1] - 0.02


@pytest.mark.parametrize("name", NEIGHBOR_METHODS)
def test_more_neighbours_than_rows(name):
    model = make(name, n_neighbors=5).fit([[0], [1], [2]], [[1, 0], [1, 0], [0, 1]])
    assert_allclose(model.predict([[0], [9]]), [[2 / 3, 1 / 3]] * 2, atol=1e-8)
    assert_allclose(model.spread([[0]]), [[np.sqrt(2) / 3] * 2])
    assert sorted(model.kneighbors([[0]], return_distance=False)[0]) == [0, 1, 2]
