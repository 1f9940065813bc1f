"""Close pairs and groups among an index's own rows, by their row numbers."""

from collections.abc import Callable

import numpy as np

from hashldl import _core
from hashldl._base.limits import max_hits
from hashldl._base.types import Array
from hashldl.index.listing import Searches, list_pairs
from hashldl.index.sketches import sketch_rows

METHODS = ("leader", "components", "butina")

# Is told the share of the work that is done, which rises to 1. It runs on the calling thread.
Progress = Callable[[float], object]

# So few rows are joined exactly in less time than it takes to search for each.
FEWEST_TO_SEARCH = 100_000
_SHARE_FOR_SEARCHING = 0.9


def _prepared(
    rows: _core.Searchable,
    metric: str,
    radius: float,
    n_threads: int,
    search: Searches | None,
    progress: Progress | None,
) -> tuple[_core.Duplicates, Progress | None]:
    """Return the core's view of the rows, and how it is to report its share of the work."""
    if metric in ("hamming", "jaccard"):
        return _core.Duplicates(rows, metric, radius, None, None), progress
    _, contents, joined = _core.numbered(rows)
    listing, start = None, 0.0
    report = progress or (lambda share: None)
    if search is not None and len(rows) >= FEWEST_TO_SEARCH:
        listing = list_pairs(
            rows, metric, radius, n_threads, search, lambda s: report(_SHARE_FOR_SEARCHING * s)
        )
    if listing:
        joined, start = np.flatnonzero(listing[2]), _SHARE_FOR_SEARCHING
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
    search: Searches | None = None,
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
    search: Searches | None = None,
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
