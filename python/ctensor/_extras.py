"""Importing the packages that ctensor does not require."""

from importlib import import_module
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
