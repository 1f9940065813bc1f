"""FPS files: header lines that start with #, then a fingerprint in hex, a tab and an id."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hashldl._base.types import Array
from hashldl.datasets._arrow_values import own_buffer
from hashldl.datasets._table import Piece, Table, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._text_rows import count_of, open_text, read_line

CHUNK_CHARACTERS = 1 << 23


class Fps(Table):
    unit, metric, code_format = "line", "jaccard", "fps"

    def __init__(self, path: Path, text: TextFormat) -> None:
        self.path, self._codec, self._n_header_lines = path, text.codec, 0
        with open_text(path, self._codec) as file:
            while (line := read_line(file, path)).startswith("#") or line.isspace():
                self._n_header_lines += 1
                if length := re.fullmatch(r"#num_bits=(\d{1,9})\s*", line):
                    self.n_bits = int(length[1])
        if not line:
            raise ValueError(f"{path} has no rows")
        self.names, self.kinds = ["fingerprint", "id"], ["text", "text"]
        self.samples, self.widths = [[line.partition("\t")[0]], []], {}

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        if wanted.numbers:
            raise ValueError(f"{self.path} holds fingerprints, not columns of numbers")
        line = self._n_header_lines + 1
        with open_text(self.path, self._codec) as file:
            for _ in islice(file, self._n_header_lines):
                pass
            while chunk := file.read(CHUNK_CHARACTERS) + read_line(file, self.path):
                columns, lines = self._split(data := chunk.encode(), line)
                if len(lines):
                    yield Piece([], [columns[column] for column in wanted.texts], lines)
                line += count_of("\n", data)

    def _split(self, data: bytes, line: int) -> tuple[list[Any], Array]:
        """Return the fingerprints, the ids and their lines. Any further fields are dropped."""
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                own_buffer(data),
                pyarrow.csv.ReadOptions(column_names=self.names),
                pyarrow.csv.ParseOptions(
                    delimiter="\t", quote_char=False, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.names, pa.string())),
            )
            if pc.min(pc.binary_length(table[0])).as_py():
                return [column.combine_chunks() for column in table], line + np.arange(len(table))
        rows = {
            i: text.split("\t") for i, text in enumerate(data.decode().split("\n"), line) if text
        }
        for number, fields in rows.items():
            if len(fields) < 2:
                raise ValueError(f"{self.path}: line {number} has no tab and id")
        columns = [pa.array([row[c] for row in rows.values()], pa.string()) for c in (0, 1)]
        return columns, np.array(list(rows), np.int64)
