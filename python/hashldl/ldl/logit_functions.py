"""Fitted trees and linear models as plain arrays, and their predictions in step 1's terms."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import as_floats, is_sparse, row_slices
from hashldl._base.types import Array
from hashldl._saving.storage import Storable
from hashldl.ldl._pooling import TINY, softmax

# Saved models rely on this: the share of the prior in a forest's distribution. Leaves may hold 0.
_FOREST_FLOOR = 0.01


class Trees(Storable):
    """The sum of the leaves that a row reaches from the `roots`.

    A row goes to its node's `left` child, or the one after that if its value in the node's column
    is above the threshold. A leaf has a `left` of 0, and the next row of `values`.
    """

    def __init__(
        self, roots: Array, columns: Array, thresholds: Array, lefts: Array, values: Array
    ) -> None:
        self.roots, self.columns, self.thresholds = roots, columns, thresholds
        self.lefts, self.values = lefts, values
        self._sums = _core.TreeSums(roots, columns, thresholds, lefts, values)

    @classmethod
    def joined(cls, parts: Sequence[Self], factor: float) -> Self:
        starts = np.cumsum([0] + [len(part.lefts) for part in parts[:-1]]).tolist()
        placed = list(zip(parts, starts, strict=True))
        return cls(
            np.concatenate([part.roots + start for part, start in placed]),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.thresholds for part in parts]),
            np.concatenate([np.where(part.lefts, part.lefts + start, 0) for part, start in placed]),
            np.concatenate([part.values for part in parts]) * np.float32(factor),
        )

    def __call__(self, X: Array, n_threads: int) -> Array:
        sums = np.empty((len(X), self.values.shape[1]))
        for rows in row_slices(len(X), X.shape[1]):
            sums[rows] = self._sums.sum(np.ascontiguousarray(X[rows], np.float64), n_threads)
        return sums


class Linear(Storable):
    """Maps dense or sparse rows to ``X @ weights + bias``."""

    def __init__(self, weights: Array, bias: Array) -> None:
        self.weights, self.bias = weights, bias

    def __call__(self, X: Any, n_threads: int) -> Array:
        # Unlike BLAS, these round a row alike in any batch.
        if is_sparse(X):
            return X @ self.weights + self.bias
        rows, by_label = (np.ascontiguousarray(A, np.float64) for A in (X, self.weights.T))
        return np.einsum("ij,kj->ik", rows, by_label) + self.bias


class Narrowing(Storable):
    """Makes wide, sparse rows dense: a few of their `columns`, and then a linear model's logits."""

    def __init__(self, columns: Array, linear: Linear) -> None:
        self.columns, self.linear = columns, linear

    def __call__(self, X: Any) -> Array:
        return np.hstack([as_floats(X[:, self.columns]), self.linear(X, 1)])


class AsTargets(Storable):
    """Turns a function's output into degrees and logits, each less the training mean's.

    The output is the former if it `gives_degrees`, and otherwise the latter.
    """

    def __init__(
        self, function: Trees | Linear, gives_degrees: bool, mean: Array, factors: Array
    ) -> None:
        self.function, self.gives_degrees = function, gives_degrees
        self.mean, self.factors = mean, factors
        self._log_mean = np.log(mean + TINY)

    @classmethod
    def of(cls, function: Trees | Linear, mean: Array, *, gives_degrees: bool = False) -> Self:
        return cls(function, gives_degrees, mean, np.ones(2 * len(mean)))

    def times(self, factors: Array) -> Self:
        return type(self)(self.function, self.gives_degrees, self.mean, self.factors * factors)

    def convert(self, output: Array) -> Array:
        if self.gives_degrees:
            ratios = np.maximum(output / (self.mean + TINY), -1)
            offsets, logits = output, np.log1p((1 - _FOREST_FLOOR) * ratios)
        else:
            offsets, logits = softmax(output + self._log_mean) - self.mean, output
        centres = np.einsum("ij->i", logits)[:, None] / len(self.mean)
        return np.concatenate([offsets, logits - centres], axis=1) * self.factors

    def __call__(self, X: Array, n_threads: int) -> Array:
        return self.convert(self.function(X, n_threads))
