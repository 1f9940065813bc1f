"""NumPy's .npy and .npz files, and SciPy's sparse .npz. Pickled arrays are never opened."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from hashldl._base.limits import check_declared_size, check_memory
from hashldl.datasets._variables import (
    SPARSE,
    Variable,
    Variables,
    checked_sparse,
    faults_of,
    kind_of,
)


def _header(file: IO[bytes], size: int, name: str) -> tuple[tuple[int, ...], bool, Any]:
    """Return an array's shape, whether it is in Fortran order, and its type."""
    is_first_version = npy.read_magic(file) == (1, 0)
    read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, is_fortran, dtype = read(file)
    needed = math.prod(shape) * max(1, dtype.itemsize)
    if not dtype.hasobject and (min(shape, default=0) < 0 or needed > size - file.tell()):
        raise ValueError(f"{name} declares the shape {shape}, but is cut short at {size:,} bytes")
    return shape, is_fortran, dtype


class Npy(Variables):
    def __init__(self, path: Path) -> None:
        self.path = path
        with faults_of(path), path.open("rb") as file:
            shape, _, dtype = _header(file, path.stat().st_size, "the array")
        self.variables = {"array": Variable(shape, kind_of(dtype))}

    def _read(self, name: str) -> Any:
        return np.load(self.path, mmap_mode="r", allow_pickle=False)


class Npz(Variables):
    def __init__(self, path: Path) -> None:
        self.path, self._headers, self.variables = path, {}, {}
        with faults_of(path), zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if member.filename.endswith(".npy"):
                    name = member.filename.removesuffix(".npy")
                    with archive.open(member) as file:
                        self._headers[name] = _header(file, member.file_size, name)
                    shape, _, dtype = self._headers[name]
                    check_declared_size(shape, dtype.itemsize, path.stat().st_size, name)
                    self.variables[name] = Variable(shape, kind_of(dtype))
            if {"format", "shape", "data"} <= self.variables.keys():
                self.variables = {"matrix": Variable(tuple(self._read("shape").tolist()), SPARSE)}

    def _check_memory(self, name: str) -> None:
        shape, _, dtype = self._headers[name]
        check_memory(math.prod(shape) * dtype.itemsize, name)

    def _read(self, name: str) -> Any:
        if self.variables[name].kind == SPARSE:
            from scipy.sparse import load_npz

            self._check_memory("data")
            return checked_sparse(load_npz(self.path))
        self._check_memory(name)
        with np.load(self.path, allow_pickle=False) as archive:
            return archive[name]

    def _slices(self, name: str, slices: Iterator[slice]) -> Iterator[Any]:
        if self.variables[name].kind == SPARSE or self._headers[name][1]:
            yield from super()._slices(name, slices)
            return
        with zipfile.ZipFile(self.path) as archive, archive.open(f"{name}.npy") as file:
            (_, width), _, dtype = _header(file, archive.getinfo(file.name).file_size, name)
            for rows in slices:
                data = file.read((rows.stop - rows.start) * width * dtype.itemsize)
                yield np.frombuffer(data, dtype).reshape(-1, width)
