"""Checking the ids that users pass, and giving the core's results their ids.

The core knows only integers. In an index of text ids those are row numbers, which `Texts` names.
"""

from typing import Any

import numpy as np

from hashldl._base.types import Array, MatrixLike
from hashldl._core import Contents, Searchable, Texts

Ids = Array | Texts

_ID = np.dtype(np.int64)


def as_array(ids: MatrixLike) -> Array:
    if isinstance(ids, range):
        return np.arange(ids.start, ids.stop, ids.step)
    if isinstance(ids, (str, bytes)):
        ids = [ids]
    if hasattr(ids, "__array__") or not hasattr(ids, "__iter__"):
        return np.array(ids, copy=None, ndmin=1)
    items = list(ids)
    # NumPy's own strings would turn numbers into text, and pad every id to the longest.
    has_text = any(issubclass(kind, str) for kind in set(map(type, items)))
    return np.fromiter(items, object) if has_text else np.array(items)


def _is_int64(item: Any) -> bool:
    return (type(item) is int or isinstance(item, np.integer)) and -(2**63) <= int(item) < 2**63


def check_ids(ids: MatrixLike, name: str = "ids") -> Ids:
    """Return one id, or any collection of them, as a flat int64 array or as texts."""
    if type(ids) is np.ndarray and ids.dtype is _ID and ids.ndim == 1 and ids.flags.carray:
        return ids
    if isinstance(ids, Texts):
        return ids
    array = as_array(ids)
    if array.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, not of shape {array.shape}")
    if array.size == 0:
        return np.empty(0, _ID)
    if array.dtype.kind == "O" and all(map(_is_int64, array)):
        return array.astype(_ID)
    if array.dtype.kind in "OUT":
        return Texts.of(tuple(array.tolist()))
    if array.dtype.kind == "b":
        raise ValueError(f"{name} must be ids, not a boolean mask; pass index.ids[mask]")
    if array.dtype.kind not in "iu":
        raise ValueError(f"{name} must be 64-bit integers or text, not {array.dtype}")
    if array.dtype.kind == "u" and array.max() > np.iinfo(_ID).max:
        raise ValueError(f"{name} must fit in int64, but {array.max()} does not")
    return array.astype(_ID)


def are_of_other_kind(contents: Contents, ids: Ids) -> bool:
    """Tell whether these are texts for an index of integer ids, or the reverse."""
    if contents.texts is not None:
        return not isinstance(ids, Texts) and len(ids) > 0
    return isinstance(ids, Texts) and (contents.n_rows > 0 or contents.next_id > 0)


def check_kind(contents: Contents, ids: Ids, name: str = "ids") -> Ids:
    if are_of_other_kind(contents, ids):
        own, given = ("integer", "text") if isinstance(ids, Texts) else ("text", "integers")
        raise ValueError(f"this index has {own} ids, so {name} cannot be {given}")
    return ids


def as_shown(ids: Ids) -> Array:
    return ids.take(np.arange(len(ids))) if isinstance(ids, Texts) else ids


def added_ids(passed: Any, checked: Ids | None, integers: Array) -> Any:
    """Return what `add` does. The command line passes `Texts`, and wants no strings made."""
    if not isinstance(checked, Texts):
        return integers
    return checked if passed is checked else as_shown(checked)


def ids_at(contents: Contents, rows: Array) -> Array:
    """Return the ids of these rows."""
    if (texts := contents.texts) is not None:
        return texts.take(rows)
    return rows.astype(_ID, copy=False) if contents.ids is None else contents.ids[rows]


def with_ids(rows: Searchable, distances: Any, found: Any) -> tuple[Any, Any]:
    """Return the results of a search, in arrays or lists of them, with the ids that users know."""
    if (texts := rows.contents.texts) is None:
        return distances, found
    return distances, list(map(texts.take, found)) if isinstance(found, list) else texts.take(found)


def saved_ids(contents: Contents) -> dict[str, Any]:
    """Return the fields that hold the ids of compacted contents."""
    texts = contents.texts
    arrays = None if texts is None else dict(zip(("offsets", "utf8"), texts.arrays(), strict=True))
    return {
        "n_rows": contents.n_rows,
        "ids": contents.ids,
        "next_id": contents.next_id,
        "texts": arrays,
    }


def from_saved_ids(rows: dict[str, Any]) -> Contents:
    texts = rows["texts"] and Texts(rows["texts"]["offsets"], rows["texts"]["utf8"])
    return Contents(rows["n_rows"], rows["ids"], rows["next_id"], texts)
