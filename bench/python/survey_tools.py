"""The indexes, metrics and packing in everything.py, with their peers."""

import copy
from functools import cache, partial

import numpy as np
from sklearn.metrics import average_precision_score
from sklearn.neighbors import KNeighborsTransformer

import hashldl
from hashldl import HammingIndex, VectorIndex, codes, metrics
from survey import FEWEST_TO_FIT, N_BITS, N_FEATURES, SCRATCH, Case, rows, table, write_durably
from tuned_faiss import faiss


def indexes():
    n_bits = 200

    @cache
    def packed(n_rows):
        words = codes.pack(np.random.default_rng(n_rows).random((n_rows, n_bits), np.float32) < 0.5)
        return words, codes.to_bytes(words, n_bits)

    def filled(n_rows):
        ours, theirs = HammingIndex(n_bits), faiss.IndexBinaryFlat(n_bits)
        ours.add(packed(n_rows)[0], n_jobs=1)
        theirs.add(packed(n_rows)[1])
        return ours, theirs

    def add(n_rows):
        words, as_bytes = packed(n_rows)
        ours, theirs = filled(1)
        if n_rows == 1:
            return partial(ours.add, words, n_jobs=1), partial(theirs.add, as_bytes)
        return (
            lambda: HammingIndex(n_bits).add(words, n_jobs=1),
            lambda: faiss.IndexBinaryFlat(n_bits).add(as_bytes),
        )

    def search(n_rows):
        (ours, theirs), (words, as_bytes) = filled(n_rows), packed(50)
        return partial(ours.search, words, 7, n_jobs=1), partial(theirs.search, as_bytes, 7)

    def radius(n_rows):
        (ours, theirs), (words, as_bytes) = filled(n_rows), packed(50)
        return (
            partial(ours.radius_search, words, 75, n_jobs=1),
            partial(theirs.range_search, as_bytes, 76),
        )

    def get(n_rows):
        ours, theirs = filled(n_rows)
        return partial(ours.get, np.arange(n_rows)), partial(theirs.reconstruct_n, 0, n_rows)

    def replace(n_rows):
        (ours, theirs), (words, as_bytes), first = filled(n_rows), packed(1), np.array([0])
        return (
            lambda: (ours.remove(first), ours.add(words, first)),
            lambda: (theirs.remove_ids(first), theirs.add(as_bytes)),
        )

    def save(n_rows, filled=filled, write=faiss.write_index_binary):
        ours, theirs = filled(n_rows)
        return (
            partial(ours.save, SCRATCH / "ours"),
            partial(write_durably, partial(write, theirs), SCRATCH / "theirs"),
        )

    def load(n_rows, save=save, read=faiss.read_index_binary):
        for write in save(n_rows):
            write()
        return partial(hashldl.load, SCRATCH / "ours"), partial(read, str(SCRATCH / "theirs"))

    def build_vectors(n_rows):
        def ours():
            index = VectorIndex(N_BITS, random_state=0)
            index.add(X, n_jobs=1)
            return index

        def fast_scan():
            index = faiss.index_factory(N_FEATURES, "Pad192,PQ24x4fs,RFlat")
            index.train(X[:32_768])
            index.add(X)
            index.k_factor = 10
            return index

        X = rows(n_rows)[0].astype(np.float32)
        return ours, fast_scan

    @cache
    def of_vectors(n_rows):
        if n_rows >= FEWEST_TO_FIT:
            return [build() for build in build_vectors(n_rows)]
        ours, theirs = (build() for build in build_vectors(FEWEST_TO_FIT))
        ours.remove(ours.ids[n_rows:])
        theirs.reset()
        theirs.add(ours.get(ours.ids))
        return ours, theirs

    def add_vectors(n_rows):
        (ours, theirs), X = of_vectors(100_000), rows(n_rows)[0]
        return partial(copy.copy(ours).add, X, n_jobs=1), partial(faiss.clone_index(theirs).add, X)

    def search_vectors(n_rows):
        (ours, theirs), Q = of_vectors(100_000), rows(n_rows)[0]
        return partial(ours.search, Q, 10, 100, n_jobs=1), partial(theirs.search, Q, 10)

    def search_exactly(n_rows):
        (ours, theirs), Q = of_vectors(100_000), rows(n_rows)[0]
        return (
            partial(ours.search, Q, 10, len(ours), n_jobs=1),
            partial(theirs.refine_index.search, Q, 10),
        )

    def graph(n_rows):
        both = hashldl.NeighborsTransformer(n_jobs=1), KNeighborsTransformer()
        return [partial(each.fit_transform, rows(n_rows)[0]) for each in both]

    save_vectors = partial(save, filled=of_vectors, write=faiss.write_index)
    load_vectors = partial(load, save=save_vectors, read=faiss.read_index)
    hamming = {"add": add, "search, 50 queries": search, "radius_search": radius, "get": get}
    hamming |= {"remove and add one": replace, "save": save, "load": load}
    cases = [Case(f"HammingIndex {name}", "Faiss", make, 100_000) for name, make in hamming.items()]
    cases += [
        Case("VectorIndex build", "Faiss fast scan", build_vectors, 10_000, FEWEST_TO_FIT),
        Case("VectorIndex add", "Faiss fast scan", add_vectors, 100),
        Case("VectorIndex search, by queries", "Faiss fast scan", search_vectors, 500),
        Case("VectorIndex exact search, by queries", "Faiss flat", search_exactly, 100),
        Case("VectorIndex save", "Faiss fast scan", save_vectors, 10_000),
        Case("VectorIndex load", "Faiss fast scan", load_vectors, 10_000),
        Case("NeighborsTransformer fit_transform", "scikit-learn", graph, 3000, FEWEST_TO_FIT),
    ]
    table(f"Indexes: {n_bits}-bit codes, and 100,000 vectors at 12 bytes", cases)


def numpy_metrics(D, P):
    relative = (D - P) / (D + P)
    norms = np.linalg.norm(D, axis=1) * np.linalg.norm(P, axis=1)
    per_row = [
        np.abs(D - P).max(axis=1),
        np.linalg.norm(relative, axis=1),
        np.abs(relative).sum(axis=1),
        (D * np.log(D.clip(2e-16) / P.clip(2e-16))).sum(axis=1),
        (D * P).sum(axis=1) / norms,
        np.minimum(D, P).sum(axis=1),
    ]
    return [values.mean() for values in per_row]


def tools():
    def evaluate(n_rows):
        D = rows(n_rows)[1]
        return [partial(each, D, D[:, ::-1].copy()) for each in (metrics.evaluate, numpy_metrics)]

    def neighbours(n_rows):
        base, queries = rows(10_000)[0], rows(n_rows)[0]
        return (
            partial(metrics.exact_neighbors, base, queries, 10, n_jobs=1),
            partial(faiss.knn, queries, base, 10),
        )

    def pack(n_rows):
        X = np.ascontiguousarray(rows(n_rows)[0])
        return partial(codes.pack, X), lambda: np.packbits(X > 0, axis=1)

    def unpack(n_rows):
        words = codes.pack(rows(n_rows)[0])
        as_bytes = codes.to_bytes(words, N_FEATURES, "packbits")
        return (
            partial(codes.unpack, words, N_FEATURES),
            partial(np.unpackbits, as_bytes, axis=1, count=N_FEATURES),
        )

    def from_bytes(n_rows):
        as_bytes = np.packbits(rows(n_rows)[0] > 0, axis=1).copy()
        return (
            partial(codes.from_bytes, as_bytes, "packbits"),
            lambda: np.packbits(np.unpackbits(as_bytes), bitorder="little"),
        )

    def to_bytes(n_rows):
        words = codes.pack(rows(n_rows)[0])
        return (
            partial(codes.to_bytes, words, N_FEATURES, "packbits"),
            lambda: np.packbits(np.unpackbits(words.view(np.uint8), bitorder="little")),
        )

    def recall(n_rows):
        ids = np.random.default_rng(0).random((n_rows, 2, 100)).argsort()[..., :10]
        found, true = ids[:, 0], ids[:, 1]
        return (
            partial(metrics.recall_at_k, found, true, 10),
            lambda: faiss.eval_intersection(
                np.ascontiguousarray(found), np.ascontiguousarray(true)
            ),
        )

    def mean_precision(n_rows):
        (X, D), (Q, of_queries) = rows(10_000), rows(n_rows)
        base, queries, labels = codes.pack(X), codes.pack(Q), (D.argmax(1), of_queries.argmax(1))

        def plain():
            return np.mean(
                [
                    average_precision_score(
                        labels[0] == label, -np.bitwise_count(base ^ query).sum(1, int)
                    )
                    for query, label in zip(queries, labels[1], strict=True)
                ]
            )

        return partial(metrics.mean_average_precision, base, queries, labels=labels), plain

    def correlation(n_rows):
        words = codes.pack(rows(n_rows)[0])
        return (
            partial(metrics.bit_correlation, words, N_FEATURES),
            lambda: np.corrcoef(
                np.unpackbits(words.view(np.uint8), axis=1, count=N_FEATURES, bitorder="little").T
            ),
        )

    cases = [
        Case("metrics.evaluate", "NumPy", evaluate, 10_000),
        Case("metrics.exact_neighbors, by queries", "Faiss, in float32", neighbours, 500),
        Case("codes.pack", "NumPy", pack, 10_000),
        Case("codes.unpack", "NumPy", unpack, 10_000),
        Case("codes.from_bytes", "NumPy", from_bytes, 10_000),
        Case("codes.to_bytes", "NumPy", to_bytes, 10_000),
        Case("metrics.recall_at_k, by queries", "Faiss", recall, 1000),
        Case("metrics.mean_average_precision, by queries", "scikit-learn", mean_precision, 100),
        Case("metrics.bit_correlation", "NumPy", correlation, 10_000, FEWEST_TO_FIT),
    ]
    table("Metrics and packing", cases)
