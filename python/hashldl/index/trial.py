"""Some of an index's own rows as queries, to show where their neighbours lie."""

from typing import NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl.index.clustering import Clustering
from hashldl.index.vector_input import coded_rows

_K = 10
# A new query may lack the near copies that a stored row has, so for every other row a trial
# leaves out those of its first neighbours that are this much nearer than the next.
_TWINS, _TWIN_RATIO = 50, 0.8
_MOST_RANKED = 1024


class Effort(NamedTuple):
    """As `CellEffort` in the core, which says what these mean."""

    breadth: float
    margin: float
    usual_cells: float
    n_rows: float
    miss: float
    budget: float
    strange: float


class Trial:
    """Rows to search for among the others. Those that lie farthest from their centres come first.

    Attributes
    ----------
    order : array of shape (n_queries, n_ranked)
        Each query's nearest cells.
    ranks : array of shape (n_queries, n_neighbours, 2)
        The places in that order of each true neighbour's first and second cell.
    """

    def __init__(
        self,
        contents: _core.Contents,
        rows: Array,
        queries: Array,
        clustering: Clustering,
        metric: str,
        strange: float,
        n_threads: int,
    ) -> None:
        self.strange = strange
        self._queries, self._metric, self._n_threads = queries, metric, n_threads
        # Without their ids, rows are known by their numbers.
        _, self._contents, present = _core.numbered(contents.searchable())
        self._others = np.zeros(contents.n_rows, bool)
        self._others[present] = True
        self._others[rows] = False
        neighbours, self._limits = self._true_neighbours()
        self.n_rows = int(self._others.sum())

        n_cells, self._scale = len(clustering.centres), clustering.frame.scale[0]
        n_ranked, by_product = min(n_cells, _MOST_RANKED), metric == "inner_product"
        self._to_cells, self.order = clustering.nearest_cells(
            queries, n_ranked, by_product, n_threads
        )
        rank_of_cell = np.full((len(queries), n_cells, 1), n_ranked - 1, np.int16)
        np.put_along_axis(rank_of_cell[..., 0], self.order, np.arange(n_ranked), axis=1)
        X = coded_rows(contents, neighbours.ravel(), metric)
        cells = clustering.place(X, min(2, n_cells), n_threads)[0]
        self.ranks = np.take_along_axis(rank_of_cell, cells.reshape(*neighbours.shape, -1), axis=1)

    def _true_neighbours(self) -> tuple[Array, Array]:
        """Return each query's, and the distance of the last."""
        others = self._contents.searchable_where(self._others)
        distances, rows, _ = _core.nearest_vectors(
            others, self._queries, self._metric, _TWINS + _K, self._n_threads
        )
        if self._metric != "inner_product":
            ratio = _TWIN_RATIO ** (2 if self._metric == "cosine" else 1)
            twins = rows[::2][distances[::2] < ratio * distances[::2, -_K, None]]
            self._others[twins[: len(others) // 4]] = False
            self._others[rows[:, -_K:]] = True
        nearest = np.argsort(~self._others[rows], axis=1, kind="stable")[:, :_K]
        last = np.take_along_axis(distances, nearest[:, -1:], axis=1)
        return np.take_along_axis(rows, nearest, axis=1), last

    def margins(self, n_copies: int) -> Array:
        """Return the margin that reaches each neighbour, for those outside the nearest cell."""
        radii = self._scale * (
            np.sqrt(2 * self._limits) if self._metric == "cosine" else self._limits
        )
        ranks, distances = self.ranks[..., :n_copies].min(axis=2), np.sqrt(self._to_cells)
        extra = np.take_along_axis(distances, ranks, axis=1) - distances[:, :1]
        # A farther cell holds a neighbour only because of rounding.
        extra = np.minimum(extra, 2 * radii) / radii.clip(1e-300)
        return (extra * (ranks + 1.0) ** _core.MARGIN_NARROWING)[extra > 0]

    def run(self, cells: _core.Cells, effort: Effort) -> tuple[Array, Array]:
        """Return each query's share of missed neighbours, and its cost."""
        others = self._contents.with_cells(cells).searchable_where(self._others)
        found, _, costs = _core.nearest_in_cells(
            others, self._queries, self._metric, _K, effort, None, self._n_threads
        )
        return (found > self._limits).mean(axis=1), costs
