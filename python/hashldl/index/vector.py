"""Search among vectors, through their binary codes."""

import copy as copying
from bisect import bisect_left
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from hashldl import _core
from hashldl._base.estimator import generator
from hashldl._base.matrices import as_floats, row_slices
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, Codes, MatrixLike, Seed
from hashldl._base.validation import check_choice, check_integer, check_number, column_names
from hashldl._rows.nearest import lengths_of
from hashldl.hashing.additive import AdditiveHash
from hashldl.hashing.base import Hasher
from hashldl.hashing.codebook import MAX_CODEBOOK_BITS
from hashldl.index.base import Index, check_ids, loaded_rows, saved_rows
from hashldl.index.scoring import Scorer, record_bits
from hashldl.index.vector_input import can_share, check_vectors, narrowest

Metric = Literal["euclidean", "cosine", "inner_product"]

_DEFAULT_BITS = 256
_TRAINING_ROWS, _TUNING_ROWS = 32_768, 16_384


def _fitted_copy(hasher: Hasher, X: Array, y: Any, defaults: dict[str, Any]) -> Hasher:
    """Fit a clone, with `defaults` standing in for those of its parameters that are None."""
    unset = {name: None for name in defaults if getattr(hasher, name, 0) is None}
    fitted = clone(hasher).set_params(**{name: defaults[name] for name in unset}).fit(X, y)
    return fitted.set_params(**unset)


class VectorIndex(Index):
    """Nearest-neighbour search among vectors: scan their codes, then rerank the best exactly.

    Results are ordered by distance, then by order of insertion. Any number of threads may search
    while others add or remove.

    Parameters
    ----------
    n_bits : int, optional
        Code length, at most 4,096: by default the hasher's, or 256. Longer codes need less
        reranking, and take longer to encode.
    metric : {"euclidean", "cosine", "inner_product"}
        Distances are the Euclidean distance (not its square), 1 - cosine, or the inner product
        negated, so that less is always nearer.
    hasher : a hashldl hasher, optional
        By default `AdditiveHash`, which finds the most neighbours. It is copied, and fitted
        unless it already is.
    keep_vectors : bool
        Keep the vectors for reranking. Without them the index holds only codes, and distances
        are estimates.
    bias_bits : int
        The bits, 4 to 8, that each vector takes beside its code; the total is rounded up to whole
        bytes. Fewer than 8 pay only on very short codes, for vectors of like length.
    random_state : int, RandomState or None

    Examples
    --------
    >>> from hashldl import VectorIndex, datasets
    >>> X, _ = datasets.load("digits")
    >>> index = VectorIndex(n_bits=64, random_state=0).fit(X)
    >>> ids = index.add(X)
    >>> distances, ids = index.search(X[:1], k=3)
    >>> ids, distances.round(1)
    (array([[   0,  877, 1365]]), array([[ 0. , 11. , 12.8]]))
    """

    def __init__(
        self,
        n_bits: int | None = None,
        metric: Metric = "euclidean",
        *,
        hasher: Hasher | None = None,
        keep_vectors: bool = True,
        bias_bits: int = 8,
        random_state: Seed = None,
    ) -> None:
        if hasher is None:
            hasher = AdditiveHash(_DEFAULT_BITS if n_bits is None else n_bits)
        elif not isinstance(hasher, Hasher):
            raise TypeError(f"hasher must be a hashldl hasher, such as ITQ(), not {hasher!r}")
        elif n_bits not in (None, hasher.n_bits):
            raise ValueError(f"n_bits is {n_bits}, but the hasher's is {hasher.n_bits}")
        self._n_bits = check_integer("n_bits", hasher.n_bits, 1, MAX_CODEBOOK_BITS)
        self._bias_bits = check_integer("bias_bits", bias_bits, 4, 8)
        self._metric = check_choice("metric", metric, ("euclidean", "cosine", "inner_product"))
        self._hasher, self._refits = copying.copy(hasher), not hasattr(hasher, "n_features_in_")
        self._keep_vectors, self._random_state = bool(keep_vectors), random_state
        self._scorer: Scorer | None = None
        self._feature_names: list[str] | None = None
        self._record_bits = record_bits(self._n_bits, bias_bits)
        super().__init__(_core.Contents().with_codes(self._record_bits, by_bytes=True))

    @property
    def n_bits(self) -> int:
        """The code length."""
        return self._n_bits

    @property
    def metric(self) -> str:
        """The distance that searches use."""
        return self._metric

    @property
    def n_features(self) -> int:
        """The width of the vectors, once fitted."""
        return len(self._fitted().codebook.offset)

    def _fitted(self) -> Scorer:
        if self._scorer is None:
            raise NotFittedError("this VectorIndex is not fitted yet; call fit first")
        return self._scorer

    def _checked(self, X: MatrixLike) -> Array:
        names = column_names(X)
        X = check_vectors(X, self._metric)
        if X.shape[1] != self.n_features:
            raise ValueError(f"X has {X.shape[1]} features, but the index takes {self.n_features}")
        if names and self._feature_names and names != self._feature_names:
            raise ValueError("the columns of X differ, in name or order, from those given to fit")
        return X

    def _as_coded(self, X: Array) -> Array:
        """Cosine is Euclidean distance between unit vectors."""
        return X / lengths_of(X)[:, None] if self._metric == "cosine" else X

    def fit(self, X: MatrixLike, y: Any = None, n_jobs: int | None = None) -> Self:
        """Learn the codes from a sample of the rows of X. This adds none of them.

        `y` is for a supervised hasher.
        """
        self._require_empty()
        random, n_threads = generator(self._random_state), thread_count(n_jobs)
        names, X = column_names(X), check_vectors(X, self._metric)
        if len(X) == 0:
            raise ValueError("fit needs at least one row")
        if y is not None and len(y := np.asarray(y)) != len(X):
            raise ValueError(f"X has {len(X):,} rows, but y has {len(y):,}")
        rows = random.choice(len(X), min(len(X), _TRAINING_ROWS), replace=False)
        sample, hasher = self._as_coded(X[rows]), self._hasher
        if self._refits:
            defaults = {"random_state": int(random.integers(2**31)), "n_jobs": n_jobs}
            hasher = _fitted_copy(hasher, sample, None if y is None else y[rows], defaults)
        elif (width := hasher.n_features_in_) != X.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features, but the hasher takes {width}")
        by_product = self._metric == "inner_product"
        scorer = Scorer.fitted(
            hasher, by_product, self._bias_bits, sample[:_TUNING_ROWS], n_threads
        )
        with self._lock:
            self._require_empty()
            self._hasher, self._scorer, self._feature_names = hasher, scorer, names
            contents = self._contents.compacted()
            self._contents = contents.with_vectors(X.shape[1]) if self._keep_vectors else contents
        return self

    def _require_empty(self) -> None:
        if len(self):
            raise ValueError("fitting again would spoil the codes in this index; make a new one")

    def add(
        self,
        X: MatrixLike,
        ids: MatrixLike | None = None,
        n_jobs: int | None = None,
        *,
        copy: bool = True,
    ) -> Array:
        """Add vectors, and return their ids. Ids work as in `HammingIndex.add`.

        With ``copy=False`` the index reranks from X itself, such as a mapped file larger than
        memory, if X is a C-ordered array of floats or uint8. X must then never change.
        """
        scorer, hasher, n_threads = self._fitted(), self._hasher, thread_count(n_jobs)
        X = self._checked(X)
        given = None if ids is None else check_ids(ids)
        with self._lock:
            self._contents.check_new(len(X), given)  # Encoding is slow, so refuse bad ids first.
        records: Codes = np.empty((len(X), -(-scorer.record_bits // 64)), np.uint64)
        for rows in row_slices(len(X), X.shape[1] + self._n_bits, 1 << 23):
            coded = self._as_coded(X[rows])
            records[rows] = scorer.records(
                coded, hasher.encode_checked(coded, n_threads), n_threads
            )
        with self._lock:
            if scorer is not self._scorer:
                raise RuntimeError("another thread fitted the index during this add")
            vectors, segments = None, self._contents.segments()
            if segments is not None:
                # Never narrowing again keeps a run of small adds in one segment.
                types = [segment.dtype for segment in segments[-1:]]
                copy = copy or not can_share(X)
                vectors = narrowest(X, *types) if copy else X
            self._contents, new_ids = self._contents.added(records, given, n_threads, vectors, copy)
        return new_ids

    def search(
        self,
        queries: MatrixLike,
        k: int = 10,
        rerank: int | None = None,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Array, Array]:
        """Find about the k nearest vectors of each query.

        Parameters
        ----------
        queries : array of shape (n_queries, n_features)
        k : int
        rerank : int, optional
            How many candidates from the codes to measure exactly; never fewer than k. The default
            is 10 k and at least 100, if vectors are kept. 0 uses the codes alone, and
            ``len(index)`` makes the search exact. See `choose_rerank`.
        allow : ids, optional
            Return only these. Ids that are not in the index are ignored.
        n_jobs : int, optional
            Threads. None uses all the cores that the process may use, where that gains.

        Returns
        -------
        distances, ids : arrays of shape (n_queries, k)
            With fewer than k candidates the arrays are narrower; there is no filler.
        """
        rows, scorer, n_threads = self._searchable(allow), self._fitted(), thread_count(n_jobs)
        Q, k = self._checked(queries), min(check_integer("k", k), _core.MAX_ROWS)
        if rerank is None:
            rerank = max(100, 10 * k) if self._keep_vectors else 0
        if check_integer("rerank", rerank, 0) and not self._keep_vectors:
            raise ValueError("this index keeps no vectors to rerank from; pass `rerank=0`")
        lengths = None if self._metric == "euclidean" else lengths_of(Q).clip(1e-300)[:, None]
        coded = Q if lengths is None else Q / lengths
        measured = as_floats(coded if self._metric == "cosine" else Q)
        if rerank and rerank >= len(rows):
            return _core.nearest_vectors(rows, measured, self._metric, k, n_threads)[:2]
        weighted = scorer.weighted(coded, n_threads)
        if rerank:
            return _core.best_reranked(rows, weighted, measured, self._metric, k, rerank, n_threads)
        scores, found = _core.best_scores(rows, weighted, k, n_threads)
        distances = scorer.distances(coded, scores)
        if lengths is not None:
            distances = distances**2 / 2 if self._metric == "cosine" else distances * lengths
        return distances, found

    def choose_rerank(
        self, queries: MatrixLike, k: int = 10, recall: float = 0.95, n_jobs: int | None = None
    ) -> int:
        """Return the least `rerank` at which these queries find that share of their true top k.

        Use a few hundred queries like the real ones. Each is searched exhaustively once.
        """
        if check_number("recall", recall) > 1:
            raise ValueError(f"recall must be at most 1, not {recall}")
        exact = self.search(queries, k, max(1, len(self)), n_jobs=n_jobs)[0]
        if exact.size == 0:
            raise ValueError("choosing a depth needs at least one query and one vector")

        def suffices(depth: int) -> bool:
            found = self.search(queries, k, depth, n_jobs=n_jobs)[0]
            return depth >= len(self) or bool((found <= exact[:, -1:]).mean() >= recall)

        low = high = k
        while not suffices(high):
            low, high = high + 1, 2 * high
        return low + bisect_left(range(low, high), True, key=suffices)

    def __repr__(self) -> str:
        return f"<VectorIndex of {len(self):,} vectors: n_bits={self._n_bits}, {self._metric}>"

    def saved_state(self) -> dict[str, Any]:
        contents = self._contents.compacted()
        return {
            "metric": self._metric,
            "hasher": self._hasher,
            "feature_names": self._feature_names,
            "bias_bits": self._bias_bits,
            "refits": self._refits,
            "keep_vectors": self._keep_vectors,
            "random_state": self._random_state if isinstance(self._random_state, int) else None,
            "scorer": self._scorer,
            "rows": saved_rows(contents, self._record_bits),
            "vectors": contents.segments(),
        }

    @classmethod
    def from_saved_state(cls, state: dict[str, Any]) -> Self:
        names = "metric", "hasher", "keep_vectors", "bias_bits", "random_state"
        index = cls(**{name: state[name] for name in names})
        index._refits, index._scorer = state["refits"], state["scorer"]
        index._feature_names = state["feature_names"]
        index._contents = loaded_rows(state["rows"], by_bytes=True)
        if state["vectors"] is not None:
            index._contents = index._contents.with_vectors(index.n_features, state["vectors"])
        return index
