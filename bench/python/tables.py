"""TwoStepLDL on raw tables, text and dense sets, against boosters, trees and linear models."""

import json
import warnings

import numpy as np
import pandas as pd

import data
import table_peers
from hashldl import datasets, metrics
from hashldl.evaluation.folds import splits

TABLES = ["counties", "adult", "diamonds", "emobank"]
N_FOLDS = 3
EMBEDDED_ROWS = 4500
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
