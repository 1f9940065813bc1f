"""VectorIndex on a million rows and more, beside SymphonyQG and Faiss's IVF fast scan.

The peers' indexes and the times that they took are kept in the cache; delete them to build anew.
"""

import json
import tempfile
import time
from bisect import bisect_left
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
from rabitqlib import SymqgIndex
from usearch.index import Index as USearch

import data
import faiss_peers
import harness
import hashldl
from hashldl import VectorIndex, _core
from tuned_faiss import faiss

SETS = {
    "sift": partial(data.sift, n_queries=10_000),
    "phrases": data.phrases,
    "words": data.words,
}
SAMPLE = 1000  # Of the queries, on which Faiss's many settings are tried.


@dataclass
class Contender:
    search: object  # Takes queries, k, an effort and threads, and gives ids.
    efforts: list
    seconds: float
    file_bytes: int = 0


def timed(function):
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def kept(name, build, save, load):
    """Return a peer's index, the seconds that it took to build, and the size of its file."""
    path, note = data.CACHE / f"{name}.index", data.CACHE / f"{name}.json"
    if not note.exists():
        seconds, index = timed(build)
        save(index, str(path))
        note.write_text(json.dumps(seconds))
    return load(str(path)), json.loads(note.read_text()), path.stat().st_size


def steps(low, high):
    return np.unique(np.geomspace(low, high, 127).astype(int)).tolist()


class Contest:
    def __init__(self, name):
        self.name, (self.base, self.queries) = name, SETS[name]()
        seconds, self.index = timed(self.build)
        with tempfile.TemporaryDirectory() as folder:
            self.index.save(Path(folder, "index"))
            size = Path(folder, "index").stat().st_size
        self.ours = Contender(
            self.search, (1 - np.geomspace(0.2, 1e-4, 127)).tolist(), seconds, size
        )

    def build(self):
        index = VectorIndex(random_state=0)
        index.add(self.base)
        return index

    def search(self, queries, k, recall, n_threads):
        return self.index.search(queries, k, n_jobs=n_threads, recall=recall)[1]

    @cached_property
    def truth(self):
        path = data.CACHE / f"{self.name}-truth.npy"
        if not path.exists():
            np.save(path, self.index.search(self.queries, 100, recall=1)[1])
        return np.load(path)

    def recall(self, ids):
        """A row as near as the last true neighbour counts as one, since the sets hold copies."""
        queries, k = self.queries[: len(ids)], ids.shape[1]
        truth = self.truth[: len(ids), :k]
        is_found = np.array([np.isin(found, true) for found, true in zip(ids, truth, strict=True)])
        query, place = np.nonzero(~is_found & (ids >= 0))
        pair = ids[query, place], truth[query, -1]
        found, last = (np.square(self.base[rows] - queries[query]).sum(axis=1) for rows in pair)
        return (is_found.sum() + (found <= last).sum()) / ids.size

    @cached_property
    def graph(self):
        def build():
            index = SymqgIndex(self.base.shape[1], seed=0)
            index.add(self.base, num_threads=2)
            return index

        index, seconds, size = kept(f"{self.name}-graph", build, SymqgIndex.save, SymqgIndex.load)

        def search(queries, k, breadth, n_threads):
            return index.search(queries, k, breadth, num_threads=n_threads)[0]

        return Contender(search, steps(10, 1500), seconds, size)

    @cached_property
    def ivfs(self):
        """For two numbers of lists: the index, its seconds to build, and its size."""
        built = []
        for n_lists in (1024, 4096):
            factory = f"IVF{n_lists},PQ{self.base.shape[1] // 2}x4fs"
            build = partial(faiss_peers.from_factory, factory, self.base, 64 * n_lists)
            name = f"{self.name}-ivf{n_lists}"
            built.append(kept(name, lambda b=build: b().index, faiss.write_index, faiss.read_index))
        return built

    @cached_property
    def store(self):
        return faiss_peers.refiners(self.base)[0]

    def least_effort(self, contender, k, goal, count=None):
        def suffices(effort):
            return self.recall(contender.search(self.queries[:count], k, effort, 2)) >= goal

        at = bisect_left(contender.efforts, True, key=suffices)
        return contender.efforts[at] if at < len(contender.efforts) else None

    def best_ivf(self, k, goal):
        """Return the quickest IVF and depth of refinement at this recall, and its probes."""

        def search(index, factor, queries, k, n_probes, n_threads):
            index.nprobe, refined = n_probes, faiss.IndexRefine(index, self.store)
            refined.k_factor = factor
            faiss.omp_set_num_threads(n_threads)
            return refined.search(queries, k)[1]

        trials = []
        for index, seconds, _ in self.ivfs:
            for factor in (3, 6, 12, 24):
                probes = steps(2, index.nlist // 2)[::2]
                contender = Contender(partial(search, index, factor), probes, seconds)
                if effort := self.least_effort(contender, k, goal, SAMPLE):
                    call = partial(contender.search, self.queries[:SAMPLE], k, effort, 2)
                    trials.append((timed(call)[0], contender, effort))
        return min(trials, key=lambda trial: trial[0])[1:] if trials else (None, None)

    def speed_rows(self, k, goal, with_graph=True):
        entries = [self.ours, self.graph][: 1 + with_graph]
        entries = [(each, self.least_effort(each, k, goal)) for each in entries]
        entries.append(self.best_ivf(k, goal))
        for n_threads in (1, 2):
            calls = [
                partial(each.search, self.queries, k, effort, n_threads) if effort else list
                for each, effort in entries
            ]
            seconds, found = harness.race(*calls, budget=3, pause=0.02)
            cells = [
                f"{len(ids) / taken:,.0f} at {self.recall(ids):.3f}" if len(ids) else "not reached"
                for taken, ids in zip(seconds, found, strict=True)
            ]
            targets = (1.5, 1.5) if self.name == "words" else (2, 3)
            ratios = [
                harness.ratio(taken / seconds[0], target * (k == 10)) if len(ids) else ""
                for taken, ids, target in zip(
                    seconds[1:], found[1:], targets[1 - with_graph :], strict=True
                )
            ]
            yield self.name, k, goal, n_threads, *cells, *ratios

    def few_row(self, goal, batch):
        def in_turn(contender, effort):
            for start in range(0, 5000, batch):
                contender.search(self.queries[start : start + batch], 10, effort, 1)

        calls = (
            partial(in_turn, c, self.least_effort(c, 10, goal)) for c in (self.ours, self.graph)
        )
        ours, theirs = harness.race(*calls, budget=2)[0]
        ratio = harness.ratio(theirs / ours, 1)
        return self.name, goal, batch, f"{200 * ours:.0f}", f"{200 * theirs:.0f}", ratio

    def build_row(self):
        ours, graph, ivfs = self.ours, self.graph, [seconds for _, seconds, _ in self.ivfs]
        smaller = harness.ratio(graph.file_bytes / ours.file_bytes, 3)
        return (
            self.name,
            f"{ours.seconds:.1f}",
            f"{graph.seconds:.0f}: {harness.ratio(graph.seconds / ours.seconds, 4)}",
            " / ".join(f"{each:.1f}: {harness.ratio(each / ours.seconds, 1)}" for each in ivfs),
            f"{ours.file_bytes / 1e6:,.0f}",
            f"{graph.file_bytes / 1e6:,.0f}: {smaller}",
        )


contest = cache(Contest)


def speed(cases=((10, 0.95), (10, 0.99))):
    header = ["Set", "k", "Recall", "Threads", "VectorIndex", "SymphonyQG", "Faiss IVF"]
    harness.print_table(
        "Queries a second, 10,000 to a call",
        [*header, "Ratio to SymphonyQG", "To Faiss"],
        (row for name in SETS for case in cases for row in contest(name).speed_rows(*case)),
    )


def hundred():
    speed([(100, 0.95)])


def avx2():
    level, theirs = hashldl.simd_level(), faiss.SIMDConfig.get_level()
    _core.set_simd_level("avx2")
    faiss.SIMDConfig.set_level(faiss.SIMDLevel_AVX2)
    harness.print_table(
        "Queries a second, both on AVX2",
        ["Set", "k", "Recall", "Threads", "VectorIndex", "Faiss IVF", "Ratio"],
        (row for name in ("sift", "phrases") for row in contest(name).speed_rows(10, 0.95, False)),
    )
    _core.set_simd_level(level)
    faiss.SIMDConfig.set_level(theirs)


def few_queries():
    cases = (0.95, 1), (0.99, 1), (0.95, 100)
    harness.print_table(
        "Microseconds a query on one thread",
        ["Set", "Recall", "Queries a call", "VectorIndex", "SymphonyQG", "Ratio"],
        (contest(name).few_row(*case) for name in SETS for case in cases),
    )


def building():
    harness.print_table(
        "Seconds to build on two threads, and megabytes in the file",
        ["Set", "VectorIndex", "SymphonyQG", "IVF of 1,024 / 4,096 lists", "File", "SymphonyQG's"],
        (contest(name).build_row() for name in SETS),
    )


def adding():
    """USearch has a twentieth of the rows, which can only help it."""

    def row(name):
        base, index, rows = contest(name).base, contest(name).index, contest(name).queries[:2000]
        graph = USearch(ndim=base.shape[1], metric="l2sq")
        graph.add(np.arange(len(base) // 20), base[: len(base) // 20])
        ours, ids = timed(lambda: [index.add(row)[0] for row in rows])
        theirs = timed(lambda: [graph.add(len(graph), row) for row in rows])[0]
        index.remove(ids)
        return name, f"{500 * ours:.0f}", f"{500 * theirs:.0f}", harness.ratio(theirs / ours, 1)

    header = ["Set", "VectorIndex", "USearch", "Ratio"]
    harness.print_table("Microseconds to add one row", header, map(row, ("sift", "phrases")))


def ten_million():
    """Each row lies at a random point between a SIFT descriptor and one of its 30 neighbours."""
    random, path = np.random.default_rng(0), data.CACHE / "ten-million.npy"
    base, queries = SETS["sift"]()
    if not path.exists():
        index = VectorIndex(random_state=0)
        index.add(base)
        neighbours = index.search(base, 31, recall=0.8)[1]
        rows = np.lib.format.open_memmap(path, "w+", np.uint8, (10 * len(base), base.shape[1]))
        for part in np.split(rows, 10):
            others = neighbours[np.arange(len(base)), random.integers(1, 31, len(base))]
            part[:] = np.rint(
                base + random.random((len(base), 1), np.float32) * (base[others] - base)
            )
        rows.flush()
    rows = np.load(path, mmap_mode="r")
    rows.max()  # Into the page cache.

    def row(count):
        index = VectorIndex(random_state=0)
        build = partial(timed, partial(index.add, rows[:count], copy=False))
        memory, (seconds, _) = harness.peak_memory(build)
        (taken,), ((found, _),) = harness.race(partial(index.search, queries, n_jobs=1), budget=2)
        recall = (found[:1000] <= index.search(queries[:1000], recall=1)[0][:, -1:]).mean()
        return count, seconds, 1e6 * taken / len(queries), recall, memory / 1e9

    small, large = row(len(rows) // 10), row(len(rows))
    harness.print_table(
        "Mapped vectors, with defaults",
        ["Rows", "Build (s)", "A query (µs)", "Recall", "Anonymous memory (GB)"],
        [(f"{n:,}", *(f"{x:.3g}" for x in figures)) for n, *figures in (small, large)],
    )
    met = large[1] <= 12 * small[1] and large[2] <= 4 * small[2] and large[4] < 2
    print(f"Target: {harness.verdict(met)}\n")


if __name__ == "__main__":
    harness.main(__doc__, building, speed, few_queries, hundred, avx2, adding, ten_million)
