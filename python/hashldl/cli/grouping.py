"""The work of `hashldl dedupe`: from a file's rows to a table of groups."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

import hashldl
from hashldl import _core
from hashldl._base.arrow import as_column, joined
from hashldl._base.matrices import row_slices
from hashldl._base.threads import thread_count
from hashldl._base.types import Array
from hashldl.cli import hits
from hashldl.cli.console import progress, share_done
from hashldl.cli.ids import as_integers
from hashldl.cli.threshold import Threshold
from hashldl.cli.writers import Write
from hashldl.index import duplicates
from hashldl.index.vector_input import can_share, check_measurable, check_vectors, narrowest

_CHECKED_ROWS, _WRITTEN_ROWS = 1 << 14, 1 << 18


class Groups(NamedTuple):
    """Each row's leader: a row, or from the number of rows on, one of an index's `matches`."""

    leaders: Array
    is_kept: Array
    distances: Array
    matches: Array | None


@dataclass
class Grouping:
    metric: str
    n_bits: int | None
    radius: float
    method: str
    recall: float
    seed: int
    jobs: int | None

    @property
    def _of_codes(self) -> bool:
        return self.metric in ("hamming", "jaccard")

    def groups(self, X: Array, index: Any) -> Groups:
        """Give each row to the index's nearest item in reach, and group the other rows."""
        if not self._of_codes:
            X = check_vectors(X, self.metric)
            check_measurable(X)
        numbers = np.arange(len(X))
        leaders = numbers.copy()
        distances = np.zeros(len(X), np.int32 if self.metric == "hamming" else np.float64)
        is_new, matches = np.ones(len(X), bool), None
        if index is not None:
            rows, matches, distances[rows] = self._matches(X, index)
            leaders[rows], is_new[rows] = len(X) + np.arange(len(rows)), False
        contents, search = self._indexed(X)
        with share_done("Grouping") as report:
            rows, leaders[rows], distances[rows] = duplicates.group_rows(
                contents.searchable() if is_new.all() else contents.searchable_where(is_new),
                self.metric,
                self.radius,
                self.method,
                thread_count(self.jobs),
                search=search,
                progress=report,
            )
        return Groups(leaders, leaders == numbers, distances, matches)

    def _indexed(self, X: Array) -> tuple[_core.Contents, Any]:
        """Return the rows as the core holds them, and any way to search them approximately."""
        if self._of_codes:
            empty = _core.Contents().with_codes(self.n_bits or 0)
            return empty.added(X, None, thread_count(self.jobs))[0], None
        if self.recall == 1 or len(X) < duplicates.FEWEST_TO_SEARCH:  # Cells would go unused.
            vectors = X if can_share(X) else narrowest(X)
            return _core.Contents(len(X), None, len(X)).with_vectors(X.shape[1], [vectors]), None
        metric: Any = self.metric
        index = hashldl.VectorIndex(metric=metric, random_state=self.seed)
        with progress("Indexing"):
            index.add(X, n_jobs=self.jobs, copy=False)
        rows, search = index.rows_to_join(None, self.recall, self.jobs)
        return rows.contents, search

    def _matches(self, X: Array, index: Any) -> tuple[Array, Array, Array]:
        """Return the rows that have an item in reach, with its id and distance."""
        parts = []
        with progress("Checking", len(X)) as advance:
            for rows in row_slices(len(X), 1, _CHECKED_ROWS):
                if self._of_codes or self.recall == 1:
                    found = hits.within(index, X[rows], self.radius, 1, self.jobs)
                else:
                    found = hits.nearest(index, X[rows], 1, recall=self.recall, n_jobs=self.jobs)
                for first, counts, ids, distances in found:
                    numbers = rows.start + first + np.flatnonzero(counts)
                    # A radius search has drawn its own line, which allows for rounding.
                    close = (distances <= self.radius) | self._of_codes
                    parts.append((numbers[close], ids[close], distances[close]))
                    advance(len(counts))
        numbers, ids, distances = map(np.concatenate, zip(*parts, strict=True))
        return numbers, ids, distances


def write_groups(write: Write, groups: Groups, id_texts: Any, threshold: Threshold) -> None:
    n_rows = len(groups.leaders)
    integers = np.arange(n_rows) if id_texts is None else as_integers(id_texts)
    ids = joined(id_texts.cast(pa.large_string())) if integers is None else as_column(integers)
    names = ids
    if groups.matches is not None:
        both = [ids, as_column(groups.matches)]
        if both[0].type != both[1].type:
            both = [column.cast(pa.large_string()) for column in both]
        names = pa.concat_arrays(both)
    for rows in row_slices(n_rows, 1, _WRITTEN_ROWS):
        leaders = groups.leaders[rows]
        values = [groups.is_kept[rows], *threshold.columns(groups.distances[rows])]
        values += [] if groups.matches is None else [leaders >= n_rows]
        write([ids[rows], names.take(as_column(leaders)), *map(as_column, values)])
