"""What step 1 of TwoStepLDL asks of a learner, and the blend of those that it fits."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.optimize import nnls

from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, PerPart, TrainingSet, weighted
from hashldl.ldl._pooling import TINY, Opinions

_LEAST_SHARE = 0.03  # A learner that adds less is not worth its time in every prediction.


class Predictor(Protocol):
    def __call__(self, X: Array, n_threads: int) -> Array:
        """Return each row's predicted `Targets`."""

    def times(self, factors: Array) -> Self:
        """Return a predictor whose columns are multiplied by `factors`."""


class Learner(Protocol):
    @property
    def name(self) -> str: ...

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        """Return a predictor, and each row's `Targets` as predicted without that row.

        The rows have no twins, and may have `weights`. If they have groups, a row's whole fold in
        `data.folds` must be held out with it.
        """


class Targets(NamedTuple):
    """What learners predict: a row's degrees and then its logits, centred, in float32."""

    values: Array
    by_part: PerPart

    @classmethod
    def of(cls, data: TrainingSet) -> Self:
        raw, sums = data.unzip(data.map(_raw_targets, data.label_mean, n_threads=1))
        by_part = data.map(_centred, raw, data.reduce(sums) / len(data), n_threads=1)
        return cls(data.gather(by_part), by_part)


def _raw_targets(part: TrainingSet, mean: Array, n_threads: int) -> tuple[Array, Array]:
    D, n_labels = part.distributions, len(mean)
    targets = np.empty((len(D), 2 * n_labels), np.float32)
    for rows in row_slices(len(D), n_labels):
        logits = np.log(D[rows] + 0.1 / n_labels) - np.log(mean + 0.1 / n_labels)
        targets[rows, :n_labels] = D[rows] - mean
        targets[rows, n_labels:] = logits - logits.mean(axis=1, keepdims=True)
    return targets, weighted(targets, part.weights).sum(axis=0, dtype=np.float64)


def _centred(part: TrainingSet, targets: Array, centre: Array, n_threads: int) -> Array:
    return np.subtract(targets, centre, out=np.empty_like(targets))


def blend(
    predictions: Sequence[Array], targets: Array, row_weights: Array | None
) -> tuple[Array, float]:
    """Return the non-negative weights of the best mixture, and its squared error."""
    roots = None if row_weights is None else np.sqrt(row_weights)
    columns = np.column_stack([weighted(part, roots).ravel() for part in predictions])
    weights, error = nnls(columns.astype(np.float64), weighted(targets, roots).ravel())
    return weights, error**2


def error_saved(
    rivals: Sequence[Array], newcomer: Array, targets: Array, row_weights: Array | None
) -> float:
    """Return the share of the rivals' blended squared error that one more prediction removes."""
    if not len(targets):
        return 0.0
    before, after = (blend(x, targets, row_weights)[1] for x in (rivals, [*rivals, newcomer]))
    return (before - after) / (before + TINY)


class Fit(NamedTuple):
    name: str
    predictor: Predictor
    held_out: Array


def _weigh(
    fits: Sequence[Fit], data: TrainingSet, targets: Targets, draw: Draw, by_divergence: bool
) -> tuple[Array, Array]:
    """Return each fit's weights for the degrees and for the logits, and its share of the whole."""
    rows, row_weights = draw.first()
    degrees, logits = np.split(np.array([fit.held_out[rows] for fit in fits]), 2, axis=2)
    true_degrees, true_logits = np.hsplit(targets.values[rows], 2)
    of_degrees = blend(list(degrees), true_degrees, row_weights)[0]
    if by_divergence:
        counted = np.ones(len(rows)) if row_weights is None else row_weights
        opinions = Opinions(logits.astype(np.float64), data.distributions[rows], counted)
        start = np.full(len(fits), 1 / len(fits))
        of_logits = opinions.calibrate(np.log(data.label_mean + TINY), start)
    else:
        of_logits = blend(list(logits), true_logits, row_weights)[0]
    weights = np.column_stack([of_degrees, of_logits])
    sizes = weights * np.column_stack([half.std(axis=1).mean(axis=1) for half in (degrees, logits)])
    shares = (sizes / (sizes.sum(axis=0) + TINY)).sum(axis=1)
    return weights, shares / (shares.sum() or 1)


class Blend(NamedTuple):
    """Predictors whose sum is the best blend on the rows of `draw`, and its held-out `Targets`."""

    predictors: list[Predictor]
    held_out: Array
    contributions: dict[str, float]
    draw: Draw

    @classmethod
    def of(
        cls,
        fits: Sequence[Fit],
        data: TrainingSet,
        targets: Targets,
        draw: Draw,
        *,
        by_divergence: bool = False,
    ) -> Self:
        """Degrees are weighed by squared error. So are logits, unless `by_divergence`.

        The logits among the targets have a floor, which learners of the cross-entropy do not have.
        """
        weights, shares = _weigh(fits, data, targets, draw, by_divergence)
        if by_divergence and shares.min() < _LEAST_SHARE <= shares.max():
            fits = [fit for fit, share in zip(fits, shares, strict=True) if share >= _LEAST_SHARE]
            weights, shares = _weigh(fits, data, targets, draw, by_divergence)
        found = cls([], np.zeros_like(targets.values), {}, draw)
        for (name, predictor, held_out), pair, share in zip(fits, weights, shares, strict=True):
            if pair.any():
                factors = pair.repeat(len(data.label_mean))
                found.predictors.append(predictor.times(factors))
                found.held_out[:] += held_out * factors.astype(np.float32)
                found.contributions[name] = min(1.0, found.contributions.get(name, 0) + share)
        return found
