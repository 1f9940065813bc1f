"""Each reader beside its library, and whether a short command always exits with 0 under load.

HASHLDL_BENCH_ROWS changes the 300,000 rows, and HASHLDL_BENCH_RUNS the 500 runs.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from harness import main, print_table, race, ratio, verdict
from hashldl import DBCLDL, datasets

N_ROWS = int(os.environ.get("HASHLDL_BENCH_ROWS", 300_000))
N_RUNS = int(os.environ.get("HASHLDL_BENCH_RUNS", 500))
WIDTH = 32


def matrix(table):
    return np.concatenate([batch.to_tensor().to_numpy() for batch in table.to_batches()])


def flat(lists):
    return pc.list_flatten(lists).cast(pa.float64()).to_numpy().reshape(-1, WIDTH)


def read_cells(path):
    return flat(pc.split_pattern(pc.ascii_trim(pyarrow.csv.read_csv(path)["v"], "[]"), ", "))


def read_sheet(path):
    sheet = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False)
    return np.array(sheet.to_python()[1:])


def read_hex(path, delimiter=",", **options):
    options = pyarrow.csv.ReadOptions(**options), pyarrow.csv.ParseOptions(delimiter=delimiter)
    table = pyarrow.csv.read_csv(path, *options)
    data = bytes.fromhex("".join(table["hash"].to_pylist()))
    return np.frombuffer(data, np.uint8).reshape(len(table), -1)


def write_files():
    """Return each file, with the shortest way to the same matrix by its library alone."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(N_ROWS, WIDTH)).round(6)).add_prefix("x")
    lists = pd.DataFrame({"v": frame.to_numpy().tolist()})
    frame.to_json("columns.jsonl", orient="records", lines=True)
    lists.to_json("lists.jsonl", orient="records", lines=True)
    lists.to_csv("cells.csv", index=False)
    Path("parts").mkdir()
    for part in range(8):
        rows = frame[part * N_ROWS // 8 : (part + 1) * N_ROWS // 8]
        rows.to_parquet(f"parts/{part}.parquet", index=False)
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ascontiguousarray(frame))
    pq.write_table(pa.table({"v": tensors}), "tensors.parquet")
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet()
    for row in [list(frame), *lists["v"][: N_ROWS // 20]]:
        sheet.append(row)
    book.save("sheet.xlsx")
    prints = [random.bytes(128).hex() for _ in range(N_ROWS)]
    Path("prints.fps").write_text("#FPS1\n" + "".join(f"{x}\tm{i}\n" for i, x in enumerate(prints)))
    Path("hashes.csv").write_text("hash\n" + "".join(f"{x[:64]}\n" for x in prints))
    return {
        "columns.jsonl": lambda path: matrix(pyarrow.json.read_json(path)),
        "lists.jsonl": lambda path: flat(pyarrow.json.read_json(path)["v"]),
        "cells.csv": read_cells,
        "parts": lambda path: matrix(pq.read_table(path)),
        "tensors.parquet": lambda path: (
            pq.read_table(path)["v"].combine_chunks().to_numpy_ndarray()
        ),
        "sheet.xlsx": read_sheet,
        "hashes.csv": read_hex,
        "prints.fps": lambda path: read_hex(path, "\t", skip_rows=1, column_names=["hash", "id"]),
    }


def readers():
    def rows():
        for name, library in write_files().items():
            (ours, theirs), (found, expected) = race(
                lambda name=name: datasets.load_vectors(name),
                lambda name=name, library=library: library(name),
                budget=3,
            )
            is_codes = found.dtype == np.uint64
            assert found.nbytes == expected.nbytes if is_codes else np.allclose(found, expected)
            yield name, f"{len(found):,}", f"{ours:.3f}", f"{theirs:.3f}", ratio(theirs / ours, 0.8)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        header = ["File", "Rows", "hashldl", "Its library", "Speed"]
        print_table("Seconds from a file to a matrix", header, rows())


def exits():
    """The runs are each other's load: twice as many at a time as there are cores."""

    def predict(run):
        command = [sys.executable, "-m", "hashldl", "predict", "model", files[run % len(files)]]
        return subprocess.run(command, stdout=subprocess.DEVNULL, timeout=300).returncode

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        frame = pd.DataFrame(np.random.default_rng(0).random((60, 3)), columns=list("abc"))
        DBCLDL().fit(frame, datasets.normalize(frame)).save("model")
        files = ["a.csv", "a.parquet", "a.jsonl"]
        frame.to_csv(files[0], index=False)
        frame.to_parquet(files[1])
        frame.to_json(files[2], orient="records", lines=True)
        with ThreadPoolExecutor(2 * os.cpu_count()) as pool:
            statuses = Counter(pool.map(predict, range(N_RUNS)))
    row = N_RUNS, dict(statuses), verdict(set(statuses) == {0})
    print_table("A short predict on a loaded machine", ["Runs", "Statuses", "All 0"], [row])


if __name__ == "__main__":
    main(__doc__, readers, exits)
