"""Opening a saved index, and files of rows that must match it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hashldl
from hashldl.cli.console import progress
from hashldl.cli.options import FileOptions

if TYPE_CHECKING:
    from hashldl.datasets import Vectors


def holds_codes(index: Any) -> bool:
    return isinstance(index, hashldl.HammingIndex)


def columns_of(index: Any) -> list[str] | None:
    """Return the columns that an index was made from. One of them may hold a whole vector."""
    return getattr(index, "feature_names", None) or index.annotations.get("columns")


def open_index(path: Path, mmap: bool = True) -> Any:
    # Mapped, the index need not fit in memory; verified, a damaged one gives no wrong answers.
    index = hashldl.load(path, mmap=mmap, verify=True)
    if not hasattr(index, "radius_search"):
        raise ValueError(
            f"{path} holds a {type(index).__name__}, not an index from 'hashldl index'"
        )
    return index


@contextmanager
def changing(path: Path) -> Iterator[Any]:
    """Yield an index, and save it if the block succeeds. Other commands' changes wait."""
    from hashldl._saving.atomic import check_writable
    from hashldl._saving.locking import turn_at

    check_writable(path)
    with turn_at(path):
        index = open_index(path, mmap=sys.platform != "win32")  # Windows keeps a mapped file.
        yield index
        with progress("Saving"):
            index.save(path)


def open_rows_for(
    index: Any, path: str, codes: str | None, file_options: FileOptions, *, queries: bool
) -> "Vectors":
    """Open a file whose columns, or codes, are read as the index's own were."""
    of_codes: dict[str, Any] = {}
    if holds_codes(index):
        of_codes = {
            "codes": codes,
            "usual_codes": index.annotations.get("codes"),
            "n_bits": index.n_bits,
            "metric": index.metric,
        }
    elif codes:
        raise ValueError("--codes needs an index of codes, but this one holds vectors")
    return file_options.open(
        path,
        names=columns_of(index),
        n_features=getattr(index, "n_features", None),
        usual_id=index.annotations.get("id_column"),
        queries=queries,
        **of_codes,
    )
