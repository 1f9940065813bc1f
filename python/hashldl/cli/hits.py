"""Searching for a batch of queries, with the results as flat arrays."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.types import Array
from hashldl._base.validation import RowError

_USUAL_HITS = 1 << 20  # Of one call.
_MAX_GROWTH = 8


class Hits(NamedTuple):
    """The hits of some queries, one query's after another's."""

    first_query: int
    counts: Array
    ids: Array
    distances: Array


def nearest(index: Any, Q: Array, k: int, **options: Any) -> Iterator[Hits]:
    distances, ids = index.search(Q, k, **options)
    yield Hits(0, np.full(len(ids), ids.shape[1]), ids.ravel(), distances.ravel())


def within(
    index: Any, Q: Array, radius: float, most: int | None, jobs: int | None
) -> Iterator[Hits]:
    """A query may find every item, so a call takes only as many as the last one's hits allow."""
    start, step = 0, max(1, _USUAL_HITS // max(1, min(len(index), most or len(index))))
    while start < Q.shape[0]:
        try:
            distances, ids = index.radius_search(Q[start : start + step], radius, most, n_jobs=jobs)
        except RowError as error:
            raise error.after(start) from None
        counts = np.fromiter(map(len, ids), np.int64)
        yield Hits(start, counts, np.concatenate(ids), np.concatenate(distances))
        start += step
        step = max(1, min(_MAX_GROWTH * step, step * _USUAL_HITS // max(1, int(counts.sum()))))
