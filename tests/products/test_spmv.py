"""spmv, spmm and fully_connected: the arguments that `@` does not have."""

import numpy as np
import pytest

import ctensor as ct
from matrices import DTYPES, FORMATS, awkward_forms, dense_matrix, in_format, values


def forms(dense):
    return [*(in_format(dense, format) for format in FORMATS), ct.sparse(dense).optimize()]


@pytest.mark.parametrize("dtype", DTYPES[1:], ids=str)
@pytest.mark.parametrize("shape", [(), (3,), (300,)])
@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (2, 0), (1, 1), (3, 2), (0, 1)])
def test_alpha_and_beta(rng, dtype, shape, alpha, beta):
    dense = dense_matrix(rng, (70, 30), "u1").astype(dtype)
    x = values(rng, (30, *shape), "u1").astype(dtype)
    product = ct.spmm if shape else ct.spmv
    for a in forms(dense):
        before = values(rng, (70, *shape), "u1").astype((a @ x).dtype)
        out = before.copy()
        assert product(a, x, out=out, alpha=alpha, beta=beta) is out
        np.testing.assert_array_equal(out, alpha * (dense.real.astype("i8") @ x) + beta * before)


def test_complex_and_fractional_factors(rng):
    dense, x, out = (values(rng, shape, "c16") for shape in [(4, 6), 6, 4])
    expected = 0.5j * (dense @ x) + (1 - 2j) * out
    ct.spmv(ct.sparse(dense), x, out=out, alpha=0.5j, beta=np.complex64(1 - 2j))
    np.testing.assert_allclose(out, expected)


@pytest.mark.parametrize("shape", [(), (20,)])
def test_out_in_any_layout_is_overwritten_and_never_read(rng, shape):
    dense, x = dense_matrix(rng, (40, 30), "f4"), values(rng, (30, *shape), "f4")
    product = ct.spmm if shape else ct.spmv
    for a in forms(dense):
        outs = awkward_forms(np.full((40, *shape), np.nan, "f4"))
        del outs["read-only"]
        outs["tensor"] = ct.Tensor(outs["fortran"].copy())
        outs["padded"] = (
            np.full((40, 23), np.nan, "f4")[:, : shape[0]] if shape else outs["strided"]
        )
        for name, out in outs.items():
            assert product(a, x, out=out) is out
            np.testing.assert_array_equal(out, a @ x, err_msg=name)


def test_out_may_be_another_column_of_the_operands_array():
    both = np.array([[1.0, 0], [2, 0]])
    ct.spmv(ct.sparse(np.array([[1.0, 1], [0, 3]])), both[:, 0], out=both[:, 1])
    assert both.tolist() == [[1, 3], [2, 6]]


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_out_overlapping_an_input_is_refused(format):
    a, x = in_format(np.eye(3), format), np.ones(4)
    for out in [x[:3], x[1:], a.values]:
        with pytest.raises(ValueError, match="overlaps"):
            ct.spmv(a, x[:3], out=out)
    assert x.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"out": np.zeros(3)}, ValueError, r"shape \(2,\), not \(3,\)"),
        ({"out": np.zeros(2, "f4")}, TypeError, "float64, not float32"),
        ({"out": [0.0, 0.0]}, TypeError, "ndarray or a Tensor"),
        ({"out": np.broadcast_to(0.0, 2)}, ValueError, "read-only"),
        ({"beta": 1}, ValueError, "needs out"),
        ({"alpha": 1j}, TypeError, "real number"),
        ({"alpha": "2"}, TypeError, "real number"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        ct.spmv(ct.sparse(np.ones((2, 3))), np.ones(3), **options)


def test_wrong_operands():
    a = ct.sparse(np.ones((2, 3), int))
    with pytest.raises(TypeError, match="alpha must be an integer"):
        ct.spmv(a, np.ones(3, int), alpha=0.5)
    with pytest.raises(ValueError, match="spmm takes matrices"):
        ct.spmv(a, np.ones((3, 1)))
    with pytest.raises(ValueError, match="spmv takes vectors"):
        ct.spmm(a, np.ones(3))
    with pytest.raises(TypeError, match="SparseTensor"):
        ct.spmv(np.ones((2, 3)), np.ones(3))


ACTIVATIONS = {
    None: lambda y: y,
    "relu": lambda y: np.maximum(y, 0),
    "relu6": lambda y: np.clip(y, 0, 6),
    "relu_n1_to_1": lambda y: np.clip(y, -1, 1),
    "tanh": np.tanh,
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("batch", [(), (0,), (1,), (5,), (33,), (2, 3)])
@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "float64"])
def test_fully_connected(rng, isa, activation, batch, dtype):
    weights, bias = dense_matrix(rng, (300, 48), dtype), values(rng, 300, "f4")
    x = values(rng, (*batch, 48), "f4")
    for w in forms(weights):
        for given in [bias, None]:
            result = ct.fully_connected(x, w, given, activation)
            sums = x @ weights.astype("f8").T + (0 if given is None else bias)
            assert result.dtype == np.float32
            assert result.flags.c_contiguous
            np.testing.assert_allclose(result, ACTIVATIONS[activation](sums), atol=3e-5)


def test_an_activation_keeps_nan():
    w = ct.sparse(np.eye(2, dtype="f4"))
    np.testing.assert_array_equal(ct.fully_connected([np.nan, -1], w, None, "relu"), [np.nan, 0])


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (np.ones(2), {}, ValueError, "2 and 3"),
        (np.ones(3), {"bias": np.ones(3)}, ValueError, r"bias .* \(2,\)"),
        (np.ones(3), {"activation": "gelu"}, ValueError, "'tanh', not 'gelu'"),
        (np.ones(3, complex), {}, TypeError, "complex"),
    ],
)
def test_bad_layers(x, options, error, message):
    with pytest.raises(error, match=message):
        ct.fully_connected(x, ct.sparse(np.ones((2, 3))), **options)
