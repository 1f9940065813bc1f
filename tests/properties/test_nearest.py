"""Exact neighbours are those of a plain float64 search, whatever the screening rules out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from hashldl import KNeighborsLDL, metrics
from hashldl._base import matrices
from strategies import row_counts, seeds

SHAPES = {
    "plain": lambda X, random: X,
    "offset": lambda X, random: X + 1e4,
    "mixed units": lambda X, random: X * np.geomspace(1e-4, 1e4, X.shape[1]),
    "tight clusters": lambda X, random: X[np.arange(len(X)) % 3] + 1e-4 * X,
    "any length": lambda X, random: X * 10 ** random.uniform(-16, 16, (len(X), 1)),
    "one spike": lambda X, random: X * (np.abs(X) == np.abs(X).max(axis=1, keepdims=True)),
}


@settings(max_examples=120)
@given(
    row_counts,
    st.sampled_from([1, 3, 4, 33, 300]),
    st.sampled_from([1, 2, 7, 8, 31, 33, 100]),
    st.sampled_from([1, 5, 16, 100]),
    st.sampled_from(["euclidean", "cosine", "inner_product"]),
    st.sampled_from(list(SHAPES)),
    st.sampled_from(["f4", "f8"]),
    st.sampled_from("CF"),
    seeds,
)
def test_no_nearer_row_is_missed(
    kernel, n_rows, n_queries, width, k, metric, shape, dtype, order, seed
):
    random = np.random.default_rng(seed)
    X = SHAPES[shape](random.standard_normal((n_rows + n_queries + 2, width)), random)
    X = X.astype(dtype, order)
    base, queries = X[:n_rows], X[-n_queries:]
    found = metrics.exact_neighbors(base, queries, k, metric, n_jobs=1 + seed % 3)

    base, queries = base.astype(float), queries.astype(float)
    scores = -queries @ base.T if metric == "inner_product" else cdist(queries, base, metric)
    expected = np.sort(scores)[:, :k]
    rounding = 1e-14 if metric == "cosine" else 0
    assert_allclose(np.take_along_axis(scores, found, 1), expected, 1e-11, rounding)
    assert all(len(set(rows)) == len(rows) for rows in found)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_misleading_pilot_changes_nothing(kernel, n_jobs):
    random = np.random.default_rng(0)
    base, queries = random.standard_normal((30_000, 6)), random.standard_normal((40, 6))
    base[np.arange(len(base)) // 64 % 16 != 0] += 50  # Only the rows that a pilot reads are near.
    expected = cdist(queries, base).argsort(axis=1)[:, :150]
    assert_array_equal(metrics.exact_neighbors(base, queries, 150, n_jobs=n_jobs), expected)


def test_converted_chunks_merge_with_ties_in_row_order(monkeypatch):
    monkeypatch.setattr(matrices, "CHUNK_VALUES", 1)
    base = np.random.default_rng(0).integers(0, 9, (5000, 3), np.uint8)
    expected = cdist(base[:2100], base, "sqeuclidean").argsort(axis=1, kind="stable")[:, :20]
    assert_array_equal(metrics.exact_neighbors(base, base[:2100], 20), expected)


@pytest.mark.parametrize("n_queries", [1, 5])
def test_a_zero_vector_is_at_right_angles_to_all(n_queries):
    base = [[-1, 0], [0, 0], [1, 1], [0, 2]]
    assert metrics.exact_neighbors(base, [[3, 0]] * n_queries, 4, "cosine")[0].tolist() == [
        2,
        1,
        3,
        0,
    ]
    assert metrics.exact_neighbors(base, [[0, 0]] * n_queries, 4, "cosine")[0].tolist() == [
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "inner_product"])
def test_a_bad_row_is_never_screened_out(kernel, metric, bad):
    base = np.random.default_rng(0).standard_normal((3000, 5))
    base[2900, 3] = bad
    with pytest.raises(ValueError, match="in row 2900, column 3"):
        metrics.exact_neighbors(base, base[:40], 1, metric)


def test_a_row_too_far_to_measure_is_last_among_neighbours():
    model = KNeighborsLDL(2).fit([[0.0], [1e300], [1], [3]], np.eye(4))
    assert_array_equal(model.predict([[0.1]]), [[0.5, 0, 0.5, 0]])
    assert model.kneighbors([[0.0]], 4)[0].tolist() == [[0, 1, 3, np.inf]]
