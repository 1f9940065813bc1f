"""Running methods on the same folds."""

import time
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import numpy as np

import hashldl
from hashldl._base.progress import track
from hashldl._base.types import MatrixLike
from hashldl._base.validation import check_choice, check_integer
from hashldl._rows.training_set import weights_at
from hashldl.evaluation.folds import LabelledRows, Split
from hashldl.evaluation.methods import DEFAULT_METHODS, method
from hashldl.evaluation.reports import report
from hashldl.evaluation.results import Result, Results
from hashldl.metrics import METRICS, PAPER_METRICS, evaluate, scorer

_PAPER_NEIGHBOR_COUNTS = [10, 20, 30, 40, 50]
_INNER_FOLDS = 3


class Comparison(Results):
    """What `compare` returns: every method's results on the same folds. `str()` gives Markdown."""

    def __str__(self) -> str:
        return report(self, "markdown")


def _with_tuned_k(estimator: Any, folds: list[Split]) -> Any:
    from sklearn.model_selection import GridSearchCV

    grid = {"n_neighbors": _PAPER_NEIGHBOR_COUNTS}
    return GridSearchCV(
        estimator, grid, scoring=scorer("intersection"), cv=folds, error_score="raise"
    )


def _run(
    estimator: Any, data: LabelledRows, split: Split, metrics: list[str], inner: list[Split] | None
) -> list[float]:
    """Return the fold's scores, then the seconds to fit and to predict."""
    from sklearn.base import clone

    train, test = split
    y, keywords = data.fit_arguments(estimator, train)
    estimator = clone(estimator)
    if inner and "n_neighbors" in estimator.get_params():
        keywords.pop("groups", None)  # A search would take them for its own folds.
        estimator = _with_tuned_k(estimator, inner)
    X_train, X_test = data.features(train), data.features(test)
    if isinstance(estimator, hashldl.TrainingMeanLDL):  # The floor must not refuse a raw table.
        X_train, X_test = np.zeros((len(train), 1)), np.zeros((len(test), 1))
    start = time.perf_counter()
    try:
        estimator.fit(X_train, y, **keywords)
        fitted = time.perf_counter()
        predictions = estimator.predict(X_test)
    except ValueError:
        data.name_faulty_row()
        raise
    seconds = fitted - start, time.perf_counter() - fitted
    truth, weights = data.labels.distributions[test], weights_at(data.weights, test)
    return [*evaluate(truth, predictions, metrics, sample_weight=weights).values(), *seconds]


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
        From a name to ``(X, y)``, ``(X, y, groups)`` or ``(X, y, groups, sample_weight)``, as for
        `fit`. X may be a raw table for pipelines to encode. Rows of one group, such as the images
        of one person, never stand on both sides of a fold. Nor do rows with equal features, unless
        the features have so few values that new rows will repeat old ones. `notes` says which.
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
    sets = {name: LabelledRows(*data) for name, data in datasets.items()}
    splits = {name: data.splits(n_folds, random_state) for name, data in sets.items()}

    folds: dict[tuple[str, str], list[list[float]]] = {}
    steps = list(product(sets, range(n_folds), estimators))
    for dataset, fold, label in track(steps, "Cross-validating", verbose):
        data, split = sets[dataset], splits[dataset][fold]
        inner = data.splits(_INNER_FOLDS, random_state, among=split[0]) if tune_k else None
        outcome = _run(estimators[label], data, split, names, inner)
        folds.setdefault((dataset, label), []).append(outcome)

    results = []
    for (dataset, label), outcomes in folds.items():
        *scores, fit, predict = np.transpose(outcomes)
        results.append(Result(dataset, label, dict(zip(names, scores, strict=True)), fit, predict))
    return Comparison(results, {name: data.notes for name, data in sets.items()})
