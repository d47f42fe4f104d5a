"""For each stage, the standard nodes that do its work on padded ids and values.

They hold in every operator set from 13 on. Sums are products, since ScatterND's sum races on
several threads.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor.onnx import _stages
from ctensor.onnx._functions import FUNCTIONS, STANDARD
from ctensor.onnx._graph import Array
from ctensor.onnx._rewriter import Blocked, Rewriter
from ctensor.onnx._stages import Densifier

OLDEST_OPSET = 13
_INT64, _BOOL = np.dtype(np.int64), np.dtype(bool)
_ONE = np.ones(1, _INT64)
# A NaN goes through these, so they leave a spoiled row as it is.
_KEEP_NAN = ("Abs", "Add", "CastLike", "Div", "Exp", "Log", "Mul", "Neg", "Sqrt", "Sub")


@dataclass(frozen=True)
class Padded:
    """A sparse matrix as the names of two arrays of one shape, with a row for each row."""

    slots: str  # each value's column plus one, or 0 for padding, whose value means nothing
    values: str
    width: int
    dtype: np.dtype[Any]
    # A column of zeros, and of NaN for each row whose absent entries have become NaN.
    spoiled: str | None = None
    distinct: bool = False  # whether no row has a column twice


def enter(r: Rewriter, ids: str, values: str, width: int, dtype: np.dtype[Any]) -> Padded:
    """The matrix that is fed. Gather alone would count a negative id from the end."""
    allowed = r.add_node("Clip", ids, np.array(-1), np.array(width - 1))
    excess = r.add_node("Sub", ids, allowed)
    one = _require_zero(r, excess, 1, f"{ids} must be from -1 to {width - 1}")
    alike = r.add_node("Reshape", values, r.add_node("Shape", ids))  # or it might be broadcast
    r.makers[alike].name = f"{values} must have the shape of {ids}"
    return Padded(r.add_node("Add", ids, one), alike, width, dtype)


def _require_zero(r: Rewriter, faults: str, result: int, message: str) -> str:
    """The number `result`. Any item of `faults` but 0 fails the run, at a node called `message`."""
    count = r.add_node("ReduceSum", r.cast(r.cast(faults, _BOOL), _INT64), keepdims=0)
    name = r.add_node("Gather", np.array([result]), count)
    r.makers[name].name = f"{message} ({name})"
    return name


def _unspoiled(r: Rewriter, matrix: Padded) -> Padded:
    """For a step that cannot follow NaN in absent entries: such a row fails the run."""
    if matrix.spoiled is None:
        return matrix
    is_nan = r.add_node("IsNaN", matrix.spoiled)
    zero = _require_zero(r, is_nan, 0, "a row was divided by zero or NaN")
    return replace(matrix, slots=r.add_node("Add", matrix.slots, zero), spoiled=None)


def _values(r: Rewriter, matrix: Padded, dtype: np.dtype[Any]) -> str:
    return matrix.values if matrix.dtype == dtype else r.cast(matrix.values, dtype)


def _masked(r: Rewriter, matrix: Padded, dtype: np.dtype[Any], blank: str | None = None) -> str:
    """The values as `dtype`, with zero or `blank` for padding."""
    stored, values = r.cast(matrix.slots, _BOOL), _values(r, matrix, dtype)
    return r.add_node("Where", stored, values, blank or np.zeros((), dtype))


def _by_slot(items: Array) -> Array:
    """A table with an item for each column, and a spare one before them for padding."""
    return np.concatenate([np.zeros((1, *items.shape[1:]), items.dtype), items])


def _side(r: Rewriter, name: str, axis: int) -> str:
    return r.add_node("Gather", r.add_node("Shape", name), np.array([axis]))


def _unchanged(r: Rewriter, matrix: Padded) -> Padded:
    return matrix


def _sorted(r: Rewriter, slots: str) -> tuple[str, str]:
    """Each row in ascending order, and where its items were. A row must have an item."""
    spare = r.add_node("Pad", slots, np.array([0, 0, 1, 0]))  # no rows crash older runtimes' TopK
    outputs = [r.fresh_name(), r.fresh_name()]
    r.add_node("TopK", spare, _side(r, spare, 1), outputs=outputs, largest=0)
    ordered, order = (r.add_node("Slice", name, 0 * _ONE, -_ONE) for name in outputs)
    return ordered, order


def _distinct(r: Rewriter, matrix: Padded) -> Padded:
    """Repeated ids add up in a product. Before any other step, they fail the run."""
    if matrix.distinct:
        return matrix
    slots = r.add_node("Pad", matrix.slots, np.array([0, 1, 0, 0]))
    ordered, _ = _sorted(r, slots)
    earlier = r.add_node("Slice", ordered, 0 * _ONE, -_ONE, _ONE)
    later = r.add_node("Slice", ordered, _ONE, _side(r, slots, 1), _ONE)
    repeats = r.add_node("And", r.add_node("Equal", earlier, later), r.cast(later, _BOOL))
    zero = _require_zero(r, repeats, 0, "an id must not be repeated within a row")
    return replace(matrix, slots=r.add_node("Add", matrix.slots, zero), distinct=True)


def _remap(r: Rewriter, table: Array, width: int, matrix: Padded) -> Padded:
    slots = np.zeros(matrix.width + 1, np.int32)
    slots[1 : len(table) + 1] = table + 1
    return replace(
        matrix, slots=r.cast(r.add_node("Gather", slots, matrix.slots), _INT64), width=width
    )


def _take_columns(r: Rewriter, columns: Array, matrix: Padded) -> Padded:
    """A column that is taken several times needs a copy of the entries for each."""
    copies, places = [], np.arange(len(columns))
    while len(places):
        table = np.full(matrix.width, -1, np.int32)
        table[columns[places]] = places
        copies.append(_remap(r, table, len(columns), matrix))
        places = np.setdiff1d(places, table)
    slots = r.add_node("Concat", *(copy.slots for copy in copies), axis=1)
    values = r.add_node("Concat", *[matrix.values] * len(copies), axis=1)
    return replace(copies[0], slots=slots, values=values)


def _from_dense(r: Rewriter, dense: str) -> Padded:
    known = r.shapes[dense]
    width = (known.shape or [None])[-1]
    assert width is not None
    assert known.dtype is not None
    slots = r.add_node("Expand", np.arange(1, width + 1), r.add_node("Shape", dense))
    return Padded(slots, dense, width, known.dtype, distinct=True)


def _side_by_side(r: Rewriter, *parts: Padded) -> Padded:
    dtype, slots, width = np.result_type(*(part.dtype for part in parts)), [], 0
    for part in (_unspoiled(r, part) for part in parts):
        moved = r.add_node("Add", part.slots, np.array(width))
        slots.append(r.add_node("Where", r.cast(part.slots, _BOOL), moved, np.array(0)))
        width += part.width
    values = r.add_node("Concat", *(_values(r, part, dtype) for part in parts), axis=1)
    distinct = all(part.distinct for part in parts)
    return Padded(r.add_node("Concat", *slots, axis=1), values, width, dtype, distinct=distinct)


def _shape_of(r: Rewriter, sides: slice, matrix: Padded) -> str:
    shape = r.add_node("Concat", _side(r, matrix.slots, 0), np.array([matrix.width]), axis=0)
    return r.add_node("Gather", shape, np.arange(2)[sides])


def _map_values(r: Rewriter, kind: str, rows: list[Array | None], *matrices: Padded) -> Padded:
    first, varying = matrices[0], iter(matrices)
    if len({matrix.slots for matrix in matrices}) > 1:
        raise Blocked("combines matrices whose entries are in different orders")
    operands = [next(varying) if row is None else row for row in rows]
    with np.errstate(all="ignore"):
        dtype = FUNCTIONS[kind](*(np.ones(1, operand.dtype) for operand in operands)).dtype
    common = np.result_type(*(operand.dtype for operand in operands))

    def name_of(operand: Padded | Array, dtype: np.dtype[Any]) -> str:
        if isinstance(operand, Padded):
            return _values(r, operand, dtype)
        if len(operand) == 1:
            return r.add_constant(operand.astype(dtype))
        return r.add_node("Gather", _by_slot(operand.astype(dtype)), first.slots)

    if kind == "CastLike":
        values = _values(r, first, dtype)
    else:
        types = [_BOOL, common, common] if kind == "Where" else [common] * len(operands)
        values = r.cast(_operator(r, kind, rows, *map(name_of, operands, types)), dtype)
    first = first if kind in _KEEP_NAN and dtype.kind == "f" else _unspoiled(r, first)
    return replace(first, values=values, dtype=dtype)


def _operator(r: Rewriter, kind: str, rows: list[Any], values: str, *others: str) -> str:
    if kind in STANDARD:
        return r.add_node(kind, values, *others)
    if kind == "Binarizer":
        return r.add_node("Greater", values, *others)
    if kind == "Clip":
        return r.add_node("Min", r.add_node("Max", values, others[0]), others[1])
    if kind == "LeakyRelu":
        return r.add_node(kind, values, alpha=float(rows[1][0]))
    test = ("IsNaN", values) if np.isnan(rows[1][0]) else ("Equal", values, others[0])
    return r.add_node("Where", r.add_node(*test), others[1], values)  # an Imputer


def _scale_rows(r: Rewriter, kind: str, matrix: Padded, factors: str) -> Padded:
    zeros = r.cast(matrix.spoiled, matrix.dtype) if matrix.spoiled else np.zeros(1, matrix.dtype)
    values, spoiled = (r.add_node(kind, item, factors) for item in (matrix.values, zeros))
    return replace(matrix, values=values, spoiled=spoiled)


def _normalize(r: Rewriter, norm: str, matrix: Padded) -> Padded:
    """The entries are sorted, to be summed in the dense order. An extra one stands for zeros."""
    matrix = _unspoiled(r, matrix)
    slots, values = (
        r.add_node("Pad", name, np.array([0, 1, 0, 0])) for name in (matrix.slots, matrix.values)
    )
    slots, order = _sorted(r, slots)
    matrix = replace(
        matrix, slots=slots, values=r.add_node("GatherElements", values, order, axis=1)
    )
    if norm == "MAX":  # a row that stores every column has no zero to count
        counts = r.add_node("ReduceSum", r.add_node("Sign", slots), _ONE)
        is_full = r.add_node("Equal", counts, np.array(matrix.width))
        lowest, zero = np.array([[-np.inf], [0]], np.float32)
        blank = r.add_node("Where", is_full, lowest, zero)
        values = r.add_node("Normalizer", _masked(r, matrix, matrix.dtype, blank), norm=norm)
        return replace(matrix, values=values)
    values = r.add_node("Normalizer", _masked(r, matrix, matrix.dtype), norm=norm)
    return replace(
        matrix, values=values, spoiled=r.add_node("Gather", values, np.array([0]), axis=1)
    )


def _project(
    r: Rewriter,
    table: Array | None,
    weights: Array,
    bias: Array | None,
    dtype: np.dtype[Any],
    matrix: Padded,
) -> str:
    if table is None:
        rows = r.add_node("Gather", _by_slot(weights), matrix.slots)
    else:
        rows = r.add_node("Gather", weights, r.add_node("Gather", _by_slot(table), matrix.slots))
    values = r.add_node("Unsqueeze", _masked(r, matrix, weights.dtype), _ONE)
    product = r.add_node("Squeeze", r.add_node("MatMul", values, rows), _ONE)
    if bias is not None:
        product = r.add_node("Add", product, bias)
    if matrix.spoiled:
        product = r.add_node("Add", product, r.cast(matrix.spoiled, weights.dtype))
    return r.cast(product, dtype)


def _project_in_order(r: Rewriter, weights: Array, bias: Array | None, matrix: Padded) -> str:
    return _project(r, None, weights, bias, weights.dtype, matrix)


def _add_product(r: Rewriter, weights: Array, dtype: np.dtype[Any], dense: str, addend: str) -> str:
    product = r.add_node("MatMul", r.cast(dense, weights.dtype), weights)
    return r.cast(r.add_node("Add", product, addend), dtype)


def densify_for_trees(r: Rewriter, densifier: Densifier, matrix: Padded) -> str:
    """Padding lands in a spare last column. Trees never read it, so they need no copy without."""
    blank = r.add_constant(np.resize(densifier.background, matrix.width + 1))
    if matrix.spoiled:
        blank = r.add_node("Add", blank, r.cast(matrix.spoiled, matrix.dtype))
    shape = r.add_node("Concat", _side(r, matrix.slots, 0), _ONE, axis=0)
    blanks, columns = r.add_node("Expand", blank, shape), r.add_node("Sub", matrix.slots, _ONE)
    return r.add_node("ScatterElements", blanks, columns, matrix.values, axis=1)


def _densify(r: Rewriter, densifier: Densifier, matrix: Padded) -> str:
    return r.add_node("Slice", densify_for_trees(r, densifier, matrix), 0 * _ONE, -_ONE, _ONE)


# Each takes the rewriter, the stage's constants and its sources: a Padded, or a dense value's name.
NODES_FOR: dict[Callable[..., Any], Callable[..., Padded | str]] = {
    _ctensor._onnx_normalize: _normalize,
    _ctensor._remap_columns: _remap,
    _stages.add_product: _add_product,
    _stages.canonical: _distinct,
    _stages.finite: _unchanged,
    _stages.from_dense: _from_dense,
    _stages.map_values: _map_values,
    _stages.project: _project,
    _stages.project_in_order: _project_in_order,
    _stages.scale_rows: _scale_rows,
    _stages.shape_of: _shape_of,
    _stages.side_by_side: _side_by_side,
    _stages.take_columns: _take_columns,
    Densifier.densify: _densify,
}
