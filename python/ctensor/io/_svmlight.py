"""Reading svmlight (LIBSVM) files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath
from ctensor.io._arguments import check_switch, path_list, whole
from ctensor.io._svmlight_ids import Header, Layout, Options, Survey
from ctensor.io._text import Text


class SvmlightData(NamedTuple):
    """The rows of an svmlight file.

    X    The features, as CSR.
    y    One label for each row or, in a multilabel file, a tuple of them.
    qid  Each row's query id, if the file has them.
    """

    X: SparseTensor
    y: NDArray[np.float64] | list[tuple[float, ...]]
    qid: NDArray[np.int64] | None


class Rows(NamedTuple):
    """Parsed rows, with their labels not yet grouped."""

    X: SparseTensor
    labels: NDArray[np.float64]
    label_counts: NDArray[np.int32]
    qids: NDArray[np.int64]
    seen: Survey


def _parse(
    text: Text,
    blocks: Iterable[memoryview],
    dtype: DTypeLike,
    settle: Callable[[Survey], Layout],
    *,
    lines_before: int = 0,
    expected_bytes: int = 0,
) -> Rows:
    header, surveys = Header(), []

    def settle_facts(*facts: int) -> Layout:
        surveys.append(Survey(text, header, *facts))
        return settle(surveys[0])

    with text.naming_errors():
        arrays = _ctensor._read_svmlight(
            header.watch(blocks), lines_before, expected_bytes, dtype, settle_facts
        )
    return Rows(*arrays, surveys[0])


def read_part(text: Text, layout: Layout, dtype: DTypeLike) -> SparseTensor:
    """Parse the features of a text whose layout is settled."""
    return _parse(text, text.blocks(), dtype, layout.checked, expected_bytes=text.length()).X


def stream(text: Text, layout: Layout, dtype: DTypeLike, block_bytes: int = 0) -> Iterator[Rows]:
    """Parse a text block by block."""
    lines = 0
    with text.naming_errors():
        for block in text.blocks(block_bytes):
            rows = _parse(
                text, [block], dtype, layout.checked, lines_before=lines, expected_bytes=len(block)
            )
            lines = rows.seen.last_line
            yield rows


def refuse_table(seen: Survey) -> None:
    """Refuse comma-separated numbers, which would pass for rows of labels without features."""
    if seen.multilabel_line and not seen.largest_line and seen.header.base is None:
        raise seen.error(
            seen.multilabel_line,
            "found numbers with commas but no id:value pairs, as in a CSV file",
        )


class _Labeller:
    """Gives the labels and qids of every batch of one read the same form."""

    def __init__(self, multilabel: bool | None) -> None:
        check_switch(multilabel, "multilabel")
        self.multilabel = multilabel
        self.has_qid: bool | None = None

    def __call__(self, rows: Rows) -> SvmlightData:
        seen = rows.seen
        if self.multilabel is None:
            refuse_table(seen)
            self.multilabel = bool(seen.multilabel_line)
        if self.has_qid is None:
            self.has_qid = 0 < seen.qid_line < (seen.no_qid_line or seen.qid_line + 1)
        if stray := seen.no_qid_line if self.has_qid else seen.qid_line:
            found = "no qid, but earlier rows have one"
            raise seen.error(stray, found if self.has_qid else "a qid, but earlier rows have none")
        if seen.multilabel_line and not self.multilabel:
            raise seen.error(
                seen.multilabel_line, "expected one label; pass multilabel=True to allow any number"
            )
        qid = rows.qids if self.has_qid else None
        if not self.multilabel:
            return SvmlightData(rows.X, rows.labels, qid)
        labels, ends = rows.labels.tolist(), np.cumsum(rows.label_counts).tolist()
        return SvmlightData(rows.X, [tuple(labels[a:b]) for a, b in pairwise([0, *ends])], qid)


def read_svmlight(
    path: FilePath,
    *,
    n_features: int | None = None,
    zero_based: bool | None = None,
    dtype: DTypeLike = "float32",
    multilabel: bool | None = None,
) -> SvmlightData:
    """Read an svmlight file, which may end in .gz, .bz2 or .xz, into `X`, `y` and `qid`.

    Ids start at 1 unless `zero_based`, a header comment or an id 0 says otherwise. Where nothing
    settles it, there is a warning. `n_features` defaults to the header's, else to the least that
    holds every id. `y` is a list of tuples if `multilabel`, which by default it is when some row
    has no label or several.
    """
    text, options, label = Text.at(path), Options(n_features, zero_based), _Labeller(multilabel)

    def decide(seen: Survey) -> Layout:
        return options.decide([seen])

    return label(_parse(text, text.blocks(), dtype, decide, expected_bytes=text.length()))


def iter_svmlight(
    path: FilePath | Sequence[FilePath],
    batch_rows: int,
    *,
    n_features: int | None = None,
    zero_based: bool | None = None,
    dtype: DTypeLike = "float32",
    multilabel: bool | None = None,
) -> Iterator[SvmlightData]:
    """Read one file, or several as one, `batch_rows` rows at a time and in bounded memory.

    The arguments are those of `read_svmlight`. Every batch has the same base and width: unless
    the arguments or the files' first lines give both, the ids are looked over beforehand. The
    default of `multilabel` is taken from the first rows.
    """
    batch_rows = whole(batch_rows, "batch_rows", least=1)
    texts = [Text(name) for name in path_list(path, "path")]
    label, layout = _Labeller(multilabel), Options(n_features, zero_based).settle(texts)
    blocks = chain.from_iterable(stream(text, layout, dtype) for text in texts)
    return _rebatch((label(rows) for rows in blocks if rows.seen.rows), batch_rows)


def _joined(parts: list[SvmlightData]) -> SvmlightData:
    if len(parts) == 1:
        return parts[0]
    features, labels, qids = zip(*parts, strict=True)
    return SvmlightData(
        _ctensor.vstack(features),
        list(chain(*labels)) if isinstance(labels[0], list) else np.concatenate(labels),
        None if qids[0] is None else np.concatenate(qids),
    )


def _rebatch(blocks: Iterable[SvmlightData], batch_rows: int) -> Iterator[SvmlightData]:
    parts, missing = [], batch_rows
    for X, y, qid in blocks:
        start = 0
        while start < len(y):
            run = slice(start, min(start + missing, len(y)))
            parts.append(SvmlightData(X[run], y[run], None if qid is None else qid[run]))
            start, missing = run.stop, missing - (run.stop - start)
            if not missing:
                yield _joined(parts)
                parts, missing = [], batch_rows
    if parts:
        yield _joined(parts)
