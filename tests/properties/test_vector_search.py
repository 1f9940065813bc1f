import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from hashldl import _core
from reference import search as reference
from strategies import bit_matrices, seeds


def store_of(bits, bias_bytes):
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8)))
    records = np.hstack([padded, np.unpackbits(bias_bytes[:, None], axis=1, bitorder="little")])
    store = _core.Contents().with_codes(records.shape[1], by_bytes=True)
    for part in np.array_split(reference.pack(records), 3):
        store = store.added(part, None, 1)[0]
    return store


@given(
    bit_matrices(),
    st.sampled_from([1, 10, 100, 600]),
    st.sampled_from([(1, 3), (1, 80), (0.3, 80), (0.01, 3)]),
    st.sampled_from([0, 1, 3]),
    seeds,
)
def test_weighted_scan(kernel, matrices, k, filtering, unevenness, seed):
    (bits, _), (share, n_queries), random = matrices, filtering, np.random.default_rng(seed)
    bias_bytes = random.integers(256, size=len(bits), dtype=np.uint8) // random.choice([1, 255])
    bias_bytes, levels = (
        bias_bytes.astype(np.uint8),
        np.sort(random.standard_normal(256, np.float32)),
    )
    weights = random.standard_normal((n_queries, bits.shape[1]))
    weights = (weights * np.exp(unevenness * random.standard_normal(bits.shape[1]))).astype("f4")
    allowed = np.flatnonzero(random.random(len(bits)) < share)
    store = store_of(bits, bias_bytes)
    allow = None if share == 1 else allowed

    def search(k, allow):
        return _core.best_scores(store.searchable(allow), (weights, levels, levels[200]), k, 2)

    # The scores are the definition's, up to the rounding of weights to a 249th of a group's load.
    scores, rows = search(len(bits), None)
    matrix = np.empty_like(scores)
    np.put_along_axis(matrix, rows, scores, axis=1)
    groups = np.add.reduceat(np.abs(weights), np.arange(0, bits.shape[1], 12), axis=1)
    error = np.abs(matrix - (weights @ (2.0 * bits.T - 1) + levels[bias_bytes])).max(axis=1)
    assert (error <= 1e-5 + 2 * np.sqrt(bits.shape[1]) * groups.max(axis=1) / 249).all()

    # Selection among those scores is exact.
    expected_scores, expected_rows = reference.top_k(matrix[:, allowed], k)
    assert_array_equal(search(k, allow), (expected_scores, allowed[expected_rows]))


@given(bit_matrices(), seeds)
def test_every_kernel_scores_alike(kernel, matrices, seed):
    bits, random = matrices[0], np.random.default_rng(seed)
    store = store_of(bits, random.integers(256, size=len(bits), dtype=np.uint8))
    weights = random.standard_cauchy((2, bits.shape[1])).astype(np.float32)
    levels = np.sort(random.standard_normal(256, np.float32))
    arguments = store.searchable(), (weights, levels, levels[200]), 50, 1
    found = _core.best_scores(*arguments)
    _core.set_simd_level("portable")
    expected = _core.best_scores(*arguments)
    _core.set_simd_level(kernel)
    assert_array_equal(found, expected)


@given(st.integers(1, 10), st.integers(1, 12), st.integers(1, 70), seeds)
def test_signs_are_nearly_always_the_best_of_all(kernel, n_bits, n_features, n_rows, seed):
    random = np.random.default_rng(seed)
    W, X = (
        random.standard_normal((n_bits, n_features)),
        random.standard_normal((n_rows, n_features)),
    )
    values = _core.SignSearch((W @ W.T).astype("f4")).best_signs((X @ W.T).astype("f4"), 16, 250, 2)
    every = 2.0 * (np.arange(2**n_bits)[:, None] >> np.arange(n_bits) & 1) - 1
    least = np.square(X[:, None] - every @ W).sum(axis=2).min(axis=1)
    errors = np.square(X - np.sign(values) @ W).sum(axis=1)
    assert np.sum(errors - least) <= 0.02 * np.sum(least + n_features)


@given(st.sampled_from([17, 48, 49, 130]), seeds)
def test_search_improves_on_annealing_and_ignores_other_rows(kernel, n_bits, seed):
    random = np.random.default_rng(seed)
    W, X = random.standard_normal((n_bits, 40)) / np.sqrt(n_bits), random.standard_normal((40, 40))
    targets, search = (X @ W.T).astype("f4"), _core.SignSearch((W @ W.T).astype("f4"))
    brief, long = (search.best_signs(targets, 8, n_steps, 1) for n_steps in (0, 200))
    brief_errors, errors = (np.square(X - np.sign(v) @ W).sum(axis=1) for v in (brief, long))
    assert (errors <= brief_errors + 1e-4).all()
    assert errors.sum() < brief_errors.sum()
    for some in (slice(33, 40), slice(7, 8), slice(20, 23)):
        assert_array_equal(search.best_signs(targets[some], 8, 200, 1), long[some])
