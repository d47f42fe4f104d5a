"""The commands and their options."""

import argparse
from typing import Any, NoReturn

from ctensor._version import __version__


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ctensor: error: {message} (see {self.prog} --help)\n")


def _command(commands: Any, name: str, summary: str) -> Any:
    return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)


def _add_svmlight_options(command: Any) -> None:
    group = command.add_argument_group("svmlight input")
    base = group.add_mutually_exclusive_group()
    for flag, first in ("--zero-based", 0), ("--one-based", 1):
        summary = f"ids start at {first}"
        base.add_argument(
            flag, dest="zero_based", action="store_const", const=not first, help=summary
        )
    group.add_argument("--n-features", type=int, metavar="N", help="the number of columns")


def parser() -> argparse.ArgumentParser:
    """Build the parser."""
    top = _Parser(prog="ctensor", description="Sparse tensors: files in, predictions out.")
    top.add_argument("--version", action="version", version=f"ctensor {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _command(commands, "demo", "train a text model and serve it from sparse input")

    info = _command(commands, "info", "check a file and describe what it holds")
    info.add_argument(
        "file", metavar="FILE", help=".npz, .npy, .mtx, .onnx, .features, svmlight, or 10x folder"
    )
    _add_svmlight_options(info)

    convert = _command(commands, "convert", "write a file's matrix in another format")
    convert.add_argument("input", metavar="IN", help=".npz, .npy, .mtx, svmlight, or 10x folder")
    convert.add_argument("output", metavar="OUT", help=".npz, .npy, .mtx, or .svm for svmlight")
    convert.add_argument("--dtype", help="the output's dtype (default: the input's)")
    convert.add_argument(
        "--labels", metavar="FILE", help="an .npy file for the labels from, or for, svmlight"
    )
    convert.add_argument(
        "--no-header",
        action="store_true",
        help="write svmlight without comments, for LIBSVM's tools",
    )
    _add_svmlight_options(convert)

    predict = _command(commands, "predict", "stream files through an ONNX model")
    predict.add_argument("model", metavar="MODEL", help="an ONNX model with one input")
    predict.add_argument(
        "inputs", metavar="INPUT", nargs="+", help="svmlight, .mtx, .npz, .npy, or lines of text"
    )
    predict.add_argument("-o", "--output", metavar="OUT", required=True, help=".csv or .npy")
    predict.add_argument(
        "--features", metavar="FILE", help="saved features that turn each line of text into a row"
    )
    predict.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    predict.add_argument(
        "--select", metavar="NAME", action="append", help="write only this output; may be repeated"
    )
    predict.add_argument(
        "--fill", type=float, default=0, metavar="VALUE", help="what absent entries mean: 0 or nan"
    )
    _add_svmlight_options(predict)
    return top
