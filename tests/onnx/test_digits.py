"""Numbers that a rewrite could lose: large shifts, narrow types, NaN and infinity."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct

from .graphs import WIDTH, assert_same, check, ml_model, model, normal, plain, rows

W = normal(WIDTH, 3)
FIRST = np.eye(1, WIDTH)[0]
TYPES = {"float": np.float32, "double": np.float64}
ENDS = [
    "Y = MatMul(T, W)",
    "Y = ReduceL2(T, axis)",
    "U = Abs(T) Y = MatMul(U, W)",
    "U = MatMul(T, first) Y = Mul(U, mean)",
]


@pytest.mark.parametrize("end", ENDS)
@pytest.mark.parametrize("centre", [3, 2020, 1.7e9, -1.7e18])
@pytest.mark.parametrize("kind", TYPES)
def test_a_column_that_stays_close_to_its_centre(kind, centre, end):
    dtype, X = TYPES[kind], rows(dtype=TYPES[kind])
    unit = np.spacing(dtype(centre)) * (1 if kind == "float" else 2**24)
    X[:, 0] = dtype(centre) + unit * np.arange(len(X))
    constants = {"mean": centre * FIRST, "scale": np.where(FIRST, 1 / unit, 1), "W": W}
    constants = {name: value.astype(dtype) for name, value in constants.items()}
    constants |= {"axis": [1], "first": FIRST[:, None].astype(dtype)}
    inputs = f"{kind}[N, {WIDTH}] X"
    for body in "T = Sub(X, mean)", "S = Sub(X, mean) T = Mul(S, scale)":
        check(model(f"{body} {end}", inputs, **constants), X=X)


def test_a_sum_after_a_scale_is_rounded_as_the_model_rounds_it():
    X, scale = rows(), np.where(FIRST, 1 / 777, 1).astype(np.float32)
    X[:, 0] = 1.7e8 + 16 * np.arange(len(X))
    body = "S = Mul(X, scale) T = Add(S, shift) Y = MatMul(T, W)"
    check(model(body, scale=scale, shift=np.float32(-1.7e8 * FIRST) * scale, W=W), X=X)


@pytest.mark.parametrize("fill", [-999, 1e9, -3e38])
def test_a_full_row_does_not_depend_on_the_fill(fill):
    check(model("Y = MatMul(X, W)", W=W / 100), X=normal(4, WIDTH), fill=fill)


def test_a_wide_matrix_that_is_all_far_from_zero_is_fed_dense():
    serialized = model("Y = MatMul(X, W)", "float[N, 600] X", W=normal(600, 2))
    check(serialized, "MatMul would lose digits", X=normal(4, 600), fill=1e12)
    check(serialized, X=normal(4, 600), fill=-999)


@pytest.mark.parametrize("centre", [4000, 1.7e9, 1e15])
def test_an_rbf_kernel_with_a_column_of_large_numbers(centre):
    X, vectors = rows(), rows(4, seed=5)
    X[:, 0] = vectors[:, 0] = centre
    X[-1, 0] = 0
    settings = {"kernel_type": "RBF", "kernel_params": [0.1, 0.0, 0.0], "n_supports": 4}
    settings |= {"support_vectors": vectors, "coefficients": W[:4, 0], "rho": [0.0]}
    check(ml_model("SVMRegressor", **settings), X=X)


@pytest.mark.parametrize(
    "body",
    [
        "Y = ReduceMean(X, axis)",
        "Y = ReduceL2(X, axis)",
        "Y = Gemm<alpha = 0.001>(X, ones)",
        "T = MatMul(X, ones) Y = Mul(T, small)",
        "T = Mul(X, X) U = ReduceMean(T, axis) Y = Sqrt(U)",
    ],
)
def test_float16_is_rounded_at_the_end(body):
    X = np.zeros((3, 70_000), np.float16)
    X[0, :1000], X[1, :2] = 300, (3, 4)
    constants = {"ones": np.ones((70_000, 1), np.float16), "small": np.float16(0.001), "axis": [1]}
    serialized = model(body, "float16[N, 70000] X", **constants)
    session = ct.onnx.InferenceSession(serialized)
    assert "served sparse" in session.explain()
    assert_same(session.run(None, {"X": ct.sparse(X)}), plain(serialized, X=X), 2e-3)


@pytest.mark.parametrize("kind", ["Sum", "Mean", "L1", "L2", "SumSquare"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_sums_of_integers_do_not_wrap(dtype, kind):
    serialized, X = model(f"Y = Reduce{kind}(X, axis)", f"{dtype}[N, 4] X", axis=[1]), rows(5, 4)
    session, X = ct.onnx.InferenceSession(serialized), (9 * X).astype(dtype)
    assert "served sparse" in session.explain()
    for batch in X, np.vstack([X, np.full((1, 4), np.iinfo(dtype).max // 2, dtype)]):
        assert_same(session.run(None, {"X": ct.sparse(batch)}), plain(serialized, X=batch))


@pytest.mark.parametrize(
    "body",
    [
        "Y = MatMul(X, W)",
        "T = MatMul(X, W) Y = Softmax<axis = 0>(T)",
        "T = MatMul(X, W) Y = ai.onnx.ml.ZipMap<classlabels_int64s = [0, 1, 2]>(T)",
        'T = ai.onnx.ml.Normalizer<norm = "L1">(X) Y = Gather<axis = 1>(T, few)',
        "T = ReduceSum(X, axis) U = Div(X, T) Y = Gather<axis = 1>(U, few)",
        "T = ReduceSum(X, axis) U = Mul(X, T) Y = Gather<axis = 1>(U, few)",
    ],
)
def test_rows_with_nan_or_infinity_get_the_answer_of_onnxruntime(body):
    X, weights = rows(60, 3000), normal(3000, 3)
    X[0, 5], X[17, 1], X[18, 2], X[59, :2], X[30] = np.nan, np.inf, -np.inf, 3e38, 0
    X[30, :2], weights[:2] = (1, -1), 1
    serialized = model(body, "float[N, 3000] X", W=weights, few=[0, 1, 2], axis=[1])
    session = ct.onnx.InferenceSession(serialized)
    assert "served sparse" in session.explain()
    assert_same(session.run(None, {"X": ct.sparse(X)}), plain(serialized, X=X), 1e-3)


def test_a_row_on_a_centre_has_nan_for_its_distance_only_if_onnxruntime_says_so():
    centres = rows(40, 600)
    body = """S = ReduceSumSquare(X, axis) T = Gemm<alpha = -2.0, transB = 1>(X, centres)
              U = Add(S, T) V = Add(U, squares) Y = Sqrt(V)"""
    squares = np.square(centres).sum(axis=1)
    serialized = model(body, "float[N, 600] X", centres=centres, squares=squares, axis=[1])
    session = ct.onnx.InferenceSession(serialized)
    assert "served sparse" in session.explain()
    for row in centres[:, None]:
        (actual,), (expected,) = session.run(None, {"X": ct.sparse(row)}), plain(serialized, X=row)
        assert not (np.isnan(actual) & ~np.isnan(expected)).any()
        np.testing.assert_allclose(np.nan_to_num(actual), np.nan_to_num(expected), atol=0.1)


def test_only_the_row_with_nan_is_made_dense():
    width = 2**16
    A = sp.random_array((500, width), density=1e-4, format="csr", dtype=np.float32, rng=0)
    A.data[100], weights = np.nan, normal(width, 2)
    serialized = model("Y = MatMul(X, W)", f"float[N, {width}] X", W=weights)
    session = ct.onnx.InferenceSession(serialized)
    tracemalloc.start()
    actual = session.run(None, {"X": A})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 4 * width
    assert_same(actual, [A @ weights])
    with pytest.raises(MemoryError, match="dense because of a row with NaN or infinity"):
        ct.onnx.InferenceSession(serialized, max_dense_bytes=1000).run(None, {"X": A})
