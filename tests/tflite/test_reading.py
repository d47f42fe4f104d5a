"""Reading .tflite files, against published digests and the LiteRT interpreter."""

import contextlib
import hashlib
import itertools

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import ctensor as ct
from matrices import dense_matrix, values
from tflite_models import DENSIFY, DEQUANTIZE, FULLY_CONNECTED, Model, quantization

X = ((np.arange(128).reshape(2, 64) % 7 - 3) / 4).astype(np.float32)
CSR = ((0, 1), [1])
LAYOUTS = [
    ("csr", CSR),
    ("csc", ((1, 0), [1])),
    ("coo", ((0, 1), [0, 1])),
    ("coo", ((1, 0), [0])),
    ("block_sparse", ((0, 1, 2), [1], [(1, 4)])),
    ("block_sparse", ((0, 1, 2), [1], [(0, 2)])),
    ("block_sparse", ((0, 1, 2, 3), [1], [(0, 2), (1, 4)])),
    ("coo", ((0, 1, 3, 2), [1], [(0, 2), (1, 4)])),
    ("coo", ((1, 0, 2, 3), [1], [(0, 2), (1, 4)])),
]


def interpret(content, x=None):
    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    if x is not None:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize(
    ("name", "count", "dtype", "stored", "digest"),
    [
        ("face_detection_full_range_sparse", 46, "float16", 138_776, "fbe7457273e337c5"),
        ("hand_landmark_sparse", 30, "float32", 473_271, "daa685c5bdde53a8"),
        ("pose_detection", 38, "float16", 680_545, "e3fd15940eb6fe94"),
    ],
)
def test_published_models(shared, name, count, dtype, stored, digest):
    content = (shared / f"data/tflite/{name}.tflite").read_bytes()
    tensors = ct.tflite.read_tensors(content)
    sparse = [tensor for tensor in tensors if isinstance(tensor, ct.SparseTensor)]
    assert (len(sparse), sum(tensor.nnz for tensor in sparse)) == (count, stored)
    assert {(tensor.dtype.name, tensor.ndim) for tensor in sparse} == {(dtype, 4)}
    dense = b"".join(tensor.toarray().tobytes() for tensor in sparse)
    assert hashlib.sha256(dense).hexdigest().startswith(digest)
    for tensor in tensors:
        array = np.asarray(getattr(tensor, "values", tensor))
        assert tensor.name
        assert np.shares_memory(array, np.frombuffer(content, np.uint8))
        assert not array.flags.writeable


def test_published_blocks(shared):
    (tensor,) = ct.tflite.read_tensors(shared / "data/tflite/sparse_tensor.tflite")
    assert (tensor.name, tensor.dtype, tensor.block_shape) == ("sparse_tensor", np.int8, (2, 2))
    assert tensor.toarray().tolist() == [[1, 0, 2, 3], [0, 4, 0, 0], [0, 0, 5, 0], [0, 0, 0, 6]]


def test_converted_float_layers(shared):
    path = shared / "data/tflite/fc_float_1x4_and_random.tflite"
    first, second = ct.tflite.read_fully_connected(str(path))
    assert (first.weights.block_shape, second.weights.format, first.activation) == (
        (1, 4),
        "csr",
        "relu",
    )
    assert first.weights.nnz + second.weights.nnz == 665
    assert second(first(X)).sum() == pytest.approx(32.0042, abs=1e-4)
    np.testing.assert_allclose(second(first(X)), interpret(path.read_bytes(), X), atol=1e-5)


def test_converted_int8_layer(shared):
    path = shared / "data/tflite/fc_int8_1x16.tflite"
    assert [tensor.dtype for tensor in ct.tflite.read_tensors(path)] == [np.int32, np.int8]
    (layer,) = ct.tflite.read_fully_connected(path)
    assert (layer.weights.block_shape, layer.weights.nnz) == ((1, 16), 496)
    quantised = interpret(path.read_bytes(), X)
    assert quantised.sum() == pytest.approx(77.4164, abs=1e-3)
    np.testing.assert_allclose(layer(X), quantised, atol=0.02 * quantised.max())


@pytest.mark.parametrize(("format", "layout"), LAYOUTS)
@pytest.mark.parametrize("index", ["int32", "uint16", "uint8"])
def test_layouts_match_densify(rng, format, layout, index):
    dense, model = dense_matrix(rng, (6, 8), "f4", 0.15), Model()
    model.apply(DENSIFY, [model.constant(dense, *(*layout, ())[:3], index)], dense.shape)
    content = bytes(model)
    (tensor,) = ct.tflite.read_tensors(content)
    assert tensor.format == format
    np.testing.assert_array_equal(tensor.toarray(), dense, strict=True)
    np.testing.assert_array_equal(interpret(content), dense)
    if format != "coo" and index != "uint8":
        assert all(
            np.shares_memory(array, memoryview(content)) for array in tensor.indices.values()
        )


def test_every_order_and_choice_of_levels(rng):
    dense, model = dense_matrix(rng, (2, 4, 3), "i1"), Model()
    choices = [[], [0], [1, 3], [2], [0, 1, 2, 3]]
    for order, compressed in itertools.product(itertools.permutations(range(4)), choices):
        model.constant(dense, order, compressed, [(1, 2)])
    assert [t.toarray().tolist() for t in ct.tflite.read_tensors(bytes(model))] == [
        dense.tolist()
    ] * 120


@pytest.mark.parametrize("layout", [(), *(layout for _, layout in LAYOUTS)])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_scales(rng, layout, axis):
    stored, model = dense_matrix(rng, (6, 8), "i1"), Model()
    scales = rng.random({0: (6, 1), 1: (8,), None: (1,)}[axis], np.float32)
    zeros = np.zeros(scales.shape, int) if layout else rng.integers(-128, 128, scales.shape)
    model.constant(
        stored,
        *layout,
        name="w",
        quantization=quantization(scales.ravel(), zeros.ravel(), axis or 0),
    )
    (tensor,) = ct.tflite.read_tensors(bytes(model), dequantize=True)
    assert (tensor.name, tensor.dtype) == ("w", np.float32)
    np.testing.assert_allclose(ct.sparse(tensor).toarray(), scales * (stored - zeros), rtol=1e-6)


@pytest.mark.parametrize("activation", range(4))
@pytest.mark.parametrize("keep", [False, True])
def test_float16_layers_behind_densify_and_dequantize(rng, activation, keep):
    model, x = Model(), 4 * values(rng, (2, 3, 8), "f4")
    model.graph.inputs = [model.tensor(x.shape)]
    weights = model.apply(
        DENSIFY, [model.constant(dense_matrix(rng, (6, 8), "f2"), *CSR)], (6, 8), "float16"
    )
    weights = model.apply(DEQUANTIZE, [weights], (6, 8))
    bias = model.constant(values(rng, 6, "f4")) if keep else -1
    model.apply(
        FULLY_CONNECTED,
        [0, weights, bias],
        (),
        fusedActivationFunction=activation,
        keepNumDims=keep,
    )
    (layer,) = ct.tflite.read_fully_connected(bytes(model))
    np.testing.assert_allclose(layer(x), interpret(bytes(model), x), atol=1e-5, strict=True)


def layer_model():
    """Tensors 0 to 3 are the input, the weights in 1x2 blocks, the bias and the output."""
    model = Model()
    x = model.tensor((1, 4))
    weights = model.constant(
        np.int8([[1, 2, 0, 0], [0, 0, 3, 4]]),
        (0, 1, 2),
        [1],
        [(1, 2)],
        name="w",
        quantization=quantization([1.0, 2.0], [0, 0]),
    )
    model.apply(
        FULLY_CONNECTED,
        [x, weights, model.constant(np.ones(2, "f4"))],
        (1, 2),
        fusedActivationFunction=4,
    )
    return model


def test_dense_computed_and_absent_operands():
    model = layer_model()
    model.apply(FULLY_CONNECTED, [0, 0], (1, 1))
    model.apply(FULLY_CONNECTED, [3, model.constant(np.float32([[1, 2]]))], (1, 1))
    model.constant(np.zeros((2, 2), "f4"), *CSR)
    model.root.subgraphs *= 2
    layers = ct.tflite.read_fully_connected(bytes(model))
    assert [layer.activation for layer in layers] == ["tanh", None] * 2
    assert (layers[1].bias, layers[1]([[3.0, 4.0]]).tolist()) == (None, [[11]])
    assert ct.tflite.read_tensors(bytes(model))[-1].nnz == 0


def test_strings_and_buffers_after_the_tables():
    model, text = Model(), np.int32([2, 16, 17, 19]).tobytes() + "aé".encode()
    model.tensor((2,), "string", b"")
    model.root.buffers[1].offset, model.root.buffers[1].size = 1000, len(text)
    content = bytes(model).ljust(1000, b"\0") + text
    assert ct.tflite.read_tensors(content)[0].tolist() == ["a", "é"]
    with pytest.raises(ValueError, match="cut short"):
        ct.tflite.read_tensors(content[:-1])
    with pytest.raises(ValueError, match="table of strings"):
        ct.tflite.read_tensors(content[:1000] + b"\xff\xff\xff\x7f" + text[4:])


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("root", "subgraphs", [], "no subgraph"),
        ("weights", "shape", [2**31 - 1, 4], r"tensor 1 \('w'\): level 0 has dense_size 2"),
        ("weights", "shape", [2, 5], "blocks of 2 do not divide"),
        ("weights", "shape", [2, -4], "negative"),
        ("weights", "shape", [], "no axis"),
        ("weights", "type", 17, "INT4"),
        ("weights", "type", 7, "describe 4 values, but its buffer holds 2"),
        ("weights", "type", 6, "holds bool"),
        ("weights", "buffer", 9, "buffer 9"),
        ("weights", "externalBuffer", 1, "another file"),
        ("bias", "shape", [10**6, 10**6], "8 bytes"),
        ("sparsity", "traversalOrder", [0, 1, 1], "traversal_order"),
        ("sparsity", "blockMap", [2], "block_map"),
        ("sparsity", "dimMetadata", [], "0 levels"),
        ("level", "format", 2, "format 2"),
        ("level", "arrayIndices", None, "no indices"),
        ("segments", "values", [0, 2], "2 segments; expected 3"),
        ("segments", "values", [0, 3, 2], r"must rise.*\[0 3 2\]"),
        ("indices", "values", [0, 2], "index 2; expected 0 to 1"),
        ("quantization", "scale", [1.0] * 3, "3 scales for axis 0"),
        ("quantization", "scale", [], "has no scale"),
        ("quantization", "detailsType", 1, "custom"),
        ("operator", "opcodeIndex", 5, "operator 0: .*operator code 5"),
        ("operator", "inputs", [0, 7], "tensor 7"),
        ("operator", "inputs", [0], "needs an input and weights"),
        ("operator", "inputs", [0, 2], r"weights have shape \(2,\)"),
        ("operator", "inputs", [0, 1, 0], "not a dense constant"),
        ("bias", "type", 1, "8 bytes has 4 elements"),
        ("options", "fusedActivationFunction", 5, "activation is 5"),
        ("options", "weightsFormat", 1, "weights_format"),
    ],
)
def test_inconsistent_files(tmp_path, part, field, value, message):
    model = layer_model()
    weights, operator = model.graph.tensors[1], model.graph.operators[0]
    level = weights.sparsity.dimMetadata[1]
    parts = {
        "root": model.root,
        "weights": weights,
        "bias": model.graph.tensors[2],
        "sparsity": weights.sparsity,
        "level": level,
        "segments": level.arraySegments,
        "indices": level.arrayIndices,
        "quantization": weights.quantization,
        "operator": operator,
        "options": operator.builtinOptions,
    }
    setattr(parts[part], field, value)
    (tmp_path / "bad.tflite").write_bytes(bytes(model))
    with pytest.raises(ValueError, match=f"bad.tflite.*{message}"):
        ct.tflite.read_fully_connected(tmp_path / "bad.tflite")


@pytest.mark.parametrize(
    ("zeros", "message"), [([0] * 3, "3 zero points"), ([0, 1], "zero point other than 0")]
)
def test_zero_points_that_cannot_be_applied(zeros, message):
    model = layer_model()
    model.graph.tensors[1].quantization.zeroPoint = zeros
    with pytest.raises(ValueError, match=message):
        ct.tflite.read_tensors(bytes(model), dequantize=True)


def test_a_bias_of_the_wrong_length():
    model = layer_model()
    model.graph.operators[0].inputs[2] = model.constant(np.ones(3, "f4"))
    with pytest.raises(ValueError, match=r"bias has shape \(3,\)"):
        ct.tflite.read_fully_connected(bytes(model))


@pytest.mark.parametrize("read", [ct.tflite.read_tensors, ct.tflite.read_fully_connected])
def test_cut_files(shared, read):
    content = (shared / "data/tflite/fc_int8_1x16.tflite").read_bytes()
    for length in [*range(0, len(content), 37), len(content) - 1]:
        with pytest.raises(ValueError, match="cut short|not a TFLite model"):
            read(content[:length])


def test_damage_gives_a_value_error_or_working_layers(rng):
    content = np.frombuffer(bytes(layer_model()), np.uint8)
    for position in range(len(content)):
        damaged, layers = content.copy(), []
        damaged[position] = rng.choice([0, 1, 127, 255, rng.integers(256)])
        with contextlib.suppress(ValueError), np.errstate(all="ignore"):
            layers = ct.tflite.read_fully_connected(damaged.data)
        assert all(layer.weights.dtype == np.float32 for layer in layers)


def test_sources_that_are_no_model(tmp_path):
    with pytest.raises(FileNotFoundError):
        ct.tflite.read_tensors(tmp_path / "absent.tflite")
    with pytest.raises(TypeError, match="not int"):
        ct.tflite.read_tensors(3)


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_an_operator_has_the_larger_of_its_two_codes(unset):
    model = layer_model()
    setattr(model.root.operatorCodes[0], unset, 0)
    assert len(ct.tflite.read_fully_connected(bytes(model))) == 1
