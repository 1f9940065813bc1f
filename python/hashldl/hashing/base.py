"""The interface of every hasher."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from hashldl._base.estimator import Estimator
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes, MatrixLike
from hashldl._base.validation import check_n_bits
from hashldl.hashing.hyperplanes import Hyperplanes


class Hasher(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Base of all hashers.

    A subclass has the parameters `n_bits` and `n_jobs`. Its `_fit` or `_learn` sets `hyperplanes_`,
    unless it overrides `_encode` and `_project`.
    """

    _finds_nonfinite = True

    n_bits: int
    n_jobs: int | None
    hyperplanes_: Hyperplanes

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Learn the hash functions from the rows of X. Unsupervised hashers ignore y."""
        check_n_bits(self.n_bits)
        return self._fit_atomically(X, y)

    def transform(self, X: MatrixLike) -> Codes:
        """Return the packed code of each row of X: ``ceil(n_bits / 64)`` uint64 words."""
        return self._encode(self._check_features(X), thread_count(self.n_jobs))

    def project(self, X: MatrixLike) -> Array:
        """Return the float32 values whose signs are the bits: positive means 1."""
        return self._project(self._check_features(X), thread_count(self.n_jobs))

    @property
    def _n_features_out(self) -> int:
        """`get_feature_names_out` names the words of a code."""
        self._check_fitted()
        return self._encode(np.empty((0, self.n_features_in_)), 1).shape[1]

    def encode_checked(self, X: Array, n_threads: int) -> Codes:
        """@private Like `transform`, for a numeric matrix that is known to have the right width."""
        return self._encode(X, n_threads)

    def _encode(self, X: Array, n_threads: int) -> Codes:
        return self.hyperplanes_.encode(X, n_threads)

    def _project(self, X: Array, n_threads: int) -> Array:
        return self.hyperplanes_.project(X, n_threads)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags
