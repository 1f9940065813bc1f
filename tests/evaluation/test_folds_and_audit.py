"""Folds that keep twins together, raw tables, labels by name, and the audit."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from hashldl import DBCLDL, ITQ, KNeighborsLDL, MaxEntLDL, TwoStepLDL, evaluation, metrics
from hashldl.evaluation.folds import LabelledRows
from samples import labelled_rows

X, D = labelled_rows(300, 5)
FRAME = pd.DataFrame(D, columns=list("wxyz"))
REVERSED = FRAME[list("zyxw")]


@pytest.mark.parametrize(
    "features", [X[:100], X[:100, :1] + np.arange(100)[:, None], labelled_rows(100, 40)[0] > 0]
)
@pytest.mark.parametrize("copies", [3, 30])
def test_no_fold_parts_twins(features, copies):
    rows = LabelledRows(features.repeat(copies, axis=0), D[:100].repeat(copies, axis=0))
    for train, test in rows.splits(5, 0):
        assert set(train // copies).isdisjoint(test // copies)
    assert "kept in one fold" in rows.notes[0]


def test_a_few_twins_leave_the_other_rows_in_their_usual_folds():
    features = X.copy()
    features[290:] = X[:10]
    pairs = zip(
        LabelledRows(features, D).splits(5, 0), LabelledRows(X, D).splits(5, 0), strict=True
    )
    for (_, test), (_, usual) in pairs:
        assert_array_equal(test[test < 290], usual[usual < 290])
        assert_array_equal(test[test >= 290] - 290, test[test < 10])


def test_twins_join_their_groups():
    features, groups = X.copy(), np.arange(300) // 10
    features[15] = features[0]
    for train, test in LabelledRows(features, D, groups).splits(10, 0):
        assert set(groups[train]).isdisjoint(groups[test])
        assert (0 in test) == (15 in test)


def test_every_report_says_what_was_done_about_repeats():
    counts = np.vstack([(D * 20).round().repeat(2, axis=0)[1:], np.zeros(4)])
    comparison = evaluation.compare({"set": (X.repeat(2, axis=0), counts)}, ["aa-knn"], n_folds=2)
    assert comparison.notes["set"][0].startswith("Left out for lack of votes or weight: 1 of")
    for format in ("json", "markdown", "latex"):
        assert "299 of 599 rows repeat" in evaluation.report(comparison, format)


def test_few_values_are_scored_on_their_rates():
    random = np.random.default_rng(0)
    x = random.integers(3, size=(900, 1))
    y = random.random(900) < np.array([0.9, 0.1, 0.6])[x[:, 0]]
    comparison = evaluation.compare({"set": (x, y)}, ["two-step"], n_folds=4)
    model, mean = (result.mean("kl_divergence") for result in comparison.results)
    assert model < 0.7 * mean
    assert "few values" in comparison.notes["set"][0]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_pipelines_take_raw_tables_with_votes_weights_and_groups(library):
    random = np.random.default_rng(0)
    kind = random.choice(["red", "green", "blue"], 300)
    frame = pytest.importorskip(library).DataFrame({"kind": kind, "size": X[:, 0]})
    y = random.multinomial(
        random.integers(1, 9, 300), np.where((kind == "red")[:, None], [0.9, 0.1], [0.2, 0.8])
    )
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    methods = {
        "ours": make_pipeline(encoder, MaxEntLDL()),
        "trees": make_pipeline(encoder, ExtraTreesRegressor(5, min_samples_leaf=20)),
    }
    sets = {"set": (frame, y, np.arange(300) // 3, random.uniform(1, 2, 300))}
    *models, mean = evaluation.compare(sets, methods, n_folds=3).results
    assert max(model.mean("kl_divergence") for model in models) < 0.7 * mean.mean("kl_divergence")


def test_repeated_texts_share_a_fold():
    texts = [f"{'good' if i % 2 else 'bad'} w{i % 50}x" for i in range(150)]
    pipeline = make_pipeline(CountVectorizer(), DBCLDL(16, random_state=0))
    comparison = evaluation.compare(
        {"set": (texts, np.arange(150) % 2)}, {"m": pipeline}, n_folds=2
    )
    assert comparison.notes["set"][0].startswith("100 of 150 rows repeat")


def test_weights_count_in_scores():
    weights = np.arange(300) % 3
    model = KNeighborsLDL().fit(X, D)
    expected = model.score(X.repeat(weights, axis=0), D.repeat(weights, axis=0))
    assert model.score(X, D, weights) == pytest.approx(expected)
    assert metrics.scorer("intersection")(model, X, D, sample_weight=weights) == pytest.approx(
        expected
    )


def test_labels_are_matched_by_name():
    model = make_pipeline(StandardScaler(), MaxEntLDL()).fit(X, FRAME)
    search = GridSearchCV(model, {"maxentldl__tol": [1e-6]}, cv=2).fit(X, FRAME)
    P, expected = model.predict(X), model.score(X, D)
    assert model.score(X, REVERSED) == pytest.approx(expected)
    for fitted in (model, search):
        assert metrics.scorer("intersection")(fitted, X, REVERSED) == pytest.approx(expected)
    assert metrics.intersection(REVERSED, pd.DataFrame(P, columns=list("wxyz"))) == pytest.approx(
        expected
    )
    assert metrics.intersection(REVERSED, P, label_names=model[-1].label_names_) == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="differ from those predicted, in: v, w"):
        model.score(X, FRAME.rename(columns={"w": "v"}))


def test_classes_are_matched_by_name_even_if_some_are_missing_or_new():
    model = KNeighborsLDL(1).fit([[0], [1], [2]], ["a", "b", "c"])
    assert model.score([[2], [1]], ["c", "b"]) == 1
    assert model.score([[2], [0]], ["c", "new"]) == 0.5
    with pytest.raises(ValueError, match="label_names"):
        metrics.intersection(["c", "b"], model.predict([[2], [1]]))


def test_a_row_without_votes_has_no_score():
    truth, P = [[3, 1], [0, 0]], [[0.5, 0.5]] * 2
    assert metrics.intersection(truth, P) == 0.75
    assert_array_equal(metrics.intersection(truth, P, per_row=True), [0.75, np.nan])


def test_degrees_below_epsilon_are_zeros_to_clark_and_canberra():
    assert metrics.clark([1, 0], [1, 1e-20]) == metrics.canberra([1, 0], [1, 1e-20]) == 0


@pytest.mark.parametrize("scoring", [None, "intersection"])
def test_a_search_with_metadata_routing(scoring):
    with sklearn.config_context(enable_metadata_routing=True):
        model = (
            MaxEntLDL().set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        )
        pipeline = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
        scorer = scoring and metrics.scorer(scoring).set_score_request(sample_weight=True)
        search = GridSearchCV(
            pipeline, {"maxentldl__alpha": [1e3, 1e-3]}, scoring=scorer, cv=GroupKFold(2)
        )
        for metadata in ({}, {"sample_weight": np.linspace(1, 2, 300)}):
            search.fit(X, D, groups=np.arange(300) // 5, **metadata)
            assert search.best_params_ == {"maxentldl__alpha": 1e-3}


def test_a_pipeline_with_a_hasher_names_its_words():
    pipeline = make_pipeline(StandardScaler(), ITQ(70, random_state=0)).fit(X)
    plain = pipeline.transform(X)
    framed = pipeline.set_output(transform="pandas").fit(X).transform(X)
    assert list(framed.columns) == list(pipeline.get_feature_names_out()) == ["itq0", "itq1"]
    assert_array_equal(framed.to_numpy(), plain)
    assert (framed.dtypes == np.uint64).all()


def test_the_calibration_curve_and_its_plot():
    P = np.repeat([[0.2, 0.8], [0.6, 0.4]], 5, axis=0)
    truth = [0, 1, 1, 1, 1, 0, 0, 0, 0, 1]
    predicted, observed, shares = metrics.calibration_curve(truth, P, 2)
    assert_allclose(
        [predicted[:, 0], observed[:, 0], shares[:, 0]], [[0.2, 0.6], [0.2, 0.8], [0.5, 0.5]]
    )
    assert metrics.calibration_error(truth, P) == pytest.approx(0.1)
    pytest.importorskip("matplotlib")
    from hashldl import plot

    assert_allclose(
        plot.calibration(truth, P).axes[0].lines[1].get_xydata(), [[0.2, 0.2], [0.6, 0.8]]
    )


@pytest.mark.parametrize("groups", [None, np.arange(600) // 20])
@pytest.mark.parametrize("model", ["two-step", make_pipeline(StandardScaler(), MaxEntLDL())])
def test_the_audit_finds_wrong_labels_even_in_copies(model, groups):
    wrong, labels = D.max(axis=1).argsort()[-5:], D.copy()
    labels[wrong] = np.eye(4)[D[wrong].argmin(axis=1)]
    found = evaluation.audit(model, X.repeat(2, axis=0), labels.repeat(2, axis=0), groups=groups)
    assert set(found.rows[:10] // 2) == set(wrong)
    assert_allclose(
        found.scores,
        metrics.kl_divergence(labels.repeat(2, axis=0), found.predictions, per_row=True),
    )


def test_the_audit_allows_for_few_votes_and_changes_no_model():
    votes = np.where(np.arange(300) % 2, 1, 50)
    votes[7] = 0
    counts = np.random.default_rng(0).multinomial(votes, D)
    wrong = 2 * np.abs(D[::2].max(axis=1) - 0.55).argmin()
    counts[wrong] = 50 * (D[wrong] == D[wrong].min())
    model = TwoStepLDL(random_state=0)
    found = evaluation.audit(model, X, counts)
    assert found.rows[0] == wrong
    assert np.mean(votes[found.rows[:30]] == 1) < 0.8
    assert 7 not in found.rows
    assert np.isnan(found.scores[7])
    assert not hasattr(model, "n_labels_")
