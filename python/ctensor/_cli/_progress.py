"""The progress bar of `ctensor predict`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ctensor._extras import is_installed, require


@contextmanager
def progress(total_bytes: int) -> Iterator[Callable[[int, int], None]]:
    """Yield a function to call with the rows and bytes just done, which a terminal shows."""
    if not (sys.stderr.isatty() and is_installed("tqdm")):
        yield lambda rows, size: None
        return
    total_rows = 0

    def advance(rows: int, size: int) -> None:
        nonlocal total_rows
        total_rows += rows
        bar.set_postfix_str(f"{total_rows:,} rows", refresh=False)
        bar.update(size)

    with require("tqdm", "cli").tqdm(
        total=total_bytes, unit="B", unit_scale=True, leave=False, miniters=0
    ) as bar:
        yield advance
