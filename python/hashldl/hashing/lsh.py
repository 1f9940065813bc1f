"""Locality-sensitive hashing by random hyperplanes."""

import numpy as np

from hashldl._base.estimator import generator
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Seed
from hashldl._linalg.axes import random_orthonormal
from hashldl._linalg.centring import find_centring
from hashldl._rows.training_set import TrainingSet
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import through_mean

# Longer codes are orthogonal block by block, which keeps the time linear in their length.
_BLOCK_BITS = 1024


class LSH(Hasher):
    """Signs of random projections. Only the mean is learned, so any code length is quick.

    Parameters
    ----------
    n_bits : int
    orthogonal : bool
        Make the projections orthogonal, which finds neighbours better. With False they are
        independent, and two rows differ in a bit with probability ``angle / pi``, as seen from the
        mean.
    random_state : int, RandomState or None
    n_jobs : int or None
        Threads. None uses all the cores that the process may use.
    verbose : bool
        Show progress on standard error.

    Examples
    --------
    >>> from hashldl import LSH
    >>> LSH(n_bits=256, random_state=0).fit([[0, 1], [1, 0]]).transform([[1, 1]]).shape
    (1, 4)
    """

    takes_sparse = True

    def __init__(
        self,
        n_bits: int = 64,
        *,
        orthogonal: bool = True,
        random_state: Seed = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_bits = n_bits
        self.orthogonal = orthogonal
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _learn(self, data: TrainingSet) -> None:
        random = generator(self.random_state)
        centring = find_centring(data, thread_count(self.n_jobs)).uniform()
        n_features = data.shape[1]
        normals = np.empty((n_features, self.n_bits), np.float32)
        blocks = row_slices(self.n_bits, 1, _BLOCK_BITS)
        with one_blas_thread():
            for bits in track(blocks, "Hyperplanes", self.verbose):
                shape = n_features, bits.stop - bits.start
                if self.orthogonal:
                    normals[:, bits] = random_orthonormal(*shape, random)
                else:
                    normals[:, bits] = random.standard_normal(shape)
        self.hyperplanes_ = through_mean(centring, normals)
