"""Spare rows at the end of an averager's arrays, so that adding a few copies nothing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hashldl import _core
from hashldl._base.types import Array

# Added rows are searched one by one, even equal ones, until the room is full and all are regrouped.
_ROWS_PER_SPARE = 32


def spare_rows(n_rows: int) -> int:
    return n_rows // _ROWS_PER_SPARE


def padded(values: Array, n_rows: int) -> Array:
    longer = np.zeros((n_rows, *values.shape[1:]), values.dtype)
    longer[: len(values)] = values
    return longer


def with_singles(groups: _core.Groups, count: int) -> _core.Groups:
    """Return the groups, followed by `count` rows that are each a group."""
    numbers = np.append(groups.group_of_row, len(groups.sizes) + np.arange(count))
    return _core.Groups(numbers.astype(np.uint64)[:, None])


class Room:
    """Longer copies of some arrays, of which any may be None. Rows in use never change."""

    def __init__(self, arrays: Sequence[Array | None], n_spare: int) -> None:
        distinct = {id(each): each for each in arrays if each is not None}
        longer = {key: padded(each, len(each) + n_spare) for key, each in distinct.items()}
        self.arrays: list[Any] = [longer.get(id(each)) for each in arrays]
        self._n_free = n_spare

    def in_use(self) -> list[Any]:
        return [None if each is None else each[: len(each) - self._n_free] for each in self.arrays]

    def fill(self, rows: Sequence[Any]) -> bool:
        """Append to each array its `rows`, if they are few enough and of its type. Tell if so."""
        pairs = [pair for pair in zip(self.arrays, rows, strict=True) if pair[1] is not None]
        fits = all(old is not None and np.can_cast(new.dtype, old.dtype) for old, new in pairs)
        if not fits or len(rows[0]) > self._n_free:
            return False
        for old, new in pairs:
            old[len(old) - self._n_free :][: len(new)] = new
        self._n_free -= len(rows[0])
        return True
