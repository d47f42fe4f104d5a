"""TFLite's sparse layouts: a tree with one level, dense or compressed, for each axis.

A blocked axis is split in two, and the axis within the block gets a level of its own. Axes are
numbered as the file numbers them: those of the tensor, then those of the block.
"""

from typing import Any, NamedTuple

import numpy as np

from ctensor._ctensor import SparseTensor

Array = np.ndarray[Any, Any]


class Level(NamedTuple):
    """One level of the tree."""

    dense_size: int
    compressed: tuple[Array, Array] | None  # segments and indices


def decode(
    values: Array,
    shape: tuple[int, ...],
    order: list[int],
    block_map: list[int],
    levels: list[Level],
    name: str | None,
) -> SparseTensor:
    """Return the tensor that `levels` describe, over `values` as they lie."""
    sides = _split_shape(shape, order, block_map, levels)
    _check_levels(levels, [sides[axis] for axis in order], len(values))

    format = _matching_format(len(shape), order, block_map, levels)
    if format is not None and levels[1].compressed is not None:
        outer, inner = levels[1].compressed
        if format == "block_sparse":
            values = values.reshape(len(inner), shape[0] // sides[0], shape[1] // sides[1])
        indices = {"inner_indices": inner, "outer_indices": outer}
        return SparseTensor(format, values, indices, shape, name=name)

    split = dict(zip(order, _coordinates(levels, len(values)), strict=True))
    for block_axis, axis in enumerate(block_map, len(shape)):
        split[axis] = split[axis] * sides[block_axis] + split[block_axis]
    coordinates = np.array([split[axis] for axis in range(len(shape))], np.int32)
    return SparseTensor.coo(values, coordinates.T, shape, name=name)


def _split_shape(
    shape: tuple[int, ...], order: list[int], block_map: list[int], levels: list[Level]
) -> list[int]:
    """The length of each axis once the blocked ones are split."""
    rank, count = len(shape), len(shape) + len(block_map)
    if rank == 0 or 0 in shape:
        raise ValueError(f"it is sparse, but its shape {shape} has no axis, or an empty one")
    if len(set(block_map)) != len(block_map) or not set(block_map) <= set(range(rank)):
        raise ValueError(f"block_map is {block_map[:64]}; expected distinct axes below {rank}")
    if sorted(order) != list(range(count)):
        raise ValueError(f"traversal_order is {order[:64]}; expected each of 0 to {count - 1} once")
    if len(levels) != count:
        raise ValueError(f"it has {len(levels)} levels, but traversal_order has {count}")
    sides = list(shape)
    for block_axis, axis in enumerate(block_map, rank):
        block = levels[order.index(block_axis)].dense_size
        if block <= 0 or shape[axis] % block:
            raise ValueError(f"blocks of {block} do not divide axis {axis} of shape {shape}")
        sides[axis] //= block
        sides.append(block)
    return sides


def _check_levels(levels: list[Level], sides: list[int], stored: int) -> None:
    positions = 1
    for number, (level, side) in enumerate(zip(levels, sides, strict=True)):
        if level.compressed is None:
            if level.dense_size != side:
                raise ValueError(
                    f"level {number} has dense_size {level.dense_size}; expected {side}"
                )
            positions *= side
            continue
        segments, indices = level.compressed
        if len(segments) != positions + 1:
            raise ValueError(
                f"level {number} has {len(segments)} segments; expected {positions + 1}"
            )
        positions = len(indices)
        if segments[0] != 0 or segments[-1] != positions or (segments[1:] < segments[:-1]).any():
            raise ValueError(
                f"the segments of level {number} must rise from 0 to its {positions} indices, "
                f"but they are {np.array2string(segments, threshold=8)}"
            )
        if (outside := indices[(indices < 0) | (indices >= side)]).size:
            raise ValueError(f"level {number} has index {outside[0]}; expected 0 to {side - 1}")
    if positions != stored:
        raise ValueError(f"its levels describe {positions} values, but its buffer holds {stored}")


def _matching_format(
    rank: int, order: list[int], block_map: list[int], levels: list[Level]
) -> str | None:
    """The compressed format that has this very layout, if there is one."""
    compressed = [number for number, level in enumerate(levels) if level.compressed is not None]
    if rank != 2 or compressed != [1]:
        return None
    if not block_map:
        return "csr" if order == [0, 1] else "csc"
    if order[:2] != [0, 1]:
        return None
    within_block = [block_map[axis - rank] for axis in order[2:]]
    return "block_sparse" if within_block == sorted(within_block) else None


def _coordinates(levels: list[Level], stored: int) -> list[Array]:
    """Each value's coordinate at each level, found by climbing from the values to the root."""
    positions: Array = np.arange(stored)
    coordinates = []
    for level in reversed(levels):
        if level.compressed is None:
            positions, coordinate = np.divmod(positions, level.dense_size)
        else:
            segments, indices = level.compressed
            coordinate = indices[positions].astype(np.int64)
            positions = np.repeat(np.arange(len(segments) - 1), np.diff(segments))[positions]
        coordinates.append(coordinate)
    return coordinates[::-1]
