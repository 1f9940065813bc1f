"""Finding which rows of labels belong to each row of features."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashldl._base.listing import listing
from hashldl._base.types import Array, PathLike
from hashldl.datasets._roles import (
    Roles,
    choose_id,
    has_distinct_numbers,
    has_whole_numbers,
    is_rater,
    is_row_number,
    named_keys,
    usual_id,
)
from hashldl.datasets._sources import Values
from hashldl.datasets._table import Table, Texts, Wanted

_MIN_ITEMS = 10


class Key(NamedTuple):
    columns: list[int]  # Empty in a file of arrays.
    name: str
    values: Texts
    is_id: bool = True  # It looks like a key, so it is expected to match another file's.
    has_name: bool = True  # Unlike a DataFrame's saved row numbers.


class Join(NamedTuple):
    """Each row's item, numbered from 0. A row of labels that no features ask for has -1."""

    features_key: Key | None
    labels_key: Key
    of_features: Array
    of_labels: Array

    @property
    def has_repeats(self) -> bool:
        return bool((self.of_labels >= 0).sum() > self.of_features.max() + 1)


# What a file offers to be joined by: a table's columns, or the ids of a file of arrays.
type Keys = Roles | Array | None


def numbered(values: Texts) -> Array:
    """Number the distinct values in order of first appearance."""
    return _positions(values, pc.unique(values))


def _positions(values: Texts, among: Texts) -> Array:
    return np.asarray(pc.index_in(values, among).fill_null(-1), np.int64)


def first_rows(items: Array) -> Array:
    numbers, rows = np.unique(items, return_index=True)
    return rows[numbers >= 0]


def varies(values: Array, items: Array) -> Array:
    """Tell, for each column of `values`, whether the rows of some item disagree."""
    asked = items >= 0
    first, own = values[first_rows(items)][items[asked]], values[asked]
    return ((first != own) & ((first == first) | (own == own))).any(axis=0)  # Two gaps agree.


def _is_unique(key: Key) -> bool:
    return bool(pc.count_distinct(key.values).as_py() == len(key.values))


def read_keys(table: Table, columns: Sequence[int]) -> dict[int, Key]:
    columns = list(dict.fromkeys(columns))
    texts = table.whole(Wanted([], columns)).texts if columns else []
    return {c: Key([c], table.names[c], values) for c, values in zip(columns, texts, strict=True)}


def _are_mostly_unique(key: Key) -> bool:
    return bool(pc.count_distinct(key.values).as_py() > 0.9 * len(key.values))


def _candidates(roles: Roles) -> list[int]:
    """Return the columns that could be keys: the likeliest first."""
    table, barred = roles.table, {*roles.ignored, *roles.labels, *roles.weights}
    others = [
        c for c, kind in enumerate(table.kinds) if kind == "text" or has_whole_numbers(table, c)
    ]
    ordered = dict.fromkeys([*roles.id, *named_keys(table), *others])
    return [c for c in ordered if c not in barred and table.kinds[c] in ("number", "text", "bytes")]


def shared_columns(features: Roles, labels: Table) -> dict[int, int]:
    """Map each column of the features' table to its namesake among the labels."""
    table = features.table
    if not (table.has_header and labels.has_header):
        return {}
    found = {c: labels.find(name) for c, name in enumerate(table.names) if name}
    return {column: other for column, other in found.items() if other is not None}


def keep_keys_from_labels(features: Roles, labels: Roles) -> None:
    """Leave out of the default labels the columns that tell the rows of features apart."""
    table, free = features.table, labels.free()
    for column, other in shared_columns(features, labels.table).items():
        cells = table.samples[column]
        is_name = table.kinds[column] == "text" and len(set(cells)) == len(cells)
        is_key = column in features.id or is_name or has_distinct_numbers(table, column)
        if is_key and other in free and not labels.table.names[other].lower().startswith("label"):
            labels.leave_out([other], "keys")


def keep_answers_from_features(features: Roles, labels: Keys, join: Join | None) -> None:
    """Leave out of the default features the key, and what sums up the labels file's answers."""
    if join and join.features_key and len(key := join.features_key.columns) == 1:
        features.id = key
    if not isinstance(labels, Roles):
        return
    table, free = features.table, set(features.free())
    shared = shared_columns(features, labels.table)
    shared = {c: other for c, other in shared.items() if c in free}
    answers = [column for column, other in shared.items() if other in labels.labels]
    if join and join.has_repeats:
        numeric = (c for c in shared if table.kinds[c] != "text")
        others = {c: shared[c] for c in numeric if labels.table.kinds[shared[c]] == "number"}
        values = read_keys(labels.table, list(others.values()))
        answers += [c for c in others if varies(numbered(values[others[c]].values), join.of_labels)]
    features.leave_out(answers, "other labels")


def _ids_of(roles: Roles) -> list[int]:
    """Return the columns that may be joined to a column of another name."""
    table, candidates = roles.table, _candidates(roles)
    keys = {*named_keys(table), *usual_id(table, candidates)}
    return roles.id or [c for c in candidates if c in keys and not is_rater(table, c)]


def _together(keys: Sequence[Key]) -> Key:
    values = reduce(lambda a, b: pc.binary_join_element_wise(a, b, "\t"), (k.values for k in keys))
    return Key([key.columns[0] for key in keys], " and ".join(key.name for key in keys), values)


class _Joiner:
    """Tries pairs of keys. It remembers why the first that looked right would not do."""

    def __init__(self, features_path: PathLike, labels_path: PathLike) -> None:
        self._features_path, self._labels_path = features_path, labels_path
        self.complaint: str | None = None

    def _complain(self, complaint: str) -> None:
        self.complaint = self.complaint or complaint

    def _join(self, left: Key, right: Key, must_fit: bool) -> Join | None:
        items = pc.unique(left.values)
        of_features, of_labels = _positions(left.values, items), _positions(right.values, items)
        n_rows = np.bincount(of_labels[of_labels >= 0], minlength=len(items))
        if not n_rows.all():
            if must_fit:
                self._complain(
                    f"{self._labels_path} has no labels for the id "
                    f"{items[int(n_rows.argmin())].as_py()!r} of column {left.name!r}; name the "
                    "ids with `id_column` and `labels_id`, or to match the files row by row, "
                    "leave them out with `ignore`"
                )
            return None
        if len(items) < len(of_features) and n_rows.max() > 1:
            if must_fit and not np.array_equal(of_features, of_labels):
                self._complain(
                    f"both {self._features_path} and {self._labels_path} have "
                    f"{items[int(n_rows.argmax())].as_py()!r} more than once in {left.name!r}, in "
                    "different rows; name the ids with `id_column`, or to match the files row by "
                    "row, leave that column out with `ignore`"
                )
            return None
        return Join(left, right, of_features, of_labels)

    def best(self, pairs: Sequence[tuple[Key, Key]], n_likely: int) -> Join | None:
        """Return the join that the pairs agree on. The first `n_likely` are expected to fit."""
        tried = (self._join(*pair, i < n_likely) for i, pair in enumerate(pairs))
        joins = [join for join in tried if join]
        # A key that tells all rows apart beats one that several share.
        joins = [j for j in joins if j.features_key and _is_unique(j.features_key)] or joins
        for other in joins[1:]:
            if not np.array_equal(other.of_labels, joins[0].of_labels):
                raise ValueError(
                    f"{self._labels_path} can be matched to {self._features_path} by "
                    f"{joins[0].labels_key.name!r} or by {other.labels_key.name!r}, and they "
                    "disagree; name the ids with `id_column` and `labels_id`"
                )
        return joins[0] if joins else None


def _by_shared_columns(features: Roles, labels: Roles, joiner: _Joiner) -> Join | None:
    usable, shared = set(_candidates(labels)), shared_columns(features, labels.table)
    columns = [c for c in _candidates(features) if shared.get(c) in usable]
    columns = [c for c in columns if not is_row_number(features.table, c)]
    if features.id:
        columns = [column for column in columns if column in features.id]
    if not columns:
        return None
    # A database's export has its own "id" beside the item's, under another name.
    rivals = [] if features.id else [c for c in _ids_of(labels) if c not in shared.values()]
    rivals = [column for column in rivals if not is_row_number(labels.table, column)]
    left = read_keys(features.table, columns)
    right = read_keys(labels.table, [*(shared[column] for column in columns), *rivals])
    pairs = [(left[column], right[shared[column]]) for column in columns]
    singles = [pair for pair in pairs if _is_unique(pair[0])]
    if not singles:
        lefts, rights = zip(*pairs, strict=True)
        return joiner.best([(_together(lefts), _together(rights))], 1)
    return joiner.best([*singles, *((singles[0][0], right[c]) for c in rivals)], len(singles))


def _row_numbers(n_rows: int) -> Texts:
    return pa.array(np.arange(n_rows)).cast(pa.string())


def _counts_rows(key: Key) -> bool:
    return not key.has_name and key.values.combine_chunks().equals(_row_numbers(len(key.values)))


def _either_way(path: PathLike, key: Key) -> ValueError:
    return ValueError(
        f"{path} could be matched to the features by its column {key.name!r}, or row by row. Name "
        "that column with `labels_id` for the first, or with `ignore` for the second"
    )


def _own_keys(side: Keys) -> list[Key]:
    if not isinstance(side, Roles):
        ids = [] if side is None else [pa.chunked_array([side.tolist()], pa.string())]
        return [Key([], "ids", values) for values in ids]
    table, ids = side.table, _ids_of(side)
    texts = [c for c in _candidates(side) if table.kinds[c] == "text" and not is_rater(table, c)]
    return [
        key._replace(is_id=c in ids, has_name=bool(side.id) or not is_row_number(table, c))
        for c, key in read_keys(table, side.id or ids + texts).items()
    ]


def usual_ids(side: Keys) -> Texts | None:
    return next((key.values for key in _own_keys(side) if key.is_id), None)


def _is_doubtful(join: Join) -> bool:
    """Tell a join of unlike names that moves rows, though the files could match as they are."""
    left, right = join.features_key, join.labels_key
    if not left or len(left.values) != len(right.values) or np.array_equal(*join[2:]):
        return False
    if left.has_name == right.has_name:
        return not _is_unique(left)
    return _counts_rows(left) or _counts_rows(right)


def join_files(features: Keys, labels: Keys, paths: tuple[PathLike, PathLike]) -> Join | None:
    """Join by a shared key, or else by each file's own ids. None means that there are none."""
    joiner = _Joiner(*paths)
    is_named = isinstance(labels, Roles) and bool(labels.id)
    both = isinstance(features, Roles) and isinstance(labels, Roles)
    if both and not is_named and (join := _by_shared_columns(features, labels, joiner)):  # type: ignore[arg-type]
        return join
    rights = _own_keys(labels)
    pairs = [(left, right) for left in (_own_keys(features) if rights else ()) for right in rights]
    named = [(left, right) for left, right in pairs if left.has_name and right.has_name]
    unnamed = [(left, right) for left, right in pairs if not (left.has_name and right.has_name)]
    for tried in (named, unnamed):
        tried.sort(key=lambda pair: not (pair[0].is_id and pair[1].is_id))
        if join := joiner.best(tried, sum(left.is_id and right.is_id for left, right in tried[:1])):
            if not is_named and _is_doubtful(join):
                raise _either_way(paths[1], join.labels_key)
            return join
        if joiner.complaint:
            raise ValueError(joiner.complaint)
    return None


def join_by_order(labels: Keys, n_rows: int, path: PathLike) -> Join | None:
    """Match the labels' ids to features that have none. None means row by row."""
    if not isinstance(labels, Roles):
        return None
    rows = np.arange(n_rows)
    for key in _own_keys(labels):
        items, by_number = numbered(key.values), _positions(key.values, _row_numbers(n_rows))
        if key.has_name and len(first_rows(by_number)) == n_rows:
            if not labels.id and not np.array_equal(items, by_number):
                raise _either_way(path, key)
            return Join(None, key, rows, by_number)
        if items.max() + 1 == n_rows < len(items):
            if (np.diff(items) < 0).any():
                raise ValueError(
                    f"the features have no ids, and the votes in {path} are not in order of "
                    f"{key.name!r}; give the features an id column"
                )
            return Join(None, key, rows, items)
    return None


def items_of_votes(roles: Roles, values: Values, is_chosen: bool) -> tuple[Key, Array] | None:
    """Find the key that a table with a row for each vote repeats, and number each row's item.

    An item's rows agree in every feature and in their group. Other repeats are not votes.
    """
    table = roles.table
    taken = {*roles.features, *roles.labels, *roles.ignored, *roles.weights}
    raters = [
        column for column in named_keys(table) if is_rater(table, column) and column not in taken
    ]
    if raters:
        candidates = [*raters, *(column for column in _candidates(roles) if column not in taken)]
        # A category such as "split" repeats too, but an item has each rater's vote about once.
        found = read_keys(table, candidates)
        keys = [key for column, key in found.items() if column not in raters]
        keys = [key for key in keys if _are_mostly_unique(_together([key, found[raters[0]]]))]
    elif roles.features and values.ids is not None:
        keys = [Key(roles.id, table.names[roles.id[0]], values.ids)]
    else:
        return None
    repeated = [(key, numbered(key.values)) for key in keys if not _is_unique(key)]
    if not raters:  # Then stray copies of a row are not votes, and nor are a few categories.
        repeated = [
            each for each in repeated if _MIN_ITEMS <= each[1].max() + 1 <= len(values.X) / 2
        ]
    if not repeated:
        return None
    key, items = max(repeated, key=lambda each: each[1].max())
    if values.groups is not None and varies(values.groups, items):
        return None
    if not (varying := varies(values.X, items)).any():
        others, roles.id = [column for column in roles.id if column not in key.columns], key.columns
        roles.leave_out(others, "keys")
        choose_id(roles)
        return key, items
    if raters and not is_chosen and not varying.all():
        names = np.array(table.value_names(roles.features))[varying].tolist()
        raise ValueError(
            f"{table.path} seems to have a row for each vote, but the votes for one {key.name!r} "
            f"differ in {listing(names)}; leave those out with `ignore`, or to keep the rows "
            "apart, name the `features`"
        )
    return None
