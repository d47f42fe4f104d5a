"""Importing the packages that ctensor does not require."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import `module`, or raise an ImportError that names the extra which provides it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}: install ctensor with its '{extra}' extra, "
            f'as in pip install ".[{extra}]" in a clone',
            name=error.name,
        ) from error


def is_installed(*packages: str) -> bool:
    """Whether all these top-level packages are there. None of them is imported."""
    return all(map(find_spec, packages))
