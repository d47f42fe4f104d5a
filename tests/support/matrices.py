"""Seeded matrices, and the comparison that products are held to."""

import numpy as np
import scipy.sparse as sp

import ctensor as ct

DTYPES = [*map(np.dtype, "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split())]
FORMATS = ["csr", "csc", "coo", "block_sparse"]
INDEX_DTYPES = [np.uint16, np.int32, np.int64]


def values(rng, shape, dtype):
    """Small numbers that `dtype` holds: fractions where it has them."""
    kind = np.dtype(dtype).kind
    if kind in "fc":
        real = rng.standard_normal(shape)
        return (real + 1j * rng.standard_normal(shape) if kind == "c" else real).astype(dtype)
    return rng.integers(-5 if kind == "i" else 0, 2 if kind == "b" else 6, shape).astype(dtype)


def dense_matrix(rng, shape, dtype="float64", density=0.3):
    return values(rng, shape, dtype) * (rng.random(shape) < density)


def with_row_lengths(rng, lengths, columns, dtype="float64", index=np.int32):
    """A scipy CSR array with the given row lengths: unsorted, and with duplicates by chance."""
    pointers = np.concatenate([[0], np.cumsum(lengths)]).astype(index)
    inner = rng.integers(0, columns, pointers[-1]).astype(index)
    return sp.csr_array((values(rng, len(inner), dtype), inner, pointers), (len(lengths), columns))


def in_format(dense, format, block_shape=(2, 3)):
    return ct.sparse(dense).asformat(format, block_shape if format == "block_sparse" else None)


def with_index_dtype(tensor, index):
    """`tensor` over borrowed, writable indices of another width."""
    indices = {key: array.astype(index) for key, array in tensor.indices.items()}
    return ct.SparseTensor(tensor.format, tensor.values, indices, tensor.shape)


def widen(array):
    return array.astype(np.result_type(array, np.float64))


def assert_product(actual, left, right):
    """Check `actual` against left @ right, within rounding of the sum of absolute products."""
    if actual.dtype.kind not in "fc":
        expected = left.astype(actual.dtype) @ right.astype(actual.dtype)
        np.testing.assert_array_equal(actual, expected, strict=True)
        return
    if sp.issparse(left):  # entry by entry, since scipy's abs and astype sum duplicates first
        left = sp.coo_array(left)
        wide, sizes = (sp.coo_array((f(left.data), left.coords), left.shape) for f in (widen, abs))
    else:
        wide, sizes = widen(left), abs(widen(left))
    expected, magnitude = wide @ widen(right), sizes @ abs(widen(right))
    assert actual.shape == expected.shape
    assert np.all(abs(actual - expected) <= 16 * np.finfo(actual.dtype).eps * magnitude + 1e-300)


def awkward_forms(array):
    """The same array, laid out in each way that other libraries have tripped over."""
    unaligned = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    unaligned[...] = array
    read_only = array.copy()
    read_only.flags.writeable = False
    return {
        "big-endian": array.astype(array.dtype.newbyteorder(">")),
        "unaligned": unaligned,
        "strided": np.repeat(array, 2, axis=-1)[..., ::2],
        "reversed": array[::-1].copy()[::-1],
        "fortran": np.asfortranarray(array),
        "read-only": read_only,
    }
