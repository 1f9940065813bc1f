"""Features that are handed on raw, for a model to encode: text, and numbers with gaps."""

import re
from typing import Any

import numpy as np

from hashldl._base.types import Array
from hashldl.datasets._roles import Choices, Roles, named_keys
from hashldl.datasets._table import Texts, Wanted

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?")
_WORDS_IN_PROSE = 4


def feature_names(roles: Roles, order: list[int]) -> list[str]:
    table = roles.table
    return table.value_names(order) or [f"column {i}" for i in range(table.width_of(order))]


def as_table(roles: Roles, order: list[int], X: Array, texts: list[Texts]) -> Any:
    """Return X if it is whole and is all the features, and otherwise an Arrow table of them."""
    if not texts and not (roles.table.gaps and np.isnan(np.einsum("ij->", X))):
        return X
    import pyarrow as pa

    numbers, by_column, columns = iter(X.T), dict(zip(roles.texts, texts, strict=True)), []
    for column in order:
        if column in by_column:
            columns.append(by_column[column])
        else:
            columns += [pa.array(next(numbers)) for _ in range(roles.table.width_of([column]))]
    return pa.table(columns, feature_names(roles, order))


def _id_says_more(roles: Roles, ids: Any) -> bool:
    """Tell a leading column that passed for the id, but holds categories, dates or sentences."""
    table, column = roles.table, roles.id[0]
    if table.kinds[column] != "text" or column in named_keys(table) or ids is None:
        return False
    cells = table.samples[column]
    if 2 * len(ids.unique()) <= len(ids):
        roles.id = []
        return True
    is_prose = sum(len(cell.split()) for cell in cells) >= _WORDS_IN_PROSE * len(cells)
    is_alone = not (roles.features or roles.texts)
    return is_prose or is_alone or all(_ISO_DATE.fullmatch(cell) for cell in cells if cell)


def read_texts(roles: Roles, choices: Choices, ids: Any, items: Array | None) -> list[Texts]:
    """Settle which columns of text are features, and read them. `items` number pooled votes."""
    from hashldl.datasets._joining import numbered, varies

    table, guessed_id = roles.table, [] if choices.id_column else roles.id
    has_vector = any(column in table.widths for column in roles.features)
    if guessed_id and not (choices.features or has_vector) and _id_says_more(roles, ids):
        roles.texts = sorted(roles.texts + guessed_id)
    if not roles.texts:
        return []
    found = dict(zip(roles.texts, table.whole(Wanted([], roles.texts)).texts, strict=True))
    if items is not None:
        varying = [column for column, cells in found.items() if varies(numbered(cells), items)]
        if varying and choices.features:
            raise ValueError(
                f"{table.path} has a row for each vote, and the votes for one item differ in "
                f"{table.names[varying[0]]!r}; leave it out of `features`"
            )
        roles.leave_out(varying, "of single votes")
    return [found[column] for column in roles.texts]
