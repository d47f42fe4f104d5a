"""ONNX Runtime's session on the unchanged model, and sessions on parts of it."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx.checker import ValidationError

import onnx
from ctensor.onnx._graph import NUMPY_TYPES, Array, all_nodes, operator
from ctensor.onnx._loading import COPY_NAME, Model, external_tensors, inlined, load, name_of
from ctensor.onnx._rewriter import Malformed
from ctensor.onnx._rules import _trees
from onnx import helper, numpy_helper

Run = Callable[[Sequence[str], dict[str, Any], Any], list[Any]]
CPU = ["CPUExecutionProvider"]


class Source:
    """A model as it was when it was opened. ONNX Runtime's `original` session is the authority.

    `model` is the same model for rewriting, unless there is an `obstacle` to that.
    """

    def __init__(
        self,
        model: Model,
        options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[dict[Any, Any]] | None = None,
        disabled_optimizers: Collection[str] = (),
    ) -> None:
        if not isinstance(options, onnxruntime.SessionOptions | None):
            raise TypeError(
                f"sess_options must be onnxruntime.SessionOptions, not {type(options).__name__}"
            )
        self.name = name_of(model)
        self._options, self._providers = options, (providers, provider_options)
        self._keywords = {"disabled_optimizers": disabled_optimizers}
        self._profiled: list[Any] = []
        self.model, content = load(model)
        with suppress(RuntimeError, ValidationError):  # the calls then stay, and have no rule
            self.model = inlined(self.model)
        self._check_trees()
        try:
            opened = content if isinstance(content, bytes) else str(Path(content.name, COPY_NAME))
            self.original = self._open(opened, options)
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
            raise ValueError(f"ONNX Runtime cannot load {self.name}: {error}") from error
        self.run = _quick_run(self.original)
        self._folder = None if isinstance(content, bytes) else content  # deleted with this object
        self.obstacle: str | None = None
        self._adopt_options()
        overridable = {arg.name for arg in self.original.get_overridable_initializers()}
        self._find_adapted = self._replacements(overridable) if not self.obstacle else None

    def _check_trees(self) -> None:
        """On a tree with a cycle, ONNX Runtime would crash or never return."""
        for node in all_nodes(self.model.graph.node):
            try:
                if operator(node) in _trees.RULES:
                    _trees.check(node)
            except Malformed as error:
                raise ValueError(f"{self.name} is damaged: {error}") from None

    def _open(self, content: bytes | str, options: Any) -> Any:
        session = onnxruntime.InferenceSession(content, options, *self._providers, **self._keywords)
        # The wrapper keeps the model's bytes only to start again on other providers.
        session.disable_fallback()
        session._model_bytes = None
        return session

    def start(self, part: onnx.ModelProto) -> Run:
        """Open a part of the model, with the options of the whole."""
        options = self._options
        if options is not None and (options.optimized_model_filepath or options.enable_profiling):
            options = self.original._sess.session_options  # a copy, whose files can be changed
            options.optimized_model_filepath = ""
            options.profile_file_prefix += f"_part{len(self._profiled)}"
        session = self._open(part.SerializeToString(), options)
        if options is not None and options.enable_profiling:
            self._profiled.append(session)
        return _quick_run(session)

    def end_profiling(self) -> str:
        """Return the name of a file that holds the events of the original and of the parts."""
        name: str = self.original.end_profiling()
        if name and self._profiled:
            events, began = json.loads(Path(name).read_bytes()), _start_time(self.original)
            while self._profiled:
                part = self._profiled.pop(0)
                file, delay = part.end_profiling(), _start_time(part) - began
                events += [e | {"ts": e["ts"] + delay} for e in json.loads(Path(file).read_bytes())]
                os.remove(file)
            Path(name).write_text(json.dumps(events))
        return name

    def is_adapted(self, run_options: Any) -> bool:
        """Whether an active adapter in `run_options` replaces an initializer."""
        return self._find_adapted is None or bool(self._find_adapted(run_options))

    def _adopt_options(self) -> None:
        """Give the copy the dimensions and the initializers that the session options set."""
        graph = self.model.graph
        if external_tensors(self.model):
            self.obstacle = "its weights are in other files, and it was not opened by its path"
        if self._options is None or self.obstacle:
            return
        shapes = {arg.name: arg.shape for arg in self.original.get_inputs()}
        for value in graph.input:
            sides = zip(value.type.tensor_type.shape.dim, shapes.get(value.name, ()), strict=False)
            for declared, side in sides:
                if isinstance(side, int):
                    declared.dim_value = side
        try:
            replaced = self._replacements({t.name for t in graph.initializer})(None)
        except MemoryError:
            raise
        except Exception as error:  # as with add_external_initializers, which needs the whole
            self.obstacle = f"sess_options do not suit a part of the model ({error})"
            return
        for tensor in graph.initializer:
            if tensor.name in replaced:
                tensor.CopyFrom(numpy_helper.from_array(replaced[tensor.name], tensor.name))

    def _replacements(self, names: Collection[str]) -> Callable[[Any], dict[str, Array]]:
        """A function from run options to the values that stand in for the initializers `names`.

        ONNX Runtime's options cannot be read. So it runs a model that only returns initializers
        of these names, which are empty unless an option has replaced them.
        """
        graph = self.model.graph
        types = {t.name: t.data_type for t in graph.initializer}
        types |= {t.values.name: t.values.data_type for t in graph.sparse_initializer}
        echo = helper.make_graph([], "initializers", [], [])
        for name in sorted(names):
            echo.input.append(helper.make_tensor_value_info(name, types[name], None))
            echo.initializer.append(onnx.TensorProto(name=name, data_type=types[name], dims=[0]))
            if f"tensor({onnx.TensorProto.DataType.Name(types[name]).lower()})" in NUMPY_TYPES:
                echo.node.append(helper.make_node("Identity", [name], [f"{name}/ctensor"]))
                echo.output.append(helper.make_empty_tensor_value_info(f"{name}/ctensor"))
        sources, outputs = [node.input[0] for node in echo.node], [o.name for o in echo.output]
        if not outputs:
            return lambda run_options: {}
        options = self.original._sess.session_options
        options.optimized_model_filepath, options.enable_profiling = "", False
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        model = helper.make_model(echo, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
        run = _quick_run(onnxruntime.InferenceSession(model.SerializeToString(), options, CPU))

        def find(run_options: Any) -> dict[str, Array]:
            values = zip(sources, run(outputs, {}, run_options), strict=True)
            return {name: value for name, value in values if np.size(value)}

        return find


def _quick_run(session: Any) -> Run:
    """The Python wrapper repeats checks that cost a tenth of a one-row call."""
    run: Run = session._sess.run
    return run


def _start_time(session: Any) -> int:
    """In microseconds, as a profile counts."""
    return int(session.get_profiling_start_time_ns()) // 1000
