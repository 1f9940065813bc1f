"""Finding near-duplicates, beside Faiss, FPSim2 and NumPy. Each has one thread unless it says."""

import time
from functools import partial

import numpy as np

import data
import duplicate_data
import harness
from hashldl import HammingIndex, VectorIndex, _core
from tuned_faiss import faiss

MILLION, N_QUERIES = 1_000_000, 1000
# The numbers of tables and their bits that Faiss is tried with.
SHAPES = {64: [(2, 24), (3, 21), (4, 16)], 256: [(11, 23), (12, 21), (14, 18), (16, 16)]}


def seconds(function, repeats=1):
    (best,), (result,) = harness.race(function, repeats=repeats, budget=2)
    return best, result


def random_codes(count, n_bits):
    """Every tenth one is the one before it with up to four bits changed."""
    random = np.random.default_rng(0)
    codes = random.integers(0, 2**64, (count, n_bits // 64), np.uint64)
    copies = codes[1::10]
    copies[:] = codes[::10]
    for _ in range(4):
        copies[:, 0] ^= np.uint64(1) << random.integers(0, 64, len(copies), np.uint64)
    return codes


def both_kinds(count, n_bits):
    """Yield a name, that many codes, and 10,000 more."""
    for name, make in [("random", random_codes), ("pHash", duplicate_data.perceptual_hashes)]:
        codes = make(count + 10_000, n_bits)
        codes = codes[np.random.default_rng(0).permutation(len(codes))]
        yield name, codes[:count], codes[count:]


def index_of(codes, metric="hamming"):
    index = HammingIndex(64 * codes.shape[1], metric)
    index.add(codes)
    return index


class MultiHash:
    """Faiss's multi-index, with just enough flipped bits to be exact."""

    def __init__(self, base, shape):
        self.shape, self.index = shape, faiss.IndexBinaryMultiHash(64 * base.shape[1], *shape)
        self.build_seconds, _ = seconds(lambda: self.index.add(base.view(np.uint8)))

    def searcher(self, radius):
        self.index.nflip = radius // self.shape[0]
        return partial(self.index.range_search, thresh=radius + 1)


def fastest(peers, queries, radius):
    """Try each on a few queries, and then those with a chance on more."""
    for count in (10, 300):
        times = [seconds(partial(p.searcher(radius), queries[:count]), 2)[0] for p in peers]
        best = peers[np.argmin(times)]
        peers = [peer for peer, own in zip(peers, times, strict=True) if own < 5 * min(times)]
    return best


def per_query(search, queries):
    """Return the seconds for a query in a batch and alone, and the batch's result."""
    harness.settle_heap()
    batch, found = seconds(lambda: search(queries), 3)
    singles = [query[None] for query in queries]
    alone, _ = seconds(lambda: [search(query) for query in singles], 3)
    return batch / len(queries), alone / len(queries), found


def table_seconds(index, queries):
    """A batch that repays the tables builds them, so it takes that much longer the first time."""
    many = np.tile(~queries, (5, 1))
    first, again = (seconds(lambda: index.radius_search(many, 0, 1, n_jobs=1))[0] for _ in range(2))
    assert _core.shortcut_rows(index._searchable(None))[0] == len(index)
    return first - again


def search_rows(count, n_bits, radii):
    for name, base, queries in both_kinds(count, n_bits):
        index, flat = index_of(base), faiss.IndexBinaryFlat(n_bits)
        building, queries = table_seconds(index, queries), queries[:N_QUERIES]
        query_bytes = queries.view(np.uint8)
        flat.add(base.view(np.uint8))
        scan = per_query(partial(flat.range_search, thresh=radii[0] + 1), query_bytes[:32])
        peers = [MultiHash(base, shape) for shape in SHAPES[n_bits]]
        for radius in radii:
            ours = per_query(partial(index.radius_search, radius=radius, n_jobs=1), queries)
            peer = fastest(peers, query_bytes, radius)
            theirs = per_query(peer.searcher(radius), query_bytes)
            assert np.array_equal(list(map(len, ours[2][1])), np.diff(theirs[2][0]))
            yield (
                f"{count:,} x {n_bits}, {name}",
                radius,
                f"{theirs[2][0][-1] / len(queries):,.1f}",
                f"{ours[0] * 1e6:,.1f}, {ours[1] * 1e6:,.1f}",
                f"{theirs[0] * 1e6:,.1f}, {theirs[1] * 1e6:,.1f} {peer.shape}",
                f"{scan[0] * 1e6:,.0f}, {scan[1] * 1e6:,.0f}",
                harness.ratio(min(theirs[0], scan[0]) / ours[0], 3),
                harness.ratio(min(theirs[1], scan[1]) / ours[1], 1.5),
                f"{building:.2f} s, " + harness.ratio(peer.build_seconds / building, 5),
            )


def radius_search():
    header = ["Codes", "Radius", "Hits a query", "Ours", "Multi-hash (tables, bits)", "Flat"]
    with harness.threads(1):
        harness.print_table(
            "Microseconds a query, in a batch and alone. The flat scan is timed on 32 queries",
            [*header, "Batch", "Alone", "Building"],
            (
                row
                for case in [(10 * MILLION, 64, (2, 4, 6, 8)), (MILLION, 256, (31,))]
                for row in search_rows(*case)
            ),
        )


def hash_pair_rows():
    for name, codes, _ in both_kinds(10 * MILLION, 64):
        # Blank crops share a hash, and have more pairs than memory holds.
        codes = codes[np.sort(np.unique(codes, return_index=True)[1])]
        tenth, index = index_of(codes[: len(codes) // 10]), index_of(codes)
        small, (fewer, _, _) = seconds(partial(tenth.pairs, 4, n_jobs=1), 3)
        ours, (first, _, _) = seconds(partial(index.pairs, 4, n_jobs=1), 2)
        grouping, _ = seconds(partial(index.groups, 4, n_jobs=1))
        sample = codes[np.random.default_rng(0).choice(len(codes), 10_000)].view(np.uint8)
        peer = fastest([MultiHash(codes, shape) for shape in SHAPES[64]], sample, 4)
        harness.settle_heap()
        searching = seconds(partial(peer.searcher(4), sample))[0] * len(codes) / len(sample)
        # Faiss can halve its work by adding each batch only after searching for it.
        theirs = peer.build_seconds + searching / 2
        yield (
            f"{len(codes):,}, {name}",
            f"{len(first):,}",
            f"{ours:.2f} s",
            f"{theirs:.0f} s {peer.shape}",
            harness.ratio(theirs / ours, 5),
            f"{len(first) / max(len(fewer), 1):,.0f}x",
            f"{ours / small:.1f}x ({harness.verdict(ours <= 25 * small)})",
            f"{grouping:.2f} s",
        )


def hash_pairs():
    growth = ["Pairs against a tenth of the rows", "Time against it"]
    with harness.threads(1):
        harness.print_table(
            "All pairs within 4 bits among distinct 64-bit codes. Faiss's time is its build, and "
            "half of a search for each code, scaled up from 10,000",
            ["Codes", "Pairs", "Ours", "Faiss", "Speed", *growth, "Groups"],
            hash_pair_rows(),
        )


def fpsim2_seconds(prints, threshold, n_sampled=1000):
    """Scale up the searches that FPSim2's symmetric_distance_matrix makes, without its loop."""
    from FPSim2.FPSim2lib import GenericSearch

    counts = np.bitwise_count(prints).sum(axis=1)
    order = np.argsort(counts, kind="stable")
    counts = counts[order]
    table = np.column_stack([order.astype(np.uint64), prints[order], counts])
    sample = np.random.default_rng(0).choice(len(table), n_sampled)
    ends = np.searchsorted(counts, counts[sample] / threshold, "right")
    start = time.perf_counter()
    n_pairs = sum(
        len(GenericSearch(table[row], table, threshold, 0, 0, row + 1, end))
        for row, end in zip(sample, ends, strict=True)
    )
    scale = len(table) / n_sampled
    return (time.perf_counter() - start) * scale, n_pairs * scale


def molecule_pairs():
    prints = duplicate_data.moses_fingerprints(MILLION)
    index = index_of(prints, "jaccard")
    ours, (first, _, _) = seconds(lambda: index.pairs(1 - 0.7, n_jobs=1))
    theirs, n_pairs = fpsim2_seconds(prints, 0.7)
    harness.print_table(
        "All pairs at Tanimoto 0.7 among a million MOSES molecules. FPSim2 is scaled up from 1,000",
        ["", "Pairs", "Seconds", "Speed"],
        [
            ("hashldl", f"{len(first):,}", f"{ours:.1f}", harness.ratio(theirs / ours, 10)),
            ("FPSim2", f"about {n_pairs:,.0f}", f"{theirs:,.0f}", ""),
        ],
    )


def numpy_seconds(X, similarity, side):
    """Scale up 20 blocks of the product's upper triangle."""
    starts = np.random.default_rng(0).integers(len(X) - side, size=(20, 2))
    products = np.empty((side, side), np.float32)

    def blocks():
        for first, second in starts:
            np.matmul(X[first : first + side], X[second : second + side].T, out=products)
            np.flatnonzero(products >= similarity)

    return seconds(blocks, 2)[0] * len(X) ** 2 / 2 / (len(starts) * side**2)


def exact_embedding_pairs(X):
    index = VectorIndex(metric="cosine")
    index.add(X)
    ours, (first, _, _) = seconds(lambda: index.pairs(1 - 0.9, recall=1, n_jobs=1))
    units = X.astype(np.float32) / np.linalg.norm(X.astype(np.float32), axis=1, keepdims=True)
    with harness.threads(1):
        theirs = min(numpy_seconds(units, 0.9, side) for side in (512, 1024, 2048, 4096))
    speed = harness.ratio(theirs / ours, 3)
    return f"{len(X):,}, exact", f"{len(first):,}", f"{ours:.1f}", f"NumPy {theirs:.0f} s", speed


def approximate_embedding_pairs(X):
    index = VectorIndex(metric="cosine")
    building, _ = seconds(lambda: index.add(X))
    ours, (first, second, _) = seconds(lambda: index.pairs(1 - 0.9, recall=0.99))
    sample = np.random.default_rng(0).choice(len(X), 3000, replace=False)
    n_true = sum(len(ids) - 1 for ids in index.radius_search(X[sample], 1 - 0.9)[1])
    n_found = np.isin(first, sample).sum() + np.isin(second, sample).sum()
    return (
        f"{len(X):,}, recall=0.99, all threads",
        f"{len(first):,}, recall {n_found / n_true:.4f} on 3,000 rows",
        f"{ours:.1f}",
        f"the build {building:.1f} s",
        f"{ours / building:.1f} builds ({harness.verdict(ours <= 20 * building)})",
    )


def embedding_pairs():
    X = data.phrases()[0]
    cases = [(exact_embedding_pairs, 200_000), (approximate_embedding_pairs, MILLION)]
    harness.print_table(
        "All pairs at cosine 0.9 among phrase embeddings. NumPy is scaled up from 20 blocks",
        ["Rows", "Pairs", "Seconds", "Beside", "Speed"],
        (case(X[:count]) for case, count in cases),
    )


if __name__ == "__main__":
    harness.main(__doc__, radius_search, hash_pairs, molecule_pairs, embedding_pairs)
