"""Telling raw input from a matrix of numbers, and reading its columns as Arrow arrays."""

from typing import Any

import numpy as np

from hashldl._base.matrices import is_sparse


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def _holds_strings(X: Any) -> bool:
    if isinstance(X, (list, tuple)):
        cells = X[0] if X and isinstance(X[0], (list, tuple)) else X
        return any(isinstance(cell, str) for cell in cells)
    if is_sparse(X) or not hasattr(X, "__array__"):
        return False
    values = np.asarray(X)
    if values.dtype.kind != "O" or not values.ndim:
        return values.dtype.kind in "UTM" and values.ndim > 0
    return any(isinstance(cell, str) for cell in values.flat)


def is_raw(X: Any) -> bool:
    """Tell texts, or a table with missing values or with columns that are not numbers."""
    if not is_frame(X):
        return _holds_strings(X)
    if hasattr(X, "iloc"):
        return any(type.kind not in "fiubc" for type in X.dtypes) or bool(X.isna().any(axis=None))
    import pyarrow as pa

    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean
    return any(
        not any(test(column.type) for test in tests) or column.is_null(nan_is_null=True).true_count
        for column in columns_of(X)
    )


def _as_arrow(values: Any) -> Any:
    import pyarrow as pa

    if hasattr(values, "to_arrow"):
        values = values.to_arrow()
    if not isinstance(values, (pa.Array, pa.ChunkedArray)):
        try:
            values = pa.array(values, from_pandas=True)
        except pa.ArrowException, TypeError, OverflowError:  # Cells of several types.
            cells = np.asarray(values, object)
            values = pa.array([str(cell) for cell in cells], mask=list(map(_is_missing, cells)))
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values


def _is_missing(cell: Any) -> bool:
    return cell is None or (not isinstance(cell, str) and str(cell) in ("nan", "<NA>", "NaT"))


def columns_of(X: Any, names: list[str] | None = None) -> list[Any]:
    """Return all the columns, or those with these names. A vector is one column."""
    if names is not None:
        return [_as_arrow(X[name]) for name in names]
    if hasattr(X, "iloc") and is_frame(X):
        return [_as_arrow(column) for _, column in X.items()]
    if is_frame(X):
        return list(map(_as_arrow, X.get_columns() if hasattr(X, "get_columns") else X.columns))
    if is_sparse(X):
        raise TypeError("the model was fitted on a raw table, so X cannot be a sparse matrix")
    values = X if isinstance(X, np.ndarray) else np.asarray(X, object)
    if values.ndim not in (1, 2):
        raise ValueError(f"X must be a table or a list of texts, but its shape is {values.shape}")
    return list(map(_as_arrow, np.atleast_2d(values.T)))
