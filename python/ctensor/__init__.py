"""Fast, checked sparse and dense tensors that share their memory with numpy.

These submodules load on first use:

dask       Dask arrays whose chunks are SparseTensors
features   fitted scikit-learn vectorizers and encoders, run without scikit-learn
io         svmlight, 10x Genomics and AnnData files
onnx       ONNX models served from sparse input, and tensors as ONNX protos
pipeline   a fitted scikit-learn pipeline, from raw rows to predictions
testing    assertions and Hypothesis strategies
tflite     the weights and layers of TFLite models
wasmcloud  wasmCloud's tensor message
"""

import importlib as _importlib
import typing as _typing

from ctensor import _adapters, _ctensor, _extras, _runtime
from ctensor._accelerate import accelerate
from ctensor._constructors import block_array, block_diag, diags_array, eye_array, kron
from ctensor._ctensor import (
    Plan,
    SparseTensor,
    Sparsity,
    Tensor,
    from_rows,
    frombuffer,
    fully_connected,
    get_num_threads,
    hstack,
    matmul_masked,
    matmul_top_k,
    normalize,
    random,
    set_num_threads,
    spmm,
    spmv,
    top_k,
    vstack,
)
from ctensor._interop import sparse
from ctensor._runtime import show_config
from ctensor._version import __version__ as __version__

# The submodules are left out, or `from ctensor import *` would need their optional packages.
__all__ = [
    "Plan",
    "SparseTensor",
    "Sparsity",
    "Tensor",
    "accelerate",
    "block_array",
    "block_diag",
    "diags_array",
    "eye_array",
    "from_rows",
    "frombuffer",
    "fully_connected",
    "get_num_threads",
    "hstack",
    "kron",
    "load",
    "matmul_masked",
    "matmul_top_k",
    "normalize",
    "random",
    "save",
    "set_num_threads",
    "show_config",
    "sparse",
    "spmm",
    "spmv",
    "top_k",
    "vstack",
]

# Each with the packages that its import needs.
_SUBMODULES = {
    "dask": ("dask",),
    "features": (),
    "io": (),
    "onnx": ("onnx", "onnxruntime"),
    "pipeline": ("onnx", "onnxruntime"),
    "testing": (),
    "tflite": (),
    "wasmcloud": (),
}

if _typing.TYPE_CHECKING:
    from ctensor import dask as dask
    from ctensor import features as features
    from ctensor import io as io
    from ctensor import onnx as onnx
    from ctensor import pipeline as pipeline
    from ctensor import testing as testing
    from ctensor import tflite as tflite
    from ctensor import wasmcloud as wasmcloud
    from ctensor.io import load, save
else:  # hidden from type checkers, for which a __getattr__ makes every misspelling valid

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return _importlib.import_module(f"ctensor.{name}")
        if name in ("load", "save"):
            return getattr(_importlib.import_module("ctensor.io"), name)
        raise AttributeError(f"module 'ctensor' has no attribute {name!r}")

    def __dir__() -> list[str]:
        # help() and inspect.getmembers() fetch every name listed, and expect no ImportError.
        loadable = (name for name, needs in _SUBMODULES.items() if _extras.is_installed(*needs))
        return sorted({*globals(), *__all__, *loadable})


_ctensor._set_adapter_finder(_adapters.find)
_runtime.register_with_threadpoolctl()
