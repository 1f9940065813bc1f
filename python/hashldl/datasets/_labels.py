"""Turning a file's label columns or variable into distributions, or into counts of votes."""

import math
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.limits import MAX_LABELS, check_count, check_result_size
from hashldl._base.matrices import is_sparse
from hashldl._base.types import Array
from hashldl._base.validation import RowError, check_distributions, normalize
from hashldl.datasets._numbers import is_missing, parse
from hashldl.datasets._roles import Roles, total_among
from hashldl.datasets._table import Piece, Selection
from hashldl.datasets._variables import NUMBERS, SPARSE, TEXT, Variables, as_text

_LABEL_VARIABLES = ("labels", "d", "y", "distributions")
_MAX_FRACTIONAL_RATINGS = 101


class Labels(NamedTuple):
    """`values` is a matrix as the file has it, or each row's class as a number."""

    values: Any
    names: list[str] | None
    owner: str
    unit: str = "row"
    positions: Array | None = None

    def in_place(self, error: RowError) -> ValueError:
        row = error.row if self.positions is None else self.positions[error.row]
        return ValueError(error.at(f"{self.unit} {row}"))

    @property
    def are_single_votes(self) -> bool:
        """Tell whether each row could be one rater's answer: a class, or ticks."""
        return bool(self.values.ndim == 1 or ((self.values == 0) | (self.values == 1)).all())

    def _refuse_fractions(self, limit: int) -> None:
        names = self.names or []
        numbers = [parse(name, ".") for name in names]
        if len(names) > limit and all(map(math.isfinite, numbers)):
            for name in (name for name, number in zip(names, numbers, strict=True) if number % 1):
                raise ValueError(
                    f"{self.owner} is one column of numbers such as {name}: neither class names "
                    "nor a distribution, which needs a column for each label"
                )

    def pooled(self, items: Array, weights: Array | None = None) -> Array:
        """Count the votes of each item. Rows whose item is -1 are not counted."""
        asked, n_items = items >= 0, int(items.max()) + 1
        weights = np.ones(len(items)) if weights is None else weights
        if self.values.ndim == 2:
            votes = self.values[asked] * weights[asked, None]
            return np.column_stack([np.bincount(items[asked], column) for column in votes.T])
        self._refuse_fractions(_MAX_FRACTIONAL_RATINGS if asked.sum() > n_items else 0)
        n_labels = len(self.names or ())
        check_result_size(n_items, n_labels, 8)
        cells = items[asked] * n_labels + self.values[asked]
        return np.bincount(cells, weights[asked], n_items * n_labels).reshape(n_items, n_labels)

    def by_row(self, normalizing: bool) -> tuple[Array, bool]:
        """Return each row's distribution or its counts, and whether they are counts."""
        values = self.values
        if values.ndim == 1:
            return self.pooled(np.arange(len(values))), False
        try:
            if normalizing:
                values = values.toarray() if is_sparse(values) else values
                if _are_counts(values):
                    return np.array(values, np.float64, order="C"), True
                values = normalize(values, self.owner)
            D = check_distributions(values, self.owner)
        except RowError as error:
            raise self.in_place(error) from None
        # A mapped D would change, or fault, if its file were written again.
        return D if D.flags.writeable else np.array(D), False


def _are_counts(values: Array) -> bool:
    if values.ndim != 2 or not values.size or not np.isfinite(values).all():
        return False
    return bool(
        values.min() >= 0 and (values.dtype.kind != "f" or (values == values.round()).all())
    )


def _classes(names: list[str], class_of_row: Array, place: Labels) -> Labels:
    """Order the classes by their values if all are numbers, else by name."""
    check_count(len(names), MAX_LABELS, "classes", place.owner)
    keys: Any = [parse(name.replace(",", "."), ".") for name in names]
    # "NA" or "none" may be a class among words, but among ratings it is a gap.
    are_ratings = all(math.isfinite(k) or is_missing(n) for k, n in zip(keys, names, strict=True))
    for number, name in enumerate(names):
        if name in ("", "nan") or (
            are_ratings and is_missing(name) and any(map(math.isfinite, keys))
        ):
            error = RowError(
                "", (class_of_row == number).argmax(), f" of {place.owner} has no class"
            )
            raise place.in_place(error)
    keys = [k if k % 1 else int(k) for k in keys] if all(map(math.isfinite, keys)) else names
    ordered = sorted(set(keys))
    position = {key: column for column, key in enumerate(ordered)}
    values = np.array([position[key] for key in keys])[class_of_row]
    return place._replace(values=values, names=list(map(str, ordered)))


def are_classes(roles: Roles) -> bool:
    n_labels = roles.table.width_of(roles.labels)
    check_count(n_labels, MAX_LABELS, "labels", roles.table.path)
    return n_labels == 1


def column_labels(roles: Roles, values: Any, rows: Piece) -> Labels:
    """Make labels from the matrix of the label columns, or from the text of the only one."""
    table = roles.table
    if are_classes(roles):
        owner = f"column {table.names[roles.labels[0]]!r} in {table.path}"
        coded = values.dictionary_encode().combine_chunks()
        place = Labels(None, None, owner, table.unit, rows.positions)
        return _classes(coded.dictionary.to_pylist(), np.from_dlpack(coded.indices), place)
    if values.shape[1] == len(roles.labels) and (total := total_among(values)) is not None:
        roles.leave_out([roles.labels[total]], "totals")
        values = np.delete(values, total, axis=1)
    names = table.value_names(roles.labels)
    return Labels(values, names, f"the labels in {table.path}", table.unit, rows.positions)


def label_variable(file: Variables, selection: Selection, *, is_label_file: bool) -> str:
    if not is_label_file and selection is None and len(file.variables) == 1:
        raise ValueError(
            f"{file.path} holds only {file.contents()}; give the labels with `labels_file`"
        )
    kinds = NUMBERS, SPARSE, TEXT
    return file.choose(
        selection, _LABEL_VARIABLES, "labels", kinds=kinds, may_be_alone=is_label_file
    )


def variable_labels(file: Variables, name: str, n_rows: int | None) -> Labels:
    shape, kind = file.variables[name]
    owner = f"{name} in {file.path}"
    is_vector = kind == TEXT or len(shape) == 1 or shape[1:] == (1,) or shape == (1, n_rows)
    if len(shape) == 2 and not is_vector:
        if shape[0] != n_rows == shape[1]:
            raise ValueError(
                f"{owner} is {shape[0]:,} x {shape[1]:,}, but there are {n_rows:,} rows of "
                "features; transpose it"
            )
        check_count(shape[1], MAX_LABELS, "labels", owner)
    values = file.read(name)
    if is_vector:
        flat = (values.toarray() if is_sparse(values) else values).reshape(-1)
        classes, class_of_row = np.unique(flat, return_inverse=True)
        return _classes(as_text(classes).tolist(), class_of_row, Labels(None, None, owner))
    if is_sparse(values):
        check_result_size(shape[0], shape[1], 8)
        values = values.toarray()
    names = file.texts(None, "label_names", shape[1], "labels") if len(shape) == 2 else None
    return Labels(values, None if names is None else names.tolist(), owner)
