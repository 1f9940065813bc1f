"""Choosing the rows to learn from: random ones, and those that are not outliers."""

import numpy as np

from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl._base.validation import check_finite

_MEDIAN_ROWS = 64
_CACHED_VALUES = 1 << 16


def sample_numbers(n_rows: int, count: int, random: np.random.Generator) -> Array:
    return np.sort(random.choice(n_rows, count, replace=False, shuffle=False))


def sample_rows(X: Array, count: int, random: np.random.Generator) -> Array:
    """Return `count` random rows in their order in X, or X itself if it has no more."""
    return X if len(X) <= count else X[sample_numbers(len(X), count, random)]


def finite_sample(X: Array, count: int, random: np.random.Generator) -> Array:
    """Like `sample_rows`, but NaN or infinity in the sample raises, naming the row of X."""
    sample = sample_rows(X, count, random)
    if not np.isfinite(sample).all():
        check_finite(X)
    return sample


def find_inliers(X: Array, factor: float, quantile: float) -> tuple[Array, float]:
    """Return which rows are within `factor` times that `quantile` of the distances from the
    median, and the largest distance among them."""
    few = np.sort(X[:: max(1, len(X) // _MEDIAN_ROWS)], axis=0)
    distances = np.empty(len(X))
    with np.errstate(over="ignore", invalid="ignore"):
        for rows in row_slices(len(X), X.shape[1], _CACHED_VALUES):
            offsets = np.subtract(X[rows], few[len(few) // 2], dtype=np.float64)
            # In these units no square overflows or vanishes.
            units = np.abs(offsets).max(axis=1)
            offsets /= np.where(units > 0, units, 1)[:, None]
            distances[rows] = units * np.sqrt(np.einsum("ij,ij->i", offsets, offsets))
        usable = distances[np.isfinite(distances) & (distances > 0)]
        limit = factor * np.quantile(usable, quantile, method="lower") if len(usable) else 0
    inliers = distances <= limit
    return inliers, float(distances[inliers].max(initial=0))
