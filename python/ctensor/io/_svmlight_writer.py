"""Writing svmlight (LIBSVM) files."""

from collections.abc import Iterable, Set
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath
from ctensor._interop import is_sparse, sparse
from ctensor.io._arguments import check_switch, with_all_digits
from ctensor.io._batches import row_runs
from ctensor.io._svmlight_header import header_line
from ctensor.io._text import MAX_LINE_BYTES, writing

_ENTRIES_AT_ONCE = 1 << 16


def _label_matrix(y: Any, rows: int) -> SparseTensor:
    """Return the labels as the values of a CSR matrix, which is one way to hold ragged rows."""
    if y is None or is_sparse(y):
        raise TypeError(
            f"y must have a label, or a tuple of labels, for each row, but is a {type(y).__name__}"
        )
    if isinstance(y, list | tuple) and any(isinstance(row, Iterable) for row in y):
        groups = [list(row) if np.ndim(row) or isinstance(row, Set) else [row] for row in y]
        counts, y = list(map(len, groups)), list(chain.from_iterable(groups))
        labels = np.array(y)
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
    given = np.array(y, object) if isinstance(y, list | tuple) else labels
    for label in given[np.abs(labels.astype(np.float64)) >= 2**53].tolist():
        if isinstance(label, int | np.integer) and int(float(label)) != int(label):
            raise ValueError(f"y holds {label}, but labels are read as float64, which rounds it")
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


def _row_weights(weights: ArrayLike, labels: SparseTensor) -> NDArray[np.float64]:
    given, rows = np.asarray(weights), labels.shape[0]
    if given.shape != (rows,) or given.dtype.kind not in "biuf":
        raise ValueError(f"weights must be {rows} real numbers, not {given.dtype} {given.shape}")
    if (np.diff(labels.indices["outer_indices"]) != 1).any():
        raise ValueError("weights need exactly one label for each row")
    return np.ascontiguousarray(given, np.float64)


def write_svmlight(
    path: FilePath,
    X: Any,
    y: Any,
    *,
    qid: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    zero_based: bool = False,
    header: bool = True,
) -> None:
    """Write a matrix and its labels, compressed if `path` ends in .gz, .bz2 or .xz.

    `X` is anything that `ctensor.sparse` takes. `y` has a number for each row, or is a list with
    a tuple of numbers for each. `header` starts the file with a comment that records the base and
    the shape; turn it off for LIBSVM's own tools, which know no comments. Read with the dtype of
    `X`, every number has its original bits. The file is replaced atomically.
    """
    check_switch(zero_based, "zero_based")
    X = sparse(with_all_digits(X))
    if X.ndim != 2:
        raise ValueError(f"X must be a matrix, not of shape {X.shape}")
    if X.dtype.kind == "c":
        raise TypeError(f"X must hold real numbers, not {X.dtype}")
    X = X.asformat("csr")
    labels = _label_matrix(y, X.shape[0])
    qids = None if qid is None else _query_ids(qid, X.shape[0])
    scales = None if weights is None else _row_weights(weights, labels)
    if X.shape[1] == 0 and qids is None and not np.diff(labels.indices["outer_indices"]).all():
        raise ValueError("a row with no label needs a column, or it would be a blank line")
    with writing(path) as file:
        if header:
            file.write(header_line(X.shape, zero_based, weighted=scales is not None))
        for run in row_runs(X, _ENTRIES_AT_ONCE):
            extras = [None if column is None else column[run] for column in (scales, qids)]
            lines = _ctensor._print_svmlight(
                X[run], labels[run], extras[0], extras[1], not zero_based
            )
            if run.stop - run.start == 1 and len(lines) > MAX_LINE_BYTES:
                raise ValueError(
                    f"row {run.start} of X takes {len(lines)} bytes, over the limit of "
                    f"{MAX_LINE_BYTES} for a line; save it as .npz or .mtx"
                )
            file.write(lines)
