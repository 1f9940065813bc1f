"""What both indexes share: ids, filters, and safe changes during searches."""

import os
import threading
import weakref
from typing import Any

import numpy as np

from hashldl._base.types import Array, MatrixLike
from hashldl._core import Contents, Searchable
from hashldl._saving.storage import Saveable, Storable

_ID = np.dtype(np.int64)
# Removed rows are only masked out until they are this share of all rows, and at least this many.
_MAX_REMOVED_SHARE, _FEW_REMOVED = 1 / 16, 32

_indexes: "weakref.WeakSet[Index]" = weakref.WeakSet()


def _renew_locks() -> None:
    # A thread that held a lock does not exist in the child, and had not yet published its change.
    for index in _indexes:
        index._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


def check_ids(ids: MatrixLike, name: str = "ids") -> Array:
    """Return one id, or any collection of them, as a flat int64 array."""
    if type(ids) is np.ndarray and ids.dtype is _ID and ids.ndim == 1 and ids.flags.carray:
        return ids
    if isinstance(ids, range):
        ids = np.arange(ids.start, ids.stop, ids.step)
    elif hasattr(ids, "__iter__") and not hasattr(ids, "__array__"):
        ids = list(ids)
    array = np.array(ids, copy=None, ndmin=1)
    if array.size and array.dtype.kind == "b":
        raise ValueError(f"{name} must be ids, not a boolean mask; convert it with np.flatnonzero")
    if array.size and array.dtype.kind not in "iu":
        raise ValueError(f"{name} must be 64-bit integers, not {array.dtype}")
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.dtype.kind == "u" and array.max(initial=0) > np.iinfo(_ID).max:
        raise ValueError(f"{name} must fit in int64, but {array.max()} does not")
    return array.astype(_ID)


def saved_rows(contents: Contents, n_bits: int) -> dict[str, Any]:
    """Return the arguments that make compacted contents again, as a file holds them."""
    return {
        "n_bits": n_bits,
        "n_rows": contents.n_rows,
        "blocks": contents.blocks(),
        "ids": contents.ids,
        "next_id": contents.next_id,
    }


def loaded_rows(rows: dict[str, Any], by_bytes: bool) -> Contents:
    contents = Contents(rows["n_rows"], rows["ids"], rows["next_id"])
    return contents.with_codes(rows["n_bits"], by_bytes, rows["blocks"])


class Index(Saveable, Storable):
    """Base of the indexes. A change holds `_lock`, and ends by replacing `_contents` in one step.

    Finding ids also takes the lock. A search without them needs none.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._lock = threading.Lock()
        _indexes.add(self)

    def __len__(self) -> int:
        return self._contents.n_present

    def __contains__(self, id: int) -> bool:
        with self._lock:
            return self._contents.contains(check_ids([id])[0])

    @property
    def ids(self) -> Array:
        """The ids in the index, in order of insertion."""
        contents = self._contents
        rows, ids = contents.present_rows(), contents.ids
        return rows if ids is None else ids[rows]

    def remove(self, ids: MatrixLike) -> None:
        """Remove the rows with these ids. Other ids never change.

        Raises
        ------
        KeyError
            If an id is not in the index. Nothing is removed then.
        """
        ids = check_ids(ids)
        with self._lock:
            rest = self._contents.without(ids)
            n_rows = rest.n_rows
            is_sparse = n_rows - rest.n_present > max(_MAX_REMOVED_SHARE * n_rows, _FEW_REMOVED)
            self._contents = rest.compacted() if is_sparse else rest

    def _searchable(self, allow: MatrixLike | None) -> Searchable:
        """Return the index as it is now, with the rows that are allowed."""
        if allow is None:
            return self._contents.searchable()
        allowed = check_ids(allow, "allow")
        with self._lock:
            return self._contents.searchable(allowed)
