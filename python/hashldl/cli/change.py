"""hashldl add and hashldl remove"""

import re
from pathlib import Path
from typing import Annotated, Any

from hashldl.cli.arguments import Argument, Option
from hashldl.cli.console import print_facts, progress, rows_of
from hashldl.cli.options import (
    AsJson,
    FileOptions,
    IndexFile,
    Jobs,
    OtherCodes,
    dense_if_needed,
    limit_threads,
)
from hashldl.cli.saved_index import changing, open_rows_for


def _only_kept(X: Any, column: Any, groups: Path) -> tuple[Any, Any]:
    """Return the rows and ids that a table of groups keeps, once it is seen to be theirs."""
    import numpy as np
    import pyarrow as pa

    from hashldl._base.arrow import as_numbers
    from hashldl._base.spreadsheet import as_text
    from hashldl.datasets.ids import read_groups

    listed, is_kept = read_groups(groups)
    own = map(str, range(X.shape[0])) if column is None else column.to_pylist()
    if len(listed) != X.shape[0] or any(
        theirs not in (id, as_text(id)) for id, theirs in zip(own, listed.to_pylist(), strict=True)
    ):
        raise ValueError(f"{groups} does not list the same items in the same order as the data")
    rows = np.flatnonzero(as_numbers(is_kept.cast(pa.uint8())))
    return X[rows], None if column is None else column.filter(is_kept)


def add(
    index_file: IndexFile,
    data: Annotated[str, Argument(metavar="DATA", help="Vectors or codes, as indexed.")],
    *,
    replace: Annotated[
        bool, Option("--replace", help="An id that is in the index gets its new row.")
    ] = False,
    kept: Annotated[
        Path | None,
        Option(metavar="GROUPS", help="Add only the rows that this output of dedupe keeps."),
    ] = None,
    codes: OtherCodes = None,
    as_json: AsJson = False,
    jobs: Jobs = None,
    file_options: FileOptions,
) -> None:
    """Add items to a saved index: all of them, or none.

    Examples:
      hashldl add photos.hldl new.csv
      hashldl add products.hldl changed.parquet --replace
      hashldl add photos.hldl uploads.csv --kept checked.csv
    """
    from hashldl.cli.ids import explaining_ids, ids_for

    limit_threads(jobs)
    with changing(index_file) as index:
        with progress("Reading"), rows_of(data):
            file = open_rows_for(index, data, codes, file_options, queries=False)
            X, column, _ = file.read()
        if kept:
            X, column = _only_kept(X, column, kept)
        has_own_ids = index.id_type is str or index.annotations.get("id_column")
        if column is None and (replace or has_own_ids):
            raise ValueError(f"{data} has no ids, which these items need; name them with --id")
        ids = None if column is None else ids_for(index, column, data)
        n_before = len(index)
        with progress("Adding"), rows_of(data), explaining_ids(data, file.id_name):
            added = index.add(dense_if_needed(X), ids, jobs, replace=replace)
    n_new = len(index) - n_before
    facts = {"file": str(index_file), "added": n_new, "replaced": len(added) - n_new}
    if ids is None and n_new:
        facts["first_id"] = int(added[0])
    print_facts(facts | {"items": len(index), "roles": file.roles}, as_json)


def _own_ids(index: Any, texts: list[str]) -> list[Any]:
    """Return each text as the index would hold it."""
    from hashldl._base.spreadsheet import as_text

    if index.id_type is not str:
        is_integer = re.compile(r"-?[0-9]{1,19}").fullmatch
        return [int(x) if is_integer(x) and -(2**63) <= int(x) < 2**63 else x for x in texts]
    # Our own CSV files put an apostrophe before what looks like a formula.
    return [x[1:] if x and as_text(x[1:]) == x and x not in index else x for x in texts]


def remove(
    index_file: IndexFile,
    ids_file: Annotated[
        Path | None,
        Argument(metavar="IDS", help="A .txt file of an id a line, a table, or dedupe's output."),
    ] = None,
    *,
    items: Annotated[
        list[str] | None, Option("--item", metavar="ID", help="An id to remove. May be repeated.")
    ] = None,
    missing_ok: Annotated[
        bool, Option("--missing-ok", help="Pass over ids that are not in the index.")
    ] = False,
    as_json: AsJson = False,
    file_options: FileOptions,
) -> None:
    """Remove items from a saved index: all of them, or none.

    Given the output of 'hashldl dedupe', it removes the items that are not kept.

    Examples:
      hashldl remove photos.hldl deleted.txt
      hashldl remove photos.hldl groups.csv
      hashldl remove photos.hldl --item beach.jpg --item dog.jpg
    """
    from hashldl.datasets.formats import SUFFIXES

    if ids_file is None and not items:
        raise ValueError("give a file of ids, or --item ID")
    if ids_file and not (ids_file.is_dir() or ids_file.suffix.lower() in (*SUFFIXES, ".gz")):
        raise ValueError(f"{ids_file} is not a file of ids; to remove that id, use --item")
    with changing(index_file) as index:
        texts = list(items or ())
        if ids_file:
            from hashldl.datasets.ids import read_ids

            usual, text = index.annotations.get("id_column"), file_options.keywords()["text"]
            texts += read_ids(ids_file, file_options.id_column, usual, text).to_pylist()
        ids = list(dict.fromkeys(_own_ids(index, texts)))
        present = index.present_among([id for id in ids if type(id) is index.id_type])
        if len(present) < len(ids) and not missing_ok:
            missing = next(id for id in ids if id not in index)
            raise ValueError(
                f"{index_file} lacks {len(ids) - len(present):,} of the {len(ids):,} ids, such as "
                f"{missing!r}, so nothing was removed; --missing-ok removes the others"
            )
        index.remove(present)
    facts = {"removed": len(present), "missing": len(ids) - len(present), "items": len(index)}
    print_facts({"file": str(index_file), **facts}, as_json)
