"""Trees boosted on the soft cross-entropy as a learner for step 1, with a model for each fold."""

from dataclasses import dataclass, field

import numpy as np

from hashldl._base.types import Array
from hashldl._rows.training_set import TrainingSet
from hashldl.ldl._binning import Binned, predict_by_fold
from hashldl.ldl._learner import Predictor
from hashldl.ldl._pooling import TINY
from hashldl.ldl.logit_functions import AsTargets, Trees

_TRIAL_FOLDS = 2
_MAX_ROUNDS, _PATIENCE = 600, 15
_ROWS_PER_LEAF, _LEAVES = 1000, (8, 64)
_RATE, _RIDGE, _MIN_LEAF, _COLUMN_SHARE = 0.15, 3.0, 10, 0.5


def boosted_trees(sample: Binned, held_out: Array, mean: Array, seed: int) -> Trees:
    grown = sample.bins.boosted(
        sample.distributions,
        sample.weights,
        held_out=held_out,
        prior=(mean + TINY).astype(np.float32),
        max_rounds=_MAX_ROUNDS,
        patience=_PATIENCE,
        max_leaves=int(np.clip(len(held_out) // _ROWS_PER_LEAF, *_LEAVES)),
        rate=_RATE,
        ridge=_RIDGE,
        min_weight=_MIN_LEAF,
        column_share=_COLUMN_SHARE,
        seed=seed,
    )
    return sample.trees(grown)


@dataclass
class BoostingLearner:
    sample: Binned
    seed: int
    n_threads: int
    _parts: list[Trees] = field(default_factory=list)

    name = "boosted trees"

    def _grow(self, data: TrainingSet, n_folds: int) -> tuple[AsTargets, Array]:
        sample, seed, mean = self.sample, self.seed, data.label_mean
        folds = data.folds[sample.rows]

        def grow(fold: int) -> Trees:
            return boosted_trees(sample, folds == fold, mean, seed + (fold << 32))

        self._parts += data.side_by_side(grow, range(len(self._parts), n_folds), self.n_threads)
        whole = AsTargets.of(Trees.joined(self._parts, 1 / n_folds), mean)
        held_out = predict_by_fold(data, data.folds, self._parts, self.n_threads)
        return whole, whole.convert(held_out).astype(np.float32)

    def trial(self, data: TrainingSet) -> tuple[Array, Array]:
        """Do the first part of `fit`. Return which rows it held out, and all rows' `Targets`."""
        return data.folds < _TRIAL_FOLDS, self._grow(data, _TRIAL_FOLDS)[1]

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        return self._grow(data, data.folds.max() + 1)
