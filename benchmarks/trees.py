"""Tree ensembles on CSR rows: a session beside each library's own `predict`.

    python benchmarks/trees.py DATA [--models FOLDER] [--only REGEX] [--part PART] [--tl2cgen]

DATA holds tables/adult.csv.gz and bench/polarity_tfidf.npz. Everything runs on one thread, on rows
that the models were not fitted to, and every result is checked against plain ONNX Runtime. Fitting
takes a few minutes, so the models are kept in --models.
"""

import argparse
import pickle
import re
import sys
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import onnxmltools
import onnxruntime
import pandas as pd
import scipy.sparse as sp
import skl2onnx
import xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import OneHotEncoder, normalize
from threadpoolctl import threadpool_limits

import ctensor as ct
import onnx
from harness import geometric_mean, machine, peak_extra_bytes, print_table, race
from serving import hashed_docstrings

ROWS = 1024
# The geometric mean of the gains at 1,024 rows; and the least gain, there and at one row.
MEAN_TARGETS = {"tf-idf": 4, "one-hot": 3}
LEAST_TARGETS = 1.5, 2
SCRATCH_TARGET = 8 << 20


def common_columns(X, least_rows):
    """What a vectorizer's min_df keeps."""
    return X[:, np.bincount(X.indices, minlength=X.shape[1]) >= least_rows]


def docstrings(_data):
    """Short texts in five classes."""
    X, y = hashed_docstrings()
    return TfidfTransformer().fit_transform(common_columns(X, 2)), y % 5


def reviews(data):
    """Long texts. The first half of them are the negative ones."""
    X = common_columns(sp.load_npz(data / "bench" / "polarity_tfidf.npz"), 5)
    return normalize(X), np.arange(X.shape[0]) >= X.shape[0] // 2


def census(data, *, numbers=False):
    """A column for each distinct value, or with the numeric attributes left as they are."""
    table = pd.read_csv(data / "tables" / "adult.csv.gz", skipinitialspace=True)
    y = table.pop("income") == ">50K"
    if not numbers:
        return OneHotEncoder().fit_transform(table.drop(columns="fnlwgt")), y
    categories = OneHotEncoder().fit_transform(table.select_dtypes(exclude="number"))
    return sp.hstack([table.select_dtypes("number").to_numpy(), categories]), y


DATA = {
    "tf-idf docstrings": docstrings,
    "tf-idf reviews": reviews,
    "one-hot census": census,
    "census with numbers": lambda data: census(data, numbers=True),
}
MODELS = {
    "LightGBM": lambda _text: lightgbm.LGBMClassifier(n_jobs=1, verbose=-1),
    # Histograms of every word take minutes, and give the same kind of tree.
    "XGBoost": lambda text: xgboost.XGBClassifier(
        tree_method="exact" if text else "hist", n_jobs=1
    ),
    "random forest": lambda _text: RandomForestClassifier(50, max_depth=30, random_state=0),
    "gradient boosting": lambda _text: GradientBoostingClassifier(random_state=0),
}


def cached(path, make, *arguments):
    path = path.with_name(re.sub(r"\W+", "_", path.name) + ".pickle")
    if not path.exists():
        print(f"making {path.name}", file=sys.stderr)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(make(*arguments)))
    return pickle.loads(path.read_bytes())


def shuffled(load, data):
    X, y = load(data)
    order = np.random.default_rng(0).permutation(X.shape[0])
    X = sp.csr_matrix(X, dtype=np.float32)[order]
    X.sort_indices()
    return X, np.asarray(y, np.int64)[order]


def fitted(estimator, X, y):
    """The estimator, and the bytes of its export."""
    estimator.fit(X, y)
    types = [("X", FloatTensorType([None, X.shape[1]]))]
    if isinstance(estimator, lightgbm.LGBMModel):
        model = onnxmltools.convert_lightgbm(estimator, initial_types=types, zipmap=False)
    elif isinstance(estimator, xgboost.XGBModel):
        model = onnxmltools.convert_xgboost(estimator, initial_types=types)
    else:
        model = skl2onnx.to_onnx(estimator, X[:1].toarray(), options={"zipmap": False})
    return estimator, model.SerializeToString()


def cases(options):
    """Yield the names of the data and the model, the unseen rows, the estimator and its export."""
    for data, load in DATA.items():
        for name, make in MODELS.items():
            if re.search(options.only, f"{data}, {name}"):
                X, y = cached(options.models / data, shuffled, load, options.data)
                arguments = make(data.startswith("tf-idf")), X[ROWS:], y[ROWS:]
                pair = cached(options.models / f"{data}, {name}", fitted, *arguments)
                yield data, name, X[:ROWS], *pair


def one_thread():
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return options


def open_session(name, model):
    """XGBoost takes what a CSR matrix lacks as missing."""
    return ct.onnx.InferenceSession(model, one_thread(), fill=np.nan if name == "XGBoost" else 0)


def own_predict(estimator):
    """The library's quickest way to probabilities, past its scikit-learn wrapper."""
    if isinstance(estimator, lightgbm.LGBMModel):
        return partial(estimator.booster_.predict, num_threads=1)
    if isinstance(estimator, xgboost.XGBModel):
        return partial(estimator.get_booster().inplace_predict, validate_features=False)
    return estimator.predict_proba


def compiled(estimator, path, X):
    """TL2cgen's prediction from a LightGBM model that it has compiled to C, on its own matrix."""
    import tl2cgen
    import treelite

    if not path.exists():
        model = treelite.frontend.from_lightgbm(estimator.booster_)
        tl2cgen.export_lib(model, "gcc", path, params={"quantize": 1})
    predictor = tl2cgen.Predictor(path, nthread=1)
    rows = X.astype(np.float64)  # under numpy 2 it casts nothing itself
    rows.indices, rows.indptr = X.indices.astype(np.uint32), X.indptr.astype(np.uintp)
    predict = partial(predictor.predict, tl2cgen.DMatrix(rows))
    expected = estimator.predict_proba(X)[:, -1]
    np.testing.assert_allclose(predict().reshape(len(expected), -1)[:, -1], expected, atol=1e-5)
    return predict


def score_error(name, model, X, labels, scores):
    """How far the scores are from plain ONNX Runtime's, whose labels must be the same."""
    plain = onnxruntime.InferenceSession(model, one_thread())
    dense = X.toarray()
    if name == "XGBoost":
        dense[dense == 0] = np.nan
    expected = plain.run(None, {"X": dense})
    np.testing.assert_array_equal(labels, expected[0])
    np.testing.assert_allclose(scores, expected[1], rtol=0, atol=1e-5)
    return np.abs(scores - expected[1]).max()


def typical_row(X):
    row = np.abs(np.diff(X.indptr) - X.nnz / X.shape[0]).argmin()
    return X[row : row + 1]


def against_libraries(options):
    print("Microseconds a call on a scipy matrix, and the gain over the library's own predict\n")
    table = []
    for data, name, X, estimator, model in cases(options):
        session = open_session(name, model)
        entrants = {"ctensor": lambda X, run=session.run: run(None, {"X": X})}
        entrants["library"] = own_predict(estimator)
        error = score_error(name, model, X, *entrants["ctensor"](X))
        many, one = (
            {key: partial(call, rows) for key, call in entrants.items()}
            for rows in (X, typical_row(X))
        )
        if options.tl2cgen and name == "LightGBM":
            many["TL2cgen"] = compiled(
                estimator, options.models / f"{data}.so".replace(" ", "_"), X
            )
        many, one = race(many), race(one)
        row = [data, name]
        for best in many, one:
            row += [best["ctensor"] * 1e6, best["library"] / best["ctensor"]]
        theirs = many["library"] / many["TL2cgen"] if "TL2cgen" in many else ""
        scratch = peak_extra_bytes(partial(entrants["ctensor"], X))
        table.append([*row, theirs, f"{error:.0e}", scratch / 2**20])
    header = ["data", "model", "us at 1,024", "gain", "us at 1", "gain", "TL2cgen's gain at 1,024"]
    print_table([*header, "score error", "scratch MB"], table)
    for kind, target in MEAN_TARGETS.items():
        if gains := [row[3] for row in table if row[0].startswith(kind)]:
            print(f"Geometric mean on {kind} data: {geometric_mean(gains):.1f} (target {target})")
    for column, rows, target in zip((3, 5), (ROWS, 1), LEAST_TARGETS, strict=True):
        print(f"Least at {rows:,} rows: {min(row[column] for row in table):.1f} (target {target})")
    print()


def enlarged(model, copies, spread):
    """`model` with each tree `copies` times, and its columns `spread` apart."""
    proto = onnx.load_model_from_string(model)
    proto.graph.input[0].type.tensor_type.shape.dim[1].dim_value *= spread
    (node,) = (node for node in proto.graph.node if node.op_type.startswith("Tree"))
    for found in node.attribute:
        if found.name == "nodes_featureids":
            found.ints[:] = [column * spread for column in found.ints]
        if found.name.endswith("_treeids"):
            trees = max(found.ints) + 1
            found.ints[:] = [tree + copy * trees for copy in range(copies) for tree in found.ints]
        elif found.name.startswith(("nodes_", "class_")):
            items = found.ints or found.floats or found.strings
            items.extend(list(items) * (copies - 1))
    return proto.SerializeToString()


def scaling(options):
    print("Time against that of the model as fitted, and a call's scratch on 1,024 rows\n")
    table = []
    for data, name, X, _, model in cases(options):
        if name != "LightGBM":
            continue
        opens, runs, scratch = {}, {}, 0
        for copies, spread in (1, 1), (10, 1), (1, 10_000):
            opens[copies, spread] = partial(open_session, name, enlarged(model, copies, spread))
            wide = sp.csr_array((X.data, X.indices * spread, X.indptr), (ROWS, X.shape[1] * spread))
            runs[copies, spread] = partial(
                opens[copies, spread]().run, None, {"X": ct.sparse(wide)}
            )
            scratch = max(scratch, peak_extra_bytes(runs[copies, spread]))
        opening, running = race(opens, rounds=1), race(runs)
        ratios = [best[key] / best[1, 1] for key in list(runs)[1:] for best in (opening, running)]
        table.append([data, opening[1, 1] * 1e3, *ratios, scratch / 2**20])
    header = ["data", "ms to open", "10x the trees: open", "run", "10,000x the width: open", "run"]
    print_table([*header, f"scratch MB (target {SCRATCH_TARGET >> 20})"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--models", type=Path, default=Path("build/tree-models"))
    parser.add_argument("--only", default="", help="a regular expression for 'data, model'")
    parser.add_argument("--part", choices=["libraries", "scaling"], help="do only this")
    parser.add_argument("--tl2cgen", action="store_true", help="also compile LightGBM's models")
    options = parser.parse_args()
    ct.set_num_threads(1)
    print(f"{machine()}\n")
    with threadpool_limits(1):
        if options.part != "scaling":
            against_libraries(options)
        if options.part != "libraries":
            scaling(options)


if __name__ == "__main__":
    main()
