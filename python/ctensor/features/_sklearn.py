"""Reading recipes off fitted scikit-learn estimators.

Estimators are known by their exact class, since a subclass may do anything. Nothing here imports
scikit-learn: whoever has an estimator has done that already.
"""

import math
import reprlib
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ctensor.features._stage import Recipe, pack_terms

_Reader = Callable[[Any, int | None], Recipe]

_FLOATS = (np.float32, np.float64)
_COUNTS = (*_FLOATS, np.int32, np.int64)
_REFUSE_NAN = {"name": "refuse_nan"}


def describe(estimator: Any, width: int | None = None) -> Recipe:
    """Return the recipe of `estimator`, whose input is known to have `width` columns, if given."""
    if _is(estimator, "passthrough") and width is not None:
        return _numbers(estimator, width, [])
    if reader := _reader(estimator):
        return reader(estimator, width)
    supported = ", ".join(name for name in _READERS if name != "FunctionTransformer")
    hint = "; cut a pipeline before it, as in pipeline[:-1], and export the rest to ONNX"
    raise TypeError(
        f"{type(estimator).__name__} cannot be converted, expected one of scikit-learn's "
        + supported
        + (hint if hasattr(estimator, "fit") else "")
    )


def _reader(estimator: Any) -> _Reader | None:
    kind = type(estimator)
    return _READERS.get(kind.__name__) if kind.__module__.startswith("sklearn.") else None


# ---- What the readers share ----


def _refuse(estimator: Any, option: str, reason: str) -> ValueError:
    setting = f"{option}={reprlib.repr(getattr(estimator, option))}"
    return ValueError(f"{type(estimator).__name__}({setting}) cannot be matched: {reason}")


def _fitted(estimator: Any, attribute: str) -> Any:
    if not hasattr(estimator, attribute):
        raise ValueError(
            f"this {type(estimator).__name__} is not fitted: call its fit method first"
        )
    return getattr(estimator, attribute)


def _recipe(kind: str, width: int, dtype: Any = None, /, **settings: object) -> Recipe:
    single = np.dtype(dtype) == np.float32
    return {"kind": kind, "width": int(width), "single": single, "steps": [], **settings}


def _followed_by(recipe: Recipe, steps: list[Recipe]) -> Recipe:
    return {**recipe, "steps": recipe["steps"] + steps}


def _check_dtype(estimator: Any, allowed: tuple[type, ...]) -> None:
    if np.dtype(estimator.dtype) not in allowed:
        names = ", ".join(dtype.__name__ for dtype in allowed)
        raise _refuse(estimator, "dtype", f"it would round or wrap values; use one of {names}")


def _input_columns(estimator: Any, width: int | None) -> Recipe:
    if width is None or hasattr(estimator, "n_features_in_"):
        width = _fitted(estimator, "n_features_in_")
    names = getattr(estimator, "feature_names_in_", None)
    return {"input_width": int(width), "input_names": None if names is None else list(names)}


def _plain(value: Any, owner: Any, what: str) -> Any:
    """`value` as one of the few types that a feature file holds, with one object for NaN."""
    if isinstance(value, (np.number, np.bool_)) and not isinstance(value, np.timedelta64):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(_plain(item, owner, what) for item in value)
    if value is None or isinstance(value, (int, float, str, bytes)):
        return value if value == value else math.nan
    raise ValueError(
        f"{type(owner).__name__} has the {what} {value!r}, which cannot be matched: "
        "expected text, a number or None"
    )


def _by_column(vocabulary: dict[Any, int]) -> list[Any]:
    return sorted(vocabulary, key=vocabulary.__getitem__)


def _norm_steps(estimator: Any) -> list[Recipe]:
    if estimator.norm not in (None, "l1", "l2", "max"):
        raise _refuse(estimator, "norm", "expected 'l1', 'l2' or 'max'")
    return [{"name": estimator.norm}] if estimator.norm else []


def _scale_columns(factors: Any) -> Recipe:
    return {"name": "scale_columns", "factors": np.array(factors, np.float64)}


# ---- Text ----


def _documents(vectorizer: Any, width: int, vocabulary: Recipe | None) -> Recipe:
    for option in ("preprocessor", "tokenizer", "analyzer", "strip_accents"):
        if callable(getattr(vectorizer, option)):
            raise _refuse(vectorizer, option, "a Python function cannot be saved or run in C")
    if vectorizer.input != "content":
        raise _refuse(vectorizer, "input", "read the files, and pass their contents")
    if vectorizer.analyzer not in ("word", "char", "char_wb"):
        raise _refuse(vectorizer, "analyzer", "expected 'word', 'char' or 'char_wb'")
    words = vectorizer.analyzer == "word"
    if words and not isinstance(vectorizer.token_pattern, str):
        raise _refuse(vectorizer, "token_pattern", "expected a str")
    min_n, max_n = map(int, vectorizer.ngram_range)
    if not 1 <= min_n <= max_n < 2**31:
        raise _refuse(vectorizer, "ngram_range", "expected 1 <= min_n <= max_n < 2^31")
    stop_words = vectorizer.get_stop_words() if words else None
    return _recipe(
        "documents",
        width,
        vectorizer.dtype,
        steps=[{"name": "ones"}] if vectorizer.binary else [],
        encoding=vectorizer.encoding,
        decode_error=vectorizer.decode_error,
        lowercase=bool(vectorizer.lowercase),
        strip_accents=vectorizer.strip_accents or None,
        analyzer=vectorizer.analyzer,
        token_pattern=vectorizer.token_pattern if words else None,
        stop_words=pack_terms(sorted(stop_words, key=str)) if stop_words else None,
        ngram_range=[min_n, max_n],
        vocabulary=vocabulary,
        alternate_sign=bool(getattr(vectorizer, "alternate_sign", False)),
    )


def _hashing_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    if not vectorizer.binary:
        _check_dtype(vectorizer, _COUNTS)
    recipe = _documents(vectorizer, vectorizer.n_features, None)
    return _followed_by(recipe, _norm_steps(vectorizer))


def _count_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    if not vectorizer.binary:
        _check_dtype(vectorizer, _COUNTS)
    if vectorizer.vocabulary is None:
        _fitted(vectorizer, "vocabulary_")
    terms = vectorizer.get_feature_names_out()
    return _documents(vectorizer, len(terms), pack_terms(terms))


def _tfidf_steps(transformer: Any) -> list[Recipe]:
    steps: list[Recipe] = [{"name": "sublinear"}] if transformer.sublinear_tf else []
    if hasattr(transformer, "idf_"):
        steps.append(_scale_columns(transformer.idf_))
    return steps + _norm_steps(transformer)


def _tfidf_vectorizer(vectorizer: Any, width: int | None) -> Recipe:
    # The inner transformer is what runs, even if the vectorizer's options were changed after fit.
    steps = _tfidf_steps(_fitted(vectorizer, "_tfidf"))
    return _followed_by(_count_vectorizer(vectorizer, width), steps)


# ---- Records and categories ----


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


# ---- Numbers ----


def _numbers(estimator: Any, width: int | None, steps: list[Recipe]) -> Recipe:
    columns = _input_columns(estimator, width)
    return _recipe("numbers", columns["input_width"], steps=steps, **columns)


def _tfidf_transformer(transformer: Any, width: int | None) -> Recipe:
    if transformer.use_idf:
        width = len(_fitted(transformer, "idf_"))
    return _numbers(transformer, width, [_REFUSE_NAN, *_tfidf_steps(transformer)])


def _normalizer(normalizer: Any, width: int | None) -> Recipe:
    return _numbers(normalizer, width, [_REFUSE_NAN, *_norm_steps(normalizer)])


def _max_abs_scaler(scaler: Any, width: int | None) -> Recipe:
    steps = [{"name": "refuse_infinity"}, _scale_columns(1 / _fitted(scaler, "scale_"))]
    clip = [{"name": "clip"}] if getattr(scaler, "clip", False) else []
    return _numbers(scaler, width, steps + clip)


def _binarizer(binarizer: Any, width: int | None) -> Recipe:
    if binarizer.threshold < 0:
        raise _refuse(binarizer, "threshold", "every zero would become 1, and the matrix dense")
    step = {"name": "binarize", "number": float(binarizer.threshold)}
    return _numbers(binarizer, width, [_REFUSE_NAN, step])


def _function_transformer(transformer: Any, width: int | None) -> Recipe:
    """Fitting turns "passthrough" into one of these."""
    if transformer.func is not None:
        raise _refuse(transformer, "func", "a Python function cannot be saved or run in C")
    return _numbers(transformer, width, [])


# ---- Compositions ----


def _is(step: Any, word: str) -> bool:
    return isinstance(step, str) and step == word


def _only_selects(recipe: Recipe) -> bool:
    """Whether the recipe passes columns on as they are, so that they need not be numbers."""
    if recipe["kind"] != "columns" or recipe["steps"]:
        return False
    return all(part["kind"] == "numbers" and not part["steps"] for part in recipe["parts"])


def _reads_only_numbers(recipe: Recipe) -> bool:
    if recipe["kind"] == "categories":
        categories = (key for feature in recipe["features"] for key in feature["categories"])
        return all(isinstance(key, (int, float)) for key in categories)
    inner = [recipe["first"]] if recipe["kind"] == "chain" else recipe.get("parts", [])
    return recipe["kind"] not in ("documents", "records") and all(map(_reads_only_numbers, inner))


def _chain(first: Recipe, estimator: Any) -> Recipe:
    second = describe(estimator, first["width"])
    name = type(estimator).__name__
    if second.get("input_width", first["width"]) != first["width"]:
        raise ValueError(
            f"{name} was fitted on {second['input_width']} columns, "
            f"but the step before it gives {first['width']}"
        )
    if second["kind"] == "numbers":
        return _followed_by(first, second["steps"])
    if _only_selects(first):
        selection = [column for columns in first["selections"] for column in columns]
        second = _by_position(second)
        return {**first, "width": second["width"], "parts": [second], "selections": [selection]}
    if not _reads_only_numbers(second):
        raise ValueError(f"{name} cannot be matched here: the step before it gives only numbers")
    return _recipe("chain", second["width"], first=first, second=second)


def _by_position(recipe: Recipe) -> Recipe:
    """`recipe` without its column names, which are those that the step before it made up."""
    if recipe["kind"] == "chain":
        return {**recipe, "first": _by_position(recipe["first"])}
    parts = {"parts": list(map(_by_position, recipe["parts"]))} if "parts" in recipe else {}
    return {**recipe, **parts, "input_names": None}


def _does_nothing(step: Any) -> bool:
    if _reader(step) is _function_transformer:
        return step.func is None
    return step is None or _is(step, "passthrough")


def _pipeline(pipeline: Any, width: int | None) -> Recipe:
    steps = [step for _, step in pipeline.steps if not _does_nothing(step)]
    recipe = describe(steps[0], width) if steps else _numbers(pipeline, width, [])
    for step in steps[1:]:
        recipe = _chain(recipe, step)
    return recipe


def _stacked(kind: str, owner: Any, parts: dict[str, Recipe], **settings: object) -> Recipe:
    if not parts:
        raise ValueError(f"this {type(owner).__name__} drops everything, and gives no columns")
    for name, weight in (owner.transformer_weights or {}).items():
        if name in parts and weight is not None:
            if np.ndim(weight) != 0 or not math.isfinite(weight):
                raise _refuse(owner, "transformer_weights", "expected a finite number for each")
            parts[name] = _followed_by(parts[name], [{"name": "scale", "number": float(weight)}])
    width = sum(part["width"] for part in parts.values())
    return _recipe(kind, width, parts=list(parts.values()), **settings)


def _feature_union(union: Any, width: int | None) -> Recipe:
    kept = [(name, part) for name, part in union.transformer_list if not _is(part, "drop")]
    return _stacked("union", union, {name: describe(part, width) for name, part in kept})


def _column_transformer(transformer: Any, width: int | None) -> Recipe:
    parts, selections = {}, []
    for name, part, columns in _fitted(transformer, "transformers_"):
        # The only record of what names, masks, slices and callables came to select.
        positions = [int(i) for i in transformer._transformer_to_input_indices[name]]
        if positions and not _is(part, "drop"):
            parts[name] = describe(part, len(positions))
            selections.append(positions[0] if np.isscalar(columns) else positions)
    columns = _input_columns(transformer, width)
    return _stacked("columns", transformer, parts, selections=selections, **columns)


_READERS: dict[str, _Reader] = {
    "HashingVectorizer": _hashing_vectorizer,
    "CountVectorizer": _count_vectorizer,
    "TfidfVectorizer": _tfidf_vectorizer,
    "TfidfTransformer": _tfidf_transformer,
    "FeatureHasher": _feature_hasher,
    "DictVectorizer": _dict_vectorizer,
    "OneHotEncoder": _one_hot_encoder,
    "Normalizer": _normalizer,
    "MaxAbsScaler": _max_abs_scaler,
    "Binarizer": _binarizer,
    "FunctionTransformer": _function_transformer,
    "Pipeline": _pipeline,
    "FeatureUnion": _feature_union,
    "ColumnTransformer": _column_transformer,
}
