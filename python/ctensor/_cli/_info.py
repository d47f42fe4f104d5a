"""`ctensor info`."""

import math
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

import numpy as np

import ctensor as ct
from ctensor._cli._reading import read
from ctensor._ctensor import SparseTensor, Tensor
from ctensor.io import SvmlightData, TenxData
from ctensor.io._formats import FEATURES, ONNX, PIPELINE, find_format

_Facts = Iterator[tuple[str, object]]


def _tensor_facts(tensor: SparseTensor | Tensor) -> _Facts:
    if tensor.name is not None:
        yield "name", repr(tensor.name)
    yield "format", tensor.format if isinstance(tensor, SparseTensor) else "dense"
    yield "shape", tensor.shape
    yield "dtype", tensor.dtype
    if isinstance(tensor, SparseTensor):
        if tensor.block_shape:
            yield "block shape", tensor.block_shape
        yield "stored", tensor.nnz
        yield "density", f"{tensor.nnz / max(1, math.prod(tensor.shape)):.3g}"
    yield "bytes", tensor.nbytes


def _label_facts(data: SvmlightData) -> _Facts:
    several = isinstance(data.y, list)
    labels = np.unique(list(chain.from_iterable(data.y)) if several else data.y)
    extent = f", from {labels[0]:g} to {labels[-1]:g}" if len(labels) else ""
    yield "labels", f"{len(labels)} distinct{extent}{', any number a row' if several else ''}"
    if data.weights is not None:
        yield "weights", f"{data.weights.sum():g} in all"
    if data.qid is not None:
        yield "queries", len(np.unique(data.qid))


def _data_facts(arguments: Namespace) -> _Facts:
    data = read(arguments.file, arguments, "float64", may_assume=True)
    yield from _tensor_facts(data.X if isinstance(data, SvmlightData | TenxData) else data)
    if isinstance(data, SvmlightData):
        yield from _label_facts(data)


def _lines(key: str, lines: Iterable[str]) -> _Facts:
    return ((key if number == 0 else "", line) for number, line in enumerate(lines))


def _feature_facts(arguments: Namespace) -> _Facts:
    featurizer = ct.features.load(arguments.file)
    yield "takes", featurizer.takes
    for column in featurizer.columns:
        known = f", {len(column.categories)} categories" if len(column.categories) else ""
        name = column.position if column.name is None else column.name
        yield "reads", f"{name!r}: {column.type}{known}"
    yield "columns", featurizer.n_features


def _pipeline_facts(arguments: Namespace) -> _Facts:
    return _lines("pipeline", ct.pipeline.load(arguments.file).explain().splitlines())


def _model_facts(arguments: Namespace) -> _Facts:
    session = ct.onnx.InferenceSession(arguments.file)
    for role, values in ("input", session.get_inputs()), ("output", session.get_outputs()):
        for value in values:
            yield role, f"{value.name!r}: {value.type} {value.shape}"
    yield from _lines("serving", session.explain().splitlines())


def run(arguments: Namespace) -> None:
    """Print what the file holds."""
    models: dict[object, Callable[[Namespace], _Facts]]
    models = {ONNX: _model_facts, FEATURES: _feature_facts, PIPELINE: _pipeline_facts}
    for key, fact in models.get(find_format(arguments.file), _data_facts)(arguments):
        print(f"{key:<12} {fact}")
