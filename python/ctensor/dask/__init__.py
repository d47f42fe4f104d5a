"""Dask arrays whose chunks are SparseTensors: reading, computing and predicting on a cluster."""

from ctensor.dask._arrays import from_sparse, read
from ctensor.dask._predict import predict

__all__ = ["from_sparse", "predict", "read"]
