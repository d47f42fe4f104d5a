"""The feature-barcode folders of 10x Genomics."""

import errno
import os
from typing import NamedTuple

from ctensor._ctensor import SparseTensor
from ctensor._files import FileError, FilePath, as_path
from ctensor._interop import sparse
from ctensor.io import _mtx
from ctensor.io._text import Text


class TenxData(NamedTuple):
    """A count matrix of cells by features, with the names of both.

    X              The counts, as CSR.
    barcodes       One for each row.
    feature_ids    One for each column, such as an Ensembl id.
    feature_names  One for each column, such as a gene symbol. They need not be unique.
    feature_types  One for each column; "Gene Expression" in files that do not say.
    """

    X: SparseTensor
    barcodes: list[str]
    feature_ids: list[str]
    feature_names: list[str]
    feature_types: list[str]


def _find(stem: str, *names: str) -> str:
    candidates = [stem + name + ending for name in names for ending in (".gz", "")]
    for candidate in candidates:
        if os.path.exists(candidate):
            return candidate
    tried = ", ".join(map(os.path.basename, candidates))
    raise FileNotFoundError(errno.ENOENT, f"Found none of {tried}", os.path.dirname(stem))


def _table(path: str, count: int, what: str) -> list[list[str]]:
    lines = [line for batch in Text(path).decoded() for line in batch if line.strip()]
    if len(lines) != count:
        raise FileError(f"{path}: names {len(lines)} {what}, but the matrix has {count}")
    return [[field.strip() for field in line.split("\t")] for line in lines]


def read_10x(folder: FilePath, *, prefix: str = "") -> TenxData:
    """Read a Cell Ranger folder of any version as cells by features.

    It holds matrix.mtx, barcodes.tsv, and features.tsv or genes.tsv, gzipped or not. `prefix` is
    what their names start with, as in downloads from GEO.
    """
    stem = os.path.join(as_path(folder, "folder"), prefix)
    matrix, cells = _find(stem, "matrix.mtx"), _find(stem, "barcodes.tsv")
    genes = _find(stem, "features.tsv", "genes.tsv")
    counts = sparse(_mtx.read(matrix))
    if counts.ndim != 2:
        raise FileError(f"{matrix}: expected a matrix, found shape {counts.shape}")
    features = _table(genes, counts.shape[0], "features")
    barcodes = [row[0] for row in _table(cells, counts.shape[1], "cells")]
    return TenxData(
        counts.T.asformat("csr"),
        barcodes,
        [row[0] for row in features],
        [row[1] if row[1:] else row[0] for row in features],
        [row[2] if row[2:] else "Gene Expression" for row in features],
    )
