"""One file's features, labels, ids, groups and weights, whether it is a table or holds arrays."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.types import Array
from hashldl.datasets._labels import (
    Labels,
    are_classes,
    column_labels,
    label_variable,
    variable_labels,
)
from hashldl.datasets._roles import Choices, Roles, choose_features, choose_labels
from hashldl.datasets._table import Table, Wanted
from hashldl.datasets._variables import NUMBERS, TEXT, Variables
from hashldl.datasets.vectors import FEATURE_VARIABLES


class Values(NamedTuple):
    X: Any = None
    labels: Labels | None = None
    ids: Any = None  # Arrow or NumPy text.
    groups: Array | None = None
    weights: Array | None = None


def _checked_weights(weights: Array, path: object) -> Array:
    if weights.size != len(weights):
        raise ValueError(f"`weights` must name one number for each row of {path}")
    weights = np.array(weights, np.float64).reshape(-1)
    if not (is_valid := np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError(f"{path} has the weight {weights[~is_valid][0]:g}; none can be below 0")
    return weights


class TableSource:
    def __init__(self, table: Table, choices: Choices) -> None:
        self.table, self.path, self.choices = table, table.path, choices
        self.roles = self.keys = Roles.chosen(table, choices)
        self.n_rows: int | None = None

    def read(self, *, features: bool, labels: bool, n_rows: int | None = None) -> Values:
        roles = self.roles
        if labels:
            choose_labels(roles, self.choices.labels, is_label_file=not features)
        if features:
            choose_features(roles, self.choices.features)
            self.table.value_names(roles.features)  # It refuses a repeated name.
            if not roles.features and "text" not in roles.unused.values() and not self._has_raw_id:
                raise roles.no_features()
            if self.choices.raw and self.table.has_header:
                self._add_texts()
        numbers = {"X": roles.features, "weights": roles.weights}
        texts = {"ids": roles.id, "groups": roles.group}
        (texts if are_classes(roles) else numbers)["labels"] = roles.labels
        if not roles.features:  # Any column will do to count the rows.
            texts["rows"] = (
                roles.texts or [c for c, why in roles.unused.items() if why == "text"]
            )[:1]
        numbers = {role: columns for role, columns in numbers.items() if columns}
        texts = {role: columns for role, columns in texts.items() if columns}
        wanted = Wanted(list(numbers.values()), [c for (c,) in texts.values()], roles.blank)
        rows = self.table.whole(wanted)
        found = dict(zip([*numbers, *texts], [*rows.matrices, *rows.texts], strict=True))
        return Values(
            found.get("X", np.empty((len(rows.positions), 0))),
            column_labels(roles, found["labels"], rows) if labels else None,
            found.get("ids"),
            np.asarray(found["groups"], object) if roles.group else None,
            _checked_weights(found["weights"], self.path) if roles.weights else None,
        )

    @property
    def _has_raw_id(self) -> bool:
        """Sentences that lead a table pass for its ids at first."""
        return self.choices.raw and any(self.table.kinds[c] == "text" for c in self.roles.id)

    def _add_texts(self) -> None:
        roles, table = self.roles, self.table
        texts = [column for column in roles.features if table.kinds[column] == "text"]
        # A vector beside a text is its embedding, and new rows may come without the text.
        if not any(column in table.widths for column in roles.features):
            spare = (column for column, why in roles.unused.items() if why in ("text", "dates"))
            texts += [column for column in spare if table.kinds[column] == "text"]
        roles.take_raw(texts)

    def summary(self) -> dict[str, list[str]]:
        return self.roles.summary()


class ArraySource:
    def __init__(self, file: Variables, choices: Choices, *, has_features: bool) -> None:
        self._file, self.path, self.choices = file, file.path, choices
        self._names = {"group": choices.group, "weights": choices.weights}
        self.n_rows: int | None = None
        self.keys: Array | None = None
        if has_features:
            name = file.choose_features(choices.features, choices.ignore, FEATURE_VARIABLES)
            self._names["features"], self.n_rows = name, file.variables[name].shape[0]
            self._read_ids(self.n_rows)

    def _read_ids(self, n_rows: int) -> None:
        self.keys = self._file.texts(self.choices.id_column, "ids", n_rows, "id_column")
        self._names["id"] = None if self.keys is None else self.choices.id_column or "ids"

    def read(self, *, features: bool, labels: bool, n_rows: int | None = None) -> Values:
        file, found, count = self._file, None, self.n_rows or 0
        if labels:
            name = label_variable(file, self.choices.labels, is_label_file=not features)
            if name == self._names.get("features"):
                raise ValueError(f"{file.path}: {name} cannot be both the features and the labels")
            self._names["labels"], found = name, variable_labels(file, name, self.n_rows or n_rows)
            if not features:
                self._read_ids(count := len(found.values))
        weights = None
        if self.choices.weights:
            weights = file.read(file.choose(self.choices.weights, [], "weights")).reshape(-1)
            if len(weights) != count:
                raise ValueError(f"{file.path} has {len(weights):,} weights, not {count:,}")
        return Values(
            file.read(self._names["features"] or "") if features else None,
            found,
            self.keys,
            file.texts(self.choices.group, None, count, "group"),
            None if weights is None else _checked_weights(weights, file.path),
        )

    def summary(self) -> dict[str, list[str]]:
        roles = ("features", "labels", "id", "group", "weights")
        return {role: [name] for role in roles if (name := self._names.get(role))}


Source = TableSource | ArraySource


def source_of(file: Table | Variables, choices: Choices, *, has_features: bool = True) -> Source:
    if isinstance(file, Table):
        return TableSource(file, choices)
    return ArraySource(file, choices, has_features=has_features)


def _has(file: Table | Variables, name: str) -> bool:
    return bool(file.matching(name)) if isinstance(file, Table) else name in file.variables


def two_sources(
    features: Table | Variables, labels: Table | Variables, choices: Choices
) -> tuple[Source, Source]:
    """Give each file the choices that are about it. A name in both is the features' file's."""

    def is_of_labels(name: str | None) -> bool:
        return bool(name and _has(labels, name) and not _has(features, name))

    own = replace(choices, labels=None)
    other = Choices(labels=choices.labels, id_column=choices.labels_id)
    if is_of_labels(choices.group):
        own, other = replace(own, group=None), replace(other, group=choices.group)
    if is_of_labels(choices.weights):
        own, other = replace(own, weights=None), replace(other, weights=choices.weights)
    if isinstance(labels, Table) and labels.has_header:
        patterns = (features if isinstance(features, Table) else labels).patterns(choices.ignore)
        own = replace(own, ignore=[each for each in patterns if not is_of_labels(each)])
        # What both files have is ignored only as a feature and a key: it may be a label.
        other = replace(other, ignore=[each for each in patterns if is_of_labels(each)])
    for file in (features, labels):
        ids = file.variables.get("ids") if isinstance(file, Variables) else None
        if ids and ids.kind not in (NUMBERS, TEXT):
            raise ValueError(
                f"{file.path} has ids of the kind {ids.kind!r}, which cannot be read, so the files "
                "cannot be matched by them; save them as numbers or plain text (cellstr in MATLAB)"
            )
    return source_of(features, own), source_of(labels, other, has_features=False)
