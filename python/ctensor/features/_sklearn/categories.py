"""Recipes of the estimators that read records and categories."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor.features._sklearn.common import (
    _COUNTS,
    _FLOATS,
    Reader,
    _by_column,
    _check_dtype,
    _dense_unless,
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
    recipe = _recipe(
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
    return _dense_unless(vectorizer.sparse, recipe)


def _categories(encoder: Any, index: int) -> list[Any]:
    return [_plain(value, encoder, "category") for value in encoder.categories_[index]]


def _rare(encoder: Any, index: int, categories: list[Any]) -> NDArray[np.bool_]:
    infrequent = getattr(encoder, "infrequent_categories_", None)
    values = () if infrequent is None or infrequent[index] is None else infrequent[index]
    rare = {_plain(value, encoder, "category") for value in values}
    return np.array([category in rare for category in categories], bool)


def _groups(is_rare: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Frequent categories are numbered first, then the others as one."""
    return np.where(is_rare, np.sum(~is_rare), np.cumsum(~is_rare) - 1)


def _one_hot_feature(encoder: Any, index: int, first_column: int) -> Recipe:
    categories = _categories(encoder, index)
    is_rare = _rare(encoder, index, categories)
    groups = _groups(is_rare)
    columns = groups + first_column
    if encoder.drop_idx_ is not None and encoder.drop_idx_[index] is not None:
        dropped = groups[encoder.drop_idx_[index]]
        columns = np.where(groups == dropped, -1, columns - (groups > dropped))
    joins_rare = is_rare.any() and encoder.handle_unknown in ("infrequent_if_exist", "warn")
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
    recipe = _recipe(
        "categories",
        columns,
        encoder.dtype,
        features=features,
        on_unknown=on_unknown,
        **_input_columns(encoder, width),
    )
    return _dense_unless(encoder.sparse_output, recipe)


def _lookup(encoder: Any, width: int | None, tables: list[Any], dtype: Any, strict: bool) -> Recipe:
    """A feature's table has a row for each category, and a last one for unknown values."""
    features, start = [], 0
    for index, table in enumerate(tables):
        rows = np.arange(start, start := start + len(table), dtype=np.int64)
        categories = _categories(encoder, index)
        features.append({"categories": categories, "columns": rows[:-1], "unknown": start - 1})
    values = np.concatenate(tables, dtype=np.float64)
    return _recipe(
        "lookup",
        len(tables) * values[0].size,
        features=features,
        values=values.ravel(),
        dtype=np.dtype(dtype).name,
        on_unknown="error" if strict else "ignore",
        **_input_columns(encoder, width),
    )


def _ordinal_encoder(encoder: Any, width: int | None) -> Recipe:
    strict, tables = encoder.handle_unknown == "error", []
    for index in range(len(_fitted(encoder, "categories_"))):
        categories = _categories(encoder, index)
        missing = [encoder.encoded_missing_value] if categories[-1] is math.nan else []
        numbered = _groups(_rare(encoder, index, categories[: len(categories) - len(missing)]))
        tables.append([*numbered, *missing, 0 if strict else encoder.unknown_value])
    return _lookup(encoder, width, tables, encoder.dtype, strict)


def _target_encoder(encoder: Any, width: int | None) -> Recipe:
    encodings = _fitted(encoder, "encodings_")
    means = np.atleast_1d(encoder.target_mean_)
    tables = [
        np.vstack([np.transpose(encodings[start : start + len(means)]), means])
        for start in range(0, len(encodings), len(means))
    ]
    return _lookup(encoder, width, tables, np.float64, strict=False)


READERS: dict[str, Reader] = {
    "FeatureHasher": _feature_hasher,
    "DictVectorizer": _dict_vectorizer,
    "OneHotEncoder": _one_hot_encoder,
    "OrdinalEncoder": _ordinal_encoder,
    "TargetEncoder": _target_encoder,
}
