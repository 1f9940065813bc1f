"""Choosing the reader for a file. Each reader's library is imported only when it is used."""

from collections import deque
from dataclasses import replace
from pathlib import Path
from typing import Any

from hashldl._base.types import PathLike
from hashldl.datasets._numpy_files import Npy, Npz
from hashldl.datasets._table import Table, TotalsError, Wanted
from hashldl.datasets._text_layout import TextFormat
from hashldl.datasets._variables import Variables
from hashldl.datasets._vecs import VALUE_TYPES, Vecs

_TEXT_SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
SUFFIXES = (
    *(".mat", ".npz", ".npy", *_TEXT_SUFFIXES, ".parquet", ".pq", ".hdf5", ".h5", *VALUE_TYPES),
    *(*_JSON_SUFFIXES, *_WORKBOOK_SUFFIXES, ".fps"),
)


def _is_matlab_73(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(128)[124:] in (b"\0\2IM", b"\2\0MI")


def open_file(name: PathLike, text: TextFormat | None) -> Table | Variables:
    path = Path(name)
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if not path.is_file() and not path.is_dir():
        raise ValueError(f"{path} is not a regular file")
    suffix, text = ".parquet" if path.is_dir() else path.suffix.lower(), text or TextFormat()
    unpacked = Path(path.stem).suffix.lower() if suffix == ".gz" else suffix
    if unpacked in _TEXT_SUFFIXES:
        from hashldl.datasets._delimited import Delimited

        return Delimited(path, text)
    if unpacked in _JSON_SUFFIXES:
        from hashldl.datasets._json_lines import JsonLines

        return JsonLines(path, text)
    if unpacked == ".fps":
        from hashldl.datasets._fps import Fps

        return Fps(path, text)
    if suffix in _WORKBOOK_SUFFIXES:
        from hashldl.datasets._workbook import Workbook

        return Workbook(path, text)
    if suffix in (".parquet", ".pq"):
        from hashldl.datasets._parquet import Parquet

        return Parquet(path)
    if suffix in (".hdf5", ".h5") or (suffix == ".mat" and _is_matlab_73(path)):
        from hashldl.datasets._hdf5 import Hdf5

        return Hdf5(path)
    if suffix == ".mat":
        from hashldl.datasets._matlab import Matlab

        return Matlab(path)
    if suffix in VALUE_TYPES:
        return Vecs(path)
    if suffix in (".npy", ".npz"):
        return Npy(path) if suffix == ".npy" else Npz(path)
    if suffix in (".ods", ".xlsb"):
        raise ValueError(f"{path} cannot be read; save it as .xlsx, or the sheet as CSV UTF-8")
    raise ValueError(f"{path} has none of the known extensions: {', '.join(SUFFIXES)}")


def _shows_totals(name: PathLike, text: TextFormat) -> bool:
    file = open_file(name, replace(text, totals_row=None))
    if isinstance(file, Table) and "number" in file.kinds:
        numbers = [column for column, kind in enumerate(file.kinds) if kind == "number"]
        texts = [column for column, kind in enumerate(file.kinds) if kind == "text"]
        try:
            deque(file.pieces(Wanted([numbers], texts)), maxlen=0)
        except ValueError as error:
            return isinstance(error, TotalsError)
    return False


def open_both(
    first: PathLike, second: PathLike, text: TextFormat | None
) -> tuple[Table | Variables, Table | Variables]:
    """Open two files. If only one shows a row of totals, the other keeps its last row."""
    own = other = text
    if text and text.totals_row:
        shown = _shows_totals(first, text), _shows_totals(second, text)
        if any(shown):
            own, other = (replace(text, totals_row=each) for each in shown)
    return open_file(first, own), open_file(second, other)


def describe(path: PathLike, text: TextFormat | None) -> dict[str, Any]:
    """List a file's variables, or its columns by kind, without reading its rows."""
    file = open_file(path, text)
    if isinstance(file, Variables):
        return {"variables": file.descriptions()}
    columns = list(zip(file.names, file.kinds, strict=True))
    return {"rows": file.n_rows} | {
        f"{kind}_columns": [name for name, its_kind in columns if its_kind == kind]
        for kind in ("number", "vector", "text", "bytes", "other", "empty")
    }
