"""Kernel ridge regression with leave-one-out residuals: exact for few rows, Nyström for many."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import Result, parallel_map
from hashldl._base.types import Array
from hashldl._base.validation import check_integer
from hashldl._linalg.summation import add_up
from hashldl._rows.training_set import PerPart, TrainingSet
from hashldl.kernel_features import MAX_ANCHORS
from hashldl.ldl.anchor_functions import AnchorKernel, KernelFunction

_CHUNK_ROWS = 2048
_KEPT_VALUES = 3 << 24
# A ridge above the rounding error of float32 sums, as a share of their diagonal.
_JITTER = 1e-5
# With this many rows to an anchor, leverages are small enough to estimate by random projection.
_SKETCHED_ROWS_PER_ANCHOR = 8
_SKETCH_SIZE = 128
_DIRECT_INVERSE_SIZE = 80


def choose_anchors(n_rows: int, n_anchors: int, random: np.random.Generator) -> Array:
    """Return the rows to use as anchors: all, while the exact solution is the cheaper."""
    n_anchors = check_integer("n_anchors", n_anchors, 1, MAX_ANCHORS)
    count = n_rows if n_rows <= min(2 * n_anchors, MAX_ANCHORS) else n_anchors
    return random.choice(n_rows, count, replace=False)


def _cholesky(matrix: Array, ridge: float) -> Array:
    """Return the lower factor of ``matrix + ridge``, raising the ridge if rounding demands it."""
    factorise = lapack.spotrf if matrix.dtype == np.float32 else lapack.dpotrf
    while np.isfinite(ridge):
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += ridge
        factor, failed = factorise(shifted.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
        ridge *= 10
    raise np.linalg.LinAlgError("the kernel matrix is not finite")


def _invert_lower(factor: Array) -> Array:
    """Invert a float32 lower triangle in place. By halves, that is twice as fast as OpenBLAS."""
    if len(factor) <= _DIRECT_INVERSE_SIZE:
        factor[:] = lapack.strtri(factor, lower=True)[0]
        return factor
    half = len(factor) // 32 * 16
    top, bottom = _invert_lower(factor[:half, :half]), _invert_lower(factor[half:, half:])
    corner = blas.strmm(-1, top, factor[half:, :half], side=True, lower=True)
    factor[half:, :half] = blas.strmm(1, bottom, corner, lower=True, overwrite_b=True)
    return factor


class DualRidge:
    """Ridge regression on a full float32 kernel matrix, which it overwrites."""

    def __init__(self, matrix: Array, ridge: float) -> None:
        matrix += 1  # An intercept.
        self._root = _invert_lower(_cholesky(matrix, ridge))
        self._diagonal = np.einsum("ij,ij->j", self._root, self._root)[:, None]

    def weights(self, targets: Array) -> Array:
        return self._root.T @ (self._root @ targets)

    def held_out_residuals(self, weights: Array) -> Array:
        return weights / self._diagonal


class ExactRidge:
    """The solver for a kernel whose anchors are all the rows, in the order `anchor_rows`."""

    def __init__(
        self, kernel: AnchorKernel, anchor_rows: Array, targets: Array, ridge: float
    ) -> None:
        self._kernel, self._order, self._ridge = kernel, anchor_rows, ridge
        self._dual = DualRidge(kernel.among_anchors(), ridge)
        self.retarget(targets)

    def retarget(self, targets: Array) -> None:
        self._weights = self._dual.weights(targets[self._order])
        weights = self._weights.astype(np.float64)
        self.function = KernelFunction(self._kernel, weights, weights.sum(axis=0))

    def residuals(self, *, held_out: bool) -> Array:
        residuals = np.empty_like(self._weights)
        residuals[self._order] = (
            self._dual.held_out_residuals(self._weights)
            if held_out
            else self._ridge * self._weights
        )
        return residuals


class _KernelRows:
    """Kernel features, chunk by chunk. Where all rows are in one part, the first ones are kept."""

    def __init__(self, kernel: AnchorKernel, origin: Array, n_rows: int, verbose: bool) -> None:
        self._kernel, self._origin, self._n_rows, self._verbose = kernel, origin, n_rows, verbose
        self._kept: dict[int, Array] = {}

    def _features(self, X: Array, rows: slice) -> Array:
        if rows.start in self._kept:
            return self._kept[rows.start]
        features = self._kernel.values(X[rows])
        features -= self._origin
        if len(X) == self._n_rows and rows.stop * len(self._origin) <= _KEPT_VALUES:
            self._kept[rows.start] = features
        return features

    def map(
        self, function: Callable[[Array, Array], Result], X: Array, targets: Array, n_threads: int
    ) -> Iterator[Result]:
        chunks = row_slices(len(X), 1, _CHUNK_ROWS)
        results = parallel_map(
            lambda rows: function(self._features(X, rows), targets[rows]), chunks, n_threads
        )
        return track(results, "Rows", self._verbose and len(X) == self._n_rows, len(chunks))


def _sums(
    part: TrainingSet, T: Array, rows: _KernelRows, with_gram: bool, n_threads: int
) -> list[Array]:
    def of_chunk(K: Array, T: Array) -> list[Array]:
        sums = [K.T @ T, T.sum(axis=0, dtype=np.float64)]
        return [*sums, K.T @ K, K.sum(axis=0)] if with_gram else sums

    return add_up(rows.map(of_chunk, part.features, T, n_threads))


class _Leverages:
    """Each row's pull on its own prediction."""

    def __init__(self, factor: Array, mean: Array, n_rows: int) -> None:
        root = _invert_lower(factor.astype(np.float32)).T
        self._mean, self._n_rows = mean.astype(np.float32), n_rows
        if n_rows >= _SKETCHED_ROWS_PER_ANCHOR * len(root) and len(root) > 2 * _SKETCH_SIZE:
            sketch = np.random.default_rng(0).standard_normal((len(root), _SKETCH_SIZE), np.float32)
            self._bands, self._highest = [root @ sketch / _SKETCH_SIZE**0.5], 0.8
        else:
            # The root is triangular, so a band of its columns skips the later features.
            edges = np.linspace(0, len(root), 9).astype(int)
            self._bands = [root[:end, start:end] for start, end in pairwise(edges)]
            self._highest = 0.99

    def __call__(self, features: Array) -> Array:
        centred, total = features - self._mean, np.full(len(features), 1 / self._n_rows)
        for band in self._bands:
            whitened = centred[:, : len(band)] @ band
            total += np.einsum("ij,ij->i", whitened, whitened)
        return np.minimum(total, self._highest)


def _residuals(
    part: TrainingSet,
    T: Array,
    rows: _KernelRows,
    weights: Array,
    bias: Array,
    leverages: _Leverages | None,
    n_threads: int,
) -> Array:
    def of_chunk(K: Array, T: Array) -> Array:
        residuals = T - (K @ weights + bias)
        if leverages:
            residuals /= 1 - leverages(K)[:, None]
        return residuals

    return np.vstack(list(rows.map(of_chunk, part.features, T, n_threads)))


class NystroemRidge:
    """The solver for many rows. Each pass maps a chunk of rows to sums, or to a result per row."""

    def __init__(
        self,
        kernel: AnchorKernel,
        data: TrainingSet,
        targets: PerPart,
        ridge: float,
        n_threads: int,
        verbose: bool,
    ) -> None:
        self._kernel, self._data, self._targets, self._n_threads = kernel, data, targets, n_threads
        penalty = kernel.among_anchors()
        # Nearly centred features lose far less in float32 sums.
        self._origin = penalty.mean(axis=0)
        self._rows = _KernelRows(kernel, self._origin, len(data), verbose)

        cross, target_total, gram, total = data.reduce(self._pass(_sums, True))
        self._mean = total / len(data)
        gram = gram - np.outer(total, self._mean)
        jitter = _JITTER * max(np.trace(gram) / len(gram), ridge)
        gram += ridge * penalty
        self._factor = _cholesky(gram, jitter)
        self._solve(cross, target_total)

    def _pass(self, function: Callable[..., Any], *arguments: Any) -> PerPart:
        arguments = self._targets, self._rows, *arguments
        return self._data.map(function, *arguments, n_threads=self._n_threads)

    def _solve(self, cross: Array, target_total: Array) -> None:
        centred = cross - np.outer(self._mean, target_total)
        weights = np.ascontiguousarray(lapack.dpotrs(self._factor, centred, lower=True)[0])
        bias = target_total / len(self._data) - (self._origin + self._mean) @ weights
        self.function = KernelFunction(self._kernel, weights, bias)

    def retarget(self, targets: PerPart) -> None:
        self._targets = targets
        self._solve(*self._data.reduce(self._pass(_sums, False)))

    def residuals(self, *, held_out: bool) -> Array:
        weights = self.function.weights.astype(np.float32)
        bias = (self.function.bias + self._origin @ self.function.weights).astype(np.float32)
        leverages = _Leverages(self._factor, self._mean, len(self._data)) if held_out else None
        return self._data.gather(self._pass(_residuals, weights, bias, leverages))


def fit_ridge(
    kernel: AnchorKernel,
    anchor_rows: Array,
    data: TrainingSet,
    targets: PerPart,
    ridge: float,
    n_threads: int,
    verbose: bool,
) -> ExactRidge | NystroemRidge:
    """Fit float32 `targets`, for a kernel whose anchors are the rows `anchor_rows`."""
    if len(anchor_rows) == len(data):
        return ExactRidge(kernel, anchor_rows, data.gather(targets), ridge)
    return NystroemRidge(kernel, data, targets, ridge, n_threads, verbose)
