"""Search among vectors, with the recall that the user asks for."""

import copy as copying
import dataclasses
from bisect import bisect_left
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from hashldl import _core
from hashldl._base.limits import max_hits
from hashldl._base.matrices import as_floats
from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike, Seed
from hashldl._base.validation import check_choice, check_integer, check_recall, column_names
from hashldl._saving.kinds import Unbuilt
from hashldl.hashing.codebook import MAX_CODEBOOK_BITS
from hashldl.index.base import (
    GroupMethod,
    Index,
    check_cap,
    check_radius,
    groups_among,
    merged,
    pairs_among,
)
from hashldl.index.growth import ROWS_FOR_CELLS, LearnedCells
from hashldl.index.ids import added_ids, check_ids, from_saved_ids, saved_ids, with_ids
from hashldl.index.listing import Nearest, Searches
from hashldl.index.recipe import Recipe, default_hasher
from hashldl.index.scoring import Scorer
from hashldl.index.vector_input import (
    as_coded,
    can_share,
    check_measurable,
    check_vectors,
    narrowest,
    with_columns,
)

if TYPE_CHECKING:
    from hashldl.hashing.base import Hasher

Metric = Literal["euclidean", "cosine", "inner_product"]

Learned = Scorer | LearnedCells | None

DEFAULT_RECALL = 0.99
_DEFAULT_BITS = 256
# Codes that are never learned again wait for more rows than `fit` insists on.
_FEWEST_ROWS_PER_BIT, _ROWS_FOR_FINAL_CODES = 4, 8192
# Learning cells costs about as much as this many exact queries, of which a call adds a few dozen.
_QUERIES_PER_LEARNING, _QUERIES_PER_CALL = 20_000, 25


def _check_hasher(hasher: Any, n_bits: int | None) -> "Hasher":
    if hasher is None:
        return default_hasher(_DEFAULT_BITS if n_bits is None else n_bits)
    if not isinstance(hasher, Unbuilt):  # A saved index's, which spares a search this import.
        from hashldl.hashing.base import Hasher

        if not isinstance(hasher, Hasher):
            raise TypeError(f"hasher must be a hashldl hasher, such as ITQ(), not {hasher!r}")
    if n_bits not in (None, hasher.n_bits):
        raise ValueError(f"n_bits is {n_bits}, but the hasher's is {hasher.n_bits}")
    return hasher


class VectorIndex(Index):
    """Nearest-neighbour search among vectors, at the recall that you ask for.

    A small index is exact. A larger one sorts its rows into cells and learns binary codes for them,
    and learns those again as it grows or its rows drift.

    Results are ordered by distance, then by order of insertion. Any number of threads may search
    while others add or remove.

    Parameters
    ----------
    n_bits : int, optional
        Code length, at most 4,096: by default the hasher's, or 256. In cells the default is what
        the data need, up to 384. Longer codes need less reranking, and take longer to encode.
    metric : {"euclidean", "cosine", "inner_product"}
        Distances are the Euclidean distance (not its square), 1 - cosine, or the inner product
        negated, so that less is always nearer.
    hasher : a hashldl hasher, optional
        By default `AdditiveHash`, which finds the most neighbours. It is copied, and fitted
        unless it already is. A supervised one needs `fit`.
    keep_vectors : bool
        Keep the vectors. Without them the index holds only codes, once it has had enough rows to
        learn them from. Distances are then estimates, and no recall is promised.
    bias_bits : int
        The bits, 4 to 8, that a vector which is not kept takes beside its code; the total is
        rounded up to whole bytes. Fewer than 8 pay only on very short codes.
    random_state : int, RandomState or None

    Examples
    --------
    >>> from hashldl import VectorIndex, datasets
    >>> X, _ = datasets.load("digits")
    >>> index = VectorIndex()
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
        hasher: "Hasher | None" = None,
        keep_vectors: bool = True,
        bias_bits: int = 8,
        random_state: Seed = None,
    ) -> None:
        chooses_bits = hasher is None and n_bits is None
        hasher = _check_hasher(hasher, n_bits)
        self._n_bits = check_integer("n_bits", hasher.n_bits, 1, MAX_CODEBOOK_BITS)
        self._metric = check_choice("metric", metric, ("euclidean", "cosine", "inner_product"))
        self._keep_vectors = bool(keep_vectors)
        self._recipe = Recipe(
            metric=metric,
            hasher=copying.copy(hasher),
            refits=not hasattr(hasher, "n_features_in_"),
            chooses_bits=chooses_bits,
            keep_vectors=self._keep_vectors,
            bias_bits=check_integer("bias_bits", bias_bits, 4, 8),
            random_state=random_state,
        )
        self._n_features: int | None = None
        self.feature_names: list[str] | None = None
        """The columns' names, from the first table given. Later tables are matched to them."""
        self._codes: Learned = None
        self._n_exact_queries = 0
        super().__init__(_core.Contents())

    @property
    def n_bits(self) -> int:
        """The code length."""
        codes = self._codes
        return len(codes.coder.components) if isinstance(codes, LearnedCells) else self._n_bits

    @property
    def metric(self) -> str:
        """The distance that searches use."""
        return self._metric

    @property
    def n_features(self) -> int | None:
        """The width of the vectors, once some have been given."""
        return self._n_features

    def _checked(self, X: MatrixLike) -> Array:
        X = check_vectors(with_columns(X, self.feature_names), self._metric)
        if self._n_features not in (None, X.shape[1]):
            raise ValueError(f"X has {X.shape[1]} features, but the index takes {self._n_features}")
        return X

    def _adopt(self, contents: _core.Contents, codes: Learned, recipe: Recipe) -> None:
        with self._lock:
            self._contents, self._codes, self._recipe = contents, codes, recipe

    def fit(self, X: MatrixLike, y: Any = None, n_jobs: int | None = None) -> Self:
        """Learn codes from a sample of the rows of X, before any are added. This adds none of them.

        It is needed only for a supervised hasher, which takes `y`, or to choose the rows that an
        index without vectors learns from.
        """
        names, X = column_names(X), check_vectors(X, self._metric)
        check_measurable(X)
        self._recipe.check_width(X.shape[1])
        if len(X) == 0:
            raise ValueError("fit needs at least one row")
        if y is not None and len(y := np.asarray(y)) != len(X):
            raise ValueError(f"X has {len(X):,} rows, but y has {len(y):,}")
        with self._changing:
            if len(self):
                raise ValueError("fit comes before add; refit() learns from the index's own rows")
            contents, scorer = self._contents.compacted().ids_only(), None
            recipe = self._recipe.unfitted()
            too_few = len(X) < _FEWEST_ROWS_PER_BIT * self._n_bits
            will_have_cells = self._keep_vectors and len(X) >= ROWS_FOR_CELLS
            if recipe.needs_labels or not (too_few or will_have_cells):
                recipe, scorer = recipe.fit_scorer(X, y, n_jobs)
                contents = contents.with_codes(scorer.record_bits, by_bytes=True)
            if self._keep_vectors or scorer is None:
                contents = contents.with_vectors(X.shape[1])
            with self._lock:
                self._n_features, self.feature_names = X.shape[1], names
                self._adopt(contents, scorer, recipe)
        return self

    def _learn(self, contents: _core.Contents, n_jobs: int | None) -> None:
        """Adopt these contents with new codes, learned from their own vectors."""
        if self._keep_vectors:
            contents, cells = LearnedCells.learned(contents, self._recipe.learning(n_jobs))
            self._adopt(contents, cells, self._recipe.unfitted())
            return
        contents = contents.compacted()
        segments = contents.segments() or []
        X = segments[0] if len(segments) == 1 else np.concatenate(segments)
        recipe, scorer = self._recipe.fit_scorer(X, None, n_jobs)
        records = recipe.records(X, scorer, thread_count(n_jobs))
        self._adopt(contents.ids_only().with_records(scorer.record_bits, records), scorer, recipe)

    def refit(self, n_jobs: int | None = None) -> Self:
        """Learn the codes again now, from the rows that are in the index. Searches go on meanwhile.

        An index does this by itself when it has outgrown its codes, or its rows have drifted.
        """
        with self._changing:
            contents = self._contents
            if self._codes and not self._keep_vectors:
                raise ValueError("this index keeps no vectors to learn from; make a new one")
            fewest = ROWS_FOR_CELLS if self._keep_vectors else _FEWEST_ROWS_PER_BIT * self._n_bits
            if contents.n_present >= fewest:
                self._learn(contents, n_jobs)
            elif self._codes:
                self._adopt(contents.vectors_only(), None, self._recipe.unfitted())
        return self

    def add(
        self,
        X: MatrixLike,
        ids: MatrixLike | None = None,
        n_jobs: int | None = None,
        *,
        replace: bool = False,
        copy: bool = True,
    ) -> Array:
        """Add vectors, and return their ids. Ids and `replace` work as in `HammingIndex.add`.

        An add that takes the index past what its codes suit learns new ones, and so takes longer.
        With ``copy=False`` the index reads X itself, such as a mapped file larger than
        memory, if X is a C-ordered array of floats or uint8. X must then never change.
        """
        given, n_threads = None if ids is None else check_ids(ids), thread_count(n_jobs)
        with self._changing:
            names, X = self.feature_names or column_names(X), self._checked(X)
            contents, codes = self._ready_for(given, len(X), replace), self._codes
            contents.check_new(len(X), given)  # Encoding is slow, so refuse bad ids first.
            if not contents.n_present:
                check_measurable(X)
            if self._n_features is None:
                self._recipe.check_width(X.shape[1])
                if self._recipe.needs_labels:
                    from sklearn.exceptions import NotFittedError

                    raise NotFittedError("a supervised hasher needs labels; call fit(X, y) first")
                contents = contents.with_vectors(X.shape[1])
            fewest = ROWS_FOR_CELLS if self._keep_vectors else _ROWS_FOR_FINAL_CODES
            has_vectors = self._keep_vectors or codes is None
            learns = has_vectors and not contents.cells and contents.n_present + len(X) >= fewest

            records = vectors = None
            if learns:
                contents = contents.vectors_only()
            elif isinstance(codes, Scorer):
                records = self._recipe.records(X, codes, n_threads)
            if has_vectors:
                shares = (not copy or (learns and not self._keep_vectors)) and can_share(X)
                # Never narrowing again keeps a run of small adds in one segment.
                vectors = X if shares else narrowest(X, contents.vector_type)
                copy = not shares and (len(X) < ROWS_FOR_CELLS or np.may_share_memory(vectors, X))
            contents, new_ids = contents.added(records, given, n_threads, vectors, copy)

            if learns:
                self._learn(contents, n_jobs)
            elif isinstance(codes, LearnedCells):
                learning = partial(self._recipe.learning, n_jobs)
                self._adopt(*codes.after_adding(contents, len(X), learning), self._recipe)
            else:
                self._publish(contents)
            self._n_features, self.feature_names = X.shape[1], names
        return added_ids(ids, given, new_ids)

    def get(self, ids: MatrixLike) -> Array:
        """Return the vectors that have these ids, as float32 unless that would lose anything.

        An id that is not there raises KeyError.
        """
        self._require_vectors("return")
        contents, rows = self._rows_of(ids)
        return contents.read_vectors(rows) if contents.n_features else np.empty((0, 0), np.float32)

    def _require_vectors(self, purpose: str) -> None:
        if not self._keep_vectors:
            raise ValueError(f"this index keeps no vectors to {purpose}")

    def _queries(self, queries: MatrixLike) -> Array:
        return as_floats(as_coded(self._checked(queries), self._metric))

    def _now(self, allow: MatrixLike | None, width: int) -> tuple[_core.Searchable, Learned]:
        """Return the rows to search, with the codes that go with them."""
        with self._lock:
            rows, codes = self._searchable(allow), self._codes
        if len(rows):
            return rows, codes
        no_texts = None if rows.contents.texts is None else _core.Texts.of(())
        return _core.Contents(texts=no_texts).with_vectors(width).searchable(), None

    def search(
        self,
        queries: MatrixLike,
        k: int = 10,
        rerank: int | None = None,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
        *,
        recall: float = DEFAULT_RECALL,
    ) -> tuple[Array, Array]:
        """Find the k nearest vectors of each query.

        Parameters
        ----------
        queries : array of shape (n_queries, n_features)
        k : int
        rerank : int, optional
            Measure just this many candidates from the codes, and never fewer than k. 0 uses the
            codes alone, and ``len(index)`` is exact. By default each query decides for itself.
        allow : ids, or a boolean for each of `ids`, optional
            Return only these. Ids that are not in the index are ignored.
        n_jobs : int, optional
            Threads. None uses all the cores that the process may use, where that gains.
        recall : float
            The share of the true neighbours to find, on average over queries. 1 is exact.

        Returns
        -------
        distances, ids : arrays of shape (n_queries, k)
            With fewer than k candidates the arrays are narrower; there is no filler.
        """
        k, n_threads = min(check_integer("k", k), _core.MAX_ROWS), thread_count(n_jobs)
        if recall != DEFAULT_RECALL:
            recall = check_recall(recall)
            self._require_vectors("check a `recall` against")
        if rerank is None and not self._keep_vectors:
            rerank = 0
        elif rerank is not None and check_integer("rerank", rerank, 0):
            self._require_vectors("rerank from; pass `rerank=0`")
        Q = self._queries(queries)
        if rerank is None and recall < 1 and isinstance(self._codes, Scorer):
            self._learn_when_repaid(len(Q), n_jobs)
        rows, codes = self._now(allow, Q.shape[1])

        effort, has_depth = None, rerank is not None and rerank < len(rows)
        if isinstance(codes, Scorer) and has_depth:
            return with_ids(rows, *codes.search(rows, Q, self._metric, k, rerank or 0, n_threads))
        if isinstance(codes, LearnedCells) and has_depth:
            effort = codes.calibration.scanning_effort(recall)
        elif isinstance(codes, LearnedCells) and rerank is None and recall < 1:
            effort = codes.calibration.effort(recall)
        if effort:
            found = _core.nearest_in_cells(rows, Q, self._metric, k, effort, rerank, n_threads)
            return with_ids(rows, *found[:2])
        return with_ids(rows, *_core.nearest_vectors(rows, Q, self._metric, k, n_threads)[:2])

    def _learn_when_repaid(self, n_queries: int, n_jobs: int | None) -> None:
        """A large index that came without cells learns them, once exact searches cost as much."""
        self._n_exact_queries += n_queries + _QUERIES_PER_CALL
        is_due = len(self) >= ROWS_FOR_CELLS and self._n_exact_queries > _QUERIES_PER_LEARNING
        if is_due and self._changing.acquire(blocking=False):
            try:
                self._learn(self._contents, n_jobs)
            finally:
                self._changing.release()

    def radius_search(
        self,
        queries: MatrixLike,
        radius: float,
        max_results: int | None = None,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[list[Array], list[Array]]:
        """Find every vector at most `radius` from each query, nearest first. This is exact.

        For inner products the radius is a negated product, like the distances, so it may be below
        zero. `max_results` keeps only that many of the nearest for each query. `allow` and `n_jobs`
        are as in `search`.

        Returns
        -------
        distances, ids : lists with one array for each query
        """
        self._require_vectors("measure a radius with")
        radius = check_radius(radius, self._metric)
        Q = self._queries(queries)
        rows, _ = self._now(allow, Q.shape[1])
        limits = check_cap(max_results), max_hits()
        found = _core.vectors_within(rows, Q, self._metric, radius, *limits, thread_count(n_jobs))
        return with_ids(rows, *found)

    def pairs(
        self,
        radius: float,
        *,
        recall: float = 1,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Array, Array, Array]:
        """Find every pair of rows at most `radius` apart, as `HammingIndex.pairs` does.

        A `recall` below 1 finds about that share of the pairs, which is quicker in a large index.
        Those that it finds have their exact distances.
        """
        rows, search = self.rows_to_join(allow, recall, n_jobs)
        return pairs_among(rows, self._metric, radius, n_jobs, search)

    def groups(
        self,
        radius: float,
        method: GroupMethod = "leader",
        *,
        recall: float = 1,
        allow: MatrixLike | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Array, Array]:
        """Group the rows that are at most `radius` apart, as `HammingIndex.groups` does.

        `recall` is as in `pairs`. A pair that is missed may leave a duplicate among the kept rows.
        """
        rows, search = self.rows_to_join(allow, recall, n_jobs)
        return groups_among(rows, self._metric, radius, method, n_jobs, search)

    def rows_to_join(
        self, allow: MatrixLike | None, recall: float, n_jobs: int | None
    ) -> tuple[_core.Searchable, Searches | None]:
        """@private Return the rows, and a search of that recall unless an exact one must serve."""
        self._require_vectors("measure a radius with")
        is_exact, n_threads = check_recall(recall) == 1, thread_count(n_jobs)
        if not is_exact and isinstance(self._codes, Scorer):
            self._learn_when_repaid(len(self), n_jobs)
        rows, codes = self._now(allow, self._n_features or 1)
        if is_exact or not isinstance(codes, LearnedCells):
            return rows, None

        def search_at(level: float) -> Nearest | None:
            if not (effort := codes.calibration.effort(level)):
                return None
            return lambda some, Q, k: _core.nearest_in_cells(
                some, Q, self._metric, k, effort, None, n_threads
            )

        return rows, Searches(recall, search_at)

    def choose_rerank(
        self, queries: MatrixLike, k: int = 10, recall: float = 0.95, n_jobs: int | None = None
    ) -> int:
        """Return the least `rerank` at which these queries find that share of their true top k.

        Use a few hundred queries like the real ones. Each is searched exhaustively once.
        """
        wanted = check_recall(recall)
        exact = self.search(queries, k, max(1, len(self)), n_jobs=n_jobs)[0]
        if exact.size == 0:
            raise ValueError("choosing a depth needs at least one query and one vector")

        def suffices(depth: int) -> bool:
            found = self.search(queries, k, depth, n_jobs=n_jobs)[0]
            return depth >= len(self) or bool((found <= exact[:, -1:]).mean() >= wanted)

        low = high = k
        while not suffices(high):
            low, high = high + 1, 2 * high
        return low + bisect_left(range(low, high), True, key=suffices)

    def __sizeof__(self) -> int:
        # Dask goes by this when it chooses whether to move a shard or the queries.
        return sum(rows.nbytes for rows in self._contents.segments() or []) + super().__sizeof__()

    def __repr__(self) -> str:
        return f"<VectorIndex of {len(self):,} vectors: n_bits={self.n_bits}, {self._metric}>"

    def saved_state(self) -> dict[str, Any]:
        with self._lock:
            contents, codes, recipe = self._contents, self._codes, self._recipe
        contents = contents.compacted()
        segments, scan, cells = contents.segments(), None, None
        if isinstance(codes, Scorer):
            scan = {"scorer": codes, "blocks": merged(contents.blocks())}
        elif codes:
            sizes, radii, words = contents.cells.saved()
            cells = {"learned": codes, "sizes": sizes, "radii": radii, "words": words}
        return vars(recipe) | {
            "n_features": contents.n_features or self._n_features,
            "feature_names": self.feature_names,
            "random_state": recipe.random_state if isinstance(recipe.random_state, int) else None,
            "rows": saved_ids(contents),
            "vectors": segments and merged(segments),
            "scan": scan,
            "cells": cells,
        }

    @classmethod
    def from_saved_state(cls, state: dict[str, Any]) -> Self:
        names = "metric", "hasher", "keep_vectors", "bias_bits", "random_state"
        index = cls(**{name: state[name] for name in names})
        flags = {name: state[name] for name in ("refits", "chooses_bits")}
        index._recipe = dataclasses.replace(index._recipe, **flags)
        index._n_features, index.feature_names = state["n_features"], state["feature_names"]
        contents = from_saved_ids(state["rows"])
        if state["vectors"] is not None:
            contents = contents.with_vectors(state["n_features"], state["vectors"])
        if scan := state["scan"]:
            index._codes = scan["scorer"]
            contents = contents.with_codes(scan["scorer"].record_bits, True, scan["blocks"])
        if cells := state["cells"]:
            index._codes = cells["learned"]
            arrays = cells["sizes"], cells["radii"], cells["words"]
            contents = contents.with_cells(_core.Cells(cells["learned"].coder.model, *arrays))
        index._contents = contents
        return index
