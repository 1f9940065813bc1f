"""Which column is a key, a label or a feature, and which rows of two files belong together."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from hashldl import datasets
from hashldl.datasets import Vectors

N = 60
RANDOM = np.random.default_rng(0)
FEATURES, LABELS = ["light", "contrast", "warmth"], ["joy", "fear", "calm"]
X = RANDOM.normal(size=(N, 3)).round(2)
COUNTS = RANDOM.multinomial(RANDOM.integers(4, 9, N), [0.3, 0.3, 0.4])
PHOTOS = [f"p{i}.jpg" for i in range(N)]
ORDER = RANDOM.permutation(N)
ITEMS = pd.DataFrame(X, columns=FEATURES)
VOTES = pd.DataFrame(COUNTS, columns=LABELS)
LONG = pd.DataFrame(
    [
        (PHOTOS[row], rater, answer)
        for row in range(N)
        for rater, answer in enumerate(np.repeat(LABELS, COUNTS[row]))
    ],
    columns=["photo", "rater", "emotion"],
)


@pytest.fixture(params=["csv", "parquet", "jsonl", "xlsx"])
def save(request, tmp_path):
    def save(frame, name="data"):
        path = tmp_path / f"{name}.{request.param}"
        if request.param == "jsonl":
            frame.to_json(path, orient="records", lines=True)
        else:
            getattr(frame, "to_" + request.param.replace("xlsx", "excel"))(path, index=False)
        return path

    return save


@pytest.fixture
def csv(tmp_path):
    def csv(frame, name="data", index=False):
        frame.to_csv(tmp_path / f"{name}.csv", index=index)
        return tmp_path / f"{name}.csv"

    return csv


def assert_clean(data):
    assert data.feature_names == FEATURES
    assert_array_equal(data.X, X)
    names = [name.rpartition("_")[2] for name in data.label_names]
    assert sorted(names) == sorted(LABELS)
    assert_array_equal(data.counts, VOTES[names])
    assert_array_equal(data.y, data.counts)
    assert_allclose(data.D * COUNTS.sum(axis=1, keepdims=True), VOTES[names])


def read(path, labels="joy:calm", **options):
    return datasets.read(path, labels=labels, normalize=True, **options)


KEYS = {
    "Unnamed: 0.1": ORDER * 3 % 50,
    "__index_level_1__": ORDER % 7,
    "__null_dask_index__": ORDER % 30,
    "sku": ORDER**2,
    "userid": 1000 + np.arange(N),
    "ticket": 7 * ORDER,
    "serial": np.sort(RANDOM.choice(80, N, replace=False)),
    "tweet": RANDOM.integers(2**59, 2**60, N).astype(str),
    "rater": ORDER % 5,
}


def test_keys_are_no_features(save):
    data = read(save(ITEMS.assign(**KEYS).join(VOTES)))
    assert_clean(data)
    assert sorted(data.roles["keys"] + data.roles["id"]) == sorted(KEYS)


@pytest.mark.parametrize(
    ("name", "values"), [("userid", ORDER // 3), ("paid", ORDER**2), ("code", np.arange(N) ** 2)]
)
def test_what_may_be_a_key_is_refused_until_settled(csv, name, values):
    path = csv(ITEMS.assign(**{name: values}).join(VOTES).assign(id=ORDER, note="x"))
    with pytest.raises(ValueError, match=f"{name!r} .* may be a key.*`ignore`.*`features='\\*'`"):
        read(path)
    assert_clean(read(path, ignore=name))
    assert read(path, features="*").feature_names == [*FEATURES, name]


def test_measurements_are_not_taken_for_keys(csv):
    columns = {"income": RANDOM.choice(10**6, N, replace=False), "valid": ORDER % 2}
    columns |= {"age": np.sort(RANDOM.integers(20, 60, N)), "acid": X[:, 0]}
    assert Vectors(csv(pd.DataFrame(columns))).feature_names == list(columns)
    pixels = pd.DataFrame(RANDOM.integers(0, 24, (14, 3000))).add_prefix("p")
    assert Vectors(csv(pixels)).n_features == 3000


def test_a_grid_of_queries_is_not_a_key_where_the_model_needs_it(csv):
    path = csv(ITEMS.assign(age=range(N)))
    assert Vectors(path, n_features=4).feature_names == [*FEATURES, "age"]
    assert Vectors(path, n_features=3).feature_names == FEATURES


def test_a_shuffled_key_is_found_beyond_the_sample(tmp_path):
    frame = pd.DataFrame({"x": RANDOM.random(3000), "n": RANDOM.permutation(3000)})
    frame.to_parquet(tmp_path / "a.parquet")
    assert Vectors(tmp_path / "a.parquet").roles == {"features": ["x"], "keys": ["n"]}


def test_a_dataframes_index_is_a_key_whatever_its_name(tmp_path):
    index = pd.MultiIndex.from_arrays([ORDER // 2, X[:, 0] * 2], names=["sample", "depth"])
    ITEMS.join(VOTES).set_index(index).to_parquet(tmp_path / "a.parquet")
    assert_clean(data := read(tmp_path / "a.parquet"))
    assert (data.roles["id"], data.roles["keys"]) == (["sample"], ["depth"])


def test_a_column_of_names_is_the_id_wherever_it_stands(save):
    days = pd.date_range("2024-01-01", periods=N).astype(str)
    frame = ITEMS.assign(day=days, caption=[f"a {x}" for x in PHOTOS], photo=PHOTOS)
    assert Vectors(save(frame)).id_name == "photo"


def test_a_leading_category_is_not_the_id(csv):
    data = read(csv(pd.DataFrame({"smoker": ["yes", "no"] * 30}).join(ITEMS).join(VOTES)))
    assert (data.ids, data.left_out) == (None, ["smoker"])


@pytest.mark.parametrize(
    ("total", "labels"),
    [
        ("votes_total", "votes_*"),
        ("votes_n", "votes_*"),
        ("all", "votes_joy:"),
        ("n", "votes_joy:votes_calm"),
    ],
)
def test_a_total_is_neither_label_nor_feature(save, total, labels):
    frame = ITEMS.join(VOTES.add_prefix("votes_")).assign(**{total: COUNTS.sum(axis=1)})
    assert_clean(data := read(save(frame), labels))
    assert data.roles["totals"] == [total]


def test_totals_with_abstentions_or_rounding_but_not_a_label_of_one_half(csv):
    frame = ITEMS.join(VOTES.add_prefix("votes_")).assign(votes_total=20)
    assert_clean(read(csv(frame), "votes_*"))
    shares = VOTES.div(VOTES.sum(axis=1), axis=0)
    assert (
        read(csv(ITEMS.join(shares.mul(100).round()).assign(n=100)), "joy:").label_names == LABELS
    )
    halves = ITEMS.join(shares / 2).assign(rest=0.5)
    assert read(csv(halves), "joy:").label_names == [*LABELS, "rest"]


def test_who_labelled_is_no_label(save):
    frame = ITEMS.join(VOTES.add_prefix("label_")).assign(labeler_id=ORDER % 9, labeling_time=1.5)
    assert_clean(read(save(frame), None))


@pytest.mark.parametrize("delimiter", ", \t")
def test_the_header_that_savetxt_writes(tmp_path, delimiter):
    header = delimiter.join([*VOTES.add_prefix("label_"), *FEATURES])
    np.savetxt(tmp_path / "a.txt", np.hstack([COUNTS, X]), delimiter=delimiter, header=header)
    assert_clean(read(tmp_path / "a.txt", None))


SHARED = {
    "text": {"photo": PHOTOS},
    "numbers": {"picture": RANDOM.choice(10**6, N, replace=False)},
    "id": {"id": np.arange(N), "split": ["train", "test"] * 30},
    "two columns": {"state": np.repeat(list("abcdef"), 10), "county": list("klmnopqrst") * 6},
}


@pytest.mark.parametrize("keys", SHARED.values(), ids=SHARED)
def test_two_files_are_joined_by_the_key_that_they_share(save, keys):
    votes = VOTES.assign(**keys, rater_id=ORDER + 100, date=20240301).iloc[ORDER]
    data = read(save(ITEMS.assign(**keys)), None, labels_file=save(votes, "votes"))
    assert_clean(data)
    assert data.roles["joined by"][0].startswith(next(iter(keys)))
    assert "rater_id" in data.roles["unused in the labels file"]


def test_the_key_of_a_join_is_not_among_all_features(csv):
    key = SHARED["numbers"]
    votes = csv(VOTES.assign(**key).iloc[ORDER], "votes")
    assert_clean(read(csv(ITEMS.assign(**key)), labels_file=votes, features="*"))


def test_one_files_totals_cost_the_other_no_row(csv):
    votes = VOTES.assign(photo=PHOTOS)
    votes.loc[N] = [*COUNTS.sum(axis=0), "Total"]
    text = datasets.TextFormat(totals_row=True)
    assert_clean(read(csv(ITEMS.assign(photo=PHOTOS)), labels_file=csv(votes, "votes"), text=text))


def test_keys_under_other_names(csv, tmp_path):
    votes = VOTES.assign(image=PHOTOS).iloc[ORDER]
    assert_clean(read(csv(ITEMS.assign(photo=PHOTOS)), labels_file=csv(votes, "votes")))
    np.savez(tmp_path / "a.npz", features=X, ids=PHOTOS)
    assert_array_equal(read(tmp_path / "a.npz", labels_file=csv(votes)).counts, COUNTS)


def test_a_range_index_is_a_key(csv, tmp_path):
    ITEMS.set_index(pd.RangeIndex(5, 5 + 2 * N, 2, name="n")).to_parquet(tmp_path / "a.parquet")
    votes = VOTES.assign(n=5 + 2 * np.arange(N)).iloc[ORDER]
    assert_clean(read(tmp_path / "a.parquet", None, labels_file=csv(votes)))


def test_saved_row_numbers_give_way_to_a_real_key(csv):
    votes = VOTES.assign(photo=PHOTOS).iloc[ORDER].reset_index(drop=True)
    features = csv(ITEMS.assign(photo=PHOTOS), index=True)
    assert_clean(read(features, None, labels_file=csv(votes, "votes", index=True)))
    shuffled = csv(VOTES.iloc[ORDER], "votes", index=True)
    assert_clean(read(csv(ITEMS, index=True), None, labels_file=shuffled))


def test_two_ways_to_join_are_refused_until_settled(csv):
    votes = csv(VOTES.assign(photo_id=range(N)).iloc[ORDER].assign(id=range(N)), "votes")
    features = csv(ITEMS.assign(id=range(N)))
    with pytest.raises(ValueError, match=r"by 'id' or by 'photo_id'.*`labels_id`"):
        read(features, labels_file=votes)
    assert_clean(read(features, labels_file=votes, labels_id="photo_id"))


@pytest.mark.parametrize("index", [False, True])
def test_ids_that_could_be_row_numbers_are_refused_until_settled(csv, index):
    features, votes = csv(ITEMS, index=index), csv(VOTES.assign(id=range(N)).iloc[ORDER], "votes")
    with pytest.raises(ValueError, match="or row by row"):
        read(features, labels_file=votes)
    assert_clean(read(features, labels_file=votes, labels_id="id"))
    assert_array_equal(read(features, labels_file=votes, ignore="id").counts, COUNTS[ORDER])


def test_files_without_keys_match_row_by_row_unless_they_disagree(csv):
    split = np.array(["train", "test"] * 30)
    features = csv(ITEMS.assign(split=split))
    assert_clean(read(features, labels_file=csv(VOTES.assign(split=split), "votes")))
    with pytest.raises(ValueError, match="in different rows"):
        read(features, labels_file=csv(VOTES.assign(split=split).iloc[ORDER], "votes"))


def test_a_row_a_vote_in_a_second_file(save):
    votes = save(LONG.sample(frac=1, random_state=0), "votes")
    data = datasets.read(save(ITEMS.assign(photo=PHOTOS)), labels="emotion", labels_file=votes)
    assert_clean(data)
    assert data.ids.tolist() == PHOTOS


@pytest.mark.parametrize("columns", [["photo", "rater"], ["photo"], ["vote_id", "rater"]])
def test_a_row_a_vote_in_the_same_file(save, columns):
    frame = LONG.merge(ITEMS.assign(photo=PHOTOS)).assign(vote_id=range(len(LONG)), split="train")
    frame = frame[list(dict.fromkeys([*columns, *FEATURES, "emotion", "photo", "split"]))]
    assert_clean(data := datasets.read(save(frame), labels="emotion"))
    assert data.ids.tolist() == data.columns("photo")["photo"].to_pylist() == PHOTOS
    assert data.roles["votes pooled by"] == ["photo"]


def test_ticks_are_votes_too_and_features_may_have_no_ids(csv, tmp_path):
    ticks = LONG[["photo", "rater"]].join(pd.get_dummies(LONG["emotion"], dtype=int))
    assert_clean(datasets.read(csv(ITEMS.assign(photo=PHOTOS)), labels_file=csv(ticks, "votes")))
    assert_clean(datasets.read(csv(ITEMS), labels_file=csv(ticks, "votes")))
    with pytest.raises(ValueError, match="not in order"):
        datasets.read(csv(ITEMS), labels_file=csv(ticks.sort_values("rater"), "votes"))


def test_repeats_whose_features_differ_are_not_pooled(csv):
    visits = ITEMS.assign(patient_id=ORDER // 4, age=ORDER // 4 % 3, label=ORDER % 2)
    assert len(datasets.read(csv(visits)).X) == N
    timed = LONG.merge(ITEMS.assign(photo=PHOTOS)).assign(seconds=RANDOM.random(len(LONG)))
    with pytest.raises(ValueError, match=r"differ in seconds.*`ignore`"):
        datasets.read(csv(timed), labels="emotion")
    assert_clean(datasets.read(csv(timed), labels="emotion", ignore="seconds"))


def test_texts_with_ratings_load_without_the_means_of_the_answers(csv):
    texts = pd.DataFrame({"id": ["a", "b"], "V": [1.75, 3], "A": [2.5, 1], "text": ["Oh", "Hi"]})
    ratings = pd.DataFrame({"id": list("baac"), "V": [3, 1, 2.5, 1], "A": [1, 2, 3, 1]})
    options = {"labels": "V", "labels_file": csv(ratings, "ratings")}
    data = datasets.read(csv(texts), **options)
    assert (data.label_names, data.counts.tolist()) == (["1", "2.5", "3"], [[1, 1, 0], [0, 0, 1]])
    assert (data.X.shape, data.roles["other labels"]) == ((2, 0), ["V", "A"])
    assert data.columns("text")["text"].to_pylist() == ["Oh", "Hi"]
    with pytest.raises(ValueError, match="no columns of numbers"):
        datasets.load(csv(texts), **options)


def test_emobank(public_data):
    sentences, ratings = (public_data(f"tables/emobank_{x}.csv") for x in ("sentences", "ratings"))
    data = datasets.read(sentences, labels_file=ratings, labels="V")
    frame = pd.read_csv(ratings)
    assert_array_equal(data.counts, pd.crosstab(frame["id"], frame["V"]).loc[data.ids])
    assert data.X.shape == (10_062, 0)


def test_weights_and_groups_come_from_either_file(csv):
    extra = {"trust": ORDER / 10, "person": ORDER % 7}
    features, votes = ITEMS.assign(photo=PHOTOS), VOTES.assign(photo=PHOTOS)
    for left, right in [(features.assign(**extra), votes), (features, votes.assign(**extra))]:
        second = csv(right.iloc[ORDER], "votes")
        data = read(csv(left), None, labels_file=second, weights="trust", group="person")
        assert_clean(data)
        assert_array_equal(data.weights, extra["trust"])
        assert_array_equal(data.groups.astype(int), extra["person"])
    with pytest.raises(ValueError, match="weight -1"):
        read(csv(ITEMS.join(VOTES).assign(trust=-1)), weights="trust")


def test_the_weights_of_votes_scale_them(csv):
    tallies = VOTES.assign(photo=PHOTOS).melt("photo", var_name="emotion", value_name="n")
    features = csv(ITEMS.assign(photo=PHOTOS))
    options = {"labels": "emotion", "weights": "n"}
    assert_clean(datasets.read(features, labels_file=csv(tallies, "votes"), **options))


def test_a_row_without_votes_is_kept_in_the_counts(csv):
    data = read(csv(ITEMS.join(VOTES.mul(ORDER != 3, axis=0))))
    assert (data.counts.sum(axis=1) == 0).sum() == 1
    with pytest.raises(ValueError, match="all zeros"):
        _ = data.D


def test_one_column_of_vectors_is_the_vector(save):
    cells = X.tolist() if save(ITEMS).suffix in (".parquet", ".jsonl") else map(str, X.tolist())
    frame = pd.DataFrame({"id": PHOTOS, "year": 2000 + ORDER % 9, "embedding": list(cells)})
    file = Vectors(save(frame))
    assert_array_equal(file.read().X, X)
    assert file.roles["beside the vector"] == ["year"]
    assert Vectors(save(frame), features="year,embedding").read().X.shape == (N, 4)
    with pytest.raises(ValueError, match="several columns of vectors; choose with `features`"):
        Vectors(save(frame.assign(other=frame["embedding"])))
