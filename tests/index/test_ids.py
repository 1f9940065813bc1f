"""Text ids, and replacing rows, in both indexes."""

import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hashldl
from hashldl import HammingIndex, VectorIndex
from hashldl._saving import container

STEPS = ["put", "remove", "copy"]
AWKWARD = [
    "007",
    "7",
    "1e3",
    "=1+1",
    "",
    " ",
    "é",
    "e\u0301",
    "漢字😀",
    "a\0",
    "a",
    "nan",
    "x" * 999,
]


class OfCodes:
    new = staticmethod(lambda: HammingIndex(64))
    rows = staticmethod(lambda values: np.array(values, np.uint64).reshape(-1, 1))


class OfVectors:
    new = staticmethod(lambda: VectorIndex(16, random_state=0))
    rows = staticmethod(lambda values: np.array(values, np.float32).reshape(-1, 1))


@pytest.fixture(params=[OfCodes, OfVectors])
def kind(request):
    return request.param


def test_text_ids_stay_as_they_are_everywhere(kind, tmp_path):
    index, rows = kind.new(), kind.rows(range(len(AWKWARD)))
    assert index.id_type is None
    assert index.add(rows, AWKWARD).tolist() == AWKWARD
    index.save(tmp_path / "index")
    loaded = [hashldl.load(tmp_path / "index", mmap=mmap) for mmap in (False, True)]
    for each in (index, *loaded, pickle.loads(pickle.dumps(index))):
        assert each.id_type is str
        assert each.ids.tolist() == each.search(rows, 1)[1].ravel().tolist() == AWKWARD
        assert [ids.tolist() for ids in each.radius_search(rows, 0)[1]] == [[x] for x in AWKWARD]
        assert_array_equal(each.get(AWKWARD[::-1]), rows[::-1])
        assert each.search(rows[:1], 5, allow=["", "absent"])[1].tolist() == [[""]]
        assert each.search(rows[:1], 5, allow=each.ids == "1e3")[1].tolist() == [["1e3"]]
        assert each.search(rows[:1], 5, allow=[])[1].dtype == object
        assert ("7" in each, 7 in each, "07" in each) == (True, False, False)
        each.remove("007")
        each.add(kind.rows([99]), "new")
        assert each.ids.tolist() == [*AWKWARD[1:], "new"]


@pytest.mark.parametrize(
    "make",
    [
        tuple,
        iter,
        np.array,
        pd.Series,
        pd.Index,
        pd.Categorical,
        pl.Series,
        pa.array,
        lambda ids: np.array(ids, np.dtypes.StringDType()),
        lambda ids: dict.fromkeys(ids).keys(),
    ],
)
def test_text_ids_come_in_any_collection(make):
    index = HammingIndex(64)
    index.add(OfCodes.rows([1, 2]), make(["01", "é"]))
    assert index.ids.tolist() == ["01", "é"]


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["c", 5], "all 64-bit integers or all text, but one is 5"),
        ([5, "c"], "all 64-bit integers or all text"),
        (["c", None], "one is None"),
        (pd.Series(["c", None]), "one is nan"),
        ([b"c", b"d"], "integers or text"),
        (["c", "\udc80"], "not valid Unicode"),
        (["c", "c"], "id 'c' is given more than once"),
        (["c", "a"], "id 'a' is already in the index"),
        (["c"], "2 rows to add, but 1 ids"),
        ([5, 6], "has text ids"),
        (None, "has text ids"),
    ],
)
def test_bad_text_ids_add_nothing(kind, ids, message):
    index = kind.new()
    index.add(kind.rows([1, 2]), ["a", "b"])
    with pytest.raises(ValueError, match=message):
        index.add(kind.rows([3, 4]), ids)
    index.add(kind.rows([3]), ["c"])
    assert index.ids.tolist() == ["a", "b", "c"]


@pytest.mark.parametrize(("own", "other"), [(["0", "1"], 0), ([0, 1], "0")])
def test_ids_of_the_other_kind_are_never_taken_for_rows(kind, own, other):
    index, rows = kind.new(), kind.rows([1, 2])
    index.add(rows, own)
    assert other not in index
    for use in (
        index.get,
        index.remove,
        lambda ids: index.search(rows, allow=ids),
        lambda ids: index.add(rows[:1], ids, replace=True),
    ):
        with pytest.raises(ValueError, match=r"this index has \w+ ids"):
            use([other])
    assert index.ids.tolist() == own


def test_a_missing_text_id_is_named_and_nothing_is_removed(kind):
    index = kind.new()
    with pytest.raises(KeyError, match="'b' is not in the index"):
        index.remove("b")
    index.add(kind.rows([1]), "a")
    with pytest.raises(KeyError, match="'b' is not in the index"):
        index.remove(["a", "b"])
    assert "a" in index


@pytest.mark.parametrize("spell", [int, str])
@given(
    steps=st.lists(
        st.tuples(
            st.sampled_from(["put", "remove", "copy"]), st.integers(0, 90), st.integers(0, 60)
        )
    )
)
def test_an_index_follows_a_dict(kind, spell, steps):
    index, expected = kind.new(), {}
    for number, (step, first, count) in enumerate(steps):
        ids = [spell(i) for i in range(first, first + count)]
        present = [id for id in ids if expected.pop(id, None) is not None]
        if step == "put":
            values = range(100 * number, 100 * number + count)
            index.add(kind.rows(values), ids, replace=True)
            expected |= zip(ids, values, strict=True)
        else:
            index.remove(present)
        if step == "copy":
            index = pickle.loads(pickle.dumps(index))
        assert index.ids.tolist() == list(expected)
        if expected:
            rows = kind.rows(list(expected.values()))
            assert_array_equal(index.get(expected), rows)
            assert index.search(rows, 1)[1].ravel().tolist() == list(expected)


def test_a_failed_replacement_keeps_the_old_rows(kind):
    index = kind.new()
    index.add(kind.rows(range(100)), map(str, range(100)))
    with pytest.raises(ValueError, match="more than once"):
        index.add(kind.rows(range(101)), [*index.ids, "5"], replace=True)
    with pytest.raises(ValueError, match="needs the ids"):
        index.add(kind.rows([1]), replace=True)
    assert_array_equal(index.get(map(str, range(100))), kind.rows(range(100)))


def test_searches_see_each_replacement_whole(kind):
    index, names = kind.new(), [f"id {i}" for i in range(50)]
    index.add(kind.rows(range(50)), names)
    done, seen = threading.Event(), []

    def watch():
        while not done.is_set():
            ids = index.search(kind.rows([0]), 99, allow=names if len(seen) % 2 else None)[1]
            seen.append(sorted(ids[0]) == sorted(names) and len(index.get(names)) == 50)

    watchers = [threading.Thread(target=watch) for _ in range(2)]
    for watcher in watchers:
        watcher.start()
    step = 0
    while (step < 500 or len(seen) < 200) and all(each.is_alive() for each in watchers):
        index.add(kind.rows([step := step + 1]), names[step % 50], replace=True)
    survived = all(each.is_alive() for each in watchers)
    done.set()
    for watcher in watchers:
        watcher.join()
    assert survived
    assert all(seen)


@pytest.mark.parametrize("keep_vectors", [True, False])
def test_text_ids_follow_their_rows_through_learning(keep_vectors):
    X = np.random.default_rng(0).standard_normal((8300, 8)).astype(np.float32)
    named, numbered = (VectorIndex(16, keep_vectors=keep_vectors, random_state=0) for _ in "ab")
    for index, spell in ((named, str), (numbered, int)):
        index.add(X[:100], map(spell, range(100)))
        index.remove(spell(3))
        index.add(X[100:], map(spell, range(100, len(X))))
        index.add(X[:900], map(spell, range(1000, 1900)), replace=True)
    assert len(named) == len(X) - 1
    assert_array_equal(named.search(X[:50])[1].astype(int), numbered.search(X[:50])[1])


def test_a_file_gains_no_array_with_each_add(kind, tmp_path):
    kind.new().save(path := tmp_path / "index")
    counts = []
    for start in range(0, 3000, 600):
        index = hashldl.load(path)
        index.add(kind.rows(range(start, start + 600)))
        index.save(path)
        counts.append(len(container.read(path, mapped=False, verify=True)[2]))
    assert max(counts) <= 2  # Vectors come in two types.
    assert_array_equal(hashldl.load(path).get(range(3000)), kind.rows(range(3000)))


def test_a_removed_id_s_text_is_not_saved(kind, tmp_path):
    index = kind.new()
    index.add(kind.rows(range(3)), ["first", "a-secret", "last"])
    index.remove("a-secret")
    index.save(tmp_path / "index")
    assert b"firstlast" in (tmp_path / "index").read_bytes()
    assert b"secret" not in (tmp_path / "index").read_bytes() + pickle.dumps(index)


@pytest.mark.parametrize("offsets", [[0, 9, 2], [0, -1, 2], [0, 2**62, 2]])
def test_damaged_offsets_are_an_error_when_used(offsets, tmp_path):
    index, path = HammingIndex(64), tmp_path / "index"
    index.add(OfCodes.rows([1, 2]), ["a", "b"])
    index.save(path)
    _, description, arrays = container.read(path, mapped=False, verify=True)
    arrays[description["rows"]["texts"]["offsets"]["array"]] = np.array(offsets)
    container.write(path, description, arrays)
    loaded = hashldl.load(path, mmap=True)
    for use in (lambda: loaded.ids, lambda: "a" in loaded, lambda: loaded.add(index.get("a"), "c")):
        with pytest.raises(ValueError, match="damaged"):
            use()


def test_tanimoto_is_jaccard():
    index = HammingIndex(64, "tanimoto")
    index.add(OfCodes.rows([0b0111]))
    assert (index.metric, index.search(OfCodes.rows([0b1110]))[0].item()) == ("jaccard", 0.5)
