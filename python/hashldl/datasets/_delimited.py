"""CSV and TSV files.

Arrow parses each chunk of lines. A chunk that it cannot vouch for goes through the csv module,
which is slower but knows each row's line, and either reads it or names the fault.
"""

import io
import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hashldl._base.types import Array
from hashldl.datasets._numbers import is_missing, looks_numeric, parse
from hashldl.datasets._table import Piece, Table, Wanted
from hashldl.datasets._text_layout import TextFormat, find_layout
from hashldl.datasets._text_rows import Row, is_blank, open_text, read_line, split_rows

CHUNK_CHARACTERS = 1 << 23
_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_MIN_SUMMED_ROWS = 4


class Delimited(Table):
    unit = "line"

    def __init__(self, path: Path, text: TextFormat) -> None:
        self.path, self._text = path, text
        self._layout = find_layout(path, text)
        self.kinds = self._layout.kinds
        self.has_header = self._layout.header is not None
        self.names = self._layout.header or [str(i + 1) for i in range(len(self.kinds))]

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        sums: Any = 0
        n_rows, last = 0, None
        end = self._last_line() if self._text.totals_row else None
        with open_text(self.path, self._text.codec) as file:
            for _ in islice(file, self._layout.first_line - 1):
                pass
            line = self._layout.first_line
            while chunk := file.read(CHUNK_CHARACTERS) + read_line(file, self.path):
                if end is not None:
                    chunk = "".join(islice(io.StringIO(chunk), max(0, end - line)))
                    if not chunk:
                        break
                quick = self._quickly(chunk, line, wanted)
                piece, line = quick or self._carefully(chunk, file, line, wanted)
                if len(piece.positions):
                    n_rows, last = n_rows + len(piece.positions), piece
                    if wanted.numbers and self._text.totals_row is None:
                        with np.errstate(all="ignore"):
                            sums = sums + np.einsum("ij->j", piece.matrices[0])
                    yield piece
        if last is None:
            raise ValueError(f"{self.path} has no rows")
        if wanted.numbers and self._text.totals_row is None and n_rows > _MIN_SUMMED_ROWS:
            row = last.matrices[0][-1]
            named = any(_TOTAL.fullmatch(column[-1].as_py()) for column in last.texts)
            if (named or np.count_nonzero(row) > 1) and np.allclose(sums / 2, row, 1e-3, 0):
                self._refuse_totals(last.positions[-1], "; `TextFormat(totals_row=False)` keeps it")

    def _last_line(self) -> int:
        with open_text(self.path, self._text.codec) as file:
            rows = split_rows(file, self._layout.delimiter, 1, self.path)
            return max(row.line for row in rows if not is_blank(row.cells))

    def _refuse_totals(self, line: int, more: str = "") -> NoReturn:
        raise ValueError(
            f"{self.path}: line {line} looks like a row of totals; "
            f"`TextFormat(totals_row=True)` leaves out the last row{more}"
        )

    def _quickly(self, chunk: str, line: int, wanted: Wanted) -> tuple[Piece, int] | None:
        """Return the chunk's rows and the next line, if each line is one faultless row."""
        layout, (numbers, texts, blank) = self._layout, wanted
        numeric = set(chain(*numbers))
        has_quotes = '"' in chunk
        if numeric & set(texts) or not layout.delimiter.isascii():
            return None
        if has_quotes and f'{layout.delimiter} "' in chunk:
            return None
        data = memoryview(chunk.encode())
        n_blank_lines = 0
        while len(data) > 1 and bytes(data[-2:]) == b"\n\n":
            data, n_blank_lines = data[:-1], n_blank_lines + 1
        types = {str(column): pa.string() for column in (*texts, *blank)}
        types |= {str(column): pa.float64() for column in numeric}
        try:
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(self.names)))),
                    block_size=min(max(1 << 20, 4096 * len(self.names)), 1 << 26),
                ),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=[],
                    decimal_point=layout.decimal or ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
        n_rows = len(table)
        if has_quotes:
            n_lines = chunk.count("\n") + (not chunk.endswith("\n")) - n_blank_lines
            if n_rows != n_lines or chunk.count('"') % 2:
                return None
        matrices = [_matrix(table.select(list(map(str, group)))) for group in numbers]
        strings = [pc.utf8_trim_whitespace(table[str(c)]).combine_chunks() for c in texts]
        if not numbers or not all(np.isfinite(matrix).all() for matrix in matrices):
            return None
        if any(pc.max(pc.binary_length(table[str(column)])).as_py() for column in blank):
            return None
        return Piece(matrices, strings, line + np.arange(n_rows)), line + n_rows + n_blank_lines

    def _carefully(self, chunk: str, file: IO[str], line: int, wanted: Wanted) -> tuple[Piece, int]:
        """Read the chunk, and the rest of a quoted cell that it ends in."""
        numbers, texts, blank = wanted
        lines = io.StringIO(chunk).readlines()
        source = chain(lines, iter(lambda: read_line(file, self.path), ""))
        rows = []
        for row in split_rows(source, self._layout.delimiter, line, self.path):
            if not is_blank(row.cells):
                self._check_shape(row, blank)
                rows.append(row)
            if row.last_line >= line + len(lines) - 1:
                break
        matrices = [np.empty((len(rows), len(group))) for group in numbers]
        for matrix, group in zip(matrices, numbers, strict=True):
            for position, column in enumerate(group):
                matrix[:, position] = self._numbers(rows, column)
        strings = [pa.array([row.cells[c].strip() for row in rows], pa.string()) for c in texts]
        return Piece(matrices, strings, np.array([row.line for row in rows])), row.last_line + 1

    def _check_shape(self, row: Row, blank: Sequence[int]) -> None:
        width = len(self.names)
        # Separators at the end of a line may come and go, since they hold nothing.
        if len(row.cells) != width and not (
            is_blank(row.cells[width:])
            and self.has_header
            and not any(self.names[len(row.cells) :])
        ):
            raise ValueError(
                f"{self.path}: the table has {width} columns, but line {row.line} has "
                f"{len(row.cells)}: {self._layout.delimiter.join(row.cells)[:60]!r}"
            )
        row.cells.extend([""] * (width - len(row.cells)))
        for column in blank:
            if not is_missing(row.cells[column].strip()):
                raise ValueError(
                    f"{self.path}: column {self.names[column]!r} is empty at the top but not on "
                    f"line {row.line}; fill it in, or leave it out with `ignore`"
                )

    def _numbers(self, rows: list[Row], column: int) -> Array:
        decimal = self._layout.decimal
        cells = [row.cells[column] for row in rows]
        joined = "".join(cells)
        try:
            if decimal == "," or "_" in joined:
                raise ValueError
            values = np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            values = np.array([parse(cell, decimal) for cell in cells])
        if not np.isfinite(values).all():
            self._refuse_cell(rows[np.isfinite(values).argmin()], column)
        return values

    def _refuse_cell(self, row: Row, column: int) -> NoReturn:
        if any(_TOTAL.fullmatch(cell.strip()) for cell in row.cells):
            self._refuse_totals(row.line)
        cell = row.cells[column].strip()
        fault = f"{cell[:60]!r} is not a finite number" if cell else "the cell is empty"
        remedy = "mend it, or leave the column out with `ignore`"
        if looks_numeric(cell) and any(math.isfinite(parse(cell, mark)) for mark in ".,"):
            remedy = "check the decimal mark, which `TextFormat(decimal=...)` sets"
        elif looks_numeric(cell):
            remedy = (
                "write it in plain digits, such as -12.5, or leave the column out with `ignore`"
            )
        raise ValueError(
            f"{self.path}, line {row.line}, column {self.names[column]!r}: {fault}; {remedy}"
        )


def _matrix(table: Any) -> Array:
    parts = [batch.to_tensor(null_to_nan=True).to_numpy() for batch in table.to_batches()]
    return np.concatenate(parts)
