"""The density picture of a sparse tensor: its grid, its shades and its PNG."""

from __future__ import annotations

import math
import struct
import zlib
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from ctensor._ctensor import SparseTensor

# One colour, shaded by opacity, that stands out from white and from near black alike.
INK = (48, 132, 250)
FAINTEST = 0.35

_SHADES = 15  # with the blank, four bits a cell
_LEAST_RANGE = 8


class Picture(NamedTuple):
    """A tensor's last two axes, cut into cells."""

    steps: tuple[int, int]  # the elements that a cell covers along each axis
    counts: NDArray[np.int64]
    density: NDArray[np.float64]  # the share of each cell that is not zero
    faintest: float  # the densities that get the least and the most ink
    darkest: float


def sides_of(tensor: SparseTensor) -> tuple[int, int]:
    """The rows and columns of the picture, in elements."""
    rows, cols = (1, *tensor.shape)[-2:]
    return rows, cols


def _step(side: int, most: int) -> int:
    """The elements in each of about `most` cells, such that the last is no noisy sliver."""
    steps = (max(1, -(-side // cells)) for cells in range(most, 0, -1))
    return next(step for step in steps if not 0 < side % step < step / 2)


def _cell_sides(side: int, step: int) -> NDArray[np.float64]:
    whole, rest = divmod(side, step)
    return np.array([step] * whole + [rest] * (rest > 0), dtype=np.float64)


def _shade_range(lowest: float, highest: float) -> tuple[float, float]:
    """Widen a narrow range, or chance alone would look like structure."""
    slack = math.sqrt(max(1, _LEAST_RANGE * lowest / highest))
    darkest = min(highest * slack, max(highest, 1))
    return min(lowest, darkest / _LEAST_RANGE), darkest


def make_picture(tensor: SparseTensor, most_rows: int, most_cols: int) -> Picture:
    """Bin `tensor` into no more than the given number of cells along each axis."""
    rows, cols = sides_of(tensor)
    steps = _step(rows, most_rows), _step(cols, most_cols)
    counts = tensor._bin(*steps)
    layers = float(min(math.prod(tensor.shape[:-2]), 2**512))
    areas = np.outer(_cell_sides(rows, steps[0]), _cell_sides(cols, steps[1])) * layers
    if not counts.any():
        return Picture(steps, counts, np.zeros(counts.shape), 1 / _LEAST_RANGE, 1)
    density = counts / areas
    return Picture(steps, counts, density, *_shade_range(density[counts > 0].min(), density.max()))


def _chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def to_png(picture: Picture) -> bytes:
    """One pixel for each cell: clear where it is empty, else shaded by the log of its density."""
    height, width = picture.counts.shape
    bounds = np.geomspace(picture.faintest, picture.darkest, 2 * _SHADES - 1)[1::2]
    shades = np.zeros((height, width + width % 2), np.uint8)
    shades[:, :width] = bounds.searchsorted(picture.density) + (picture.counts > 0)
    # Two pixels share a byte, and a zero before each row says that it is not filtered.
    scanlines = np.pad(shades[:, ::2] << 4 | shades[:, 1::2], ((0, 0), (1, 0)))
    opacity = [0, *np.linspace(255 * FAINTEST, 255, _SHADES).astype(int)]
    return b"".join(
        [
            b"\x89PNG\r\n\x1a\n",
            _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 4, 3, 0, 0, 0)),
            _chunk(b"PLTE", bytes(INK) * len(opacity)),
            _chunk(b"tRNS", bytes(opacity)),
            _chunk(b"IDAT", zlib.compress(scanlines.tobytes())),
            _chunk(b"IEND", b""),
        ]
    )
