"""Coordinates in which ridge regression is trivial, so that iterative fits need few steps."""

from typing import Literal, NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_floats, float_chunks
from hashldl._base.types import Array
from hashldl._base.validation import check_number
from hashldl._linalg.centring import Centring, adaptive_gram_matrix, find_centring, fold_grams
from hashldl._linalg.ridge import best_strength, choose_penalty
from hashldl._linalg.wide import MAX_GRAM_FEATURES, lacks_small_gram
from hashldl._rows.training_set import TrainingSet, weighted

# Rows are rounded to float32, so a ridge below this share of a column's squares fits noise.
_MIN_RELATIVE_RIDGE = 1e-11
# The ridge leaves so little of a coordinate with less variance that it is dropped.
_MIN_VARIANCE = 1e-3


class Whitening(NamedTuple):
    """`rows` holds uncorrelated float32 coordinates of the features, and then a column of ones.

    The ridge penalty on weights w is ``sum(penalties * w²)`` for each row, and a coordinate's
    variance is 1 minus its penalty.
    """

    centring: Centring
    basis: Array
    rows: Array
    penalties: Array

    def on_features(self, weights: Array) -> Array:
        """Return the weights on centred features and a 1 that give ``rows @ weights``."""
        return np.vstack([self.basis @ weights[:-1], weights[-1]])


def check_penalty(name: str, value: float | Literal["auto"]) -> float | None:
    return None if value == "auto" else check_number(name, value, allow_zero=True)


def whiten(data: TrainingSet, strength: float | None, n_threads: int) -> Whitening:
    """Whiten X for a ridge of `strength` on standardised columns, or the best one for X -> D."""
    X, D, label_mean = data.features, data.distributions, data.label_mean
    (n, m), c = X.shape, D.shape[1]
    if lacks_small_gram(data):
        raise ValueError(
            f"X has {n:,} rows and {m:,} features, but this method's limit for the smaller of the "
            f"two is {MAX_GRAM_FEATURES:,}; reduce the features, or use TwoStepLDL or DBCLDL"
        )
    centring = find_centring(data, n_threads)
    if m <= np.clip(2 * n, 256, MAX_GRAM_FEATURES):
        sums = adaptive_gram_matrix(centring.expander(label_mean), data, n_threads)
        gram, cross = sums[:m, :m], sums[:m, m + 1 : m + 1 + c]
        span, squares = None, np.diag(gram)
    else:
        span, spreads, scores = _span_of_rows(X, centring, data.weights)
        gram, cross = np.diag(spreads), weighted(scores, data.weights).T @ (D - label_mean)
        squares = np.full(len(gram), float(n))

    variation = float(weighted(np.square(D - label_mean), data.weights).sum())
    if strength is not None:
        ridge = strength * squares
    elif span is None:
        folds = fold_grams(centring.expander(label_mean), data, n_threads)
        ridge = choose_penalty(gram, cross, variation, n, centring.scale, folds)
    else:
        as_they_are = Centring(np.zeros(len(gram)), np.ones(len(gram))).expander(label_mean)
        folds = fold_grams(
            as_they_are, TrainingSet(scores, D, data.weights, data.groups), n_threads
        )
        ridge = best_strength(gram, cross, variation, n, squares, folds)[1]
    root = np.sqrt(np.where(squares > 0, np.maximum(ridge, _MIN_RELATIVE_RIDGE * squares), 1))
    ratios, axes = np.linalg.eigh(gram / root / root[:, None])
    kept = ratios >= min(_MIN_VARIANCE, ratios[-1])
    penalties = 1 / (1 + ratios[kept].clip(0))
    basis = axes[:, kept] / root[:, None] * np.sqrt(n * penalties)
    if span is not None:
        basis = span @ basis

    with_ones = np.pad(basis, (0, 1))
    with_ones[-1, -1] = 1
    expander, panels = centring.expander(), _core.Weights(with_ones.astype(np.float32))
    rows = np.empty((n, with_ones.shape[1]), np.float32)
    for some, chunk in float_chunks(X):
        rows[some] = expander.project(chunk, panels, n_threads)
    return Whitening(centring, basis, rows, np.append(penalties, 0))


def _span_of_rows(
    X: Array, centring: Centring, weights: Array | None
) -> tuple[Array, Array, Array]:
    """Return a wide X's standardised principal axes, their sums of squares, and its scores."""
    roots = np.ones(len(X)) if weights is None else np.sqrt(weights)
    rows = centring.expander().weighted(roots).expand64(as_floats(X), None)[:, :-1]
    deviations = np.sqrt(np.einsum("ij,ij->j", rows, rows) / len(rows))
    deviations[deviations == 0] = np.inf
    rows /= deviations
    spreads, vectors = np.linalg.eigh(rows @ rows.T)
    real = spreads >= 1e-10 * spreads[-1]
    spreads, vectors = spreads[real], vectors[:, real]
    lengths = np.sqrt(spreads)
    axes = rows.T @ (vectors / np.where(lengths > 0, lengths, 1))
    return axes / deviations[:, None], spreads, vectors * lengths / roots[:, None]
