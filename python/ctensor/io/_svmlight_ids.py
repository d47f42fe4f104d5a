"""What the ids of svmlight files mean: which is the first column, and how many there are."""

import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from ctensor import _ctensor
from ctensor._files import FileError
from ctensor.io._arguments import check_switch, whole
from ctensor.io._svmlight_header import Header
from ctensor.io._text import Text

Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]

_FIRST_ROW_IS_PAIR = re.compile(rb"(?:\xef\xbb\xbf)?(?:[ \t\r]*+(?:#.*+)?\n)*+[-+.\deE]++:")


class Survey(NamedTuple):
    """What some lines held. Each `_line` is the first of its kind, or 0 if there was none.

    From `zero_line` on, they are the events of csrc/text/svmlight.h.
    """

    text: Text
    header: Header
    rows: int
    last_line: int
    largest: int
    largest_line: int
    zero_line: int
    unsorted_line: int
    qid_line: int
    no_qid_line: int
    multilabel_line: int
    commas_line: int
    pair_line: int
    no_pair_line: int
    says_zero_line: int
    says_one_line: int

    def error(self, line: int, cause: str) -> FileError:
        """Make the error for one of these lines."""
        return FileError(f"{self.text.path}, line {line + self.text.lines_before()}: {cause}")

    def check_leading_pairs(self) -> None:
        """Refuse rows that start with a:b, unless something says what that is."""
        if self.pair_line and self.header.weighted is None and not self.commas_line:
            raise self.error(
                self.pair_line,
                "the first pair is label:weight, or else a feature of a row with no label; "
                "pass weighted=True or weighted=False",
            )


def _has_weights(text: Text, block: memoryview) -> bool:
    """Whether every row starts with a pair that, in some row, cannot be the first feature."""
    readings = {}
    for weighted in (False, True) if _FIRST_ROW_IS_PAIR.match(block) else ():
        with suppress(ValueError):
            facts = _ctensor._survey_svmlight([block], weighted)
            readings[weighted] = Survey(text, Header(), *facts)
    if True not in readings or False not in readings:
        return True in readings
    plain, weighted_ids = readings[False], readings[True]
    return bool(plain.unsorted_line and not plain.no_pair_line and not weighted_ids.unsorted_line)


def open_rows(
    text: Text, weighted: bool | None, block_bytes: int = 0
) -> tuple[Header, Iterator[memoryview]]:
    """Return the header of the text's file, and the text's blocks."""
    blocks = text.blocks(block_bytes)
    top = list(islice(Text(text.path, stamp=text.stamp).blocks() if text.start else blocks, 1))
    header = Header.read(top[0]) if top else Header()
    if weighted is not None:
        header = replace(header, weighted=weighted)
    elif top and header.weighted is None and _has_weights(text, top[0]):
        header = replace(header, weighted=True)
    return header, blocks if text.start else chain(top, blocks)


def survey(text: Text, blocks: int | None = None, weighted: bool | None = None) -> Survey:
    """Look over the ids of a text, or of its first few blocks."""
    with text.naming_errors():
        header, lines = open_rows(text, weighted)
        facts = _ctensor._survey_svmlight(islice(lines, blocks), bool(header.weighted))
    return Survey(text, header, *facts)


class Layout(NamedTuple):
    """Id `base` is column 0 of `width`. `options` is what the caller said."""

    base: int
    width: int
    options: "Options"

    def checked(self, seen: Survey) -> tuple[int, int]:
        """Return the base and the width, unless the lines contradict them."""
        seen.check_leading_pairs()
        other = seen.says_zero_line if self.base else seen.says_one_line
        if other and seen.largest_line and self.options.zero_based is None:
            raise seen.error(
                other,
                f"this comment says that ids start at {1 - self.base}, but other rows' start at "
                f"{self.base}; were two files joined?",
            )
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
        return self.base, self.width


def by_file(surveys: Sequence[Survey]) -> list[list[Survey]]:
    """Group the surveys of consecutive parts."""
    files: list[list[Survey]] = []
    for seen in surveys:
        if not seen.text.start:
            files.append([])
        files[-1].append(seen)
    return files


@dataclass(frozen=True)
class Options:
    """What the caller said about the layout; None leaves it to the files."""

    n_features: int | None = None
    zero_based: bool | None = None
    weighted: bool | None = None
    may_assume: bool = True  # that ids start at 1; convert and predict never assume it

    def __post_init__(self) -> None:
        if self.n_features is not None:
            whole(self.n_features, "n_features", least=0)
        check_switch(self.zero_based, "zero_based")
        check_switch(self.weighted, "weighted")

    def _width_of(self, seen: Survey) -> int | None:
        return seen.header.width if self.n_features is None else int(self.n_features)

    def _base_of(self, parts: Sequence[Survey]) -> int | None:
        """Return the base of one file, if the caller or that file makes it certain."""
        if self.zero_based is not None:
            return int(not self.zero_based)
        if parts[0].header.base is not None:
            return parts[0].header.base
        if any(seen.zero_line for seen in parts):
            return 0
        width = self._width_of(parts[0])
        reaches_width = width is not None and any(seen.largest >= width for seen in parts)
        return 1 if reaches_width else None

    def _base(self, files: list[list[Survey]]) -> int:
        used = [parts for parts in files if any(seen.largest_line for seen in parts)]
        first = {self._base_of(parts): parts[0].text.path for parts in reversed(used)}
        if 0 in first and 1 in first:
            raise FileError(
                f"{first[0]}: its ids are zero-based, and those of {first[1]} one-based; "
                "files that are read together must agree"
            )
        if None not in first:
            return next(iter(first), None) or 0
        doubt = f"{first[None]}: no id 0 and no header comment says where its ids start"
        has_width = any(self._width_of(parts[0]) is not None for parts in used)
        if has_width or len(first) > 1 or not self.may_assume:
            raise FileError(
                f"{doubt}; pass zero_based=True if at 0, as scikit-learn writes them, "
                "or zero_based=False if at 1, as LIBSVM does"
            )
        _warn(
            f"{doubt}, so id 1 is taken as column 0; "
            "pass zero_based=False to confirm it, or zero_based=True"
        )
        return 1

    def _layout(self, surveys: Sequence[Survey]) -> Layout:
        for seen in surveys:
            seen.check_leading_pairs()
        base, widths = self._base(by_file(surveys)), []
        for seen in surveys:
            declared = self._width_of(seen)
            widths.append(seen.largest + 1 - base if seen.largest_line else 0)
            if declared is not None:
                widths[-1] = declared
        layout = Layout(base, max(widths), self)
        for seen in surveys:
            layout.checked(seen)
        return layout

    def decide(self, surveys: Sequence[Survey]) -> Layout:
        """Settle the layout from surveys of every part of every file, in order."""
        for parts in by_file(surveys):
            parts[0].header.check_rows(parts[0].text.path, sum(seen.rows for seen in parts))
        return self._layout(surveys)

    def settle(self, texts: Sequence[Text], mapper: Mapper = map) -> Layout:
        """Settle the layout before reading, looking at no more of the texts than that takes."""
        if self.n_features is not None and self.zero_based is not None:
            return Layout(int(not self.zero_based), int(self.n_features), self)
        for text in texts:
            if not text.can_reread():
                raise ValueError(
                    f"{text.path} can be read only once, so n_features and zero_based must be given"
                )
        look = partial(survey, weighted=self.weighted)
        tops = list(mapper(partial(look, blocks=1), [text for text in texts if not text.start]))
        if all(
            top.largest_line and None not in (self._base_of([top]), self._width_of(top))
            for top in tops
        ):
            return self._layout(tops)
        return self.decide(list(mapper(look, texts)))


def _warn(message: str) -> None:
    """Warn at the first frame outside the package."""
    package = os.path.dirname(os.path.dirname(__file__)) + os.sep
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
