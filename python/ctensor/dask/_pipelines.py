"""Running a `ct.pipeline.Pipeline` on the parts of a Dask collection."""

import math
import os
from functools import lru_cache
from typing import Any

from numpy.typing import NDArray

import ctensor as ct
from ctensor._extras import require
from ctensor._files import reading
from ctensor.io._formats import PIPELINE, find_format


def saved_form(model: object) -> bytes | None:
    """The contents of the pipeline's file, if `model` is a pipeline or the path of one."""
    if isinstance(model, str | os.PathLike) and find_format(model) is PIPELINE:
        with reading(model) as file:
            return file.read()
    if type(model).__module__ == "ctensor.pipeline":  # importing that would need ONNX Runtime
        saved: Any = model.__getstate__()
        return bytes(saved)
    return None


@lru_cache(maxsize=4)
def opened(saved: bytes) -> Any:
    """Return this process's pipeline. It has one thread, since the tasks run side by side."""
    options = require("onnxruntime", "onnx").SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    return ct.pipeline.load(saved, options)


def parts_of(X: Any, featurizer: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """Return a Delayed for each run of the rows of `X`, and their lengths; NaN where unknown."""
    if not hasattr(type(X), "to_delayed"):
        raise TypeError(f"X must be a dask array, data frame or bag, not {type(X).__name__}")
    if not isinstance(X, require("dask.array", "dask").Array):
        parts = X.to_delayed()
        return parts, (math.nan,) * len(parts)
    if X.ndim > 1:
        width = featurizer.n_inputs
        if featurizer.takes != "tables" or X.shape[1:] != (width,):
            wanted = f"{width} columns" if featurizer.takes == "tables" else featurizer.takes
            raise ValueError(f"X has shape {X.shape}, but the pipeline takes {wanted}")
        X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return list(X.to_delayed().ravel()), X.chunks[0]


def predict_part(saved: bytes, number: int, rows: Any) -> tuple[NDArray[Any], ...]:
    """Return the pipeline's outputs for the part at that position."""
    try:
        return tuple(opened(saved).run(rows).values())
    except ct.features.CellError as error:
        problem = f"{error.problem} (rows count from the start of chunk {number})"
        raise type(error)(error.row, error.column, problem) from None
