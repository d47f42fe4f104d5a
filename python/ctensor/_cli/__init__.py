"""The `ctensor` command."""

import argparse
from collections.abc import Sequence
from importlib import import_module


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    parser = argparse.ArgumentParser(prog="ctensor")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="train a text model and serve it from sparse input")
    parser.parse_args(argv)
    import_module("ctensor._demo").main()
    return 0
