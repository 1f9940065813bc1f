"""Choosing a ridge penalty from sums alone, whatever the features' units."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg

from hashldl._base.types import Array

_STRENGTHS = np.logspace(-9, 2, 45)[:, None]
_BRIEF_SIZE = 4096


def cholesky_factor(matrix: Array) -> tuple[Array, bool]:
    """Return `cho_factor`'s result. That holds the GIL, so on a large matrix, Ctrl-C as well."""
    if len(matrix) > _BRIEF_SIZE:
        return np.linalg.cholesky(matrix).T, False
    return scipy.linalg.cho_factor(matrix, check_finite=False)


def _fold_errors(folds: Sequence[Array], root: Array, ridges: Array) -> Array:
    """Return the squared error of each ridge, less a constant, when each fold is held out."""
    m, total, errors = len(root), np.sum(folds, axis=0), np.zeros(len(ridges))
    x, y = slice(m), slice(m + 1, m + 1 + (len(total) - m - 1) // 2)
    for fold in folds:
        rest = total - fold
        mean = rest[m] / rest[m, m]
        train = rest - np.outer(rest[m], mean)
        shift = np.outer(fold[m] - fold[m, m] * mean / 2, mean)
        test = fold - shift - shift.T
        eigenvalues, vectors = np.linalg.eigh(train[x, x] / root / root[:, None])
        vectors /= root[:, None]
        cross, gains = vectors.T @ train[x, y], 1 / (eigenvalues.clip(0) + ridges)
        overlaps = (vectors.T @ test[x, x] @ vectors) * (cross @ cross.T)
        errors += np.einsum("ij,ij->i", gains @ overlaps, gains)
        errors -= 2 * gains @ np.einsum("ij,ij->i", cross, vectors.T @ test[x, y])
    return errors


def best_strength(
    gram: Array,
    cross: Array,
    target_square_sum: float,
    n_rows: float,
    penalty: Array,
    folds: Sequence[Array] = (),
) -> tuple[float, Array]:
    root = np.sqrt(penalty)
    eigenvalues, vectors = np.linalg.eigh(gram / root / root[:, None])
    eigenvalues = eigenvalues.clip(0)
    ridges = _STRENGTHS * (eigenvalues[-1] or 1)
    if folds:
        errors = _fold_errors(folds, root, ridges)
        return errors.min(), ridges[errors.argmin()] * penalty
    energy = np.square(vectors.T @ (cross / root[:, None])).sum(axis=1)
    explained = (energy * (eigenvalues + 2 * ridges) / (eigenvalues + ridges) ** 2).sum(axis=1)
    freedom = n_rows - 1 - (eigenvalues / (eigenvalues + ridges)).sum(axis=1)
    # Near interpolation the score is 0 / 0, and tells nothing.
    usable = freedom >= min(0.05 * n_rows, freedom[-1])
    errors = np.where(usable, (target_square_sum - explained) / freedom.clip(1e-9) ** 2, np.inf)
    return errors.min(), ridges[errors.argmin()] * penalty


def choose_penalty(
    gram: Array,
    cross: Array,
    target_square_sum: float,
    n_rows: float,
    scale: Array,
    folds: Sequence[Array] = (),
) -> Array:
    """Return the ridge penalty of each column, by generalised cross-validation.

    `gram` is XᵀX and `cross` is XᵀY, for centred Y and centred X whose columns were multiplied by
    `scale`. The penalty is equal either in the user's units, which suits embeddings and pixels, or
    in standard deviations, which suits columns of mixed units. Given `fold_grams`, it is chosen by
    holding out each fold instead.
    """
    variances = np.diag(gram)
    shapes = [np.square((scale / scale.min()).clip(max=1e100)), np.where(variances, variances, 1)]
    scored = [
        best_strength(gram, cross, target_square_sum, n_rows, shape, folds) for shape in shapes
    ]
    return min(scored, key=lambda candidate: candidate[0])[1]
