"""Checks on arguments, with messages that name the cause."""

import math
from collections.abc import Collection
from numbers import Real
from typing import Any

import numpy as np

from hashldl import _core
from hashldl._base.limits import MAX_LABELS, check_count, check_result_size
from hashldl._base.matrices import is_sparse, row_slices
from hashldl._base.types import Array, MatrixLike

_CACHED_VALUES = 1 << 16
_ROUNDING_STEP = 0.01
_SUM_TOLERANCE = 0.01
# However many labels were rounded, a sum this far from 1 is not a distribution.
_MAX_ROUNDED_SUM_ERROR = 0.2


class RowError(ValueError):
    """A fault in one row, made from (text before, row, text after), so that it can be relocated."""

    @property
    def row(self) -> int:
        return int(self.args[1])

    def at(self, place: str) -> str:
        return f"{self.args[0]}{place}{self.args[2]}"

    def after(self, n_rows: int) -> RowError:
        """Return the same fault, counted from `n_rows` earlier."""
        return RowError(self.args[0], n_rows + self.row, self.args[2])

    def __str__(self) -> str:
        return self.at(f"row {self.row}")


def check_integer(name: str, value: Any, low: int = 1, high: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if value < low or (high is not None and value > high):
        allowed = f"at least {low:,}" if high is None else f"from {low:,} to {high:,}"
        raise ValueError(f"{name} must be {allowed}, not {value:,}")
    return int(value)


def check_number(name: str, value: Any, *, allow_zero: bool = False) -> float:
    if isinstance(value, bool) or not isinstance(value, (int, float, Real)):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if not math.isfinite(number) or number < 0 or (number == 0 and not allow_zero):
        allowed = "zero or more" if allow_zero else "above zero"
        raise ValueError(f"{name} must be finite and {allowed}, not {value}")
    return number


def check_recall(recall: float) -> float:
    if check_number("recall", recall) > 1:
        raise ValueError(f"recall must be at most 1, not {recall}")
    return float(recall)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def column_names(X: MatrixLike) -> list[str] | None:
    # An Arrow table's `columns` are its data.
    is_arrow = hasattr(type(X), "column_names")
    names = list(X.column_names if is_arrow else getattr(X, "columns", ()))
    return names if names and all(isinstance(name, str) for name in names) else None


def check_n_bits(n_bits: Any) -> int:
    return check_integer("n_bits", n_bits, 1, _core.MAX_BITS)


def _check_finite_sparse(matrix: Any, name: str) -> None:
    if not np.isfinite(matrix.data).all():
        entries = matrix.tocsr().tocoo()
        first = np.isfinite(entries.data).argmin()
        kind = "NaN" if np.isnan(entries.data[first]) else "infinity"
        raise RowError(
            f"{name} has {kind} in ", entries.row[first], f", column {entries.col[first]}"
        )


def check_finite(values: Array, name: str = "X") -> None:
    """Raise a ValueError that names the first row with NaN or infinity."""
    if values.dtype.kind != "f":
        return
    if is_sparse(values):
        _check_finite_sparse(values, name)
        return
    if math.isfinite(np.einsum("ij->", values)):
        return
    for rows in row_slices(len(values), values.shape[1], _CACHED_VALUES):
        finite = np.isfinite(values[rows])
        if not finite.all():
            row, column = np.argwhere(~finite)[0]
            kind = "NaN" if np.isnan(values[rows][row, column]) else "infinity"
            raise RowError(f"{name} has {kind} in ", rows.start + row, f", column {column}")


def as_label_matrix(D: MatrixLike, name: str) -> Array:
    """Return D as a float64 matrix: a view of D, or else a new array."""
    matrix = D if is_sparse(D) else np.asarray(D)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(
            f"{name} must have one row of degrees for each instance, not shape {matrix.shape}"
        )
    if matrix.dtype.kind == "c":
        raise ValueError(f"Complex data not supported in {name}")
    check_count(matrix.shape[1], MAX_LABELS, "labels", name)
    if is_sparse(D):
        check_result_size(D.shape[0], D.shape[1], 8)
        matrix = D.toarray()
    return np.ascontiguousarray(matrix.view(), dtype=np.float64)


def row_sums(matrix: Array, name: str, *, allow_zero: bool = False) -> Array:
    """Return the sums of rows that can be divided by them."""
    if matrix.size and not (matrix.min() >= 0 and matrix.max() < np.inf):
        check_finite(matrix, name)
        row, column = np.argwhere(matrix < 0)[0]
        raise RowError("", row, f" of {name} has a negative degree, {matrix[row, column]:g}")
    sums = np.einsum("ij->i", matrix)
    if not (allow_zero or sums.all()):
        raise RowError("", np.argmin(sums), f" of {name} is all zeros, so it has no distribution")
    return sums


def normalize(D: MatrixLike, name: str = "D") -> Array:
    """Divide each row of vote counts, percentages or weights by its sum.

    Examples
    --------
    >>> normalize([[3, 1], [50, 50]])
    array([[0.75, 0.25],
           [0.5 , 0.5 ]])
    """
    matrix = as_label_matrix(D, name)
    return matrix / row_sums(matrix, name)[:, None]


def are_distributions(matrix: Array) -> bool:
    chunks = (matrix[rows] for rows in row_slices(len(matrix), matrix.shape[1], _CACHED_VALUES))
    ones = np.ones(matrix.shape[1])
    return all(rows.min() >= 0 and np.abs(rows @ ones - 1).max() < 1e-12 for rows in chunks)


def check_distributions(D: MatrixLike, name: str = "D", n_rows: int | None = None) -> Array:
    """Return D in float64 with rows that sum to 1. Only sums spoiled by rounding are mended."""
    matrix = as_label_matrix(D, name)
    if n_rows is not None and len(matrix) != n_rows:
        raise ValueError(f"X has {n_rows:,} rows, but {name} has {len(matrix):,}")
    if are_distributions(matrix):
        return matrix
    sums = row_sums(matrix, name)
    errors = np.abs(sums - 1)
    suspects = np.flatnonzero(errors > _SUM_TOLERANCE)
    steps = matrix[suspects] / _ROUNDING_STEP
    was_rounded = np.abs(steps - steps.round()).max(axis=1) < 1e-4
    rounding_error = min(matrix.shape[1] * _ROUNDING_STEP / 2, _MAX_ROUNDED_SUM_ERROR) + 1e-6
    wrong = suspects[~was_rounded | (errors[suspects] > rounding_error)]
    if len(wrong):
        raise RowError(
            "",
            wrong[0],
            f" of {name} sums to {sums[wrong[0]]:g}, not 1. Votes are counted in whole numbers. "
            "If the rows are percentages or weights, normalise them with "
            "`hashldl.datasets.normalize`",
        )
    return np.divide(matrix, sums[:, None], out=matrix if matrix.flags.owndata else None)


def owned(D: Array) -> Array:
    """Return checked distributions for keeping: copied, unless the check made them anew."""
    return D if D.flags.owndata else D.copy()
