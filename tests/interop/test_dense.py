"""Dense exchange: every route shares memory, in both directions."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from ai_edge_litert.interpreter import Interpreter

import ctensor as ct
from matrices import DTYPES, dense_matrix


class LegacyProducer:
    """Offers only DLPack's unversioned capsule."""

    def __init__(self, source):
        self.source = source

    def __dlpack__(self, stream=None):
        return self.source.__dlpack__()

    def __dlpack_device__(self):
        return self.source.__dlpack_device__()


@pytest.mark.parametrize("dtype", DTYPES)
def test_numpy_buffers_dlpack_and_torch(rng, dtype):
    array = dense_matrix(rng, (3, 4), dtype).T[::2]
    for source in (array, memoryview(array), torch.from_numpy(array), LegacyProducer(array)):
        tensor = ct.Tensor(source, copy=False)
        assert np.shares_memory(tensor.numpy(), array)
        np.testing.assert_array_equal(tensor.numpy(), array, strict=True)
    tensor = ct.Tensor(array)
    exports = [
        tensor,
        memoryview(tensor),
        np.from_dlpack(tensor),
        np.from_dlpack(LegacyProducer(tensor)),
        torch.from_dlpack(tensor),
    ]
    for exported in map(np.asarray, exports):
        assert np.shares_memory(exported, array)
        np.testing.assert_array_equal(exported, array, strict=True)


def test_both_capsules():
    tensor = ct.Tensor([1])
    assert '"dltensor"' in repr(tensor.__dlpack__())
    assert '"dltensor_versioned"' in repr(tensor.__dlpack__(max_version=(1, 0)))


def test_array_protocol():
    tensor = ct.Tensor(["a", "b"])
    assert np.shares_memory(np.asarray(tensor), tensor.numpy())
    assert not np.shares_memory(np.array(tensor), tensor.numpy())
    assert np.asarray(ct.Tensor([1]), "f4").dtype == np.float32
    with pytest.raises(ValueError, match="copy"):
        np.array(ct.Tensor([1]), "f4", copy=False)
    assert ct.Tensor(pd.DataFrame({"a": [1.5], "b": [2.5]})).tolist() == [[1.5, 2.5]]
    assert ct.Tensor(pd.Series(["a", "b"])).equals(tensor)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, dtype=torch.bfloat16), "dtype"),
        (torch.eye(2).to_sparse(), "is sparse"),
        (torch.tensor([1j]).conj(), "conj"),
        (torch.tensor([1j]).conj().imag, "neg"),
    ],
)
def test_torch_tensors_that_have_no_plain_memory(source, message):
    with pytest.raises(TypeError, match=message):
        ct.Tensor(source)


def test_litert_buffers(shared):
    interpreter = Interpreter(str(shared / "data/tflite/fc_float_1x4_and_random.tflite"))
    interpreter.allocate_tensors()
    inputs = interpreter.tensor(interpreter.get_input_details()[0]["index"])
    outputs = interpreter.tensor(interpreter.get_output_details()[0]["index"])
    x = ct.Tensor(inputs(), copy=False)
    assert np.shares_memory(x, inputs())
    x.as_f32()[:] = (np.arange(128) % 7 - 3) / 4
    del x  # the interpreter refuses to run while its memory has views
    interpreter.invoke()
    y = ct.Tensor(outputs(), copy=False)
    assert np.shares_memory(y, outputs())
    assert np.sum(y) == pytest.approx(32.0042, abs=1e-4)


def test_no_optional_package_is_imported_unasked():
    script = (
        "import sys, ctensor as ct; ct.sparse([[1]]), ct.tflite, ct.wasmcloud\n"
        "optional = {'scipy', 'torch', 'sparse', 'onnxruntime', 'tflite', 'cbor2'}\n"
        "assert not optional & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
