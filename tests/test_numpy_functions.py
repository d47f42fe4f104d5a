"""numpy's functions on a SparseTensor, which are also what Dask asks of a chunk."""

import dask.array as da
import numpy as np
import pytest

import ctensor as ct

CUBE = np.random.default_rng(0).integers(-9, 9, (2, 3, 4)).clip(0)


@pytest.mark.parametrize(
    "expression",
    [
        *(f"np.concatenate([a, a], axis={axis})" for axis in (0, 1, -1)),
        "np.concatenate([a[0], CUBE[1]], 1)",
        "np.concatenate([a[0, 0], a[1, 1]])",
        "np.concatenate([a, a[0].T, CUBE[1]], axis=None)",
        "np.linalg.multi_dot([a[0], a[1].T])",
        "np.diagonal(a[0], 1, -1, 0)",
        "np.linalg.trace(a[1], offset=1)[None]",
        "np.hstack([a[0], a[1]])",
        "np.vstack([a[0], a[1]])",
        "np.take(a[0], [3, 0], axis=-1)",
        "np.take(a, [23, 0, 5])",
        "np.tensordot(a[0], a[1], ([1], 1))",
        "np.tensordot(a[0], [1, 2, 3, 4], 1)",
        "np.dot(a[0], a[1].T)",
        "np.dot(CUBE[0, 0], a[1].T)",
        "np.dot(2, a)",
        "np.copy(a)",
        "np.astype(a, bool)",
        "np.ravel(a)",
        "np.argwhere(a)",
        "np.any(a, axis=1)",
        *(f"np.diag(a[{key}], {k})" for key in ("1", "1, 2") for k in (-1, 0, 2)),
        "np.diagonal(a[0], offset=1)",
        "np.trace(a[1], 1)[None]",
        *(
            f"np.{name}(a{key}, {k})"
            for name in ("triu", "tril")
            for key, k in [("", 1), ("[0].T", -1)]
        ),
        "np.clip(a, 0, 3)",
        "np.clip(a, max=3)",
        "np.round(a / 7, 1)",
        "np.nan_to_num(np.sqrt(a - a * (a > 4) * 2), nan=-1)",
        "np.squeeze(a[:1, None, 1:])",
        "a[:1, :, :1].squeeze(-1)",
        "np.transpose(a[0])",
        "np.sum(a, axis=(0, 2))",
        "np.array([np.size(a), np.ndim(a), *np.shape(a)])",
    ],
)
@np.errstate(invalid="ignore")
def test_numpy_functions_give_numpys_values(expression):
    result, expected = (eval(expression, globals(), {"a": a}) for a in (ct.sparse(CUBE), CUBE))
    assert ct.sparse(result).toarray().tolist() == expected.tolist()


def test_duplicates_are_summed_before_a_function_of_the_values():
    a = ct.SparseTensor.coo([2, 2], [1, 1], (2,))
    assert np.clip(a, 0, 3).toarray().tolist() == [0, 3]
    assert np.diag(a).toarray().tolist() == [[0, 0], [0, 4]]


def test_size_does_not_overflow():
    assert ct.SparseTensor.coo([1], [[0, 0]], (2**40, 2**40)).size == 2**80


def test_refusals():
    a = ct.sparse(CUBE[0])
    for axis in 0, 2, -3:
        with pytest.raises(ValueError, match=rf"length 1 in shape \(3, 4\), not {axis}"):
            a.squeeze(axis)
    with pytest.raises(TypeError, match="integer"):
        a.squeeze("rows")
    with pytest.raises(TypeError, match="sums over one axis"):
        np.tensordot(a, a)
    with pytest.raises(TypeError, match="would be dense"):
        np.clip(a, 1, 2)
    with pytest.raises(TypeError, match="takes numbers"):
        np.clip(a, 0, np.ones(a.nnz))
    with pytest.raises(TypeError, match="with_diagonal"):
        np.fill_diagonal(a, 0)
    with pytest.raises(TypeError, match="no out"):
        np.dot(a, np.ones(4), out=np.ones(3))
    with pytest.raises(ValueError, match="2 axes or more"):
        np.triu(a[0])


def test_other_array_types_get_their_turn():
    joined = np.concatenate([ct.sparse(CUBE[0]), ct.dask.from_sparse(CUBE[1], 2)])
    assert isinstance(joined, da.Array)
    assert joined.compute().toarray().tolist() == np.vstack(CUBE).tolist()


@pytest.mark.parametrize("function", [np.round, np.nan_to_num, np.diag, np.real])
def test_a_result_has_values_of_its_own(function):
    a = ct.sparse([3, 0, 4])
    result = function(a)
    result.values[...] = 1
    assert a.values.tolist() == [3, 4]


def test_a_trace_is_summed_in_the_dtype_given():
    dense = np.diag(np.float32([2**24, 1]))
    for dtype in "f8", "i8", "c16", "f4":
        ours, theirs = (np.trace(x, dtype=dtype) for x in (ct.sparse(dense), dense))
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_no_work_goes_by_the_sides_of_a_vast_matrix():
    a = ct.SparseTensor.coo([3.0, 4], [[5, 5], [7, 9]], (2**40, 2**40))
    assert (np.trace(a), np.linalg.trace(a, offset=2), np.linalg.norm(a)) == (3, 4, 5)
    assert [np.linalg.norm(a, ord) for ord in (1, np.inf, -1)] == [4, 4, 0]
    assert (np.nansum(a), np.nanmax(a)) == (7, 4)
    assert np.allclose(np.clip(a, 0, 9), a)
    assert np.tril(a) == np.diag(a[5])
