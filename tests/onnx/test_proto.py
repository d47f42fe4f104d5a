import numpy as np
import onnxruntime as ort
import pytest

import ctensor as ct
from matrices import DTYPES, FORMATS, awkward_forms, dense_matrix, in_format, values
from onnx import SparseTensorProto, TensorProto, checker, helper, numpy_helper


@pytest.mark.parametrize("dtype", DTYPES)
def test_dense(rng, dtype):
    array = values(rng, (2, 3), dtype)
    for form in (*awkward_forms(array).values(), array[0, 0], array[:0]):
        proto, expected = ct.onnx.to_proto(ct.Tensor(form, name="w")), np.asarray(form, dtype)
        checker.check_tensor(proto)
        np.testing.assert_array_equal(numpy_helper.to_array(proto), expected, strict=True)
        back = ct.onnx.from_proto(proto)
        np.testing.assert_array_equal(back.numpy(), expected, strict=True)
        assert back.name == "w"
    typed = helper.make_tensor("", helper.np_dtype_to_tensor_dtype(dtype), (2, 3), array.ravel())
    assert not typed.raw_data
    np.testing.assert_array_equal(ct.onnx.from_proto(typed).numpy(), array, strict=True)


@pytest.mark.parametrize("data", [[["a\0", "é"]], "one", np.array(["ab", "c"])])
def test_strings(data):
    proto = ct.onnx.to_proto(data)
    checker.check_tensor(proto)
    assert ct.onnx.from_proto(proto).equals(data)


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("density", [0, 0.3])
def test_sparse_initializers_load_in_onnxruntime(rng, format, density):
    dense = dense_matrix(rng, (4, 6), "f4", density)
    proto = ct.onnx.to_proto(in_format(dense, format), name="w")
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, (4, 6))
    nodes = [helper.make_node("Identity", ["w"], ["y"])]
    graph = helper.make_graph(nodes, "test", [], [output], sparse_initializer=[proto])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    checker.check_model(model)
    np.testing.assert_array_equal(
        ort.InferenceSession(model.SerializeToString()).run(None, {})[0], dense
    )
    back = ct.onnx.from_proto(proto)
    assert (back.format, back.name, back.toarray().tolist()) == ("coo", "w", dense.tolist())


def test_entries_are_sorted_and_summed():
    tensor = ct.SparseTensor.coo([1, 2, 4], [[1, 0, 1], [0, 1, 0], [1, 0, 1]], (2, 2, 2))
    for source in (tensor, tensor.to_scipy()):
        proto = ct.onnx.to_proto(source)
        checker.check_sparse_tensor(proto)
        assert [numpy_helper.to_array(part).tolist() for part in (proto.values, proto.indices)] == [
            [2, 5],
            [2, 5],
        ]


def test_shapes_without_linear_positions():
    huge = ct.SparseTensor.coo([1], [[2**39, 3]], (2**40, 2**40))
    for tensor in (huge, ct.sparse(np.zeros((0, 3)))):
        assert ct.onnx.from_proto(ct.onnx.to_proto(tensor)).equals(tensor)
    bare = SparseTensorProto(values=numpy_helper.from_array(np.zeros(0)), dims=[2])
    assert ct.onnx.from_proto(bare).toarray().tolist() == [0, 0]


def dense_proto(data_type=TensorProto.FLOAT, **fields):
    return TensorProto(name="w", data_type=data_type, **fields)


def sparse_proto(stored, indices, dims):
    stored, indices = np.array(stored), np.array(indices)
    return helper.make_sparse_tensor(
        numpy_helper.from_array(stored, "w"), numpy_helper.from_array(indices), dims
    )


@pytest.mark.parametrize(
    ("proto", "error", "message"),
    [
        (dense_proto(dims=[10**12], raw_data=bytes(8)), ValueError, "2 elements.*1000000000000"),
        (dense_proto(dims=[2], raw_data=bytes(7)), ValueError, "7 bytes"),
        (dense_proto(dims=[2], float_data=[1]), ValueError, "1 elements.*needs 2"),
        (dense_proto(dims=[-1], float_data=[1]), ValueError, "negative"),
        (dense_proto(dims=[1] * 33, float_data=[1]), ValueError, "32"),
        (
            dense_proto(float_data=[1], raw_data=bytes(4)),
            ValueError,
            "both raw_data and float_data",
        ),
        (dense_proto(data_location=TensorProto.EXTERNAL), ValueError, "another file"),
        (dense_proto(TensorProto.INT8, int32_data=[300]), ValueError, "300"),
        (dense_proto(TensorProto.STRING, string_data=[b"\xff"]), ValueError, "utf-8"),
        (dense_proto(TensorProto.UNDEFINED), ValueError, "data_type is 0"),
        (dense_proto(TensorProto.BFLOAT16), TypeError, "BFLOAT16"),
        (sparse_proto([1], [4], [2, 2]), ValueError, "4"),
        (sparse_proto([1], [0, 1], [2, 2]), ValueError, "1.*2"),
        (sparse_proto([1], [0.5], [2]), ValueError, "integers"),
        (sparse_proto([1], [0], [-2]), ValueError, "negative"),
        (sparse_proto(["a"], [0], [2]), TypeError, "strings"),
    ],
)
def test_bad_protos(proto, error, message):
    with pytest.raises(error, match=f"'w'.*{message}"):
        ct.onnx.from_proto(proto)


def test_not_a_proto():
    with pytest.raises(TypeError, match="not bytes"):
        ct.onnx.from_proto(b"")
