import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.exceptions import NotFittedError

import hashldl
from hashldl import ITQ, LFH, LSH, SGH, AdditiveHash, VectorIndex, cli
from reference import search as reference
from samples import FEATURE_LAYOUTS

METRICS = ["euclidean", "cosine", "inner_product"]


def vectors(n_rows, seed=0, n_features=37):
    """Correlated, off-centre, and held exactly by float16."""
    mixing = np.random.default_rng(99).standard_normal((10, n_features))
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 10)) @ mixing + 0.3 * random.random((n_rows, n_features))
    return np.round((X + 1) * 32) / 32


def distances(Q, X, metric="euclidean"):
    return -Q @ X.T if metric == "inner_product" else cdist(Q, X, metric)


def recall(ids, Q, X, metric="euclidean"):
    true = reference.top_k(distances(Q, X, metric), ids.shape[1])[1]
    return (ids[:, :, None] == true[:, None]).sum() / ids.size


def index_of(X, n_bits=40, metric="euclidean", **options):
    index = VectorIndex(n_bits, metric, random_state=0, **options).fit(X)
    index.add(X)
    return index


X, Q = vectors(2000), vectors(60, 1)


@pytest.fixture(scope="module")
def shared_index():
    return index_of(X)


@pytest.fixture
def index(shared_index):
    return pickle.loads(pickle.dumps(shared_index))


@pytest.mark.parametrize("metric", METRICS)
def test_codes_estimate_and_reranking_makes_exact(kernel, metric):
    index, matrix = index_of(X, 50, metric), distances(Q, X, metric)
    expected = reference.top_k(matrix, 10)
    assert_allclose(index.search(Q, 10, rerank=len(X)), expected, atol=1e-12)
    assert_allclose(index.search(Q, 10, rerank=len(X) - 1), expected, atol=1e-12)
    assert recall(index.search(Q)[1], Q, X, metric) > 0.995

    estimates, ids = index.search(Q, 10, rerank=0)
    assert recall(ids, Q, X, metric) > 0.8
    assert np.median(np.abs(estimates / np.take_along_axis(matrix, ids, 1) - 1)) < 0.1
    assert (np.diff(estimates) >= 0).all()


def test_siftsmall_ground_truth(public_data):
    def read(name, dtype):
        values = np.fromfile(public_data(f"vectors/siftsmall_{name}"), np.int32)
        return values.reshape(-1, values[0] + 1)[:, 1:].view(dtype)

    base, queries = read("base.fvecs", np.float32), read("query.fvecs", np.float32)
    truth = np.take_along_axis(cdist(queries, base), read("groundtruth.ivecs", np.int32), 1)
    assert_allclose(index_of(base, 16).search(queries, 100, rerank=len(base))[0], truth)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "float32", "float64"])
def test_each_type_of_kept_vector_is_exact(kernel, dtype):
    random = np.random.default_rng(0)
    base = (random.random((300, 70)) ** 9 * 255 * (1 if dtype == "uint8" else -3)).astype(dtype)
    index = index_of(np.abs(base).clip(0, 255).astype(np.uint8)[:100], 8)
    index.add(base)
    expected = np.sort(cdist(base[:5], base), axis=1)
    assert_allclose(
        index.search(base[:5], 300, 400, allow=range(100, 400))[0], expected, rtol=1e-12
    )


def test_additive_codes_find_more_than_other_hashers(index):
    ours = recall(index.search(Q, rerank=0)[1], Q, X)
    classes = X[:, :4].argmax(axis=1)
    for hasher in (ITQ(40), LSH(40), SGH(40), LFH(40), ITQ(40).fit(X)):
        other = VectorIndex(hasher=hasher, random_state=0).fit(X, classes)
        other.add(X)
        assert 10 / len(X) * 2 < recall(other.search(Q, rerank=0)[1], Q, X) < ours


@pytest.mark.parametrize("change", [lambda X: X + 1e6, lambda X: X * 1e30, lambda X: X * 1e-30])
def test_units_do_not_matter(index, change):
    found = index_of(change(X)).search(change(Q), rerank=0)[1]
    assert recall(found, Q, X) == pytest.approx(
        recall(index.search(Q, rerank=0)[1], Q, X), abs=0.05
    )


def test_an_outlier_spoils_nothing_and_is_found():
    base = np.vstack([X, np.full(37, 1e7)])
    index = index_of(base)
    assert recall(index.search(Q, rerank=0)[1], Q, X) > 0.75
    assert index.search(base[-1], 1)[1].tolist() == [[2000]]


@pytest.mark.parametrize("base", [X[:1], X[:5], np.ones((50, 37)), X[:300, :1], X[:300, :2]])
def test_degenerate_training_rows(base):
    queries = Q[:, : base.shape[1]]
    expected = np.sort(cdist(queries, base), axis=1)[:, :3]
    assert_allclose(index_of(base, 64).search(queries, 3)[0], expected)


def test_duplicates_come_in_order_of_insertion(index):
    ids = index.add(np.tile(Q[0], (300, 1)))
    for rerank in (0, 100):
        assert_array_equal(index.search(Q[0], 3, rerank)[1], [ids[:3]])
        assert_array_equal(index.search(Q[0], 3, rerank, allow=ids[1::2])[1], [ids[1:7:2]])


@pytest.mark.parametrize("n_removed", [5, 900])
@pytest.mark.parametrize("mmap", [False, True])
def test_changes_survive_saving(index, tmp_path, n_removed, mmap):
    path = tmp_path / "index"
    index.save(path)
    index = hashldl.load(path, mmap=mmap)
    for i in range(0, 60, 3):
        index.add(Q[i : i + 3], np.arange(i, i + 3) + 2**40)
    index.remove(np.arange(n_removed) * 2)
    before = index.search(Q, 5, rerank=0)
    index.save(path)
    ids = np.delete(np.r_[np.arange(2000), np.arange(60) + 2**40], np.arange(n_removed) * 2)
    exact, rows = reference.top_k(
        cdist(Q, np.delete(np.vstack([X, Q]), np.arange(n_removed) * 2, 0)), 5
    )
    for each in (index, hashldl.load(path, mmap=mmap)):
        assert_array_equal(each.search(Q, 5, rerank=0), before)
        assert_allclose(each.search(Q, 5, rerank=500)[0], exact)
        assert_array_equal(each.search(Q, 5, rerank=500)[1], ids[rows])


def test_vectors_are_copied_unless_shared(tmp_path):
    base = X.copy()
    index = index_of(base)
    base[:] = 0
    assert index.search(X[7], 1)[0].tolist() == [[0]]
    np.save(tmp_path / "Q.npy", Q)
    mapped = np.load(tmp_path / "Q.npy", mmap_mode="r")
    ids = index.add(mapped, copy=False)
    assert np.shares_memory(index._contents.segments()[-1], mapped)
    assert_array_equal(index.search(Q, 1), (np.zeros((60, 1)), ids[:, None]))


@pytest.mark.parametrize("bias_bits", [8, 5, 4])
def test_without_vectors_a_row_takes_its_code_and_its_bias(kernel, tmp_path, bias_bits):
    index, sizes = index_of(X[:512], 64 - bias_bits, keep_vectors=False, bias_bits=bias_bits), []
    assert recall(index.search(Q)[1], Q, X[:512]) > 0.7
    for _ in range(2):
        index.save(tmp_path / "index")
        sizes.append((tmp_path / "index").stat().st_size)
        index.add(X[:1024])
    assert sizes[1] - sizes[0] == pytest.approx(1024 * 8, abs=100)
    assert index.search(Q)[1].shape == (60, 10)
    with pytest.raises(ValueError, match="keeps no vectors"):
        index.search(Q, rerank=20)


def test_choose_rerank_gives_the_least_depth_that_suffices(index):
    depth = index.choose_rerank(Q, recall=0.98)
    shallow, enough = (recall(index.search(Q, 10, d)[1], Q, X) for d in (depth - 1, depth))
    assert shallow < 0.98 <= enough


@pytest.mark.parametrize("layout", FEATURE_LAYOUTS)
def test_any_layout(layout, tmp_path):
    unusual = FEATURE_LAYOUTS[layout](X[:200], tmp_path)
    expected = index_of(X[:200], 16).search(X[:200], 3, rerank=5)
    assert_array_equal(index_of(unusual, 16).search(unusual, 3, rerank=5), expected)


def with_row_2(value):
    spoiled = Q.copy()
    spoiled[2] = value
    return spoiled


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (with_row_2(np.nan), "NaN in row 2"),
        (with_row_2(np.inf), "infinity in row 2"),
        (with_row_2(0), "row 2 of X is zero"),
        (with_row_2(1e200), "row 2 of X is too large"),
        (Q[:, :30], "30 features, but the index takes 37"),
        (pd.DataFrame(Q).add_prefix("x").rename(columns={"x3": "y"}), "lacks the column 'x3'"),
    ],
)
def test_bad_vectors_are_named_and_change_nothing(bad, message):
    index = index_of(pd.DataFrame(X[:200]).add_prefix("x"), 8, "cosine")
    before = index.search(Q)
    for action in (index.add, index.search):
        with pytest.raises(ValueError, match=message):
            action(bad)
    assert_array_equal(index.search(Q), before)


def test_misuse_is_named(index):
    with pytest.raises(NotFittedError):
        VectorIndex(hasher=LFH()).add(X)
    with pytest.raises(ValueError, match="refit"):
        index.fit(X)
    with pytest.raises(ValueError, match="id 3 is already"):
        index.add(Q[:1], [3])
    with pytest.raises(ValueError, match="hasher's is 32"):
        VectorIndex(64, hasher=AdditiveHash(32))
    with pytest.raises(ValueError, match="4,096"):
        VectorIndex(4097)
    for recall in (0, 1.5, np.nan):
        with pytest.raises(ValueError, match="recall must be"):
            index.search(Q, recall=recall)
    with pytest.raises(ValueError, match="too small to measure"):
        VectorIndex().add(X * 1e-200)
    assert len(index) == 2000


def test_columns_are_matched_by_name_in_any_table(tmp_path, capsys):
    frame = pd.DataFrame(X[:50, :4], columns=list("abcd"))
    shuffled = frame.assign(note=1.0)[["d", "note", "b", "a", "c"]]
    for table in (frame, pa.table(frame)):
        index = VectorIndex()
        index.add(table)
        for queries in (shuffled, pa.table(shuffled), X[:50, :4]):
            assert_array_equal(index.search(queries, 1)[1].ravel(), np.arange(50))
    assert index.search(shuffled.iloc[7], 1)[1].tolist() == [[7]]

    index.save(tmp_path / "from python")
    frame.to_csv(tmp_path / "base.csv", index=False)
    frame.iloc[:, ::-1].to_csv(tmp_path / "reversed.csv", index=False)
    assert cli.run(["index", str(tmp_path / "base.csv"), "-o", str(tmp_path / "from file")]) == 0
    assert_array_equal(
        hashldl.load(tmp_path / "from file").search(shuffled, 1)[1].ravel(), range(50)
    )
    capsys.readouterr()
    paths = str(tmp_path / "from python"), str(tmp_path / "reversed.csv")
    assert cli.run(["search", *paths, "-k", "1", "--recall", "1"]) == 0
    assert pd.read_csv(io.StringIO(capsys.readouterr().out))["id"].tolist() == list(range(50))


def test_allow_takes_a_mask(index):
    mask = np.arange(2000) % 3 == 0
    index.remove([0, 1, 9])
    expected = index.search(Q, allow=np.flatnonzero(mask))
    for same in (mask[index.ids], mask, pd.Series(mask), mask.tolist()):
        assert_array_equal(index.search(Q, allow=same), expected)
    with pytest.raises(ValueError, match="each of the 1,997 rows"):
        index.search(Q, allow=mask[:-1])


def test_get_returns_what_was_added(index):
    precise = Q[:2] + 1e-12
    assert index.get([5, 0]).dtype == np.float32
    index.add(precise, [-1, 2**40])
    assert_array_equal(index.get([2**40, 7, -1]), [precise[1], X[7], precise[0]])
    index.remove(7)
    with pytest.raises(KeyError, match="id 7"):
        index.get([6, 7])


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("cap", [None, 3])
def test_a_radius_search_is_exact_and_includes_its_boundary(kernel, metric, cap):
    index = VectorIndex(metric=metric)
    index.add(X)
    allowed = np.arange(1, 2000, 2)
    every, ids = index.search(Q, 1000, allow=allowed)
    assert_allclose(every, np.sort(distances(Q, X[allowed], metric)), atol=1e-9)
    for radius in every[:5, 9]:
        for i, found in enumerate(zip(*index.radius_search(Q, radius, cap, allowed), strict=True)):
            within = every[i] <= radius
            assert_array_equal(found, (every[i, within][:cap], ids[i, within][:cap]))


def test_a_radius_search_past_the_memory_is_refused(index, monkeypatch):
    monkeypatch.setattr("hashldl.index.vector.max_hits", lambda: 119_999)
    with pytest.raises(ValueError, match="over 119,999 results"):
        index.radius_search(Q, 1e9)
    assert len(index.radius_search(Q, 1e9, max_results=1999)[1][59]) == 1999


def test_empty_cases(index):
    assert VectorIndex().search(Q, 3)[1].shape == (60, 0)
    assert VectorIndex().radius_search(Q[:2], 1)[1][1].size == 0
    assert index.search(Q[:0], 3)[1].shape == (0, 3)
    assert index.add(Q[:0]).size == 0
    index.remove(index.ids)
    assert index.search(Q, 3)[1].shape == index.search(Q, 3, rerank=0)[0].shape == (60, 0)
    assert index.fit(X[:100, :5]).add(Q[:1, :5]).tolist() == [2000]


def test_searches_stay_exact_while_another_thread_adds(index):
    base, done = np.vstack([X, vectors(3000, 5)]), threading.Event()

    def search():
        while not done.is_set():
            found, ids = index.search(Q[:3])
            assert_allclose(found, np.linalg.norm(base[ids] - Q[:3, None], axis=2))

    with ThreadPoolExecutor(2) as pool:
        searches = [pool.submit(search) for _ in range(2)]
        try:
            for start in range(2000, 5000, 100):
                index.remove(index.add(base[start : start + 100])[::4])
        finally:
            done.set()
    for future in searches:
        future.result()


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
@pytest.mark.parametrize("unit", [1, 1e100])
def test_an_exact_batch_gives_what_single_queries_do(metric, unit):
    rows = np.random.default_rng(0).uniform(1, 9, (1520, 35)) * unit
    index = VectorIndex(16, metric, random_state=0).fit(rows)
    index.add(rows[20:700].round(), np.arange(680) * -3)
    index.add(rows[700:])
    index.remove([-3, -600, 5, 800])
    distances, ids = index.search(rows[:20], 5, len(index))
    for i, query in enumerate(rows[:20]):
        alone = index.search(query, 5, len(index))
        assert_array_equal(distances[i], alone[0][0])
        assert_array_equal(ids[i], alone[1][0])
