"""Plans: each layout is reached on purpose, and gives the matrix's products and the matrix back."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import DTYPES, assert_product, dense_matrix, values, with_row_lengths


def banded(rng):
    return sp.diags_array([1.0] * 5, offsets=[-40, -1, 0, 1, 40], shape=(3001, 3001), format="csr")


def mesh(rng):
    """Nodes with one to seven unknowns, each coupled to all those of the node's neighbours."""
    nodes = sp.random_array((300, 300), density=0.04, rng=rng, format="csr")
    unknowns = np.repeat(np.arange(300), rng.integers(1, 8, 300))
    return nodes[unknowns][:, unknowns]


def far_mesh(rng):
    return sp.kron(far_columns(rng), np.ones((3, 1)), "csr")


def pruned(rng):
    return sp.random_array((203, 700), density=0.2, rng=rng)


def alike_rows(rng):
    return with_row_lengths(rng, np.full(2999, 7), 5000)


def power_law(rng):
    return with_row_lengths(rng, np.minimum(rng.zipf(1.7, 5003) - 1, 900), 5000)


def far_columns(rng):
    return with_row_lengths(rng, rng.integers(0, 30, 500), 150_000)


def long_rows(rng):
    return with_row_lengths(rng, rng.integers(0, 900, 401), 40_000)


def shuffled_graph(rng):
    """Each node has 12 neighbours on a ring, or none, and the nodes come in no order."""
    nodes = np.arange(30_001).repeat(12)
    edges = nodes % 50 > 0, (nodes, (nodes + rng.integers(-15, 15, len(nodes))) % 30_001)
    order = rng.permutation(30_001)
    graph = sp.csr_array(edges)[order][:, order]
    graph.eliminate_zeros()
    return graph


def word_counts(rng):
    """Documents of uneven length, in which a few words are far more common than the rest."""
    rows = np.arange(1500).repeat(rng.integers(0, 150, 1500))
    words = np.minimum(rng.zipf(1.2, len(rows)), 9000) * 7919 % 9001
    return sp.csr_array((np.ones(len(rows)), (rows, words)), (1500, 9001))


LAYOUTS = {
    banded: "ordered slices, diagonals",
    mesh: "sorted slices of twin rows, 16-bit columns",
    far_mesh: "sorted slices of twin rows, 32-bit columns",
    pruned: "sorted slices, 16-bit columns",
    word_counts: "sorted slices, 16-bit columns",
    alike_rows: "ordered slices, 16-bit columns",
    power_law: "sorted slices, 16-bit columns",
    far_columns: "sorted slices, 32-bit columns",
    long_rows: "sorted slices in panels of",
    shuffled_graph: "reordered rows",
}

WINDOWED = [pruned, word_counts]

# How values are drawn, by the type that a plan should store them in.
PACKINGS = {
    "no": lambda rng, n: np.full(n, 0.3),
    "int8": lambda rng, n: rng.integers(1, 128, n) * rng.choice([-1, 1], n),
    "int16": lambda rng, n: rng.integers(1, 30_000, n),
    "float16": lambda rng, n: rng.integers(1, 1000, n) / 64,
    "float32": lambda rng, n: rng.standard_normal(n, np.float32),
}


def filled(make, rng, dtype, draw=None):
    matrix = sp.csr_array(make(rng))
    matrix.sum_duplicates()
    matrix.data = (draw(rng, matrix.nnz) if draw else rng.standard_normal(matrix.nnz)).astype(dtype)
    return matrix


each_layout = pytest.mark.parametrize("make", LAYOUTS, ids=lambda make: make.__name__)


@each_layout
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_layouts(rng, isa, make, dtype):
    matrix = filled(make, rng, dtype)
    a = ct.sparse(matrix)
    plan = a.optimize()
    expected = "% in windows" if isa == "avx512" and make in WINDOWED else LAYOUTS[make]
    assert (": csr;" if isa == "portable" else expected) in repr(plan)
    assert plan.nbytes <= 1.1 * a.nbytes
    assert plan.to_sparse() == a
    for shape in [(), (2,), (3,), (4,), (7,), (8,), (9,), (260,)]:
        x = np.resize(values(rng, 10_007, dtype), (matrix.shape[1], *shape))
        assert_product(plan @ x, matrix, x)
    left = values(rng, matrix.shape[0], dtype)
    assert_product(left @ plan, matrix.T, left)


@pytest.mark.parametrize(
    "make", [banded, mesh, power_law, *WINDOWED], ids=lambda make: make.__name__
)
@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_values_are_packed_without_loss(rng, isa, make, packing, dtype):
    matrix = filled(make, rng, dtype, PACKINGS[packing])
    plan = ct.sparse(matrix).optimize()
    assert (": csr;" if isa == "portable" else f", {packing} values") in repr(plan)
    np.testing.assert_array_equal(plan.to_sparse().values, matrix.data, strict=True)
    for shape in [(), (3,), (4,), (8,), (70,)]:
        x = values(rng, (matrix.shape[1], *shape), dtype)
        assert_product(plan @ x, matrix, x)


@each_layout
@pytest.mark.parametrize("shape", [(), (8,)])
def test_padding_spreads_no_nan(rng, isa, make, shape):
    matrix = filled(make, rng, "float32")
    poisoned = rng.random(matrix.shape[1]) < 0.3 * matrix.shape[0] / matrix.nnz
    poisoned[0] = True
    x = np.ones((matrix.shape[1], *shape), np.float32)
    x[poisoned] = np.nan
    np.testing.assert_array_equal(np.isnan(ct.sparse(matrix).optimize() @ x), np.isnan(matrix @ x))


@each_layout
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_padding_turns_no_infinity_into_nan(rng, isa, make, dtype):
    matrix = abs(filled(make, rng, dtype))
    x = np.where(
        rng.random(matrix.shape[1]) < 0.3 * matrix.shape[0] / matrix.nnz, np.inf, 1
    ).astype(dtype)
    np.testing.assert_allclose(ct.sparse(matrix).optimize() @ x, matrix @ x, rtol=1e-4)


@each_layout
@pytest.mark.parametrize("packing", ["int8", "int16"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_integers_are_exact(rng, isa, make, packing, dtype):
    matrix = filled(make, rng, dtype, PACKINGS[packing])
    x = rng.integers(-50, 50, matrix.shape[1], dtype)
    np.testing.assert_array_equal(ct.sparse(matrix).optimize() @ x, matrix @ x)


@pytest.mark.parametrize("make", WINDOWED, ids=lambda make: make.__name__)
@pytest.mark.parametrize("packed_as", ["int16", "int64", "float32", "float64"])
@pytest.mark.parametrize("dtype", ["int32", "float32", "float64", "complex64"])
def test_operands_of_another_type(rng, isa, make, packed_as, dtype):
    matrix = filled(make, rng, packed_as, PACKINGS["int8"])
    plan = ct.sparse(matrix).optimize()
    for shape in [(), (3,), (4,), (8,)]:
        x = rng.integers(-9, 9, (matrix.shape[1], *shape)).astype(dtype)
        np.testing.assert_array_equal(plan @ x, matrix @ x)
        if dtype != "complex64":
            np.testing.assert_array_equal(ct.fully_connected(x.T, plan), (matrix @ x).T)


@each_layout
def test_wide_operands_run_on_the_plans_own_copy_of_the_matrix(rng, make):
    matrix = filled(make, rng, "float32")
    a, x = ct.sparse(matrix), values(rng, (matrix.shape[1], 9), "float32")
    plan, expected = a.optimize(), a @ x
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(plan.__matmul__, [x] * 4):
            np.testing.assert_array_equal(found, expected)
    plan.to_sparse().values[:] = 0
    np.testing.assert_array_equal(plan @ x, expected)


def test_even_rows_with_one_shared_column_stay_in_order(isa):
    rows = np.arange(40_000)
    columns = np.stack([rows, np.full_like(rows, 40_000)], 1).ravel()
    matrix = sp.csr_array((np.tile(np.float32([1, -1]), 40_000), (rows.repeat(2), columns)))
    assert "windows" not in repr(ct.sparse(matrix).optimize())


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(), (5,)])
def test_reordered_rows_are_scaled_and_added_in_their_own_places(rng, order, shape):
    matrix = filled(shuffled_graph, rng, "float64")
    plan, x = ct.sparse(matrix).optimize(), values(rng, (30_001, *shape), "float64")
    out = np.asarray(values(rng, (60_002, *shape), "float64"), order=order)[::-2]
    expected = 2 * (matrix @ x) - 3 * out
    (ct.spmm if shape else ct.spmv)(plan, x, out=out, alpha=2, beta=-3)
    np.testing.assert_allclose(out, expected, atol=1e-10)


def test_reordered_rows_get_their_own_biases(rng):
    matrix = filled(shuffled_graph, rng, "float32")
    x, bias = values(rng, (3, 30_001), "float32"), values(rng, 30_001, "float32")
    found = ct.fully_connected(x, ct.sparse(matrix).optimize(), bias, "relu")
    np.testing.assert_allclose(found, np.maximum(x @ matrix.T + bias, 0), atol=1e-3)


def test_rows_stay_in_order_where_no_order_helps(rng):
    matrix = with_row_lengths(rng, np.full(30_000, 12), 30_000)
    assert "reordered" not in repr(ct.sparse(matrix).optimize())


@pytest.mark.parametrize(
    ("block", "layout"),
    [((1, 4), "block_sparse"), ((8, 8), "block_sparse"), ((3, 3), "twin"), ((8, 2), "twin")],
)
def test_only_blocks_that_fill_vectors_are_kept(rng, block, layout):
    pattern = sp.random_array((40, 400), density=0.03, rng=rng)
    matrix = filled(lambda _: sp.kron(pattern, np.ones(block)), rng, "float32")
    plan, x = ct.sparse(matrix.tobsr(block)).optimize(), values(rng, matrix.shape[1], "float32")
    assert layout in repr(plan)
    assert_product(plan @ x, matrix, x)


def test_a_stencil_stores_its_diagonals_once(isa):
    matrix = sp.diags_array([1.5, -4.1, 1.5], offsets=[-1, 0, 1], shape=(50_001,) * 2, format="csr")
    plan, x = ct.sparse(matrix).optimize(), np.sin(np.arange(50_001))
    assert plan.nbytes < 0.1 * matrix.nnz or isa == "portable"
    assert_product(plan @ x, matrix, x)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_wide_operands_of_every_dtype(rng, dtype):
    dense, x = dense_matrix(rng, (40, 50), dtype), values(rng, (50, 70), dtype)
    assert_product(ct.sparse(dense).optimize() @ x, dense, x)


@pytest.mark.parametrize("value", [2**53 + 1, np.iinfo(np.int64).min, -0.0, np.nan, 1 + 2.0**-40])
def test_an_awkward_value_survives(value):
    data = np.ones(200, np.asarray(value).dtype)
    data[-1] = value
    a = ct.SparseTensor.csr(data, np.arange(200), np.arange(0, 201, 10), (20, 200))
    assert a.optimize().to_sparse().values.tobytes() == data.tobytes()


def test_a_plan_is_a_snapshot(rng):
    matrix, x = filled(power_law, rng, "float64"), values(rng, 5000, "float64")
    plan = ct.sparse(matrix, copy=False).optimize()
    before = plan @ x
    matrix.data[:] = 0
    matrix.indices[:] = -1
    np.testing.assert_array_equal(plan @ x, before)


def test_attributes_transpose_and_copies(rng):
    matrix = filled(far_columns, rng, "float32")
    a = ct.sparse(matrix)
    plan = ct.Plan(a)
    assert (plan.shape, plan.ndim, plan.dtype, plan.nnz) == (a.shape, 2, a.dtype, a.nnz)
    assert repr(plan).endswith(f"{plan.nbytes / plan.nnz:.2f} bytes per entry>")
    assert plan.T is plan.T
    assert plan.T.to_sparse() == a.T
    for twin in [pickle.loads(pickle.dumps(plan)), copy.deepcopy(plan)]:
        assert repr(twin) == repr(plan)
        assert twin.to_sparse() == a


def test_what_a_plan_refuses():
    plan = ct.sparse(np.eye(2)).optimize()
    with pytest.raises(TypeError, match="toarray"):
        np.asarray(plan)
    with pytest.raises(TypeError):
        np.ones((2, 2)) + plan
    with pytest.raises(TypeError, match="SparseTensor"):
        ct.Plan(np.eye(2))
    with pytest.raises(ValueError, match=r"only a matrix.*\(2, 2, 2\)"):
        ct.sparse(np.ones((2, 2, 2))).optimize()
