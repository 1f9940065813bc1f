"""Prediction from Hamming neighbours, for every estimator that learns codes."""

from typing import Any, Self

import numpy as np

from hashldl import _core
from hashldl._base.estimator import generator
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._base.validation import check_integer
from hashldl._rows.training_set import Draw, TrainingSet, effective_share
from hashldl._rows.votes import Pooled, squares
from hashldl.ldl._pooling import TINY, Opinions, cross_entropies, fit_pooling, pool
from hashldl.ldl.averaging import CodeAverager
from hashldl.ldl.held_out import HeldOut, HoldOut
from hashldl.ldl.neighbors import NeighborsLDL

_NEIGHBOR_COUNTS = (10, 20, 50, 100)
_MAX_NEIGHBORS = 1000
_SHRINKAGES = (0.01, 0.1, 0.3, 0.7)


class HammingNeighborsLDL(NeighborsLDL):
    """Base of estimators that average Hamming neighbours."""

    hyperplanes_: Any
    averager_: CodeAverager

    @property
    def codes_(self) -> Codes:
        return self.averager_.codes

    def _encode(self, X: Array) -> Codes:
        return self.hyperplanes_.encode(X, thread_count(self.n_jobs))

    def _entries(self, X: Array, D: Array) -> tuple[Codes, Array]:
        """Return the codes of new labelled rows, and their values for the averager."""
        return self._encode(X), D

    def _with_rows(self, X: Array, D: Array, weights: Array) -> CodeAverager:
        return self.averager_.added(*self._entries(X, D), weights)

    def _keep_twins(self, pooled: Pooled) -> None:
        if not pooled.twins.exist:
            return
        old, twins = self.averager_, pooled.twins.of_row
        values = old.distributions[twins]
        values[:, : self.n_labels_] = pooled.distributions
        weights = pooled.shares * (1 if old.weights is None else old.weights[twins])
        self.averager_ = CodeAverager(old.n_bits, old.codes[twins], values, weights, twins)

    def _tunes_neighbors(self) -> bool:
        if self.n_neighbors != "auto":
            check_integer("n_neighbors", self.n_neighbors)
        return self.n_neighbors == "auto"


class LinearCodesLDL(HammingNeighborsLDL):
    """Base of those that predict the neighbours' mean: as it is, or calibrated if k is "auto"."""

    random_state: Seed

    shrinkage_: float
    # Both are None where the mean is used as it is.
    log_prior_: Any
    pooling_weights_: Any

    def _learn_neighbors(
        self, data: TrainingSet, rows: Array, random: np.random.Generator
    ) -> Codes:
        """Set `hyperplanes_` and `averager_`. Return the held-out codes of `rows`."""
        raise TypeError(f"{type(self).__name__} is a base class")

    def _wants_fence(self) -> bool:
        return self._tunes_neighbors()

    def _learn(self, data: TrainingSet) -> HoldOut | None:
        random = generator(self.random_state)
        # Each row to tune on is a search of all rows, and with many rows the choice matters less.
        count = 1000 if len(data) < 100_000 else 400
        rows, weights = Draw(data, count if self._tunes_neighbors() else 0, random).first()
        queries = self._learn_neighbors(data, rows, random)
        self.shrinkage_, self.log_prior_, self.pooling_weights_ = 0.0, None, None
        if self.n_neighbors != "auto":
            self.n_neighbors_ = min(int(self.n_neighbors), len(data))
            return None
        self.n_neighbors_, P = 1, data.distributions
        if len(data) > 1:
            ks, averages = self._held_out_averages(data, rows, queries, random)
            with one_blas_thread():
                P = self._tune(ks, averages, data.distributions[rows], weights)
        return lambda count: HeldOut(rows, weights, P)

    def _held_out_averages(
        self, data: TrainingSet, rows: Array, queries: Codes, random: np.random.Generator
    ) -> tuple[list[int], Array]:
        n_threads, most = thread_count(self.n_jobs), min(len(data) // 2, _MAX_NEIGHBORS)
        # Where a few rows have most of the weight, it takes more rows to meet as many of them.
        ks = sorted({min(round(k / effective_share(data.weights)), most) for k in _NEIGHBOR_COUNTS})
        if data.groups is None:
            return ks, self.averager_.average_others(queries, rows, ks, n_threads)

        def averages(model: Self, others: TrainingSet, X: Array) -> Array:
            model._learn_neighbors(others, rows[:0], random)
            codes = model.hyperplanes_.encode(X, n_threads)
            return model.averager_.average_others(codes, None, ks, n_threads).swapaxes(0, 1)

        return ks, self._by_folds(data, rows, averages).swapaxes(0, 1)

    def _tune(self, ks: list[int], averages: Array, D: Array, weights: Array | None) -> Array:
        """Choose the neighbours, and calibrate their mean. Return the held-out predictions."""
        weights, mean = np.ones(len(D)) if weights is None else weights, self.mean_
        singles, truth = averages.astype(np.float32), D.astype(np.float32)
        losses = [
            cross_entropies(truth, (1 - s) * singles + (s * mean + TINY).astype(np.float32))
            @ weights
            for s in _SHRINKAGES
        ]
        best_shrinkage, best_k = divmod(int(np.argmin(losses)), len(ks))
        self.n_neighbors_, self.shrinkage_ = ks[best_k], _SHRINKAGES[best_shrinkage]
        opinions = self._opinions_of_mean(averages[best_k])
        # These rows' labels stray from the mean by chance, and predictions follow them in part.
        errors, variance = (weights @ squares(D - P) for P in (averages[best_k], mean))
        rows_mean = mean + max(0, 1 - errors / (variance + TINY)) * (weights @ D / len(D) - mean)
        self.log_prior_, self.pooling_weights_ = fit_pooling(
            Opinions(opinions, D, weights), mean, rows_mean
        )
        return pool(self.log_prior_, opinions, self.pooling_weights_)

    def _opinions_of_mean(self, means: Array) -> Array:
        """Return the neighbours' mean as a log ratio to the training mean, and as an offset."""
        offsets = means - self.mean_
        return np.array([np.log1p((1 - self.shrinkage_) * offsets / (self.mean_ + TINY)), offsets])

    def _predict(self, X: Array) -> Array:
        means = self.averager_.average(
            self._encode(X), self.n_neighbors_, thread_count(self.n_jobs)
        )
        if self.pooling_weights_ is not None:
            pooling = self.shrinkage_, self.log_prior_, self.pooling_weights_
            _core.pool_means(means, self.mean_, *pooling, TINY)
        elif self.shrinkage_:
            means += self.shrinkage_ * (self.averager_.mean - means)
        return means
