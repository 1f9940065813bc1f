"""Files that list ids, and tables of groups."""

from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from hashldl._base.arrow import joined, text_column
from hashldl._base.listing import listing
from hashldl.datasets._roles import named_keys
from hashldl.datasets._table import Table, Texts, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._text_rows import open_text
from hashldl.datasets._variables import Variables
from hashldl.datasets.formats import open_file

_GROUP_COLUMNS = ("id", "group", "keep")


def _column_of_ids(table: Table, id_column: str | None, usual_id: str | None) -> int:
    """A name that is not known for a key's may be the first id, which must not be skipped."""
    if id_column is not None:
        return table.select_one(id_column, "id_column")[0]
    if not table.has_header and len(table.names) == 1:
        return 0
    if table.has_header and usual_id and (usual := table.find(usual_id)) is not None:
        return usual
    if table.has_header and (keys := [c for c in named_keys(table) if table.names[c]]):
        return keys[0]
    raise ValueError(
        f"{table.path} has no column that is known to hold ids; name one with `id_column` among: "
        f"{listing(table.names)}. If the first row is an id, say `TextFormat(header_rows=0)`"
    )


def _is_groups(file: Table | Variables) -> bool:
    return isinstance(file, Table) and all(file.find(name) is not None for name in _GROUP_COLUMNS)


def _ids_and_keeps(table: Any) -> tuple[Texts, Any]:
    ids, keeps = table.whole(Wanted([], table.select(["id", "keep"], "id_column"))).texts
    answers = pc.ascii_lower(keeps)
    is_known = pc.is_in(answers, text_column(["true", "false", "1", "0"]))
    if not pc.all(is_known).as_py():
        odd = keeps.filter(pc.invert(is_known))[0].as_py()
        raise ValueError(f"{table.path}: the column 'keep' must be true or false, not {odd!r}")
    return ids, pc.is_in(answers, text_column(["true", "1"]))


def read_groups(path: Path) -> tuple[Texts, Any]:
    """Return the ids in a table of groups, and whether each row is kept, as Arrow columns."""
    if not _is_groups(file := open_file(path, None)):
        raise ValueError(f"{path} is not a table of groups, which has: {listing(_GROUP_COLUMNS)}")
    return _ids_and_keeps(file)


def _never_kept(table: Table) -> Texts:
    if table.find("in_index") is not None:
        raise ValueError(
            f"{table.path} is about new items, whose ids may be those of others in the index; "
            "give it as `kept` when adding them"
        )
    ids, is_kept = _ids_and_keeps(table)
    return ids.filter(pc.invert(pc.is_in(ids, joined(ids.filter(is_kept)))))


def read_ids(path: Path, id_column: str | None, usual_id: str | None, text: TextFormat) -> Any:
    """Return a file's ids as Arrow text.

    A .txt file has one on each line. Of a table of groups, only the rows that are not kept count.
    """
    if path.suffix.lower() == ".txt" and id_column is None:
        n_skipped = text.skip_rows + (text.header_rows or 0)
        with open_text(path, text.codec) as lines:
            return text_column(filter(None, map(str.strip, islice(lines, n_skipped, None))))
    file = open_file(path, text)
    if isinstance(file, Variables):
        name = id_column or ("ids" if len(file.variables) > 1 else next(iter(file.variables), ""))
        count = max(file.variables[name].shape, default=1) if name in file.variables else 0
        ids = file.texts(name, None, count, "id_column")
        assert ids is not None
        return text_column(ids.tolist())
    if _is_groups(file):
        return _never_kept(file)
    return file.whole(Wanted([], [_column_of_ids(file, id_column, usual_id)])).texts[0]
