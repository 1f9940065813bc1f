"""Learning an index's cells and codes from its own rows, and choosing how many of each."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hashldl import _core
from hashldl._base.types import Array
from hashldl._rows.nearest import equal_rows
from hashldl.index.blurring import blurred
from hashldl.index.calibration import Calibration
from hashldl.index.cell_coder import CellCoder
from hashldl.index.clustering import Clustering
from hashldl.index.components import in_even_runs
from hashldl.index.k_means import Plan, learn_centres
from hashldl.index.trial import Trial
from hashldl.index.vector_input import coded_rows

_CODED_ROWS, _TRIAL_QUERIES = 16_384, 600
_FAMILIAR = 0.995  # The share of the rows whose distance from their centres is not strange.
# Second cells double the codes' memory and the time to make them. They must save this share of the
# rows that a query scans to reach `_REACHED` of its neighbours, and this many rows.
_REACHED, _LEAST_SAVED_SHARE, _LEAST_SAVED_ROWS = 0.98, 0.3, 10_000
_ROWS_PER_VISIT = 200  # Turning to a cell takes as long as scanning these.


@dataclass(frozen=True)
class Learning:
    """What an index needs in order to learn.

    `components` takes some rows' offsets from their centres, at length 1, then the rows
    themselves, and the number of all the rows.
    """

    metric: str
    components: Callable[[Array, Array, int], Array]
    random: np.random.Generator
    n_threads: int

    def _distinct_sample(
        self, contents: _core.Contents, among: Array, count: int
    ) -> tuple[Array, Array]:
        """Return up to `count` shuffled rows that differ, and their numbers."""
        rows = among[self.random.choice(len(among), min(count, len(among)), False)]
        X = coded_rows(contents, rows, self.metric)
        firsts = equal_rows(X).first_rows
        return (X, rows) if len(firsts) == len(X) else (X[firsts], rows[firsts])

    def _for_trial(self, contents: _core.Contents) -> tuple[Array, Array]:
        """Return rows to measure from their centres, and the numbers of those to search for."""
        X, rows = self._distinct_sample(contents, contents.present_rows(), 3 * _TRIAL_QUERIES)
        return X, rows[: min(_TRIAL_QUERIES, contents.n_present // 8 + 1)]

    def _trial(
        self, contents: _core.Contents, clustering: Clustering, X: Array, rows: Array
    ) -> Trial:
        if self.metric == "inner_product":
            gaps = clustering.nearest_cells(X, 1, True, self.n_threads)[0][:, 0]
            strange = float(np.quantile(gaps, _FAMILIAR))
        else:
            gaps = clustering.place(X, 1, self.n_threads)[1]
            # A margin grows with the distance of a query's neighbours, and so covers more.
            usual, far = np.quantile(gaps.astype(float), [0.5, _FAMILIAR])
            strange = float(far + (far - usual) / 4)
        chosen = np.argsort(-gaps[: len(rows)], kind="stable")
        queries = rows[chosen], X[chosen]
        return Trial(contents, *queries, clustering, self.metric, strange, self.n_threads)

    def _count_copies(
        self, contents: _core.Contents, X: Array, clustering: Clustering, trial: Trial
    ) -> int:
        """Decide whether each row should also lie in a second cell."""
        n_cells, n_rows = len(clustering.centres), contents.n_present
        if n_cells < 2 or n_rows < 4 * _LEAST_SAVED_ROWS:
            return 1
        usual_cells = clustering.place(X, 2, self.n_threads)[0]

        def rows_scanned(n_copies: int) -> float:
            sizes = np.bincount(usual_cells[:, :n_copies].ravel(), minlength=n_cells)
            count = int(np.quantile(trial.ranks[..., :n_copies].min(axis=2), _REACHED)) + 1
            scanned = sizes[trial.order[:, :count]].sum(axis=1).mean() * n_rows / len(X)
            return scanned + _ROWS_PER_VISIT * count

        one, two = rows_scanned(1), rows_scanned(2)
        return 2 if one - two > max(_LEAST_SAVED_SHARE * one, _LEAST_SAVED_ROWS) else 1

    def learn(self, contents: _core.Contents) -> tuple[_core.Contents, CellCoder, Calibration]:
        """Return the rows in new cells."""
        contents = contents.vectors_only()
        plan = Plan.for_rows(
            contents.n_present, contents.n_features, self.metric == "inner_product"
        )
        # A centre leans toward the rows that it was learned from, as it will not toward a query.
        measured, tried = self._for_trial(contents)
        others = np.setdiff1d(contents.present_rows(), tried, assume_unique=True)
        X = self._distinct_sample(contents, others, max(_CODED_ROWS, plan.n_training_rows))[0]
        clustering = learn_centres(X, plan, self.n_threads)
        X = X[-_CODED_ROWS:].copy()
        trial = self._trial(contents, clustering, measured, tried)
        directions = blurred(clustering.directions(X, self.n_threads))
        coder = CellCoder(
            *clustering.frame,
            clustering.centres,
            clustering.stretches,
            clustering.districts,
            in_even_runs(self.components(directions, X, contents.n_present)),
            by_product=self.metric == "inner_product",
            n_copies=self._count_copies(contents, X, clustering, trial),
        )
        contents = self.coded(contents, coder)
        return (
            contents,
            coder,
            Calibration.measured(trial, contents.cells, coder.n_copies, coder.by_product),
        )

    def coded(self, contents: _core.Contents, coder: CellCoder) -> _core.Contents:
        return coder.coded(contents, self.metric, self.n_threads)

    def calibrate(self, contents: _core.Contents, coder: CellCoder) -> Calibration:
        trial = self._trial(contents, coder.clustering, *self._for_trial(contents))
        return Calibration.measured(trial, contents.cells, coder.n_copies, coder.by_product)
