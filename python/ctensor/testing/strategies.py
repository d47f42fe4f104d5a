"""Hypothesis strategies for tensors, in all the forms that code is apt to overlook.

Each option takes a value or a strategy for one; left as None, it ranges over everything valid.
"""

from __future__ import annotations

import math
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from ctensor._ctensor import SparseTensor, Tensor
from ctensor._extras import require

if TYPE_CHECKING:
    from hypothesis import strategies as st
    from numpy.typing import NDArray
else:
    st = require("hypothesis.strategies", "testing")

__all__ = ["sparse_tensors", "tensors"]

# Examples shrink towards the first of each list.
_FORMATS = ("csr", "coo", "csc", "block_sparse")
_DTYPES = ("f4", "f8", "i8", "i4", "?", "i1", "i2", "u1", "u2", "u4", "u8", "f2", "c8", "c16")
_INDEX_DTYPES = ("int32", "int64", "uint16")
_LAYOUTS = ("row-major", "column-major", "strided", "reversed", "byte-swapped")

_LONGEST_SIDE = 8
_LONGEST_BLOCK_SIDE = 4


def _choose(draw: st.DrawFn, option: Any, choices: tuple[Any, ...]) -> Any:
    if option is None:
        return choices[draw(st.integers(0, len(choices) - 1))]
    return draw(option) if isinstance(option, st.SearchStrategy) else option


def _choose_dtype(draw: st.DrawFn, option: Any, names: tuple[str, ...]) -> np.dtype[Any]:
    return Tensor([], dtype=_choose(draw, option, names)).dtype


@cache
def _sides(longest: int) -> st.SearchStrategy[int]:
    """Zero is worth meeting, but is drawn seldom, since it empties the whole tensor."""
    return st.sampled_from([*range(1, longest + 1), *range(2, longest + 1), 0])


def _choose_shape(draw: st.DrawFn, option: Any, ranks: tuple[int, ...]) -> tuple[int, ...]:
    if option is None:
        rank = _choose(draw, None, ranks)
        return tuple(draw(_sides(_LONGEST_SIDE // (1 if rank <= 2 else 2))) for _ in range(rank))
    shape = _choose(draw, option, ())
    sides = tuple(shape) if np.iterable(shape) else (shape,)
    if not all(isinstance(side, int | np.integer) and side >= 0 for side in sides):
        raise ValueError(f"shape must be integers that are zero or more, not {shape!r}")
    return tuple(map(int, sides))


@cache
def _small_values(kind: str) -> st.SearchStrategy[Any]:
    """Values whose sums are exact in any order, in every dtype. They shrink to 1, not to 0."""
    if kind in "OTU":
        return st.text(max_size=6)
    if kind == "b":
        return st.sampled_from([True, False])
    numbers: list[complex] = [1, 2, 3, 0, 4, 5, 7]
    if kind != "u":
        numbers += [-1, -2, -3, -6]
    if kind in "fc":
        numbers += [0.5, -0.25, 1.5, -0.0]
    if kind == "c":
        numbers += [1j, -2j, 1 + 1j, 0.5 - 3j, -1 + 0.25j]
    return st.sampled_from(numbers)


def _draw_block_shape(draw: st.DrawFn, shape: tuple[int, ...]) -> tuple[int, ...]:
    sizes = range(1, _LONGEST_BLOCK_SIDE + 1)
    return tuple(_choose(draw, None, tuple(n for n in sizes if side % n == 0)) for side in shape)


def _draw_entries(
    draw: st.DrawFn,
    grid: tuple[int, ...],
    value: st.SearchStrategy[Any],
    most: int,
    unique: bool,
) -> list[tuple[tuple[int, ...], Any]]:
    """(position, value) pairs as one list, so that shrinking can drop any entry by itself."""
    if 0 in grid:
        draw(st.booleans())  # in place of the list: with fewer draws, this would count as simpler
        return []
    entry = st.tuples(st.tuples(*(st.integers(0, side - 1) for side in grid)), value)
    entries = draw(st.lists(entry, max_size=most))
    if unique:
        return list(dict(entries).items())
    seldom_repeats = math.prod(grid) > _LONGEST_SIDE**2
    if seldom_repeats and 0 < len(entries) < most and draw(st.booleans()):
        entries.append((entries[0][0], draw(value)))
    return entries


def _compressed_indices(
    positions: NDArray[np.int64], lines: int, axis: int, index_dtype: np.dtype[Any]
) -> dict[str, NDArray[Any]]:
    outer = np.searchsorted(positions[:, axis], np.arange(lines + 1))
    return {
        "inner_indices": positions[:, 1 - axis].astype(index_dtype),
        "outer_indices": outer.astype(index_dtype),
    }


def _choose_index_dtype(draw: st.DrawFn, option: Any, largest: int) -> np.dtype[Any]:
    wide_enough = [name for name in _INDEX_DTYPES if largest <= np.iinfo(name).max]
    dtype: np.dtype[Any] = np.dtype(_choose(draw, option, tuple(wide_enough)))
    if dtype.name not in wide_enough:
        raise ValueError(
            f"index_dtype must be one of {wide_enough} for indices up to {largest}, not {dtype}"
        )
    return dtype


def _choose_format_and_shape(
    draw: st.DrawFn, format_option: Any, shape_option: Any
) -> tuple[str, tuple[int, ...]]:
    if shape_option is None:
        format = _choose(draw, format_option, _FORMATS)
        shape = _choose_shape(draw, None, (2, 1, 2, 3, 4) if format == "coo" else (2,))
    else:
        shape = _choose_shape(draw, shape_option, (2,))
        # The pointers of the compressed formats take memory in step with a side.
        fitting = [
            name
            for name in _FORMATS
            if name == "coo" or (len(shape) == 2 and shape[name == "csc"] <= 2**20)
        ]
        format = _choose(draw, format_option, tuple(fitting))
    if format not in _FORMATS:
        raise ValueError(f"format must be one of {_FORMATS}, not {format!r}")
    if format != "coo" and len(shape) != 2:
        raise ValueError(f"format {format!r} needs a shape of two axes, not {shape}")
    return format, shape


def sparse_tensors(
    shape: Any = None,
    *,
    format: Any = None,
    dtype: Any = None,
    index_dtype: Any = None,
    elements: st.SearchStrategy[Any] | None = None,
    canonical: bool = False,
    max_entries: int = 40,
) -> st.SearchStrategy[SparseTensor]:
    """SparseTensors of every format, dtype and index width, with COO of rank 1 to 4.

    They have empty rows and empty axes, stored zeros and, unless `canonical`, duplicates and
    unsorted entries. `elements` is a strategy for the stored values; the default gives small
    numbers whose sums are exact. `max_entries` bounds the entries, or blocks, that are stored.
    Examples shrink towards few entries, short sides, float32 and the value 1.
    """

    @st.composite
    def sparse_tensors(draw: st.DrawFn) -> SparseTensor:
        kind, sides = _choose_format_and_shape(draw, format, shape)
        value_dtype = _choose_dtype(draw, dtype, _DTYPES)
        value = _small_values(value_dtype.kind) if elements is None else elements
        grid, block = sides, _draw_block_shape(draw, sides) if kind == "block_sparse" else ()
        if block:
            grid = (sides[0] // block[0], sides[1] // block[1])
            value = st.tuples(*[value] * math.prod(block))
        index = _choose_index_dtype(draw, index_dtype, max(max_entries, max(grid, default=0) - 1))
        entries = _draw_entries(draw, grid, value, max_entries, canonical)

        axis = int(kind == "csc")
        if canonical:
            entries.sort(key=lambda entry: entry[0][:: -1 if axis else 1])
        elif kind != "coo":
            entries.sort(key=lambda entry: entry[0][axis])
        positions = np.array([at for at, _ in entries], np.int64).reshape(len(entries), len(grid))
        values = np.array([v for _, v in entries], value_dtype).reshape(len(entries), *block)
        if kind == "coo":
            return SparseTensor.coo(values, positions.astype(index), sides)
        indices = _compressed_indices(positions, grid[axis], axis, index)
        return SparseTensor(kind, values, indices, sides)

    return sparse_tensors()


def _laid_out(array: NDArray[Any], layout: str) -> NDArray[Any]:
    if layout not in _LAYOUTS:
        raise ValueError(f"layout must be one of {_LAYOUTS}, not {layout!r}")
    if layout == "byte-swapped" and array.dtype.kind in "iufc":
        return array.astype(array.dtype.newbyteorder())
    if layout == "strided":
        return np.stack([array, array], axis=-1)[..., 0]
    if layout == "reversed" and array.ndim:
        return array[::-1].copy()[::-1]
    return array.copy("F" if layout == "column-major" else "C")


def tensors(
    shape: Any = None,
    *,
    dtype: Any = None,
    elements: st.SearchStrategy[Any] | None = None,
    layout: Any = None,
) -> st.SearchStrategy[Tensor]:
    """Dense Tensors of rank 0 to 4, of every numeric dtype; `dtype="string"` gives text.

    `layout` is "row-major", "column-major", "strided", "reversed" or "byte-swapped". `elements` is
    as for `sparse_tensors`.
    """
    arrays = require("hypothesis.extra.numpy", "testing").arrays

    @st.composite
    def tensors(draw: st.DrawFn) -> Tensor:
        sides = _choose_shape(draw, shape, (1, 2, 3, 4, 0))
        value_dtype = _choose_dtype(draw, dtype, _DTYPES)
        value = _small_values(value_dtype.kind) if elements is None else elements
        items = draw(arrays(object, sides, elements=value, fill=value))
        array = items.astype(np.dtypes.StringDType() if value_dtype.kind == "U" else value_dtype)
        return Tensor(_laid_out(array, _choose(draw, layout, _LAYOUTS)))

    return tensors()
