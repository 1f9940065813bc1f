"""Precision, recall and average precision of a search."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from hashldl._base.matrices import row_slices
from hashldl._base.types import Array, Codes, MatrixLike
from hashldl._base.validation import check_choice, check_integer
from hashldl.codes import check_codes

type Divisor = Literal["relevant", "possible", "retrieved"]
_DIVISORS = ("relevant", "possible", "retrieved")
_CACHED_IDS = 1 << 16


def _id_lists(ids: MatrixLike, name: str) -> list[Array]:
    lists = [np.asarray(row) for row in (np.asarray(ids) if hasattr(ids, "shape") else ids)]
    for query, row in enumerate(lists):
        if row.ndim != 1 or (row.size and row.dtype.kind not in "iu"):
            raise ValueError(
                f"{name} must have a list of integer ids for each query, but query {query} has "
                f"{row.dtype} with shape {row.shape}"
            )
    return [row.astype(np.int64, copy=False) for row in lists]


def _count_distinct(ids: Array) -> Array:
    ordered = np.sort(ids)
    return (ordered[:, 1:] != ordered[:, :-1]).sum(axis=1) + (ids.shape[1] > 0)


def _is_id_matrix(ids: MatrixLike) -> bool:
    return isinstance(ids, np.ndarray) and ids.ndim == 2 and ids.dtype.kind in "iu"


def _count_hits(retrieved: MatrixLike, relevant: MatrixLike, k: int) -> tuple[Array, Array]:
    """Return how many of each query's relevant ids are in its first k, and how many it has."""
    k = check_integer("k", k)
    are_matrices = _is_id_matrix(retrieved) and _is_id_matrix(relevant)
    if not are_matrices:
        retrieved, relevant = _id_lists(retrieved, "retrieved"), _id_lists(relevant, "relevant")
    n_queries = len(retrieved)
    if n_queries != len(relevant) or not n_queries:
        raise ValueError(f"retrieved has {n_queries:,} queries and relevant has {len(relevant):,}")
    hits, totals = np.empty((2, n_queries), np.int64)
    for rows in row_slices(
        n_queries, k + relevant.shape[1] if are_matrices else _CACHED_IDS, _CACHED_IDS
    ):
        found, wanted = (
            np.asarray(retrieved[rows], np.int64)[:, :k],
            np.asarray(relevant[rows], np.int64),
        )
        # An id that is repeated counts once.
        totals[rows] = _count_distinct(wanted)
        hits[rows] = (
            totals[rows] + _count_distinct(found) - _count_distinct(np.hstack([found, wanted]))
        )
    return hits, totals


def _mean_where_defined(values: Array) -> float:
    defined = values[~np.isnan(values)]
    if len(defined) == 0:
        raise ValueError("no query has a relevant item")
    return float(defined.sum()) / len(defined)


def precision_at_k(retrieved: MatrixLike, relevant: MatrixLike, k: int) -> float:
    """Return the mean share of a query's first k results that are relevant.

    Both arguments hold a row of ids for each query, as a matrix or as lists of any lengths. The
    divisor is k even where fewer were retrieved.

    Examples
    --------
    >>> precision_at_k([[7, 3, 9]], [[3, 4, 5, 9]], k=2)
    0.5
    """
    return float(_count_hits(retrieved, relevant, k)[0].mean() / k)


def recall_at_k(retrieved: MatrixLike, relevant: MatrixLike, k: int) -> float:
    """Return the mean share of a query's relevant ids that are among its first k results.

    The arguments are those of `precision_at_k`. Queries with nothing relevant are left out.

    Examples
    --------
    >>> recall_at_k([[7, 3, 9]], [[3, 4, 5, 9]], k=2)
    0.25
    """
    hits, totals = _count_hits(retrieved, relevant, k)
    return _mean_where_defined(hits / np.where(totals, totals, np.nan))


def _precision_sums(sizes: Array, hits: Array, taken: Array, ranks: Array, found: Array) -> Array:
    """Return the expected sum of precisions at the relevant items among the first `taken` of a tie.

    A tie has `sizes` items, `hits` of them relevant, and follows `ranks` items, `found` relevant.
    """
    from scipy.special import digamma

    # If place j of a tie is relevant, the j - 1 before it hold (j - 1) * slope others on average.
    slope = (hits - 1) / np.maximum(sizes - 1, 1)
    harmonic = digamma(ranks + taken + 1) - digamma(ranks + 1)
    return hits / sizes * (slope * taken + (found + 1 - slope * (ranks + 1)) * harmonic)


def _tied_average_precision(sizes: Array, hits: Array, k: int | None, divisor: str) -> float:
    """Average precision over all orders within ties. `sizes` and `hits` describe each, in order."""
    if not hits.any():
        return np.nan
    k = int(sizes.sum()) if k is None else min(k, int(sizes.sum()))
    ranks, found = sizes.cumsum() - sizes, hits.cumsum() - hits
    taken = (k - ranks).clip(0, sizes)
    sums = _precision_sums(sizes, hits, taken, ranks, found)
    if divisor != "retrieved":
        return sums.sum() / (hits.sum() if divisor == "relevant" else min(k, hits.sum()))

    # This divisor depends on how many relevant items the tie at rank k yields: weigh each case.
    from scipy.special import gammaln

    last = np.flatnonzero(taken)[-1]
    n_taken, n_hits, n_misses = taken[last], hits[last], sizes[last] - hits[last]
    yields = np.arange(max(0, n_taken - n_misses), min(n_taken, n_hits) + 1)
    logs = -gammaln(
        np.array([yields, n_hits - yields, n_taken - yields, n_misses - n_taken + yields]) + 1
    ).sum(axis=0)
    totals = sums[:last].sum() + _precision_sums(n_taken, yields, n_taken, ranks[last], found[last])
    return np.average(totals / (found[last] + yields).clip(1), weights=np.exp(logs - logs.max()))


def _check_cutoff(k: int | None, divisor: str | None) -> tuple[int | None, str]:
    if k is not None and divisor is None:
        raise ValueError(
            "papers divide AP@k in different ways, so name the divisor: 'relevant' (all relevant "
            "items), 'possible' (at most k of them) or 'retrieved' (those in the top k)"
        )
    checked = check_choice("divisor", "relevant" if divisor is None else divisor, _DIVISORS)
    return (None if k is None else check_integer("k", k)), checked


def average_precision(
    distances: MatrixLike,
    relevant: MatrixLike,
    k: int | None = None,
    divisor: Divisor | None = None,
) -> float:
    """Return one query's average precision, averaged over every order of its tied items.

    Parameters
    ----------
    distances : vector
        The distance to every item.
    relevant : vector of bool
    k : int, optional
        Count only the first k places.
    divisor : {"relevant", "possible", "retrieved"}
        Needed with k. The sum of precisions is divided by the number of relevant items, by the
        smaller of that and k, or by the number of relevant items in the first k places.

    Examples
    --------
    >>> round(average_precision([3, 3], [True, False]), 9)
    0.75
    """
    cutoff = _check_cutoff(k, divisor)
    distances, relevant = np.asarray(distances), np.asarray(relevant)
    if distances.ndim != 1 or relevant.shape != distances.shape:
        raise ValueError(
            "distances and relevant must be vectors of one length, "
            f"not {distances.shape} and {relevant.shape}"
        )
    if np.isnan(distances).any():
        raise ValueError(f"the distance of item {np.isnan(distances).argmax()} is NaN")
    if ((relevant != 0) & (relevant != 1)).any():
        raise ValueError("relevant must hold only True and False, or 1 and 0")
    levels, sizes = np.unique(distances, return_counts=True)
    places = np.searchsorted(levels, np.sort(distances[relevant != 0]))
    hits = np.bincount(places, minlength=len(levels))
    return _mean_where_defined(np.array([_tied_average_precision(sizes, hits, *cutoff)]))


def _relevant_by_id(relevant: MatrixLike, n_queries: int, n_rows: int) -> Iterator[Array]:
    lists = _id_lists(relevant, "relevant")
    if len(lists) != n_queries:
        raise ValueError(f"there are {n_queries:,} queries, but relevant has {len(lists):,}")
    for query, ids in enumerate(lists):
        if ids.size and not 0 <= ids.min() <= ids.max() < n_rows:
            raise ValueError(f"query {query} has a relevant id that is not a row of base_codes")
        yield np.unique(ids)


def _relevant_by_label(labels: Sequence[Any], n_queries: int, n_rows: int) -> Iterator[Array]:
    from hashldl._base.labels import shared_label_indicators

    of_base, of_queries = shared_label_indicators(*labels)
    if (of_base.shape[0], of_queries.shape[0]) != (n_rows, n_queries):
        raise ValueError(
            f"labels must be (base labels, query labels), with {n_rows:,} and {n_queries:,} rows, "
            f"not {of_base.shape[0]:,} and {of_queries.shape[0]:,}"
        )
    by_label = of_base.tocsc()
    members = np.split(by_label.indices, by_label.indptr[1:-1])
    for own in np.split(of_queries.indices, of_queries.indptr[1:-1]):
        if len(own) == 1:
            yield members[own[0]]
            continue
        shares_one = np.zeros(n_rows, bool)
        for label in own:
            shares_one[members[label]] = True
        yield np.flatnonzero(shares_one)


def mean_average_precision(
    base_codes: Codes,
    query_codes: Codes,
    relevant: MatrixLike | None = None,
    *,
    labels: tuple[MatrixLike, MatrixLike] | None = None,
    k: int | None = None,
    divisor: Divisor | None = None,
) -> float:
    """Return the mean over queries of `average_precision`, ranking the base by Hamming distance.

    The result does not depend on the order of the base. Queries with nothing relevant are left out.

    Parameters
    ----------
    base_codes, query_codes : packed codes
    relevant : a row of base row numbers for each query, optional
    labels : (base labels, query labels), optional
        In place of `relevant`: a class for each row, or 0/1 matrices. A row is relevant to a query
        if they share a label.
    k, divisor
        As for `average_precision`.

    Examples
    --------
    >>> from hashldl.codes import pack
    >>> base, queries = pack([[0, 0], [0, 1], [1, 1]]), pack([[0, 0]])
    >>> round(mean_average_precision(base, queries, labels=(["a", "b", "a"], ["a"])), 3)
    0.833
    """
    cutoff = _check_cutoff(k, divisor)
    n_bits = 64 * np.atleast_2d(base_codes).shape[1]
    base = check_codes(base_codes, n_bits, "base_codes")
    queries = check_codes(query_codes, n_bits, "query_codes")
    if (relevant is None) == (labels is None):
        raise ValueError("pass either relevant or labels")
    if labels is None:
        wanted = _relevant_by_id(relevant, len(queries), len(base))
    else:
        wanted = _relevant_by_label(labels, len(queries), len(base))
    words, scores = np.ascontiguousarray(base.T), np.empty(len(queries))
    for i, (query, ids) in enumerate(zip(queries, wanted, strict=False)):
        distances = np.zeros(len(base), np.intp)
        for column, word in zip(words, query, strict=True):
            distances += np.bitwise_count(column ^ word)
        sizes = np.bincount(distances)
        hits = np.bincount(distances[ids], minlength=len(sizes))
        scores[i] = _tied_average_precision(sizes[sizes > 0], hits[sizes > 0], *cutoff)
    return _mean_where_defined(scores)
