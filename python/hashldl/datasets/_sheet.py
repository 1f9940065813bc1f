"""What CSV files and workbooks share: cells typed by people, below a header and above totals."""

import math
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pyarrow as pa

from hashldl._base.types import Array
from hashldl.datasets._numbers import is_missing, looks_numeric, parse
from hashldl.datasets._table import Piece, Table, TotalsError, Wanted
from hashldl.datasets._text_layout import Layout, TextFormat
from hashldl.datasets._text_rows import Row, is_blank

_TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)
_MIN_SUMMED_ROWS = 4


class Sheet(Table):
    def __init__(self, path: Path, text: TextFormat, layout: Layout) -> None:
        self.path, self._text, self._layout = path, text, layout
        self._decimal = layout.decimal
        self.kinds, self.samples = layout.kinds, layout.samples
        self.has_header = layout.header is not None
        self.names = layout.header or [str(i + 1) for i in range(len(self.kinds))]
        self._measure_vectors()

    @abstractmethod
    def _pieces(self, wanted: Wanted) -> Iterator[Piece]:
        """Yield all rows but a declared row of totals. A piece may be empty."""

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        may_have_totals = wanted.numbers and self._text.totals_row is None
        sums: Any = 0
        n_rows, last = 0, None
        for piece in self._pieces(wanted):
            if len(piece.positions):
                n_rows, last = n_rows + len(piece.positions), piece
                if may_have_totals:
                    with np.errstate(all="ignore"):
                        sums = sums + np.einsum("ij->j", piece.matrices[0])
                yield piece
        if last is None:
            raise ValueError(f"{self.path} has no rows")
        if may_have_totals and n_rows > _MIN_SUMMED_ROWS:
            row = last.matrices[0][-1]
            named = any(_TOTAL.fullmatch(column[-1].as_py()) for column in last.texts)
            if (named or np.count_nonzero(row) > 1) and np.allclose(sums / 2, row, 1e-3, 0):
                self._refuse_totals(last.positions[-1], "; `TextFormat(totals_row=False)` keeps it")

    def _refuse_totals(self, line: int, more: str = "") -> NoReturn:
        raise TotalsError(
            f"{self.path}: {self.unit} {line} looks like a row of totals; "
            f"`TextFormat(totals_row=True)` leaves out the last row{more}"
        )

    def _piece_of(self, rows: list[Row], wanted: Wanted) -> Piece:
        """Read rows cell by cell, or name the fault."""
        for row in rows:
            self._check_shape(row, wanted.blank)
        lines = np.array([row.line for row in rows], np.int64)

        def texts_of(column: int) -> Any:
            return pa.array([row.cells[column].strip() for row in rows], pa.string())

        def block(column: int) -> Array:
            if column in self.widths:
                return self._block(texts_of(column), column, lines)
            return self._numbers(rows, column)[:, None]

        matrices = [np.hstack(list(map(block, group))) for group in wanted.numbers]
        return Piece(matrices, list(map(texts_of, wanted.texts)), lines)

    def _check_shape(self, row: Row, blank: Sequence[int]) -> None:
        width = len(self.names)
        # Separators at the end of a line may come and go, since they hold nothing.
        if len(row.cells) != width and not (
            is_blank(row.cells[width:])
            and self.has_header
            and not any(self.names[len(row.cells) :])
        ):
            raise ValueError(
                f"{self.path}: the table has {width} columns, but {self.unit} {row.line} has "
                f"{len(row.cells)}: {self._layout.delimiter.join(row.cells)[:60]!r}"
            )
        row.cells.extend([""] * (width - len(row.cells)))
        for column in blank:
            if not is_missing(row.cells[column].strip()):
                self._refuse_late_value(column, row.line)

    def _numbers(self, rows: list[Row], column: int) -> Array:
        cells = [row.cells[column] for row in rows]
        try:
            if self._decimal == "," or "_" in "".join(cells):
                raise ValueError
            values = np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            values = np.array([parse(cell, self._decimal) for cell in cells])
        for faulty in np.flatnonzero(~np.isfinite(values)):
            if not (column in self.gaps and is_missing(cells[faulty].strip())):
                self._refuse_cell(rows[faulty], column)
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
        raise ValueError(f"{self.place(row.line, column)}: {fault}; {remedy}")
