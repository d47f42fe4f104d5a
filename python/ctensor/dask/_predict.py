"""Running an ONNX model or a pipeline on the parts of a Dask collection."""

import math
import os
from functools import lru_cache
from operator import getitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ctensor as ct
from ctensor._cluster import in_worker
from ctensor._files import reading
from ctensor._interop import is_sparse
from ctensor._serving import Model, one_thread
from ctensor.dask._arrays import da, dask, no_rows
from ctensor.io._formats import PIPELINE, find_format


def _saved_form(model: object) -> bytes | None:
    """The contents of the pipeline's file, if `model` is a pipeline or the path of one."""
    if isinstance(model, str | os.PathLike) and find_format(model) is PIPELINE:
        with reading(model) as file:
            return file.read()
    if type(model).__module__ == "ctensor.pipeline":  # importing that would need ONNX Runtime
        saved: Any = model.__getstate__()
        return bytes(saved)
    return None


@lru_cache(maxsize=4)
def _opened(saved: bytes) -> Any:
    """Return this process's pipeline."""
    return ct.pipeline.load(saved, one_thread())


def _parts_of(X: Any, featurizer: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """Return a Delayed for each run of the rows of `X`, and their lengths; NaN where unknown."""
    if not hasattr(type(X), "to_delayed"):
        raise TypeError(f"X must be a dask array, data frame or bag, not {type(X).__name__}")
    if not isinstance(X, da.Array):
        parts = X.to_delayed()
        return parts, (math.nan,) * len(parts)
    if X.ndim > 1:
        width = featurizer.n_inputs
        if featurizer.takes != "tables" or X.shape[1:] != (width,):
            wanted = f"{width} columns" if featurizer.takes == "tables" else featurizer.takes
            raise ValueError(f"X has shape {X.shape}, but the pipeline takes {wanted}")
        X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    return list(X.to_delayed().ravel()), X.chunks[0]


def _predict_part(saved: bytes, number: int, rows: Any) -> tuple[NDArray[Any], ...]:
    """Return the pipeline's outputs for the part at that position."""
    try:
        return tuple(_opened(saved).run(rows).values())
    except ct.features.CellError as error:
        problem = f"{error.problem} (rows count from the start of chunk {number})"
        raise type(error)(error.row, error.column, problem) from None


def _predict_chunk(model: Model, chunk: Any) -> tuple[NDArray[Any], ...]:
    server = model.open()
    runs = server.run(chunk, server.names)
    return tuple(
        np.concatenate([part.values for part in parts]) for parts in zip(*runs, strict=True)
    )


def predict(model: Any, X: Any, *, fill: float | None = None) -> list[Any]:
    """Run a one-input ONNX model on the rows of a dask array; return an array for each output.

    `model` is a path that every worker can open, the model's bytes or an `onnx.ModelProto`. Each
    worker opens it once, and each task uses one thread. An output with a dict for each row (ZipMap)
    becomes a matrix with a column for each class. `fill` is as in `ctensor.onnx.InferenceSession`.

    `model` may also be a `ctensor.pipeline.Pipeline` or the path of one, which is sent to the
    workers. Then `X` holds raw rows, in a dask array, data frame, series or bag.
    """
    if (saved := _saved_form(model)) is not None:
        if fill is not None:
            raise ValueError(
                "fill is for ONNX models: a pipeline knows what its absent entries are"
            )
        return _predict_with_pipeline(saved, X)
    if not isinstance(X, da.Array) or X.ndim != 2:
        raise TypeError(
            "X must be a dask array of two dimensions, as from_sparse and read give, "
            f"not {type(X).__name__} of shape {getattr(X, 'shape', ())}"
        )
    sendable = Model.of(model, fill)
    server = sendable.open()
    server.check_width(X.shape, "X")
    if X.numblocks[0] > 1:
        try:
            server.check_divisible()
        except ValueError as error:
            raise ValueError(f"{error}: make X one chunk, with X.rechunk({{0: -1}})") from None
    X = X if X.numblocks[1] == 1 else X.rechunk({1: -1})
    token = dask.base.tokenize(sendable.source, sendable.digest, sendable.fill)
    tasks = [(_predict_chunk, f"model-{token}", (X.name, i, 0)) for i in range(X.numblocks[0])]
    # No rows of X's own kind, so that a model which must refuse sparse rows does so now.
    width = X.shape[1]
    nothing = no_rows(width, X.dtype) if is_sparse(X._meta) else np.zeros((0, width))
    metas = [output.values for output in server.run(nothing, server.names)[0]]
    return _outputs({f"model-{token}": sendable}, tasks, [X], X.chunks[0], metas)


def _predict_with_pipeline(saved: bytes, X: Any) -> list[Any]:
    pipeline, key = _opened(saved), f"pipeline-{dask.base.tokenize(saved)}"
    parts, rows = _parts_of(X, pipeline.featurizer)
    tasks = [(_predict_part, key, i, part.key) for i, part in enumerate(parts)]
    return _outputs({key: saved}, tasks, parts, rows, list(pipeline.run([]).values()))


def _outputs(
    shared: dict[str, Any], tasks: list[Any], inputs: list[Any], rows: Any, metas: list[Any]
) -> list[Any]:
    """Return an array for each item of the tasks' results. They read `shared` and `inputs`."""
    results, blocks = f"predict-{dask.base.tokenize(*shared, inputs)}", range(len(tasks))
    layer: dict[Any, Any] = {(results, i): (in_worker, *task) for i, task in enumerate(tasks)}
    graph = dask.highlevelgraph.HighLevelGraph.from_collections(results, shared | layer, inputs)
    arrays = []
    for number, meta in enumerate(metas):
        name, zeros = f"output{number}-{results}", (0,) * (meta.ndim - 1)
        layer = {(name, i, *zeros): (getitem, (results, i), number) for i in blocks}
        joined = type(graph)({**graph.layers, name: layer}, {**graph.dependencies, name: {results}})
        chunks = rows, *((side,) for side in meta.shape[1:])
        arrays.append(da.Array(joined, name, chunks, meta=meta))
    return arrays
