"""Keeping the rows of Dask frames together.

Dask computes each selection of a frame's columns by itself, and a shuffle gives its rows in
another order every time. So what several selections share is computed once, and kept.
"""

import re
from collections import Counter
from typing import Any

import dask
import dask.array as da

_REPEATABLE = ("FromPandas", "FromGraph", "ReadParquet")
# Tasks within a shuffle on disk, or between peers. A persisted result has neither.
_UNORDERED_TASK = re.compile(r"zpartd|shuffle-barrier")
_FINGERPRINT_ROWS = 1000


def is_frame(values: Any) -> bool:
    return hasattr(values, "to_dask_array")


def _fingerprint(part: Any) -> int:
    import pandas as pd

    some = pd.DataFrame(part.iloc[:: len(part) // _FINGERPRINT_ROWS + 1])
    some = some.select_dtypes(["number", "bool"]).reset_index(allow_duplicates=True)
    return hash(tuple(pd.util.hash_pandas_object(some).tolist()))


def _unchanged(part: Any, fingerprint: int) -> Any:
    if _fingerprint(part) != fingerprint:
        raise RuntimeError(
            "a part of the frame was lost with its worker, and came back with other rows; fit again"
        )
    return part


def _kept(frame: Any) -> Any:
    """Compute a frame on the workers. A part that Dask has to compute again must be the same."""
    import dask.dataframe as dd

    parts = frame.persist().to_delayed(optimize_graph=False)
    prints = dask.compute(*map(dask.delayed(_fingerprint), parts))
    checked = list(map(dask.delayed(_unchanged), parts, prints, strict=True))
    meta = frame._meta  # noqa: SLF001
    return dd.from_delayed(checked, meta, frame.divisions, verify_meta=False).persist()


def _used_columns(shared: Any, expressions: list[Any]) -> Any:
    """Return a collection of `shared`, without the columns that nothing selects."""
    from dask.dataframe.dask_expr import new_collection

    frame, columns = new_collection(shared), []
    nodes = [node for expression in expressions for node in expression.walk()]
    users = [node for node in nodes if _name(shared) in map(_name, node.dependencies())]
    if _name(shared) in map(_name, expressions) or shared.ndim != 2:
        return frame
    for user in users:
        if type(user).__name__ != "Projection":
            return frame
        columns += user.columns
    return frame[list(dict.fromkeys(columns))]


def _name(expression: Any) -> str:
    return expression._name  # noqa: SLF001


def _last_shared(expressions: list[Any]) -> Any:
    """Return the latest step that several expressions take, unless its rows never change."""
    nodes = [node for expression in expressions for node in expression.walk()]
    counts = Counter(map(_name, nodes))
    shared = [
        node
        for node in nodes
        if counts[_name(node)] > 1 and node.ndim and not type(node).__name__.startswith(_REPEATABLE)
    ]
    return max(shared, key=lambda node: len(list(node.walk())), default=None)


def in_step(*collections: Any) -> list[Any]:
    """Return the same values, such that those from one frame have their rows in the same order."""
    values = list(collections)
    if sum(map(dask.is_dask_collection, values)) > 1:
        for array in (each for each in values if isinstance(each, da.Array)):
            if any(_UNORDERED_TASK.search(str(key)) for key in array.dask):
                raise ValueError(
                    "an array comes from a shuffled frame, whose rows are in another order each "
                    "time; call `frame = frame.persist()` before taking its columns"
                )
    frames = [i for i, each in enumerate(values) if is_frame(each)]
    while (shared := _last_shared(expressions := [values[i].expr for i in frames])) is not None:
        from dask.dataframe.dask_expr import new_collection

        kept = _kept(_used_columns(shared, expressions)).expr
        for i in frames:
            values[i] = new_collection(values[i].expr.substitute(shared, kept))
    return values
