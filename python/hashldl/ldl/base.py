"""The interface of every label distribution estimator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

from hashldl import metrics
from hashldl._base.estimator import Supervised
from hashldl._base.listing import listing
from hashldl._base.targets import Labels
from hashldl._base.threads import one_blas_thread, thread_count
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_number, column_names
from hashldl._encoding.frames import columns_of, is_frame, is_raw
from hashldl._rows.training_set import Draw, TrainingSet
from hashldl._rows.votes import Pooled, pool_votes
from hashldl.ldl._pooling import TINY
from hashldl.ldl._views import pilot_errors
from hashldl.ldl.fence import Fence
from hashldl.ldl.held_out import HeldOut, HoldOut, Intervals, Recall, fit_trust, recall_shares

if TYPE_CHECKING:
    from hashldl._encoding.encoder import TableEncoder

# With fewer distinct rows a model's own tuning is too noisy to rely on, and refitting is cheap.
_FEW_ROWS = 100
_HELD_OUT_ROWS = 1000


def _distinct_names(X: MatrixLike) -> list[str] | None:
    names = column_names(X)
    if names and len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"X has several columns named {repeated!r}")
    return names


class LDLEstimator(Supervised):
    """Base of all label distribution estimators: implement `_learn` and `_predict`.

    X is a matrix of numbers, a list of texts, or a pandas, Polars or Arrow table of numbers,
    categories, dates and text, in which values may be missing.

    Attributes
    ----------
    n_labels_ : int
    label_names_ : array of str, or None
        The columns of y, or its classes, in the order of the predictions.
    left_out_rows_ : array of int
        The rows that had no votes, or no weight.
    n_repeats_ : int
        How many rows were pooled with an earlier one that has the same features.
    vote_correlation_ : float
        The rho with which a row's n votes weigh ``n / (1 + (n - 1) rho)``.
    """

    # Set where one fit gives a held-out prediction for every row.
    holds_out_every_row: ClassVar[bool] = False
    # Set where values far out do no harm in training, so that only queries need clipping.
    _bears_heavy_tails: ClassVar[bool] = False
    # Set where a table's many levels and terms should stay sparse, and not be projected.
    _learns_from_terms: ClassVar[bool] = False
    _is_auditing = False
    _pilot = staticmethod(pilot_errors)

    n_labels_: int
    label_names_: Array | None
    left_out_rows_: Array
    encoder_: "TableEncoder"  # Only after a fit on raw input.
    feature_names_in_: Array
    fence_: Fence | None
    recall_: Recall | None
    intervals_: Intervals | None
    # For a handful of rows: the share of a prediction that is not the training mean's.
    trust_: float

    def predict(self, X: MatrixLike) -> Array:
        """Return a label distribution for each row of X."""
        X = self._check_features(X)
        if not len(X):
            return np.empty((0, self.n_labels_))
        P = (
            self._predict(X)
            if self.fence_ is None
            else self.fence_.predict(X, self._predict, self.mean_)
        )
        if self.trust_ < 1:
            prior = (self.mean_ + TINY) / (1 + self.n_labels_ * TINY)
            P = prior + self.trust_ * (P - prior)
        if self.recall_ is not None:
            self.recall_.correct(X, P)
        return P

    def predict_interval(self, X: MatrixLike, coverage: float = 0.9) -> tuple[Array, Array]:
        """Return the low and high ends of each label's interval, for each row of X.

        A label's true degree lies in its interval for about the share `coverage` of new rows, or of
        the rows of new groups. The intervals are conformal, from predictions held out in `fit`.
        """
        if check_number("coverage", coverage) >= 1:
            raise ValueError(f"coverage must be below 1, such as 0.9, not {coverage}")
        self._check_fitted()
        if self.intervals_ is None:
            raise ValueError(
                f"this {type(self).__name__} held out no rows, so it has no intervals. They need a "
                "model that tunes itself, and a fit on two distinct rows or more, after 0.1.0"
            )
        return self.intervals_.around(self.predict(X), coverage)

    def score(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> float:
        """Return the mean intersection of y with the predictions: 0 is worst and 1 is best.

        Columns of y that have names, and classes, are matched to the model's labels by name.
        """
        P = self.predict(X)
        return metrics.intersection(
            y, P, sample_weight=sample_weight, label_names=self.label_names_
        )

    def held_out_predictions(
        self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike, groups: MatrixLike
    ) -> Array | None:
        """@private Predict each row that has votes and weight, without its twins and its group.

        This needs `holds_out_every_row`, and changes nothing. With few rows it returns None.
        """
        draft: Self = self._unfitted_copy()
        draft._is_auditing = True
        rows = self._read(draft._check_features(X, fitting=True), y, sample_weight, groups)
        pooled, data, hold_out = draft._learn_pooled(*rows)
        if hold_out is None or len(data) < _FEW_ROWS:
            return None
        held_out = hold_out(len(data))
        return held_out.predictions[np.argsort(held_out.rows)][pooled.twins.of_row]

    def _check_features(self, X: MatrixLike, *, fitting: bool = False) -> Array:
        if hasattr(self, "encoder_") or (fitting and is_raw(X)):
            return self._encoded(X, fitting)
        if not fitting and is_frame(X) and getattr(self, "fence_", None) and is_raw(X):
            return self._with_unknowns(X)
        return super()._check_features(X, fitting=fitting)

    def learn_encoder(self, X: MatrixLike) -> "TableEncoder":
        """@private Return the encoding that this model would use for a raw table."""
        from hashldl._encoding.encoder import TableEncoder

        names = _distinct_names(X)
        with one_blas_thread():
            return TableEncoder.learn(columns_of(X), names, may_be_sparse=self._learns_from_terms)

    def _encoded(self, X: MatrixLike, fitting: bool) -> Array:
        names = _distinct_names(X)
        if fitting:
            self.encoder_ = self.learn_encoder(X)
            self.n_features_in_ = len(self.encoder_.columns)
            if names:
                self.feature_names_in_ = np.array(names, object)
        elif names and hasattr(self, "feature_names_in_"):
            given, names = set(names), self.feature_names_in_.tolist()
            if missing := [name for name in names if name not in given]:
                raise ValueError(f"X lacks the columns {listing(missing)}")
        return self.encoder_(columns_of(X, names), names)

    def _with_unknowns(self, X: MatrixLike) -> Array:
        """Training met no missing value. The fence takes one as unknown, like any wild value."""
        from hashldl._encoding.encoder import numbers_with_gaps

        values = numbers_with_gaps(columns_of(X), column_names(X))
        if hasattr(self, "feature_names_in_"):
            validate_data(self, X, reset=False, skip_check_array=True)
        if values.shape[1] != self.n_features_in_:
            raise ValueError(f"X has {values.shape[1]} features, not {self.n_features_in_}")
        return np.nan_to_num(values, nan=np.finfo(np.float64).max)

    def _tunes_itself(self) -> bool:
        """Tell whether the fit chooses anything by its errors. If so, it must meet no twins."""
        return False

    def _wants_fence(self) -> bool:
        return self._tunes_itself()

    def _learn(self, data: TrainingSet) -> HoldOut | None:
        """Set the fitted attributes. A model that tunes itself returns its way to hold rows out."""
        raise TypeError(f"{type(self).__name__} is a base class")

    def _predict(self, X: Array) -> Array:
        raise TypeError(f"{type(self).__name__} is a base class")

    def _learn_pooled(
        self, given: TrainingSet, labels: Labels
    ) -> tuple[Pooled, TrainingSet, HoldOut | None]:
        self.n_labels_ = labels.distributions.shape[1]
        self.label_names_ = None if labels.names is None else np.array(labels.names, object)
        with one_blas_thread():
            pooled = pool_votes(given, labels, joins_twins=self._tunes_itself(), pilot=self._pilot)
        data = pooled.data
        self.mean_, self.n_repeats_ = data.label_mean, len(pooled.kept) - len(data)
        self.left_out_rows_ = pooled.left_out
        self.vote_correlation_, self.weight_units_ = pooled.correlation, np.array(pooled.units)
        self.fence_, self.recall_, self.intervals_, self.trust_ = None, None, None, 1.0
        if self._wants_fence():
            n_threads = thread_count(getattr(self, "n_jobs", None))
            self.fence_ = Fence.around(data, n_threads, clips=not self._bears_heavy_tails)
            data = data if self.fence_ is None else self.fence_.enclose(data, n_threads)
        return pooled, data, self._learn(data)

    def _learn_labelled(self, given: TrainingSet, labels: Labels) -> None:
        pooled, data, hold_out = self._learn_pooled(given, labels)
        if hold_out is not None:
            held_out = None
            if len(data) >= _FEW_ROWS:
                held_out = hold_out(_HELD_OUT_ROWS)
            elif len(data) > 1:
                rows, weights, P = self._cross_fit(data, len(data))
                self.trust_, tempered = fit_trust(data, P[np.argsort(rows)])
                held_out = HeldOut(rows, weights, tempered[rows])
            else:
                self.trust_ = 0.0
            shares = recall_shares(pooled, held_out, pooled.frequencies)
            if shares is not None:
                self.recall_ = Recall.of(pooled.data, shares)
            if held_out is not None:
                self.intervals_ = Intervals.of(pooled, held_out, shares)
        self._keep_twins(pooled)

    def _keep_twins(self, pooled: Pooled) -> None:
        """Models that keep their rows were shown one of each set of twins. Give them the rest."""

    def _by_folds(
        self, data: TrainingSet, rows: Array, answer: Callable[[Self, TrainingSet, Array], Array]
    ) -> Array:
        """Answer for `rows`, by calls with an unfitted copy, the other folds and a fold's rows."""
        parts, folds = [], data.folds[rows]
        for fold in np.unique(folds):
            draft: Self = self._unfitted_copy()
            others = data.select(np.flatnonzero(data.folds != fold))
            draft.n_labels_, draft.mean_ = self.n_labels_, others.label_mean
            parts.append(answer(draft, others, data.take(rows[folds == fold]).features))
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]

    def _learn_and_predict(self, data: TrainingSet, X: Array) -> Array:
        self._learn(data)
        return self._predict(X)

    def _cross_fit(self, data: TrainingSet, count: int) -> HeldOut:
        rows, weights = Draw(data, count, np.random.default_rng(0)).first()
        return HeldOut(rows, weights, self._by_folds(data, rows, LDLEstimator._learn_and_predict))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
