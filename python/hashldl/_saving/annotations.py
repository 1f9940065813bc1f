"""Users' annotations: the one part of a file that is undeclared, and so says its own types."""

from typing import Any

import numpy as np

from hashldl._saving.container import DTYPES
from hashldl._saving.declarations import PUBLIC
from hashldl._saving.kinds import Scope

_MAX_DEPTH = 100


def write(value: Any, scope: Scope, depth: int = 0) -> Any:
    """Return `value` as JSON, or refuse it if it would come back changed."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"annotations can be nested at most {_MAX_DEPTH} deep")
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple)):
        items = [write(item, scope, depth + 1) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise TypeError(f"the keys of annotations must be text, not {odd[0]!r}")
        return {"dict": {key: write(item, scope, depth + 1) for key, item in value.items()}}
    if isinstance(value, np.ndarray) and not isinstance(value, np.ma.MaskedArray):
        if value.dtype.kind in "OU":
            items = write(value.ravel().tolist(), scope, depth)
            return {"items": items, "shape": list(value.shape), "text": value.dtype.kind == "U"}
        if value.dtype.newbyteorder("<") not in DTYPES.values():
            raise TypeError(f"annotations cannot hold an array of {value.dtype}")
        return scope.set_aside(value)
    if type(value).__name__ in PUBLIC.records:
        return PUBLIC.write(value, scope, "annotations")
    raise TypeError(f"annotations hold plain values and arrays, not {type(value).__name__}")


def read(node: Any, scope: Scope) -> Any:
    match node:
        case [*items]:
            return [read(item, scope) for item in items]
        case {"tuple": [*items]}:
            return tuple(read(items, scope))
        case {"dict": dict(items)}:
            return {key: read(item, scope) for key, item in items.items()}
        case {"items": [*items], "shape": shape, "text": is_text}:
            array = np.fromiter(read(items, scope), object).reshape(shape)
            return array.astype(str) if is_text else array
        case {"array": _}:
            return scope.take(node, "an annotation")
        case dict():
            return PUBLIC.read(node, Scope(scope.arrays), "annotations")
    return node
