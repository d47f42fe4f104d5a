"""`ctensor info`."""

import math
from argparse import Namespace
from collections.abc import Iterator
from itertools import chain

import numpy as np

import ctensor as ct
from ctensor._cli._reading import read
from ctensor._ctensor import SparseTensor, Tensor
from ctensor.io import SvmlightData, TenxData


def _tensor_facts(tensor: SparseTensor | Tensor) -> Iterator[tuple[str, object]]:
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


def _label_facts(data: SvmlightData) -> Iterator[tuple[str, object]]:
    several = isinstance(data.y, list)
    labels = np.unique(list(chain.from_iterable(data.y)) if several else data.y)
    extent = f", from {labels[0]:g} to {labels[-1]:g}" if len(labels) else ""
    yield "labels", f"{len(labels)} distinct{extent}{', any number a row' if several else ''}"
    if data.qid is not None:
        yield "queries", len(np.unique(data.qid))


def run(arguments: Namespace) -> None:
    """Print what the file holds."""
    if arguments.file.lower().endswith(".onnx"):
        session = ct.onnx.InferenceSession(arguments.file)
        for role, values in ("input", session.get_inputs()), ("output", session.get_outputs()):
            for value in values:
                print(f"{role:<12} {value.name!r}: {value.type} {value.shape}")
        print(session.explain())
        return
    data = read(arguments.file, arguments, "float64")
    facts = [*_tensor_facts(data.X if isinstance(data, SvmlightData | TenxData) else data)]
    if isinstance(data, SvmlightData):
        facts += _label_facts(data)
    for key, fact in facts:
        print(f"{key:<12} {fact}")
