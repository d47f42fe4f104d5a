"""The table of file formats, and `load` and `save`, which choose from it by the file's name."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._files import FileError, FilePath
from ctensor._interop import is_sparse, sparse
from ctensor.io import _csv, _h5ad, _mtx, _npy, _npz, _typed_tables
from ctensor.io._arguments import with_all_digits
from ctensor.io._batches import Batch, Outline
from ctensor.io._tables import Request, TableBatch
from ctensor.io._text import suffixes


@dataclass(frozen=True)
class Format:
    """A kind of file. It can be compressed only if it is `text`."""

    suffixes: tuple[str, ...]
    text: bool


@dataclass(frozen=True)
class MatrixFormat(Format):
    """A format that holds one tensor."""

    load: Callable[..., SparseTensor | Tensor]
    outline: Callable[..., Outline]
    batches: Callable[..., Iterator[Batch]]
    save: Callable[[FilePath, Any], None] | None = None
    saves: tuple[type, ...] = ()


@dataclass(frozen=True)
class TableFormat(Format):
    """A format that holds named columns."""

    batches: Callable[[str, Request], Iterator[TableBatch]]


NPZ = MatrixFormat(
    (".npz",), False, _npz.load, _npz.outline, _npz.batches, _npz.save, (SparseTensor,)
)
NPY = MatrixFormat((".npy",), False, _npy.load, _npy.outline, _npy.batches, _npy.save, (Tensor,))
MTX = MatrixFormat(
    (".mtx", ".mm"), True, _mtx.load, _mtx.outline, _mtx.batches, _mtx.save, (SparseTensor, Tensor)
)
H5AD = MatrixFormat((".h5ad",), False, _h5ad.load, _h5ad.outline, _h5ad.batches)
LINES = Format((".svm", ".svmlight", ".libsvm", ".txt"), True)  # svmlight, or documents
CSV = TableFormat((".csv", ".psv"), True, _csv.batches)
TSV = TableFormat((".tsv", ".tab"), True, _csv.batches)
JSONL = TableFormat((".jsonl", ".ndjson", ".json"), True, _typed_tables.json_batches)
PARQUET = TableFormat((".parquet", ".pq"), False, _typed_tables.parquet_batches)
PIPELINE = Format((".pipeline",), False)
ONNX = Format((".onnx",), False)
FEATURES = Format((".features",), False)

_BY_SUFFIX = {
    suffix: format
    for format in (NPZ, NPY, MTX, H5AD, LINES, CSV, TSV, JSONL, PARQUET, PIPELINE, ONNX, FEATURES)
    for suffix in format.suffixes
}


def find_format(path: FilePath) -> Format | None:
    """Return the format that a file's name gives, if any."""
    suffix, compression = suffixes(path)
    format = _BY_SUFFIX.get(suffix)
    if format and compression and not format.text:
        raise ValueError(f"{os.fsdecode(path)}: only text formats can end in {compression}")
    return format


def format_of(path: FilePath) -> MatrixFormat | None:
    """Return the format if it holds one tensor."""
    format = find_format(path)
    return format if isinstance(format, MatrixFormat) else None


def _matrix_format(path: FilePath, alternative: str = "read_svmlight") -> MatrixFormat:
    if format := format_of(path):
        return format
    raise ValueError(
        f"{os.fsdecode(path)}: expected a name that ends in .npz, .npy, .h5ad or .mtx (.mtx may "
        f"add .gz, .bz2 or .xz); for svmlight files, use ctensor.io.{alternative}"
    )


def outline(path: str, **options: Any) -> Outline:
    """Read as little of a file as gives its matrix's shape and dtype."""
    found = _matrix_format(path).outline(path, **options)
    if len(found.shape) != 2 or min(found.shape) < 0 or found.dtype.kind not in "biufc":
        raise FileError(
            f"{path}: expected a numeric matrix, found {found.dtype} of shape {found.shape}"
        )
    return found


def load(path: FilePath, *, mmap: bool = False) -> SparseTensor | Tensor:
    """Read and check a tensor from an .npz, .npy, Matrix Market (.mtx) or AnnData (.h5ad) file.

    What is stored sparse gives a SparseTensor, and the rest a Tensor. With `mmap`, arrays that are
    stored uncompressed and aligned, as `save` stores them, are read-only views of the file's
    pages. Nothing is ever unpickled.
    """
    return _matrix_format(path).load(path, mmap)


def save(path: FilePath, tensor: Any) -> None:
    """Write a sparse tensor to .npz, a dense one to .npy, or either to Matrix Market (.mtx).

    `tensor` is anything that `Tensor` or `ctensor.sparse` takes. The file is replaced atomically:
    after an error, an earlier one is as it was.
    """
    format = _matrix_format(path, "write_svmlight")
    if format.save is None:
        raise ValueError(f"{os.fsdecode(path)}: this format is only read; save to .npz or .mtx")
    tensor = sparse(tensor) if is_sparse(tensor) else Tensor(with_all_digits(tensor))
    if isinstance(tensor, format.saves):
        return format.save(path, tensor)
    if isinstance(tensor, Tensor):
        raise TypeError(".npz holds sparse tensors: save to .npy, or pass ctensor.sparse(tensor)")
    raise TypeError(".npy holds dense tensors: save to .npz, or pass tensor.toarray()")
