"""Other libraries' sparse products, each called at its best.

A peer takes a scipy CSR array and a dense operand, does all its preparation, and returns a call
that computes the product and a function that reads the last result.
"""

import ctypes
import os
import sys
import warnings
import weakref
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np

# Intel's OpenMP spins for 200 ms after a call, which would take a core from the next entrant.
# A millisecond still bridges the calls of one batch.
os.environ.setdefault("KMP_BLOCKTIME", "1")

# From mkl_spblas.h.
_NON_TRANSPOSE, _GENERAL, _LOWER, _NON_UNIT, _ROW_MAJOR = 10, 20, 40, 50, 101
_EXPECTED_CALLS = 100_000


class _Description(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int) for name in ("type", "mode", "diag"))


@cache
def _mkl():
    found = sorted(Path(sys.prefix, "lib").glob("libmkl_rt.so*"))
    return ctypes.CDLL(str(found[0])) if found else None


def has_mkl():
    return _mkl() is not None


def _scalar(dtype, value):
    real = np.ctypeslib.as_ctypes_type(np.finfo(dtype).dtype)
    if dtype.kind == "f":
        return real(value)
    fields = [("real", real), ("imag", real)]
    return type("Complex", (ctypes.Structure,), {"_fields_": fields})(value, 0)


def _address(array):
    return ctypes.c_void_p(array.ctypes.data)


def _succeed(status):
    if status:
        raise RuntimeError(f"MKL returned status {status}")


def mkl(matrix, x, *, optimize):
    """MKL's inspector-executor interface through ctypes, with every argument built beforehand."""
    library, letter = _mkl(), {"f": "s", "d": "d", "F": "c", "D": "z"}[matrix.dtype.char]
    handle, general = ctypes.c_void_p(), _Description(_GENERAL, _LOWER, _NON_UNIT)
    arrays = (matrix.indptr, matrix.indptr[1:], matrix.indices, matrix.data)
    create = getattr(library, f"mkl_sparse_{letter}_create_csr")
    _succeed(create(ctypes.byref(handle), 0, *matrix.shape, *map(_address, arrays)))

    y = np.zeros((matrix.shape[0], *x.shape[1:]), x.dtype)
    head = (_NON_TRANSPOSE, _scalar(x.dtype, 1), handle, general)
    if x.ndim == 1:
        kind, hint, tail = "mv", (), (_address(x), _scalar(x.dtype, 0), _address(y))
    else:
        width = x.shape[1]
        kind, hint = "mm", (_ROW_MAJOR, width)
        tail = (_ROW_MAJOR, _address(x), width, width, _scalar(x.dtype, 0), _address(y), width)
    if optimize:
        set_hint = getattr(library, f"mkl_sparse_set_{kind}_hint")
        set_hint(handle, _NON_TRANSPOSE, general, *hint, _EXPECTED_CALLS)
        library.mkl_sparse_optimize(handle)
    run, arguments = getattr(library, f"mkl_sparse_{letter}_{kind}"), head + tail
    _succeed(run(*arguments))

    def call(_alive=(arrays, x, y)):
        run(*arguments)

    weakref.finalize(call, library.mkl_sparse_destroy, handle)
    return call, lambda: y


def scipy(matrix, x):
    return (lambda: matrix @ x,) * 2


def graphblas(matrix, x):
    """SuiteSparse:GraphBLAS, accumulating into a full vector, which is its fastest form."""
    import graphblas as gb

    a, dense = gb.io.from_scipy_sparse(matrix), gb.Vector.from_dense(x)
    y = gb.Vector.from_dense(np.zeros(matrix.shape[0], x.dtype))
    update, product = y(gb.binary.plus), a.mxv(dense)
    return lambda: update << product, lambda: product.new().to_dense(0)


def torch(matrix, x):
    import torch

    arrays = map(torch.from_numpy, (matrix.indptr, matrix.indices, matrix.data))
    with warnings.catch_warnings(action="ignore"):
        a = torch.sparse_csr_tensor(*arrays, matrix.shape)
    dense = torch.from_numpy(x)
    y = a @ dense
    return lambda: torch.mv(a, dense, out=y), y.numpy


def others():
    """The further SpMV peers that are installed."""
    if has_mkl():
        mkl_threads(1)  # MKL picks its OpenMP now, before torch brings another
    return {peer.__name__: peer for peer in (graphblas, torch) if find_spec(peer.__name__)}


def mkl_threads(threads):
    _mkl().MKL_Set_Num_Threads(threads)


def set_threads(threads):
    if has_mkl():
        mkl_threads(threads)
    if "graphblas" in sys.modules:
        sys.modules["graphblas"].ss.config["nthreads"] = threads
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
