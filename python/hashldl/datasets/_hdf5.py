"""HDF5 files: the ann-benchmarks layout, MATLAB v7.3, and any other with plain datasets."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hashldl._base.extras import import_extra
from hashldl._base.limits import MAX_LINE_CHARACTERS, check_declared_size, check_memory
from hashldl._base.matrices import row_slices
from hashldl.datasets._variables import (
    SPARSE,
    TEXT,
    Variable,
    Variables,
    checked_sparse,
    faults_of,
    kind_of,
)

# The names of ann-benchmarks and VIBE. "normalized" is 1 less the product of unit vectors.
_METRICS = {"l2": "euclidean", "angular": "cosine", "normalized": "cosine"}
_METRICS |= dict.fromkeys(("ip", "dot", "mips"), "inner_product")


def _attribute(node: Any, name: str) -> str:
    value = node.attrs.get(name, "")
    return value.decode() if isinstance(value, bytes) else str(value)


def _decoded(units: Any) -> str:
    return units.astype("<u2").tobytes().decode("utf-16-le")


def _cell_text(cell: Any, name: str) -> str:
    if "MATLAB_empty" in cell.attrs:
        return ""
    is_text = _attribute(cell, "MATLAB_class") == "char" and cell.shape[1:] == (1,)
    if not is_text or cell.external or cell.is_virtual or cell.size > MAX_LINE_CHARACTERS:
        raise ValueError(f"{name} is a cell array of something other than names")
    return _decoded(cell[()])


class Hdf5(Variables):
    def __init__(self, path: Path) -> None:
        h5py = import_extra("h5py", "hdf5")
        self.path, self._h5py, self.variables = path, h5py, {}
        with faults_of(path), h5py.File(path, "r") as file:
            file.visititems(self._list)  # It follows no link into another file.
            metric = (_attribute(file, "distance") or _attribute(file, "metric")).lower()
            self.metric = _METRICS.get(metric, metric) or None

    def _list(self, name: str, node: Any) -> None:
        if name.startswith("#") or "MATLAB_sparse" in node.parent.attrs:
            return
        matlab_class = _attribute(node, "MATLAB_class")
        if isinstance(node, self._h5py.Dataset):
            shape = (0, 0) if "MATLAB_empty" in node.attrs else node.shape or ()
            kind = TEXT if self._h5py.check_string_dtype(node.dtype) else kind_of(node.dtype)
            if matlab_class in ("char", "cell") or "MATLAB_object_decode" in node.attrs:
                kind = TEXT if matlab_class in ("char", "cell") else matlab_class
            # MATLAB stores columns first, so HDF5 sees the transpose.
            self.variables[name] = Variable(shape[::-1] if matlab_class else shape, kind)
        elif "MATLAB_sparse" in node.attrs:
            shape = int(node.attrs["MATLAB_sparse"]), len(self._part(node, "jc")) - 1
            self.variables[name] = Variable(shape, SPARSE)

    def _part(self, group: Any, name: str) -> Any:
        """Return a dataset whose values all lie in this file."""
        is_here = isinstance(group.get(name, getlink=True), self._h5py.HardLink)
        if not is_here or (dataset := group[name]).external or dataset.is_virtual:
            raise ValueError(f"{name} is missing, or points into another file")
        return dataset

    def _dataset(self, group: Any, name: str) -> Any:
        dataset = self._part(group, name)
        check_declared_size(dataset.shape, dataset.dtype.itemsize, self.path.stat().st_size, name)
        return dataset

    def _values(self, group: Any, name: str) -> Any:
        dataset = self._dataset(group, name)
        check_memory(math.prod(dataset.shape) * dataset.dtype.itemsize, name)
        if self._h5py.check_string_dtype(dataset.dtype):
            return np.array(dataset.asstr("utf-8")[()], str)
        if not dataset.ndim or not dataset.size:
            return np.asarray(dataset[()])
        values = np.empty(dataset.shape, dataset.dtype)
        # In steps of whole chunks, so that Ctrl-C is heard.
        step = row_slices(len(values), values[0].size, 1 << 24)[0].stop
        step += -step % (dataset.chunks or (1,))[0]
        for rows in row_slices(len(values), 1, step):
            dataset.read_direct(values, rows, rows)
        return values

    def _texts(self, file: Any, name: str) -> Any:
        """Read MATLAB's characters, a text to a row, or a cell array of texts."""
        values = self._values(file, name).T
        if _attribute(file[name], "MATLAB_class") == "char":
            return np.strings.rstrip([_decoded(row) for row in values])
        check_memory(1024 * values.size, name)
        return np.array([_cell_text(file[reference], name) for reference in values.flat])

    def _read(self, name: str) -> Any:
        shape, kind = self.variables[name]
        with self._h5py.File(self.path, "r") as file:
            node = file[name]
            if kind == TEXT and "MATLAB_class" in node.attrs:
                return self._texts(file, name)
            if kind != SPARSE:
                values = self._values(file, name)
                return values.T if "MATLAB_class" in node.attrs else values
            from scipy.sparse import csc_matrix

            if "data" not in node:
                return checked_sparse(csc_matrix(shape))
            data, rows, starts = (self._values(node, part) for part in ("data", "ir", "jc"))
            indices = rows.astype(np.int64), starts.astype(np.int64)
            return checked_sparse(csc_matrix((data, *indices), shape))

    def _slices(self, name: str, slices: Iterator[slice]) -> Iterator[Any]:
        if self.variables[name].kind == SPARSE:
            yield from super()._slices(name, slices)
            return
        with self._h5py.File(self.path, "r", rdcc_nbytes=1 << 26) as file:
            dataset = self._dataset(file, name)
            for rows in slices:
                yield dataset[:, rows].T if "MATLAB_class" in dataset.attrs else dataset[rows]
