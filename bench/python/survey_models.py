"""The estimators and hashers in everything.py, with their peers."""

from functools import cache, partial

import numpy as np
import scipy.optimize
import scipy.special
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline

import commands
import hashldl
from dbc import numpy_fit
from hashers import plain_sgh
from hashldl import evaluation
from survey import FEWEST_TO_FIT, N_BITS, N_FEATURES, N_LABELS, Case, rows, table
from tuned_faiss import faiss


@cache
def documents(n_rows):
    X, D = commands.topic_documents(max(n_rows, 2000), 30_000, 8)
    return X[:n_rows], D[:n_rows]


class ScipyMaxEnt:
    def fit(self, X, D):
        def loss(flat):
            logs = scipy.special.log_softmax(X @ flat.reshape(X.shape[1], -1), axis=1)
            return -np.vdot(D, logs) / len(X), (X.T @ (np.exp(logs) - D)).ravel() / len(X)

        start = np.zeros(X.shape[1] * D.shape[1])
        result = scipy.optimize.minimize(loss, start, jac=True, method="L-BFGS-B")
        self.weights = result.x.reshape(X.shape[1], -1)
        return self

    def predict(self, X):
        return scipy.special.softmax(X @ self.weights, axis=1)


class NumpyDBC(KNeighborsRegressor):
    def fit(self, X, D):
        numpy_fit(X, D, N_BITS, 4)
        return super().fit(X, D)


def estimator_cases(name, peer_name, make_peer, rows=rows, label="", usual=1000):
    def ours():
        return evaluation.method(name, n_bits=N_BITS, n_jobs=1, random_state=0)

    def fit(n_rows):
        return partial(ours().fit, *rows(n_rows)), partial(make_peer(n_rows).fit, *rows(n_rows))

    @cache
    def fitted():
        return ours().fit(*rows(2 * usual)), make_peer(2 * usual).fit(*rows(2 * usual))

    def predict(n_rows):
        return [partial(model.predict, rows(n_rows)[0]) for model in fitted()]

    yield Case(f"{name} fit{label}", peer_name, fit, usual, FEWEST_TO_FIT)
    yield Case(f"{name} predict{label}", peer_name, predict, usual)


def estimators():
    def cases():
        for name in ("dbc-ldl", "bc-ldl"):
            yield from estimator_cases(
                name, "NumPy DBC, then kNN", lambda _: NumpyDBC(50), usual=5000
            )
        yield from estimator_cases(
            "dbc-ldl", "Ridge", lambda _: Ridge(), documents, ", sparse", 3000
        )
        _, sparse_predict = estimator_cases(
            "dbc-ldl",
            "scikit-learn kNN",
            lambda _: KNeighborsRegressor(50),
            documents,
            ", sparse",
            1000,
        )
        yield sparse_predict
        wide = partial(rows, n_features=6000, n_labels=5)
        yield from estimator_cases("dbc-ldl", "Ridge", lambda _: Ridge(), wide, ", wide", 400)
        trees = ExtraTreesRegressor(100, min_samples_leaf=5, max_features=0.3)
        yield from estimator_cases("two-step", "100 extra trees", lambda _: clone(trees))
        for name in ("bfgs-ldl", "iis-ldl"):
            yield from estimator_cases(name, "SciPy L-BFGS", lambda _: ScipyMaxEnt(), usual=3000)
        yield from estimator_cases(
            "cpnn", "MLPRegressor", lambda _: MLPRegressor(hidden_layer_sizes=(50,))
        )
        yield from estimator_cases(
            "ldsvr",
            "Nystroem and Ridge",
            lambda n: make_pipeline(Nystroem(n_components=min(n, 2048)), Ridge()),
        )
        yield from estimator_cases(
            "aa-knn", "scikit-learn kNN", lambda _: KNeighborsRegressor(20), usual=3000
        )
        yield from estimator_cases("mean", "DummyRegressor", lambda _: DummyRegressor())

    table(f"Estimators: {N_FEATURES} float64 features in Fortran order, {N_LABELS} labels", cases())


class FaissCoder:
    def __init__(self, description):
        self.description = description

    def fit(self, X, y=None):
        self.index = faiss.index_factory(X.shape[1], self.description)
        self.index.train(X)
        return self

    def transform(self, X):
        return self.index.sa_encode(X)


class NumpyKernelCoder:
    """Trains by a plain version of a method's main step, and encodes through 300 kernel values."""

    def __init__(self, train):
        self.train = train

    def fit(self, X, y=None):
        self.train(X)
        self.anchors = X[:300]
        self.weights = np.random.default_rng(0).standard_normal((300, N_BITS))
        return self

    def transform(self, X):
        kernel = rbf_kernel(X, self.anchors)
        return np.packbits(kernel @ self.weights > 0, axis=1)


class RidgeCoder:
    def fit(self, X, y):
        targets = np.random.default_rng(0).standard_normal((y.max() + 1, N_BITS))[y]
        self.ridge = Ridge().fit(X, targets)
        return self

    def transform(self, X):
        return np.packbits(X @ self.ridge.coef_.T + self.ridge.intercept_ > 0, axis=1)


class NumpyDBCCoder:
    def fit(self, X, D):
        numpy_fit(X, D, N_BITS, 4)
        self.weights = np.random.default_rng(0).standard_normal((X.shape[1], N_BITS))
        return self

    def transform(self, X):
        return np.packbits(X @ self.weights > 0, axis=1)


def hasher_cases(name, peer_name, peer, usual=10_000):
    hasher = getattr(hashldl, name)(N_BITS, n_jobs=1)

    def fit(n_rows):
        X, D = rows(n_rows)
        y = D if name == "DBCHash" else D.argmax(axis=1)
        return [partial(each.fit, X, y) for each in (hasher, peer)]

    def transform(n_rows):
        return [partial(each.transform, rows(n_rows)[0]) for each in (hasher, peer)]

    yield Case(f"{name} fit", peer_name, fit, usual, FEWEST_TO_FIT)
    yield Case(f"{name} transform", peer_name, transform, usual)


def hashers():
    sgh = NumpyKernelCoder(lambda X: plain_sgh.fit(X, N_BITS, np.arange(300), range(N_BITS)))
    k_means = NumpyKernelCoder(KMeans(300, n_init=1, max_iter=10).fit)
    peers = [
        ("LSH", "Faiss LSH", FaissCoder(f"LSH{N_BITS}rt")),
        ("PCAH", "Faiss PCA", FaissCoder(f"PCA{N_BITS},LSH")),
        ("ITQ", "Faiss ITQ", FaissCoder(f"ITQ{N_BITS},LSH")),
        ("SGH", "NumPy SGH", sgh, 3000),
        ("AGH", "scikit-learn k-means alone", k_means, 3000),
        ("DGH", "scikit-learn k-means alone", k_means, 3000),
        ("LFH", "Ridge to fixed codes", RidgeCoder()),
        ("DBCHash", "NumPy DBC", NumpyDBCCoder()),
        ("AdditiveHash", "Faiss PQ", FaissCoder("Pad198,PQ11np")),
    ]
    cases = (case for peer in peers for case in hasher_cases(*peer))
    table(f"Hashers: {N_FEATURES} float64 features in Fortran order, {N_BITS} bits", cases)
