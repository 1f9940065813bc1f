"""Extremely randomised trees as a learner for step 1. Each tree leaves out one fold."""

from dataclasses import dataclass

import numpy as np

from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._rows.training_set import N_FOLDS, TrainingSet
from hashldl.ldl._binning import Binned, predict_by_fold
from hashldl.ldl._learner import Predictor
from hashldl.ldl.logit_functions import AsTargets, Trees

_TRIED_SHARE, _TRIES = 0.25, (6, 64)
_MIN_LEAF = 2
_MAX_LEAVES = 1250  # Keeps the model small. Boosting has the finer detail of large sets.


@dataclass
class ForestLearner:
    sample: Binned
    trees_per_fold: int
    seed: int
    n_threads: int

    name = "randomised trees"

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        sample, count, mean = self.sample, self.trees_per_fold, data.label_mean
        offsets, folds = sample.distributions - mean.astype(np.float32), data.folds[sample.rows]
        n_tries = int(np.clip(_TRIED_SHARE * data.shape[1], *_TRIES))
        least = max(_MIN_LEAF, len(folds) / _MAX_LEAVES)

        def grow(fold: int) -> Trees:
            settings = count, n_tries, least, self.seed + (fold << 32)
            grown = sample.bins.forest(offsets, sample.weights, folds == fold, *settings)
            return sample.trees(grown)

        parts = list(parallel_map(grow, range(min(N_FOLDS, data.folds.max() + 1)), self.n_threads))
        whole = AsTargets.of(Trees.joined(parts, 1 / count / len(parts)), mean, gives_degrees=True)
        held_out = predict_by_fold(data, data.folds, parts, self.n_threads) / count
        return whole, whole.convert(held_out).astype(np.float32)
