"""Opening a model: files, weights, and the options that ONNX Runtime applies to the original."""

import gc
import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

import ctensor as ct
import onnx
from ctensor.onnx import InferenceSession
from ctensor.onnx._graph import Graph

from .graphs import WIDTH, assert_same, check, ml_model, model, normal, one_thread, plain, rows

W, BIAS, X = normal(WIDTH, 3), normal(3, seed=1), rows(8)
LINEAR = model("Y = MatMul(X, W) Z = Softmax(Y)", outputs="float[N, 3] Y, float[N, 3] Z", W=W)
LAYER = model("T = MatMul(X, W) Y = Add(T, bias)", W=W, bias=BIAS)
FEEDS = {"X": ct.sparse(X)}, {"X": X}


def save_apart(path, serialized=LAYER):
    path.parent.mkdir(exist_ok=True)
    settings = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(onnx.load_model_from_string(serialized), path, **settings)
    return path


def test_a_model_as_path_bytes_or_proto(tmp_path):
    path = tmp_path / "módel.onnx"
    path.write_bytes(LINEAR)
    options = onnxruntime.SessionOptions()
    for source in path, str(path), bytearray(LINEAR), onnx.load(path):
        session = InferenceSession(source, options, ["CPUExecutionProvider"])
        assert_same(session.run(None, {"X": ct.sparse(X)}), plain(LINEAR, X=X))


def test_external_weight_files(tmp_path, monkeypatch):
    save_apart(tmp_path / "sub/model.onnx", LINEAR)
    monkeypatch.chdir(tmp_path)
    session = InferenceSession("sub/model.onnx")
    monkeypatch.chdir("sub")
    assert "served sparse" in session.explain()
    for feed in ct.sparse(X), X:
        assert_same(session.run(None, {"X": feed}), plain(LINEAR, X=X))

    (tmp_path / "sub/weights.bin").write_bytes(b"short")
    with pytest.raises(OSError, match="external weights of 'model.onnx'"):
        InferenceSession("model.onnx")
    (tmp_path / "sub/weights.bin").unlink()
    with pytest.raises(OSError, match="external weights of 'model.onnx'.*weights.bin"):
        InferenceSession("model.onnx")


@pytest.mark.parametrize("victim", ["model.onnx", "weights.bin"])
@pytest.mark.parametrize("largest_message", [onnx.checker.MAXIMUM_PROTOBUF, 1000])
def test_files_may_be_overwritten_under_a_session(tmp_path, monkeypatch, victim, largest_message):
    monkeypatch.setattr(onnx.checker, "MAXIMUM_PROTOBUF", largest_message)
    weights, bias = normal(WIDTH, 5000), normal(5000)
    serialized = model("T = MatMul(X, W) Y = Add(T, bias)", W=weights, bias=bias)
    session = InferenceSession(save_apart(tmp_path / "model.onnx", serialized))
    with open(tmp_path / victim, "r+b") as file:
        file.write(bytes(os.path.getsize(tmp_path / victim)))
    for feed in FEEDS:
        assert_same(session.run(None, feed), [X @ weights + bias])


@pytest.mark.posix
def test_weights_behind_links_are_read_but_none_from_outside_the_folder(tmp_path):
    save_apart(tmp_path / "store/model.onnx")
    for folder, link in ("soft", os.symlink), ("hard", os.link):
        (tmp_path / folder).mkdir()
        for name in "model.onnx", "weights.bin":
            link(tmp_path / "store" / name, tmp_path / folder / name)
        session = InferenceSession(tmp_path / folder / "model.onnx")
        assert "served sparse" in session.explain()
        assert_same(session.run(None, FEEDS[0]), [X @ W + BIAS])

    proto = onnx.load(tmp_path / "store/model.onnx", load_external_data=False)
    for location in "../store/weights.bin", str(tmp_path / "store/weights.bin"):
        proto.graph.initializer[0].external_data[0].value = location
        (tmp_path / "hard/other.onnx").write_bytes(proto.SerializeToString())
        with pytest.raises(OSError, match="weights.bin' lies outside the model's folder"):
            InferenceSession(tmp_path / "hard/other.onnx")


def test_external_weights_that_state_no_length(tmp_path):
    proto = onnx.load(save_apart(tmp_path / "model.onnx"), load_external_data=False)
    for tensor in proto.graph.initializer:
        assert tensor.external_data.pop().key == "length"
    (tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    assert_same(InferenceSession(tmp_path / "model.onnx").run(None, FEEDS[0]), [X @ W + BIAS])


def test_external_weights_that_only_the_options_find(tmp_path):
    content, options = save_apart(tmp_path / "model.onnx").read_bytes(), one_thread()
    key = "session.model_external_initializers_file_folder_path"
    options.add_session_config_entry(key, str(tmp_path))
    session = InferenceSession(content, options)
    assert "made dense, because its weights are in other files" in session.explain()
    assert_same(session.run(None, FEEDS[0]), [X @ W + BIAS])


def test_an_initializer_from_the_options_is_used_however_little_it_differs():
    weights = np.zeros((3000, 2), np.float32)
    serialized, options = model("Y = MatMul(X, W)", "float[N, 3000] X", W=weights), one_thread()
    weights[1234] = 1, 2
    value = onnxruntime.OrtValue.ortvalue_from_numpy(weights)
    options.add_initializer("W", value)
    session = InferenceSession(serialized, options)
    assert "served sparse" in session.explain()
    row = ct.sparse(np.eye(1, 3000, 1234, np.float32))
    assert session.run(None, {"X": row})[0].tolist() == [[1, 2]]


def test_a_dimension_from_the_options_is_kept_to():
    options = one_thread()
    options.add_free_dimension_override_by_name("N", 1)
    assert_same(InferenceSession(LAYER, options).run(None, FEEDS[0]), [X @ W + BIAS])


def test_an_adapter_counts_while_it_is_active(tmp_path):
    inputs = f"float[N, {WIDTH}] X, float[{WIDTH}, 3] change"
    session = check(model("T = Add(W, change) Y = MatMul(X, T)", inputs, W=W, change=0 * W))
    file, adapter = onnxruntime.AdapterFormat(), onnxruntime.LoraAdapter()
    value, path = onnxruntime.OrtValue.ortvalue_from_numpy(W), str(tmp_path / "one.onnx_adapter")
    file.set_parameters({"change": value})
    file.export_adapter(path)
    adapter.Load(path)
    options = onnxruntime.RunOptions()
    assert_same(session.run(None, FEEDS[0], options), [X @ W])
    options.add_active_adapter(adapter)
    for feed in FEEDS:
        assert_same(session.run(None, feed, options), [2 * X @ W])


def test_a_sparse_initializer_that_is_an_input_may_be_fed_or_not():
    inputs = f"float[N, {WIDTH}] X, float[{WIDTH}, 3] W"
    proto = onnx.load_model_from_string(model("Y = MatMul(X, W)", inputs))
    proto.graph.sparse_initializer.append(ct.onnx.to_proto(ct.sparse(W), name="W"))
    session = check(proto.SerializeToString())
    assert_same(session.run(None, FEEDS[0] | {"W": -W}), [X @ -W])


def test_functions_keep_their_defaults_at_any_depth():
    proto = onnx.parser.parse_model("""
        <ir_version: 9, opset_import: ["": 18, "mine": 1]>
        graph (float[N, 12] X) => (float[N, 3] Y) { T = mine.Outer(X) Y = MatMul(T, W) }
        <domain: "mine", opset_import: ["": 18, "mine": 1]>
        Outer <slope: float = 0.3> (x) => (y) {
            t = mine.Inner(x) y = mine.Inner<slope: float = @slope>(t) }
        <domain: "mine", opset_import: ["": 18]>
        Inner <slope: float = 0.7> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }""")
    proto.graph.initializer.append(onnx.numpy_helper.from_array(W, "W"))
    check(proto.SerializeToString())


def test_the_optimised_file_and_the_profile_cover_the_whole_model(tmp_path):
    options = one_thread()
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    session = InferenceSession(LINEAR, options)
    for _ in range(40):
        session.run(None, FEEDS[0])
    profile = Path(session.end_profiling())
    assert sum(event["name"] == "model_run" for event in json.loads(profile.read_text())) >= 40
    assert set(tmp_path.iterdir()) == {profile, tmp_path / "optimised.onnx"}
    assert_same(plain((tmp_path / "optimised.onnx").read_bytes(), X=X), plain(LINEAR, X=X))


def test_the_rest_of_the_interface_works_or_is_refused_by_name():
    session = InferenceSession(LAYER, None, ["CPUExecutionProvider"], [{}])
    assert session.get_provider_options() == {"CPUExecutionProvider": {}}
    value = onnxruntime.OrtValue.ortvalue_from_numpy(X)
    assert_same([session.run_with_ort_values(None, {"X": value})[0].numpy()], [X @ W + BIAS])
    binding = session.io_binding()
    binding.bind_cpu_input("X", X)
    binding.bind_output("Y")
    session.run_with_iobinding(binding)
    assert_same(binding.copy_outputs_to_cpu(), [X @ W + BIAS])

    with pytest.raises(TypeError, match="run_with_ort_values takes only dense feeds"):
        session.run_with_ort_values(None, {"X": ct.sparse(X).to_ort_value()})
    with pytest.raises(NotImplementedError, match="set_providers"):
        session.set_providers(["CPUExecutionProvider"])
    with pytest.raises(TypeError, match="a session cannot be pickled"):
        pickle.dumps(session)
    assert not hasattr(session, "predict")


def test_terminate_stops_a_run_that_needs_no_onnxruntime():
    options = onnxruntime.RunOptions()
    options.terminate = True
    with pytest.raises(Exception, match="terminate"):
        InferenceSession(model("Y = MatMul(X, W)", W=W)).run(None, FEEDS[0], options)


def test_the_parsed_model_is_let_go():
    def alive():
        gc.collect()
        return sum(type(item) is Graph for item in gc.get_objects())

    before, session = alive(), InferenceSession(LINEAR)
    assert "served sparse" in session.explain()
    assert alive() == before


def damaged(change):
    proto = onnx.load_model_from_string(LINEAR)
    change(proto.graph)
    return proto.SerializeToString()


DAMAGED = {
    "empty": b"",
    "text": b"version https://git-lfs.github.com/spec/v1\n",
    "cut short": LINEAR[: len(LINEAR) // 2],
    "weights cut short": damaged(lambda g: setattr(g.initializer[0], "raw_data", b"1234")),
    "no weights": damaged(lambda g: g.initializer.pop()),
    "unknown operator": damaged(lambda g: setattr(g.node[1], "op_type", "Softmix")),
    "unknown type": damaged(lambda g: setattr(g.input[0].type.tensor_type, "elem_type", 99)),
    "cycle": model("Y = MatMul(X, Z) Z = Neg(Y)"),
    "weights of another type": model("Y = MatMul(X, W)", W=W.astype(np.float64)),
    "weights of another height": model("Y = MatMul(X, W)", W=W[1:]),
    "no coefficients": ml_model("LinearRegressor"),
    "no scale": ml_model("Scaler", offset=[1.0]),
}


@pytest.mark.parametrize("kind", DAMAGED)
def test_a_damaged_file_is_named(tmp_path, kind):
    (tmp_path / "broken.onnx").write_bytes(DAMAGED[kind])
    with pytest.raises(ValueError, match="broken.onnx"):
        InferenceSession(tmp_path / "broken.onnx")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent.onnx"):
        InferenceSession(tmp_path / "absent.onnx")


def test_a_missing_package_names_the_extra():
    code = "import sys, ctensor; sys.modules['onnxruntime'] = None; ctensor.onnx.InferenceSession"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "needs onnxruntime: install ctensor with its 'onnx' extra" in result.stderr
