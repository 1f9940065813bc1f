"""DBC-LDL: label distributions from learned binary codes."""

from typing import Literal

import numpy as np

from hashldl._base.estimator import with_parameters
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes
from hashldl._base.validation import owned
from hashldl._rows.training_set import TrainingSet
from hashldl.hashing.dbc import DBCLearner
from hashldl.hashing.hyperplanes import ReducedHyperplanes
from hashldl.ldl.averaging import CodeAverager
from hashldl.ldl.hamming_neighbors import LinearCodesLDL


@with_parameters
class DBCLDL(DBCLearner, LinearCodesLDL):
    """Discrete binary coding for label distribution learning (Wang & Geng, IJCAI 2019).

    It learns a code for each training row and a linear map from features to codes. A prediction is
    the mean distribution of the training rows nearest in Hamming distance. For the paper's
    settings, pass ``gamma=0.01, max_iter=5, n_neighbors=50``.

    Parameters
    ----------
    n_bits : int
        Code length. Longer codes are a little more accurate, and slower.
    n_neighbors : int or "auto"
        How many rows to average; rows tied at the last distance share the remaining weight.
        "auto" chooses it by held-out KL divergence, and calibrates the neighbours' mean, which then
        has no exact zeros. Training rows then get their codes from their features alone. With a
        number, codes also reflect the labels, and the mean is used as it is.
    alpha, beta : float
        The weights of fitting the codes from the features, and from the distributions.
    gamma : float or "auto"
        The ridge penalty. "auto" chooses it by generalised cross-validation, so that results do
        not depend on the features' units. It also keeps the similarity term from swamping the
        others on large sets.
    max_iter : int
        The number of iterations. Stopping early regularises: with many, bits become constant.
    random_state : int, RandomState or None
        Seeds the starting codes.

    Attributes
    ----------
    codes_ : uint64 array of shape (n_rows, n_words)
        The training rows' codes.
    objective_ : array of shape (n_iter_,)
        The objective after each iteration.
    n_iter_, n_neighbors_, shrinkage_
        The iterations run, and the values that `predict` uses.

    Examples
    --------
    >>> from hashldl import DBCLDL, datasets
    >>> X, D = datasets.load("digits")
    >>> model = DBCLDL(random_state=0).fit(X[::2], D[::2])
    >>> model.score(X[1::2], D[1::2]) > 0.9
    True
    """

    _finds_nonfinite = True

    n_neighbors: int | Literal["auto"] = "auto"

    def _tunes_itself(self) -> bool:
        return "auto" in (self.gamma, self.n_neighbors)

    def _learn_neighbors(
        self, data: TrainingSet, rows: Array, random: np.random.Generator
    ) -> Codes:
        # Codes that reflect their rows' labels make neighbours agree more than the truth does.
        learned = self._learn_codes(data, rows, random, from_features=self._tunes_neighbors())
        self.code_step_, D = learned.code_step, owned(data.distributions)
        self.averager_ = CodeAverager(int(self.n_bits), learned.codes, D, data.weights)
        return learned.leave_one_out_codes

    def _entries(self, X: Array, D: Array) -> tuple[Codes, Array]:
        if self.code_step_ is None:
            return super()._entries(X, D)
        n_threads = thread_count(self.n_jobs)
        self._encode(X)  # This names any row that cannot be encoded.
        if isinstance(self.hyperplanes_, ReducedHyperplanes):
            X = self.hyperplanes_.reduction.project(X, n_threads)
        return self.code_step_.encode(X, D, n_threads), D
