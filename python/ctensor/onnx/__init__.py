"""Serving stock ONNX models from sparse input, and ONNX's tensor messages."""

from ctensor._extras import require as _require

_require("onnx", "onnx")
_require("onnxruntime", "onnx")

from ctensor.onnx._export import export_padded  # noqa: E402
from ctensor.onnx._proto import from_proto, to_proto  # noqa: E402
from ctensor.onnx._session import InferenceSession  # noqa: E402

__all__ = ["InferenceSession", "export_padded", "from_proto", "to_proto"]
