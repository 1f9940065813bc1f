"""How a vector index makes its codes: one code a row for a scan, or codes in cells.

Hashers need scikit-learn, which takes longer to import than most searches do to run. So the
default hasher and a loaded one stay `Unbuilt`, and imports wait, until their methods are needed.
"""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hashldl._base.matrices import row_slices
from hashldl._base.seeds import generator
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._rows.training_set import TrainingSet
from hashldl._saving.kinds import Unbuilt, built
from hashldl.codes import n_words
from hashldl.hashing.codebook import least_squares
from hashldl.hashing.codebook_learning import USUAL_ROUNDS, USUAL_SAMPLES, Schedule, learn_codebook
from hashldl.index.blurring import blurred
from hashldl.index.cell_learning import Learning
from hashldl.index.components import count_bits
from hashldl.index.scoring import Scorer
from hashldl.index.vector_input import as_coded

if TYPE_CHECKING:
    from hashldl.hashing.base import Hasher

_TRAINING_ROWS, _TUNING_ROWS = 32_768, 16_384
# Rows in cells are encoded with little effort, and their components gain nothing from more.
_FOR_CELLS = Schedule(n_rounds=8, n_sweeps=8, n_steps=0)
_MAX_MISFIT_SHARE = 0.2


def default_hasher(n_bits: int) -> Any:
    settings = {"n_bits": n_bits, "max_iter": USUAL_ROUNDS, "max_samples": USUAL_SAMPLES}
    return Unbuilt(
        "AdditiveHash", settings | {"random_state": None, "n_jobs": None, "verbose": False}, {}
    )


def _clone(hasher: "Hasher") -> "Hasher":
    from sklearn.base import clone

    return clone(built(hasher))


def _fitted_copy(
    hasher: "Hasher", random: np.random.Generator, n_jobs: int | None, X: Array, y: Any = None
) -> "Hasher":
    """Fit a clone, with the index's seed and threads unless it has its own."""
    defaults = {"random_state": int(random.integers(2**31)), "n_jobs": n_jobs}
    unset = {name: None for name in defaults if getattr(hasher, name, 0) is None}
    fitted = _clone(hasher).set_params(**{name: defaults[name] for name in unset}).fit(X, y)
    return fitted.set_params(**unset)


@dataclass(frozen=True)
class Recipe:
    """An index's settings. Unless it `refits` the hasher, the user gave a fitted one."""

    metric: str
    hasher: "Hasher"  # Perhaps `Unbuilt`: its attributes can be read, but its methods need `built`.
    refits: bool
    chooses_bits: bool  # For codes in cells. The user gave neither a hasher nor a length.
    keep_vectors: bool
    bias_bits: int
    random_state: Seed

    @property
    def _is_additive(self) -> bool:
        return getattr(self.hasher, "class_name", type(self.hasher).__name__) == "AdditiveHash"

    @property
    def _is_fitted(self) -> bool:
        return hasattr(self.hasher, "n_features_in_")

    @property
    def needs_labels(self) -> bool:
        if not self.refits or self._is_additive:
            return False
        return bool(built(self.hasher).__sklearn_tags__().target_tags.required)

    def check_width(self, n_features: int) -> None:
        if not self.refits and (width := self.hasher.n_features_in_) != n_features:
            raise ValueError(f"X has {n_features} features, but the hasher takes {width}")

    def unfitted(self) -> Self:
        """Drop what the hasher has learned, if it can be learned again."""
        is_spare = self._is_fitted and self.refits and not self.needs_labels
        return replace(self, hasher=_clone(self.hasher)) if is_spare else self

    def fit_scorer(self, X: Array, y: Any, n_jobs: int | None) -> tuple[Self, Scorer]:
        random, hasher = generator(self.random_state), built(self.hasher)
        rows = random.choice(len(X), min(len(X), _TRAINING_ROWS), replace=False)
        sample = blurred(as_coded(X[rows], self.metric))
        if self.refits:
            hasher = _fitted_copy(hasher, random, n_jobs, sample, None if y is None else y[rows])
        by_product, n_threads = self.metric == "inner_product", thread_count(n_jobs)
        scorer = Scorer.fitted(hasher, by_product, self.bias_bits, sample[:_TUNING_ROWS], n_threads)
        return replace(self, hasher=hasher), scorer

    def records(self, X: Array, scorer: Scorer, n_threads: int) -> Codes:
        records, n_misfits = np.empty((len(X), n_words(scorer.record_bits)), np.uint64), 0
        for rows in row_slices(len(X), X.shape[1] + self.hasher.n_bits, 1 << 23):
            coded = as_coded(X[rows], self.metric)
            codes = built(self.hasher).encode_checked(coded, n_threads)
            records[rows], count = scorer.records(coded, codes, n_threads)
            n_misfits += count
        if not self.keep_vectors and n_misfits > _MAX_MISFIT_SHARE * len(X):
            warnings.warn(
                f"{n_misfits:,} of these {len(X):,} rows are unlike those that the codes were "
                "learned from, so searches will often miss them. An index without its vectors "
                "cannot learn again: build a new one, or keep the vectors",
                stacklevel=3,
            )
        return records

    def _components(
        self,
        random: np.random.Generator,
        n_jobs: int | None,
        directions: Array,
        X: Array,
        n_rows: int,
    ) -> Array:
        hasher: Any = self.hasher
        coded, n_threads = X, thread_count(n_jobs)
        if self.refits and self._is_additive:
            n_bits = count_bits(directions, n_rows) if self.chooses_bits else hasher.n_bits
            schedule = _FOR_CELLS if hasher.max_iter == USUAL_ROUNDS else Schedule(hasher.max_iter)
            random = random if hasher.random_state is None else generator(hasher.random_state)
            sample = TrainingSet(directions).sample(hasher.max_samples, random).features
            codebook = learn_codebook(sample, n_bits, schedule, random, n_threads, hasher.verbose)
            return codebook.components / codebook.scale
        if self.refits and not (self._is_fitted and self.needs_labels):
            hasher, coded = _fitted_copy(hasher, random, n_jobs, directions), directions
        codes = built(hasher).encode_checked(coded, n_threads)
        with one_blas_thread():
            return least_squares(codes, hasher.n_bits, directions, n_threads)[:-1]

    def learning(self, n_jobs: int | None) -> Learning:
        random = generator(self.random_state)
        components = partial(self._components, random, n_jobs)
        return Learning(self.metric, components, random, thread_count(n_jobs))
