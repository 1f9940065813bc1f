from itertools import permutations

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from hashldl import codes, metrics
from samples import FEATURE_LAYOUTS, labelled_rows, random_bits


def test_precision_and_recall_on_ragged_lists():
    retrieved, relevant = [[1, 2, 3, 4], [9, 9], [], [5]], [[4, 2, 8], [9, 9, 2**40], [1], []]
    assert metrics.precision_at_k(retrieved, relevant, 3) == pytest.approx((1 + 1) / 3 / 4)
    assert metrics.recall_at_k(retrieved, relevant, 3) == pytest.approx((1 / 3 + 1 / 2 + 0) / 3)


@pytest.mark.parametrize(
    ("retrieved", "relevant", "message"),
    [
        ([[1]], [[1], [2]], "1 queries and relevant has 2"),
        ([[0.5]], [[1]], "integer ids"),
        ([[1]], [[True]], "integer ids"),
        ([1, 2], [1, 2], "for each query"),
        ([[1]], [[]], "no query has a relevant item"),
    ],
)
def test_recall_names_bad_input(retrieved, relevant, message):
    with pytest.raises(ValueError, match=message):
        metrics.recall_at_k(retrieved, relevant, 1)


def over_all_orders(distances, relevant, k, divisor):
    scores = []
    for order in map(list, permutations(range(len(distances)))):
        if (np.diff(distances[order]) >= 0).all():
            hits = relevant[order][:k]
            counts = {
                "relevant": relevant.sum(),
                "possible": min(k, relevant.sum()),
                "retrieved": hits.sum(),
            }
            precisions = hits.cumsum() / np.arange(1, len(hits) + 1)
            scores.append(precisions @ hits / max(1, counts[divisor]))
    return np.mean(scores)


@pytest.mark.parametrize("divisor", ["relevant", "possible", "retrieved"])
@given(st.lists(st.tuples(st.integers(0, 2), st.booleans()), max_size=5), st.integers(1, 7))
def test_average_precision_is_the_mean_over_all_orders_of_ties(divisor, items, k):
    distances, relevant = map(np.array, zip((1, True), *items, strict=True))
    assert metrics.average_precision(distances, relevant, k, divisor) == pytest.approx(
        over_all_orders(distances, relevant, k, divisor)
    )


def test_a_tie_of_two_gives_three_quarters_in_either_order():
    for relevant in ([True, False], [False, True]):
        assert metrics.average_precision([4, 4], relevant) == pytest.approx(0.75)


def test_a_cutoff_needs_its_divisor_named():
    with pytest.raises(ValueError, match="name the divisor"):
        metrics.average_precision([1, 2], [True, False], k=1)


@pytest.mark.parametrize("n_bits", [3, 64, 300])
@pytest.mark.parametrize("cutoff", [{}, {"k": 20, "divisor": "retrieved"}])
def test_map_by_ids_classes_and_label_matrices(n_bits, cutoff):
    base, queries = random_bits(200, n_bits), random_bits(12, n_bits, seed=1)
    distances = (queries[:, None] != base).sum(axis=2)
    packed = codes.pack(base), codes.pack(queries)
    classes = np.arange(200) % 5 + 1, np.arange(12) % 6  # No base row has class 0.
    tags = random_bits(200, 4, 2, 0.3), random_bits(12, 4, 3, 0.3)
    for labels, relevant in [
        (classes, classes[1][:, None] == classes[0]),
        (tags, tags[1] @ tags[0].T),
        ((scipy.sparse.csr_array(tags[0]), tags[1]), tags[1] @ tags[0].T),
    ]:
        expected = np.mean(
            [
                metrics.average_precision(*pair, **cutoff)
                for pair in zip(distances, relevant, strict=True)
                if pair[1].any()
            ]
        )
        ids = [np.flatnonzero(row) for row in relevant]
        assert metrics.mean_average_precision(*packed, ids, **cutoff) == pytest.approx(expected)
        assert metrics.mean_average_precision(*packed, labels=labels, **cutoff) == pytest.approx(
            expected
        )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "either relevant or labels"),
        ({"relevant": [[-1]]}, "not a row"),
        ({"relevant": [[0], [1]]}, "1 queries, but relevant has 2"),
        ({"labels": ([0], [0, 1, 1])}, "base labels, query labels"),
        ({"labels": ([0, 1, 1], ["1"])}, "numbers"),
        ({"labels": (np.eye(3), [0])}, "different shapes"),
    ],
)
def test_map_names_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        metrics.mean_average_precision(codes.pack(np.eye(3)), codes.pack([1, 0, 0]), **arguments)


@pytest.mark.parametrize("k", [1, 10, 2100, 6000])
@pytest.mark.parametrize("order", ["random", "far to near"])
def test_exact_neighbors_settle_ties_by_row(k, order):
    random = np.random.default_rng(0)
    base, queries = (
        random.integers(0, 6, (5000, 4)) + 10**9,
        random.integers(0, 3, (260, 4)) + 10**9,
    )
    if order != "random":
        base = base[np.argsort(-base.sum(axis=1))]
    expected = cdist(queries, base, "sqeuclidean").argsort(axis=1, kind="stable")[:, :k]
    assert np.array_equal(metrics.exact_neighbors(base, queries, k), expected)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_exact_neighbors_in_each_metric_and_any_units(metric, unit):
    base, queries = np.split(np.random.default_rng(0).normal(1, 1, (5020, 9)), [5000])
    scores = -queries @ base.T if metric == "inner_product" else cdist(queries, base, metric)
    found = metrics.exact_neighbors(base * unit, queries * unit, 7, metric)
    assert np.array_equal(found, scores.argsort(axis=1)[:, :7])


@pytest.mark.parametrize("spread", [1e-2, 1e-4])
def test_exact_neighbors_inside_clusters_too_tight_for_float32(spread):
    random = np.random.default_rng(0)
    rows = random.standard_normal((5, 16))[np.arange(8030) % 5] + spread * random.standard_normal(
        (8030, 16)
    )
    found = metrics.exact_neighbors(rows[30:], rows[:30], 5)
    assert np.array_equal(found, cdist(rows[:30], rows[30:]).argsort(axis=1)[:, :5])


@pytest.mark.parametrize("layout", FEATURE_LAYOUTS)
def test_exact_neighbors_in_any_layout(layout, tmp_path):
    X = labelled_rows()[0]
    given = FEATURE_LAYOUTS[layout](X, tmp_path)
    assert np.array_equal(
        metrics.exact_neighbors(given, given, 4), metrics.exact_neighbors(X, X, 4)
    )


def test_exact_neighbors_of_nothing_and_of_bad_rows():
    X = np.eye(3)
    assert metrics.exact_neighbors(X[:0], X, 2).shape == (3, 0)
    assert metrics.exact_neighbors(X, X[:0], 2).shape == (0, 2)
    with pytest.raises(ValueError, match="base has NaN in row 3"):
        metrics.exact_neighbors(np.vstack([X, [0, np.nan, 0]]), X, 1)
    with pytest.raises(ValueError, match="overflow"):
        metrics.exact_neighbors(np.vstack([X, [0, 1e300, 0]]), X, 1)
    with pytest.raises(ValueError, match="3 features, but queries have 2"):
        metrics.exact_neighbors(X, X[:, :2], 1)


@pytest.mark.parametrize("n_bits", [4, 65, 200])
def test_diagnostics_agree_with_numpy(n_bits):
    bits = random_bits(5000, n_bits, density=0.3)
    bits[:, 0], bits[:, 1], bits[100:200] = True, ~bits[:, 2], False
    bits[100:200, 0] = True
    packed = codes.pack(bits)
    packed[::2, -1] |= np.uint64(1 << 63)  # Stray padding.
    correlation = np.eye(n_bits)
    correlation[1:, 1:] = np.corrcoef(bits[:, 1:].T)
    np.testing.assert_allclose(metrics.bit_balance(packed, n_bits), bits.mean(axis=0))
    np.testing.assert_allclose(metrics.bit_correlation(packed, n_bits), correlation, atol=1e-12)
    assert metrics.describe_codes(packed, n_bits) == pytest.approx(
        {
            "n_codes": 5000,
            "n_distinct": len({row.tobytes() for row in bits}),
            "constant_bits": 1,
            "imbalance": np.abs(2 * bits.mean(axis=0) - 1).mean(),
            "correlation": np.abs(correlation[1:, 1:][np.triu_indices(n_bits - 1, 1)]).mean(),
        }
    )
