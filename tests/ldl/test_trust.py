"""What the self-tuning models promise on votes, repeats, groups, wild values and few rows."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

import hashldl
from hashldl import BCLDL, DBCLDL, DBCHash, MaxEntLDL, TwoStepLDL, metrics
from hashldl._rows.twins import row_keys
from hashldl.evaluation import METHODS, method

SELF_TUNING = ["two-step", "dbc-ldl", "bc-ldl", "bfgs-ldl", "cpnn", "ldsvr"]
CALIBRATED = SELF_TUNING[:3]
self_tuning = pytest.mark.parametrize("name", SELF_TUNING)


def make(name, **parameters):
    return method(name, **{"random_state": 0, "n_anchors": 200, "n_hidden": 16} | parameters)


def rates(n_rows, seed=0, bias=(0, 0, 0)):
    X = np.random.default_rng(seed).standard_normal((n_rows, 5))
    return X, softmax(X @ np.random.default_rng(7).standard_normal((5, 3)) / 2 + bias, axis=1)


def voted(P, votes):
    return np.random.default_rng(3).multinomial(votes, P)


X, P = rates(300)
COUNTS = voted(P, 6)
QUERIES, TRUTH = rates(1000, seed=1)


def kl(model, queries=QUERIES, truth=TRUTH):
    return metrics.kl_divergence(truth, model.predict(queries))


# Labels and weights


@pytest.mark.parametrize("name", METHODS)
def test_even_counts_and_classes_are_their_distributions(name):
    def predict(y):
        return make(name).fit(X, y).predict(QUERIES[:20])

    assert_allclose(predict(COUNTS), predict(COUNTS / 6))
    classes = np.array(["ant", "bee", "cat"])[P.argmax(axis=1)]
    for y in (classes, pd.DataFrame({"kind": classes}), P.argmax(axis=1) + 5.0):
        assert_allclose(predict(y), predict(np.eye(3)[P.argmax(axis=1)]))


def test_categories_keep_their_order_and_their_absent_classes():
    y = pd.Series(pd.Categorical(["low", "high", "low"], ["low", "middle", "high"], ordered=True))
    model = make("mean").fit(X[:3], y)
    assert model.label_names_.tolist() == ["low", "middle", "high"]
    assert_allclose(model.predict(X[:1]), [[2 / 3, 0, 1 / 3]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": [0.5, 1, 2]}, "row 0 of y is 0.5, which is not a class"),
        ({"y": ["a", None, "b"]}, "row 1 of y is None"),
        ({"y": [[1, 2], [3, -1], [0, 1]]}, "row 1 of y has a negative"),
        ({"y": [[0, 0]] * 3}, "no row has both a vote and a weight"),
        ({"sample_weight": [1, -1, 1]}, "the weight of row 1 must be"),
        ({"sample_weight": [1, 1, np.nan]}, "the weight of row 2 must be"),
        ({"sample_weight": [1, 1]}, "one value for each of 3 rows"),
        ({"groups": ["a", None, "b"]}, "the group of row 1 is missing"),
    ],
)
def test_bad_labels_weights_and_groups_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        TwoStepLDL().fit(X[:3], **{"y": [0, 1, 1]} | arguments)


@pytest.mark.parametrize("name", METHODS)
def test_rows_without_votes_or_weight_are_left_out(name):
    counts, weights, kept = COUNTS.copy(), np.full(300, 3.0), np.delete(np.arange(300), [0, 7, 8])
    counts[[0, 8]], weights[7] = 0, 0
    model, plain = make(name).fit(X, counts, weights), make(name).fit(X[kept], COUNTS[kept])
    assert model.left_out_rows_.tolist() == [0, 7, 8]
    assert_allclose(model.predict(QUERIES), plain.predict(QUERIES))
    if hasattr(model, "kneighbors"):
        assert_array_equal(model.kneighbors(QUERIES)[1], kept[plain.kneighbors(QUERIES)[1]])


def test_an_error_names_the_row_as_it_was_given():
    spoiled = X.repeat(2, axis=0)
    spoiled[101, 2] = np.nan
    with pytest.raises(ValueError, match="NaN in row 101"):
        DBCLDL().fit(spoiled, P.repeat(2, axis=0))


@pytest.mark.parametrize("name", [*SELF_TUNING, "iis-ldl", "aa-knn"])
def test_weights_decide_between_two_truths(name):
    X, P = rates(600)
    is_other = np.arange(600) % 2 == 1
    D = np.where(is_other[:, None], P[:, ::-1], P)
    model = make(name).fit(X, D, np.where(is_other, 1, 200))
    assert kl(model) < 0.7 * kl(make(name).fit(X, D))


@pytest.mark.parametrize("kind", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("n_copies", [1, 300])
def test_weights_and_groups_reach_wide_and_sparse_fits(kind, n_copies):
    is_other = np.arange(300) % 2 == 1
    D, wide = np.where(is_other[:, None], P[:, ::-1], P), kind(np.tile(X, n_copies))
    weighted = make("dbc-ldl").fit(wide, D, np.where(is_other, 1, 200), np.arange(300) // 4)
    queries = kind(np.tile(QUERIES, n_copies))
    assert kl(weighted, queries) < kl(make("dbc-ldl").fit(wide, D), queries) / 2


def test_a_weighted_maximum_entropy_model_is_logistic_regression():
    classes, weights = voted(P, 1).argmax(axis=1), np.random.default_rng(0).lognormal(size=300)
    peer = LogisticRegression(C=1e9, tol=1e-8).fit(X, classes, weights)
    model = MaxEntLDL(alpha=0, tol=1e-12).fit(X, classes, weights)
    assert_allclose(model.predict(QUERIES), peer.predict_proba(QUERIES), atol=1e-3)


@self_tuning
def test_rows_of_one_vote_do_not_drown_the_well_voted(name):
    X, P = rates(1000)
    votes = np.where(np.arange(1000) % 5, 1, 50)
    y = voted(P, votes)
    everyone = kl(make(name).fit(X, y))
    assert everyone < 1.2 * kl(make(name).fit(X[votes > 1], y[votes > 1]))
    assert everyone < kl(make(name).fit(X, y / votes[:, None]))


def test_a_million_voters_do_not_outweigh_everything():
    random = np.random.default_rng(0)
    own_rates = np.array([random.dirichlet(20 * row) for row in P])
    y = voted(own_rates, np.where(np.arange(300) < 3, 10**6, 30))
    model = make("bfgs-ldl").fit(X, y)
    assert model.vote_correlation_ == pytest.approx(1 / 21, rel=0.7)
    assert kl(model) < 1.1 * kl(make("bfgs-ldl").fit(X, y / y.sum(axis=1)[:, None]))


def test_added_rows_may_be_votes_in_another_order():
    frame = pd.DataFrame(COUNTS, columns=list("abc"))
    model = make("aa-knn", n_neighbors=2).fit(X[:100], frame[:100])
    added = pd.DataFrame([[0, 0, 0], [6, 0, 0], [0, 0, 6]], columns=list("cba"))
    model.add(np.full((3, 5), 50), added, [1, 3, 1])
    assert model.kneighbors(np.full((1, 5), 50))[1].tolist() == [[101, 102]]
    assert_allclose(model.predict(np.full((1, 5), 50)), [[0.25, 0, 0.75]])


# Repeats and groups


@self_tuning
@pytest.mark.parametrize("y", [P, COUNTS, P.argmax(axis=1)], ids=["shares", "counts", "classes"])
def test_copies_change_nothing(name, y):
    expected = make(name).fit(X, y).predict(QUERIES)
    for copies in (2, np.where(np.arange(300) % 10, 1, 10)):
        model = make(name).fit(X.repeat(copies, axis=0), y.repeat(copies, axis=0))
        assert model.n_repeats_ == len(X.repeat(copies, axis=0)) - 300
        assert_allclose(model.predict(QUERIES), expected, atol=1e-3)


@self_tuning
def test_a_row_a_vote_is_pooled_votes(name):
    votes = 1 + np.arange(300) % 7
    counts = voted(P, votes)
    classes = np.tile(np.arange(3), 300).repeat(counts.ravel())
    model = make(name).fit(X.repeat(votes, axis=0), classes)
    assert_allclose(model.predict(QUERIES), make(name).fit(X, counts).predict(QUERIES), atol=1e-3)


def test_twins_keep_their_own_codes_numbers_and_spread():
    rows, D = X.repeat(2, axis=0), np.eye(2)[np.arange(600) % 2]
    model, hasher = make("dbc-ldl").fit(rows, D), DBCHash(random_state=0).fit(rows, P.repeat(2, 0))
    for codes in (model.codes_, hasher.codes_):
        assert_array_equal(codes[::2], codes[1::2])
    assert sorted(model.kneighbors(X[:1], 600)[1][0]) == list(range(600))
    assert_allclose(model.spread(QUERIES[:5]), 0.5)


def test_equal_values_have_equal_keys_in_any_form():
    rows = np.random.default_rng(0).integers(-1, 2, (5000, 7))
    keys = row_keys(rows)
    assert len(set(keys)) == len(np.unique(rows, axis=0))
    for same in (-1.0 * -rows, rows.astype(np.float16, "F"), scipy.sparse.csr_array(rows)):
        assert_array_equal(row_keys(same), keys)


@self_tuning
@pytest.mark.parametrize("n_values", [3, 80])
def test_each_value_of_a_feature_gets_its_rate(name, n_values, tmp_path):
    random, values = np.random.default_rng(0), np.arange(n_values)[:, None]
    share, x = random.uniform(0.1, 0.9, n_values), values.repeat(600, axis=0)
    y = random.random(len(x)) < share[x[:, 0]]
    seen = y.reshape(n_values, -1).mean(axis=1)
    counts = 600 * np.c_[1 - seen, seen]
    as_frequencies = values.repeat(2, axis=0), np.tile([0, 1], n_values), counts.round().ravel()
    for given in ((x, y), (values, counts.round()), as_frequencies):
        make(name).fit(*given).save(tmp_path / "model")
        assert_allclose(hashldl.load(tmp_path / "model").predict(values)[:, 1], seen, atol=0.02)


def test_rows_that_are_nearly_twins_do_not_show_their_own_labels():
    random = np.random.default_rng(0)
    x = random.integers(3, size=900)
    y = random.random(900) < np.array([0.7, 0.45, 0.2])[x]
    model = TwoStepLDL(random_state=0).fit(x[:, None] + random.normal(0, 1e-6, (900, 1)), y)
    seen = [y[x == value].mean() for value in range(3)]
    assert_allclose(model.predict([[0], [1], [2]])[:, 1], seen, atol=0.05)


def people(n_people, seed):
    """Each person's rows are nearly alike, in features and in a bias of their own."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_people, 30))
    D = softmax(np.c_[X[:, 0] / 2, np.zeros((n_people, 2))] + random.normal(size=(n_people, 3)), 1)
    groups = np.arange(n_people).repeat(10)
    return X[groups] + random.normal(0, 0.02, (len(groups), 30)), D[groups], groups


@self_tuning
def test_groups_tune_for_new_groups(name):
    (X, D, groups), (queries, truth, _) = people(60, 0), people(300, 1)
    grouped = make(name).fit(X, D, groups=[f"person {each}" for each in groups])
    assert kl(grouped, queries, truth) < 1.1 * kl(make("mean").fit(X, D), queries, truth)
    low, high = grouped.predict_interval(queries)
    assert 0.85 < np.mean((low <= truth) & (truth <= high)) < 0.97
    low, high = make(name).fit(X, D).predict_interval(queries)
    assert np.mean((low <= truth) & (truth <= high)) < 0.85


# Calibration


@pytest.mark.parametrize("votes", [1, 3])
@pytest.mark.parametrize("name", CALIBRATED)
def test_few_votes_give_calibrated_predictions(name, votes):
    (X, P), (queries, truth) = (rates(6000, seed, bias=(1, 0, -1.5)) for seed in (0, 1))
    y = voted(P, votes)
    model = make(name).fit(X, y)
    predictions = model.predict(queries)
    assert predictions.min() > 0
    assert_allclose(model.predict(X).mean(axis=0), y.mean(axis=0) / votes, atol=0.01)
    assert metrics.calibration_error(truth, predictions) < 0.03
    assert kl(model, queries, truth) < kl(make("mean").fit(X, y), queries, truth) / 2


def test_the_intersection_objective_trades_calibration_for_that_metric():
    y, truth = voted(P, 1), voted(TRUTH, 1)
    calm, sharp = (make("two-step", objective=x).fit(X, y) for x in ("kl", "intersection"))
    assert sharp.score(QUERIES, truth) > calm.score(QUERIES, truth) + 0.01
    assert kl(calm) < kl(sharp)
    with pytest.raises(ValueError, match="objective must be one of"):
        TwoStepLDL(objective="l1").fit(X, y)


@pytest.mark.parametrize("kind", [DBCLDL, BCLDL])
def test_only_a_given_number_of_neighbours_predicts_zeros(kind):
    one_hot = np.eye(4)[P.argmax(axis=1)]
    assert kind(random_state=0).fit(X, one_hot).predict(QUERIES).min() > 0
    assert kind(n_neighbors=10, random_state=0).fit(X, one_hot).predict(QUERIES).min() == 0


# Wild values and few rows


@self_tuning
def test_wild_cells_in_training_cost_little(name):
    clean, D = kl(make(name).fit(X, COUNTS)), COUNTS
    one_row = np.vstack([X[:-1], np.full(5, 999_999)])
    cells = np.where(np.random.default_rng(0).random(X.shape) < 0.02, -999, X)
    for features in (one_row, cells):
        assert kl(make(name).fit(features, D)) < 1.3 * clean + 0.005


@self_tuning
def test_wild_values_that_tell_of_the_labels_are_kept(name):
    is_marked = np.arange(300) % 15 == 0
    features = np.c_[X, np.where(is_marked, -999, rates(300, seed=2)[0][:, 0])]
    model = make(name).fit(features, np.where(is_marked[:, None], [0, 0, 1], P))
    marked, plain = (model.predict(np.c_[QUERIES, np.full(1000, x)]) for x in (-999, 0))
    assert marked[:, 2].mean() > plain[:, 2].mean() + 0.08


@self_tuning
def test_a_query_far_outside_is_no_worse_than_the_mean(name):
    days = 1.7e9 + 86_400 * np.arange(1300)
    model = make(name).fit(np.c_[X, days[:300]], COUNTS)
    floor, later = kl(make("mean").fit(X, COUNTS)), np.c_[QUERIES, days[300:]]
    assert kl(model, later) < floor / 2
    for column in range(5):
        assert kl(model, np.where(np.arange(6) == column, -9999, later)) < floor
    assert kl(model, later * 1e290) < 1.01 * floor


@self_tuning
def test_an_unknown_value_of_the_only_feature_gives_about_the_mean(name):
    x = np.linspace(0, 1, 300)[:, None]
    model = make(name).fit(x, (3 * x[:, 0] - 1e-9).astype(int))
    assert_allclose(model.predict([[-9999], [50]]), 1 / 3, atol=0.12)


@self_tuning
@pytest.mark.parametrize("n_rows", [2, 6, 12])
def test_a_handful_of_rows_is_no_worse_than_their_mean(name, n_rows):
    def total(name):
        draws = (slice(start, start + n_rows) for start in range(0, 72, 12))
        return sum(kl(make(name).fit(X[rows], (COUNTS[rows] + 0.2) / 6.6)) for rows in draws)

    assert total(name) < 1.03 * total("mean")


# Intervals


@self_tuning
@pytest.mark.parametrize("coverage", [0.5, 0.9])
def test_intervals_cover_what_they_promise(name, coverage):
    X, P = rates(1500)
    model, truth = make(name).fit(X, voted(P, 40)), voted(TRUTH, 40) / 40
    (low, high), predictions = model.predict_interval(QUERIES, coverage), model.predict(QUERIES)
    assert ((low >= 0) & (low <= predictions) & (predictions <= high) & (high <= 1)).all()
    assert np.mean((low <= truth) & (truth <= high)) == pytest.approx(coverage, abs=0.05)
    assert np.mean(high - low) < 0.5


def test_intervals_on_few_values_are_those_of_single_rows():
    random = np.random.default_rng(0)
    x = random.integers(4, size=(4000, 1))
    D = softmax(np.c_[x % 2 * 2, x] + random.normal(0, 0.3, (4000, 2)), axis=1)
    low, high = make("two-step").fit(x[:2000], D[:2000]).predict_interval(x[2000:])
    assert np.mean((low <= D[2000:]) & (D[2000:] <= high)) == pytest.approx(0.9, abs=0.03)


def test_intervals_that_cannot_be_had():
    assert_array_equal(
        make("two-step").fit(X[:6], P[:6]).predict_interval(X[:1]), [[[0] * 3], [[1] * 3]]
    )
    with pytest.raises(ValueError, match="coverage must be below 1"):
        make("dbc-ldl").fit(X, P).predict_interval(X, 90)
    with pytest.raises(ValueError, match="held out no rows"):
        make("aa-knn").fit(X, P).predict_interval(X)


@pytest.mark.parametrize("name", ["two-step", "dbc-ldl"])
def test_wild_measurements_beside_many_sparse_columns_are_unknown(name):
    def beside_words(dense):
        words = scipy.sparse.random_array((len(dense), 1100), density=0.005, random_state=0)
        return scipy.sparse.hstack([words, scipy.sparse.csr_array(dense)], "csr")

    model, queries = make(name).fit(beside_words(X), COUNTS), QUERIES.copy()
    queries[:, 0] = -999
    given = beside_words(queries)
    assert kl(model, given) < kl(make("mean").fit(X, COUNTS))
    assert_array_equal(given.toarray()[:, 1100], -999)
    assert_allclose(model.predict(given[[3]]), model.predict(given.toarray()[:9])[[3]], atol=1e-5)
    cells = np.where(np.random.default_rng(0).random(X.shape) < 0.02, -999, X)
    spoiled, usual = make(name).fit(beside_words(cells), COUNTS), beside_words(QUERIES)
    assert kl(spoiled, usual) < 1.3 * kl(model, usual) + 0.005
