"""Running methods on the same folds."""

import time
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

from hashldl._base.progress import track
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_choice, check_distributions, check_finite, check_integer
from hashldl.evaluation.methods import DEFAULT_METHODS, method
from hashldl.evaluation.reports import report
from hashldl.evaluation.results import Result, Results
from hashldl.metrics import METRICS, PAPER_METRICS, evaluate, scorer

_PAPER_NEIGHBOR_COUNTS = [10, 20, 30, 40, 50]
_INNER_FOLDS = 3

Split = tuple[Array, Array]


class Comparison(Results):
    """What `compare` returns: every method's results on the same folds. `str()` gives Markdown."""

    def __str__(self) -> str:
        return report(self, "markdown")


def _splits(n_rows: int, groups: Array | None, n_folds: int, seed: int | None) -> list[Split]:
    from sklearn.model_selection import GroupKFold, KFold

    if groups is not None and len(groups) != n_rows:
        raise ValueError(f"there are {n_rows:,} rows, but {len(groups):,} group values")
    n_units, units = (n_rows, "rows") if groups is None else (len(np.unique(groups)), "groups")
    if n_units < n_folds:
        raise ValueError(f"{n_folds} folds need at least {n_folds} {units}, not {n_units}")
    folds = (KFold if groups is None else GroupKFold)(n_folds, shuffle=True, random_state=seed)
    return list(folds.split(np.empty((n_rows, 0)), groups=groups))


class _Trial:
    """One data set, cut into folds."""

    def __init__(self, data: tuple[MatrixLike, ...], n_folds: int, seed: int | None) -> None:
        X, D, groups = (*data, None) if len(data) == 2 else data
        self._X = (
            X.tocsr() if hasattr(X, "tocsr") else X if hasattr(X, "iloc") else np.asanyarray(X)
        )
        self._D = check_distributions(D, n_rows=self._X.shape[0])
        self._groups = None if groups is None else np.asarray(groups)
        self._seed = seed
        self._splits = _splits(len(self._D), self._groups, n_folds, seed)

    def _with_tuned_k(self, estimator: Any, train: Array) -> Any:
        from sklearn.model_selection import GridSearchCV

        groups = None if self._groups is None else self._groups[train]
        return GridSearchCV(
            estimator,
            {"n_neighbors": _PAPER_NEIGHBOR_COUNTS},
            scoring=scorer("intersection"),
            cv=_splits(len(train), groups, _INNER_FOLDS, self._seed),
            error_score="raise",
        )

    def run(self, estimator: Any, fold: int, metrics: list[str], tune_k: bool) -> list[float]:
        """Return the fold's scores, then the seconds to fit and to predict."""
        from sklearn.base import clone

        train, test = self._splits[fold]
        estimator = clone(estimator)
        if tune_k and "n_neighbors" in estimator.get_params():
            estimator = self._with_tuned_k(estimator, train)
        rows = getattr(self._X, "iloc", self._X)
        X_train, D_train, X_test = rows[train], self._D[train], rows[test]
        start = time.perf_counter()
        try:
            estimator.fit(X_train, D_train)
            fitted = time.perf_counter()
            predictions = estimator.predict(X_test)
        except ValueError:
            # The estimator counted rows within the fold; name the row of the whole set instead.
            if isinstance(self._X, np.ndarray):
                check_finite(self._X)
            raise
        seconds = fitted - start, time.perf_counter() - fitted
        return [*evaluate(self._D[test], predictions, metrics).values(), *seconds]


def compare(
    datasets: Mapping[str, tuple[MatrixLike, ...]],
    methods: Iterable[str] | Mapping[str, Any] = DEFAULT_METHODS,
    *,
    metrics: Iterable[str] = PAPER_METRICS,
    n_folds: int = 10,
    tune_k: bool = False,
    random_state: int | None = 0,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Comparison:
    """Cross-validate each method on each data set.

    Parameters
    ----------
    datasets : mapping
        From a name to ``(X, D)``, or to ``(X, D, groups)``. Rows of one group, such as the images
        of one person, then never stand on both sides of a fold.
    methods : names in `METHODS`, or a mapping from labels to such names or to estimators
        The training mean is always added, as the floor.
    metrics : names in `hashldl.metrics.METRICS`
    n_folds : int
    tune_k : bool
        Choose `n_neighbors` from 10 to 50 as the paper does, by three folds inside each training
        fold, for every method that has that parameter. The time to fit includes the search.
    random_state, n_jobs
        For the methods given by name. `random_state` also shuffles the folds.
    verbose : bool
        Show progress on standard error.

    Examples
    --------
    >>> from hashldl import datasets
    >>> comparison = compare({"digits": datasets.load("digits")}, ["aa-knn"], n_folds=3)
    >>> comparison.best("digits", "intersection")
    'aa-knn'
    """
    names = list(dict.fromkeys(check_choice("metric", name, METRICS) for name in metrics))
    n_folds = check_integer("n_folds", n_folds, 2)
    if not datasets or not names:
        raise ValueError("a comparison needs at least one data set and one metric")
    chosen = dict(methods) if isinstance(methods, Mapping) else {name: name for name in methods}
    chosen.setdefault("mean", "mean")
    estimators = {
        label: method(it, random_state=random_state, n_jobs=n_jobs) if isinstance(it, str) else it
        for label, it in chosen.items()
    }
    trials = {name: _Trial(data, n_folds, random_state) for name, data in datasets.items()}

    folds: dict[tuple[str, str], list[list[float]]] = {}
    steps = list(product(trials, range(n_folds), estimators))
    for dataset, fold, label in track(steps, "Cross-validating", verbose):
        outcome = trials[dataset].run(estimators[label], fold, names, tune_k)
        folds.setdefault((dataset, label), []).append(outcome)

    results = []
    for (dataset, label), outcomes in folds.items():
        *scores, fit, predict = np.transpose(outcomes)
        results.append(Result(dataset, label, dict(zip(names, scores, strict=True)), fit, predict))
    return Comparison(results)
