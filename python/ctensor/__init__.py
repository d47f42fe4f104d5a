"""Fast, checked sparse and dense tensors that share their memory with numpy."""

from importlib import import_module as _import_module

from ctensor import _adapters, _ctensor, _runtime
from ctensor._ctensor import *  # noqa: F403
from ctensor._interop import sparse as sparse
from ctensor._runtime import show_config as show_config

_ctensor._set_adapter_finder(_adapters.find)
_runtime.register_with_threadpoolctl()

_SUBMODULES = ("dask", "features", "io", "onnx", "testing", "tflite", "wasmcloud")


def __getattr__(name: str) -> object:
    if name in _SUBMODULES:
        return _import_module(f"ctensor.{name}")
    if name in ("load", "save"):
        return getattr(_import_module("ctensor.io"), name)
    raise AttributeError(f"module 'ctensor' has no attribute {name!r}")
