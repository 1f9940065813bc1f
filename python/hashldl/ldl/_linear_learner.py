"""Logistic regression on soft labels as a learner for step 1, on dense or sparse rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, hstack

from hashldl._base.limits import check_result_size
from hashldl._base.matrices import as_floats, is_sparse, row_slices
from hashldl._base.threads import for_each
from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, TrainingSet
from hashldl.ldl._learner import Predictor
from hashldl.ldl._pooling import TINY, cross_entropies, softmax
from hashldl.ldl.logit_functions import AsTargets, Linear

_MAX_ROWS, _MAX_DENSE_VALUES = 1 << 18, 1 << 24
_PENALTIES = 30 / 3.0 ** np.arange(9)
_MAX_STEPS, _TOLERANCE = 60, 2e-5
_MEASURED_SPREAD = 0.5
_LEAST_SPREAD = 1e-12  # As a share of a column's size. Less is rounding.
_DENSE_SHARE = 0.3


class _Problem(NamedTuple):
    """Scaled rows. Logits are ``log_prior + (X - centre) @ W + b``, and b is the last row of W."""

    X: Any
    centre: Array
    D: Array
    weights: Array
    log_prior: Array

    def of(self, rows: Array) -> _Problem:
        return self._replace(X=self.X[rows], D=self.D[rows], weights=self.weights[rows])

    def loss(self, W: Array) -> tuple[float, Array]:
        W = W.astype(np.float32)
        P = softmax(self.X @ W[:-1] + (W[-1] - self.centre @ W[:-1] + self.log_prior))
        return float(self.weights @ cross_entropies(self.D, P)), P

    def solve(self, penalty: float, start: Array) -> Array:
        # Steps are measured against each coefficient's curvature, which varies widely.
        masses = np.append(self.weights @ (self.X * self.X), self.weights.sum())
        variances = np.exp(self.log_prior) * (1 - np.exp(self.log_prior)).clip(0.1)
        units = 1 / np.sqrt(np.outer(masses, variances) + penalty)

        def objective(flat: Array) -> tuple[float, Array]:
            W = flat.reshape(units.shape) * units
            loss, P = self.loss(W)
            errors = ((P - self.D) * self.weights[:, None]).astype(np.float32)
            total = errors.sum(axis=0)
            slopes = np.vstack([self.X.T @ errors - np.outer(self.centre, total), total])
            return loss + penalty / 2 * np.vdot(W, W), ((slopes + penalty * W) * units).ravel()

        options = {"maxiter": _MAX_STEPS, "ftol": _TOLERANCE, "maxcor": 4}
        found = minimize(
            objective, (start / units).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        return found.x.reshape(units.shape) * units


def _scaled(X: Any) -> tuple[Any, Array, Array, Array]:
    """Return ``X[:, used] * scales - shifts`` for the columns that two rows fill, and those three.

    Mostly filled columns are measurements, and get one centre and spread. The rest are counts or
    flags.
    """
    if is_sparse(X):
        X = csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
        X.eliminate_zeros()
        counts, peaks = np.bincount(X.indices, minlength=X.shape[1]), np.zeros(X.shape[1])
        np.maximum.at(peaks, X.indices, np.abs(X.data))
    else:
        counts, peaks = np.count_nonzero(X, axis=0), np.abs(X, dtype=np.float64).max(axis=0)
    is_filled = counts > max(1, X.shape[0] / 2)
    filled, rare = np.flatnonzero(is_filled), np.flatnonzero(~is_filled & (counts > 1))
    measured = as_floats(X[:, filled]) / peaks[filled]
    centres, spreads = measured.mean(axis=0), measured.std(axis=0)
    factors = _MEASURED_SPREAD / np.where(spreads > _LEAST_SPREAD, spreads, np.inf)
    measured -= centres
    measured *= factors
    flags = csr_array(X[:, rare].astype(np.float64))
    flag_scales = 1 / peaks[rare].clip(min(1, peaks[rare].max(initial=TINY)))
    flags.data *= flag_scales[flags.indices]
    if measured.size + flags.nnz > _DENSE_SHARE * X.shape[0] * (len(filled) + len(rare)):
        scaled = np.hstack([measured, flags.toarray()], dtype=np.float32)
    else:
        scaled = hstack([csr_array(measured, dtype=np.float32), flags], "csr", np.float32)
    scales, shifts = np.append(factors / peaks[filled], flag_scales), centres * factors
    return scaled, np.append(filled, rare), scales, np.pad(shifts, (0, len(rare)))


def _by_fold(part: TrainingSet, folds: Array, models: list[Linear], n_threads: int) -> Array:
    logits = np.empty((len(part), len(models[0].bias)))

    def predict(rows: slice) -> None:
        X = part.features[rows] if part.is_sparse else as_floats(part.features[rows])
        for fold, model in enumerate(models):
            inside = np.flatnonzero(folds[rows] == fold)
            logits[rows][inside] = model(X[inside], 1)

    for_each(predict, row_slices(len(part), 256 if part.is_sparse else part.shape[1]), n_threads)
    return logits


@dataclass
class LinearLearner:
    seed: int
    n_threads: int

    name = "linear"

    def fit_logits(self, data: TrainingSet) -> tuple[Linear, Array]:
        """Return the mean of one model for each fold, and each row's logits from its own fold's."""
        n_labels, n_folds = len(data.label_mean), data.folds.max() + 1
        check_result_size(data.shape[1], n_labels * (n_folds + 1), 8)
        count = _MAX_ROWS if data.is_sparse else min(_MAX_ROWS, _MAX_DENSE_VALUES // data.shape[1])
        rows, weights = Draw(data, count, np.random.default_rng(self.seed)).first()
        (X, used, scales, shifts), folds = _scaled(data.take(rows).features), data.folds[rows]
        problem = _Problem(
            X,
            X.sum(axis=0) / np.float32(len(rows)),
            data.distributions[rows],
            np.ones(len(rows)) if weights is None else weights,
            np.log(data.label_mean + TINY),
        )
        penalty, first = _choose_penalty(problem, folds == 0)
        shape = data.shape[1], n_labels

        def solve(fold: int) -> Linear:
            # Another fold's solution has seen this fold, so it cannot be the start.
            W = problem.of(folds != fold).solve(penalty, 0 * first) if fold else first
            coefficients = np.zeros(shape)
            coefficients[used] = W[:-1] * scales[:, None]
            return Linear(coefficients, W[-1] - (problem.centre + shifts) @ W[:-1])

        models = data.side_by_side(solve, range(n_folds), self.n_threads)
        mean = Linear(
            sum(model.weights for model in models) / n_folds,
            sum(model.bias for model in models) / n_folds,
        )
        held_out = data.map(_by_fold, data.split(data.folds), models, n_threads=self.n_threads)
        return mean, data.gather(held_out)

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        linear, logits = self.fit_logits(data)
        predictor = AsTargets.of(linear, data.label_mean)
        return predictor, predictor.convert(logits).astype(np.float32)


def _choose_penalty(problem: _Problem, held_out: Array) -> tuple[float, Array]:
    """Relax the penalty while the rows held out gain. Return it, with the other rows' solution."""
    train, test = problem.of(~held_out), problem.of(held_out)
    W = np.zeros((problem.X.shape[1] + 1, len(problem.log_prior)))
    chosen, least = _PENALTIES[0], np.inf
    for penalty in _PENALTIES:
        solution = train.solve(penalty, W)
        if (loss := test.loss(solution)[0]) >= least:
            break
        chosen, least, W = penalty, loss, solution
    return chosen, W
