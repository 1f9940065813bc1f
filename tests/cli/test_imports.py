"""A short command's time goes on imports, so each must import only what it uses."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hashldl
from hashldl import cli

SLOW = {"joblib", "pandas", "pyarrow", "pyarrow.compute", "rich", "scipy", "sklearn"}
WRITING, TABLES = {"pyarrow"}, {"pyarrow", "pyarrow.compute"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imports")
    X = np.random.default_rng(0).normal(size=(4200, 4))
    words = np.random.default_rng(0).integers(2**64, size=(20, 1), dtype=np.uint64)
    names = [f"item {i}" for i in range(20)]
    np.save(folder / "X.npy", X[:20])
    np.save(folder / "words.npy", words)
    hashes = pd.DataFrame({"id": names, "hash": words[:, 0].astype(np.int64)})
    hashes.to_csv(folder / "hashes.csv", index=False)
    pd.DataFrame({"id": names, "embedding": list(X[:20])}).to_parquet(folder / "X.parquet")
    assert cli.run(["index", str(folder / "hashes.csv"), "-o", str(folder / "codes.hldl")]) == 0
    cells, scanned = hashldl.VectorIndex(16), hashldl.VectorIndex(16).fit(X[:100])
    for name, index, rows in (("cells", cells, X), ("scanned", scanned, X[:100])):
        index.add(rows)
        index.save(folder / f"{name}.hldl")
    np.save(folder / "all.npy", X)
    np.save(folder / "more.npy", X[:100])
    hashldl.TrainingMeanLDL().fit(X, X[:, 0] > 0).save(folder / "model.hldl")
    return folder


@pytest.mark.parametrize(
    ("line", "allowed"),
    [
        ("search codes.hldl words.npy", WRITING),
        ("search cells.hldl X.npy", WRITING),
        ("search scanned.hldl X.npy --rerank 0", WRITING),
        ("add cells.hldl more.npy", WRITING),
        ("remove cells.hldl --item 7", set()),
        ("info cells.hldl", set()),
        ("index all.npy -o new.hldl", WRITING | {"scipy"}),
        ("add codes.hldl hashes.csv --replace", TABLES),
        ("remove codes.hldl --item absent --missing-ok", set()),
        ("info codes.hldl", set()),
        ("info model.hldl", {"scipy"}),
        ("dedupe hashes.csv --radius 3 --against codes.hldl", TABLES),
        ("dedupe X.parquet --radius 1", TABLES),
    ],
)
def test_a_command_imports_only_what_it_uses(folder, line, allowed):
    command = [sys.executable, "-X", "importtime", "-m", "hashldl", *line.split()]
    child = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in child.stderr.splitlines()}
    assert "numpy" in imported
    assert imported & SLOW <= allowed
