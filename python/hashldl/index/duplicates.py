"""Close pairs and groups among an index's own rows, by their row numbers."""

from collections.abc import Callable

import numpy as np

from hashldl import _core
from hashldl._base.limits import max_hits
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl.index.sketches import coded_rows, sketch_rows

METHODS = ("leader", "components", "butina")

# search(rows, queries, k) returns the distances and ids of about the k nearest of those rows. It
# must search the `rows` that it is given. The queries are ready for the core.
Search = Callable[[_core.Searchable, Array, int], tuple[Array, Array]]
# Is told the share of the work that is done, which rises to 1. It runs on the calling thread.
Progress = Callable[[float], object]

# So few rows are joined exactly in less time than it takes to search for each.
FEWEST_TO_SEARCH = 100_000
_NEIGHBOURS = (10, 100)
_BATCH_VALUES = 1 << 23
_CROWD_SAMPLE = 512
_SHARE_FOR_SEARCHING = 0.9


def _in_large_crowds(rows: _core.Searchable, metric: str, radius: float, n_threads: int) -> Array:
    """Return the rows that are close to a few sampled ones, as every large crowd's are.

    A search for one of those would measure the whole crowd.
    """
    rows, contents, numbers = _core.numbered(rows)
    sample = contents.searchable(np.random.default_rng(0).choice(numbers, _CROWD_SAMPLE))
    joined = _core.Duplicates(sample, metric, radius, None, None)
    leaders, sizes = np.unique(joined.groups("leader", 1, None)[1], return_counts=True)
    queries = coded_rows(contents, leaders[sizes > 1], metric)
    limits = _core.MAX_ROWS, max_hits(), n_threads
    found = _core.vectors_within(rows, queries, metric, radius, *limits)[1]
    return np.concatenate([numbers[:0], *found])


def _list_pairs(
    rows: _core.Searchable,
    metric: str,
    radius: float,
    n_threads: int,
    search: Search,
    progress: Progress,
) -> tuple[Array, Array, Array]:
    """Search for each row. Return the pairs found, and flags for the rows with too many to list."""
    rows, contents, pending = _core.numbered(rows)
    is_crowded = np.zeros(contents.n_rows, bool)
    is_crowded[_in_large_crowds(rows, metric, radius, n_threads)] = True
    pending = pending[~is_crowded[pending]]
    found = [np.empty(0, np.uint64)]
    for k in _NEIGHBOURS:
        for part in row_slices(len(pending), contents.n_features + k, _BATCH_VALUES):
            batch = pending[part]
            distances, others = search(rows, coded_rows(contents, batch, metric), k)
            # The core measures each pair again, and has the last word at the boundary.
            is_close = distances <= radius + 1e-12 * (1 + abs(radius))
            is_crowded[batch] = is_close[:, -1]
            own, rank = np.nonzero(is_close & ~is_close[:, -1:] & (others != batch[:, None]))
            first, second = np.sort([batch[own], others[own, rank]], axis=0).astype(np.uint64)
            found.append(first << 32 | second)
            if k == _NEIGHBOURS[0]:
                progress((part.start + len(batch)) / len(pending))
        pending = pending[is_crowded[pending]]
        if len(pending) < 4 * FEWEST_TO_SEARCH:
            break
    pairs = np.sort(np.concatenate(found))
    pairs = pairs[np.diff(pairs, prepend=np.uint64(0)) > 0]  # Many times as quick as np.unique.
    return (pairs >> 32).astype(np.uint32), pairs.astype(np.uint32), is_crowded


def _prepared(
    rows: _core.Searchable,
    metric: str,
    radius: float,
    n_threads: int,
    search: Search | None,
    progress: Progress | None,
) -> tuple[_core.Duplicates, Progress | None]:
    """Return the core's view of the rows, and how it is to report its share of the work."""
    if metric in ("hamming", "jaccard"):
        return _core.Duplicates(rows, metric, radius, None, None), progress
    _, contents, joined = _core.numbered(rows)
    listing, start = None, 0.0
    report = progress or (lambda share: None)
    if search is not None and len(rows) >= FEWEST_TO_SEARCH:
        start = _SHARE_FOR_SEARCHING
        listing = _list_pairs(
            rows, metric, radius, n_threads, search, lambda share: report(start * share)
        )
        joined = np.flatnonzero(listing[2])
    sketches = sketch_rows(contents, joined, metric, radius, n_threads)
    prepared = _core.Duplicates(rows, metric, radius, sketches, listing)
    return prepared, progress and (lambda share: report(start + (1 - start) * share))


def _nothing(metric: str) -> tuple[Array, Array, Array]:
    distances = np.empty(0, np.int32 if metric == "hamming" else np.float64)
    return np.empty(0, np.int64), np.empty(0, np.int64), distances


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
    found = _nothing(metric)
    if len(rows):
        prepared, report = _prepared(rows, metric, radius, n_threads, search, progress)
        found = prepared.pairs(max_hits(), n_threads, report)
    if progress:
        progress(1.0)
    return found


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
    found = _nothing(metric)
    if len(rows):
        prepared, report = _prepared(rows, metric, radius, n_threads, search, progress)
        found = prepared.groups(method, n_threads, report)
    if progress:
        progress(1.0)
    return found
