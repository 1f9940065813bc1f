"""Writing result rows a batch at a time."""

import csv
import io
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hashldl._base.arrow import text_column
from hashldl._base.spreadsheet import FORMULA_STARTS
from hashldl._saving.atomic import replacing

type Write = Callable[[Any], None]

_FORMULA = "^[" + "".join(f"\\x{ord(start):02x}" for start in FORMULA_STARTS) + "]"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"


def _may_have_formulas(texts: Any) -> bool:
    """Look at each text's first byte. That is quicker than importing Arrow's functions."""
    _, offsets, utf8 = texts.buffers()
    starts: Any = np.frombuffer(offsets, np.int32 if texts.type == pa.string() else np.int64)
    starts = starts[texts.offset :][: len(texts) + 1]
    firsts = np.frombuffer(utf8 or b"", np.uint8)[starts[:-1][np.diff(starts) > 0]]
    return bool(np.isin(firsts, list(map(ord, FORMULA_STARTS))).any())


def _as_text(column: Any) -> Any:
    """Keep text from running as a formula. A number such as -4 is harmless, and stays as it is."""
    if column.type not in (pa.string(), pa.large_string()):
        return column
    if not any(map(_may_have_formulas, column.chunks)):
        return column
    import pyarrow.compute as pc

    is_formula = pc.match_substring_regex(column, _FORMULA)
    is_formula = pc.and_not(is_formula, pc.match_substring_regex(column, _NUMBER))
    return pc.if_else(is_formula, pc.utf8_replace_slice(column, 0, 0, "'"), column)


@contextmanager
def _delimited(file: IO[bytes], names: Sequence[str], delimiter: str) -> Iterator[Write]:
    header = io.StringIO()
    if any(name.startswith(FORMULA_STARTS) for name in names):
        names = _as_text(pa.chunked_array([text_column(names)])).to_pylist()
    csv.writer(header, delimiter=delimiter).writerow(names)
    pending = [header.getvalue().removesuffix("\r\n").encode() + b"\n"]

    def text_of(table: Any, quoting: str) -> Any:
        sink = pa.BufferOutputStream()
        options = {"include_header": False, "delimiter": delimiter, "quoting_style": quoting}
        pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(**options))
        return sink.getvalue()

    def write(table: Any) -> None:
        table = pa.Table.from_arrays(list(map(_as_text, table.columns)), table.column_names)
        try:
            text = text_of(table, "none")
        except pa.ArrowInvalid:  # Some text needs quotes, and Arrow then quotes all of it.
            text = text_of(table, "needed")
        file.writelines([*pending, text])
        pending.clear()

    yield write
    file.writelines(pending)


@contextmanager
def _json_lines(file: IO[bytes], names: Sequence[str]) -> Iterator[Write]:
    yield lambda table: file.writelines(
        json.dumps(row).encode() + b"\n"
        for batch in table.to_batches(4096)
        for row in batch.to_pylist()
    )


@contextmanager
def _parquet(file: IO[bytes], names: Sequence[str]) -> Iterator[Write]:
    import pyarrow.parquet as pq

    writers: list[Any] = []

    def write(table: Any) -> None:
        if not writers:
            writers.append(pq.ParquetWriter(file, table.schema, use_dictionary=False))
        writers[0].write_table(table)

    try:
        yield write
    finally:
        for writer in writers:
            writer.close()


_WRITERS: dict[str, Any] = {
    ".csv": partial(_delimited, delimiter=","),
    ".tsv": partial(_delimited, delimiter="\t"),
    ".jsonl": _json_lines,
    ".parquet": _parquet,
}


@contextmanager
def _destination(path: Path | None) -> Iterator[IO[bytes]]:
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    with replacing(path) as draft, draft.open("wb") as file:
        yield file


@contextmanager
def row_writer(path: Path | None, names: Sequence[str], as_json: bool) -> Iterator[Write]:
    """Yield a function that takes a batch's Arrow columns. The file appears whole or not at all."""
    suffix = path.suffix.lower() if path else ".jsonl" if as_json else ".csv"
    if suffix not in _WRITERS:
        raise ValueError(f"the output {path} must end in one of: {', '.join(_WRITERS)}")
    with _destination(path) as file, _WRITERS[suffix](file, names) as write:
        yield lambda columns: write(pa.Table.from_arrays(columns, list(names)))
