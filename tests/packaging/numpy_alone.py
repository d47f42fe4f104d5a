"""Checks an installed ctensor in an environment that holds numpy and nothing else, not even pytest.

Usage: python numpy_alone.py [ISA]. It should choose ISA, by default the best that numpy finds.
"""

import contextlib
import io
import pickle
import sys
import sysconfig
import tempfile
from importlib import import_module, resources
from pathlib import Path

import numpy as np

import ctensor as ct
from ctensor._cli import main

SAVED = Path(__file__).resolve().parents[1] / "compatibility" / "v1"


def best_isa():
    has = np._core._multiarray_umath.__cpu_features__
    names = {"AVX512F": "avx512", "AVX2": "avx2", "ASIMD": "neon"}
    return next((isa for feature, isa in names.items() if has.get(feature)), "portable")


def check_the_installation():
    assert Path(ct.__file__).is_relative_to(sys.prefix), ct.__file__
    assert all((resources.files(ct) / name).is_file() for name in ("py.typed", "_ctensor.pyi"))
    assert [ct.show_config("dicts")["isa"]] == (sys.argv[1:] or [best_isa()])
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        assert not sys._is_gil_enabled()


def check_the_core():
    rng = np.random.default_rng(0)
    for dtype in "f2", "f4", "f8", "c8", "i4":
        dense = (rng.integers(1, 4, (96, 80)) * (rng.random((96, 80)) < 0.3)).astype(dtype)
        X = rng.integers(-2, 3, (80, 19)).astype(dtype)
        for format in "csr", "csc", "coo":
            A = ct.sparse(dense, format)
            for left in A, A.optimize(), A.asformat("block_sparse", (4, 4)):
                assert np.array_equal(left @ X, dense @ X)
                assert np.array_equal(left @ X[:, 0], dense @ X[:, 0])
            ct.testing.assert_equal((A + A)[::2] @ A.T, 2 * dense[::2] @ dense.T)
    for name in "a.npz", "a.mtx.gz":
        ct.save(name, A)
        assert ct.load(name) == pickle.loads(pickle.dumps(A))
    assert "(96, 80)" in A._repr_html_()
    assert ct.features.load(SAVED / "table.features").n_features > 0


def check_that_extras_are_named():
    A = ct.random((3, 3), 0.5)
    for extra, use in [
        ("dask", lambda: ct.dask),
        ("onnx", lambda: ct.onnx),
        ("onnx", A.to_ort_value),
        ("plot", A.spy),
        ("scipy", A.to_scipy),
        ("testing", lambda: import_module("ctensor.testing.strategies")),
        ("tflite", lambda: ct.tflite.read_tensors("a.npz")),
        ("torch", A.to_torch),
        ("wasmcloud", ct.wasmcloud.Tensor().to_cbor),
        ("wasmcloud", ct.wasmcloud.Tensor().to_msgpack),
    ]:
        try:
            message = f"no error, but {use()}"
        except ImportError as error:
            message = str(error)
        assert f"'{extra}' extra" in message, message

    for extra, command in ("demo", "demo"), ("onnx", "predict a.npz a.npz -o b.csv"):
        with contextlib.redirect_stderr(io.StringIO()) as complaint:
            assert main(command.split()) != 0
        assert f"'{extra}' extra" in complaint.getvalue(), complaint.getvalue()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        check_the_installation()
        check_the_core()
        check_that_extras_are_named()
    print(f"ctensor works with numpy {np.__version__} alone, on {ct.show_config('dicts')['isa']}.")
