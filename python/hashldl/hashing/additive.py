"""Additive codes: bits that reconstruct the vector."""

from dataclasses import KW_ONLY

import numpy as np
from sklearn.utils.extmath import randomized_svd

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, MatrixLike, Seed
from hashldl._base.validation import check_finite, check_integer
from hashldl._linalg.axes import top_eigenvectors
from hashldl._linalg.centring import find_centring
from hashldl._rows.sampling import sample_rows
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import check_codes, n_words, pack
from hashldl.hashing.base import Hasher
from hashldl.hashing.codebook import (
    MAX_CODEBOOK_BITS,
    Codebook,
    least_squares,
    without_outliers,
)

# Sweeps of annealing, and steps of tabu search.
_TRAINING_EFFORT = (10, 40)
_ENCODING_EFFORT = (16, 250)
_BATCH_ROWS = 8192
_SPARE_AXES = 64
# Plain alternation creeps, so the weights keep moving the way that they have been.
_MOMENTUM, _STRIDE = 0.8, 1.5


def _leading_axes(Z: Array, count: int, random: np.random.Generator) -> Array:
    count = min(count, len(Z), Z.shape[1])
    if Z.shape[1] <= 3 * count:
        return top_eigenvectors((Z.T @ Z).astype(np.float64), count)[1].astype(np.float32)
    return randomized_svd(Z, count, n_iter=3, random_state=int(random.integers(2**31)))[2].T


def _greedy_codes(Y: Array, n_bits: int) -> Codes:
    """Give each bit in turn to the axis with the most variance left."""
    residuals = Y.T.copy()
    variances = np.square(residuals).sum(axis=1)
    bits = np.empty((n_bits, len(Y)), bool)
    for bit in bits:
        axis = variances.argmax()
        residual = residuals[axis]
        np.greater(residual, 0, out=bit)
        residual -= np.where(bit, 1, -1) * np.abs(residual).mean()
        variances[axis] = residual @ residual
    return pack(bits.T)


@with_parameters
class AdditiveHash(Hasher):
    """Codes that reconstruct their vectors: x ≈ mean + the sum of ± one component for each bit.

    It is the default hasher of `VectorIndex`, which compares unquantised queries with the
    reconstructions. Bits differ in weight, so for plain Hamming search choose ITQ or SGH instead.

    Parameters
    ----------
    n_bits : int
        Code length, at most 4,096. The time to encode a row grows with its square.
    max_iter : int
        Rounds of alternating between the signs and the components.
    max_samples : int or None
        Train on at most this many random rows. None uses all, in memory.

    Examples
    --------
    >>> from hashldl import AdditiveHash, datasets
    >>> X, _ = datasets.load("digits")
    >>> hasher = AdditiveHash(n_bits=64, random_state=0).fit(X)
    >>> error = hasher.inverse_transform(hasher.transform(X)) - X
    >>> float(error.var(axis=0).sum() / X.var(axis=0).sum()) < 0.15
    True
    """

    fits_on_cluster = True

    n_bits: int = 128
    _: KW_ONLY
    max_iter: int = 20
    max_samples: int | None = 32_768
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _learn(self, data: TrainingSet) -> None:
        n_bits = check_integer("n_bits", self.n_bits, 1, MAX_CODEBOOK_BITS)
        self.n_iter_ = check_integer("max_iter", self.max_iter)
        random, n_threads = generator(self.random_state), thread_count(self.n_jobs)
        X = data.sample(self.max_samples, random).features
        check_finite(X)
        X = without_outliers(X)
        centring = find_centring(TrainingSet(X), n_threads).uniform()
        Z = centring.centred(X)
        with one_blas_thread():
            # Codes of this length reach only the leading axes, so the rounds work on those.
            axes = _leading_axes(sample_rows(Z, _BATCH_ROWS, random), n_bits + _SPARE_AXES, random)
            codes = self._alternate(Z @ axes, n_bits, random, n_threads)
            self.codebook_ = Codebook.fitted(centring, codes, n_bits, Z, n_threads)

    def _alternate(
        self, Y: Array, n_bits: int, random: np.random.Generator, n_threads: int
    ) -> Codes:
        def encode(rows: Array, weights: Array) -> Codes:
            codebook = Codebook(np.zeros(Y.shape[1]), np.ones(Y.shape[1]), weights)
            targets = codebook.targets(rows, n_threads)
            return pack(codebook.best_signs(targets, *_TRAINING_EFFORT, n_threads))

        weights = least_squares(_greedy_codes(Y, n_bits), n_bits, Y, n_threads)
        velocity = np.zeros_like(weights)
        # Momentum needs many rows for each bit, or it amplifies the noise of least squares.
        has_momentum = len(Y) >= 8 * n_bits
        for round in track(range(self.n_iter_ - 1), "Codebook", self.verbose):
            last_rounds = round >= self.n_iter_ - 2
            batch = Y if last_rounds else sample_rows(Y, max(_BATCH_ROWS, 32 * n_bits), random)
            change = least_squares(encode(batch, weights), n_bits, batch, n_threads) - weights
            if has_momentum and round >= 2 and not last_rounds:
                velocity = _MOMENTUM * velocity + change
                change = _STRIDE * velocity
            weights = weights + change
        return encode(Y, weights)

    def _project(self, X: Array, n_threads: int) -> Array:
        targets = self.codebook_.targets(X, n_threads)
        return self.codebook_.best_signs(targets, *_ENCODING_EFFORT, n_threads)

    def _encode(self, X: Array, n_threads: int) -> Codes:
        check_finite(X)
        codes = np.empty((len(X), n_words(self.codebook_.n_bits)), np.uint64)
        chunks = row_slices(len(X), self.codebook_.n_bits)
        for rows in track(chunks, "Encoding", self.verbose and len(chunks) > 1):
            codes[rows] = pack(self._project(X[rows], n_threads))
        return codes

    def inverse_transform(self, codes: MatrixLike) -> Array:
        """Return the vectors that `codes` stand for."""
        self._check_fitted()
        mean, scale = self.codebook_.centring
        return mean + self.codebook_.reconstruct(check_codes(codes, self.codebook_.n_bits)) / scale
