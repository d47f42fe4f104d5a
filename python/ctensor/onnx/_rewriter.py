"""What the rules for the operators work with: views, and a graph that is being rebuilt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor.onnx import _stages
from ctensor.onnx._graph import ML, Array, Graph, reads, title
from ctensor.onnx._shapes import Shapes, Type
from ctensor.onnx._stages import Densifier, Stage
from onnx import NodeProto, helper

_ONE = np.ones(1)


class Blocked(Exception):
    """A node cannot be served from sparse input. The message ends a sentence about the node."""


class Malformed(ValueError):
    """A node is so damaged that the model is refused, although ONNX Runtime has opened it."""


@dataclass(frozen=True, eq=False)
class View:
    """A matrix of the graph that is never made: stored values over a constant background row.

    The strings name CSR matrices that stages compute on each call. A stage runs only if something
    reads it, so a rule can describe its result in both of the ways below at no cost.
    """

    inputs: frozenset[str]  # the model's inputs that it comes from
    width: int | None
    background: Array  # where nothing is stored: one item, or one for each column
    # Exactly, for steps that are not linear: `stored` is canonical and holds the true values.
    stored: str
    pattern: str  # views with the same pattern have their entries in the same places
    # For products: the matrix is shift + linear * scale. Floats have these two rows in float64.
    linear: str
    scale: Array
    shift: Array
    transpose: "View | None" = None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The element type of the matrix."""
        return self.background.dtype

    def known_width(self) -> int:
        """The width, for a rule that cannot do without it."""
        if self.width is None:
            raise Blocked("needs the number of columns, which the model does not declare")
        return self.width


@dataclass(frozen=True, eq=False)
class Product:
    """The rows of a weight matrix that are not all zero, waiting to be multiplied by `source`."""

    output: str
    source: str
    height: int
    used: Array
    weights: Array
    bias: Array
    dtype: np.dtype[Any]
    direct: int = 0  # how many other columns are multiplied dense


def widened(row: Array) -> Array:
    """Floats as float64, and anything else as it is."""
    return row.astype(np.float64) if row.dtype.kind == "f" else row


def per_column(constant: Array) -> Array:
    """A constant that is broadcast over the rows of a matrix, as one item or one row."""
    if constant.ndim > 2 or (constant.ndim == 2 and len(constant) != 1):
        raise Blocked(f"has an operand of shape {list(constant.shape)}, which is not one row")
    row = constant.ravel()
    return row[:1].copy() if (row == row[:1]).all() else row


def pick(row: Array, columns: Array) -> Array:
    """The items for `columns` of something that has one item, or one for each column."""
    return row if len(row) == 1 else row[columns]


class Rewriter:
    """The graph as it will run: each value comes from a node or a stage, or is a view.

    A rule replaces a node by giving its outputs other makers. What nothing reads any more is left
    behind when the route is put together. A `portable` graph is to be exported, so a rule that has
    the choice keeps to stages that standard operators can express.
    """

    def __init__(self, graph: Graph, shapes: Shapes, *, portable: bool = False) -> None:
        self.graph, self.shapes, self.portable = graph, shapes, portable
        self.views: dict[str, View] = {}
        self.makers = dict(graph.makers)
        self.arrays = dict(graph.arrays)
        self.stages: dict[str, Stage] = {}
        self.stage_types: dict[str, Type] = {}  # of the stages that give dense arrays
        self.products: list[Product] = []
        self.notes: list[tuple[frozenset[str], str]] = []
        self.origin = ""  # the node whose rule is running
        self.least_widths: dict[str, int] = {}  # of the inputs that declare none
        self._names = (name for i in count() if (name := f"ctensor/{i}") not in graph.names)

    def fresh_name(self) -> str:
        """A name that no value has."""
        return next(self._names)

    def note(self, node: NodeProto, text: str) -> None:
        """Record for `explain` how a node that reads views is served."""
        views = [self.views[name] for name in reads(node) if name in self.views]
        self.notes.append((inputs_of(views), f"{title(node)}: {text}"))

    def constant(self, name: str, role: str) -> Array:
        """The value of an operand that must not vary."""
        value = self.graph.constant(name)
        if value is None:
            raise Blocked(f"has {role} that are not constant")
        return value

    def add_constant(self, value: Array) -> str:
        """Add an initializer."""
        name = self.fresh_name()
        self.arrays[name] = value
        return name

    def add_node(
        self, kind: str, *inputs: str | Array, outputs: Sequence[str] = (), **attributes: Any
    ) -> str:
        """Add a node, and return the name of its first output."""
        names = [item if isinstance(item, str) else self.add_constant(item) for item in inputs]
        domain = ML if kind.startswith(("Linear", "Normalizer")) else ""
        node = helper.make_node(kind, names, outputs or [self.fresh_name()], None, None, domain)
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        self.makers.update(dict.fromkeys(node.output, node))
        return str(node.output[0])

    def cast(self, name: str, dtype: np.dtype[Any]) -> str:
        """A dense value as `dtype`. ONNX Runtime drops a Cast that changes nothing."""
        return self.add_node("Cast", name, to=helper.np_dtype_to_tensor_dtype(dtype))

    def replace_node(self, node: NodeProto, first_input: str, **attributes: Any) -> None:
        """Keep a node, with another input and with some attributes changed."""
        new = NodeProto(op_type=node.op_type, domain=node.domain, name=node.name)
        new.input.append(first_input)
        new.output.extend(node.output)
        new.attribute.extend(old for old in node.attribute if old.name not in attributes)
        for name, value in attributes.items():
            plain = value.ravel().tolist() if isinstance(value, np.ndarray) else value
            new.attribute.append(helper.make_attribute(name, plain))
        self.makers.update(dict.fromkeys(new.output, new))

    def add_stage(
        self,
        function: Callable[..., Any],
        *sources: str,
        constants: tuple[Any, ...] = (),
        gives: Type | None = None,
        name: str | None = None,
    ) -> str:
        """Add a stage. One whose result nodes may read says what it `gives`."""
        name = name or self.fresh_name()
        self.makers.pop(name, None)
        self.stages[name] = Stage(function, constants, sources, self.origin)
        if gives:
            self.stage_types[name] = gives
        return name

    def new_view(self, like: View, stored: str, background: Array, **changes: Any) -> View:
        """A view of the true values in `stored`, which has the pattern of `like` unless changed."""
        linear, shift = stored, widened(background)
        if background.any() and background.dtype != bool:
            linear = self.add_stage(_stages.map_values, stored, constants=("Sub", [None, shift]))
        changes = {"linear": linear, "scale": _ONE, "shift": shift, "transpose": None} | changes
        return replace(like, stored=stored, background=background, **changes)

    def view_of(self, matrix: str, background: Array, width: int | None, *inputs: str) -> View:
        """A view of a CSR matrix that may be unsorted and hold duplicates."""
        stored = self.add_stage(_stages.canonical, matrix)
        shift = widened(background)
        view = View(frozenset(inputs), width, background, stored, stored, matrix, _ONE, shift)
        return self.new_view(view, stored, background) if background.any() else view

    def with_width(self, view: View, width: int, *, exact: bool = True) -> View:
        """`view`, known from here on to be that wide; if not `exact`, at least that wide."""
        if view.width is not None:
            if view.width < width or (exact and view.width > width):
                raise Blocked(f"takes {width} columns where there are {view.width}")
            return view
        for name in view.inputs:
            self.least_widths[name] = max(width, self.least_widths.get(name, 0))
        constants = " and ".join(map(repr, sorted(view.inputs))), width, exact
        stored, linear = (
            self.add_stage(_stages.check_width, matrix, constants=constants)
            for matrix in (view.stored, view.linear)
        )
        return replace(view, width=width if exact else None, stored=stored, linear=linear)

    def select(self, view: View, columns: Array) -> View:
        """A view of `columns` of `view`, which are not negative."""
        known = int(columns.max()) + 1
        view = self.with_width(view, known, exact=False)
        table = np.full(known, -1, np.int32)
        table[columns] = np.arange(len(columns))
        repeats = np.count_nonzero(table >= 0) < len(columns)

        def take(matrix: str) -> str:
            if repeats:
                return self.add_stage(_stages.take_columns, matrix, constants=(columns,))
            return self.add_stage(_ctensor._remap_columns, matrix, constants=(table, len(columns)))

        stored = self.add_stage(_stages.canonical, take(view.stored))
        return self.new_view(
            view,
            stored,
            pick(view.background, columns),
            width=len(columns),
            pattern=stored,
            linear=take(view.linear),
            scale=pick(view.scale, columns),
            shift=pick(view.shift, columns),
        )

    def densify(self, view: View, name: str | None = None) -> str:
        """Make the matrix behind `view` after all."""
        gives = Type(view.dtype, (None, view.width))
        constants = (Densifier(view.background),)
        dense = self.add_stage(Densifier.densify, view.stored, constants=constants, gives=gives)
        return self.add_node("Identity", dense, outputs=[name]) if name else dense


def inputs_of(views: Sequence[View]) -> frozenset[str]:
    """The model's inputs that any of `views` comes from."""
    return frozenset().union(*(view.inputs for view in views))


Rule = Callable[[Rewriter, NodeProto], None]
