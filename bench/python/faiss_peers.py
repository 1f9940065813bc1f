"""Faiss's indexes for vectors, each with the best preprocessing that a short trial finds."""

import time
from dataclasses import dataclass

import numpy as np

from tuned_faiss import faiss

TRAINING_ROWS = 32_768  # As many as VectorIndex takes.
K = 10


def recall(ids, truth):
    return (ids[:, :, None] == truth[:, None]).any(axis=2).mean()


@dataclass
class Built:
    name: str
    index: object
    seconds: float


def build(name, make, base, n_training=TRAINING_ROWS):
    start = time.perf_counter()
    index = make()
    index.train(base[np.random.default_rng(0).permutation(len(base))[:n_training]])
    index.add(base)
    return Built(name, index, time.perf_counter() - start)


def quantiser(n_features, n_bytes, sub_bits, width, rounds):
    """Return PCA to `width`, then OPQ for this very quantiser unless `rounds` is 0, then PQ."""
    m = n_bytes * 8 // sub_bits
    kind = faiss.IndexPQ if sub_bits == 8 else faiss.IndexPQFastScan
    index = faiss.IndexPreTransform(kind(width, m, sub_bits))
    if rounds:
        rotation = faiss.OPQMatrix(width, m)
        trainer = faiss.ProductQuantizer(width, m, sub_bits)
        rotation.pq, rotation.niter, rotation.referenced_objects = trainer, rounds, [trainer]
        index.prepend_transform(rotation)
    if width < n_features:
        index.prepend_transform(faiss.PCAMatrix(n_features, width))
    return index


def fuse_transforms(index):
    """Multiply PCA and OPQ into one matrix, so that a query pays for one product."""
    if index.chain.size() < 2:
        return index
    pca, rotation = (faiss.downcast_VectorTransform(index.chain.at(i)) for i in (0, 1))
    R, A = (faiss.vector_to_array(t.A).reshape(t.d_out, t.d_in) for t in (rotation, pca))
    fused = faiss.LinearTransform(pca.d_in, rotation.d_out, True)
    faiss.copy_array_to_vector((R @ A).ravel(), fused.A)
    faiss.copy_array_to_vector(R @ faiss.vector_to_array(pca.b), fused.b)
    fused.is_trained = True
    result = faiss.IndexPreTransform(fused, faiss.downcast_index(index.index))
    result.referenced_objects.append(index)
    return result


def product_quantisers(base, queries, n_bytes, sub_bits):
    """Yield plain PQ where it applies, and last OPQ at the PCA width that a short trial favours."""
    n_features, m = base.shape[1], n_bytes * 8 // sub_bits
    widths = sorted({min(n_features // m * m, n_bytes * f) for f in (4, 8, 16)})
    trial_base = base[:20_000]
    truth = faiss.knn(queries, trial_base, K)[1]

    def trial(width):
        make = lambda: quantiser(n_features, n_bytes, sub_bits, width, 3)  # noqa: E731
        return recall(build("", make, trial_base, 10_000).index.search(queries, K)[1], truth)

    def full(width, rounds):
        name = (
            f"PCA{width}," * (width < n_features) + f"OPQ{m}," * bool(rounds) + f"PQ{m}x{sub_bits}"
        )
        built = build(name, lambda: quantiser(n_features, n_bytes, sub_bits, width, rounds), base)
        built.index = fuse_transforms(built.index)
        return built

    if n_features % m == 0:
        yield full(n_features, 0)
    yield full(max(widths, key=trial) if len(widths) > 1 else widths[0], faiss.OPQMatrix().niter)


def from_factory(name, base, n_training=TRAINING_ROWS):
    return build(name, lambda: faiss.index_factory(base.shape[1], name), base, n_training)


def rabitq(base, n_bytes, suffix=""):
    """RaBitQ stores 8 bytes of factors beside one bit for each dimension."""
    width = min(base.shape[1], 8 * (n_bytes - 8))
    return from_factory(f"{'PCAR' if width < base.shape[1] else 'RR'}{width},RaBitQ{suffix}", base)


def refiners(base):
    """Return the exact stores that Faiss can rerank from: float32, and a narrow one if lossless."""
    names = ["Flat"]
    if np.array_equal(base, base.astype(np.uint8)):
        stores = [faiss.IndexScalarQuantizer(base.shape[1], faiss.ScalarQuantizer.QT_8bit_direct)]
    elif np.array_equal(base, base.astype(np.float16)):
        stores = [faiss.IndexScalarQuantizer(base.shape[1], faiss.ScalarQuantizer.QT_fp16)]
    else:
        stores = []
    stores += [faiss.index_factory(base.shape[1], name) for name in names]
    for store in stores:
        store.add(base)
    return stores


def refined_search(index, store):
    refined = faiss.IndexRefine(index, store)

    def search(queries, depth):
        refined.k_factor = depth / K + 1e-3
        return refined.search(queries, K)[1]

    return search
