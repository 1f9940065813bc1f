"""Writes a small file of each kind in the current format version, and what each one answers.

It never replaces a file: those of a released version stand for the ones that users have saved.
When an unreleased version changes, delete its folder and run this again.
"""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

import hashldl
from hashldl import codes
from hashldl._saving import container
from hashldl.index import k_means

X = np.round(np.random.RandomState(0).standard_normal((60, 6)) * 64) / 64
D = np.exp(X[:, :3]) / np.exp(X[:, :3]).sum(axis=1, keepdims=True)
WIDE = np.tile(X, 200)
COLUMNS = list("abcdef")
TEXT_IDS = ["007", "1e3", "=1+1", "", "é 漢字", *(f"item-{i}" for i in range(55))]
TABLE = pd.DataFrame(
    {
        "size": np.where(np.arange(500) % 50, np.sin(np.arange(500)), np.nan),
        "town": [f"town {i % 3}" for i in range(500)],
        "day": np.datetime64("2020-01-01") + np.arange(500).astype("m8[D]"),
        "note": [f"no {i % 7} or {i % 11} x" for i in range(500)],
    }
)


def _as_numbers(*results):
    """Join distances and ids. A text id stands as its place in TEXT_IDS."""
    place = np.vectorize(TEXT_IDS.index)
    return np.hstack([place(each) if each.dtype == object else each for each in results])


def answer(saved):
    """Return what a loaded object says about some fixed rows."""
    if isinstance(saved, hashldl.HammingIndex):
        return _as_numbers(*saved.search(codes.pack(X[:5]), 4))
    if isinstance(saved, hashldl.VectorIndex):
        return _as_numbers(*saved.search(X[:5], 4), *saved.search(X[:5], 4, rerank=0))
    if hasattr(saved, "encoder_"):
        return saved.predict(TABLE[:5])
    rows = (X if saved.n_features_in_ == X.shape[1] else WIDE)[:5] + 0.01
    if hasattr(saved, "feature_names_in_"):
        rows = pd.DataFrame(rows, columns=COLUMNS)
    if isinstance(saved, hashldl.NeighborsTransformer):
        return saved.transform(rows).toarray()
    return saved.predict(rows) if hasattr(saved, "predict") else saved.project(rows)


def _on_a_table():
    classes = np.sin(5 * TABLE["size"].fillna(0)) + (TABLE["town"] == "town 1") > 0.5
    classes ^= np.arange(500) % 9 == 0
    model = hashldl.TwoStepLDL(8, n_anchors=8, random_state=0).fit(TABLE, classes)
    assert model.contributions_["boosted trees"]
    return model


def kinds():
    for name in ("DBCLDL", "TwoStepLDL", "BCLDL", "MaxEntLDL", "CPNN", "LDSVR", "KNeighborsLDL"):
        model = getattr(hashldl, name)()
        yield name, model.set_params(**{"n_bits": 8} if hasattr(model, "n_bits") else {}).fit(X, D)
    yield "TrainingMeanLDL", hashldl.TrainingMeanLDL().fit(X, D)
    frame, labels = pd.DataFrame(X, columns=COLUMNS), pd.DataFrame(D, columns=list("xyz"))
    yield "MaxEntLDL-names", hashldl.MaxEntLDL().fit(frame, labels)
    votes = np.random.RandomState(0).poisson(D * np.arange(60)[:, None] / 4)
    yield "DBCLDL-votes", hashldl.DBCLDL(8).fit(np.sign(X) + 0.01, votes)
    yield "DBCLDL-paper", hashldl.DBCLDL(8, 5, gamma=0.01).fit(X, D)
    yield "KNeighborsLDL-votes", hashldl.KNeighborsLDL().fit(X, votes)
    yield "TwoStepLDL-table", _on_a_table()
    yield "DBCLDL-wide", hashldl.DBCLDL(8).fit(WIDE, D)
    for name in ("SGH", "ITQ", "PCAH", "LSH", "AGH", "DGH", "LFH", "DBCHash", "AdditiveHash"):
        yield name, getattr(hashldl, name)(4).fit(X, D.argmax(axis=1) if name == "LFH" else D)
    yield "NeighborsTransformer", hashldl.NeighborsTransformer(n_bits=8, rerank=100).fit(X)
    yield "NeighborsTransformer-exact", hashldl.NeighborsTransformer().fit(X)
    indexes = hashldl.HammingIndex(6), hashldl.VectorIndex(12, "cosine").fit(frame)
    for index, rows in zip(indexes, (codes.pack(X), X), strict=True):
        index.add(rows, np.arange(60) * 7)
        index.remove(7)
        yield type(index).__name__, index
    indexes = hashldl.HammingIndex(6, "tanimoto"), hashldl.VectorIndex(12, "inner_product")
    for index, rows in zip(indexes, (codes.pack(X), X), strict=True):
        index.add(rows, TEXT_IDS)
        index.remove("item-7")
        index.add(rows[3:4], ["007"], replace=True)
        yield f"{type(index).__name__}-text", index
    index = hashldl.VectorIndex(12, keep_vectors=False, random_state=0).fit(X)
    index.add(X)
    yield "VectorIndex-codes", index
    index = hashldl.VectorIndex(20, random_state=0)
    index.add(np.random.RandomState(1).randint(0, 4, (4100, 6)))
    index.add(X[:3])
    yield "VectorIndex-cells", index
    index = hashldl.VectorIndex(16, random_state=0)
    with patch.multiple(k_means, _ROWS_FOR_DISTRICTS=0, _CELLS_PER_DISTRICT=6, _HOME_DISTRICTS=2):
        index.add(np.random.RandomState(1).randint(0, 6, (4100, 6)))
    yield "VectorIndex-districts", index


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version-{container.FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name, made in kinds():
        if not (path := folder / f"{name}.hldl").exists():
            made.annotations = {"answer": answer(made)}
            made.save(path)
