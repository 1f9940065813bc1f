"""TwoStepLDL on raw tables, text and dense sets, against boosters, trees and linear models."""

import importlib
import json
import os
import subprocess
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import rankdata

import data
import harness
import table_peers
import tree_libraries
from hashldl import TwoStepLDL, datasets, metrics
from hashldl.evaluation.folds import splits

TABLES = ["counties", "adult", "diamonds", "emobank"]
N_FOLDS = 3
CATBOOST_ROUNDS = 1000
EMBEDDED_ROWS = 4500
LIBRARY_ROWS = 16_000
# Their time grows with the square of the labels, or with a tree for each.
MAX_BOOSTED_LABELS = 20


def table(name):
    """Return a raw frame, and its votes."""
    folder = data.public("tables")
    if name == "emobank":
        X = pd.read_csv(folder / "emobank_sentences.csv", index_col="id", keep_default_na=False)
        ratings = pd.read_csv(folder / "emobank_ratings.csv")
        votes = pd.crosstab(ratings["id"], ratings["V"])
        X = X.loc[X.index.intersection(votes.index), ["text"]]
        return X, votes.loc[X.index].to_numpy(float)
    frame = pd.read_csv(next(folder.glob(f"{name}.*")), skipinitialspace=True, na_values="?")
    if name == "counties":
        X = frame[["state"]].join(frame.loc[:, "total_population":"ruralurban_cc"])
        votes = frame.loc[:, "trump16":"otherpres16"]
    else:
        label = {"adult": "income", "diamonds": "cut"}[name]
        X, votes = frame.drop(columns=label), pd.get_dummies(frame[label])
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    return X[has := votes.sum(axis=1) > 0], votes[has].to_numpy(float)


def labelled(name):
    if name in TABLES:
        return table(name)
    X, D = data.ldl(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(X))[:EMBEDDED_ROWS])
    return pd.DataFrame(X[rows].astype(float)).add_prefix("x"), D[rows]


def cross_validate(predict, X, y):
    D, twins = datasets.normalize(y), pd.util.hash_pandas_object(X, index=False).to_numpy()
    return np.mean(
        [
            metrics.kl_divergence(D[test], predict(X.iloc[train], y[train], X.iloc[test]))
            for train, test in splits(len(D), pd.factorize(twins)[0], N_FOLDS, 0)
        ]
    )


def peer_score(peer, name, X, y):
    """Peers are slow, so their scores are kept. Delete the folder to compute them again."""
    path = data.CACHE / "table-peers" / f"{name} {peer}.json"
    if peer in ("CatBoost", "LightGBM") and y.shape[1] > MAX_BOOSTED_LABELS:
        return np.nan
    if not path.exists():
        with warnings.catch_warnings(action="ignore"):
            score = cross_validate(table_peers.PEERS[peer], X, datasets.normalize(y))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(score))
    return json.loads(path.read_text())


def two_step(X, y, queries):
    return TwoStepLDL(random_state=0).fit(X, y).predict(queries)


def accuracy():
    ranks = []

    def rows():
        for name in [*TABLES, *data.ldl_names()]:
            X, y = labelled(name)
            peers = [peer_score(peer, name, X, y) for peer in table_peers.PEERS]
            ours = cross_validate(two_step, X, y)
            ranks.append(rankdata([ours, *peers], nan_policy="omit"))
            gap = ours / np.nanmin(peers) - 1
            met = harness.verdict(gap <= (0 if name in TABLES else 0.01))
            yield name, *(f"{x:.4f}" for x in (ours, *peers)), f"{gap:+.1%}: {met}"
        yield "Mean rank", *(f"{x:.2f}" for x in np.nanmean(ranks, axis=0)), ""

    header = ["Set", "TwoStepLDL", *table_peers.PEERS, "Against the best"]
    harness.print_table(f"KL, {N_FOLDS} folds.", header, rows())


def seconds(function, *arguments):
    start = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start, result


def speed():
    """CatBoost is timed for a short and a longer run, and the line through them is extended."""
    from catboost import CatBoostClassifier

    def default_catboost(pool, n_rounds):
        model = CatBoostClassifier(n_rounds, verbose=0, allow_writing_files=False)
        return model.fit(pool)

    def rows():
        for name in TABLES:
            X, y = table(name)
            D = datasets.normalize(y)
            ours, model = seconds(TwoStepLDL(random_state=0).fit, X, y)
            pool = table_peers.catboost_pool(X, D)
            short, _ = seconds(default_catboost, pool, 5)
            n_rounds = 10 if "text" in X else 45
            longer, _ = seconds(default_catboost, pool, n_rounds)
            theirs = short + (longer - short) * (CATBOOST_ROUNDS - 5) / (n_rounds - 5)
            yield name, f"{ours:.1f}", f"{theirs:.1f}", harness.ratio(theirs / ours, 2)
            if "text" not in X:
                predictions.append((name, X, D, model))

    def prediction_rows():
        for name, X, D, model in predictions:
            peer = CatBoostClassifier(
                200, learning_rate=0.3, one_hot_max_size=255, verbose=0, allow_writing_files=False
            ).fit(table_peers.catboost_pool(X, D))
            contenders = (
                model.predict,
                table_peers.lightgbm_model(X, D),
                lambda rows, peer=peer: peer.predict_proba(table_peers.catboost_pool(rows)),
            )
            for rows in (X[:3000], X[:1]):
                calls = [partial(predict, rows) for predict in contenders]
                times, _ = harness.race(*calls, repeats=10, budget=0.5)
                yield name, len(rows), *(f"{1000 * each:.2f}" for each in times)

    predictions = []
    header = ["Set", "TwoStepLDL, s", "CatBoost, s", "Ratio"]
    harness.print_table("Fitting a whole raw table, with defaults.", header, rows())
    header = ["Set", "Rows", "TwoStepLDL", "LightGBM", "CatBoost, 200 trees"]
    harness.print_table("Predicting from a frame, ms.", header, prediction_rows())


_DENSE_FITS = """
import sys, time
from hashldl import TwoStepLDL, datasets
for path in sys.argv[1:]:
    X, D = datasets.load(path, normalize=True)
    times = []
    for _ in range(1 if len(X) > 5000 else 4):
        start = time.perf_counter()
        TwoStepLDL(random_state=0).fit(X, D)
        times.append(time.perf_counter() - start)
    print(min(times))
"""


def dense():
    """HASHLDL_RELEASE names a folder into which the released package was installed."""
    if "HASHLDL_RELEASE" not in os.environ:
        raise SystemExit("set HASHLDL_RELEASE to a folder from `pip install --target`")
    paths = [next(data.public("ldl").glob(f"{name}.*")) for name in data.ldl_names()]
    now, released = (
        subprocess.check_output([sys.executable, "-c", _DENSE_FITS, *paths], env=os.environ | more)
        for more in ({}, {"PYTHONPATH": os.environ["HASHLDL_RELEASE"]})
    )
    times = zip(paths, map(float, now.split()), map(float, released.split()), strict=True)
    rows = ((p.stem, f"{a:.3f}", f"{b:.3f}", harness.ratio(b / a, 0.5)) for p, a, b in times)
    harness.print_table("Fitting dense sets, s.", ["Set", "Now", "0.1.0", "Ratio"], rows)


def mixed_table(n_rows):
    """Twelve numbers with gaps, five categories, two flags and a date, and ten votes a row."""
    random = np.random.default_rng(0)
    Z = random.standard_normal((n_rows, 12))
    X = pd.DataFrame(np.where(random.random(Z.shape) < 0.03, np.nan, Z)).add_prefix("x")
    logits = np.c_[Z[:, 0] * (Z[:, 1] > 0), np.sin(2 * Z[:, 2]), np.abs(Z[:, 3]), Z[:, 4] / 2]
    for n_levels in (3, 5, 10, 20, 50):
        levels = random.integers(n_levels, size=n_rows)
        X[f"of {n_levels}"] = pd.Categorical.from_codes(levels, [f"v{i}" for i in range(n_levels)])
        logits += 0.3 * random.standard_normal((n_levels, 4))[levels]
    X["first"], X["second"] = Z[:, 5] > Z[:, 6], random.random(n_rows) < 0.1
    X["day"] = np.datetime64("2020-01-01") + random.integers(1500, size=n_rows).astype("m8[D]")
    return X, random.multinomial(10, softmax(logits, axis=1))


def growth():
    def rows():
        for n_rows in (100_000, 1_000_000):
            fit = partial(seconds, TwoStepLDL(random_state=0).fit, *mixed_table(n_rows))
            added, (taken, _) = harness.peak_memory(fit)
            times.append(taken)
            met = harness.verdict(taken <= 12 * times[0] and added < 3.5e9)
            yield (
                f"{n_rows:,}",
                f"{taken:.1f}",
                f"{taken / times[0]:.1f}",
                f"{added / 1e9:.2f}",
                met,
            )

    times, header = [], ["Rows", "Fit, s", "Times the first", "GB added", "Target"]
    harness.print_table("20 mixed columns.", header, rows())


def libraries():
    """Why the trees are grown by the core. A fit grows five such folds of each kind."""

    def rows(learners):
        for name in ("Painting", "counties", "adult", "diamonds"):
            X, y = labelled(name)
            chosen = np.random.default_rng(0).permutation(len(X))[:LIBRARY_ROWS]
            X, D = X.iloc[chosen], datasets.normalize(y)[chosen]
            n_train, cells, times = len(X) * 3 // 4, [], []
            X, queries = table_peers.encoded(X[:n_train], X[n_train:])
            for learn in learners.values():
                start = time.process_time()
                predict = learn(X, D[:n_train], np.arange(n_train) % 5 == 0)
                times.append(time.process_time() - start)
                kl = metrics.kl_divergence(D[n_train:], predict(queries))
                cells.append(f"{times[-1]:.3f} s, {times[-1] / times[0]:.1f}x, KL {kl:.4f}")
            yield name, *cells

    for module in ("lightgbm", "xgboost"):  # So that importing is not timed.
        importlib.import_module(module)
    kinds = {"Boosting": tree_libraries.BOOSTERS, "16 trees": tree_libraries.FORESTS}
    with harness.threads(1):
        for kind, learners in kinds.items():
            title = f"{kind}, on up to {LIBRARY_ROWS:,} rows. CPU time on one thread."
            harness.print_table(title, ["Set", *learners], rows(learners))


if __name__ == "__main__":
    harness.main(__doc__, accuracy, speed, dense, growth, libraries)
