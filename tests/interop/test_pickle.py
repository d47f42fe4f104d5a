import pickle

import numpy as np
import pytest

import ctensor as ct
from matrices import FORMATS, dense_matrix, in_format

DENSE = dense_matrix(np.random.default_rng(0), (60, 60))
TENSORS = {
    "row-major": ct.Tensor(DENSE, name="x"),
    "column-major": ct.Tensor(DENSE.T),
    **{format: in_format(DENSE, format) for format in FORMATS},
    "coo as a table": ct.SparseTensor.coo(
        DENSE[DENSE != 0], np.argwhere(DENSE).copy(), DENSE.shape, name="x"
    ),
    "coo of rank 3": ct.sparse(DENSE.reshape(6, 10, 60)),
}


def arrays(tensor):
    if isinstance(tensor, ct.Tensor):
        return [tensor]
    indices = tensor._coords() if tensor.format == "coo" else tensor.indices.values()
    return [tensor.values, *indices]


@pytest.mark.parametrize("tensor", TENSORS.values(), ids=TENSORS)
def test_protocol_5_copies_no_array(tensor):
    buffers = []
    stream = pickle.dumps(tensor, 5, buffer_callback=buffers.append)
    back = pickle.loads(stream, buffers=buffers)
    assert len(stream) < 500
    assert (back.equals(tensor), back.name) == (True, tensor.name)
    assert all(map(np.shares_memory, arrays(back), arrays(tensor)))


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_protocol(protocol):
    for tensor in TENSORS.values():
        back = pickle.loads(pickle.dumps(tensor, protocol))
        assert (back.equals(tensor), back.name, back.dtype) == (True, tensor.name, tensor.dtype)


def test_indices_are_validated_on_loading():
    stream = pickle.dumps(ct.SparseTensor.csr([1.0], [0x1234], [0, 1], (1, 0x2000)))
    with pytest.raises(ValueError, match=str(0x7234)):
        pickle.loads(stream.replace(b"\x34\x12", b"\x34\x72"))
