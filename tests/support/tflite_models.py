"""Small .tflite files, written with LiteRT's own schema classes."""

import itertools

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

DEQUANTIZE, FULLY_CONNECTED, DENSIFY = 6, 9, 124
_VECTORS = {
    "int32": (1, schema.Int32VectorT),
    "uint16": (2, schema.Uint16VectorT),
    "uint8": (3, schema.Uint8VectorT),
}


def table(kind, **fields):
    made = kind()
    for name, value in fields.items():
        assert hasattr(made, name), name
        setattr(made, name, value)
    return made


def encode(dense, order, compressed, blocks=(), index="int32"):
    """Return the stored values and sparsity table. `blocks` lists (axis, length) pairs."""
    tree = dense
    for axis, length in blocks:
        tree = tree.reshape(*tree.shape[:axis], -1, length, *tree.shape[axis + 1 :])
        tree = np.moveaxis(tree, axis + 1, -1)
    nodes, levels = [tree.transpose(order)], []
    tag, vector = _VECTORS[index]
    for number, axis in enumerate(order):
        level = table(schema.DimensionMetadataT, denseSize=tree.shape[axis])
        kept = [
            [i for i, child in enumerate(node) if number not in compressed or child.any()]
            for node in nodes
        ]
        if number in compressed:
            level.format, level.arraySegmentsType, level.arrayIndicesType = 1, tag, tag
            level.arraySegments = table(vector, values=[0, *itertools.accumulate(map(len, kept))])
            level.arrayIndices = table(vector, values=list(itertools.chain(*kept)))
        nodes = [node[i] for node, children in zip(nodes, kept, strict=True) for i in children]
        levels.append(level)
    block_map = [axis for axis, _ in blocks]
    sparsity = table(
        schema.SparsityParametersT,
        traversalOrder=list(order),
        blockMap=block_map,
        dimMetadata=levels,
    )
    return np.array(nodes, dense.dtype), sparsity


def quantization(scales, zeros=None, axis=0):
    return table(
        schema.QuantizationParametersT, scale=scales, zeroPoint=zeros, quantizedDimension=axis
    )


class Model:
    def __init__(self):
        self.graph = table(schema.SubGraphT, tensors=[], operators=[], inputs=[], outputs=[])
        self.root = table(
            schema.ModelT,
            version=3,
            subgraphs=[self.graph],
            buffers=[schema.BufferT()],
            operatorCodes=[],
        )

    def tensor(self, shape, dtype="float32", data=None, **fields):
        made = table(
            schema.TensorT,
            shape=list(shape),
            type=getattr(schema.TensorType, str(dtype).upper()),
            **fields,
        )
        if data is not None:
            made.buffer = len(self.root.buffers)
            self.root.buffers.append(table(schema.BufferT, data=np.frombuffer(data, np.uint8)))
        self.graph.tensors.append(made)
        return len(self.graph.tensors) - 1

    def constant(self, dense, *layout, **fields):
        stored, sparsity = encode(dense, *layout) if layout else (dense, None)
        return self.tensor(dense.shape, dense.dtype, stored.tobytes(), sparsity=sparsity, **fields)

    def apply(self, code, inputs, shape, dtype="float32", **options):
        """Add an operator, and make its result the model's output."""
        self.graph.outputs = [self.tensor(shape, dtype)]
        operator = table(
            schema.OperatorT,
            opcodeIndex=len(self.root.operatorCodes),
            inputs=inputs,
            outputs=self.graph.outputs,
        )
        if options:
            operator.builtinOptionsType = schema.BuiltinOptions.FullyConnectedOptions
            operator.builtinOptions = table(schema.FullyConnectedOptionsT, **options)
        self.root.operatorCodes.append(
            table(schema.OperatorCodeT, builtinCode=code, deprecatedBuiltinCode=code)
        )
        self.graph.operators.append(operator)
        return self.graph.outputs[0]

    def __bytes__(self):
        builder = flatbuffers.Builder()
        builder.Finish(self.root.Pack(builder), b"TFL3")
        return bytes(builder.Output())
