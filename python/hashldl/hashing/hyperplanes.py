"""Linear hash functions."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from hashldl import _core
from hashldl._base.limits import check_result_size
from hashldl._base.matrices import float_chunks, is_readable, is_sparse
from hashldl._base.threads import for_each
from hashldl._base.types import Array, Codes
from hashldl._base.validation import RowError, check_finite, check_n_bits
from hashldl._linalg.centring import Centring
from hashldl._saving.storage import Storable
from hashldl.codes import n_words, pack


def _overflow(row: int) -> RowError:
    return RowError("", row, " of X is so far outside the training range that it overflows")


class Hyperplanes(Storable):
    """Bit j of a row x is set where ``[(x - mean) * scale, 1] @ weights[:, j]`` is positive."""

    def __init__(self, mean: Array, scale: Array, weights: Array) -> None:
        self.mean, self.scale, self.centring = mean, scale, Centring(mean, scale)
        self.weights = np.ascontiguousarray(weights, np.float32)
        self.n_bits = check_n_bits(self.weights.shape[1])
        self._n_words = n_words(self.n_bits)
        self._expander = self.centring.expander()
        self.panels = _core.Weights(self.weights)

    def encode(self, X: Array, n_threads: int) -> Codes:
        return self._apply(self._expander.encode, X, self._n_words, np.uint64, n_threads)

    def project(self, X: Array, n_threads: int) -> Array:
        return self._apply(self._expander.project, X, self.n_bits, np.float32, n_threads)

    def _apply(self, to_rows: Any, X: Array, width: int, dtype: Any, n_threads: int) -> Array:
        check_result_size(len(X), width, 8 if dtype is np.uint64 else 4)
        if is_readable(X):
            result = to_rows(X, self.panels, n_threads)
            return self._refuse(X) if result is None else result
        out = np.empty((len(X), width), dtype)
        if is_sparse(X):
            finish: Any = pack if dtype is np.uint64 else np.asarray
            return self._apply_to_sparse(X, finish, out, n_threads)
        for rows, chunk in float_chunks(X, cached_by=n_threads):
            result = to_rows(chunk, self.panels, n_threads)
            out[rows] = self._refuse(X) if result is None else result
        return out

    @cached_property
    def _uncentred(self) -> tuple[Array, Array]:
        """The normals and offsets for rows that are scaled but not centred, and so stay sparse."""
        from hashldl._rows.sparse import product_type

        mean, scale = self.centring
        normals = self.weights[:-1].astype(product_type(mean, scale), copy=False)
        offsets = self.weights[-1] - np.einsum("i,ij->j", mean * scale, normals)
        return normals, offsets.astype(normals.dtype)

    def _apply_to_sparse(
        self, X: Any, finish: Callable[[Array], Array], out: Array, n_threads: int
    ) -> Array:
        from hashldl._rows.sparse import entry_slices, scaled_rows

        normals, offsets = self._uncentred

        def apply(rows: slice) -> None:
            with np.errstate(over="ignore", invalid="ignore"):
                scores = scaled_rows(X, rows, self.centring.scale, normals.dtype) @ normals
                scores += offsets
                scores = scores.astype(np.float32, copy=False)
            if not np.isfinite(scores).all():
                check_finite(X)
                raise _overflow(rows.start + np.isfinite(scores).all(axis=1).argmin())
            out[rows] = finish(scores)

        for_each(apply, entry_slices(X, self.n_bits), n_threads)
        return out

    def _refuse(self, X: Array) -> NoReturn:
        check_finite(X)
        mean, scale = self.centring
        with np.errstate(over="ignore"):
            reach = [np.abs((chunk - mean) * scale).max(axis=1) for _, chunk in float_chunks(X)]
        raise _overflow(int(np.concatenate(reach).argmax()))


def through_mean(centring: Centring, normals: Array) -> Hyperplanes:
    """Return hyperplanes that pass through the mean."""
    return Hyperplanes(*centring, np.vstack([normals, np.zeros(normals.shape[1])]))


class ReducedHyperplanes(Storable):
    """Hyperplanes among a few linear features of a wide row: far smaller than a normal a bit."""

    def __init__(self, reduction: Hyperplanes, planes: Hyperplanes) -> None:
        self.reduction, self.planes, self.n_bits = reduction, planes, planes.n_bits

    def encode(self, X: Array, n_threads: int) -> Codes:
        return self.planes.encode(self.reduction.project(X, n_threads), n_threads)

    def project(self, X: Array, n_threads: int) -> Array:
        return self.planes.project(self.reduction.project(X, n_threads), n_threads)
