"""Kernel ridge regression as a learner for step 1, one for each view that earns its place."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, TrainingSet
from hashldl.ldl._kernel_ridge import fit_ridge
from hashldl.ldl._learner import Predictor, Targets
from hashldl.ldl._views import Sample, View, candidate_views, choose_views, tune

_TUNING_ROWS = (600, 1500)


@dataclass
class KernelLearner:
    view: View
    anchor_rows: Array
    targets: Targets
    n_threads: int
    verbose: bool

    name = "kernel ridge"

    @property
    def uses_threads(self) -> bool:
        """Whether `fit` keeps the threads busy. If not, the views are fitted side by side."""
        return len(self.anchor_rows) < len(self.targets.values)

    def fit(self, data: TrainingSet) -> tuple[Predictor, Array]:
        view, anchors, targets = self.view, self.anchor_rows, self.targets
        kernel = view.kernel(data.take(anchors).features)
        solver = fit_ridge(
            kernel, anchors, data, targets.by_part, view.ridge, self.n_threads, self.verbose
        )
        return solver.function, targets.values - solver.held_out_residuals()


class ViewTrial(NamedTuple):
    """The views that earn their place on a small sample, and the degrees that each held out."""

    views: list[View]
    held_out: list[Array]
    sample: Sample

    @classmethod
    def run(
        cls, data: TrainingSet, targets: Targets, draw: Draw, fewest: int, n_threads: int
    ) -> Self:
        degrees = targets.values[:, : len(data.label_mean)]
        few = Sample.of(data, degrees, draw, np.clip(len(data) // 16, *_TUNING_ROWS))
        candidates = candidate_views(Sample.of(data, degrees, draw))
        tuned = data.side_by_side(partial(tune, sample=few), candidates, n_threads)
        return cls(*choose_views(tuned, few, fewest), few)
