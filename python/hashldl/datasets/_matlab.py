"""MATLAB files up to v7, through SciPy. Those of v7.3 are HDF5."""

import math
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import scipy.io

from hashldl._base.limits import check_declared_size, check_memory
from hashldl._base.matrices import is_sparse
from hashldl.datasets._variables import (
    NUMBERS,
    SPARSE,
    TEXT,
    Variable,
    Variables,
    checked_sparse,
    faults_of,
)

NUMERIC_CLASSES = {"double", "single", "logical"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_OTHER_KINDS = {"sparse": SPARSE, "char": TEXT, "cell": TEXT}

_VALUE_TYPES = {*range(1, 8), 9, 12, 13, 16, 17, 18}
_MATRIX_TYPE, _COMPRESSED_TYPE = 14, 15
_CELL_CLASS, _CHAR_CLASS, _SPARSE_CLASS, _LAST_NUMERIC_CLASS = 1, 4, 5, 15
_COMPLEX_FLAG = 0x800


def _elements(file: BinaryIO, order: str, start: int, end: int) -> Iterator[tuple[int, int, int]]:
    """Yield the type, start and end of each v5 data element in a span of the file."""
    while start + 8 <= end:
        file.seek(start)
        type, size = struct.unpack(order + "II", file.read(8))
        if type >> 16:  # A small element has its size and its data within the tag.
            type, size = type & 0xFFFF, 0
        if start + 8 + size > end:
            raise ValueError("it is damaged or cut short")
        yield type, start + 8, start + 8 + size
        start += 8 + size + (-size % 8 if type in _VALUE_TYPES else 0)


def _check_matrices(file: BinaryIO, order: str, elements: Iterable[tuple[int, int, int]]) -> None:
    """Check the tags of uncompressed matrices. SciPy trusts them, and crashes on bad ones."""
    for type, start, end in elements:
        if type != _MATRIX_TYPE or start == end:
            continue
        file.seek(start + 8)
        (flags,) = struct.unpack(order + "I", file.read(4))
        parts = list(_elements(file, order, start, end))
        if flags & 0xFF == _CELL_CLASS:
            _check_matrices(file, order, parts)
        elif _CHAR_CLASS <= flags & 0xFF <= _LAST_NUMERIC_CLASS:
            needed = (6 if flags & 0xFF == _SPARSE_CLASS else 4) + bool(flags & _COMPLEX_FLAG)
            if len(parts) < needed or any(part[0] not in _VALUE_TYPES for part in parts):
                raise ValueError("it is damaged")


def _listed(file: BinaryIO) -> list[Any]:
    """List the variables. SciPy's own listing fails on a string, table or other object."""
    try:
        listed = scipy.io.whosmat(file)
    except TypeError:
        parts = scipy.io.matlab.varmats_from_mat(file)
        listed = [_described(name, alone) for name, alone in parts]
    return [variable for variable in listed if variable[0] != "__function_workspace__"]


def _described(name: str, alone: BinaryIO) -> Any:
    try:
        return scipy.io.whosmat(alone)[0]
    except TypeError:
        return name, (), "object"


class Matlab(Variables):
    def __init__(self, path: Path) -> None:
        self.path = path
        with faults_of(path), path.open("rb") as file:
            if scipy.io.matlab.matfile_version(file)[0] == 1:
                order = "<" if file.read(128)[126:] == b"IM" else ">"
                _check_matrices(file, order, _elements(file, order, 128, path.stat().st_size))
                file.seek(0)
            listed = _listed(file)
        self._logical = {name for name, _, kind in listed if kind == "logical"}
        self.variables = {
            name: Variable(
                shape, NUMBERS if kind in NUMERIC_CLASSES else _OTHER_KINDS.get(kind, kind)
            )
            for name, shape, kind in listed
        }

    def _read(self, name: str) -> Any:
        shape, kind = self.variables[name]
        # SciPy lists a sparse logical matrix as logical, so its shape says little of its size.
        stored = (min(shape),) if kind == SPARSE or name in self._logical else shape
        check_declared_size(stored, 1, self.path.stat().st_size, name)
        check_memory(8 * math.prod(stored), name)
        with self.path.open("rb") as file:
            values = scipy.io.loadmat(file, variable_names=[name], spmatrix=True)[name]
        if values.dtype.kind == "c":
            raise ValueError(f"{name} holds complex numbers")
        if is_sparse(values):
            return checked_sparse(values)
        if values.dtype.kind == "O":
            if not all(cell.dtype.kind == "U" and cell.size <= 1 for cell in values.flat):
                raise ValueError(f"{name} is a cell array of something other than names")
            return np.array(["".join(cell) for cell in values.flat])
        return np.strings.rstrip(values) if kind == TEXT else values
