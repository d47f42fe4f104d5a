import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
from matrices import DTYPES, dense_matrix
from operands import assert_is, forms, scrambled


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("vstack", [(4, 6), (2, 6)]),
        ("vstack", [(0, 6), (6,)]),
        ("vstack", [(5,), (5,)]),
        ("vstack", [(2, 3, 4), (1, 3, 4)]),
        ("hstack", [(4, 6), (4, 2)]),
        ("hstack", [(4, 0), (4, 2)]),
        ("hstack", [(300, 2), (300, 4)]),
        ("hstack", [(5,), (3,)]),
        ("hstack", [(2, 3, 4), (2, 1, 4)]),
    ],
)
def test_every_pair_of_forms(rng, name, shapes):
    x, y = (dense_matrix(rng, shape, density=0.5) for shape in shapes)
    for a in forms(rng, x):
        for b in forms(rng, y):
            assert_is(getattr(ct, name)([a, b, a]), getattr(np, name)([x, y, x]))


@pytest.mark.parametrize("format", ["csr", "coo"])
@pytest.mark.parametrize("left", DTYPES)
def test_dtypes_promote(rng, left, format):
    for right in DTYPES:
        dense = [dense_matrix(rng, (3, 4), dtype, 0.6) for dtype in (left, right)]
        parts = [scrambled(rng, part, format) for part in dense]
        assert_is(ct.hstack(parts), np.hstack(dense))
        assert_is(ct.vstack(iter(parts)), np.vstack(dense))


def test_dense_columns_and_foreign_parts(rng):
    dense, column = dense_matrix(rng, (4, 3), "f4"), rng.random(4, np.float32)
    parts = [column, ct.sparse(dense), dense, sp.coo_array(dense), [0.5, 0, 1, 2], ct.Tensor(dense)]
    expected = np.column_stack([column, dense, dense, dense, np.float32(parts[4]), dense])
    assert_is(ct.hstack(parts), expected)


def test_formats_of_results():
    rows, columns, places = (ct.sparse(np.eye(2), format) for format in ("csr", "csc", "coo"))
    for stack in (ct.hstack, ct.vstack):
        assert [stack([a, a]).format for a in (rows, columns, places)] == ["csr", "csc", "coo"]
        assert stack([columns, places]).format == "csr"
    assert ct.vstack(list(rows)).format == "csr"


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_columns_beyond_int32(format):
    wide = ct.SparseTensor.csr([1], [4], [0, 1], (1, 2**31 - 2)).asformat(format)
    joined = ct.hstack([wide, ct.sparse(np.array([[0, 0, 0, 7]]), format)])
    assert joined.asformat("csr").indices["inner_indices"].tolist() == [4, 2147483649]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda a: ct.vstack([a, a, a.T]), ValueError, r"parts\[2\] has shape \(3, 2\).*\(2, 3\)"),
        (lambda a: ct.hstack([a, np.ones(3)]), ValueError, r"parts\[1\] has shape \(3,\)"),
        (lambda a: ct.vstack([a[None], a]), ValueError, r"parts\[1\] has shape \(2, 3\)"),
        (lambda a: ct.vstack([a, a[None]]), ValueError, r"parts\[0\] .* must have 3 axes"),
        (lambda a: ct.hstack([]), ValueError, "at least one"),
        (ct.hstack, TypeError, r"as in \[A, B\], not SparseTensor"),
        (lambda a: ct.hstack([a, "text"]), TypeError, None),
        (
            lambda a: ct.hstack([ct.SparseTensor.coo([1], [[0]], (2**62,))] * 2),
            OverflowError,
            "overflows",
        ),
    ],
)
def test_bad_parts(call, error, message):
    with pytest.raises(error, match=message):
        call(ct.sparse(np.eye(2, 3)))


@pytest.mark.parametrize("format", ["csr", "csc"])
def test_many_thin_parts_among_thick_ones(rng, format):
    shapes = [(40, 3), (40, 1), (40,), (40, 2), (40, 9), (40,), (40, 1)]
    dense = [dense_matrix(rng, shape, "f4" if shape[1:] else "i1", 0.1) for shape in shapes]
    stored = ["csr", "csc", "coo", "coo", "csr", "coo", "csc"]
    parts = [ct.sparse(x, form) for x, form in zip(dense, stored, strict=True)]
    if format == "csr":
        assert_is(ct.hstack(parts), np.column_stack(dense))
    else:
        parts = [part.asformat("csc") if part.ndim == 2 else part for part in (p.T for p in parts)]
        assert_is(ct.vstack(parts), np.column_stack(dense).T)


@pytest.mark.parametrize("kind", [list, tuple])
def test_python_floats_keep_their_digits_in_a_float64_result(kind):
    digits = [1700000001.5, 0.1]
    for others in ([ct.sparse(np.ones((2, 1)))], [np.ones(2, "i4")], [[1, 2], np.ones(2, "f4")]):
        assert ct.vstack([kind(digits), *(np.transpose(x) for x in others)])[0].equals(digits)
        stacked = ct.vstack([*(x if isinstance(x, list) else x.T for x in others), kind(digits)])
        assert stacked.toarray()[-1].tolist() == digits
    assert ct.hstack([ct.sparse(np.ones((2, 1), "f4")), kind(digits)]).dtype == np.float32
    assert ct.hstack([ct.sparse(np.ones((2, 1))), kind([1e300, 1.0])])[0, 1] == 1e300


def test_parts_with_vastly_many_rows_give_coordinates():
    column = ct.SparseTensor.csc([2.0], [7], [0, 1], (2**40, 1))
    assert ct.hstack([column, column]).format == "csc"
    mixed = ct.hstack([column, column.tocoo(), column[:, 0]])
    assert mixed.indices["coo_indices"].tolist() == [[7, 0], [7, 1], [7, 2]]
    assert ct.vstack([column, column.tocoo()]).nonzero()[0].tolist() == [7, 2**40 + 7]
