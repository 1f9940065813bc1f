"""The alternating optimisation of DBC-LDL (Wang & Geng 2019), from sums over the rows.

The names are the paper's: X holds centred features and a column of ones, D the distributions, and
D̃ their directions from the mean. The core expands each row to Z = [X, D - mean, D̃] and returns
ZᵀB for the codes B, which is all that the P and W steps need.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg

from hashldl import _core
from hashldl._base.matrices import as_floats, float_chunks
from hashldl._base.types import Array, Codes
from hashldl._linalg.centring import adaptive_gram_matrix, find_centring, fold_grams
from hashldl._linalg.ridge import cholesky_factor, choose_penalty
from hashldl._linalg.summation import total_of
from hashldl._rows.training_set import TrainingSet, weighted, weights_at
from hashldl.codes import clear_padding, n_words, pack, unpack
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.hashing.labelled_planes import LabelledHyperplanes

PAPER_GAMMA = 1e-2
# The similarity term grows with the square of the rows and the others only in proportion, so on
# large sets it would swamp them. With an automatic gamma it is scaled to at most this many rows.
_MAX_GRAPH_ROWS = 10_000
# Rows are rounded to float32, so a ridge below this share of a column's squares fits noise.
_MIN_RELATIVE_RIDGE = 1e-12


def _start(
    part: TrainingSet, expander: _core.Expander, seed: int, n_bits: int, n_threads: int
) -> tuple[Codes, Array]:
    """Return random codes, and for each bit the sum of the rows that have it set.

    A row's code depends only on the seed and the row's number, however the rows are cut.
    """
    X, D = part.features, part.distributions
    stream = np.random.PCG64(seed).advance(part.first_row * n_words(n_bits))
    codes = clear_padding(stream.random_raw((len(X), n_words(n_bits))), n_bits)
    sums = (
        expander.weighted(weights_at(part.weights, rows)).sum_set_rows(
            chunk, D[rows], codes[rows], n_bits, n_threads
        )
        for rows, chunk in float_chunks(X)
    )
    return codes, total_of(sums)


def _step(part: TrainingSet, codes: Codes, planes: LabelledHyperplanes, n_threads: int) -> Any:
    return planes.update(part, codes, n_threads)


def _encode(part: TrainingSet, planes: Hyperplanes, n_threads: int) -> Codes:
    return planes.encode(part.features, n_threads)


class DBCSolver:
    def __init__(
        self,
        data: TrainingSet,
        *,
        n_bits: int,
        alpha: float,
        beta: float,
        gamma: float | None,
        seed: int,
        n_threads: int,
    ) -> None:
        self._data, self._label_mean, D = data, data.label_mean, data.distributions
        self._n_bits, self._alpha, self._beta, self._n_threads = n_bits, alpha, beta, n_threads
        (n, m), c = data.shape, D.shape[1]
        self._x, self._one = slice(0, m + 1), m
        self._offset, self._direction = slice(m + 1, m + 1 + c), slice(m + 1 + c, None)

        self._centring = find_centring(data, n_threads)
        self._expander = self._centring.expander(self._label_mean)
        self._gram = adaptive_gram_matrix(self._expander, data, n_threads)
        self._label_gram = weighted(D, data.weights).T @ D
        self._graph_weight = min(1, _MAX_GRAPH_ROWS / n) if gamma is None else 1
        self._label_gamma = PAPER_GAMMA if gamma is None else gamma
        self._ridge = self._choose_ridge(gamma)
        self._factor = cholesky_factor(self._gram[self._x, self._x] + np.diag(self._ridge))

        started = data.map(_start, self._expander, seed, n_bits, n_threads=n_threads)
        self.codes, set_sums = data.unzip(started)
        self._sums = (2 * data.reduce(set_sums) - self._gram[self._one]).T  # ZᵀB
        self.objective: list[float] = []

    def _choose_ridge(self, gamma: float | None) -> Array:
        """Return gamma / alpha for each column of X, in the scaled units that the core uses."""
        m, scale = self._one, self._centring.scale
        gram = self._gram[:m, :m]
        if gamma is None:
            cross = self._gram[:m, self._offset]
            square_sum = float(np.trace(self._gram[self._offset, self._offset]))
            folds = fold_grams(self._expander, self._data, self._n_threads)
            chosen = choose_penalty(gram, cross, square_sum, len(self._data), scale, folds)
            ridge = np.append(chosen, 0)
        else:
            ridge = gamma / self._alpha * np.append(scale.clip(1e-100, 1e100), 1) ** 2
        return np.maximum(ridge, _MIN_RELATIVE_RIDGE * np.diag(self._gram)[self._x].clip(1))

    def _label_sums(self) -> Array:
        return self._sums[self._offset] + np.outer(self._label_mean, self._sums[self._one])

    def _graph_sums(self) -> Array:
        return self._graph_weight * self._sums[self._direction]

    def iterate(
        self, max_iter: int, watched: Array, *, from_features: bool = False
    ) -> Iterator[None]:
        """Yield after each round of P, W and B steps. `watched` is for `leave_one_out_codes`.

        With `from_features`, the last B step gives the rows the codes that they have as queries.
        """
        for rounds_left in reversed(range(max_iter)):
            self._watched = watched, self.codes, self._graph_sums()
            P, W = self._solve_projections()
            n_flips = self._update_codes(P, W) if rounds_left or not from_features else 0
            self.hyperplanes = Hyperplanes(*self._centring, P)
            self.objective.append(self._objective(P, W))
            yield
            if n_flips == 0:
                break
        if from_features:
            self.codes = self._data.map(_encode, self.hyperplanes, n_threads=self._n_threads)

    def _solve_projections(self) -> tuple[Array, Array]:
        graph = self._gram[self._x, self._direction] @ self._graph_sums()
        P = scipy.linalg.cho_solve(
            self._factor, self._sums[self._x] + graph / self._alpha, check_finite=False
        )
        if self._beta == 0:
            return P, np.zeros((len(self._label_mean), self._n_bits))
        ridge = max(self._label_gamma / self._beta, _MIN_RELATIVE_RIDGE * len(self._data))
        identity = np.eye(len(self._label_gram))
        return P, np.linalg.solve(self._label_gram + ridge * identity, self._label_sums())

    def _update_codes(self, P: Array, W: Array) -> int:
        # The paper's B step, divided by alpha, as weights on the columns of Z.
        W = W * (self._beta / self._alpha)
        graph = self._gram[self._direction, self._x] @ P * (self._graph_weight / self._alpha)
        stacked = np.vstack([P, W, graph])
        stacked[self._one] += self._label_mean @ W
        weights = (stacked / (np.abs(stacked).max() or 1)).astype(np.float32)
        self.code_step = LabelledHyperplanes(*self._centring, self._label_mean, weights)
        stepped = self._data.map(_step, self.codes, self.code_step, n_threads=self._n_threads)
        self.codes, sums = self._data.unzip(stepped)
        change, n_flips = self._data.reduce(sums)
        self._sums += 2 * change.T
        return int(n_flips)

    def _objective(self, P: Array, W: Array) -> float:
        def squared_error(weights: Array, gram: Array, sums: Array) -> float:
            return len(self._data) * self._n_bits + float(
                np.vdot(weights, gram @ weights - 2 * sums)
            )

        graph = np.vdot(self._gram[self._direction, self._x] @ P, self._graph_sums())
        return float(
            -2 * graph
            + self._alpha * squared_error(P, self._gram[self._x, self._x], self._sums[self._x])
            + self._beta * squared_error(W, self._label_gram, self._label_sums())
            + self._alpha * np.vdot(P, self._ridge[:, None] * P)
            + self._label_gamma * np.vdot(W, W)
        )

    def leave_one_out_codes(self) -> Codes:
        """Return the watched rows' codes as queries, had each been left out of the last P step."""
        rows, codes, direction_sums = self._watched
        watched = self._data.take(rows)
        Z = self._expander.expand64(as_floats(watched.features), watched.distributions)
        X = Z[:, self._x]
        targets = 2.0 * unpack(self._data.gather(codes, rows), self._n_bits) - 1
        targets += Z[:, self._direction] @ direction_sums / self._alpha
        whitened = scipy.linalg.solve_triangular(
            self._factor[0], X.T, trans="T", check_finite=False
        )
        leverage = np.einsum("ij,ij->j", whitened, whitened)
        targets = weighted(targets, watched.weights)
        # The prediction left out is this divided by 1 - leverage, which keeps its sign.
        return pack(X @ self.hyperplanes.weights - leverage[:, None] * targets)
