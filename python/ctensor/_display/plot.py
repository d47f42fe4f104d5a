"""SparseTensor.spy."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ctensor._display.picture import FAINTEST, INK, make_picture, sides_of
from ctensor._extras import require

if TYPE_CHECKING:
    from ctensor._ctensor import SparseTensor

_MOST_STRETCH = 3  # a longer matrix fills the axes instead of keeping its proportions
_CELL_PIXELS = 2  # or resampling would drop lone entries


def spy(tensor: SparseTensor, ax: Any = None) -> Any:
    """Draw the density of `tensor` on `ax`, in the tensor's own coordinates."""
    colors = require("matplotlib.colors", "plot")
    if ax is None:
        ax = require("matplotlib.pyplot", "plot").gca()
    elif not isinstance(ax, require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"ax must be matplotlib Axes or None, not {type(ax).__name__}")

    rows, cols = (max(side, 1) for side in sides_of(tensor))
    to_scale = max(rows, cols) <= _MOST_STRETCH * min(rows, cols)
    height, width = ax.bbox.height, ax.bbox.width
    if to_scale:
        zoom = min(height / rows, width / cols)
        height, width = rows * zoom, cols * zoom
    picture = make_picture(tensor, *(max(1, int(side / _CELL_PIXELS)) for side in (height, width)))
    density = picture.density if picture.density.size else np.zeros((1, 1))

    ink = np.divide(INK, 255)
    bottom, right = (n * step - 0.5 for n, step in zip(density.shape, picture.steps, strict=True))
    image = ax.imshow(
        np.ma.masked_equal(density, 0),
        cmap=colors.LinearSegmentedColormap.from_list("ctensor", [(*ink, FAINTEST), (*ink, 1)]),
        norm=colors.LogNorm(picture.faintest, picture.darkest),
        extent=(-0.5, right, bottom, -0.5),
        origin="upper",
        aspect="equal" if to_scale else "auto",
        interpolation="nearest",
    )
    ax.set(xlim=(-0.5, cols - 0.5), ylim=(rows - 0.5, -0.5))
    ax.xaxis.tick_top()
    ax.locator_params(nbins=4, integer=True, min_n_ticks=1)
    ax.ticklabel_format(scilimits=(0, 9), useOffset=False)
    return image
