"""Recipes of the transformers of numbers, and of the imputers."""

import math
from typing import Any

import numpy as np

from ctensor.features._sklearn.common import (
    _REFUSE_NAN,
    _TO_DENSE,
    Reader,
    _dense_unless,
    _fitted,
    _floats,
    _followed_by,
    _frame_library,
    _input_columns,
    _norm_steps,
    _plain,
    _recipe,
    _refuse,
)
from ctensor.features._stage import Recipe


def _numbers(estimator: Any, width: int | None, steps: list[Recipe]) -> Recipe:
    columns = _input_columns(estimator, width)
    return _recipe("numbers", columns["input_width"], steps=steps, **columns)


# ---- Scalers ----


def _scaler(scaler: Any, width: int | None, steps: list[Recipe], learned: Any) -> Recipe:
    """`learned` is an attribute that has the dtype of training, or None."""
    single = None if learned is None else bool(learned.dtype == np.float32)
    start: list[Recipe] = [{"name": "to_float", "float32": single}, {"name": "refuse_infinity"}]
    return _numbers(scaler, width, start + steps)


def _by_columns(name: str, factors: Any, **options: bool) -> list[Recipe]:
    return [] if factors is None else [{"name": name, "factors": _floats(factors), **options}]


def _max_abs_scaler(scaler: Any, width: int | None) -> Recipe:
    steps = _by_columns("divide", _fitted(scaler, "scale_"))
    return _scaler(scaler, width, steps + [{"name": "clip"}] * scaler.clip, scaler.scale_)


def _standard_scaler(scaler: Any, width: int | None) -> Recipe:
    _fitted(scaler, "scale_")
    steps = _by_columns("subtract", scaler.mean_ if scaler.with_mean else None, rounded=True)
    steps += _by_columns("divide", scaler.scale_ if scaler.with_std else None, rounded=True)
    return _scaler(scaler, width, steps, None)


def _robust_scaler(scaler: Any, width: int | None) -> Recipe:
    _fitted(scaler, "scale_")
    steps = _by_columns("subtract", scaler.center_ if scaler.with_centering else None)
    steps += _by_columns("divide", scaler.scale_ if scaler.with_scaling else None)
    return _scaler(scaler, width, steps, scaler.center_)


def _min_max_scaler(scaler: Any, width: int | None) -> Recipe:
    steps = _by_columns("multiply", _fitted(scaler, "scale_")) + _by_columns("add", scaler.min_)
    clip = {"name": "clip", "range": list(map(float, scaler.feature_range))}
    return _scaler(scaler, width, steps + [clip] * scaler.clip, scaler.scale_)


# ---- Functions of a value or a row ----


def _normalizer(normalizer: Any, width: int | None) -> Recipe:
    return _numbers(normalizer, width, [_REFUSE_NAN, *_norm_steps(normalizer)])


def _binarizer(binarizer: Any, width: int | None) -> Recipe:
    threshold = binarizer.threshold
    if threshold < 0:
        raise _refuse(binarizer, "threshold", "every zero would become 1, and the matrix dense")
    # Beside float32 values, numpy rounds a Python number but not one of its own.
    wide = {"wide": True} if isinstance(threshold, np.generic) else {}
    step = {"name": "binarize", "number": float(threshold), **wide}
    return _numbers(binarizer, width, [_REFUSE_NAN, step])


def does_nothing(transformer: Any) -> bool:
    """Whether a FunctionTransformer passes its input on. Fitting makes one of "passthrough"."""
    flattens = transformer.func in (np.ravel, np.squeeze) and not transformer.kw_args
    return transformer.func is None or (flattens and not hasattr(transformer, "n_features_in_"))


def _function_transformer(transformer: Any, width: int | None) -> Recipe:
    function = transformer.func
    if function is None:
        return _numbers(transformer, width, [])
    if transformer.kw_args:
        raise _refuse(transformer, "kw_args", "only a function of the values alone can be saved")
    if function in (np.ravel, np.squeeze):
        columns = _input_columns(transformer, width)
        if columns["input_width"] != 1:
            raise _refuse(transformer, "func", "it would mix the rows of several columns")
        return _recipe("flatten", 1, **columns)
    is_numpys = isinstance(function, np.ufunc) and getattr(np, function.__name__, None) is function
    if not (is_numpys and (function.nin, function.nout) == (1, 1)):
        reason = "only a numpy ufunc of one argument can be saved, such as numpy.log1p"
        raise _refuse(transformer, "func", reason)
    step = {"name": "ufunc", "function": function.__name__}
    return _numbers(transformer, width, [_REFUSE_NAN] * transformer.validate + [step])


def _discretizer(discretizer: Any, width: int | None) -> Recipe:
    edges = [np.array(edges[1:-1], np.float64) for edges in _fitted(discretizer, "bin_edges_")]
    one_hot = discretizer.encode != "ordinal"
    recipe = _recipe(
        "bins",
        sum(discretizer.n_bins_) if one_hot else len(edges),
        edges=edges,
        one_hot=one_hot,
        float32=bool(discretizer.bin_edges_[0].dtype == np.float32) or None,
        dtype=None if discretizer.dtype is None else np.dtype(discretizer.dtype).name,
        **_input_columns(discretizer, width),
    )
    return _dense_unless(discretizer.encode != "onehot-dense", recipe)


# ---- Fewer columns ----


def selector(estimator: Any, width: int | None) -> Recipe:
    """Return the recipe of any of scikit-learn's feature selectors."""
    _fitted(estimator, "n_features_in_")
    kept = estimator.get_support(indices=True).astype(np.int64)
    if not len(kept):
        raise ValueError(f"this {type(estimator).__name__} drops everything, and gives no columns")
    frame = _frame_library(estimator)
    unchecked = frame or estimator.__sklearn_tags__().input_tags.allow_nan
    steps = [] if unchecked else [_REFUSE_NAN]
    return _recipe(
        "selection",
        len(kept),
        kept=kept,
        steps=steps,
        frame=frame,
        **_input_columns(estimator, width),
    )


def _truncated_svd(svd: Any, width: int | None) -> Recipe:
    weights = _floats(_fitted(svd, "components_")).T
    columns = _input_columns(svd, width)
    second = _recipe("projection", weights.shape[1], weights=weights.ravel(), **columns)
    first = _numbers(svd, width, [_REFUSE_NAN])
    return _recipe("chain", second["width"], first=first, second=second)


# ---- Imputers ----


def _imputer(estimator: Any, width: int | None, kept: Any, marked: Any, **settings: Any) -> Recipe:
    missing = estimator.missing_values
    is_na = type(missing).__name__ == "NAType"
    return _recipe(
        "imputer",
        len(kept) + len(marked),
        kept=np.array(kept, np.int64),
        marked=np.array(marked, np.int64),
        missing=math.nan if is_na else _plain(missing, estimator, "missing value"),
        **settings,
        **_input_columns(estimator, width),
    )


def _simple_imputer(imputer: Any, width: int | None) -> Recipe:
    fills = _fitted(imputer, "statistics_")
    kept = [i for i, fill in enumerate(fills) if imputer.keep_empty_features or fill == fill]
    dtype = imputer._fill_dtype  # the only record of the dtype of training
    as_they_are = "numbers" if imputer.strategy in ("most_frequent", "constant") else "floats"
    return _imputer(
        imputer,
        width,
        kept,
        imputer.indicator_.features_ if imputer.add_indicator else [],
        fills=[_plain(fill, imputer, "fill value") for fill in fills[kept].astype(dtype)],
        dtype=dtype.name,
        reads="objects" if dtype.kind == "O" else as_they_are,
        float32=bool(dtype == np.float32),
        only_marked=False,
    )


def _missing_indicator(indicator: Any, width: int | None) -> Recipe:
    recipe = _imputer(
        indicator,
        width,
        [],
        _fitted(indicator, "features_"),
        fills=[],
        dtype="object",
        reads="anything",
        only_marked=bool(indicator.error_on_new and indicator.features == "missing-only"),
    )
    forms = {True: [{"name": "to_sparse"}], False: [_TO_DENSE], "auto": []}
    return _followed_by(recipe, forms[indicator.sparse])


READERS: dict[str, Reader] = {
    "SimpleImputer": _simple_imputer,
    "MissingIndicator": _missing_indicator,
    "StandardScaler": _standard_scaler,
    "MinMaxScaler": _min_max_scaler,
    "MaxAbsScaler": _max_abs_scaler,
    "RobustScaler": _robust_scaler,
    "Normalizer": _normalizer,
    "Binarizer": _binarizer,
    "KBinsDiscretizer": _discretizer,
    "FunctionTransformer": _function_transformer,
    "TruncatedSVD": _truncated_svd,
}
