"""Learning from features too many for a Gram matrix, through products with the rows alone."""

from functools import cached_property
from typing import Any

import numpy as np

from hashldl._base.limits import MAX_NARROW_FEATURES, check_memory
from hashldl._base.matrices import is_sparse, row_slices
from hashldl._base.progress import track
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._linalg.centring import Centring, find_centring
from hashldl._linalg.summation import total_of
from hashldl._rows import sparse
from hashldl._rows.training_set import N_FOLDS, TrainingSet

MAX_GRAM_FEATURES = 8192

# The products of dense rows with one another cost one pass for each of so many rows. They are
# found at once if that is little, or else once as much has been spent on passes.
_PRODUCT_ROWS_PER_PASS, _FEWEST_PASSES, _MAX_PRODUCT_ROWS = 160, 6, 4096
_KEPT_VALUES = 1 << 26
_BLOCK_VALUES = 1 << 22
_POWER_STEPS = 5
_SPARE_AXES = 16
_MAX_DIRECTIONS = 64
_TRIED_DIRECTIONS = 2  # These settle how the columns are scaled.
_DIRECTIONS_AT_ONCE = 12
_MAX_STEPS = 100
_PATIENCE = 3
_MIN_GAIN = 2e-3
_NEGLIGIBLE = 1e-10


def is_wide(data: TrainingSet) -> bool:
    n_rows, n_features = data.shape
    if n_features <= MAX_NARROW_FEATURES:
        return False
    return bool(data.is_sparse or n_features > min(n_rows, MAX_GRAM_FEATURES))


def lacks_small_gram(data: TrainingSet) -> bool:
    """Tell whether neither XᵀX nor XXᵀ can be had cheaply."""
    return is_wide(data) if data.is_sparse else bool(min(data.shape) > MAX_GRAM_FEATURES)


class CentredRows:
    """The matrix C = ``(X - mean) * scale``, which is never formed as a whole."""

    def __init__(self, X: Any, centring: Centring, n_threads: int) -> None:
        self._X, self.centring, self._n_threads = X, centring, n_threads
        self._is_sparse, self._n_passes = is_sparse(X), 0
        self._blocks: dict[int, Any] = {}
        self.dtype: Any = np.float32
        if self._is_sparse:
            self.dtype = sparse.product_type(*centring)
            self._shift = (centring.mean * centring.scale).astype(self.dtype)
            # Each block's transposed product is as large as the answer, so blocks are large.
            self._slices = sparse.entry_slices(X, entries=32 * X.shape[1])
            for number, rows in enumerate(self._slices):
                block = sparse.scaled_rows(X, rows, centring.scale, self.dtype)
                # Products then jump about along the shorter side only, which the cache may hold.
                self._blocks[number] = block.tocsc() if block.shape[0] < block.shape[1] else block
        else:
            self._slices = row_slices(len(X), X.shape[1], max(_BLOCK_VALUES, 64 * X.shape[1]))

    def _block(self, number: int) -> Any:
        if number in self._blocks:
            return self._blocks[number]
        rows = self._slices[number]
        block = self.centring.centred(self._X[rows])
        if rows.stop * block.shape[1] <= _KEPT_VALUES:
            self._blocks[number] = block
        return block

    def times(self, W: Array) -> Array:
        W = np.ascontiguousarray(W, self.dtype)
        numbers = range(len(self._slices))
        product = np.vstack(
            list(parallel_map(lambda i: self._block(i) @ W, numbers, self._n_threads))
        )
        if self._is_sparse:
            product -= self._shift @ W
        return product

    def transposed_times(self, U: Array) -> Array:
        U = np.ascontiguousarray(U, self.dtype)
        if self._is_sparse:  # C's columns sum to zero, so centring U does what centring X would.
            U = U - U.mean(axis=0, dtype=np.float64).astype(self.dtype)
        numbers = range(len(self._slices))
        parts = parallel_map(
            lambda i: self._block(i).T @ U[self._slices[i]], numbers, self._n_threads
        )
        return total_of(parts)

    @cached_property
    def _row_products(self) -> Array:
        X, (mean, scale) = self._X, self.centring

        def product(columns: slice) -> Array:
            block = Centring(mean[columns], scale[columns]).centred(X[:, columns])
            return block @ block.T

        return total_of(
            parallel_map(product, row_slices(X.shape[1], len(X), _BLOCK_VALUES), self._n_threads)
        )

    def row_products_times(self, U: Array) -> Array:
        """Return CCᵀU."""
        self._n_passes += 1
        affordable = _PRODUCT_ROWS_PER_PASS * max(self._n_passes, _FEWEST_PASSES)
        if self._X.size > _KEPT_VALUES:  # Each pass then centres the rows again.
            affordable *= 4
        if not self._is_sparse and len(self._X) <= min(affordable, _MAX_PRODUCT_ROWS):
            return self._row_products @ U
        return self.times(self.transposed_times(U))

    def deviations(self) -> Array:
        """Return each column's standard deviation."""
        n_rows, n_features = self._X.shape
        squares = np.zeros(n_features)
        for number in range(len(self._slices)):
            block = self._block(number)
            if not self._is_sparse:
                squares += np.einsum("ij,ij->j", block, block)
                continue
            squares += block.astype(np.float64).power(2).sum(axis=0)
        means = self.centring.mean * self.centring.scale if self._is_sparse else 0
        return np.sqrt((squares / n_rows - np.square(means)).clip(0))


def _orthonormal(W: Array) -> Array:
    """Return an orthonormal basis of W's columns, without those lost to rounding."""
    W = W.astype(np.float64)
    W /= np.sqrt(np.einsum("ij,ij->j", W, W)).clip(1e-300)
    values, vectors = np.linalg.eigh(W.T @ W)
    kept = values > _NEGLIGIBLE * values[-1]
    return W @ (vectors[:, kept] / np.sqrt(values[kept])) if kept.any() else W[:, :1]


def leading_axes(
    X: Any, centring: Centring, count: int, n_threads: int, verbose: bool
) -> tuple[Array, Array]:
    """Return sums of squares and principal axes, largest first, by subspace iteration."""
    n_features, width = X.shape[1], min(count + _SPARE_AXES, *X.shape)
    check_memory(8 * max(X.shape) * width, f"{count:,} axes of {n_features:,} features")
    rows = CentredRows(X, centring, n_threads)
    scores = np.random.default_rng(0).standard_normal((len(X), width), np.float32)
    for _ in track(range(_POWER_STEPS), "Components", verbose):
        axes = _orthonormal(rows.transposed_times(scores))
        scores = rows.times(axes)
        squares, rotation = np.linalg.eigh((scores.T @ scores).astype(np.float64))
        # Rotated, each column is mostly one component, and float32 keeps the small ones.
        scores = scores @ rotation.astype(scores.dtype)
    return squares[::-1][:count], axes @ rotation[:, ::-1][:, :count]


def _column_dots(first: Array, second: Array) -> Array:
    return np.einsum("ifj,ifj->fj", first, second)


def _cross_fit(
    rows: CentredRows, Y: Array, fold_of_row: Array, roots: Array
) -> tuple[Array, Array, Array]:
    """Regress each column of Y on the rows, once without each fold, by conjugate gradients.

    Stopping early does the work of a ridge penalty: each column keeps the step with the least
    held-out error. Return the folds' mean dual weights, the held-out predictions, and the errors.
    `roots` is a column of the square roots of the rows' weights, by which all is scaled here.
    """
    n_rows, n_targets = Y.shape
    own_fold = np.arange(n_rows), fold_of_row
    is_training = (fold_of_row[:, None] != np.arange(fold_of_row.max() + 1))[:, :, None]
    ones, Y = is_training * roots[:, None], Y * roots
    residual = Y[:, None] * is_training
    residual -= ones * ((ones * residual).sum(axis=0) / np.square(ones).sum(axis=0).clip(1e-30))
    residual, roots = residual.astype(rows.dtype), roots.astype(rows.dtype)
    direction, image = np.zeros_like(residual), np.zeros_like(residual)
    weights, predictions = np.zeros(Y.shape), np.zeros(Y.shape)
    best_weights, best_predictions = weights.copy(), predictions.copy()
    best_errors = np.full(n_targets, np.inf)
    last_norms, idle_steps = np.full(residual.shape[1:], np.inf, rows.dtype), 0
    for _ in range(_MAX_STEPS):
        gradient = roots * rows.row_products_times(roots * residual.reshape(n_rows, -1))
        gradient = gradient.reshape(residual.shape)
        norms = _column_dots(residual, gradient).clip(0)
        momentum = norms / last_norms.clip(1e-30)
        for running, new in ((direction, residual), (image, gradient)):
            running *= momentum
            running += new
        held_out = image[own_fold]
        np.copyto(gradient, image)
        gradient[own_fold] = 0
        step = norms / _column_dots(gradient, gradient).clip(1e-30)
        gradient *= step
        residual -= gradient
        weights += np.einsum("ifj,fj->ij", direction, step)
        predictions += held_out * step[fold_of_row]
        last_norms = norms

        errors = np.einsum("ij,ij->j", predictions - Y, predictions - Y)
        better, total = errors < best_errors, best_errors.sum()
        np.copyto(best_weights, weights, where=better)
        np.copyto(best_predictions, predictions, where=better)
        best_errors[better] = errors[better]
        idle_steps = 0 if best_errors.sum() < (1 - _MIN_GAIN) * total else idle_steps + 1
        if idle_steps == _PATIENCE:
            break
    return roots * best_weights / is_training.shape[1], best_predictions / roots, best_errors


def _label_coordinates(data: TrainingSet) -> Array:
    """Return the rows' coordinates along the leading principal axes of the distributions."""
    centred = data.distributions - data.label_mean
    values, vectors = np.linalg.eigh(centred.T @ centred)
    count = np.clip(np.count_nonzero(values > _NEGLIGIBLE * values[-1]), 1, _MAX_DIRECTIONS)
    return centred @ vectors[:, ::-1][:, :count] / (np.sqrt(values[-1] / len(data)) or 1)


def predictive_axes(
    data: TrainingSet, random: np.random.Generator, n_threads: int, verbose: bool
) -> tuple[Centring, Array, Array]:
    """Return a centring, the axes that predict the labels, and the rows' held-out coordinates.

    A row's coordinates come from axes fitted without it, so they are no better than a query's.
    """
    X, Y = data.features, _label_coordinates(data)
    fold_of_row = random.permutation(len(X)) % N_FOLDS if data.groups is None else data.folds
    roots = np.sqrt(np.ones(len(X)) if data.weights is None else data.weights)[:, None].clip(1e-15)
    tried, others = Y[:, :_TRIED_DIRECTIONS], Y[:, _TRIED_DIRECTIONS:]

    # Equal weights in the user's units suit words and pixels; equal deviations suit mixed units.
    by_range = find_centring(data.labelled(None, None, None), n_threads)
    deviations = CentredRows(X, by_range, n_threads).deviations()
    standardised = by_range.scale / np.where(deviations > 0, deviations, 1)
    trials = []
    for centring in (by_range.uniform(), Centring(by_range.mean, standardised)):
        rows = CentredRows(X, centring, n_threads)
        trials.append((rows, _cross_fit(rows, tried, fold_of_row, roots)))
    rows, first = min(trials, key=lambda trial: trial[1][2].sum())

    fits = [first]
    for group in track(row_slices(others.shape[1], 1, _DIRECTIONS_AT_ONCE), "Axes", verbose):
        fits.append(_cross_fit(rows, others[:, group], fold_of_row, roots))
    weights, coordinates, _ = (np.hstack(parts) for parts in zip(*fits, strict=True))
    return rows.centring, rows.transposed_times(weights), coordinates
