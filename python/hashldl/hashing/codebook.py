"""Reconstructing vectors from their codes, as sums of signed components."""

from functools import cached_property
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.types import Array, Codes
from hashldl._linalg.centring import Centring
from hashldl._rows.sampling import find_inliers
from hashldl._saving.storage import Storable
from hashldl.codes import unpack
from hashldl.hashing.hyperplanes import Hyperplanes

# The components' products with one another take memory and time that grow with its square.
MAX_CODEBOOK_BITS = 4096
_RIDGE = 1e-3


def signs_of(codes: Codes, n_bits: int) -> Array:
    signs = unpack(codes, n_bits).astype(np.float32)
    signs *= 2
    signs -= 1
    return signs


def least_squares(codes: Codes, n_bits: int, Z: Array, n_threads: int) -> Array:
    """Return the weights that best give the rows Z as ``[signs, 1] @ weights``."""
    rows = np.hstack([Z, signs_of(codes, n_bits)])
    expander = _core.Expander(np.zeros(rows.shape[1]), np.ones(rows.shape[1]), np.empty(0))
    totals = np.append(rows.sum(axis=0, dtype=np.float64), len(rows))
    set_sums = expander.sum_set_rows(rows, None, codes, n_bits, n_threads)
    cross, gram = np.hsplit(np.vstack([2 * set_sums - totals, totals]), [Z.shape[1]])
    return np.linalg.solve(gram + _RIDGE * np.eye(n_bits + 1), cross).astype(np.float32)


class Codebook(Storable):
    """Models ``(x - mean) * scale`` as ``signs @ components + offset``, for signs of ±1."""

    def __init__(self, mean: Array, scale: Array, weights: Array) -> None:
        self.mean, self.scale, self.centring = mean, scale, Centring(mean, scale)
        self.weights = np.ascontiguousarray(weights, np.float32)
        self.components, self.offset = self.weights[:-1], self.weights[-1]
        self.n_bits = len(self.components)

    @classmethod
    def fitted(
        cls, centring: Centring, codes: Codes, n_bits: int, Z: Array, n_threads: int
    ) -> Self:
        return cls(*centring, least_squares(codes, n_bits, Z, n_threads))

    @cached_property
    def _targets(self) -> Hyperplanes:
        bias = -self.components @ self.offset
        return Hyperplanes(*self.centring, np.vstack([self.components.T, bias]))

    @cached_property
    def _search(self) -> _core.SignSearch:
        components = self.components.astype(np.float64)
        return _core.SignSearch((components @ components.T).astype(np.float32))

    def best_signs(self, targets: Array, n_sweeps: int, n_steps: int, n_threads: int) -> Array:
        """Return values whose signs reconstruct well the rows that have these `targets`."""
        return self._search.best_signs(targets, n_sweeps, n_steps, n_threads)

    def targets(self, X: Array, n_threads: int) -> Array:
        return self._targets.project(X, n_threads)

    def reconstruct(self, codes: Codes) -> Array:
        """Return the centred, scaled rows that `codes` stand for."""
        rows = signs_of(codes, self.n_bits) @ self.components
        rows += self.offset
        return rows


def without_outliers(X: Array) -> Array:
    """Drop rows so far out that least squares would spend the codes on them."""
    usual, _ = find_inliers(X, factor=20, quantile=0.98)
    return X if usual.all() else X[usual]
