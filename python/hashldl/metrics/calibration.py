"""Whether predicted degrees mean what they say."""

from collections.abc import Sequence

import numpy as np

from hashldl._base.targets import check_weights
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_integer
from hashldl.metrics.distributions import matched_pair


def _voted_rows(
    truth: MatrixLike,
    prediction: MatrixLike,
    sample_weight: MatrixLike,
    label_names: Sequence[str] | None,
) -> tuple[Array, Array, Array]:
    (D, votes, *_), P = matched_pair(truth, prediction, label_names)
    weights = check_weights(sample_weight, len(D))
    weights = (np.ones(len(D)) if weights is None else weights) * (votes is None or votes > 0)
    if not (kept := weights > 0).any():
        raise ValueError("there are no rows to average over")
    return D[kept], P[kept], weights[kept]


def _bin_means(d: Array, p: Array, weights: Array, n_bins: int) -> Array:
    """Sort into bins of about equal weight. Equal predictions share a bin, so some may be empty."""
    _, places = np.unique(p, return_inverse=True)
    masses = np.bincount(places, weights) / weights.sum()
    bins = ((masses.cumsum() - masses / 2) * n_bins).astype(int).clip(max=n_bins - 1)[places]
    sums = np.array([np.bincount(bins, weights * x, n_bins) for x in (p, d, 1)])
    return np.vstack([sums[:2] / np.where(sums[2] > 0, sums[2], np.nan), sums[2] / weights.sum()])


def calibration_curve(
    truth: MatrixLike,
    prediction: MatrixLike,
    n_bins: int = 10,
    *,
    pooled: bool = False,
    sample_weight: MatrixLike = None,
    label_names: Sequence[str] | None = None,
) -> tuple[Array, Array, Array]:
    """Return the mean predicted and true degrees, and the share of the rows, in each label's bins.

    Each has a row for each bin and a column for each label, or with `pooled` one for all labels.
    Bins hold about equal shares of the rows, in order of prediction. An empty one has NaN means.
    The other arguments are those of `evaluate`.
    """
    D, P, weights = _voted_rows(truth, prediction, sample_weight, label_names)
    if pooled:
        D, P, weights = D.reshape(-1, 1), P.reshape(-1, 1), weights.repeat(D.shape[1])
    n_bins = check_integer("n_bins", n_bins, 1, 1000)
    curves = [_bin_means(d, p, weights, n_bins) for d, p in zip(D.T, P.T, strict=True)]
    predicted, observed, shares = np.stack(curves, axis=-1)
    return predicted, observed, shares


def calibration_error(
    truth: MatrixLike,
    prediction: MatrixLike,
    n_bins: int = 10,
    *,
    sample_weight: MatrixLike = None,
    label_names: Sequence[str] | None = None,
) -> float:
    """Return the expected calibration error of the top label.

    That is the mean gap between its predicted and its true degree, over the bins of
    `calibration_curve`. Lower is better, but on n one-hot rows luck alone gives about 1 / sqrt(n).

    Examples
    --------
    >>> round(calibration_error([[1, 0], [0, 1]], [[0.9, 0.1], [0.9, 0.1]]), 9)
    0.4
    """
    D, P, weights = _voted_rows(truth, prediction, sample_weight, label_names)
    top = np.arange(len(P)), P.argmax(axis=1)
    n_bins = check_integer("n_bins", n_bins, 1, 1000)
    predicted, observed, shares = _bin_means(D[top], P[top], weights, n_bins)
    return float(np.nansum(np.abs(predicted - observed) * shares))
