"""Principal axes, eigenvectors and orthonormal matrices."""

from contextlib import suppress

import numpy as np
from scipy.linalg import lapack
from scipy.sparse.linalg import ArpackError, eigsh

from hashldl._base.matrices import as_floats, row_slices
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread
from hashldl._base.types import Array
from hashldl._linalg.centring import Centring, find_centring, gram_matrix
from hashldl._linalg.wide import lacks_small_gram, leading_axes
from hashldl._rows.training_set import TrainingSet

# Below this share of the first component's variance, a component is rounding error.
_NEGLIGIBLE_VARIANCE = 1e-12
_BRIEF_SIZE = 2048
_PROGRESS_ROWS = 1 << 16


def nearest_orthonormal(matrix: Array) -> Array:
    """Return the R with orthonormal rows, or columns if tall, that maximises tr(Rᵀ matrix)."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def random_orthonormal(n_rows: int, n_columns: int, random: np.random.Generator) -> Array:
    """Return a uniformly random matrix with orthonormal rows, or columns if it is tall."""
    shape = max(n_rows, n_columns), min(n_rows, n_columns)
    q, r = np.linalg.qr(random.standard_normal(shape))
    q *= np.copysign(1, np.diag(r))
    return q if n_rows >= n_columns else q.T


def _feature_gram(centring: Centring, X: Array, n_threads: int, verbose: bool) -> Array:
    """Return XᵀX for the centred rows."""
    expander, gram = centring.expander(), np.zeros((X.shape[1],) * 2)
    for rows in track(row_slices(len(X), 1, _PROGRESS_ROWS), "Covariance", verbose):
        gram += gram_matrix(expander, TrainingSet(X[rows]), n_threads, single=True)[:-1, :-1]
    return gram


def principal_axes(
    data: TrainingSet, count: int, n_threads: int, verbose: bool
) -> tuple[Centring, Array, Array]:
    """Return the centring, and up to `count` axes as columns with their variances, largest first.

    Axes along which the rows do not vary are left out, but for the first.
    """
    X, centring = data.features, find_centring(data, n_threads).uniform()
    n_rows, n_features = X.shape
    count = min(count, n_rows, n_features)
    with one_blas_thread():
        if lacks_small_gram(data):
            squares, axes = leading_axes(X, centring, count, n_threads, verbose)
        elif n_rows >= n_features:
            gram = _feature_gram(centring, X, n_threads, verbose)
            squares, axes = top_eigenvectors(gram, count)
        else:  # With few rows, their products with one another are the smaller matrix.
            centred = centring.expander().expand64(as_floats(X), None)[:, :-1]
            squares, mixes = top_eigenvectors(centred @ centred.T, count)
            axes = centred.T @ mixes / np.sqrt(squares.clip(1e-300))
    count = max(1, int(np.count_nonzero(squares > _NEGLIGIBLE_VARIANCE * squares[0])))
    axes = axes[:, :count]
    # An eigenvector's sign is arbitrary. Fixing it gives the same codes on every LAPACK.
    axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(count)])
    return centring, axes, squares[:count].clip(0) / n_rows


def top_eigenvectors(matrix: Array, count: int) -> tuple[Array, Array]:
    """Return the largest eigenvalues of a symmetric matrix, largest first, and their vectors."""
    size = len(matrix)
    if size > _BRIEF_SIZE:  # SciPy's LAPACK holds the GIL, and so would hold off Ctrl-C.
        if 10 * count < size:
            with suppress(ArpackError):
                start = np.random.default_rng(0).standard_normal(size)
                values, vectors = eigsh(matrix, count, which="LA", v0=start, tol=1e-10)
                return values[::-1], vectors[:, ::-1]
    elif 5 * count < size:
        values, vectors, n_found, _, failed = lapack.dsyevr(
            matrix, range="I", lower=True, il=size - count + 1, iu=size
        )
        if n_found == count and not failed:  # It can find too few when many eigenvalues are equal.
            return values[:count][::-1], vectors[:, ::-1]
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1][:count], vectors[:, ::-1][:, :count]
