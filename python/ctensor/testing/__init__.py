"""Assertions for any mix of sparse and dense tensors, and Hypothesis strategies that make them."""

from __future__ import annotations

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from ctensor._extras import is_installed as _is_installed
from ctensor.testing._compare import assert_close, assert_equal

if TYPE_CHECKING:
    from ctensor.testing import strategies as strategies

__all__ = ["assert_close", "assert_equal"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name == "strategies":  # on first use, since it needs Hypothesis
            return _import_module("ctensor.testing.strategies")
        raise AttributeError(f"module 'ctensor.testing' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "strategies"] if _is_installed("hypothesis") else __all__
