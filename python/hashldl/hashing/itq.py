"""Iterative quantisation."""

from dataclasses import KW_ONLY

import numpy as np

from hashldl import _core
from hashldl._base.estimator import generator, with_parameters
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Seed
from hashldl._base.validation import check_integer
from hashldl._linalg.axes import nearest_orthonormal, principal_axes, random_orthonormal
from hashldl._linalg.centring import Centring
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import n_words
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import through_mean


def learn_rotation(
    V: Array, rotation: Array, max_iter: int, n_threads: int, verbose: bool
) -> tuple[Array, Array]:
    """Alternate ``B = sign(VR)`` with the R that best fits B. Return R and each round's loss.

    V is float32, and R starts as `rotation`. The loss takes VR to have a mean square of 1.
    """
    n_rows, (rank, n_bits) = len(V), rotation.shape
    expander = Centring(np.zeros(rank), np.ones(rank)).expander()
    codes = np.zeros((n_rows, n_words(n_bits)), np.uint64)
    # VᵀB, for bits that start at -1. Each pass touches it only for the bits that flip.
    sums = np.tile(-V.sum(axis=0, dtype=np.float64)[:, None], n_bits)
    weights = np.zeros((rank + 1, n_bits), np.float32)
    losses = []
    for _ in track(range(max_iter), "Rotation", verbose):
        weights[:-1] = rotation
        change, n_flips = expander.update_signs(V, None, _core.Weights(weights), codes, n_threads)
        sums += 2 * change.T[:-1]
        rotation = nearest_orthonormal(sums)
        losses.append(2 - 2 * np.vdot(rotation, sums) / (n_rows * n_bits))
        if n_flips == 0:
            break
    return rotation, np.array(losses)


@with_parameters
class ITQ(Hasher):
    """Iterative quantisation (Gong & Lazebnik 2011): principal components, rotated to suit signs.

    Parameters
    ----------
    n_bits : int
        May exceed the number of features: the rotation then leads into a larger space.
    max_iter : int
        Rounds of the sign and rotation steps. They end sooner if no bit changes.
    max_samples : int or None
        Train on at most this many random rows. None uses all, at up to ``4 * n_bits`` bytes a row.

    Attributes
    ----------
    loss_ : array of shape (n_iter_,)
        After each round, the mean squared difference between the ±1 bits and the rotated
        components, which are scaled to a mean square of 1.
    n_iter_ : int

    Examples
    --------
    >>> from hashldl import ITQ, datasets
    >>> hasher = ITQ(n_bits=32, random_state=0).fit(datasets.load("digits")[0])
    >>> bool(hasher.loss_[-1] < hasher.loss_[0])
    True
    """

    takes_sparse = True
    fits_on_cluster = True

    n_bits: int = 64
    _: KW_ONLY
    max_iter: int = 50
    max_samples: int | None = 32_768
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _learn(self, data: TrainingSet) -> None:
        max_iter = check_integer("max_iter", self.max_iter)
        random, n_threads = generator(self.random_state), thread_count(self.n_jobs)
        data = data.sample(self.max_samples, random)
        centring, axes, variances = principal_axes(data, self.n_bits, n_threads, self.verbose)
        axes /= np.sqrt(variances.sum() / self.n_bits) or 1
        components = through_mean(centring, axes).project(data.features, n_threads)
        with one_blas_thread():
            start = random_orthonormal(len(variances), self.n_bits, random)
            rotation, self.loss_ = learn_rotation(
                components, start, max_iter, n_threads, self.verbose
            )
            self.hyperplanes_ = through_mean(centring, axes @ rotation)
        self.n_iter_ = len(self.loss_)
