"""Learning the centres of an index's cells, by k-means."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._linalg.centring import Centring
from hashldl._rows.nearest import lengths_of, nearest_rows
from hashldl.index.blurring import blurred

TRAINING_ROWS_PER_CELL = 64
# The share of those rows that each round reads, and the fewest worth leaving any out for.
_ROUNDS, _FEWEST_ROWS_PER_ROUND = (0.25, 0.25, 0.5, 0.5, 1, 1), 16_384
_FEWEST_ROWS_PER_CELL = 64  # On average. Fewer would not repay a visit.
_FEWEST_MEMBERS = 3  # A centre of fewer training rows would give them away.
# A cell this many times its own size from the origin is remote: see `cpp/index/centres.hpp`.
_REMOTE = 3
_MAX_STRETCH = 100


def count_cells(n_rows: int) -> int:
    """Balance the time to rank the cells against the time to scan a few dozen."""
    balanced = 3.6 * np.sqrt(n_rows)
    return max(1, int(min(balanced, n_rows / _FEWEST_ROWS_PER_CELL)))


def _find_frame(X: Array) -> Centring:
    """Return coordinates in which a typical row is about 1 from the origin."""
    few = X[:255].astype(np.float64)
    origin = blurred(np.vstack([np.median(few, axis=0), few]))[0]
    reach = np.median(np.abs(few - origin).max(axis=1))
    return Centring(origin, np.full(len(origin), np.ldexp(1.0, -np.frexp(reach)[1])))


def _in_frame(frame: Centring, X: Array) -> Array:
    Z = frame.centred(X)
    return Z.clip(-_core.LARGEST_IN_FRAME, _core.LARGEST_IN_FRAME, out=Z)


@dataclass(frozen=True)
class Clustering:
    """Centres in a frame. Those that are not remote come first, and have `stretches`."""

    frame: Centring
    centres: Array
    stretches: Array

    @classmethod
    def _arranged(cls, frame: Centring, centres: Array, spreads: Array, widths: Array) -> Self:
        """A centre is stretched to the length of its rows, which lie `spreads` from it. New rows
        will lie about `widths` from it."""
        lengths = lengths_of(centres).clip(1e-30)
        is_near = lengths <= _REMOTE * widths
        stretches = np.hypot(1, spreads / lengths)[is_near].clip(1, _MAX_STRETCH)
        return cls(frame, centres[(~is_near).argsort(kind="stable")], stretches.astype(np.float32))

    @classmethod
    def fitted(cls, X: Array, n_cells: int, n_threads: int) -> Self:
        """Learn from distinct, shuffled rows."""
        X, frame = X[: TRAINING_ROWS_PER_CELL * n_cells], _find_frame(X)
        Z = _in_frame(frame, X)
        centres = Z[: max(1, min(n_cells, len(Z) // (2 * _FEWEST_MEMBERS)))]
        gaps = nearest_rows(centres, centres, 2, "euclidean", n_threads).distances[:, -1]
        spreads, widths = np.zeros(len(centres)), gaps / np.sqrt(2)
        for share in _ROUNDS:
            rows = slice(max(int(share * len(X)), _FEWEST_ROWS_PER_ROUND))
            clustering = cls._arranged(frame, centres, spreads, widths)
            centres, spreads, sizes = clustering.means(X[rows], Z[rows], n_threads)
            kept = sizes >= min(_FEWEST_MEMBERS if share == 1 else 1, sizes.max())
            centres, spreads, sizes = centres[kept], spreads[kept], sizes[kept]
            widths = np.where(sizes < _FEWEST_MEMBERS, np.median(spreads), spreads)
        centres = blurred(centres, spreads[:, None] / np.sqrt(Z.shape[1]))
        return cls._arranged(frame, centres, spreads, widths)

    def means(self, X: Array, Z: Array, n_threads: int) -> tuple[Array, Array, Array]:
        """Return the mean, spread and number of each cell's rows. Z is X in the frame."""
        import scipy.sparse  # A search should not wait for it.

        cells, squares = self.place(X, 1, n_threads)
        cells, n_cells = cells[:, 0], len(self.centres)
        members = np.ones(len(Z), Z.dtype), cells, np.arange(len(Z) + 1)
        sizes = np.bincount(cells, minlength=n_cells)
        means = scipy.sparse.csc_array(members, (n_cells, len(Z))) @ Z
        means /= sizes.clip(1)[:, None]
        variances = np.bincount(cells, squares, n_cells) / sizes.clip(1)
        variances -= lengths_of(means - self._stretched) ** 2
        return means, np.sqrt(variances.clip(0)), sizes

    @cached_property
    def _stretched(self) -> Array:
        centres = self.centres.copy()
        centres[: len(self.stretches)] *= self.stretches[:, None]
        return centres

    @cached_property
    def _native(self) -> _core.Centres:
        mean, scale = self.frame
        return _core.Centres(mean, float(scale[0]), self.centres, self.stretches)

    def place(self, X: Array, n_copies: int, n_threads: int) -> tuple[Array, Array]:
        """Return each row's cells, and its squared distance from the first."""
        return self._native.place(X, n_copies, n_threads)

    def directions(self, X: Array, n_threads: int) -> Array:
        """Return each row's offset from its nearest centre, at length 1."""
        offsets = _in_frame(self.frame, X) - self.centres[self.place(X, 1, n_threads)[0][:, 0]]
        offsets /= lengths_of(offsets).astype(np.float32).clip(1e-30)[:, None]
        return offsets

    def nearest_cells(
        self, Q: Array, count: int, by_product: bool, n_threads: int
    ) -> tuple[Array, Array]:
        """Return each query's least squared distances or negated products, and their cells."""
        if by_product:
            Z = Q / lengths_of(Q).clip(1e-300)[:, None]
            return nearest_rows(self._stretched, Z, count, "inner_product", n_threads)[:2]
        Z = _in_frame(self.frame, Q)
        found = nearest_rows(self._stretched, Z, count, "euclidean", n_threads)
        return found.distances**2, found.rows
