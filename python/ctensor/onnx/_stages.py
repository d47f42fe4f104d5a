"""The functions that run on each call, between the feeds and ONNX Runtime.

Their last argument is what they work on. The others are bound when the model is opened.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._interop import sparse
from ctensor.onnx._graph import Array

# Rows are taken in chunks whose dense feeds have about this size, to stay in the cache.
CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Stage:
    """Computes one named value from others. With several `sources`, it is given a tuple."""

    function: Callable[[Any], Any]
    sources: tuple[str, ...]


def canonical(matrix: SparseTensor) -> SparseTensor:
    """`matrix` sorted, with its duplicates summed."""
    return matrix._canonical("csr")


def flattened(tensor: SparseTensor) -> SparseTensor:
    """A tensor of any rank as a canonical matrix with the same first axis."""
    if tensor.ndim != 2:
        tensor = tensor.reshape((math.prod(tensor.shape[:1]), math.prod(tensor.shape[1:])))
    return canonical(tensor)


def shaped_like(operands: tuple[Array, SparseTensor]) -> Array:
    """Undo `flattened` on the dense copy of a tensor."""
    return operands[0].reshape(operands[1].shape)


def transposed(matrix: SparseTensor) -> SparseTensor:
    """The transpose of `matrix`, as canonical CSR."""
    return canonical(matrix.T)


def from_dense(array: Array) -> SparseTensor:
    """The non-zero elements of a matrix."""
    return sparse(array, "csr")


def side_by_side(matrices: Any) -> SparseTensor:
    """One matrix or a tuple of them, joined along the columns."""
    return _ctensor.hstack(matrices).asformat("csr") if isinstance(matrices, tuple) else matrices


def take_columns(columns: Array, matrix: SparseTensor) -> SparseTensor:
    """Any columns of `matrix`, repeats included."""
    taken: SparseTensor = matrix[:, columns]
    return taken.asformat("csr")


def columns_of(matrix: SparseTensor) -> Array:
    """The column of each stored value."""
    columns: Array = matrix.indices["inner_indices"]
    return columns


def check_width(name: str, least: int, exact: bool, matrix: SparseTensor) -> SparseTensor:
    """Pass on `matrix` if it is as wide as a model that declares no width turns out to need."""
    width = matrix.shape[1]
    if width < least or (exact and width > least):
        bound = "" if exact else "at least "
        raise ValueError(f"input {name} takes {bound}{least} columns, but was fed {width}")
    return matrix


def map_values(
    function: Callable[..., Array], operands: list[Array | None], matrices: Any
) -> SparseTensor:
    """Apply `function` to the stored values of matrices that have their entries in one place.

    Each operand is a constant with one item, a constant with one for each column, or None for the
    next of `matrices`.
    """
    varying = list(matrices) if isinstance(matrices, tuple) else [matrices]
    first: SparseTensor = varying[0]
    arguments = [
        varying.pop(0).values if operand is None
        else operand if len(operand) == 1
        else operand.take(columns_of(first))
        for operand in operands
    ]  # fmt: skip
    with np.errstate(all="ignore"):
        return first._with_values(function(*arguments))


def scale_rows(function: np.ufunc, operands: tuple[SparseTensor, Array]) -> SparseTensor:
    """Multiply or divide the stored values of each row by that row's factor."""
    matrix, factors = operands
    counts = np.diff(matrix.indices["outer_indices"])
    with np.errstate(all="ignore"):
        spread = np.broadcast_to(factors.ravel(), counts.shape).repeat(counts)
        return matrix._with_values(function(matrix.values, spread))


def project(table: Array | None, weights: Array, matrix: SparseTensor) -> Array:
    """`matrix` times weights whose row j is weights[table[j]], or weights[j] without a table."""
    if table is not None:
        matrix = _ctensor._remap_columns(table, len(weights), matrix)
    product: Array = matrix @ weights
    return product


def add_bias(
    multiply: Callable[[SparseTensor], Array],
    bias: Array,
    dtype: np.dtype[Any],
    matrix: SparseTensor,
) -> Array:
    """`multiply(matrix) + bias`, as `dtype`."""
    product = multiply(matrix)
    product += bias
    return product.astype(dtype, copy=False)


class Densifier:
    """Writes matrices into buffers that hold `background` everywhere else.

    A buffer is wiped by writing to the same few places again, and then serves the next call. So a
    call takes time in step with the entries, not with the buffer. Concurrent calls get one each.
    """

    def __init__(self, background: Array) -> None:
        self._background = background  # one item, or one for each column
        self._spare: list[Array] = []

    def __call__(self, matrix: SparseTensor) -> Array:
        """`matrix`, which is canonical, as an array that lasts until `take_back`."""
        rows, width = matrix.shape
        size = rows * width
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = None
        if buffer is None or len(buffer) < size:
            buffer = np.zeros(size, self._background.dtype)  # whose pages are free until written
            if self._background.any():
                buffer.reshape(rows, width)[:] = self._background
        dense = buffer[:size].reshape(rows, width)
        _ctensor._put_entries(dense, matrix)
        return dense

    def take_back(self, dense: Array, matrix: SparseTensor) -> None:
        """Keep the buffer behind `dense`, which was made from `matrix`, unless it is huge."""
        if dense.nbytes > CHUNK_BYTES and len(dense) > 1:
            return
        background = self._background
        uniform = len(background) == 1
        blanks = background.repeat(matrix.nnz) if uniform else background.take(columns_of(matrix))
        _ctensor._put_entries(dense, matrix._with_values(blanks))
        self._spare.append(cast(Array, dense.base))
