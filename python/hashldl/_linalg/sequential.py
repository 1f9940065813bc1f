"""Learning bits one at a time, each to fit what the earlier ones left of a similarity.

This is Algorithm 1 of SGH (Jiang & Li 2015), for any features K and any similarity S = PPᵀ:
it lowers ``|c S - sign(KW) sign(KW)ᵀ|²`` over the c columns of W. K is centred here, so a constant
added to S changes nothing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.linalg

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, parallel_map
from hashldl._base.types import Array
from hashldl._linalg.axes import top_eigenvectors
from hashldl._linalg.summation import add_up

# Takes a slice or sorted row numbers. Returns those rows of K, which may be overwritten, and of P.
type RowReader = Callable[[slice | Array], tuple[Array, Array]]

_CHUNK_ROWS = 1024
_PILOT_ROWS = 2048
# Up to this size the features stay in the cache, and rounding them to int8 would gain nothing.
_MAX_FLOAT_VALUES = 1 << 19
_MAX_DIRECT_SIZE = 96
_EIGEN_TOLERANCE = 1e-6
_LANCZOS_CHECK_STEPS = 8


class LearnedBits(NamedTuple):
    """A row k of features has the bits ``(k - mean) @ weights > 0``."""

    mean: Array
    weights: Array


def top_eigenvector(matrix: Array, start: Array, tolerance: float) -> Array:
    """Lanczos iteration, to a residual of `tolerance`. With ARPACK, SGH takes a fifth longer."""
    size = len(matrix)
    if size <= _MAX_DIRECT_SIZE:
        return top_eigenvectors(matrix, 1)[1][:, 0]
    basis, diagonal, beside = np.empty((size, size)), np.empty(size), np.empty(size)
    basis[0] = start / np.linalg.norm(start)
    for count in range(1, size + 1):
        known = basis[:count]
        vector = matrix @ known[-1]
        overlaps = known @ vector
        vector -= overlaps @ known
        vector -= (known @ vector) @ known
        length = np.sqrt(vector @ vector)
        diagonal[count - 1], beside[count - 1] = overlaps[-1], length
        exhausted = count == size or length <= tolerance
        if exhausted or count % _LANCZOS_CHECK_STEPS == 0:
            top = scipy.linalg.eigh_tridiagonal(
                diagonal[:count],
                beside[: count - 1],
                select="i",
                select_range=(count - 1, count - 1),
                check_finite=False,
            )[1][:, 0]
            if exhausted or length * abs(top[-1]) <= tolerance:
                break
        basis[count] = vector / length
    return top @ known


class _WhitenedFeatures:
    """K in coordinates where ``KᵀK + ridge`` is the identity, so eigenproblems are ordinary ones.

    A pilot sample whitens the rows roughly before they are summed and stored. Kernel features are
    so nearly collinear that float32 sums and int8 storage would otherwise lose most directions.
    """

    def __init__(self, read: RowReader, n_rows: int, ridge: Array | float, pilot: Array) -> None:
        self._read, self._n_rows = read, n_rows
        self._origin = pilot.mean(axis=0, dtype=np.float64).astype(np.float32)
        offsets = np.subtract(pilot, self._origin, dtype=np.float64)
        self._ridge = np.broadcast_to(ridge, self._origin.shape)
        variances, axes = np.linalg.eigh(
            offsets.T @ offsets / len(pilot) + np.diag(self._ridge / n_rows)
        )
        width = len(axes) + -len(axes) % _core.COLUMN_MULTIPLE
        self._rough = np.zeros((len(axes), width), np.float32)
        self._rough[:, : len(axes)] = axes / np.sqrt(variances.clip(1e-9 * variances[-1] or 1))
        is_small = n_rows * width <= _MAX_FLOAT_VALUES
        self._values = np.empty((n_rows, width), np.float32 if is_small else np.int8)
        self._scales = np.ones(n_rows, np.float32)

    def _store(self, rows: slice) -> list[Array]:
        K, P = (np.asarray(part, np.float32) for part in self._read(rows))
        K -= self._origin
        rough = K @ self._rough
        if self._values.dtype == np.int8:
            self._scales[rows] = np.abs(rough).max(axis=1).clip(1e-30) / 127
            self._values[rows] = np.rint(rough / self._scales[rows, None])
        else:
            self._values[rows] = rough
        ones = np.ones(len(K), np.float32)
        return [rough.T @ rough, rough.T @ P, ones @ rough, ones @ P]

    def load(self, n_threads: int, verbose: bool) -> Array:
        """Read every row once, and return KᵀP."""
        chunks = row_slices(self._n_rows, 1, _CHUNK_ROWS)
        parts = track(parallel_map(self._store, chunks, n_threads), "Rows", verbose, len(chunks))
        gram, cross, row_sum, factor_sum = add_up(parts)
        self._mean = row_sum / self._n_rows
        rough = self._rough.astype(np.float64)
        gram += (rough.T * self._ridge) @ rough - np.outer(row_sum, self._mean)
        units = np.sqrt(np.diag(gram).clip(1e-3 * self._n_rows))
        spreads, axes = np.linalg.eigh(gram / units / units[:, None])
        real = spreads > 1e-5  # The rest is padding and rounding error.
        real[-1] = True
        self._exact = axes[:, real] / np.sqrt(spreads[real].clip(1e-5)) / units[:, None]
        return self._exact.T @ (cross - np.outer(self._mean, factor_sum))

    def signed_sum(self, direction: Array, n_threads: int) -> Array:
        """Return ``Kᵀ sign(K direction)``, in one pass."""
        weights = (self._exact @ direction).astype(np.float32)
        total, n_positive = _core.signed_sum(
            self._values, self._scales, weights, self._mean @ weights, n_threads
        )
        return (total - (2 * n_positive - self._n_rows) * self._mean) @ self._exact

    def unwhiten(self, directions: Array) -> LearnedBits:
        rough = self._rough[:, : len(self._origin)].astype(np.float64)
        mean = self._origin + np.linalg.solve(rough.T, self._mean[: len(rough)])
        weights = self._rough @ (self._exact @ directions.T)
        return LearnedBits(mean, weights * np.sqrt(self._n_rows))


def learn_bits(
    read: RowReader,
    n_rows: int,
    *,
    n_bits: int,
    ridge: Array | float,
    n_refinements: int,
    random: np.random.Generator,
    n_threads: int,
    verbose: bool,
) -> LearnedBits:
    """Learn the bits in order, then learn each again in `n_refinements` rounds of random order.

    `ridge` is added to the diagonal of KᵀK: one value, or one for each column. The columns should
    be in like units. Memory is one byte for each value of K.
    """
    order = np.concatenate(
        [np.arange(n_bits), *(random.permutation(n_bits) for _ in range(n_refinements))]
    )
    with one_blas_thread():
        n_pilot = max(_PILOT_ROWS, 4 * read(slice(0, 1))[0].shape[1])
        pilot_rows = np.sort(random.choice(n_rows, min(n_rows, n_pilot), replace=False))
        features = _WhitenedFeatures(read, n_rows, ridge, read(pilot_rows)[0])
        cross = features.load(n_threads, verbose)
        # Kept in Fortran order, for BLAS to update in place.
        residual = np.asfortranarray(n_bits * (cross @ cross.T))
        directions, sums = np.zeros((2, n_bits, len(residual)))
        for bit in track(order, "Bits", verbose):
            residual = scipy.linalg.blas.dger(1, sums[bit], sums[bit], a=residual, overwrite_a=True)
            start = random.standard_normal(len(residual))
            directions[bit] = top_eigenvector(residual, start, _EIGEN_TOLERANCE * n_rows)
            sums[bit] = features.signed_sum(directions[bit], n_threads)
            residual = scipy.linalg.blas.dger(
                -1, sums[bit], sums[bit], a=residual, overwrite_a=True
            )
        return features.unwhiten(directions)
