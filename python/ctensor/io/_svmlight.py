"""Reading svmlight (LIBSVM) files."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor, Tensor
from ctensor._files import FilePath
from ctensor.io._arguments import check_switch, path_list, whole
from ctensor.io._batches import regrouped
from ctensor.io._svmlight_header import Header
from ctensor.io._svmlight_ids import Layout, Options, Survey, by_file, open_rows
from ctensor.io._text import Text


class _Fields(NamedTuple):
    X: SparseTensor
    y: NDArray[np.float64] | list[tuple[float, ...]]
    qid: NDArray[np.int64] | None


class SvmlightData(_Fields):
    """The rows of an svmlight file. It unpacks as `X, y, qid`.

    X        The features, as CSR.
    y        One label for each row or, in a multilabel file, a tuple of them.
    qid      Each row's query id, if the file has them.
    weights  Each row's weight, if the file has them.
    """

    weights: NDArray[np.float64] | None = None

    def _weighted(self, weights: NDArray[np.float64] | None) -> "SvmlightData":
        if weights is not None:
            self.weights = weights
        return self


class Rows(NamedTuple):
    """Parsed rows, with their labels not yet grouped."""

    X: SparseTensor
    labels: NDArray[np.float64]
    label_counts: NDArray[np.int32]
    qids: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    seen: Survey


class _Parser:
    """Parses one text, whole or block by block. Labels are checked only if they are wanted."""

    def __init__(self, text: Text, dtype: DTypeLike, labels: bool) -> None:
        self._text, self._dtype, self._labels = text, Tensor((), dtype=dtype).dtype, labels
        if self._dtype.kind not in "biuf":
            raise TypeError(f"dtype must be real for this format, not {self._dtype}")
        self._lines = 0

    def _parse(
        self,
        header: Header,
        blocks: Iterable[memoryview],
        size: int,
        settle: Callable[[Survey], tuple[int, int]],
    ) -> Rows:
        surveys = []

        def settle_facts(*facts: int) -> tuple[int, int]:
            surveys.append(Survey(self._text, header, *facts))
            return settle(surveys[0])

        arrays = _ctensor._read_svmlight(
            blocks,
            self._lines,
            size,
            self._dtype,
            bool(header.weighted),
            self._labels,
            settle_facts,
        )
        self._lines = surveys[0].last_line
        return Rows(*arrays, surveys[0])

    def whole(self, weighted: bool | None, settle: Callable[[Survey], tuple[int, int]]) -> Rows:
        with self._text.naming_errors():
            return self._parse(*open_rows(self._text, weighted), self._text.length(), settle)

    def stream(self, layout: Layout, block_bytes: int = 0) -> Iterator[Rows]:
        count = 0
        with self._text.naming_errors():
            header, blocks = open_rows(self._text, layout.options.weighted, block_bytes)
            for block in blocks:
                rows = self._parse(header, [block], len(block), layout.checked)
                if rows.seen.commas_line:
                    header = replace(header, weighted=False)
                count += rows.seen.rows
                yield rows
        if self._text.stop is None:
            header.check_rows(self._text.path, count)


def read_part(text: Text, layout: Layout, dtype: DTypeLike) -> SparseTensor:
    """Parse the features of a text whose layout is settled."""
    return _Parser(text, dtype, labels=False).whole(layout.options.weighted, layout.checked).X


def features(text: Text, layout: Layout, dtype: DTypeLike, size: int) -> Iterator[SparseTensor]:
    """Parse the features of such a text about `size` bytes at a time."""
    evidence = None
    for rows in _Parser(text, dtype, labels=False).stream(layout, size):
        if evidence is None or not evidence.largest_line:
            evidence = rows.seen if rows.seen.rows else evidence
        yield rows.X
    if evidence and not text.start:
        refuse_table(evidence)


def refuse_table(seen: Survey) -> None:
    """Refuse a list or table of numbers, which would pass for rows of labels without features."""
    if seen.rows and not seen.largest_line and seen.header == Header(weighted=seen.header.weighted):
        found = "with commas but no id:value pairs, as in a CSV file"
        found = found if seen.commas_line else "but no id:value pairs, as in a file of labels"
        raise seen.error(seen.commas_line or seen.no_pair_line, f"found numbers {found}")


def refuse_tables(surveys: Sequence[Survey]) -> None:
    """Refuse any such file among those whose parts were surveyed."""
    for parts in by_file(surveys):
        refuse_table(max(parts, key=lambda seen: (bool(seen.largest_line), bool(seen.rows))))


class _Labeller:
    """Gives the labels and qids of every batch of one read the same form."""

    def __init__(self, multilabel: bool | None) -> None:
        check_switch(multilabel, "multilabel")
        self.multilabel = multilabel
        self.has_qid: bool | None = None

    def options(self, width: int | None, zero_based: bool | None, weighted: bool | None) -> Options:
        """Gather the caller's options. Rows with any number of labels have no weights."""
        return Options(width, zero_based, False if self.multilabel and not weighted else weighted)

    def __call__(self, rows: Rows) -> SvmlightData:
        seen = rows.seen
        if self.multilabel is None:
            if seen.commas_line:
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
            return SvmlightData(rows.X, rows.labels, qid)._weighted(rows.weights)
        labels, ends = rows.labels.tolist(), np.cumsum(rows.label_counts).tolist()
        y = [tuple(labels[start:stop]) for start, stop in pairwise([0, *ends])]
        return SvmlightData(rows.X, y, qid)._weighted(rows.weights)


def read(
    path: FilePath, options: Options, dtype: DTypeLike, multilabel: bool | None = None
) -> SvmlightData:
    """Read a whole file."""
    parser = _Parser(Text.at(path), dtype, labels=True)
    return _Labeller(multilabel)(parser.whole(options.weighted, lambda s: options.decide([s])[:2]))


def read_svmlight(
    path: FilePath,
    *,
    n_features: int | None = None,
    zero_based: bool | None = None,
    dtype: DTypeLike = "float32",
    multilabel: bool | None = None,
    weighted: bool | None = None,
) -> SvmlightData:
    """Read an svmlight file, which may end in .gz, .bz2 or .xz, into `X`, `y` and `qid`.

    `zero_based`, a header comment or the ids themselves say where ids start. If nothing does, a
    file of known width is refused, and any other starts at 1, with a warning. `n_features` defaults
    to the header's, else to the least that holds every id. `y` is a list of tuples if `multilabel`,
    which by default it is when some row has no label or several. `weighted` says whether rows
    start with label:weight, where the file leaves doubt.
    """
    options = _Labeller(multilabel).options(n_features, zero_based, weighted)
    return read(path, options, dtype, multilabel)


def iter_svmlight(
    path: FilePath | Sequence[FilePath],
    batch_rows: int,
    *,
    n_features: int | None = None,
    zero_based: bool | None = None,
    dtype: DTypeLike = "float32",
    multilabel: bool | None = None,
    weighted: bool | None = None,
) -> Iterator[SvmlightData]:
    """Read one file, or several as one, `batch_rows` rows at a time and in bounded memory.

    The arguments are those of `read_svmlight`. Every batch has the same base and width: unless
    the arguments or the files' first lines give both, the ids are looked over beforehand. The
    default of `multilabel` is taken from the first rows.
    """
    batch_rows = whole(batch_rows, "batch_rows", least=1)
    texts, label = [Text.at(name) for name in path_list(path, "path")], _Labeller(multilabel)
    parsers = [_Parser(text, dtype, labels=True) for text in texts]
    layout = label.options(n_features, zero_based, weighted).settle(texts)
    blocks = (label(rows) for one in parsers for rows in one.stream(layout) if rows.seen.rows)
    return map(_joined, regrouped(blocks, batch_rows, lambda block: len(block.y)))


def _joined(runs: list[tuple[Any, slice]]) -> SvmlightData:
    first = runs[0][0]
    parts, labels = [data.X[run] for data, run in runs], [data.y[run] for data, run in runs]
    joined = SvmlightData(
        parts[0] if len(parts) == 1 else _ctensor.vstack(parts),
        list(chain(*labels)) if isinstance(first.y, list) else np.concatenate(labels),
        None if first.qid is None else np.concatenate([data.qid[run] for data, run in runs]),
    )
    if all(data.weights is None for data, _ in runs):
        return joined
    weights = [
        np.ones(run.stop - run.start) if data.weights is None else data.weights[run]
        for data, run in runs
    ]
    return joined._weighted(np.concatenate(weights))
