"""Discrete binary coding, supervised by label distributions."""

from dataclasses import KW_ONLY
from typing import Any, Literal, NamedTuple

import numpy as np

from hashldl._base.estimator import Supervised, generator, with_parameters
from hashldl._base.progress import track
from hashldl._base.targets import Labels
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._base.validation import check_integer, check_n_bits, check_number
from hashldl._linalg.wide import MAX_GRAM_FEATURES, is_wide, predictive_axes
from hashldl._rows.training_set import TrainingSet
from hashldl._rows.votes import pool_votes
from hashldl.hashing._dbc_solver import DBCSolver
from hashldl.hashing.base import Hasher
from hashldl.hashing.hyperplanes import Hyperplanes, ReducedHyperplanes
from hashldl.hashing.labelled_planes import LabelledHyperplanes


class Learned(NamedTuple):
    codes: Codes
    code_step: LabelledHyperplanes | None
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

    def _learn_codes(
        self,
        data: TrainingSet,
        watched: Array,
        random: np.random.Generator,
        *,
        from_features: bool = False,
    ) -> Learned:
        """Set `hyperplanes_`, `objective_` and `n_iter_`, and return the rest."""
        max_iter = check_integer("max_iter", self.max_iter)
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
            rounds = solver.iterate(max_iter, watched, from_features=from_features)
            for _ in track(rounds, "Codes", self.verbose, max_iter):
                pass
            planes = solver.hyperplanes
            self.hyperplanes_: Any = ReducedHyperplanes(reduction, planes) if reduction else planes
            self.objective_ = np.array(solver.objective)
            self.n_iter_ = len(solver.objective)
            codes = data.gather(solver.codes)
            return Learned(
                codes, None if from_features else solver.code_step, solver.leave_one_out_codes()
            )


class DBCHash(DBCLearner, Supervised, Hasher):  # type: ignore[misc]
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

    def _learn_labelled(self, given: TrainingSet, labels: Labels) -> None:
        pooled = pool_votes(given, labels, joins_twins=self.gamma == "auto")
        codes = self._learn_codes(pooled.data, np.arange(0), generator(self.random_state)).codes
        self.codes_ = np.empty((len(given), codes.shape[1]), np.uint64)
        self.codes_[pooled.kept] = codes[pooled.twins.of_row]
        if len(pooled.left_out):
            self.codes_[pooled.left_out] = self._encode(given.take(pooled.left_out).features, 1)
