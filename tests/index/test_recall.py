"""VectorIndex finds the share of neighbours that was asked for, whatever the data."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from hashldl import ITQ, LFH, VectorIndex, _core
from hashldl.index import calibration, cell_learning, k_means
from strategies import seeds

METRICS = ["euclidean", "cosine", "inner_product"]


def embedded(r, n, width=96):
    return r.normal(size=(n, 12)) @ r.normal(size=(12, width)) + r.normal(size=(n, width))


def with_cells_at(X, r, share, value):
    return np.where(r.random(X.shape) < share, value, X)


SHAPES = {
    "embeddings": embedded,
    "clusters": lambda r, n: (
        r.normal(size=(10, 64))[r.integers(10, size=n)] + r.normal(0, 0.1, (n, 64))
    ),
    "specks": lambda r, n: (
        r.normal(size=(7, 40))[r.integers(7, size=n)] + 1e-6 * embedded(r, n, 40)
    ),
    "unlike scales": lambda r, n: np.column_stack(
        [r.lognormal(10, 1, n), r.integers(18, 90, n), r.random((n, 6)) < 0.3]
    ),
    "towns": lambda r, n: (
        r.uniform(40, 60, (10, 2))[r.integers(10, size=n)] + r.normal(0, 0.01, (n, 2))
    ),
    "timestamps": lambda r, n: np.column_stack([r.uniform(1.6e9, 1.7e9, n), embedded(r, n, 30)]),
    "sentinels": lambda r, n: with_cells_at(embedded(r, n, 50), r, 0.01, -999),
    "long tails": lambda r, n: embedded(r, n) * r.lognormal(0, 2, (n, 1)),
    "far rows": lambda r, n: embedded(r, n) * np.where(r.random((n, 1)) < 0.003, 1e25, 1),
    "noise": lambda r, n: r.normal(size=(n, 200)),
    "copies": lambda r, n: embedded(r, n)[np.arange(n) * (r.random(n) < 0.1)],
    "few values": lambda r, n: r.integers(1, 4, (n, 7)).astype(float),
    "drift": lambda r, n: embedded(r, n) + np.cumsum(r.normal(0, 0.2, (n, 96)), axis=0),
}


def true_distances(Q, X, metric):
    if metric != "cosine":
        return -Q @ X.T if metric == "inner_product" else cdist(Q, X)
    units = [A / np.linalg.norm(A, axis=1, keepdims=True) for A in (Q, X)]
    return cdist(*units, "sqeuclidean") / 2


def recall_of(ids, matrix, metric):
    """A row that ties with the last true neighbour, as far as float64 tells, counts as one."""
    limits = np.partition(matrix, ids.shape[1] - 1)[:, [ids.shape[1] - 1]]
    rounding = 1e-15 if metric == "cosine" else 1e-13 * np.abs(limits)
    return (np.take_along_axis(matrix, ids, 1) <= limits + rounding).mean()


@pytest.fixture
def cells_always(monkeypatch):
    """On so few rows an exact search is often the quicker, and would hide the cells' faults."""
    for limit in ("_BUDGET", "_MAX_BUDGET", "_MAX_COST"):
        monkeypatch.setattr(calibration, limit, 50)


@pytest.fixture
def districts(monkeypatch):
    """Small ones, so that a few thousand rows have some."""
    settings = {"_ROWS_FOR_DISTRICTS": 0, "_FEWEST_ROWS_PER_CELL": 12}
    for name, value in (settings | {"_CELLS_PER_DISTRICT": 10, "_HOME_DISTRICTS": 3}).items():
        monkeypatch.setattr(k_means, name, value)


def check_promise(index, X, Q):
    matrix = true_distances(Q, X, index.metric)
    for k in (1, 10, 100):
        assert recall_of(index.search(Q, k)[1], matrix, index.metric) >= 0.98
    for wanted in (0.9, 0.95):
        assert recall_of(index.search(Q, recall=wanted)[1], matrix, index.metric) >= wanted - 0.01
    if index.metric != "inner_product":
        assert index.search(X[::3], 1, recall=0.5)[0].max() <= 1e-15 * (index.metric == "cosine")

    allowed = np.random.default_rng(0).random(len(X)) < 0.2
    ids = index.search(Q, allow=allowed)[1]
    assert recall_of(ids, np.where(allowed, matrix, np.inf), index.metric) >= 0.98
    index.remove(np.flatnonzero(X[:, 0] > np.median(X[:, 0])))
    matrix[:, X[:, 0] > np.median(X[:, 0])] = np.inf
    assert recall_of(index.search(Q)[1], matrix, index.metric) >= 0.98


def rows_and_queries(shape, n_rows, seed):
    random = np.random.default_rng(seed)
    X = SHAPES[shape](random, n_rows + 400)
    is_query = random.permutation(len(X)) < 400
    return X[~is_query], X[is_query]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("metric", METRICS)
def test_cells_keep_the_promise(shape, metric, cells_always):
    X, Q = rows_and_queries(shape, 6000, 0)
    index = VectorIndex(64, metric, random_state=0)
    index.add(X)
    check_promise(index, X, Q)


@pytest.mark.parametrize("shape", ["embeddings", "clusters", "copies", "long tails"])
@pytest.mark.parametrize("metric", METRICS)
def test_rows_in_two_cells_keep_the_promise_and_come_once(shape, metric, cells_always, monkeypatch):
    monkeypatch.setattr(cell_learning.Learning, "_count_copies", lambda *_: 2)
    X, Q = rows_and_queries(shape, 6000, 0)
    index = VectorIndex(64, metric, random_state=0)
    for part in np.split(X, [5000, 5100, 5990]):
        index.add(part)
    index = pickle.loads(pickle.dumps(index))
    for rerank in (None, 0, 60, 5999):
        assert np.diff(np.sort(index.search(Q[:40], 60, rerank)[1])).all()
    check_promise(index, X, Q[:200])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("metric", "n_copies"), [("euclidean", 2), ("cosine", 1)])
def test_districts_keep_the_promise(shape, metric, n_copies, cells_always, districts, monkeypatch):
    monkeypatch.setattr(cell_learning.Learning, "_count_copies", lambda *_: n_copies)
    X, Q = rows_and_queries(shape, 7000, 0)
    index = VectorIndex(64, metric, random_state=0)
    for part in np.split(X, [6500, 6600]):
        index.add(part)
    index = pickle.loads(pickle.dumps(index))
    assert index._codes.coder.districts or shape == "copies"
    check_promise(index, X, Q[:300])


def test_districts_give_a_query_the_same_results_alone_and_in_a_long_batch(
    kernel, cells_always, districts
):
    X, Q = rows_and_queries("sentinels", 5000, 0)
    index = VectorIndex(64, random_state=0)
    index.add(X)
    Q = np.vstack([Q, X[:700], 3 * Q[:20]])
    together = np.array(index.search(Q, recall=0.8, n_jobs=3))
    for some in (slice(0, 1), slice(5, 7), slice(100, 261), slice(-30, None)):
        assert_array_equal(index.search(Q[some], recall=0.8, n_jobs=1), together[:, some])


@pytest.mark.parametrize(("n_dimensions", "n_copies"), [(2, 1), (14, 2)])
def test_rows_get_second_cells_where_neighbours_are_scattered(n_dimensions, n_copies, monkeypatch):
    monkeypatch.setattr(cell_learning, "_LEAST_SAVED_ROWS", 1000)
    index = VectorIndex(16, random_state=0)
    index.add(np.random.default_rng(0).normal(size=(50_000, n_dimensions)))
    assert index._codes.coder.n_copies == n_copies


def test_many_neighbours_thinned_rows_and_sparse_parts_keep_the_promise(cells_always):
    random = np.random.default_rng(0)
    X, Q = np.split(random.normal(size=(61_000, 14)), [60_000])
    index = VectorIndex(64, random_state=0)
    index.add(X)

    def recalls(k):
        limits = index.search(Q, k, recall=1)[0][:, -1:]
        return (index.search(Q, k, recall=0.9)[0] <= limits).mean(axis=1)

    outermost = np.argsort(np.linalg.norm(Q, axis=1))[-100:]
    assert recalls(10)[outermost].mean() >= 0.9
    assert recalls(400).mean() >= 0.9
    index.remove(np.flatnonzero(random.random(len(X)) < 0.9))
    assert recalls(10).mean() >= 0.9


def test_the_index_chooses_its_code_length_unless_it_is_given():
    random = np.random.default_rng(0)
    plane = random.normal(size=(5000, 2)) @ random.normal(size=(2, 200))
    noise = random.normal(size=(5000, 200))
    for rows, n_bits, expected in ((plane, None, 64), (noise, None, 256), (plane, 80, 80)):
        index = pickle.loads(pickle.dumps(VectorIndex(n_bits, random_state=0)))
        index.add(rows)
        assert index.n_bits == expected


def test_new_queries_among_rows_that_all_have_near_copies(cells_always):
    random = np.random.default_rng(0)
    items = random.normal(size=(8400, 24))
    rows = items[400:].repeat(11, axis=0)
    rows += 0.1 * random.normal(size=rows.shape)
    index = VectorIndex(64, random_state=0)
    index.add(rows)
    limits = index.search(items[:400], recall=1)[0][:, -1:]
    for wanted in (0.9, 0.99):
        assert (index.search(items[:400], recall=wanted)[0] <= limits).mean() >= wanted - 0.01


def test_a_cliff_between_two_rungs_is_not_taken_for_a_slope():
    misses = np.array([0.16, 0.13, 0.11, 0.08, 0.04, 0.03, 0])
    settings, costs = np.arange(1.0, 9), np.full(7, 0.1)
    cliff = calibration.Calibration(1000, np.inf, settings, settings, misses, costs, costs)
    assert cliff.effort(0.99) == pytest.approx(cliff.nominal(calibration._RUNGS[6], 0.35))


@settings(max_examples=5)
@given(
    st.sampled_from(list(SHAPES)),
    st.sampled_from(METRICS),
    st.sampled_from([1e-20, 1, 1e20]),
    st.sampled_from(["as made", "sorted", "far first"]),
    st.sampled_from([1, 3, 40]),
    seeds,
)
def test_any_awkward_history_keeps_the_promise(kernel, shape, metric, unit, order, n_adds, seed):
    X, Q = (unit * A for A in rows_and_queries(shape, 9000, seed))
    keys = {"as made": np.arange(len(X)), "sorted": X[:, -1], "far first": -np.abs(X).max(axis=1)}
    X = X[np.argsort(keys[order])]
    index = VectorIndex(48, metric, random_state=seed)
    for part in np.array_split(X, n_adds):
        index.add(part)
    check_promise(index, X, Q)


X, Q = rows_and_queries("embeddings", 12_000, 1)


@pytest.fixture(scope="module", params=METRICS)
def index(request):
    index = VectorIndex(100, request.param, random_state=0)
    index.add(X[:-20])
    index.add(X[-20:])  # Too few to be put in cells.
    return index


@pytest.mark.parametrize("gives_up", [True, False])
def test_queries_unlike_the_rows(index, gives_up, request):
    if not gives_up:
        request.getfixturevalue("cells_always")
        index = pickle.loads(pickle.dumps(index))
    strangers = np.random.default_rng(0).normal(size=(300, 96))
    for queries in (strangers, 100 * strangers, Q + 30):
        matrix = true_distances(queries, X, index.metric)
        assert recall_of(index.search(queries)[1], matrix, index.metric) >= 0.98


def test_the_codes_in_cells_estimate_distances(kernel, index):
    matrix = true_distances(Q, X, index.metric)
    estimates, ids = index.search(Q, rerank=0)
    assert 0.5 < recall_of(ids, matrix, index.metric) < 0.95
    assert np.median(np.abs(estimates / np.take_along_axis(matrix, ids, 1) - 1)) < 0.1
    shallow, deep = (recall_of(index.search(Q, 10, d)[1], matrix, index.metric) for d in (10, 200))
    assert shallow < 0.98 < deep
    assert_allclose(index.search(Q[:9], rerank=len(X) - 1)[0], np.sort(matrix[:9])[:, :10], 1e-9)
    assert_allclose(index.search(Q, recall=1)[0], np.sort(matrix)[:, :10], 1e-9)


def test_no_result_depends_on_the_batch_or_the_threads(kernel, index):
    rows, queries = index._contents.searchable(), index._queries(Q)
    effort = index._codes.calibration.nominal(0.1, 2)

    def search(some, n_threads):
        return _core.nearest_in_cells(rows, some, index.metric, 7, effort, None, n_threads)[:2]

    together = np.array(search(queries, 3))
    for some in (slice(0, 1), slice(5, 7), slice(100, 161), slice(None)):
        assert_array_equal(search(queries[some], 1), together[:, some])


def test_hard_queries_that_outgrow_their_batch_get_the_same_results():
    index = VectorIndex(16, random_state=0)
    index.add(X[:, :8])
    rows, queries = index._contents.searchable(), np.tile(index._queries(Q[:, :8]), (20, 1))
    effort = index._codes.calibration.nominal(0.1, 1e9)._replace(breadth=30, strange=-1)

    def search(some):  # Every cell is scanned, with a pool that has grown several times.
        return _core.nearest_in_cells(rows, some, "euclidean", 3, effort, None, 1)[1]

    assert_array_equal(search(queries), np.tile(search(queries[:400]), (20, 1)))


@pytest.mark.parametrize("hasher", [ITQ(32), ITQ(32).fit(X[:500]), LFH(32)], ids=repr)
def test_any_hasher_keeps_the_promise(hasher, cells_always):
    index = VectorIndex(hasher=hasher, random_state=0).fit(X[:900], X[:900, :4].argmax(axis=1))
    index.add(X[:6000])
    assert recall_of(index.search(Q)[1], cdist(Q, X[:6000]), "euclidean") >= 0.98
    assert recall_of(index.search(Q, rerank=0)[1], cdist(Q, X[:6000]), "euclidean") > 0.05
