"""Features with their label distributions or votes, from one file or two."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from hashldl._base.types import Array, PathLike
from hashldl._base.validation import normalize as normalized
from hashldl.datasets._raw import as_table, read_texts
from hashldl.datasets._roles import Choices, Roles, explain_the_rest, totals_beside
from hashldl.datasets._sources import Source, TableSource, Values, source_of, two_sources
from hashldl.datasets._table import Selection, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets.formats import open_both, open_file
from hashldl.datasets.public import locate

if TYPE_CHECKING:
    from hashldl.datasets._joining import Join


@dataclass
class Dataset:
    """What `read` returns.

    Attributes
    ----------
    X : array or sparse matrix of shape (n_rows, n_features)
        With `raw` it may be an Arrow table. Without, it has no columns if the table has only text.
    y : float64 array of shape (n_rows, n_labels)
        What to fit on: `counts` where the file gives them, and otherwise `D`.
    feature_names, label_names : list of str, or None
    groups : array of str, or None
    left_out : list of str
        The columns that were not used. `roles` says why.
    weights : float64 array, or None
    counts : float64 array of shape (n_rows, n_labels), or None
        Votes: pooled from a row each, or whole numbers read with `normalize`.
    roles : dict
        The names of the columns, or variables, in each role.
    """

    X: Any
    y: Array
    feature_names: list[str] | None = None
    label_names: list[str] | None = None
    groups: Array | None = None
    left_out: list[str] = field(default_factory=list)
    weights: Array | None = None
    counts: Array | None = field(default=None, repr=False)
    roles: dict[str, list[str]] = field(default_factory=dict)
    _ids: Any = field(default=None, repr=False)  # Most callers never need them as Python strings.
    _roles: Roles | None = field(default=None, repr=False)
    _rows: Array | None = field(default=None, repr=False)  # Of the table, if not all are kept.

    @cached_property
    def D(self) -> Array:
        """The distributions. Asking for them is an error if a row has no votes."""
        return self.y if self.counts is None else normalized(self.counts, "the labels")

    @property
    def ids(self) -> Array | None:
        """The id of each row, as text."""
        return None if self._ids is None else np.asarray(self._ids, object)

    def columns(self, selection: Selection) -> Any:
        """Read any columns of the features' table, as an Arrow table with a row for each of X.

        Parquet columns keep their types. Those of other formats are text.
        """
        import pyarrow as pa

        if self._roles is None:
            raise ValueError("only a table has columns")
        file = self._roles.table
        columns = file.select(selection, "features")
        values = file.whole(Wanted([], columns, raw=True)).texts
        table = pa.table(values, [file.names[column] for column in columns])
        return table if self._rows is None else table.take(self._rows)

    def check_features(self) -> None:
        """Refuse a table that gave no features."""
        if self._roles and not self.X.shape[1]:
            raise self._roles.no_features()


def _digits() -> Dataset:
    from sklearn.datasets import load_digits

    X, classes = load_digits(return_X_y=True)
    return Dataset(X, np.eye(10)[classes], label_names=list("0123456789"))


def _by_row(X: Any, values: Values, normalizing: bool) -> Dataset:
    """Take each row of labels as it is."""
    assert values.labels
    y, are_counts = values.labels.by_row(normalizing)
    data = Dataset(X, y, label_names=values.labels.names, groups=values.groups)
    data.counts, data.weights = y if are_counts else None, values.weights
    return data


def _pooled(X: Any, votes: Values, items: Array, key_name: str) -> Dataset:
    """Count the votes of each item. Weights that differ within an item are those of its votes."""
    from hashldl.datasets._joining import first_rows, varies

    assert votes.labels
    first, weights = first_rows(items), votes.weights
    are_of_votes = weights is not None and varies(weights, items)
    counts = votes.labels.pooled(items, weights if are_of_votes else None)
    data = Dataset(X, counts, label_names=votes.labels.names, counts=counts)
    data.weights = None if weights is None or are_of_votes else weights[first]
    if (counts % 1).any():  # These count nothing, so their totals go on as weights.
        data.y, data.counts, data.weights = data.D, None, counts.sum(axis=1)
    if votes.groups is not None:
        if varies(votes.groups, items):
            raise ValueError(f"`group` differs between the votes for one {key_name!r}")
        data.groups = votes.groups[first]
    data.roles["votes pooled by"] = [key_name]
    return data


def _describe(data: Dataset, source: Source, items: Array | None = None) -> None:
    if isinstance(source, TableSource):
        roles = data._roles = source.roles
        is_plain = not source.choices.features and data.X.shape[1] == len(roles.features) > 1
        if is_plain and data.counts is not None and (totals := totals_beside(data.X, data.counts)):
            roles.leave_out([roles.features[column] for column in totals], "totals")
            data.X = np.delete(data.X, totals, axis=1)
        if source.choices.raw and roles.table.has_header:
            texts = read_texts(roles, source.choices, data._ids, items)
            texts = [each if data._rows is None else each.take(data._rows) for each in texts]
            data.X = as_table(roles, roles.all_features, data.X, texts)
            data._ids = data._ids if roles.id or not texts or "joined by" in data.roles else None
        data.feature_names = roles.table.value_names(roles.all_features)
        data.left_out = roles.left_out
    data.roles = source.summary() | data.roles


def _check_lengths(data: Dataset, features: PathLike, labels: PathLike) -> None:
    if len(data.y) != data.X.shape[0]:
        raise ValueError(
            f"{features} has {data.X.shape[0]:,} rows of features, but {labels} has "
            f"{len(data.y):,} rows of labels"
        )


def _from_one_file(source: Source, normalizing: bool) -> Dataset:
    values, found = source.read(features=True, labels=True), None
    assert values.labels
    if isinstance(source, TableSource) and values.labels.are_single_votes:
        from hashldl.datasets._joining import first_rows, items_of_votes

        found = items_of_votes(source.roles, values, is_chosen=bool(source.choices.features))
    if found:
        key, items = found
        rows = first_rows(items)
        data = _pooled(values.X[rows], values, items, key.name)
        data._ids, data._rows = key.values.take(rows), rows
    else:
        data = _by_row(values.X, values, normalizing)
        data._ids = values.ids
    _check_lengths(data, source.path, "it")
    _describe(data, source, found[1] if found else None)
    return data


def _joined(X: Any, votes: Values, join: "Join", path: PathLike, normalizing: bool) -> Dataset:
    from hashldl.datasets._joining import first_rows

    assert votes.labels
    key, rows = join.labels_key, first_rows(join.of_labels)[join.of_features]
    if not join.has_repeats:
        data, order = _by_row(X, votes, normalizing), rows
    elif votes.labels.are_single_votes:
        data, order = _pooled(X, votes, join.of_labels, key.name), join.of_features
    else:
        most = np.bincount(join.of_labels[join.of_labels >= 0]).argmax()
        raise ValueError(
            f"{path} has the id {key.values[int((join.of_labels == most).argmax())].as_py()!r} "
            "more than once. If each row is a vote, name its one column of answers with `labels`"
        )
    y, groups, weights = (x if x is None else x[order] for x in (data.y, data.groups, data.weights))
    assert y is not None
    roles = data.roles | {"joined by": [key.name]}
    counts = None if data.counts is None else y
    return Dataset(
        X, y, None, data.label_names, groups, [], weights, counts, roles, key.values.take(rows)
    )


def _from_two_files(left: Source, right: Source, normalizing: bool) -> Dataset:
    from hashldl.datasets import _joining as joining

    tables = (
        (left.roles, right.roles)
        if isinstance(left, TableSource) and isinstance(right, TableSource)
        else None
    )
    if tables and not right.choices.labels:
        joining.keep_keys_from_labels(*tables)
    votes = right.read(features=False, labels=True, n_rows=left.n_rows)
    join = joining.join_files(left.keys, right.keys, (left.path, right.path))
    if isinstance(left, TableSource) and left.choices.features in (None, "*"):
        joining.keep_answers_from_features(left.roles, right.keys, join)
    features = left.read(features=True, labels=False)
    join = join or joining.join_by_order(right.keys, features.X.shape[0], right.path)
    if join:
        data = _joined(features.X, votes, join, right.path, normalizing)
    else:
        data = _by_row(features.X, votes, normalizing)
        data.roles["joined by"] = ["the order of the rows"]
        data._ids = joining.usual_ids(right.keys) if features.ids is None else None
    _check_lengths(data, left.path, right.path)
    data._ids = data._ids if features.ids is None else features.ids
    data.groups = data.groups if features.groups is None else features.groups
    data.weights = data.weights if features.weights is None else features.weights
    _describe(data, left)
    if isinstance(right, TableSource):
        right.roles.id = join.labels_key.columns if join else []
        explain_the_rest(right.roles)
    unused = []
    for role, names in right.summary().items():
        if role in ("labels", "group", "weights"):
            data.roles[role] = names
        elif role != "id":
            unused += [name for name in names if name not in data.roles["joined by"]]
    data.roles |= {"unused in the labels file": unused} if unused else {}
    return data


def read(
    path_or_name: PathLike,
    *,
    labels: Selection = None,
    labels_file: PathLike | None = None,
    labels_id: str | None = None,
    features: Selection = None,
    ignore: Selection = None,
    id_column: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    normalize: bool = False,
    raw: bool = False,
    text: TextFormat | None = None,
) -> Dataset:
    """Read features and label distributions or votes, with their names and ids.

    Columns are chosen by name, by a pattern such as ``"votes_*"`` or by a range such as
    ``"joy:fear"``: several in a list or between commas. In files of arrays, give a variable's name.

    Parameters
    ----------
    path_or_name : str or path
        A file, a set in the folder HASHLDL_DATA, one of `PUBLIC_SETS`, or "digits".
    labels : str or list of str, optional
        By default, the columns whose names start with "label", or the variable "labels".
        One column of classes or ratings becomes one-hot rows, or counts if an item has several.
    labels_file : str or path, optional
        A second file that holds the labels. Rows are matched by a key that both files have.
    labels_id : str, optional
        That file's key, if it cannot be told.
    features : str or list of str, optional
        By default, the column of vectors, or every other column of numbers that is not a key, or
        the variable "features".
    ignore : str or list of str, optional
        Columns to leave out.
    id_column, group, weights : str, optional
        The ids, the groups that cross-validation must keep together, and the rows' weights.
    normalize : bool
        The labels are counts or percentages. `D` has each row divided by its sum.
    raw : bool
        Take a table's categories, dates and text as features too, and let cells be missing. If
        there are any such, X is an Arrow table, which every estimator's `fit` takes.
    text : TextFormat, optional
        Settles what a CSV file or a workbook leaves ambiguous.

    Examples
    --------
    >>> read("digits").label_names[:3]
    ['0', '1', '2']
    """
    choices = Choices(labels, features, ignore, id_column, group, weights, labels_id)
    if path_or_name == "digits":
        if labels_file or any(vars(choices).values()):
            raise ValueError("the built-in set digits has no columns to choose among")
        return _digits()
    path = locate(path_or_name)
    choices = replace(choices, raw=raw)
    if labels_file is not None:
        return _from_two_files(
            *two_sources(*open_both(path, labels_file, text), choices), normalize
        )
    if labels_id:
        raise ValueError("`labels_id` needs `labels_file`")
    return _from_one_file(source_of(open_file(path, text), choices), normalize)


def load(path_or_name: PathLike, normalize: bool = False, **options: Any) -> tuple[Array, Array]:
    """Return the features X and the label distributions D. The options are those of `read`.

    Examples
    --------
    >>> X, D = load("digits")
    >>> X.shape, D.shape
    ((1797, 64), (1797, 10))
    """
    data = read(path_or_name, normalize=normalize, **options)
    data.check_features()
    return data.X, data.D
