"""Exact nearest neighbours, the ground truth for retrieval."""

from typing import Literal

import numpy as np

from hashldl._base.limits import MAX_FEATURES, check_count
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_choice, check_finite, check_integer
from hashldl._rows.nearest import nearest_rows


def _as_vectors(values: MatrixLike, name: str) -> Array:
    matrix = np.asarray(values)
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiub" or matrix.shape[1] == 0:
        raise ValueError(f"{name} must be a numeric matrix, not {matrix.dtype} {matrix.shape}")
    check_count(matrix.shape[1], MAX_FEATURES, "features", name)
    return matrix


def exact_neighbors(
    base: MatrixLike,
    queries: MatrixLike,
    k: int,
    metric: Literal["euclidean", "cosine", "inner_product"] = "euclidean",
    n_jobs: int | None = None,
) -> Array:
    """Return the numbers of each query's k nearest rows of `base`, nearest first.

    The order is that of float64 distances, with ties in row order. Memory does not grow with
    `base`, which may be a mapped file. With fewer than k rows the result is narrower.

    Examples
    --------
    >>> exact_neighbors([[0], [5], [2]], [[4]], k=2)
    array([[1, 2]])
    """
    base, queries = _as_vectors(base, "base"), _as_vectors(queries, "queries")
    check_choice("metric", metric, ("euclidean", "cosine", "inner_product"))
    if base.shape[1] != queries.shape[1]:
        raise ValueError(f"base has {base.shape[1]} features, but queries have {queries.shape[1]}")
    k = min(check_integer("k", k), len(base))
    if k == 0 or len(queries) == 0:
        return np.empty((len(queries), k), np.int64)
    check_finite(queries, "queries")
    nearest = nearest_rows(base, queries, k, metric, thread_count(n_jobs))
    if not nearest.finite:
        check_finite(base, "base")
        raise ValueError("some values are so far from the rest that distances overflow")
    return nearest.rows
