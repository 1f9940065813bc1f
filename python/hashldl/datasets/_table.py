"""Files of named columns, and choosing among the columns."""

import fnmatch
import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from hashldl._base.limits import check_memory
from hashldl._base.listing import listing
from hashldl._base.types import Array

Kind: TypeAlias = Literal["number", "text", "empty"]
# Names, patterns such as "label_*" and ranges such as "joy:fear": in a list, or between commas.
Selection: TypeAlias = str | Sequence[str] | None
Texts: TypeAlias = Any  # An Arrow array of strings.

# Spreadsheets save a date now as text, now as a number, and the features must not depend on which.
_NO_FEATURE = re.compile(r"(.*_)?date|labels?([_.\d].*)?")
_ID_NAMES = [
    re.compile(pattern)
    for pattern in (r"(?i)id", r"(?i:.*[\s_.-]id)|.*[a-z]I[dD]", r"Unnamed: 0|_*index_level_0_*")
]
_SPACING = re.compile(r"[\s_]+")


class Wanted(NamedTuple):
    """The columns to read. The `blank` ones are left out only if they are so."""

    numbers: Sequence[Sequence[int]]
    texts: Sequence[int]
    blank: Sequence[int] = ()


class Piece(NamedTuple):
    """Some rows: a finite matrix for each group of columns asked for, and each text column."""

    matrices: list[Array]
    texts: list[Texts]
    positions: Array  # Where each row is in its file, in the table's `unit`.


def _folded(name: str) -> str:
    return _SPACING.sub("_", unicodedata.normalize("NFKC", name).strip().casefold())


class Table(ABC):
    """A CSV, TSV or Parquet file. Columns are known by their positions."""

    path: Path
    names: list[str]
    kinds: list[Kind]
    has_header = True
    unit = "row"
    n_rows: int | None = None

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
        matrices = [np.empty((len(positions), m.shape[1]), m.dtype) for m in parts[0].matrices]
        end = len(positions)
        while parts:
            part = parts.pop()
            for matrix, values in zip(matrices, part.matrices, strict=True):
                matrix[end - len(values) : end] = values
            end -= len(part.positions)
        return Piece(matrices, joined, positions)

    def value_names(self, columns: Sequence[int]) -> list[str] | None:
        """Name each column of the matrix that `columns` give."""
        if not self.has_header:
            return None
        names = [self.names[column] for column in columns]
        for name, count in Counter(names).items():
            if count > 1:
                raise ValueError(f"{self.path} has {count} columns named {name!r}")
        return names

    def columns_for(self, value_names: Sequence[str]) -> list[int]:
        """Find the columns that a model was trained on."""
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
            columns[_folded(name)].append(column)
        return dict(columns)

    def find(self, name: str) -> int | None:
        """Find a column, whatever its case and spacing, unless those tell two columns apart."""
        alike = self._by_folded_name.get(_folded(name), [])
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
        names = fnmatch.filter(self._by_folded_name, _folded(pattern))
        return sorted(column for name in names for column in self._by_folded_name[name])

    def select(self, selection: Selection, option: str) -> list[int]:
        if isinstance(selection, str):
            selection = [selection] if self.find(selection) is not None else selection.split(",")
        columns: list[int] = []
        for pattern in selection or ():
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

    @cached_property
    def _id_like(self) -> list[int]:
        """Columns named like "id", "image_id" or "imageId", then a saved DataFrame index."""
        named = [
            c for like in _ID_NAMES for c, name in enumerate(self.names) if like.fullmatch(name)
        ]
        return named + [0] * (self.names[0] in ("", "index"))

    def id_column(self, name: str | None, taken: Sequence[int] = ()) -> int | None:
        """Return the named column, or else one named like an id, or else a leading text column."""
        if name is not None:
            return self.select_one(name, "id_column")[0]
        candidates = self._id_like + [0] * (self.kinds[0] == "text")
        return next((c for c in candidates if c not in taken and self.kinds[c] != "empty"), None)

    def other_numbers(self, taken: Sequence[int | None]) -> tuple[list[int], list[int], list[str]]:
        """Return the default features, the columns that seem blank, and the names left out."""
        used, barred = set(taken), set(self._id_like)
        barred |= {c for c, name in enumerate(self.names) if _NO_FEATURE.fullmatch(_folded(name))}
        rest = [column for column in range(len(self.names)) if column not in used]
        features = [c for c in rest if self.kinds[c] == "number" and c not in barred]
        if not features:
            raise ValueError(
                f"{self.path} has no columns of numbers to use as features; "
                f"it has: {listing(self.names)}"
            )
        left_out = [self.names[c] for c in rest if self.kinds[c] != "number" or c in barred]
        blank = [c for c in rest if self.kinds[c] == "empty"]
        return features, blank, [name for name in left_out if name]
