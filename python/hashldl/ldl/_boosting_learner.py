"""Trees boosted on the soft cross-entropy as a learner for step 1, with a model for each fold."""

from dataclasses import dataclass, field

import numpy as np

from hashldl._base.threads import parallel_map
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


@dataclass
class BoostingLearner:
    sample: Binned
    seed: int
    n_threads: int
    _parts: list[Trees] = field(default_factory=list)

    name = "boosted trees"

    def _grow(self, data: TrainingSet, n_folds: int) -> tuple[AsTargets, Array]:
        sample, folds = self.sample, data.folds[self.sample.rows]
        prior = (data.label_mean + TINY).astype(np.float32)
        n_leaves = int(np.clip(len(folds) // _ROWS_PER_LEAF, *_LEAVES))

        def grow(fold: int) -> Trees:
            grown = sample.bins.boosted(
                sample.distributions,
                sample.weights,
                held_out=folds == fold,
                prior=prior,
                max_rounds=_MAX_ROUNDS,
                patience=_PATIENCE,
                max_leaves=n_leaves,
                rate=_RATE,
                ridge=_RIDGE,
                min_weight=_MIN_LEAF,
                column_share=_COLUMN_SHARE,
                seed=self.seed + (fold << 32),
            )
            return sample.trees(grown)

        self._parts += parallel_map(grow, range(len(self._parts), n_folds), self.n_threads)
        whole = AsTargets.of(Trees.joined(self._parts, 1 / n_folds), data.label_mean)
        held_out = predict_by_fold(data, data.folds, self._parts, self.n_threads)
        return whole, whole.convert(held_out).astype(np.float32)

    def trial(self, data: TrainingSet) -> tuple[Array, Array]:
        """Do the first part of `fit`. Return which rows it held out, and all rows' `Targets`."""
        return data.folds < _TRIAL_FOLDS, self._grow(data, _TRIAL_FOLDS)[1]

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        return self._grow(data, data.folds.max() + 1)
