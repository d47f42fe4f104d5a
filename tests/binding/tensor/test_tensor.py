"""Tensor's attributes, views and operators, against numpy."""

import copy
import gc
import operator
import pickle
import sys
import weakref

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct

FLAT_VIEWS = {"f32": "f4", "f64": "f8"} | {
    f"{k}{8 * n}": f"{k}{n}" for k in "iu" for n in (1, 2, 4, 8)
}
ARITHMETIC = "add sub mul matmul truediv floordiv mod pow lshift rshift and_ or_ xor"


def assert_tensor(actual, expected):
    assert type(actual) is ct.Tensor
    np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


@pytest.fixture
def array():
    return np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def test_attributes(array):
    tensor = ct.Tensor(array, name="x")
    for name in ("shape", "ndim", "size", "dtype", "strides", "nbytes"):
        assert getattr(tensor, name) == getattr(array, name)
    assert (tensor.name, ct.Tensor(array).name, ct.Tensor(tensor).name) == ("x", None, "x")
    assert (tensor.is_row_major, tensor.is_column_major) == (True, False)
    assert (tensor.T.is_row_major, tensor.T.is_column_major) == (False, True)
    assert tensor.is_little_endian == (sys.byteorder == "little") != tensor.is_big_endian


@pytest.mark.parametrize(
    ("name", "dtype"), [("float", "f4"), ("double", "f8"), ("int32", "i4"), ("int64", "i8")]
)
def test_typed_constructors(name, dtype):
    assert_tensor(getattr(ct.Tensor, name)([1, 2], (2, 1)), np.array([[1], [2]], dtype))


def test_shapes():
    assert ct.Tensor([[1, 2, 3], [4, 5, 6]], [3, -1]).tolist() == [[1, 2], [3, 4], [5, 6]]
    assert ct.Tensor([5], ()).tolist() == 5
    assert ct.Tensor([], (3, 0)).shape == (3, 0)
    tensor = ct.Tensor(range(6))
    for shape in [(2, 3), ((2, 3),), (np.array([2, -1]),), (range(2, 4),)]:
        assert tensor.reshape(*shape).shape == (2, 3)
    assert tensor.reshape(shape=-1).shape == (6,)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((2, 2), r"6 elements, but shape \(2, 2\) needs 4"),
        ((4, -1), "a multiple of 4"),
        ((0, -1), "a multiple of 0"),
        ((-1, -1), "negative"),
        ((2**40, 2**40), "overflows"),
        ((1,) * 33, "32"),
    ],
)
def test_shapes_that_do_not_fit(shape, message):
    with pytest.raises(ValueError, match=message):
        ct.Tensor(range(6), shape)


def test_the_shape_cannot_be_changed_from_outside(array):
    tensor = ct.Tensor(array)
    for handle in (
        array,
        tensor.numpy(),
        np.asarray(tensor),
        tensor.__array__(),
        memoryview(tensor).obj,
    ):
        handle.resize((24,), refcheck=False)
    assert tensor.shape == (2, 3, 4)


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[1],
        lambda t: t[:, ::-1, 1:3],
        lambda t: t[..., None],
        lambda t: t.T,
        lambda t: t.transpose(1, 0, 2),
        lambda t: t.reshape((6, 4)),
    ],
)
def test_views(array, view):
    result = view(ct.Tensor(array))
    assert_tensor(result, view(array))
    assert np.shares_memory(result, array)


def test_indexing_and_iteration(array):
    tensor = ct.Tensor(array)
    assert type(tensor[1, 2, -1]) is np.float32
    assert_tensor(tensor[tensor > 20], array[array > 20])
    assert_tensor(tensor[:, ct.Tensor([2, 0])], array[:, [2, 0]])
    assert [row.tolist() for row in tensor] == array.tolist()
    assert [row.tolist() for row in reversed(tensor)] == array[::-1].tolist()
    assert (len(tensor), 23 in tensor, 24 in tensor) == (2, True, False)
    assert list(ct.Tensor(["a", "b"])) == ["a", "b"]
    tensor[0, 0] = ct.Tensor([9, 8, 7, 6])
    assert array[0, 0].tolist() == [9, 8, 7, 6]
    with pytest.raises(IndexError):
        tensor[2]
    with pytest.raises(TypeError, match="deleted"):
        del tensor[0]
    with pytest.raises(ValueError, match="rank 32"):
        tensor[(None,) * 30]


def test_rank_zero():
    assert (int(ct.Tensor(3)), float(ct.Tensor(0.5)), complex(ct.Tensor(1j))) == (3, 0.5, 1j)
    assert (bool(ct.Tensor(0)), "abc"[ct.Tensor(1)], ct.Tensor("a").item()) == (False, "b", "a")
    assert f"{ct.Tensor(0.5):.2f}" == "0.50"
    assert f"{ct.Tensor([1])}" == repr(ct.Tensor([1]))
    assert_tensor(ct.Tensor(2) + 1, np.array(3))
    for action in (len, iter, hash):
        with pytest.raises(TypeError):
            action(ct.Tensor(1))


def test_names_follow_other_forms_of_the_same_values(array):
    tensor = ct.Tensor(array, name="x")
    forms = [tensor.T, tensor.copy(), tensor.astype("int"), tensor.reshape(-1), copy.copy(tensor)]
    assert {form.name for form in forms} == {"x"}
    assert (tensor[0].name, (tensor + 1).name) == (None, None)


def test_copies_and_casts(array):
    tensor = ct.Tensor(array + 0.5)
    for copied in (tensor.copy(), copy.copy(tensor), copy.deepcopy(tensor), tensor.astype("float")):
        assert copied.equals(tensor)
        assert not np.shares_memory(copied, tensor)
    assert (tensor.T.copy().is_row_major, tensor.copy("F").is_column_major) == (True, True)
    assert_tensor(tensor.astype("int"), array.astype(np.int32))
    with pytest.raises(TypeError, match="object"):
        tensor.astype(object)


@pytest.mark.parametrize(("suffix", "dtype"), FLAT_VIEWS.items())
def test_typed_flat_views(suffix, dtype):
    source = np.zeros((2, 2), dtype)
    getattr(ct.Tensor(source), f"as_{suffix}")()[1] = 7
    assert source.tolist() == [[0, 7], [0, 0]]
    for other in set(FLAT_VIEWS) - {suffix}:
        with pytest.raises(TypeError, match=f"as_{other}.*not {source.dtype}"):
            getattr(ct.Tensor(source), f"as_{other}")()


def test_flat_forms_of_each_layout(array):
    for source, order, contiguous in (
        (array, "C", True),
        (array.T, "F", True),
        (array[:, 1:], "C", False),
    ):
        tensor = ct.Tensor(source)
        assert tensor.flat_data.tolist() == source.ravel().tolist()
        assert tensor.flat_data.flags.writeable == np.shares_memory(tensor.flat_data, array)
        assert tensor.raw_data == source.tobytes(order)
        assert np.shares_memory(tensor.raw_data, array) == contiguous != tensor.raw_data.readonly
    assert ct.Tensor(array.T).as_f32().tolist() == array.ravel().tolist()
    assert np.shares_memory(ct.Tensor(array[0, :, 0]).as_f32(), array)
    assert (len(ct.Tensor(1.0).raw_data), len(ct.Tensor([[]]).raw_data)) == (4, 0)
    with pytest.raises(ValueError, match="copy"):
        ct.Tensor(array[:, 1:]).as_f32()
    with pytest.raises(TypeError, match="strings"):
        _ = ct.Tensor(["a"]).raw_data


def test_read_only_stays_read_only(array):
    array.flags.writeable = False
    tensor = ct.Tensor(array)
    views = [
        tensor.numpy(),
        tensor.flat_data,
        tensor.as_f32(),
        np.asarray(tensor[0]),
        np.from_dlpack(tensor),
    ]
    assert not any(view.flags.writeable for view in views)
    assert (memoryview(tensor).readonly, tensor.raw_data.readonly) == (True, True)
    with pytest.raises(ValueError, match="read-only"):
        tensor += 1


def test_the_owner_lives_as_long_as_its_views():
    owner = np.arange(4.0)
    alive, view = weakref.ref(owner), ct.Tensor(owner)[1:].raw_data
    del owner
    gc.collect()
    assert alive() is not None
    del view
    assert alive() is None


def test_equals(array):
    tensor = ct.Tensor([[0.1, 2]], name="x")
    for same in (tensor.astype("double"), tensor.numpy(), [[0.1, 2]], ct.sparse(tensor)):
        assert tensor.equals(same) is True
    for other in (
        [0.1, 2],
        [[0.1, 3]],
        None,
        "ab",
        [[1], []],
        ct.Tensor([["a", "b"]]),
        ct.sparse([[1]]),
    ):
        assert tensor.equals(other) is False
    assert not ct.Tensor([1]).equals([1.5])
    assert not ct.Tensor(np.nan).equals(np.nan)


@pytest.mark.parametrize("name", [*ARITHMETIC.split(), "eq", "ne", "lt", "ge"])
def test_binary_operators(name):
    apply, a, b = getattr(operator, name), np.array([[5, 6], [7, 8]]), np.array([[1, 2], [3, 2]])
    for left, right in [
        (ct.Tensor(a), ct.Tensor(b)),
        (a, ct.Tensor(b)),
        (ct.Tensor(a), b.tolist()),
        (a.tolist(), ct.Tensor(b)),
    ]:
        assert_tensor(apply(left, right), apply(a, b))


@pytest.mark.parametrize("name", ARITHMETIC.split())
def test_in_place_operators(name):
    a = np.array([[5, 6], [7, 8]], float if name == "truediv" else int)
    expected, tensor = getattr(operator, name)(a, a), ct.Tensor(a)
    assert getattr(operator, "i" + name.rstrip("_"))(tensor, tensor.copy()) is tensor
    assert a.tolist() == expected.tolist()


@pytest.mark.parametrize("apply", [operator.neg, operator.pos, abs, operator.invert, np.sign])
def test_unary_operators(apply):
    assert_tensor(apply(ct.Tensor([1, -2])), apply(np.array([1, -2])))


def test_operands_are_not_taken_for_temporaries():
    tensor = ct.Tensor(np.ones(1 << 17), copy=True)
    assert ((tensor + 1)[0], (-tensor)[0], (2 * tensor)[0], (tensor**2)[0], tensor[0]) == (
        2,
        -1,
        2,
        1,
        1,
    )


def test_ufuncs(array):
    tensor, out = ct.Tensor(array), ct.Tensor(np.zeros_like(array))
    assert np.add(tensor, 1, out=out, where=tensor > 3) is out
    assert_tensor(out, np.where(array > 3, array + 1, 0))
    quotient, remainder = np.divmod(tensor, 5, out=(None, out))
    assert remainder is out
    assert_tensor(quotient, array // 5)
    assert_tensor(divmod(tensor, 5)[1], array % 5)
    assert_tensor(np.sum(tensor, axis=0), array.sum(axis=0))
    assert (type(np.sum(tensor)), np.mean(tensor)) == (np.float32, 11.5)
    assert_tensor(ct.Tensor(["a", "b"]) == "b", np.array([False, True]))
    assert (ct.Tensor([1]) * np.timedelta64(1, "s")).dtype == "m8[s]"
    with pytest.raises(TypeError):
        pow(tensor, 2, 3)
    with pytest.raises(TypeError, match="ufunc"):
        tensor.__array_ufunc__()


def test_products_with_sparse_operands():
    dense = np.array([[1, 0], [2, 3]], np.float32)
    for matrix in (ct.sparse(dense), ct.sparse(dense).optimize()):
        assert_tensor(ct.Tensor(dense) @ matrix, dense @ dense)
        assert_tensor(matrix @ ct.Tensor(dense), dense @ dense)
    assert np.multiply(ct.Tensor(dense), ct.sparse(dense)).equals(ct.sparse(dense * dense))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize("name", [None, "x"])
def test_pickle(protocol, name):
    for data in (1.5, [], [["a"], ["b"]], np.arange(6, dtype=">i2").reshape(2, 3).T):
        tensor = ct.Tensor(data, name=name)
        back = pickle.loads(pickle.dumps(tensor, protocol))
        assert (back.equals(tensor), back.name, back.dtype.name) == (True, name, tensor.dtype.name)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("byteorder", "code"), [("little", "<"), ("big", ">"), ("native", "=")])
def test_frombuffer(array, order, byteorder, code):
    unaligned = memoryview(bytearray(b"\0" + array.astype(code + "f4").tobytes(order)))[1:]
    tensor = ct.frombuffer(unaligned, "float", array.shape, order=order, byteorder=byteorder)
    assert tensor.equals(array)
    assert np.shares_memory(tensor, unaligned)
    assert (tensor.is_column_major, tensor.raw_data) == (order == "F", unaligned)
    assert tensor.is_big_endian == (np.dtype(code + "f4") == ">f4")
    assert (tensor + 1).equals(array + 1)
    assert tensor.as_f32().tolist() == array.ravel(order).tolist()


def test_frombuffer_pins_its_buffer():
    memory = bytearray(8)
    tensor = ct.frombuffer(memory, ">i4", -1)
    tensor[1] = 1
    assert memory[-1] == 1
    with pytest.raises(BufferError):
        memory.clear()
    assert not ct.frombuffer(b"", "int", (0, 2)).numpy().flags.writeable
    assert ct.frombuffer(np.zeros(1, [("Offset", "i4")]), "int", ()).item() == 0


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((bytes(8), "int", 3), {}, ValueError, "8 bytes has 2 elements, but shape 3 needs 3"),
        ((bytes(7), "int", 2), {}, ValueError, "7 bytes"),
        ((bytes(8), "int", 2), {"order": "K"}, ValueError, "order.*'K'"),
        ((bytes(8), "int", 2), {"byteorder": "<"}, ValueError, "byteorder.*'<'"),
        (
            (bytes(8), np.dtype("i4").newbyteorder(), 2),
            {"byteorder": sys.byteorder},
            ValueError,
            "contradicts",
        ),
        ((memoryview(bytes(8))[::2], "u1", 4), {}, ValueError, "contiguous"),
        ((bytes(8), object, 1), {}, TypeError, "dtype"),
        ((np.array([None]), "i8", 1), {}, TypeError, "objects"),
        (("text", "u1", 4), {}, TypeError, "bytes-like"),
    ],
)
def test_frombuffer_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        ct.frombuffer(*arguments, **options)


@pytest.mark.parametrize(
    "name", ["sum", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all"]
)
def test_reductions(array, name):
    ours, numpys = getattr(ct.Tensor(array), name), getattr(array, name)
    assert (type(ours()), ours()) == (type(numpys()), numpys())
    expected = numpys(1, keepdims=True)
    assert isinstance(ours(1), ct.Tensor)
    np.testing.assert_array_equal(ours(1, keepdims=True).numpy(), expected, strict=True)
    out = np.empty_like(expected)
    assert ours(1, out=out, keepdims=True) is out


def test_equals_takes_any_sparse_tensor():
    tensor = ct.Tensor([[1, 0]])
    assert tensor.equals(sp.csr_array([[1, 0]]))
    assert not tensor.equals(sp.csr_array([[1, 1]]))
    assert not tensor.equals(sp.coo_array((2**40, 2**40)))


@pytest.mark.parametrize("dtype", ["float", np.int8, np.dtype(bool)])
def test_a_dtype_in_the_place_of_the_shape(dtype):
    with pytest.raises(TypeError, match="write dtype="):
        ct.Tensor([1], dtype)


def test_squeeze_is_a_view_that_keeps_the_name():
    tensor = ct.Tensor(np.zeros((1, 3, 1)), name="scores")
    assert (tensor.squeeze().shape, tensor.squeeze(0).shape) == ((3,), (3, 1))
    assert tensor.squeeze().name == "scores"
    assert np.shares_memory(tensor.squeeze(), tensor)
