"""How a process ends, and what a fit leaves of its BLAS threads."""

import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hashldl import TrainingMeanLDL
from hashldl._base import limits, threads
from hashldl._linalg import axes, ridge
from processes import run_python


def test_python_exits_with_its_own_status_while_threads_are_inside_calls():
    script = """
        import sys, threading, time, numpy as np, hashldl
        random = np.random.default_rng(0)
        packed, X = random.integers(0, 2**64, (20_000, 4), np.uint64), random.random((3000, 300))
        D = X[:, :3] / X[:, :3].sum(axis=1, keepdims=True)
        index, model = hashldl.HammingIndex(256), hashldl.DBCLDL().fit(X[:500], D[:500])
        index.add(packed)
        calls = [
            lambda: index.search(packed[:20], n_jobs=1),
            lambda: index.search(packed, n_jobs=2),
            lambda: model.predict(X),
            lambda: hashldl.KNeighborsLDL(5, n_jobs=2).fit(X, D).predict(X),
            lambda: hashldl.DBCLDL(n_jobs=2).fit(X, D),
        ]
        def repeat(call):
            while True:
                call()
        for call in calls:
            threading.Thread(target=repeat, args=[call], daemon=True).start()
        time.sleep(0.3)
        sys.exit(7)
    """
    process = run_python(script, check=False)
    assert (process.returncode, process.stderr) == (7, "")


def test_a_thread_can_go_on_working_after_the_main_one_ends():
    script = """
        import threading
        from hashldl._base.threads import parallel_map
        list(parallel_map(abs, [0], 1))
        def late():
            threading.main_thread().join()
            print(sum(parallel_map(abs, range(5), 2)))
        threading.Thread(target=late).start()
    """
    assert run_python(script).stdout.strip() == "10"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs signals")
def test_ctrl_c_does_not_wait_for_lapack():
    script = """
        import os, signal, sys, threading, time, numpy as np, hashldl
        matrix = np.random.default_rng(0).random((3000, 3000))
        def solve(*_):
            with hashldl._base.threads.one_blas_thread():
                threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
                np.linalg.eigh(matrix)
                print("finished")
        signal.signal(signal.SIGINT, signal.default_int_handler)
        hashldl.LSH._fit = solve
        try:
            hashldl.LSH().fit(np.eye(3))
        except KeyboardInterrupt:
            sys.exit(130)
    """
    process = run_python(script, check=False)
    assert (process.returncode, process.stdout, process.stderr) == (130, "", "")


def test_an_interrupted_call_stops_working(monkeypatch):
    started, stopped = threading.Event(), threading.Event()

    def work():
        try:
            started.set()
            for _ in range(3000):
                time.sleep(0.01)
        except KeyboardInterrupt:
            stopped.set()

    def press(_):
        started.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(threads, "_result", press)
    with pytest.raises(KeyboardInterrupt):
        threads.interruptible(work)
    assert stopped.wait(20)


@pytest.mark.parametrize("rank", [8, 150, None])
def test_the_routines_for_large_matrices_agree_with_lapack(monkeypatch, rank):
    rows = np.random.default_rng(0).normal(size=(rank or 1, 150))
    matrix = rows.T @ rows if rank else np.diag(np.repeat([2.0, 1], 75))
    monkeypatch.setattr(axes, "_BRIEF_SIZE", 10)
    monkeypatch.setattr(ridge, "_BRIEF_SIZE", 10)
    values, vectors = axes.top_eigenvectors(matrix, 12)
    assert_allclose(values, np.linalg.eigvalsh(matrix)[::-1][:12], atol=1e-7)
    assert_allclose(matrix @ vectors, vectors * values, atol=1e-6)
    upper, is_lower = ridge.cholesky_factor(matrix + np.eye(150))
    assert not is_lower
    assert_allclose(upper.T @ upper, matrix + np.eye(150), atol=1e-9)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_blas_has_its_threads_back_after_overlaps_and_forks():
    script = """
        import os, threading, scipy.linalg
        from threadpoolctl import threadpool_info, threadpool_limits
        from hashldl._base.threads import one_blas_thread
        def counts():
            return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}
        before, inside, leave = counts(), threading.Event(), threading.Event()
        def hold():
            with one_blas_thread():
                inside.set()
                leave.wait()
        other = threading.Thread(target=hold)
        with one_blas_thread():
            other.start()
            inside.wait()
        assert counts() <= {1}
        if os.fork() == 0:
            os._exit(counts() != before)
        assert os.wait()[1] == 0
        leave.set()
        other.join()
        assert counts() == before

        seen = []
        def limit():
            with threadpool_limits(1):
                seen.append(counts())
        other = threading.Thread(target=limit)
        other.start()
        other.join()
        assert seen[0] <= {1} and counts() == before
    """
    run_python(script, OMP_NUM_THREADS="2", OPENBLAS_NUM_THREADS="2")


def test_a_list_of_thread_counts_gives_its_first(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1,1")
    monkeypatch.setattr(threads, "container_cores", lambda: 8)
    assert threads._cpu_quota.__wrapped__() == 1


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/", {"memory.max": "4096"}),
        ("0::/pod/box", {"pod/memory.max": "4096", "pod/box/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/docker/1f", {"memory/memory.limit_in_bytes": "4096\n"}),
    ],
)
def test_a_containers_memory_is_the_limit(tmp_path, groups, files):
    assert limits.container_memory(tmp_path) == limits.MAX_ARRAY_BYTES
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert limits.container_memory(tmp_path) == 4096


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/pod/box", {"pod/cpu.max": "250000 100000\n", "pod/box/cpu.max": "max 100000"}, 3),
        ("5:cpu:/docker/1f", {"cpu/cpu.cfs_quota_us": "50", "cpu/cpu.cfs_period_us": "100"}, 1),
        ("5:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert limits.container_cores(tmp_path) == cores


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a full device")
def test_a_command_that_cannot_print_says_so(tmp_path):
    TrainingMeanLDL().fit(np.eye(2), np.eye(2)).save(tmp_path / "model")
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "hashldl", "info", tmp_path / "model"]
        process = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (process.returncode, process.stderr) == (1, "error: No space left on device\n")
