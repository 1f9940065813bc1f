"""Files of named arrays."""

import mmap
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hashldl._base.limits import MAX_FEATURES, check_count, check_memory
from hashldl._base.listing import listing
from hashldl._base.matrices import is_sparse
from hashldl._base.types import Array
from hashldl.datasets._table import Selection

NUMBERS, SPARSE, TEXT = "numbers", "sparse", "text"


class Variable(NamedTuple):
    shape: tuple[int, ...]
    kind: str  # One of the above, or the format's word for something that cannot be used.


def kind_of(dtype: Any) -> str:
    return NUMBERS if dtype.kind in "fiub" else TEXT if dtype.kind in "US" else dtype.name


def checked_sparse(matrix: Any) -> Any:
    """Return a file's sparse matrix as CSR. SciPy would follow a bad index out of bounds."""
    check_memory(8 * max(matrix.shape), "the matrix's index")
    if hasattr(matrix, "check_format"):
        if (np.diff(matrix.indptr) < 0).any():
            raise ValueError("the sparse matrix's offsets do not ascend")
        matrix.check_format(full_check=True)
    return matrix.tocsr()


def release_pages(array: Any) -> None:
    """Give a mapped array's pages back to the system, which still caches them."""
    while isinstance(array, np.ndarray):
        array = array.base
    if isinstance(array, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)


@contextmanager
def faults_of(path: Path) -> Iterator[None]:
    """The libraries raise a dozen kinds of exception for a damaged file, and name no file."""
    try:
        yield
    except MemoryError, ImportError, PermissionError:
        raise
    except Exception as error:
        raise ValueError(f"{path} cannot be read: {error or 'it is damaged'}") from error


class Variables(ABC):
    """A NumPy, MATLAB, HDF5 or vecs file. Shapes are known before any array is read."""

    path: Path
    variables: dict[str, Variable]
    metric: str | None = None  # The distance that the file says its vectors are meant for.

    @abstractmethod
    def _read(self, name: str) -> Any:
        """Return an array, mapped where the format allows, or a sparse matrix."""

    def _slices(self, name: str, slices: Iterator[slice]) -> Iterator[Any]:
        matrix = self._read(name)
        for rows in slices:
            yield matrix[rows]
            release_pages(matrix)

    def read(self, name: str) -> Any:
        with faults_of(self.path):
            return self._read(name)

    def batches(self, name: str, n_rows: int) -> Iterator[Any]:
        starts = range(0, self.variables[name].shape[0], n_rows)
        with faults_of(self.path):
            yield from self._slices(name, (slice(start, start + n_rows) for start in starts))

    def descriptions(self) -> list[str]:
        return [
            f"{name} ({' x '.join(map(str, shape)) or 1} {kind})"
            for name, (shape, kind) in self.variables.items()
        ]

    def contents(self) -> str:
        return listing(self.descriptions())

    def choose(
        self,
        selection: Selection,
        usual: Sequence[str],
        option: str,
        *,
        kinds: Sequence[str] = (NUMBERS, SPARSE),
        may_be_alone: bool = True,
    ) -> str:
        """Return the variable that the user named, or has a usual name, or is the only one."""
        usable = [name for name, variable in self.variables.items() if variable.kind in kinds]
        if selection is not None:
            name = selection if isinstance(selection, str) else ",".join(selection)
            if name in usable:
                return name
            raise ValueError(
                f"`{option}` {name!r} is not a usable variable of {self.path}, "
                f"which holds: {self.contents()}"
            )
        for candidate in usual:
            if found := [name for name in usable if name.lower() == candidate]:
                return candidate if candidate in found else found[0]
        if may_be_alone and len(usable) == 1:
            return usable[0]
        raise ValueError(
            f"{self.path} has no matrix called {usual[0]!r}; name one with `{option}`. "
            f"It holds: {self.contents()}"
        )

    def choose_features(self, selection: Selection, ignore: Selection, usual: Sequence[str]) -> str:
        if ignore:
            raise ValueError(f"`ignore` is for tables, and {self.path} has no named columns")
        name = self.choose(selection, usual, "features")
        shape = self.variables[name].shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(
                f"{self.path}: {name} must be a matrix with a row for each item, not of shape "
                f"{shape}"
            )
        check_count(shape[1], MAX_FEATURES, "features", self.path)
        return name

    def texts(self, name: str | None, usual: str | None, count: int, option: str) -> Array | None:
        """Return a variable of `count` ids or names as text. An absent usual one gives None."""
        if name is None:
            variable = self.variables.get(usual or "")
            if variable is None or variable.kind not in (NUMBERS, TEXT):
                return None
            if count not in variable.shape:
                return None
        name = self.choose(name or usual, [], option, kinds=(NUMBERS, TEXT))
        values = self.read(name)
        if values.size != count:
            raise ValueError(f"{self.path}: {name} has {values.size:,} values, not {count:,}")
        return as_text(values)


def as_text(values: Any) -> Array:
    values = (values.toarray() if is_sparse(values) else np.asarray(values)).reshape(-1)
    if values.dtype.kind == "f" and (np.abs(values) <= np.float64(2**53)).all():
        whole = values.astype(np.int64)
        values = whole if (whole == values).all() else values
    if values.dtype.kind == "S":
        return np.strings.decode(values, "utf-8")
    return values.astype(str)
