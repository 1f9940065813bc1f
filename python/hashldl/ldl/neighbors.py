"""What the estimators that keep their training rows share."""

from typing import Any, Literal, Self

import numpy as np

from hashldl._base.targets import check_weights, in_order, read_labels
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_integer
from hashldl._rows.votes import worth
from hashldl.ldl.base import LDLEstimator


class NeighborsLDL(LDLEstimator):
    """Base of the estimators that keep their training rows in an `averager_`."""

    n_neighbors: int | Literal["auto"]
    n_jobs: int | None
    n_neighbors_: int
    averager_: Any

    def add(self, X: MatrixLike, y: MatrixLike, sample_weight: MatrixLike = None) -> Self:
        """Make more labelled rows available as neighbours, without learning anything else again.

        They are numbered on from the training rows. On average a call takes time in proportion to
        the rows that it adds. One that fails changes nothing.
        """
        X = self._fenced(X)
        labels = in_order(read_labels(y, len(X)), self.label_names_)
        D, weights = labels.distributions, check_weights(sample_weight, len(X))
        if D.shape[1] != self.n_labels_:
            raise ValueError(f"y has {D.shape[1]} labels, but the model has {self.n_labels_}")
        if weights is None:  # Each row then counts as much as an average one did.
            weights = np.full(len(X), self.weight_units_[0])
        if labels.votes is not None:
            by_votes = worth(labels.votes.clip(1), self.vote_correlation_) / self.weight_units_[1]
            weights = weights * by_votes * (labels.votes > 0)
        n_before = len(self.averager_.distributions) + len(self.left_out_rows_)
        if (kept := weights > 0).any():
            self.averager_ = self._with_rows(
                X[kept], D[kept], weights[kept] / self.weight_units_[0]
            )
        self.left_out_rows_ = np.append(self.left_out_rows_, n_before + np.flatnonzero(~kept))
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
        queries = self._encode(self._fenced(X))
        k = self.n_neighbors_ if n_neighbors is None else check_integer("n_neighbors", n_neighbors)
        distances, rows = self.averager_.nearest(queries, k, thread_count(self.n_jobs))
        if len(left_out := self.left_out_rows_):
            rows = rows + np.searchsorted(left_out - np.arange(len(left_out)), rows, "right")
        return (distances, rows) if return_distance else rows

    def spread(self, X: MatrixLike) -> Array:
        """Return each label's standard deviation among the neighbours behind each prediction.

        A large spread means that the neighbours disagree, and the prediction is in doubt.
        """
        queries = self._encode(self._fenced(X))
        deviations = self.averager_.deviation(queries, self.n_neighbors_, thread_count(self.n_jobs))
        return np.ascontiguousarray(deviations[:, : self.n_labels_])

    def _fenced(self, X: MatrixLike) -> Array:
        X = self._check_features(X)
        return X if self.fence_ is None else self.fence_.tamed(X)

    def _encode(self, X: Array) -> Array:
        """Return the rows as the averager takes them."""
        return X

    def _with_rows(self, X: Array, D: Array, weights: Array) -> Any:
        """Return a new averager that also holds these rows."""
        raise TypeError(f"{type(self).__name__} is a base class")
