"""`ctensor convert`."""

import warnings
from argparse import Namespace
from contextlib import ExitStack
from typing import Any

import numpy as np

import ctensor as ct
from ctensor._cli._reading import read
from ctensor._ctensor import SparseTensor
from ctensor._files import replacing
from ctensor.io import SvmlightData, TenxData, load, save, write_svmlight
from ctensor.io._formats import format_of
from ctensor.io._npy import write_array
from ctensor.io._text import suffixes

_SVMLIGHT_SUFFIXES = (".svm", ".svmlight", ".libsvm", ".txt")


def _to_svmlight(arguments: Namespace, tensor: Any, data: object) -> None:
    y: Any
    y, qid = (data.y, data.qid) if isinstance(data, SvmlightData) else (None, None)
    if arguments.labels:
        y = load(arguments.labels)
    elif y is None:
        warnings.warn("every label is written as 0; give --labels FILE.npy", stacklevel=1)
        y = np.zeros(tensor.shape[:1])
    write_svmlight(arguments.output, tensor, y, qid=qid, header=not arguments.no_header)


def _to_tensor_file(arguments: Namespace, tensor: Any, data: object) -> None:
    if arguments.labels and not (isinstance(data, SvmlightData) and isinstance(data.y, np.ndarray)):
        raise ValueError("--labels needs svmlight output, or svmlight input with one label a row")
    kind = format_of(arguments.output)
    if kind == "npz":
        tensor = ct.sparse(tensor)
    elif kind == "npy" and isinstance(tensor, SparseTensor):
        tensor = ct.Tensor(tensor.toarray(), name=tensor.name)
    with ExitStack() as both_or_neither:
        if isinstance(data, SvmlightData) and arguments.labels:
            write_array(
                both_or_neither.enter_context(replacing(arguments.labels)), np.asarray(data.y)
            )
        save(arguments.output, tensor)
    if isinstance(data, SvmlightData) and not arguments.labels:
        warnings.warn("the labels are left out; --labels FILE.npy saves them", stacklevel=1)
    if isinstance(data, SvmlightData) and data.qid is not None:
        warnings.warn("the qids are left out: only svmlight holds them", stacklevel=1)


def run(arguments: Namespace) -> None:
    """Read the input whole, and write it in the format that the output's name gives."""
    to_svmlight = suffixes(arguments.output)[0] in _SVMLIGHT_SUFFIXES
    if not to_svmlight and not format_of(arguments.output):
        known = ", ".join((".npz", ".npy", ".mtx", *_SVMLIGHT_SUFFIXES))
        raise ValueError(f"{arguments.output}: expected a name that ends in one of {known}")
    if arguments.labels and format_of(arguments.labels) != "npy":
        raise ValueError(f"--labels must name an .npy file, not {arguments.labels}")
    data = read(arguments.input, arguments, arguments.dtype or "float64")
    tensor = data.X if isinstance(data, SvmlightData | TenxData) else data
    if arguments.dtype:  # unlike astype, the constructors refuse a value that does not fit
        make = ct.sparse if isinstance(tensor, SparseTensor) else ct.Tensor
        tensor = make(tensor, dtype=arguments.dtype)
    (_to_svmlight if to_svmlight else _to_tensor_file)(arguments, tensor, data)
