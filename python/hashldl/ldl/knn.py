"""AA-kNN: the mean distribution of the Euclidean neighbours."""

from dataclasses import KW_ONLY
from functools import cached_property

import numpy as np

from hashldl import _core
from hashldl._base.estimator import with_parameters
from hashldl._base.matrices import as_floats, owned_rows, row_slices
from hashldl._base.threads import thread_count
from hashldl._base.types import Array
from hashldl._base.validation import check_integer, owned
from hashldl._rows.nearest import ExactSearch, equal_rows
from hashldl._rows.training_set import TrainingSet
from hashldl._saving.storage import Storable
from hashldl.ldl._room import Room, padded, spare_rows, with_singles
from hashldl.ldl.averaging import by_weight, more_weights, weights_to_add, with_weights
from hashldl.ldl.neighbors import NeighborsLDL

# Distances this close, in proportion, differ by rounding alone.
_TIE_TOLERANCE = 1e-9


class EuclideanAverager(Storable):
    """Training rows, with their distributions."""

    def __init__(self, rows: Array, distributions: Array, weights: Array | None) -> None:
        self.weights = weights
        self.rows, self.distributions = np.ascontiguousarray(rows), distributions

    @cached_property
    def _search(self) -> ExactSearch:
        return ExactSearch(self.rows)

    def nearest(self, X: Array, k: int, n_threads: int) -> tuple[Array, Array]:
        return self._search(as_floats(X), min(k, len(self.rows)), n_threads)

    @cached_property
    def _distinct(self) -> tuple[_core.Groups, ExactSearch]:
        """The groups of equal rows, and a search among them."""
        groups = equal_rows(self.rows)
        all_differ = len(groups.sizes) == len(self.rows)
        return groups, self._search if all_differ else ExactSearch(self.rows[groups.first_rows])

    @cached_property
    def means(self) -> _core.Averager:
        return _core.Averager(self._distinct[0], with_weights(self.distributions, self.weights))

    @cached_property
    def moments(self) -> _core.Averager:
        D, groups = self.distributions, self._distinct[0]
        values = with_weights(np.hstack([D, D * D]), self.weights)
        return _core.Averager(groups, padded(values, len(groups.group_of_row)))

    def _make_room(self, n_spare: int) -> None:
        (groups, distinct), totals = self._distinct, with_weights(self.distributions, self.weights)
        arrays = self.rows, self.distributions, self.weights, distinct.rows, totals
        self._room = Room(arrays, n_spare)
        self.rows, self.distributions, self.weights, distinct_rows, _ = self._room.in_use()
        self._search = ExactSearch(self.rows)
        self._distinct = with_singles(groups, n_spare), ExactSearch(distinct_rows)
        self.means = _core.Averager(self._distinct[0], self._room.arrays[-1])

    def added(self, X: Array, D: Array, given_weights: Array) -> EuclideanAverager:
        n_old, weights = len(self.rows), weights_to_add(self.weights, given_weights)
        # Copies of a model share this object, and only one of them may have its room.
        room = vars(self).pop("_room", None)
        if room and room.fill([X, D, weights, X, with_weights(D, weights)]):
            *by_row, distinct_rows, _ = room.in_use()
            grown, (groups, distinct) = EuclideanAverager(*by_row), self._distinct
            grown._room, grown._search = room, self._search.extended(grown.rows)
            grown._distinct, grown.means = (groups, distinct.extended(distinct_rows)), self.means
            return grown
        grown = EuclideanAverager(
            np.vstack([self.rows, X]),
            np.vstack([self.distributions, D]),
            more_weights(self.weights, n_old, weights),
        )
        if len(X) <= spare_rows(n_old):
            grown._make_room(spare_rows(n_old))
        return grown

    def deviation(self, X: Array, k: int, n_threads: int) -> Array:
        means, squares = np.hsplit(self.average(X, k, n_threads, self.moments), 2)
        return np.sqrt((squares - means**2).clip(0))

    def average(self, X: Array, k: int, n_threads: int, of: _core.Averager) -> Array:
        """Average over k neighbours, searching ever deeper until each query's ties have ended."""
        search = self._distinct[1]
        means = np.empty((len(X), of.width))
        unsettled, depth = np.ones(len(X), bool), k + 1
        while len(pending := np.flatnonzero(unsettled)):
            depth = min(depth, len(search.rows))
            for part in row_slices(len(pending), max(X.shape[1], depth)):
                rows = pending[part]
                distances, groups = search(as_floats(X[rows]), depth, n_threads)
                hits = np.zeros((*groups.shape, 2), np.uint32)
                is_farther = distances[:, 1:] > distances[:, :-1] * (1 + _TIE_TOLERANCE)
                hits[:, 1:, 0], hits[:, :, 1] = is_farther.cumsum(axis=1), groups
                means[rows], is_tied = of.average(hits, k)
                unsettled[rows] = is_tied & (depth < len(search.rows))
            depth = 2 * depth + 8
        return by_weight(means, self.weights)


@with_parameters
class KNeighborsLDL(NeighborsLDL):
    """AA-kNN (Geng 2016), by exact search.

    Parameters
    ----------
    n_neighbors : int
        How many rows to average; rows tied at the last distance share the remaining weight.

    Examples
    --------
    >>> KNeighborsLDL(2).fit([[0], [1], [9]], [[1, 0], [0, 1], [0, 1]]).predict([[0]])
    array([[0.5, 0.5]])
    """

    n_neighbors: int = 20
    _: KW_ONLY
    n_jobs: int | None = None

    def _learn(self, data: TrainingSet) -> None:
        self.n_neighbors_ = min(check_integer("n_neighbors", self.n_neighbors), len(data))
        self.averager_ = EuclideanAverager(
            owned_rows(data.features), owned(data.distributions), data.weights
        )

    def _with_rows(self, X: Array, D: Array, weights: Array) -> EuclideanAverager:
        return self.averager_.added(as_floats(X), D, weights)

    def _predict(self, X: Array) -> Array:
        averager = self.averager_
        return averager.average(X, self.n_neighbors_, thread_count(self.n_jobs), averager.means)
