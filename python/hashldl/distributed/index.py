"""Search among codes or vectors that stay on the workers."""

from functools import partial
from typing import Any, get_args

import dask.array as da
import numpy as np

from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import column_names
from hashldl._core import Contents
from hashldl.distributed.arrays import as_row_chunks
from hashldl.distributed.frames import in_step
from hashldl.distributed.futures import PartFutures
from hashldl.index.hamming import CodeMetric, HammingIndex
from hashldl.index.ids import as_shown, check_ids
from hashldl.index.vector import DEFAULT_RECALL, Metric, VectorIndex
from hashldl.index.vector_input import with_columns

Found = tuple[Any, Any]
Shard = HammingIndex | VectorIndex


def _new_shard(n_bits: Any, metric: Any) -> Shard:
    if metric in get_args(Metric):
        # With a seed, a shard that is built again gives the same answers.
        return VectorIndex(n_bits, metric, random_state=0)
    return HammingIndex(n_bits, metric)


def _build(rows: Array, ids: Array, n_bits: Any, metric: Any, n_threads: int) -> Shard:
    shard = _new_shard(n_bits, metric)
    if isinstance(shard, VectorIndex):
        shard.add(rows, ids, n_threads, copy=False)  # Dask never changes a chunk.
    else:
        shard.add(rows, ids, n_threads)
    return shard


def _count(shard: Shard, n_threads: int) -> int:
    return len(shard)


def _ask(
    shard: Shard, method: str, queries: Array, options: dict[str, Any], n_threads: int
) -> Found:
    return getattr(shard, method)(queries, **options, n_jobs=n_threads)


def _merge(k: int | None, earlier: Found, later: Found) -> Found:
    """A stable sort leaves ties to the earlier shard, as one index would."""
    distances, ids = (np.concatenate(pair, axis=-1) for pair in zip(earlier, later, strict=True))
    order = np.argsort(distances, kind="stable")[..., :k]
    return np.take_along_axis(distances, order, -1), np.take_along_axis(ids, order, -1)


def _merge_lists(k: int | None, earlier: Found, later: Found) -> Found:
    pairs = zip(zip(*earlier, strict=True), zip(*later, strict=True), strict=True)
    merged = [_merge(k, *pair) for pair in pairs]
    return [distances for distances, _ in merged], [ids for _, ids in merged]


class ShardedIndex:
    """An index in shards, one for each chunk of the rows.

    Among codes, the results are those of one `HammingIndex`. Among vectors, each shard is a
    `VectorIndex` that finds the `recall` of its own neighbours, and so the whole does too.
    Only queries and results cross the network. A shard that is lost with its worker is built again.

    Parameters
    ----------
    codes : Dask array or frame
        Packed codes, such as `transform` returns, or vectors. A few large chunks are searched
        sooner than many small ones.
    n_bits : int
        As in `HammingIndex` or, where it is optional, `VectorIndex`.
    metric : {"hamming", "jaccard", "tanimoto", "euclidean", "cosine", "inner_product"}
        The last three are for vectors.
    ids : array or Dask array of distinct integers or texts, optional
        By default each row's number.
    """

    def __init__(
        self,
        codes: MatrixLike,
        n_bits: int | None = None,
        metric: CodeMetric | Metric = "hamming",
        ids: MatrixLike | None = None,
    ) -> None:
        if n_bits is None and metric not in get_args(Metric):
            raise ValueError('codes need their n_bits, and vectors a metric such as "euclidean"')
        self._empty = _new_shard(n_bits, metric)  # Checks arguments before any are sent.
        self.n_bits, self.metric, self._names = n_bits, metric, column_names(codes)
        codes, ids = in_step(codes, ids)
        codes = as_row_chunks(codes, "the rows")
        self._empty.add(np.empty((0, codes.shape[1]), codes.dtype))
        if ids is None:
            ids = da.arange(len(codes), chunks=codes.chunks[:1], dtype=np.int64)
        else:
            # Only in one place can ids be seen to repeat.
            checked = check_ids(ids.compute() if hasattr(ids, "compute") else ids)
            if len(checked) != len(codes):
                raise ValueError(f"there are {len(codes):,} rows, but ids has {len(checked):,}")
            Contents().check_new(len(codes), checked)
            ids = da.from_array(as_shown(checked), codes.chunks[:1])
        self._shards = PartFutures.of(codes).apply(_build, [PartFutures.of(ids), n_bits, metric])
        self._size = sum(self._shards.apply(_count, []).fetched())

    def __len__(self) -> int:
        return self._size

    def _from_all(self, merge: Any, method: str, queries: Any, allow: Any, **options: Any) -> Found:
        queries = np.asarray(with_columns(queries, self._names))
        _ask(self._empty, method, queries, options, 1)
        options["allow"] = None if allow is None else as_shown(check_ids(allow, "allow"))
        return self._shards.apply(_ask, [method, queries, options]).combined(merge)

    def search(
        self,
        queries: MatrixLike,
        k: int = 10,
        allow: MatrixLike | None = None,
        *,
        recall: float = DEFAULT_RECALL,
    ) -> tuple[Array, Array]:
        """See `HammingIndex.search` and `VectorIndex.search`. Among codes it is always exact."""
        options = {"recall": recall} if isinstance(self._empty, VectorIndex) else {}
        return self._from_all(partial(_merge, k), "search", queries, allow, k=k, **options)

    def radius_search(
        self,
        queries: MatrixLike,
        radius: float,
        max_results: int | None = None,
        allow: MatrixLike | None = None,
    ) -> tuple[list[Array], list[Array]]:
        """See `HammingIndex.radius_search` and `VectorIndex.radius_search`."""
        merge, options = partial(_merge_lists, max_results), {"max_results": max_results}
        return self._from_all(merge, "radius_search", queries, allow, radius=radius, **options)
