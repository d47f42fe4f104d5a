"""The `ctensor` command."""

import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ctensor._cli._arguments import parser

_OPTIONS = {
    "zero_based=True": "--zero-based",
    "zero_based=False": "--one-based",
    "weighted=True": "--weighted",
    "weighted=False": "--unweighted",
    "n_features and zero_based": "--zero-based or --one-based, and any width the model lacks,",
    " (n_features)": "",
    "fill=0": "--fill 0",
    "fill=np.nan": "--fill nan",
    "fill=nan": "--fill nan",
    "pass layer=": "pass --layer",
    "pass prefix=": "pass --prefix",
}


def say(kind: str, message: object) -> None:
    """Print one line on standard error, in the command line's words for the arguments."""
    text = " ".join(str(message).split())
    for argument, option in _OPTIONS.items():
        text = text.replace(argument, option)
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    print(f"ctensor: {kind}: {printable}", file=sys.stderr)


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__


def _terminate(number: int, frame: Any) -> None:
    raise SystemExit(128 + number)  # which unwinds, so that unfinished output is removed


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    arguments = parser().parse_args(argv)
    earlier_handler = signal.signal(signal.SIGTERM, _terminate)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: say("warning", message)
            if arguments.command == "demo":
                import_module("ctensor._demo").main()
            else:
                import_module(f"ctensor._cli._{arguments.command}").run(arguments)
    except KeyboardInterrupt:
        say("error", "interrupted")
        return 128 + signal.SIGINT
    except Exception as error:
        if sys.flags.dev_mode:
            raise
        say("error", _describe(error))
        return 1
    finally:
        signal.signal(signal.SIGTERM, earlier_handler)
    return 0
