import os
import subprocess
import sys
from importlib.metadata import entry_points

import numpy as np

import ctensor as ct
from _ctensor_pytest import pytest_assertrepr_compare as explain


def run_pytest(folder, source):
    """A run of its own with only this plugin: by its entry point where ctensor is installed."""
    (folder / "test_user.py").write_text(source)
    installed = entry_points(group="pytest11", value="_ctensor_pytest")
    plugin = next((point.name for point in installed), "_ctensor_pytest")
    command = [sys.executable, "-m", "pytest", "-p", plugin, str(folder), f"--rootdir={folder}"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(command, env=environment, capture_output=True, text=True).stdout


def test_a_failed_comparison_is_explained(tmp_path):
    output = run_pytest(
        tmp_path,
        "import ctensor as ct\n"
        "def test_operator():\n"
        "    assert ct.sparse([[1, 0], [0, 2]]) == ct.sparse([[1, 0], [0, 5]], 'csc')\n"
        "def test_function():\n"
        "    ct.testing.assert_equal(ct.sparse([[1]]), [[9]])\n",
    )
    assert "assert <SparseTensor (2, 2) int64> == <SparseTensor (2, 2) int64>" in output
    assert "(1, 1)  2     5      3" in output
    assert "(0, 0)  1       9         8" in output
    assert "_compare.py" not in output


def test_other_projects_import_neither_ctensor_nor_numpy(tmp_path):
    output = run_pytest(
        tmp_path,
        "import sys\n"
        "def test_fails():\n"
        "    assert [1, 2] == [1, 3]\n"
        "def test_imports():\n"
        "    assert '_ctensor_pytest' in sys.modules\n"
        "    assert not {'ctensor', 'numpy'} & set(sys.modules)\n",
    )
    assert "At index 1 diff: 2 != 3" in output
    assert "1 failed, 1 passed" in output


def test_shapes_and_nan():
    A = ct.sparse(np.array([[np.nan, 1]]))
    assert explain("==", np.ones((2, 1)), A) == [
        "<ndarray (2, 1) float64> == <SparseTensor (1, 2) float64>",
        "shapes differ: left is (2, 1), right is (1, 2)",
    ]
    assert explain("==", A, A)[-1].startswith("NaN is not equal to itself")


def test_the_rest_is_left_to_pytest():
    A = ct.sparse(np.eye(2))
    assert explain("!=", A, A) is None
    assert explain("==", A, A) is None
    assert explain("==", A, None) is None
    assert explain("==", np.ones(1), np.zeros(1)) is None
