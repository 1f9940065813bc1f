"""Learning an index's cells and codes from its own rows, and choosing how many of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hashldl import _core
from hashldl._base.threads import one_blas_thread
from hashldl._base.types import Array
from hashldl._linalg.centring import Centring
from hashldl._rows.nearest import equal_rows, lengths_of
from hashldl.hashing.codebook import least_squares
from hashldl.index.blurring import blurred
from hashldl.index.calibration import Calibration, Trial
from hashldl.index.cell_coder import CellCoder
from hashldl.index.clustering import TRAINING_ROWS_PER_CELL, Clustering, count_cells
from hashldl.index.vector_input import coded_rows

if TYPE_CHECKING:
    from hashldl.hashing.base import Hasher

_CODED_ROWS, _TRIAL_QUERIES = 16_384, 600
# Longer codes leave fewer rows to measure, but take longer to scan and far longer to make.
_LEFT_VARIANCE, _ROWS_FOR_AXES = 0.08, 2048
_BITS, _BITS_FOR_MANY, _MANY_ROWS = (64, 256), (64, 384), 200_000
# Second cells double the codes' memory and the time to make them. They must save this share of the
# rows that a query scans to reach `_REACHED` of its neighbours, and this many rows.
_REACHED, _LEAST_SAVED_SHARE, _LEAST_SAVED_ROWS = 0.98, 0.3, 10_000


def _count_bits(directions: Array, n_rows: int) -> int:
    """Return the length at which ideal codes would leave a set share of these rows' variance.

    Each principal axis takes bits until its error is down to one level that all share.
    """
    few = directions[:_ROWS_FOR_AXES]
    products = few.T @ few if few.shape[1] < len(few) else few @ few.T
    variances = np.linalg.eigvalsh(products).clip(1e-30)
    levels = variances.sum() * np.geomspace(_LEFT_VARIANCE / len(variances), 1, 200)[:, None]
    is_enough = np.minimum(variances, levels).sum(axis=1) <= _LEFT_VARIANCE * variances.sum()
    level = levels[max(0, is_enough.sum() - 1)]
    n_bits = np.log2(variances / level).clip(0).sum() / 2
    return int(
        np.clip(32 * np.ceil(n_bits / 32), *(_BITS if n_rows < _MANY_ROWS else _BITS_FOR_MANY))
    )


def _in_even_runs(components: Array) -> Array:
    """The heaviest run of bits sets the tables' rounding, so heavy bits are dealt out evenly."""
    by_weight = np.argsort(-lengths_of(components), kind="stable")
    n_runs = -(-len(components) // _core.PAIR_BITS)
    order = np.concatenate([by_weight[run::n_runs] for run in range(n_runs)])
    return components[order].astype(np.float32)


@dataclass(frozen=True)
class Learning:
    """What an index needs in order to learn.

    `hasher` is fitted, or a function that fits one to some rows, given a length that suits them.
    """

    metric: str
    hasher: "Hasher | Callable[[Array, int], Hasher]"
    random: np.random.Generator
    n_threads: int

    def _distinct_sample(self, contents: _core.Contents, count: int) -> tuple[Array, Array]:
        """Return up to `count` shuffled rows that differ, and their numbers."""
        places = self.random.choice(contents.n_present, min(count, contents.n_present), False)
        rows = contents.present_rows()[places]
        X = coded_rows(contents, rows, self.metric)
        firsts = equal_rows(X).first_rows
        return (X, rows) if len(firsts) == len(X) else (X[firsts], rows[firsts])

    def _trial(self, contents: _core.Contents, clustering: Clustering) -> Trial:
        X, rows = self._distinct_sample(contents, 3 * _TRIAL_QUERIES)
        count = min(_TRIAL_QUERIES, contents.n_present // 8 + 1)
        gaps = clustering.nearest_cells(X, 1, self.metric == "inner_product", self.n_threads)[0]
        strange = float(np.quantile(gaps, 0.995))
        chosen = np.argsort(-gaps[:count, 0], kind="stable")
        return Trial(contents, rows[chosen], X[chosen], self.metric, strange, self.n_threads)

    def _components(self, X: Array, clustering: Clustering, n_rows: int) -> Array:
        directions = blurred(clustering.directions(X, self.n_threads))
        if callable(self.hasher):
            hasher, coded = self.hasher(directions, _count_bits(directions, n_rows)), directions
        else:
            hasher, coded = self.hasher, X
        if coded is directions and hasattr(hasher, "codebook_"):
            return hasher.codebook_.components / hasher.codebook_.scale
        codes = hasher.encode_checked(coded, self.n_threads)
        with one_blas_thread():
            return least_squares(codes, hasher.n_bits, directions, self.n_threads)[:-1]

    def _count_copies(
        self, contents: _core.Contents, X: Array, clustering: Clustering, trial: Trial
    ) -> int:
        """Decide whether each row should also lie in a second cell."""
        n_cells, n_rows = len(clustering.centres), contents.n_present
        if n_cells < 2 or n_rows < 4 * _LEAST_SAVED_ROWS:
            return 1
        by_product = self.metric == "inner_product"
        order = clustering.nearest_cells(trial.queries, n_cells, by_product, self.n_threads)[1]
        neighbours = coded_rows(contents, trial.neighbours.ravel(), self.metric)
        cells = clustering.place(neighbours, 2, self.n_threads)[0].reshape(len(order), -1, 2)
        ranks = np.take_along_axis(order.argsort(axis=1)[:, :, None], cells, axis=1)
        usual_cells = clustering.place(X, 2, self.n_threads)[0]

        def rows_scanned(n_copies: int) -> float:
            sizes = np.bincount(usual_cells[:, :n_copies].ravel(), minlength=n_cells)
            count = int(np.quantile(ranks[..., :n_copies].min(axis=2), _REACHED)) + 1
            return sizes[order[:, :count]].sum(axis=1).mean() * n_rows / len(X)

        one, two = rows_scanned(1), rows_scanned(2)
        return 2 if one - two > max(_LEAST_SAVED_SHARE * one, _LEAST_SAVED_ROWS) else 1

    def learn(self, contents: _core.Contents) -> tuple[_core.Contents, CellCoder, Calibration]:
        """Return the rows in new cells."""
        contents = contents.vectors_only()
        n_cells = count_cells(contents.n_present)
        X = self._distinct_sample(contents, max(_CODED_ROWS, TRAINING_ROWS_PER_CELL * n_cells))[0]
        clustering = Clustering.fitted(X, n_cells, self.n_threads)
        X = X[-_CODED_ROWS:].copy()
        trial = self._trial(contents, clustering)
        coder = CellCoder(
            *clustering.frame,
            clustering.centres,
            clustering.stretches,
            _in_even_runs(self._components(X, clustering, contents.n_present)),
            by_product=self.metric == "inner_product",
            n_copies=self._count_copies(contents, X, clustering, trial),
        )
        contents = self.coded(contents, coder)
        return contents, coder, Calibration.measured(trial, contents.cells)

    def coded(self, contents: _core.Contents, coder: CellCoder) -> _core.Contents:
        return coder.coded(contents, self.metric, self.n_threads)

    def calibrate(self, contents: _core.Contents, coder: CellCoder) -> Calibration:
        frame = Centring(coder.mean, coder.scale)
        trial = self._trial(contents, Clustering(frame, coder.centres, coder.stretches))
        return Calibration.measured(trial, contents.cells)
