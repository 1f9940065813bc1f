"""What step 1 of TwoStepLDL asks of a learner, and the blend of those that it fits."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
from scipy.optimize import nnls

from hashldl._base.matrices import row_slices
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, PerPart, TrainingSet, weighted


class Predictor(Protocol):
    def __call__(self, X: Array, n_threads: int) -> Array:
        """Return each row's predicted `Targets`."""

    def times(self, factors: Array) -> Self:
        """Return a predictor whose columns are multiplied by `factors`."""


class Learner(Protocol):
    @property
    def uses_threads(self) -> bool:
        """Whether `fit` keeps the threads busy. Learners that do not are fitted side by side."""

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


def fit_blend(
    learners: Sequence[Learner], data: TrainingSet, targets: Array, draw: Draw, n_threads: int
) -> tuple[list[Predictor], Array]:
    """Return predictors whose sum is the best blend on `draw`, and its held-out predictions."""
    n_at_once = 1 if any(learner.uses_threads for learner in learners) else n_threads
    fits = list(parallel_map(lambda learner: learner.fit(data), learners, n_at_once))
    n_labels, (rows, weights) = targets.shape[1] // 2, draw.first()
    shares = [
        blend([held_out[rows, columns] for _, held_out in fits], targets[rows, columns], weights)[0]
        for columns in (slice(n_labels), slice(n_labels, None))  # The degrees, and the logits.
    ]
    predictors, total = [], np.zeros_like(targets)
    for (predictor, held_out), share in zip(fits, np.transpose(shares), strict=True):
        if share.any():
            factors = share.repeat(n_labels)
            predictors.append(predictor.times(factors))
            total += held_out * factors.astype(np.float32)
    return predictors, total
