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


@pytest.fixture(scope="session")
def shared(request):
    """The folder given as --shared. CI must give it; elsewhere its tests are skipped without it."""
    folder = request.config.getoption("--shared")
    if folder is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs --shared FOLDER")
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
