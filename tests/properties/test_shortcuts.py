"""Searches through the tables, and through the order by bit count, against brute force."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hashldl import HammingIndex, _core, codes


def skewed_codes(count, n_bits, seed):
    """Small clusters and one crowd, with bits that are constant, rare or copies of others."""
    random = np.random.default_rng(seed)
    bits = random.integers(2, size=(count // 3, n_bits), dtype=bool)
    bits = bits[random.integers(len(bits), size=count)]
    bits[:, :2], bits[:, 2:5] = False, bits[:, 5:6]
    bits[:, 6] &= bits[:, 7]
    bits[::10] = bits[0]
    for _ in range(3):
        bits[np.arange(count), random.integers(n_bits, size=count)] ^= random.random(count) < 0.6
    return codes.pack(bits)


def built(index):
    return _core.shortcut_rows(index._searchable(None))[index.metric == "jaccard"]


def search_until_built(index, search):
    for _ in range(200):
        search()
        if built(index) >= len(index):
            return
    pytest.fail("no shortcut was built")


def check(index, queries, radius, allow=None):
    ids = index.ids if allow is None else index.ids[np.isin(index.ids, allow)]
    base = index.get(ids)
    found = index.radius_search(queries, radius, allow=allow, n_jobs=3)
    capped = index.radius_search(queries, radius, 2, allow=allow)
    nearest = index.search(queries, 3, allow=allow)
    for i, query in enumerate(queries):
        distances = np.bitwise_count(base ^ query).sum(axis=1)
        if index.metric == "jaccard":
            distances = distances / np.maximum(np.bitwise_count(base | query).sum(axis=1), 1)
        near = np.flatnonzero(distances <= max(radius, np.partition(distances, 2)[2]))
        near = near[np.argsort(distances[near], kind="stable")]
        within = near[distances[near] <= radius]
        assert_array_equal(found[1][i], ids[within])
        assert np.allclose(found[0][i], distances[within], rtol=0, atol=1e-15)
        assert_array_equal(capped[1][i], ids[within[:2]])
        assert_array_equal(nearest[1][i], ids[near[:3]])
        assert_array_equal(index.radius_search(query[None], radius, allow=allow)[1][0], ids[within])


def check_through_changes(index, base, queries, radius):
    index.add(base[:-2000])
    index.radius_search(queries[:1], radius)
    assert built(index) == 0
    many = np.tile(queries, (100, 1))
    search_until_built(index, lambda: index.radius_search(many, radius, 1))
    check(index, queries, radius)
    index.add(base[-2000:])
    index.remove(np.arange(1, len(base), 40))
    assert built(index) == len(base) - 2000
    check(index, queries, radius)
    check(index, queries[:4], radius, allow=np.flatnonzero(np.arange(len(base)) % 4))
    index.remove(np.arange(2, len(base), 8))  # So many that the rows are numbered anew.
    assert built(index) == 0
    check(index, queries[:4], radius)


@pytest.mark.parametrize(("n_bits", "radius"), [(30, 1), (64, 5), (130, 9), (600, 20)])
def test_tables(kernel, n_bits, radius):
    base = skewed_codes(60_001, n_bits, 0)
    queries = np.vstack([base[-9:], base[:4], skewed_codes(3, n_bits, 1)])
    check_through_changes(HammingIndex(n_bits), base, queries, radius)


def test_order_by_bit_count(kernel):
    random = np.random.default_rng(0)
    bits = random.random((30_001, 200), np.float32) < random.random((30_001, 1)) ** 2
    bits[-1000:] = bits[:1000] ^ (random.random((1000, 200)) < 0.01)
    base = codes.pack(bits)
    check_through_changes(HammingIndex(200, "jaccard"), base, base[:16], 0.25)


@pytest.fixture
def random_index():
    index = HammingIndex(64)
    index.add(np.random.default_rng(0).integers(0, 2**64, (200_000, 1), np.uint64))
    return index


def test_top_k_builds_tables_only_if_its_neighbours_are_near(kernel, random_index):
    queries = random_index.get(range(5000)) ^ np.uint64(1)
    random_index.search(queries, 2)
    assert built(random_index) == 0
    distances, ids = random_index.search(queries, 1)
    assert built(random_index) == len(random_index)
    assert_array_equal([distances[:, 0], ids[:, 0]], [np.ones(5000), range(5000)])


def test_tables_are_rebuilt_for_a_long_tail(random_index):
    queries = random_index.get(range(5000))
    random_index.radius_search(queries, 2)
    random_index.add(~random_index.get(range(100_000)))
    assert built(random_index) == 200_000
    search_until_built(random_index, lambda: random_index.radius_search(queries, 2))


def test_two_futures_of_one_index_keep_their_own_tables(random_index):
    parent, queries = random_index._contents, ~random_index.get(range(10_000))
    for added in (queries[:5000], queries[5000:]):
        rows = parent.added(added, None, 1)[0].searchable()
        ids = _core.codes_within(rows, added, False, 0, 9, 10**6, 1)[1]
        assert_array_equal(np.concatenate(ids), range(200_000, 205_000))
    ids = _core.codes_within(parent.searchable(), queries, False, 0, 9, 10**6, 1)[1]
    assert sum(map(len, ids)) == 0


def test_searches_build_tables_while_rows_are_added(random_index):
    queries = random_index.get(range(300))

    def search():
        for _ in range(30):
            ids = random_index.radius_search(queries, 3)[1]
            assert_array_equal(np.concatenate(ids), range(300))

    with ThreadPoolExecutor(3) as pool:
        searches = [pool.submit(search) for _ in range(3)]
        for seed in range(1, 30):
            random_index.add(np.random.default_rng(seed).integers(0, 2**64, (300, 1), np.uint64))
        for future in searches:
            future.result()
    assert built(random_index) >= 200_000


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_uses_the_tables(random_index):
    queries = random_index.get(range(5000))
    random_index.radius_search(queries, 2)
    if (child := os.fork()) == 0:
        is_right = False
        try:
            ids = np.concatenate(random_index.radius_search(queries, 2, n_jobs=2)[1])
            is_right = built(random_index) > 0 and np.array_equal(ids, range(5000))
        finally:
            os._exit(not is_right)
    assert os.waitpid(child, 0)[1] == 0
