"""Taking turns at changing a saved file, so that no process saves over another's change."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    @contextmanager
    def turn_at(path: Path) -> Iterator[None]:
        """An open file cannot be replaced here, so the lock is on one beside it."""
        with open(f"{path.resolve(strict=True)}.lock", "ab") as file:
            while True:
                try:
                    msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                    break
                except PermissionError:
                    time.sleep(0.05)
            yield

else:
    import fcntl

    @contextmanager
    def turn_at(path: Path) -> Iterator[None]:
        """Wait until no other process has its turn. A process that dies gives up its own."""
        while True:
            with path.open("rb+") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                # Whoever had the turn may have put a new file in this one's place.
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    yield
                    return
