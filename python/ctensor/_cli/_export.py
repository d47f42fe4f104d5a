"""`ctensor export`."""

import os
from argparse import Namespace

import ctensor as ct
from ctensor._files import replacing
from ctensor.io._formats import PIPELINE, find_format


def run(arguments: Namespace) -> None:
    """Write the model as a graph of standard operators that takes padded ids and values."""
    model, output = arguments.model, arguments.output
    if find_format(model) is PIPELINE:
        raise ValueError(f"{model}: export takes an ONNX model; a pipeline's features are not ONNX")
    if os.path.exists(output) and os.path.samefile(model, output):
        raise ValueError(f"{model} is both the model and the output")
    with replacing(output) as file:
        file.write(ct.onnx.export_padded(model, fill=arguments.fill).SerializeToString())
