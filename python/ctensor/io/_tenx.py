"""The feature-barcode folders of 10x Genomics."""

import csv
import errno
import os
import re
from collections.abc import Callable
from itertools import chain
from typing import Any, NamedTuple

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._files import FileError, FilePath, as_path, naming_errors
from ctensor._interop import sparse
from ctensor.io import _mtx
from ctensor.io._text import Text

DEFAULT_TYPE = "Gene Expression"
_MATRIX_NAME = re.compile(r"(.*)matrix\.mtx(?:\.gz)?")


class TenxData(NamedTuple):
    """A matrix of cells by features, with the names of both.

    X              From a 10x folder, the counts as CSR; from .h5ad, the matrix as it is stored.
    barcodes       One for each row.
    feature_ids    One for each column, such as an Ensembl id.
    feature_names  One for each column, such as a gene symbol. They need not be unique.
    feature_types  One for each column; "Gene Expression" in files that do not say.
    """

    X: SparseTensor | Tensor
    barcodes: list[str]
    feature_ids: list[str]
    feature_names: list[str]
    feature_types: list[str]


def _only_prefix(folder: str) -> str:
    """Return what the names of the folder's one matrix start with."""
    found = sorted({name[1] for name in map(_MATRIX_NAME.fullmatch, os.listdir(folder)) if name})
    found = [prefix for prefix in found if not prefix.startswith(".")]
    if len(found) > 1 and "" not in found:
        raise FileError(f"{folder}: holds several matrices; pass prefix=, one of {found!s:.300}")
    return found[0] if found else ""


def _find(stem: str, *names: str) -> list[str]:
    candidates = [stem + name + ending for name in names for ending in (".gz", "")]
    if found := list(filter(os.path.exists, candidates)):
        return found
    tried = ", ".join(map(os.path.basename, candidates))
    raise FileNotFoundError(errno.ENOENT, f"Found none of {tried}", os.path.dirname(stem))


def _read_copies(
    paths: list[str], read: Callable[[str], Any], key: Callable[[Any], Any] = lambda same: same
) -> Any:
    """Read a file that may be there twice, such as with and without .gz."""
    content = read(paths[0])
    for other in paths[1:]:
        if key(read(other)) != key(content):
            raise FileError(f"{paths[0]}: differs from {other}; remove the one that is out of date")
    return content


def _rows(path: str) -> list[list[str]]:
    lines = [line for line in chain.from_iterable(Text.at(path).lines()) if line.strip(" \t,;")]
    commas = (mark for mark in ",;" if all(mark in line for line in lines))
    delimiter = "\t" if any("\t" in line for line in lines) else next(commas, "\t")
    try:
        rows = list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise FileError(
            f"{path}: expected tabs between fields, and paired quotes: {error}"
        ) from None
    return [[field.strip() for field in row] for row in rows]


def _without_row_numbers(rows: list[list[str]]) -> list[list[str]]:
    """Drop the first column if it counts the rows, as pandas and R write it."""
    first = [row[0] for row in rows]
    counts = any(first == list(map(str, range(n, n + len(rows)))) for n in (0, 1))
    return [row[1:] for row in rows] if counts and all(row[1:] for row in rows) else rows


def _refuse_first_column(rows: list[list[str]], pattern: str, cause: str) -> None:
    if rows and all(re.fullmatch(pattern, "\t".join(row)) for row in rows):
        raise ValueError(f"{cause}, as in {rows[-1]!s:.100}")


def _barcodes(path: str) -> list[str]:
    rows = _without_row_numbers(_rows(path))
    with naming_errors(path):
        _refuse_first_column(rows, r"\d+\s.+", "expected barcodes first, found row numbers")
    return [row[0] for row in rows]


def _features(path: str) -> list[tuple[str, str, str]]:
    """Return each feature's id, name and type."""
    rows = _rows(path)
    with naming_errors(path):
        if ".bed" in os.path.basename(path)[-7:]:
            return _peaks([row for row in rows if not row[0].startswith("#")])
        _refuse_first_column(rows, r"[^\t]+ [^\t]+", "expected tabs between fields, found spaces")
        if not any(row[2:3] == [DEFAULT_TYPE] for row in rows):  # which shows that ids come first
            rows = _without_row_numbers(rows)
            _refuse_first_column(rows, r"\d+\t.*\t.*", "expected ids first, found row numbers")
        if any(DEFAULT_TYPE in row and row[2:3] != [DEFAULT_TYPE] for row in rows):
            raise ValueError(f"expected an id, a name and then a type, found {rows[0]!s:.100}")
    return [(row[0], [*row, ""][1] or row[0], [*row, "", ""][2] or DEFAULT_TYPE) for row in rows]


def _peaks(rows: list[list[str]]) -> list[tuple[str, str, str]]:
    has_spare_column = all(any(row[3:]) for row in rows)  # a chromosome may be a number too
    return list(map(_peak, _without_row_numbers(rows) if has_spare_column and rows[1:] else rows))


def _peak(row: list[str]) -> tuple[str, str, str]:
    """Name a peak as Cell Ranger does where it lists them as features."""
    if len(row) < 3 or not (row[1].isdigit() and row[2].isdigit()):
        raise ValueError(f"expected a chromosome, a start and an end, and no header: {row!s:.100}")
    name = f"{row[0]}:{row[1]}-{row[2]}"
    return name, name, "Peaks"


def _check_count(path: str, names: list[Any], count: int, what: str) -> None:
    if len(names) != count:
        hint = f"; if {names[0]!r:.80} is a header, remove it" if len(names) > count else ""
        raise FileError(f"{path}: names {len(names)} {what}, but the matrix has {count}{hint}")


def read_10x(folder: FilePath, *, prefix: str = "") -> TenxData:
    """Read a Cell Ranger folder of any version as cells by features.

    It holds matrix.mtx, barcodes.tsv, and features.tsv, genes.tsv or peaks.bed, gzipped or not.
    Where it holds several such sets, as downloads from GEO do, `prefix` is what the names of one
    start with.
    """
    folder = as_path(folder, "folder")
    stem = os.path.join(folder, prefix or _only_prefix(folder or os.curdir))
    matrices, cells = _find(stem, "matrix.mtx"), _find(stem, "barcodes.tsv")
    genes = _find(stem, "features.tsv", "genes.tsv", "peaks.bed")
    genes = [path for path in genes if not path.startswith(stem + "peaks")] or genes
    features = _read_copies(genes, _features, lambda rows: [row[:2] for row in rows])
    barcodes = _read_copies(cells, _barcodes)
    shape = _mtx.outline(matrices[0]).shape  # so that no entries are inflated in vain
    if len(shape) != 2:
        raise FileError(f"{matrices[0]}: expected a matrix, found shape {shape}")
    if shape == (len(barcodes), len(features)) and len(barcodes) != len(features):
        raise FileError(
            f"{matrices[0]}: has shape {shape}, which is cells by features; "
            "10x stores the transpose"
        )
    _check_count(genes[0], features, shape[0], "features")
    _check_count(cells[0], barcodes, shape[1], "cells")
    counts = _read_copies(matrices, lambda path: sparse(_mtx.read(path)))
    ids, names, types = ([feature[field] for feature in features] for field in range(3))
    return TenxData(counts.T.asformat("csr"), barcodes, ids, names, types)
