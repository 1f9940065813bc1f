import csv
import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow.csv
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import hashldl
from hashldl import DBCLDL, HammingIndex, VectorIndex, cli, codes, evaluation
from hashldl.cli.options import METHOD_NAMES
from hashldl.datasets import vectors
from samples import labelled_rows, random_bits

X, D = labelled_rows(60, 4, 3)
FEATURES, LABELS = ["a", "b", "c", "d"], ["joy", "fear", "calm"]
IDS = [f"item {i}" for i in range(len(X))]
TRAIN = ["train", "data.csv", "--labels", "joy:calm", "-m", "dbc-ldl", "-o", "model.hldl"]


def frame():
    return pd.DataFrame(np.hstack([X, D]), pd.Index(IDS, name="id"), FEATURES + LABELS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vectors, "_MAX_BATCH_ROWS", 25)
    frame().to_csv("data.csv")
    np.save("X.npy", X)
    return tmp_path


def table(text):
    return pyarrow.csv.read_csv(io.BytesIO(text.encode())).to_pandas()


def test_train_and_predict_match_python_and_carry_names(run):
    facts = json.loads(run(*TRAIN, "--bits", "32", "--set", "max_iter=2", "--json"))
    assert (facts["feature_names"], facts["label_names"], facts["rows"]) == (FEATURES, LABELS, 60)
    model = DBCLDL(32, max_iter=2, random_state=0).fit(X, D)

    frame().assign(extra=1.5).iloc[:, ::-1].rename(columns=str.upper).to_csv("new.tsv", sep="\t")
    predicted = table(run("predict", "model.hldl", "new.tsv", "--spread"))
    assert predicted["id"].tolist() == IDS
    assert_array_equal(predicted[LABELS], model.predict(X))
    assert_array_equal(predicted["joy_spread"], model.spread(X)[:, 0])
    assert_array_equal(hashldl.load("model.hldl").predict(frame()[FEATURES]), model.predict(X))


@pytest.mark.parametrize("name", evaluation.METHODS)
def test_every_method_trains_and_predicts(run, name):
    run(*TRAIN, "-m", name)
    expected = evaluation.method(name, random_state=0).fit(X, D).predict(X)
    assert_allclose(table(run("predict", "model.hldl", "X.npy")), expected, atol=1e-5)


@pytest.mark.parametrize(("width", "method"), [(4, ["-m", "aa-knn"]), (5000, [])])
def test_sparse_files(run, width, method):
    sparse = scipy.sparse.csr_array(X)
    sparse.resize(60, width)
    scipy.sparse.save_npz("X.npz", sparse)
    np.save("D.npy", D)
    run("train", "X.npz", "--labels-file", "D.npy", "-o", "model.hldl", *method)
    expected = hashldl.load("model.hldl").predict(sparse.toarray())
    assert_allclose(table(run("predict", "model.hldl", "X.npz")), expected)
    report = run("evaluate", "X.npz", "--labels-file", "D.npy", "--folds", "2")
    assert ("dbc-ldl" in report, "aa-knn" in report) == (True, width == 4)


def test_the_default_method_works_on_a_few_rows(run):
    frame()[:3].to_csv("data.csv")
    assert "TwoStepLDL" in run(*TRAIN[:4], "-o", "model.hldl")


def test_every_output_format(run):
    run(*TRAIN)
    expected = table(run("predict", "model.hldl", "data.csv"))
    readers = {
        "out.csv": pd.read_csv,
        "out.tsv": pd.read_table,
        "out.parquet": pd.read_parquet,
        "out.jsonl": lambda path: pd.read_json(path, lines=True),
    }
    for path, read in readers.items():
        assert (
            json.loads(run("predict", "model.hldl", "data.csv", "-o", path, "--json"))["rows"] == 60
        )
        pd.testing.assert_frame_equal(read(path), expected)
    first = json.loads(run("predict", "model.hldl", "data.csv", "--json").splitlines()[0])
    assert first == expected.iloc[0].to_dict()


def test_the_id_column_of_training_is_used_again(run):
    frame().reset_index(drop=True).assign(sku=range(100, 160)).to_csv("data.csv", index=False)
    run(*TRAIN, "--id", "sku")
    assert table(run("predict", "model.hldl", "data.csv"))["sku"].tolist() == list(range(100, 160))


def test_text_stays_text(run):
    odd = frame().rename(columns={"joy": "=1+1", "fear": "-4", "calm": 'a,"b"'})
    odd.rename(
        index={"item 0": "=cmd()", "item 1": "-7", "item 2": "x,\ny", "item 30": "@z"}
    ).to_csv("data.csv")
    run(*TRAIN[:3], "=1+1:", *TRAIN[4:])
    rows = list(csv.reader(io.StringIO(run("predict", "model.hldl", "data.csv"))))
    assert rows[0] == ["id", "'=1+1", "-4", 'a,"b"']
    assert [rows[i][0] for i in (1, 2, 3, 31)] == ["'=cmd()", "-7", "x,\ny", "'@z"]


def test_a_late_fault_names_its_row_and_leaves_the_old_output(run, refused, folder):
    run(*TRAIN)
    np.save("X.npy", np.where(np.arange(60)[:, None] == 57, np.nan, X))
    (folder / "out.csv").write_text("old")
    before = sorted(folder.iterdir())
    assert "X.npy: X has NaN in row 57" in refused(
        "predict", "model.hldl", "X.npy", "-o", "out.csv"
    )
    assert (folder / "out.csv").read_text() == "old"
    assert sorted(folder.iterdir()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "no command 'trian'"),
        ("train data.csv", "--output"),
        ("train absent.csv -o m.hldl", "absent.csv does not exist"),
        ("train data.csv -o m.hldl", "--labels"),
        ("train data.csv -o absent/m.hldl", "does not exist"),
        ("train data.csv -o X.npy", "named like a data file"),
        ("train data.csv -o m.hldl -m best", "--method must be one of"),
        ("train data.csv -o m.hldl --bits 65537", "65,536"),
        ("train data.csv -o m.hldl --labels joy: --set depth=3", "no parameter depth"),
        ("train data.csv -o m.hldl --encoding rot13", "no text encoding"),
        ("predict model.hldl data.csv -o data.csv", "also an input"),
        ("predict model.hldl data.csv -o out.xlsx", "must end in"),
        ("predict model.hldl data.csv --features a,b", "2 features, but 4 are expected"),
        ("predict data.csv model.hldl", "not a hashldl file"),
        ("search model.hldl X.npy", "not an index"),
        ("evaluate data.csv --labels joy: --folds 61", "61 folds"),
        ("info absent.hldl", "No such file"),
    ],
)
def test_errors_are_one_line(run, refused, arguments, message):
    run(*TRAIN)
    assert message in refused(*arguments.split())


def votes_file():
    counts = np.random.default_rng(0).multinomial(np.arange(60) % 9, D)
    table = frame().assign(**dict(zip(LABELS, counts.T, strict=True)))
    table.assign(person=np.arange(60) // 5, trust=1 + np.arange(60) % 3).to_csv("votes.csv")
    options = "--labels joy:calm --normalize --group person --weights trust"
    return ["votes.csv", *options.split()], (
        counts,
        1 + np.arange(60) % 3,
        (np.arange(60) // 5).astype(str),
    )


def test_training_keeps_totals_weights_and_groups_and_gives_intervals(run, refused):
    options, beside = votes_file()
    facts = json.loads(run("train", *options, "-o", "model.hldl", "--json"))
    assert facts["rows_without_votes"] == 7
    expected = hashldl.TwoStepLDL(random_state=0).fit(X, *beside)
    rows = pd.read_csv(io.StringIO(run("predict", "model.hldl", "data.csv", "--interval", "0.8")))
    assert_allclose(rows[LABELS], expected.predict(X), atol=1e-6)
    for end, bounds in zip(("low", "high"), expected.predict_interval(X, 0.8), strict=True):
        assert_allclose(rows[[f"{label}_{end}" for label in LABELS]], bounds, atol=1e-6)
    assert "between 0 and 1" in refused("predict", "model.hldl", "data.csv", "--interval", "90")


def test_evaluate_uses_totals_and_weights_and_says_what_it_left_out(run):
    options, (counts, weights, groups) = votes_file()
    shown = json.loads(run("evaluate", *options, "-m", "aa-knn", "--folds", "3", "--json"))
    expected = evaluation.compare({"votes": (X, counts, groups, weights)}, ["aa-knn"], n_folds=3)
    assert shown["results"][0]["scores"]["clark"]["mean"] == pytest.approx(
        expected.results[0].mean("clark")
    )
    assert "7 of 60" in shown["notes"]["votes"][0]


def test_audit(run):
    options, beside = votes_file()
    assert json.loads(run("audit", *options, "--top", "5", "-o", "out.csv", "--json"))["rows"] == 5
    rows, expected = pd.read_csv("out.csv"), evaluation.audit("two-step", X, *beside)
    worst = expected.rows[:5]
    assert rows["row"].tolist() == worst.tolist()
    assert rows["id"].tolist() == [IDS[row] for row in worst]
    assert rows["given"].tolist() == [LABELS[top] for top in beside[0][worst].argmax(axis=1)]
    assert_allclose(rows["score"], expected.scores[worst], rtol=1e-5)
    assert_allclose(rows["predicted_fear"], expected.predictions[worst, 1], rtol=1e-5)


def test_evaluate(run, folder):
    frame().assign(person=np.arange(60) // 5).to_csv("data.csv")
    data = ["evaluate", "data.csv", "--labels", "joy:calm", "--group", "person"]
    results = json.loads(run(*data, "--json"))["results"]
    assert [result["method"] for result in results] == ["two-step", "dbc-ldl", "aa-knn", "mean"]
    groups = (np.arange(60) // 5).astype(str)
    expected = evaluation.compare({"data": (X, D, groups)}, ["aa-knn"]).on("data")["aa-knn"]
    assert results[2]["scores"]["clark"]["folds"] == expected.scores["clark"].tolist()

    shown = run(*data, "-m", "aa-knn", "--metrics", "cosine", "--folds", "2", "-o", "report.tex")
    assert "cosine" in shown
    assert "clark" not in shown
    assert r"\begin{tabular}" in (folder / "report.tex").read_text()


def test_an_index_of_vectors_matches_python_and_carries_ids(run, refused):
    frame()[FEATURES].to_parquet("items.parquet")
    run(
        "index",
        "items.parquet",
        "--bits",
        "16",
        "--metric",
        "cosine",
        "-o",
        "index.hldl",
        "--id",
        "id",
    )
    frame().iloc[:, ::-1].to_csv("queries.csv")
    hits = table(run("search", "index.hldl", "queries.csv", "-k", "2", "--rerank", "5"))
    expected = VectorIndex(16, "cosine", random_state=0).fit(X)
    expected.add(X)
    distances, rows = expected.search(X, 2, rerank=5)
    assert hits["query"].tolist() == np.repeat(IDS, 2).tolist()
    assert hits["id"].tolist() == np.array(IDS)[rows.ravel()].tolist()
    assert_allclose(hits["distance"], distances.ravel(), atol=1e-7)
    facts = json.loads(run("info", "index.hldl", "--json"))
    assert (facts["items"], facts["ids"], facts["feature_names"]) == (60, "text", FEATURES)
    assert "not a model" in refused("predict", "index.hldl", "queries.csv")


def test_an_ann_benchmarks_file_gives_items_queries_and_metric(run):
    h5py = pytest.importorskip("h5py")
    with h5py.File("set.hdf5", "w") as file:
        file.update(train=X, test=3 * X[[7, 9]], neighbors=[[7], [9]])
        file.attrs["distance"] = "angular"
    assert "cosine" in run("index", "set.hdf5", "--bits", "16", "-o", "index.hldl")
    assert table(run("search", "index.hldl", "set.hdf5", "-k", "1"))["id"].tolist() == [7, 9]


def test_a_mapped_file_is_indexed_where_it_lies(run, monkeypatch):
    monkeypatch.delattr("hashldl.index.vector.narrowest")
    for option in ("--vectors", "--no-vectors"):
        run("index", "X.npy", "--bits", "16", option, "-o", "index.hldl")
        assert len(table(run("search", "index.hldl", "X.npy"))) == 600


@pytest.mark.parametrize("name", ["ITQ", "SGH"])
def test_an_index_can_use_another_hasher(run, name):
    run("index", "X.npy", "--hasher", name.lower(), "--bits", "16", "-o", "index.hldl")
    expected = VectorIndex(hasher=getattr(hashldl, name)(16), random_state=0).fit(X)
    expected.add(X)
    assert_array_equal(hashldl.load("index.hldl").search(X, 3, 0), expected.search(X, 3, 0))


@pytest.mark.parametrize("format", ["words", "bits", "packbits", "binary"])
def test_an_index_of_codes(run, format):
    bits = random_bits(60, 64)
    words = codes.pack(bits)
    as_given = {"words": words, "bits": bits}
    np.save(
        "codes.npy", as_given[format] if format in as_given else codes.to_bytes(words, 64, format)
    )
    run("index", "codes.npy", "-o", "index.hldl", *["--codes", format] * (format != "words"))
    assert_array_equal(hashldl.load("index.hldl").get(range(60)), words)

    hits = table(run("search", "index.hldl", "codes.npy", "-k", "3"))
    expected = HammingIndex(64)
    expected.add(words)
    assert_array_equal(hits[["distance", "id"]].T, np.reshape(expected.search(words, 3), (2, -1)))
    assert_array_equal(
        hits[["query", "rank"]], np.indices((60, 3)).reshape(2, -1).T + np.array([0, 1])
    )


def save_bits(ids):
    pd.DataFrame(np.eye(3, dtype=int), pd.Index(ids, name="id"), list("xyz")).to_csv("bits.csv")


def test_a_repeated_id_is_refused_with_a_way_out_that_works(run, refused):
    for ids in (["4", "4", "5"], ["a", "b", "a"]):
        save_bits(ids)
        command = ["index", "bits.csv", "--codes", "bits", "-o", "index.hldl"]
        assert "more than once in 'id'" in refused(*command)
        run(*command, "--ignore", "id")
        assert hashldl.load("index.hldl").ids.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("ids", "options", "kind"),
    [
        (["b", "é", "007"], [], str),
        (["50", "-3", "9"], [], int),
        (["50", "-3", "9"], ["--text-ids"], str),
        (["01", "02", "03"], [], str),
        (["1e3", "2", "3"], [], str),
    ],
)
def test_ids_travel_through_an_index(run, ids, options, kind):
    save_bits(ids)
    run("index", "bits.csv", "--codes", "bits", "-o", "index.hldl", *options)
    index = hashldl.load("index.hldl")
    assert index.ids.tolist() == list(map(kind, ids))
    (added,) = index.add(codes.pack([[1, 1, 1]]), kind(77))
    index.save("index.hldl")
    hits = list(csv.DictReader(io.StringIO(run("search", "index.hldl", "bits.csv", "-k", "99"))))
    assert [(hit["query"], hit["id"]) for hit in hits[::4]] == list(zip(ids, ids, strict=True))
    assert hits[3]["id"] == str(added)


def test_info_verifies_the_checksum(run, refused, folder):
    run(*TRAIN)
    facts = json.loads(run("info", "model.hldl", "--json"))
    assert (facts["class"], facts["checksum"], facts["label_names"]) == ("DBCLDL", "ok", LABELS)
    data = bytearray((folder / "model.hldl").read_bytes())
    data[-1] ^= 1
    (folder / "model.hldl").write_bytes(data)
    assert "checksum does not match" in refused("info", "model.hldl")
    assert "array (60 x 4 numbers)" in run("info", "X.npy")


def test_help_has_examples_and_every_method(run):
    assert METHOD_NAMES.split(", ") == list(evaluation.METHODS)
    for command in cli._COMMANDS:
        assert f"\n  hashldl {command} " in run(command, "--help")


@pytest.mark.parametrize(
    "line",
    [
        "frobnicate",
        "index X.npy",
        "search a",
        "info a b",
        "info a --jso",
        "search a b -k x",
        "info a --id",
    ],
)
def test_misuse_has_its_own_status(line, capsys):
    assert cli.run(line.split()) == 2
    assert capsys.readouterr().err.endswith("(see --help)\n")


def test_options_go_anywhere_and_values_may_start_with_a_dash(run, folder):
    (folder / "X.npy").rename("-X.npy")
    run("index", "--metric=inner_product", "-o", "-i.hldl", "--", "-X.npy")
    hits = run("search", "./-i.hldl", "--radius", "-1e-3", "./-X.npy", "-k2", "-j", "-1")
    assert len(table(hits)) == 2 * len(X)


def test_help_imports_no_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "hashldl", "--help"]
    child = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Commands:" in child.stdout
    assert "numpy" not in child.stderr


def test_progress_is_shown_on_a_terminal_only(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert cli.run([*TRAIN, "--json"]) == 0
    out, err = capsys.readouterr()
    assert "Training" in err
    assert json.loads(out)["rows"] == 60


def test_an_interrupt_leaves_no_output(run, folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    run(*TRAIN)
    before = sorted(folder.iterdir())
    monkeypatch.setattr(DBCLDL, "predict", interrupt)
    assert cli.run(["predict", "model.hldl", "X.npy", "-o", "out.csv"]) == 130
    assert sorted(folder.iterdir()) == before
