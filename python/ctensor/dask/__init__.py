"""Dask arrays whose chunks are SparseTensors: reading, computing and predicting on a cluster."""

from ctensor.dask._arrays import from_sparse, predict, read

__all__ = ["from_sparse", "predict", "read"]
