"""Ways to measure distance between rows, and choosing among them by leave-one-out error."""

from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import chdtri

from hashldl._base.matrices import as_floats
from hashldl._base.types import Array
from hashldl._rows.training_set import Draw, TrainingSet, weighted
from hashldl._rows.votes import squares
from hashldl.kernel_features import GaussianKernel, gaussian
from hashldl.ldl._kernel_ridge import DualRidge
from hashldl.ldl._learner import blend
from hashldl.ldl.anchor_functions import AnchorKernel, Squash

_BIN_EDGES = (-0.7, 0, 0.7)  # In standard deviations: near the quartiles.
_BIN_PRIOR_ROWS = 5  # Keeps a bin of a few odd rows from passing for signal.
_FALSE_ALARM_RATE = 0.002
_IRRELEVANT_SHARE = 0.02

# The search moves on a grid of powers of 3. A wider kernel is flatter, and needs a smaller ridge.
_START_WIDTH, _START_RIDGE = 2.0, 0.3
_WIDTH_STEPS, _RIDGE_STEPS = range(-3, 4), range(-6, 6)
_RIDGE_MOVES = ((0, 1), (0, -1))
_WIDTH_MOVES = ((-1, 0), (1, -1), (1, 0), (-1, 1))
_WORTH_A_MOVE = 0.9995
_WORTH_A_VIEW = 0.997

_PILOT_ROWS, _PILOT_COLUMNS = 800, 2048


class Sample(NamedTuple):
    """Rows in memory to tune on. They are held out one at a time, or else by their `folds`."""

    features: Array
    targets: Array
    weights: Array | None = None
    folds: Array | None = None

    @classmethod
    def of(cls, data: TrainingSet, targets: Array, draw: Draw, count: int | None = None) -> Self:
        rows, weights = draw.first(count)
        folds = None if data.groups is None else data.folds[rows]
        return cls(data.take(rows).features, targets[rows], weights, folds)


class View(NamedTuple):
    """A kernel with no anchors yet. The width is in mean squared distances between rows."""

    squash: Squash | None = None
    column_weights: Array | None = None
    multiscale: bool = True
    width: float = _START_WIDTH
    ridge: float = _START_RIDGE

    def gaussian(self, rows: Array) -> GaussianKernel:
        points = self.squash(rows) if self.squash else rows
        return GaussianKernel.around(points, self.column_weights)

    def kernel(self, rows: Array) -> AnchorKernel:
        base = self.gaussian(rows)
        return AnchorKernel(base.with_width(base.width * self.width), self.squash, self.multiscale)


def standard_view(sample: Array) -> tuple[View, Array]:
    """Return the view that gives each squashed column unit variance, and the sample in it."""
    squash = Squash.around(sample)
    points = squash(sample)
    points -= points.mean(axis=0)
    deviations = np.sqrt(np.einsum("ij,ij->j", points, points) / len(points))
    weights = 1 / np.where(deviations > 0, deviations, np.inf)
    points *= weights
    return View(squash, weights.astype(np.float64)), points


def relevance(points: Array, targets: Array, weights: Array | None = None) -> Array:
    """Return how much of the targets' variance each column explains alone, beyond chance.

    Four bins of the standardised column show curved effects too. The result is all zeros unless
    some column stands out from what the best of so many columns of noise would do.
    """
    centred = targets - np.average(targets.astype(np.float64), axis=0, weights=weights)
    # Only the trace and the norm are needed, which the smaller product has too.
    scaled = weighted(centred, weights)
    tall = scaled if len(scaled) >= scaled.shape[1] else scaled.T
    covariance = tall.T @ tall / len(points)
    variance = np.trace(covariance)
    if variance < 1e-16:
        return np.zeros(points.shape[1])
    counted = weighted(np.column_stack([centred, np.ones(len(points))]), weights).astype(np.float32)
    above = [(points > edge).astype(np.float32).T @ counted for edge in _BIN_EDGES]
    bins = -np.diff(
        [np.broadcast_to(counted.sum(axis=0), above[0].shape), *above, 0 * above[0]], 1, 0
    )
    explained = np.square(bins[..., :-1]).sum(axis=2) / (bins[..., -1] + _BIN_PRIOR_ROWS)
    # For noise this is near chi-squared, with fewer degrees of freedom where labels move together.
    n_free_labels = variance**2 / np.square(covariance).sum()
    scores = explained.sum(axis=0) * n_free_labels / variance
    freedom, n_columns = len(_BIN_EDGES) * n_free_labels, points.shape[1]
    if scores.max() < chdtri(freedom, _FALSE_ALARM_RATE / n_columns):
        return np.zeros(n_columns)
    return (scores - chdtri(freedom, 0.5 / n_columns)).clip(0)


def candidate_views(sample: Sample) -> list[View]:
    """Return the features as given, standardised, and weighted by relevance if any have it."""
    standard, points = standard_view(sample.features)
    views = [View(), standard]
    scores = relevance(points, sample.targets, sample.weights)
    if scores.any():
        emphasis = np.sqrt(scores / scores.mean() + _IRRELEVANT_SHARE)
        views.append(standard._replace(column_weights=emphasis * standard.column_weights))
    return views


def tune(view: View, sample: Sample, *, vary_width: bool = True) -> tuple[View, Array]:
    """Walk downhill in leave-one-out error. Return the view there, and its held-out predictions."""
    rows, targets, weights, folds = sample
    base = view.gaussian(rows)
    distances = base.squared_distances(view.squash(rows) if view.squash else rows)
    np.fill_diagonal(distances, 0)

    def view_at(point: tuple[int, int]) -> View:
        return view._replace(width=view.width * 3.0 ** point[0], ridge=view.ridge * 3.0 ** point[1])

    @cache
    def trial(point: tuple[int, int]) -> tuple[float, Array]:
        there = view_at(point)
        dual = DualRidge(
            gaussian(distances, base.width * there.width, view.multiscale),
            there.ridge,
            weights,
            folds,
        )
        residuals = dual.held_out_residuals(dual.weights(targets))
        return float(np.vdot(weighted(residuals, weights), residuals)), residuals

    here, moves = (0, 0), [*_RIDGE_MOVES, *(_WIDTH_MOVES if vary_width else ())]
    while True:
        for move in moves:
            point = here[0] + move[0], here[1] + move[1]
            allowed = point[0] in _WIDTH_STEPS and point[1] in _RIDGE_STEPS
            if allowed and trial(point)[0] < _WORTH_A_MOVE * trial(here)[0]:
                here = point
                # A move that gained will probably gain again, so it is tried first.
                moves.remove(move)
                moves.insert(0, move)
                break
        else:
            return view_at(here), targets - trial(here)[1]


def choose_views(
    tuned: list[tuple[View, Array]], sample: Sample, fewest: int
) -> tuple[list[View], list[Array]]:
    """Keep the best of the tuned views, with those that improve its blend enough to pay.

    Return them, and their held-out predictions.
    """
    remaining = list(tuned)
    chosen: list[View] = []
    predictions: list[Array] = []
    error = np.inf
    while remaining:
        errors = [
            blend([*predictions, held_out], sample.targets, sample.weights)[1]
            for _, held_out in remaining
        ]
        if len(chosen) >= fewest and min(errors) >= _WORTH_A_VIEW * error:
            break
        error = min(errors)
        view, held_out = remaining.pop(errors.index(error))
        chosen.append(view)
        predictions.append(held_out)
    return chosen, predictions


def pilot_errors(data: TrainingSet) -> tuple[Array, Array]:
    """Return some rows, and the squared errors of a quick regression that held each out."""
    draw = Draw(data, _PILOT_ROWS, np.random.default_rng(0))
    sample = Sample.of(data, (data.distributions - data.label_mean).astype(np.float32), draw)
    X: Any = sample.features
    if data.is_sparse:
        X = X[:, np.argsort(-np.bincount(X.indices, minlength=X.shape[1]))[:_PILOT_COLUMNS]]
    if not np.isfinite(X := as_floats(X)).all():
        data.check_finite()
    sample = sample._replace(features=X)
    held_out = tune(candidate_views(sample)[-1], sample)[1]
    return draw.rows, squares(held_out - sample.targets)
