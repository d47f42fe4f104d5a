"""Matrices from diagonals, blocks and Kronecker products, under scipy's names.

As in scipy, Python floats are float64 here. The default format is CSR, or COO where there are
vastly more rows than entries.
"""

import operator
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor, Tensor, hstack, vstack
from ctensor._interop import sparse
from ctensor._interop.sharing import arrays_of, compressed

# A result with more rows than this for each entry is built from coordinates, with no row pointers.
_ROWS_PER_ENTRY = 64


def _operand(obj: Any) -> SparseTensor:
    if isinstance(obj, list | tuple) or np.isscalar(obj):
        obj = np.atleast_1d(obj)
    return sparse(obj)


def _block(obj: Any, where: str) -> SparseTensor:
    block = _operand(obj)
    if block.ndim > 2:
        raise ValueError(f"{where} must be a matrix or one row, not of shape {block.shape}")
    return block if block.ndim == 2 else block.reshape(1, len(block))


def _no_entries(shape: Sequence[int], dtype: Any) -> SparseTensor:
    return SparseTensor.coo(np.empty(0, dtype), [], shape)


def _outgrow(rows: int, entries: int) -> bool:
    return rows > max(2**20, _ROWS_PER_ENTRY * entries)


# ---- Diagonals ----


def _two_sides(shape: Any) -> tuple[int, int]:
    try:
        rows, columns = map(operator.index, shape)
    except (TypeError, ValueError):
        raise TypeError(f"the shape must be two integers, not {shape!r:.80}") from None
    return rows, columns


def eye_array(
    m: int, n: int | None = None, *, k: int = 0, dtype: Any = np.float64, format: str | None = None
) -> SparseTensor:
    """Return an `m` by `n` matrix with ones on diagonal `k`; square if `n` is left out."""
    shape = m, m if n is None else n
    return diags_array([1], offsets=k, shape=shape, format=format, dtype=dtype or np.float64)


def diags_array(
    diagonals: Any,
    /,
    *,
    offsets: Any = 0,
    shape: Sequence[int] | None = None,
    format: str | None = None,
    dtype: Any = None,
) -> SparseTensor:
    """Return the matrix that has `diagonals` at `offsets`, and stores no zeros.

    An offset above 0 lies above the main diagonal. One number fills a whole diagonal, and values
    past its end are left out. With one offset, `diagonals` is that one diagonal. The default shape
    is the square that the first diagonal fits, and the default dtype is that of the values.
    """
    if np.ndim(offsets) == 0:
        diagonals, offsets = [diagonals], [offsets]
    lines, offsets = [*map(np.atleast_1d, diagonals)], [*map(operator.index, offsets)]
    if len(lines) != len(offsets) or any(line.ndim != 1 for line in lines):
        raise ValueError(
            f"{len(offsets)} offsets need as many vectors or numbers, not diagonals of shapes "
            f"{[line.shape for line in lines]!s:.200}"
        )
    if shape is None and not lines:
        raise ValueError("shape must be given where there are no diagonals")
    rows, columns = (len(lines[0]) + abs(offsets[0]),) * 2 if shape is None else _two_sides(shape)
    if dtype is None:
        dtype = np.result_type(*lines) if lines else np.float64
    dtype = Tensor((), dtype=dtype).dtype.newbyteorder("=")

    pairs = []
    for offset, line in zip(offsets, lines, strict=True):
        length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 1)
        values = np.require(Tensor(line[:length], dtype=dtype).numpy(), requirements=["C", "A"])
        pairs.append((offset, values))
    pairs.sort(key=operator.itemgetter(0))
    is_tall = format in (None, "coo") and _outgrow(rows, columns * len(pairs))
    layout = "csc" if is_tall else format
    matrix = _ctensor._from_diagonals(tuple(pairs), (rows, columns), dtype, layout)
    if not all(values.all() for _, values in pairs):
        matrix = matrix.drop_zeros()
    return matrix.asformat("coo" if is_tall else format or "csr")


# ---- Kronecker products ----


def kron(A: Any, B: Any, format: str | None = None) -> SparseTensor:
    """Return the Kronecker product of two sparse or dense tensors. It stores no zeros.

    The default format is COO for a rank other than 2, and where there are far more rows than
    entries.
    """
    a, b = _operand(A), _operand(B)
    ndim, dtype = max(a.ndim, b.ndim), np.result_type(a.dtype, b.dtype)
    a, b = (x if x.ndim == ndim else x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in (a, b))
    shape = tuple(map(operator.mul, a.shape, b.shape))
    if max(shape) >= 2**63:
        raise OverflowError(f"the product would have shape {shape}, which overflows 64 bits")
    a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
    lines = shape[-1 if format == "csc" else 0]
    if ndim != 2 or dtype == np.float16 or lines > _ROWS_PER_ENTRY * (a.nnz * b.nnz + 1):
        return sparse(_kron_of_coordinates(a, b, shape), format)
    if format == "csc":
        return _ctensor._kron(a.T, b.T).T
    return sparse(_ctensor._kron(a, b), format)


def _kron_of_coordinates(a: SparseTensor, b: SparseTensor, shape: Sequence[int]) -> SparseTensor:
    a, b = a._canonical("coo"), b._canonical("coo")
    coords = [
        np.add.outer(major.astype(np.int64) * side, minor).ravel()
        for major, minor, side in zip(a._coords(), b._coords(), b.shape, strict=True)
    ]
    values = np.multiply.outer(a.values, b.values).ravel()
    return SparseTensor("coo", values, {"coords": coords}, shape).drop_zeros()


# ---- Blocks ----


def block_array(
    blocks: Iterable[Any], *, format: str | None = None, dtype: Any = None
) -> SparseTensor:
    """Return the matrix made of a grid of sparse or dense `blocks`, in which None is all zeros."""
    rows = [*blocks]
    if not rows or not all(isinstance(row, list | tuple | np.ndarray) for row in rows):
        raise ValueError("blocks must be a list of rows of blocks, as in [[A, None], [B, C]]")
    if len(lengths := {len(row) for row in rows}) > 1:
        raise ValueError(f"the rows of blocks must have one length, not {sorted(lengths)}")
    grid = {
        (i, j): _block(block, f"blocks[{i}][{j}]")
        for i, row in enumerate(rows)
        for j, block in enumerate(row)
        if block is not None
    }
    widths, heights = _sides(grid, 1, len(rows[0])), _sides(grid, 0, len(rows))
    if not grid:
        return sparse(_no_entries((0, 0), np.float64), format or "csr", dtype=dtype)
    common = np.result_type(*{block.dtype for block in grid.values()})
    joined = [
        _block_row([grid.get((i, j)) for j in range(len(widths))], height, widths, common)
        for i, height in enumerate(heights)
    ]
    return _stack_block_rows(joined, format, dtype)


def _is_vast(rows: Sequence[SparseTensor]) -> bool:
    """Whether row pointers for these, one above another, would far outgrow their entries."""
    return _outgrow(sum(map(len, rows)), sum(row.nnz for row in rows))


def _stack_block_rows(rows: list[SparseTensor], format: str | None, dtype: Any) -> SparseTensor:
    default = "coo" if _is_vast(rows) else "csr"
    return sparse(vstack(rows) if len(rows) > 1 else rows[0], format or default, dtype=dtype)


def _sides(grid: dict[tuple[int, int], SparseTensor], axis: int, count: int) -> list[int]:
    """The height of each row of blocks, or the width of each column. With no block, it is 0."""
    found: dict[int, int] = {}
    for (i, j), block in grid.items():
        if (side := found.setdefault((i, j)[axis], block.shape[axis])) != block.shape[axis]:
            raise ValueError(
                f"blocks[{i}][{j}] has shape {block.shape}, but an earlier block of its "
                + (f"column has {side} columns" if axis else f"row has {side} rows")
            )
    return [found.get(line, 0) for line in range(count)]


def _block_row(
    blocks: Sequence[Any], height: int, widths: Sequence[int], dtype: Any
) -> SparseTensor:
    """One row of blocks. Each run of missing ones counts as one, so that many cost no more."""
    parts = []
    for missing, run in groupby(zip(blocks, widths, strict=True), lambda pair: pair[0] is None):
        if missing:
            parts.append(_no_entries((height, sum(width for _, width in run)), dtype))
        else:
            parts += [block for block, _ in run]
    return hstack(parts)


def block_diag(mats: Iterable[Any], format: str | None = None, dtype: Any = None) -> SparseTensor:
    """Return the matrix that has the sparse or dense matrices `mats` along its diagonal."""
    blocks = [_block(obj, f"mats[{i}]") for i, obj in enumerate(mats)]
    if not blocks:
        raise ValueError("mats must hold at least one matrix")
    common = np.result_type(*{block.dtype for block in blocks})
    if format in (None, "coo") and _is_vast(blocks):
        widths = [block.shape[1] for block in blocks]
        total = sum(widths)
        rows = [
            _block_row([None, block, None], len(block), [end - width, width, total - end], common)
            for block, width, end in zip(blocks, widths, accumulate(widths), strict=True)
        ]
        return _stack_block_rows(rows, format, dtype)
    layout = "csc" if format == "csc" else "csr"
    return sparse(_join_lines(blocks, layout, common), format, dtype=dtype)


def _join_lines(blocks: list[SparseTensor], layout: str, dtype: Any) -> SparseTensor:
    """The CSR or CSC matrix with `blocks` along its diagonal."""
    blocks = [block.asformat(layout).astype(dtype, copy=False) for block in blocks]
    shape = [sum(block.shape[axis] for block in blocks) for axis in (0, 1)]
    nnz, across = sum(block.nnz for block in blocks), int(layout == "csr")
    index = np.int32 if max(nnz, shape[across]) < 2**31 else np.int64
    inner, outer = np.empty(nnz, index), np.zeros(shape[1 - across] + 1, index)
    entry = line = shift = 0
    for block in blocks:
        block._check()  # once shifted, a bad index might lie in the next block
        _, own_inner, own_outer = arrays_of(block)
        np.add(own_inner, shift, out=inner[entry : entry + block.nnz], dtype=index)
        np.add(own_outer, entry, out=outer[line : line + len(own_outer)], dtype=index)
        entry += block.nnz
        line += len(own_outer) - 1
        shift += block.shape[across]
    values = np.concatenate([block.values for block in blocks])
    return compressed(layout, values, inner, outer, shape, None)
