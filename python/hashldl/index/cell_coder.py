"""Learning cells, and coding each row by its offset from its cell's centre.

Offsets are coded at length 1 and scaled back for each row, so one set of components serves tight
clusters and long tails alike.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Self

import numpy as np
import scipy.sparse

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.threads import one_blas_thread, parallel_map
from hashldl._base.types import Array, Codes
from hashldl._linalg.centring import Centring
from hashldl._rows.nearest import lengths_of, nearest_rows
from hashldl._saving.storage import Storable
from hashldl.codes import pack, unpack
from hashldl.hashing.additive import AdditiveHash
from hashldl.hashing.base import Hasher
from hashldl.hashing.codebook import least_squares, signs_of
from hashldl.index.blurring import blurred

_TRAINING_ROWS_PER_CELL, _CLUSTERING_ROUNDS = 64, 8
_FEWEST_ROWS_PER_CELL = 64  # On average. Fewer would not repay a cell's tables.
_FEWEST_MEMBERS = 3  # A centre of fewer training rows would give them away.
_CODED_ROWS = 16_384
# Sweeps of annealing, and steps of tabu search. More would gain less than reranking does.
_ENCODING_EFFORT = (5, 0)
# A cell this many times its own size from the origin needs tables of its own.
_REMOTE = 3
# A neighbour's offset shares about this much of a row's error, which its bias allows for.
_SHARED_ERROR = 0.25
# A query this much farther from a row's reconstruction than the row is, squared, is within reach.
_REACH = 0.15


def count_cells(n_rows: int, n_features: int) -> int:
    """Balance the time to rank the cells against the time to scan a few dozen."""
    balanced = np.sqrt(30 * n_rows / (n_features / 45 + 3))
    return max(1, int(min(balanced, n_rows / _FEWEST_ROWS_PER_CELL)))


def count_training_rows(n_rows: int, n_features: int) -> int:
    return min(n_rows, max(_CODED_ROWS, _TRAINING_ROWS_PER_CELL * count_cells(n_rows, n_features)))


def _cluster(Z: Array, n_cells: int, n_threads: int) -> Array:
    """Return the centres from k-means on distinct, shuffled rows."""
    centres = Z[: max(1, min(n_cells, len(Z) // (2 * _FEWEST_MEMBERS)))]
    for _ in range(_CLUSTERING_ROUNDS):
        cells = nearest_rows(centres, Z, 1, "euclidean", n_threads).rows[:, 0]
        members = scipy.sparse.csc_array((np.ones(len(Z), Z.dtype), cells, np.arange(len(Z) + 1)))
        sizes = np.bincount(cells)
        kept = sizes >= min(_FEWEST_MEMBERS, sizes.max())
        centres = (members @ Z)[kept] / sizes[kept, None].astype(Z.dtype)
    return centres


def _find_frame(X: Array) -> Centring:
    """Return coordinates in which a typical row is about 1 from the origin."""
    few = X[:255].astype(np.float64)
    origin = blurred(np.vstack([np.median(few, axis=0), few]))[0]
    reach = np.median(np.abs(few - origin).max(axis=1))
    return Centring(origin, np.full(len(origin), np.ldexp(1.0, -np.frexp(reach)[1])))


def _in_frame(frame: Centring, X: Array) -> Array:
    return frame.centred(X).clip(-_core.LARGEST_IN_FRAME, _core.LARGEST_IN_FRAME)


def _offsets(centres: Array, Z: Array, n_threads: int) -> tuple[Array, Array, Array]:
    """Return each row's cell, the direction of its offset from the centre, and the length."""
    cells = nearest_rows(centres, Z, 1, "euclidean", n_threads).rows[:, 0]
    offsets = Z - centres[cells]
    lengths = lengths_of(offsets).astype(np.float32)
    offsets /= lengths.clip(1e-30)[:, None]
    return cells, offsets, lengths


def _encode(hasher: Hasher, X: Array, n_threads: int) -> Codes:
    if not isinstance(hasher, AdditiveHash):
        return hasher.encode_checked(X, n_threads)
    targets = hasher.codebook_.targets(X, n_threads)
    return pack(hasher.codebook_.best_signs(targets, *_ENCODING_EFFORT, n_threads))


class CellCoder(Storable):
    """Puts rows into cells. `hasher` codes the offsets' directions or, unless `on_offsets`, the
    rows themselves. Bit j of a stored code is the hasher's bit ``order[j]``."""

    def __init__(
        self,
        mean: Array,
        scale: Array,
        centres: Array,
        is_remote: Array,
        hasher: Hasher,
        on_offsets: bool,
        order: Array,
        components: Array,
        by_product: bool,
    ) -> None:
        self.mean, self.scale, self.centres = mean, scale, centres
        self.is_remote = is_remote
        self.hasher, self.on_offsets, self.order = hasher, on_offsets, order
        self.components, self.by_product = components, by_product

    @classmethod
    def fitted(
        cls,
        X: Array,
        n_cells: int,
        hasher: Hasher | Callable[[Array], Hasher],
        by_product: bool,
        n_threads: int,
    ) -> Self:
        """Learn from distinct, shuffled rows. `hasher` is fitted, or a function that fits one."""
        frame = _find_frame(X)
        Z = _in_frame(frame, X)
        centres = _cluster(Z[: _TRAINING_ROWS_PER_CELL * n_cells], n_cells, n_threads)
        cells, _, lengths = _offsets(centres, Z[:_CODED_ROWS], n_threads)
        sizes = np.bincount(cells, minlength=len(centres)).clip(1)
        spreads = np.bincount(cells, lengths, len(centres)) / sizes
        centres = blurred(centres, spreads[:, None] / np.sqrt(Z.shape[1]))
        is_remote = (lengths_of(centres) > _REMOTE * spreads) & (not by_product)
        directions = blurred(_offsets(centres, Z[-_CODED_ROWS:], n_threads)[1])

        on_offsets = not isinstance(hasher, Hasher)
        coder = hasher if isinstance(hasher, Hasher) else hasher(directions)
        if on_offsets and isinstance(coder, AdditiveHash):
            components = coder.codebook_.components / coder.codebook_.scale
        else:
            codes = _encode(coder, directions if on_offsets else X[-_CODED_ROWS:], n_threads)
            with one_blas_thread():
                components = least_squares(codes, coder.n_bits, directions, n_threads)[:-1]
        # The heaviest run of bits sets the tables' rounding, so heavy bits are dealt out evenly.
        by_weight = np.argsort(-lengths_of(components), kind="stable")
        n_runs = -(-coder.n_bits // _core.PAIR_BITS)
        order = np.concatenate([by_weight[run::n_runs] for run in range(n_runs)])
        components = components[order].astype(np.float32)
        return cls(*frame, centres, is_remote, coder, on_offsets, order, components, by_product)

    @cached_property
    def model(self) -> _core.CellModel:
        scale = float(self.scale[0])
        return _core.CellModel(
            self.mean, scale, self.centres, self.components, self.is_remote, self.by_product
        )

    def no_cells(self) -> _core.Cells:
        count = len(self.centres)
        empty = np.zeros(count, np.uint32), np.zeros(count, np.float32), np.zeros(0, np.uint64)
        return _core.Cells(self.model, *empty)

    def distances_to_cells(self, Q: Array, n_threads: int) -> Array:
        """Return each query's least squared distance or negated product with a centre."""
        if self.by_product:
            Z = Q / lengths_of(Q).clip(1e-300)[:, None]
            return nearest_rows(self.centres, Z, 1, "inner_product", n_threads).distances
        Z = _in_frame(Centring(self.mean, self.scale), Q)
        return nearest_rows(self.centres, Z, 1, "euclidean", n_threads).distances ** 2

    def _code(self, X: Array) -> tuple[Array, Codes, Array, Array]:
        """Return the rows' cells, codes, terms and offsets' lengths."""
        Z = _in_frame(Centring(self.mean, self.scale), X)
        cells, directions, lengths = _offsets(self.centres, Z, 1)
        codes = _encode(self.hasher, directions if self.on_offsets else X, 1)
        codes = pack(unpack(codes, len(self.order)).take(self.order, axis=1))
        rebuilt = signs_of(codes, len(self.order)) @ self.components
        overlaps = np.einsum("ij,ij->i", directions, rebuilt)
        stretches = overlaps / np.einsum("ij,ij->i", rebuilt, rebuilt).clip(1e-30)
        squares = lengths**2
        errors = squares * (1 - stretches * overlaps).clip(0)
        if self.by_product:
            # A row with a large error may have a large product, so it should be measured early.
            biases = -1.5 * np.sqrt(errors / (Z.shape[1] + 3))
        else:
            biases = squares - 2 * _SHARED_ERROR * errors
            # Tables that all cells share measure the query from the origin, not from the centre.
            shifts = np.einsum("ij,ij->i", self.centres[cells], rebuilt)
            biases += 2 * lengths * stretches * shifts * ~self.is_remote[cells]
        # A row's estimate of its distance from itself, with room for float32's rounding.
        reaches = (2 * (1 - _SHARED_ERROR) + _REACH) * errors + 1e-4 * squares + 1e-35
        return cells, codes, np.column_stack([biases, lengths * stretches, reaches]), lengths

    def appended(
        self, cells: _core.Cells, read: Callable[[slice], Array], count: int, n_threads: int
    ) -> _core.Cells:
        """Add at least one row. There are `count`, which `read` gives a slice at a time."""
        chunks = row_slices(count, len(self.mean) + len(self.order), 1 << 20)
        parts = list(parallel_map(lambda rows: self._code(read(rows)), chunks, n_threads))
        numbers, codes, terms, lengths = map(np.concatenate, zip(*parts, strict=True))
        return cells.appended(numbers.astype(np.uint32), codes, terms, lengths, n_threads)
