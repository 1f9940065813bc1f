"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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
        blank.touch()  # It has the permissions that the user's umask gives a new file.
        with draft.open("rb+") as file:
            if target.exists():
                _copy_owner(target, draft)
            shutil.copymode(target if target.exists() else blank, draft)
            os.fsync(file.fileno())
        draft.replace(target)
    _sync_folder(target.parent)


def _copy_owner(old: Path, new: Path) -> None:
    """Only root may give a file away, but any member of its group may keep the group."""
    if hasattr(os, "chown"):
        status = old.stat()
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)


def _sync_folder(folder: Path) -> None:
    """Make a rename survive a power cut. Windows and some network drives cannot be asked to."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except PermissionError:
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.EBADF):
            raise
    finally:
        os.close(descriptor)
