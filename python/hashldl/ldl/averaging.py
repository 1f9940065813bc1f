"""Averaging the distributions of a code's nearest training rows."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hashldl import _core
from hashldl._base.types import Array, Codes
from hashldl._saving.storage import Storable
from hashldl.codes import check_codes


class CodeAverager(Storable):
    """Training codes with their distributions. Rows with equal codes are searched as one group."""

    def __init__(self, n_bits: int, codes: Codes, distributions: Array) -> None:
        self.n_bits = n_bits
        self.codes = check_codes(codes, n_bits)
        self.distributions = distributions
        self._groups = _core.Groups(self.codes)
        self._distinct = self._index_of(self.codes[self._groups.first_rows])
        self._means = _core.Averager(self._groups, distributions)
        self.mean = np.einsum("ij->j", distributions) / len(codes)

    def _index_of(self, codes: Codes) -> _core.Contents:
        return _core.Contents().with_codes(self.n_bits).added(codes, None, 1)[0]

    @cached_property
    def _squares(self) -> _core.Averager:
        return _core.Averager(self._groups, np.square(self.distributions))

    @cached_property
    def _rows(self) -> _core.Searchable:
        return self._index_of(self.codes).searchable()

    def average(self, queries: Codes, k: int, n_threads: int) -> Array:
        """Return each query's mean over its k nearest rows; ties share the remaining weight."""
        return self._means.average_nearest(self._distinct, queries, [k], None, n_threads)[0]

    def deviation(self, queries: Codes, k: int, n_threads: int) -> Array:
        """Return the standard deviations that go with `average`."""
        squares = self._squares.average_nearest(self._distinct, queries, [k], None, n_threads)[0]
        return np.sqrt((squares - self.average(queries, k, n_threads) ** 2).clip(0))

    def average_others(
        self, queries: Codes, rows: Array, ks: Sequence[int], n_threads: int
    ) -> Array:
        """Return `average` for each of the ascending `ks`, without each query's own row."""
        return self._means.average_nearest(
            self._distinct, queries, ks, rows.tolist(), n_threads
        ).clip(0)

    def nearest(self, queries: Codes, k: int, n_threads: int) -> tuple[Array, Array]:
        """Return the distances and row numbers of each query's k nearest rows."""
        return _core.nearest_codes(self._rows, queries, False, k, n_threads)
