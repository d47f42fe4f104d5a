"""The commands and their options."""

import argparse
from typing import Any, NoReturn

from ctensor._version import __version__

# What svmlight holds beside the matrix, by the name of its option.
ROW_FIELDS = {"labels": "labels", "qid": "query ids", "weights": "row weights"}
_MATRICES = ".npz, .npy, .mtx, .h5ad, svmlight, or a 10x folder"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"ctensor: error: {message} (see {self.prog} --help)\n")


def _command(commands: Any, name: str, summary: str) -> Any:
    return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)


def _add_switch(group: Any, name: str, yes: tuple[str, str], no: tuple[str, str]) -> None:
    either = group.add_mutually_exclusive_group()
    for (flag, summary), value in (yes, True), (no, False):
        either.add_argument(flag, dest=name, action="store_const", const=value, help=summary)


def _add_input_options(command: Any, folders: bool) -> None:
    group = command.add_argument_group("svmlight input")
    zero, one = ("--zero-based", "ids start at 0"), ("--one-based", "ids start at 1")
    _add_switch(group, "zero_based", zero, one)
    weighted = "--weighted", "a pair that starts a row is label:weight"
    _add_switch(group, "weighted", weighted, ("--unweighted", "it is a feature"))
    group.add_argument("--n-features", type=int, metavar="N", help="the number of columns")
    group = command.add_argument_group("single-cell input")
    group.add_argument("--layer", metavar="NAME", help="read this layer of an .h5ad file, not X")
    if folders:
        group.add_argument("--prefix", default="", help="what a 10x folder's names start with")


def _add_fill(command: Any) -> None:
    summary = "what absent entries mean, 0 or nan, where the model does not say"
    command.add_argument("--fill", type=float, metavar="VALUE", help=summary)


def _add_info(commands: Any) -> None:
    info = _command(commands, "info", "check a file and describe what it holds")
    info.add_argument("file", metavar="FILE", help=f".pipeline, .onnx, .features, {_MATRICES}")
    _add_input_options(info, folders=True)


def _add_convert(commands: Any) -> None:
    convert = _command(commands, "convert", "write a file's matrix in another format")
    add = convert.add_argument
    add("input", metavar="IN", help=_MATRICES)
    add("output", metavar="OUT", help=".npz, .npy, .mtx, or .svm for svmlight")
    add("--dtype", help="the output's dtype (default: the input's)")
    for name, noun in ROW_FIELDS.items():
        add(f"--{name}", metavar="FILE", help=f"an .npy file for the {noun} from, or for, svmlight")
    add("--drop", choices=ROW_FIELDS, action="append", default=[], help="leave these out")
    add("--no-header", action="store_true", help="write svmlight with no comment, for LIBSVM")
    _add_input_options(convert, folders=True)


def _add_predict(commands: Any) -> None:
    predict = _command(commands, "predict", "stream files through a pipeline or an ONNX model")
    add = predict.add_argument
    add("model", metavar="MODEL", help="a .pipeline file or an ONNX model")
    tables = ".csv, .tsv, .parquet, .jsonl, lines of text"
    add("inputs", metavar="INPUT", nargs="+", help=f"{tables}, svmlight, .mtx, .npz, .npy, .h5ad")
    add("-o", "--output", metavar="OUT", required=True, help=".csv, .parquet or .npy")
    add("--features", metavar="FILE", help="saved features to apply before an ONNX model")
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--select", metavar="NAME", action="append", help="write only this output; may be repeated")
    _add_fill(predict)
    add = predict.add_argument_group("table input").add_argument
    add("--column", metavar="NAME", help="the column that holds the text or the vectors")
    summary = "copy this column to the output; may be repeated"
    add("--keep", metavar="COLUMN", action="append", default=[], help=summary)
    add("--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,")
    add("--empty-rows", choices=("skip", "score"), help="for rows whose every field is empty")
    _add_input_options(predict, folders=False)


def _add_export(commands: Any) -> None:
    export = _command(commands, "export", "write a standard ONNX graph that takes ids and values")
    export.add_argument("model", metavar="MODEL", help="an ONNX model that takes a wide matrix")
    export.add_argument("-o", "--output", metavar="OUT", required=True, help="the new .onnx file")
    _add_fill(export)


def parser() -> argparse.ArgumentParser:
    """Build the parser."""
    top = _Parser(prog="ctensor", description="Sparse tensors: files in, predictions out.")
    top.add_argument("--version", action="version", version=f"ctensor {__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    _command(commands, "demo", "train a text model and serve it from sparse input")
    for add_command in _add_info, _add_convert, _add_predict, _add_export:
        add_command(commands)
    return top
