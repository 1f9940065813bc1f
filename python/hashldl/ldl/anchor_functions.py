"""Functions of a row's Gaussian similarities to anchors, on raw or squashed features."""

from functools import cached_property
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl._saving.storage import Storable
from hashldl.hashing.hyperplanes import Hyperplanes
from hashldl.kernel_features import GaussianKernel, gaussian

_CACHED_VALUES = 1 << 19
_QUANTILE_ROWS = 256
_LARGEST_FLOAT = 1e30


class Squash(Storable):
    """Maps x to ``asinh((x - centre) / spread)``: free of units, and logarithmic in the tails."""

    def __init__(self, centre: Array, spread: Array) -> None:
        self.centre, self.spread = centre, spread

    @classmethod
    def around(cls, rows: Array) -> Self:
        """Measure random rows by quantiles, so that outliers do not flatten a column."""
        few = np.array(rows[:_QUANTILE_ROWS].T, np.float64, order="C")
        few.sort()
        centre = few[:, few.shape[1] // 2].copy()
        spread = np.sort(np.abs(few - centre[:, None]))[:, int(0.6 * few.shape[1])].copy()
        sparse = spread == 0
        spread[sparse] = np.abs(rows[:, sparse] - centre[sparse]).mean(axis=0)
        return cls(centre, np.where(spread > 0, spread, np.inf))

    def __call__(self, X: Array) -> Array:
        with np.errstate(over="ignore"):
            values = ((X - self.centre) / self.spread).astype(np.float32, order="C")
        return np.arcsinh(values.clip(-_LARGEST_FLOAT, _LARGEST_FLOAT, out=values), out=values)


class AnchorKernel(Storable):
    """Each row's `gaussian` similarities to a kernel's anchors, after an optional squash."""

    def __init__(self, base: GaussianKernel, squash: Squash | None, multiscale: bool) -> None:
        self.base, self.squash, self.multiscale = base, squash, multiscale
        # BLAS rounds a row differently from batch to batch, and the core's product does not.
        n_features = base.anchors.shape[1]
        self._product = Hyperplanes(np.zeros(n_features), np.ones(n_features), base.to_distances)

    def _expand(self, X: Array) -> tuple[Array, Array]:
        return self.base.expand(self.squash(X) if self.squash else X)

    def values(self, X: Array) -> Array:
        expanded, squares = self._expand(X)
        return self._of_points(expanded[:, :-1], squares)

    def add_sums(self, X: Array, weights: _core.Weights, sums: Array, n_threads: int) -> None:
        """Add ``values(X) @ weights`` to `sums`."""
        curve = self.base.width, self.multiscale
        _core.add_gaussian_sums(
            *self._expand(X), self._product.panels, *curve, weights, sums, n_threads
        )

    def among_anchors(self) -> Array:
        anchors = self.base.anchors
        values = self._of_points(anchors, np.einsum("ij,ij->i", anchors, anchors))
        # Rounding can put a far outlier at any distance from itself.
        np.fill_diagonal(values, gaussian(np.zeros(1, np.float32), 1, self.multiscale))
        return values

    def _of_points(self, points: Array, squares: Array) -> Array:
        values = self._product.project(points, 1)
        _core.gaussian(values, squares, self.base.width, self.multiscale, values)
        return values


class KernelFunction(Storable):
    """Maps rows to ``kernel.values(X) @ weights + bias``."""

    def __init__(self, kernel: AnchorKernel, weights: Array, bias: Array) -> None:
        self.kernel, self.weights, self.bias = kernel, weights, bias

    def times(self, factors: Array) -> Self:
        return type(self)(self.kernel, self.weights * factors, self.bias * factors)

    @cached_property
    def _used(self) -> tuple[slice, _core.Weights]:
        """A blend may use only the degrees or only the logits, and leave the other half zero."""
        columns = np.flatnonzero(self.weights.any(axis=0))
        used = slice(columns[0], columns[-1] + 1) if len(columns) else slice(0, 1)
        return used, _core.Weights(np.ascontiguousarray(self.weights[:, used], np.float32))

    def __call__(self, X: Array, n_threads: int) -> Array:
        used, panels = self._used
        sums = np.empty((len(X), used.stop - used.start))
        sums[:] = self.bias[used]
        for rows in row_slices(len(X), X.shape[1], n_threads * _CACHED_VALUES):
            self.kernel.add_sums(X[rows], panels, sums[rows], n_threads)
        if sums.shape[1] == len(self.bias):
            return sums
        whole = np.empty((len(X), len(self.bias)))
        whole[:] = self.bias
        whole[:, used] = sums
        return whole
