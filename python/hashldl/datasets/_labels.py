"""Turning a file's label columns or variable into distributions."""

import math
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.limits import MAX_LABELS, check_count, check_result_size
from hashldl._base.listing import listing
from hashldl._base.matrices import is_sparse
from hashldl._base.types import Array
from hashldl._base.validation import RowError, check_distributions, normalize
from hashldl.datasets._numbers import parse
from hashldl.datasets._table import Piece, Selection, Table
from hashldl.datasets._variables import NUMBERS, SPARSE, TEXT, Variables, as_text

_LABEL_VARIABLES = ("labels", "d", "y", "distributions")


class Labels(NamedTuple):
    D: Array
    names: list[str] | None


def _one_hot(classes: list[str], class_of_row: Array, owner: str) -> Labels:
    """Give each class a column: in the order of their values if all are numbers, else by name."""
    check_count(len(classes), MAX_LABELS, "classes", owner)
    if "" in classes or "nan" in classes:
        missing = classes.index("" if "" in classes else "nan")
        raise RowError("", (class_of_row == missing).argmax(), f" of {owner} has no class")
    keys: Any = [parse(name.replace(",", "."), ".") for name in classes]
    if not all(map(math.isfinite, keys)):
        keys = classes
    elif fractions := [name for name, key in zip(classes, keys, strict=True) if key % 1]:
        raise ValueError(
            f"{owner} is one column of numbers such as {fractions[0]}: neither class names nor a "
            "distribution, which needs a column for each label"
        )
    else:
        keys = list(map(int, keys))
    ordered = sorted(set(keys))
    check_result_size(len(class_of_row), len(ordered), 8)
    position = {key: column for column, key in enumerate(ordered)}
    D = np.zeros((len(class_of_row), len(ordered)))
    D[np.arange(len(D)), np.array([position[key] for key in keys])[class_of_row]] = 1
    return Labels(D, list(map(str, ordered)))


def _distributions(values: Any, owner: str, normalizing: bool) -> Array:
    return check_distributions(normalize(values, owner) if normalizing else values, owner)


class LabelColumns:
    """The label columns of a table: what to ask it for, and what to make of the answer."""

    def __init__(self, table: Table, columns: list[int]) -> None:
        self._table, self.columns = table, columns
        self._names = table.value_names(columns)
        n_labels = len(self._names or columns)
        check_count(n_labels, MAX_LABELS, "labels", table.path)
        self.numbers, self.texts = ([columns], []) if n_labels > 1 else ([], columns)

    @classmethod
    def chosen(cls, table: Table, selection: Selection, ignored: list[int]) -> "LabelColumns":
        found = table.select(selection, "labels") if selection else table.matching("label*")
        if not (columns := [column for column in found if column not in ignored]):
            raise ValueError(
                f"name the label columns of {table.path} with `labels`, such as 'joy,fear', "
                f"'joy:fear' or 'votes_*'. It has: {listing(table.names)}"
            )
        return cls(table, columns)

    def labels(self, rows: Piece, normalizing: bool) -> Labels:
        """Make labels from the last matrix, or from the last text column if they are classes."""
        owner = str(self._table.path)
        try:
            if self.numbers:
                D = _distributions(rows.matrices[-1], f"the labels in {owner}", normalizing)
                return Labels(D, self._names)
            coded = rows.texts[-1].dictionary_encode().combine_chunks()
            owner = f"column {self._table.names[self.columns[0]]!r} in {owner}"
            return _one_hot(coded.dictionary.to_pylist(), np.from_dlpack(coded.indices), owner)
        except RowError as error:
            raise ValueError(error.at(f"{self._table.unit} {rows.positions[error.row]}")) from None


def label_variable(file: Variables, selection: Selection, *, is_label_file: bool) -> str:
    if not is_label_file and selection is None and len(file.variables) == 1:
        raise ValueError(
            f"{file.path} holds only {file.contents()}; give the labels with `labels_file`"
        )
    kinds = NUMBERS, SPARSE, TEXT
    return file.choose(
        selection, _LABEL_VARIABLES, "labels", kinds=kinds, may_be_alone=is_label_file
    )


def variable_labels(file: Variables, name: str, n_rows: int, normalizing: bool) -> Labels:
    shape, kind = file.variables[name]
    owner = f"{name} in {file.path}"
    are_classes = kind == TEXT or shape in ((n_rows,), (n_rows, 1), (1, n_rows))
    if len(shape) == 2 and not are_classes:
        if shape[0] != n_rows == shape[1]:
            raise ValueError(
                f"{owner} is {shape[0]:,} x {shape[1]:,}, but there are {n_rows:,} rows of "
                "features; transpose it"
            )
        check_count(shape[1], MAX_LABELS, "labels", owner)
    values = file.read(name)
    if are_classes or values.ndim == 1:
        flat = (values.toarray() if is_sparse(values) else values).reshape(-1)
        classes, class_of_row = np.unique(flat, return_inverse=True)
        return _one_hot(as_text(classes).tolist(), class_of_row, owner)
    D = _distributions(values, owner, normalizing)
    names = file.texts(None, "label_names", D.shape[1], "labels")
    # A mapped D would change, or fault, if its file were written again.
    return Labels(
        np.array(D) if not D.flags.writeable else D, None if names is None else names.tolist()
    )
