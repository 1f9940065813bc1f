"""Latent factor hashing, supervised by class labels."""

from dataclasses import KW_ONLY
from typing import Any, Literal

import numpy as np
import scipy.linalg
from sklearn.utils import Tags

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.labels import label_indicators
from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, parallel_map, thread_count
from hashldl._base.types import Array, Seed
from hashldl._base.validation import check_integer, check_number
from hashldl._linalg.centring import Centring, adaptive_gram_matrix, find_centring
from hashldl._linalg.ridge import cholesky_factor, choose_penalty
from hashldl._linalg.summation import add_up
from hashldl._rows.sampling import sample_rows
from hashldl._rows.training_set import TrainingSet
from hashldl.hashing._latent_factors import LatentFactors, group_label_sets
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.hashing.itq import learn_rotation

_CHUNK_ROWS = 2048
_ROTATION_ROWS = 4096
_MAX_ROTATIONS = 20
_TOLERANCE = 1e-5
_MAX_BITS = 1024  # A sweep takes time in proportion to the cube of the length.


@with_parameters
class LFH(Hasher):
    """Latent factor hashing (Zhang et al. 2014): rows that share a label get similar codes.

    `fit(X, y)` takes a class for each row, or a 0/1 matrix, dense or sparse, with a column for each
    label. It learns a factor for each set of labels, then a ridge regression from X to the factors,
    whose signs are the bits. The ridge is chosen by generalised cross-validation.

    Parameters
    ----------
    n_bits : int
        Up to 1,024.
    beta : float or "auto"
        The variance of the factors' prior. "auto" grows with the number of classes, since a fixed
        one would shrink every factor to 0 once there are more classes than `beta`.
    max_iter : int
        Sweeps over the factors. Those that cover all pairs end once they gain under 0.001%.

    Attributes
    ----------
    objective_ : array of shape (n_iter_, 2)
        The log-posterior of a pair, before and after each sweep. It covers all pairs if there are
        at most 256 distinct sets of labels, and otherwise those that the sweep sampled.
    n_iter_ : int

    Examples
    --------
    >>> from hashldl import LFH
    >>> hasher = LFH(n_bits=8, random_state=0).fit([[0], [1], [8], [9]], ["a", "a", "b", "b"])
    >>> first, second, third = hasher.transform([[0], [1], [9]])[:, 0]
    >>> bool(first == second != third)
    True
    """

    n_bits: int = 64
    _: KW_ONLY
    beta: float | Literal["auto"] = "auto"
    max_iter: int = 50
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _fit(self, X: Array, target: Any) -> None:
        n_bits = check_integer("n_bits", self.n_bits, 1, _MAX_BITS)
        beta = None if self.beta == "auto" else check_number("beta", self.beta)
        max_iter = check_integer("max_iter", self.max_iter)
        n_threads, labels = thread_count(self.n_jobs), label_indicators(target)
        if labels.shape[0] != len(X):
            raise ValueError(f"X has {len(X):,} rows, but y has {labels.shape[0]:,}")
        random = generator(self.random_state)
        centring = find_centring(TrainingSet(X), n_threads)
        sets, set_of_row = group_label_sets(labels)
        if sets.shape[0] == 1:
            raise ValueError("LFH needs two or more classes, but y has only one class")
        with one_blas_thread():
            factors = LatentFactors(
                sets,
                np.bincount(set_of_row),
                n_bits=n_bits,
                beta=beta,
                random=random,
                n_threads=n_threads,
            )
            history = []
            for _ in track(range(max_iter), "Factors", self.verbose):
                before, after = factors.sweep()
                history.append((before, after))
                if factors.covers_all_pairs and after - before <= _TOLERANCE * abs(after):
                    break
            self.objective_, self.n_iter_ = np.array(history), len(history)
            # The objective is blind to rotation, so take the one that loses least to the signs.
            sample = factors.U[sample_rows(set_of_row, _ROTATION_ROWS, random)]
            rotation, _ = learn_rotation(sample, np.eye(n_bits), _MAX_ROTATIONS, n_threads, False)
            U = factors.U @ rotation.astype(np.float32)
            self.hyperplanes_ = self._regress(X, centring, U, set_of_row, n_threads)

    def _regress(
        self, X: Array, centring: Centring, U: Array, set_of_row: Array, n_threads: int
    ) -> Hyperplanes:
        counts = np.bincount(set_of_row)
        mean = counts @ U / len(X)
        offsets = U - mean

        singles = offsets.astype(np.float32)

        def product(rows: slice) -> list[Array]:
            return [centring.centred(X[rows]).T @ singles.take(set_of_row[rows], axis=0)]

        (cross,) = add_up(parallel_map(product, row_slices(len(X), 1, _CHUNK_ROWS), n_threads))
        gram = adaptive_gram_matrix(centring.expander(), TrainingSet(X), n_threads)[:-1, :-1]
        square_sum = counts @ np.einsum("ij,ij->i", offsets, offsets)
        penalty = choose_penalty(gram, cross, square_sum, len(X), centring.scale)
        factor = cholesky_factor(gram + np.diag(penalty))
        weights = np.vstack([scipy.linalg.cho_solve(factor, cross), mean])
        return Hyperplanes(*centring, weights / (np.abs(U).max() or 1))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
