"""Tables and texts as they come, from frames and from files."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax

import hashldl
from hashldl import DBCLDL, TwoStepLDL, cli, datasets, metrics
from hashldl.evaluation.methods import METHODS, method
from samples import labelled_rows

KINDS = ["categories", "numbers", "numbers", "dates", "text"]
FILLERS = [f"word{i}" for i in range(150)]


def shop(n_rows, seed=0):
    """Each column, and the gaps in one, has a label of its own."""
    random = np.random.default_rng(seed)
    moods = random.choice(["splendid", "dreadful"], n_rows)
    frame = pd.DataFrame(
        {
            "town": random.choice(["Aix", "Bonn", "New York"], n_rows),
            "price": np.where(
                random.random(n_rows) < 0.3, np.nan, random.integers(99, size=n_rows)
            ),
            "member": random.random(n_rows) < 0.5,
            "date": np.datetime64("2020-01-01") + random.integers(900, size=n_rows).astype("m8[D]"),
            "review": [" ".join([*random.choice(FILLERS, 4), mood]) for mood in moods],
        }
    )
    causes = frame.town == "Bonn", frame.price.isna(), frame.member, frame.date.dt.day_of_week > 4
    return frame, softmax(2.0 * np.column_stack([*causes, moods == "splendid"]), axis=1)


(FRAME, D), (QUERIES, TRUTH) = shop(400), shop(200, seed=1)
FLOOR = metrics.kl_divergence(TRUTH, np.tile(D.mean(axis=0), (200, 1)))


@pytest.fixture(scope="module")
def model():
    return TwoStepLDL(random_state=0).fit(FRAME, D)


def test_every_kind_of_column_is_learned_from(model):
    assert model.encoder_.kinds() == KINDS
    assert list(model.feature_names_in_) == list(FRAME)
    assert model.n_features_in_ == 5
    errors, by_mean = (
        np.abs(P - TRUTH).mean(axis=0) for P in (model.predict(QUERIES), D.mean(axis=0))
    )
    assert (errors < by_mean / 3).all()


@pytest.mark.parametrize("name", [name for name in METHODS if name not in ("mean", "two-step")])
def test_the_other_estimators_take_it_too(name, tmp_path):
    method(name, random_state=0, n_hidden=16).fit(FRAME, D).save(tmp_path / "model.hldl")
    predictions = hashldl.load(tmp_path / "model.hldl").predict(QUERIES)
    assert metrics.kl_divergence(TRUTH, predictions) < 0.8 * FLOOR


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        pa.Table.from_pandas,
        pd.DataFrame.convert_dtypes,
        lambda frame: frame.astype({"town": "category", "price": object}),
        lambda frame: frame.astype(str),
    ],
)
def test_every_spelling_of_a_table_gives_one_answer(model, convert):
    assert_array_equal(model.predict(convert(QUERIES)), model.predict(QUERIES))
    twins = (
        DBCLDL(16, random_state=0).fit(X, D[:120]) for X in (FRAME[:120], convert(FRAME[:120]))
    )
    assert_array_equal(*(each.predict(QUERIES) for each in twins))


def test_copies_batches_and_the_order_of_columns_change_nothing(model, tmp_path, monkeypatch):
    expected = model.predict(QUERIES)
    model.save(tmp_path / "model.hldl")
    for copy in hashldl.load(tmp_path / "model.hldl", mmap=True), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict(QUERIES.iloc[:, ::-1].assign(other=1)), expected)
    assert_allclose(model.predict(QUERIES[3:4]), expected[3:4], atol=1e-9)
    assert model.predict(QUERIES[:0]).shape == (0, 5)
    monkeypatch.setattr("hashldl._encoding.encoder._CHUNK_ROWS", 64)
    assert_array_equal(model.predict(QUERIES), expected)


@pytest.mark.parametrize(
    "change", [{"town": "Oslo"}, {"town": None}, {"date": None}, {"review": None}, {"member": None}]
)
def test_new_levels_and_new_gaps_leave_the_other_columns_their_say(model, change):
    assert metrics.kl_divergence(TRUTH, model.predict(QUERIES.assign(**change))) < 0.7 * FLOOR


def test_a_gap_in_numbers_that_had_none_is_unknown():
    X, D = labelled_rows(300, 6)
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = TwoStepLDL(random_state=0).fit(frame, D)
    assert_array_equal(model.predict(frame.assign(a=np.nan)), model.predict(frame.assign(a=1e9)))
    with pytest.raises(ValueError, match="NaN in row 0"):
        TwoStepLDL().fit(X * np.nan, D)


def test_many_levels_are_learned_and_keys_are_not():
    random = np.random.default_rng(0)
    shops = random.integers(1200, size=6000)
    truth = softmax(random.standard_normal((1200, 3)), axis=1)[shops]
    frame = pd.DataFrame({"shop": [f"s{i}" for i in shops], "key": [f"k{i}" for i in range(6000)]})
    frame["noise"] = random.random(6000)
    model = TwoStepLDL(n_anchors=100, random_state=0).fit(frame[500:], truth[500:])
    assert model.encoder_.columns[1].width == 0
    assert metrics.kl_divergence(truth[:500], model.predict(frame[:500])) < 0.04


def test_words_that_mean_nothing_give_the_mean():
    noise = np.random.default_rng(0).dirichlet(np.ones(3), 600)
    model = TwoStepLDL(random_state=0).fit(FRAME.review.tolist(), noise[:400])
    floor = metrics.kl_divergence(noise[400:], np.tile(noise[:400].mean(axis=0), (200, 1)))
    assert metrics.kl_divergence(noise[400:], model.predict(QUERIES.review.tolist())) < 1.02 * floor


@pytest.mark.parametrize("n_rows", [1, 2, 3, 12])
@pytest.mark.parametrize(
    "cells", [FRAME.review.str.repeat(9), [None] * 400, [""] * 400, FRAME.date]
)
def test_tiny_and_empty_columns_give_distributions(cells, n_rows):
    frame = pd.DataFrame({"only": cells})
    assert_allclose(TwoStepLDL().fit(frame[:n_rows], D[:n_rows]).predict(frame[:20]).sum(axis=1), 1)


def test_a_column_of_vectors_stands_for_its_elements():
    X, D = labelled_rows(300, 6)
    frame = pd.DataFrame({"vector": [None, *X[1:]], "town": FRAME.town[:300]})
    model = TwoStepLDL(random_state=0).fit(frame[:200], D[:200])
    assert model.score(frame[200:], D[200:]) > 0.85


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (QUERIES.drop(columns="town"), "lacks the columns town"),
        (QUERIES[:3].assign(price=[1, 2, np.inf]), "column 'price' of X: .*infinity in row 2"),
        (
            QUERIES[:3].assign(price=[1, "dear", 3]),
            "'price' of X: 'dear' is not a number, in row 1",
        ),
        (QUERIES[:2].assign(date=["2020-01-01", "1/2/20"]), "'1/2/20' is not a date.* row 1"),
        (np.zeros((2, 4)), "X has 4 columns, but the model has 5"),
    ],
)
def test_faults_are_named(model, frame, message):
    with pytest.raises(ValueError, match=message):
        model.predict(frame)


# Files

LABELS = pd.DataFrame(D).add_prefix("label_")
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False, na_rep="NA"),
    "tsv": lambda frame, path: frame.to_csv(path, index=False, sep="\t", na_rep="n/a"),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso", double_precision=15
    ),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def run(capsys, *arguments):
    status, output = cli.run(list(map(str, arguments))), capsys.readouterr()
    assert status == 0, output.err
    return output.out


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_file_trains_and_predicts_as_its_frame_does(suffix, tmp_path, capsys):
    train, new, saved = (tmp_path / name for name in (f"a.{suffix}", f"b.{suffix}", "m.hldl"))
    WRITERS[suffix](FRAME.join(LABELS), train)
    WRITERS[suffix](QUERIES.iloc[:, ::-1], new)
    assert "categories=1, numbers=2, dates=1, text=1" in run(
        capsys, "train", train, "-m", "bfgs-ldl", "-o", saved
    )
    written = pd.read_csv(io.StringIO(run(capsys, "predict", saved, new)))[list(LABELS)]
    assert_allclose(written, method("bfgs-ldl").fit(FRAME, D).predict(QUERIES), atol=1e-3)


def test_sentences_that_lead_a_file_are_its_features(tmp_path, capsys):
    FRAME[["review"]].join(LABELS).to_csv(path := tmp_path / "a.csv", index=False)
    assert "linear=" in run(capsys, "train", path, "-o", tmp_path / "m.hldl")
    written = pd.read_csv(io.StringIO(run(capsys, "predict", tmp_path / "m.hldl", path)))
    assert np.corrcoef(written["label_4"], FRAME.review.str.endswith("splendid"))[0, 1] > 0.9


def test_neither_answers_nor_a_voters_remarks_become_features(tmp_path):
    items = pd.DataFrame({"id": range(400), "review": FRAME.review, "size": FRAME.price})
    votes = pd.concat(items.assign(rater=r, mood=FRAME.town, remark=f"by {r}") for r in "ab")
    votes.to_csv(tmp_path / "long.csv", index=False)
    pooled = datasets.read(tmp_path / "long.csv", labels="mood", raw=True)
    assert (pooled.X.column_names, len(pooled.X)) == (["review", "size"], 400)

    items.assign(mood=FRAME.town).to_csv(tmp_path / "items.csv", index=False)
    votes[["id", "mood"]].to_csv(tmp_path / "votes.csv", index=False)
    joined = datasets.read(
        tmp_path / "items.csv", labels_file=tmp_path / "votes.csv", labels="mood", raw=True
    )
    assert joined.X.column_names == ["review", "size"]


def test_a_gap_in_the_labels_is_still_refused(tmp_path):
    (path := tmp_path / "a.csv").write_text("x,label_a,label_b\n,1,0\n2,,1\n")
    with pytest.raises(ValueError, match="line 3, column 'label_a'"):
        datasets.read(path, raw=True)
