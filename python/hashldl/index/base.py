"""What both indexes share: ids, filters, and safe changes during searches."""

import os
import threading
import weakref
from typing import Any

import numpy as np

from hashldl._base.types import Array, MatrixLike
from hashldl._base.validation import check_integer
from hashldl._core import MAX_ROWS, Contents, Searchable
from hashldl._saving.storage import Saveable, Storable

_ID = np.dtype(np.int64)
# Removed rows are only masked out until they are this share of all rows, and at least this many.
_MAX_REMOVED_SHARE, _FEW_REMOVED = 1 / 16, 32

_indexes: "weakref.WeakSet[Index]" = weakref.WeakSet()


def _renew_locks() -> None:
    # A thread that held a lock does not exist in the child, and had not yet published its change.
    for index in _indexes:
        index._make_locks()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def _as_array(ids: MatrixLike) -> Array:
    if isinstance(ids, range):
        return np.arange(ids.start, ids.stop, ids.step)
    is_collection = hasattr(ids, "__iter__") and not hasattr(ids, "__array__")
    return np.array(list(ids) if is_collection else ids, copy=None, ndmin=1)


def check_ids(ids: MatrixLike, name: str = "ids") -> Array:
    """Return one id, or any collection of them, as a flat int64 array."""
    if type(ids) is np.ndarray and ids.dtype is _ID and ids.ndim == 1 and ids.flags.carray:
        return ids
    array = _as_array(ids)
    if array.size and array.dtype.kind == "b":
        raise ValueError(f"{name} must be ids, not a boolean mask; pass index.ids[mask]")
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must be 64-bit integers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind == "u" and array.max(initial=0) > np.iinfo(_ID).max:
        raise ValueError(f"{name} must fit in int64, but {array.max()} does not")
    return array.astype(_ID)


def _ids_of(contents: Contents) -> Array:
    rows, ids = contents.present_rows(), contents.ids
    return rows if ids is None else ids[rows]


def _allowed_rows(contents: Contents, allow: MatrixLike) -> Searchable:
    mask = _as_array(allow)
    if mask.dtype != bool:
        return contents.searchable(check_ids(mask, "allow"))
    if mask.shape == (contents.n_present,):
        return contents.searchable_where(mask)
    # Where ids count the rows as they came, a mask over all that were ever added is clear too.
    if mask.shape == (contents.next_id,):
        ids = _ids_of(contents)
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


def saved_ids(contents: Contents) -> dict[str, Any]:
    """Return the arguments that make the ids of compacted contents again."""
    return {"n_rows": contents.n_rows, "ids": contents.ids, "next_id": contents.next_id}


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

    def __contains__(self, id: int) -> bool:
        with self._lock:
            return self._contents.contains(check_ids([id])[0])

    @property
    def ids(self) -> Array:
        """The ids in the index, in order of insertion."""
        return _ids_of(self._contents)

    def remove(self, ids: MatrixLike) -> None:
        """Remove the rows with these ids. Other ids never change.

        Raises
        ------
        KeyError
            If an id is not in the index. Nothing is removed then.
        """
        ids = check_ids(ids)
        with self._changing:
            rest = self._contents.without(ids)
            n_rows = rest.n_rows
            is_sparse = n_rows - rest.n_present > max(_MAX_REMOVED_SHARE * n_rows, _FEW_REMOVED)
            self._publish(rest.compacted() if is_sparse else rest)

    def _searchable(self, allow: MatrixLike | None) -> Searchable:
        """Return the index as it is now, with the rows that are allowed."""
        if allow is None:
            return self._contents.searchable()
        with self._lock:
            return _allowed_rows(self._contents, allow)
