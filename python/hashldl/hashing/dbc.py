"""Discrete binary coding, supervised by label distributions."""

from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from sklearn.utils import Tags

from hashldl._base.estimator import generator, with_parameters
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, MatrixLike, Seed
from hashldl._base.validation import check_distributions, check_integer, check_n_bits, check_number
from hashldl._linalg.wide import MAX_GRAM_FEATURES, is_wide, predictive_axes
from hashldl._rows.training_set import TrainingSet
from hashldl.hashing._dbc_solver import DBCSolver
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import Hyperplanes, ReducedHyperplanes
from hashldl.hashing.labelled_planes import LabelledHyperplanes


class Learned(NamedTuple):
    codes: Codes
    code_step: LabelledHyperplanes
    watched_rows: Array
    leave_one_out_codes: Codes


@with_parameters
class DBCLearner:
    """The parameters and the training run that DBCHash and DBCLDL share."""

    takes_sparse = True
    fits_on_cluster = True

    n_bits: int = 128
    _: KW_ONLY
    alpha: float = 1e4
    beta: float = 1e4
    gamma: float | Literal["auto"] = "auto"
    max_iter: int = 4
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _learn_codes(self, data: TrainingSet, n_watched: int = 0) -> Learned:
        """Set `hyperplanes_`, `objective_` and `n_iter_`, and return the rest."""
        max_iter = check_integer("max_iter", self.max_iter)
        random = generator(self.random_state)
        n_bits, n_threads = check_n_bits(self.n_bits), thread_count(self.n_jobs)
        alpha = check_number("alpha", self.alpha)
        beta = check_number("beta", self.beta, allow_zero=True)
        gamma = None if self.gamma == "auto" else check_number("gamma", self.gamma)
        with one_blas_thread():
            reduction = None
            # A given gamma asks for the paper's own P step, which is kept for as long as it fits.
            if is_wide(data) and (gamma is None or data.shape[1] > MAX_GRAM_FEATURES):
                data.require_memory(
                    f"more rows than features and at most {MAX_GRAM_FEATURES:,} features"
                )
                centring, axes, reduced = predictive_axes(data, random, n_threads, self.verbose)
                data = TrainingSet(reduced, data.distributions, data.weights, data.groups)
                reduction = Hyperplanes(*centring, np.pad(axes, [(0, 1), (0, 0)]))
            solver = DBCSolver(
                data,
                n_bits=n_bits,
                alpha=alpha,
                beta=beta,
                gamma=gamma,
                seed=int(random.integers(2**63)),
                n_threads=n_threads,
            )
            watched = np.sort(random.choice(len(data), min(len(data), n_watched), replace=False))
            for _ in track(solver.iterate(max_iter, watched), "Codes", self.verbose, max_iter):
                pass
            planes = solver.hyperplanes
            self.hyperplanes_: Any = ReducedHyperplanes(reduction, planes) if reduction else planes
            self.objective_ = np.array(solver.objective)
            self.n_iter_ = len(solver.objective)
            codes = data.gather(solver.codes)
            return Learned(codes, solver.code_step, watched, solver.leave_one_out_codes())


class DBCHash(DBCLearner, Hasher):
    """The hash functions of DBC-LDL: rows with similar label distributions get similar codes.

    The parameters are those of `DBCLDL`.

    Attributes
    ----------
    codes_ : uint64 array of shape (n_rows, n_words)
        The codes learned for the training rows. They reflect each row's labels, so they differ
        from what `transform` gives for the same rows.
    objective_ : array of shape (n_iter_,)
        The objective after each iteration.
    n_iter_ : int

    Examples
    --------
    >>> from hashldl import DBCHash, datasets
    >>> X, D = datasets.load("digits")
    >>> DBCHash(n_bits=96, random_state=0).fit(X, D).transform(X).shape
    (1797, 2)
    """

    def fit(self, X: MatrixLike, D: MatrixLike = None) -> Self:
        """Learn codes from the features X and the label distributions D."""
        return super().fit(X, D)

    def _fit(self, X: Array, target: Any) -> None:
        self._learn(TrainingSet(X, check_distributions(target, n_rows=len(X))))

    def _learn(self, data: TrainingSet) -> None:
        self.codes_ = self._learn_codes(data).codes

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
