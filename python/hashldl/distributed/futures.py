"""Values that stay on Dask's workers, one for each part of the rows."""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import cycle
from typing import Any, Self

import dask
import numpy as np

from distributed import get_client
from hashldl._base.matrices import is_sparse
from hashldl._base.threads import one_blas_thread
from hashldl._base.types import Array
from hashldl._base.validation import RowError
from hashldl._rows.sparse import stacked

_FAN_IN = 16
_LARGE_ARGUMENTS = {"distributed.admin.large-graph-warning-threshold": "1GB"}


class Call:
    """A function with the arguments that all parts share. Dask does not look inside it."""

    def __init__(self, function: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self._function = function
        self._arguments = [_OWN if isinstance(each, PartFutures) else each for each in arguments]

    def __call__(self, first_row: int, *own: Any) -> Any:
        parts = iter(own)
        arguments = [next(parts) if each is _OWN else each for each in self._arguments]
        try:
            with one_blas_thread():
                return self._function(*arguments, n_threads=1)
        except RowError as error:
            raise error.after(first_row) from None


_OWN = ...  # Marks where a part's own value goes. It survives pickling as the same object.


def _first(value: Any, *beside: Any) -> Any:
    """Return `value`, on the worker that has the rest."""
    return value


def _run(function: Callable[[Any], Any], item: Any) -> Any:
    with one_blas_thread():
        return function(item)


def _homes() -> list[dict[str, Any]]:
    """Return, for each of the cluster's threads, the options that make a task prefer its worker."""
    workers = sorted(get_client().nthreads().items())
    names = [name for name, count in workers for _ in range(count)]
    return [{"workers": [name], "allow_other_workers": True} for name in names] or [{}]


def run_on_workers(function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Call `function` on each item. The calls are few and long, so they are dealt out evenly."""
    client = get_client()
    with dask.config.set(_LARGE_ARGUMENTS):
        shared = client.submit(_first, function, pure=False)
    tasks = zip(items, cycle(_homes()))
    return client.gather([client.submit(_run, shared, x, pure=False, **home) for x, home in tasks])


class PartFutures:
    """A future for each part. Dask computes a part again if its worker dies."""

    def __init__(self, futures: Sequence[Any], starts: Array) -> None:
        self.futures, self._starts = futures, starts

    @classmethod
    def of(cls, array: Any) -> Self:
        """Start loading an array from `as_row_chunks` onto the workers."""
        return cls.loading(array.to_delayed().ravel().tolist(), array.chunks[0])

    @classmethod
    def loading(cls, blocks: Sequence[Any], lengths: Sequence[int]) -> Self:
        client, starts = get_client(), np.cumsum([0, *lengths])
        # Loading can be so quick that one worker would take it all, and with it every later pass.
        # Equal cuts get equal homes, so a part's labels lie beside its features.
        threads = _homes()
        middles = (starts[:-1] + starts[1:]) / 2 / max(1, starts[-1])
        shares = np.split(
            np.arange(len(blocks)), np.searchsorted(middles * len(threads), range(1, len(threads)))
        )
        futures = []
        for home, share in zip(threads, shares, strict=True):
            if len(share):
                futures += client.compute([blocks[i] for i in share.tolist()], **home)
        return cls(futures, starts)

    @property
    def first_rows(self) -> Self:
        return type(self)(self._starts[:-1].tolist(), self._starts)

    @property
    def n_rows(self) -> int:
        return int(self._starts[-1])

    def cut_alike(self, values: Array) -> Self:
        """Send each part its own rows of `values`."""
        with dask.config.set(_LARGE_ARGUMENTS):
            return self._map(_first, np.split(values, self._starts[1:-1]), self.futures)

    def holding(self, rows: Array) -> tuple[Self, Self]:
        """Return the parts that hold these ascending rows, and the numbers of the rows in each.

        Both are counted as if those rows were all that there are.
        """
        shares = np.split(rows, np.searchsorted(rows, self._starts[1:-1]))
        wanted = [i for i, share in enumerate(shares) if len(share)] or [0]
        starts = np.cumsum([0, *(len(shares[i]) for i in wanted)])
        own_rows = [shares[i] - self._starts[i] for i in wanted]
        return type(self)([self.futures[i] for i in wanted], starts), type(self)(own_rows, starts)

    def _map(self, function: Callable[..., Any], *columns: Sequence[Any]) -> Self:
        return type(self)(get_client().map(function, *columns, pure=False), self._starts)

    def apply(self, function: Callable[..., Any], arguments: Sequence[Any]) -> Self:
        """Call ``function(part, *arguments, n_threads=1)``. PartFutures among them go by part."""
        arguments = [self, *arguments]
        # Scattered data would be lost with its worker; an argument to a task is not.
        with dask.config.set(_LARGE_ARGUMENTS):
            call = get_client().submit(_first, Call(function, arguments), pure=False)
        own = [each.futures for each in arguments if isinstance(each, PartFutures)]
        return self._map(operator.call, [call] * len(self.futures), self.first_rows.futures, *own)

    def item(self, index: int) -> Self:
        return self._map(operator.getitem, self.futures, [index] * len(self.futures))

    def combined(self, combine: Callable[[Any, Any], Any]) -> Any:
        # A fixed tree gives the same rounding on any cluster.
        futures, client = self.futures, get_client()
        while len(futures) > 1:
            groups = [futures[i : i + _FAN_IN] for i in range(0, len(futures), _FAN_IN)]
            futures = [client.submit(reduce, combine, group, pure=False) for group in groups]
        return futures[0].result()

    def fetched(self) -> list[Any]:
        return get_client().gather(self.futures)

    def joined(self) -> Any:
        parts = self.fetched()
        return stacked(parts) if is_sparse(parts[0]) else np.concatenate(parts)

    def fetch_rows(self, rows: Array) -> Array:
        order = np.argsort(rows)
        parts, own_rows = self.holding(rows[order])
        found = self._map(operator.getitem, parts.futures, own_rows.futures)
        return found.joined()[np.argsort(order)]
