"""Reading the whole of whatever a path names."""

import os
from argparse import Namespace
from typing import Any

from ctensor._ctensor import SparseTensor, Tensor
from ctensor.io import SvmlightData, TenxData, _svmlight, read_10x
from ctensor.io._formats import H5AD, MatrixFormat, find_format
from ctensor.io._svmlight_ids import Options


def layer_option(path: str, layer: str | None) -> dict[str, Any]:
    """Return the keyword that passes --layer on to the file's reader."""
    if layer is not None and find_format(path) is not H5AD:
        raise ValueError(f"--layer is for .h5ad files, not {path}")
    return {} if layer is None else {"layer": layer}


def read(
    path: str, arguments: Namespace, svmlight_dtype: str, *, may_assume: bool
) -> SparseTensor | Tensor | SvmlightData | TenxData:
    """Read a 10x folder, a file that `load` knows, or else svmlight."""
    layer = layer_option(path, arguments.layer)
    if os.path.isdir(path):
        return read_10x(path, prefix=arguments.prefix)
    if isinstance(format := find_format(path), MatrixFormat):
        return format.load(path, False, **layer)
    if format and not format.text:
        raise ValueError(f"{path}: holds no matrix; only predict takes it")
    options = Options(arguments.n_features, arguments.zero_based, arguments.weighted, may_assume)
    return _svmlight.read(path, options, svmlight_dtype)
