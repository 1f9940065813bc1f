"""What the benchmarks share: timing side by side, measuring memory, and printing tables."""

import argparse
import ctypes
import sys
import threading
import time
from contextlib import contextmanager

import cpuinfo
import psutil
import threadpoolctl

import hashldl


def print_machine():
    blas = {pool.get("architecture") for pool in threadpoolctl.threadpool_info()} - {None}
    print(
        f"{cpuinfo.get_cpu_info()['brand_raw']}, {psutil.cpu_count()} cores; "
        f"hashldl on {hashldl.simd_level()}; BLAS kernels: {', '.join(sorted(blas))}\n"
    )


def race(*contenders, repeats=3, budget=4.0, pause=0):
    """Return each function's best time and last result. They take turns, so noise hits all alike.

    Rounds stop early once `budget` seconds are spent. A `pause` before each turn lets a peer's
    OpenMP threads stop spinning.
    """
    times, results = [float("inf")] * len(contenders), [None] * len(contenders)
    deadline = time.perf_counter() + budget
    for _ in range(repeats):
        for i, contender in enumerate(contenders):
            results[i] = None
            time.sleep(pause)
            start = time.perf_counter()
            results[i] = contender()
            times[i] = min(times[i], time.perf_counter() - start)
        if time.perf_counter() > deadline:
            break
    return times, results


@contextmanager
def threads(count):
    """Hold BLAS and OpenMP, and so NumPy, scikit-learn and Faiss, to `count` threads."""
    with threadpoolctl.threadpool_limits(count):
        yield


def anonymous_memory():
    """Resident bytes that no file backs."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def settle_heap():
    """Otherwise the next call would reuse freed memory unseen, or pay for tidying it."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)


def peak_memory(function):
    """Return the most anonymous memory that `function` adds, sampled every ms, and its result."""
    settle_heap()
    before = peak = anonymous_memory()
    done = threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, anonymous_memory())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        result = function()
        peak = max(peak, anonymous_memory())
    finally:
        done.set()
        watcher.join()
    return peak - before, result


def ratio(value, target):
    """Format a speed ratio, and say so if it misses its target."""
    return f"{value:.1f}x" + ("" if value >= target else f" (MISSES {target:g}x)")


def verdict(met):
    return "met" if met else "MISSED"


def print_table(title, header, rows):
    """Print a Markdown table, a row at a time as `rows` yields them."""
    print(f"{title}\n\n| {' | '.join(map(str, header))} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()


def main(description, *sections):
    """Run the functions named on the command line, or all of them."""
    by_name = {section.__name__: section for section in sections}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of: {', '.join(by_name)}")
    names = parser.parse_args().sections or list(by_name)
    if unknown := set(names) - set(by_name):
        parser.error(f"no such section: {', '.join(unknown)}")
    print_machine()
    for name in names:
        by_name[name]()
