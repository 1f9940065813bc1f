"""FPS files: header lines that start with #, then a fingerprint in hex, a tab and an id."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hashldl.datasets._table import Piece, Table, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._text_rows import open_text, read_line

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
                lines = pc.split_pattern(pa.array([chunk]), "\n").flatten()
                filled = np.flatnonzero(pc.binary_length(lines))
                fields = pc.split_pattern(lines.take(filled), "\t", max_splits=2)
                if len(bare := np.flatnonzero(np.asarray(pc.list_value_length(fields)) < 2)):
                    raise ValueError(
                        f"{self.path}: line {line + filled[bare[0]]} has no tab and id"
                    )
                if len(filled):
                    yield Piece(
                        [], [pc.list_element(fields, c) for c in wanted.texts], line + filled
                    )
                line += len(lines) - 1
