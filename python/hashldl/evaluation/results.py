"""The outcome of a comparison, with ranks and significance tests."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hashldl._base.types import Array
from hashldl.metrics import METRICS


@dataclass(frozen=True)
class Result:
    """One method on one data set. Each array has a value for each fold."""

    dataset: str
    method: str
    scores: dict[str, Array]
    fit_seconds: Array
    predict_seconds: Array

    def mean(self, metric: str) -> float:
        return float(self.scores[metric].mean())

    def deviation(self, metric: str) -> float:
        """The sample standard deviation across folds."""
        return float(self.scores[metric].std(ddof=1))

    @property
    def seconds(self) -> float:
        """The mean time to fit and predict one fold."""
        return float(self.fit_seconds.mean() + self.predict_seconds.mean())


class Ranks(NamedTuple):
    """The paper's ranks: the mean over the metrics, the rank by time, and the mean of those two."""

    accuracy: float
    time: float
    average: float


def _loss(result: Result, metric: str) -> float:
    return -result.mean(metric) if METRICS[metric].greater_is_better else result.mean(metric)


@dataclass(frozen=True)
class Results:
    """Every method's results on every data set, on the same folds."""

    results: list[Result]
    # For each data set, what was done about its repeated rows, and those without votes.
    notes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def datasets(self) -> list[str]:
        return list(dict.fromkeys(result.dataset for result in self.results))

    @property
    def metrics(self) -> list[str]:
        return list(self.results[0].scores)

    def on(self, dataset: str) -> dict[str, Result]:
        """Return one data set's results by method."""
        if dataset not in self.datasets:
            raise ValueError(f"no data set {dataset!r}; there are: {', '.join(self.datasets)}")
        return {result.method: result for result in self.results if result.dataset == dataset}

    def best(self, dataset: str, metric: str) -> str:
        return min(self.on(dataset).values(), key=lambda result: _loss(result, metric)).method

    def ranks(self, dataset: str | None = None) -> dict[str, Ranks]:
        """Return each method's ranks on one data set, or their means over all. 1 is best."""
        from scipy.stats import rankdata

        if dataset is None:
            each = [self.ranks(name) for name in self.datasets]
            return {m: Ranks(*np.mean([r[m] for r in each], axis=0).tolist()) for m in each[0]}
        results = self.on(dataset)
        losses = [[*(_loss(r, m) for m in self.metrics), r.seconds] for r in results.values()]
        ranks = rankdata(losses, axis=0)
        accuracy, time = ranks[:, :-1].mean(axis=1).tolist(), ranks[:, -1].tolist()
        return {
            m: Ranks(a, t, (a + t) / 2) for m, a, t in zip(results, accuracy, time, strict=True)
        }

    def p_value(self, dataset: str, first: str, second: str, metric: str) -> float:
        """Return the two-sided p-value that two methods score alike.

        This is a paired t-test over the folds, with Nadeau and Bengio's correction: folds share
        training rows, so the plain test finds differences that are not there.
        """
        from scipy.special import stdtr

        results = self.on(dataset)
        differences = results[first].scores[metric] - results[second].scores[metric]
        n = len(differences)
        error = np.sqrt(differences.var(ddof=1) * (1 / n + 1 / (n - 1)))
        if error == 0:
            return float(not differences.any())
        return float(2 * stdtr(n - 1, -abs(differences.mean()) / error))
