"""Vectors unlike the benchmarks': each case gives rows, queries, and any rows to fit on."""

import os

import numpy as np

import data

N_ROWS, N_QUERIES = int(os.environ.get("HASHLDL_BENCH_ROWS", 20_000)), 500


def _split(X):
    return X[N_QUERIES:], X[:N_QUERIES], None


def _sentences(r, n):
    S = np.vstack(data.sentences())
    if n > len(S):
        return data.phrases(n)[0]
    return S[r.permutation(len(S))[:n]]


def clusters(r, n):
    return _split(r.normal(size=(10, 128))[r.integers(10, size=n)] + 0.1 * r.normal(size=(n, 128)))


def income_age_flags(r, n):
    columns = r.lognormal(10.5, 0.8, n), r.integers(18, 90, n), r.random((n, 6)) < 0.3
    return _split(np.column_stack(columns))


def towns(r, n):
    centres = r.uniform((45, 0), (55, 20), (10, 2))
    return _split(centres[r.integers(10, size=n)] + 0.02 * r.normal(size=(n, 2)))


def timestamps(r, n):
    return _split(np.column_stack([r.uniform(1.6e9, 1.7e9, n), r.normal(size=(n, 20))]))


def sentinels(r, n):
    X = r.normal(size=(n, 32))
    X[r.random(X.shape) < 0.01] = -999
    return _split(X)


def long_tailed_lengths(r, n):
    S = _sentences(r, n)
    return _split(S * r.lognormal(0, 2, (len(S), 1)))


def gaussian_768(r, n):
    return _split(r.standard_normal((n, 768), np.float32))


def gaussian_queries(r, n):
    return _sentences(r, n), r.normal(size=(N_QUERIES, 384)), None


def fitted_on_five(r, n):
    base, queries, _ = _split(_sentences(r, n))
    return base, queries, base[:5]


def fitted_on_trousers(r, n):
    base, queries, classes, _ = data.fashion_mnist()
    return base[:n], queries[:N_QUERIES], base[classes == 1]


def mostly_identical(r, n):
    S = _sentences(r, n)
    base = S[N_QUERIES:].copy()
    base[r.random(len(base)) < 0.95] = base[0]
    return base, S[:N_QUERIES], None


def far_rows(r, n):
    S = _sentences(r, n)
    S[::500] *= 1e6
    return _split(S)


def sentences(r, n):
    return _split(_sentences(r, n))


CASES = [
    clusters,
    income_age_flags,
    towns,
    timestamps,
    sentinels,
    long_tailed_lengths,
    gaussian_768,
    gaussian_queries,
    fitted_on_five,
    fitted_on_trousers,
    mostly_identical,
    far_rows,
]
