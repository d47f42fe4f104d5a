"""What the stages of a featurizer have in common.

A recipe describes a stage in plain data, and is what gets saved, so its keys keep their meaning for
good. Every recipe has these:

kind    which stage it is
width   how many columns it gives
single  whether scikit-learn holds the stage's values as float32
steps   what is then done to each row; see _steps.py
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ctensor import _ctensor
from ctensor.features._errors import CellError
from ctensor.features._inputs import Table, as_sparse
from ctensor.features._steps import Final, Steps

Recipe = dict[str, Any]


class Use(NamedTuple):
    """How a column that is no number is read: as "documents", "records", "categories" or "gaps"."""

    kind: str
    categories: tuple[Any, ...] = ()

    def beside(self, other: "Use") -> "Use":
        """Return the use of a column that two stages read."""
        kind = other.kind if self.kind == "gaps" else self.kind
        return Use(kind, self.categories + other.categories)


Uses = dict[int, Use]


class Stage(ABC):
    """A recipe made ready to run.

    A `final` stage gives a CSR matrix of that dtype. Any other gives what scikit-learn would hold:
    a dense or sparse table of its dtype. The column of a CellError is a position in the input.
    """

    takes = "tables"

    def __init__(self, recipe: Recipe, final: Final) -> None:
        self.width: int = recipe["width"]
        self.input_width: int = recipe.get("input_width", 1)
        self.input_names: list[str] | None = recipe.get("input_names")
        self._steps = Steps(recipe["steps"], self.width, final)

    @abstractmethod
    def run(self, inputs: Any) -> Table:
        """Return the stage's result for a batch."""

    def origin(self, column: int) -> int | str | None:
        """The input column, or the record's field, that a column of the result is made from."""
        return column

    def used(self) -> Iterable[int]:
        """The input columns that are read."""
        return range(self.input_width)

    def connect(self, uses: Uses) -> Uses:
        """Learn how the columns of the result are read, and say how those of the input are."""
        return {}

    def _finish(self, table: Table, at: int = 0, *, as_dense: bool = False) -> Table:
        try:
            if as_dense and not self._steps.keep_values:
                return self._steps.apply_as_dense(as_sparse(table))
            return self._steps.apply(table, at)
        except CellError as error:
            raise self.traced(error) from None

    def traced(self, error: CellError) -> CellError:
        """Return an error about a column of the result as one about the input."""
        return error._in_column(self.origin(error.column)) if type(error.column) is int else error


def utf8(text: str) -> bytes:
    """Encode `text` as the extension does."""
    return text.encode("utf-8", "surrogatepass")


def alias(column: int) -> bytes:
    """The spelling of a term that is not text. No text has it, since it is not UTF-8."""
    return b"\xff%d" % column


def pack_terms(terms: Iterable[object]) -> Recipe:
    """The recipe of a lexicon: the terms end to end, and where each one ends."""
    spelled = [utf8(term) if isinstance(term, str) else alias(i) for i, term in enumerate(terms)]
    ends = np.cumsum([len(term) for term in spelled], dtype=np.int64)
    return {"text": np.frombuffer(b"".join(spelled), np.uint8), "ends": ends}


def unpack_terms(terms: Recipe) -> list[str]:
    """The terms of `pack_terms`. One that was not text comes back as its column's number."""
    text, ends = terms["text"].tobytes(), terms["ends"].tolist()
    spelled = (text[start:end] for start, end in zip([0, *ends], ends, strict=False))
    return [term.removeprefix(b"\xff").decode("utf-8", "surrogatepass") for term in spelled]


def lexicon(terms: Recipe | None) -> object:
    """The extension's table of packed terms; None for None."""
    return None if terms is None else _ctensor._build_lexicon(terms["text"], terms["ends"])


def key_map(recipe: Recipe) -> tuple[object, bool]:
    """How terms become columns: by the recipe's vocabulary, or without one by their hash."""
    return lexicon(recipe["vocabulary"]), recipe["alternate_sign"]


def hashable(value: Any) -> Any:
    """`value` with tuples in place of the lists that JSON makes of them."""
    return tuple(map(hashable, value)) if isinstance(value, list) else value
