"""The text repr, and the wording that the HTML one shares with it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ctensor._ctensor import SparseTensor

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ctensor._ctensor import Tensor

_ENTRIES_SHOWN = 8
_LONGEST_TEXT = 60


def shorten(text: str) -> str:
    """Cut a user's string down to what fits on a line."""
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."


def value_text(value: Any) -> str:
    """One element, to six significant digits if it has more."""
    if isinstance(value, str | bytes):
        return shorten(repr(value.item() if isinstance(value, np.generic) else value))
    exact = str(value).strip("()")
    return f"{value.item():.6g}" if isinstance(value, np.inexact) and len(exact) > 8 else exact


def dtype_text(dtype: np.dtype[Any]) -> str:
    """The name of a dtype, whatever its byte order."""
    return "string" if dtype.kind in "OSTU" else dtype.name


def format_text(tensor: SparseTensor) -> str:
    """The format, with the size of its blocks if it has any."""
    block = tensor.block_shape
    return f"{tensor.format}" if block is None else f"{tensor.format} {block[0]}x{block[1]}"


def layout_text(tensor: Tensor) -> str:
    """The order of the elements in memory, and of their bytes where it is not the machine's."""
    if tensor.is_row_major:
        order = "row-major"
    else:
        order = "column-major" if tensor.is_column_major else "strided"
    if tensor.dtype.isnative:
        return order
    return f"{order}, {'big' if tensor.is_big_endian else 'little'}-endian"


def _first_positions(tensor: SparseTensor, count: int) -> NDArray[Any]:
    if tensor.format == "coo":
        return np.column_stack([axis[:count] for axis in tensor._coords()])
    indices = tensor.indices
    height, width = tensor.block_shape or (1, 1)
    block, within = np.divmod(np.arange(count), height * width)
    outer = indices["outer_indices"]
    # Keys of another dtype would make numpy convert all the pointers.
    line = outer.searchsorted(block.astype(outer.dtype), "right") - 1
    inner = indices["inner_indices"][block].astype(np.int64)
    axes = [line * height + within // width, inner * width + within % width]
    return np.column_stack(axes[::-1] if tensor.format == "csc" else axes)


def first_entries(tensor: SparseTensor) -> list[tuple[str, str]]:
    """The position and value of the first few stored entries, in the order they are stored."""
    values = tensor.values.flat[:_ENTRIES_SHOWN]
    positions = _first_positions(tensor, len(values)).tolist()
    return [(str(tuple(at)), value_text(v)) for at, v in zip(positions, values, strict=True)]


def _heading(tensor: SparseTensor | Tensor, storage: str) -> str:
    name = "" if tensor.name is None else f" {shorten(tensor.name)!r}"
    return f"<{type(tensor).__name__}{name} {tensor.shape} {dtype_text(tensor.dtype)}, {storage}>"


def _sparse_text(tensor: SparseTensor) -> str:
    stored = tensor.nnz
    entries = first_entries(tensor)
    width = max((len(at) for at, _ in entries), default=0)
    lines = [_heading(tensor, f"{format_text(tensor)}, {stored:,} stored")]
    lines += [f"  {at:{width}}  {value}" for at, value in entries]
    if stored > len(entries):
        lines.append(f"  ... and {stored - len(entries):,} more")
    return "\n".join(lines)


def _dense_text(tensor: Tensor) -> str:
    array = tensor.numpy()
    values = np.array2string(
        array,
        separator=", ",
        formatter={"all": value_text} if array.dtype.kind in "OSTU" else None,
    )
    return f"{_heading(tensor, layout_text(tensor))}\n{values}"


def to_text(tensor: SparseTensor | Tensor) -> str:
    """A line that says what `tensor` is, then its first values."""
    return _sparse_text(tensor) if isinstance(tensor, SparseTensor) else _dense_text(tensor)
