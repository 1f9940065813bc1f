"""Excel workbooks, through calamine. A formula gives the value that was saved with it."""

import re
import zipfile
from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from hashldl._base.limits import MAX_SHEET_CELLS, check_count, check_declared_size, check_memory
from hashldl._base.listing import listing
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl.datasets._numbers import vector_length
from hashldl.datasets._sheet import Sheet
from hashldl.datasets._table import Piece, Wanted
from hashldl.datasets._text_layout import TextFormat, find_layout
from hashldl.datasets._text_rows import Row, is_blank
from hashldl.datasets._variables import faults_of

_CHUNK_CELLS, _SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 1 << 18, 1 << 12, 12
_BYTES_PER_CELL = 80
_EXTENT = re.compile(rb'<(?:\w+:)?dimension ref="[A-Z]+\d+:([A-Z]{1,3})(\d{1,9})"')


def _check_size(path: Path) -> None:
    """Calamine takes memory for every cell up to the last, and aborts if it cannot have it."""
    if not zipfile.is_zipfile(path):  # An .xls sheet has at most 65,536 x 256 cells.
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            check_declared_size([member.file_size], 1, path.stat().st_size, member.filename)
            with archive.open(member) as file:
                extent = _EXTENT.search(file.read(4096))
            if extent:
                width = sum(26**i * (letter - 64) for i, letter in enumerate(extent[1][::-1]))
                what = f"a sheet that reaches {(extent[1] + extent[2]).decode()}"
                check_count(width * int(extent[2]), MAX_SHEET_CELLS, "cells", what)
                check_memory(width * int(extent[2]) * _BYTES_PER_CELL, what)


def _is_notes(sheet: Any) -> bool:
    """Tell one column of sentences."""
    cells = [row[0] for row in sheet.to_python() if row[0] != ""] if sheet.width == 1 else []
    is_text = all(type(cell) is str and not vector_length(cell) for cell in cells)
    return bool(cells) and is_text and " " in cells[-1]


def _cells(path: Path, name: str | None) -> list[list[Any]]:
    """Return the rows of the named sheet, or of the only one that shows a table."""
    with faults_of(path):
        _check_size(path)
        with CalamineWorkbook.from_path(path) as book:
            listed = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
            names = [each.name for each in listed if each.name == name]
            names = names or [x.name for x in listed if x.visible == SheetVisibleEnum.Visible]
            sheets = (book.get_sheet_by_name(each, load_merged_cells=False) for each in names)
            filled = (
                sheet.to_python(skip_empty_area=False, preserve_errors=True)
                for sheet in sheets
                if sheet.height and (len(names) == 1 or not _is_notes(sheet))
            )
            tables = list(islice(filled, 2))
            if len(tables) < 2:
                return tables[0] if tables else []
    raise ValueError(
        f"{path} has several sheets; name one with `TextFormat(sheet=...)`: {listing(names)}"
    )


def _text_of(cell: Any, decimal: str | None = None) -> str:
    if type(cell) is not float:
        return cell.value if type(cell) is CellError else str(cell).strip()
    if cell.is_integer() and abs(cell) <= 2**53:
        return str(int(cell))
    # The exponent keeps 1.234 from being taken for thousands.
    return (repr(cell) if decimal is None else f"{cell:.16e}").replace(".", decimal or ".")


class Workbook(Sheet):
    def __init__(self, path: Path, text: TextFormat) -> None:
        self._cells = _cells(path, text.sheet)
        width = len(self._cells[0]) if self._cells else 1
        n_rows = max(_SAMPLE_CELLS // width, _MIN_SAMPLE_ROWS) + (text.header_rows or 0)
        sample = list(islice(self._rows(range(text.skip_rows, len(self._cells))), n_rows))
        if not sample:
            raise ValueError(f"{path} is empty")
        # Only numbers that were typed as text have a decimal mark.
        typed = [
            row._replace(cells=[x if type(x) is str else "" for x in self._cells[row.line - 1]])
            for row in sample
        ]
        super().__init__(path, text, find_layout(path, text, ";", sample, typed))

    def _rows(self, numbers: range, decimal: str | None = None) -> Iterator[Row]:
        for number in numbers:
            cells = [_text_of(cell, decimal) for cell in self._cells[number]]
            if not is_blank(cells):
                yield Row(number + 1, number + 1, cells)

    def _pieces(self, wanted: Wanted) -> Iterator[Piece]:
        end = len(self._cells)
        if self._text.totals_row:
            end = next(self._rows(range(end - 1, -1, -1))).line - 1
        body = range(self._layout.first_line - 1, end)
        for chunk in row_slices(len(body), len(self.names), _CHUNK_CELLS):
            yield self._quickly(body[chunk], wanted) or self._carefully(body[chunk], wanted)

    def _texts(self, rows: list[list[Any]], columns: Sequence[int]) -> list[Any]:
        return [pa.array([_text_of(row[c]) for row in rows], pa.string()) for c in columns]

    def _quickly(self, numbers: range, wanted: Wanted) -> Piece | None:
        """Return the rows, if every number is stored as one."""
        rows = self._cells[numbers.start : numbers.stop]
        if not wanted.numbers or any(row[c] != "" for c in wanted.blank for row in rows):
            return None
        try:
            matrices = [_matrix(rows, group) for group in wanted.numbers]
        except TypeError:
            return None
        return Piece(matrices, self._texts(rows, wanted.texts), np.array(numbers) + 1)

    def _carefully(self, numbers: range, wanted: Wanted) -> Piece:
        rows = list(self._rows(numbers, self._decimal))
        piece = self._piece_of(rows, wanted._replace(texts=[]))
        texts = self._texts([self._cells[row.line - 1] for row in rows], wanted.texts)
        return piece._replace(texts=texts)


def _matrix(rows: list[list[Any]], columns: Sequence[int]) -> Array:
    picked = map(itemgetter(*columns), rows)
    # Unlike NumPy, `array` refuses text.
    values = array("d", list(chain.from_iterable(picked) if len(columns) > 1 else picked))
    return np.frombuffer(values).reshape(len(rows), -1)
