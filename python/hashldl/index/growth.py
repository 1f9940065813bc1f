"""When an index learns its cells, checks them, and learns them again.

Each happens only after the rows have changed by a fixed share, so the cost per row is bounded.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

from hashldl import _core
from hashldl._saving.storage import Storable
from hashldl.index.calibration import Calibration
from hashldl.index.cell_coder import CellCoder
from hashldl.index.cell_learning import Learning

ROWS_FOR_CELLS = 4096
_UNCODED_ROWS = 48  # Searches measure the newest rows, until there are this many to code at once.
_TRIAL_RECALL = 0.99
# Cells are checked once this share of the rows is new, and learned again if the rows have grown or
# shrunk, or a search has slowed, by these factors.
_NEW_SHARE, _MAX_GROWTH, _MAX_SLOWING = 1 / 3, 3, 1.8
# Beside an exact search, which bounds how slow it can get, this much is a sign of drift.
_MAX_FALLING_BEHIND = 1.4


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
        contents, coder, calibration = learning.learn(contents)
        count = contents.n_present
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
        slowing = count * calibration.cost(_TRIAL_RECALL) / self.first_cost
        if slowing > min(_MAX_SLOWING, _MAX_FALLING_BEHIND * max(1, count / self.n_learned_from)):
            return self.learned(contents, learning())
        return contents, replace(self, calibration=calibration, n_unchecked=0)
