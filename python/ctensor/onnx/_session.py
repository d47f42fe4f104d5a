"""The session: ONNX Runtime's interface, with sparse feeds."""

import math
import numbers
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import onnx
from ctensor._ctensor import SparseTensor
from ctensor._interop import is_sparse
from ctensor.onnx._program import Outputs, Values
from ctensor.onnx._route import Route
from ctensor.onnx._signature import Input, ModelMetadata, NodeArg, describe, sparse_key
from ctensor.onnx._source import Model, Source

# The ranks of the sparse feeds, and the names of the feeds that override initializers.
_Kind = tuple[tuple[tuple[str, int], ...], frozenset[str]]
_Shortcut = tuple[str, str, object, int | None, int, Callable[[Outputs, Values, Any], list[Any]]]


class InferenceSession:
    """Runs an unchanged ONNX model on sparse input, without making that input dense.

    ctensor computes the first steps of the graph from the stored values, and ONNX Runtime runs
    the rest. `explain` tells how a model is served.

    `model` is a path, the bytes of a file or an `onnx.ModelProto`. `sess_options` and `providers`
    go to ONNX Runtime. `fill` is what the model sees where a sparse feed stores nothing: NaN suits
    boosters that were trained on sparse data. `max_dense_bytes` bounds the dense input that one
    call may make at a time.
    """

    def __init__(
        self,
        model: Model,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        *,
        fill: float = 0,
        max_dense_bytes: int = 256 << 20,
    ) -> None:
        if not isinstance(fill, float | numbers.Real):
            raise TypeError(f"fill must be a number, not {type(fill).__name__}")
        if not isinstance(max_dense_bytes, int | numbers.Real):
            raise TypeError(
                f"max_dense_bytes must be a number, not {type(max_dense_bytes).__name__}"
            )
        if not max_dense_bytes >= 0:
            raise ValueError(f"max_dense_bytes must not be negative, but is {max_dense_bytes}")
        self._fill, self._limit = float(fill), int(min(max_dense_bytes, 1 << 62))
        self._source = Source(model, sess_options, providers)
        self._routes: dict[_Kind, Route] = {}
        self._plain_session: Any = None
        self._lock = threading.Lock()

        proto = self._source.parse()
        self._metadata = ModelMetadata.of(proto)
        stored = {tensor.name for tensor in proto.graph.initializer}
        try:
            self._inputs = {value.name: Input(value) for value in proto.graph.input}
            self._outputs = [describe(value) for value in proto.graph.output]
        except (KeyError, ValueError) as error:
            raise ValueError(f"{self._source.name} declares an unknown type: {error}") from None
        self._required = [item for name, item in self._inputs.items() if name not in stored]
        self._output_names = [output.name for output in self._outputs]
        self._overridable = stored.intersection(self._inputs)

        # Prepare for the likeliest call, in which every matrix is sparse.
        self._matrices = [
            item
            for item in self._required
            if item.takes_sparse and len(item.shape or (None, None)) == 2 and item.holds(self._fill)
        ]
        self._usual: Route | None = None
        if self._matrices:
            ranks = tuple((item.name, 2) for item in self._matrices)
            self._usual = self._route((ranks, frozenset()), proto)
        else:
            self._plain()
        self._shortcut = self._find_shortcut()

    def _find_shortcut(self) -> _Shortcut | None:
        """What `run` needs to see at a glance that the feed of a one-input model fits as it is."""
        if self._usual is None or len(self._required) > 1:
            return None
        (only,) = self._required
        if only.shape is None or only.shape[0] not in (None, 1):
            return None
        route, key = self._usual, sparse_key(only.name)
        return only.name, key, only.dtype, only.shape[1], route.easy_rows, route.program.run

    def get_inputs(self) -> list[NodeArg]:
        """The name, type and shape of each input."""
        return [item.arg for item in self._required]

    def get_outputs(self) -> list[NodeArg]:
        """The name, type and shape of each output."""
        return list(self._outputs)

    def get_modelmeta(self) -> ModelMetadata:
        """What the model's exporter noted about it, such as its `custom_metadata_map`."""
        return self._metadata

    def get_providers(self) -> list[str]:
        """The execution providers that ONNX Runtime uses for its part of the graph."""
        return list(self._source.providers_in_use)

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """Compute the named outputs, or all of them, as `onnxruntime.InferenceSession.run` does.

        A feed is a SparseTensor, another library's sparse array, a Tensor, or anything that ONNX
        Runtime takes. Numbers are cast to the input's type. Any number of threads may call this.
        """
        outputs = None if output_names is None else self._check(output_names)
        if self._shortcut and type(input_feed) is dict and len(input_feed) == 1:
            name, key, dtype, width, most_rows, run = self._shortcut
            feed = input_feed.get(name)
            if type(feed) is SparseTensor and feed.format == "csr" and feed.dtype is dtype:
                rows, columns = feed.shape
                if columns == width and 0 < rows <= most_rows:
                    return run(outputs, {key: feed}, run_options)

        values = self._fit(input_feed)
        ranks = tuple((n, v.ndim) for n, v in values.items() if isinstance(v, SparseTensor))
        if not ranks:
            results: list[Any] = self._plain().run(
                outputs or self._output_names, values, run_options
            )
            return results
        route = self._route((ranks, frozenset(self._overridable.intersection(values))))
        for name, _ in ranks:
            values[sparse_key(name)] = values.pop(name)
        return route.run(outputs, values, run_options)

    def explain(self) -> str:
        """Say how each input is served when it is fed sparse, and why if it has to be dense."""
        lines = []
        for item in self._required:
            head = f"{item.name}, {item.arg.type} {item.arg.shape}: "
            if self._usual and item in self._matrices:
                first, *rest = self._usual.explain(item.name)
                lines += [head + first, *rest]
            elif item.takes_sparse and item.holds(self._fill):
                lines.append(f"{head}made dense, because it is not a matrix")
            else:
                lines.append(f"{head}passed to ONNX Runtime as it is")
        return "\n".join(lines)

    def verify(self, input_feed: Mapping[str, Any]) -> float:
        """The largest absolute difference from plain ONNX Runtime over all outputs.

        The feed is made dense for that, in chunks where possible. Labels that differ give infinity.
        """
        actual = self.run(None, input_feed)
        values = self._fit(input_feed)
        ranks = {name: v.ndim for name, v in values.items() if isinstance(v, SparseTensor)}
        if not ranks:
            return _difference(actual, self._plain().run(self._output_names, values, None))
        overridden = self._overridable.intersection(values)
        model = self._source.parse()
        dense = Route(self._source, model, ranks, overridden, self._fill, self._limit, plain=True)
        keyed = {sparse_key(name) if name in ranks else name: v for name, v in values.items()}
        return _difference(actual, dense.run(None, keyed, None))

    def _check(self, output_names: Sequence[str]) -> list[str]:
        if isinstance(output_names, str) or not isinstance(output_names, Iterable):
            raise TypeError(f"output_names must be a list of names or None, not {output_names!r}")
        names = list(output_names)
        for name in names:
            if name not in self._output_names:
                raise ValueError(f"the model has no output {name!r}, only {self._output_names}")
        return names or self._output_names

    def _fit(self, input_feed: Mapping[str, Any]) -> Values:
        valid = [item.name for item in self._required]
        if not isinstance(input_feed, Mapping):
            raise TypeError(
                f"input_feed must be a dict with the keys {valid}, not {type(input_feed).__name__}"
            )
        for name in input_feed:
            if name not in self._inputs:
                raise ValueError(f"the model has no input {name!r}, only {valid}")
        for item in self._required:
            if item.name not in input_feed and not item.arg.type.startswith("optional"):
                raise ValueError(f"input {item.name!r} is missing from the feed {list(input_feed)}")
        any_sparse = any(map(is_sparse, input_feed.values()))
        values = {}
        for name, item in self._inputs.items():
            if name in input_feed:
                values[name] = item.fit(input_feed[name], any_rows=any_sparse)
                if isinstance(values[name], SparseTensor) and not item.holds(self._fill):
                    raise ValueError(f"input {name!r} takes {item.dtype}, not fill={self._fill}")
        return values

    def _route(self, kind: _Kind, model: onnx.ModelProto | None = None) -> Route:
        if kind not in self._routes:
            with self._lock:
                if kind not in self._routes:
                    model = model or self._source.parse()
                    arguments = dict(kind[0]), kind[1], self._fill, self._limit
                    self._routes[kind] = Route(self._source, model, *arguments)
        return self._routes[kind]

    def _plain(self) -> Any:
        """ONNX Runtime on the unchanged model, which is opened only once a dense feed needs it."""
        if self._plain_session is None:
            with self._lock:
                self._plain_session = self._plain_session or self._source.start()
        return self._plain_session


def _difference(actual: Any, expected: Any) -> float:
    if isinstance(expected, dict):
        if actual.keys() != expected.keys():
            return math.inf
        actual, expected = (
            np.array([actual[key] for key in expected]),
            np.array([*expected.values()]),
        )
    if isinstance(expected, list):
        if len(actual) != len(expected):
            return math.inf
        return max(map(_difference, actual, expected), default=0.0)
    actual, expected = np.asarray(actual), np.asarray(expected)
    if expected.dtype.kind != "f" or actual.shape != expected.shape:
        return 0.0 if np.array_equal(actual, expected) else math.inf
    differs = (actual != expected) & ~(np.isnan(actual) & np.isnan(expected))
    gaps = np.abs(actual[differs].astype(np.float64) - expected[differs])
    return float(np.nan_to_num(gaps, nan=math.inf, posinf=math.inf).max(initial=0))
