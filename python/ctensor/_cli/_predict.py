"""`ctensor predict`.

The input is cut into the same parts and batches here as on a cluster, so both give the same bits.
"""

import os
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import ctensor as ct
from ctensor._cli._outputs import Csv, Npy
from ctensor._cli._progress import tracked
from ctensor._cluster import connect, map_in_order
from ctensor._files import FileError
from ctensor._serving import Model, version_of
from ctensor.io import _batches, _svmlight
from ctensor.io._formats import format_of
from ctensor.io._svmlight_ids import Layout, Mapper, Options, survey
from ctensor.io._text import Text, suffixes, writing

PART_BYTES = 16 << 20
BATCH_BYTES = 1 << 20
_TABLES: dict[str, Csv | Npy] = {".csv": Csv(), ".npy": Npy()}


@lru_cache(maxsize=4)
def _load_features(version: tuple[Any, ...]) -> Any:
    return ct.features.load(version[0])


@dataclass(frozen=True)
class Job:
    """All that a process needs to turn a part of the input into encoded output."""

    model: Model
    names: list[str]
    table: Csv | Npy
    features: tuple[Any, ...] | None
    layout: Layout | None = None  # of the svmlight inputs, once it is settled

    def _inputs(self, part: Text) -> Iterator[Any]:
        if format_of(part.path):
            yield from _batches.batches(part.path)
        elif self.features:
            yield from part.decoded(BATCH_BYTES)
        else:
            assert self.layout
            dtype = self.model.open().dtype
            for number, rows in enumerate(_svmlight.stream(part, self.layout, dtype, BATCH_BYTES)):
                if number == 0 and not part.start:
                    _svmlight.refuse_table(rows.seen)
                yield rows.X

    def batches(self, part: Text) -> Iterator[tuple[int, Any]]:
        """Yield each batch's number of rows and its encoded outputs."""
        server = self.model.open()
        for inputs in self._inputs(part):
            X = _load_features(self.features).transform(inputs) if self.features else inputs
            server.check_width(X.shape, f"the matrix made from {part.path}")
            for outputs in server.run(X, self.names):
                yield len(outputs[0].values), self.table.encode(outputs)

    def all_batches(self, part: Text) -> list[tuple[int, Any]]:
        """Do a whole part, as a task of a cluster."""
        return list(self.batches(part))


def _check_paths(arguments: Namespace) -> Csv | Npy:
    suffix, compression = suffixes(arguments.output)
    if suffix not in _TABLES or (compression and suffix == ".npy"):
        raise ValueError(f"{arguments.output}: expected a name that ends in .csv or .npy")
    for path in arguments.inputs:
        if arguments.scheduler and not Text(path).can_reread():
            raise ValueError(f"{path}: a cluster can only read regular files")
        if os.path.exists(arguments.output) and os.path.samefile(path, arguments.output):
            raise ValueError(f"{path} is both an input and the output")
    return _TABLES[suffix]


def _start_job(arguments: Namespace, table: Csv | Npy) -> Job:
    model = Model.of(arguments.model, arguments.fill)
    known = model.open().names
    names = list(dict.fromkeys(arguments.select or known))
    for name in names:
        if name not in known:
            raise ValueError(f"--select {name}: the model's outputs are {', '.join(known)}")
    return Job(model, names, table, version_of(arguments.features) if arguments.features else None)


def _plan(arguments: Namespace, job: Job, mapper: Mapper) -> tuple[Job, list[Text], int]:
    """Check the inputs against the model. Return the job, the parts and the rows' width."""
    server, parts, texts = job.model.open(), [], []
    width = server.width if arguments.n_features is None else arguments.n_features
    server.check_width((None, width), "--n-features")
    for given in arguments.inputs:
        text = Text(os.path.abspath(given) if arguments.scheduler else given)
        if not format_of(text.path):
            texts += (cut := text.split(PART_BYTES))
            parts += cut
            continue
        parts.append(text)
        shape = _batches.outline(text.path).shape
        if job.features:
            blank = ct.SparseTensor.csr([], [], [0], (0, shape[1]), dtype="float32")
            width = _feature_width(job, blank, f"{given}, a matrix of {shape[1]} columns")
        else:
            server.check_width(shape, text.path)
            if width not in (None, shape[1]):
                raise ValueError(f"{given} has {shape[1]} columns, but earlier input has {width}")
            width = shape[1]
    if job.features and texts:
        width = _feature_width(job, [""], f"{texts[0].path}, read as lines of text")
    elif texts:
        _refuse_prose(texts[0])
        layout = Options(width, arguments.zero_based).settle(texts, mapper)
        job, width = replace(job, layout=layout), layout.width
    return job, parts, width or 0


def _feature_width(job: Job, sample: Any, what: str) -> int:
    """Check that the features take `sample`, which stands for `what`, and suit the model."""
    assert job.features
    featurizer, path = _load_features(job.features), job.features[0]
    try:
        featurizer.transform(sample)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} cannot take {what}: {error}") from None
    job.model.open().check_width((None, featurizer.n_features), path)
    return int(featurizer.n_features)


def _refuse_prose(text: Text) -> None:
    """Suggest --features if the first lines are not svmlight."""
    try:
        if text.can_reread():
            survey(text, blocks=1)
    except FileError as error:
        hint = " (for lines of text, give --features)" if "numeric label" in str(error) else ""
        raise FileError(f"{error}{hint}") from None


def run(arguments: Namespace) -> None:
    """Write the model's outputs for every input row, in order."""
    job = _start_job(arguments, _check_paths(arguments))
    with ExitStack() as stack:
        file = stack.enter_context(writing(arguments.output))
        mapper: Mapper = map
        if arguments.scheduler:
            mapper = partial(map_in_order, stack.enter_context(connect(arguments.scheduler)))
        job, parts, width = _plan(arguments, job, mapper)
        results = mapper(job.all_batches if arguments.scheduler else job.batches, parts)
        outline = job.model.open().outline(width, job.names)
        job.table.write(file, outline, stack.enter_context(closing(tracked(parts, results))))
