"""VectorIndex beside Faiss: recall for the bytes, time to build, and speed at a given recall."""

import json
import pickle
import time
from bisect import bisect_left
from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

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
PICTURE = Path(__file__).parents[2] / "docs" / "images" / "recall-speed.png"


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

    def least_effort(self, search, goal, low):
        """Return about the least depth or breadth of search that reaches `goal`, or None."""
        efforts = np.unique(np.geomspace(low, MAX_DEPTH, 64).astype(int)).tolist()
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

    def speed(self):
        start, index = time.perf_counter(), VectorIndex(random_state=0)
        index.add(self.base)

        def our_search(queries, effort):
            return index.search(queries, K, n_jobs=self.n_threads, recall=1 - 1 / effort)[1]

        built = peers.Built("defaults", index, time.perf_counter() - start)
        ours = built, our_search, self.least_effort(our_search, TARGET, 2)
        stores = peers.refiners(self.base)
        theirs = [*map(self.fast_scan, SPEED_SIZES), peers.rabitq(self.base, 72, "fs")]
        peer = self.fastest((b, [peers.refined_search(b.index, s) for s in stores]) for b in theirs)
        rows = []
        for self.n_threads in (1, 2):
            with harness.threads(self.n_threads):
                calls = (partial(search, self.queries, depth) for _, search, depth in (ours, peer))
                seconds = harness.race(*calls, repeats=25, pause=0.02 * (self.n_threads - 1))[0]
            rates = len(self.queries) / np.array(seconds)
            cells = [
                f"{rates[0]:,.0f} (recall={1 - 1 / ours[2]:.2f})",
                f"{rates[1]:,.0f} ({peer[0].name}, depth {peer[2]})",
            ]
            rows.append((self.n_threads, *cells, harness.ratio(rates[0] / rates[1], 2)))
        harness.print_table(
            f"{self.name}: queries a second at recall@10 of {TARGET}",
            ["Threads", "VectorIndex", "Faiss exhaustive with refinement", "Ratio"],
            rows,
        )

        curves = {
            "VectorIndex": self.curve(*ours, len(pickle.dumps(ours[0].index)) / 1e6),
            "Faiss exhaustive": self.curve(*peer, peers.megabytes(peer[0].index, stores[0])),
            "Faiss IVF": self.ivf_curve(stores[0]),
            "Faiss HNSW": self.hnsw_curve(),
        }
        data.CACHE.mkdir(parents=True, exist_ok=True)
        (data.CACHE / f"curves {self.name}.json").write_text(json.dumps(curves))

    def curve(self, built, search, effort, megabytes):
        efforts = sorted({max(2, round(effort * factor)) for factor in (0.5, 0.7, 1, 1.6, 3)})
        points = [self.measure(search, each, 2) for each in efforts]
        label = f"{built.name}: built in {built.seconds:.0f} s, {megabytes:.0f} MB"
        return {"label": label, "points": points}

    def ivf_curve(self, store):
        n_lists = 2 ** round(np.log2(np.sqrt(len(self.base))))
        m = max(
            m
            for m in range(1, min(128, self.base.shape[1] // 2) + 1)
            if self.base.shape[1] % m == 0
        )
        built = peers.from_factory(f"IVF{n_lists},PQ{m}x4fs", self.base, 64 * n_lists)
        refined = peers.refined_search(built.index, store)

        def search(queries, n_probes):
            built.index.nprobe = n_probes
            return refined(queries, 100)

        n_probes = next(
            (n for n in (2, 4, 8, 16, 32, 64) if self.measure(search, n, 1)[0] >= TARGET), 128
        )
        return self.curve(built, search, n_probes, peers.megabytes(built.index, store))

    def hnsw_curve(self):
        built = peers.from_factory("HNSW16", self.base)

        def search(queries, breadth):
            built.index.hnsw.efSearch = breadth
            return built.index.search(queries, K)[1]

        breadth = self.least_effort(search, TARGET, K) or MAX_DEPTH
        return self.curve(built, search, breadth, peers.megabytes(built.index))

    def run(self):
        header = ["Bytes", "VectorIndex", "8-bit PQ or OPQ", "4-bit fast scan", "RaBitQ", "Target"]
        with harness.threads(2):
            harness.print_table(
                f"{self.name}: recall@10 with no reranking, and time to build on two threads",
                [*header, "Build (s): ours / OPQ", "Ratio"],
                map(self.recall_row, SIZES),
            )
            self.speed()


def sentences():
    Contest("Sentence embeddings", *data.sentences()).run()


def fashion():
    base, queries, *_ = data.fashion_mnist()
    Contest("Fashion-MNIST", base, queries[:1000]).run()


def sift():
    Contest("SIFT, a million", *data.sift()).run()


def picture():
    files = sorted(data.CACHE.glob("curves *.json"))
    figure = Figure(figsize=(5.2 * len(files), 5.2), layout="constrained")
    for axes, file in zip(figure.subplots(1, len(files), squeeze=False)[0], files, strict=True):
        for name, curve in json.loads(file.read_text()).items():
            axes.plot(*np.transpose(curve["points"]), marker="o", label=f"{name}, {curve['label']}")
        axes.set(title=file.stem.removeprefix("curves "), yscale="log", xlim=(0.8, 1))
        axes.set(xlabel="recall@10", ylabel="queries a second, two threads")
        axes.grid(alpha=0.3, which="both")
        axes.legend(
            loc="upper center", bbox_to_anchor=(0.5, -0.14), fontsize="small", frameon=False
        )
    figure.savefig(PICTURE, dpi=90)


if __name__ == "__main__":
    harness.main(__doc__, sentences, fashion, sift, picture)
