"""Averaging the distributions of a code's nearest training rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hashldl import _core
from hashldl._base.types import Array, Codes
from hashldl._rows.twins import Twins
from hashldl._saving.storage import Storable
from hashldl.codes import check_codes
from hashldl.ldl._room import Room, padded, spare_rows, with_singles

# Boxes take as long to make as so many scans, and are of use among so many distinct codes if they
# leave at most this share to scan.
_QUERIES_FOR_BOXES, _CODES_FOR_BOXES, _MOST_SCANNED = 500, 8192, 0.4


def with_weights(values: Array, weights: Array | None) -> Array:
    """Return what to average so that `by_weight` of the result is the weighted mean."""
    return values if weights is None else np.column_stack([values * weights[:, None], weights])


def by_weight(means: Array, weights: Array | None) -> Array:
    return means if weights is None else means[..., :-1] / means[..., -1:].clip(1e-300)


def weights_to_add(old: Array | None, new: Array) -> Array | None:
    return None if old is None and np.allclose(new, 1) else new


def more_weights(old: Array | None, n_old: int, new: Array | None) -> Array | None:
    return None if new is None else np.append(np.ones(n_old) if old is None else old, new)


class CodeAverager(Storable):
    """Training codes with their distributions. Rows with equal codes are searched as one group.

    Rows with the same number in `twins` count as one neighbour. They need `weights`.
    """

    def __init__(
        self,
        n_bits: int,
        codes: Codes,
        distributions: Array,
        weights: Array | None = None,
        twins: Array | None = None,
    ) -> None:
        self.n_bits, self.codes = n_bits, check_codes(codes, n_bits)
        self.distributions, self.weights, self.twins = distributions, weights, twins
        counted = self.codes if self._twins is None else self.codes[self._twins.first_rows]
        self._groups = _core.Groups(counted)
        self._distinct = self._index_of(counted[self._groups.first_rows])
        self._means = _core.Averager(self._groups, self._totals(distributions))
        self._boxes: _core.BoxedCodes | None = None
        self._n_queries = 0

    @cached_property
    def _twins(self) -> Twins | None:
        return None if self.twins is None else Twins.by_key(self.twins)

    @cached_property
    def mean(self) -> Array:
        return np.average(self.distributions, axis=0, weights=self.weights)

    def _index_of(self, codes: Codes) -> _core.Contents:
        return _core.Contents().with_codes(self.n_bits).added(codes, None, 1)[0]

    def _totals(self, values: Array) -> Array:
        values = with_weights(values, self.weights)
        return values if self._twins is None else self._twins.sums(values, np.ones(len(values)))

    @cached_property
    def _squares(self) -> _core.Averager:
        squares = self._totals(np.square(self.distributions))
        return _core.Averager(self._groups, padded(squares, len(self._groups.group_of_row)))

    @cached_property
    def _rows(self) -> _core.Searchable:
        return self._index_of(self.codes).searchable()

    def _make_room(self, n_spare: int) -> None:
        by_row = [self.codes, self.distributions, self.weights, self.twins]
        self._room = Room([*by_row, self._totals(self.distributions)], n_spare)
        self.codes, self.distributions, self.weights, self.twins, _ = self._room.in_use()
        self._groups = with_singles(self._groups, n_spare)
        self._means = _core.Averager(self._groups, self._room.arrays[-1])

    def added(self, codes: Codes, distributions: Array, given_weights: Array) -> CodeAverager:
        n_old, weights = len(self.codes), weights_to_add(self.weights, given_weights)
        twins = None if self.twins is None else n_old + np.arange(len(codes))
        new = codes, distributions, weights, twins, with_weights(distributions, weights)
        # Copies of a model share this object, and only one of them may have its room.
        if (room := vars(self).pop("_room", None)) and room.fill(new):
            grown = object.__new__(CodeAverager)
            grown.codes, grown.distributions, grown.weights, grown.twins, _ = room.in_use()
            grown.n_bits, grown._groups, grown._means = self.n_bits, self._groups, self._means
            grown._room, grown._distinct = room, self._distinct.added(codes, None, 1)[0]
            grown._boxes, grown._n_queries = self._boxes, self._n_queries
            return grown
        grown = CodeAverager(
            self.n_bits,
            np.vstack([self.codes, codes]),
            np.vstack([self.distributions, distributions]),
            more_weights(self.weights, n_old, weights),
            None if self.twins is None or twins is None else np.append(self.twins, twins),
        )
        if len(codes) <= spare_rows(n_old):
            grown._make_room(spare_rows(n_old))
        return grown

    def _averaged(
        self,
        values: _core.Averager,
        queries: Codes,
        ks: Sequence[int],
        own: list[int] | None,
        n_threads: int,
    ) -> Array:
        before, self._n_queries = self._n_queries, self._n_queries + len(queries)
        is_due = before < _QUERIES_FOR_BOXES <= self._n_queries
        if is_due and self._distinct.n_rows >= _CODES_FOR_BOXES:
            boxes = _core.BoxedCodes(self._distinct)
            self._boxes = boxes if boxes.share_scanned(ks[-1]) <= _MOST_SCANNED else None
        return values.average_nearest(self._distinct, self._boxes, queries, ks, own, n_threads)

    def average(self, queries: Codes, k: int, n_threads: int) -> Array:
        """Return each query's mean over its k nearest rows; ties share the remaining weight."""
        means = self._averaged(self._means, queries, [k], None, n_threads)[0]
        return by_weight(means, self.weights)

    def deviation(self, queries: Codes, k: int, n_threads: int) -> Array:
        """Return the standard deviations that go with `average`."""
        squares = self._averaged(self._squares, queries, [k], None, n_threads)[0]
        means = self.average(queries, k, n_threads)
        return np.sqrt((by_weight(squares, self.weights) - means**2).clip(0))

    def average_others(
        self, queries: Codes, rows: Array | None, ks: Sequence[int], n_threads: int
    ) -> Array:
        """Return `average` for each of the ascending `ks`, without each query's own row, if any."""
        own = None if rows is None else rows.tolist()
        means = self._averaged(self._means, queries, ks, own, n_threads)
        return by_weight(means.clip(0), self.weights)

    def average_other_folds(self, rows: Array, folds: Array, k: int, n_threads: int) -> Array:
        """Return `average` for the codes of these rows, each among the rows of the other folds."""
        means = np.empty((len(rows), self.distributions.shape[1]))
        for fold in np.unique(folds[rows]):
            rest, own = folds != fold, folds[rows] == fold
            weights = None if self.weights is None else self.weights[rest]
            others = CodeAverager(self.n_bits, self.codes[rest], self.distributions[rest], weights)
            means[own] = others.average(self.codes[rows[own]], k, n_threads)
        return means

    def nearest(self, queries: Codes, k: int, n_threads: int) -> tuple[Array, Array]:
        """Return the distances and row numbers of each query's k nearest rows."""
        return _core.nearest_codes(self._rows, queries, False, k, n_threads)
