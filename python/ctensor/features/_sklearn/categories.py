"""Recipes of the estimators that read records and categories."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ctensor.features._sklearn.common import (
    _COUNTS,
    _FLOATS,
    _by_column,
    _check_dtype,
    _fitted,
    _input_columns,
    _plain,
    _recipe,
)
from ctensor.features._stage import Recipe, pack_terms


def _feature_hasher(hasher: Any, width: int | None) -> Recipe:
    _check_dtype(hasher, _COUNTS if hasher.input_type == "string" else _FLOATS)
    return _recipe(
        "records",
        hasher.n_features,
        hasher.dtype,
        input_type=hasher.input_type,
        separator="=",
        vocabulary=None,
        other_names=[],
        alternate_sign=bool(hasher.alternate_sign),
    )


def _dict_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    _check_dtype(vectorizer, _FLOATS)
    names = _by_column(_fitted(vectorizer, "vocabulary_"))
    return _recipe(
        "records",
        len(names),
        vectorizer.dtype,
        input_type="dict",
        separator=vectorizer.separator,
        vocabulary=pack_terms(names),
        other_names=[
            [_plain(name, vectorizer, "feature name"), column]
            for column, name in enumerate(names)
            if not isinstance(name, str)
        ],
        alternate_sign=False,
    )


def _one_hot_feature(encoder: Any, index: int, first_column: int) -> Recipe:
    """Frequent categories come first, then the others as one. A dropped one has no column."""

    def plain(values: Iterable[Any]) -> list[Any]:
        return [_plain(value, encoder, "category") for value in values]

    categories = plain(encoder.categories_[index])
    infrequent = getattr(encoder, "infrequent_categories_", None)
    rare = set() if infrequent is None or infrequent[index] is None else {*plain(infrequent[index])}
    is_rare = np.array([category in rare for category in categories])
    groups = np.where(is_rare, len(categories) - len(rare), np.cumsum(~is_rare) - 1)
    columns = groups + first_column
    if encoder.drop_idx_ is not None and encoder.drop_idx_[index] is not None:
        dropped = groups[encoder.drop_idx_[index]]
        columns = np.where(groups == dropped, -1, columns - (groups > dropped))
    joins_rare = rare and encoder.handle_unknown in ("infrequent_if_exist", "warn")
    unknown = int(columns[is_rare][0]) if joins_rare else -1
    return {"categories": categories, "columns": columns.astype(np.int64), "unknown": unknown}


def _one_hot_encoder(encoder: Any, width: int | None) -> Recipe:
    features, columns = [], 0
    for index in range(len(_fitted(encoder, "categories_"))):
        features.append(_one_hot_feature(encoder, index, columns))
        columns = max(columns, features[-1]["columns"].max() + 1)
    on_unknown = encoder.handle_unknown
    if on_unknown not in ("error", "warn"):
        on_unknown = "ignore" if encoder.drop is None else "warn"
    return _recipe(
        "categories",
        columns,
        encoder.dtype,
        features=features,
        on_unknown=on_unknown,
        **_input_columns(encoder, width),
    )
