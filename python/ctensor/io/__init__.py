"""Reading and writing files: .npz, .npy, Matrix Market, svmlight and 10x Genomics."""

from ctensor.io import _svmlight_ids as _layout  # noqa: F401
from ctensor.io._formats import load, save
from ctensor.io._svmlight import SvmlightData, iter_svmlight, read_svmlight
from ctensor.io._svmlight_writer import write_svmlight
from ctensor.io._tenx import TenxData, read_10x

__all__ = [
    "SvmlightData",
    "TenxData",
    "iter_svmlight",
    "load",
    "read_10x",
    "read_svmlight",
    "save",
    "write_svmlight",
]

SvmlightData.__module__ = TenxData.__module__ = __name__  # so that pickles name nothing private
