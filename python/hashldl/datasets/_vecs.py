"""The TEXMEX formats: each record is a little-endian int32 dimension, then that many values."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hashldl._base.limits import MAX_FEATURES
from hashldl._base.matrices import row_slices
from hashldl.datasets._variables import NUMBERS, Variable, Variables, faults_of, release_pages

VALUE_TYPES = {".fvecs": "<f4", ".ivecs": "<i4", ".bvecs": "u1"}


class Vecs(Variables):
    def __init__(self, path: Path) -> None:
        self.path, size = path, path.stat().st_size
        dtype = np.dtype(VALUE_TYPES[path.suffix.lower()])
        with path.open("rb") as file:
            self._width = int.from_bytes(file.read(4), "little", signed=True)
        if size >= 4 and not 1 <= self._width <= MAX_FEATURES:
            raise ValueError(
                f"{path}: record 0 has dimension {self._width:,}, which is not from 1 to the "
                f"limit of {MAX_FEATURES:,}"
            )
        record_bytes = 4 + abs(self._width) * dtype.itemsize
        n_records, left_over = divmod(size, record_bytes)
        if n_records == 0:
            raise ValueError(f"{path} is cut short in record 0")
        data = np.memmap(path, np.uint8, "r")
        records = data[: size - left_over].reshape(n_records, record_bytes)
        self._dimensions = records[:, :4].view("<i4")[:, 0]
        self._values = records[:, 4:].view(dtype)
        self.variables = {"vectors": Variable(self._values.shape, NUMBERS)}
        if left_over:
            with faults_of(path):
                self._read("vectors")  # A change of dimension is the likelier cause.
                if left_over >= 4:
                    self._check(data[-left_over:][:4].view("<i4"), n_records)
            raise ValueError(f"{path} is cut short in record {n_records}")

    def _check(self, dimensions: Any, start: int) -> None:
        if (wrong := dimensions != self._width).any():
            raise ValueError(
                f"record {start + wrong.argmax()} has dimension {dimensions[wrong.argmax()]}, "
                f"but the first has {self._width}"
            )

    def _read(self, name: str) -> Any:
        for _ in self._slices(name, iter(row_slices(*self._values.shape))):
            pass
        return self._values

    def _slices(self, name: str, slices: Iterator[slice]) -> Iterator[Any]:
        for rows in slices:
            self._check(self._dimensions[rows], rows.start)
            yield self._values[rows]
            release_pages(self._values)
