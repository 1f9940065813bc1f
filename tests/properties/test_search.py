import pickle

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hashldl import HammingIndex, _core
from hashldl.ldl.averaging import CodeAverager
from reference import search as reference
from samples import random_bits
from strategies import bit_matrices, code_lengths, seeds

metrics = st.sampled_from(["hamming", "jaccard"])
neighbour_counts = st.sampled_from([1, 2, 10, 17, 100, 600, 10_000])


def index_of(bits, metric):
    index = HammingIndex(bits.shape[1], metric)
    index.add(reference.pack(bits))
    return index


@given(bit_matrices(), metrics, neighbour_counts)
def test_top_k(kernel, matrices, metric, k):
    base, queries = matrices
    found = index_of(base, metric).search(reference.pack(queries), k)
    expected = reference.top_k(reference.distances(queries, base, metric), k)
    assert_array_equal(found[0], expected[0], strict=True)
    assert_array_equal(found[1], expected[1])


@given(metrics, st.sampled_from([1, 3, 70]), st.sampled_from([1, 10, 600]), seeds)
@settings(max_examples=8)
def test_threads_share_out_rows_or_queries(kernel, metric, n_queries, k, seed):
    """A thread starts for each 0.1 ms of work, and these searches are worth several."""
    distinct, queries = random_bits(1000, 200, seed), random_bits(n_queries, 200, seed + 1)
    order = np.random.default_rng(seed).integers(1000, size=2_000_000 // (3 + n_queries))
    index = HammingIndex(200, metric)
    index.add(reference.pack(distinct)[order])
    expected = reference.top_k(reference.distances(queries, distinct, metric)[:, order], k)
    assert_array_equal(index.search(reference.pack(queries), k, n_jobs=5), expected)


@given(bit_matrices(max_queries=300), metrics, st.sampled_from([0, 0.003, 0.1, 0.5, 1]), seeds)
def test_filtered_top_k(kernel, matrices, metric, share, seed):
    base, queries = matrices
    allowed = np.flatnonzero(np.random.default_rng(seed).random(len(base)) < share)
    found = index_of(base, metric).search(reference.pack(queries), 20, allow=allowed[::-1])
    distances, rows = reference.top_k(reference.distances(queries, base[allowed], metric), 20)
    assert_array_equal(found[0], distances)
    assert_array_equal(found[1], allowed[rows])


@given(bit_matrices(), metrics, st.floats(0, 1), st.none() | neighbour_counts)
def test_radius_includes_its_boundary(kernel, matrices, metric, quantile, cap):
    base, queries = matrices
    matrix = reference.distances(queries, base, metric)
    radius = np.quantile(matrix, quantile, method="nearest")
    found = index_of(base, metric).radius_search(reference.pack(queries), radius, cap)
    for distances, ids, all_distances, rows in zip(
        *found, *reference.top_k(matrix, cap), strict=True
    ):
        assert_array_equal(distances, all_distances[all_distances <= radius])
        assert_array_equal(ids, rows[all_distances <= radius])


@given(bit_matrices(), neighbour_counts)
def test_averaging_shares_weight_among_ties(kernel, matrices, k):
    base, queries = matrices
    D = np.random.default_rng(0).dirichlet(np.ones(3), len(base))
    averager = CodeAverager(base.shape[1], reference.pack(base), D)
    weights = reference.neighbour_weights(reference.distances(queries, base), k)
    assert_allclose(averager.average(reference.pack(queries), k, 1), weights @ D)
    variances = averager.deviation(reference.pack(queries), k, 1) ** 2
    assert_allclose(variances, weights @ D**2 - (weights @ D) ** 2, atol=1e-12)


@given(bit_matrices().filter(lambda matrices: len(matrices[0]) > 1), seeds)
def test_averaging_can_leave_out_each_querys_own_row(kernel, matrices, seed):
    base, queries = matrices
    random = np.random.default_rng(seed)
    D, own = random.dirichlet(np.ones(3), len(base)), random.integers(len(base), size=len(queries))
    matrix = reference.distances(queries, base)
    matrix[np.arange(len(queries)), own] = 10**6
    ks = sorted(min(k, len(base) - 1) for k in (1, 5, 50))
    averager = CodeAverager(base.shape[1], reference.pack(base), D)
    expected = [reference.neighbour_weights(matrix, k) @ D for k in ks]
    assert_allclose(
        averager.average_others(reference.pack(queries), own, ks, 1), expected, atol=1e-9
    )


@settings(max_examples=8)
@given(st.sampled_from([24, 70, 256]), st.sampled_from([1, 2, 5]), neighbour_counts, seeds)
def test_boxes_change_no_average(kernel, n_bits, n_dimensions, k, seed):
    random = np.random.default_rng(seed)
    points = random.normal(size=(6600, n_dimensions + 1)) ** np.append(np.ones(n_dimensions), 0)
    bits = points @ random.normal(size=(n_dimensions + 1, n_bits)) > 0
    bits ^= random.random(bits.shape) < 0.002
    bits[:, :12] = random.random((len(bits), 12)) < 0.5  # So that many codes are distinct.
    codes, D = reference.pack(bits), random.dirichlet(np.ones(3), len(bits))
    queries, averager = codes[-100:], CodeAverager(n_bits, codes[:6300], D[:6300])
    averager = averager.added(codes[6300:6400], D[6300:6400], np.ones(100))
    boxes = _core.BoxedCodes(averager._distinct)
    averager = averager.added(codes[6400:6500], D[6400:6500], np.ones(100))
    scanned = averager.average(queries, k, 1)
    averager._boxes = boxes
    assert_array_equal(averager.average(queries, k, 2), scanned)
    weights = reference.neighbour_weights(reference.distances(bits[-100:], bits[:6500]), k)
    assert_allclose(scanned, weights @ D[:6500])


def test_boxes_are_made_for_many_queries_and_kept_where_they_are_narrow():
    random = np.random.default_rng(0)
    for n_dimensions, is_kept in ((3, True), (200, False)):
        bits = random.normal(size=(20_000, n_dimensions)) @ random.normal(size=(n_dimensions, 256))
        codes = reference.pack(bits > random.normal(size=256))
        averager = CodeAverager(256, codes, np.ones((len(codes), 1)))
        averager.average(codes[:10], 20, 1)
        assert averager._boxes is None
        averager.average(codes[:600], 20, 1)
        assert (averager._boxes is not None) == is_kept


steps = st.tuples(
    st.sampled_from(["add", "add with ids", "remove", "pickle"]),
    st.sampled_from([0, 1, 3, 40, 511, 512, 1300]),
)


@given(code_lengths, st.lists(steps, min_size=1, max_size=10), seeds)
def test_any_history_of_changes_matches_a_dict(kernel, n_bits, history, seed):
    random = np.random.default_rng(seed)
    index, model, next_id = HammingIndex(n_bits), {}, 0
    queries = random_bits(3, n_bits, seed)
    for action, count in history:
        if action == "pickle":
            index = pickle.loads(pickle.dumps(index))
        elif action == "remove":
            removed = random.permutation(list(model)).astype(np.int64)[:count]
            index.remove(removed)
            for id in removed:
                del model[id]
        else:
            ids = next_id + np.arange(count)
            if action == "add with ids":
                ids = random.permutation(np.setdiff1d(np.arange(-9000, 9000), list(model)))[:count]
            bits = random.random((count, n_bits)) < 0.5
            given_ids = ids if action == "add with ids" else None
            assert_array_equal(index.add(reference.pack(bits), given_ids), ids)
            model.update(zip(ids.tolist(), bits, strict=True))
            next_id = max(next_id, ids.max(initial=-1) + 1)

        ids = np.array(list(model), np.int64)
        base = np.array(list(model.values()), bool).reshape(-1, n_bits)
        assert len(index) == len(model)
        assert_array_equal(index.ids, ids)
        assert_array_equal(index.get(ids), reference.pack(base))
        assert_array_equal(index.get(ids[::-97]), reference.pack(base[::-97]))
        distances, rows = reference.top_k(reference.distances(queries, base), 30)
        assert_array_equal(index.search(reference.pack(queries), 30), (distances, ids[rows]))
