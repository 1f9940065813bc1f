import numpy as np


def pack(bits):
    codes = np.zeros((len(bits), -(-bits.shape[1] // 64)), np.uint64)
    for j, column in enumerate(bits.T):
        codes[:, j // 64] |= column.astype(np.uint64) << np.uint64(j % 64)
    return codes


def distances(queries, base, metric="hamming"):
    """All pairwise distances between rows of bools."""
    shared = queries.astype(np.float64) @ base.T
    either = queries.sum(axis=1)[:, None] + base.sum(axis=1) - shared
    if metric == "hamming":
        return (either - shared).astype(np.int32)
    # Of the floats next to the fraction, one that agrees with the similarity as a float.
    similarity = np.where(either > 0, shared / np.maximum(either, 1), 1)
    distance = np.minimum((either - shared) / np.maximum(either, 1), 1 - similarity)
    return np.where(1 - distance < similarity, np.nextafter(distance, 0), distance)


def top_k(matrix, k):
    rows = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(matrix, rows, axis=1), rows


def neighbour_weights(matrix, k):
    """Rows nearer than the k-th count fully, and those tied with it share what is left."""
    k = min(k, matrix.shape[1])
    kth = np.sort(matrix, axis=1)[:, k - 1 : k]
    nearer, tied = matrix < kth, matrix == kth
    return (nearer + tied * ((k - nearer.sum(axis=1)) / tied.sum(axis=1))[:, None]) / k
