"""What both indexes share: ids, filters, and safe changes during searches."""

import os
import threading
import weakref
from numbers import Real
from typing import Any, Literal

import numpy as np

from hashldl._base.threads import thread_count
from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_choice, check_integer, check_number
from hashldl._core import MAX_ROWS, Contents, Searchable
from hashldl._saving.storage import Saveable, Storable
from hashldl.index.duplicates import METHODS, close_pairs, group_rows
from hashldl.index.ids import Ids, are_of_other_kind, as_array, check_ids, check_kind, ids_at
from hashldl.index.listing import Searches

GroupMethod = Literal["leader", "components", "butina"]

# Removed rows are only masked out until they are this share of all rows, and at least this many.
_MAX_REMOVED_SHARE, _FEW_REMOVED = 1 / 16, 32
_MERGED_BYTES = 1 << 20

_indexes: weakref.WeakSet[Index] = weakref.WeakSet()


def _renew_locks() -> None:
    # A thread that held a lock does not exist in the child, and had not yet published its change.
    for index in _indexes:
        index._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _allowed_rows(contents: Contents, allow: MatrixLike) -> Searchable:
    mask = as_array(allow)
    if mask.dtype != bool:
        return contents.searchable(check_kind(contents, check_ids(mask, "allow"), "allow"))
    if mask.shape == (contents.n_present,):
        return contents.searchable_where(mask)
    # Where ids count the rows as they came, a mask over all that were ever added is clear too.
    if mask.shape == (contents.next_id,) and contents.texts is None:
        ids = ids_at(contents, contents.present_rows())
        if (np.diff(ids, prepend=-1) > 0).all():
            return contents.searchable_where(mask[ids])
    raise ValueError(
        f"a mask for allow needs one value for each of the {contents.n_present:,} rows, in the "
        f"order of index.ids, but has shape {mask.shape}"
    )


def check_cap(max_results: int | None) -> int:
    """Return how many results a radius search may give each query."""
    cap = MAX_ROWS if max_results is None else check_integer("max_results", max_results)
    return min(cap, MAX_ROWS)


def check_radius(radius: Any, metric: str) -> float:
    """Inner products are negated, so only their radius may be below zero."""
    is_negated = metric == "inner_product" and isinstance(radius, Real) and radius < 0
    check_number("radius", -radius if is_negated else radius, allow_zero=True)
    return float(radius)


def pairs_among(
    rows: Searchable, metric: str, radius: float, n_jobs: int | None, search: Searches | None = None
) -> tuple[Array, Array, Array]:
    radius, n_threads = check_radius(radius, metric), thread_count(n_jobs)
    first, second, distances = close_pairs(rows, metric, radius, n_threads, search=search)
    return ids_at(rows.contents, first), ids_at(rows.contents, second), distances


def groups_among(
    rows: Searchable,
    metric: str,
    radius: float,
    method: str,
    n_jobs: int | None,
    search: Searches | None = None,
) -> tuple[Array, Array]:
    radius, n_threads = check_radius(radius, metric), thread_count(n_jobs)
    check_choice("method", method, METHODS)
    numbers, leaders, _ = group_rows(rows, metric, radius, method, n_threads, search=search)
    return ids_at(rows.contents, numbers), ids_at(rows.contents, leaders)


def merged(parts: list[Array]) -> list[Array]:
    """Join small parts, or a file would gain one with each load, add and save."""
    runs: list[list[Array]] = []
    n_bytes = 0
    for part in parts:
        n_bytes += part.nbytes
        if runs and runs[-1][0].dtype == part.dtype and n_bytes <= _MERGED_BYTES:
            runs[-1].append(part)
        else:
            runs.append([part])
            n_bytes = part.nbytes
    return [run[0] if len(run) == 1 else np.concatenate(run) for run in runs]


def _without(contents: Contents, ids: Ids) -> Contents:
    rest = contents.without(ids)
    is_sparse = rest.n_rows - rest.n_present > max(_MAX_REMOVED_SHARE * rest.n_rows, _FEW_REMOVED)
    return rest.compacted() if is_sparse else rest


class Index(Saveable, Storable):
    """Base of the indexes. A change holds `_changing`, and ends by replacing `_contents`.

    That last step, and looking up ids, hold `_lock`, which is never held for long.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._make_locks()
        _indexes.add(self)

    def _make_locks(self) -> None:
        self._changing, self._lock = threading.Lock(), threading.RLock()

    def _publish(self, contents: Contents) -> None:
        with self._lock:
            self._contents = contents

    def __len__(self) -> int:
        return self._contents.n_present

    def __contains__(self, id: int | str) -> bool:
        return len(self.present_among([id])) > 0

    def present_among(self, ids: MatrixLike) -> Array:
        """Return those of these ids that are in the index, in the order given."""
        ids = check_ids(ids)
        with self._lock:
            contents = self._contents
            is_other = are_of_other_kind(contents, ids)
            found = np.empty(0, np.int64) if is_other else contents.present_among(ids)
        return found if contents.texts is None else contents.texts.take(found)

    @property
    def ids(self) -> Array:
        """The ids in the index, in order of insertion: int64, or strings in an array of objects."""
        contents = self._contents
        return ids_at(contents, contents.present_rows())

    @property
    def id_type(self) -> type | None:
        """`int` or `str`, as the first rows that were added settle it. Until then it is None."""
        contents = self._contents
        if contents.texts is not None:
            return str
        return int if contents.n_rows or contents.next_id else None

    def remove(self, ids: MatrixLike) -> None:
        """Remove the rows with these ids. Other ids never change.

        Raises
        ------
        KeyError
            If an id is not in the index. Nothing is removed then.
        """
        ids = check_ids(ids)
        with self._changing:
            self._publish(_without(self._contents, check_kind(self._contents, ids)))

    def _ready_for(self, ids: Ids | None, count: int, replace: bool) -> Contents:
        """Return the contents to add `count` rows to, less those that they replace, and the ids."""
        contents = self._contents
        if ids is None and replace:
            raise ValueError("`replace` needs the ids of the rows")
        if ids is None and count and contents.texts is not None:
            raise ValueError("this index has text ids, so new rows need ids too")
        if ids is None:
            return contents
        check_kind(contents, ids)
        if replace and len(replaced := contents.present_among(ids)):
            contents = _without(contents, replaced)
        return contents

    def _rows_of(self, ids: MatrixLike) -> tuple[Contents, Array]:
        """Return the index as it is now, and the rows that have these ids."""
        ids = check_ids(ids)
        with self._lock:
            return self._contents, self._contents.rows_of(check_kind(self._contents, ids))

    def _searchable(self, allow: MatrixLike | None) -> Searchable:
        """Return the index as it is now, with the rows that are allowed."""
        if allow is None:
            return self._contents.searchable()
        with self._lock:
            return _allowed_rows(self._contents, allow)
