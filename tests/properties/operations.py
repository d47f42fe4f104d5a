"""Every public operation on a SparseTensor, as a function that draws the arguments for one call."""

import copy
import math
import operator
import pickle
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from hypothesis import strategies as st

import ctensor as ct
import onnx
from matrices import FORMATS, INDEX_DTYPES
from properties.model import (
    Case,
    arrays,
    block_shapes,
    densify,
    dtypes,
    forms,
    in_form,
    seeds,
    small_numbers,
    tensors_of,
)

OPERATIONS = {}


def operation(*, needs=lambda A: True, products=False):
    """Lists an operation. `products` skip absent entries, so NaN does not spread as in numpy."""

    def register(function):
        function.applies_to, function.takes_nan = needs, not products
        OPERATIONS[function.__name__] = function
        return function

    return register


def is_matrix(A):
    return A.ndim == 2


def one_of(draw, *choices):
    return draw(st.sampled_from(choices))


def same(dense):
    return dense


def wide(dense):
    """In the precision that the expected sums are taken in."""
    return dense.astype(np.result_type(dense, np.float64))


# ---- Construction and conversion


@operation()
def rebuild(draw, A):
    """From awkward copies of its own arrays."""
    value_form, index_form = draw(forms), draw(forms)
    index = one_of(draw, *INDEX_DTYPES[max(A.nnz, *A.shape) >= 2**16 :], np.uint32, np.uint64)
    copy = one_of(draw, None, True)

    def ours(A):
        indices = {key: in_form(at.astype(index), index_form) for key, at in A.indices.items()}
        values = in_form(A.values.copy(), value_form)
        return ct.SparseTensor(A.format, values, indices, A.shape, copy=copy)

    return Case(ours, same)


@operation()
def from_dense(draw, A):
    form, wrap = draw(forms), one_of(draw, np.asarray, ct.Tensor)
    format = one_of(draw, None, *FORMATS) if A.ndim == 2 else None
    return Case(lambda A: ct.sparse(wrap(in_form(A.toarray(), form)), format), same)


@operation(needs=is_matrix)
def from_rows(draw, A):
    def ours(A):
        rows = [{j: row[j].item() for j in np.flatnonzero(row)[::-1]} for row in A.toarray()]
        return ct.from_rows(rows, A.shape[1], dtype=A.dtype)

    return Case(ours, same)


@operation(needs=is_matrix)
def asformat(draw, A):
    format = one_of(draw, *FORMATS)
    block = draw(block_shapes(A.shape)) if format == "block_sparse" else None
    return Case(lambda A: A.asformat(format, block), same)


@operation(needs=is_matrix)
def convert_as_scipy(draw, A):
    name, copy = one_of(draw, "tocsr", "tocsc", "tocoo"), one_of(draw, None, True, False)
    return Case(lambda A: getattr(A, name)(copy=copy), same)


@operation()
def drop_zeros(draw, A):
    return Case(ct.SparseTensor.drop_zeros, same)


@operation(needs=is_matrix)
def to_padded(draw, A):
    ranked = draw(st.booleans())

    def ours(A):
        ids, values = A.to_padded(ranked=ranked)
        dense = np.zeros((A.shape[0], A.shape[1] + 1), A.dtype)  # the last column takes the padding
        np.put_along_axis(dense, ids, values, 1)
        return dense[:, :-1]

    return Case(ours, same)


@operation(products=True)
def astype(draw, A):
    dtype = draw(dtypes)
    if A.dtype.kind in "fc" and dtype.kind in "iu":  # numpy leaves what does not fit undefined
        dtype = np.dtype(np.int32)

    def cast(x):
        with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
            return x.astype(dtype)

    return Case(cast)


@operation()
def toarray(draw, A):
    form = one_of(draw, None, "plain", "fortran", "strided", "reversed")
    return Case(lambda A: A.toarray(form and in_form(np.ones(A.shape, A.dtype), form)), same)


@operation()
def duplicate(draw, A):
    protocol = one_of(draw, 4, 5)
    ways = ct.SparseTensor.copy, copy.copy, copy.deepcopy
    return Case(one_of(draw, *ways, lambda A: pickle.loads(pickle.dumps(A, protocol))), same)


@operation(needs=lambda A: A.dtype != np.float16)
def through_scipy(draw, A):
    return Case(lambda A: ct.sparse(A.to_scipy()), same)


@operation(needs=lambda A: is_matrix(A) and 0 not in A.shape)
def through_a_tuple(draw, A):
    def listed(A):
        coo = A.tocoo()
        return coo.values, tuple(coo.indices["coo_indices"].T)

    def compressed(A):
        csr = A.tocsr()
        return csr.values, *csr.indices.values()

    parts = one_of(draw, listed, compressed)
    return Case(lambda A: ct.sparse(parts(A), shape=A.shape), same)


@operation()
def through_torch(draw, A):
    def ours(A):
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "is in beta state"
            return ct.sparse(A.to_torch())

    return Case(ours, same)


@operation(needs=lambda A: A.dtype in ("f4", "f8", "i4", "i8"))
def through_onnxruntime(draw, A):
    return Case(lambda A: ct.sparse(A.to_ort_value()), same)


@operation()
def through_a_proto(draw, A):
    return Case(lambda A: ct.onnx.from_proto(ct.onnx.to_proto(A)), same)


@operation(needs=lambda A: is_matrix(A) and max(A.nnz, *A.shape) < 2**16)
def through_sparsity(draw, A):
    def ours(A):
        rows = A if A.format == "block_sparse" else A.asformat("csr")
        return ct.SparseTensor.from_sparsity(rows.values, rows.to_sparsity(), A.shape)

    return Case(ours, same)


@operation()
def through_a_file(draw, A):
    suffix = one_of(draw, ".npz", ".mtx", ".mtx.gz") if A.ndim == 2 else ".npz"
    mmap = suffix == ".npz" and draw(st.booleans())

    def ours(A):
        with tempfile.TemporaryDirectory() as folder:
            ct.save(Path(folder, "a" + suffix), A)
            loaded = ct.load(Path(folder, "a" + suffix), mmap=mmap)
        return loaded if suffix == ".npz" else loaded.astype(A.dtype)

    return Case(ours, same)


@operation(needs=lambda A: is_matrix(A) and A.dtype in ("f4", "f8", "i4", "i8"))
def through_svmlight(draw, A):
    def ours(A):
        with tempfile.TemporaryDirectory() as folder:
            ct.io.write_svmlight(Path(folder, "a.svm"), A, np.ones(A.shape[0]))
            return ct.io.read_svmlight(Path(folder, "a.svm"), dtype=A.dtype).X

    return Case(ours, same)


@operation()
def show(draw, A):
    return Case(
        lambda A: str(A.shape) in repr(A) and str(A.shape) in A._repr_html_(), lambda _: True
    )


# ---- Structure


@operation()
def transpose(draw, A):
    axes = draw(st.none() | st.permutations(range(A.ndim)))
    return Case(lambda x: x.T if axes is None else x.transpose(axes))


@operation()
def reshape(draw, A):
    sides, rest = [], math.prod(A.shape)
    for _ in range(draw(st.integers(0, 3))):
        sides.append(one_of(draw, *(n for n in range(1, 13) if rest % n == 0)))
        rest //= sides[-1]
    shape = draw(st.permutations([*sides, one_of(draw, rest, -1, rest, rest + 1)]))
    return Case(lambda x: x.reshape(shape))


def basic_keys(side):
    return st.one_of(st.just(slice(None)), st.slices(side), st.integers(-side - 1, side))


@st.composite
def array_keys(draw, side):
    if side and draw(st.booleans()):  # numpy lets an empty mask pass for an axis of any length
        return in_form(draw(seeds).random(side) < 0.5, draw(forms))
    ids = draw(st.lists(st.integers(-side, max(side - 1, 0)), max_size=9))
    return ids if draw(st.booleans()) else in_form(np.array(ids, "i4"), draw(forms))


@operation()
def index(draw, A):
    keys = [draw(basic_keys(side)) for side in A.shape[: draw(st.integers(1, A.ndim))]]
    if draw(st.booleans()):
        axis = draw(st.integers(0, len(keys) - 1))
        keys[axis] = draw(array_keys(A.shape[axis]))
    for extra in one_of(draw, (), (), (None,), (...,), (None, ...)):
        keys.insert(draw(st.integers(0, len(keys))), extra)
    return Case(lambda x: x[tuple(keys)])


@operation()
def index_by_mask(draw, A):
    return Case(lambda x: x[abs(x) > 1])


@operation(needs=lambda A: 0 not in A.shape)
def index_a_grid(draw, A):
    rng = draw(seeds)
    key = np.ix_(*(rng.integers(-side, side, draw(st.integers(0, 5))) for side in A.shape))
    return Case(lambda x: x[key])


@operation(needs=lambda A: 0 not in A.shape)
def index_points(draw, A):
    rng, count = draw(seeds), draw(st.integers(0, 40))
    key = tuple(rng.integers(-side, side, count) for side in A.shape)
    return Case(lambda x: x[key])


@operation(needs=is_matrix)
def diagonal(draw, A):
    offset = draw(st.integers(-9, 9))
    return Case(lambda x: x.diagonal(offset))


@operation(needs=is_matrix)
def trace(draw, A):
    offset = draw(st.integers(-9, 9))
    return Case(lambda x: np.trace(x, offset), exact=False)


@operation(needs=lambda A: is_matrix(A) and 0 not in A.shape)
def with_diagonal(draw, A):
    k = draw(st.integers(1 - A.shape[0], A.shape[1] - 1))
    on = np.eye(*A.shape, k, dtype=bool)
    values = draw(arrays(one_of(draw, (), (on.sum(),)), st.just(A.dtype)))

    def numpys(a):
        result = a.copy()
        result[on] = values
        return result

    return Case(lambda A: A.with_diagonal(values, k), numpys)


@operation(needs=is_matrix)
def stack(draw, A):
    axis = one_of(draw, 0, 1)
    parts = []
    for _ in range(draw(st.integers(0, 2))):
        shape = tuple(draw(st.integers(0, 4)) if i == axis else A.shape[i] for i in (0, 1))
        parts.append(draw(tensors_of(shape) | arrays(shape)))
    place = draw(st.integers(0, len(parts)))
    models = [densify(part) if isinstance(part, ct.SparseTensor) else part for part in parts]

    def numpys(a):
        ordered = [*models[:place], a, *models[place:]]
        return np.concatenate(ordered, axis, dtype=np.result_type(*ordered))

    return Case(lambda A: (ct.vstack, ct.hstack)[axis]([*parts[:place], A, *parts[place:]]), numpys)


# ---- Builders


def any_format(draw):
    return one_of(draw, None, "csr", "csc", "coo")


@operation(needs=is_matrix)
def eye_array(draw, A):
    k, format = draw(st.integers(-A.shape[0], A.shape[1])), any_format(draw)
    return Case(
        lambda A: ct.eye_array(*A.shape, k=k, dtype=A.dtype, format=format),
        lambda a: np.eye(*a.shape, k, a.dtype),
    )


@operation(needs=lambda A: is_matrix(A) and 0 not in A.shape)
def diags_array(draw, A):
    inside = st.integers(1 - A.shape[0], A.shape[1] - 1)
    offsets, format = draw(st.lists(inside, min_size=1, max_size=4, unique=True)), any_format(draw)

    def ours(A):
        diagonals = [A.diagonal(k) for k in offsets]
        return ct.diags_array(diagonals, offsets=offsets, shape=A.shape, format=format)

    kept = sum(np.eye(*A.shape, k) for k in offsets) > 0
    return Case(ours, lambda a: np.where(kept, a, np.zeros_like(a)))


def small_matrix(draw):
    return other_tensor(draw, (draw(st.integers(0, 3)), draw(st.integers(0, 3))))


@operation(needs=is_matrix, products=True)
def kron(draw, A):
    (B, b), format, flip = small_matrix(draw), any_format(draw), draw(st.booleans())
    if flip:
        return Case(lambda A: ct.kron(B, A, format), lambda a: np.kron(b, a))
    return Case(lambda A: ct.kron(A, B, format), lambda a: np.kron(a, b))


@operation(needs=is_matrix)
def join_blocks(draw, A):
    (B, b), format = small_matrix(draw), any_format(draw)

    def numpys(a):
        whole = np.zeros(np.add(a.shape, b.shape), np.result_type(a, b))
        whole[: a.shape[0], : a.shape[1]], whole[a.shape[0] :, a.shape[1] :] = a, b
        return whole

    if draw(st.booleans()):
        return Case(lambda A: ct.block_diag([A, B], format), numpys)
    return Case(lambda A: ct.block_array([[A, None], [None, B]], format=format), numpys)


# ---- Element by element


def other_tensor(draw, shape):
    B = draw(tensors_of(shape))
    return B, densify(B)


def keeping_zero(function):
    """`function` for the model, refusing as ctensor does if the result would not be sparse."""

    def checked(dense):
        if np.any(function(np.zeros((1,) * dense.ndim, dense.dtype)) != 0):
            raise TypeError("turns dense")
        return function(dense)

    return checked


@operation()
def unary(draw, A):
    ufuncs = np.sqrt, np.log1p, np.sign, np.square, np.conj, np.tanh, np.isnan, np.floor, np.exp
    function = one_of(draw, operator.neg, abs, np.real, np.imag, np.nan_to_num, *ufuncs)
    return Case(function, keeping_zero(function), exact=False)


@operation()
def with_tensor(draw, A):
    ufuncs = np.maximum, np.minimum, np.not_equal, np.greater, np.logical_and
    function = one_of(draw, operator.add, operator.sub, operator.mul, operator.xor, *ufuncs)
    if draw(st.booleans()):
        return Case(lambda x: function(x, x))
    broadcast = tuple(one_of(draw, side, side, 1) for side in A.shape)
    B, b = other_tensor(draw, broadcast[draw(st.integers(0, A.ndim - 1)) :])
    return Case(lambda A: function(A, B), lambda a: function(a, b))


@operation()
def with_scalar(draw, A):
    function = one_of(draw, operator.mul, operator.truediv, operator.add, np.greater, np.minimum)
    scalar = one_of(draw, 2, 0, -1, 0.5, True, np.float32(4), np.int8(3), np.float64(2), 300)
    flip = draw(st.booleans())

    def call(x):
        return function(scalar, x) if flip else function(x, scalar)

    return Case(call, keeping_zero(call), exact=False)


@operation()
def times_dense(draw, A):
    shape = tuple(one_of(draw, side, 1) for side in A.shape[draw(st.integers(0, A.ndim - 1)) :])
    factor, flip = draw(arrays(shape)), draw(st.booleans())
    return Case(lambda x: factor * x if flip else x * factor)


@operation()
def equals(draw, A):
    if draw(st.booleans()):
        return Case(lambda A: A.equals(A.toarray()), lambda a: np.array_equal(a, a))
    B, b = other_tensor(draw, A.shape)
    return Case(
        lambda A: [A == B, A != B], lambda a: np.array_equal(a, b) == np.array([True, False])
    )


@operation()
def allclose(draw, A):
    (B, b), atol = other_tensor(draw, A.shape), one_of(draw, 0, 3.5, 100)
    other = one_of(draw, B, b)
    return Case(lambda A: np.allclose(A, other, atol=atol), lambda a: np.allclose(a, b, atol=atol))


# ---- Reductions


def draw_axes(draw, A):
    axis = st.integers(-A.ndim, A.ndim)
    several = st.lists(st.integers(0, A.ndim - 1), unique=True, min_size=1).map(tuple)
    return {"axis": draw(st.none() | axis | several), "keepdims": draw(st.booleans())}


@operation()
def total(draw, A):
    skip_nan = np.nansum, np.nanmean, np.nanvar, np.nanstd
    function, options = one_of(draw, np.sum, np.mean, np.var, np.std, *skip_nan), draw_axes(draw, A)

    def quietly(x):
        with warnings.catch_warnings(action="ignore"):  # of an empty axis
            return function(x, **options)

    def numpys(a):
        dtype = function(np.ones(1, a.dtype)).dtype
        return quietly(a if dtype.kind in "iu" else wide(a)).astype(dtype)

    return Case(quietly, numpys, exact=False)


@operation()
def extreme(draw, A):
    name, options = one_of(draw, "max", "min", "argmax", "argmin"), draw_axes(draw, A)
    return Case(lambda x: getattr(x, name)(**options))


@operation(needs=lambda A: 0 not in A.shape)
def nan_extreme(draw, A):
    function = one_of(draw, np.nanmax, np.nanmin, np.nanargmax, np.nanargmin)
    options = draw_axes(draw, A)

    def quietly(x):
        with warnings.catch_warnings(action="ignore"):  # of a slice that is all NaN
            return function(x, **options)

    return Case(quietly)


@operation(needs=lambda A: 0 not in A.shape)
def norm(draw, A):
    options = draw_axes(draw, A) | {"ord": one_of(draw, 2, 1, 0, 3, np.inf, -np.inf)}

    def numpys(a):
        dtype = np.finfo(a.dtype).dtype if a.dtype.kind in "fc" else np.float64
        return np.linalg.vector_norm(wide(a), **options).astype(dtype)

    return Case(lambda A: np.linalg.vector_norm(A, **options), numpys, exact=False)


@operation()
def count_nonzero(draw, A):
    options = draw_axes(draw, A)
    return Case(lambda A: A.count_nonzero(**options), lambda a: np.count_nonzero(a, **options))


@operation()
def any_or_all(draw, A):
    name, options = one_of(draw, "any", "all"), draw_axes(draw, A)
    return Case(lambda x: getattr(x, name)(**options))


@operation()
def nonzero(draw, A):
    return Case(np.argwhere)


@operation(needs=is_matrix, products=True)
def normalize(draw, A):
    norm, axis = one_of(draw, "l2", "l1", "max"), one_of(draw, 1, 0)

    def numpys(a):
        size = abs(wide(a))
        norms = {
            "l1": size.sum(axis, keepdims=True),
            "l2": np.sqrt((size**2).sum(axis, keepdims=True)),
            "max": size.max(axis, keepdims=True, initial=0),
        }[norm]
        return (a / np.where(norms, norms, 1)).astype(a.dtype if a.dtype.kind in "fc" else "f8")

    return Case(lambda A: ct.normalize(A, norm, axis), numpys, exact=False)


def largest(a, k, axis=1):
    order = np.argsort(np.where(a != 0, -wide(a), np.inf), axis, kind="stable")
    return np.where(np.argsort(order, axis) < k, a, np.zeros_like(a))


@operation(needs=lambda A: is_matrix(A) and A.dtype.kind != "c", products=True)
def top_k(draw, A):
    k, axis = draw(st.integers(0, 9)), one_of(draw, 1, 0)
    return Case(lambda A: ct.top_k(A, k, axis), lambda a: largest(a, k, axis))


# ---- Products


def product(left, right):
    dtype = np.result_type(left, right)
    if dtype.kind in "iu" and dtype.itemsize < 4:
        dtype = np.dtype(np.uint32 if dtype.kind == "u" else np.int32)
    if dtype.kind in "biu":
        return left.astype(dtype) @ right.astype(dtype)
    return (wide(left) @ wide(right)).astype(dtype)


def other_sides(A):
    return st.sampled_from([1, 2, 0, 3] + [8, 9, 17, 33, 70] * (max(A.shape) < 1000))


def maybe_packed(draw):
    return one_of(draw, same, ct.SparseTensor.optimize)


@operation(needs=is_matrix, products=True)
def times_array(draw, A):
    rest = () if draw(st.booleans()) else (draw(other_sides(A)),)
    pack, wrap, on_left = maybe_packed(draw), one_of(draw, same, ct.Tensor), draw(st.booleans())
    shape = (*rest, A.shape[0]) if on_left else (A.shape[1], *rest)
    x = draw(arrays(shape, st.just(A.dtype) | dtypes))
    if on_left:
        return Case(lambda A: wrap(x) @ pack(A), lambda a: product(x, a))
    return Case(lambda A: pack(A) @ wrap(x), lambda a: product(a, x))


@operation(needs=lambda A: is_matrix(A) and A.dtype.kind in "fc" and A.dtype != "f2", products=True)
def accumulate(draw, A):
    rest = () if draw(st.booleans()) else (draw(other_sides(A)),)
    x = draw(arrays((A.shape[1], *rest), st.just(A.dtype)))
    start = np.array(draw(arrays((A.shape[0], *rest), st.just(A.dtype))), A.dtype)
    alpha, beta, pack = one_of(draw, 1, 0, -2), one_of(draw, 0, 1, 0.5), maybe_packed(draw)
    form = one_of(draw, "plain", "fortran", "strided", "reversed")

    def ours(A):
        out = in_form(start.copy(), form)
        assert (ct.spmm if rest else ct.spmv)(pack(A), x, out=out, alpha=alpha, beta=beta) is out
        return out

    return Case(ours, lambda a: alpha * product(a, x) + beta * start)


@operation(needs=is_matrix, products=True)
def adjoint(draw, A):
    x, pack = draw(arrays(A.shape[:1])), maybe_packed(draw)
    return Case(
        lambda A: pack(A).rmatvec(x),
        lambda a: product((a.conj() if a.dtype.kind == "c" else a).T, x),
    )


@operation(needs=lambda A: is_matrix(A) and A.dtype in ("f4", "f8"), products=True)
def gradient(draw, A):
    upstream, pack = small_numbers(draw(seeds), (A.shape[0], 2), A.dtype), maybe_packed(draw)

    def ours(A):
        X = torch.tensor(np.ones((A.shape[1], 2), A.dtype), requires_grad=True)
        (pack(A) @ X).backward(torch.tensor(upstream))
        return X.grad.numpy()

    return Case(ours, lambda a: product(a.T, upstream))


@operation(needs=is_matrix, products=True)
def times_tensor(draw, A):
    B, b = other_tensor(draw, (A.shape[1], draw(other_sides(A))))
    return Case(lambda A: A @ B, lambda a: product(a, b))


@operation(needs=lambda A: is_matrix(A) and A.dtype.kind != "c", products=True)
def matmul_top_k(draw, A):
    shape = A.shape[1], draw(other_sides(A))
    B = draw(tensors_of(shape).filter(lambda B: B.dtype.kind != "c"))
    k, threshold = draw(st.none() | st.integers(0, 5)), one_of(draw, None, 0, 2.5)
    exclude = draw(st.none() | tensors_of((A.shape[0], shape[1])).map(ct.SparseTensor.drop_zeros))

    def numpys(a):
        scores = product(a, densify(B))
        if threshold is not None:
            scores[scores <= threshold] = 0
        if exclude is not None:
            scores[densify(exclude) != 0] = 0
        return scores if k is None else largest(scores, k)

    return Case(lambda A: ct.matmul_top_k(A, B, k, threshold=threshold, exclude=exclude), numpys)


@operation(needs=is_matrix, products=True)
def matmul_masked(draw, A):
    """With `A` as a sparse factor, or as the mask of dense ones."""

    def masked(whole, mask):
        return np.where(mask != 0, whole, np.zeros_like(whole))

    side = draw(other_sides(A))
    if draw(st.booleans()):
        x, y = draw(arrays((A.shape[0], side))), draw(arrays((side, A.shape[1])))
        return Case(lambda A: ct.matmul_masked(x, y, A), lambda a: masked(product(x, y), a))
    (B, b), (M, m) = (other_tensor(draw, (rows, side)) for rows in A.shape[::-1])
    return Case(lambda A: ct.matmul_masked(A, B, M), lambda a: masked(product(a, b), m))


@operation(needs=lambda A: is_matrix(A) and A.dtype in ("f4", "f8"), products=True)
def accelerated(draw, A):
    format, x = one_of(draw, "csr", "csc"), draw(arrays((A.shape[1], 2), st.just(A.dtype)))

    def ours(A):
        with ct.accelerate():
            return A.asformat(format).to_scipy() @ x

    return Case(ours, lambda a: product(a, x))


@operation(needs=lambda A: is_matrix(A) and A.dtype.kind != "c", products=True)
def fully_connected(draw, A):
    single = st.just(np.dtype("f4"))
    x = draw(arrays((draw(other_sides(A)), A.shape[1]), single))
    bias, pack = draw(arrays(A.shape[:1], single)), maybe_packed(draw)
    return Case(
        lambda A: ct.fully_connected(x, pack(A.astype("f4", copy=False)), bias, "relu6"),
        lambda a: np.clip(product(x, a.T.astype("f4")) + bias, 0, 6),
    )


@operation(needs=lambda A: is_matrix(A) and A.shape[1] > 0 and A.dtype.kind != "c", products=True)
def serve(draw, A):
    weights = small_numbers(draw(seeds), (A.shape[1], 3), np.dtype("f4"))
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]>
        layer (float[N, {A.shape[1]}] X) => (float[N, 3] Y) {{ H = MatMul(X, W) Y = Relu(H) }}"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "W"))
    session = ct.onnx.InferenceSession(model.SerializeToString())
    return Case(
        lambda A: session.run(None, {"X": A.astype("f4", copy=False)})[0],
        lambda a: np.maximum(a.astype("f4") @ weights, 0),
    )


@operation(needs=is_matrix)
def through_a_plan(draw, A):
    flip = draw(st.booleans())
    return Case(lambda A: (A.T.optimize().T if flip else A.optimize()).to_sparse(), same)


# ---- Shapes far too large to be dense


@operation(needs=lambda A: is_matrix(A) and 0 not in A.shape, products=True)
def in_a_vast_shape(draw, A):
    """With its columns spread over 2^40, where no work may go by the length of a row."""
    gap, format = 2**40 // A.shape[1], one_of(draw, "csr", "coo")
    columns = np.arange(A.shape[1]) * gap

    def spread(A):
        coo = A.asformat("coo")
        at = coo.indices["coo_indices"] * np.array([1, gap])
        return ct.SparseTensor.coo(coo.values, at, (A.shape[0], 2**40)).asformat(format)

    ours, numpys = one_of(
        draw,
        (lambda V: V[:, columns], same),
        (lambda V: V.T[: columns[-1] + 1 : gap], np.transpose),
        (lambda V: (V * V)[:, columns[::-1]], lambda a: (a * a)[:, ::-1]),
        (lambda V: V[:5] @ V[:7].T, lambda a: product(a[:5], a[:7].T)),
        (lambda V: (V * V[:1])[:, columns], lambda a: a * a[:1]),
        (lambda V: V.count_nonzero(axis=1), lambda a: np.count_nonzero(a, axis=1)),
        (lambda V: ct.hstack([V, V])[:, columns + 2**40], same),
        (lambda V: V.reshape(-1, 2**20).reshape(V.shape)[:, columns], same),
    )
    return Case(lambda A: ours(spread(A)), numpys)
