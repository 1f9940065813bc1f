"""The maximum entropy model, trained by BFGS or by improved iterative scaling."""

from dataclasses import KW_ONLY
from functools import cached_property, partial
from typing import Literal

import numpy as np
from scipy.optimize import minimize

from hashldl._base.estimator import with_parameters
from hashldl._base.matrices import row_slices
from hashldl._base.threads import one_blas_thread, parallel_map, thread_count
from hashldl._base.types import Array
from hashldl._base.validation import check_choice, check_integer, check_number
from hashldl._linalg.summation import add_up
from hashldl._linalg.whitening import Whitening, check_penalty, whiten
from hashldl._rows.training_set import Draw, TrainingSet, weighted, weights_at
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.ldl._pooling import softmax
from hashldl.ldl.base import LDLEstimator
from hashldl.ldl.held_out import HeldOut, HoldOut

_CHUNK_VALUES = 1 << 20
_TINY = 1e-12


class _Problem:
    """The penalised cross-entropy per row, as a function of the weights on whitened rows."""

    def __init__(
        self, whitening: Whitening, data: TrainingSet, curvature: float, n_threads: int
    ) -> None:
        D, mean = data.distributions, data.label_mean + _TINY
        self._rows, self._D, self._n_threads = whitening.rows, D, n_threads
        self._weights = data.weights
        self._chunks = row_slices(len(D), self._rows.shape[1] + D.shape[1], _CHUNK_VALUES)
        self.penalties = curvature * whitening.penalties[:, None]
        self.start = np.zeros((self._rows.shape[1], D.shape[1]))
        self.start[-1] = np.log(mean)
        # Roughly the Hessian's diagonal. A rare label's curvature grows as it is learned.
        variances = 1 - whitening.penalties[:, None]
        self.curvatures = variances * (mean + 0.1 / len(mean)) + self.penalties

    @cached_property
    def _sizes(self) -> Array:
        """Each |value| times its row's sum of them, which iterative scaling calls f#."""
        sizes = np.abs(self._rows)
        sizes *= np.einsum("ij->i", sizes)[:, None]
        return weighted(sizes, self._weights)

    def evaluate(self, weights: Array, *, with_bound: bool = False) -> list[Array]:
        """Return the loss, its gradient and, if asked, the curvature of IIS's bound on it."""
        singles = weights.astype(np.float32)
        sizes = self._sizes if with_bound else None

        def of_chunk(rows: slice) -> list[Array]:
            Z, D = self._rows[rows], self._D[rows]
            P = softmax(Z @ singles)
            own = weights_at(self._weights, rows)
            loss = -np.einsum("ij,ij->", weighted(D, own), np.log(P))
            sums = [loss, Z.T @ weighted(P - D, own).astype(np.float32)]
            return sums if sizes is None else [*sums, sizes[rows].T @ P.astype(np.float32)]

        totals = add_up(parallel_map(of_chunk, self._chunks, self._n_threads))
        decay = self.penalties * weights
        extras = [np.vdot(decay, weights) / 2, decay, 0]
        return [total / len(self._D) + extra for total, extra in zip(totals, extras, strict=False)]


def _left_out(
    data: TrainingSet, whitening: Whitening, problem: _Problem, weights: Array, count: int
) -> HeldOut:
    """Predict rows as if each had been left out, by one Newton step on a diagonal Hessian."""
    rows, row_weights = Draw(data, count, np.random.default_rng(0)).first()
    Z, D = whitening.rows[rows], data.distributions[rows]
    logits = Z @ weights.astype(np.float32)
    P = softmax(logits)
    slopes = P * (1 - P) * (D.shape[1] / max(1, D.shape[1] - 1))
    squares = np.square(Z)
    curvatures = (
        weighted(squares, row_weights).T @ slopes.astype(np.float32) / len(rows) + problem.penalties
    )
    pulls = squares @ (1 / (len(data) * curvatures + 1e-3)).astype(np.float32)
    pulls = weighted(pulls, weights_at(data.weights, rows))
    leverages = np.minimum(pulls * slopes, 0.9)
    return HeldOut(rows, row_weights, softmax(logits - pulls * (D - P) / (1 - leverages)))


def _bfgs(problem: _Problem, max_iter: int, tol: float) -> tuple[Array, int]:
    units = 1 / np.sqrt(problem.curvatures)

    def weights_at(step: Array) -> Array:
        return problem.start + units * step.reshape(units.shape)

    def objective(step: Array) -> tuple[float, Array]:
        loss, gradient = problem.evaluate(weights_at(step))
        return float(loss), (units * gradient).ravel()

    options = {"maxiter": max_iter, "ftol": tol, "gtol": 0}
    result = minimize(objective, np.zeros(units.size), jac=True, method="L-BFGS-B", options=options)
    return weights_at(result.x), max(1, result.nit)


def _iis(problem: _Problem, max_iter: int, tol: float) -> tuple[Array, int]:
    """Take a Newton step on each of IIS's equations, stretched for as long as the loss falls.

    The bound behind those equations is so cautious that unstretched steps take thousands of rounds.
    """
    weights, stretch = problem.start, 1.0
    loss, gradient, bound = problem.evaluate(weights, with_bound=True)
    for iteration in range(1, max_iter + 1):
        step = -gradient / (bound / stretch + problem.penalties + _TINY)
        trial = weights + step
        outcome = problem.evaluate(trial, with_bound=True)
        gain, promised = loss - outcome[0], _TINY - np.vdot(gradient, step)
        if gain > 0:
            weights, (loss, gradient, bound) = trial, outcome
        if gain <= tol and np.vdot(gradient, gradient / problem.curvatures) <= 2 * tol:
            return weights, iteration
        # Move to the lowest point of the parabola through this step.
        shortfall = max(1 - gain / promised, 0.05)
        stretch = np.clip(stretch * max(0.5 / shortfall, 0.1), 0.1, 1e9)
    return weights, max_iter


@with_parameters
class MaxEntLDL(LDLEstimator):
    """The maximum entropy model: a softmax of linear scores, fitted for least KL divergence.

    This is BFGS-LDL (Geng 2016) or IIS-LDL (Geng, Yin & Zhou 2013), with an intercept and a ridge
    penalty. Both solvers approach the same optimum.

    Parameters
    ----------
    solver : "bfgs" or "iis"
    alpha : float or "auto"
        The loss is the mean KL divergence plus alpha / 2 times the squared weights of standardised
        features. "auto" chooses the penalty by generalised cross-validation of a linear fit.
    max_iter : int
    tol : float
        Stop once an iteration lowers the loss by about this little.

    Attributes
    ----------
    coef_ : array of shape (n_labels, n_features)
    intercept_ : array of shape (n_labels,)
        A prediction is the softmax of ``X @ coef_.T + intercept_``.
    n_iter_ : int

    Examples
    --------
    >>> from hashldl import MaxEntLDL, datasets
    >>> X, D = datasets.load("digits")
    >>> MaxEntLDL().fit(X[::2], D[::2]).score(X[1::2], D[1::2]) > 0.85
    True
    """

    _finds_nonfinite = True

    solver: Literal["bfgs", "iis"] = "bfgs"
    _: KW_ONLY
    alpha: float | Literal["auto"] = "auto"
    max_iter: int = 200
    tol: float = 1e-6
    n_jobs: int | None = None

    def _tunes_itself(self) -> bool:
        return self.alpha == "auto"

    def _learn(self, data: TrainingSet) -> HoldOut | None:
        solve = _bfgs if check_choice("solver", self.solver, ("bfgs", "iis")) == "bfgs" else _iis
        max_iter = check_integer("max_iter", self.max_iter)
        tol = check_number("tol", self.tol, allow_zero=True)
        alpha, n_threads = check_penalty("alpha", self.alpha), thread_count(self.n_jobs)
        # Near the mean, the softmax's slope turns a ridge on degrees into one on logits.
        mean = data.label_mean
        slope = max(1 - mean @ mean, _TINY) / max(1, len(mean) - 1)
        with one_blas_thread():
            whitening = whiten(data, None if alpha is None else alpha / slope, n_threads)
            problem = _Problem(whitening, data, slope, n_threads)
            weights, self.n_iter_ = solve(problem, max_iter, tol)
            self.logits_ = Hyperplanes(*whitening.centring, whitening.on_features(weights))
        if alpha is not None:
            return None
        if data.groups is not None:
            return partial(self._cross_fit, data)
        return partial(_left_out, data, whitening, problem, weights)

    def _predict(self, X: Array) -> Array:
        return softmax(self.logits_.project(X, thread_count(self.n_jobs)))

    @property
    def coef_(self) -> Array:
        return self.logits_.weights[:-1].T * self.logits_.centring.scale

    @property
    def intercept_(self) -> Array:
        return self.logits_.weights[-1] - self.coef_ @ self.logits_.centring.mean
