"""What the ids of svmlight files mean: which is the first column, and how many there are."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from ctensor import _ctensor
from ctensor._files import FileError
from ctensor.io._arguments import check_switch, whole
from ctensor.io._text import Text

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

# The first is what scikit-learn writes; the pattern takes its near relatives too.
BASE_COMMENT = "# Column indices are {}-based\n"
WIDTH_COMMENT = "# Number of features: {}\n"
_BASE = re.compile(
    rb"#[ \t]*(?:(?:column|feature) )?(?:(?:indices|indexes|ids):? (?:are )?)?"
    rb"(zero|one|0|1)[- ](?:based|indexed)"
    rb"(?: (?:column|feature))?(?: indices| indexes| ids)?\.?\s*",
    re.IGNORECASE,
)
_WIDTH = re.compile(rb"#[ \t]*number of features:[ \t]*(\d{1,18})\s*", re.IGNORECASE)
_LINE_BEFORE_ROWS = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\r]*(#.*)?\n")
_HEADER_LINES = 100


@dataclass
class Header:
    """What the comments above the first row declare."""

    base: int | None = None
    width: int | None = None

    def watch(self, blocks: Iterable[memoryview]) -> Iterator[memoryview]:
        """Pass the blocks on, reading the first one's comments."""
        for number, block in enumerate(blocks):
            if number == 0:
                self._read(block)
            yield block

    def _read(self, block: memoryview) -> None:
        at = 0
        for _ in range(_HEADER_LINES):
            if not (line := _LINE_BEFORE_ROWS.match(block, at)):
                return
            at, comment = line.end(), line[1] or b""
            if base := _BASE.fullmatch(comment):
                self.base = int(base[1].lower() in (b"one", b"1"))
            if width := _WIDTH.fullmatch(comment):
                self.width = int(width[1])


class Survey(NamedTuple):
    """What some lines held. Each `_line` is the first of its kind, or 0 if there was none."""

    text: Text
    header: Header
    rows: int
    last_line: int
    largest: int
    largest_line: int
    zero_line: int
    qid_line: int
    no_qid_line: int
    multilabel_line: int

    def error(self, line: int, cause: str) -> FileError:
        """Make the error for one of these lines."""
        return FileError(f"{self.text.place(line)}: {cause}")


def survey(text: Text, blocks: int | None = None) -> Survey:
    """Look over the ids of a text, or of its first few blocks."""
    header = Header()
    with text.naming_errors():
        lines = islice(text.blocks(), blocks)
        facts = _ctensor._survey_svmlight(lines if text.start else header.watch(lines))
    return Survey(text, header, *facts)


class Layout(NamedTuple):
    """Id `base` is column 0 of `width`."""

    base: int
    width: int

    def checked(self, seen: Survey) -> "Layout":
        """Return this layout, unless ids lie outside it."""
        if self.base and seen.zero_line:
            raise seen.error(
                seen.zero_line,
                "found id 0, but zero_based=False or a header comment says that ids start at 1",
            )
        if seen.largest_line and seen.largest - self.base >= self.width:
            raise seen.error(
                seen.largest_line,
                f"found id {seen.largest}, but with ids from {self.base} and a width of "
                f"{self.width} (n_features) the last is {self.width + self.base - 1}",
            )
        return self


@dataclass(frozen=True)
class Options:
    """What the caller said about the layout; None leaves it to the files."""

    n_features: int | None = None
    zero_based: bool | None = None

    def __post_init__(self) -> None:
        if self.n_features is not None:
            whole(self.n_features, "n_features", least=0)
        check_switch(self.zero_based, "zero_based")

    def _width(self, surveys: Sequence[Survey]) -> int | None:
        """Return the width if it is declared: by the caller, or by every file."""
        if self.n_features is not None:
            return int(self.n_features)
        widths = [seen.header.width for seen in surveys if not seen.text.start]
        return None if None in widths else max(filter(None, widths), default=0)

    def _base(self, surveys: Sequence[Survey]) -> int | None:
        """Return the base if it is certain."""
        if self.zero_based is not None:
            return int(not self.zero_based)
        declared = {seen.header.base: seen.text.path for seen in surveys}
        if 0 in declared and 1 in declared:
            raise FileError(
                f"{declared[0]}: its header says zero-based, and that of {declared[1]} one-based; "
                "files that are read together must agree"
            )
        if 0 in declared or 1 in declared:
            return int(1 in declared)
        if any(seen.zero_line for seen in surveys):
            return 0
        width = self._width(surveys)
        return 1 if any(seen.largest == width for seen in surveys) else None

    def decide(self, surveys: Sequence[Survey]) -> Layout:
        """Settle the layout from surveys of everything, warning if the base is a guess."""
        used = [seen for seen in surveys if seen.largest_line]
        known_base, width = self._base(surveys), self._width(surveys)
        base = 1 if known_base is None else known_base
        if width is None:
            widths = [seen.largest + 1 - base for seen in used]
            width = max([0, *widths, *(seen.header.width or 0 for seen in surveys)])
        layout = Layout(base, width)
        for seen in surveys:
            layout.checked(seen)
        if known_base is None and used:
            _warn(
                f"{used[0].text.path}: no id 0 and no header comment says where ids start, so id 1 "
                "is taken as column 0; pass zero_based=False to confirm it, or zero_based=True"
            )
        return layout

    def settle(self, texts: Sequence[Text], mapper: Mapper = map) -> Layout:
        """Settle the layout before reading, looking at no more of the texts than that takes."""
        if self.n_features is not None and self.zero_based is not None:
            return Layout(int(not self.zero_based), int(self.n_features))
        for text in texts:
            if not text.can_reread():
                raise ValueError(
                    f"{text.path} can be read only once, so n_features and zero_based must be given"
                )
        surveys = list(mapper(partial(survey, blocks=1), [t for t in texts if not t.start]))
        if self._base(surveys) is None or self._width(surveys) is None:
            surveys = list(mapper(survey, texts))
        return self.decide(surveys)


def _warn(message: str) -> None:
    """Warn at the first frame outside the package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
