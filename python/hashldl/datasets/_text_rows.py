"""Lines and rows of a text file."""

import csv
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from hashldl._base.limits import MAX_LINE_CHARACTERS


class Row(NamedTuple):
    line: int  # Where it starts, counting from 1.
    last_line: int
    cells: list[str]


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a file with any line ends, and put the faults of reading it in the user's terms."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=encoding) as file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"{path} is not {encoding.removesuffix('-sig')} text; name its encoding with "
            "`TextFormat(encoding=...)`, such as cp1252 or utf-16"
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"{path} is damaged or cut short: {error}") from None


def read_line(file: IO[str], path: Path) -> str:
    line = file.readline(MAX_LINE_CHARACTERS + 1)
    if len(line) > MAX_LINE_CHARACTERS:
        raise ValueError(f"{path} has a line past the limit of {MAX_LINE_CHARACTERS:,} characters")
    return line


def count_of(character: str, data: bytes | memoryview) -> int:
    """Count an ASCII character, several times faster than `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord(character)))


def split_rows(lines: Iterable[str], delimiter: str, first_line: int, path: Path) -> Iterator[Row]:
    """Yield every row, blank ones too. A quote that is not closed cannot swallow later rows."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = first_line
    try:
        for cells in reader:
            yield Row(line, first_line + reader.line_num - 1, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(
            f"{path}, line {line}: a quote is unclosed or misplaced ({error})"
        ) from None


def is_blank(cells: list[str]) -> bool:
    return not any(map(str.strip, cells))
