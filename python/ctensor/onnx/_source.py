"""Where a model comes from, and ONNX Runtime sessions over it or over parts of it."""

import os
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime
from google.protobuf.message import DecodeError

import onnx
from ctensor._files import fingerprint

Model = str | os.PathLike[str] | bytes | onnx.ModelProto

# A larger file is read again when it is needed again, so that its zeros take no memory meanwhile.
_KEPT_BYTES = 4 << 20


class Source:
    """A model as it was when it was opened, with the options to run it under.

    The file may be deleted or replaced afterwards. Only overwriting a large one in place loses it.
    """

    def __init__(self, model: Model, options: Any, providers: Sequence[Any] | None) -> None:
        if not isinstance(options, onnxruntime.SessionOptions | None):
            raise TypeError(
                f"sess_options must be onnxruntime.SessionOptions, not {type(options).__name__}"
            )
        self._options, self._providers = options, providers
        self.providers_in_use = ["CPUExecutionProvider"]  # until a session has started
        self._path: Path | None = None
        self._bytes: bytes | None = None
        self.name = "the model"
        if isinstance(model, onnx.ModelProto):
            self._bytes = model.SerializeToString()
        elif isinstance(model, bytes | bytearray | memoryview):
            self._bytes = bytes(model)
        elif isinstance(model, str | os.PathLike):
            self.name = repr(os.fspath(model))
            self._path = Path(model).absolute()
            self._hold(self._path)
        else:
            raise TypeError(
                f"model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
            )

    def _hold(self, path: Path) -> None:
        with path.open("rb") as file:
            self._fingerprint = fingerprint(file.fileno())
            if self._fingerprint[0] <= _KEPT_BYTES:
                self._bytes = file.read()
            else:
                self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)

    def _read(self) -> bytes:
        if self._bytes is not None:
            return self._bytes
        # pread, because forked processes share the file's position.
        content = os.pread(self._descriptor, self._fingerprint[0], 0)
        if fingerprint(self._descriptor) != self._fingerprint:
            raise OSError(f"{self.name} has been overwritten since it was opened: open it again")
        return content

    def _unchanged_path(self) -> Path | None:
        """ONNX Runtime finds external weight files only if it is given the model's path."""
        path = self._path
        return path if path and path.is_file() and fingerprint(path) == self._fingerprint else None

    def parse(self) -> onnx.ModelProto:
        """The model, with the weights from its external files."""
        try:
            model = onnx.load_model_from_string(self._read())
        except DecodeError as error:
            raise ValueError(f"{self.name} is damaged or is not an ONNX model: {error}") from None
        if not (model.ir_version and model.graph.output and model.opset_import):
            raise ValueError(
                f"{self.name} is damaged or is not an ONNX model: "
                "it lacks a version, a graph with outputs or a list of operator sets"
            )
        if self._path is not None:
            try:
                onnx.load_external_data_for_model(model, str(self._path.parent))
            except (onnx.checker.ValidationError, OSError, ValueError) as error:
                raise OSError(f"cannot read the external weights of {self.name}: {error}") from None
        return model

    def start(self, part: bytes | None = None) -> Any:
        """An ONNX Runtime session over a serialised `part`, or over the whole, unchanged model."""
        model = part or self._unchanged_path() or self._read()
        try:
            session = onnxruntime.InferenceSession(model, self._options, self._providers)
        except MemoryError:
            raise
        except Exception as error:  # ONNX Runtime's exceptions have no base class of their own
            raise ValueError(f"ONNX Runtime cannot load {self.name}: {error}") from error
        self.providers_in_use = session.get_providers()
        # The Python wrapper keeps a copy of the model and repeats checks that cost a tenth of a
        # one-row call. The object inside it has the same `run`.
        return getattr(session, "_sess", session)
