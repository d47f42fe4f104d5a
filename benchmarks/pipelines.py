"""ct.pipeline against the predict_proba of the pipeline that it was made from, on one thread.

python benchmarks/pipelines.py TABLES [--only REGEX] [--cache FILE]

TABLES is the folder of adult.csv.gz. The text is the docstrings of scipy, scikit-learn, pandas and
numpy. Where skl2onnx can export the whole pipeline, its graph runs in plain ONNX Runtime as well.
"""

import argparse
import pickle
import random
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
from lightgbm import LGBMClassifier
from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
from skl2onnx.common.data_types import FloatTensorType, StringTensorType
from skl2onnx.common.shape_calculator import calculate_linear_classifier_output_shapes
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import ctensor as ct
from features import docstrings
from harness import machine, print_table, race

TARGETS = {1: 20, 1024: 4}  # times faster than predict_proba, by the rows in a call
TOLERANCE = 1e-4
SERVED = max(TARGETS)
MODELS = {
    "logistic regression": LogisticRegression(max_iter=300),
    "XGBoost": XGBClassifier(n_jobs=1),
    "LightGBM": LGBMClassifier(n_jobs=1, verbose=-1),
}


def census(folder):
    table = pd.read_csv(folder / "adult.csv.gz", nrows=SERVED + 10_000, skipinitialspace=True)
    labels = table.pop("income").str.startswith(">").to_numpy(int)
    numbers = list(table.select_dtypes("number"))
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), numbers),
        (OneHotEncoder(handle_unknown="ignore"), [name for name in table if name not in numbers]),
    )
    return columns, table, labels


def text():
    pairs = docstrings()
    random.Random(0).shuffle(pairs)
    texts, packages = zip(*pairs[: SERVED + 2000], strict=True)
    return TfidfVectorizer(min_df=3), list(texts), (np.array(packages) == "scipy").astype(int)


def whole_graph(fitted, rows):
    """The bytes of skl2onnx's export, or None."""
    choices = {"nocl": [True, False], "zipmap": [True, False]}
    for kind, converter in ((XGBClassifier, convert_xgboost), (LGBMClassifier, convert_lightgbm)):
        shapes = calculate_linear_classifier_output_shapes
        skl2onnx.update_registered_converter(
            kind, kind.__name__, shapes, converter, options=choices
        )
    kinds = {"O": StringTensorType, "f": FloatTensorType}
    inputs = [(name, kinds[one.dtype.kind]([None, 1])) for name, one in feed(rows).items()]
    options = {type(fitted[-1]): {"zipmap": False}, TfidfVectorizer: {"locale": "C.UTF-8"}}
    try:
        graph = skl2onnx.to_onnx(
            fitted, initial_types=inputs, options=options, target_opset={"": 18, "ai.onnx.ml": 3}
        )
    except (NotImplementedError, RuntimeError):
        return None
    return graph.SerializeToString()


def feed(rows):
    if isinstance(rows, list):
        return {"text": np.array(rows, object)[:, None]}
    columns = {name: rows[name].to_numpy()[:, None] for name in rows}
    return {k: v if v.dtype == object else v.astype(np.float32) for k, v in columns.items()}


def prepare(arguments):
    """Fit on all but the rows that are served."""
    if arguments.cache and arguments.cache.exists():
        return pickle.loads(arguments.cache.read_bytes())
    cases = {}
    for data, (features, rows, labels) in {
        "Census": census(arguments.tables),
        "Text": text(),
    }.items():
        for name, model in MODELS.items():
            fitted = clone(make_pipeline(features, model)).fit(rows[SERVED:], labels[SERVED:])
            saved = ct.pipeline.from_sklearn(fitted, rows[SERVED : SERVED + 200]).__getstate__()
            cases[f"{data}, {name}"] = fitted, saved, whole_graph(fitted, rows), rows[:SERVED]
    if arguments.cache:
        arguments.cache.write_bytes(pickle.dumps(cases))
    return cases


def measure(entrants, rows, size, rounds):
    """Seconds per call. A turn takes several different batches, so that none stays in cache."""
    batches = [rows[start : start + size] for start in range(0, min(SERVED, 16 * size), size)]

    def over_batches(function):
        return lambda: [function(batch) for batch in batches]

    times = race({name: over_batches(one) for name, one in entrants.items()}, rounds=rounds)
    return {name: seconds / len(batches) for name, seconds in times.items()}


def compare(case, rounds):
    fitted, saved, graph, rows = case
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    p, expected = ct.pipeline.load(saved, options), fitted.predict_proba(rows)
    np.testing.assert_array_equal(p.predict(rows), fitted.predict(rows))
    np.testing.assert_allclose(p.predict_proba(rows), expected, rtol=0, atol=TOLERANCE)
    entrants, wrong = {"original": fitted.predict_proba, "ctensor": p.predict_proba}, "-"
    if graph:
        session = onnxruntime.InferenceSession(graph, options)
        entrants["graph"] = lambda rows: session.run(None, feed(rows))[1]
        wrong = int((np.abs(entrants["graph"](rows) - expected).max(axis=1) > TOLERANCE).sum())
    cells = []
    for size in TARGETS:
        times = measure(entrants, rows, size, rounds)
        over_graph = times["graph"] / times["ctensor"] if graph else "-"
        cells += [times["ctensor"] * 1e6, times["original"] / times["ctensor"], over_graph]
    return [*cells, wrong]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    parser.add_argument("--cache", type=Path, help="where to keep the fitted models between runs")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ct.set_num_threads(1)
    with threadpool_limits(1):
        cases = prepare(arguments).items()
        rows = [
            [name, *compare(case, arguments.rounds)]
            for name, case in cases
            if re.search(arguments.only, name)
        ]
    header = ["Case"]
    for size, target in TARGETS.items():
        header += [f"{size:,}: us", f"over original (target {target})", "over whole graph"]
    print(f"{machine()}, 1 thread\n")
    print_table([*header, f"Whole graph: wrong of {SERVED:,}"], rows)


if __name__ == "__main__":
    main()
