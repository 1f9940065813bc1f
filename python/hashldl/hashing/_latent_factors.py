"""The latent factors of LFH (Zhang et al. 2014), with one factor for each distinct set of labels.

Two rows share a label with probability ``sigmoid(u · v / 2)``. The objective is the mean
log-likelihood of all pairs of rows, less the mean of ``|u|² / 2 beta``.
"""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.special

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.threads import for_each
from hashldl._base.types import Array

_MIN_COLUMNS = 256
_MAX_HALVINGS = 20
_CHUNK_VALUES = 1 << 19
# A class whose share of the rows is below 1 / beta has a factor of 0 at the optimum.
_AUTO_BETA_TIMES_DENSITY = 30


def group_label_sets(labels: Any) -> tuple[Any, Array]:
    """Return the distinct rows of a sparse 0/1 matrix, and which of them each row equals."""
    # A set's key is a sum of random 128-bit numbers, so wide matrices are never made dense.
    label_keys = np.random.PCG64(0).random_raw((labels.shape[1], 2))
    keys = labels.astype(np.uint64) @ label_keys
    groups = _core.Groups(keys)
    group_of_row, first_rows = groups.group_of_row, groups.first_rows
    return labels[first_rows], group_of_row


class LatentFactors:
    def __init__(
        self,
        sets: Any,
        counts: Array,
        *,
        n_bits: int,
        beta: float | None,
        random: np.random.Generator,
        n_threads: int,
    ) -> None:
        self._sets, self._shares = sets, counts / counts.sum()
        self._random, self._n_threads = random, n_threads
        self._n_columns = min(len(counts), max(_MIN_COLUMNS, 2 * n_bits))
        self.covers_all_pairs = self._n_columns == len(counts)
        if beta is None:
            beta = _AUTO_BETA_TIMES_DENSITY / self._similar_share()
        self._beta = beta
        self._halvings = 0  # Of the last step. The next will need about as many.
        # Sets with a label in common start near one another.
        sizes = np.diff(sets.indptr).clip(1)[:, None]
        self.U = sets @ random.standard_normal((sets.shape[1], n_bits), np.float32)
        self.U /= np.sqrt(sizes * n_bits)

    def _similar_share(self) -> float:
        """Return about what share of all pairs of rows have a label in common."""
        return float(min(1, np.square(self._sets.T @ self._shares).sum())) or 1

    def _similarity(self, rows: slice | Array, columns: Array) -> Array:
        return (self._sets[rows] @ self._sets[columns].T).toarray() > 0

    @cached_property
    def _all_similarities(self) -> Array:
        return self._similarity(slice(None), np.arange(len(self._shares)))

    def _objective(self, U: Array, similar: Array, weights: Array) -> float:
        logits = U @ U.T / 2
        likelihood = weights @ scipy.special.log_expit(np.where(similar, logits, -logits)) @ weights
        return float(likelihood - weights @ np.einsum("ij,ij->i", U, U) / (2 * self._beta))

    def _newton_step(self, columns: Array, weights: Array, dtype: Any) -> Any:
        """Return a function that gives rows' steps to the top of a quadratic lower bound.

        The logistic curve's slope is at most 1/4, so one bound on the curvature serves every row.
        """
        weighted = columns * weights[:, None]
        n_columns, n_bits = columns.shape
        if n_columns < n_bits:  # Woodbury's identity leaves a smaller matrix to invert.
            inner = np.linalg.inv(columns @ weighted.T + 8 / self._beta * np.eye(n_columns))
            inverse = self._beta * (np.eye(n_bits) - weighted.T @ inner @ columns)
        else:
            inverse = np.linalg.inv(columns.T @ weighted / 8 + np.eye(n_bits) / self._beta)
        quarter = np.asarray(columns.T / 4, dtype)
        pull = np.asarray(weighted @ inverse, dtype)
        shrink = np.asarray(inverse / self._beta, dtype)

        def step(U: Array, similar: Array) -> Array:
            errors = similar - (1 + np.tanh(U @ quarter)) / 2
            return errors @ pull - U @ shrink

        return step

    def sweep(self) -> tuple[float, float]:
        """Update every factor against sampled columns of the similarity matrix.

        Return the objective over the pairs of those columns, before and after.
        """
        n_sets = len(self._shares)
        if self.covers_all_pairs:
            return self._update_columns(np.arange(n_sets), self._shares, self._all_similarities)
        drawn = self._random.choice(n_sets, self._n_columns, p=self._shares)
        columns, counts = np.unique(drawn, return_counts=True)
        similar = self._similarity(columns, columns)
        objectives = self._update_columns(columns, counts / counts.sum(), similar)
        self._update_others(columns, counts / counts.sum())
        return objectives

    def _update_columns(
        self, columns: Array, weights: Array, similar: Array
    ) -> tuple[float, float]:
        U = self.U[columns].astype(np.float64)
        before = self._objective(U, similar, weights)
        step = self._newton_step(U, weights, np.float64)(U, similar)
        # The bound holds while the other factors stand still. Here all move, and may overshoot.
        for halvings in range(max(0, self._halvings - 1), _MAX_HALVINGS):
            moved = (U + step / 2**halvings).astype(np.float32)
            after = self._objective(moved.astype(np.float64), similar, weights)
            if after >= before:
                self.U[columns], self._halvings = moved, halvings
                return before, after
        return before, before

    def _update_others(self, columns: Array, weights: Array) -> None:
        fixed = self.U[columns]
        step = self._newton_step(fixed.astype(np.float64), weights, np.float32)

        def update(rows: slice) -> None:
            similar = self._similarity(rows, columns)
            # A set that met none of its kind would learn only to shun them all.
            self.U[rows] += step(self.U[rows], similar) * similar.any(axis=1, keepdims=True)

        chunks = row_slices(len(self.U), len(columns), _CHUNK_VALUES)
        for_each(update, chunks, self._n_threads)
        self.U[columns] = fixed
