"""Listing close pairs of vectors by an approximate search for each row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.limits import max_hits
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl.index.sketches import join_cost
from hashldl.index.vector_input import coded_rows

# search(rows, queries, k) returns what `_core.nearest_in_cells` does: the distances and ids of
# about the k nearest of the `rows` that it is given, and each query's cost.
Nearest = Callable[[_core.Searchable, Array, int], tuple[Array, ...]]


class Searches(NamedTuple):
    """The share of the pairs to find, and a search for each recall, or None where it is exact."""

    recall: float
    at: Callable[[float], Nearest | None]


_FEWEST_FOR_MORE = 400_000  # So many crowded rows are searched again, for more neighbours.
_NEIGHBOURS = (10, 100)
_RECALLS = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95)
_BATCH_VALUES = 1 << 23
_CROWD_SAMPLE = 512


class _Lister:
    def __init__(self, rows: _core.Searchable, metric: str, radius: float, n_threads: int) -> None:
        self.rows, self.contents, self.numbers = _core.numbered(rows)
        self.metric, self.radius, self.n_threads = metric, radius, n_threads

    def queries(self, rows: Array) -> Array:
        return coded_rows(self.contents, rows, self.metric)

    def is_close(self, distances: Array) -> Array:
        # The core measures each pair again, and has the last word at the boundary.
        return distances <= self.radius + 1e-12 * (1 + abs(self.radius))

    def in_large_crowds(self) -> Array:
        """Return the rows that are close to a few sampled ones, as every large crowd's are.

        A search for one of those would measure the whole crowd.
        """
        chosen = np.random.default_rng(0).choice(self.numbers, _CROWD_SAMPLE)
        sample = _core.Duplicates(
            self.contents.searchable(chosen), self.metric, self.radius, None, None
        )
        leaders, sizes = np.unique(sample.groups("leader", 1, None)[1], return_counts=True)
        queries, limits = self.queries(leaders[sizes > 1]), (_core.MAX_ROWS, max_hits())
        found = _core.vectors_within(
            self.rows, queries, self.metric, self.radius, *limits, self.n_threads
        )
        return np.concatenate([self.numbers[:0], *found[1]])

    def cheapest(self, searches: Searches, pending: Array) -> Nearest | None:
        """Return the least search that finds a sample's pairs, unless an exact join costs less.

        A close row is far easier to find than a tenth neighbour, so little effort often does.
        """
        n_sampled = min(len(pending), max(1000, min(len(pending) // 200, 10_000)))
        sample = np.random.default_rng(0).choice(pending, n_sampled, replace=False)
        queries = self.queries(sample)
        exact = _core.nearest_vectors(
            self.rows, queries, self.metric, _NEIGHBOURS[-1], self.n_threads
        )

        def count_close(found: tuple[Array, ...]) -> Array:
            return np.asarray((self.is_close(found[0]) & (found[1] != sample[:, None])).sum(axis=1))

        n_true = count_close(exact[:2])
        affordable = join_cost(self.contents, self.numbers, self.metric, self.radius)
        for recall in [*(r for r in _RECALLS if r < searches.recall), searches.recall]:
            if (search := searches.at(recall)) is None:
                break
            found = search(self.rows, queries, _NEIGHBOURS[0])
            if found[2].mean() > affordable:
                break
            is_listed = ~self.is_close(found[0][:, -1])
            n_missed = (n_true - count_close(found))[is_listed].sum()
            # With a margin for the sample's luck. Most pairs also get a chance from either row.
            at_worst = n_missed + 2 * n_missed**0.5 + 2
            is_enough = at_worst <= (1 - searches.recall) * n_true[is_listed].sum()
            if is_enough or recall == searches.recall:
                return search
        return None


def list_pairs(
    rows: _core.Searchable,
    metric: str,
    radius: float,
    n_threads: int,
    search: Searches,
    progress: Callable[[float], object],
) -> tuple[Array, Array, Array] | None:
    """Return the pairs that searches find, and flags for the rows with too many to list.

    The result is None where an exact join is quicker.
    """
    lister = _Lister(rows, metric, radius, n_threads)
    is_crowded = np.zeros(lister.contents.n_rows, bool)
    is_crowded[lister.in_large_crowds()] = True
    pending = lister.numbers[~is_crowded[lister.numbers]]
    if len(pending) == 0:
        return None
    nearest = lister.cheapest(search, pending)
    if nearest is None:
        return None

    found = []
    for k in _NEIGHBOURS:
        for part in row_slices(len(pending), lister.contents.n_features + k, _BATCH_VALUES):
            batch = pending[part]
            distances, others = nearest(lister.rows, lister.queries(batch), k)[:2]
            is_close = lister.is_close(distances)
            is_crowded[batch] = is_close[:, -1]
            own, rank = np.nonzero(is_close & ~is_close[:, -1:] & (others != batch[:, None]))
            first, second = np.sort([batch[own], others[own, rank]], axis=0).astype(np.uint64)
            found.append(first << 32 | second)
            if k == _NEIGHBOURS[0]:
                progress(part.stop / len(pending))
        pending = pending[is_crowded[pending]]
        if len(pending) < _FEWEST_FOR_MORE:
            break
    pairs = np.sort(np.concatenate(found))
    pairs = pairs[np.diff(pairs, prepend=np.uint64(0)) > 0]  # Many times as quick as np.unique.
    return (pairs >> 32).astype(np.uint32), pairs.astype(np.uint32), is_crowded
