"""The dtype and shape of each value, and whether the model treats each row by itself.

The number of rows is set to a large prime, ROWS, and shapes are inferred node by node. The axis of
that length is then a value's row axis. A node keeps rows apart if it is of a known kind, its
results have one such axis, and it does not work along that axis.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

import onnx
from ctensor.onnx._graph import ML, Array, Graph, attribute, class_labels, operator, reads, title
from ctensor.onnx._signature import declared_dtype, declared_shape
from onnx import NodeProto, helper, numpy_helper

ROWS = 1_000_000_007
Shape = tuple[int | None, ...]

# Constants up to this size may be shapes or axes, whose values inference needs.
_SMALL = 64
_FLOAT = np.dtype(np.float32)


@dataclass(frozen=True)
class Type:
    """What is known of a value."""

    dtype: np.dtype[Any] | None = None
    shape: Shape | None = None

    @property
    def row_axis(self) -> int | None:
        """The one axis that has an element for each row."""
        shape = self.shape or ()
        return shape.index(ROWS) if shape.count(ROWS) == 1 else None


_UNKNOWN = Type()


def _type_of(value: onnx.ValueInfoProto) -> Type:
    return Type(declared_dtype(value), declared_shape(value))


def _ml_types(node: NodeProto, first: Type, second: Type) -> list[Type]:
    """The results of ai.onnx.ml's operators, which onnx infers in part or not as they are run."""
    kind, shape = node.op_type, first.shape
    if shape is None:
        return []
    if kind == "ArrayFeatureExtractor":
        count = _size(second.shape)
        return [Type(first.dtype, (*(shape[:-1] or (1,)), count))]
    if kind in ("Scaler", "Normalizer"):
        return [Type(_FLOAT, shape)]
    if kind in ("Binarizer", "Imputer"):
        return [first]
    if kind in ("LabelEncoder", "CategoryMapper"):
        return [Type(_mapped_dtype(node, first), shape)]
    if kind == "OneHotEncoder":
        categories = attribute(node, "cats_strings") or attribute(node, "cats_int64s", ())
        return [Type(_FLOAT, (*shape, len(categories)))]
    if len(shape) != 2:
        return []
    if kind == "ZipMap":
        return [Type(None, shape[:1])]
    if kind.endswith("Classifier"):
        labels = class_labels(node)
        count = len(labels)
        if kind == "SVMClassifier" and count > 2 and attribute(node, "prob_a") is None:
            count = (
                math.comb(count, 2) if attribute(node, "vectors_per_class") is not None else count
            )
        return [Type(labels.dtype, shape[:1]), Type(_FLOAT, (shape[0], count))]
    if kind.endswith("Regressor") or kind == "TreeEnsemble":
        count = attribute(node, "n_targets") or attribute(node, "targets", 1)
        return [Type(first.dtype if kind == "TreeEnsemble" else _FLOAT, (shape[0], count))]
    return []


def _mapped_dtype(node: NodeProto, keys: Type) -> np.dtype[Any] | None:
    if node.op_type == "CategoryMapper":
        return (
            None if keys.dtype is None else np.dtype(np.int64 if keys.dtype == object else object)
        )
    for found in node.attribute:
        if found.name.startswith("values_"):
            values = attribute(node, found.name)
            return values.dtype if isinstance(values, np.ndarray) else np.dtype(object)
    return None


def _with_tokens(texts: Type) -> Type:
    return Type(texts.dtype, None if texts.shape is None else (*texts.shape, None))


def _as_it_was(known: Type) -> Type:
    return known


# What onnx does not infer. StringNormalizer drops stop words, which _ROW_RULES looks for.
_OTHER_TYPES: dict[str, Callable[[Type], Type]] = {
    "com.microsoft.Tokenizer": _with_tokens,
    "StringNormalizer": _as_it_was,
    **{f"com.microsoft.{kind}Gelu": _as_it_was for kind in ("", "Fast", "Quick")},
}


def _size(shape: Shape | None) -> int | None:
    return None if shape is None or None in shape else math.prod(side or 0 for side in shape)


class Shapes:
    """The types of a graph's values when the `batched` inputs have `rows` rows."""

    def __init__(self, graph: Graph, batched: Collection[str], rows: int = ROWS) -> None:
        self.rows = rows
        self._graph = graph
        self._types = {name: Type(a.dtype, a.shape) for name, a in graph.arrays.items()}
        for name, tensor in graph.tensors.items():
            dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
            self._types[name] = Type(dtype, tuple(tensor.dims))
        for name, value in graph.inputs.items():
            declared = _type_of(value)
            if name in batched:
                declared = Type(declared.dtype, (rows, *(declared.shape or (None, None))[1:]))
            self._types[name] = declared
        self._inferred: dict[object, list[Type]] = {}
        self._small: dict[str, Array | None] = {}
        self._sizes: dict[str, Array] = {}  # values that are computed from shapes alone
        self._varying = set(batched)  # values that hold something of the rows
        self.obstacle: str | None = None  # the first node that may mix rows
        for node in graph.nodes:
            self._visit(node)
        if self.obstacle is None and not self._sizes.keys().isdisjoint(graph.outputs):
            self.obstacle = "an output that is a shape"
        for known in map(self.__getitem__, graph.outputs):
            if self.obstacle is None and known.dtype == object and None in (known.shape or ()):
                self.obstacle = "an output that is as wide as the longest text"

    def __getitem__(self, name: str) -> Type:
        return self._types.get(name, _UNKNOWN)

    def row_axis(self, name: str) -> int | None:
        """Where the rows of `name` lie; None if it is the same for any rows."""
        return self[name].row_axis if name in self._varying else None

    def small_value(self, name: str) -> Array | None:
        """The value of a small constant, or of something computed from shapes."""
        if name in self._sizes or name in self._varying:
            return self._sizes.get(name)
        if name not in self._small:
            size = _size(self[name].shape)
            is_small = size is not None and size <= _SMALL
            self._small[name] = self._graph.constant(name) if is_small else None
        return self._small[name]

    def integers(self, node: NodeProto, name: str, position: int) -> Array | None:
        """An argument that older operator sets hold in an attribute and newer ones in an input."""
        if position < len(node.input) and node.input[position]:
            return self.small_value(node.input[position])
        found: Array | None = attribute(node, name)
        return found

    def _visit(self, node: NodeProto) -> None:
        if node.domain == ML:
            types = _ml_types(node, self[node.input[0]], self[node.input[-1]])
        elif operator(node) in _OTHER_TYPES:
            types = [_OTHER_TYPES[operator(node)](self[node.input[0]])]
        else:
            types = self._infer(node)
        self._types.update(zip(node.output, types, strict=False))
        if (size := self._compute_size(node)) is not None:
            self._sizes[node.output[0]] = size
            self._types[node.output[0]] = Type(size.dtype, size.shape)
        elif any(name in self._varying or name in self._sizes for name in reads(node)):
            if self.obstacle is None and not self._keeps_rows_apart(node):
                self.obstacle = f"{title(node)}, which may mix rows"
            self._varying.update(node.output)

    def _infer(self, node: NodeProto) -> list[Type]:
        """A deep graph repeats a few kinds of node, and each question to onnx takes 50 us."""
        values = map(self.small_value, node.input)
        question = (
            operator(node),
            tuple(map(bool, [*node.input, *node.output])),
            tuple(found.SerializeToString() for found in node.attribute),
            tuple(map(self.__getitem__, node.input)),
            tuple(None if value is None else value.tobytes() for value in values),
        )
        if question not in self._inferred:
            self._inferred[question] = self._ask_onnx(node)
        return self._inferred[question]

    def _ask_onnx(self, node: NodeProto) -> list[Type]:
        types, data = {}, {}
        for name in filter(None, node.input):
            known = self[name]
            if known.dtype is None:
                return []
            number = helper.np_dtype_to_tensor_dtype(known.dtype)
            types[name] = helper.make_tensor_type_proto(number, known.shape)
            if (value := self.small_value(name)) is not None:
                data[name] = numpy_helper.from_array(value, name)
        try:
            schema = onnx.defs.get_schema(node.op_type, self._graph.opsets[""], node.domain)
            found = onnx.shape_inference.infer_node_outputs(schema, node, types, data)
        except _INFERENCE_ERRORS:
            return []
        return [_type_of(onnx.ValueInfoProto(type=found.get(name))) for name in node.output]

    def _compute_size(self, node: NodeProto) -> Array | None:
        """Follow the arithmetic with which exporters build the target of a Reshape."""
        kind = operator(node)
        if kind == "Shape":
            shape = self[node.input[0]].shape
            if shape is None or None in shape:
                return None
            return np.array(shape, np.int64)[attribute(node, "start") : attribute(node, "end")]
        if self._sizes.keys().isdisjoint(node.input):
            return None
        values: list[Any] = [self.small_value(name) for name in node.input]
        if any(value is None for value in values):
            return None
        if kind == "Gather" and node.input[1] not in self._sizes:
            return np.asarray(values[0][values[1]])
        if kind == "Concat":
            return np.concatenate(values)
        if (
            kind == "Slice"
            and len(values) in (3, 4)
            and self._sizes.keys().isdisjoint(node.input[1:])
        ):
            return np.asarray(values[0][values[1][0] : values[2][0]])
        if kind in ("Unsqueeze", "Squeeze") and self[node.output[0]].shape is not None:
            return np.reshape(values[0], self[node.output[0]].shape)  # type: ignore[arg-type]
        return None

    def _keeps_rows_apart(self, node: NodeProto) -> bool:
        kind = operator(node)
        rule = _ROW_RULES.get(kind)
        if rule is None or any(self[name].row_axis is None for name in node.output if name):
            return False
        for position, name in enumerate(node.input):
            if name in self._sizes:
                if _SHAPE_ARGUMENT.get(kind) != position:
                    return False
            elif name and name not in self._varying and _size(self[name].shape) is None:
                return False  # it may turn out to have a side as long as the batch
        return rule(self, node)


_INFERENCE_ERRORS = (
    onnx.shape_inference.InferenceError,
    onnx.checker.ValidationError,
    onnx.defs.SchemaError,
)
_SHAPE_ARGUMENT = {"Reshape": 1, "Expand": 1, "ConstantOfShape": 0}


def _shape_says_all(shapes: Shapes, node: NodeProto) -> bool:
    """Any way in which these operators mix rows would also lose or lengthen the row axis."""
    return True


def _only_first_varies(shapes: Shapes, node: NodeProto) -> bool:
    return all(shapes.row_axis(name) is None for name in node.input[1:])


def _rows_come_first(shapes: Shapes, node: NodeProto) -> bool:
    training = attribute(node, "training_mode") or (node.op_type == "Dropout" and node.input[2:])
    return shapes.row_axis(node.input[0]) == 0 and _only_first_varies(shapes, node) and not training


def _works_after_the_rows(shapes: Shapes, node: NodeProto) -> bool:
    """Before operator set 13, Softmax works on all axes from `axis` on, and that defaults to 1."""
    rank, row_axis = len(shapes[node.input[0]].shape or ()), shapes.row_axis(node.input[0])
    axis = attribute(node, "axis", min(1, rank - 1))
    return row_axis is not None and axis % rank > row_axis and _only_first_varies(shapes, node)


def _one_operand_varies(shapes: Shapes, node: NodeProto) -> bool:
    return sum(shapes.row_axis(name) is not None for name in node.input[:2]) == 1


def _reshape(shapes: Shapes, node: NodeProto) -> bool:
    """Each element stays in its row if as many lie before the row axis as did."""
    before = {
        _size((known.shape or ())[: known.row_axis])
        for known in (shapes[node.input[0]], shapes[node.output[0]])
    }
    return len(before) == 1 and None not in before


def _names_its_axes(shapes: Shapes, node: NodeProto) -> bool:
    """Without axes, Squeeze would also drop the row axis of a chunk that has one row."""
    axes = shapes.integers(node, "axes", 1)
    return axes is not None and axes.size > 0


def _keeps_every_text(shapes: Shapes, node: NodeProto) -> bool:
    return not attribute(node, "stopwords")


def _slice(shapes: Shapes, node: NodeProto) -> bool:
    steps = shapes.integers(node, "steps", 4)
    return _only_first_varies(shapes, node) and (steps is None or bool((steps > 0).all()))


_ROW_RULES: dict[str, Callable[[Shapes, NodeProto], bool]] = {
    kind: rule
    for rule, kinds in [
        (
            _shape_says_all,
            """Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Binarizer Cast CastLike
            CategoryMapper Ceil Celu Clip Concat ConstantOfShape Cos Cosh Div Elu Equal Erf Exp
            Expand Floor Gelu Greater GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN
            LabelEncoder LeakyRelu Less LessOrEqual Log Max Mean Min Mish Mod Mul Neg Not
            OneHotEncoder Or PRelu Pow Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
            ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Round Selu
            Shrink Sigmoid Sign Sin Sinh Softplus Softsign Split Sqrt Sub Sum Tan Tanh
            ThresholdedRelu TopK Transpose Unsqueeze Where Xor
            com.microsoft.FastGelu com.microsoft.Gelu com.microsoft.QuickGelu
            com.microsoft.Tokenizer""",
        ),
        (_only_first_varies, "DequantizeLinear OneHot QuantizeLinear"),
        (
            _rows_come_first,
            """AveragePool BatchNormalization Conv Dropout GlobalAveragePool GlobalMaxPool Imputer
            LinearClassifier LinearRegressor SVMClassifier SVMRegressor Scaler TfIdfVectorizer
            TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor ZipMap""",
        ),
        (
            _works_after_the_rows,
            "Hardmax LayerNormalization LogSoftmax LpNormalization Normalizer Softmax",
        ),
        (_one_operand_varies, "ArrayFeatureExtractor Gather Gemm MatMul MatMulInteger"),
        (_reshape, "Flatten Reshape"),
        (_slice, "Slice"),
        (_names_its_axes, "Squeeze"),
        (_keeps_every_text, "StringNormalizer"),
    ]
    for kind in kinds.split()
}
