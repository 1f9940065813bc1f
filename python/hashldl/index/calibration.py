"""How hard a search of cells must work to reach a recall.

Each query checks itself (`cpp/search/cell_search.hpp`), with settings that suit the recall on most
data. An index also tries them on some of its own rows, and uses stricter ones if they fall short.
"""

from typing import Self

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._saving.storage import Storable

Effort = tuple[float, float, float, float]  # As CellEffort in the core.

# The shares of missed neighbours whose settings are tried.
_RUNG_RATIO = 2.5
_RUNGS = 0.2 / _RUNG_RATIO ** np.arange(8)
_K = 10
# A new query may lack the near copies that a stored row has, so a trial leaves out those of a
# row's first neighbours that are this much nearer than the next.
_TWINS, _TWIN_RATIO = 50, 0.8
_TOLERANCE = 0.003  # By how much luck may overstate the recall.
# A query gives up at this share of an exact search's cost, unless many usual ones need more.
_BUDGET, _MAX_BUDGET = 0.35, 1.0
_MAX_COST = 0.9  # Where the mean cost is higher, all searches are exact.


def settings(miss: float) -> tuple[float, float]:
    """Return the breadth and allowed miss with which a search usually misses under this share."""
    miss = min(miss, _RUNGS[0])
    return 1.7 * (0.6 * miss) ** -0.36, 1.2 * miss


def _at_worst(missed: Array) -> float:
    """Luck in the choice of rows must not pass for recall."""
    return missed.mean() + max(0, 2 * missed.std() / np.sqrt(len(missed)) - _TOLERANCE)


class Trial:
    """Some rows of an index as `queries`, with their true `neighbours` among the other rows.

    Those that lie farthest from their centres come first.
    """

    def __init__(
        self,
        contents: _core.Contents,
        rows: Array,
        queries: Array,
        metric: str,
        strange: float,
        n_threads: int,
    ) -> None:
        self.queries, self.strange = queries, strange
        self._metric, self._n_threads = metric, n_threads
        # Without their ids, rows are known by their numbers.
        _, self._contents, present = _core.numbered(contents.searchable())
        self._others = np.zeros(contents.n_rows, bool)
        self._others[present] = True
        self._others[rows] = False
        others = self._contents.searchable_where(self._others)
        found = _core.nearest_vectors(others, queries, metric, _TWINS + _K, n_threads)
        distances, rows, _ = found
        if metric != "inner_product":
            ratio = _TWIN_RATIO ** (2 if metric == "cosine" else 1)
            twins = rows[distances < ratio * distances[:, -_K, None]]
            self._others[twins[: len(others) // 4]] = False
            self._others[rows[:, -_K:]] = True
        nearest = np.argsort(~self._others[rows], axis=1, kind="stable")[:, :_K]
        self.neighbours = np.take_along_axis(rows, nearest, axis=1)
        self._limits = np.take_along_axis(distances, nearest[:, -1:], axis=1)

    def run(self, cells: _core.Cells, miss: float) -> tuple[Array, Array]:
        """Return each query's share of missed neighbours and its cost, at this nominal miss."""
        others = self._contents.with_cells(cells).searchable_where(self._others)
        effort = *settings(miss), _MAX_BUDGET, self.strange
        found, _, costs = _core.nearest_in_cells(
            others, self.queries, self._metric, _K, effort, None, self._n_threads
        )
        return (found > self._limits).mean(axis=1), costs


class Calibration(Storable):
    """For the first rungs: the share of neighbours missed, and the usual and the high cost.

    Few rows are farther than `strange` from their nearest centre.
    """

    def __init__(self, misses: Array, costs: Array, high_costs: Array, strange: float) -> None:
        self.strange = strange
        self.misses, self.costs, self.high_costs = misses, costs, high_costs
        self._last: tuple[float, Effort | None] = 0, None

    @classmethod
    def measured(cls, trial: Trial, cells: _core.Cells) -> Self:
        rungs = []
        for miss in _RUNGS:
            missed, costs = trial.run(cells, miss)
            # New queries tend to lie farther out than stored rows do, and to be harder.
            bound = max(_at_worst(missed), _at_worst(missed[: len(missed) // 2 + 1]))
            rungs.append((bound, costs.mean(), np.quantile(costs, 0.99)))
            if costs.mean() >= _MAX_COST or bound < min(miss, _RUNGS[-2]):
                break
        misses, costs, high_costs = np.transpose(rungs).copy()
        return cls(misses, costs, high_costs, trial.strange)

    def _stricter(self, miss: float) -> float:
        """Return the nominal miss whose settings gave at most this one."""
        rungs = _RUNGS[: len(self.misses)]
        worst = np.maximum.accumulate(self.misses[::-1])[::-1].clip(1e-9)
        if miss < worst[-1]:
            return miss * min(1, rungs[-1] / worst[-1])
        if miss >= worst[0]:
            return miss
        last_short = (worst > miss).sum() - 1
        # Where the misses fall off a cliff, it may lie just before the next rung.
        fall = min(worst[last_short] / worst[last_short + 1], _RUNG_RATIO)
        way = min(1, np.log(worst[last_short] / miss) / np.log(fall))
        return min(miss, rungs[last_short] / _RUNG_RATIO**way)

    def cost(self, recall: float, costs: Array | None = None) -> float:
        """Return a query's cost, as a share of an exact search's."""
        costs, steps = self.costs if costs is None else costs, -np.log(_RUNGS[: len(self.costs)])
        step = -np.log(self._stricter(1 - recall))
        return float(np.interp(step, steps, costs) * np.exp(max(0, step - steps[-1]) / 4))

    def effort(self, recall: float) -> Effort | None:
        """Return the effort that reaches a recall below 1, or None if exact search is quicker."""
        known = self._last
        if known[0] != recall:  # Working it out takes longer than a query does.
            budget = min(_MAX_BUDGET, max(_BUDGET, 1.3 * self.cost(recall, self.high_costs)))
            effort = *settings(self._stricter(1 - recall)), budget, self.strange
            known = self._last = recall, effort if self.cost(recall) < _MAX_COST else None
        return known[1]

    def scanning_effort(self, recall: float) -> Effort:
        """Return the effort for a search that must use the codes."""
        return *settings(self._stricter(max(1 - recall, 1e-30))), np.inf, np.inf
