"""Reading the whole of whatever a path names."""

import os
from argparse import Namespace

from ctensor._ctensor import SparseTensor, Tensor
from ctensor.io import SvmlightData, TenxData, load, read_10x, read_svmlight
from ctensor.io._formats import format_of


def read(
    path: str, arguments: Namespace, svmlight_dtype: str
) -> SparseTensor | Tensor | SvmlightData | TenxData:
    """Read a 10x folder, a file that `load` knows, or else svmlight."""
    if os.path.isdir(path):
        return read_10x(path)
    if format_of(path):
        return load(path, mmap=False)
    return read_svmlight(
        path, n_features=arguments.n_features, zero_based=arguments.zero_based, dtype=svmlight_dtype
    )
