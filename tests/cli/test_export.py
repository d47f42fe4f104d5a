from pathlib import Path

import numpy as np
import onnxruntime

import ctensor as ct
from served import classifier


def test_the_graph_runs_in_plain_onnx_runtime(ctensor):
    case = classifier()
    Path("model.onnx").write_bytes(case.model)
    assert ctensor("export model.onnx -o padded.onnx") == ""
    ids, values = ct.sparse(case.X).to_padded()
    session = onnxruntime.InferenceSession("padded.onnx")
    labels, rows = session.run(None, {"X_ids": ids, "X_values": values})
    assert labels.tolist() == case.labels
    np.testing.assert_allclose([list(row.values()) for row in rows], case.scores, atol=1e-5)


def test_refusals_leave_the_files_as_they_were(ctensor):
    Path("model.onnx").write_bytes(classifier().model)
    Path("bad.onnx").write_text("hello")
    assert "both the model and the output" in ctensor("export model.onnx -o model.onnx", status=1)
    assert "bad.onnx" in ctensor("export bad.onnx -o model.onnx", status=1)
    assert "takes an ONNX model" in ctensor("export a.pipeline -o out.onnx", status=1)
    assert Path("model.onnx").read_bytes() == classifier().model
