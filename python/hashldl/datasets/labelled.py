"""Features with their label distributions, from one file or two."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hashldl._base.types import Array, PathLike
from hashldl.datasets._labels import LabelColumns, Labels, label_variable, variable_labels
from hashldl.datasets._table import Selection, Table, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._variables import Variables
from hashldl.datasets.formats import open_file
from hashldl.datasets.public import locate
from hashldl.datasets.vectors import FEATURE_VARIABLES

_NO_LABELS = Labels(np.empty((0, 0)), None)


@dataclass
class Dataset:
    """What `read` returns.

    Attributes
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
    D : float64 array of shape (n_rows, n_labels)
    feature_names, label_names : list of str, or None
    groups : array of str, or None
    ids : array of str, or None
    left_out : list of str
        The columns that were not used: text, empty, ids, dates or other labels.
    """

    X: Any
    D: Array
    feature_names: list[str] | None = None
    label_names: list[str] | None = None
    groups: Array | None = None
    left_out: list[str] = field(default_factory=list)
    _ids: Any = field(default=None, repr=False)  # Most callers never need them as Python strings.
    _id_name: str | None = field(default=None, repr=False)

    @property
    def ids(self) -> Array | None:
        return None if self._ids is None else np.asarray(self._ids, object)


@dataclass
class _Choices:
    labels: Selection
    features: Selection
    ignore: Selection
    id_column: str | None
    group: str | None
    normalize: bool


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    X, classes = load_digits(return_X_y=True)
    return Dataset(X, np.eye(10)[classes], label_names=list("0123456789"))


def _from_table(table: Table, choices: _Choices, has_labels: bool) -> Dataset:
    ignored = table.select(choices.ignore, "ignore")
    group = table.select_one(choices.group, "group")
    named_id = table.select_one(choices.id_column, "id_column")
    labels = LabelColumns.chosen(table, choices.labels, ignored + named_id) if has_labels else None
    taken = ignored + (labels.columns if labels else [])
    # A pattern such as "*" must never hand the model its own labels.
    barred = {*taken, *group, *named_id}
    features = [c for c in table.select(choices.features, "features") if c not in barred]
    if choices.features and not features:
        raise ValueError(f"`features` names only labels, ids or ignored columns of {table.path}")
    ids = table.id_column(choices.id_column, taken + features)
    blank: list[int] = []
    left_out: list[str] = []
    if not features:
        features, blank, left_out = table.other_numbers([ids, *taken, *group])
    names = table.value_names(features)
    numbers = [features, *(labels.numbers if labels else [])]
    texts = [*group, *([] if ids is None else [ids]), *(labels.texts if labels else [])]
    rows = table.whole(Wanted(numbers, texts, blank))
    D, label_names = labels.labels(rows, choices.normalize) if labels else _NO_LABELS
    groups = np.asarray(rows.texts[0], object) if group else None
    data = Dataset(rows.matrices[0], D, names, label_names, groups, left_out)
    if ids is not None:
        data._ids, data._id_name = rows.texts[len(group)], table.names[ids]
    return data


def _from_variables(file: Variables, choices: _Choices, has_labels: bool) -> Dataset:
    name = file.choose_features(choices.features, choices.ignore, FEATURE_VARIABLES)
    n_rows = file.variables[name].shape[0]
    labels = _NO_LABELS
    if has_labels:
        variable = label_variable(file, choices.labels, is_label_file=False)
        if variable == name:
            raise ValueError(f"{file.path}: {name} cannot be both the features and the labels")
        labels = variable_labels(file, variable, n_rows, choices.normalize)
    groups = file.texts(choices.group, None, n_rows, "group")
    ids = file.texts(choices.id_column, "ids", n_rows, "id_column")
    return Dataset(
        file.read(name), labels.D, None, labels.names, groups, [], ids, choices.id_column
    )


def _rows_by_id(wanted: Array, ids: Array, path: PathLike) -> Array | slice:
    if np.array_equal(wanted, ids):
        return slice(None)
    rows: dict[str, int] = {}
    for row, id in enumerate(ids):
        if rows.setdefault(id, row) != row:
            raise ValueError(f"{path} has the id {id!r} more than once")
    try:
        return np.array([rows[id] for id in wanted])
    except KeyError as error:
        raise ValueError(
            f"{path} has no labels for the id {error.args[0]!r}; to match the files row by row "
            "instead, leave the features' ids out with `ignore`"
        ) from None


def _add_labels(data: Dataset, file: Table | Variables, choices: _Choices) -> None:
    """Take labels from a second file: matched by id if both files have ids, else row by row."""
    if isinstance(file, Variables):
        name = label_variable(file, choices.labels, is_label_file=True)
        D, data.label_names = variable_labels(file, name, data.X.shape[0], choices.normalize)
        ids = file.texts(None, "ids", len(D), "id_column")
    else:
        columns = file.select(choices.labels, "labels")
        id_name = data._id_name or choices.id_column
        id_column = file.find(id_name) if id_name and file.has_header else None
        if id_column is None and len(file.names) > 1:
            id_column = file.id_column(None, columns)
        columns = columns or file.matching("label*")
        columns = [c for c in columns if c != id_column] or [
            c for c, kind in enumerate(file.kinds) if c != id_column and kind != "empty"
        ]
        labels = LabelColumns.chosen(file, None, []) if not columns else LabelColumns(file, columns)
        texts = [*([] if id_column is None else [id_column]), *labels.texts]
        rows = file.whole(Wanted(labels.numbers, texts))
        D, data.label_names = labels.labels(rows, choices.normalize)
        ids = None if id_column is None else np.asarray(rows.texts[0], object)
    if ids is not None and (wanted := data.ids) is not None:
        D = D[_rows_by_id(wanted, ids, file.path)]
    elif ids is not None:
        data._ids = ids
    data.D = D


def read(
    path_or_name: PathLike,
    *,
    labels: Selection = None,
    labels_file: PathLike | None = None,
    features: Selection = None,
    ignore: Selection = None,
    id_column: str | None = None,
    group: str | None = None,
    normalize: bool = False,
    text: TextFormat | None = None,
) -> Dataset:
    """Read features and label distributions, with their names and ids.

    Columns are chosen by name, by a pattern such as ``"votes_*"`` or by a range such as
    ``"joy:fear"``: several in a list or between commas. In files of arrays, give a variable's name.

    Parameters
    ----------
    path_or_name : str or path
        A file, a set in the folder HASHLDL_DATA, one of `PUBLIC_SETS`, or "digits".
    labels : str or list of str, optional
        By default, the columns whose names start with "label", or the variable "labels".
        One column of class names becomes one-hot rows.
    labels_file : str or path, optional
        A second file that holds the labels. Rows are matched by id if both files have ids.
    features : str or list of str, optional
        By default, every other column of numbers that is not an id, or the variable "features".
    ignore : str or list of str, optional
        Columns to leave out.
    id_column, group : str, optional
        The ids, and the groups that cross-validation must keep together.
    normalize : bool
        Divide each row of counts or percentages by its sum.
    text : TextFormat, optional
        Settles what a CSV or TSV file leaves ambiguous.

    Examples
    --------
    >>> read("digits").label_names[:3]
    ['0', '1', '2']
    """
    choices = _Choices(labels, features, ignore, id_column, group, normalize)
    if path_or_name == "digits":
        if any((labels, labels_file, features, ignore, id_column, group)):
            raise ValueError("the built-in set digits has no columns to choose among")
        return _digits()
    file = open_file(locate(path_or_name), text)
    label_source = None if labels_file is None else open_file(labels_file, text)
    reader: Any = _from_table if isinstance(file, Table) else _from_variables
    data: Dataset = reader(file, choices, has_labels=label_source is None)
    if label_source is not None:
        _add_labels(data, label_source, choices)
    if len(data.D) != data.X.shape[0]:
        raise ValueError(
            f"{file.path} has {data.X.shape[0]:,} rows of features, but "
            f"{labels_file or 'it'} has {len(data.D):,} rows of labels"
        )
    return data


def load(path_or_name: PathLike, normalize: bool = False, **options: Any) -> tuple[Array, Array]:
    """Return the features X and the label distributions D. The options are those of `read`.

    Examples
    --------
    >>> X, D = load("digits")
    >>> X.shape, D.shape
    ((1797, 64), (1797, 10))
    """
    data = read(path_or_name, normalize=normalize, **options)
    return data.X, data.D
