"""Parquet files. A column of lists, such as embeddings, gives one feature for each element."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from hashldl._base.limits import MAX_FEATURES, MAX_TABLE_COLUMNS, check_count, check_memory
from hashldl._base.matrices import row_slices
from hashldl._base.types import Array
from hashldl.datasets._numbers import is_missing, looks_numeric
from hashldl.datasets._table import Kind, Piece, Table, Wanted

_BATCH_VALUES = 1 << 20
_SAMPLE_ROWS = 16
_BAND_COLUMNS, _CACHED_ROWS = 16, 2048
_MAX_GROUP_ROWS = 1 << 20  # Larger row groups are only ever read in batches.
_FLOATS = {pa.float32().id: np.float32, pa.float64().id: np.float64}


def _is_list(type: Any) -> bool:
    return isinstance(type, (pa.ListType, pa.LargeListType, pa.FixedSizeListType))


def _kind(sample: Any) -> Kind:
    type = sample.type.value_type if _is_list(sample.type) else sample.type
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    if any(test(type) for test in tests):
        return "number"
    if sample.type in (pa.string(), pa.large_string()):  # Numbers kept as text.
        cells = [cell for cell in sample.drop_null().to_pylist() if not is_missing(cell)]
        return "number" if cells and all(map(looks_numeric, cells)) else "text"
    return "text"


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        self.path = path
        with self._open() as file:
            schema = file.schema_arrow
            self.names, self.n_rows = schema.names, file.metadata.num_rows
            self._group_rows = [
                file.metadata.row_group(i).num_rows for i in range(file.num_row_groups)
            ]
            check_count(len(self.names), MAX_TABLE_COLUMNS, "columns", path)
            types = schema.types
            self._floats = {
                c: _FLOATS[type.id] for c, type in enumerate(types) if type.id in _FLOATS
            }
            others = [c for c in range(len(types)) if c not in self._floats]
            if self.n_rows == 0 or not self.names:
                raise ValueError(f"{path} has no rows")
            if len(set(self.names)) < len(self.names):
                super().value_names(range(len(self.names)))  # It names the repeated column.
            batches = file.iter_batches(_SAMPLE_ROWS, columns=[self.names[c] for c in others])
            sample = dict(zip(others, next(batches).columns, strict=True)) if others else {}
        self.kinds = [_kind(sample[c]) if c in sample else "number" for c in range(len(types))]
        self._list_widths = {
            column: pc.max(pc.list_value_length(values)).as_py() or 1
            for column, values in sample.items()
            if _is_list(values.type)
        }
        check_count(sum(self._list_widths.values()), MAX_FEATURES, "features", path)

    @contextmanager
    def _open(self) -> Iterator[Any]:
        # Without a buffer, Arrow holds a whole row group, which may be the whole file.
        with pa.OSFile(str(self.path)) as source:
            try:
                yield pq.ParquetFile(source, buffer_size=1 << 16, pre_buffer=False)
            except (pa.ArrowException, OSError) as error:
                raise ValueError(f"{self.path} cannot be read as Parquet: {error}") from None

    def value_names(self, columns: Sequence[int]) -> list[str]:
        names = []
        for column, name in zip(columns, super().value_names(columns) or (), strict=True):
            width = self._list_widths.get(column)
            names += [name] if width is None else [f"{name}.{i}" for i in range(width)]
        return names

    def columns_for(self, value_names: Sequence[str]) -> list[int]:
        names = []
        for name in value_names:
            stem, _, element = name.rpartition(".")
            if not (element.isdecimal() and self.find(stem) in self._list_widths):
                names.append(name)
            elif element == "0":
                names.append(stem)
        return super().columns_for(names)

    def pieces(self, wanted: Wanted) -> Iterator[Piece]:
        numbers, texts, _ = wanted
        columns = sorted({*texts, *(column for group in numbers for column in group)})
        width = sum(self._list_widths.get(column, 1) for column in columns)
        # Each column of a batch has a fixed cost, so wide tables take larger batches.
        start, n_rows = 0, max(_BATCH_VALUES // width, min(4096, 8 * _BATCH_VALUES // width), 1)
        with self._open() as file:
            names = [self.names[column] for column in columns]
            for batch in file.iter_batches(n_rows, columns=names):
                matrices = [self._matrix(batch, group, start) for group in numbers]
                strings = [batch[self.names[c]].cast(pa.string()).fill_null("") for c in texts]
                yield Piece(matrices, strings, start + np.arange(len(batch)))
                start += len(batch)

    def whole(self, wanted: Wanted) -> Piece:
        """Read plain floats a band of columns at a time, since Arrow holds megabytes for each."""
        numbers, texts, _ = wanted
        are_floats = all(self._floats.keys() >= set(group) for group in numbers)
        if not are_floats or max(self._group_rows, default=0) > _MAX_GROUP_ROWS:
            return super().whole(wanted)
        assert self.n_rows
        dtypes = [np.result_type(*{self._floats[c] for c in group}) for group in numbers]
        row_bytes = sum(len(g) * dtype.itemsize for g, dtype in zip(numbers, dtypes, strict=True))
        check_memory(self.n_rows * row_bytes, str(self.path))
        with self._open() as file:
            matrices = [self._floats_of(file, *each) for each in zip(numbers, dtypes, strict=True)]
        if not all(np.isfinite(np.einsum("ij->", matrix)) for matrix in matrices):
            del matrices
            return super().whole(wanted)  # It names the first row at fault.
        strings = super().whole(Wanted([], texts)).texts if texts else []
        return Piece(matrices, strings, np.arange(self.n_rows))

    def _floats_of(self, file: Any, columns: Sequence[int], dtype: Any) -> Array:
        matrix, done = np.empty((file.metadata.num_rows, len(columns)), dtype), 0
        for group, n_rows in enumerate(self._group_rows):
            for band in row_slices(
                len(columns), 1, max(_BAND_COLUMNS, _BATCH_VALUES // max(1, n_rows))
            ):
                names, end = [self.names[column] for column in columns[band]], done
                for batch in (
                    file.read_row_group(group, names).select(names).to_batches(_CACHED_ROWS)
                ):
                    start, end = end, end + len(batch)
                    if start < end <= len(matrix):
                        matrix[start:end, band] = batch.to_tensor(null_to_nan=True).to_numpy()
                if end != done + n_rows:
                    raise OSError("a row group does not hold the rows that it declares")
            done += n_rows
        if done != len(matrix):
            raise OSError(f"it declares {len(matrix):,} rows, but holds {done:,}")
        return matrix

    def _matrix(self, batch: Any, columns: Sequence[int], start: int) -> Array:
        if self._floats.keys() >= set(columns):
            chosen = batch.select([self.names[column] for column in columns])
            matrix = chosen.to_tensor(null_to_nan=True).to_numpy()
            if np.isfinite(np.einsum("ij->", matrix)):
                return matrix
        blocks = [self._block(batch[self.names[column]], column, start) for column in columns]
        return blocks[0] if len(blocks) == 1 else np.hstack(blocks)

    def _block(self, values: Any, column: int, start: int) -> Array:
        width, name = self._list_widths.get(column, 1), self.names[column]
        if column in self._list_widths:
            lengths = pc.list_value_length(values).fill_null(0).to_numpy()
            if (lengths != width).any():
                row = (lengths != width).argmax()
                raise ValueError(
                    f"{self.path}, row {start + row}, column {name!r}: the list has "
                    f"{lengths[row]} values, but others have {width}"
                )
            values = values.flatten()
        if not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
            try:
                values = values.cast(pa.float64())
            except pa.ArrowException as error:
                raise ValueError(
                    f"{self.path}, column {name!r} does not hold numbers ({error}); "
                    "leave it out with `ignore`"
                ) from None
        block = values.to_numpy(zero_copy_only=False).reshape(-1, width)
        if not np.isfinite(block).all():
            row = start + np.isfinite(block).all(axis=1).argmin()
            raise ValueError(
                f"{self.path}, row {row}, column {name!r}: the value is missing or infinite; "
                "mend it, or leave the column out with `ignore`"
            )
        return block
