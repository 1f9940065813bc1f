"""Writing a file so that a failure leaves the old one whole."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hashldl._base.types import PathLike


def check_writable(path: PathLike) -> Path:
    """Return the file that writing to `path` would make or replace."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot write {path}: it is not a regular file")
    if not os.access(target.parent, os.W_OK) or (
        target.exists() and not os.access(target, os.W_OK)
    ):
        raise PermissionError(f"cannot write {path}: it or its folder is read-only")
    return target


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a draft path, which takes the place of `path` if the block succeeds."""
    target = check_writable(path)
    with tempfile.TemporaryDirectory(prefix=".hashldl-", dir=target.parent) as folder:
        draft, blank = Path(folder, "draft" + target.suffix), Path(folder, "blank")
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        blank.touch()  # It has the permissions that the user's umask gives a new file.
        shutil.copymode(target if target.exists() else blank, draft)
        draft.replace(target)
