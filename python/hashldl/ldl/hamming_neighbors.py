"""Prediction from Hamming neighbours, for every estimator that learns codes."""

from typing import Any

import numpy as np

from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes
from hashldl._base.validation import check_integer
from hashldl.ldl.averaging import CodeAverager
from hashldl.ldl.base import NeighborsLDL

_NEIGHBOR_COUNTS = (10, 20, 50, 100)
_SHRINKAGES = (0, 0.1, 0.25, 0.5, 0.75, 1)


class HammingNeighborsLDL(NeighborsLDL):
    """Base of estimators that average Hamming neighbours.

    A subclass's `_learn` sets `hyperplanes_`, and `averager_`, `n_neighbors_` and `shrinkage_`,
    usually by calling `_set_neighbors`.
    """

    hyperplanes_: Any
    averager_: CodeAverager
    shrinkage_: float

    @property
    def codes_(self) -> Codes:
        return self.averager_.codes

    def _encode(self, X: Array) -> Codes:
        return self.hyperplanes_.encode(X, thread_count(self.n_jobs))

    def _entries(self, X: Array, D: Array) -> tuple[Codes, Array]:
        """Return the codes of new labelled rows, and their values for the averager."""
        return self._encode(X), D

    def _with_rows(self, X: Array, D: Array) -> CodeAverager:
        old, (codes, values) = self.averager_, self._entries(X, D)
        return CodeAverager(
            old.n_bits, np.vstack([old.codes, codes]), np.vstack([old.distributions, values])
        )

    def _tunes_neighbors(self) -> bool:
        if self.n_neighbors != "auto":
            check_integer("n_neighbors", self.n_neighbors)
        return self.n_neighbors == "auto"

    def _count_tuning_rows(self, n_rows: int) -> int:
        # Each is a search of all rows, and with many rows the choice matters less.
        return min(n_rows, 1000 if n_rows < 100_000 else 400) if self._tunes_neighbors() else 0

    def _set_neighbors(self, averager: CodeAverager, rows: Array, queries: Codes) -> None:
        """Keep the training codes. For "auto", tune on `rows` with their held-out `queries`."""
        self.averager_ = averager
        n_rows = len(averager.codes)
        if self.n_neighbors != "auto":
            self.n_neighbors_, self.shrinkage_ = min(int(self.n_neighbors), n_rows), 0.0
        elif n_rows == 1:
            self.n_neighbors_, self.shrinkage_ = 1, 0.0
        else:
            self.n_neighbors_, self.shrinkage_ = self._tune(rows, queries)

    def _tune(self, rows: Array, queries: Codes) -> tuple[int, float]:
        averager = self.averager_
        ks = sorted({min(k, len(averager.codes) // 2) for k in _NEIGHBOR_COUNTS})
        averages = averager.average_others(queries, rows, ks, thread_count(self.n_jobs))
        truth = averager.distributions[rows]
        scores = np.array(
            [
                np.einsum("kij->ki", np.minimum(truth, (1 - s) * averages + s * averager.mean))
                for s in _SHRINKAGES
            ]
        )
        best_shrinkage, best_k = divmod(int(scores.sum(axis=2).argmax()), len(ks))
        # More neighbours leave fewer exact zeros, so take the most that score as well within noise.
        losses = scores[best_shrinkage, best_k] - scores[best_shrinkage]
        as_good = losses.mean(axis=1) <= losses.std(axis=1) / np.sqrt(len(rows))
        return ks[np.flatnonzero(as_good)[-1]], float(_SHRINKAGES[best_shrinkage])

    def _predict(self, X: Array) -> Array:
        means = self.averager_.average(
            self._encode(X), self.n_neighbors_, thread_count(self.n_jobs)
        )
        if self.shrinkage_:
            means += self.shrinkage_ * (self.averager_.mean - means)
        return means
