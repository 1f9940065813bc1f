"""VectorIndex as a scikit-learn neighbours graph."""

from typing import Any, Literal, Self

import numpy as np
import scipy.sparse
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from hashldl._base.estimator import Estimator
from hashldl._base.matrices import owned_rows
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike, Seed
from hashldl._base.validation import check_choice, check_integer
from hashldl._rows.nearest import nearest_rows
from hashldl.index.vector import VectorIndex
from hashldl.index.vector_input import check_vectors

# Scanning a row's code costs about as much as measuring this many features, and encoding a row as
# much as this many values.
_FEATURES_PER_CODE, _VALUES_PER_ENCODING = 32, 8_000_000


class NeighborsTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A faster stand-in for scikit-learn's `KNeighborsTransformer`.

    It turns rows into a sparse graph of about their nearest training rows, for estimators that take
    ``metric="precomputed"``. Where an exact search is the quicker, as on up to some tens of
    thousands of rows, it does that instead, unless `rerank` is set.

    Parameters
    ----------
    n_neighbors : int
        As in scikit-learn, "distance" mode adds one, because a training row is its own neighbour.
    mode : {"distance", "connectivity"}
    metric : {"euclidean", "cosine"}
    n_bits, rerank, random_state, n_jobs
        As in `VectorIndex`.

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

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        mode: Literal["distance", "connectivity"] = "distance",
        metric: Literal["euclidean", "cosine"] = "euclidean",
        n_bits: int = 128,
        rerank: int | None = None,
        random_state: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.mode = mode
        self.metric = metric
        self.n_bits = n_bits
        self.rerank = rerank
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Index the rows of X."""
        return self._fit_atomically(X, None)

    def _fit(self, X: Array, target: Any) -> None:
        self._graph_width()
        check_choice("metric", self.metric, ("euclidean", "cosine"))
        index = VectorIndex(self.n_bits, self.metric, random_state=self.random_state)
        self.n_samples_fit_ = len(X)
        if (
            self.rerank is None
            and len(X) * (X.shape[1] - _FEATURES_PER_CODE) < _VALUES_PER_ENCODING
        ):
            self.rows_ = owned_rows(check_vectors(X, self.metric))
        else:
            self.index_ = index.fit(X, n_jobs=self.n_jobs)
            index.add(X, n_jobs=self.n_jobs)

    def _search(self, X: Array, k: int) -> tuple[Array, Array]:
        if hasattr(self, "index_"):
            return self.index_.search(X, k, self.rerank, n_jobs=self.n_jobs)
        X, k = check_vectors(X, self.metric), min(k, len(self.rows_))
        return nearest_rows(self.rows_, X, k, self.metric, thread_count(self.n_jobs))[:2]

    def _graph_width(self) -> int:
        with_self = check_choice("mode", self.mode, ("distance", "connectivity")) == "distance"
        return check_integer("n_neighbors", self.n_neighbors) + with_self

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_

    def transform(self, X: MatrixLike) -> Any:
        """Return a CSR matrix of shape (rows, training rows), with each row's nearest first."""
        X = self._check_features(X)
        distances, ids = self._search(X, self._graph_width())
        values = distances.ravel() if self.mode == "distance" else np.ones(ids.size)
        starts = np.arange(len(X) + 1) * ids.shape[1]
        return scipy.sparse.csr_matrix((values, ids.ravel(), starts), (len(X), self.n_samples_fit_))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
