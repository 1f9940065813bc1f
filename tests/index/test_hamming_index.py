import copy

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hashldl
from hashldl import HammingIndex, codes
from reference import search as reference
from samples import LAYOUTS, random_bits


def index_of(bits, ids=None, metric="hamming"):
    index = HammingIndex(bits.shape[1], metric)
    index.add(codes.pack(bits), ids)
    return index


@pytest.mark.parametrize("n_bits", [1, 7, 9, 63, 65, 160, 257, 43_690, 43_691, 65_536])
@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
def test_extreme_codes_and_stray_padding(kernel, n_bits, metric):
    bits = np.array([np.zeros(n_bits), np.ones(n_bits), np.arange(n_bits) % 2], bool)
    with_stray_padding = ~codes.pack(~bits)
    index = HammingIndex(n_bits, metric)
    index.add(with_stray_padding)
    expected = reference.top_k(reference.distances(bits, bits, metric), 3)
    assert_array_equal(index.search(with_stray_padding, 3), expected)
    assert expected[0][0].max() == (n_bits if metric == "hamming" else 1)
    assert_array_equal(index.get([0, 1, 2]), codes.pack(bits))


def test_ties_go_to_the_earliest(kernel):
    index, query = index_of(np.ones((100, 64))), codes.pack(np.ones(64))
    assert index.search(query, 3)[1].tolist() == [[0, 1, 2]]
    assert index.search(query, 3, allow=range(1, 100, 2))[1].tolist() == [[1, 3, 5]]


def test_a_short_list_is_a_prefix_of_a_long_one():
    index, queries = index_of(random_bits(5000, 9)), codes.pack(random_bits(20, 9, 1))
    assert_array_equal(index.search(queries, 10)[1], index.search(queries, 50)[1][:, :10])


def test_results_narrow_instead_of_filling():
    query, none = codes.pack(random_bits(2, 70)), np.empty((0, 2), np.uint64)
    assert HammingIndex(70).search(query, 5)[1].shape == (2, 0)
    assert [len(ids) for ids in HammingIndex(70).radius_search(query, 70)[1]] == [0, 0]
    index = index_of(random_bits(3, 70))
    assert index.search(query, 10**30)[1].shape == (2, 3)
    assert index.search(query, 5, allow=[])[1].shape == (2, 0)
    assert index.search(query, 5, allow={2, 99, -1})[1].tolist() == [[2], [2]]
    assert index.search(none, 2)[0].shape == (0, 2)
    assert index.radius_search(none, 3) == ([], [])


@pytest.mark.parametrize("n_jobs", [1, 2, 3])
@pytest.mark.parametrize("n_queries", [3, 4, 5, 31, 33, 255, 256, 257, 513])
def test_a_batch_equals_one_query_at_a_time(n_queries, n_jobs):
    index, queries = index_of(random_bits(40_000, 32)), codes.pack(random_bits(n_queries, 32, 1))
    singly = [index.search(query, 3, n_jobs=1) for query in queries]
    assert_array_equal(index.search(queries, 3, n_jobs=n_jobs), np.concatenate(singly, axis=1))


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("share", [1, 0.4])
def test_splitting_the_base_among_threads_changes_nothing(kernel, metric, share):
    base, queries = random_bits(300_000, 20), random_bits(200, 20, 1)
    index, allowed = (
        index_of(base, metric=metric),
        np.flatnonzero(random_bits(1, len(base), 2, share)),
    )
    distances, rows = reference.top_k(reference.distances(queries[:3], base[allowed], metric), 5)
    found = index.search(codes.pack(queries), 5, allow=allowed, n_jobs=4)
    assert_array_equal(np.array(found)[:, :3], (distances, allowed[rows]))


@pytest.mark.parametrize("position", [0, 50_000, 100_000])
def test_one_code_among_many_copies(kernel, position):
    bits = np.zeros((100_001, 64), bool)
    bits[position, :5] = True
    distances, ids = index_of(bits).search(codes.pack(bits[position]), 3)
    assert distances.tolist() == [[0, 5, 5]]
    assert ids.tolist() == [[position, *[i for i in range(3) if i != position][:2]]]


@pytest.mark.parametrize("metric", ["hamming", "jaccard"])
@pytest.mark.parametrize("k", [20, 300])
def test_neighbours_that_sit_together_mislead_no_search(kernel, metric, k):
    # Each block has a tight cluster smaller than k, so some fall in any sample of the blocks.
    base = random_bits(40 * 512, 96).reshape(40, 512, 96)
    queries = base[:, 0].copy()
    base[:, : k - 3] = queries[:, None] ^ random_bits(k - 3, 96, 1, 0.05)
    base = base.reshape(-1, 96)
    expected = reference.top_k(reference.distances(queries, base, metric), k)
    assert_array_equal(index_of(base, metric=metric).search(codes.pack(queries), k), expected)


def test_a_base_sorted_from_far_to_near(kernel):
    bits = random_bits(30_000, 128)
    bits, query = bits[np.argsort(-bits.sum(axis=1))], np.zeros((1, 128), bool)
    expected = reference.top_k(reference.distances(query, bits), 100)
    assert_array_equal(index_of(bits).search(codes.pack(query), 100), expected)


@pytest.mark.parametrize("mmap", [False, True])
def test_ids_survive_removal_and_saving(tmp_path, mmap):
    packed = codes.pack(random_bits(4, 128))
    index = HammingIndex(128)
    index.add(packed[:3], [5, 6, 2**40])
    index.remove(6)
    index.add(packed[3], [9])
    index.save(tmp_path / "index")
    loaded = hashldl.load(tmp_path / "index", mmap=mmap)
    assert loaded.search(packed[[0, 2, 3]], 1)[1].ravel().tolist() == [5, 2**40, 9]
    assert 6 not in loaded.search(packed, 10)[1]
    assert (5 in loaded, 6 in loaded) == (True, False)


@pytest.mark.parametrize("removed", [0, 2])
def test_automatic_ids_are_never_reissued(tmp_path, removed):
    index = index_of(random_bits(3, 64))
    index.remove([removed])
    index.save(tmp_path / "index")
    assert hashldl.load(tmp_path / "index").add(codes.pack(random_bits(1, 64))).tolist() == [3]


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (lambda index, two: index.add(two, [7, 7]), ValueError, "id 7 is given more than once"),
        (lambda index, two: index.add(two, [9, 1]), ValueError, "id 1 is already"),
        (lambda index, two: index.add(two, [9]), ValueError, "2 rows to add, but 1 ids"),
        (lambda index, two: index.add(two, [8.5, 9]), ValueError, "64-bit integers"),
        (lambda index, two: index.add(two, np.uint64([9, 2**63])), ValueError, "fit in int64"),
        (lambda index, two: index.add(two.view(np.uint8)), ValueError, "from_bytes"),
        (lambda index, two: index.add(np.full((2, 1), np.nan)), ValueError, "uint64"),
        (lambda index, two: index.add(two.T), ValueError, r"shape \(rows, 1\)"),
        (lambda index, two: index.remove([0, 44]), KeyError, "id 44"),
        (lambda index, two: index.get([-1]), KeyError, "id -1"),
        (lambda index, two: index.search(two, 0), ValueError, "k must be at least 1"),
        (lambda index, two: index.search(two, 2.0), TypeError, "k must be an integer"),
        (lambda index, two: index.search(two, allow=[True] * 77), ValueError, "a mask for allow"),
        (lambda index, two: index.remove([True, False]), ValueError, "boolean mask"),
        (lambda index, two: index.search(two, n_jobs=0), ValueError, "n_jobs"),
        (lambda index, two: index.radius_search(two, np.nan), ValueError, "radius"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(change, error, message):
    bits = random_bits(3, 64)
    index = index_of(bits)
    with pytest.raises(error, match=message):
        change(index, codes.pack(bits[:2]))
    assert_array_equal(index.get(index.ids), codes.pack(bits))
    assert index.add(codes.pack(bits[0])).tolist() == [3]


def test_automatic_ids_do_not_wrap_around():
    index = index_of(random_bits(1, 8), [2**63 - 1])
    with pytest.raises(ValueError, match="int64 limit"):
        index.add(codes.pack(random_bits(1, 8)))


def test_an_outsized_result_is_refused():
    many = np.zeros((100_000, 1), np.uint64)
    index = HammingIndex(64)
    index.add(many)
    with pytest.raises(ValueError, match="over 1,000,000,000 results"):
        index.search(many, 100_000)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_of_codes(layout, tmp_path):
    bits = random_bits(600, 130)
    packed, index = codes.pack(bits), HammingIndex(130)
    unusual = LAYOUTS[layout](packed, tmp_path)
    index.add(unusual)
    assert_array_equal(index.search(unusual, 3), index_of(bits).search(packed, 3))


def test_the_index_shares_no_memory_with_its_callers_or_copies():
    packed, ids = codes.pack(random_bits(20_000, 64)), np.arange(20_000) * 3
    original, index = packed.copy(), HammingIndex(64)
    for start in range(0, 20_000, 500):  # Small adds leave spare room that a copy might also use.
        index.add(packed[start : start + 500], ids[start : start + 500])
    twin = copy.copy(index)
    new_ids = index.add(original[:600])
    twin.add(~original[:600], np.arange(-600, 0))
    packed[:], ids[:], index.ids[:] = 0, 0, 0
    assert_array_equal(index.get(np.arange(20_000) * 3), original)
    assert_array_equal(index.get(new_ids), original[:600])
    assert_array_equal(twin.get(np.arange(-600, 0)), ~original[:600])
