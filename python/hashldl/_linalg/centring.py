"""Centring rows for the core's float32 passes, and the Gram matrix of the result."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.limits import check_memory
from hashldl._base.matrices import as_floats, float_chunks, row_slices
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._linalg.summation import total_of
from hashldl._rows.training_set import TrainingSet, weights_at

NO_LABELS = np.empty(0)
_GRAM_ROWS = 2048
# Of the correlation matrix. Float32 products are off by about 1e-7, a thousandth of this.
_MIN_SINGLE_EIGENVALUE = 1e-4


class Centring(NamedTuple):
    """The core reads a row x as ``(x - mean) * scale``.

    Each scale is a power of two near 1 / (the column's range). It loses no precision, and keeps
    features in any units clear of float32's limits.
    """

    mean: Array
    scale: Array

    def expander(self, label_mean: Array = NO_LABELS) -> _core.Expander:
        return _core.Expander(self.mean, self.scale, label_mean)

    def centred(self, X: Array) -> Array:
        """Return ``(X - mean) * scale`` in float32."""
        return self.expander().expand32(as_floats(X), None)[:, :-1]

    def uniform(self) -> Centring:
        """Use the widest column's scale throughout, which keeps distances in proportion."""
        return Centring(self.mean, np.full_like(self.scale, self.scale.min()))


def _weighted_sum(part: TrainingSet, n_threads: int) -> Array:
    weights: Any = part.weights
    return total_of(weights[rows] @ chunk for rows, chunk in float_chunks(part.features))


def find_centring(data: TrainingSet, n_threads: int) -> Centring:
    """Measure the features in one pass, which also rejects NaN and infinity."""
    total, lowest, highest = data.column_summary(n_threads)
    with np.errstate(over="ignore", invalid="ignore"):
        if data.weights is not None:
            total = data.reduce(data.map(_weighted_sum, n_threads=n_threads))
        mean, spread = total / len(data), highest - lowest
    if not (np.isfinite(mean).all() and np.isfinite(spread).all()):
        raise ValueError("X has values so large that their sum overflows; scale them down")
    constant = spread == 0
    exponents = np.frexp(np.where(constant, spread.max(), spread))[1]
    return Centring(np.where(constant, lowest, mean), np.ldexp(1.0, -exponents.clip(-1000, 1000)))


def gram_matrix(
    expander: _core.Expander, data: TrainingSet, n_threads: int, *, single: bool = False
) -> Array:
    """Return the weighted ZᵀZ of the expanded rows Z.

    With `single`, each chunk's product is in float32."""
    width = data.shape[1] + 1 + (0 if data.distributions is None else 2 * len(data.label_mean))
    check_memory(8 * width * width, f"the Gram matrix of {width:,} columns")
    return data.reduce(data.map(_gram_of_part, expander, single, n_threads=n_threads))


def _gram_of_part(
    part: TrainingSet, expander: _core.Expander, single: bool, n_threads: int
) -> Array:
    X, D = part.features, part.distributions
    roots = None if part.weights is None else np.sqrt(part.weights)
    if single:
        parts = (
            expander.weighted(weights_at(roots, rows)).gram32(
                chunk, None if D is None else D[rows], n_threads
            )
            for rows, chunk in float_chunks(X)
        )
        return total_of(parts)

    def product(rows: slice) -> Array:
        own = expander.weighted(weights_at(roots, rows))
        Z = own.expand64(as_floats(X[rows]), None if D is None else D[rows])
        return Z.T @ Z

    return total_of(parallel_map(product, row_slices(len(X), 1, _GRAM_ROWS), n_threads))


def fold_grams(expander: _core.Expander, data: TrainingSet, n_threads: int) -> list[Array]:
    """Return each fold's `gram_matrix`, or none if there are no groups."""
    if data.groups is None:
        return []
    grams = []
    for fold in np.unique(data.folds):
        rows = np.flatnonzero(data.folds == fold)
        own = data.select(rows).labelled(
            data.distributions[rows], weights_at(data.weights, rows), None
        )
        grams.append(gram_matrix(expander, own, n_threads))
    return grams


def adaptive_gram_matrix(expander: _core.Expander, data: TrainingSet, n_threads: int) -> Array:
    """Return `gram_matrix`, from float32 products where they are accurate enough to invert."""
    if len(data) > 4 * _GRAM_ROWS:
        gram = gram_matrix(expander, data, n_threads, single=True)
        varying = np.flatnonzero(np.diag(gram)[: data.shape[1]])
        features = gram[np.ix_(varying, varying)]
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(features - _MIN_SINGLE_EIGENVALUE * np.diag(np.diag(features)))
            return gram
    return gram_matrix(expander, data, n_threads)
