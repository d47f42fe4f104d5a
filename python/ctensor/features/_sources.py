"""The stages that read raw inputs: documents, records, categories and numbers."""

import codecs
import math
import re
import reprlib
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from ctensor import _ctensor
from ctensor._ctensor import SparseTensor
from ctensor.features._alphabet import alphabet, fold
from ctensor.features._inputs import Frame, as_items, as_matrix, as_table, column_array
from ctensor.features._stage import Recipe, Stage, alias, hashable, key_map, lexicon, utf8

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


class Documents(Stage):
    """Counts n-grams, as CountVectorizer and HashingVectorizer do."""

    takes = "documents"

    def __init__(self, recipe: Recipe, final: bool) -> None:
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
        self._key_map = key_map(recipe)

    def run(self, inputs: Any) -> SparseTensor:
        documents = as_items(inputs, "documents")
        if self._pattern:
            texts = (self._decode(document, i) for i, document in enumerate(documents))
            tokens = (self._pattern.findall(fold(text, *self._folding)) for text in texts)
            documents = map(_ctensor._join_tokens, tokens)
        return _ctensor._vectorize_documents(
            documents, self._decode, self._analyzer, self._key_map, self._output
        )

    def _decode(self, document: object, position: int) -> str:
        if isinstance(document, str):
            return document
        if isinstance(document, bytes):
            try:
                return document.decode(*self._decoding)
            except UnicodeError as error:
                raise ValueError(f"inputs[{position}] cannot be decoded: {error}") from None
        found = f"inputs[{position}] is {reprlib.repr(document)}, expected a str"
        if _is_missing(document):
            raise ValueError(f'{found}: drop missing documents, or fill them in with ""')
        raise TypeError(found)


def _is_missing(value: object) -> bool:
    is_nan = isinstance(value, (float, np.floating)) and math.isnan(value)
    return is_nan or value is None or type(value).__name__ == "NAType"


class Records(Stage):
    """Reads named values, as DictVectorizer and FeatureHasher do."""

    takes = "records"

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        aliases = {hashable(name): alias(column) for name, column in recipe["other_names"]}
        self._input_type = recipe["input_type"]
        self._reader = (self._input_type, utf8(recipe["separator"]), aliases)
        self._key_map = key_map(recipe)

    def run(self, inputs: Any) -> SparseTensor:
        if self._input_type == "dict" and isinstance(inputs, Mapping):
            inputs = [inputs]
        elif self._input_type == "string" and isinstance(inputs, np.ndarray) and inputs.ndim == 2:
            inputs = inputs.tolist()
        records = as_items(inputs, "records")
        return _ctensor._vectorize_records(records, self._reader, self._key_map, self._output)


class TableStage(Stage):
    """A stage that was fitted on `input_width` columns, perhaps with `input_names`."""

    takes = "tables"

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        self._columns: tuple[int, list[str] | None] = (recipe["input_width"], recipe["input_names"])


class Numbers(TableStage):
    """Takes numbers as they are, ahead of its steps."""

    def run(self, inputs: Any) -> SparseTensor:
        return self._reweigh(as_matrix(as_table(inputs, *self._columns)))


class Categories(TableStage):
    """Sets one column for each feature's value, as OneHotEncoder does.

    A feature lists its `categories` and their `columns`, and gives the column for an `unknown`
    value. Column -1 is none.
    """

    def __init__(self, recipe: Recipe, final: bool) -> None:
        super().__init__(recipe, final)
        self._on_unknown = {"error": "error", "warn": "warn", "ignore": None}[recipe["on_unknown"]]
        self._features = []
        for feature in recipe["features"]:
            keys = (math.nan if key != key else hashable(key) for key in feature["categories"])
            table = dict(zip(keys, map(int, feature["columns"]), strict=True))
            self._features.append((table, math.nan, feature["unknown"]))

    def run(self, inputs: Any) -> SparseTensor:
        table = as_table(inputs, *self._columns)
        if isinstance(table, SparseTensor):
            table = table.toarray()
        codes = np.empty((len(self._features), table.shape[0]), np.int32)
        for i, feature in enumerate(self._features):
            name = table.names[i] if isinstance(table, Frame) else i
            values = column_array(table[:, i]).tolist()
            try:
                row = _ctensor._find_categories(values, *feature, codes[i])
            except TypeError as error:
                raise TypeError(f"column {name!r} must hold categories: {error}") from None
            if row >= 0 and self._on_unknown:
                found = f"row {row} has the unknown category {values[row]!r} in column {name!r}"
                if self._on_unknown == "error":
                    raise ValueError(f"{found}, expected one of {reprlib.repr(list(feature[0]))}")
                # The same words each time, or Python would remember a warning for every row.
                warnings.warn(f"column {name!r} has unknown categories", stacklevel=3)
        return _ctensor._one_hot(codes.reshape(-1), len(codes), self._output)
