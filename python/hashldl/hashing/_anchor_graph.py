"""The anchor graph of Liu et al. (2011), which AGH and DGH share.

Z holds each row's weights on its nearest anchors. The graph's similarity is A = Z Λ⁻¹ Zᵀ, with
Λ = diag(Zᵀ1), and is never formed.
"""

import warnings
from dataclasses import KW_ONLY
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController

from hashldl import _core
from hashldl._base.estimator import generator, with_parameters
from hashldl._base.progress import track
from hashldl._base.threads import one_blas_thread, parallel_map, thread_count
from hashldl._base.types import Array, Codes, Seed
from hashldl._base.validation import check_integer
from hashldl._linalg.axes import top_eigenvectors
from hashldl._rows.sampling import finite_sample, sample_rows
from hashldl._rows.training_set import TrainingSet
from hashldl.codes import n_words
from hashldl.hashing.base import Hasher
from hashldl.kernel_features import MAX_ANCHORS, GaussianKernel, gaussian, typical_points

_DEFAULT_ANCHORS = 300
_KMEANS_ROWS_PER_ANCHOR = 40
_KMEANS_MAX_ROWS = 32_768
_KMEANS_ROUNDS = 10
_MIN_EIGENVALUE = 1e-6


class Links(NamedTuple):
    """Z: each row's nearest anchors, and its weights on them, which sum to 1."""

    anchors: Array
    weights: Array

    def matrix(self, n_anchors: int, dtype: Any = np.float64) -> Any:
        n_rows, per_row = self.anchors.shape
        starts = np.arange(n_rows + 1) * per_row
        entries = self.weights.ravel().astype(dtype), self.anchors.flatten(), starts
        return scipy.sparse.csr_array(entries, (n_rows, n_anchors))


def _nearest_anchors(distances: Array, count: int) -> tuple[Array, Array]:
    """Return the numbers and values of each row's least `distances`, which are overwritten."""
    rows = np.arange(len(distances))
    anchors = np.empty((len(rows), count), np.int32)
    least = np.empty((len(rows), count), np.float32)
    for rank in range(count):
        anchors[:, rank] = nearest = distances.argmin(axis=1)
        least[:, rank] = distances[rows, nearest]
        distances[rows, nearest] = np.inf
    return anchors, least


def link(kernel: GaussianKernel, X: Array, rows: slice, n_nearest: int) -> Links:
    anchors, least = _nearest_anchors(kernel.squared_distances(X, rows), n_nearest)
    # Measuring from the nearest anchor changes no ratio, and keeps far rows from 0 / 0.
    weights = gaussian(least - least[:, :1], kernel.width)
    return Links(anchors, weights / weights.sum(axis=1, keepdims=True))


@cache
def _openmp() -> Any:
    return ThreadpoolController().select(user_api="openmp")


def _cluster(points: Array, n_anchors: int, random: np.random.Generator) -> Array:
    """Return the distinct centres that k-means finds."""
    from sklearn.cluster import KMeans

    start = sample_rows(points, n_anchors, random)
    kmeans = KMeans(len(start), init=start, n_init=1, max_iter=_KMEANS_ROUNDS, tol=0)
    # One OpenMP thread gives the same centres on every machine, and cannot hang a forked child.
    with _openmp().limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Fewer distinct rows than anchors.
        kmeans.fit(points)
    return np.unique(kmeans.cluster_centers_[np.unique(kmeans.labels_)], axis=0)


class AnchorGraph:
    """The graph of the training rows."""

    def __init__(self, links: Links, n_anchors: int) -> None:
        self.links, self.n_rows = links, len(links.anchors)
        self.Z = links.matrix(n_anchors)
        self.degrees = self.Z.sum(axis=0)
        self.inverse_degrees = (self.degrees > 1e-9) / self.degrees.clip(1e-9)

    def eigenvectors(self, count: int) -> tuple[Array, Array]:
        """Return up to `count` leading eigenvalues of A, and W such that ZW holds their vectors.

        The constant vector is left out, and the others have a mean square of 1.
        """
        roots = np.sqrt(self.inverse_degrees)
        overlaps = (self.Z.T @ self.Z).toarray()
        overlaps -= np.outer(self.degrees, self.degrees) / self.n_rows
        values, vectors = top_eigenvectors(overlaps * roots * roots[:, None], count)
        real = values > _MIN_EIGENVALUE
        return values[real], roots[:, None] * vectors[:, real] * np.sqrt(self.n_rows / values[real])


@with_parameters
class AnchorGraphHasher(Hasher):
    """Base of the hashers whose scores for a row x are ``z(x) @ anchor_scores_``."""

    n_bits: int = 64
    _: KW_ONLY
    n_anchors: int | None = None
    n_nearest: int = 3
    max_samples: int | None = 100_000
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _learn_scores(
        self, graph: AnchorGraph, eigenvalues: Array, W: Array, random: np.random.Generator
    ) -> Array:
        """Return each anchor's score for each bit, given the result of `graph.eigenvectors`."""
        return W

    def _count_anchors(self) -> int:
        if self.n_anchors is None:
            count = min(max(_DEFAULT_ANCHORS, 2 * self.n_bits), MAX_ANCHORS)
        else:
            count = check_integer("n_anchors", self.n_anchors, 2, MAX_ANCHORS)
        if self.n_bits >= count:
            raise ValueError(
                f"`n_bits={self.n_bits}` must be below n_anchors, which is {count:,} "
                f"and can be at most {MAX_ANCHORS:,}"
            )
        return count

    def _learn(self, data: TrainingSet) -> None:
        n_anchors, random = self._count_anchors(), generator(self.random_state)
        n_nearest = check_integer("n_nearest", self.n_nearest, 1, n_anchors)
        X = data.sample(self.max_samples, random).features
        with one_blas_thread():
            self._place_anchors(X, n_anchors, n_nearest, random)
            graph = self._build_graph(X)
            eigenvalues, W = graph.eigenvectors(self.n_bits)
            if len(eigenvalues) < self.n_bits:
                raise ValueError(
                    f"the anchor graph gives at most {len(eigenvalues)} bits, not {self.n_bits}: "
                    f"X has too few distinct rows (n_samples={len(X)})"
                )
            scores = self._learn_scores(graph, eigenvalues, W, random)
        self.anchor_scores_ = np.ascontiguousarray(scores, np.float32)

    def _place_anchors(
        self, X: Array, n_anchors: int, n_nearest: int, random: np.random.Generator
    ) -> None:
        n_rows = min(_KMEANS_ROWS_PER_ANCHOR * n_anchors, _KMEANS_MAX_ROWS)
        centring, points = typical_points(finite_sample(X, n_rows, random))
        points = points.astype(np.float32)
        anchors = _cluster(points, n_anchors, random)
        self.n_nearest_ = min(n_nearest, len(anchors))
        among_points = GaussianKernel(np.zeros(X.shape[1]), np.ones(X.shape[1]), anchors, 1)
        reach = [
            _nearest_anchors(among_points.squared_distances(points, rows), self.n_nearest_)[1]
            for rows in among_points.chunks(len(points))
        ]
        width = np.sqrt(np.vstack(reach)[:, -1]).mean(dtype=np.float64) ** 2
        self.kernel_ = GaussianKernel(*centring, anchors, max(width, 1e-12))

    def _link(self, X: Array, rows: slice) -> Links:
        return link(self.kernel_, X, rows, min(self.n_nearest_, len(self.kernel_.anchors)))

    def _build_graph(self, X: Array) -> AnchorGraph:
        chunks = self.kernel_.chunks(len(X))
        parts = parallel_map(lambda rows: self._link(X, rows), chunks, thread_count(self.n_jobs))
        columns = zip(*track(parts, "Graph", self.verbose, len(chunks)), strict=True)
        return AnchorGraph(Links(*map(np.vstack, columns)), len(self.kernel_.anchors))

    def _encode(self, X: Array, n_threads: int) -> Codes:
        width = n_words(self.anchor_scores_.shape[1])

        def encode(rows: slice) -> Codes:
            codes = np.zeros((rows.stop - rows.start, width), np.uint64)
            _core.update_graph_codes(
                *self._link(X, rows), self.anchor_scores_, None, codes, None, 1
            )
            return codes

        return self.kernel_.fill(np.empty((len(X), width), np.uint64), encode, n_threads)

    def _project(self, X: Array, n_threads: int) -> Array:
        n_anchors, n_bits = self.anchor_scores_.shape
        return self.kernel_.fill(
            np.empty((len(X), n_bits), np.float32),
            lambda rows: self._link(X, rows).matrix(n_anchors, np.float32) @ self.anchor_scores_,
            n_threads,
        )
