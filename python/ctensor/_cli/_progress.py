"""The progress bar of `ctensor predict`."""

import os
import sys
from collections.abc import Generator, Iterable
from typing import Any

from ctensor._extras import is_installed, require
from ctensor.io._batches import outline
from ctensor.io._formats import format_of
from ctensor.io._text import Text

Batches = Iterable[tuple[int, Any]]  # each one's number of rows, and its encoded outputs


def tracked(parts: list[Text], results: Iterable[Batches]) -> Generator[Any, None, None]:
    """Yield the encoded batches of each part, with a bar on a terminal if tqdm is installed."""
    if not (sys.stderr.isatty() and is_installed("tqdm")):
        yield from (encoded for batches in results for _, encoded in batches)
        return
    sizes = [part.length() or os.path.getsize(part.path) for part in parts]
    total_rows = 0
    with require("tqdm", "cli").tqdm(
        total=sum(sizes), unit="B", unit_scale=True, leave=False, miniters=0
    ) as bar:
        for part, size, batches in zip(parts, sizes, results, strict=True):
            # Only a matrix file says how many rows it has; text moves the bar part by part.
            row_bytes = size / max(1, outline(part.path).shape[0]) if format_of(part.path) else 0
            end = bar.n + size
            for rows, encoded in batches:
                total_rows += rows
                bar.set_postfix_str(f"{total_rows:,} rows", refresh=False)
                bar.update(int(rows * row_bytes))
                yield encoded
            bar.update(end - bar.n)
