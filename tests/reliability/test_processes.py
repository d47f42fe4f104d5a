"""Threads, forks, signals, settings, and the end of the interpreter."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import ctensor as ct

PRELUDE = """
import multiprocessing, operator, os, threading
import numpy as np
import ctensor as ct

A = ct.random((2000, 2000), 0.05, seed=0)
x = np.arange(2000, dtype="float32")

def keep_busy(call):
    started = threading.Event()
    def repeat():
        while True:
            call()
            started.set()
    threading.Thread(target=repeat, daemon=True).start()
    started.wait()
"""


def run(script, folder=None, **environment):
    """What a new interpreter prints. It must end well, and with nothing to complain of."""
    source = PRELUDE + textwrap.dedent(script)
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", source]
    inherited = {name: value for name, value in os.environ.items() if "NUM_THREADS" not in name}
    done = subprocess.run(
        command,
        cwd=folder,
        env=inherited | environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


@pytest.mark.posix
def test_fork_while_another_thread_has_the_pool():
    script = """
        ct.set_num_threads(4)
        expected = A @ x
        keep_busy(lambda: A @ x)
        for _ in range(10):
            if not (child := os.fork()):
                right = np.array_equal(A @ x, expected) and A.T.asformat("csr").T == A
                os._exit(0 if right else 1)
            print(os.waitpid(child, 0)[1], end="")
    """
    assert run(script) == "0" * 10


@pytest.mark.parametrize(
    "method", [name for name in multiprocessing.get_all_start_methods() if "loky" not in name]
)  # joblib adds its own to the list
def test_multiprocessing(method):
    script = f"""
        ct.set_num_threads(4)
        operands = [A, A.optimize(), A.T]
        expected = [operand @ x for operand in operands]
        with multiprocessing.get_context({method!r}).Pool(2) as pool:
            found = pool.starmap(operator.matmul, [(operand, x) for operand in operands])
        print(np.array_equal(found, expected))
    """
    assert run(script) == "True\n"


def test_32_threads_share_tensors_and_a_plan(rng):
    A = ct.random((600, 600), 0.15, seed=0)
    X, plan, start = rng.random((600, 9), "f4"), A.optimize(), threading.Barrier(32)

    def results(plan):
        products = [plan.rmatmat(X), plan @ X, A @ X, A.T @ X[:, 0], (A[:40] @ A).toarray()]
        return [*products, (A + A.T).sum(axis=0), A.asformat("csc").values, A[::-1].max(axis=1)]

    def work(number):
        start.wait()  # all race to make the plan's transpose
        ct.set_num_threads(1 + number % 4)
        return results(plan)

    expected = results(A.optimize())
    with ThreadPoolExecutor(32) as pool:
        for found in pool.map(work, range(32)):
            np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("format", ["csr", "csc", "coo", "block_sparse", "plan"])
@pytest.mark.posix
def test_ctrl_c_stops_a_product_part_way(format, threads):
    """The product has 3e10 terms. The signal comes after 20 ms of processor time."""
    ones = ct.sparse(np.ones((4096, 1024)))
    block = (4, 4) if format == "block_sparse" else None
    A = ones.optimize() if format == "plan" else ones.asformat(format, block)
    X, out = np.ones((1024, 8192)), np.zeros((4096, 8192))
    ct.set_num_threads(threads)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            ct.spmm(A, X, out=out)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert (out[::61, ::61] != 1024).any()
    assert (A @ X[:, 0] == 1024).all()


def test_exit_with_views_alive_and_calls_under_way(tmp_path):
    script = """
        import atexit, builtins
        ct.set_num_threads(3)
        ct.save("a.npz", A)
        t, mapped = ct.Tensor(x), ct.load("a.npz", mmap=True)
        views = [A[5:].values, A.T.indices, mapped[1:], t.raw_data, t.__dlpack__()]
        views += [iter(A), iter(t), A.optimize(), np.from_dlpack(t), views]
        builtins.kept = np.kept = views
        atexit.register(lambda: print((A @ x).shape))

        class Late:
            def __del__(self, A=A, x=x, write=os.write):
                write(1, b"%d" % (A @ x).size)

        late = Late()
    """
    assert run(script, tmp_path, PYTHONUNBUFFERED="1") == "(2000,)\n2000"
    busy = "keep_busy(lambda: mapped @ x); keep_busy(lambda: A[:50] @ A)"
    assert run(textwrap.dedent(script) + busy, tmp_path).startswith("(2000,)")


@pytest.mark.parametrize(
    ("environment", "threads"),
    [
        ({"CTENSOR_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3),
        ({"CTENSOR_NUM_THREADS": "many", "OMP_NUM_THREADS": "5,2"}, 5),
        ({"CTENSOR_NUM_THREADS": "99999999999999999999"}, 256),
    ],
)
def test_threads_follow_the_environment(environment, threads):
    assert run("print(ct.get_num_threads())", **environment) == f"{threads}\n"


def test_threadpoolctl_limits_the_pool():
    ct.set_num_threads(5)
    with threadpoolctl.threadpool_limits(2):
        assert ct.show_config("dicts")["threads"] == 2
    assert ct.get_num_threads() == 5
    pools = threadpoolctl.ThreadpoolController().select(user_api="ctensor").info()
    assert [(pool["num_threads"], pool["version"]) for pool in pools] == [(5, ct.__version__)]


def test_the_instruction_set_follows_the_environment():
    assert "isa:            portable\n" in run("ct.show_config()", CTENSOR_ISA="Portable")
    assert "CTENSOR_ISA is ignored: this CPU runs" in run("A @ x", CTENSOR_ISA="mmx")
