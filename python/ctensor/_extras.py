"""Importing the packages that ctensor does not require."""

import re
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

# The oldest versions that work, by import name. A test holds them to the extras in pyproject.toml.
MINIMUMS = {
    "cbor2": "5.6",
    "dask": "2025.1",
    "h5py": "3.11",
    "hypothesis": "6.120",
    "matplotlib": "3.9",
    "msgpack": "1.0.4",
    "onnx": "1.21",
    "onnxmltools": "1.16",
    "onnxruntime": "1.28",
    "pyarrow": "18",
    "pytest": "8",
    "scipy": "1.15",
    "skl2onnx": "1.20",
    "sklearn": "1.8",
    "tflite": "2.18",
    "torch": "2.4",
    "tqdm": "4.66",
}


def require(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that names the extra or the version needed."""
    try:
        imported = import_module(module)
    except ModuleNotFoundError as error:
        check_version(module)  # an old package may be there, and lack the submodule
        raise ModuleNotFoundError(
            f"this needs {module}: install ctensor with its '{extra}' extra, "
            f'as in pip install ".[{extra}]" in a clone',
            name=error.name,
        ) from error
    check_version(module)
    return imported


def check_version(module: str) -> None:
    """Raise ImportError if the package of `module` is loaded, and older than ctensor allows."""
    package = module.partition(".")[0]
    if package not in MINIMUMS or not (loaded := sys.modules.get(package)):
        return
    found = str(getattr(loaded, "__version__", "")) or _recorded_version(package)
    if _is_older(found, MINIMUMS[package]):
        name = "scikit-learn" if package == "sklearn" else package
        raise ImportError(
            f"this needs {name} {MINIMUMS[package]} or later, but {found} is installed: "
            f'upgrade it, as in pip install "{name}>={MINIMUMS[package]}"',
            name=package,
        )


@cache
def _recorded_version(package: str) -> str:
    from importlib import metadata  # slow to import, and few packages lack __version__

    return next((found.version for found in metadata.distributions(name=package)), "")


@cache
def _is_older(found: str, minimum: str) -> bool:
    """Compares the leading numbers, so 2.4.0rc1 and 2.4.0+cpu count as 2.4. Unknown is not old."""
    release = re.match(r"\d+(\.\d+)*", found)
    if not release:
        return False
    return [*map(int, release[0].split(".")), 0, 0] < [*map(int, minimum.split("."))]


def is_installed(*packages: str) -> bool:
    """Whether all these top-level packages are there. None of them is imported."""
    return all(map(find_spec, packages))
