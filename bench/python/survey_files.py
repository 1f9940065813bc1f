"""The readers, saved models and commands in everything.py, with their peers."""

import os
import pickle
from contextlib import chdir
from functools import cache, partial
from unittest import mock

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.io

import commands
import hashldl
from hashldl import datasets
from survey import FEWEST_TO_FIT, N_BITS, N_FEATURES, SCRATCH, Case, rows, table, write_durably


def as_table(X, prefix="x"):
    return pa.table(list(X.T), [f"{prefix}{i}" for i in range(X.shape[1])])


def as_matrix(table):
    return np.concatenate([batch.to_tensor().to_numpy() for batch in table.to_batches()])


def write_hdf5(path, X):
    with h5py.File(path, "w") as file:
        file["X"] = X


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["X"][:]


def write_fvecs(path, X):
    widths = np.full((len(X), 1), X.shape[1], np.int32).view(np.float32)
    np.hstack([widths, X.astype(np.float32)]).tofile(path)


FORMATS = {
    "csv": (
        lambda p, X: pyarrow.csv.write_csv(as_table(X), p),
        lambda p: as_matrix(pyarrow.csv.read_csv(p)),
    ),
    "parquet": (
        lambda p, X: pyarrow.parquet.write_table(as_table(X), p),
        lambda p: as_matrix(pyarrow.parquet.ParquetFile(p).read()),
    ),
    "npy": (np.save, partial(np.load, mmap_mode="r")),
    "npz": (lambda p, X: np.savez(p, X=X), lambda p: np.load(p)["X"]),
    "mat": (lambda p, X: scipy.io.savemat(p, {"X": X}), scipy.io.loadmat),
    "h5": (write_hdf5, read_hdf5),
    "fvecs": (write_fvecs, lambda p: np.fromfile(p, np.float32).reshape(-1, N_FEATURES + 1)[:, 1:]),
}


def files():
    def read(suffix, n_rows):
        path, (write, peer) = SCRATCH / f"rows.{suffix}", FORMATS[suffix]
        write(path, rows(n_rows)[0])
        return partial(datasets.load_vectors, path), partial(peer, path)

    @cache
    def model(n_rows):
        return hashldl.DBCLDL(N_BITS, random_state=0).fit(*rows(n_rows))

    def dump(value, path):
        with open(path, "wb") as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)

    def undump(path):
        with open(path, "rb") as file:
            return pickle.load(file)

    def save(n_rows):
        return (
            partial(model(n_rows).save, SCRATCH / "ours"),
            partial(write_durably, partial(dump, model(n_rows)), SCRATCH / "theirs"),
        )

    def load(n_rows):
        for write in save(n_rows):
            write()
        return partial(hashldl.load, SCRATCH / "ours"), partial(undump, SCRATCH / "theirs")

    pa.set_cpu_count(1)
    cases = [Case(f"read .{name}", "its library", partial(read, name), 10_000) for name in FORMATS]
    cases += [
        Case("DBCLDL save", "pickle", save, 10_000, FEWEST_TO_FIT),
        Case("DBCLDL load", "pickle", load, 10_000, FEWEST_TO_FIT),
    ]
    table("Readers and saved models", cases)


_READ = f"""
import numpy as np, hashldl, pyarrow.parquet as pq
table = pq.ParquetFile('all.parquet').read()
rows = np.concatenate([batch.to_tensor().to_numpy() for batch in table.to_batches()])
X, D = rows[:, :{N_FEATURES}], rows[:, {N_FEATURES}:]
"""
_CROSS_VALIDATE = """
from sklearn.model_selection import cross_validate
for model in hashldl.DBCLDL(), hashldl.KNeighborsLDL(), hashldl.TrainingMeanLDL():
    print(cross_validate(model, X, D, cv=3, scoring=hashldl.metrics.scorers()))
"""


def command_line():
    def write_rows(n_rows):
        X, D = rows(n_rows)
        both = as_table(X), as_table(D, "label")
        columns = [column for part in both for column in part.columns]
        names = [name for part in both for name in part.column_names]
        pyarrow.parquet.write_table(pa.table(columns, names), "all.parquet")

    def case(name, arguments, script, prepare=write_rows, fewest=1):
        def make(n_rows):
            prepare(n_rows)
            return partial(commands.python, *arguments), partial(commands.python, "-c", script)

        peak = partial(commands.peak_megabytes, arguments)
        return Case(f"hashldl {name}", "a script", make, 3000, fewest, peak)

    def cases():
        for name, call in commands.CALLS.items():
            fewest = FEWEST_TO_FIT if name in ("train", "index") else 1
            yield case(name, commands.command_line(name, "parquet"), _READ + call, fewest=fewest)
        evaluate = ["-m", "hashldl", "evaluate", "all.parquet", "--folds", "3"]
        yield case("evaluate", evaluate, _READ + _CROSS_VALIDATE, fewest=FEWEST_TO_FIT)
        yield case(
            "info",
            ["-m", "hashldl", "info", "described.hldl"],
            "import hashldl; print(hashldl.load('described.hldl'))",
            lambda n_rows: hashldl.DBCLDL().fit(*rows(n_rows)).save("described.hldl"),
            FEWEST_TO_FIT,
        )

    X, D = rows(5000)
    with chdir(SCRATCH), mock.patch.dict(os.environ, OMP_NUM_THREADS="1"):
        hashldl.DBCLDL(random_state=0).fit(X, D).save("model.hldl")
        index = hashldl.VectorIndex(random_state=0).fit(X)
        index.add(X)
        index.save("index.hldl")
        table("Commands on Parquet, beside a script that makes the same Python calls", cases())
