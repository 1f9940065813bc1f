"""Locality-sensitive hashing by random hyperplanes."""

from dataclasses import KW_ONLY

import numpy as np

from hashldl._base.estimator import generator, with_parameters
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


@with_parameters
class LSH(Hasher):
    """Signs of random projections. Only the mean is learned, so any code length is quick.

    Parameters
    ----------
    n_bits : int
    orthogonal : bool
        Make the projections orthogonal, which finds neighbours better. With False they are
        independent, and two rows differ in a bit with probability ``angle / pi``, as seen from the
        mean.

    Examples
    --------
    >>> from hashldl import LSH
    >>> LSH(n_bits=256, random_state=0).fit([[0, 1], [1, 0]]).transform([[1, 1]]).shape
    (1, 4)
    """

    takes_sparse = True

    n_bits: int = 64
    _: KW_ONLY
    orthogonal: bool = True
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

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
