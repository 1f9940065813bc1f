"""The commands beside a Python script that does the same job, and sparse fits beside scikit-learn.

HASHLDL_BENCH_ROWS changes the million rows. Times are of whole processes, imports included.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from data import synthetic_ldl
from harness import main, print_table, race, threads, verdict

N_ROWS = int(os.environ.get("HASHLDL_BENCH_ROWS", 1_000_000))
N_FEATURES, N_LABELS, N_KNOWN = 32, 6, 10_000

# Each script leaves the features in X and the distributions in D.
_COLUMNS = f"""
rows = np.concatenate([batch.to_tensor().to_numpy() for batch in table.to_batches()])
X, D = rows[:, :{N_FEATURES}], rows[:, {N_FEATURES}:]
"""
READERS = {
    "csv": "import pyarrow.csv; table = pyarrow.csv.read_csv('all.csv')" + _COLUMNS,
    "parquet": "import pyarrow.parquet as pq; table = pq.ParquetFile('all.parquet').read()"
    + _COLUMNS,
    "npy": "X, D = np.load('all.npy', mmap_mode='r'), np.load('labels.npy', mmap_mode='r')\n",
}
_WRITE = """
import pyarrow as pa, pyarrow.csv
pyarrow.csv.write_csv(pa.table({str(i): c for i, c in enumerate(columns)}), 'script.csv')
"""
CALLS = {
    "train": "hashldl.DBCLDL(random_state=0).fit(X, D).save('script.hldl')",
    "predict": "columns = hashldl.load('model.hldl').predict(X).T" + _WRITE,
    "index": "index = hashldl.VectorIndex(random_state=0); index.add(X)\nindex.save('script.hldl')",
    "search": "distances, ids = hashldl.load('index.hldl').search(X, 10)\n"
    "columns = [*np.indices(ids.shape).reshape(2, -1), ids.ravel(), distances.ravel()]" + _WRITE,
}


def python(*arguments):
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)


def command_line(command, format, name="all"):
    file = f"{name}.{format}"
    labels = ["--labels-file", "labels.npy"] if format == "npy" else []
    ignored = [] if format == "npy" else ["--ignore", "label*"]
    arguments = {
        "train": [file, *labels, "--method", "dbc-ldl", "-o", "command.hldl"],
        "predict": ["model.hldl", file, *ignored, "-o", "command.csv"],
        "index": [file, *ignored, "-o", "command.hldl"],
        "search": ["index.hldl", file, *ignored, "-o", "command.csv"],
    }
    return ["-m", "hashldl", command, *arguments[command]]


def write_rows(name, X, D):
    names = [f"x{i}" for i in range(N_FEATURES)] + [f"label{i}" for i in range(N_LABELS)]
    table = pa.table([*X.T, *D.T.astype(np.float32)], names)
    pyarrow.csv.write_csv(table, f"{name}.csv")
    pyarrow.parquet.write_table(table, f"{name}.parquet")
    np.save(f"{name}.npy", X)


@contextmanager
def files():
    """Work in a folder with the rows in each format, and a model and an index of the first few."""
    import hashldl

    X, D = synthetic_ldl(N_ROWS, N_FEATURES, N_LABELS)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        write_rows("all", X, D)
        write_rows("quarter", X[: N_ROWS // 4], D[: N_ROWS // 4])
        np.save("labels.npy", D)
        hashldl.DBCLDL(random_state=0).fit(X[:N_KNOWN], D[:N_KNOWN]).save("model.hldl")
        index = hashldl.VectorIndex(random_state=0).fit(X[:N_KNOWN])
        index.add(X[:N_KNOWN])
        index.save("index.hldl")
        yield


def startup():
    (ours, numpy), _ = race(
        partial(python, "-m", "hashldl", "--help"),
        partial(python, "-c", "import numpy"),
        repeats=10,
    )
    print_table(
        "Start-up",
        ["hashldl --help (s)", "import numpy (s)", "ratio", "at most 2"],
        [[f"{ours:.3f}", f"{numpy:.3f}", f"{ours / numpy:.2f}", verdict(ours <= 2 * numpy)]],
    )


_FAISS_SCRIPT = """
import faiss, numpy as np
distances, ids = faiss.{read}('index.faiss').search(np.load('queries.npy'){view}, 10)
columns = [*np.indices(ids.shape).reshape(2, -1), ids.ravel(), distances.ravel()]
np.savetxt('script.csv', np.column_stack(columns), '%.9g', ',')
"""


def _save_for_vectors(random, n_rows):
    import faiss

    import hashldl

    X = random.standard_normal((n_rows, N_FEATURES), np.float32)
    ours, theirs = hashldl.VectorIndex(random_state=0), faiss.IndexFlatL2(N_FEATURES)
    ours.add(X)
    theirs.add(X)
    faiss.write_index(theirs, "index.faiss")
    return ours, X, _FAISS_SCRIPT.format(read="read_index", view="")


def _save_for_codes(random, n_rows):
    import faiss

    import hashldl

    X = random.integers(2**64, size=(n_rows, 4), dtype=np.uint64)
    ours, theirs = hashldl.HammingIndex(256), faiss.IndexBinaryFlat(256)
    ours.add(X)
    theirs.add(X.view(np.uint8))
    faiss.write_index_binary(theirs, "index.faiss")
    return ours, X, _FAISS_SCRIPT.format(read="read_index_binary", view=".view(np.uint8)")


def short_search():
    n_rows = N_ROWS // 10

    def rows():
        for save in (_save_for_vectors, _save_for_codes):
            index, X, script = save(np.random.default_rng(0), n_rows)
            index.save("index.hldl")
            np.save("queries.npy", X[:10])
            search = ["search", "index.hldl", "queries.npy", "-o", "command.csv"]
            (ours, theirs, info), _ = race(
                partial(python, "-m", "hashldl", *search),
                partial(python, "-c", script),
                partial(python, "-m", "hashldl", "info", "index.hldl"),
                repeats=10,
            )
            figures = (f"{x:.2f}" for x in (info, ours, theirs, ours / theirs))
            yield type(index).__name__, *figures, verdict(ours <= 1.5 * theirs)

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print_table(
            f"Ten queries on a saved index of {n_rows:,} rows, so that start-up is what counts",
            ["index", "info (s)", "search (s)", "Faiss script (s)", "ratio", "at most 1.5"],
            rows(),
        )


def overhead():
    def rows():
        for command, call in CALLS.items():
            for format, reader in READERS.items():
                (ours, script), _ = race(
                    partial(python, *command_line(command, format)),
                    partial(python, "-c", f"import numpy as np, hashldl\n{reader}{call}"),
                    repeats=2,
                    budget=5,
                )
                ratio = ours / script
                yield (
                    command,
                    format,
                    f"{ours:.2f}",
                    f"{script:.2f}",
                    f"{ratio:.2f}",
                    verdict(ratio <= 1.3),
                )

    with files():
        print_table(
            f"Commands on {N_ROWS:,} rows of {N_FEATURES} features, beside a script that "
            f"reads with Arrow or NumPy and makes the Python call. Predict and search use "
            f"{N_KNOWN:,} known rows.",
            ["command", "input", "command (s)", "script (s)", "ratio", "at most 1.3"],
            rows(),
        )


def peak_megabytes(arguments):
    """The command's peak resident memory, mapped pages included."""
    # A small process stands between, because a child's peak starts from its parent's size.
    script = (
        "import resource, subprocess, sys\n"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)\n"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    output = subprocess.check_output([sys.executable, "-c", script, sys.executable, *arguments])
    return int(output) / (2**20 if sys.platform == "darwin" else 2**10)


def streaming():
    def rows():
        for command in ("predict", "search"):
            for format in READERS:
                few, many = (
                    peak_megabytes(command_line(command, format, n)) for n in ("quarter", "all")
                )
                yield command, format, f"{few:.0f}", f"{many:.0f}"

    with files():
        print_table(
            "Peak memory (MB)",
            ["command", "input", f"{N_ROWS // 4:,} queries", f"{N_ROWS:,} queries"],
            rows(),
        )


def topic_documents(n_rows, n_words, n_labels):
    """TF-IDF rows of 80 words, drawn from Zipfian topics mixed by each row's distribution."""
    from scipy.sparse import csr_array
    from sklearn.feature_extraction.text import TfidfTransformer

    random = np.random.default_rng(0)
    D = random.dirichlet(np.full(n_labels, 0.5), n_rows)
    ranks = (n_words ** random.random((n_rows, 80))).astype(int) - 1
    topics = (random.random((n_rows, 80, 1)) > D.cumsum(axis=1)[:, None, :-1]).sum(axis=2)
    orders = np.array([random.permutation(n_words) for _ in range(n_labels)])
    words = np.where(
        (random.random(ranks.shape) < 0.3) & (ranks > 50), orders[topics, ranks], ranks
    )
    cells = np.arange(n_rows).repeat(80), words.ravel()
    return TfidfTransformer().fit_transform(
        csr_array((np.ones(words.size), cells), (n_rows, n_words))
    ), D


def sparse():
    from sklearn.decomposition import TruncatedSVD
    from sklearn.linear_model import Ridge
    from sklearn.neighbors import KNeighborsRegressor

    from hashldl import DBCLDL, PCAH, datasets, metrics

    X, D = topic_documents(N_ROWS // 40, 50_000, 8)
    n = len(D) * 9 // 10

    def rows():
        for model in (
            DBCLDL(random_state=0, n_jobs=1),
            Ridge(),
            KNeighborsRegressor(50),
            PCAH(64, n_jobs=1),
            TruncatedSVD(64),
        ):
            (fit,), _ = race(partial(model.fit, X[:n], D[:n]))
            apply = getattr(model, "predict", None) or model.transform
            (seconds,), (result,) = race(partial(apply, X[n:]))
            score = ""
            if hasattr(model, "predict"):
                score = f"{metrics.intersection(D[n:], datasets.normalize(result.clip(1e-9))):.3f}"
            yield type(model).__name__, f"{fit:.2f}", f"{seconds:.4f}", score

    with threads(1):
        print_table(
            f"Synthetic TF-IDF, {n:,} x {X.shape[1]:,} and {len(D) - n:,} queries, one thread",
            ["method", "fit (s)", "predict or encode (s)", "intersection"],
            rows(),
        )


if __name__ == "__main__":
    main(__doc__, startup, short_search, overhead, streaming, sparse)
