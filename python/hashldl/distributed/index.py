"""Exact search among codes that stay on the workers."""

from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from hashldl._base.types import Array, Codes, MatrixLike
from hashldl._core import Contents
from hashldl.codes import check_codes
from hashldl.distributed.arrays import as_row_chunks
from hashldl.distributed.frames import in_step
from hashldl.distributed.futures import PartFutures
from hashldl.index.hamming import CodeMetric, HammingIndex
from hashldl.index.ids import as_shown, check_ids

Found = tuple[Any, Any]


def _build(codes: Codes, ids: Array, n_bits: int, metric: Any, n_threads: int) -> HammingIndex:
    shard = HammingIndex(n_bits, metric)
    shard.add(codes, ids, n_threads)
    return shard


def _count(shard: HammingIndex, n_threads: int) -> int:
    return len(shard)


def _ask(shard: HammingIndex, method: str, *arguments: Any, n_threads: int) -> Found:
    return getattr(shard, method)(*arguments, n_jobs=n_threads)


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
    """A `HammingIndex` in shards, one for each chunk of `codes`, with the same results.

    Only queries and results cross the network. A shard that is lost with its worker is built again.

    Parameters
    ----------
    codes : Dask array of packed codes, such as `transform` returns
    n_bits, metric
        As in `HammingIndex`.
    ids : array or Dask array of distinct integers or texts, optional
        By default each row's number.
    """

    def __init__(
        self,
        codes: MatrixLike,
        n_bits: int,
        metric: CodeMetric = "hamming",
        ids: MatrixLike | None = None,
    ) -> None:
        self._empty = HammingIndex(n_bits, metric)  # Checks arguments before any are sent.
        self.n_bits, self.metric = n_bits, metric
        codes, ids = in_step(codes, ids)
        codes = as_row_chunks(codes, "codes")
        check_codes(np.empty((0, codes.shape[1]), codes.dtype), n_bits)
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

    def _from_all(self, merge: Any, method: str, *arguments: Any, allow: Any) -> Found:
        getattr(self._empty, method)(*arguments)
        allowed = None if allow is None else as_shown(check_ids(allow, "allow"))
        return self._shards.apply(_ask, [method, *arguments, allowed]).combined(merge)

    def search(
        self, queries: MatrixLike, k: int = 10, allow: MatrixLike | None = None
    ) -> tuple[Array, Array]:
        """See `HammingIndex.search`."""
        return self._from_all(partial(_merge, k), "search", np.asarray(queries), k, allow=allow)

    def radius_search(
        self,
        queries: MatrixLike,
        radius: float,
        max_results: int | None = None,
        allow: MatrixLike | None = None,
    ) -> tuple[list[Array], list[Array]]:
        """See `HammingIndex.radius_search`."""
        arguments = np.asarray(queries), radius, max_results
        merge = partial(_merge_lists, max_results)
        return self._from_all(merge, "radius_search", *arguments, allow=allow)
