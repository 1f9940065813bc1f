"""The interface of every label distribution estimator."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from hashldl import _core, metrics
from hashldl._base.estimator import Estimator
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_distributions, check_integer
from hashldl._rows.training_set import TrainingSet


def softmax(logits: Array) -> Array:
    """Turn each row into a distribution with no exact zero. Float64 logits may be overwritten."""
    values = np.ascontiguousarray(logits, np.float64)
    _core.softmax(values)
    return values


def _label_names(D: MatrixLike) -> list[str]:
    return [str(name) for name in getattr(D, "columns", ())]


class LDLEstimator(RegressorMixin, Estimator):
    """Base of all label distribution estimators: implement `_learn` and `_predict`."""

    n_labels_: int
    label_names_: Array | None

    def fit(self, X: MatrixLike, D: MatrixLike) -> Self:
        """Learn from the features X (rows x features) and distributions D (rows x labels).

        Each row of D must sum to 1, up to rounding. A fit that fails changes nothing.
        """
        return self._fit_atomically(X, D)

    def predict(self, X: MatrixLike) -> Array:
        """Return a label distribution for each row of X."""
        X = self._check_features(X)
        return self._predict(X) if len(X) else np.empty((0, self.n_labels_))

    def score(self, X: MatrixLike, D: MatrixLike) -> float:
        """Return the mean intersection of D with the predictions: 0 is worst and 1 is best."""
        return float(metrics.intersection(D, self.predict(X)))

    def _fit(self, X: Array, target: Any) -> None:
        data = TrainingSet(X, check_distributions(target, n_rows=len(X)))
        self._record_shape(data)
        if names := _label_names(target):
            self.label_names_ = np.array(names, object)
        self._learn(data)

    def _record_shape(self, data: TrainingSet) -> None:
        super()._record_shape(data)
        self.n_labels_, self.label_names_ = data.distributions.shape[1], None

    def _predict(self, X: Array) -> Array:
        raise TypeError(f"{type(self).__name__} is a base class")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        return tags


class NeighborsLDL(LDLEstimator):
    """Base of the estimators that keep their training rows in an `averager_`."""

    n_neighbors: int | Literal["auto"]
    n_jobs: int | None
    n_neighbors_: int
    averager_: Any

    def add(self, X: MatrixLike, D: MatrixLike) -> Self:
        """Make more labelled rows available as neighbours, without learning anything else again.

        They are numbered on from the training rows. A call takes time in proportion to all the
        rows in the model, so add in batches. One that fails changes nothing.
        """
        X = self._check_features(X)
        names = _label_names(D)
        if names and self.label_names_ is not None and names != self.label_names_.tolist():
            raise ValueError("the columns of D differ, in name or order, from those given to fit")
        D = check_distributions(D, n_rows=X.shape[0])
        if D.shape[1] != self.n_labels_:
            raise ValueError(f"D has {D.shape[1]} labels, but the model has {self.n_labels_}")
        if len(D):
            self.averager_ = self._with_rows(X, D)
        if self.n_neighbors != "auto":
            self.n_neighbors_ = min(self.n_neighbors, len(self.averager_.distributions))
        return self

    def kneighbors(
        self, X: MatrixLike, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return the distances and the numbers of each row's nearest training rows.

        Distances are Hamming for codes, and otherwise Euclidean. Rows are ordered by distance, then
        by number. `predict` also counts the rows that tie with the last one. `n_neighbors` defaults
        to the number that `predict` uses.
        """
        queries = self._encode(self._check_features(X))
        k = self.n_neighbors_ if n_neighbors is None else check_integer("n_neighbors", n_neighbors)
        distances, rows = self.averager_.nearest(queries, k, thread_count(self.n_jobs))
        return (distances, rows) if return_distance else rows

    def spread(self, X: MatrixLike) -> Array:
        """Return each label's standard deviation among the neighbours behind each prediction.

        A large spread means that the neighbours disagree, and the prediction is in doubt.
        """
        queries = self._encode(self._check_features(X))
        deviations = self.averager_.deviation(queries, self.n_neighbors_, thread_count(self.n_jobs))
        return np.ascontiguousarray(deviations[:, : self.n_labels_])

    def _encode(self, X: Array) -> Array:
        """Return the rows as the averager takes them."""
        return X

    def _with_rows(self, X: Array, D: Array) -> Any:
        """Return a new averager that also holds these rows."""
        raise TypeError(f"{type(self).__name__} is a base class")
