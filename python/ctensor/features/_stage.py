"""What the stages of a featurizer have in common.

A recipe describes a stage in plain data, and is what gets saved, so its keys keep their meaning for
good. Every recipe has these:

kind    which stage it is
width   how many columns it gives
single  whether scikit-learn holds the stage's values as float32
steps   what is then done to each row: a name from csrc/features/steps.c, with the `number` or
        the `factors` that it needs
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor

Recipe = dict[str, Any]


class Stage(ABC):
    """A recipe made ready to run. Only a `final` stage rounds its result to float32."""

    takes: str

    def __init__(self, recipe: Recipe, final: bool) -> None:
        self.width: int = recipe["width"]
        self._final = final
        self._steps = tuple(
            (step["name"], step.get("number", 0.0), step.get("factors")) for step in recipe["steps"]
        )
        self._output = self._output_for(recipe["single"])

    @abstractmethod
    def run(self, inputs: Any) -> SparseTensor:
        """Return the stage's CSR matrix for a batch."""

    def _output_for(self, single: bool) -> tuple[object, ...]:
        return (self.width, self._steps, single, not (self._final or single))

    def _reweigh(self, matrix: SparseTensor) -> SparseTensor:
        return _ctensor._reweigh(matrix, self._output_for(matrix.dtype == np.float32))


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


def lexicon(terms: Recipe | None) -> object:
    """The extension's table of packed terms; None for None."""
    return None if terms is None else _ctensor._build_lexicon(terms["text"], terms["ends"])


def key_map(recipe: Recipe) -> tuple[object, bool]:
    """How terms become columns: by the recipe's vocabulary, or without one by their hash."""
    return lexicon(recipe["vocabulary"]), recipe["alternate_sign"]


def hashable(value: Any) -> Any:
    """`value` with tuples in place of the lists that JSON makes of them."""
    return tuple(map(hashable, value)) if isinstance(value, list) else value
