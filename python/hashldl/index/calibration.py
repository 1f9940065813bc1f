"""How hard a search of cells must work to reach a recall.

Each query checks itself (`cpp/search/cell_search.hpp`), with settings that suit the recall on most
data, and the places where the index's own rows have their neighbours. The index then tries them on
those rows, and uses stricter ones if they fall short.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._saving.storage import Storable
from hashldl.index.trial import Effort, Trial

# The shares of missed neighbours whose settings are tried.
_RUNG_RATIO = 2.5
_RUNGS = 0.2 / _RUNG_RATIO ** np.arange(8)
_LEVEL_FALL = 1.15  # Misses that fall by less from one rung to the next are as good as level.
_SAFETY = 0.8  # A few hundred queries should keep the promise too, and not just half the time.
_TOLERANCE = 0.003  # By how much luck may overstate the recall.
# A query gives up at this share of an exact search's cost, unless many usual ones need more.
_BUDGET, _MAX_BUDGET = 0.35, 1.0
_MAX_COST = 0.9  # Where the mean cost is higher, all searches are exact.
# The shares of the misses that each stage may cause. Measuring more rows is the cheaper.
_CELLS_SHARE, _MEASURING_SHARE = 0.6, 0.12
# A margin is learned from at least this many neighbours, and is otherwise the widest of any use.
_FEWEST_MARGINS, _WIDEST_MARGIN = 100, 4
# A trial shows little of rare misses, so each rung is at least this much wider than the last.
_LEAST_WIDENING = 1.15


def _widening(values: Array) -> Array:
    growth = _LEAST_WIDENING ** np.arange(len(values))
    return np.maximum.accumulate(values / growth) * growth


def _between_rungs(values: Array, miss: float) -> float:
    """Past the last rung, values go on widening."""
    step = np.log(_RUNGS[0] / miss) / np.log(_RUNG_RATIO)
    beyond = max(0, step - (len(values) - 1))
    return float(np.interp(step, np.arange(len(values)), values) * _LEAST_WIDENING**beyond)


def _at_worst(missed: Array) -> float:
    """Luck in the choice of rows must not pass for recall."""
    return missed.mean() + max(0, 2 * missed.std() / np.sqrt(len(missed)) - _TOLERANCE)


@dataclass(frozen=True)
class Calibration(Storable):
    """What a trial among `n_rows` showed. Few are farther than `strange` from their nearest centre.

    Every rung has a margin and a usual number of cells. The first have also been tried, and have
    the share of neighbours missed, and the usual and the high cost.
    """

    n_rows: int
    strange: float
    margins: Array
    usual_cells: Array
    misses: Array
    costs: Array
    high_costs: Array

    @classmethod
    def measured(cls, trial: Trial, cells: _core.Cells, n_copies: int, by_product: bool) -> Self:
        reached = 1 - _CELLS_SHARE * _RUNGS
        usual_cells = np.quantile(trial.ranks[..., :n_copies].min(axis=2), reached) + 1.0
        margins = np.full(len(_RUNGS), 0.0 if by_product else _WIDEST_MARGIN)
        if not by_product and len(needed := trial.margins(n_copies)) >= _FEWEST_MARGINS:
            margins = _widening(np.quantile(needed, reached))
        untried = cls(trial.n_rows, trial.strange, margins, usual_cells, *np.empty((3, 0)))

        rungs = []
        for miss in _RUNGS:
            missed, costs = trial.run(cells, untried.nominal(miss, _MAX_BUDGET))
            # New queries tend to lie farther out than stored rows do, and may lack near copies.
            kinds = missed, missed[: len(missed) // 2 + 1], missed[::2], missed[1::2]
            bound = max(_at_worst(kind) for kind in kinds if len(kind))
            rungs.append((bound, costs.mean(), np.quantile(costs, 0.99)))
            if costs.mean() >= _MAX_COST or bound < min(miss, _RUNGS[-2]):
                break
        misses, costs, high_costs = np.transpose(rungs).copy()
        return replace(untried, misses=misses, costs=costs, high_costs=high_costs)

    def nominal(self, miss: float, budget: float) -> Effort:
        """Return the effort with which a search usually misses under this share."""
        miss = min(miss, _RUNGS[0])
        return Effort(
            breadth=1.7 * (_CELLS_SHARE * miss) ** -0.36,
            margin=_between_rungs(self.margins, miss),
            usual_cells=_between_rungs(self.usual_cells, miss),
            n_rows=self.n_rows,
            miss=_MEASURING_SHARE * miss,
            budget=budget,
            strange=self.strange,
        )

    def _stricter(self, miss: float) -> float:
        """Return the nominal miss whose settings gave safely less than this one."""
        miss *= _SAFETY
        rungs = _RUNGS[: len(self.misses)]
        worst = np.maximum.accumulate(self.misses[::-1])[::-1].clip(1e-9)
        if miss < worst[-1]:
            return miss * min(1, rungs[-1] / worst[-1])
        if miss >= worst[0]:
            return miss
        last_short = (worst > miss).sum() - 1
        falls = worst[:-1] / worst[1:]
        # Where the misses fall off a cliff, or in steps, that may lie just before the next rung.
        way = min(1, np.log(worst[last_short] / miss) / np.log(min(falls[last_short], _RUNG_RATIO)))
        if falls[max(0, last_short - 1) : last_short + 2].min() < _LEVEL_FALL:
            way = 1
        return min(miss, rungs[last_short] / _RUNG_RATIO**way)

    def cost(self, recall: float, costs: Array | None = None) -> float:
        """Return a query's cost, as a share of an exact search's."""
        costs, steps = self.costs if costs is None else costs, -np.log(_RUNGS[: len(self.costs)])
        step = -np.log(self._stricter(1 - recall))
        return float(np.interp(step, steps, costs) * np.exp(max(0, step - steps[-1]) / 4))

    @cached_property
    def _known_efforts(self) -> dict[float, Effort | None]:
        """Working one out takes longer than a query does."""
        return {}

    def effort(self, recall: float) -> Effort | None:
        """Return the effort that reaches a recall below 1, or None if exact search is quicker."""
        with suppress(KeyError):
            return self._known_efforts[recall]
        budget = min(_MAX_BUDGET, max(_BUDGET, 1.3 * self.cost(recall, self.high_costs)))
        is_quicker = self.cost(recall) < _MAX_COST
        effort = self.nominal(self._stricter(1 - recall), budget) if is_quicker else None
        self._known_efforts.clear()
        self._known_efforts[recall] = effort
        return effort

    def scanning_effort(self, recall: float) -> Effort:
        """Return the effort for a search that must use the codes."""
        return self.nominal(self._stricter(max(1 - recall, 1e-30)), np.inf)._replace(strange=np.inf)
