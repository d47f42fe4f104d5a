"""Writing svmlight (LIBSVM) files."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath
from ctensor._interop import is_sparse, sparse
from ctensor.io._arguments import check_switch
from ctensor.io._batches import row_runs
from ctensor.io._svmlight_ids import BASE_COMMENT, WIDTH_COMMENT
from ctensor.io._text import MAX_LINE_BYTES, writing

_ENTRIES_AT_ONCE = 1 << 16


def _label_matrix(y: Any, rows: int) -> SparseTensor:
    """Return the labels as the values of a CSR matrix, which is one way to hold ragged rows."""
    if y is None or is_sparse(y):
        raise TypeError(
            f"y must have a label, or a tuple of labels, for each row, but is a {type(y).__name__}"
        )
    if isinstance(y, list | tuple) and any(isinstance(row, Iterable) for row in y[:1]):
        counts = [len(row) for row in y]
        labels = np.array(list(chain.from_iterable(y)))
    else:
        labels = np.asarray(y)
        counts = [1] * len(labels) if labels.ndim else []
    if labels.dtype.kind not in "biuf":
        raise TypeError(f"y must hold real numbers, not {labels.dtype}: encode text labels first")
    if labels.ndim != 1 or len(counts) != rows:
        raise ValueError(
            f"y must have a label, or a tuple of labels, for each of the {rows} rows of X; "
            f"it has shape {labels.shape if labels.ndim != 1 else (len(counts),)}"
        )
    if labels.dtype.kind == "f":
        labels = labels.astype(np.float64)  # as they will be read
    columns = np.zeros(len(labels), np.int32)
    return SparseTensor.csr(labels, columns, np.cumsum([0, *counts]), (rows, 1))


def _query_ids(qid: ArrayLike, rows: int) -> NDArray[np.int64]:
    ids = np.asarray(qid)
    if ids.shape != (rows,):
        raise ValueError(f"qid must have shape ({rows},), one for each row of X, not {ids.shape}")
    if rows and (ids.dtype.kind not in "iu" or ids.max() > np.iinfo(np.int64).max):
        raise TypeError(f"qid must hold integers that fit int64, not {ids.dtype}")
    return np.ascontiguousarray(ids, np.int64)


def write_svmlight(
    path: FilePath,
    X: Any,
    y: Any,
    *,
    qid: ArrayLike | None = None,
    zero_based: bool = False,
    header: bool = True,
) -> None:
    """Write a matrix and its labels, compressed if `path` ends in .gz, .bz2 or .xz.

    `X` is anything that `ctensor.sparse` takes. `y` has a number for each row, or is a list with
    a tuple of numbers for each. `header` starts the file with comments that record the base and
    the width; turn it off for LIBSVM's own tools, which know no comments. Read with the dtype of
    `X`, every number has its original bits. The file is replaced atomically.
    """
    check_switch(zero_based, "zero_based")
    X = sparse(X)
    if X.ndim != 2:
        raise ValueError(f"X must be a matrix, not of shape {X.shape}")
    if X.dtype.kind == "c":
        raise TypeError(f"X must hold real numbers, not {X.dtype}")
    X = X.asformat("csr")
    labels = _label_matrix(y, X.shape[0])
    qids = None if qid is None else _query_ids(qid, X.shape[0])
    with writing(path) as file:
        if header:
            file.write(BASE_COMMENT.format("zero" if zero_based else "one").encode())
            file.write(WIDTH_COMMENT.format(X.shape[1]).encode())
        for run in row_runs(X, _ENTRIES_AT_ONCE):
            ids = None if qids is None else qids[run]
            lines = _ctensor._print_svmlight(X[run], labels[run], ids, not zero_based)
            if run.stop - run.start == 1 and len(lines) > MAX_LINE_BYTES:
                raise ValueError(
                    f"row {run.start} of X takes {len(lines)} bytes, over the limit of "
                    f"{MAX_LINE_BYTES} for a line; save it as .npz or .mtx"
                )
            file.write(lines)
