"""What all hashers and predictors share: checked input, all-or-nothing fits, and saving."""

import dataclasses
import inspect
import re
from typing import Any, ClassVar, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags
from sklearn.utils.validation import validate_data

import hashldl
from hashldl._base.limits import MAX_FEATURES, check_count
from hashldl._base.matrices import is_sparse
from hashldl._base.seeds import generator as generator
from hashldl._base.targets import Labels, check_groups, check_weights, read_labels
from hashldl._base.threads import interruptible
from hashldl._base.types import Array, MatrixLike, PathLike
from hashldl._base.validation import check_finite
from hashldl._rows.sparse import as_sparse_rows
from hashldl._rows.training_set import TrainingSet
from hashldl._saving.storage import Saveable

_SHARED_PARAMETERS = {
    "random_state": "int, RandomState or None",
    "n_jobs": "int or None\n    Threads. None uses all the cores that the process may use.",
    "verbose": "bool\n    Show progress on standard error.",
}


@dataclass_transform(eq_default=False)
def with_parameters[Class: type](cls: Class) -> Class:
    """Make the annotated attributes the constructor's parameters, and document the shared ones."""
    dataclasses.dataclass(cls, eq=False, repr=False, match_args=False)
    doc, shared = inspect.cleandoc(cls.__doc__ or "") + "\n", ""
    for name, text in _SHARED_PARAMETERS.items():
        if hasattr(cls, name) and f"\n{name} : " not in doc:
            shared += f"{name} : {text}\n"
    cls.__doc__ = re.sub(r"Parameters\n(.+\n)+", lambda section: section[0] + shared, doc)
    return cls


def classes_that(ability: str) -> str:
    """Name the public classes that set this class attribute, for a message."""
    names = (name for name in dir(hashldl) if name[0].isupper())
    return ", ".join(name for name in names if getattr(getattr(hashldl, name), ability, False))


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class Estimator(BaseEstimator, Saveable):
    """Base of all estimators.

    A subclass implements `_learn`, or `_fit` if it needs only plain arrays. Its parameters and its
    attributes with a trailing underscore are what a file holds, so each needs a line in
    `_saving/declarations.py`.
    """

    takes_sparse: ClassVar[bool] = False
    # Set where `_learn` reads features only through its TrainingSet's methods.
    fits_on_cluster: ClassVar[bool] = False
    # Set where the subclass's own pass over X rejects NaN and infinity, which saves a pass.
    _finds_nonfinite: ClassVar[bool] = False

    n_features_in_: int

    def _fit(self, X: Array, target: Any) -> None:
        """Set the fitted attributes. X is a checked numeric matrix of any type and layout."""
        self._learn(TrainingSet(X))

    def _learn(self, data: TrainingSet) -> Any:
        """Set the fitted attributes. The rows may be the caller's own: copy what is kept."""
        raise TypeError(f"{type(self).__name__} is a base class")

    def _fit_atomically(self, X: MatrixLike, target: Any) -> Self:
        """Fit a copy and adopt its state, so that an error or Ctrl-C changes nothing."""
        draft: Self = self._unfitted_copy()
        X = draft._check_features(X, fitting=True)
        interruptible(lambda: draft._fit(X, target))
        self.__dict__ = draft.__dict__
        return self

    def fit_training_set(self, data: TrainingSet, labels: Labels | None = None) -> Self:
        """@private Like `fit`, for rows whose types, labels and weights are checked already."""
        if not self._finds_nonfinite:
            data.check_finite()
        draft: Self = self._unfitted_copy()
        draft.n_features_in_ = data.shape[1]
        draft._learn_labelled(data, labels)
        self.__dict__ = draft.__dict__
        return self

    def _learn_labelled(self, given: TrainingSet, labels: Any) -> None:
        self._learn(given)

    def _unfitted_copy(self) -> Self:
        draft = object.__new__(type(self))
        draft.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted_name(k)}
        return draft

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _check_features(self, X: MatrixLike, *, fitting: bool = False) -> Array:
        if not fitting:
            self._check_fitted()
        sparse = is_sparse(X)
        if sparse and not self.takes_sparse:
            raise TypeError(
                f"{type(self).__name__} does not take sparse features; convert them with "
                f"X.toarray(), or use one of: {classes_that('takes_sparse')}"
            )
        # scikit-learn's checks take longer than encoding a row does.
        is_plain = (
            not fitting
            and (sparse or type(X) is np.ndarray)
            and X.shape[1:] == (self.n_features_in_,)
            and X.dtype.kind in "fiub"
            and not hasattr(self, "feature_names_in_")
        )
        if not is_plain:
            if np.ma.is_masked(X):
                raise ValueError(f"X has a masked value in row {np.argwhere(X.mask)[0, 0]}")
            if len(getattr(X, "shape", ())) == 2:
                check_count(X.shape[1], MAX_FEATURES, "features", "X")
            X = validate_data(
                self,
                X,
                reset=fitting,
                accept_sparse=True,
                ensure_all_finite=False,
                ensure_min_samples=int(fitting),
            )
            if X.dtype.kind not in "fiub":
                X = X.astype(np.float64)
        if sparse:
            X = as_sparse_rows(X)
        if not self._finds_nonfinite:
            check_finite(X)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self.takes_sparse
        return tags

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a file for `hashldl.load`, replacing it atomically."""
        self._check_fitted()
        super().save(path)


class Supervised(Estimator):
    """Base of the estimators that learn from label distributions, in `_learn_labelled`."""

    # With metadata routing, groups given for the folds also keep the fit's own tuning honest.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(
        self,
        X: MatrixLike,
        y: MatrixLike,
        sample_weight: MatrixLike = None,
        groups: MatrixLike = None,
    ) -> Self:
        """Learn from the features X (rows x features). A fit that fails changes nothing.

        Parameters
        ----------
        y : matrix of rows x labels, or vector
            Distributions that sum to 1 up to rounding, whole counts of votes, or a class for each
            row. Counts weigh more the more votes they have. Rows with none are left out.
        sample_weight : vector, optional
            How much each row matters. Only the ratios count, and 0 leaves a row out.
        groups : vector, optional
            Rows of one group, such as one person's, are held out together when the model tunes
            itself. It is then tuned for new groups.
        """
        return self._fit_atomically(X, (y, sample_weight, groups))

    def _fit(self, X: Array, target: Any) -> None:
        self._learn_labelled(*self._read(X, *target))

    @staticmethod
    def _read(X: Array, y: Any, sample_weight: Any, groups: Any) -> tuple[TrainingSet, Labels]:
        labels = read_labels(y, len(X))
        weights, groups = check_weights(sample_weight, len(X)), check_groups(groups, len(X))
        return TrainingSet(X, None, weights, groups), labels

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
