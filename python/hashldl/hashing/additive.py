"""Additive codes: bits that reconstruct the vector."""

from dataclasses import KW_ONLY

import numpy as np

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes, MatrixLike, Seed
from hashldl._base.validation import check_finite
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import check_codes, n_words, pack
from hashldl.hashing.base import Hasher
from hashldl.hashing.codebook_learning import USUAL_ROUNDS, USUAL_SAMPLES, Schedule, learn_codebook

_ENCODING_EFFORT = (16, 250)  # Sweeps of annealing, and steps of tabu search.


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
    max_iter: int = USUAL_ROUNDS
    max_samples: int | None = USUAL_SAMPLES
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _learn(self, data: TrainingSet) -> None:
        random, n_threads = generator(self.random_state), thread_count(self.n_jobs)
        X = data.sample(self.max_samples, random).features
        settings = self.n_bits, Schedule(self.max_iter), random, n_threads, self.verbose
        self.codebook_, self.n_iter_ = learn_codebook(X, *settings), int(self.max_iter)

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
