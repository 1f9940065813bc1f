"""Past memory and past one machine: mapped files, Dask, and adding rows without a refit."""

import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from sklearn.model_selection import train_test_split

import data
import harness
from distributed import LocalCluster
from hashldl import DBCLDL, TwoStepLDL, distributed

MILLION, N_FEATURES, N_LABELS = 1_000_000, 200, 8


@contextmanager
def files_of(n_millions):
    """Yield the paths of float32 features and labels. Each million is a new mix of the first."""
    X, D = data.synthetic_ldl(MILLION, N_FEATURES, N_LABELS)
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder, "X.npy"), Path(folder, "D.npy")
        for path, values in zip(paths, (X, D), strict=True):
            shape = n_millions * MILLION, values.shape[1]
            file = np.lib.format.open_memmap(path, "w+", np.float32, shape)
            for i, part in enumerate(np.split(file, n_millions)):
                np.add(
                    0.9 * values, 0.1 * np.roll(values, i + 1, axis=0), out=part, casting="unsafe"
                )
            file.flush()
        del X, D, values, file, part
        yield paths


def out_of_core():
    with files_of(10) as paths:
        X, D = (np.load(path, mmap_mode="r") for path in paths)
        fit = lambda *rows: DBCLDL(random_state=0).fit(*rows).n_iter_  # noqa: E731
        (in_memory,), _ = harness.race(partial(fit, np.array(X[:MILLION]), np.array(D[:MILLION])))
        before = harness.anonymous_memory()
        added, ((mapped,), _) = harness.peak_memory(lambda: harness.race(lambda: fit(X, D)))
    peak, slowdown = (before + added) / 1e9, mapped / 10 / in_memory
    rows = [
        ("Seconds", f"{mapped:.1f}", ""),
        (
            "Anonymous memory of the whole process (under 2 GB)",
            f"{peak:.2f} GB",
            harness.verdict(peak < 2),
        ),
        (
            "Time a row, over that in memory (at most 1.5x)",
            f"{slowdown:.2f}x",
            harness.verdict(slowdown <= 1.5),
        ),
    ]
    title = "DBCLDL on 10 million x 200 float32 rows (8 GB), from a cached file"
    harness.print_table(title, ["Measure", "Value", "Target"], rows)


@contextmanager
def cluster_of(n_workers):
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=n_workers, memory_limit=None, **options) as cluster,
        cluster.get_client(),
    ):
        yield


def _fit_on_cluster(model, paths, n_rows, n_chunks):
    X, D = (distributed.read_npy(path, n_rows // n_chunks)[:n_rows] for path in paths)
    distributed.fit(model, X, D)


def _loopback_bytes(action):
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    action()
    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


def workers():
    jobs = {
        "DBCLDL, 128 bits, 2 million rows": (DBCLDL(random_state=0), 2 * MILLION),
        "DBCLDL, 1,024 bits, a million rows": (DBCLDL(1024, random_state=0), MILLION),
        "TwoStepLDL, 100,000 rows": (TwoStepLDL(random_state=0), 100_000),
    }
    seconds, traffic = [], []
    with files_of(2) as paths:
        fits = [
            partial(_fit_on_cluster, model, paths, n_rows, 4) for model, n_rows in jobs.values()
        ]
        for n_workers in (1, 2):
            with cluster_of(n_workers):
                _fit_on_cluster(TwoStepLDL(n_anchors=50), paths, 10_000, 4)
                seconds.append(harness.race(*fits, repeats=2, budget=300)[0])
        with cluster_of(2):
            for n_rows in (80_000, 800_000):
                short, long = (
                    _loopback_bytes(partial(_fit_on_cluster, DBCLDL(max_iter=n), paths, n_rows, 8))
                    for n in (2, 12)
                )
                traffic.append((f"8 chunks of {n_rows // 8:,}", f"{(long - short) / 10e6:.2f}"))
    harness.print_table(
        "Fits on 200 float32 features in 4 chunks, one thread a worker",
        ["Job", "One worker (s)", "Two workers (s)", "Ratio"],
        (
            (name, f"{one:.1f}", f"{two:.1f}", harness.ratio(one / two, 1.6))
            for name, one, two in zip(jobs, *seconds, strict=True)
        ),
    )
    harness.print_table("DBCLDL's traffic", ["Rows", "MB sent an iteration"], traffic)


def refit():
    X, X_test, D, D_test = train_test_split(
        *data.ldl("vader_minilm"), test_size=0.2, random_state=0
    )

    def row(model, first):
        before = model.fit(X[:first], D[:first]).score(X_test, D_test)
        (adding,), _ = harness.race(lambda: model.add(X[first:], D[first:]), repeats=1)
        added = model.score(X_test, D_test)
        (fitting,), _ = harness.race(lambda: model.fit(X, D), repeats=1)
        after = (
            f"{added:.4f} ({adding:.2f} s)",
            f"{model.score(X_test, D_test):.4f} ({fitting:.2f} s)",
        )
        return type(model).__name__, f"{first:,}", f"{before:.4f}", *after

    models = DBCLDL(random_state=0), TwoStepLDL(random_state=0)
    harness.print_table(
        f"Intersection on a fifth of vader_minilm, as the training rows grow to {len(X):,}",
        ["Model", "First rows", "Fitted on those", "With the rest added", "Fitted on all"],
        (row(model, int(len(X) * share)) for model in models for share in (0.1, 0.5, 0.9)),
    )


if __name__ == "__main__":
    harness.main(__doc__, out_of_core, workers, refit)
