"""Kernel ridge regression with leave-one-out residuals: exact for few rows, Nyström for many."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.linalg import blas, lapack

from hashldl._base.matrices import row_slices
from hashldl._base.progress import track
from hashldl._base.threads import parallel_map
from hashldl._base.types import Array
from hashldl._base.validation import check_integer
from hashldl._linalg.summation import add_up
from hashldl._rows.training_set import Draw, PerPart, TrainingSet, weighted, weights_at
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


def choose_anchors(data: TrainingSet, n_anchors: int, random: np.random.Generator) -> Array:
    """Return the rows to use as anchors: all, while the exact solution is the cheaper."""
    n_anchors = check_integer("n_anchors", n_anchors, 1, MAX_ANCHORS)
    count = len(data) if len(data) <= min(2 * n_anchors, MAX_ANCHORS) else n_anchors
    return Draw(data, count, random).rows


def _cholesky(matrix: Array, ridge: Array | float) -> Array:
    """Return the lower factor of ``matrix + ridge``, raising the ridge if rounding demands it."""
    factorise = lapack.spotrf if matrix.dtype == np.float32 else lapack.dpotrf
    while np.isfinite(ridge).all():
        shifted = matrix.copy()
        shifted.flat[:: len(matrix) + 1] += ridge
        factor, failed = factorise(shifted.T, lower=True, overwrite_a=True)
        if not failed:
            return factor
        ridge = 10 * ridge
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
    """Ridge regression on a full float32 kernel matrix, which it overwrites.

    Rows are held out one at a time, or else by their `folds`.
    """

    def __init__(
        self, matrix: Array, ridge: float, weights: Array | None, folds: Array | None
    ) -> None:
        matrix += 1  # An intercept.
        self.ridges = ridge / (np.ones(len(matrix)) if weights is None else weights.clip(1e-12))
        self._root, self._folds = _invert_lower(_cholesky(matrix, self.ridges)), folds

    def weights(self, targets: Array) -> Array:
        return self._root.T @ (self._root @ targets)

    def held_out_residuals(self, weights: Array) -> Array:
        if self._folds is None:
            return weights / np.einsum("ij,ij->j", self._root, self._root)[:, None]
        residuals = np.empty_like(weights)
        for fold in np.unique(self._folds):
            columns = self._root[:, self._folds == fold].astype(np.float64)
            own = self._folds == fold
            residuals[own] = np.linalg.solve(columns.T @ columns, weights[own])
        return residuals


class ExactRidge:
    """The solver for a kernel whose anchors are all the rows, in the order `anchor_rows`."""

    def __init__(
        self,
        kernel: AnchorKernel,
        anchor_rows: Array,
        data: TrainingSet,
        targets: Array,
        ridge: float,
    ) -> None:
        self._kernel, self._order, self._places = kernel, anchor_rows, np.argsort(anchor_rows)
        folds = None if data.groups is None else data.folds[anchor_rows]
        self._dual = DualRidge(
            kernel.among_anchors(), ridge, weights_at(data.weights, anchor_rows), folds
        )
        self.retarget(targets)

    def retarget(self, targets: Array) -> None:
        self._weights = self._dual.weights(targets[self._order])
        weights = self._weights.astype(np.float64)
        self.function = KernelFunction(self._kernel, weights, weights.sum(axis=0))

    def residuals(self) -> Array:
        return weighted(self._weights, self._dual.ridges)[self._places]

    def held_out_residuals(self, rows: Array | None = None) -> Array:
        places = self._places if rows is None else self._places[rows]
        return self._dual.held_out_residuals(self._weights)[places]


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

    def map[Result](
        self, function: Callable[..., Result], part: TrainingSet, T: Array, n_threads: int
    ) -> Iterator[Result]:
        """Call `function` with each chunk's features, targets and weights."""
        X, chunks = part.features, row_slices(len(part), 1, _CHUNK_ROWS)
        results = parallel_map(
            lambda rows: function(self._features(X, rows), T[rows], weights_at(part.weights, rows)),
            chunks,
            n_threads,
        )
        return track(results, "Rows", self._verbose and len(X) == self._n_rows, len(chunks))


def _sums(
    part: TrainingSet, T: Array, rows: _KernelRows, with_gram: bool, n_threads: int
) -> list[Array]:
    def of_chunk(K: Array, T: Array, weights: Array | None) -> list[Any]:
        T = weighted(T, weights)
        sums = [K.T @ T, T.sum(axis=0, dtype=np.float64)]
        if not with_gram:
            return sums
        if weights is None:
            return [*sums, K.T @ K, K.sum(axis=0), len(K)]
        rooted = weighted(K, np.sqrt(weights))
        return [*sums, rooted.T @ rooted, weights.astype(np.float32) @ K, weights.sum()]

    return add_up(rows.map(of_chunk, part, T, n_threads))


class _Leverages:
    """Each row's pull on its own prediction."""

    def __init__(self, factor: Array, mean: Array, n_rows: float) -> None:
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

    def __call__(self, features: Array, weights: Array | None) -> Array:
        centred, total = features - self._mean, np.full(len(features), 1 / self._n_rows)
        for band in self._bands:
            whitened = centred[:, : len(band)] @ band
            total += np.einsum("ij,ij->i", whitened, whitened)
        return np.minimum(total if weights is None else total * weights, self._highest)


def _residuals(
    part: TrainingSet,
    T: Array,
    rows: _KernelRows,
    line: tuple[Array, Array],
    leverages: _Leverages | None,
    n_threads: int,
) -> Array:
    weights, bias = (each.astype(np.float32) for each in line)

    def of_chunk(K: Array, T: Array, row_weights: Array | None) -> Array:
        residuals = T - (K @ weights + bias)
        if leverages:
            residuals /= 1 - leverages(K, row_weights)[:, None]
        return residuals

    return np.vstack(list(rows.map(of_chunk, part, T, n_threads)))


def _line(factor: Array, sums: list[Array]) -> tuple[Array, Array]:
    """Return the weights and the bias that fit the targets from kernel features."""
    cross, target_total, _, total, count = sums
    centred = cross - np.outer(total / count, target_total)
    weights = np.ascontiguousarray(lapack.dpotrs(factor, centred, lower=True)[0])
    return weights, (target_total - total @ weights) / count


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
        self._ridge, self._penalty = ridge, kernel.among_anchors()
        # Nearly centred features lose far less in float32 sums.
        self._origin = self._penalty.mean(axis=0)
        self._rows = _KernelRows(kernel, self._origin, len(data), verbose)
        self._sums = data.reduce(self._pass(_sums, True))
        self._factor = self._factorise(self._sums)
        self._solve()

    def _pass(self, function: Callable[..., Any], *arguments: Any) -> PerPart:
        arguments = self._targets, self._rows, *arguments
        return self._data.map(function, *arguments, n_threads=self._n_threads)

    def _factorise(self, sums: list[Array]) -> Array:
        _, _, gram, total, count = sums
        gram = gram - np.outer(total, total / count)
        jitter = _JITTER * max(np.trace(gram) / len(gram), self._ridge)
        gram += self._ridge * self._penalty
        return _cholesky(gram, jitter)

    def _solve(self) -> None:
        weights, bias = self._line = _line(self._factor, self._sums)
        self.function = KernelFunction(self._kernel, weights, bias - self._origin @ weights)

    def retarget(self, targets: PerPart) -> None:
        self._targets = targets
        self._sums[:2] = self._data.reduce(self._pass(_sums, False))
        self._solve()

    def residuals(self) -> Array:
        return self._data.gather(self._pass(_residuals, self._line, None))

    def held_out_residuals(self, rows: Array | None = None) -> Array:
        data, (*_, total, count) = self._data, self._sums
        if data.groups is not None:
            return self._fold_residuals()[slice(None) if rows is None else rows]
        leverages = _Leverages(self._factor, total / count, float(count))
        if rows is None:
            return data.gather(self._pass(_residuals, self._line, leverages))
        fresh, T = (
            _KernelRows(self._kernel, self._origin, 0, False),
            data.gather(self._targets, rows),
        )
        return _residuals(data.take(rows), T, fresh, self._line, leverages, self._n_threads)

    def _fold_residuals(self) -> Array:
        """Solve again without each fold, by taking its sums from the whole."""
        data, n_threads = self._data, self._n_threads
        residuals = data.gather(self._targets).copy()
        for fold in np.unique(data.folds):
            rows = np.flatnonzero(data.folds == fold)
            own = data.select(rows).labelled(None, weights_at(data.weights, rows), None)
            given = (
                own.split(residuals[rows]),
                _KernelRows(self._kernel, self._origin, len(rows), False),
            )
            taken = own.reduce(own.map(_sums, *given, True, n_threads=n_threads))
            rest = [whole - part for whole, part in zip(self._sums, taken, strict=True)]
            line = _line(self._factorise(rest), rest)
            residuals[rows] = own.gather(
                own.map(_residuals, *given, line, None, n_threads=n_threads)
            )
        return residuals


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
        return ExactRidge(kernel, anchor_rows, data, data.gather(targets), ridge)
    return NystroemRidge(kernel, data, targets, ridge, n_threads, verbose)
