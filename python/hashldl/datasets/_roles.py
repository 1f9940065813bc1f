"""The one place that decides what each column of a table is for.

The user's choice comes first, then the file's metadata, then the column's name, then its values.
Where two readings remain, the file is refused.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from hashldl._base.listing import listing
from hashldl._base.types import Array
from hashldl.datasets._numbers import hash_spelling, is_whole
from hashldl.datasets._table import Selection, Table, Wanted, folded

_ID = re.compile(r"(?i)_?id|[ug]?uid|sku")
_SOMETHINGS_ID = re.compile(r"(?i:.*[\s_.-](id|[ug]?uid|sku))|.*[a-z]I[dD]")
_ROW_NUMBER = re.compile(r"Unnamed: \d+(\.\d+)*|_*index_level_\d+_*|__\w*index\w*__")
_RATER = re.compile(r"(rater|annotator|labell?er|judge)(_?(id|name))?|worker_?id")
# Spreadsheets save a date now as text, now as a number, and the features must not depend on which.
_DATE = re.compile(r"(.*_)?date")
_LABEL = re.compile(r"labels?([_.\d].*)?")
_ABOUT_LABELS = re.compile(r"labell?(ed|er|ing).*")
_TOTAL = re.compile(r"(.*[_.])?(total|sum)s?([_.].*)?")
_NAME = re.compile(r"(?!\d+[-/.:]\d+[-/.:]\d)\S+")
_ANSWERS = {"yes", "no", "y", "n", "t", "f"}

_MIN_EVIDENCE_ROWS, _MAX_EVIDENCE_ROWS = 10, 100_000
_MAX_SUSPECTS = 8  # A table with more columns of distinct whole numbers holds measurements.
_EXPECTED_REPEATS = 20
_UNUSED = {
    "text": "text",
    "empty": "empty",
    "bytes": "bytes",
    "other": "nested",
    "vector": "vectors",
}


@dataclass(frozen=True)
class Choices:
    """What the user said. The fields are the keywords of `read`."""

    labels: Selection = None
    features: Selection = None
    ignore: Selection = None
    id_column: str | None = None
    group: str | None = None
    weights: str | None = None
    labels_id: str | None = None
    raw: bool = False


@dataclass
class Roles:
    """The columns in each role, by position. `unused` gives the reason for each that has none."""

    table: Table
    ignored: list[int]
    id: list[int]
    group: list[int]
    weights: list[int]
    labels: list[int] = field(default_factory=list)
    features: list[int] = field(default_factory=list)
    texts: list[int] = field(default_factory=list)  # More features, where those are read raw.
    unused: dict[int, str] = field(default_factory=dict)

    @classmethod
    def chosen(cls, table: Table, choices: Choices) -> Roles:
        """Start from the columns that the user named for a role other than features and labels."""
        return cls(
            table,
            table.select(choices.ignore, "ignore"),
            table.select_one(choices.id_column, "id_column"),
            table.select_one(choices.group, "group"),
            table.select_one(choices.weights, "weights"),
        )

    def free(self) -> list[int]:
        taken = {*self.ignored, *self.id, *self.group, *self.weights, *self.labels, *self.features}
        taken |= set(self.texts)
        return [c for c in range(len(self.table.names)) if c not in taken and c not in self.unused]

    def leave_out(self, columns: Collection[int], reason: str) -> None:
        columns = set(columns)
        self.features = [column for column in self.features if column not in columns]
        self.texts = [column for column in self.texts if column not in columns]
        self.labels = [column for column in self.labels if column not in columns]
        self.unused |= dict.fromkeys(columns, reason)

    def take_raw(self, texts: Collection[int]) -> None:
        """Make these columns features of text, and let the features of numbers have gaps."""
        self.texts = list(texts)
        self.features = [column for column in self.features if column not in texts]
        self.unused = {column: why for column, why in self.unused.items() if column not in texts}
        self.table.gaps = set(self.features) - self.table.widths.keys()

    @property
    def all_features(self) -> list[int]:
        return sorted(self.features + self.texts) if self.texts else self.features

    @property
    def blank(self) -> list[int]:
        """The columns that seemed empty, and must be so all the way down."""
        return [column for column, reason in self.unused.items() if reason == "empty"]

    @property
    def left_out(self) -> list[str]:
        return list(filter(None, (self.table.names[column] for column in sorted(self.unused))))

    def no_features(self) -> ValueError:
        roles = "; ".join(f"{listing(names)} ({role})" for role, names in self.summary().items())
        return ValueError(
            f"{self.table.path} has no columns of numbers to use as features, unless `features` "
            f"names them; it has: {roles}"
        )

    def summary(self) -> dict[str, list[str]]:
        used = ("features", "labels", "id", "group", "weights", "ignored")
        roles = {role: list(getattr(self, role)) for role in used} | {"features": self.all_features}
        for column, reason in sorted(self.unused.items()):
            roles.setdefault(reason, []).append(column)
        names = [name or f"column {i}" for i, name in enumerate(self.table.names, 1)]
        return {role: [names[c] for c in columns] for role, columns in roles.items() if columns}


def is_rater(table: Table, column: int) -> bool:
    return bool(_RATER.fullmatch(folded(table.names[column])))


def is_row_number(table: Table, column: int) -> bool:
    """Tell a DataFrame's saved index that has no name, and so may mean nothing to another file."""
    name = table.names[column]
    is_unnamed = _ROW_NUMBER.fullmatch(name) or (column == 0 and name in ("", "index", "#"))
    return bool(is_unnamed) and table.kinds[column] == "number"


def named_keys(table: Table) -> list[int]:
    """Return the columns that the file or their names call keys, the likeliest id first."""
    names = dict(enumerate(table.names))
    keys = [c for c, name in names.items() if _ID.fullmatch(name)]
    keys += table.index_columns
    keys += [c for c, name in names.items() if _SOMETHINGS_ID.fullmatch(name)]
    keys += [c for c, name in names.items() if _ROW_NUMBER.fullmatch(name) or is_rater(table, c)]
    keys += [0] * (names[0] in ("", "index", "#"))
    keys = [column for column in dict.fromkeys(keys) if table.kinds[column] != "empty"]
    return sorted(keys, key=lambda column: is_row_number(table, column))


def _is_category(cells: Sequence[str]) -> bool:
    values = {cell.lower() for cell in cells}
    # An item's votes or chunks also repeat its name, but in one run.
    n_runs = sum(1 for _ in groupby(cells))
    is_few = len(values) <= 32 and 2 * len(values) <= n_runs
    return is_few or values <= _ANSWERS or len(values) <= 2 < len(cells) - 1


def _are_names(cells: Sequence[str]) -> bool:
    """Tell distinct words, such as file names, from sentences, dates and hashes."""
    is_distinct = len(set(cells)) == len(cells) >= _MIN_EVIDENCE_ROWS
    return is_distinct and all(map(_NAME.fullmatch, cells)) and not hash_spelling(cells)


def usual_id(table: Table, among: Collection[int]) -> list[int]:
    """Return a key that is not the rater's, or else a leading column of text, or one of names."""
    # Dask numbers the rows of each part from 0.
    candidates = [c for c in named_keys(table) if table.names[c] != "__null_dask_index__"]
    first = next((column for column, kind in enumerate(table.kinds) if kind != "empty"), 0)
    if table.kinds[first] == "text" and not _is_category(table.samples[first]):
        candidates.append(first)
    texts = (column for column, kind in enumerate(table.kinds) if kind == "text")
    candidates += [column for column in texts if _are_names(table.samples[column])]
    usable = (c for c in candidates if table.kinds[c] in ("number", "text", "bytes"))
    return [c for c in usable if c in among and not is_rater(table, c)][:1]


def has_whole_numbers(table: Table, column: int) -> bool:
    cells = table.samples[column]
    return table.kinds[column] == "number" and bool(cells) and all(map(is_whole, cells))


def has_distinct_numbers(table: Table, column: int) -> bool:
    cells = table.samples[column]
    return len(set(cells)) == len(cells) and has_whole_numbers(table, column)


def _is_sorted(values: Any) -> bool:
    pairs = list(pairwise(values))
    return all(a < b for a, b in pairs) or all(a > b for a, b in pairs)


def _numbers_its_rows(values: Array) -> bool:
    """Tell distinct numbers that are evenly spaced, or so close that measurements would repeat."""
    steps = np.diff(np.sort(values))
    expected_repeats = len(values) ** 2 / (2 * (np.ptp(values) + 1))
    return bool(steps.min() > 0 and (np.ptp(steps) == 0 or expected_repeats >= _EXPECTED_REPEATS))


def _keys_by_values(table: Table, columns: list[int], option: str) -> set[int]:
    """Find the keys that no name gives away. Refuse columns that may be keys."""
    long = [c for c in columns if hash_spelling(table.samples[c]) == "integer"]
    keys = {column for column in long if has_whole_numbers(table, column)}
    distinct = [column for column in columns if has_distinct_numbers(table, column)]
    suspects = [
        c for c in distinct if len(table.samples[c]) >= _MIN_EVIDENCE_ROWS and c not in keys
    ]
    if len(suspects) > _MAX_SUSPECTS:
        suspects = [c for c in suspects if _is_sorted(list(map(float, table.samples[c])))]
    doubts = {
        column: "is named like an id, and holds whole numbers"
        for column in columns
        if table.names[column].lower().endswith("id")
        and has_whole_numbers(table, column)
        and len(set(table.samples[column])) > 2
    }
    if suspects:
        head = table.head(Wanted([suspects], []), _MAX_EVIDENCE_ROWS)
        for column, values in zip(suspects, head.T.astype(float), strict=True):
            if _numbers_its_rows(values):
                keys.add(column)
            elif _is_sorted(values.tolist()):
                doubts[column] = "holds distinct whole numbers in order"
    for column, doubt in doubts.items():
        if column not in keys:
            raise ValueError(
                f"{table.path}: column {table.names[column]!r} {doubt}, so it may be a key. If it "
                f"is, name it with `id_column` or `ignore`; if not, pass `{option}='*'`, or name "
                f"the {option}"
            )
    return keys


def _matching(roles: Roles, selection: Selection, option: str) -> list[int]:
    """Names and ranges are taken at their word. A pattern gives no keys, unless it has no other."""
    table, free, columns = roles.table, set(roles.free()), []
    keys = set(named_keys(table))
    for pattern in table.patterns(selection):
        found = [column for column in table.select([pattern], option) if column in free]
        if table.is_wildcard(pattern):
            if pattern == "*":
                found = [c for c in found if table.kinds[c] in ("number", "vector")]
            if others := [column for column in found if column not in keys]:
                roles.leave_out([column for column in found if column in keys], "keys")
                found = others
        columns += found
    for column in columns:
        roles.unused.pop(column, None)
    return list(dict.fromkeys(columns))


def _plain_numbers(roles: Roles, option: str, n_expected: int | None = None) -> list[int]:
    """Return the free columns of numbers, and leave out those that are keys or dates."""
    table, free = roles.table, roles.free()
    roles.leave_out(set(named_keys(table)).intersection(free), "keys")
    roles.leave_out([c for c in free if _DATE.fullmatch(folded(table.names[c]))], "dates")
    vectors = [column for column in roles.free() if table.kinds[column] == "vector"]
    numbers = [column for column in roles.free() if table.kinds[column] == "number"]
    if table.width_of(vectors + numbers) == n_expected:  # A grid of queries is evenly spaced too.
        return sorted(vectors + numbers)
    if len(vectors) > 1:
        raise ValueError(
            f"{table.path} has several columns of vectors; choose with `{option}`: "
            + listing([table.names[column] for column in vectors])
        )
    if vectors:
        roles.leave_out(numbers, "beside the vector")
        return vectors
    roles.leave_out(_keys_by_values(table, numbers, option), "keys")
    return [column for column in numbers if column not in roles.unused]


def choose_labels(roles: Roles, selection: Selection, *, is_label_file: bool = False) -> None:
    table = roles.table
    if not selection:
        named = sorted(set(table.matching("label*")).intersection(roles.free()))
        if any(not _ABOUT_LABELS.fullmatch(folded(table.names[c])) for c in named):
            about = [c for c in named if _ABOUT_LABELS.fullmatch(folded(table.names[c]))]
            roles.leave_out(about, "other labels")
            selection = ["label*"]
    if selection:
        roles.labels = _matching(roles, selection, "labels")
    elif is_label_file:
        roles.labels = _plain_numbers(roles, "labels")
        if len(table.value_names(roles.labels) or roles.labels) < 2:  # Then they are classes.
            texts = [c for c in roles.free() if table.kinds[c] == "text" and c not in roles.labels]
            classes = roles.labels + texts
            if len(classes) > 1:
                classes = [column for column in classes if column not in usual_id(table, texts)]
            roles.labels = classes if len(classes) == 1 else []
    if not roles.labels:
        raise ValueError(
            f"name the label columns of {table.path} with `labels`, such as 'joy,fear', "
            f"'joy:fear' or 'votes_*'. It has: {listing(table.names)}"
        )
    totals = [c for c in roles.labels if _TOTAL.fullmatch(folded(table.names[c]))]
    if len(roles.labels) - len(totals) >= max(2, len(totals) + 1):
        exact = {table.find(pattern) for pattern in table.patterns(selection)}
        roles.leave_out([column for column in totals if column not in exact], "totals")


def choose_features(roles: Roles, selection: Selection, n_expected: int | None = None) -> None:
    """Choose the features, if there are any, and the id. Every other column gets its reason."""
    table = roles.table
    if selection:
        # A pattern such as "*" must never hand the model its own labels.
        roles.features = _matching(roles, selection, "features")
        if not roles.features:
            raise ValueError(
                f"`features` names only labels, ids or ignored columns of {table.path}"
            )
    choose_id(roles)
    if selection:
        return
    labels = [c for c in roles.free() if _LABEL.fullmatch(folded(table.names[c]))]
    roles.leave_out(labels, "other labels")
    roles.features = _plain_numbers(roles, "features", n_expected)
    explain_the_rest(roles)


def choose_id(roles: Roles) -> None:
    keys = [column for column, reason in roles.unused.items() if reason == "keys"]
    roles.id = roles.id or usual_id(roles.table, {*roles.free(), *roles.group, *keys})
    for column in roles.id:
        roles.unused.pop(column, None)


def explain_the_rest(roles: Roles) -> None:
    roles.leave_out(set(named_keys(roles.table)).intersection(roles.free()), "keys")
    for column in roles.free():
        roles.unused[column] = _UNUSED.get(roles.table.kinds[column], "other numbers")


def _are_totals(column: Array, sums: Array) -> bool:
    """Allow for percentages that were rounded, but not for chance in a few rows."""
    is_exact = np.allclose(column, sums, rtol=1e-9, atol=0)
    if len(column) < _MIN_EVIDENCE_ROWS:
        return bool(is_exact and len(column) > 3)
    return bool(is_exact or np.allclose(column, sums, rtol=0.025, atol=0))


def total_among(labels: Array) -> int | None:
    """Find the column that is the sum of the others. Distributions have none."""
    sums = labels.sum(axis=1)
    if labels.shape[1] < 3 or np.allclose(sums, 1, atol=0.05) or (labels == labels[0]).all():
        return None
    column = int(labels[sums.argmax()].argmax())
    return column if _are_totals(labels[:, column], sums - labels[:, column]) else None


def totals_beside(features: Array, counts: Array) -> list[int]:
    """Find the features that are each row's number of votes, which new rows will not have."""
    sums = counts.sum(axis=1)
    if len(sums) <= 3 or sums.max() <= 1:
        return []
    suspects = np.flatnonzero(features[0] == sums[0])
    return [int(column) for column in suspects if np.array_equal(features[:, column], sums)]
