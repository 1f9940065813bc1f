"""DBC-LDL: label distributions from learned binary codes."""

from typing import Literal

from hashldl._base.estimator import with_parameters
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes
from hashldl._base.validation import owned
from hashldl._rows.training_set import TrainingSet
from hashldl.hashing.dbc import DBCLearner
from hashldl.hashing.hyperplanes import ReducedHyperplanes
from hashldl.ldl.averaging import CodeAverager
from hashldl.ldl.hamming_neighbors import HammingNeighborsLDL


@with_parameters
class DBCLDL(DBCLearner, HammingNeighborsLDL):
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
        "auto" chooses it by leave-one-out intersection, together with a shrinkage toward the
        training mean that protects against weak features. A number means no shrinkage.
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

    def _learn(self, data: TrainingSet) -> None:
        learned = self._learn_codes(data, self._count_tuning_rows(len(data)))
        self.code_step_ = learned.code_step
        averager = CodeAverager(int(self.n_bits), learned.codes, owned(data.distributions))
        self._set_neighbors(averager, learned.watched_rows, learned.leave_one_out_codes)

    def _entries(self, X: Array, D: Array) -> tuple[Codes, Array]:
        n_threads = thread_count(self.n_jobs)
        self._encode(X)  # This names any row that cannot be encoded.
        if isinstance(self.hyperplanes_, ReducedHyperplanes):
            X = self.hyperplanes_.reduction.project(X, n_threads)
        return self.code_step_.encode(X, D, n_threads), D
