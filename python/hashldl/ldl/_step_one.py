"""Step 1 of TwoStepLDL: which learners are tried, and which of them are kept."""

from typing import Any, NamedTuple

import numpy as np

from hashldl._base.matrices import as_floats, row_slices
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, TrainingSet
from hashldl.ldl._binning import Binned
from hashldl.ldl._boosting_learner import BoostingLearner
from hashldl.ldl._forest_learner import ForestLearner
from hashldl.ldl._kernel_learner import KernelLearner, ViewTrial
from hashldl.ldl._kernel_ridge import choose_anchors
from hashldl.ldl._learner import Blend, Fit, Learner, Predictor, Targets, error_saved
from hashldl.ldl._linear_learner import LinearLearner
from hashldl.ldl.logit_functions import AsTargets, Linear, Narrowing

LEARNERS = tuple(
    kind.name for kind in (KernelLearner, ForestLearner, BoostingLearner, LinearLearner)
)

_MIN_ROWS, _MIN_BOOSTED_ROWS = 100, 500
_MAX_LABELS, _MAX_COLUMNS = 128, 4096  # For trees, and for a linear model on dense rows.
_TRIAL_TREES, _TREES = 6, (16, 40)  # For each fold.
_TREE_ROWS = 80_000  # A fold gets more trees while they see fewer rows than this in all.
# Up to this many values in a row that are not their column's usual one, trees cost little.
_FEW_ENTRIES = 48
_MOSTLY_ZEROS, _CLEAR_DEGREE = 0.3, 0.8
_FEW_ROWS = 1000  # Up to here a straight line often beats what more supple learners can find.
# The shares of the squared error that a trial must save.
_WORTH_A_FOREST, _WORTH_BOOSTING_WIDE, _WORTH_BOOSTING = 0.003, 0.05, 0.005
_WORTH_A_LINE = 0.005
_BLEND_ROWS, _BLEND_VALUES = 20_000, 200_000
_TRIAL_ANCHORS, _MIN_ROWS_FOR_TRIAL_ANCHORS, _WORTH_ALL_ANCHORS = 256, 8192, 0.4
_MAX_KEPT_COLUMNS, _KEPT_MASS = 256, 0.03


def _column_totals(part: TrainingSet, n_threads: int) -> Array:
    X: Any = part.features
    amounts = X.data != 0, np.abs(X.data.astype(np.float64)).clip(max=1)
    return np.array([np.bincount(X.indices, each, X.shape[1]) for each in amounts])


def _column_masses(data: TrainingSet) -> Array:
    """Score flags by how often they are set. Measurements come before them, and words after."""
    filled, sizes = data.reduce(data.map(_column_totals, n_threads=1)) / len(data)
    return sizes + (filled > 0.9)


def _columns_and_logits(part: TrainingSet, columns: Array, logits: Array, n_threads: int) -> Array:
    X, width = part.features, len(columns) + logits.shape[1]
    dense = np.empty((len(part), width), np.result_type(X.dtype, np.float32))
    for rows in row_slices(len(part), width):
        dense[rows] = np.hstack([as_floats(X[rows][:, columns]), logits[rows]])
    return dense


def narrowed(
    data: TrainingSet, random: np.random.Generator, n_threads: int
) -> tuple[Narrowing, TrainingSet]:
    """Make wide, sparse rows dense. A training row's logits come from a fit without its fold."""
    masses, n_labels = _column_masses(data), len(data.label_mean)
    columns = np.flatnonzero(masses >= _KEPT_MASS)
    columns = np.sort(columns[np.argsort(-masses[columns], kind="stable")[:_MAX_KEPT_COLUMNS]])
    if len(data) > 1:
        linear, logits = LinearLearner(int(random.integers(2**31)), n_threads).fit_logits(data)
    else:
        linear = Linear(np.zeros((data.shape[1], n_labels)), np.zeros(n_labels))
        logits = np.zeros((1, n_labels))
    dense = data.map(_columns_and_logits, columns, data.split(logits), n_threads=1)
    return Narrowing(columns, linear), data.with_features(dense, len(columns) + n_labels)


def _predictions(part: TrainingSet, predictor: Predictor, n_threads: int) -> Array:
    return predictor(part.features, n_threads).astype(np.float32)


def _last_columns_as_logits(data: TrainingSet) -> Fit:
    n_labels = len(data.label_mean)
    picker = Linear(np.eye(data.shape[1], n_labels, n_labels - data.shape[1]), np.zeros(n_labels))
    predictor = AsTargets.of(picker, data.label_mean)
    held_out = data.gather(data.map(_predictions, predictor, n_threads=1))
    return Fit(LinearLearner.name, predictor, held_out)


class StepOne(NamedTuple):
    data: TrainingSet
    targets: Targets
    draw: Draw
    n_anchors: int
    fewest_views: int
    is_narrowed: bool
    random: np.random.Generator
    n_threads: int
    verbose: bool

    def fit(self) -> Blend:
        data = self.data
        trial = ViewTrial.run(data, self.targets, self.draw, self.fewest_views, self.n_threads)
        # The other learners have a generator of their own, so that a trial changes no kernel.
        own = np.random.default_rng(self.draw.rows[:8])
        grows_forest, boosts = self._wanted_trees(trial, own)
        # Trees often leave kernels little to add, and those are the costly part of a large fit.
        is_cheap = boosts and len(data) > _MIN_ROWS_FOR_TRIAL_ANCHORS
        is_cheap = is_cheap and self.n_anchors > _TRIAL_ANCHORS
        kernels = self._kernels(trial, _TRIAL_ANCHORS if is_cheap else self.n_anchors)
        others = self._linear(trial, own)
        if not (grows_forest or others):
            return Blend.of(kernels, data, self.targets, self.draw)
        draw = Draw(data, min(_BLEND_ROWS, max(2000, _BLEND_VALUES // len(data.label_mean))), own)
        if grows_forest:
            others += self._trees(kernels + others, draw, own, boosts=boosts)
        blend = Blend.of(kernels + others, data, self.targets, draw, by_divergence=True)
        if is_cheap and blend.contributions.get(KernelLearner.name, 0) >= _WORTH_ALL_ANCHORS:
            kernels = self._kernels(trial, self.n_anchors)
            blend = Blend.of(kernels + others, data, self.targets, draw, by_divergence=True)
        return blend

    def _fit(self, learner: Learner) -> Fit:
        return Fit(learner.name, *learner.fit(self.data))

    def _kernels(self, trial: ViewTrial, n_anchors: int) -> list[Fit]:
        shared = self.targets, self.n_threads, self.verbose
        learners = [
            KernelLearner(view, choose_anchors(self.data, n_anchors, self.random), *shared)
            for view in trial.views
        ]
        n_at_once = 1 if any(learner.uses_threads for learner in learners) else self.n_threads
        return list(parallel_map(self._fit, learners, n_at_once))

    def _linear(self, trial: ViewTrial, random: np.random.Generator) -> list[Fit]:
        if self.is_narrowed:
            return [_last_columns_as_logits(self.data)]
        if len(self.data) < _MIN_ROWS or not self._wants_linear(trial):
            return []
        return [self._fit(LinearLearner(int(random.integers(2**31)), self.n_threads))]

    def _wants_linear(self, trial: ViewTrial) -> bool:
        data, (X, degrees, weights, _) = self.data, trial.sample
        if np.count_nonzero(X) <= _MOSTLY_ZEROS * X.size:
            return True
        if self._is_too_wide():
            return False
        if len(data) <= _FEW_ROWS and X.shape[1] <= _FEW_ENTRIES:
            return True
        # Kernels fit squared errors, which serve poorly where most rows have one clear label.
        if np.median((degrees + data.label_mean).max(axis=1)) < _CLEAR_DEGREE:
            return False
        if len(data) <= 2 * len(X):
            return True
        held_out = LinearLearner(0, self.n_threads).fit(self._few(trial))[1][:, : degrees.shape[1]]
        return error_saved(trial.held_out, held_out, degrees, weights) >= _WORTH_A_LINE

    def _is_too_wide(self) -> bool:
        return self.data.shape[1] > _MAX_COLUMNS or len(self.data.label_mean) > _MAX_LABELS

    def _few(self, trial: ViewTrial) -> TrainingSet:
        X, degrees, weights, folds = trial.sample
        return TrainingSet(X, degrees + self.data.label_mean, weights, folds)

    def _wanted_trees(self, trial: ViewTrial, random: np.random.Generator) -> tuple[bool, bool]:
        """Tell whether to grow a forest, and whether to try boosting too."""
        data, (X, degrees, weights, _) = self.data, trial.sample
        if len(data) < _MIN_ROWS or self._is_too_wide():
            return False, False
        may_boost = len(data) >= _MIN_BOOSTED_ROWS
        if np.count_nonzero(X) <= _FEW_ENTRIES * len(X):
            return True, may_boost
        few = self._few(trial)
        forest = ForestLearner(Binned.of(few, random), _TRIAL_TREES, 0, self.n_threads)
        held_out = forest.fit(few)[1][:, : degrees.shape[1]]
        saved = error_saved(trial.held_out, held_out, degrees, weights)
        return saved >= _WORTH_A_FOREST, may_boost and saved >= _WORTH_BOOSTING_WIDE

    def _trees(
        self, rivals: list[Fit], draw: Draw, random: np.random.Generator, *, boosts: bool
    ) -> list[Fit]:
        data, n_labels = self.data, len(self.data.label_mean)
        sample, seed = Binned.of(data, random), int(random.integers(2**31))
        count = int(np.clip(_TREE_ROWS // len(data), *_TREES))
        fits = [self._fit(ForestLearner(sample, count, seed, self.n_threads))]
        if not boosts:
            return fits
        booster = BoostingLearner(sample, seed, self.n_threads)
        (is_tried, held_out), (rows, weights) = booster.trial(data), draw.first()
        rows, weights = rows[kept := is_tried[rows]], None if weights is None else weights[kept]
        others = [fit.held_out[rows, :n_labels] for fit in rivals + fits]
        truth = self.targets.values[rows, :n_labels]
        if error_saved(others, held_out[rows, :n_labels], truth, weights) >= _WORTH_BOOSTING:
            fits.append(self._fit(booster))
        return fits
