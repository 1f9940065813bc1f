"""Parquet files, and folders of them as Spark and Dask write."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hashldl._base.limits import MAX_TABLE_COLUMNS, check_count, check_memory
from hashldl._base.listing import listing
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl.datasets._arrow_values import as_texts, is_bytes, is_list, is_number, is_text, plain
from hashldl.datasets._table import Kind, Piece, Table, Wanted, kind_of_cells

_BATCH_VALUES = 1 << 20
_SAMPLE_ROWS, _SAMPLE_BYTES = 64, 1 << 14
_BAND_COLUMNS, _CACHED_ROWS = 16, 2048
_MAX_GROUP_ROWS = 1 << 20  # Larger row groups are only ever read in batches.
_FLOATS = {pa.float32().id: np.float32, pa.float64().id: np.float64}


def _in_number_order(path: Path) -> list[Any]:
    """Put part.2 before part.10, since rows may be matched to another file's by position."""
    runs = re.split(r"([0-9]+)", path.as_posix())
    return [int(run) if i % 2 else run for i, run in enumerate(runs)]


def _parts_of(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise ValueError(f"{folder} is a Delta table, whose files may hold deleted rows; export it")
    found = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    parts = [
        folder / path
        for path in sorted(found, key=_in_number_order)
        if path.suffix.lower() in (".parquet", ".pq", ".parq", "")
        and not any(name.startswith(("_", ".")) and "=" not in name for name in path.parts)
    ]
    if not parts:
        raise ValueError(f"{folder} is a folder with no Parquet files in it")
    return parts


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    # Without a buffer, Arrow holds a whole row group, which may be the whole file.
    with pa.OSFile(str(path)) as source:
        try:
            yield pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"{path} cannot be read as Parquet: {error}") from None


class _Part:
    """One file. `implied` has the columns that it does not store: a range, or a folder's value."""

    def __init__(self, path: Path, root: Path) -> None:
        self.path = path
        with _open(path) as file:
            self.schema, self.n_rows = file.schema_arrow, file.metadata.num_rows
            groups = map(file.metadata.row_group, range(file.num_row_groups))
            self.group_rows = [group.num_rows for group in groups]
        folders = (name.partition("=") for name in path.relative_to(root).parts[:-1])
        self.implied: dict[str, range | str] = {
            unquote(name): unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "")
            for name, equals, value in folders
            if equals and name not in self.schema.names
        }
        self.index_names: list[str] = []
        for index in (self.schema.pandas_metadata or {}).get("index_columns", ()):
            if isinstance(index, dict):
                numbers = range(index["start"], index["stop"], index["step"])
                is_default = index["name"] is None and (
                    path != root or numbers == range(len(numbers))
                )
                index = str(index["name"] or "__index_level_0__")
                # Arrow keeps pandas' metadata when rows are filtered, and the range is then stale.
                if is_default or len(numbers) != self.n_rows or index in self.schema.names:
                    continue
                self.implied[index] = numbers
            self.index_names.append(index)
        self.names = [*self.schema.names, *self.implied]

    def batches(self, names: list[str], n_rows: int) -> Iterator[Any]:
        start = 0
        with _open(self.path) as file:
            stored = [name for name in names if name not in self.implied]
            for batch in file.iter_batches(n_rows, columns=stored):
                end = start + len(batch)
                for name in self.implied.keys() & set(names):
                    value = self.implied[name]
                    column = [value] * len(batch) if isinstance(value, str) else value[start:end]
                    batch = batch.append_column(name, pa.array(column))
                yield batch
                start = end


def _is_opaque(type: Any) -> bool:
    type = getattr(type, "storage_type", type)
    return pa.types.is_nested(type) and not (is_list(type) and is_number(type.value_type))


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        parts = [_Part(each, path) for each in (_parts_of(path) if path.is_dir() else [path])]
        self._parts = [part for part in parts if part.n_rows]
        if not self._parts or not self._parts[0].names:
            raise ValueError(f"{path} has no rows")
        first = self._parts[0]
        self.names, self.n_rows = first.names, sum(part.n_rows for part in parts)
        check_count(len(self.names), MAX_TABLE_COLUMNS, "columns", path)
        for name, count in Counter(self.names).most_common(1):
            if count > 1:
                raise ValueError(f"{path} has {count} columns named {name!r}")
        for part in self._parts:
            if odd := sorted(set(part.names) ^ set(self.names)):
                raise ValueError(
                    f"{first.path} and {part.path} differ in the columns {listing(odd)}"
                )
        self.index_columns = [c for c, name in enumerate(self.names) if name in first.index_names]
        self._describe(first)

    def _describe(self, part: _Part) -> None:
        """Find each column's kind. Floats and structs are known by type, and are not read."""
        types = dict(enumerate(part.schema.types))
        self._floats = {c: _FLOATS[type.id] for c, type in types.items() if type.id in _FLOATS}
        self.kinds = ["number" if c in self._floats else "other" for c in range(len(self.names))]
        self.uint64_columns = [c for c, type in types.items() if type == pa.uint64()]
        self.samples = [[] for _ in self.names]
        unread = {c for c, type in types.items() if c in self._floats or _is_opaque(type)}
        sampled = {c: name for c, name in enumerate(self.names) if c not in unread}
        batch = next(part.batches(list(sampled.values()), _SAMPLE_ROWS)) if sampled else {}
        lengths = {}
        for column, name in sampled.items():
            values = plain(batch[name])
            if is_list(values.type):
                lengths[column] = pc.list_value_length(values).drop_null().to_pylist() or [1]
                self.kinds[column] = "vector" if max(lengths[column]) > 1 else "number"
            else:
                self.kinds[column], self.samples[column] = _kind_and_cells(values)
            if getattr(batch[name].type, "extension_name", "") == "pandas.period":
                self.kinds[column] = "text"  # A date, though it is stored as a number.
        self._measure_vectors(lengths)

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        columns = sorted({*wanted.texts, *(column for group in wanted.numbers for column in group)})
        names = [self.names[column] for column in columns]
        width = self.width_of(columns)
        # Each column of a batch has a fixed cost, so wide tables take larger batches.
        start, n_rows = 0, max(_BATCH_VALUES // width, min(4096, 8 * _BATCH_VALUES // width), 1)
        for part in self._parts:
            for batch in part.batches(names, n_rows):
                rows = start + np.arange(len(batch))
                matrices = [self._matrix(batch, group, rows) for group in wanted.numbers]
                yield Piece(
                    matrices, [self._texts(batch, c, wanted.raw) for c in wanted.texts], rows
                )
                start += len(batch)

    def _texts(self, batch: Any, column: int, raw: bool) -> Any:
        values = batch[self.names[column]]
        if not raw and (self.kinds[column] == "other" or is_list(plain(values).type)):
            raise ValueError(
                f"{self.path}: column {self.names[column]!r} holds {values.type}, not text"
            )
        return plain(values) if raw else as_texts(values)

    def _matrix(self, batch: Any, columns: Sequence[int], rows: Array) -> Array:
        chosen = batch.select([self.names[column] for column in columns])
        if all(type.id in _FLOATS for type in chosen.schema.types):
            matrix = chosen.to_tensor(null_to_nan=True).to_numpy()
            if np.isfinite(np.einsum("ij->", matrix)):
                return matrix
        return self._blocks(chosen.columns, columns, rows)

    def whole(self, wanted: Wanted) -> Piece:
        """Read plain floats a band of columns at a time, since Arrow holds megabytes for each."""
        numbers, first = wanted.numbers, self._parts[0]
        if (
            not all(self._floats.keys() >= set(group) for group in numbers)
            or any(max(part.group_rows) > _MAX_GROUP_ROWS for part in self._parts)
            or any(part.schema != first.schema for part in self._parts)
        ):
            return super().whole(wanted)
        assert self.n_rows
        dtypes = [np.result_type(*{self._floats[c] for c in group}) for group in numbers]
        row_bytes = sum(len(g) * dtype.itemsize for g, dtype in zip(numbers, dtypes, strict=True))
        check_memory(self.n_rows * row_bytes, str(self.path))
        matrices = [self._floats_of(*each) for each in zip(numbers, dtypes, strict=True)]
        if not all(np.isfinite(np.einsum("ij->", matrix)) for matrix in matrices):
            del matrices
            return super().whole(wanted)  # It names the first row at fault.
        texts = super().whole(wanted._replace(numbers=[])).texts if wanted.texts else []
        return Piece(matrices, texts, np.arange(self.n_rows))

    def _floats_of(self, columns: Sequence[int], dtype: Any) -> Array:
        matrix, start = np.empty((self.n_rows or 0, len(columns)), dtype), 0
        names = [self.names[column] for column in columns]
        for part in self._parts:
            with _open(part.path) as file:
                if sum(part.group_rows) != part.n_rows:
                    raise OSError(
                        f"it declares {part.n_rows:,} rows, but holds {sum(part.group_rows):,}"
                    )
                for group, n_rows in enumerate(part.group_rows):
                    _fill(matrix[start : start + n_rows], file, group, names)
                    start += n_rows
        return matrix


def _fill(matrix: Array, file: Any, group: int, names: list[str]) -> None:
    for band in row_slices(len(names), 1, max(_BAND_COLUMNS, _BATCH_VALUES // max(1, len(matrix)))):
        table, start = file.read_row_group(group, names[band]).select(names[band]), 0
        if len(table) != len(matrix):
            raise OSError("a row group does not hold the rows that it declares")
        for batch in filter(len, table.to_batches(_CACHED_ROWS)):
            matrix[start : start + len(batch), band] = batch.to_tensor(null_to_nan=True).to_numpy()
            start += len(batch)


def _kind_and_cells(values: Any) -> tuple[Kind, list[str]]:
    if is_bytes(values.type):
        return "bytes", [(cell or b"")[:_SAMPLE_BYTES].hex() for cell in values.to_pylist()]
    cells = as_texts(values).to_pylist()
    if is_text(values.type):  # It may hold numbers or vectors.
        kind = kind_of_cells(cells, share=1)
        return "text" if kind == "empty" else kind, cells
    return "number" if is_number(values.type) else "text", cells
