"""XGBoost and LightGBM: what they take for missing, and their graphs from onnxmltools."""

import copy
import math
from typing import Any, cast

import numpy as np

import onnx
from ctensor._extras import require

_OPSET = 15  # the newest that onnxmltools writes; its nodes mean the same in ours


def library_of(estimator: object) -> str | None:
    """Return "xgboost" or "lightgbm" for one of their estimators, or of a subclass."""
    libraries = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((name for name in libraries if name in ("xgboost", "lightgbm")), None)


def missing_values(estimator: Any, given: Any) -> list[float]:
    """The values, beside NaN, that the estimator takes for missing in a matrix such as `given`.

    Where a sparse matrix stores nothing, XGBoost sees a gap. That counts as 0 here.
    """
    if library_of(estimator) == "lightgbm":
        return [0.0] if takes_stored_zero_for_missing(estimator) else []
    if library_of(estimator) != "xgboost":
        return []
    values = {0.0} if hasattr(given, "tocsr") else set()
    if estimator.missing is not None and not math.isnan(estimator.missing):
        values.add(float(np.float32(estimator.missing)))
    return sorted(values)


def takes_stored_zero_for_missing(estimator: Any) -> bool:
    """Whether a zero that is there counts as missing too."""
    if library_of(estimator) == "lightgbm":
        return "[zero_as_missing: 1]" in estimator.booster_.model_to_string(num_iteration=1)
    return library_of(estimator) == "xgboost" and bool(estimator.missing == 0)


def export(estimator: Any, width: int) -> onnx.ModelProto:
    """Return the graph of a booster, in which only NaN is missing."""
    tools = require("onnxmltools", "convert")
    inputs = [("X", tools.convert.common.data_types.FloatTensorType([None, width]))]
    options = {"initial_types": inputs, "target_opset": _OPSET}
    if library_of(estimator) == "xgboost":
        estimator = copy.deepcopy(estimator)
        estimator.missing = math.nan
        estimator.get_booster().feature_names = None  # the converter wants f0, f1 and so on
        model = tools.convert_xgboost(estimator, **options)
    else:
        # The converter fails on True and False. Without them, it numbers the classes.
        has_bools = getattr(estimator, "classes_", np.empty(0)).dtype == bool
        source = estimator.booster_ if has_bools else estimator
        model = tools.convert_lightgbm(source, zipmap=False, **options)
    return cast(onnx.ModelProto, model)


def categories_of(estimator: Any, frame: Any) -> dict[int, list[Any]]:
    """The categories that a booster numbers by itself, by the position of a pandas column."""
    if library_of(estimator) == "lightgbm":
        trained = estimator.booster_.pandas_categorical or []
    elif library_of(estimator) and "c" in (estimator.get_booster().feature_types or ()):
        named = estimator.get_booster().get_categories(export_to_arrow=True).to_arrow() or []
        trained = [values.to_pylist() for _, values in named if values is not None]
    else:
        return {}
    dtypes = frame.dtypes if hasattr(frame, "iloc") else []
    positions = [i for i, dtype in enumerate(dtypes) if dtype.name == "category"]
    if len(trained) != len(positions):
        raise ValueError(
            f"{type(estimator).__name__} was trained on {len(trained)} categorical columns, but "
            f"the sample has {len(positions)}: give a pandas frame with the dtypes of training"
        )
    return dict(zip(positions, trained, strict=True))
