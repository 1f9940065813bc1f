"""add, remove, dedupe, and searches within a threshold."""

import io
import json
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hashldl
from hashldl import HammingIndex, VectorIndex, cli, codes
from hashldl._saving.locking import turn_at
from hashldl.cli import grouping, hits
from hashldl.index import duplicates
from samples import random_bits

PHOTOS = {"a.jpg": 0b000, "007": 0b001, "=1+1": 0b011, "é.png": 0b000, "far": 2**40 - 1}


def save(path, hashes):
    cells = [f"{0xAB << 56 | value:016x}" for value in hashes.values()]
    pd.DataFrame({"id": list(hashes), "phash": cells}).to_csv(path, index=False)


def table(text):
    return pd.read_csv(io.StringIO(text), converters={"similarity": float, "distance": float})


def rows(text):
    return [tuple(json.loads(line).values()) for line in text.splitlines()]


def ids():
    return hashldl.load("i.hldl").ids.tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, run):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(hits, "_USUAL_HITS", 50)
    monkeypatch.setattr(grouping, "_CHECKED_ROWS", 3)
    monkeypatch.setattr(grouping, "_WRITTEN_ROWS", 4)
    save("photos.csv", PHOTOS)
    run("index", "photos.csv", "-o", "i.hldl")


def test_add_is_all_or_nothing_and_replaces_on_request(run, refused):
    save("new.csv", {"12": 0xF0, "007": 0xFF})
    before = Path("i.hldl").read_bytes()
    assert "'007' is already in the index; --replace" in refused("add", "i.hldl", "new.csv")
    assert "has no ids" in refused("add", "i.hldl", "new.csv", "--ignore", "id")
    assert Path("i.hldl").read_bytes() == before
    facts = json.loads(run("add", "i.hldl", "new.csv", "--replace", "--json"))
    assert (facts["added"], facts["replaced"], facts["items"]) == (1, 1, 6)
    found = run("search", "i.hldl", "new.csv", "--radius", "0", "--json")
    assert rows(found) == [("12", 1, "12", 0), ("007", 1, "007", 0)]


def test_add_keeps_the_kind_of_ids(run, refused):
    save("numbers.csv", {5: 1, 3: 2})
    save("more.csv", {4: 3})
    run("index", "numbers.csv", "-o", "i.hldl")
    run("add", "i.hldl", "more.csv")
    assert "--text-ids" in refused("add", "i.hldl", "photos.csv")
    run("remove", "i.hldl", "--item", "3", "--item", "x", "--missing-ok")
    assert ids() == [5, 4]


def test_rows_without_ids_are_numbered_on(run):
    np.save("X.npy", np.eye(3))
    run("index", "X.npy", "-o", "i.hldl")
    np.save("last.npy", [2])
    run("remove", "i.hldl", "last.npy")
    assert json.loads(run("add", "i.hldl", "X.npy", "--json"))["first_id"] == 3
    assert ids() == [0, 1, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "text", "options"),
    [
        ("a.txt", "\ufeff007\r\n\r\né.png\r\n007", []),
        ("a.csv", "id\n007\né.png\n", []),
        ("a.txt", "name\n007\né.png\n", ["--header-rows", "1"]),
        ("a.csv", "id,\n007,\né.png,\n", []),
        ("a.csv", "id,why,\na.png,x,\n007,x,\nb.png,y,\né.png,y,\n", ["--missing-ok"]),
        ("a.csv", "why;id\nblurred;007\ndark;é.png\n", []),
        ("a.csv", "file,why\n007,blurred\né.png,dark\n", ["--id", "file"]),
        ("a.csv", "é.png\n007\n", ["--header-rows", "0"]),
        ("a.jsonl", '{"id": "007"}\n{"id": "é.png"}\n', []),
    ],
)
def test_remove_reads_any_list_of_ids(run, name, text, options):
    Path(name).write_bytes(text.encode())
    run("remove", "i.hldl", name, *options)
    assert ids() == ["a.jpg", "=1+1", "far"]
    assert "é.png".encode() not in Path("i.hldl").read_bytes()


def test_remove_refuses_what_is_in_doubt(refused):
    Path("a.csv").write_text("far\na.jpg\n")
    assert "--header-rows 0" in refused("remove", "i.hldl", "a.csv")
    assert "such as '7'" in refused("remove", "i.hldl", "--item", "far", "--item", "7")
    assert "--item" in refused("remove", "i.hldl", "a.jpg")
    assert "--item" in refused("remove", "i.hldl")
    assert ids() == list(PHOTOS)


@pytest.mark.parametrize("name", ["groups.csv", "groups.jsonl", "groups.parquet"])
def test_remove_spares_the_rows_that_dedupe_keeps(run, name):
    run("dedupe", "photos.csv", "--radius", "2", "-o", name)
    run("remove", "i.hldl", name)
    assert ids() == ["a.jpg", "far"]


def test_changes_at_once_lose_nothing():
    lines = ["add i.hldl 0.csv", "add i.hldl 1.csv", "remove i.hldl --item far"]
    save("0.csv", {"new 0": 5})
    save("1.csv", {"new 1": 6})
    with turn_at(Path("i.hldl")):
        index = hashldl.load("i.hldl")
        command = [sys.executable, "-m", "hashldl"]
        children = [subprocess.Popen([*command, *line.split()]) for line in lines]
        with pytest.raises(subprocess.TimeoutExpired):
            children[-1].wait(1.5)
        index.remove("007")
        index.save("i.hldl")
    assert [child.wait(60) for child in children] == [0, 0, 0]
    assert set(ids()) == {"a.jpg", "=1+1", "é.png", "new 0", "new 1"}


def test_a_radius_search_writes_every_hit_in_order(run):
    packed = codes.pack(random_bits(90, 64))
    np.save("codes.npy", packed)
    run("index", "codes.npy", "-o", "i.hldl")
    for most, options in ((None, []), (3, ["-k", "3"])):
        found = hashldl.load("i.hldl").radius_search(packed, 29, most)
        expected = [
            (query, rank, id, distance)
            for query, own in enumerate(zip(*found, strict=True))
            for rank, (distance, id) in enumerate(zip(*own, strict=True), 1)
        ]
        written = run("search", "i.hldl", "codes.npy", "--radius", "29", "--json", *options)
        assert rows(written) == expected


@pytest.mark.parametrize("least", ["0.1", "0.3", "0.4", "0.6", "0.7", "0.8", "1"])
def test_a_tanimoto_threshold_includes_its_boundary(run, least):
    np.save("bits.npy", np.tri(30, dtype=bool))  # Rows of i <= j bits have the similarity i / j.
    run("index", "bits.npy", "--metric", "tanimoto", "-o", "i.hldl")
    found = table(run("search", "i.hldl", "bits.npy", "--min-similarity", least))
    exact = {(i, j): Fraction(min(i, j) + 1, max(i, j) + 1) for i, j in np.ndindex(30, 30)}
    pairs = list(zip(found["query"], found["id"], strict=True))
    assert set(pairs) == {pair for pair, value in exact.items() if value >= Fraction(least)}
    assert (found["similarity"] >= float(least)).all()
    assert_allclose(found["similarity"], [float(exact[pair]) for pair in pairs], atol=1e-12)
    assert (1 - found["distance"] >= float(least)).all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8"])
def test_a_cosine_threshold_includes_its_boundary(run, dtype):
    np.save("X.npy", np.array([[1, 0], [3, 4], [4, 3], [7, 24], [21, 72]], dtype))
    run("index", "X.npy", "--metric", "cosine", "-o", "i.hldl")
    for least, count in (("0.28", 25), ("0.6", 21), ("0.8", 19), ("0.96", 9), ("1", 7)):
        found = table(run("search", "i.hldl", "X.npy", "--min-similarity", least))
        assert (len(found), found["similarity"].min()) == (count, float(least))
    found = table(run("dedupe", "X.npy", "--metric", "cosine", "--min-similarity", "0.6"))
    assert found["group"].tolist() == [0, 0, 0, 3, 3]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search i.hldl photos.csv --min-similarity 0.5", "but this is hamming"),
        ("search i.hldl photos.csv --radius 1 --min-similarity 1", "not both"),
        ("search i.hldl photos.csv --radius -1", "--radius must be finite and zero or more"),
        ("dedupe photos.csv", "--radius or --min-similarity"),
        ("dedupe photos.csv --radius nan", "--radius must be finite"),
        ("dedupe photos.csv --radius 1 --method k-means", "--method must be one of"),
        ("dedupe photos.csv --radius 1 --recall 2", "--recall must be at most 1"),
        ("dedupe photos.csv --metric tanimoto --min-similarity 70", "from 0 to 1"),
        ("dedupe photos.csv --radius 1 --against i.hldl --metric jaccard", "that of i.hldl"),
        ("dedupe photos.csv --radius 1 -o photos.csv", "also an input"),
        ("add absent.hldl photos.csv", "absent.hldl: No such file"),
        ("add photos.csv i.hldl", "not a hashldl file"),
    ],
)
def test_refusals_name_the_cause(refused, line, message):
    assert message in refused(*line.split())


def test_a_bad_query_is_named_by_its_row_in_the_file(run, refused):
    X = np.ones((60, 2))
    np.save("X.npy", X)
    run("index", "X.npy", "--metric", "cosine", "-o", "i.hldl")
    X[41] = 0
    np.save("X.npy", X)
    assert "X.npy: row 41 of" in refused("search", "i.hldl", "X.npy", "--radius", "0")


def test_dedupe_does_not_chain_unless_asked(run):
    assert rows(run("dedupe", "photos.csv", "--radius", "1", "--json")) == [
        ("a.jpg", "a.jpg", True, 0),
        ("007", "a.jpg", False, 1),
        ("=1+1", "=1+1", True, 0),
        ("é.png", "a.jpg", False, 0),
        ("far", "far", True, 0),
    ]
    chained = run("dedupe", "photos.csv", "--radius", "1", "--method", "components")
    assert chained.splitlines()[3] == "'=1+1,a.jpg,false,2"


@pytest.mark.parametrize("method", ["leader", "components", "butina"])
@pytest.mark.parametrize(
    ("metric", "radius"),
    [("tanimoto", 0.4), ("euclidean", 1), ("cosine", 0.1), ("inner_product", -3)],
)
def test_dedupe_gives_the_groups_of_an_index(run, metric, radius, method):
    if metric == "tanimoto":
        X, index = random_bits(60, 12), HammingIndex(12, metric)
        index.add(codes.pack(X))
    else:
        X, index = np.random.default_rng(0).normal(size=(60, 3)), VectorIndex(metric=metric)
        index.add(X)
    np.save("X.npy", X)
    line = f"dedupe X.npy --metric {metric} --radius {radius} --method {method} -o out.parquet"
    facts, found = json.loads(run(*line.split(), "--json")), pd.read_parquet("out.parquet")
    numbers, leaders = index.groups(radius, method)
    assert_array_equal(found[["id", "group", "keep"]].T, [numbers, leaders, numbers == leaders])
    assert facts["kept"] == len(set(leaders)) < 60


def test_arrivals_are_checked_against_the_index_and_each_other(run):
    save("new.csv", {1: 0xFF00, 2: 0b111, 3: 0xFE00, 4: 0b1111, 5: 2**40 - 2})
    assert rows(run("dedupe", "new.csv", "--against", "i.hldl", "--radius", "1", "--json")) == [
        (1, "1", True, 0, False),
        (2, "=1+1", False, 1, True),
        (3, "1", False, 1, False),
        (4, "4", True, 0, False),  # Close only to a row that is dropped.
        (5, "far", False, 1, True),
    ]
    again = table(run("dedupe", "photos.csv", "--against", "i.hldl", "--radius", "0"))
    assert again["in_index"].all()


@pytest.mark.parametrize("options", [[], ["--ignore", "id"]])
def test_only_new_arrivals_are_added(run, refused, options):
    run("index", "photos.csv", "-o", "i.hldl", *options)
    before = ids()
    save("new.csv", {"far": 2**40 - 1, "=new": 0xFF00, "copy": 0xFF00})
    check = ["dedupe", "new.csv", "--against", "i.hldl", "--radius", "0", "-o", "out.csv", *options]
    run(*check)
    assert "--kept" in refused("remove", "i.hldl", "out.csv")
    assert "same items" in refused("add", "i.hldl", "photos.csv", "--kept", "out.csv", *options)
    for _ in range(2):  # The second time, nothing is new.
        run("add", "i.hldl", "new.csv", "--kept", "out.csv", *options)
        assert ids() == [*before, 5 if options else "=new"]
        run(*check)


def test_an_id_that_is_kept_once_is_not_removed(run):
    Path("groups.csv").write_text("id,group,keep\nfar,far,TRUE\nfar,far,FALSE\n007,far,FALSE\n")
    run("remove", "i.hldl", "groups.csv")
    assert ids() == ["a.jpg", "=1+1", "é.png", "far"]


def test_dedupe_with_a_recall_finds_copies(run, monkeypatch):
    monkeypatch.setattr(duplicates, "FEWEST_TO_SEARCH", 4000)
    X = np.random.default_rng(0).normal(size=(4200, 8)).astype(np.float32)
    X[4000:] = X[:200] + 0.001
    np.save("X.npy", X)
    np.save("old.npy", X[:10])
    run("index", "old.npy", "-o", "i.hldl")
    command = ["dedupe", "X.npy", "--radius", "0.01", "--recall", "0.9"]
    run(*command, "-o", "out.jsonl")
    is_kept = pd.read_json("out.jsonl", lines=True)["keep"]
    assert is_kept[:4000].all()
    assert (~is_kept).sum() >= 180
    np.save("X.npy", X[4005:4015])
    found = table(run(*command, "--against", "i.hldl"))
    assert found["in_index"].tolist() == [True] * 5 + [False] * 5


def test_dedupe_shows_progress_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    assert cli.run(["dedupe", "photos.csv", "--radius", "1", "-o", "out.csv"]) == 0
    assert "100%" in capsys.readouterr().err
