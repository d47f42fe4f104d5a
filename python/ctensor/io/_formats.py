"""`load` and `save`, which choose a format by the file's name."""

import os
from typing import Any

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._files import FilePath
from ctensor._interop import is_sparse, sparse
from ctensor.io import _mtx, _npy, _npz
from ctensor.io._text import suffixes

_FORMATS = {".npz": "npz", ".npy": "npy", ".mtx": "mtx", ".mm": "mtx"}


def format_of(path: FilePath) -> str | None:
    """Return "npz", "npy" or "mtx", or None for any other name."""
    suffix, compression = suffixes(path)
    kind = _FORMATS.get(suffix)
    if compression and kind in ("npz", "npy"):
        raise ValueError(f"{os.fsdecode(path)}: only text formats can end in {compression}")
    return kind


def _known_format(path: FilePath, alternative: str) -> str:
    if kind := format_of(path):
        return kind
    raise ValueError(
        f"{os.fsdecode(path)}: expected a name that ends in .npz, .npy or .mtx (.mtx may add .gz, "
        f".bz2 or .xz); for svmlight files, use ctensor.io.{alternative}"
    )


def load(path: FilePath, *, mmap: bool = False) -> SparseTensor | Tensor:
    """Read and check a tensor from an .npz, .npy or Matrix Market (.mtx) file.

    .npz files and coordinate .mtx files give a SparseTensor, the others a Tensor. With `mmap`,
    arrays that are stored uncompressed and aligned, as `save` stores them, are read-only views of
    the file's pages. Nothing is ever unpickled.
    """
    kind = _known_format(path, "read_svmlight")
    if kind == "npy":
        return _npy.load(path, mmap)
    if kind == "npz":
        with _npz.opened(path, mmap) as archive:
            return archive.tensor()
    read = _mtx.read(path)
    return read if isinstance(read, SparseTensor) else Tensor(read)


def save(path: FilePath, tensor: Any) -> None:
    """Write a sparse tensor to .npz, a dense one to .npy, or either to Matrix Market (.mtx).

    `tensor` is anything that `Tensor` or `ctensor.sparse` takes. The file is replaced atomically:
    after an error, an earlier one is as it was.
    """
    kind = _known_format(path, "write_svmlight")
    tensor = tensor if is_sparse(tensor) else Tensor(tensor)
    if isinstance(tensor, Tensor):
        if kind == "npz":
            raise TypeError(
                ".npz holds sparse tensors: save to .npy, or pass ctensor.sparse(tensor)"
            )
        return _npy.save(path, tensor) if kind == "npy" else _mtx.write(path, tensor.numpy())
    if kind == "npy":
        raise TypeError(".npy holds dense tensors: save to .npz, or pass tensor.toarray()")
    return (_npz.save if kind == "npz" else _mtx.write)(path, sparse(tensor))
