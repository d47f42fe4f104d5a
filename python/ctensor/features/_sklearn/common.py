"""What the readers of estimators share."""

import math
import reprlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ctensor.features._stage import Recipe

Reader = Callable[[Any, int | None], Recipe]
"""Describes an estimator, whose input may be known to have a number of columns."""

_FLOATS = (np.float32, np.float64)
_COUNTS = (*_FLOATS, np.int32, np.int64)
_REFUSE_NAN = {"name": "refuse_nan"}
_TO_DENSE = {"name": "to_dense"}


def _refuse(estimator: Any, option: str, reason: str) -> ValueError:
    setting = f"{option}={reprlib.repr(getattr(estimator, option))}"
    return ValueError(f"{type(estimator).__name__}({setting}) cannot be matched: {reason}")


def _fitted(estimator: Any, attribute: str) -> Any:
    if not hasattr(estimator, attribute):
        raise ValueError(
            f"this {type(estimator).__name__} is not fitted: call its fit method first"
        )
    return getattr(estimator, attribute)


def _recipe(kind: str, width: int, dtype: Any = None, /, **settings: object) -> Recipe:
    single = np.dtype(dtype) == np.float32
    # The extension writes floats, and a narrower dtype would be promoted in another way.
    narrow = np.dtype(dtype).itemsize < 4
    steps = [{"name": "cast", "dtype": np.dtype(dtype).name}] if narrow else []
    return {"kind": kind, "width": int(width), "single": single, "steps": steps, **settings}


def _followed_by(recipe: Recipe, steps: list[Recipe]) -> Recipe:
    return {**recipe, "steps": recipe["steps"] + steps}


def _dense_unless(sparse: bool, recipe: Recipe) -> Recipe:
    return recipe if sparse else _followed_by(recipe, [_TO_DENSE])


def _frame_library(estimator: Any) -> str | None:
    """Whose data frame `set_output` or the global configuration makes of its result, if any."""
    default = sys.modules["sklearn"].get_config()["transform_output"]
    own = getattr(estimator, "_sklearn_output_config", {})
    library: str = own.get("transform", default)
    return None if library == "default" else library


def _floats(values: Any) -> Any:
    """A copy, in the estimator's own precision."""
    return np.array(values, np.float32 if np.asarray(values).dtype.itemsize < 8 else np.float64)


def _check_dtype(estimator: Any, allowed: tuple[type, ...]) -> None:
    if np.dtype(estimator.dtype) not in allowed:
        names = ", ".join(dtype.__name__ for dtype in allowed)
        raise _refuse(estimator, "dtype", f"it would round or wrap values; use one of {names}")


def _input_columns(estimator: Any, width: int | None) -> Recipe:
    if width is None or hasattr(estimator, "n_features_in_"):
        width = _fitted(estimator, "n_features_in_")
    names = getattr(estimator, "feature_names_in_", None)
    return {"input_width": int(width), "input_names": None if names is None else list(names)}


def _plain(value: Any, owner: Any, what: str) -> Any:
    """`value` as one of the few types that a feature file holds, with one object for NaN."""
    if isinstance(value, (np.number, np.bool_)) and not isinstance(value, np.timedelta64):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(_plain(item, owner, what) for item in value)
    if value is None or isinstance(value, (int, float, str, bytes)):
        return value if value == value else math.nan
    raise ValueError(
        f"{type(owner).__name__} has the {what} {value!r}, which cannot be matched: "
        "expected text, a number or None"
    )


def _by_column(vocabulary: dict[Any, int]) -> list[Any]:
    return sorted(vocabulary, key=vocabulary.__getitem__)


def _norm_steps(estimator: Any) -> list[Recipe]:
    if estimator.norm not in (None, "l1", "l2", "max"):
        raise _refuse(estimator, "norm", "expected 'l1', 'l2' or 'max'")
    return [{"name": estimator.norm}] if estimator.norm else []
