import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import ctensor as ct
from ctensor import _ctensor

settings.register_profile(
    "quick", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None
)
settings.load_profile("quick")


def pytest_addoption(parser):
    parser.addoption("--shared", type=Path, help="folder whose data/ holds the public sample files")


def pytest_configure(config):
    config.addinivalue_line("markers", "posix: needs fork, a named pipe or the like")


def pytest_collection_modifyitems(config, items):
    """Windows deselects the tests that need POSIX, since CI takes a skip for a failure."""
    if os.name != "posix":
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("posix")])
        items[:] = [item for item in items if not item.get_closest_marker("posix")]


def refuse_skips(report):
    """CI has every tool and all the data, so a skip there is a test that nobody runs."""
    if os.environ.get("CI") and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI may skip nothing. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return refuse_skips((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return refuse_skips((yield))


@pytest.fixture(scope="session")
def shared(request):
    """The folder given as --shared. Its tests are skipped without it."""
    folder = request.config.getoption("--shared")
    if folder is None:
        pytest.skip("needs --shared FOLDER")
    return folder.resolve()


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=_ctensor._available_isas())
def isa(request):
    """Runs a test once for each instruction set that this machine has."""
    before = _ctensor._get_isa()
    _ctensor._set_isa(request.param)
    yield request.param
    _ctensor._set_isa(before)


@pytest.fixture(autouse=True)
def _restore_thread_count():
    before = ct.get_num_threads()
    yield
    ct.set_num_threads(before)
