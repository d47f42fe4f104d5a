"""Optional packages that are missing or too old."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy

import ctensor as ct
from ctensor._extras import MINIMUMS, require

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def test_the_minimums_are_those_of_the_extras():
    declared = {
        found[1].replace("scikit-learn", "sklearn"): found[2]
        for extra, requirements in PROJECT["optional-dependencies"].items()
        for requirement in requirements
        if extra not in ("test", "bench")
        and (found := re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement))
    }
    assert declared == MINIMUMS


def test_the_manual_gives_every_extra_and_minimum():
    page = (ROOT / "docs" / "installing.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|.*\| (.*) \|$", page, re.MULTILINE)
    extras, installed = map(" ".join, zip(*rows, strict=True))
    assert {*re.findall(r"\w+", extras)} == {*PROJECT["optional-dependencies"]}
    versions = re.findall(r"(\w+) ([\d.]+)", installed.replace("scikit-learn", "sklearn"))
    assert dict(versions) == MINIMUMS
    assert PROJECT["dependencies"][0].replace(">=", " ") in page


@pytest.mark.parametrize("version", ["1.9.3", "0.19", "1.13.0rc1", "1.2.0.dev0+git"])
def test_an_old_package_is_refused_with_the_version_needed(monkeypatch, version):
    monkeypatch.setattr(scipy, "__version__", version)
    message = rf"scipy {MINIMUMS['scipy']} or later, but {re.escape(version)} is installed"
    with pytest.raises(ImportError, match=message):
        ct.sparse(np.eye(2)).to_scipy()
    with pytest.raises(ImportError, match=message):
        require("scipy.a_later_submodule", "scipy")


@pytest.mark.parametrize("version", [MINIMUMS["scipy"] + ".0rc1", "1.100.0", "2", "unknown"])
def test_other_versions_pass(monkeypatch, version):
    monkeypatch.setattr(scipy, "__version__", version)
    assert require("scipy", "scipy") is scipy


def test_an_object_of_an_old_package_is_refused():
    code = "import scipy.sparse, ctensor; scipy.__version__ = '1.8'; "
    code += "ctensor.sparse(scipy.sparse.eye_array(2))"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "ImportError: this needs scipy" in done.stderr


def test_a_package_without_a_version_attribute_is_looked_up(monkeypatch):
    monkeypatch.delattr(require("cbor2", "wasmcloud"), "__version__", raising=False)
    monkeypatch.setitem(MINIMUMS, "cbor2", "999")
    with pytest.raises(ImportError, match=r"cbor2 999 or later, but \d"):
        ct.wasmcloud.Tensor().to_cbor()
