"""`ctensor predict`.

The input is cut into the same parts and batches here as on a cluster, so both give the same bits.
"""

import os
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from ctensor._cli._inputs import Inputs, Part, RowCounter
from ctensor._cli._outputs import Csv, Npy, Parquet, Writer
from ctensor._cli._progress import progress
from ctensor._cli._scorers import Files
from ctensor._cluster import connect, map_in_order
from ctensor.io._formats import CSV, NPY, PARQUET, Format, find_format
from ctensor.io._text import Text, writing

_WRITERS: dict[Format | None, Writer] = {CSV: Csv(), PARQUET: Parquet(), NPY: Npy()}


class Encoded(NamedTuple):
    """Some rows of the output, and the bytes of input that they stand for."""

    rows: int
    size: int
    content: Any


@dataclass(frozen=True)
class Job:
    """All that a process needs to turn a part of the input into encoded output."""

    files: Files
    names: list[str]
    keep: list[str]
    writer: Writer

    def batches(self, part: Part) -> Iterator[Encoded]:
        """Do a part, a run of rows at a time."""
        for runs, kept, size in part.score(self.files.open(), self.names):
            start = 0
            for outputs in runs:
                stop = start + len(outputs[0].values)
                columns = {n: column[start:stop] for n, column in zip(self.keep, kept, strict=True)}
                yield Encoded(stop - start, size // len(runs), self.writer.encode(outputs, columns))
                start = stop

    def all_batches(self, part: Part) -> list[Encoded]:
        """Do a whole part, as a task of a cluster."""
        return list(self.batches(part))


def _check_paths(arguments: Namespace) -> Writer:
    if (writer := _WRITERS.get(find_format(arguments.output))) is None:
        raise ValueError(f"{arguments.output}: expected a name that ends in .parquet, .csv or .npy")
    for path in arguments.inputs:
        if arguments.scheduler and not Text(path).can_reread():
            raise ValueError(f"{path}: a cluster can only read regular files")
        if os.path.exists(arguments.output) and os.path.samefile(path, arguments.output):
            raise ValueError(f"{path} is both an input and the output")
    return writer


def _start_job(arguments: Namespace, writer: Writer) -> Job:
    files = Files.of(arguments.model, arguments.features, arguments.fill)
    known = files.open().output_names
    names = list(dict.fromkeys(arguments.select or known))
    for name in names:
        if name not in known:
            raise ValueError(f"--select {name}: the model's outputs are {', '.join(known)}")
    return Job(files, names, arguments.keep, writer)


def _with_parts(
    mapper: Callable[[Any, Any], Any], work: Callable[[Part], Iterable[Encoded]], inputs: Inputs
) -> Iterator[tuple[Iterable[Encoded], Part]]:
    """Pair each result with its part, holding only the parts that are under way."""
    pending: deque[Part] = deque()

    def noted(part: Part) -> Part:
        pending.append(part)
        return part

    return ((result, pending.popleft()) for result in mapper(work, map(noted, inputs.parts())))


def _contents(
    job: Job, results: Iterable[tuple[Iterable[Encoded], Part]], advance: Callable[[int, int], None]
) -> Iterator[Any]:
    """Yield the batches that have rows or, if none has, one that shows the columns."""
    counter, written, empty = RowCounter(), 0, None
    for batches, part in results:
        rows = 0
        for batch in batches:
            advance(batch.rows, batch.size)
            if not batch.rows:
                empty = batch.content
                continue
            rows, written = rows + batch.rows, written + 1
            if written == 2:
                job.files.open().check_divisible()
            yield batch.content
        counter.add(part, rows)
    if not written:
        yield empty


def run(arguments: Namespace) -> None:
    """Write the model's outputs for every input row, in order."""
    arguments.keep = list(dict.fromkeys(arguments.keep))
    job = _start_job(arguments, _check_paths(arguments))
    with ExitStack() as stack:
        file = stack.enter_context(writing(arguments.output))
        mapper: Callable[[Any, Any], Any] = map
        if arguments.scheduler:
            mapper = partial(map_in_order, stack.enter_context(connect(arguments.scheduler)))
        inputs = Inputs(arguments, job.files.open(), mapper)
        results = _with_parts(
            mapper, job.all_batches if arguments.scheduler else job.batches, inputs
        )
        job.writer.write(file, _contents(job, results, stack.enter_context(progress(inputs.size))))
