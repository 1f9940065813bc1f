"""JSON lines: an object a row. The keys at the top of the file are the columns.

Arrow parses each chunk of lines, with the types seen at the top. A chunk that does not fit those
goes through the json module, which either reads it or names the line.
"""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from hashldl._base.limits import MAX_TABLE_COLUMNS, check_count
from hashldl._base.types import Array
from hashldl.datasets._arrow_values import as_texts, own_buffer
from hashldl.datasets._numbers import is_missing
from hashldl.datasets._table import Piece, Table, Wanted, kind_of_cells
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._text_rows import count_of, open_text, read_line

CHUNK_CHARACTERS = 1 << 23
_SAMPLE_CHARACTERS, _MIN_SAMPLE_ROWS = 1 << 17, 12


def _distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key is repeated")
    return record


def _text_of(value: Any) -> str:
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        value = int(value)
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _arrow_type(values: list[Any], as_number: bool) -> Any:
    kinds = {type(value) for value in values if value is not None}
    if kinds == {int} and not as_number:
        return pa.uint64() if max(filter(None, values), default=0) >= 2**63 else pa.int64()
    if kinds and kinds <= {int, float}:
        return pa.float64()
    if kinds == {list} and as_number:
        return pa.list_(pa.float64())
    return pa.bool_() if kinds == {bool} else pa.string()


class JsonLines(Table):
    unit = "line"

    def __init__(self, path: Path, text: TextFormat) -> None:
        self.path, self._codec = path, text.codec
        records: list[dict[str, Any]] = []
        size = 0
        with open_text(path, self._codec) as file:
            for number, line in enumerate(iter(lambda: read_line(file, path), ""), 1):
                records += self._records([line], number).values()
                size += len(line)
                if size > _SAMPLE_CHARACTERS and len(records) >= _MIN_SAMPLE_ROWS:
                    break
        self.names = list(dict.fromkeys(key for record in records for key in record))
        if not self.names:
            raise ValueError(f"{path} has no rows")
        check_count(len(self.names), MAX_TABLE_COLUMNS, "columns", path)
        self._values = [[record.get(name) for record in records] for name in self.names]
        self.samples = [list(map(_text_of, values)) for values in self._values]
        self.kinds = list(map(kind_of_cells, self.samples))
        for column, values in enumerate(self._values):
            if self.kinds[column] == "text" and any(isinstance(x, (dict, list)) for x in values):
                self.kinds[column] = "other"
        self._measure_vectors()

    def _records(self, lines: Iterable[str], first_line: int) -> dict[int, dict[str, Any]]:
        records = {}
        for number, line in enumerate(lines, first_line):
            if line.strip():
                try:
                    records[number] = json.loads(line, object_pairs_hook=_distinct)
                    if not isinstance(records[number], dict):
                        raise ValueError(f"it starts with {line.strip()[:20]!r}")
                except (ValueError, RecursionError) as error:
                    cause = getattr(error, "msg", error)
                    raise ValueError(
                        f"{self.path}: line {number} is not one whole JSON object ({cause})"
                    ) from None
        return records

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        types = {c: pa.null() for c in wanted.blank}
        types |= {c: _arrow_type(self._values[c], True) for g in wanted.numbers for c in g}
        types |= {c: _arrow_type(self._values[c], False) for c in wanted.texts}
        line = 1
        with open_text(self.path, self._codec) as file:
            while chunk := file.read(CHUNK_CHARACTERS) + read_line(file, self.path):
                data = chunk.encode()
                n_lines = count_of("\n", data) + (not chunk.endswith("\n"))
                columns, lines = self._quickly(data, types), np.arange(line, line + n_lines)
                if columns is None or len(next(iter(columns.values()))) != n_lines:
                    columns, lines = self._carefully(chunk, line, types, wanted)
                line += n_lines
                if len(lines):
                    matrices = [
                        self._blocks([columns[c] for c in group], group, lines)
                        for group in wanted.numbers
                    ]
                    yield Piece(matrices, [as_texts(columns[c]) for c in wanted.texts], lines)

    def _quickly(self, data: bytes, types: dict[int, Any]) -> dict[int, Any] | None:
        try:
            # With every known key in the schema, a new one is an error.
            unused = {c: pa.infer_type(v) for c, v in enumerate(self._values) if c not in types}
            schema = pa.schema({self.names[c]: type for c, type in (types | unused).items()})
            options = pyarrow.json.ParseOptions(schema, unexpected_field_behavior="error")
            source = pa.BufferReader(own_buffer(data))
            table = pyarrow.json.read_json(source, parse_options=options)
            table.validate(full=True)
        except pa.ArrowException, UnicodeError, OverflowError:
            return None
        return dict(zip(types, table.columns, strict=False))

    def _refuse_new_numbers(self, records: dict[int, dict[str, Any]]) -> None:
        """A number under a new key may be a rare label's, which must not be dropped unseen."""
        known = set(self.names)
        for number, record in records.items():
            for key in sorted(record.keys() - known):
                if isinstance(record[key], (int, float)):
                    raise ValueError(
                        f"{self.path}: the key {key!r} first appears on line {number}; give it on "
                        "the first line too, as null if it has no value there"
                    )

    def _carefully(
        self, chunk: str, line: int, types: dict[int, Any], wanted: Wanted
    ) -> tuple[dict[int, Any], Array]:
        records = self._records(chunk.split("\n"), line)
        self._refuse_new_numbers(records)
        lines, columns = np.array(list(records), np.int64), {}
        for column in types:
            values = [record.get(self.names[column]) for record in records.values()]
            if column not in wanted.texts:
                values = [int(value) if isinstance(value, bool) else value for value in values]
            texts = [_text_of(value).encode(errors="backslashreplace") for value in values]
            columns[column] = pa.array([text or None for text in texts], pa.string())
        for column in wanted.blank:
            for number, record in records.items():
                if not is_missing(_text_of(record.get(self.names[column]))):
                    self._refuse_late_value(column, number)
        return columns, lines
