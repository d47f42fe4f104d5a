"""Making dask arrays of SparseTensors."""

import glob
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ctensor._cluster import in_worker
from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._files import FileError, FilePath, Stamp, check_unchanged, stamp_of
from ctensor._interop import sparse
from ctensor._serving import version_of
from ctensor.io import _formats, _svmlight, _svmlight_ids
from ctensor.io._arguments import path_list, whole
from ctensor.io._formats import format_of, load
from ctensor.io._text import Text

dask = require("dask", "dask")
da = require("dask.array", "dask")
da.register_chunk_type(SparseTensor)
require("dask.sizeof", "dask").sizeof.register(SparseTensor, lambda tensor: tensor.nbytes)


def no_rows(width: int, dtype: DTypeLike) -> SparseTensor:
    """Return an empty matrix, which tells Dask the type of an array's chunks."""
    return SparseTensor.csr([], [], [0], (0, width), dtype=dtype)


def _stacked(name: str, chunks: Sequence[Any], rows: Sequence[int], meta: SparseTensor) -> Any:
    """Make an array from a task, or a tensor, for each run of rows. `meta` has none."""
    graph = {(name, number, 0): chunk for number, chunk in enumerate(chunks)}
    return da.Array(graph, name, (tuple(rows), (meta.shape[1],)), meta=meta)


def from_sparse(A: Any, chunk_rows: int) -> Any:
    """Cut a matrix into a dask array of CSR chunks with `chunk_rows` rows each.

    `A` is anything that `ctensor.sparse` takes. The chunks of a CSR matrix share its memory.
    """
    step, A = whole(chunk_rows, "chunk_rows", least=1), sparse(A)
    if A.ndim != 2:
        raise ValueError(f"A must be a matrix, not of shape {A.shape}")
    A = A.asformat("csr")
    chunks = [A[start : start + step] for start in range(0, max(1, A.shape[0]), step)]
    token = dask.base.tokenize(A.shape, A.values, dict(A.indices), step)
    rows = [chunk.shape[0] for chunk in chunks]
    return _stacked(f"from-sparse-{token}", chunks, rows, no_rows(A.shape[1], A.dtype))


def _map(function: Callable[[Any], Any], items: Sequence[Any]) -> Any:
    """Compute `function(item)` for each, on the current scheduler."""
    return dask.compute(*(dask.delayed(in_worker)(partial(function, item)) for item in items))


def _read_matrix(path: str, stamp: Stamp, dtype: DTypeLike) -> SparseTensor:
    matrix = sparse(load(path), "csr", dtype=dtype)
    check_unchanged(path, stamp)
    return matrix


def _read_text(
    seen: _svmlight_ids.Survey, layout: _svmlight_ids.Layout, dtype: DTypeLike
) -> SparseTensor:
    matrix = _svmlight.read_part(seen.text, layout, dtype)
    if matrix.shape[0] != seen.rows:
        raise FileError(f"{seen.text.path}: changed after it was opened")
    return matrix


def _plan_matrices(paths: list[str], dtype: DTypeLike | None) -> tuple[list[Any], list[int], Any]:
    stamps = [stamp_of(path) for path in paths]
    outlines = _map(_formats.outline, paths)
    width = outlines[0].shape[1]
    for path, outline in zip(paths, outlines, strict=True):
        if outline.shape[1] != width:
            raise FileError(f"{path}: has {outline.shape[1]} columns, but {paths[0]} has {width}")
    meta = no_rows(width, np.result_type(*{o.dtype for o in outlines}) if dtype is None else dtype)
    readers = [partial(_read_matrix, *pair, meta.dtype) for pair in zip(paths, stamps, strict=True)]
    return readers, [outline.shape[0] for outline in outlines], meta


def _plan_texts(
    texts: list[Text], options: _svmlight_ids.Options, dtype: DTypeLike | None
) -> tuple[list[Any], list[int], Any]:
    surveys = _map(partial(_svmlight_ids.survey, weighted=options.weighted), texts)
    _svmlight.refuse_tables(surveys)
    layout = options.decide(surveys)
    meta = no_rows(layout.width, "float32" if dtype is None else dtype)
    readers = [partial(_read_text, seen, layout, meta.dtype) for seen in surveys]
    return readers, [seen.rows for seen in surveys], meta


def _matches(path: str) -> list[str]:
    """The files that a pattern stands for, with day2 before day10. Any other path is itself."""
    found = [] if os.path.exists(path) else glob.glob(path)
    return sorted(found, key=dask.utils.natural_sort_key) or [path]


def read(
    paths: FilePath | Sequence[FilePath],
    *,
    n_features: int | None = None,
    zero_based: bool | None = None,
    weighted: bool | None = None,
    dtype: DTypeLike | None = None,
    chunk_bytes: int = 64 << 20,
) -> Any:
    """Open files as one dask array of CSR chunks, with their rows in the order given.

    A path may be a pattern, such as "day*.svm". The files are either all svmlight, or all .npz,
    .npy, .mtx or .h5ad. Each is one chunk, but plain svmlight is cut every `chunk_bytes`. Sizes
    are found at once, on the current scheduler, whose workers must see the same paths.
    `n_features`, `zero_based` and `weighted` are for svmlight, as in `ctensor.io.iter_svmlight`.
    """
    names = [os.path.abspath(name) for path in path_list(paths, "paths") for name in _matches(path)]
    options = _svmlight_ids.Options(n_features, zero_based, weighted)
    step = whole(chunk_bytes, "chunk_bytes", least=1)
    versions = [version_of(name) for name in names]
    matrices = [name for name in names if format_of(name)]
    if not matrices:
        texts = [part for name in names for part in Text(name).split(step)]
        readers, rows, meta = _plan_texts(texts, options, dtype)
    elif len(matrices) == len(names) and options == _svmlight_ids.Options():
        readers, rows, meta = _plan_matrices(names, dtype)
    else:
        raise ValueError(
            f"{matrices[0]} is not svmlight, so it cannot be read with svmlight files, "
            "n_features, zero_based or weighted"
        )
    token = dask.base.tokenize(versions, n_features, zero_based, weighted, meta.dtype, step)
    return _stacked(f"read-{token}", [(partial(in_worker, one),) for one in readers], rows, meta)
