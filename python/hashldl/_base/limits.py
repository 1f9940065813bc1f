"""The stated limits. Each is checked before the memory that it guards is asked for."""

import math
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

MAX_FEATURES = 1 << 24
MAX_LABELS = 1 << 14
MAX_TABLE_COLUMNS = 1 << 17
MAX_SHEET_CELLS = 1 << 27
MAX_LINE_CHARACTERS = 1 << 24
MAX_RESULT_VALUES = 1 << 33
MAX_ARRAY_BYTES = 1 << 38
# Deflate, which .npz, MATLAB and HDF5 files use, shrinks data at most 1,032 times.
MAX_COMPRESSION = 1100
# Up to this width a Gram matrix is cheap, and so is a dense chunk of sparse rows.
MAX_NARROW_FEATURES = 1024
_SMALL_BYTES = 1 << 24


def check_count(count: int, limit: int, what: str, owner: object) -> None:
    if count > limit:
        raise ValueError(f"{owner} has {count:,} {what}, but the limit is {limit:,}")


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control groups, and of those above them."""
    for line in _text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        # Version 2 names no controller. In a container, only the topmost folder may be there.
        if not controllers or controller in controllers.split(","):
            for folder in (own := Path(group.lstrip("/")), *own.parents):
                yield root / "sys/fs/cgroup" / controllers / folder


def container_memory(root: Path = Path("/")) -> int:
    """Return the least limit that the control groups set."""
    names = "memory.max", "memory.limit_in_bytes"
    folders = _control_groups(root, "memory")
    limits = (_text_of(folder / name).strip() for folder in folders for name in names)
    return min([MAX_ARRAY_BYTES, *(int(limit) for limit in limits if limit.isdecimal())])


def container_cores(root: Path = Path("/")) -> int:
    """Return the machine's cores, or as many as the control groups give this process time for."""
    names, limits = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"), [os.cpu_count() or 1]
    for folder in _control_groups(root, "cpu"):
        match " ".join(_text_of(folder / name) for name in names).split():
            case [quota, period] if quota.isdecimal():
                limits.append(math.ceil(int(quota) / int(period)))
    return min(limits)


def _text_of(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


@cache
def _machine_memory() -> int:
    if sys.platform == "win32":  # Windows does not overcommit, so it refuses by itself.
        return MAX_ARRAY_BYTES
    return min(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), container_memory())


def check_memory(n_bytes: int, what: str) -> None:
    """Refuse an array that the system might promise, and then kill the process for filling."""
    limit = min(MAX_ARRAY_BYTES, _machine_memory())
    if n_bytes > limit:
        raise ValueError(
            f"{what} would take {n_bytes / 2**30:,.1f} GiB, but the limit for one array on this "
            f"machine is {limit / 2**30:,.1f} GiB"
        )


def max_hits() -> int:
    """Return how many results of a radius search fit in memory, while found and then returned."""
    return _machine_memory() // 48


def check_result_size(n_rows: int, width: int, item_bytes: int) -> None:
    """Refuse a result of `n_rows` x `width` values that is past the limit, or cannot be held."""
    if n_rows * width * item_bytes > _SMALL_BYTES:
        what = f"a result of {n_rows:,} x {width:,}"
        check_count(n_rows * width, MAX_RESULT_VALUES, "values", what)
        check_memory(n_rows * width * item_bytes, what)


def check_declared_size(shape: Sequence[int], item_bytes: int, file_bytes: int, what: str) -> None:
    """Refuse an array whose header promises more than its file could hold."""
    n_bytes = math.prod(map(int, shape)) * item_bytes
    if min(shape, default=0) < 0 or n_bytes > max(_SMALL_BYTES, MAX_COMPRESSION * file_bytes):
        raise ValueError(
            f"{what} declares the shape {tuple(shape)}, which {file_bytes:,} bytes cannot hold"
        )
