"""CSV and TSV files.

Arrow parses each chunk of lines. A chunk that it cannot vouch for goes through the csv module,
which is slower but knows each row's line, and either reads it or names the fault.
"""

import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hashldl._base.types import Array
from hashldl.datasets._arrow_values import own_buffer
from hashldl.datasets._sheet import Sheet
from hashldl.datasets._table import Piece, Wanted
from hashldl.datasets._text_layout import TextFormat, find_decimal, find_layout, sample_rows
from hashldl.datasets._text_rows import count_of, is_blank, open_text, read_line, split_rows

CHUNK_CHARACTERS = 1 << 23
_BLANKS = ["", "NA", "N/A", "?", "null"]  # The usual ones. Others take the careful way.
# A cell that ends in a point and digits, unless it is a date.
_POINTED = re.compile(r'\.(?<!\.\d\d\.)\d+[ "]*(?:[;\n]|\Z)')


def _has_spaced_quote(data: memoryview, delimiter: str) -> bool:
    """Tell whether a quoted cell starts after a space, which Arrow would not see as quoted."""
    text = np.frombuffer(data, np.uint8)
    before = np.flatnonzero(text[2:] == ord('"'))
    return bool(((text[before] == ord(delimiter)) & (text[before + 1] == ord(" "))).any())


class Delimited(Sheet):
    unit = "line"

    def __init__(self, path: Path, text: TextFormat) -> None:
        super().__init__(path, text, find_layout(path, text, *sample_rows(path, text)))

    def _pieces(self, wanted: Wanted) -> Iterator[Piece]:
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
                yield piece

    def _last_line(self) -> int:
        with open_text(self.path, self._text.codec) as file:
            rows = split_rows(file, self._layout.delimiter, 1, self.path)
            return max(row.line for row in rows if not is_blank(row.cells))

    def _may_hide_thousands(self, wanted: Wanted) -> bool:
        """Tell whether a late 1.234 is still as doubtful as one at the top would have been."""
        return self._decimal is None and self._layout.delimiter == ";" and bool(wanted.numbers)

    def _quickly(self, chunk: str, line: int, wanted: Wanted) -> tuple[Piece, int] | None:
        """Return the chunk's rows and the next line, if each line is one faultless row."""
        delimiter = self._layout.delimiter
        numeric = set(chain(*wanted.numbers))
        has_quotes = '"' in chunk
        if numeric & set(wanted.texts) or not delimiter.isascii():
            return None
        if self._may_hide_thousands(wanted) and _POINTED.search(chunk):
            return None
        data = memoryview(chunk.encode())
        if has_quotes and _has_spaced_quote(data, delimiter):
            return None
        n_blank_lines = 0
        while len(data) > 1 and bytes(data[-2:]) == b"\n\n":
            data, n_blank_lines = data[:-1], n_blank_lines + 1
        types = {str(column): pa.string() for column in (*wanted.texts, *wanted.blank, *numeric)}
        types |= {str(column): pa.float64() for column in numeric - self.widths.keys()}
        try:
            table = pyarrow.csv.read_csv(
                own_buffer(data),
                pyarrow.csv.ReadOptions(
                    column_names=list(map(str, range(len(self.names)))),
                    block_size=min(max(1 << 20, 4096 * len(self.names)), 1 << 26),
                ),
                pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    null_values=_BLANKS if self.gaps else [],
                    decimal_point=self._decimal or ".",
                ),
            )
        except pa.ArrowInvalid:
            return None
        lines = line + np.arange(len(table))
        if has_quotes:
            n_lines = count_of("\n", data) + (not chunk.endswith("\n"))
            if len(table) != n_lines or count_of('"', data) % 2:
                return None
        texts = [pc.utf8_trim_whitespace(table[str(c)]).combine_chunks() for c in wanted.texts]
        # Only a number or some text proves that no row is blank.
        is_filled = (pc.min(pc.binary_length(column)).as_py() for column in texts)
        if not numeric and not any(is_filled):
            return None
        if any(pc.max(pc.binary_length(table[str(column)])).as_py() for column in wanted.blank):
            return None
        try:
            matrices = [self._matrix(table, group, lines) for group in wanted.numbers]
        except ValueError:
            return None
        for group, matrix in zip(wanted.numbers, matrices, strict=True):
            is_known = np.isfinite(matrix)
            if is_known.all():
                continue
            # A row that is all gaps may be a blank line.
            has_gaps = all(column in self.gaps for column in group) and is_known.any(axis=1).all()
            if not has_gaps or np.isinf(matrix).any():
                return None
        return Piece(matrices, texts, lines), line + len(table) + n_blank_lines

    def _matrix(self, table: Any, columns: Sequence[int], lines: Array) -> Array:
        if self.widths.keys() & set(columns):
            return self._blocks([table[str(column)] for column in columns], columns, lines)
        batches = table.select(list(map(str, columns))).to_batches()
        return np.concatenate([batch.to_tensor(null_to_nan=True).to_numpy() for batch in batches])

    def _carefully(self, chunk: str, file: IO[str], line: int, wanted: Wanted) -> tuple[Piece, int]:
        """Read the chunk, and the rest of a quoted cell that it ends in."""
        lines = io.StringIO(chunk).readlines()
        source = chain(lines, iter(lambda: read_line(file, self.path), ""))
        rows = []
        for row in split_rows(source, self._layout.delimiter, line, self.path):
            if not is_blank(row.cells):
                rows.append(row)
            if row.last_line >= line + len(lines) - 1:
                break
        if self._may_hide_thousands(wanted):
            self._decimal = find_decimal(self.path, rows, self.kinds, ";")
        return self._piece_of(rows, wanted), row.last_line + 1
