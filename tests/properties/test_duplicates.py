import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from hashldl import HammingIndex, _core
from hashldl.index import duplicates, listing, sketches
from hashldl.index.duplicates import METHODS, close_pairs, group_rows
from reference import duplicates as reference
from reference import search as codes_reference
from strategies import seeds

VECTOR_METRICS = ["euclidean", "cosine", "inner_product"]


def clustered_bits(count, n_bits, n_centres, n_flips, seed, density=0.5):
    random = np.random.default_rng(seed)
    centres = random.random((n_centres, n_bits)) < density
    bits = centres[random.integers(n_centres, size=count)]
    for _ in range(n_flips):
        bits[np.arange(count), random.integers(n_bits, size=count)] ^= random.random(count) < 0.7
    return bits


def code_contents(codes, n_bits):
    return _core.Contents().with_codes(n_bits).added(codes, None, 1)[0]


def vector_contents(X):
    return _core.Contents().with_vectors(X.shape[1]).added(None, None, 1, X)[0]


def check_everything(contents, kept, matrix, metric, radius, n_threads, **options):
    """`matrix` has the distances among the `kept` rows."""
    rows = contents.searchable(kept)
    first, second, distances = close_pairs(rows, metric, radius, n_threads, **options)
    expected = reference.pairs(matrix, radius)
    assert_array_equal(first, kept[expected[0]], strict=True)
    assert_array_equal(second, kept[expected[1]])
    tolerance = 1e-12 * (metric in VECTOR_METRICS)
    assert_allclose(distances, expected[2], rtol=tolerance, atol=tolerance, strict=True)
    for method in METHODS:
        numbers, leaders, distances = group_rows(rows, metric, radius, method, n_threads, **options)
        places, own = reference.leaders(matrix, radius, method), np.arange(len(kept))
        assert_array_equal(numbers, kept)
        assert_array_equal(leaders, kept[places], err_msg=method)
        apart = np.where(places == own, 0, matrix[own, places])
        assert_allclose(distances, apart, rtol=tolerance, atol=tolerance)


@given(
    st.sampled_from(["hamming", "jaccard"]),
    st.sampled_from([0, 1, 2, 70, 513, 1200]),
    st.sampled_from([1, 9, 64, 65, 256, 700]),
    st.sampled_from([1, 4, 300]),
    st.sampled_from([0, 2, 6]),
    st.sampled_from([0, 0.001, 0.02, 0.2, 0.6, 1]),
    seeds,
)
@settings(max_examples=30)
def test_codes(kernel, metric, count, n_bits, n_centres, n_flips, quantile, seed):
    random = np.random.default_rng(seed)
    bits = clustered_bits(count, n_bits, n_centres, n_flips, seed, random.choice([0.05, 0.5]))
    kept = np.flatnonzero(random.random(count) < random.choice([0.7, 1]))
    matrix = codes_reference.distances(bits[kept], bits[kept], metric)
    radius = np.quantile(matrix, quantile, method="nearest") if len(kept) else 1
    contents = code_contents(codes_reference.pack(bits), n_bits)
    check_everything(contents, kept, matrix, metric, radius, 1 + seed % 3)


@given(
    st.sampled_from(VECTOR_METRICS),
    st.sampled_from([0, 1, 70, 600]),
    st.sampled_from([2, 5, 40]),
    st.sampled_from([1, 4, 300]),
    st.sampled_from(["float16", "float32", "float64"]),
    st.sampled_from([0.005, 0.05, 0.3, 0.9]),
    seeds,
)
@settings(max_examples=20)
def test_vectors(kernel, metric, count, n_features, n_centres, dtype, quantile, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_centres, n_features))[random.integers(n_centres, size=count)]
    X = X + random.normal(size=X.shape) * random.choice([0, 0.01, 0.3], (count, 1))
    X, kept = X.astype(dtype), np.flatnonzero(random.random(count) < 0.9)
    matrix = reference.vector_distances(X[kept], metric)
    radius = np.quantile(matrix, quantile) + 1e-9 if len(kept) else 1
    check_everything(vector_contents(X), kept, matrix, metric, radius, 1 + seed % 3)


def pairs_by_scan(codes, n_bits, radius):
    """A fresh index scans, for so few queries cannot repay its tables."""
    found = []
    for start in range(0, len(codes), 100):
        rows = code_contents(codes[start:], n_bits).searchable()
        hits = _core.codes_within(rows, codes[start : start + 100], False, radius, 10**9, 10**9, 1)
        found += [np.sort(later[later > i]) + start for i, later in enumerate(hits[1])]
    return np.repeat(np.arange(len(codes)), [len(later) for later in found]), np.concatenate(found)


@pytest.mark.parametrize(
    ("n_bits", "radius", "density"), [(64, 4, 0.5), (40, 2, 0.2), (64, 0, 0.5), (200, 7, 0.1)]
)
def test_enough_codes_to_be_divided(kernel, n_bits, radius, density):
    bits = clustered_bits(40_000, n_bits, 15_000, radius, 0, density)
    bits[::50] = clustered_bits(800, n_bits, 1, radius + 1, 1)
    bits[:, 5:9] = bits[:, :1]
    codes = codes_reference.pack(bits)
    rows = code_contents(codes, n_bits).searchable()
    first, second = pairs_by_scan(codes, n_bits, radius)
    for n_threads in (1, 3):
        assert_array_equal(close_pairs(rows, "hamming", radius, n_threads)[:2], (first, second))


@pytest.mark.parametrize(("n_bits", "radius"), [(64, 3), (200, 4)])
def test_groups_among_many_rows_and_a_crowd_follow_from_their_pairs(n_bits, radius):
    bits = clustered_bits(60_000, n_bits, 20_000, radius, 0)
    bits[::12] = clustered_bits(5000, n_bits, 1, radius // 2 + 1, 1)
    rows = code_contents(codes_reference.pack(bits), n_bits).searchable()
    first, second, _ = close_pairs(rows, "hamming", radius, 2)
    assert len(first) > 33 * len(bits)  # More than groups may hold.
    graph = csr_array((np.ones(len(first), bool), (first, second)), (len(bits), len(bits)))
    graph = graph + graph.T
    by_count = np.argsort(np.diff(graph.indptr), kind="stable")[::-1]
    for method, order in [("leader", range(len(bits))), ("butina", by_count)]:
        expected = np.full(len(bits), -1)
        for row in order:
            if expected[row] < 0:
                near = graph.indices[graph.indptr[row] : graph.indptr[row + 1]]
                expected[row] = expected[near[expected[near] < 0]] = row
        assert_array_equal(group_rows(rows, "hamming", radius, method, 3)[1], expected)
    labels = connected_components(graph, directed=False)[1]
    expected = np.unique(labels, return_index=True)[1][labels]
    assert_array_equal(group_rows(rows, "hamming", radius, "components", 3)[1], expected)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_sketches_lose_no_pair(kernel, metric, monkeypatch):
    random = np.random.default_rng(0)
    X = (random.normal(size=(9000, 96)) / np.arange(1, 97)).astype(np.float32)
    # These pairs differ only along a leading axis, so their sketches are as far apart as they are.
    X[:2000] = X[2000:4000] + np.eye(96)[0] * random.uniform(0.099, 0.101, (2000, 1))
    X += 1000 * (metric == "euclidean")
    contents, radius = vector_contents(X), 0.1 if metric == "euclidean" else 0.003
    assert sketches.sketch_rows(contents, np.arange(len(X)), metric, radius, 1) is not None
    found = close_pairs(contents.searchable(), metric, radius, 2)
    monkeypatch.setattr(duplicates, "sketch_rows", lambda *_: None)
    assert len(found[0]) > 500
    assert_array_equal(found, close_pairs(contents.searchable(), metric, radius, 2))


def test_no_sketches_where_they_rule_out_nothing():
    X = np.random.default_rng(0).normal(size=(9000, 64))
    assert sketches.sketch_rows(vector_contents(X), np.arange(len(X)), "euclidean", 8, 1) is None


@pytest.mark.parametrize("metric", VECTOR_METRICS)
@pytest.mark.parametrize("fewest", [1, 5000])
def test_a_search_that_misses_nothing_gives_the_exact_result(metric, fewest, monkeypatch):
    monkeypatch.setattr(duplicates, "FEWEST_TO_SEARCH", 1)
    monkeypatch.setattr(listing, "_FEWEST_FOR_MORE", fewest)
    random = np.random.default_rng(0)
    centres = random.normal(size=(400, 20))
    X = centres[np.minimum(random.zipf(1.2, 1500), random.integers(400, size=1500))]
    X = X + 0.05 * random.normal(size=X.shape) * (random.random((1500, 1)) < 0.8)
    kept, asked = np.arange(100, 1500), []

    def search(rows, queries, k):
        asked.append(len(queries))
        return _core.nearest_vectors(rows, queries, metric, k, 1)[:2]

    radius = {"euclidean": 0.3, "cosine": 0.003, "inner_product": -18}[metric]
    matrix = reference.vector_distances(X[kept], metric)
    monkeypatch.setattr(listing._Lister, "cheapest", lambda *_: search)
    searches = listing.Searches(0.99, None)
    check_everything(vector_contents(X), kept, matrix, metric, radius, 2, search=searches)
    assert asked


@pytest.mark.parametrize(("cost", "expected"), [(0.01, 0.8), (0.9, 0.3)])
def test_the_least_search_that_finds_the_pairs_is_used_unless_it_is_dear(
    cost, expected, monkeypatch
):
    monkeypatch.setattr(duplicates, "FEWEST_TO_SEARCH", 1000)
    X = np.tile(np.random.default_rng(0).normal(size=(1500, 8)), (2, 1))
    used = []

    def search_at(recall):
        def search(rows, queries, k):
            used.append(recall)
            distances, ids, _ = _core.nearest_vectors(rows, queries, "euclidean", k, 1)
            distances[::20] += recall < 0.8
            return distances, ids, np.full(len(queries), cost)

        return search

    rows, searches = vector_contents(X).searchable(), listing.Searches(0.99, search_at)
    first, second, _ = close_pairs(rows, "euclidean", 1e-6, 1, search=searches)
    assert_array_equal([first, second - 1500], [range(1500), range(1500)])
    assert used[-1] == expected


def test_copies_are_within_a_cosine_of_zero():
    X = np.random.default_rng(0).normal(size=(200, 30))
    rows = vector_contents(np.vstack([X, 3 * X])).searchable()
    first, second, distances = close_pairs(rows, "cosine", 0, 1)
    assert_array_equal([first, second - 200, distances], [range(200), range(200), [0] * 200])


@pytest.mark.parametrize(("n_centres", "radius"), [(3, 0.3), (40, 0.35), (200, 0.15)])
def test_butina_is_rdkits(n_centres, radius):
    butina = pytest.importorskip("rdkit.ML.Cluster.Butina")
    bits = clustered_bits(500, 128, n_centres, 5, 0, density=0.15)
    matrix = codes_reference.distances(bits, bits, "jaccard")
    expected = np.empty(len(bits), int)
    for cluster in butina.ClusterData(matrix, len(bits), radius, isDistData=True):
        expected[list(cluster)] = cluster[0]
    rows = code_contents(codes_reference.pack(bits), 128).searchable()
    assert_array_equal(group_rows(rows, "jaccard", radius, "butina", 2)[1], expected)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("n_flips", [0, 3])
def test_a_crowd_is_grouped_without_its_billions_of_pairs(method, n_flips):
    codes = codes_reference.pack(clustered_bits(100_000, 128, 1, n_flips, 0))
    rows = code_contents(codes, 128).searchable()
    leaders = group_rows(rows, "hamming", 12, method, 2)[1]
    assert set(leaders) == {len(codes) - 1 if method == "butina" else 0}


def test_too_many_pairs_are_refused(monkeypatch):
    rows = code_contents(np.zeros((1_000_000, 1), np.uint64), 64).searchable()
    with pytest.raises(ValueError, match="pairs within the radius"):
        close_pairs(rows, "hamming", 3, 2)
    rows = code_contents(np.zeros((100, 1), np.uint64), 64).searchable()
    monkeypatch.setattr(duplicates, "max_hits", lambda: 4950)
    assert len(close_pairs(rows, "hamming", 3, 2)[0]) == 4950
    monkeypatch.setattr(duplicates, "max_hits", lambda: 4949)
    with pytest.raises(ValueError, match="over 4,949 pairs"):
        close_pairs(rows, "hamming", 3, 2)


def test_progress_rises_and_can_stop_a_join():
    codes = np.random.default_rng(0).integers(0, 2**64, (2_000_000, 1), np.uint64)
    shares = []

    def progress(share):
        shares.append(share)
        if len(shares) == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        close_pairs(code_contents(codes, 64).searchable(), "jaccard", 0.2, 2, progress=progress)
    assert 0 < shares[0] < shares[1] < shares[2] < 1


@pytest.mark.parametrize("n_bits", [100, 65536])
def test_a_tanimoto_threshold_includes_its_boundary(kernel, n_bits):
    """Row i shares i of the query's 100 bits, and has no others."""
    bits = np.zeros((101, n_bits), bool)
    bits[:, :100] = np.arange(100) < np.arange(101)[:, None]
    codes = np.packbits(np.pad(bits, [(0, 0), (0, -n_bits % 64)]), 1, "little").view(np.uint64)
    index = HammingIndex(n_bits, "jaccard")
    index.add(codes)
    for percent in range(101):
        threshold = percent / 100
        for radius in (1 - threshold, (100 - percent) / 100):
            (distances,), (ids,) = index.radius_search(codes[-1:], radius)
            assert_array_equal(ids, range(100, percent - 1, -1))
            assert (distances <= radius).all()
            assert (1 - distances >= threshold).all()


def test_jaccard_tells_apart_the_closest_fractions(kernel):
    bits = np.ones((3, 65536), bool)
    bits[0, 0] = bits[1, :2] = False
    codes = np.packbits(bits, 1, "little").view(np.uint64)
    index = HammingIndex(65536, "jaccard")
    index.add(codes)
    distances, ids = index.search(codes[:1], 3)
    assert_array_equal(ids, [[0, 2, 1]])
    assert_allclose(distances, [[0, 1 / 65536, 1 / 65535]], rtol=1e-10)
