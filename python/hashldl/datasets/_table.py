"""Files of named columns, and choosing among the columns."""

import fnmatch
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

import numpy as np

from hashldl._base.limits import MAX_FEATURES, check_count, check_memory
from hashldl._base.listing import listing
from hashldl._base.types import Array
from hashldl._base.validation import RowError
from hashldl.datasets._numbers import is_missing, looks_numeric, vector_length

type Kind = Literal["number", "vector", "text", "empty", "bytes", "other"]
# Names, patterns such as "label_*" and ranges such as "joy:fear": in a list, or between commas.
type Selection = str | Sequence[str] | None
type Texts = Any  # An Arrow array of strings.

_SPACING = re.compile(r"[\s_]+")


class TotalsError(ValueError):
    """A row seems to hold the sums of the others."""


class Wanted(NamedTuple):
    """The columns to read. The `blank` ones are left out only if they are so."""

    numbers: Sequence[Sequence[int]]
    texts: Sequence[int]
    blank: Sequence[int] = ()
    raw: bool = False  # The `texts` keep their own Arrow types, where the format has any.


class Piece(NamedTuple):
    """Some rows: a finite matrix for each group of columns asked for, and each text column."""

    matrices: list[Array]
    texts: list[Texts]
    positions: Array  # Where each row is in its file, in the table's `unit`.


def folded(name: str) -> str:
    return _SPACING.sub("_", unicodedata.normalize("NFKC", name).lstrip("# ").strip().casefold())


def kind_of_cells(cells: Sequence[str], share: float = 0.5) -> Kind:
    """Tell a column's kind from its first cells. This `share` of those that are filled decides."""
    filled = [cell for cell in cells if not is_missing(cell)]
    if not filled:
        return "empty"
    if sum(map(looks_numeric, filled)) >= share * len(filled):
        return "number"
    return (
        "vector" if 2 * sum(vector_length(cell) > 1 for cell in filled) >= len(filled) else "text"
    )


class Table(ABC):
    """A file of named columns, which are known by their positions."""

    path: Path
    names: list[str]
    kinds: list[Kind]
    samples: list[list[str]]  # The first cells of each column as text. Typed floats give none.
    widths: dict[int, int]  # Of the columns that hold a list in each cell.
    index_columns: Sequence[int] = ()  # The keys, as the file's metadata gives them.
    uint64_columns: Sequence[int] = ()  # By their stored type.
    gaps: Collection[int] = ()  # The columns of numbers in which a missing cell is read as NaN.
    has_header = True
    unit = "row"
    n_rows: int | None = None
    # What a file of codes says of them.
    metric: str | None = None
    code_format: str | None = None
    n_bits: int | None = None

    def _measure_vectors(self, typed: Mapping[int, list[int]] | None = None) -> None:
        """Set `widths`, from the lengths of the first cells, or those of `typed` lists."""
        lengths = dict(typed or {})
        for column, kind in enumerate(self.kinds):
            if kind == "vector" and column not in lengths:
                lengths[column] = list(filter(None, map(vector_length, self.samples[column])))
        self.widths = {}
        for column, found in lengths.items():
            count, width = max((count, width) for width, count in Counter(found).items())
            if 2 * count < len(found):  # Such as a text's tokens.
                self.kinds[column] = "other"
            self.widths[column] = max(1, width)
        check_count(sum(self.widths.values()), MAX_FEATURES, "features", self.path)

    def place(self, position: int, column: int) -> str:
        return f"{self.path}, {self.unit} {position}, column {self.names[column]!r}"

    def _block(self, values: Any, column: int, positions: Array) -> Array:
        from hashldl.datasets._arrow_values import as_block

        try:
            return as_block(values, self.widths.get(column, 1), column in self.gaps)
        except RowError as error:
            raise ValueError(
                f"{self.place(positions[error.row], column)}: {error.at('')}; mend it, or leave "
                "the column out with `ignore`"
            ) from None

    def _blocks(self, values: Sequence[Any], columns: Sequence[int], positions: Array) -> Array:
        """Join Arrow columns of numbers or vectors into a finite matrix."""
        blocks = [self._block(*each, positions) for each in zip(values, columns, strict=True)]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def _refuse_late_value(self, column: int, position: int) -> NoReturn:
        raise ValueError(
            f"{self.path}: column {self.names[column]!r} is empty at the top but not on "
            f"{self.unit} {position}; fill it in, or leave it out with `ignore`"
        )

    @abstractmethod
    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        """Yield all rows, a few at a time."""

    def whole(self, wanted: Wanted) -> Piece:
        """Join the pieces, freeing each as it is copied, so that no rows are held twice."""
        import pyarrow as pa

        parts, n_bytes = [], 0
        for piece in self.pieces(wanted):
            parts.append(piece)
            n_bytes += sum(matrix.nbytes for matrix in piece.matrices)
            expected = n_bytes // (int(piece.positions[-1]) + 1) * (self.n_rows or 0)
            check_memory(max(n_bytes, expected), str(self.path))
        positions = np.concatenate([part.positions for part in parts])
        joined = [pa.chunked_array(c) for c in zip(*(part.texts for part in parts), strict=True)]
        matrices = [
            np.empty(
                (len(positions), first.shape[1]),
                np.result_type(*{p.matrices[i].dtype for p in parts}),
            )
            for i, first in enumerate(parts[0].matrices)
        ]
        end = len(positions)
        while parts:
            part = parts.pop()
            for matrix, values in zip(matrices, part.matrices, strict=True):
                matrix[end - len(values) : end] = values
            end -= len(part.positions)
        return Piece(matrices, joined, positions)

    def head(self, wanted: Wanted, n_rows: int) -> Array:
        """Return the first matrix of about the first `n_rows` rows."""
        parts: list[Array] = []
        for piece in self.pieces(wanted):
            parts.append(piece.matrices[0])
            if sum(map(len, parts)) >= n_rows:
                break
        return np.concatenate(parts)[:n_rows]

    def value_names(self, columns: Sequence[int]) -> list[str] | None:
        """Name each column of the matrix that `columns` give."""
        if not self.has_header:
            return None
        names = [self.names[column] for column in columns]
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"{self.path} has {count} columns named {name!r}")
        values = []
        for column, name in zip(columns, names, strict=True):
            width = self.widths.get(column)
            values += [name] if width is None else [f"{name}.{i}" for i in range(width)]
        return values

    def width_of(self, columns: Sequence[int]) -> int:
        return sum(self.widths.get(column, 1) for column in columns)

    def _without_elements(self, value_names: Sequence[str]) -> list[str]:
        """Name a column of vectors once, in place of its elements."""
        names = []
        for name in value_names:
            stem, _, element = name.rpartition(".")
            if not (self.widths and element.isdecimal() and self.find(stem) in self.widths):
                names.append(name)
            elif element == "0":
                names.append(stem)
        return names

    def columns_for(self, value_names: Sequence[str]) -> list[int]:
        """Find the columns that a model was trained on."""
        value_names = self._without_elements(value_names)
        found = [self.find(name) for name in value_names]
        if missing := [name for name, at in zip(value_names, found, strict=True) if at is None]:
            raise ValueError(
                f"{self.path} lacks the feature columns {listing(missing)}; "
                f"it has: {listing(self.names)}"
            )
        columns = [column for column in found if column is not None]
        for column, count in Counter(columns).items():
            if count > 1:
                raise ValueError(f"{self.path}: {count} features match {self.names[column]!r}")
        return columns

    @cached_property
    def _by_folded_name(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[folded(name)].append(column)
        return dict(columns)

    def find(self, name: str) -> int | None:
        """Find a column, whatever its case and spacing, unless those tell two columns apart."""
        alike = self._by_folded_name.get(folded(name), [])
        found = [column for column in alike if self.names[column] == name] or alike
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}")
        return found[0] if found else None

    def matching(self, pattern: str) -> list[int]:
        if (column := self.find(pattern)) is not None:
            return [column]
        first, colon, last = pattern.partition(":")
        start = self.find(first) if first else 0
        end = self.find(last) if last else len(self.names) - 1
        if colon and start is not None and end is not None:
            return list(range(min(start, end), max(start, end) + 1))
        names = fnmatch.filter(self._by_folded_name, folded(pattern))
        return sorted(column for name in names for column in self._by_folded_name[name])

    def is_wildcard(self, pattern: str) -> bool:
        return self.find(pattern) is None and any(mark in pattern for mark in "*?[")

    def patterns(self, selection: Selection) -> Sequence[str]:
        if isinstance(selection, str):
            return [selection] if self.find(selection) is not None else selection.split(",")
        return selection or ()

    def select(self, selection: Selection, option: str) -> list[int]:
        columns: list[int] = []
        for pattern in self.patterns(selection):
            if not (found := self.matching(pattern)):
                raise ValueError(
                    f"`{option}` {pattern!r} matches no column of {self.path}, "
                    f"which has: {listing(self.names)}"
                )
            columns += found
        return list(dict.fromkeys(columns))

    def select_one(self, name: str | None, option: str) -> list[int]:
        columns = [] if name is None else self.select([name], option)
        if len(columns) > 1:
            raise ValueError(f"`{option}` {name!r} matches {len(columns)} columns of {self.path}")
        return columns
