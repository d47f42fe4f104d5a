"""`ctensor convert`."""

import os
from argparse import Namespace
from contextlib import ExitStack
from itertools import combinations
from typing import Any

import numpy as np

import ctensor as ct
from ctensor._cli._arguments import ROW_FIELDS
from ctensor._cli._reading import read
from ctensor._ctensor import SparseTensor, Tensor
from ctensor._files import replacing
from ctensor.io import SvmlightData, TenxData, load, save, write_svmlight
from ctensor.io._formats import LINES, NPY, MatrixFormat, find_format
from ctensor.io._npy import write_array


def _side_files(arguments: Namespace) -> dict[str, str]:
    """Return the .npy files that the options name, once it is clear that none replaces another."""
    files = {name: path for name in ROW_FIELDS if (path := getattr(arguments, name))}
    for name, path in files.items():
        if find_format(path) is not NPY:
            raise ValueError(f"--{name} must name an .npy file, not {path}")
        if name in arguments.drop:
            raise ValueError(f"--{name} and --drop {name} contradict each other")
    for one, other in combinations([arguments.output, *files.values()], 2):
        if os.path.realpath(one) == os.path.realpath(other):
            raise ValueError(f"{other} is named for two purposes")
    return files


def _row_fields(data: object, dropped: list[str]) -> dict[str, Any]:
    """Return what the input holds beside its matrix."""
    if not isinstance(data, SvmlightData):
        return {}
    labels = None if isinstance(data.y, list) and not any(data.y) else data.y
    fields = {"labels": labels, "qid": data.qid, "weights": data.weights}
    return {name: v for name, v in fields.items() if v is not None and name not in dropped}


def _to_svmlight(
    arguments: Namespace, tensor: Any, fields: dict[str, Any], unlabelled: bool
) -> None:
    for name, path in _side_files(arguments).items():
        if name in fields:
            raise ValueError(f"the input has {ROW_FIELDS[name]}, which --{name} would replace")
        fields[name] = load(path)
    if "labels" not in fields and not unlabelled:
        raise ValueError("svmlight rows have labels: give --labels FILE.npy, or --drop labels")
    y = fields.pop("labels") if "labels" in fields else [()] * tensor.shape[0]
    write_svmlight(arguments.output, tensor, y, header=not arguments.no_header, **fields)


def _to_matrix_file(
    arguments: Namespace, tensor: Any, fields: dict[str, Any], format: MatrixFormat
) -> None:
    files = _side_files(arguments)
    for name, noun in ROW_FIELDS.items():
        if name in files and not isinstance(fields.get(name), np.ndarray):
            raise ValueError(f"--{name} needs svmlight output, or svmlight input with one a row")
        if name in fields and name not in files:
            raise ValueError(
                f"{arguments.output} cannot hold the {noun}: "
                f"give --{name} FILE.npy to save them, or --drop {name}"
            )
    if not isinstance(tensor, format.saves):
        is_dense = isinstance(tensor, Tensor)
        tensor = ct.sparse(tensor) if is_dense else Tensor(tensor.toarray(), name=tensor.name)
    with ExitStack() as all_or_none:
        for name, path in files.items():
            file = all_or_none.enter_context(replacing(path))
            write_array(file, fields[name])
            file.flush()
        save(arguments.output, tensor)


def run(arguments: Namespace) -> None:
    """Read the input whole, and write it in the format that the output's name gives."""
    format = find_format(arguments.output)
    if format is not LINES and not (isinstance(format, MatrixFormat) and format.save):
        known = ", ".join((".npz", ".npy", ".mtx", *LINES.suffixes))
        raise ValueError(f"{arguments.output}: expected a name that ends in one of {known}")
    data = read(arguments.input, arguments, arguments.dtype or "float64", may_assume=False)
    tensor = data.X if isinstance(data, SvmlightData | TenxData) else data
    if arguments.dtype:  # unlike astype, the constructors refuse a value that does not fit
        make = ct.sparse if isinstance(tensor, SparseTensor) else Tensor
        tensor = make(tensor, dtype=arguments.dtype)
    fields = _row_fields(data, arguments.drop)
    if isinstance(format, MatrixFormat):
        _to_matrix_file(arguments, tensor, fields, format)
    else:
        unlabelled = isinstance(data, SvmlightData) or "labels" in arguments.drop
        _to_svmlight(arguments, tensor, fields, unlabelled)
