"""What the learners of trees share: a binned sample of the rows, and predictions by fold."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_floats, row_slices
from hashldl._base.threads import for_each
from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, TrainingSet
from hashldl.ldl.logit_functions import Trees

_MAX_ROWS, _MAX_VALUES = 1 << 18, 1 << 24
_ROWS_PER_BIN, _BINS = 8, (32, 256)
_LEAST_WIDTH = 512  # Even narrow rows must make enough chunks for the threads.


def _edges(X: Array, n_bins: int) -> Array:
    """Return each column's cuts, padded with infinity. No repeated value is split."""
    edges = np.full((X.shape[1], n_bins - 1), np.inf)
    for own, column in zip(edges, X.T, strict=True):
        values = np.sort(column).astype(np.float64)
        steps = np.flatnonzero(values[1:] != values[:-1])
        if len(steps) >= n_bins:
            # Bins hold few rows and few distinct values, and span little of the range.
            reach = (values[steps] / 2 - values[0] / 2) / (values[-1] / 2 - values[0] / 2 or 1)
            ranks = steps / len(values) + np.arange(len(steps)) / len(steps) + reach
            wanted = np.linspace(0, 3, n_bins + 1)[1:-1]
            steps = steps[np.unique(np.searchsorted(ranks, wanted).clip(max=len(steps) - 1))]
        middles = values[steps] / 2 + values[steps + 1] / 2
        own[: len(steps)] = np.where(middles < values[steps + 1], middles, values[steps])
    return edges


@dataclass
class Binned:
    """The `rows` of a training set that trees are grown on, with their `columns` shuffled."""

    rows: Array
    columns: Array
    features: Array
    edges: Array
    distributions: Array
    weights: Array

    @classmethod
    def of(cls, data: TrainingSet, random: np.random.Generator) -> Self:
        count = min(_MAX_ROWS, _MAX_VALUES // data.shape[1])
        rows, weights = np.arange(len(data)), data.weights
        if count < len(data):
            rows, weights = Draw(data, count, random).first()
        # A forest tries neighbouring columns together, and those are often alike.
        columns = random.permutation(data.shape[1])
        X = as_floats(data.take(rows).features)[:, columns]
        edges = _edges(X, np.clip(len(rows) // _ROWS_PER_BIN, *_BINS))
        weights = np.ones(len(rows)) if weights is None else weights
        labels = (each.astype(np.float32) for each in (data.distributions[rows], weights))
        return cls(rows, columns, X, edges, *labels)

    @cached_property
    def bins(self) -> _core.Bins:
        return _core.Bins(np.ascontiguousarray(self.features, np.float64), self.edges)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "bins"}

    def trees(self, grown: tuple[Array, Array, Array]) -> Trees:
        """Return trees that take the features as they were given."""
        roots, nodes, values = grown
        columns, cuts, lefts = np.ascontiguousarray(nodes.T)
        thresholds = np.where(lefts, self.edges[columns, cuts], 0)
        return Trees(roots, self.columns[columns].astype(np.uint32), thresholds, lefts, values)


def _by_fold(part: TrainingSet, folds: Array, trees: Sequence[Trees], n_threads: int) -> Array:
    sums = np.zeros((len(part), trees[0].values.shape[1]))

    def add_up(rows: slice) -> None:
        X = as_floats(part.features[rows])
        for fold, own in enumerate(trees):
            inside = folds[rows] == fold
            sums[rows][inside] = own(X[inside], 1)

    for_each(add_up, row_slices(len(part), part.shape[1] + _LEAST_WIDTH), n_threads)
    return sums


def predict_by_fold(
    data: TrainingSet, folds: Array, trees: Sequence[Trees], n_threads: int
) -> Array:
    """Give each row the sum of its own fold's trees, or zeros if that fold has none."""
    return data.gather(data.map(_by_fold, data.split(folds), trees, n_threads=n_threads))
