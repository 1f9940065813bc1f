"""Pooling opinions on a distribution: a softmax of the log prior plus their weighted sum."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import xlogy

from hashldl._base.types import Array
from hashldl.ldl.base import softmax

_SMOOTHING = 1e-3  # Rounds the corner of |p - d|, for the optimiser.
_NEGLIGIBLE = 1e-9
_KEPT_GAIN = 0.5


def pool(log_prior: Array, opinions: Array, weights: Array) -> Array:
    """Combine `opinions`, of shape (opinions, rows, labels)."""
    return softmax(log_prior + np.einsum("k,kij->ij", weights, opinions))


def fit_weights(log_prior: Array, opinions: Array, D: Array) -> Array:
    """Return the weights that held-out `opinions` earn on the true distributions D.

    They lower the product of the KL divergence and the L1 distance, which is twice what the
    intersection falls short of 1. They are never negative: a held-out mean leans away from the
    row left out, and a negative weight would read the row's labels from that.
    """
    own_terms = np.einsum("ij->i", xlogy(D, D))
    flat = opinions.reshape(len(opinions), -1)

    def divergences(P: Array) -> Array:
        return own_terms - np.einsum("ij,ij->i", D, np.log(P))

    def objective(weights: Array, l1_power: float) -> tuple[float, Array]:
        P = pool(log_prior, opinions, weights)
        errors = P - D
        sizes = np.sqrt(errors * errors + _SMOOTHING**2)
        kl, l1 = max(divergences(P).sum(), 0) + _NEGLIGIBLE, sizes.sum()
        slopes = errors / sizes
        slopes -= np.einsum("ij,ij->i", slopes, P)[:, None]
        gradient = flat @ (errors / kl + l1_power / l1 * P * slopes).ravel()
        value = np.log(kl) + l1_power * np.log(l1) + weights @ weights / len(D)
        return value, gradient + 2 * weights / len(D)

    def solve(start: Array, l1_power: float) -> Array:
        bounds = [(0, None)] * len(start)
        return minimize(objective, start, (l1_power,), jac=True, bounds=bounds, tol=1e-6).x

    baseline = divergences(pool(log_prior, opinions, np.zeros(len(opinions))))

    def gains(weights: Array) -> Array:
        return baseline - divergences(pool(log_prior, opinions, weights))

    calibrated = solve(np.full(len(opinions), 0.2), 0)
    best = gains(calibrated)
    if best.mean() <= _NEGLIGIBLE:
        return np.zeros(len(opinions))
    # The L1 term pulls toward the median, which must not cost most of the gain in KL.
    sharper = solve(calibrated, 1.5) - calibrated
    steps = (calibrated + step * sharper for step in (1, 0.75, 0.5, 0.25, 0))
    weights = next(step for step in steps if gains(step).mean() >= _KEPT_GAIN * best.mean())
    # A gain within its own standard error is luck, and shrinks to the prior.
    return weights * max(0, 1 - best.var() / len(D) / best.mean() ** 2)
