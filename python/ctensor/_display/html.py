"""The HTML repr: no script, no style sheet, and the page's own text and background colours."""

from __future__ import annotations

import math
from base64 import b64encode
from html import escape
from typing import TYPE_CHECKING, Any

from ctensor._ctensor import SparseTensor
from ctensor._display.picture import Picture, make_picture, sides_of, to_png
from ctensor._display.text import (
    dtype_text,
    first_entries,
    format_text,
    layout_text,
    shorten,
    value_text,
)

if TYPE_CHECKING:
    from collections.abc import Iterable

    from numpy.typing import NDArray

    from ctensor._ctensor import Tensor

# In CSS pixels. The largest picture has 28,800 cells of four bits: 20 KB of base64 at the worst.
_MOST_HEIGHT, _MOST_WIDTH, _LEAST_SIDE = 240, 480, 96
_SMALLEST_CELL, _LARGEST_CELL = 2, 20

_ROWS_SHOWN, _COLUMNS_SHOWN = 10, 8

_RULE = "1px solid rgba(128,128,128,.45)"
_QUIET = "opacity:.7"
_NUMBERS = "font-family:monospace;white-space:pre"


def _div(style: str, *content: str) -> str:
    return f'<div style="{style}">{"".join(content)}</div>'


def _note(text: str) -> str:
    return _div(f"{_QUIET};font-size:11px;margin-top:3px", escape(text))


def _table(rows: Iterable[list[str]], style: str, *, header: bool = False) -> str:
    """Plain text in cells. The first column, and the first row if it is a `header`, are labels."""

    def cell(text: str, is_label: bool) -> str:
        look = f"padding:1px 14px 1px 0;border:0;{style}{f';{_QUIET}' if is_label else ''}"
        return f'<td style="{look}">{escape(text)}</td>'

    body = "".join(
        '<tr style="background:none;border:0">'
        + "".join(cell(text, j == 0 or (header and i == 0)) for j, text in enumerate(row))
        + "</tr>"
        for i, row in enumerate(rows)
    )
    look = "margin:0;width:auto;border:0;border-collapse:collapse;color:inherit;font-size:12px"
    return f'<table style="{look}">{body}</table>'


def _card(tensor: SparseTensor | Tensor, facts: dict[str, str], *panels: str) -> str:
    name = "" if tensor.name is None else f" <bdi>{escape(shorten(tensor.name))}</bdi>"
    facts = {"shape": str(tensor.shape), "dtype": dtype_text(tensor.dtype), **facts}
    return _div(
        "font:13px/1.45 system-ui,sans-serif;margin:4px 0",
        _div("margin-bottom:4px", f"<b>{type(tensor).__name__}</b>{name}"),
        _div(
            "display:flex;flex-wrap:wrap;align-items:flex-start;gap:8px 20px",
            _table(map(list, facts.items()), "text-align:left"),
            *(_div("max-width:100%;overflow-x:auto", panel) for panel in panels if panel),
        ),
    )


def _bytes_text(count: int) -> str:
    units = ("B", "kB", "MB", "GB", "TB", "PB", "EB")
    for power, unit in enumerate(units):
        if 2 * count < 1999 * 1000**power:
            return f"{count / 1000**power:.3g} {unit}"
    return f"over 10^{len(str(count)) - 1} B"


def _picture_box(rows: int, cols: int) -> tuple[int, int]:
    """The height and width to fill: to scale, except that neither side gets too thin to read."""
    zoom = min(_MOST_HEIGHT / rows, _MOST_WIDTH / cols)
    return max(_LEAST_SIDE, round(rows * zoom)), max(_LEAST_SIDE, round(cols * zoom))


def _caption(picture: Picture, rank: int) -> str:
    if picture.steps == (1, 1) and rank <= 2:
        return "one cell for each element"
    cell = "{:,} \N{MULTIPLICATION SIGN} {:,}".format(*picture.steps)
    axes = "last two axes; " if rank > 2 else ""
    return f"{axes}up to {picture.counts.max():,} in a cell of {cell}"


def _picture_panel(tensor: SparseTensor) -> str:
    if 0 in tensor.shape:
        return ""
    box = _picture_box(*sides_of(tensor))
    try:
        picture = make_picture(tensor, *(side // _SMALLEST_CELL for side in box))
    except ValueError as error:  # borrowed indices that have gone bad: show the rest
        return _note(str(error))
    # Whole pixels for each cell keep them all the same size.
    height, width = (
        cells * min(_LARGEST_CELL, side // cells)
        for side, cells in zip(box, picture.counts.shape, strict=True)
    )
    look = f"display:block;margin:0;height:{height}px;max-width:none;border:{_RULE}"
    return (
        f'<img alt="where the entries are" width="{width}" height="{height}"'
        f' style="{look};box-sizing:content-box;image-rendering:pixelated"'
        f' src="data:image/png;base64,{b64encode(to_png(picture)).decode()}">'
    ) + _note(_caption(picture, tensor.ndim))


def _entries_panel(tensor: SparseTensor) -> str:
    entries = first_entries(tensor)
    if not entries:
        return ""
    more = tensor.nnz - len(entries)
    table = _table(map(list, entries), f"text-align:left;{_NUMBERS}")
    return table + (_note(f"and {more:,} more") if more else "")


def _sparse_html(tensor: SparseTensor) -> str:
    facts = {
        "format": format_text(tensor),
        "stored": f"{tensor.nnz:,}",
        "density": f"{100 * tensor.density:.3g}%",
        "memory": _bytes_text(tensor.nbytes),
        "if dense": _bytes_text(math.prod(tensor.shape) * tensor.dtype.itemsize),
    }
    return _card(tensor, facts, _picture_panel(tensor), _entries_panel(tensor))


def _ends(length: int, most: int) -> list[int | None]:
    """The indices to show along an axis, with None for those that are left out."""
    if length <= most:
        return [*range(length)]
    return [*range(most // 2), None, *range(length - most // 2, length)]


def _values_panel(array: NDArray[Any]) -> str:
    if array.size == 0:
        return ""
    matrix = array[(0,) * (array.ndim - 2)] if array.ndim > 1 else array.reshape(1, -1)
    rows, cols = _ends(matrix.shape[0], _ROWS_SHOWN), _ends(matrix.shape[1], _COLUMNS_SHOWN)
    gap = "\N{HORIZONTAL ELLIPSIS}"

    def label(index: int | None, is_axis: bool) -> str:
        return "" if not is_axis else gap if index is None else str(index)

    cells = [["", *(label(j, array.ndim > 0) for j in cols)]] + [
        [label(i, array.ndim > 1)]
        + [gap if i is None or j is None else value_text(matrix[i, j]) for j in cols]
        for i in rows
    ]
    table = _table(cells, f"text-align:right;{_NUMBERS}", header=True)
    return table + (_note(f"showing [{'0, ' * (array.ndim - 2)}:, :]") if array.ndim > 2 else "")


def _dense_html(tensor: Tensor) -> str:
    facts = {
        "layout": layout_text(tensor),
        "strides": str(tensor.strides),
        "memory": _bytes_text(tensor.nbytes),
    }
    return _card(tensor, facts, _values_panel(tensor.numpy()))


def to_html(tensor: SparseTensor | Tensor) -> str:
    """A card with the facts about `tensor`, its first values and, if it is sparse, its picture."""
    return _sparse_html(tensor) if isinstance(tensor, SparseTensor) else _dense_html(tensor)
