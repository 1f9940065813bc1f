import os
import platform
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hashldl
from hashldl import DBCLDL, HammingIndex, _core, codes
from processes import run_python
from samples import labelled_rows, random_bits


def test_searches_stay_exact_while_another_thread_adds_and_removes():
    packed = codes.pack(random_bits(60_000, 128))
    index, done = HammingIndex(128), threading.Event()
    index.add(packed[:100], np.arange(100) * 7)

    def search(seed):
        queries, rounds = codes.pack(random_bits(5, 128, seed)), 0
        while not (done.is_set() and rounds):
            allow = np.arange(0, 420_000, 21) if seed % 2 else None
            distances, ids = index.search(queries, 10, allow)
            assert_array_equal(
                distances, np.bitwise_count(packed[ids // 7] ^ queries[:, None]).sum(2)
            )
            rounds += 1

    with ThreadPoolExecutor(4) as pool:
        searches = [pool.submit(search, seed) for seed in range(1, 5)]
        try:
            for start in range(100, 60_000, 599):
                ids = index.add(packed[start : start + 599], np.arange(start, start + 599) * 7)
                index.remove(ids[::9])
        finally:
            done.set()
    for future in searches:
        future.result()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_can_search_and_add():
    run_python("""
        import os, signal, numpy as np, hashldl
        packed = np.random.default_rng(0).integers(0, 2**64, (200_000, 2), np.uint64)
        index = hashldl.HammingIndex(128)
        index.add(packed)
        expected = index.search(packed[:300], n_jobs=2)
        index._lock.acquire()  # As if another thread were in the middle of an add.
        if os.fork() == 0:
            signal.alarm(60)
            same = np.array_equal(index.search(packed[:300], n_jobs=2), expected)
            index.add(packed[:1])
            os._exit(0 if same else 1)
        assert os.wait()[1] == 0
    """)


def interrupt(action):
    """Press Ctrl-C during an action that would take minutes, and return its CPU time since."""
    pressed = []

    def press():
        pressed.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.3, press)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            action()
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    return time.process_time() - pressed[0]


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_a_search(n_jobs):
    packed = np.random.default_rng(0).integers(0, 2**64, (500_000, 8), np.uint64)
    index = HammingIndex(512)
    index.add(packed)
    assert interrupt(lambda: index.search(packed, 1, n_jobs=n_jobs)) < 1
    assert index.search(packed[77], 1)[1].tolist() == [[77]]


def test_ctrl_c_stops_a_fit_and_keeps_the_old_model():
    X, D = labelled_rows(50_000, 100)
    model = DBCLDL(random_state=0).fit(X[:200], D[:200])
    expected = model.predict(X[:50])
    assert interrupt(lambda: model.set_params(n_bits=8192, max_iter=1000).fit(X, D)) < 1
    assert_array_equal(model.predict(X[:50]), expected)


def test_concurrent_fits_restore_the_blas_thread_count():
    # In this process, a call that another test has interrupted may still hold the limit.
    run_python("""
        from concurrent.futures import ThreadPoolExecutor
        from threadpoolctl import threadpool_info
        from hashldl import DBCLDL, datasets
        X, D = datasets.load("digits")
        DBCLDL().fit(X, D)
        before = threadpool_info()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: DBCLDL().fit(X, D), range(12)))
        assert threadpool_info() == before
    """)


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_one_cpu_means_one_thread():
    run_python("""
        import os
        from hashldl._base.threads import thread_count
        thread_count(None)
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        assert (thread_count(None), thread_count(-1), thread_count(3)) == (1, 1, 3)
    """)


def test_the_environment_can_force_a_kernel():
    script = "import hashldl; print(hashldl.simd_level())"
    assert run_python(script, HASHLDL_SIMD="portable").stdout.strip() == "portable"
    assert run_python(script, HASHLDL_SIMD="").stdout.strip() == _core.supported_simd_levels()[-1]
    assert "this CPU runs only" in run_python(script, check=False, HASHLDL_SIMD="mmx").stderr


def test_searching_does_not_import_scikit_learn():
    run_python("""
        import sys
        from hashldl import HammingIndex, codes
        HammingIndex(1).search(codes.pack([1]))
        assert not {"sklearn", "scipy"} & sys.modules.keys()
    """)


def test_every_public_name_loads():
    assert all(getattr(hashldl, name) for name in hashldl.__all__)


@pytest.mark.skipif(
    not shutil.which("qemu-x86_64") or platform.machine() != "x86_64", reason="needs qemu-user"
)
def test_the_package_runs_on_a_cpu_without_avx2():
    script = """
        import numpy as np, hashldl
        index = hashldl.HammingIndex(64)
        index.add(np.arange(2000, dtype=np.uint64)[:, None])
        print(hashldl.simd_level(), index.search(np.uint64([1234]), 1)[1])
    """
    emulator = ["qemu-x86_64", "-cpu", "Nehalem"]
    process = run_python(script, prefix=emulator, HASHLDL_SIMD="", OPENBLAS_CORETYPE="Nehalem")
    assert process.stdout.strip() == "portable [[1234]]"
