"""PCA hashing."""

from dataclasses import KW_ONLY

import numpy as np

from hashldl._base.estimator import with_parameters
from hashldl._base.threads import thread_count
from hashldl._linalg.axes import principal_axes
from hashldl._rows.training_set import TrainingSet
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import through_mean


@with_parameters
class PCAH(Hasher):
    """Signs of the leading principal components. `ITQ` rotates them, and mostly does better.

    Parameters
    ----------
    n_bits : int
        At most the number of features. Bits beyond the rank of the rows tell nothing.

    Examples
    --------
    >>> from hashldl import PCAH
    >>> PCAH(n_bits=1).fit([[0, 0], [4, 1]]).transform([[1, 0], [3, 0]])
    array([[0],
           [1]], dtype=uint64)
    """

    takes_sparse = True

    n_bits: int = 64
    _: KW_ONLY
    n_jobs: int | None = None
    verbose: bool = False

    def _learn(self, data: TrainingSet) -> None:
        if self.n_bits > data.shape[1]:
            raise ValueError(
                f"PCAH gives at most one bit a feature, but `n_bits={self.n_bits}` and "
                f"n_features={data.shape[1]}; ITQ, LSH and SGH have no such limit"
            )
        centring, axes, _ = principal_axes(
            data, self.n_bits, thread_count(self.n_jobs), self.verbose
        )
        normals = np.pad(axes, [(0, 0), (0, self.n_bits - axes.shape[1])])
        self.hyperplanes_ = through_mean(centring, normals)
