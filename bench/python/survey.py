"""How everything.py times one operation at several sizes."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import data
import harness

N_FEATURES, N_LABELS, N_BITS = 190, 40, 88
FEWEST_TO_FIT = 400
RATIOS = []
_FOLDER = tempfile.TemporaryDirectory()
SCRATCH = Path(_FOLDER.name)


class Case(NamedTuple):
    """`make(n)` prepares n rows, and returns our call and the peer's."""

    name: str
    peer: str
    make: object
    usual: int
    fewest: int = 1
    peak_megabytes: object = None  # For a call that runs in another process.


def seconds_of(*actions):
    """The best times of calls that take turns. Quick ones are repeated most."""
    first, _ = harness.race(*actions, repeats=1)
    if sum(first) > 5:
        return first
    repeats = min(2000, max(2, int(0.5 / sum(first))))
    return list(map(min, first, harness.race(*actions, repeats=repeats, budget=2)[0]))


def shown(ratio):
    return f"{ratio:.{2 if ratio < 1 else 1 if ratio < 100 else 0}f}x"


def line(case):
    cells = []
    for n_rows in (case.fewest, max(2 * case.fewest, case.usual // 10), 10 * case.usual):
        ours, theirs = case.make(n_rows)
        our_time, their_time = seconds_of(ours, theirs)
        RATIOS.append((their_time / our_time, case.name, n_rows, case.peer))
        cells.append(shown(their_time / our_time))
    peak = case.peak_megabytes() if case.peak_megabytes else harness.peak_memory(ours)[0] / 1e6
    growth = our_time / 10 / seconds_of(*case.make(case.usual))[0]
    figures = f"{our_time:.2g}", f"{peak:.0f}", f"{growth:.1f}"
    return case.name, case.peer, f"{n_rows:,}", *cells, *figures


def table(title, cases):
    header = [
        "Operation",
        "Peer",
        "Most rows",
        "Fewest",
        "Small",
        "Most",
        "Seconds",
        "Peak MB",
        "Growth",
    ]
    with harness.threads(1):
        harness.print_table(title, header, map(line, cases))


@cache
def rows(n_rows, n_features=N_FEATURES, n_labels=N_LABELS):
    """Float64 features in Fortran order, with distributions."""
    X, D = data.synthetic_ldl(n_rows, n_features, n_labels)
    return np.asfortranarray(X * np.geomspace(1, 0.1, n_features)), D


def write_durably(write, path):
    write(str(path))
    with path.open("rb+") as file:
        os.fsync(file.fileno())
