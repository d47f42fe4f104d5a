"""A model's graph as look-up tables, with its constants worked out."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

import onnx
from onnx import NodeProto, helper, numpy_helper

Array = NDArray[Any]
ML = "ai.onnx.ml"

# The operators that make a wide matrix of mostly zeros from categories or text.
ENCODERS = ("OneHot", "OneHotEncoder", "TfIdfVectorizer", "DictVectorizer")


def operator(node: NodeProto) -> str:
    """The name that rules go by: a custom domain is part of it, so that no rule matches."""
    standard = node.domain in ("", "ai.onnx", ML)
    return node.op_type if standard else f"{node.domain}.{node.op_type}"


def title(node: NodeProto) -> str:
    """How messages speak of a node."""
    named = node.name not in ("", node.op_type)
    return f"{operator(node)} {node.name!r}" if named else operator(node)


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    """An attribute's value, with numeric lists and tensors as arrays and text as str."""
    for found in node.attribute:
        if found.name != name:
            continue
        if found.type == found.FLOATS:
            return np.asarray(found.floats, np.float32)
        if found.type == found.INTS:
            return np.asarray(found.ints, np.int64)
        if found.type == found.TENSOR:
            return numpy_helper.to_array(found.t)
        if found.type == found.STRINGS:
            return [text.decode() for text in found.strings]
        return found.s.decode() if found.type == found.STRING else helper.get_attribute_value(found)
    return default


def class_labels(node: NodeProto) -> Array:
    """The labels of a classifier or a ZipMap."""
    if strings := attribute(node, "classlabels_strings"):
        return np.array(strings, object)
    numbers = attribute(node, "classlabels_ints", attribute(node, "classlabels_int64s", ()))
    return np.asarray(numbers, np.int64)


def bodies(node: NodeProto) -> Iterator[onnx.GraphProto]:
    """A node's subgraphs."""
    for found in node.attribute[:]:
        yield from [found.g] if found.type == found.GRAPH else found.graphs


def reads(node: NodeProto) -> list[str]:
    """The values that a node reads, with every name that its subgraphs mention."""
    names = list(filter(None, node.input[:]))  # a slice is quicker than protobuf's iterator
    for body in bodies(node):
        names += [output.name for output in body.output]
        names += [name for inner in body.node for name in reads(inner)]
    return names


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """`nodes`, and those of their subgraphs."""
    for node in nodes:
        yield node
        for body in bodies(node):
            yield from all_nodes(body.node)


def is_trees(node: NodeProto) -> bool:
    """Whether a node is one of the three tree operators."""
    return operator(node).startswith("TreeEnsemble")


def is_random(node: NodeProto) -> bool:
    """Whether a node may give another result each time. Dropout does only while it trains."""
    drawn = node.op_type.startswith(("Random", "Bernoulli", "Multinomial"))
    return drawn or (node.op_type == "Dropout" and len(node.input) > 2)


def downstream(
    name: str, readers: Mapping[str, list[NodeProto]], through: Callable[[NodeProto], bool]
) -> list[NodeProto]:
    """The nodes that read `name`, or what comes from it `through` some kinds of node."""

    def results(value: str) -> list[str]:
        return [out for node in readers.get(value, ()) if through(node) for out in node.output]

    found = (node for value in in_order([name], results) for node in readers.get(value, ()))
    return list({id(node): node for node in found}.values())


def readers_of(nodes: Iterable[NodeProto]) -> dict[str, list[NodeProto]]:
    """For each value, the nodes that read it."""
    readers: dict[str, list[NodeProto]] = {}
    for node in nodes:
        for name in reads(node):
            readers.setdefault(name, []).append(node)
    return readers


def in_order(wanted: Iterable[str], sources: Callable[[str], Iterable[str]]) -> list[str]:
    """`wanted` and all that it is computed from, each name after its `sources`."""
    order, seen = [], set()
    stack = [(name, False) for name in reversed(list(wanted))]
    while stack:
        name, ready = stack.pop()
        if ready:
            order.append(name)
        elif name not in seen:
            seen.add(name)
            stack.append((name, True))
            stack.extend((source, False) for source in reversed(list(sources(name))))
    return order


def nodes_for(wanted: Iterable[str], makers: Mapping[str, NodeProto]) -> list[NodeProto]:
    """The nodes that compute `wanted`, in an order in which they can run."""
    names = in_order(wanted, lambda name: reads(makers[name]) if name in makers else ())
    return list({id(makers[name]): makers[name] for name in names if name in makers}.values())


def _unfused(node: NodeProto) -> list[NodeProto]:
    """The standard nodes behind a FusedGemm, as in models that ONNX Runtime has optimised."""
    if operator(node) != "com.microsoft.FusedGemm":
        return [node]
    gemm = helper.make_node("Gemm", node.input, [f"{node.output[0]}/linear"], node.name)
    activation = helper.make_node(attribute(node, "activation"), gemm.output, node.output)
    for found in node.attribute:
        if found.name != "activation":
            owner = activation if found.name.startswith("activation_") else gemm
            owner.attribute.append(found)
            owner.attribute[-1].name = found.name.removeprefix("activation_")
    return [gemm, activation]


class Graph:
    """The nodes that the outputs depend on, less those that compute constants.

    Initializers that are also inputs count as constants unless they are `overridden` by a feed.
    """

    def __init__(self, model: onnx.ModelProto, overridden: Collection[str]) -> None:
        graph = model.graph
        nodes = [part for node in graph.node for part in _unfused(node)]
        self.ir_version = max(model.ir_version, 4)  # before 4, initializers had to be inputs
        self.opsets = {"" if o.domain == "ai.onnx" else o.domain: o.version
                       for o in model.opset_import}  # fmt: skip
        if not any(node.domain in ("", "ai.onnx") for node in nodes):
            self.opsets[""] = 13  # free to choose, and some exporters name one too old to run
        self.opsets.setdefault(ML, 1)
        self.tensors = {t.name: t for t in graph.initializer if t.name not in overridden}
        self._sparse_tensors = {
            t.values.name: t for t in graph.sparse_initializer if t.values.name not in overridden
        }
        stored = self.tensors.keys() | self._sparse_tensors.keys()
        self.inputs = {value.name: value for value in graph.input if value.name not in stored}
        self.outputs = [value.name for value in graph.output]
        makers = {name: node for node in nodes for name in node.output if name}
        self.names = stored | self.inputs.keys() | makers.keys()
        self.arrays = self._fold(makers)
        self.makers = {name: node for name, node in makers.items() if name not in self.arrays}
        self.nodes = nodes_for(self.outputs, self.makers)

    def constant(self, name: str) -> Array | None:
        """The value of `name` if it is the same in every run."""
        if name in self.tensors:
            return numpy_helper.to_array(self.tensors[name])
        return self.arrays.get(name)

    def _fold(self, makers: dict[str, NodeProto]) -> dict[str, Array]:
        """Have ONNX Runtime compute the constants that the varying part of the graph reads."""
        computed, read = set(self._sparse_tensors), list(self.outputs)
        for node in nodes_for(self.outputs, makers):
            fixed = all(name in computed or name in self.tensors for name in reads(node))
            if fixed and node.domain in ("", ML) and not any(map(is_random, all_nodes([node]))):
                computed.update(node.output)
            else:
                read.extend(reads(node))
        wanted = sorted(computed.intersection(read))
        if not wanted:
            return {}
        # A sparse constant becomes dense only when an operator reads it.
        copies = [helper.make_node("Identity", [name], [f"{name}/copy"]) for name in wanted]
        outputs = [copy.output[0] for copy in copies]
        part = self.part([*nodes_for(wanted, makers), *copies], [], outputs, {}).SerializeToString()
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        session = onnxruntime.InferenceSession(part, options, ["CPUExecutionProvider"])
        # Sequences, and the element types that numpy lacks, stay with their nodes.
        usable = [i for i, output in enumerate(session.get_outputs()) if output.type in NUMPY_TYPES]
        values = session.run([outputs[i] for i in usable], {}) if usable else []
        return {wanted[i]: value for i, value in zip(usable, values, strict=True)}

    def part(
        self,
        nodes: list[NodeProto],
        inputs: Iterable[onnx.ValueInfoProto],
        outputs: Iterable[str],
        arrays: Mapping[str, Array],
    ) -> onnx.ModelProto:
        """A model of `nodes`, with those of `arrays` and of the initializers that it reads."""
        model = onnx.ModelProto(ir_version=self.ir_version)
        model.opset_import.extend(helper.make_opsetid(*opset) for opset in self.opsets.items())
        graph = model.graph
        graph.name = "part"
        graph.node.extend(nodes)
        graph.input.extend(inputs)
        graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        read = [name for node in nodes for name in reads(node)]
        for name in dict.fromkeys([*read, *(output.name for output in graph.output)]):
            if name in arrays:
                graph.initializer.append(numpy_helper.from_array(arrays[name], name))
            elif name in self.tensors:
                graph.initializer.append(self.tensors[name])
            elif name in self._sparse_tensors:
                graph.sparse_initializer.append(self._sparse_tensors[name])
        return model


# The types that numpy has, as ONNX Runtime names them.
NUMPY_TYPES = frozenset(
    f"tensor({name})"
    for name in ["bool", "string", "float16", "float", "double"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)
