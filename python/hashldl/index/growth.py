"""When an index learns its cells, checks them, and learns them again.

Each happens only after the rows have changed by a fixed share, so the cost per row is bounded.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._rows.nearest import equal_rows
from hashldl._saving.storage import Storable
from hashldl.hashing.base import Hasher
from hashldl.index.calibration import Calibration
from hashldl.index.cell_coder import CellCoder, count_cells, count_training_rows
from hashldl.index.vector_input import as_coded

ROWS_FOR_CELLS = 4096
_UNCODED_ROWS = 48  # Searches measure the newest rows, until there are this many to code at once.
_TRIAL_QUERIES, _TRIAL_RECALL = 400, 0.99
# Cells are checked once this share of the rows is new, and learned again if the rows have grown or
# shrunk, or a search has slowed, by these factors.
_NEW_SHARE, _MAX_GROWTH, _MAX_SLOWING = 1 / 3, 3, 1.8


@dataclass(frozen=True)
class Learning:
    """What an index needs in order to learn. `hasher` is as in `CellCoder.fitted`."""

    metric: str
    hasher: Hasher | Callable[[Array], Hasher]
    random: np.random.Generator
    n_threads: int

    def read(self, contents: _core.Contents, rows: Array) -> Array:
        return as_coded(contents.read_vectors(rows.astype(np.uint32)), self.metric)

    def distinct_sample(self, contents: _core.Contents, count: int) -> tuple[Array, Array]:
        """Return up to `count` shuffled rows that differ, and their places among those present."""
        places = self.random.choice(contents.n_present, min(count, contents.n_present), False)
        X = self.read(contents, contents.present_rows()[places])
        firsts = equal_rows(X).first_rows
        return (X, places) if len(firsts) == len(X) else (X[firsts], places[firsts])

    def calibrate(self, contents: _core.Contents, coder: CellCoder) -> Calibration:
        X, places = self.distinct_sample(contents, 4 * _TRIAL_QUERIES)
        count = min(_TRIAL_QUERIES, contents.n_present // 8 + 1)
        others = np.ones(contents.n_present, bool)
        others[places[:count]] = False
        rows = contents.searchable_where(others)
        strange = float(np.quantile(coder.distances_to_cells(X, self.n_threads), 0.995))
        return Calibration.measured(rows, X[:count], self.metric, strange, self.n_threads)

    def coded(self, contents: _core.Contents, coder: CellCoder) -> _core.Contents:
        """Put every row into a cell."""
        cells = contents.cells or coder.no_cells()
        rows = np.arange(cells.n_rows, contents.n_rows)
        if len(rows):
            cells = coder.appended(
                cells, lambda some: self.read(contents, rows[some]), len(rows), self.n_threads
            )
        return contents.with_cells(cells)


@dataclass(frozen=True)
class LearnedCells(Storable):
    """An index's coder and calibration, with what it needs to tell when they are out of date."""

    coder: CellCoder
    calibration: Calibration
    n_learned_from: int
    first_cost: float  # Of a search just after learning, in rows searched exactly.
    n_unchecked: int = 0  # Rows added since the calibration.

    @classmethod
    def learned(cls, contents: _core.Contents, learning: Learning) -> tuple[_core.Contents, Self]:
        contents, count = contents.vectors_only(), contents.n_present
        n_features = contents.n_features
        X = learning.distinct_sample(contents, count_training_rows(count, n_features))[0]
        by_product = learning.metric == "inner_product"
        coder = CellCoder.fitted(
            X, count_cells(count, n_features), learning.hasher, by_product, learning.n_threads
        )
        contents = learning.coded(contents, coder)
        calibration = learning.calibrate(contents, coder)
        return contents, cls(coder, calibration, count, count * calibration.cost(_TRIAL_RECALL))

    def after_adding(
        self, contents: _core.Contents, n_added: int, learning: Callable[[], Learning]
    ) -> tuple[_core.Contents, Self]:
        count, n_unchecked = contents.n_present, self.n_unchecked + n_added
        is_due = n_unchecked >= _NEW_SHARE * count and count >= ROWS_FOR_CELLS
        if is_due and not 1 / _MAX_GROWTH < count / self.n_learned_from < _MAX_GROWTH:
            return self.learned(contents, learning())
        if is_due or contents.n_rows - contents.cells.n_rows >= _UNCODED_ROWS:
            contents = learning().coded(contents, self.coder)
        if not is_due:
            return contents, replace(self, n_unchecked=n_unchecked)
        calibration = learning().calibrate(contents, self.coder)
        if count * calibration.cost(_TRIAL_RECALL) > _MAX_SLOWING * self.first_cost:
            return self.learned(contents, learning())
        return contents, replace(self, calibration=calibration, n_unchecked=0)
