"""What all hashers and predictors share: checked input, all-or-nothing fits, and saving."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import validate_data

from hashldl._base.limits import MAX_FEATURES, MAX_LABELS, check_count
from hashldl._base.types import Array, MatrixLike, PathLike, Seed
from hashldl._base.validation import check_finite, check_integer
from hashldl._rows.chunks import is_sparse
from hashldl._rows.parts import Spread
from hashldl._rows.sparse import as_sparse_rows
from hashldl._saving.storage import Saveable

# These, and their subclasses, reach X only through the shared passes, which take sparse rows.
_SPARSE_ESTIMATORS = ("DBCLDL", "DBCHash", "LSH", "PCAH", "ITQ", "TrainingMeanLDL")


def generator(random_state: Seed) -> np.random.Generator:
    """Turn scikit-learn's `random_state` into a NumPy Generator."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, (int, np.integer)):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_random_state(random_state).randint(2**31, size=4))


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


class Estimator(BaseEstimator, Saveable):
    """Base of all estimators.

    A subclass implements `_fit`. Its parameters and its attributes with a trailing underscore are
    what a file holds, so their names are part of the file format.
    """

    # Set where the subclass's own pass over X rejects NaN and infinity, which saves a pass.
    _finds_nonfinite: ClassVar[bool] = False

    n_features_in_: int
    __reduce__ = object.__reduce__  # Unfitted estimators must pickle too.

    def _fit(self, X: Array, target: Any) -> None:
        """Set the fitted attributes. X is a checked numeric matrix of any type and layout."""
        raise TypeError(f"{type(self).__name__} is a base class")

    def _fit_atomically(self, X: MatrixLike, target: Any) -> Self:
        """Fit a copy and adopt its state, so that an error or Ctrl-C changes nothing."""
        draft = object.__new__(type(self))
        draft.__dict__ = {k: v for k, v in vars(self).items() if not _is_fitted_name(k)}
        draft._fit(draft._check_features(X, fitting=True), target)
        self.__dict__ = draft.__dict__
        return self

    def _check_fitted(self) -> None:
        if not hasattr(self, "n_features_in_"):
            raise NotFittedError(f"this {type(self).__name__} is not fitted yet; call fit first")

    def _check_features(self, X: MatrixLike, *, fitting: bool = False) -> Array:
        if not fitting:
            self._check_fitted()
        elif isinstance(X, Spread):
            self.n_features_in_ = X.shape[1]
            rows: Any = X  # It stands in for an array in the passes that take one.
            if not self._finds_nonfinite:
                check_finite(rows)
            return rows
        if type(X) is not np.ndarray and is_sparse(X):
            return self._check_sparse_features(X, fitting)
        # scikit-learn's checks take longer than encoding a row does.
        is_plain = (
            not fitting
            and type(X) is np.ndarray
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
                self, X, reset=fitting, ensure_all_finite=False, ensure_min_samples=int(fitting)
            )
            if X.dtype.kind not in "fiub":
                X = X.astype(np.float64)
        if not self._finds_nonfinite:
            check_finite(X)
        return X

    def _takes_sparse(self) -> bool:
        return any(cls.__name__ in _SPARSE_ESTIMATORS for cls in type(self).__mro__)

    def _check_sparse_features(self, X: MatrixLike, fitting: bool) -> Any:
        if not self._takes_sparse():
            raise TypeError(
                f"{type(self).__name__} does not take sparse features; convert them with "
                f"X.toarray(), or use one of: {', '.join(_SPARSE_ESTIMATORS[:-1])}"
            )
        check_count(X.shape[-1], MAX_FEATURES, "features", "X")
        if fitting or X.shape[1:] != (self.n_features_in_,) or hasattr(self, "feature_names_in_"):
            X = validate_data(
                self,
                X,
                reset=fitting,
                accept_sparse=True,
                ensure_all_finite=False,
                ensure_min_samples=int(fitting),
            )
        X = as_sparse_rows(X)
        if not self._finds_nonfinite:
            check_finite(X)
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._takes_sparse()
        return tags

    def _state(self) -> dict[str, Any]:
        parameters = self.get_params(deep=False)
        if isinstance(parameters.get("random_state"), (np.random.RandomState, np.random.Generator)):
            parameters["random_state"] = None  # A generator's state has moved on since the fit.
        fitted = {name: value for name, value in vars(self).items() if _is_fitted_name(name)}
        return {"parameters": parameters, "fitted": fitted}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        estimator = cls(**state["parameters"])
        for name, value in state["fitted"].items():
            if not _is_fitted_name(name):
                raise ValueError(f"{name!r} is not a fitted attribute")
            setattr(estimator, name, value)
        # Later calls size their results by these.
        for name, limit in (("n_features_in_", MAX_FEATURES), ("n_labels_", MAX_LABELS)):
            check_integer(name, getattr(estimator, name, 1), 1, limit)
        return estimator

    def save(self, path: PathLike) -> None:
        """Write the fitted estimator to a file for `hashldl.load`, replacing it atomically."""
        self._check_fitted()
        super().save(path)
