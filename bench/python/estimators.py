"""Every estimator's accuracy and speed, beside extra trees, tuned kernel ridge and PyLDL.

The PyLDL sections need PYLDL_PYTHON to name an interpreter that has python-ldl and tensorflow-cpu.
"""

import os
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import StandardScaler

import data
from harness import main, print_table, race, ratio, threads, verdict
from hashldl import metrics
from hashldl.evaluation import Comparison, compare
from hashldl.evaluation.methods import METHODS, method

LARGE_SET = "vader_minilm"
COLUMNS = ["Chebyshev", "Clark", "Canberra", "KL", "Cosine", "Intersection"]
CHEBYSHEV, KL, INTERSECTION = 0, 3, 5
SIGNS = np.array([1, 1, 1, 1, -1, -1])  # Times these, lower is better in every column.
# Wang & Geng 2019, Table 3, s-BU 3DFE.
PAPER = {
    "dbc-ldl": [0.1003, 0.3131, 0.6411, 0.0553, 0.9441, 0.8825],
    "bc-ldl": [0.1005, 0.3176, 0.6515, 0.0541, 0.9451, 0.8811],
    "bfgs-ldl": [0.1058, 0.3545, 0.7417, 0.0559, 0.9457, 0.8692],
    "iis-ldl": [0.1211, 0.3756, 0.8049, 0.0654, 0.9359, 0.8561],
    "cpnn": [0.1064, 0.3462, 0.7288, 0.0554, 0.9456, 0.8703],
    "ldsvr": [0.1260, 0.3834, 0.8261, 0.0726, 0.9289, 0.8518],
    "aa-knn": [0.1249, 0.3877, 0.8217, 0.0734, 0.9280, 0.8517],
}
PYLDL_CLASSES = {
    "bfgs-ldl": "SA_BFGS",
    "ldsvr": "LDSVR",
    "aa-knn": "AA_KNN",
    "cpnn": "CPNN",
    "iis-ldl": "SA_IIS",
}


def extra_trees(n_jobs=-1):
    return ExtraTreesRegressor(
        100, min_samples_leaf=5, max_features=0.3, random_state=0, n_jobs=n_jobs
    )


class TunedKernelRidge(RegressorMixin, BaseEstimator):
    """Exact Gaussian kernel ridge. Three folds of up to 2,500 rows choose scaling, width and ridge.

    Predictions are floored before they are normalised, which spares their KL any exact zeros.
    """

    def fit(self, X, D):
        self.mean_ = D.mean(axis=0)
        offsets = (D - self.mean_).astype(np.float32)
        sample = np.random.default_rng(0).permutation(len(X))[:2500]

        def search(standardise):
            scaler = StandardScaler(with_std=standardise).fit(X.astype(np.float64))
            rows = self._scaled(scaler, X[sample])
            unit = 0.5 / rows.var(axis=0).sum()
            grid = {"gamma": [unit / 4, unit, unit * 4], "alpha": [0.01, 0.1, 1, 10]}
            searcher = GridSearchCV(
                KernelRidge(kernel="rbf"), grid, scoring="neg_mean_squared_error", cv=3, refit=False
            ).fit(rows, offsets[sample])
            return searcher.best_score_, scaler, searcher.best_params_

        _, self.scaler_, best = max(map(search, (False, True)), key=lambda found: found[0])
        self.ridge_ = KernelRidge(kernel="rbf", **best).fit(self._scaled(self.scaler_, X), offsets)
        return self

    @staticmethod
    def _scaled(scaler, X):
        return scaler.transform(X.astype(np.float64)).astype(np.float32)

    def predict(self, X):
        degrees = self.mean_ + self.ridge_.predict(self._scaled(self.scaler_, X))
        degrees = np.maximum(degrees, 0.02 * self.mean_)
        return degrees / degrees.sum(axis=1, keepdims=True)


def small_sets():
    return [name for name in data.ldl_names() if name != LARGE_SET]


def figures(values):
    return [f"{value:.4f}" for value in values]


def means(result):
    return np.array([result.mean(metric) for metric in metrics.PAPER_METRICS])


@cache
def our_results(name):
    return compare({name: data.ldl(name)}, list(METHODS))


def paper():
    results = our_results("SBU_3DFE").on("SBU_3DFE")
    judged = [CHEBYSHEV, KL, INTERSECTION]

    def rows():
        for name, published in PAPER.items():
            ours, allowed = means(results[name]), 0.1 if name == "bc-ldl" else 0.05
            worst = (SIGNS * (ours / published - 1))[judged].max()
            yield (
                name,
                *figures(ours),
                f"{worst:+.1%}",
                f"{allowed:.0%}: {verdict(worst <= allowed)}",
            )
        ours = means(results["two-step"])
        best = SIGNS * (SIGNS * np.array(list(PAPER.values()))).min(axis=0)
        target = best.copy()
        target[judged] = 0.090, 0.042, 0.892
        yield "best in the paper", *figures(best), "", ""
        yield "target for two-step", *figures(target), "", ""
        yield "two-step", *figures(ours), "", verdict((SIGNS * ours <= SIGNS * target).all())

    print_table(
        "SBU_3DFE, 10 folds, defaults. The gap is the worst of Chebyshev, KL and intersection "
        "against the paper's row; negative is better than the paper.",
        ["Method", *COLUMNS, "Gap", "Target"],
        rows(),
    )


def ranks():
    names, results = data.ldl_names(), []
    peers = {"extra trees": extra_trees(), "kernel ridge": TunedKernelRidge()}
    for name in names:
        theirs = compare({name: data.ldl(name)}, peers).on(name)
        results += [*our_results(name).results, *(theirs[peer] for peer in peers)]
    comparison = Comparison(results)
    overall = comparison.ranks()
    order = sorted(overall, key=lambda label: overall[label].accuracy)
    print_table(
        f"Accuracy rank: the mean over six metrics, by 10 folds. "
        f"two-step is first: {verdict(order[0] == 'two-step')}.",
        ["Method", *names, "Mean"],
        (
            [label, *(f"{comparison.ranks(name)[label].accuracy:.2f}" for name in [*names, None])]
            for label in order
        ),
    )

    def rows():
        for name in names:
            scores = {label: means(result) for label, result in comparison.on(name).items()}
            excess = (SIGNS * (scores["two-step"] / scores["mean"] - 1))[[KL, INTERSECTION]].max()
            shown = ["two-step", *peers, "mean"]
            pairs = (" / ".join(figures(scores[label][[KL, INTERSECTION]])) for label in shown)
            yield name, *pairs, verdict(excess <= 0.01)

    print_table(
        "KL / intersection on the same folds. two-step may be at most 1% worse than the mean.",
        ["Set", "two-step", *peers, "Training mean", "Target"],
        rows(),
    )


def large_accuracy():
    results = compare({LARGE_SET: data.ldl(LARGE_SET)}, ["two-step", "bfgs-ldl"]).on(LARGE_SET)
    lead = SIGNS * (means(results["bfgs-ldl"]) - means(results["two-step"]))
    print_table(
        f"{LARGE_SET}, 10 folds. two-step beats bfgs-ldl in KL and intersection: "
        f"{verdict((lead[[KL, INTERSECTION]] > 0).all())}.",
        ["Method", *COLUMNS],
        ([label, *figures(means(result))] for label, result in results.items()),
    )


def fold_masks(n_rows, count):
    folds = list(KFold(10, shuffle=True, random_state=0).split(np.empty(n_rows)))[:count]
    return np.array([np.isin(np.arange(n_rows), test) for _, test in folds])


def speed():
    def row(name, n_threads):
        X, D = data.ldl(name)
        X, is_test = X.astype(np.float32), fold_masks(len(X), 1)[0]
        train, queries = (X[~is_test], D[~is_test]), X[is_test]
        models = method("two-step", random_state=0, n_jobs=n_threads), extra_trees(n_threads)
        with threads(n_threads):
            fits = race(*(lambda m=m: m.fit(*train) for m in models))[0]
            batches = race(*(lambda m=m: m.predict(queries) for m in models))[0]
            singles = race(*(lambda m=m: m.predict(queries[:1]) for m in models), repeats=10)[0]
        cells = [name, n_threads]
        for (ours, theirs), unit in (fits, 1), (batches, 1e3), (singles, 1e3):
            cells += [f"{ours * unit:.2f} / {theirs * unit:.2f}", ratio(theirs / ours, 2)]
        return cells

    print_table(
        "two-step / 100 extra trees, on the first of 10 folds.",
        ["Set", "Threads", "Fit, s", "Ratio", "Predict, ms", "Ratio", "One row, ms", "Ratio"],
        (row(name, n_threads) for name in data.ldl_names() for n_threads in (1, 2)),
    )


def run_pyldl(label, X, D, tests):
    """Return PyLDL's predictions for the folds in turn, and each fold's seconds, on one thread."""
    if "PYLDL_PYTHON" not in os.environ:
        raise SystemExit("set PYLDL_PYTHON to an interpreter with python-ldl and tensorflow-cpu")
    pools = "OMP", "OPENBLAS", "NUMBA"
    settings = {f"{pool}_NUM_THREADS": "1" for pool in pools} | {"KERAS_BACKEND": "tensorflow"}
    settings |= {f"TF_NUM_{kind}OP_THREADS": "1" for kind in ("INTRA", "INTER")}
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "folds.npz"), Path(folder, "predictions.npz")
        np.savez(source, X=X, D=D, tests=tests)
        runner = Path(__file__).with_name("pyldl_runner.py")
        k = str(method("aa-knn").n_neighbors)
        command = [os.environ["PYLDL_PYTHON"], runner, PYLDL_CLASSES[label], k, source, target]
        done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        with np.load(target) as outcome:
            return outcome["predictions"], outcome["seconds"]


def beside_pyldl(label, name, n_folds):
    X, D = data.ldl(name)
    X, tests = X.astype(np.float64), fold_masks(len(X), n_folds)
    theirs, their_seconds = run_pyldl(label, X, D, tests)
    model, ours, our_seconds = method(label, random_state=0, n_jobs=1), [], []
    with threads(1):
        model.fit(X[:50], D[:50]).predict(X[:50])
        for is_test in tests:
            train, queries = (X[~is_test], D[~is_test]), X[is_test]
            start = time.perf_counter()
            ours.append(model.fit(*train).predict(queries))
            our_seconds.append(time.perf_counter() - start)
    truth = np.vstack([D[is_test] for is_test in tests])
    scores = [np.array([*metrics.evaluate(truth, P).values()]) for P in (np.vstack(ours), theirs)]
    worse = [COLUMNS[i] for i in np.flatnonzero(SIGNS * (scores[0] / scores[1] - 1) > 0.005)]
    seconds = np.median(our_seconds), np.median(their_seconds)
    return [
        label,
        name,
        n_folds,
        *(f"{scores[0][i]:.4f} / {scores[1][i]:.4f}" for i in (KL, INTERSECTION)),
        ", ".join(worse) or "none",
        f"{seconds[0]:.4f} / {seconds[1]:.4f}",
        ratio(seconds[1] / seconds[0], 1 if label == "aa-knn" else 2),
    ]


def print_beside_pyldl(cases):
    print_table(
        "hashldl / PyLDL with defaults (AA-kNN at equal k), one thread, on so many of 10 folds.",
        [
            *("Method", "Set", "Folds", "KL", "Intersection", "Metrics over 0.5% worse"),
            *("Fit and predict, s", "Ratio"),
        ],
        (beside_pyldl(*case) for case in cases),
    )


def pyldl():
    def n_folds(label, name):
        return 10 if label == "aa-knn" or len(data.ldl(name)[0]) < 500 else 3

    labels = "bfgs-ldl", "ldsvr", "aa-knn"
    print_beside_pyldl((it, name, n_folds(it, name)) for it in labels for name in small_sets())


def pyldl_slow():
    print_beside_pyldl((label, "SBU_3DFE", 1) for label in ("cpnn", "iis-ldl"))


if __name__ == "__main__":
    main(__doc__, paper, ranks, large_accuracy, speed, pyldl, pyldl_slow)
