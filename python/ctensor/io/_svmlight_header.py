"""What the lines above the first row of an svmlight file declare."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ctensor._files import FileError
from ctensor.io._text import SIGNATURE

# The first words are scikit-learn's. It is one line, since XGBoost takes no more.
_OURS = re.compile(
    rb"# Column indices are (zero|one)-based; (\d{1,19}) (weighted )?rows of (\d{1,19}) features;.*"
)
_BASE = re.compile(
    rb"#[ \t]*(?:(?:column|feature) )?(?:(?:indices|indexes|ids):? (?:are )?)?"
    rb"(zero|one|0|1)[- ](?:based|indexed)"
    rb"(?: (?:column|feature))?(?: indices| indexes| ids)?\.?\s*",
    re.IGNORECASE,
)
_WIDTH = re.compile(rb"#[ \t]*number of features:[ \t]*(\d{1,19})\s*", re.IGNORECASE)
# Rows, features and perhaps labels, as multilabel benchmark files have. No row looks like this.
_COUNTS = re.compile(rb"(\d{1,18})[ \t]+(\d{1,18})(?:[ \t]+\d+)?\s*")
_LINE = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r]*(#.*|[\d \t\r]*)\n")
_HEADER_LINES = 100


def header_line(shape: tuple[int, ...], zero_based: bool, weighted: bool) -> bytes:
    """Return the comment that `write_svmlight` starts with."""
    base, rows = "zero" if zero_based else "one", "weighted rows" if weighted else "rows"
    sizes = f"{shape[0]} {rows} of {shape[1]} features"
    return f"# Column indices are {base}-based; {sizes}; {SIGNATURE}\n".encode()


def _lines_above_rows(block: memoryview) -> Iterator[re.Match[bytes]]:
    at = 0
    for _ in range(_HEADER_LINES):
        line = _LINE.match(block, at)
        if not line or line[1].strip().isdigit():  # a lone label is a row
            return
        yield line
        at = line.end()


@dataclass(frozen=True)
class Header:
    """What a file declares, with None for what it does not."""

    base: int | None = None
    width: int | None = None
    rows: int | None = None
    weighted: bool | None = None

    @classmethod
    def read(cls, block: memoryview) -> "Header":
        """Read the top of a file's first block, and turn a line of counts in it into a comment."""
        header = cls()
        for line in _lines_above_rows(block):
            if ours := _OURS.fullmatch(line[1]):
                return cls(int(ours[1] == b"one"), int(ours[4]), int(ours[2]), bool(ours[3]))
            if counts := _COUNTS.fullmatch(line[1]):
                block[line.start(1)] = ord("#")
                return replace(header, rows=int(counts[1]), width=int(counts[2]), weighted=False)
            if base := _BASE.fullmatch(line[1]):
                header = replace(header, base=int(base[1].lower() in (b"one", b"1")))
            if width := _WIDTH.fullmatch(line[1]):
                header = replace(header, width=int(width[1]))
        return header

    def check_rows(self, path: str, rows: int) -> None:
        """Refuse a file that has lost rows. It may have gained some, as joined files have."""
        if rows < (self.rows or 0):
            raise FileError(
                f"{path}: cut short: its header declares {self.rows} rows, but it holds {rows}; "
                "if rows were taken out on purpose, correct that line"
            )
