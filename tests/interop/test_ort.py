"""Values for ONNX Runtime, proven by running models on them."""

import gc
import weakref

import numpy as np
import onnxruntime as ort
import pytest

import ctensor as ct
from matrices import DTYPES, FORMATS, awkward_forms, dense_matrix, in_format, values
from onnx import TensorProto, helper

CPU = ort.OrtDevice.make("cpu", 0)


def session(node, inputs, output):
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    graph = helper.make_graph([node], "test", inputs, [output])
    model = helper.make_model(graph, ir_version=8, opset_imports=opsets)
    return ort.InferenceSession(model.SerializeToString())


def identity(value, code):
    x, y = (helper.make_tensor_value_info(name, code, None) for name in "xy")
    return session(helper.make_node("Identity", ["x"], ["y"]), [x], y).run(None, {"x": value})[0]


def multiply(value, dense):
    code = helper.np_dtype_to_tensor_dtype(dense.dtype)
    a = helper.make_sparse_tensor_value_info("a", code, ["m", "k"])
    b, y = (helper.make_tensor_value_info(name, code, None) for name in "by")
    node = helper.make_node("SparseToDenseMatMul", ["a", "b"], ["y"], domain="com.microsoft")
    return session(node, [a, b], y).run(None, {"a": value, "b": ct.Tensor(dense).to_ort_value()})[0]


@pytest.mark.parametrize("dtype", DTYPES[:-2])
def test_dense_values_are_shared_both_ways(rng, dtype):
    array = values(rng, (2, 3), dtype)
    value = ct.Tensor(array).to_ort_value()
    assert value.data_ptr() == array.ctypes.data
    result = identity(value, helper.np_dtype_to_tensor_dtype(dtype))
    np.testing.assert_array_equal(result, array, strict=True)
    assert np.shares_memory(ct.Tensor(value), array)
    np.testing.assert_array_equal(ct.sparse(value).toarray(), array, strict=True)


def test_awkward_dense_arrays(rng):
    array = values(rng, (2, 3), "f4")
    for form in (*awkward_forms(array).values(), array[0, 0], array[:0]):
        result = identity(ct.Tensor(form).to_ort_value(), TensorProto.FLOAT)
        np.testing.assert_array_equal(result, np.asarray(form, "f4"), strict=True)


@pytest.mark.parametrize(
    "data", [[["a\0b", "é"], ["", "c"]], "one", np.array(["ab", "c"]), np.empty((0, 2), "U1")]
)
def test_strings(data):
    tensor = ct.Tensor(data)
    value = tensor.to_ort_value()
    gc.collect()
    result = identity(value, TensorProto.STRING)
    assert (result.shape, result.tolist()) == (tensor.shape, tensor.tolist())
    assert ct.Tensor(value).tolist() == tensor.tolist()


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4", "i8", "u4", "u8"])
def test_sparse_products(rng, format, dtype):
    a, b = dense_matrix(rng, (4, 6), dtype), values(rng, (6, 2), dtype)
    value = in_format(a, format).to_ort_value()
    np.testing.assert_allclose(multiply(value, b), a @ b, atol=1e-5)
    for form in (value, value.as_sparse_tensor(), value._get_c_value()):
        back = ct.sparse(form)
        assert back.format == ("coo" if format == "coo" else "csr")
        assert np.shares_memory(back.values, value.as_sparse_tensor().values())
        np.testing.assert_array_equal(back.toarray(), a, strict=True)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (2, 3)])
def test_empty_matrices(format, shape):
    value = in_format(np.zeros(shape), format).to_ort_value()
    result = multiply(value, np.ones((shape[1], 3)))
    np.testing.assert_array_equal(result, np.zeros((shape[0], 3)), strict=True)
    assert ct.sparse(value).shape == shape


def test_awkward_sparse_arrays():
    for form in awkward_forms(np.array([1.0, 2.0, 4.0])).values():
        value = ct.SparseTensor.csr(form, [2, 0, 2], [0, 3], (1, 3)).to_ort_value()
        assert multiply(value, np.eye(3)).tolist() == [[2, 0, 5]]


@pytest.mark.parametrize("shape", [(7,), (2, 3, 4), (2, 0, 4)])
def test_other_ranks(rng, shape):
    dense = dense_matrix(rng, shape)
    np.testing.assert_array_equal(ct.sparse(ct.sparse(dense).to_ort_value()).toarray(), dense)


def test_later_changes_to_borrowed_indices_do_not_reach_the_runtime():
    columns = np.array([1])
    value = ct.SparseTensor.csr(np.ones(1), columns, np.array([0, 1]), (1, 2)).to_ort_value()
    columns[0] = 2**40
    assert multiply(value, np.eye(2)).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("make", "take_back"),
    [
        (ct.Tensor, ct.Tensor),
        (lambda data: ct.SparseTensor.csr(data, [0, 1], [0, 2], (1, 2)), ct.sparse),
        (lambda data: ct.SparseTensor.coo(data, [0, 1], (1, 2)), ct.sparse),
    ],
)
def test_values_keep_their_memory_alive(make, take_back):
    data = np.array([1.0, 2.0])
    alive, holder = weakref.ref(data), make(data).to_ort_value()
    del data
    holder = take_back(holder)
    gc.collect()
    assert alive() is not None
    del holder
    assert alive() is None


def test_a_sparse_output_comes_back():
    matrix = ct.sparse(np.float32([[0, 1], [2, 0]]))
    node = helper.make_node("Constant", [], ["y"], sparse_value=ct.onnx.to_proto(matrix, name="v"))
    output = helper.make_sparse_tensor_value_info("y", TensorProto.FLOAT, (2, 2))
    back = ct.sparse(session(node, [], output).run(None, {})[0])
    gc.collect()
    assert back.equals(matrix)


def test_values_made_by_onnxruntime():
    none, shape = np.empty(0, np.int64), np.array([2, 2])
    empty = ct.sparse(ort.SparseTensor.sparse_csr_from_numpy(shape, np.empty(0), none, none, CPU))
    assert (empty.format, empty.shape, empty.nnz) == ("csr", (2, 2), 0)
    with pytest.raises(ValueError, match="7"):
        ct.sparse(
            ort.SparseTensor.sparse_coo_from_numpy(shape, np.ones(1), np.array([[0, 7]]), CPU)
        )
    make_blocks = ort.capi._pybind_state.SparseTensor.blocksparse_from_numpy
    blocks = make_blocks(shape, np.ones((2, 2, 1)), np.zeros((2, 1), np.int32), CPU._get_c_device())
    with pytest.raises(TypeError, match="BLOCK_SPARSE"):
        ct.sparse(blocks)


def test_what_onnxruntime_cannot_hold():
    for tensor in (ct.Tensor([1j]), ct.sparse([1j])):
        with pytest.raises(TypeError, match="complex64"):
            tensor.to_ort_value()
    with pytest.raises(TypeError, match="bool"):
        ct.sparse(ct.sparse([True]).to_ort_value())
    with pytest.raises(OverflowError, match="overflows"):
        ct.SparseTensor.coo([1], [[0, 0, 0]], (2**40,) * 3).to_ort_value()
