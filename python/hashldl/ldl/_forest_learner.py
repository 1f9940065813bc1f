"""Extremely randomised trees as a learner for step 1. Each tree leaves out one fold."""

from dataclasses import dataclass

import numpy as np

from hashldl._base.types import Array
from hashldl._rows.training_set import N_FOLDS, TrainingSet
from hashldl.ldl._binning import Binned, predict_by_fold
from hashldl.ldl._learner import Predictor
from hashldl.ldl.logit_functions import AsTargets, Trees

_TRIED_SHARE, _TRIES = 0.25, (6, 64)
_MIN_LEAF = 2
_MAX_LEAVES = 1250  # Keeps the model small. Boosting has the finer detail of large sets.


def randomised_trees(sample: Binned, held_out: Array, mean: Array, count: int, seed: int) -> Trees:
    offsets = sample.distributions - mean.astype(np.float32)
    n_tries = int(np.clip(_TRIED_SHARE * len(sample.columns), *_TRIES))
    settings = count, n_tries, max(_MIN_LEAF, len(held_out) / _MAX_LEAVES), seed
    return sample.trees(sample.bins.forest(offsets, sample.weights, held_out, *settings))


@dataclass
class ForestLearner:
    sample: Binned
    trees_per_fold: int
    seed: int
    n_threads: int

    name = "randomised trees"

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        sample, count, mean = self.sample, self.trees_per_fold, data.label_mean
        folds, seed = data.folds[sample.rows], self.seed

        def grow(fold: int) -> Trees:
            return randomised_trees(sample, folds == fold, mean, count, seed + (fold << 32))

        parts = data.side_by_side(grow, range(min(N_FOLDS, data.folds.max() + 1)), self.n_threads)
        whole = AsTargets.of(Trees.joined(parts, 1 / count / len(parts)), mean, gives_degrees=True)
        held_out = predict_by_fold(data, data.folds, parts, self.n_threads) / count
        return whole, whole.convert(held_out).astype(np.float32)
