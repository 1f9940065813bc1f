"""Estimating distances from unquantised queries to codes.

A row's score is a weight for each of its bits, which the query sets, plus a bias that is stored in
one byte. For Euclidean distance the bias starts as the reconstruction's squared length. It then
takes in what the code alone cannot tell: how far, and in which direction, the code errs.
"""

from itertools import product
from typing import TYPE_CHECKING, Self

import numpy as np

from hashldl import _core
from hashldl._base.matrices import row_slices
from hashldl._base.threads import for_each, one_blas_thread
from hashldl._base.types import Array, Codes
from hashldl._linalg.centring import find_centring
from hashldl._rows.nearest import lengths_of, nearest_rows
from hashldl._rows.training_set import TrainingSet
from hashldl._saving.storage import Storable
from hashldl.codes import n_words
from hashldl.hashing.codebook import Codebook, without_outliers
from hashldl.hashing.hyperplanes import Hyperplanes

if TYPE_CHECKING:
    from hashldl.hashing.base import Hasher

_TUNING_QUERIES, _TUNING_K, _TUNING_DEPTH = 600, 10, 80
_FAR_LEVELS = 48  # Of 256, for biases above any in training.
# The multiples of the two corrections to choose from.
_EUCLIDEAN_MIXES = list(product((0, 0.4, 0.8, 1.2, 1.6), (0.2, 0.35, 0.5, 0.65)))
_PRODUCT_MIXES = list(product((0, 0.15, 0.3, 0.5, 0.75), (0, 0.3, 0.6, 0.9)))


def _dots(A: Array, B: Array) -> Array:
    return np.einsum("ij,ij->i", A, B)


def _lengths(A: Array) -> Array:
    return np.sqrt(_dots(A, A)).clip(1e-30)


def _bias_terms(codebook: Codebook, by_product: bool, Z: Array, rebuilt: Array) -> Array:
    """Return each row's plain bias and its two corrections, as three rows."""
    errors = Z - rebuilt
    if not by_product:
        return np.array([_dots(rebuilt, rebuilt), _dots(rebuilt, errors), _dots(errors, errors)])
    # Queries that rank a row highly tend to point along it, and along the mean.
    mean = codebook.centring.mean * codebook.centring.scale
    whole, direction = Z + mean, mean / (np.linalg.norm(mean) or 1)
    return -np.array([np.zeros(len(Z)), _dots(whole, errors) / _lengths(whole), errors @ direction])


def _nearest_others(
    base: Array, queries: Array, k: int, metric: str, n_threads: int
) -> tuple[Array, Array]:
    """Return the distances and numbers of the k nearest rows but the query's own, row i."""
    distances, rows, _ = nearest_rows(base, queries, k + 1, metric, n_threads)
    others = np.argsort(rows == np.arange(len(rows))[:, None], kind="stable")[:, :k]
    return np.take_along_axis(distances, others, 1), np.take_along_axis(rows, others, 1)


def _best_mix(
    codebook: Codebook, by_product: bool, Z: Array, rebuilt: Array, terms: Array, n_threads: int
) -> Array:
    """Return the mix under which the first rows, as queries, find most of their nearest rows."""
    mixes = _PRODUCT_MIXES if by_product else _EUCLIDEAN_MIXES
    candidates = np.insert(np.array(mixes, np.float32), 0, 1, axis=1)
    if len(Z) <= 2 * _TUNING_DEPTH:
        return candidates[1]
    queries = Z[:_TUNING_QUERIES]
    if by_product:
        queries = queries + codebook.centring.mean * codebook.centring.scale
        queries /= _lengths(queries)[:, None]
    metric = "inner_product" if by_product else "euclidean"
    true = _nearest_others(np.ascontiguousarray(Z), queries, _TUNING_K, metric, n_threads)[1]
    # With the bias as one more feature, a score is a negated inner product.
    rough_biases = candidates.mean(axis=0) @ terms
    rough, near = _nearest_others(
        np.column_stack([rebuilt, rough_biases]),
        np.column_stack([queries * (1 if by_product else 2), np.full(len(queries), -1)]),
        _TUNING_DEPTH,
        "inner_product",
        n_threads,
    )
    estimated, is_hit = rough - rough_biases[near], (near[:, :, None] == true[:, None]).any(axis=2)
    # Crediting a hit less the lower it ranks is smoother than counting the top k.
    credit = 1 / (1 + (np.arange(_TUNING_DEPTH) / _TUNING_K) ** 4)

    def quality(mix: Array) -> float:
        order = np.argsort(estimated + (mix @ terms)[near], axis=1)
        return float(np.take_along_axis(is_hit, order, 1).sum(axis=0) @ credit)

    return max(candidates, key=quality)


def record_bits(n_bits: int, bias_bits: int) -> int:
    """Return the bits that a row takes: whole bytes, the last of which ends with the bias."""
    return 8 * -(-(n_bits + bias_bits) // 8)


def _levels(biases: Array, count: int) -> Array:
    """Return the bias for each value of the last byte, whose upper bits choose among `count`.

    Levels are fine where the training rows are, and ever coarser far beyond them.
    """
    low, high = biases.min(), biases.max()
    span = max(high - low, 1e-3 * abs(high), 1e-6)
    n_below, n_above = count**2 // 4096, max(1, _FAR_LEVELS * count**2 // 256**2)
    below, above = np.geomspace(0.02, 2, n_below), np.geomspace(500, 1 / n_above, n_above)
    # Squared error is least where levels are as dense as the cube root of the biases' density.
    edges = np.quantile(biases, np.linspace(0, 1, 65))
    ends = np.append(0, np.cumsum((np.diff(edges) + 1e-9 * span) ** (2 / 3)))
    n_within = count - n_below - n_above
    within = np.interp((np.arange(n_within) + 0.5) / n_within * ends[-1], ends, edges)
    levels = np.sort(np.concatenate([low - span * below, within, high + span * above]))
    return levels.repeat(256 // count).astype(np.float32)


class Scorer(Storable):
    """Turns codes into stored records, queries into weights, and scores into distances.

    `by_product` means negated inner products; otherwise distances are Euclidean. A row whose
    squared error is above `max_error` is unlike those that the codes were learned from.
    """

    def __init__(
        self,
        codebook: Codebook,
        by_product: bool,
        bias_bits: int,
        mix: Array,
        levels: Array,
        max_error: float | None,
    ) -> None:
        self.max_error = max_error
        self.codebook, self.by_product, self.mix, self.levels = codebook, by_product, mix, levels
        self.bias_bits, self.record_bits = bias_bits, record_bits(codebook.n_bits, bias_bits)
        step = self._step = 256 >> bias_bits
        self._boundaries = (levels[step::step] + levels[:-step:step]) / 2
        self._usual_bias = float(levels[-_FAR_LEVELS])
        mean, scale = codebook.centring
        self._scale = float(scale[0])
        if by_product:
            mean, scale = np.zeros_like(mean), np.ones_like(scale)
        weights = (-1 if by_product else -2) * codebook.components.T
        self._weights = Hyperplanes(mean, scale, np.vstack([weights, np.zeros(codebook.n_bits)]))

    @classmethod
    def fitted(
        cls, hasher: "Hasher", by_product: bool, bias_bits: int, X: Array, n_threads: int
    ) -> Self:
        """Learn to score a hasher's codes, from shuffled rows X."""
        X = without_outliers(X)
        codes, codebook = hasher.encode_checked(X, n_threads), getattr(hasher, "codebook_", None)
        centring = (
            codebook.centring if codebook else find_centring(TrainingSet(X), n_threads).uniform()
        )
        Z = centring.centred(X)
        with one_blas_thread():
            codebook = codebook or Codebook.fitted(centring, codes, hasher.n_bits, Z, n_threads)
            rebuilt = codebook.reconstruct(codes)
            terms = _bias_terms(codebook, by_product, Z, rebuilt).astype(np.float32)
            mix = _best_mix(codebook, by_product, Z, rebuilt, terms, n_threads)
        errors = _dots(Z - rebuilt, Z - rebuilt)
        max_error = float(2 * np.quantile(errors, 0.95) + 1e-3 * _dots(Z, Z).mean())
        levels = _levels(mix @ terms, 1 << bias_bits)
        return cls(codebook, by_product, bias_bits, mix, levels, max_error)

    def records(self, X: Array, codes: Codes, n_threads: int) -> tuple[Codes, int]:
        """Return each code followed by its bias, as words, and how many rows the codes fit ill."""
        misfits = np.zeros(len(X), bool)
        records = np.zeros((len(X), n_words(self.record_bits)), np.uint64)
        records[:, : codes.shape[1]] = codes
        last_bytes = records.view(np.uint8)[:, self.record_bits // 8 - 1]

        def set_biases(rows: slice) -> None:
            Z, rebuilt = (
                self.codebook.centring.centred(X[rows]),
                self.codebook.reconstruct(codes[rows]),
            )
            with np.errstate(over="ignore", invalid="ignore"):  # Such rows get the last level.
                biases = self.mix @ _bias_terms(self.codebook, self.by_product, Z, rebuilt)
                misfits[rows] = _dots(Z - rebuilt, Z - rebuilt) > (self.max_error or np.inf)
            last_bytes[rows] |= (self._step * self._boundaries.searchsorted(biases)).astype(
                np.uint8
            )

        for_each(
            set_biases, row_slices(len(X), X.shape[1] + self.codebook.n_bits, 1 << 18), n_threads
        )
        return records, int(misfits.sum())

    def search(
        self, rows: _core.Searchable, Q: Array, metric: str, k: int, depth: int, n_threads: int
    ) -> tuple[Array, Array]:
        """Score every code, and measure the best `depth` rows. For cosine, Q has length 1."""
        lengths = lengths_of(Q).clip(1e-300)[:, None] if self.by_product else None
        coded = Q if lengths is None else Q / lengths
        weighted = self._weights.project(coded, n_threads), self.levels, self._usual_bias
        if depth:
            return _core.best_reranked(rows, weighted, Q, metric, k, depth, n_threads)
        scores, ids = _core.best_scores(rows, weighted, k, n_threads)
        distances = self._distances(coded, scores)
        if lengths is not None:
            return distances * lengths, ids
        return distances**2 / 2 if metric == "cosine" else distances, ids

    def _distances(self, Q: Array, scores: Array) -> Array:
        """Add to the scores what all rows share, and return to the user's units."""
        mean, offset = self.codebook.centring.mean, self.codebook.offset
        if self.by_product:
            return (
                scores / self._scale - np.einsum("ij,j->i", Q, mean + offset / self._scale)[:, None]
            )
        Z = self.codebook.centring.centred(Q)
        shared = np.einsum("ij,ij->i", Z, Z - 2 * offset, dtype=np.float64)
        return np.sqrt((scores + shared[:, None]).clip(0)) / self._scale
