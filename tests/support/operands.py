"""One array in every way that a SparseTensor can store it, for the tests of operations."""

import numpy as np

import ctensor as ct


def scrambled(rng, dense, format, index=np.int32):
    """`dense` over borrowed indices, unsorted, with duplicates and stored zeros."""
    places = np.argwhere((dense != 0) | (rng.random(dense.shape) < 0.1))
    values = dense[tuple(places.T)]
    values[values == 0] = 0  # not -0.0
    # x + x - x is not always x in floats, so those get a duplicate of zero.
    extra = values if dense.dtype == bool else np.zeros_like(values)
    if dense.dtype.kind in "iu":
        extra[values > np.iinfo(dense.dtype).min] = 1
    first = values if dense.dtype == bool else values - extra
    twice = rng.random(len(values)) < 0.3
    values = np.concatenate([np.where(twice, first, values), extra[twice]])
    places = np.concatenate([places, places[twice]]).astype(index)
    order = rng.permutation(len(values))
    if format == "coo":
        return ct.SparseTensor.coo(values[order], places[order], dense.shape)
    axis = format == "csc"
    order = order[np.argsort(places[order, int(axis)], kind="stable")]
    counts = np.bincount(places[:, int(axis)], minlength=dense.shape[axis])
    outer = np.concatenate([[0], np.cumsum(counts)]).astype(index)
    return getattr(ct.SparseTensor, format)(
        values[order], places[order, int(not axis)], outer, dense.shape
    )


def borrowed(tensor, index=np.int32):
    """`tensor` over writable arrays that the caller owns, and the dict of its index arrays."""
    indices = {key: array.astype(index) for key, array in tensor.indices.items()}
    return ct.SparseTensor(tensor.format, tensor.values.copy(), indices, tensor.shape), indices


def forms(rng, dense):
    """Tensors equal to `dense`: each format, owned, borrowed and scrambled, in each index width."""
    formats = ["csr", "csc", "coo"] if dense.ndim == 2 else ["coo"]
    widths = rng.permutation(np.array([np.uint16, np.int32, np.int64], object))
    for format, index in zip(formats, widths, strict=False):
        owned = ct.sparse(dense, format)
        yield owned
        yield borrowed(owned, index)[0]
        yield scrambled(rng, dense, format, index)
    if dense.ndim == 2:
        block = [2 if side % 2 == 0 else 1 for side in dense.shape]
        yield ct.sparse(dense).asformat("block_sparse", tuple(block))


def rebuilt(tensor):
    """`tensor` put through its constructor, which validates it in full."""
    return ct.SparseTensor(tensor.format, tensor.values, dict(tensor.indices), tensor.shape)


def assert_is(actual, expected, rtol=0):
    """Check that a result is a valid SparseTensor with the shape, dtype and elements expected."""
    assert isinstance(actual, ct.SparseTensor)
    np.testing.assert_allclose(rebuilt(actual).toarray(), expected, rtol, rtol, strict=True)
    # A tensor that wrongly believes itself sorted would skip the sort here.
    positions = actual.asformat("coo").indices["coo_indices"]
    if actual.format != "coo":
        assert np.all(np.diff(np.ravel_multi_index(tuple(positions.T), actual.shape)) > 0)
    assert actual.count_nonzero() == np.count_nonzero(actual.toarray())
