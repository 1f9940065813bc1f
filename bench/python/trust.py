"""Whether predictions can be trusted: repeats, calibration, votes, wild values and intervals."""

import json
import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict

import data
import harness
from hashldl import evaluation, metrics

SELF_TUNING = ("two-step", "dbc-ldl", "bc-ldl", "bfgs-ldl", "cpnn", "ldsvr")
CALIBRATED = SELF_TUNING[:3]


def fitted(name, *arguments, **keywords):
    return evaluation.method(name, random_state=keywords.pop("seed", 0)).fit(*arguments, **keywords)


def kl(name, X, y, queries, truth, n_seeds=1):
    models = (fitted(name, X, y, seed=seed) for seed in range(n_seeds))
    return np.mean([metrics.kl_divergence(truth, model.predict(queries)) for model in models])


def table(name):
    return pd.read_csv(data.public(f"tables/{name}"), skipinitialspace=True)


def encoded(frame):
    return pd.get_dummies(frame.fillna(frame.median(numeric_only=True))).to_numpy(float)


def shuffled(*arrays):
    order = np.random.default_rng(0).permutation(len(arrays[0]))
    return [each[order] for each in arrays]


def classified(name, target, columns=None):
    frame = table(name)
    return shuffled(encoded(frame[columns or frame.columns.drop(target)]), encoded(frame[[target]]))


def counties():
    frame = table("counties.csv")
    votes = frame.loc[:, "trump16":"otherpres16"].to_numpy(float)
    return (
        encoded(frame.loc[:, "total_population":"ruralurban_cc"]),
        votes,
        frame["state"].to_numpy(),
    )


def known_rates(n_rows, seed=0, bias=(0, 0, 0, 0)):
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, 10))
    logits = X @ np.random.default_rng(1).standard_normal((10, len(bias))) / 3 + bias
    logits[:, 0] += np.sin(2 * X[:, 0]) / 2
    return X, softmax(logits, axis=1)


def voted(P, votes, seed=0):
    return np.random.default_rng(seed).multinomial(votes, P)


def few_values():
    def three_values():
        x = np.random.default_rng(0).integers(3, size=23_000)
        rates = np.array([0.63, 0.47, 0.24])[x]
        return x[:, None].astype(float), voted(np.c_[rates, 1 - rates], 1)

    X, D = three_values()
    jitter = 1e-3 * np.random.default_rng(1).standard_normal(X.shape)
    sets = {
        "One feature of three values": (X, D, 3000),
        "The same, blurred by a thousandth": (X + jitter, D, 3000),
        "Adult's marital status and education": (
            *classified("adult.csv.gz", "income", ["marital_status", "education"]),
            6000,
        ),
    }

    def rows():
        for title, (X, D, n) in sets.items():
            peer = LogisticRegression(max_iter=1000).fit(X[:n], D[:n].argmax(axis=1))
            scores = [kl(name, X[:n], D[:n], X[n:], D[n:]) for name in (*SELF_TUNING, "mean")]
            scores.append(metrics.kl_divergence(D[n:], peer.predict_proba(X[n:])))
            yield title, *np.char.mod("%.4f", scores)

    header = ["Features", *SELF_TUNING, "mean", "Logistic regression"]
    harness.print_table(
        "KL on fresh rows. The aim is within 3% of logistic regression.", header, rows()
    )


def repeats():
    def rows():
        X, D = known_rates(4000)
        sets = {"SBU_3DFE": shuffled(*data.ldl("SBU_3DFE")), "five votes a row": (X, voted(D, 5))}
        for title, (X, y) in sets.items():
            once = np.arange(600)
            ways = {
                "Every row three times": once.repeat(3),
                "A tenth ten times": once.repeat(np.where(once % 10, 1, 10)),
            }
            plain = np.array([kl(name, X[once], y[once], X[600:], y[600:]) for name in SELF_TUNING])
            yield f"600 rows, {title}", *np.char.mod("%.4f", plain)
            ways = {way: (X[rows], y[rows]) for way, rows in ways.items()}
            if y.dtype.kind == "i":
                classes = np.tile(np.arange(y.shape[1]), 600).repeat(y[once].ravel())
                ways["A row a vote"] = X[once].repeat(5, axis=0), classes
            for way, given in ways.items():
                moved = [kl(name, *given, X[600:], y[600:]) for name in SELF_TUNING] / plain - 1
                yield way, *(f"{move:+.1%}" for move in moved)

    harness.print_table(
        "KL on fresh rows, and its change. The aim is under 3%.", ["Rows", *SELF_TUNING], rows()
    )


def calibration():
    X, P = known_rates(32_000, bias=(1, 0.5, 0, -1.2))
    sets = {
        "One-hot, made up": (X, voted(P, 1)),
        "Three votes, made up": (X, voted(P, 3)),
        "Adult": classified("adult.csv.gz", "income"),
        "Diamonds' cut": classified("diamonds.csv.gz", "cut"),
    }

    def rows():
        for title, (X, y) in sets.items():
            truth, cells = y[12_000:32_000] / y[0].sum(), []
            for name in (*CALIBRATED, "mean"):
                P = fitted(name, X[:12_000], y[:12_000]).predict(X[12_000:32_000])
                gap = np.abs(P.mean(axis=0) - truth.mean(axis=0)).max()
                error = metrics.calibration_error(truth, P)
                cells.append(f"{metrics.kl_divergence(truth, P):.3f} / {gap:.3f} / {error:.3f}")
            yield title, *cells

    title = (
        "KL / the largest gap between a label's mean prediction and its share / the calibration "
        "error, for 12,000 training rows and 20,000 fresh ones. The aims are under 0.01 and 0.03."
    )
    harness.print_table(title, ["Labels", *CALIBRATED, "mean"], rows())


def uneven_votes():
    def scores(seed):
        X, P = known_rates(5000, seed)
        votes = np.where(np.arange(2000) % 5, 1, 50)
        y = voted(P[:2000], votes, seed)
        for rows in (votes > 0, votes > 1):
            yield [kl(name, X[:2000][rows], y[rows], X[2000:], P[2000:]) for name in SELF_TUNING]

    means = np.mean([list(scores(seed)) for seed in range(5)], axis=0)
    titles = "All 2,000", "The 400 with 50 votes"
    rows = ((title, *np.char.mod("%.4f", row)) for title, row in zip(titles, means, strict=True))
    title = "KL from the true rates, where 80% of the rows have one vote; mean of five draws"
    harness.print_table(title, ["Rows", *SELF_TUNING], rows)


def wild_values():
    def cases(seed):
        X, P = known_rates(1300, seed)
        random, queries, truth = np.random.default_rng(seed), X[300:], P[300:]
        X, D = X[:300], voted(P[:300], 20, seed) / 20
        yield "300 clean rows", X, D, queries, truth
        yield "One row of 999,999", np.vstack([X[:-1], np.full(10, 999_999)]), D, queries, truth
        yield (
            "2% of cells at -999",
            np.where(random.random(X.shape) < 0.02, -999, X),
            D,
            queries,
            truth,
        )
        yield (
            "Queries with a column at -9,999",
            X,
            D,
            np.where(np.arange(10), queries, -9999),
            truth,
        )
        days = 1.7e9 + 86_400 * np.arange(1300.0)
        yield (
            "Timestamps past the training range",
            np.c_[X, days[:300]],
            D,
            np.c_[queries, days[300:]],
            truth,
        )
        for n_rows in (6, 20):
            yield f"{n_rows} rows", X[:n_rows], D[:n_rows], queries, truth

    names, results = (*SELF_TUNING, "mean"), {}
    for seed in range(10):
        for title, *case in cases(seed):
            results.setdefault(title, []).append([kl(name, *case) for name in names])
    rows = ((title, *np.char.mod("%.3f", np.mean(x, axis=0))) for title, x in results.items())
    harness.print_table("KL from the true rates; mean of ten draws", ["Case", *names], rows)


def intervals():
    def coverage(name, X, y, splits, groups=None):
        hits = []
        for train, test in splits:
            model = fitted(
                name, X[train], y[train], groups=None if groups is None else groups[train]
            )
            (low, high), truth = (
                model.predict_interval(X[test]),
                y[test] / y[test].sum(axis=1)[:, None],
            )
            hits.append((low <= truth) & (truth <= high))
        return f"{np.vstack(hits).mean():.1%}"

    def rows():
        X, votes, states = counties()
        X, votes, states = (each[votes.sum(axis=1) > 0] for each in (X, votes, states))
        sets = {name: data.ldl(name) for name in data.ldl_names()} | {"Counties": (X, votes)}
        for title, (features, y) in sets.items():
            splits = list(KFold(5, shuffle=True, random_state=0).split(y))[
                : 1 if len(y) > 10_000 else 5
            ]
            yield title, *(coverage(name, features, y, splits) for name in SELF_TUNING)
        splits = list(GroupKFold(5, shuffle=True, random_state=0).split(X, groups=states))
        yield (
            "Counties of held-out states",
            *(coverage(name, X, votes, splits, states) for name in SELF_TUNING),
        )

    title = (
        "Degrees inside their 90% intervals, over five folds (one on vader_minilm). "
        "The aim is 88% to 93%, and 85% for new states."
    )
    harness.print_table(title, ["Set", *SELF_TUNING], rows())


def audit():
    X, D = data.ldl("vader_minilm")
    random = np.random.default_rng(0)
    is_wrong = random.random(len(D)) < 0.05
    D[is_wrong] = D[random.integers(len(D), size=is_wrong.sum())]
    model, folds = (
        evaluation.method("two-step", random_state=0),
        KFold(10, shuffle=True, random_state=0),
    )
    seconds, scores = harness.race(
        lambda: evaluation.audit(model, X, D).scores,
        lambda: metrics.kl_divergence(D, cross_val_predict(model, X, D, cv=folds), per_row=True),
        repeats=1,
    )
    rows = (
        (
            title,
            *(f"{f(is_wrong, x):.4f}" for f in (roc_auc_score, average_precision_score)),
            f"{s:.1f}",
        )
        for title, x, s in zip(("audit", "Ten folds"), scores, seconds, strict=True)
    )
    speed = harness.ratio(seconds[1] / seconds[0], 5)
    title = f"vader_minilm with 5% of rows mislabelled. The audit is {speed} as fast."
    harness.print_table(title, ["Method", "Area under ROC", "Average precision", "Seconds"], rows)


def _time_fits():
    """Print each fit's mean time as JSON, for whichever hashldl this process has."""
    sets = {
        "SBU_3DFE": (*data.ldl("SBU_3DFE"), SELF_TUNING),
        "vader_minilm": (*data.ldl("vader_minilm"), ("two-step", "dbc-ldl", "bc-ldl", "bfgs-ldl")),
        "200,000 x 200": (*data.synthetic_ldl(200_000, 200, 8), ("dbc-ldl", "bfgs-ldl")),
    }
    clock, times = (
        time.process_time if os.environ.get("OMP_NUM_THREADS") == "1" else time.perf_counter,
        {},
    )
    for title, (X, D, names) in sets.items():
        for name in names:
            fitted(name, X[:100], D[:100])
            # A seed decides how many views or iterations a fit takes, so small fits try several.
            seeds, start = range(8 if len(X) < 10_000 else 2), clock()
            for seed in seeds:
                fitted(name, X, D, seed=seed)
            times[f"{name}, {title}"] = (clock() - start) / len(seeds)
    print(json.dumps(times))


def fit_speed():
    """Beside the release that is installed in the folder HASHLDL_RELEASE."""
    if "HASHLDL_RELEASE" not in os.environ:
        raise SystemExit(
            "set HASHLDL_RELEASE to a folder made by: pip install --target FOLDER CLONE_OF_0.1.0"
        )

    def times(**environment):
        command = [sys.executable, "-c", "import trust; trust._time_fits()"]
        output = subprocess.check_output(
            command, cwd=os.path.dirname(os.path.abspath(__file__)), env=os.environ | environment
        )
        return json.loads(output)

    now, before = times(), times(PYTHONPATH=os.environ["HASHLDL_RELEASE"])
    rows = (
        (
            key,
            f"{now[key]:.4f}",
            f"{old:.4f}",
            f"{now[key] / old - 1:+.0%}",
            harness.verdict(now[key] <= 1.1 * old),
        )
        for key, old in before.items()
    )
    harness.print_table("Seconds to fit", ["Fit", "Now", "0.1.0", "Change", "At most +10%"], rows)


if __name__ == "__main__":
    harness.main(
        __doc__,
        few_values,
        repeats,
        calibration,
        uneven_votes,
        wild_values,
        intervals,
        audit,
        fit_speed,
    )
