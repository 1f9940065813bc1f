"""Centring rows for the core's float32 passes, and the Gram matrix of the result."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hashldl import _core
from hashldl._base.limits import check_memory
from hashldl._base.matrices import as_floats, float_chunks, row_slices
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._linalg.summation import total_of
from hashldl._rows.training_set import TrainingSet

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

    def uniform(self) -> "Centring":
        """Use the widest column's scale throughout, which keeps distances in proportion."""
        return Centring(self.mean, np.full_like(self.scale, self.scale.min()))


def _summaries(part: TrainingSet, n_threads: int) -> Array:
    """Return the sums, minima and maxima of the columns, for each chunk of rows."""
    X = part.features
    if part.is_sparse:
        from hashldl._rows.sparse import summarise_columns

        return summarise_columns(X)[None]
    return np.array([_core.summarise_columns(rows, n_threads) for _, rows in float_chunks(X)])


def find_centring(data: TrainingSet, n_threads: int) -> Centring:
    """Measure the features in one pass, which also rejects NaN and infinity."""
    parts = data.gather(data.map(_summaries, n_threads=n_threads))
    with np.errstate(over="ignore", invalid="ignore"):
        mean = parts[:, 0].sum(axis=0) / len(data)
        lowest = parts[:, 1].min(axis=0)
        spread = parts[:, 2].max(axis=0) - lowest
    if not (np.isfinite(mean).all() and np.isfinite(spread).all()):
        data.check_finite()
        raise ValueError("X has values so large that their sum overflows; scale them down")
    constant = spread == 0
    exponents = np.frexp(np.where(constant, spread.max(), spread))[1]
    return Centring(np.where(constant, lowest, mean), np.ldexp(1.0, -exponents.clip(-1000, 1000)))


def gram_matrix(
    expander: _core.Expander, data: TrainingSet, n_threads: int, *, single: bool = False
) -> Array:
    """Return ZᵀZ for the expanded rows Z. With `single`, each chunk's product is in float32."""
    width = data.shape[1] + 1 + (0 if data.distributions is None else 2 * len(data.label_mean))
    check_memory(8 * width * width, f"the Gram matrix of {width:,} columns")
    return data.reduce(data.map(_gram_of_part, expander, single, n_threads=n_threads))


def _gram_of_part(
    part: TrainingSet, expander: _core.Expander, single: bool, n_threads: int
) -> Array:
    X, D = part.features, part.distributions
    if single:
        parts = (
            expander.gram32(chunk, None if D is None else D[rows], n_threads)
            for rows, chunk in float_chunks(X)
        )
        return total_of(parts)

    def product(rows: slice) -> Array:
        Z = expander.expand64(as_floats(X[rows]), None if D is None else D[rows])
        return Z.T @ Z

    return total_of(parallel_map(product, row_slices(len(X), 1, _GRAM_ROWS), n_threads))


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
