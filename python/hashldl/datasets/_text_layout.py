"""Working out a delimited file's layout from its first lines, and refusing to guess."""

import codecs
import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import chain, pairwise
from pathlib import Path
from typing import NamedTuple

from hashldl._base.limits import MAX_TABLE_COLUMNS, check_count
from hashldl._base.validation import check_choice, check_integer
from hashldl.datasets._numbers import (
    decimal_evidence,
    hash_spelling,
    is_missing,
    looks_numeric,
    vector_length,
)
from hashldl.datasets._table import Kind, kind_of_cells
from hashldl.datasets._text_rows import Row, is_blank, open_text, read_line, split_rows

# A tie goes to the first: commas also turn up inside numbers and text.
_DELIMITERS = "\t;|,"
_SAMPLE_CHARACTERS = 1 << 16
_MIN_SAMPLE_LINES = 12


@dataclass(frozen=True)
class TextFormat:
    """How a CSV file or a sheet is laid out. What is left as None is worked out from the file.

    Parameters
    ----------
    delimiter : str, optional
    decimal : {".", ","}, optional
    encoding : str
    skip_rows : int
        Lines to skip at the top.
    header_rows : int, optional
        Rows between those and the data. The first of them names the columns. With 0, columns are
        named by their numbers, from 1.
    totals_row : bool, optional
        Whether the last row holds totals, and is to be left out.
    sheet : str, optional
        The sheet to read, of a workbook that has several.

    Examples
    --------
    >>> TextFormat(decimal=",", encoding="cp1252").header_rows is None
    True
    """

    delimiter: str | None = None
    decimal: str | None = None
    encoding: str = "utf-8"
    skip_rows: int = 0
    header_rows: int | None = None
    totals_row: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.delimiter is not None and (len(self.delimiter) != 1 or self.delimiter in '"\r\n'):
            raise ValueError(f"the delimiter must be one character, not {self.delimiter!r}")
        check_choice("decimal", self.decimal or ".", (".", ","))
        check_integer("skip_rows", self.skip_rows, 0)
        check_integer("header_rows", self.header_rows or 0, 0)
        try:
            "".encode(self.encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding called {self.encoding!r}") from None

    @property
    def codec(self) -> str:
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding


class Layout(NamedTuple):
    delimiter: str
    decimal: str | None  # None where nothing in the sample settles it.
    header: list[str] | None
    kinds: list[Kind]
    samples: list[list[str]]
    first_line: int  # Of the data.


def _commonest_width(rows: list[list[str]]) -> tuple[int, int]:
    """Return how many rows have the commonest number of cells, and that number."""
    counts = Counter(map(len, rows))
    return max(((count, width) for width, count in counts.items()), default=(0, 1))


def _find_delimiter(lines: list[str]) -> str:
    if hint := re.fullmatch(r"sep=(.)\n", lines[0]):
        return hint[1]

    def agreement(delimiter: str) -> int:
        try:
            rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
        except csv.Error:
            return 0
        return _commonest_width([cells for cells in rows if len(cells) > 1])[0]

    best = max(_DELIMITERS, key=agreement)
    if 2 * agreement(best) >= sum(not line.isspace() for line in lines):
        return best
    last = lines[-1].split()
    if len(last) > 1 and all(map(looks_numeric, last)) and not agreement(best):
        return " "
    return best if agreement(best) else ","


def sample_rows(path: Path, text: TextFormat) -> tuple[str, list[Row]]:
    """Return the delimiter and the first rows that are not blank, with their cells trimmed."""
    with open_text(path, text.codec) as file:
        source = iter(lambda: read_line(file, path), "")
        for _ in zip(range(text.skip_rows), source, strict=False):
            pass
        lines, size, wanted = [], 0, _MIN_SAMPLE_LINES + (text.header_rows or 0)
        for line in source:
            lines.append(line)
            size += len(line)
            wanted -= not line.isspace()
            if size > _SAMPLE_CHARACTERS:
                widest = max(map(line.count, text.delimiter or _DELIMITERS)) + 1
                check_count(widest, MAX_TABLE_COLUMNS, "columns", path)
                if wanted <= 0:
                    break
        delimiter = text.delimiter or _find_delimiter(lines or [""])
        rows = []
        for row in split_rows(chain(lines, source), delimiter, text.skip_rows + 1, path):
            if not is_blank(row.cells):
                rows.append(row._replace(cells=[cell.strip() for cell in row.cells]))
            if row.last_line >= text.skip_rows + len(lines):
                break
    if not rows:
        raise ValueError(f"{path} is empty")
    return delimiter, rows


def _columns(rows: list[Row], width: int) -> list[list[str]]:
    whole = [row.cells for row in rows if len(row.cells) == width] or [[""] * width]
    return list(map(list, zip(*whole, strict=True)))


def _counts_up(cells: list[str]) -> bool:
    if len(cells) < 2 or not all(re.fullmatch(r"[-+]?\d+", cell) for cell in cells):
        return False
    steps_by_one = all(int(after) - int(before) == 1 for before, after in pairwise(cells))
    return steps_by_one and (len(cells) > 2 or cells[0] == "0")


def _is_header(row: Row, below: list[Row], kinds: list[Kind]) -> bool | None:
    """Tell whether a row names the columns. None means that it could be either."""
    if any(vector_length(cell) > 1 or hash_spelling([cell]) for cell in row.cells):
        return False
    if "number" not in kinds:
        last = max((i for i, kind in enumerate(kinds) if kind != "empty"), default=0)
        is_repeated = any(other.cells[last : last + 1] == [row.cells[last]] for other in below)
        return "vector" in kinds or not is_repeated
    cells = [cell for cell, kind in zip(row.cells, kinds, strict=True) if kind == "number"]
    numbers = [cell for cell in cells if looks_numeric(cell)]
    n_words = sum(not looks_numeric(cell) and not is_missing(cell) for cell in cells)
    if n_words >= max(1, len(numbers)) or row.cells[0].lower() == "id":
        return True
    if _counts_up(numbers):  # Rating scales, years, and pandas' names for unnamed columns.
        has_fractions = any(re.search(r"\d[.,]\d", cell) for row in below for cell in row.cells)
        return True if n_words or not row.cells[0] or (has_fractions and len(numbers) > 2) else None
    return None if n_words else False


def _split_header(
    path: Path, rows: list[Row], width: int, kinds: list[Kind]
) -> tuple[Row | None, list[Row]]:
    """Return the header and the rows below it. What lies above a header is a title."""
    n_used = sum(kind != "empty" for kind in kinds)
    is_full = [len(row.cells) == width and 2 * sum(map(bool, row.cells)) > n_used for row in rows]
    start = is_full.index(True) if any(is_full) else 0
    first, below = rows[start], rows[start + 1 :]
    verdict = len(first.cells) == width and _is_header(first, below, kinds)
    if verdict is None:
        raise ValueError(
            f"{path}: line {first.line} could be column names or data; pass "
            "`TextFormat(header_rows=1)` if it is names, or `TextFormat(header_rows=0)` if it is "
            "data"
        )
    if not verdict:
        if start and not any(map(looks_numeric, rows[0].cells)):
            raise ValueError(
                f"{path}: line {rows[0].line} does not have the {width} cells of the rows below "
                f"it; if it is a title, pass `TextFormat(skip_rows={first.line - 1})`"
            )
        return None, rows
    if len(below) > 1 and len(below[0].cells) == width and "number" in kinds:
        cells = [cell for cell, kind in zip(below[0].cells, kinds, strict=True) if kind == "number"]
        if not any(map(looks_numeric, cells)) and any(cells):
            raise ValueError(
                f"{path}: line {below[0].line} has no numbers, so it may be a second header; pass "
                "`TextFormat(header_rows=2)` if the first names the columns, or "
                f"`TextFormat(skip_rows={below[0].line - 1})` if the second does"
            )
    return first, below


def find_decimal(path: Path, rows: list[Row], kinds: list[Kind], delimiter: str) -> str | None:
    found = decimal_evidence(
        (row.line, cell)
        for row in rows
        for cell, kind in zip(map(str.strip, row.cells), kinds, strict=False)
        if kind == "number"
    )
    if "." in found and "," in found:
        raise ValueError(
            f"{path}: line {found['.'][0]} has {found['.'][1]!r}, but line {found[','][0]} has "
            f"{found[','][1]!r}; name the decimal mark with `TextFormat(decimal=...)`"
        )
    if proven := found.keys() & {".", ","}:
        return proven.pop()
    # Semicolons come from the countries where a point separates thousands.
    if doubt := found.get("?,") or (delimiter == ";" and found.get("?.")):
        raise ValueError(
            f"{path}, line {doubt[0]}: {doubt[1]!r} could have a decimal mark or a thousands "
            "separator; pass `TextFormat(decimal='.')` or `TextFormat(decimal=',')`"
        )
    return None


def find_layout(
    path: Path, text: TextFormat, delimiter: str, rows: list[Row], typed: list[Row] | None = None
) -> Layout:
    """Find the layout of the first rows. `typed` has those cells that could show a decimal mark."""
    if delimiter == " " and rows[0].cells[0] == "#":
        del rows[0].cells[0]
    if text.header_rows is None:
        width = _commonest_width([row.cells for row in rows])[1]
        if len(rows) == 2 and len(rows[0].cells) > 1:
            width = len(rows[0].cells)
        check_count(width, MAX_TABLE_COLUMNS, "columns", path)
        kinds = list(map(kind_of_cells, _columns(rows[len(rows) // 2 :], width)))
        for row in rows:
            if len(row.cells) == width - 1 and kinds[-1] == "empty" and row.line < rows[-1].line:
                row.cells.append("")  # A header, above rows that end in a separator.
                break
        header, body = _split_header(path, rows, width, kinds)
    else:
        width = len(rows[0].cells)
        check_count(width, MAX_TABLE_COLUMNS, "columns", path)
        header, body = rows[0] if text.header_rows else None, rows[text.header_rows :]
    if not body:
        raise ValueError(f"{path} has a header but no rows")
    samples = _columns(body, width)
    kinds = list(map(kind_of_cells, samples))
    if header and "text" not in kinds:  # As NumPy's savetxt writes it.
        header.cells[0] = header.cells[0].removeprefix("# ")
    typed = [row for row in typed or body if row.line >= body[0].line]
    decimal = text.decimal or find_decimal(path, typed, kinds, delimiter)
    return Layout(
        delimiter, decimal, header.cells if header else None, kinds, samples, body[0].line
    )
