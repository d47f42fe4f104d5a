"""The functions that run on each call, between the feeds and ONNX Runtime.

A function raises FloatingPointError where it might not give ONNX Runtime's answer, as for a row
with NaN or infinity. Such rows are then run dense.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from ctensor import _ctensor
from ctensor._ctensor import Plan, SparseTensor
from ctensor._interop import sparse
from ctensor.onnx._functions import FUNCTIONS
from ctensor.onnx._graph import Array

# Rows are taken in chunks whose dense feeds have about this size, to stay in the cache.
CHUNK_BYTES = 8 << 20


@dataclass(frozen=True)
class Stage:
    """Computes one named value, as `function(*constants, *values of the sources)`."""

    function: Callable[..., Any]
    constants: tuple[Any, ...]
    sources: tuple[str, ...]
    origin: str = ""  # the node that it serves, as messages name it


def canonical(matrix: SparseTensor) -> SparseTensor:
    """`matrix` sorted, with its duplicates summed."""
    return matrix._canonical("csr")


def flattened(tensor: SparseTensor) -> SparseTensor:
    """A tensor of any rank as a canonical matrix with the same first axis."""
    if tensor.ndim != 2:
        tensor = tensor.reshape((math.prod(tensor.shape[:1]), math.prod(tensor.shape[1:])))
    return canonical(tensor)


def shaped_like(dense: Array, tensor: SparseTensor) -> Array:
    """Undo `flattened` on the dense copy of a tensor."""
    return dense.reshape(tensor.shape)


def shape_of(sides: slice, matrix: SparseTensor) -> Array:
    """ONNX's Shape."""
    return np.array(matrix.shape[sides], np.int64)


def transposed(matrix: SparseTensor) -> SparseTensor:
    """The transpose of `matrix`, as canonical CSR."""
    return canonical(matrix.T)


def from_dense(array: Array) -> SparseTensor:
    """The non-zero elements of a matrix."""
    return sparse(array, "csr")


def side_by_side(*matrices: SparseTensor) -> SparseTensor:
    """The matrices, joined along the columns."""
    if len({matrix.shape[0] for matrix in matrices}) > 1:
        raise FloatingPointError("the parts have different numbers of rows")
    return _ctensor.hstack(matrices).asformat("csr")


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


def finite(matrix: SparseTensor) -> SparseTensor:
    """Pass on `matrix` if it stores no NaN or infinity."""
    _ctensor._require_finite(matrix.values)
    return matrix


def within(limit: int, array: Array) -> Array:
    """Pass on `array` if no item is as large as `limit`."""
    if (np.abs(array) >= limit).any():
        raise FloatingPointError("a sum does not fit its type")
    return array


def map_values(kind: str, operands: list[Array | None], *matrices: SparseTensor) -> SparseTensor:
    """Apply the operator `kind` to the stored values of matrices with entries in the same places.

    Each operand is a constant with one item, a constant with one for each column, or None for the
    next of `matrices`.
    """
    first, varying = matrices[0], iter(matrices)
    arguments = [
        next(varying).values if operand is None
        else operand if len(operand) == 1
        else operand.take(columns_of(first))
        for operand in operands
    ]  # fmt: skip
    with np.errstate(all="ignore"):
        return first._with_values(FUNCTIONS[kind](*arguments))


def scale_rows(kind: str, matrix: SparseTensor, factors: Array) -> SparseTensor:
    """Multiply or divide the stored values of each row by that row's factor."""
    function, counts = FUNCTIONS[kind], np.diff(matrix.indices["outer_indices"])
    with np.errstate(all="ignore"):
        if len(factors) not in (1, len(counts)) or function(0, factors).any():
            raise FloatingPointError("the factors do not leave zeros as they are")
        spread = np.broadcast_to(factors.ravel(), counts.shape).repeat(counts)
        return matrix._with_values(function(matrix.values, spread))


def rounded(array: Array, dtype: np.dtype[Any]) -> Array:
    """`array` as `dtype`, which must be finite."""
    if array.dtype is not dtype:
        with np.errstate(all="ignore"):
            array = array.astype(dtype, copy=False)
    return _ctensor._require_finite(array)


def project(
    table: Array | None,
    weights: Array,
    bias: Array | None,
    dtype: np.dtype[Any],
    matrix: SparseTensor,
) -> Array:
    """`matrix @ weights + bias` as `dtype`. With a table, column j meets weights[table[j]]."""
    if table is not None:
        matrix = _ctensor._remap_columns(table, len(weights), matrix)
    product: Array = matrix @ weights
    if bias is not None:
        product += bias
    return _ctensor._require_finite(product) if product.dtype is dtype else rounded(product, dtype)


def project_in_order(weights: Array, bias: Array | None, matrix: SparseTensor) -> Array:
    """`matrix @ weights + bias` in float32, summed as ONNX Runtime sums it."""
    if matrix.dtype != np.float32:
        matrix = matrix.astype(np.float32)
    product = _ctensor._onnx_matmul(weights, matrix)
    if bias is not None:
        product += bias
    return _ctensor._require_finite(product)


def pruned_layer(weights: Plan, dense: Array) -> Array:
    """`dense @ weights.T`. In ONNX Runtime, NaN and infinity pass through zero weights too."""
    return np.asarray(_ctensor.fully_connected(_ctensor._require_finite(dense), weights))


def add_product(weights: Array, dtype: np.dtype[Any], dense: Array, addend: Array) -> Array:
    """`dense @ weights + addend` as `dtype`."""
    with np.errstate(all="ignore"):
        return rounded(dense @ weights + addend, dtype)


class Densifier:
    """Writes matrices into buffers that hold `background` everywhere else.

    A buffer is wiped by writing to the same few places again, and then serves the next call. So a
    call takes time in step with the entries, not with the buffer. Concurrent calls get one each.
    """

    def __init__(self, background: Array) -> None:
        self.background = background  # one item, or one for each column
        self._spare: list[Array] = []

    def densify(self, matrix: SparseTensor) -> Array:
        """`matrix`, which is canonical, as an array that lasts until `take_back`."""
        rows, width = matrix.shape
        size = rows * width
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = None
        if buffer is None or len(buffer) < size:
            buffer = np.zeros(size, self.background.dtype)  # whose pages are free until written
            if self.background.any() or np.signbit(self.background).any():
                buffer.reshape(rows, width)[:] = self.background
        dense = buffer[:size].reshape(rows, width)
        _ctensor._put_entries(dense, matrix)
        return dense

    def take_back(self, dense: Array, matrix: SparseTensor) -> None:
        """Keep the buffer behind `dense`, which was made from `matrix`, unless it is huge."""
        if dense.nbytes > CHUNK_BYTES and len(dense) > 1:
            return
        background = self.background
        uniform = len(background) == 1
        blanks = background.repeat(matrix.nnz) if uniform else background.take(columns_of(matrix))
        _ctensor._put_entries(dense, matrix._with_values(blanks))
        self._spare.append(cast(Array, dense.base))
