"""Reading and writing files: .npz, .npy, Matrix Market, svmlight, 10x Genomics and .h5ad."""

from ctensor.io._formats import load, save
from ctensor.io._h5ad import iter_h5ad, read_h5ad
from ctensor.io._svmlight import SvmlightData, iter_svmlight, read_svmlight
from ctensor.io._svmlight_writer import write_svmlight
from ctensor.io._tenx import TenxData, read_10x

__all__ = [
    "SvmlightData",
    "TenxData",
    "iter_h5ad",
    "iter_svmlight",
    "load",
    "read_10x",
    "read_h5ad",
    "read_svmlight",
    "save",
    "write_svmlight",
]

SvmlightData.__module__ = TenxData.__module__ = __name__  # so that pickles name nothing private
