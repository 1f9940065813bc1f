"""The benchmarks' data. HASHLDL_DATA names the folder of public sets; see docs/benchmarks.md."""

import gzip
import os
from pathlib import Path

import numpy as np

from hashldl import datasets

CACHE = Path(__file__).parents[2] / "build" / "bench-data"
_FASHION = Path("/usr/share/datasets/fashion-mnist")
_WALLPAPERS = Path("/usr/share/backgrounds")


def public(name):
    if "HASHLDL_DATA" not in os.environ:
        raise SystemExit(f"set HASHLDL_DATA to a folder that holds {name}")
    return Path(os.environ["HASHLDL_DATA"], name)


def ldl_names():
    return sorted(path.stem for path in public("ldl").iterdir() if path.suffix in (".mat", ".npz"))


def ldl(name):
    """Features and distributions of a set in HASHLDL_DATA/ldl."""
    return datasets.load(next(public("ldl").glob(f"{name}.*")), normalize=True)


def synthetic_ldl(n_rows, n_features, n_labels, seed=0):
    """Float32 features, with distributions that are a noisy softmax of them."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((n_rows, n_features), np.float32)
    logits = X @ random.standard_normal((n_features, n_labels), np.float32) / np.sqrt(n_features)
    return X, datasets.normalize(np.exp(logits + 0.5 * random.standard_normal(logits.shape)))


def fashion_mnist():
    """Raw float32 pixels and classes: base, queries, base classes, query classes."""

    def read(name, header_bytes):
        raw = gzip.decompress((_FASHION / f"{name}-ubyte.gz").read_bytes())
        return np.frombuffer(raw, np.uint8, offset=header_bytes)

    parts = ("train", "t10k")
    images = [read(f"{p}-images-idx3", 16).reshape(-1, 784).astype(np.float32) for p in parts]
    return *images, *(read(f"{p}-labels-idx1", 8) for p in parts)


def _shuffled_split(vectors, n_base, n_queries):
    order = np.random.default_rng(0).permutation(len(vectors))
    base, queries = order[n_queries:][:n_base], order[:n_queries]
    return vectors[base].astype(np.float32), vectors[queries].astype(np.float32)


def sentences(n_queries=1000):
    """Sentence embeddings: base and queries."""
    return _shuffled_split(ldl("vader_minilm")[0], None, n_queries)


def sift(n_base=1_000_000, n_queries=1000):
    """SIFT descriptors of Debian's wallpapers, computed once: base and queries."""
    cached = CACHE / "sift.npy"
    if not cached.exists():
        import cv2

        detector = cv2.SIFT_create(contrastThreshold=0.01)
        paths = sorted({path.resolve() for path in _WALLPAPERS.rglob("*.jpg")})
        found = [detector.detectAndCompute(cv2.imread(str(path), 0), None)[1] for path in paths]
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(cached, np.vstack([part for part in found if part is not None]).astype(np.uint8))
    vectors = np.load(cached)
    if len(vectors) < n_base + n_queries:
        raise SystemExit(f"only {len(vectors):,} descriptors: add wallpapers and delete {cached}")
    return _shuffled_split(vectors, n_base, n_queries)


def phrases(n_base=1_000_000, n_queries=10_000):
    """MiniLM embeddings of dictionary phrases: base and queries."""
    if not (CACHE / "phrases.npy").exists():
        raise SystemExit(f"make {CACHE / 'phrases.npy'} first; see docs/benchmarks.md")
    vectors = np.load(CACHE / "phrases.npy", mmap_mode="r")
    return vectors[:n_base].astype(np.float32), vectors[-n_queries:].astype(np.float32)


def words(n_queries=10_000):
    """The distinct word vectors of spaCy's en_core_web_lg, at length 1: base and queries."""
    if not (CACHE / "words.npy").exists():
        raise SystemExit(f"copy en_core_web_lg's vocab/vectors to {CACHE / 'words.npy'}")
    vectors = np.unique(np.load(CACHE / "words.npy"), axis=0)
    vectors = vectors[vectors.any(axis=1)]
    return _shuffled_split(vectors / np.linalg.norm(vectors, axis=1)[:, None], None, n_queries)
