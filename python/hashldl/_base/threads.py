"""How many threads to use, and keeping BLAS out of their way."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from hashldl._base.validation import check_integer

Item = TypeVar("Item")
Result = TypeVar("Result")
_FEW_ROWS = 8


@cache
def _cpu_quota() -> int:
    import joblib

    # Process pools such as joblib's and Dask's share out the cores through this variable.
    shared_out = os.environ.get("OMP_NUM_THREADS", "")
    cores: int = joblib.cpu_count()
    return min(cores, int(shared_out) or cores) if shared_out.isdecimal() else cores


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 are all the cores that the process may use, -2 all but one."""
    if n_jobs is not None and check_integer("n_jobs", n_jobs, -1024, 1024) >= 0:
        if n_jobs == 0:
            raise ValueError("n_jobs cannot be 0; leave it out to use all cores")
        return int(n_jobs)
    cores = _cpu_quota()
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    return cores if n_jobs is None else max(1, cores + 1 + int(n_jobs))


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  # SciPy's own BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


# BLAS's thread count belongs to the whole process. The last limit to end restores the user's.
_limit_lock = threading.RLock()
_n_limits = 0
_users_counts: list[int] = []


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS, whose idle threads would otherwise spin on the cores that our passes need."""
    global _n_limits
    with _limit_lock:
        if _n_limits == 0:
            _users_counts[:] = [library.get_num_threads() for library in _blas_libraries()]
            for library in _blas_libraries():
                library.set_num_threads(1)
        _n_limits += 1
    try:
        yield
    finally:
        with _limit_lock:
            _n_limits -= 1
            if _n_limits == 0:
                for library, count in zip(_blas_libraries(), _users_counts, strict=True):
                    library.set_num_threads(count)


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Yield `function(item)` in order, with one BLAS thread each and few results in flight."""
    items = list(items)
    with one_blas_thread():
        if n_threads == 1 or len(items) <= 1:
            yield from map(function, items)
            return
        from concurrent.futures import Future, ThreadPoolExecutor

        with ThreadPoolExecutor(n_threads) as pool:
            pending: deque[Future[Result]] = deque()
            for item in items:
                pending.append(pool.submit(function, item))
                if len(pending) > n_threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def for_each(function: Callable[[slice], None], chunks: list[slice], n_threads: int) -> None:
    """Call `function` on each chunk of rows, as `parallel_map` would."""
    # Limiting BLAS takes longer than the work on a few rows.
    is_brief = not chunks or chunks[-1].stop <= _FEW_ROWS
    for _ in map(function, chunks) if is_brief else parallel_map(function, chunks, n_threads):
        pass
