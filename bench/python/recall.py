"""VectorIndex's recall promise: on awkward data, as it grows, and in NeighborsTransformer."""

import time
from functools import partial

import numpy as np
from sklearn.neighbors import KNeighborsTransformer

import awkward
import data
import harness
from hashldl import NeighborsTransformer, VectorIndex


def recall_of(index, queries, k=10, recall=0.99, allow=None):
    """A row as near as the last true neighbour counts as one."""
    limits = index.search(queries, k, allow=allow, recall=1)[0][:, -1:]
    return (index.search(queries, k, allow=allow, recall=recall)[0] <= limits).mean()


def count_lost(index, rows):
    """Return how many stored rows find neither themselves nor an equal row."""
    return int((index.search(rows, 1)[0] > 1e-15 * (index.metric == "cosine")).sum())


def awkward_row(case, metric):
    base, queries, to_fit = case(np.random.default_rng(0), awkward.N_ROWS + awkward.N_QUERIES)
    index = VectorIndex(metric=metric, random_state=0)
    (index if to_fit is None else index.fit(to_fit)).add(base)
    calls = (partial(index.search, queries, recall=r, n_jobs=1) for r in (0.99, 1))
    ours, exact = harness.race(*calls, budget=0.4)[0]
    defaults = [recall_of(index, queries, k) for k in (1, 10, 100)]
    lower = [recall_of(index, queries, recall=r) for r in (0.9, 0.95)]
    lost = 0 if metric == "inner_product" else count_lost(index, base[:: len(base) // 20_000 or 1])
    defaults.append(recall_of(index, queries, allow=np.arange(len(base)) % 3 == 0))
    index.remove(index.ids[::2])
    defaults.append(recall_of(index, queries))
    met = min(defaults) >= 0.98 and lower[0] >= 0.89 and lower[1] >= 0.94 and not lost
    figures = (f"{value:.3f}" for value in defaults + lower)
    verdict = harness.verdict(met and ours <= 1.5 * exact)
    return case.__name__, metric, *figures, lost, f"{ours / exact:.2f}", verdict


def promise(metric):
    header = [
        "Case",
        "Metric",
        "k = 1",
        "10",
        "100",
        "Filtered",
        "Half removed",
        "At 0.9",
        "At 0.95",
    ]
    harness.print_table(
        f"Recall with defaults on {awkward.N_ROWS:,} rows",
        [*header, "Rows that miss themselves", "Time / exact search's", "Target"],
        (awkward_row(case, metric) for case in awkward.CASES),
    )


def euclidean():
    promise("euclidean")


def cosine():
    promise("cosine")


def inner_product():
    promise("inner_product")


def replaced():
    def row(case):
        random = np.random.default_rng(0)
        base, queries, _ = case(random, awkward.N_ROWS + awkward.N_QUERIES)
        index = VectorIndex(random_state=0)
        index.add(base)
        mixing = random.normal(size=(12, base.shape[1])) * np.median(base.std(axis=0)) / 3
        others = np.median(base, axis=0) + random.normal(size=(len(base) // 2 + 500, 12)) @ mixing
        for part in np.array_split(others[500:].astype(base.dtype), 10):
            index.remove(index.ids[: len(part)])
            index.add(part)
        recalls = [recall_of(index, each) for each in (queries, others[:500])]
        return case.__name__, *(f"{x:.3f}" for x in recalls), harness.verdict(min(recalls) >= 0.98)

    harness.print_table(
        f"Recall@10 after half of {awkward.N_ROWS:,} rows are replaced from another source",
        ["Case", "Queries like the old rows", "Like the new", "Target"],
        map(row, (awkward.clusters, awkward.timestamps, awkward.sentences)),
    )


def own_rows():
    images = np.vstack(data.fashion_mnist()[:2])
    index = VectorIndex(metric="cosine", random_state=0)
    index.add(images)
    print(f"Of {len(images):,} images, by cosine, {count_lost(index, images)} miss themselves.\n")


def growth():
    base, queries = data.sift(100_000)
    ends = np.cumsum(np.random.default_rng(0).integers(1, 101, len(base)))
    pieces = np.split(base, [1, *ends[(ends > 1) & (ends < len(base))]])
    indexes, builds = [], []
    for parts in ([base], pieces):
        indexes.append(VectorIndex(random_state=0))
        start = time.perf_counter()
        for part in parts:
            indexes[-1].add(part)
        builds.append(time.perf_counter() - start)
    searches = harness.race(*(partial(index.search, queries) for index in indexes), repeats=15)[0]
    harness.print_table(
        "100,000 SIFT descriptors",
        ["Added", "Build (s)", "Search (µs a query)", "Recall"],
        [
            (
                name,
                f"{build:.1f}",
                f"{1e6 * search / len(queries):.0f}",
                f"{recall_of(index, queries):.3f}",
            )
            for name, build, search, index in zip(
                ("At once", "1 to 100 rows at a time"), builds, searches, indexes, strict=True
            )
        ],
    )
    print(
        "Target:", harness.verdict(builds[1] <= 5 * builds[0] and searches[1] <= 1.5 * searches[0])
    )


def transformer():
    def row(n_features, spread):
        random = np.random.default_rng(0)
        X = random.normal(size=(10, n_features)).repeat(3000, 0)
        X = random.permutation(X + spread * random.normal(size=X.shape))
        models = (
            NeighborsTransformer(n_neighbors=15),
            KNeighborsTransformer(n_neighbors=15, n_jobs=-1),
        )
        ours, theirs = harness.race(*(partial(m.fit_transform, X) for m in models), budget=1)[0]
        return n_features, spread, f"{ours:.2f}", f"{theirs:.2f}", harness.ratio(theirs / ours, 1)

    harness.print_table(
        "The 15-neighbour graph of 30,000 rows around ten centres, in seconds",
        ["Features", "Spread", "NeighborsTransformer", "scikit-learn", "Ratio"],
        (row(n_features, spread) for n_features in (2, 3, 6, 10) for spread in (0.001, 3)),
    )


if __name__ == "__main__":
    harness.main(__doc__, euclidean, cosine, inner_product, replaced, own_rows, growth, transformer)
