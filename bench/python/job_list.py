"""The jobs that jobs.py times. `make(n)` prepares n rows, and gives our call and the peer's."""

import os
from functools import cache, partial
from typing import NamedTuple

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor, KNeighborsTransformer
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

import data
import hashldl
from commands import python
from tuned_faiss import faiss

WIDTH = 96


class Job(NamedTuple):
    name: str
    peer: str
    sizes: tuple[int, int]
    make: object


@cache
def dense(n_rows, n_labels=12):
    X, D = data.synthetic_ldl(n_rows, WIDTH, n_labels)
    return X * np.geomspace(1, 0.1, WIDTH, dtype=np.float32), D


@cache
def orders(n_rows):
    """A table of numbers with gaps and of categories, and one of three classes for each row."""
    random = np.random.default_rng(n_rows)
    numbers, shops = random.lognormal(size=(n_rows, 9)), random.zipf(1.5, (n_rows, 3)) % 200
    score = np.log(numbers[:, 0] * numbers[:, 1]) * (1 + shops[:, 0] % 2) + random.normal(
        size=n_rows
    )
    numbers[random.random(numbers.shape) < 0.05] = np.nan
    frame = pd.DataFrame(numbers).add_prefix("amount")
    for i, column in enumerate(shops.T):
        frame[f"shop{i}"] = pd.Categorical.from_codes(column, [f"s{j}" for j in range(200)])
    return frame, np.array(["low", "mid", "high"])[np.digitize(score, [-1, 1])]


@cache
def vectors(n_rows, seed=0):
    """Rows near 300 curved sheets."""
    shapes, random = np.random.default_rng(7), np.random.default_rng(seed)
    centres, mixing = shapes.normal(size=(300, 40)), shapes.normal(size=(40, WIDTH)) / 6
    points = centres[random.integers(300, size=n_rows)]
    points[:, :14] += 1.5 * random.normal(size=(n_rows, 14))
    return (np.tanh(points @ mixing) + random.normal(0, 0.03, (n_rows, WIDTH))).astype(np.float32)


@cache
def hashes(n_rows):
    """Codes of 128 bits, of which a tenth differ from another in one bit."""
    codes = np.random.default_rng(0).integers(2**64, size=(n_rows, 2), dtype=np.uint64)
    codes[9::10] = codes[8::10][: n_rows // 10] ^ np.uint64([4, 0])
    return codes


def fitting(name, ours, peer, theirs, sizes, rows=dense, labels=lambda D: D):
    def make(n_rows):
        X, D = rows(n_rows)
        return lambda: ours().fit(X, D), lambda: theirs().fit(X, labels(D))

    return Job(name, peer, sizes, make)


def predicting(name, ours, peer, theirs, n_known, most, rows=dense):
    models = cache(lambda: [each().fit(*rows(n_known)) for each in (ours, theirs)])
    return Job(name, peer, (1, most), lambda n: [partial(m.predict, rows(n)[0]) for m in models()])


def adding(n_rows):
    (X, D), (new, of_new) = dense(n_rows), dense(100)
    model = hashldl.DBCLDL().fit(X, D)
    return (
        lambda: model.add(new, of_new).predict(new[:1]),
        lambda: neighbours().fit(np.vstack([X, new]), np.vstack([D, of_new])).predict(new[:1]),
    )


booster = partial(lightgbm.LGBMClassifier, verbose=-1)
neighbours = partial(KNeighborsRegressor, 30, n_jobs=-1)
trees = partial(ExtraTreesRegressor, min_samples_leaf=5, max_features=0.3, n_jobs=-1)
kernel_ridge = lambda: make_pipeline(Nystroem(n_components=1000), Ridge())  # noqa: E731
wide = partial(dense, n_labels=300)
TwoStep, DBC = hashldl.TwoStepLDL, hashldl.DBCLDL

MODELS = [
    fitting(
        "TwoStepLDL fit, a table", TwoStep, "LightGBM, 100 rounds", booster, (2000, 100_000), orders
    ),
    predicting(
        "TwoStepLDL predict, a table", TwoStep, "LightGBM", booster, 10_000, 200_000, orders
    ),
    fitting("TwoStepLDL fit, dense", TwoStep, "Extra trees", trees, (1000, 30_000)),
    predicting("TwoStepLDL predict, 300 labels", TwoStep, "Extra trees", trees, 3000, 30_000, wide),
    fitting("DBCLDL fit", DBC, "Ridge", Ridge, (5000, 500_000)),
    predicting("DBCLDL predict", DBC, "scikit-learn kNN", neighbours, 50_000, 20_000),
    Job("DBCLDL add 100 rows", "scikit-learn kNN", (10_000, 300_000), adding),
    fitting(
        "MaxEntLDL fit",
        hashldl.MaxEntLDL,
        "Logistic regression on the top label",
        LogisticRegression,
        (2000, 200_000),
        labels=lambda D: D.argmax(axis=1),
    ),
    fitting(
        "CPNN fit",
        hashldl.CPNN,
        "MLPRegressor",
        partial(MLPRegressor, hidden_layer_sizes=50),
        (2000, 50_000),
    ),
    fitting("LDSVR fit", hashldl.LDSVR, "Nystroem and Ridge", kernel_ridge, (2000, 50_000)),
    predicting(
        "KNeighborsLDL predict",
        hashldl.KNeighborsLDL,
        "scikit-learn kNN",
        neighbours,
        50_000,
        20_000,
    ),
]


def hashing(name, factory):
    def theirs(X):
        index = faiss.index_factory(WIDTH, factory)
        index.train(X[:32_768])
        return index.sa_encode(X)

    def make(n_rows):
        return partial(getattr(hashldl, name)(64).fit_transform, vectors(n_rows)), partial(
            theirs, vectors(n_rows)
        )

    return Job(f"{name} fit and encode", f"Faiss {factory}", (5000, 300_000), make)


def our_index(rows):
    index = hashldl.HammingIndex(128) if rows.dtype == np.uint64 else hashldl.VectorIndex()
    index.add(rows)
    return index


def their_index(rows, exact=True):
    """The inverted lists are probed enough to find 99% of the neighbours."""
    if rows.dtype == np.uint64:
        index, rows = faiss.IndexBinaryFlat(128), rows.view(np.uint8)
    elif exact:
        index = faiss.IndexFlatL2(WIDTH)
    else:
        index = faiss.index_factory(WIDTH, f"IVF{int(len(rows) ** 0.5)},Flat")
        index.train(rows[: 64 * index.nlist])
        queries, index.nprobe = vectors(100, 1), 1
        truth = true_neighbours(len(rows))
        index.add(rows)
        while (index.search(queries, 10)[1][..., None] == truth[:, None]).sum() < 990:
            index.nprobe += 1 + index.nprobe // 4
        return index
    index.add(rows)
    return index


@cache
def true_neighbours(n_rows):
    return faiss.knn(vectors(100, 1), vectors(n_rows), 10)[1]


@cache
def both(rows, n_rows, exact=True):
    return our_index(rows(n_rows)), their_index(rows(n_rows), exact)


def build_vectors(n_rows):
    true_neighbours(n_rows)
    return partial(our_index, vectors(n_rows)), partial(their_index, vectors(n_rows), False)


def search_vectors(n_queries, exact=False):
    (ours, theirs), Q = both(vectors, 400_000, exact), vectors(n_queries, 2)
    return partial(ours.search, Q, recall=1 if exact else 0.99), partial(theirs.search, Q, 10)


def search_codes(n_queries):
    (ours, theirs), Q = both(hashes, 2_000_000), ~hashes(n_queries)
    return partial(ours.search, Q, 7), partial(theirs.search, Q.view(np.uint8), 7)


def close_codes(n_rows):
    def theirs():
        index = faiss.IndexBinaryMultiHash(128, 4, 32)
        index.add(hashes(n_rows).view(np.uint8))
        return index.range_search(hashes(n_rows).view(np.uint8), 4)

    return lambda: our_index(hashes(n_rows)).groups(3), theirs


def save_and_load(n_rows):
    def theirs():
        faiss.write_index(indexes[1], "theirs")
        with open("theirs", "rb+") as file:
            os.fsync(file.fileno())
        return faiss.read_index("theirs")

    indexes = both(vectors, n_rows, False)
    return lambda: (indexes[0].save("ours"), hashldl.load("ours")), theirs


def graph(n_rows):
    each = hashldl.NeighborsTransformer(), KNeighborsTransformer(n_jobs=-1)
    return [partial(model.fit_transform, vectors(n_rows)) for model in each]


SEARCHES = [
    hashing("ITQ", "ITQ64,LSH"),
    hashing("SGH", "ITQ64,LSH"),
    hashing("AdditiveHash", "PQ8np"),
    Job("VectorIndex build", "Faiss IVF", (10_000, 400_000), build_vectors),
    Job("VectorIndex search, by queries", "Faiss IVF", (1, 30_000), search_vectors),
    Job("Exact search, by queries", "Faiss flat", (1, 3000), partial(search_vectors, exact=True)),
    Job("VectorIndex save and load", "Faiss IVF", (10_000, 400_000), save_and_load),
    Job("NeighborsTransformer", "scikit-learn", (5000, 100_000), graph),
    Job("HammingIndex search, by queries", "Faiss flat", (1, 2000), search_codes),
    Job("HammingIndex build and group", "Faiss multi-hash", (20_000, 1_000_000), close_codes),
]

_READ = "import joblib, lightgbm, pandas as pd\nX = pd.read_csv('orders.csv', engine='pyarrow')\n"
_READ += "y = X.pop('size')\nX = X.astype({f'shop{i}': 'category' for i in range(3)})\n"
_FAISS = "import faiss, numpy as np\nX = np.load('rows.npy')\n"
SCRIPTS = {
    "train": _READ + "joblib.dump(lightgbm.LGBMClassifier(verbose=-1).fit(X, y), 'model.pkl')",
    "predict": _READ + "pd.DataFrame(joblib.load('model.pkl').predict_proba(X)).to_csv('out.csv')",
    "index": _FAISS
    + f"index = faiss.index_factory({WIDTH}, f'IVF{{int(len(X) ** 0.5)}},Flat')\n"
    + "index.train(X[: 64 * index.nlist]); index.add(X); faiss.write_index(index, 'index.faiss')",
    "search": _FAISS
    + "distances, ids = faiss.read_index('known.faiss').search(X, 10)\n"
    + "np.savetxt('out.csv', np.column_stack([ids.ravel(), distances.ravel()]), '%.9g', ',')",
    "dedupe": _FAISS
    + "index = faiss.IndexBinaryMultiHash(128, 4, 32); X = X.view(np.uint8); index.add(X)\n"
    + "ends, _, ids = index.range_search(X, 4)\n"
    + "np.savetxt('out.csv', np.minimum.reduceat(ids, ends[:-1].astype(int)), '%d')",
}


def command(name, peer, sizes, arguments, prepare):
    def make(n_rows):
        prepare(n_rows)
        ours = partial(python, "-m", "hashldl", name, *arguments.split())
        return ours, partial(python, "-c", SCRIPTS[name])

    return Job(f"hashldl {name}", peer, sizes, make)


def write_orders(n_rows):
    frame, classes = orders(n_rows)
    frame.assign(size=classes).to_csv("orders.csv", index=False)


def write_queries(n_rows):
    ours, theirs = both(vectors, 400_000, False)
    ours.save("known.hldl")
    faiss.write_index(theirs, "known.faiss")
    np.save("rows.npy", vectors(n_rows, 2))


# `predict` uses the models that `train` has left.
COMMANDS = [
    command(
        "train", "LightGBM", (2000, 50_000), "orders.csv --labels size -o model.hldl", write_orders
    ),
    command(
        "predict", "LightGBM", (2000, 200_000), "model.hldl orders.csv -o out.csv", write_orders
    ),
    command(
        "index",
        "Faiss IVF",
        (10_000, 400_000),
        "rows.npy -o index.hldl",
        lambda n: np.save("rows.npy", vectors(n)),
    ),
    command("search", "Faiss IVF", (10, 30_000), "known.hldl rows.npy -o out.csv", write_queries),
    command(
        "dedupe",
        "Faiss multi-hash",
        (20_000, 1_000_000),
        "rows.npy --radius 3 -o out.csv",
        lambda n: np.save("rows.npy", hashes(n)),
    ),
]
