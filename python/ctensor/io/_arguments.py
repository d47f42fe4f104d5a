"""Checks of the arguments that the readers and writers share."""

import operator
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ctensor._ctensor import Tensor
from ctensor._files import FilePath, as_path


def whole(value: Any, name: str, least: int) -> int:
    """Return an integer argument, or raise an error that names it."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if not least <= value < 2**63:
        raise ValueError(f"{name} must be from {least} to 2^63 - 1, not {value}")
    return operator.index(value)


def check_switch(value: object, name: str) -> None:
    """Refuse what would pass for True by accident, such as "auto"."""
    if value is not None and not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True, False or None, not {value!r}")


def with_all_digits(tensor: Any) -> Any:
    """Return Python floats as float64, where a Tensor would choose float32."""
    if isinstance(tensor, list | tuple | float | complex):
        with suppress(ValueError):  # it is ragged, which a Tensor explains better
            if (array := np.asarray(tensor)).dtype.kind in "fc":
                return Tensor(tensor, dtype=array.dtype)
    return tensor


def path_list(paths: FilePath | Sequence[FilePath], name: str) -> list[str]:
    """Return one path, or several, as a list that is not empty."""
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    listed: list[Any] = list(paths) if several else [paths]  # type: ignore[arg-type]
    if not listed:
        raise ValueError(f"{name} must name at least one file")
    return [as_path(path, name) for path in listed]
