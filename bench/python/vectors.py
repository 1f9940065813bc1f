"""VectorIndex beside Faiss: recall for the bytes, time to build, and speed at a given recall."""

import time
from bisect import bisect_left
from functools import cache, partial

import numpy as np

import data
import faiss_peers as peers
import harness
from faiss_peers import K, recall
from hashldl import VectorIndex
from tuned_faiss import faiss

SIZES = (8, 16, 32)
SPEED_SIZES = (16, 32, 64)
TARGET = 0.95
MAX_DEPTH = 2048


def codes_only(n_bytes, bias_bits):
    n_bits = 8 * n_bytes - bias_bits
    return VectorIndex(n_bits, bias_bits=bias_bits, keep_vectors=False, random_state=0)


class Contest:
    def __init__(self, name, base, queries):
        self.name, self.base, self.queries = name, base, queries
        self.truth = faiss.knn(queries, base, K)[1]
        self.ours, self.fast_scans, self.n_threads, self.trial_truth = {}, {}, 2, None

    def recall_of(self, built):
        return recall(built.index.search(self.queries, K)[1], self.truth)

    def short_code_trial(self, bias_bits):
        """Return the recall of one way to split 8 bytes, among base rows alone."""
        queries, base = self.base[:3000], self.base[3000:200_000]
        index = codes_only(8, bias_bits).fit(base)
        index.add(base)
        if self.trial_truth is None:
            self.trial_truth = faiss.knn(queries, base, K)[1]
        return recall(index.search(queries, K, rerank=0)[1], self.trial_truth)

    def our_index(self, n_bytes):
        if n_bytes not in self.ours:
            bias_bits = max((8, 6, 5, 4), key=self.short_code_trial) if n_bytes == 8 else 8
            start = time.perf_counter()
            index = codes_only(n_bytes, bias_bits).fit(self.base)
            index.add(self.base)
            self.ours[n_bytes] = peers.Built(
                f"{index.n_bits} + {bias_bits} bits", index, time.perf_counter() - start
            )
        return self.ours[n_bytes]

    def fast_scan(self, n_bytes):
        if n_bytes not in self.fast_scans:
            choices = peers.product_quantisers(self.base, self.queries, n_bytes, 4)
            self.fast_scans[n_bytes] = max(choices, key=self.recall_of)
        return self.fast_scans[n_bytes]

    def recall_row(self, n_bytes):
        ours = self.our_index(n_bytes)
        found = recall(ours.index.search(self.queries, K, rerank=0)[1], self.truth)
        eight_bit = list(peers.product_quantisers(self.base, self.queries, n_bytes, 8))
        best, best_name = max((self.recall_of(built), built.name) for built in eight_bit)
        fast = self.recall_of(self.fast_scan(n_bytes))
        rabitq = self.recall_of(peers.rabitq(self.base, n_bytes)) if n_bytes > 8 else 0
        return (
            n_bytes,
            f"{found:.3f} ({ours.name})",
            f"{best:.3f} ({best_name})",
            f"{fast:.3f} ({self.fast_scan(n_bytes).name})",
            f"{rabitq:.3f}" if rabitq else "too few bytes",
            harness.verdict(found > max(fast, rabitq) and found >= 0.95 * best),
            f"{ours.seconds:.1f} / {eight_bit[-1].seconds:.1f}",
            harness.ratio(eight_bit[-1].seconds / ours.seconds, 1),
        )

    def least_effort(self, search, goal, low, high=MAX_DEPTH):
        """Return about the least depth or breadth of search that reaches `goal`, or None."""
        efforts = np.unique(np.geomspace(low, high, 64).astype(int)).tolist()
        at = bisect_left(
            efforts, True, key=lambda e: recall(search(self.queries, e), self.truth) >= goal
        )
        return efforts[at] if at < len(efforts) else None

    def measure(self, search, effort, repeats=3):
        (seconds,), (ids,) = harness.race(lambda: search(self.queries, effort), repeats=repeats)
        return recall(ids, self.truth), len(self.queries) / seconds

    def fastest(self, candidates):
        """Among (built, searches), return the quickest at the target: built, search and depth."""
        timed = []
        for built, searches in candidates:
            if depth := self.least_effort(searches[0], TARGET, K):
                timed += [
                    (self.measure(s, depth, 2 + 200_000 // len(self.base))[1], built, s, depth)
                    for s in searches
                ]
        return max(timed, key=lambda entry: entry[0])[1:]

    def our_search(self):
        """Return the default index, a search by its effort, and the least effort that suffices."""
        start, index = time.perf_counter(), VectorIndex(random_state=0)
        index.add(self.base)
        built = peers.Built("defaults", index, time.perf_counter() - start)

        def search(queries, effort):
            return index.search(queries, K, n_jobs=self.n_threads, recall=1 - 1 / effort)[1]

        return built, search, self.least_effort(search, TARGET, 2)

    def ivf_search(self, store):
        n_lists, width = 2 ** round(np.log2(np.sqrt(len(self.base)))), self.base.shape[1]
        m = max(m for m in range(1, min(128, width // 2) + 1) if width % m == 0)
        built = peers.from_factory(f"IVF{n_lists},PQ{m}x4fs", self.base, 64 * n_lists)
        refined, options = peers.refined_search(built.index, store), []

        def search(queries, n_probes, depth):
            built.index.nprobe = n_probes
            return refined(queries, depth)

        for depth in (30, 60, 120):
            at_depth = partial(search, depth=depth)
            if n_probes := self.least_effort(at_depth, TARGET, 2, n_lists):
                options.append((self.measure(at_depth, n_probes)[1], at_depth, n_probes))
        return built, *max(options, key=lambda option: option[0])[1:]

    def speed(self):
        stores = peers.refiners(self.base)
        theirs = [*map(self.fast_scan, SPEED_SIZES), peers.rabitq(self.base, 72, "fs")]
        scan = self.fastest((b, [peers.refined_search(b.index, s) for s in stores]) for b in theirs)
        contenders, rows = (self.our_search(), scan, self.ivf_search(stores[0])), []
        calls = [partial(search, self.queries, effort) for _, search, effort in contenders]
        for self.n_threads in (1, 2):
            with harness.threads(self.n_threads):
                seconds, found = harness.race(*calls, repeats=25, pause=0.02 * (self.n_threads - 1))
            cells = [
                f"{len(self.queries) / taken:,.0f} at {recall(ids, self.truth):.3f}"
                for taken, ids in zip(seconds, found, strict=True)
            ]
            ratios = harness.ratio(seconds[1] / seconds[0], 2), f"{seconds[2] / seconds[0]:.1f}x"
            rows.append((self.n_threads, *cells, *ratios))
        (ours, _, effort), (scan, _, depth), (ivf, _, n_probes) = contenders
        names = [
            f"recall={1 - 1 / effort:.2f}, built in {ours.seconds:.0f} s",
            f"{scan.name}, depth {depth}",
            f"{ivf.name}, {n_probes} probes, built in {ivf.seconds:.0f} s",
        ]
        harness.print_table(
            f"{self.name}: queries a second at recall@10 of {TARGET} or more",
            ["Threads", *names, "Ratio to the scan", "To IVF"],
            rows,
        )

    def compactness(self):
        header = ["Bytes", "VectorIndex", "8-bit PQ or OPQ", "4-bit fast scan", "RaBitQ", "Target"]
        harness.print_table(
            f"{self.name}: recall@10 with no reranking, and time to build on two threads",
            [*header, "Build (s): ours / OPQ", "Ratio"],
            map(self.recall_row, SIZES),
        )


@cache
def contests():
    base, queries, *_ = data.fashion_mnist()
    return [
        Contest("Sentence embeddings", *data.sentences()),
        Contest("Fashion-MNIST", base, queries[:1000]),
        Contest("SIFT, a million", *data.sift()),
    ]


def speed():
    with harness.threads(2):
        for contest in contests():
            contest.speed()


def compactness():
    with harness.threads(2):
        for contest in contests():
            contest.compactness()


if __name__ == "__main__":
    harness.main(__doc__, speed, compactness)
