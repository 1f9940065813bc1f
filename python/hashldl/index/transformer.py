"""VectorIndex as a scikit-learn neighbours graph."""

from dataclasses import KW_ONLY
from typing import Any, Literal, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from hashldl._base.estimator import Estimator, with_parameters
from hashldl._base.matrices import owned_rows, row_slices
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike, Seed
from hashldl._base.validation import check_choice, check_integer, check_recall
from hashldl._rows.nearest import ExactSearch, tree_is_quicker
from hashldl._saving.storage import Storable
from hashldl.index.vector import DEFAULT_RECALL, VectorIndex
from hashldl.index.vector_input import check_vectors

# Indexing a row and searching for it costs about as much as measuring this many values, and a row
# costs as many more than it has.
_VALUES_PER_INDEXED_ROW, _EXTRA_VALUES = 10_000_000, 20


class ExactRows(ExactSearch, Storable):
    """The training rows, saved without their tree."""


@with_parameters
class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A faster stand-in for scikit-learn's `KNeighborsTransformer`.

    It turns rows into a sparse graph of their nearest training rows, for estimators that take
    ``metric="precomputed"``. It searches exactly where that is the quicker, as on few features or
    up to some tens of thousands of rows, and otherwise through a `VectorIndex`.

    Parameters
    ----------
    n_neighbors : int
        As in scikit-learn, "distance" mode adds one, because a training row is its own neighbour.
    mode : {"distance", "connectivity"}
    metric : {"euclidean", "cosine"}
    recall, n_bits, rerank
        As in `VectorIndex`. Setting `rerank` always uses the index.

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> from sklearn.pipeline import make_pipeline
    >>> X, y = load_digits(return_X_y=True)
    >>> model = make_pipeline(NeighborsTransformer(), KNeighborsClassifier(metric="precomputed"))
    >>> model.fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.97
    True
    """

    _: KW_ONLY
    n_neighbors: int = 5
    mode: Literal["distance", "connectivity"] = "distance"
    metric: Literal["euclidean", "cosine"] = "euclidean"
    recall: float = DEFAULT_RECALL
    n_bits: int = 256
    rerank: int | None = None
    random_state: Seed = None
    n_jobs: int | None = None

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Index the rows of X."""
        return self._fit_atomically(X, None)

    def _fit(self, X: Array, target: Any) -> None:
        self._graph_width()
        check_choice("metric", self.metric, ("euclidean", "cosine"))
        index = VectorIndex(self.n_bits, self.metric, random_state=self.random_state)
        self.n_samples_fit_, X = len(X), check_vectors(X, self.metric)
        is_small = len(X) * (X.shape[1] + _EXTRA_VALUES) < _VALUES_PER_INDEXED_ROW
        is_exact = check_recall(self.recall) == 1 or is_small or tree_is_quicker(X, self.metric)
        if is_exact and self.rerank is None:
            self.exact_ = ExactRows(owned_rows(X), self.metric)
            return
        self.index_ = index if self.rerank is None else index.fit(X, n_jobs=self.n_jobs)
        index.add(X, n_jobs=self.n_jobs)

    def _search(self, X: Array, k: int) -> tuple[Array, Array]:
        if hasattr(self, "index_"):
            return self.index_.search(X, k, self.rerank, n_jobs=self.n_jobs, recall=self.recall)
        return self.exact_(
            check_vectors(X, self.metric), min(k, self.n_samples_fit_), thread_count(self.n_jobs)
        )

    def _put_own_rows_first(self, X: Array, distances: Array, ids: Array) -> None:
        """Among equal rows a search returns the earliest, which need not be the row itself."""
        suspects = np.flatnonzero(ids[:, 0] != np.arange(len(X)))
        for some in row_slices(len(suspects), X.shape[1] + ids.shape[1]):
            rows = suspects[some]
            stored = self.index_.get(rows) if hasattr(self, "index_") else self.exact_.rows[rows]
            rows = rows[(stored == X[rows]).all(axis=1)]
            others = np.argsort(ids[rows] == rows[:, None], kind="stable")[:, :-1]
            for values, own in ((distances, 0), (ids, rows)):
                values[rows, 1:] = np.take_along_axis(values[rows], others, 1)
                values[rows, 0] = own

    def _graph_width(self) -> int:
        with_self = check_choice("mode", self.mode, ("distance", "connectivity")) == "distance"
        return check_integer("n_neighbors", self.n_neighbors) + with_self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: MatrixLike) -> Any:
        """Return a CSR matrix of shape (rows, training rows), with each row's nearest first.

        Given the training rows, it puts each row itself first, even among its copies.
        """
        X = self._check_features(X)
        distances, ids = self._search(X, self._graph_width())
        if len(X) == self.n_samples_fit_:
            self._put_own_rows_first(X, distances, ids)
        values = distances.ravel() if self.mode == "distance" else np.ones(ids.size)
        starts = np.arange(len(X) + 1) * ids.shape[1]
        return scipy.sparse.csr_matrix((values, ids.ravel(), starts), (len(X), self.n_samples_fit_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
