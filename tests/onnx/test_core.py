"""The C functions behind the session: other index types, bad arguments, and bad indices."""

import contextlib

import numpy as np
import pytest

import ctensor as ct
from ctensor import _ctensor
from matrices import DTYPES, INDEX_DTYPES, dense_matrix, with_index_dtype

TABLE = np.array([2, -1, 0, 7, 1], np.int32)  # column 3 goes out of range, and 5 is past the end
A = ct.sparse(np.arange(18, dtype=np.float32).reshape(3, 6))
CALLS = {
    "remap": lambda a: _ctensor._remap_columns(TABLE, 3, a),
    "put": lambda a: _ctensor._put_entries(np.zeros(a.shape, a.dtype), a),
    "matmul": lambda a: _ctensor._onnx_matmul(np.ones((6, 2), np.float32), a),
    "normalize": lambda a: _ctensor._onnx_normalize("L2", a),
}


@pytest.mark.parametrize("index", INDEX_DTYPES)
def test_remapping_and_putting_for_every_dtype(rng, index):
    for dtype in DTYPES:
        dense = dense_matrix(rng, (9, 6), dtype, density=0.6)
        matrix = with_index_dtype(ct.sparse(dense), index)
        np.testing.assert_array_equal(CALLS["remap"](matrix).toarray(), dense[:, [2, 4, 0]])
        out = np.ones_like(dense)
        _ctensor._put_entries(out, matrix)
        np.testing.assert_array_equal(out, np.where(dense != 0, dense, np.ones(1, dtype)))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("bad", [-1, 19, 2**31 - 1])
@pytest.mark.parametrize("which", [0, 1])
def test_indices_overwritten_after_construction(name, bad, which):
    indices = [A.indices[key].copy() for key in ("inner_indices", "outer_indices")]
    matrix = ct.SparseTensor.csr(A.values, *indices, A.shape, copy=False)
    indices[which][2] = bad
    with pytest.raises(ValueError, match="overwritten|changed"):
        CALLS[name](matrix)


@pytest.mark.parametrize("name", CALLS)
def test_any_allocation_may_fail(name):
    live, count, failed = _ctensor._live_allocations(), 0, True
    while failed:
        _ctensor._fail_allocation_after(count)
        try:
            with contextlib.suppress(MemoryError):
                CALLS[name](A)
        finally:
            failed = _ctensor._fail_allocation_after(-1) < 0
        assert _ctensor._live_allocations() <= live
        count += 1


@pytest.mark.parametrize(
    ("function", "arguments", "error", "message"),
    [
        ("_remap_columns", (TABLE, 3), TypeError, "takes 3 arguments, not 2"),
        (
            "_remap_columns",
            (TABLE.astype(int), 3, A),
            TypeError,
            "table must be a contiguous int32",
        ),
        ("_remap_columns", (TABLE, "3", A), TypeError, "integer"),
        ("_remap_columns", (TABLE, -1, A), ValueError, "must not be negative"),
        ("_remap_columns", (TABLE, 3, A.T), TypeError, "must be a CSR SparseTensor"),
        ("_put_entries", (np.zeros((3, 5), "f"), A), ValueError, r"shape \(3, 6\)"),
        ("_put_entries", (np.zeros((3, 6), ">f4"), A), TypeError, "out must be"),
        ("_put_entries", (np.frombuffer(bytes(72), "f").reshape(3, 6), A), ValueError, "read-only"),
        ("_onnx_normalize", ("L3", A), ValueError, "not 'L3'"),
        ("_onnx_normalize", ("L1", A.astype("f8")), TypeError, "not float64"),
        ("_onnx_matmul", (A.toarray(), A), ValueError, "must have 6 rows, not 3"),
        ("_zip_rows", ({}, [], A.toarray()), TypeError, "labels a tuple"),
        ("_zip_rows", ({}, (1, 2), A.toarray()), ValueError, "2 labels for 6 scores"),
        ("_zip_rows", ({}, ([],) * 6, A.toarray()), TypeError, "unhashable"),
    ],
)
def test_bad_arguments_are_refused(function, arguments, error, message):
    with pytest.raises(error, match=message):
        getattr(_ctensor, function)(*arguments)
