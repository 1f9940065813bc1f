"""LDSVR: multi-output support vector regression on the logits of the degrees."""

from dataclasses import KW_ONLY
from typing import Literal

import numpy as np
from scipy.special import log_expit, logit

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Seed
from hashldl._base.validation import check_integer, check_number
from hashldl._rows.training_set import Draw, TrainingSet
from hashldl.ldl._kernel_ridge import choose_anchors, fit_ridge
from hashldl.ldl._pooling import softmax
from hashldl.ldl._views import Sample, standard_view, tune
from hashldl.ldl.base import LDLEstimator
from hashldl.ldl.held_out import HeldOut, HoldOut

_TUNING_ROWS = 500
# Zero has no logit, so a degree stays this share of its label's mean away from 0, and from 1 alike.
_FLOOR = 0.1
_TINY = 1e-9


@with_parameters
class LDSVR(LDLEstimator):
    """Label distribution support vector regression (Geng & Hou 2015).

    It lowers ``|W|² / 2 + C Σ max(0, |r| - epsilon)²``, where r is the vector of a row's residuals
    in logits: all labels share one tube. The kernel is Gaussian, on standardised features.

    Parameters
    ----------
    C : float or "auto"
        "auto" chooses it by leave-one-out error on a sample.
    epsilon : float
        The tube's radius.
    width : float
        The kernel is ``exp(-distance² / (width * mean distance²))``.
    n_anchors : int
        The rows, at most 4,096, that span the regression on a large set. A set of up to twice as
        many rows, and at most 4,096, is solved exactly.
    max_iter : int
    tol : float
        Stop once the rows' places in the tube move by this share of the residuals' size.
    random_state : int, RandomState or None
        Seeds the anchors and the sample.

    Attributes
    ----------
    C_ : float
    n_iter_ : int

    Examples
    --------
    >>> from hashldl import LDSVR, datasets
    >>> X, D = datasets.load("digits")
    >>> LDSVR(random_state=0).fit(X[::2], D[::2]).score(X[1::2], D[1::2]) > 0.85
    True
    """

    C: float | Literal["auto"] = "auto"
    _: KW_ONLY
    epsilon: float = 0.1
    width: float = 1.0
    n_anchors: int = 1024
    max_iter: int = 20
    tol: float = 0.01
    random_state: Seed = None
    n_jobs: int | None = None

    _bears_heavy_tails = True

    def _tunes_itself(self) -> bool:
        return self.C == "auto"

    def _learn(self, data: TrainingSet) -> HoldOut | None:
        epsilon = check_number("epsilon", self.epsilon, allow_zero=True)
        width, tol = check_number("width", self.width), check_number("tol", self.tol)
        max_iter = check_integer("max_iter", self.max_iter)
        C = None if self.C == "auto" else check_number("C", self.C)
        X, D, random = data.features, data.distributions, generator(self.random_state)
        anchors = choose_anchors(data, self.n_anchors, random)
        draw = Draw(data, _TUNING_ROWS, random)

        mean = data.label_mean.clip(_TINY, 1 - _TINY)
        logits = logit(D.clip(_FLOOR * mean, 1 - _FLOOR * (1 - mean)))
        self.mean_logits_ = np.average(logits, axis=0, weights=data.weights)
        targets = (logits - self.mean_logits_).astype(np.float32)
        with one_blas_thread():
            sample = Sample.of(data, targets, draw)
            view = standard_view(sample.features)[0]._replace(multiscale=False, width=width)
            if C is None:
                C = 0.5 / tune(view, sample, vary_width=False)[0].ridge
            self.C_ = C
            kernel = view.kernel(X[anchors])
            solver = fit_ridge(
                kernel, anchors, data, targets, 0.5 / C, thread_count(self.n_jobs), False
            )

            # The loss is the squared distance from r to the tube. Holding the nearest point of the
            # tube fixed leaves a ridge regression, whose matrix is factorised only once.
            slack, fitted, self.n_iter_ = np.zeros_like(targets), targets, 1
            while self.n_iter_ < max_iter and epsilon > 0:
                residuals = solver.residuals() + slack
                norms = np.sqrt(np.einsum("ij,ij->i", residuals, residuals))
                previous, slack = slack, residuals * (epsilon / norms.clip(epsilon))[:, None]
                if np.linalg.norm(slack - previous) <= tol * np.linalg.norm(norms):
                    break
                solver.retarget(fitted := targets - slack)
                self.n_iter_ += 1
        self.regression_ = solver.function

        def hold_out(count: int) -> HeldOut:
            rows, weights = Draw(data, count, random).first()
            with one_blas_thread():
                logits = fitted[rows] - solver.held_out_residuals(rows) + self.mean_logits_
            return HeldOut(rows, weights, softmax(log_expit(logits)))

        return hold_out if self._tunes_itself() else None

    def _predict(self, X: Array) -> Array:
        logits = self.regression_(X, thread_count(self.n_jobs)) + self.mean_logits_
        return softmax(log_expit(logits))
