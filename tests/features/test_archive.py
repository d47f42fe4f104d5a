import io
import json
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

import ctensor as ct
from features.matching import AWKWARD, PROSE, assert_same


@pytest.fixture(scope="module")
def featurizer():
    return ct.features.from_sklearn(TfidfVectorizer(stop_words=["the"]).fit(AWKWARD[4:8]))


@pytest.fixture
def path(featurizer, tmp_path):
    featurizer.save(path := tmp_path / "text.features")
    return path


def test_saving_again_gives_the_same_bytes(featurizer, path):
    loaded = ct.features.load(str(path))
    assert_same(loaded.transform(AWKWARD), featurizer.transform(AWKWARD).toarray())
    loaded.save(again := path.with_name("again"))
    assert again.read_bytes() == path.read_bytes()


def test_loading_needs_neither_scikit_learn_nor_scipy(featurizer, path):
    script = (
        "import sys; sys.modules.update(sklearn=None, scipy=None, pandas=None, pyarrow=None);"
        "import ctensor as ct; print(ct.features.load(sys.argv[1]).transform(['cat hat']).nnz)"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "2\n"


def test_a_pickle_is_the_saved_form_under_a_public_name(featurizer, path):
    pickled = pickle.dumps(featurizer)
    assert path.read_bytes() in pickled
    assert b"ctensor.features._" not in pickled


def test_a_missing_file_or_folder(featurizer, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        ct.features.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        featurizer.save(tmp_path / "absent" / "text.features")


def test_a_file_cut_short_or_of_another_kind(path):
    whole, other_zip = path.read_bytes(), io.BytesIO()
    np.savez(other_zip, x=1)
    for content in (b"", whole[:100], whole[:-1], pickle.dumps(PROSE), other_zip.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="text.features is damaged, or is not a ctensor"):
            ct.features.load(path)


def test_a_changed_byte_is_reported_or_harmless(featurizer, path):
    whole, expected, messages = path.read_bytes(), featurizer.transform(AWKWARD).toarray(), []
    for position in range(0, len(whole), 3):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 0x55]) + whole[position + 1 :])
        try:
            assert_same(ct.features.load(path).transform(AWKWARD), expected)
        except ValueError as error:
            messages.append(str(error))
    assert len(messages) > len(whole) / 6
    assert all("text.features" in message for message in messages)


def rewrite(path, change):
    """Let `change(index, members)` edit a feature file, and give it valid checksums again."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["features.json"])
    change(index, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in {**members, "features.json": json.dumps(index)}.items():
            archive.writestr(name, content)


def test_a_later_version_asks_for_an_upgrade(path):
    rewrite(path, lambda index, _: index.update(version=3, recipe={"$array": "new"}))
    with pytest.raises(ValueError, match="text.features has format version 3.*upgrade"):
        ct.features.load(path)


def test_another_format(path):
    rewrite(path, lambda index, _: index.update(format="other"))
    with pytest.raises(ValueError, match="its format is 'other'"):
        ct.features.load(path)


@pytest.mark.parametrize(
    "settings",
    [
        {"kind": "other"},
        {"kind": "union", "parts": []},
        {"width": 3},
        {"width": 3, "steps": []},
        {"width": -1},
        {"width": 2**31},
        {"width": 0, "vocabulary": None, "steps": []},
        {"ngram_range": [2, 1]},
        {"ngram_range": [1]},
        {"encoding": "other"},
        {"steps": [{"name": "other"}]},
        {"steps": [{"name": "scale", "number": "two"}]},
        {"steps": [{"name": "scale_columns"}]},
        {"vocabulary": {"text": [], "ends": []}},
    ],
    ids=str,
)
def test_settings_that_make_no_sense(path, settings):
    rewrite(path, lambda index, _: index["recipe"].update(settings))
    with pytest.raises(ValueError, match="text.features is damaged"):
        ct.features.load(path)


@pytest.mark.parametrize(
    ("ends", "message"),
    [([2, 1], "term 1 ends at byte 1"), ([10**6], "expected 0 to"), ([0, 0], "are the same")],
)
def test_terms_that_make_no_sense(path, ends, message):
    def change(index, members):
        members[index["recipe"]["vocabulary"]["ends"]["$array"]] = np.array(ends, "<i8").tobytes()

    rewrite(path, change)
    with pytest.raises(ValueError, match=f"text.features is damaged.*{message}"):
        ct.features.load(path)
