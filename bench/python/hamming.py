"""HammingIndex beside Faiss's IndexBinaryFlat, in the faster of its two modes, and USearch."""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from usearch.index import MetricKind
from usearch.index import search as usearch

import data
import harness
import hashldl
from hashldl import DBCHash, HammingIndex, _core, codes
from tuned_faiss import faiss

LENGTHS = (64, 128, 256, 512, 1024)
MILLION, N_QUERIES = 1_000_000, 256


def random_codes(count, n_bits, seed=0):
    words = np.random.default_rng(seed).integers(
        0, 2**64, (count, codes.n_words(n_bits)), np.uint64
    )
    return codes.clear_padding(words, n_bits)


def target(on_avx512):
    return on_avx512 if hashldl.simd_level() == "avx512" else min(on_avx512, 2)


class Pair:
    """The same codes in both libraries."""

    def __init__(self, n_bits, base=None, queries=None):
        self.base = random_codes(MILLION, n_bits) if base is None else base
        self.queries = random_codes(N_QUERIES, n_bits, 1) if queries is None else queries
        self.query_bytes = codes.to_bytes(self.queries, n_bits)
        self.ours, self.faiss = HammingIndex(n_bits), faiss.IndexBinaryFlat(n_bits)
        self.ours.add(self.base)
        self.faiss.add(codes.to_bytes(self.base, n_bits))

    def faiss_search(self, queries, k, use_heap, **options):
        self.faiss.use_heap = use_heap
        return self.faiss.search(queries, k, **options)

    def race(self, k, n_threads, allow=None):
        """Return our seconds and Faiss's."""
        options = {}
        if allow is not None:
            bitmap = np.packbits(np.bincount(allow, minlength=len(self.base)), bitorder="little")
            options["params"] = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))
        with harness.threads(n_threads):
            (ours, *theirs), results = harness.race(
                lambda: self.ours.search(self.queries, k, allow, n_threads),
                lambda: self.faiss_search(self.query_bytes, k, True, **options),
                lambda: self.faiss_search(self.query_bytes, k, False, **options),
                repeats=9,
                budget=1.5,
                pause=0.02 * (n_threads - 1),
            )
        assert all(np.array_equal(results[0][0], other[0]) for other in results[1:])
        return ours, min(theirs)

    def ratios(self, k, goal, allow=None):
        races = [self.race(k, n_threads, allow) for n_threads in (1, 2)]
        return " / ".join(harness.ratio(theirs / ours, goal) for ours, theirs in races)

    def one_at_a_time(self, count):
        """Return the seconds a query, ours and Faiss's, with each side's default threads."""
        ours = [self.queries[i % N_QUERIES][None] for i in range(count)]
        theirs = [self.query_bytes[i % N_QUERIES][None] for i in range(count)]
        search = self.ours.search
        times = harness.race(lambda: [search(query, 10) for query in ours])[0]
        search = self.faiss.search
        for self.faiss.use_heap in (True, False):
            times += harness.race(lambda: [search(query, 10) for query in theirs])[0]
        return times[0] / count, min(times[1:]) / count

    def usearch_seconds(self, metric, k):
        base, queries = self.base.view(np.uint8), self.queries[:32].view(np.uint8)
        run = lambda: usearch(base, queries, k, metric, exact=True, threads=1, dtype="b1")  # noqa: E731
        return harness.race(run, repeats=2)[0][0] * N_QUERIES / len(queries)


@contextmanager
def held_to_avx2():
    before = hashldl.simd_level(), faiss.SIMDConfig.get_level()
    _core.set_simd_level("avx2")
    faiss.SIMDConfig.set_level(faiss.SIMDLevel_AVX2)
    yield
    _core.set_simd_level(before[0])
    faiss.SIMDConfig.set_level(before[1])


def headline():
    def column(n_bits, top_100, top_1000, single):
        pair, per_code = Pair(n_bits), 1e9 / (MILLION * N_QUERIES)
        ours, theirs = pair.race(100, 1)
        cells = {
            "k = 10": pair.ratios(10, target(top_100)),
            "k = 100": pair.ratios(100, target(top_100)),
            "k = 1,000": pair.ratios(1000, target(top_1000)),
        }
        if "avx2" in _core.supported_simd_levels():
            with held_to_avx2():
                cells["k = 100, both on AVX2"] = pair.ratios(100, 2)
        one, faiss_one = pair.one_at_a_time(20)
        return cells | {
            "One query, k = 10, default threads": harness.ratio(faiss_one / one, single),
            "ns a code, k = 100: hashldl": f"{ours * per_code:.3f}",
            "ns a code: Faiss": f"{theirs * per_code:.2f}",
            "ns a code: USearch": f"{pair.usearch_seconds(MetricKind.Hamming, 100) * per_code:.1f}",
        }

    goals = (10, 6, 4, 3, 3), (5, 4, 3, 3, 3), (5, 4, 2, 1.5, 1.5)
    columns = list(map(column, LENGTHS, *goals, strict=True))
    harness.print_table(
        f"A million codes, 256 queries, against Faiss {faiss.__version__} "
        f"({faiss.SIMDConfig.get_level_name()}), at one thread / two",
        ["Bits", *LENGTHS],
        ([name, *(cells[name] for cells in columns)] for name in columns[0]),
    )


def learned_codes():
    X, D = data.synthetic_ldl(MILLION, 20, 3)
    hasher = DBCHash(random_state=0).fit(X, np.eye(3)[D.argmax(axis=1)] * 0.7 + 0.1)
    return Pair(128, hasher.codes_, hasher.transform(X[:N_QUERIES]))


def far_to_near():
    base = random_codes(MILLION, 128)
    near_zero = codes.pack(np.random.default_rng(0).random((N_QUERIES, 128)) < 0.03)
    return Pair(128, base[np.argsort(-np.bitwise_count(base).sum(axis=1, dtype=int))], near_zero)


def radius_ratio(pair, radius, n_threads):
    with harness.threads(n_threads):
        (ours, theirs), (found, (starts, *_)) = harness.race(
            lambda: pair.ours.radius_search(pair.queries, radius, n_jobs=n_threads),
            lambda: pair.faiss.range_search(pair.query_bytes, radius + 1),  # Its bound is open.
        )
    assert [len(ids) for ids in found[1]] == np.diff(starts).tolist()
    return harness.ratio(theirs / ours, 2)


def other_shapes():
    def rows():
        for n_bits in (96, 160, 384, 768):
            yield f"{n_bits} bits", Pair(n_bits).ratios(100, 2)
        learned = learned_codes()
        n_distinct = len(_core.Groups(learned.base).sizes)
        yield f"Learned codes, {n_distinct:,} distinct", learned.ratios(100, 2)
        yield "Sorted from far to near", far_to_near().ratios(100, 2)
        yield "10,000 codes", Pair(128, random_codes(10_000, 128)).ratios(100, 2)
        yield "20 million codes", Pair(128, random_codes(20 * MILLION, 128)).ratios(100, 2)
        pair = Pair(256)
        yield "Radius 102 of 256 bits", " / ".join(radius_ratio(pair, 102, n) for n in (1, 2))
        unfiltered = pair.race(100, 1)[0]
        for share in (0.5, 0.01):
            allow = np.flatnonzero(np.random.default_rng(2).random(MILLION) < share)
            time = pair.race(100, 1, allow)[0] / unfiltered
            name = f"Filter keeps {share:.0%}, 256 bits ({time:.2f} of the unfiltered time)"
            yield name, pair.ratios(100, 2, allow)
        jaccard = HammingIndex(256, "jaccard")
        jaccard.add(pair.base)
        (ours,), _ = harness.race(lambda: jaccard.search(pair.queries, 100, n_jobs=1))
        theirs = pair.usearch_seconds(MetricKind.Tanimoto, 100)
        yield "Jaccard, 256 bits, against USearch, one thread", harness.ratio(theirs / ours, 2)
        ours, theirs = Pair(128, random_codes(1000, 128)).one_at_a_time(5000)
        yield f"One query on 1,000 codes ({ours * 1e6:.1f} µs)", harness.ratio(theirs / ours, 1)

    title = "A million codes of 128 bits, 256 queries and k = 100, unless stated"
    harness.print_table(title, ["Case", "Against Faiss, one thread / two"], rows())


def memory():
    def grown(base, n_bits, step):
        index = HammingIndex(n_bits)
        for start in range(0, len(base), step):
            index.add(base[start : start + step])
        return index

    base = random_codes(8 * MILLION, 128)
    added, index = harness.peak_memory(lambda: grown(base, 128, 1000))
    searching, _ = harness.peak_memory(lambda: index.search(base[:N_QUERIES], 100))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "index.hldl")
        grown(random_codes(8 * MILLION, 1024), 1024, MILLION).save(path)
        (mapped, read), _ = harness.race(
            lambda: hashldl.load(path, mmap=True), lambda: hashldl.load(path)
        )
    share = added / base.nbytes
    rows = [
        (
            "8 million codes of 128 bits, added 1,000 at a time",
            f"{share:.2f}x their bytes",
            share <= 1.15,
        ),
        ("Added by a search of 256 queries, k = 100", f"{searching / 1e6:.1f} MB", searching < 5e6),
        (
            "Opening 1 GB",
            f"{mapped * 1e3:.2f} ms mapped, {read * 1e3:.0f} ms read",
            mapped < read / 20,
        ),
    ]
    rows = [(name, value, harness.verdict(met)) for name, value, met in rows]
    harness.print_table("Memory and files", ["Measure", "Value", "Target"], rows)


if __name__ == "__main__":
    harness.main(__doc__, memory, headline, other_shapes)
