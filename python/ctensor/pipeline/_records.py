"""Learning from the sample what a null means in a struct of records."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ctensor.features import Featurizer
from ctensor.features._inputs import as_items, as_table
from ctensor.features._stage import Recipe


def with_nullable_fields(featurizer: Featurizer, sample: Any) -> Recipe:
    """Return its recipe, in which a null is an absent key if that is the only gap in `sample`."""
    columns = _record_columns(featurizer, sample)
    names = {name for column in columns for name in _nullable(as_items(column, "records"))}
    return _marked(featurizer._recipe, sorted(names))


def _record_columns(featurizer: Featurizer, sample: Any) -> Iterator[Any]:
    if featurizer.takes == "records":
        yield sample
    for column in featurizer.columns:
        if column.type == "records":
            table = as_table(sample, featurizer.n_inputs, featurizer._stage.input_names)
            yield table[:, column.position]


def _nullable(items: Iterable[Any]) -> set[str]:
    """The fields that are None in some record, or that every record has."""
    records = [item for item in items if isinstance(item, Mapping)]
    counts = Counter(name for record in records for name in record)
    names = {name for name, count in counts.items() if count == len(records)}
    names |= {name for record in records for name, value in record.items() if value is None}
    return {name for name in names if isinstance(name, str)}


def _marked(recipe: Recipe, names: list[str]) -> Recipe:
    if recipe["kind"] == "records" and recipe["vocabulary"]:
        return {**recipe, "nullable": names}
    if recipe["kind"] == "chain":
        return {**recipe, **{key: _marked(recipe[key], names) for key in ("first", "second")}}
    if "parts" in recipe:
        return {**recipe, "parts": [_marked(part, names) for part in recipe["parts"]]}
    return recipe
