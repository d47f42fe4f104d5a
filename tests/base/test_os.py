"""What differs between operating systems, seen from Python. Every test here runs on all of them."""

import _thread
import os
import signal
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest

import ctensor as ct


def test_other_threads_share_a_product():
    A, X = ct.sparse(np.ones((2048, 512))), np.ones((512, 512))
    ct.set_num_threads(4)
    whole, own = time.process_time(), time.thread_time()
    while time.thread_time() - own < 0.2:
        assert (A @ X)[::97, ::97].min() == 512
    assert time.process_time() - whole > 1.2 * (time.thread_time() - own)


def test_more_than_the_machine_has_is_refused():
    with pytest.raises(MemoryError):
        ct.SparseTensor("coo", [1.0], {"coo_indices": [[0, 0]]}, (2**40, 1)).asformat("csr")


def test_ctrl_c_stops_a_product():
    """The product has 3e10 terms, and is interrupted once it has written something."""
    A, X, out = ct.sparse(np.ones((4096, 1024))), np.ones((1024, 8192)), np.zeros((4096, 8192))

    def interrupt():
        while not out[0, 0]:
            time.sleep(0.001)
        _thread.interrupt_main()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    ct.set_num_threads(1)
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        ct.spmm(A, X, out=out)
    assert (out[::61, ::61] != 1024).any()


def test_numbers_have_the_same_text_and_bits_everywhere(tmp_path):
    texts = ["nan", "-nan", "inf", "-inf", "1e-07", "1e+300", "0.30000000000000004"]
    values = np.array([float(text) for text in texts])
    ct.save(path := tmp_path / "a.mtx", values[:, None])
    assert path.read_bytes().endswith("".join(f"\n{text}" for text in texts).encode() + b"\n")
    assert ct.load(path).numpy().tobytes() == values.tobytes()


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_saving_over_a_mapped_file_loses_nothing(tmp_path, name):
    """Windows refuses, and other systems leave the old contents to whoever has them mapped."""
    wrap = ct.sparse if name == "a.npz" else lambda rows: ct.Tensor(rows, name="weights")
    ct.save(path := tmp_path / name, wrap([[1.0]]))
    mapped, refuses = ct.load(path, mmap=True), os.name == "nt"
    with pytest.raises(PermissionError, match=f"mmap=True.*{name}") if refuses else nullcontext():
        ct.save(path, wrap([[2.0]]))
    ct.testing.assert_equal(mapped, [[1]])
    ct.testing.assert_equal(ct.load(path), [[1 if refuses else 2]])
    assert list(tmp_path.iterdir()) == [path]
