"""Close pairs and groups among an index's own rows, by their row numbers."""

from collections.abc import Callable

import numpy as np

from hashldl import _core
from hashldl._base.limits import max_hits
from hashldl._base.matrices import as_floats
from hashldl._base.types import Array
from hashldl.index.vector_input import as_coded

METHODS = ("leader", "components", "butina")

# search(rows, queries, k) returns the distances and ids of about the k nearest of those rows. It
# must search the `rows` that it is given. The queries are ready for the core.
Search = Callable[[_core.Searchable, Array, int], tuple[Array, Array]]
# Is told the share of the work that is done, which rises to 1. It runs on the calling thread.
Progress = Callable[[float], object]

_BATCH = 1024


def close_pairs(
    rows: _core.Searchable,
    metric: str,
    radius: float,
    n_threads: int,
    *,
    search: Search | None = None,
    progress: Progress | None = None,
) -> tuple[Array, Array, Array]:
    """Return the first rows, second rows and distances of the pairs at most `radius` apart.

    Each pair comes once, with the earlier row first, in order of first and then second row. Rows
    are int64, and distances are of the type that searches give. More than `max_hits()` pairs raise
    ValueError. Results are exact without `search`.
    """
    rows, contents, numbers = _core.numbered(rows)
    empty = np.empty(0, np.int64)
    parts = [(empty, empty, np.empty(0, np.int32 if metric == "hamming" else np.float64))]
    limits = radius, _core.MAX_ROWS, max_hits(), n_threads
    for start in range(0, len(numbers), _BATCH):
        batch = numbers[start : start + _BATCH]
        if metric in ("hamming", "jaccard"):
            codes = contents.read_codes(batch.astype(np.uint32))
            distances, found = _core.codes_within(rows, codes, metric == "jaccard", *limits)
        else:
            queries = as_floats(as_coded(contents.read_vectors(batch.astype(np.uint32)), metric))
            distances, found = _core.vectors_within(rows, queries, metric, *limits)
        first, second = np.repeat(batch, [len(hits) for hits in found]), np.concatenate(found)
        later = first < second
        parts.append((first[later], second[later], np.concatenate(distances)[later]))
        if progress:
            progress((start + len(batch)) / len(numbers))
    first, second, apart = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((second, first))
    return first[order], second[order], apart[order]


def group_rows(
    rows: _core.Searchable,
    metric: str,
    radius: float,
    method: str,
    n_threads: int,
    *,
    search: Search | None = None,
    progress: Progress | None = None,
) -> tuple[Array, Array, Array]:
    """Return the rows in order, each one's leader, and its distance from that leader.

    "leader" gives a row to the earliest kept row within the radius, and keeps it if there is none.
    "butina" does the same in order of most neighbours, and then of latest row. "components" gives
    it to the earliest row that a chain of pairs reaches, which may be beyond the radius. A leader
    is 0 from itself. Results are exact without `search`.
    """
    first, second, apart = close_pairs(rows, metric, radius, n_threads, progress=progress)
    _, contents, numbers = _core.numbered(rows)
    near: dict[int, list[int]] = {row: [] for row in numbers.tolist()}
    for a, b in zip(first.tolist(), second.tolist(), strict=True):
        near[a].append(b)
        near[b].append(a)
    order = list(near)
    if method == "butina":
        order.sort(key=lambda row: (len(near[row]), row), reverse=True)
    leader_of: dict[int, int] = {}
    for leader in order:
        reached = [] if leader in leader_of else [leader, *near[leader]]
        for row in reached:
            if row not in leader_of:
                leader_of[row] = leader
                reached += near[row] if method == "components" else []
    leaders = np.array([leader_of[row] for row in near], np.int64)
    distances = np.zeros(len(numbers), apart.dtype)
    for i in np.flatnonzero(leaders != numbers):
        own, only = np.uint32([numbers[i]]), contents.searchable(leaders[i : i + 1])
        if metric in ("hamming", "jaccard"):
            found = _core.nearest_codes(only, contents.read_codes(own), metric == "jaccard", 1, 1)[
                0
            ]
        else:
            query = as_floats(as_coded(contents.read_vectors(own), metric))
            found = _core.nearest_vectors(only, query, metric, 1, 1)[0]
        distances[i] = found[0, 0]
    return numbers, leaders, distances
