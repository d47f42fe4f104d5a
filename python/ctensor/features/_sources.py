"""The stages that read one column of raw inputs: documents or records."""

import codecs
import re
import reprlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor.features._alphabet import alphabet, fold
from ctensor.features._errors import CellError, CellTypeError, located
from ctensor.features._inputs import Table, as_items, is_missing
from ctensor.features._stage import (
    Recipe,
    Stage,
    Use,
    Uses,
    alias,
    hashable,
    key_map,
    lexicon,
    unpack_terms,
    utf8,
)
from ctensor.features._steps import Final

# The token patterns that the extension has a scanner for. Any other goes through `re`.
_SCANNERS = {
    r"\b\w\w+\b": "long_words",
    r"\b\w{2,}\b": "long_words",
    r"\w\w+": "long_words",
    r"\w{2,}": "long_words",
    r"\b\w+\b": "all_words",
    r"\w+": "all_words",
}
_CHARACTER_UNITS = {"char": "characters", "char_wb": "word_characters"}


class _Source(Stage):
    """A stage whose rows the extension writes, doing the first steps as it goes."""

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._key_map = key_map(recipe)
        self._output, self._done = self._steps.fused(0, recipe["single"])

    def origin(self, column: int) -> str | None:
        return None

    def connect(self, uses: Uses) -> Uses:
        return {0: Use(self.takes)}

    def _located(self, error: Exception) -> Exception:
        found = error if isinstance(error, CellError) else located(error)
        if not isinstance(found, CellError) or found.column is None:
            return found
        field = self.origin(found.column)  # the extension names a column of the result
        problem = found.problem if field else "gives a feature that " + found.problem
        return CellError(found.row, field, problem)


class Documents(_Source):
    """Counts n-grams, as CountVectorizer and HashingVectorizer do."""

    takes = "documents"

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        self._decoding = (recipe["encoding"], recipe["decode_error"])
        codecs.lookup(recipe["encoding"])
        codecs.lookup_error(recipe["decode_error"])
        self._folding = lowercase, strip_accents = recipe["lowercase"], recipe["strip_accents"]
        if strip_accents not in (None, "ascii", "unicode"):
            raise ValueError(f"strip_accents={strip_accents!r} is unknown")
        if recipe["analyzer"] == "word":
            unit = _SCANNERS.get(recipe["token_pattern"].removeprefix("(?u)"), "given_tokens")
        else:
            unit = _CHARACTER_UNITS[recipe["analyzer"]]
        self._pattern = re.compile(recipe["token_pattern"]) if unit == "given_tokens" else None
        if self._pattern and self._pattern.groups > 1:
            raise ValueError(f"token_pattern={self._pattern.pattern!r} has more than one group")
        stop_words = lexicon(recipe["stop_words"])
        letters = alphabet(lowercase, strip_accents, recipe["analyzer"] == "word")
        self._analyzer = (unit, *recipe["ngram_range"], stop_words, lowercase, *letters)

    def run(self, inputs: Any) -> Table:
        documents = as_items(inputs, "documents")
        if self._pattern:
            texts = (self._decode(document, i) for i, document in enumerate(documents))
            tokens = (self._pattern.findall(fold(text, *self._folding)) for text in texts)
            documents = map(_ctensor._join_tokens, tokens)
        try:
            matrix = _ctensor._vectorize_documents(
                documents, self._decode, self._analyzer, self._key_map, self._output
            )
        except ValueError as error:
            raise self._located(error) from None
        return matrix if self._done == self._steps.count else self._finish(matrix, self._done)

    def _decode(self, document: object, position: int) -> str:
        if isinstance(document, str):
            return document
        if isinstance(document, bytes):
            try:
                return document.decode(*self._decoding)
            except UnicodeError as error:
                raise CellError(position, None, f"cannot be decoded: {error}") from None
        found = f"is {reprlib.repr(document)}, expected a str"
        if is_missing(document):
            hint = 'drop missing documents, or fill them in with ""'
            raise CellError(position, None, f"{found}: {hint}")
        raise CellTypeError(position, None, found)


class Records(_Source):
    """Reads named values, as DictVectorizer and FeatureHasher do.

    An Arrow or polars struct has a null for an absent key, and for None. It is None in the
    `nullable` fields. Without that list it is so in all, except to a hasher, which takes no None.
    """

    takes = "records"

    def __init__(self, recipe: Recipe, final: Final) -> None:
        super().__init__(recipe, final)
        aliases = {hashable(name): alias(column) for name, column in recipe["other_names"]}
        self._input_type = recipe["input_type"]
        self._reader = (self._input_type, utf8(recipe["separator"]), aliases)
        self._vocabulary = recipe["vocabulary"]
        nullable = recipe.get("nullable", None if self._vocabulary else [])
        self._nullable = None if nullable is None else frozenset(nullable)

    def origin(self, column: int) -> str | None:
        return unpack_terms(self._vocabulary)[column] if self._vocabulary else None

    def run(self, inputs: Any) -> Table:
        if self._input_type == "dict" and isinstance(inputs, Mapping):
            inputs = [inputs]
        elif self._input_type == "string" and isinstance(inputs, np.ndarray) and inputs.ndim == 2:
            inputs = inputs.tolist()
        records = as_items(inputs, "records")
        if records is not inputs and self._nullable is not None and _holds_structs(inputs):
            records = [record and _without_nulls(record, self._nullable) for record in records]
        try:
            matrix = _ctensor._vectorize_records(records, self._reader, self._key_map, self._output)
        except (TypeError, ValueError) as error:
            raise self._located(error) from None
        return matrix if self._done == self._steps.count else self._finish(matrix, self._done)


def _holds_structs(column: Any) -> bool:
    kind = column.dtype if hasattr(column, "dtype") else getattr(column, "type", "")
    return str(kind).lower().startswith("struct")


def _without_nulls(record: dict[str, Any], kept: frozenset[str]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if value is not None or name in kept}
