"""Pooling opinions on a distribution: a softmax of the log prior plus their weighted sum."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import xlogy

from hashldl import _core
from hashldl._base.types import Array

TINY = 1e-9

_SMOOTHING = 1e-3  # Rounds the corner of |p - d|, for the optimiser.
_L1_POWER = 1.5
_KEPT_GAIN = 0.5
_NEWTON_STEPS = 20
_TOLERANCE = 1e-4


def softmax(logits: Array) -> Array:
    """Turn each row into a distribution with no exact zero. Float64 logits may be overwritten."""
    values = np.ascontiguousarray(logits, np.float64)
    _core.softmax(values)
    return values


def pool(log_prior: Array, opinions: Array, weights: Array) -> Array:
    """Combine `opinions`, of shape (opinions, rows, labels)."""
    return softmax(log_prior + np.einsum("k,kij->ij", weights, opinions))


def cross_entropies(D: Array, P: Array) -> Array:
    return -np.einsum("...j,...j->...", D, np.log(P))


def earned_share(gains: Array, weights: Array | None) -> float:
    """Return how much of the rows' mean gain to believe. One within its standard error is luck."""
    shares = np.full(len(gains), 1 / len(gains)) if weights is None else weights / weights.sum()
    mean = shares @ gains
    return max(0.0, 1 - np.square(shares * (gains - mean)).sum() / mean**2) if mean > TINY else 0.0


class Opinions(NamedTuple):
    """Held-out opinions on some rows, with those rows' true distributions and weights."""

    values: Array
    D: Array
    row_weights: Array

    def losses(self, log_prior: Array, weights: Array) -> Array:
        return cross_entropies(self.D, pool(log_prior, self.values, weights))

    def calibrate(self, log_prior: Array, weights: Array) -> Array:
        """Lower the KL divergence from these weights on, by Newton's method.

        Weights are never negative: a held-out mean leans away from the row left out, and a negative
        weight would read the row's labels from that.
        """
        values, n_rows = self.values, len(self.D)
        # As if one more row had been the prior, so that no errors among n rows promise only 1 / n.
        D = (self.D + np.exp(log_prior) / n_rows) * (n_rows / (n_rows + 1))
        counted, flat = D * self.row_weights[:, None], values.reshape(len(values), -1)
        own_terms = np.vdot(counted, np.log(D))

        def divergence(weights: Array) -> tuple[float, Array]:
            P = pool(log_prior, values, weights)
            return max(float(own_terms - np.vdot(counted, np.log(P))), 0) + TINY, P

        loss, P = divergence(weights)
        for _ in range(_NEWTON_STEPS):
            ridge, mass = loss / n_rows, P * self.row_weights[:, None]
            means = np.einsum("kij,ij->ki", values, P)
            curvature = (flat * mass.ravel()) @ flat.T - (means * self.row_weights) @ means.T
            slope = flat @ (mass - counted).ravel()
            jitter = 2 * ridge + TINY * (np.square(flat) @ mass.ravel()).sum()
            root = np.linalg.cholesky(curvature + jitter * np.eye(len(weights)))
            step = nnls(root.T, np.linalg.solve(root, curvature @ weights - slope))[0] - weights
            before = loss + ridge * weights @ weights
            for length in (1, 0.3, 0.1, 0):
                moved = weights + length * step
                loss, P = divergence(moved)
                if (gain := before - loss - ridge * moved @ moved) >= 0:
                    break
            weights = moved
            if gain <= _TOLERANCE * loss:
                break
        return weights

    def sharpen(self, log_prior: Array, calibrated: Array) -> Array:
        """Lower the product of the KL divergence and a power of the L1 distance.

        That distance is twice what the intersection falls short of 1. It pulls toward the median,
        which must not cost most of the gain in KL.
        """
        D, w, flat = self.D, self.row_weights, self.values.reshape(len(self.values), -1)
        own_terms = w @ np.einsum("ij->i", xlogy(D, D))

        def objective(weights: Array) -> tuple[float, Array]:
            P = pool(log_prior, self.values, weights)
            errors = P - D
            sizes = np.sqrt(errors * errors + _SMOOTHING**2)
            kl, l1 = max(own_terms + w @ cross_entropies(D, P), 0) + TINY, (w @ sizes).sum()
            slopes = errors / sizes
            slopes -= np.einsum("ij,ij->i", slopes, P)[:, None]
            gradient = flat @ (w[:, None] * (errors / kl + _L1_POWER / l1 * P * slopes)).ravel()
            value = np.log(kl) + _L1_POWER * np.log(l1) + weights @ weights / len(D)
            return value, gradient + 2 * weights / len(D)

        bounds = [(0, None)] * len(calibrated)
        move = minimize(objective, calibrated, jac=True, bounds=bounds, tol=1e-6).x - calibrated
        prior, best = (w @ self.losses(log_prior, x) for x in (0 * calibrated, calibrated))
        allowed = best + (1 - _KEPT_GAIN) * (prior - best)
        steps = (calibrated + length * move for length in (1, 0.75, 0.5, 0.25))
        return next((x for x in steps if w @ self.losses(log_prior, x) <= allowed), calibrated)

    def centre(self, log_prior: Array, weights: Array, mean: Array) -> Array:
        """Return the log prior under which the rows' predictions have this mean."""
        P, shares = pool(log_prior, self.values, weights), self.row_weights / len(self.D)
        factors = np.ones(len(mean))
        # Confident rows hardly respond, so a few rounds also keep the factors moderate.
        for _ in range(8):
            factors *= (mean + TINY) / (factors * ((shares / (P @ factors)) @ P) + TINY)
        return log_prior + np.log(factors)


def fit_pooling(
    opinions: Opinions, prior: Array, rows_mean: Array, *, sharpens: bool = False
) -> tuple[Array, Array]:
    """Return the log prior and the weights that the opinions earn.

    `rows_mean` is what the predictions for these rows should average, if those for all are to
    average `prior`.
    """
    log_prior, zeros = np.log(prior + TINY), np.zeros(len(opinions.values))
    weights = opinions.calibrate(log_prior, zeros + 1 / len(zeros))
    gains = opinions.losses(log_prior, zeros) - opinions.losses(log_prior, weights)
    if not (share := earned_share(gains, opinions.row_weights)):
        return log_prior, zeros
    if sharpens:
        return log_prior, share * opinions.sharpen(log_prior, weights)
    rows_mean = rows_mean.clip(prior / 2, 2 * prior)
    centred = opinions.centre(log_prior, weights, rows_mean)
    if np.ptp(centred - log_prior) > 0.1:
        weights = opinions.calibrate(centred, weights)
    start, weights = log_prior + share * (centred - log_prior), share * weights
    return opinions.centre(start, weights, rows_mean), weights
