"""AnnData's .h5ad files, read through h5py."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor, vstack
from ctensor._extras import require
from ctensor._files import FilePath, as_path, check_unchanged, naming_errors, stamp_of
from ctensor.io import _batches
from ctensor.io._arguments import whole
from ctensor.io._batches import Batch, Outline, check_last_pointer, check_length
from ctensor.io._tenx import DEFAULT_TYPE, TenxData

_FORMATS = {"csr_matrix": "csr", "csc_matrix": "csc", "csr": "csr", "csc": "csc"}
_ARRAYS = ("data", "indices", "indptr")


def _is_group(node: Any) -> bool:
    return hasattr(node, "keys")


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _child(group: Any, name: str) -> Any:
    """Return a member. HDF5 can point into other files, which are never read."""
    link = group.get(name, getlink=True) if _is_group(group) else None
    if link is None:
        found = list(group) if _is_group(group) else "an array"
        raise ValueError(f"expected AnnData's {name!r} in {group.name}, found {found!s:.200}")
    node = group[name] if isinstance(link, require("h5py", "h5ad").HardLink) else None
    if node is None or (not _is_group(node) and (node.external or node.is_virtual)):
        raise ValueError(f"{name!r} is a link, or is stored in another file")
    return node


class _Matrix:
    """X or a layer, with its headers checked against each other."""

    def __init__(self, file: Any, layer: str | None) -> None:
        if layer is None and "X" not in file and len(file.get("layers", ())):
            raise ValueError(f"has no X; pass layer=, one of {list(file['layers'])}")
        node = _child(file, "X") if layer is None else _child(_child(file, "layers"), layer)
        if _is_group(node):
            attributes = node.attrs  # the second names are those before anndata 0.7
            kind = _text(attributes.get("encoding-type", attributes.get("h5sparse_format")))
            if kind not in _FORMATS:
                raise ValueError(f"expected {node.name} to be CSR, CSC or dense, found {kind!r}")
            self.format, self.arrays = _FORMATS[kind], [_child(node, name) for name in _ARRAYS]
            shape = np.ravel(attributes.get("shape", attributes.get("h5sparse_shape", ())))
        else:
            self.format, self.arrays, shape = "dense", [node], np.array(node.shape or ())
        dtype = self.arrays[0].dtype.newbyteorder("=")
        if len(shape) != 2 or shape.dtype.kind not in "iu" or dtype.kind not in "biufc":
            raise ValueError(f"expected a numeric matrix, found {dtype} of shape {shape.tolist()}")
        self.outline = Outline(tuple(shape.tolist()), dtype)
        if self.format != "dense":
            self._check_lengths()

    def _check_lengths(self) -> None:
        data, indices, pointers = self.arrays
        shape = self.outline.shape
        check_length("indptr", pointers.shape, shape[self.format == "csc"] + 1, f"shape {shape}")
        check_length("indices", indices.shape, len(data), "the length of 'data'")
        check_last_pointer(pointers, len(data))

    def read(self) -> SparseTensor | Tensor:
        if self.format == "dense":
            return Tensor(self.arrays[0][()])
        data, inner, outer = (array[()] for array in self.arrays)
        indices = {"inner_indices": inner, "outer_indices": outer}
        return SparseTensor(self.format, data, indices, self.outline.shape)

    def batches(self) -> Iterator[Batch]:
        if self.format == "dense":
            return (self.arrays[0][run] for run in _batches.dense_runs(self.outline.shape))
        streams = list(map(_stream, _ARRAYS, self.arrays))
        return _batches.streamed(self.format, streams, self.outline)


def _stream(name: str, dataset: Any) -> _batches.Stream:
    return _batches.Stream(name, dataset.shape, lambda at, count: dataset[at : at + count])


def _values(node: Any, run: slice) -> list[Any]:
    """Read a run of a data frame's column, with None for what is missing."""
    if not _is_group(node):
        is_text = node.dtype.kind in "OS"
        return list((node.asstr("utf-8") if is_text else node)[run].tolist())
    if "codes" in node:
        categories = _values(_child(node, "categories"), slice(None))
        codes = _values(_child(node, "codes"), run)
        return [categories[code] if code >= 0 else None for code in codes]
    pairs = zip(_values(_child(node, "values"), run), _child(node, "mask")[run], strict=True)
    return [None if missing else value for value, missing in pairs]


class Frame:
    """`obs` or `var`: a data frame with a row for each cell, or for each gene."""

    def __init__(self, file: Any, name: str, rows: int) -> None:
        self._node = node = _child(file, name)
        if _is_group(node):
            self.index, self.names = _text(node.attrs.get("_index", "_index")), list(node)
            column = _child(node, self.index)
            parts = ("codes" if "codes" in column else "values") if _is_group(column) else None
            shape = (_child(column, parts) if parts else column).shape
        else:  # records, before anndata 0.7
            self.names = list(node.dtype.names)
            self.index, shape = self.names[0], node.shape
        check_length(name, shape, rows, "the matrix")

    def column(self, name: str, run: slice = slice(None)) -> list[Any]:
        """Read a run of one column."""
        if not _is_group(self._node):
            values = self._node.fields(name)[run].tolist()
            return [_text(value) if isinstance(value, bytes) else value for value in values]
        node = _child(self._node, name)
        values = _values(node, run)
        if "categories" in node.attrs:  # as anndata 0.7 wrote them
            categories = _values(node.file[node.attrs["categories"]], slice(None))
            return [categories[code] if code >= 0 else None for code in values]
        return values

    def labels(self, default: list[str], *names: str) -> list[str]:
        """Return the first of these columns that is there, with `default` where it has no label."""
        for name in names:
            if name in self.names:
                pairs = zip(self.column(name), default, strict=True)
                return [str(own) if isinstance(own, str | int) else other for own, other in pairs]
        return default


def _index(frame: Frame, run: slice = slice(None)) -> list[str]:
    return list(map(str, frame.column(frame.index, run)))


def _features(genes: Frame) -> tuple[list[str], list[str], list[str]]:
    """Return ids, names and types. The columns are those of scanpy and of CELLxGENE."""
    index = _index(genes)
    return (
        genes.labels(index, "gene_ids"),
        genes.labels(list(index), "gene_symbols", "feature_name"),
        genes.labels([DEFAULT_TYPE] * len(index), "feature_types"),
    )


@contextmanager
def _opened(
    path: FilePath, layer: str | None, in_batches: bool = False
) -> Iterator[tuple[Any, _Matrix]]:
    """Open a file. Errors in the block are taken to be the file's.

    HDF5's cache of chunks is on only for batches, since nothing else reads a chunk twice.
    """
    if not isinstance(layer, str | None):
        raise TypeError(f"layer must be a str or None, not {layer!r}")
    h5py, path = require("h5py", "h5ad"), as_path(path)
    stamp = stamp_of(path)
    with naming_errors(path):
        if stamp and not h5py.is_hdf5(path):
            raise ValueError("not an HDF5 file, as .h5ad files are")
        try:
            with h5py.File(path, "r", rdcc_nbytes=None if in_batches else 0) as file:
                yield file, _Matrix(file, layer)
        except Exception:
            check_unchanged(path, stamp)  # the cause, if it has changed
            raise
        check_unchanged(path, stamp)


def _steady(path: FilePath, batches: Iterator[Any]) -> Iterator[Any]:
    stamp = stamp_of(path)
    for batch in batches:
        check_unchanged(as_path(path), stamp)
        yield batch


def load(path: FilePath, mapped: bool = False, layer: str | None = None) -> SparseTensor | Tensor:
    """Read the matrix alone. HDF5 is never mapped."""
    with _opened(path, layer) as (_, matrix):
        return matrix.read()


def outline(path: str, layer: str | None = None) -> Outline:
    """Read the matrix's headers."""
    with _opened(path, layer) as (_, matrix):
        return matrix.outline


def batches(path: str, layer: str | None = None) -> Iterator[Batch]:
    """Yield the rows."""
    with _opened(path, layer, in_batches=True) as (_, matrix):
        yield from _steady(path, matrix.batches())


def gene_names(path: str, layer: str | None) -> list[str]:
    """Read `var_names`."""
    with _opened(path, layer) as (file, matrix):
        return _index(Frame(file, "var", matrix.outline.shape[1]))


def cell_columns(path: str, names: Sequence[str], run: slice, layer: str | None) -> list[list[Any]]:
    """Read a run of some columns of `obs`, whose index is "obs_names"."""
    with _opened(path, layer) as (file, matrix):
        cells = Frame(file, "obs", matrix.outline.shape[0])
        for name in names:
            if name not in (known := ["obs_names", *cells.names]):
                raise ValueError(f"obs has no column {name!r}, only {known!s:.300}")
        return [cells.column(name if name in cells.names else cells.index, run) for name in names]


def read_h5ad(path: FilePath, layer: str | None = None) -> TenxData:
    """Read X, or a layer, of an AnnData file, with the names of its cells and genes.

    The matrix comes as it is stored: CSR, CSC or a dense Tensor. `barcodes` are `obs_names`. Both
    `feature_ids` and `feature_names` are `var_names`, unless `var` has a column for them.
    """
    with _opened(path, layer) as (file, matrix):
        rows, width = matrix.outline.shape
        cells, genes = Frame(file, "obs", rows), Frame(file, "var", width)
        return TenxData(matrix.read(), _index(cells), *_features(genes))


def iter_h5ad(path: FilePath, batch_rows: int, layer: str | None = None) -> Iterator[TenxData]:
    """Read what `read_h5ad` does, `batch_rows` cells at a time and in bounded memory.

    A sparse matrix comes as CSR. One stored as CSC first passes through temporary files.
    """
    return _iterate(as_path(path), whole(batch_rows, "batch_rows", least=1), layer)


def _iterate(path: str, batch_rows: int, layer: str | None) -> Iterator[TenxData]:
    with _opened(path, layer, in_batches=True) as (file, matrix):
        rows, width = matrix.outline.shape
        cells, features = Frame(file, "obs", rows), _features(Frame(file, "var", width))
        groups = _batches.regrouped(matrix.batches(), batch_rows, lambda block: block.shape[0])

        def joined(number: int, runs: list[tuple[Any, slice]]) -> TenxData:
            parts = [block[run] for block, run in runs]
            X = Tensor(np.concatenate(parts)) if matrix.format == "dense" else vstack(parts)
            start = number * batch_rows
            return TenxData(X, _index(cells, slice(start, start + batch_rows)), *features)

        yield from _steady(path, (joined(*group) for group in enumerate(groups)))
