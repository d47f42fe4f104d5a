"""The session: ONNX Runtime's interface, with sparse feeds."""

import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import onnx
from ctensor._ctensor import SparseTensor
from ctensor._interop import is_sparse, sparse
from ctensor.onnx import _verify
from ctensor.onnx._fill import Fills, check_fill
from ctensor.onnx._graph import ENCODERS, readers_of
from ctensor.onnx._loading import Model
from ctensor.onnx._program import Outputs, Values
from ctensor.onnx._route import Request, Route, find_route
from ctensor.onnx._signature import inputs_of, matrices_among, sparse_key
from ctensor.onnx._source import Source

# The ranks of the sparse feeds, and the names of the feeds that override initializers.
_Kind = tuple[tuple[tuple[str, int], ...], frozenset[str]]
_Shortcut = tuple[str, str, object, int | None, int, Callable[[Outputs, Values, Any], list[Any]]]
# ONNX Runtime's methods that would start the original anew and leave the rewritten parts behind.
_REFUSED = ("set_providers", "enable_fallback")


class InferenceSession:
    """Runs an unchanged ONNX model on sparse input, without making that input dense.

    ctensor computes the first steps of the graph from the stored values, and ONNX Runtime runs
    the rest. `explain` tells how a model is served.

    `model` is a path, the bytes of a file or an `onnx.ModelProto`. `fill` is what the model sees
    where a sparse feed stores nothing; by default that is zero, or NaN for an XGBoost model that
    was trained on a sparse matrix. `max_dense_bytes` bounds the dense input that one call may make
    at a time. The other arguments go to ONNX Runtime, whose other methods work on dense feeds.
    """

    def __init__(
        self,
        model: Model,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        *,
        fill: float | None = None,
        max_dense_bytes: int = 256 << 20,
        disabled_optimizers: Iterable[str] | None = None,
    ) -> None:
        fill = check_fill(fill)
        if not isinstance(max_dense_bytes, int | numbers.Real):
            raise TypeError(
                f"max_dense_bytes must be a number, not {type(max_dense_bytes).__name__}"
            )
        if not max_dense_bytes >= 0:
            raise ValueError(f"max_dense_bytes must not be negative, but is {max_dense_bytes}")
        self._limit = int(min(max_dense_bytes, 1 << 62))
        self._source = source = Source(
            model, sess_options, providers, provider_options, set(disabled_optimizers or ())
        )
        readers = readers_of(source.model.graph.node)
        self._required = inputs_of(self.get_inputs(), readers)
        self._inputs = self._required | inputs_of(self.get_overridable_initializers(), readers)
        self._output_names = [arg.name for arg in self.get_outputs()]
        self._fills = Fills(source.model, readers, self._inputs.values(), fill)
        self._encodes = any(node.op_type in ENCODERS for node in source.model.graph.node)
        self._routes: dict[_Kind, Route] = {}
        self._prepare()

    def _prepare(self) -> None:
        """Find the route of the likeliest call, in which every matrix is sparse."""
        matrices = matrices_among(self._required.values())
        self._usual = {item.name: 2 for item in matrices if self._fills.can_read(item.name)}
        self._shortcut: _Shortcut | None = None
        if self._usual or self._encodes:
            route = self._usual_route()
        if len(self._inputs) > 1 or not self._usual or matrices[0].shape is None:
            return
        if self._encodes:
            self._route({})
        self._source.model = onnx.ModelProto()  # no other kind of call is possible
        (only,), (rows, width) = matrices, matrices[0].shape
        if rows in (None, 1) and not self._fills.refusal:
            key = sparse_key(only.name)
            self._shortcut = only.name, key, only.dtype, width, route.easy_rows, route.program.run

    def get_inputs(self) -> list[Any]:
        """The name, type and shape of each input."""
        return list(self._source.original.get_inputs())

    def get_outputs(self) -> list[Any]:
        """The name, type and shape of each output."""
        return list(self._source.original.get_outputs())

    def get_modelmeta(self) -> Any:
        """What the model's exporter noted about it, such as its `custom_metadata_map`."""
        return self._source.original.get_modelmeta()

    def get_providers(self) -> list[str]:
        """The execution providers that ONNX Runtime uses for its part of the graph."""
        return list(self._source.original.get_providers())

    def end_profiling(self) -> str:
        """Stop profiling, and return the name of a file of what ONNX Runtime ran, for any feed."""
        return self._source.end_profiling()

    def __getattr__(self, name: str) -> Any:
        """The rest of ONNX Runtime's interface, on the unchanged model."""
        if name.startswith("_") or not hasattr(self._source.original, name):
            raise AttributeError(f"'InferenceSession' object has no attribute {name!r}")
        method = getattr(self._source.original, name)

        def checked(*arguments: Any, **keywords: Any) -> Any:
            if name in _REFUSED:
                raise NotImplementedError(f"{name} is not supported: open a new session instead")
            if name.startswith("run"):
                self._check_dense_only(name, [*arguments, *keywords.values()])
            return method(*arguments, **keywords)

        checked.__name__, checked.__doc__ = name, method.__doc__
        return checked

    def _check_dense_only(self, method: str, arguments: Iterable[Any]) -> None:
        if self._fills.refusal:
            raise ValueError(self._fills.refusal)
        for feed in arguments:
            for name, value in feed.items() if isinstance(feed, Mapping) else ():
                if is_sparse(value) and name in self._inputs and self._inputs[name].takes_sparse:
                    raise TypeError(
                        f"{method} takes only dense feeds: give the sparse {name!r} to run"
                    )

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "a session cannot be pickled or copied: send the model's path or bytes, and open a "
            "session in each process"
        )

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
            if type(feed) is not SparseTensor and is_sparse(feed):
                feed = sparse(feed)
                input_feed = {name: feed}
            if type(feed) is SparseTensor and feed.format == "csr" and feed.dtype is dtype:
                rows, columns = feed.shape
                if columns == width and 0 < rows <= most_rows:
                    try:
                        return run(outputs, {key: feed}, run_options)
                    except ArithmeticError:
                        pass  # the route finds the rows that must run dense

        values = self._fit(input_feed)
        ranks = {n: v.ndim for n, v in values.items() if isinstance(v, SparseTensor)}
        if not ranks and not self._encodes:
            return self._source.run(outputs or self._output_names, values, run_options)
        route = self._route(ranks, values.keys() - self._required.keys())
        if run_options is not None and route.dense and self._source.is_adapted(run_options):
            route = route.dense
        for name in ranks:
            values[sparse_key(name)] = values.pop(name)
        return route.run(outputs, values, run_options)

    def explain(self) -> str:
        """Say how each input is served when it is fed sparse, and why if it has to be dense."""
        route = self._usual_route() if self._usual or self._encodes else None
        lines = []
        for name, item in self._required.items():
            details: list[str] = []
            if route and name in self._usual:
                first, *details = route.explain(name)
                details += [self._fills.explain(name), route.explain_rows()]
            elif not item.takes_sparse or item.is_column:
                first = "passed to ONNX Runtime as it is"
            elif self._fills.can_read(name):
                first = "made dense, because it is not a matrix"
                details = [self._fills.explain(name)]
            else:
                first = self._fills.explain(name)
            lines += [f"{name}, {item.type} {item.sides}: {first}", *(f"  {d}" for d in details)]
        if route:
            lines += [*route.explain_encoders(), *([] if self._usual else [route.explain_rows()])]
        if self._fills.refusal:
            lines.append(f"Every run is refused: {self._fills.refusal}.")
        return "\n".join(lines)

    def verify(self, input_feed: Mapping[str, Any]) -> float:
        """The largest absolute difference from plain ONNX Runtime over all outputs.

        The feed is made dense for that, in blocks of rows if it would exceed `max_dense_bytes`.
        Labels that differ give infinity. Both sides read absent entries as `explain` says.
        """
        values = self._fit(input_feed)
        fills = self._fills.of(n for n, v in values.items() if isinstance(v, SparseTensor))
        return _verify.verify(
            lambda feed: self.run(None, feed),
            self._source,
            self._inputs,
            input_feed,
            fills,
            self._limit,
            self._usual_route().encoded_row_bytes if self._encodes else 0,
        )

    def _check(self, output_names: Sequence[str]) -> list[str]:
        if isinstance(output_names, str) or not isinstance(output_names, Iterable):
            raise TypeError(f"output_names must be a list of names or None, not {output_names!r}")
        names = list(output_names)
        for name in names:
            if name not in self._output_names:
                raise ValueError(f"the model has no output {name!r}, only {self._output_names}")
        return names or self._output_names

    def _fit(self, input_feed: Mapping[str, Any]) -> Values:
        if self._fills.refusal:
            raise ValueError(self._fills.refusal)
        valid = list(self._required)
        if not isinstance(input_feed, Mapping):
            raise TypeError(
                f"input_feed must be a dict with the keys {valid}, not {type(input_feed).__name__}"
            )
        for name in input_feed:
            if name not in self._inputs:
                raise ValueError(f"the model has no input {name!r}, only {valid}")
        for name, item in self._required.items():
            if name not in input_feed and not item.type.startswith("optional"):
                raise ValueError(f"input {name!r} is missing from the feed {list(input_feed)}")
        any_sparse = any(map(is_sparse, input_feed.values()))
        return {
            name: item.fit(input_feed[name], any_rows=any_sparse)
            for name, item in self._inputs.items()
            if name in input_feed
        }

    def _route(self, ranks: Mapping[str, int], overridden: Iterable[str] = ()) -> Route:
        """Threads that meet a new kind at once each find its route: a lock could hang a fork."""
        kind = tuple(ranks.items()), frozenset(overridden)
        if kind not in self._routes:
            inputs = self._required | {name: self._inputs[name] for name in kind[1]}
            fills = self._fills.of(ranks)
            request = Request(self._source, inputs, ranks, fills, kind[1], self._limit)
            self._routes.setdefault(kind, find_route(request))
        return self._routes[kind]

    def _usual_route(self) -> Route:
        return self._route(self._usual)
