"""A Pipeline's file, and what it says of itself."""

import json
import pickle
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ctensor as ct

TEXTS, LABELS = ["good soup", "cold soup", "good bread", "old bread"], ["yes", "no", "yes", "no"]


@pytest.fixture(scope="module")
def fitted():
    return make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(TEXTS, LABELS)


@pytest.fixture(scope="module")
def p(fitted):
    return ct.pipeline.from_sklearn(fitted, iter(TEXTS))


@pytest.fixture
def path(p, tmp_path):
    p.save(path := tmp_path / "reviews.pipeline")
    return path


def test_files_and_pickles_give_the_same_answers(fitted, p, path):
    options = onnxruntime.SessionOptions()
    copies = [ct.pipeline.load(path, options), ct.pipeline.load(path.read_bytes())]
    for copy in [*copies, pickle.loads(pickle.dumps(p))]:
        with ThreadPoolExecutor(4) as pool:
            for scores in pool.map(copy.decision_function, [TEXTS] * 4):
                np.testing.assert_allclose(scores, fitted.decision_function(TEXTS), atol=1e-6)
        assert copy.predict(TEXTS).tolist() == LABELS
        assert pickle.dumps(copy) == pickle.dumps(p)
    assert b"ctensor.pipeline._" not in pickle.dumps(p)


def test_loading_needs_none_of_the_training_libraries(path):
    absent = ["sklearn", "scipy", "pandas", "pyarrow", "skl2onnx", "onnxmltools", "xgboost"]
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "import ctensor as ct; print(*ct.pipeline.load(sys.argv[1]).predict(['good', 'cold']))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "yes no\n"


def test_other_files_are_refused_by_name(p, path):
    with pytest.raises(ValueError, match="reviews.pipeline .* open it with ct.pipeline.load"):
        ct.features.load(path)
    with zipfile.ZipFile(path) as archive:
        index = json.loads(archive.read("pipeline.json"))
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(ValueError, match="reviews.pipeline is damaged"):
        ct.pipeline.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("pipeline.json", json.dumps({**index, "version": 2}))
    with pytest.raises(ValueError, match="reviews.pipeline has format version 2.*upgrade"):
        ct.pipeline.load(path)
    p.featurizer.save(path)
    with pytest.raises(ValueError, match="open it with ct.features.load"):
        ct.pipeline.load(path)


def test_run_gives_several_outputs(p):
    assert list(p.run(TEXTS)) == p.output_names == ["label", "probabilities"]
    outputs = p.run(TEXTS, ["scores", "label"])
    np.testing.assert_array_equal(outputs["scores"], p.decision_function(TEXTS))
    assert outputs["label"].tolist() == LABELS
    with pytest.raises(ValueError, match="no output 'odds', only"):
        p.run(TEXTS, ["odds"])


def test_the_parts_work_by_themselves(p):
    labels, probabilities = p.session.run(None, {"X": p.featurizer.transform(TEXTS)})
    assert labels.tolist() == LABELS
    np.testing.assert_array_equal(probabilities, p.predict_proba(TEXTS))


def test_what_it_says(p):
    assert repr(p) == "<Pipeline: documents to label and probabilities>"
    for part in ("TfidfVectorizer; 5 columns", "LogisticRegression", "sparse", "['no', 'yes']"):
        assert part in p.explain()
    with pytest.raises(AttributeError, match="no transform: the original has none"):
        p.transform(TEXTS)
    with pytest.raises(TypeError, match="from_sklearn"):
        ct.pipeline.Pipeline()
