"""How many threads to use, and keeping BLAS out of their way."""

import contextvars
import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from hashldl import _core
from hashldl._base.limits import container_cores
from hashldl._base.validation import check_integer

_FEW_ROWS = 8
_WAKE_SECONDS = 0.1  # On Windows, Ctrl-C does not end a wait.


@cache
def _cpu_quota() -> int:
    # Process pools such as joblib's and Dask's share out the cores through this variable.
    shared_out = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = container_cores()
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
def _blas_libraries(by_thread: bool) -> list[Any]:
    """Return the libraries whose thread count belongs to each thread, or to the whole process."""
    import scipy.linalg  # noqa: F401  # SciPy's own BLAS must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    def is_by_thread(library: Any) -> bool:
        layer = getattr(library, "threading_layer", None)
        return library.internal_api == "mkl" or (library.internal_api, layer) == (
            "openblas",
            "openmp",
        )

    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if is_by_thread(library) == by_thread]


def _set_threads(library: Any, count: int) -> None:
    # For OpenBLAS, the public method obeys only the first thread that calls it, from then on.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _limit(libraries: list[Any], counts: list[tuple[Any, int]]) -> None:
    for library in libraries:
        if (count := library.get_num_threads()) != 1:
            counts.append((library, count))
            _set_threads(library, 1)


def _restore(counts: list[tuple[Any, int]]) -> None:
    for library, count in counts:
        if library.get_num_threads() == 1:  # Otherwise the user has set it since.
            _set_threads(library, count)
    counts.clear()


# The limits in force, each with its thread. The last to end restores the process's counts.
_limits: dict[object, int] = {}
_users_counts: list[tuple[Any, int]] = []
_limit_lock = threading.RLock()


def _end_limits(is_ended: Callable[[object, int], bool]) -> None:
    with _limit_lock:
        for limit in [limit for limit, thread in _limits.copy().items() if is_ended(limit, thread)]:
            _limits.pop(limit, None)
        if not _limits:
            _restore(_users_counts)
            _core.set_blas_busy(False)


def _after_fork() -> None:
    global _limit_lock
    _limit_lock = threading.RLock()
    _end_limits(lambda _, thread: thread != threading.get_ident())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS, whose idle threads would otherwise spin on the cores that our passes need."""
    own, shared = _blas_libraries(by_thread=True), _blas_libraries(by_thread=False)
    this, own_counts = object(), list[tuple[Any, int]]()
    try:
        with _limit_lock:
            _limits[this] = threading.get_ident()
            if len(_limits) == 1:
                _core.set_blas_busy(True)
                _limit(shared, _users_counts)
        _limit(own, own_counts)
        yield
    finally:
        _restore(own_counts)
        _end_limits(lambda limit, _: limit is this)


def _fulfil[Result](future: Future[Result], function: Callable[[], Result]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


def _result[Result](future: Future[Result]) -> Result:
    while not future.done():
        wait([future], _WAKE_SECONDS)
    return future.result()


def interruptible[Result](function: Callable[[], Result]) -> Result:
    """Call `function` so that Ctrl-C is heard at once, even within a long call to LAPACK.

    It runs in a thread of its own, which is then left to stop at its next line of Python. So it
    must change nothing that the caller can see.
    """
    if threading.current_thread() is not threading.main_thread():
        return function()
    future: Future[Result] = Future()

    def run() -> None:
        with suppress(KeyboardInterrupt):
            _fulfil(future, function)
        _end_limits(lambda _, thread: thread == threading.get_ident())

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True)
    try:
        thread.start()
        return _result(future)
    finally:
        if not future.cancel() and not future.done():
            stop = ctypes.py_object(KeyboardInterrupt)
            ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), stop)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], n_threads: int
) -> Iterator[Result]:
    """Yield `function(item)` in order, with one BLAS thread each and few results in flight."""
    items = list(items)
    with one_blas_thread():
        if n_threads == 1 or len(items) <= 1:
            yield from map(function, items)
            return
        # ThreadPoolExecutor takes no work once the main thread has ended, and delays Ctrl-C.
        tasks: SimpleQueue[Any] = SimpleQueue()

        def work() -> None:
            with one_blas_thread():
                for task in iter(tasks.get, None):
                    _fulfil(*task)

        threads = [threading.Thread(target=work, daemon=True) for _ in items[:n_threads]]
        pending: deque[Future[Result]] = deque()
        try:
            for thread in threads:
                thread.start()
            for item in items:
                pending.append(Future())
                tasks.put((pending[-1], partial(function, item)))
                if len(pending) > n_threads:
                    yield _result(pending.popleft())
            while pending:
                yield _result(pending.popleft())
        finally:
            for future in pending:
                future.cancel()
            for _ in threads:
                tasks.put(None)
        for thread in threads:
            thread.join()


def for_each(function: Callable[[slice], None], chunks: list[slice], n_threads: int) -> None:
    """Call `function` on each chunk of rows, as `parallel_map` would."""
    # Limiting BLAS takes longer than the work on a few rows.
    is_brief = not chunks or chunks[-1].stop <= _FEW_ROWS
    for _ in map(function, chunks) if is_brief else parallel_map(function, chunks, n_threads):
        pass
