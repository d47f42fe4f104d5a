"""ONNX models on real text hashed to 2^18 columns: ctensor beside the two usual ways.

    python benchmarks/serving.py [--models FOLDER] [--only REGEX] [--part PART]

The text is the standard library's docstrings. Everything runs on one thread, and every result is
checked against plain ONNX Runtime. By default one model of each family is run; `--only .` runs the
whole zoo, which takes some ten minutes to fit. The exported models are kept in --models.
"""

import argparse
import ast
import functools
import re
import sys
import sysconfig
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx.utils
import onnxruntime
import scipy.sparse as sp
from sklearn.feature_extraction.text import HashingVectorizer
from threadpoolctl import threadpool_limits

import ctensor as ct
import onnx
from harness import machine, peak_extra_bytes, print_table, race

sys.path.append(str(Path(__file__).parent.parent / "tests" / "onnx"))
from graphs import as_array
from zoo import ZOO, export

COLUMNS, CLASSES, TRAINING_ROWS, BATCHES = 2**18, 20, 2000, (1, 32, 1024)
TRIMMED = [
    "logistic",
    "logistic, ZipMap",
    "logistic, binary",
    "Ridge",
    "MultinomialNB",
    "MLP",
    "SVD",
]
FAMILIES = [
    *TRIMMED,
    "KMeans",
    "SVC, sigmoid",
    "random forest",
    "XGBoost regressor",
    "LightGBM regressor",
    "torch MLP",
    "tf-idf, logistic",
]


def hashed_docstrings():
    """Words and word pairs of the 20 best documented packages, and each row's package."""
    root, package_of = Path(sysconfig.get_path("stdlib")), {}
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).parts
        if {"site-packages", "test", "tests", "idle_test"}.isdisjoint(parts):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef | ast.ClassDef):
                    text = ast.get_docstring(node) or ""
                    if len(text.split()) >= 10:
                        package_of[text] = parts[0]
    packages = [name for name, _ in Counter(package_of.values()).most_common(CLASSES - 1)]
    texts = sorted(package_of)
    np.random.default_rng(0).shuffle(texts)
    texts = texts[: TRAINING_ROWS + max(BATCHES)]
    number = {name: i for i, name in enumerate(packages)}
    y = np.array([number.get(package_of[text], CLASSES - 1) for text in texts])
    vectorizer = HashingVectorizer(
        n_features=COLUMNS, ngram_range=(1, 2), alternate_sign=False, dtype=np.float32
    )
    return vectorizer.transform(texts), y


def prepare(folder, names):
    """The held-out rows, and the path of each model."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "classes.npy").exists():
        X, y = hashed_docstrings()
        sp.save_npz(folder / "rows.npz", X)
        np.save(folder / "classes.npy", y)
    X, y = sp.csr_array(sp.load_npz(folder / "rows.npz")), np.load(folder / "classes.npy")
    paths = {name: folder / (re.sub(r"\W+", "_", name) + ".onnx") for name in names}
    for name, path in paths.items():
        if not path.exists():
            print(f"fitting {name}", file=sys.stderr)
            path.write_bytes(export(name, X[:TRAINING_ROWS], y[:TRAINING_ROWS]))
    return X[TRAINING_ROWS:], paths


def options():
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    settings.log_severity_level = 3
    return settings


def as_fed(X, session):
    return X.astype(np.float64) if session.get_inputs()[0].type == "tensor(double)" else X


def batch(X, rows):
    """The single row is one of average length."""
    typical = np.abs(np.diff(X.indptr) - X.nnz / X.shape[0]).argmin()
    return X[typical : typical + 1] if rows == 1 else X[:rows]


def run_dense(plain, X):
    if plain.get_inputs()[0].shape[0] != 1 or X.shape[0] == 1:
        return plain.run(None, {"X": X.toarray()})
    rows = [plain.run(None, {"X": X[i : i + 1].toarray()}) for i in range(X.shape[0])]
    return [np.concatenate(parts) for parts in zip(*rows, strict=True)]


def disagreement(actual, expected):
    """How many rows are off, and the largest error in a score as a share of its output's scale.

    A row is off if a label differs, or a score by more than 1e-5 of that scale.
    """
    off, worst = False, 0.0
    for ours, theirs in zip(map(as_array, actual), map(as_array, expected), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        wrong = ours != theirs
        if theirs.dtype.kind == "f":
            assert (np.isnan(ours) == np.isnan(theirs)).all()
            errors = np.nan_to_num(np.abs(ours - theirs) / np.nanmax(np.abs(theirs)))
            wrong, worst = errors > 1e-5, max(worst, float(errors.max()))
        off = off | wrong.reshape(len(wrong), -1).any(axis=1)
    return int(np.sum(off)), worst


def trimmed_by_hand(path):
    """scipy's `X @ W`, then the rest of the graph: what an expert does without ctensor."""
    model = onnx.load(path)
    graph = model.graph
    node = next(n for n in graph.node if n.op_type == "MatMul" or n.op_type.startswith("Linear"))
    if node.op_type == "MatMul":
        tensor = next(tensor for tensor in graph.initializer if tensor.name == node.input[1])
        weights, fed = onnx.numpy_helper.to_array(tensor).copy(), node.output[0]
        graph.initializer.remove(tensor)
        del graph.node[: list(graph.node).index(node) + 1]
    else:
        flat = next(found for found in node.attribute if found.name == "coefficients").floats
        weights, fed = np.asarray(flat, np.float32).reshape(-1, COLUMNS).T.copy(), "X"
        flat[:] = np.eye(weights.shape[1]).ravel().tolist()
    if not graph.node:
        return lambda X: [X @ weights]
    declared = onnx.helper.make_tensor_value_info(fed, 1, [None, weights.shape[1]])
    graph.input[0].CopyFrom(declared)
    rest = onnxruntime.InferenceSession(model.SerializeToString(), options())
    return lambda X: rest.run(None, {fed: X @ weights})


def against_trimmed(X, paths):
    print("Microseconds a call, beside scipy's X @ W and a graph trimmed by hand\n")
    table = []
    for name in filter(paths.__contains__, TRIMMED):
        session = ct.onnx.InferenceSession(paths[name], options())
        by_hand = trimmed_by_hand(paths[name])
        row = [name]
        for rows in BATCHES:
            scipy_rows = batch(X, rows)
            A = ct.sparse(scipy_rows)
            calls = {
                "ctensor": lambda: session.run(None, {"X": A}),  # noqa: B023
                "scipy": lambda: by_hand(scipy_rows),  # noqa: B023
            }
            assert disagreement(calls["ctensor"](), calls["scipy"]())[0] == 0, name
            best = race(calls, rounds=9)
            row += [best["ctensor"] * 1e6, best["scipy"] / best["ctensor"]]
        table.append(row)
    print_table(["model", *(f"{what} at {n:,}" for n in BATCHES for what in ("us", "gain"))], table)


def timed(call):
    start = time.perf_counter()
    result = call()
    return result, time.perf_counter() - start


def against_dense(X, paths):
    print("Gain over toarray() and ONNX Runtime; memory of a first call on 1,024 rows; opening\n")
    table = []
    for name, path in paths.items():
        plain, their_opening = timed(lambda: onnxruntime.InferenceSession(path, options()))  # noqa: B023
        session, opening = timed(lambda: ct.onnx.InferenceSession(path, options()))  # noqa: B023
        fed = as_fed(X, session)
        extra = peak_extra_bytes(functools.partial(session.run, None, {"X": ct.sparse(fed)}))
        gains = []
        for rows in BATCHES:
            ours = functools.partial(session.run, None, {"X": ct.sparse(batch(fed, rows))})
            theirs = functools.partial(run_dense, plain, batch(fed, rows))
            expected, seconds = timed(theirs)
            if seconds < 5:  # fresh pages slow a first call; beside a longer one they matter little
                best = race({"ctensor": ours, "dense": theirs}, rounds=4 if rows == 1 else 1)
                seconds = min(seconds, best["dense"])
            our_seconds = race({"ctensor": ours})["ctensor"]
            gains.append(seconds / our_seconds)
        off, error = disagreement(ours(), expected)
        limit = 3 * their_opening + 0.2
        table.append(
            [name, *gains, our_seconds * 1e3, extra / 2**20, opening, limit, off, f"{error:.0e}"]
        )
    header = ["model", *(f"gain at {n:,}" for n in BATCHES), "ms at 1,024", "extra MB", "open s"]
    print_table([*header, "limit s", "rows off", "score error"], table)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, default=Path("build/serving-models"))
    parser.add_argument("--only", help="a regular expression for the models' names")
    parser.add_argument("--part", choices=["fit", "trimmed", "dense"], help="do only this")
    arguments = parser.parse_args()
    names = (
        [name for name in ZOO if re.search(arguments.only, name)] if arguments.only else FAMILIES
    )
    X, paths = prepare(arguments.models, names)
    ct.set_num_threads(1)
    print(f"{machine()}; {X.nnz / X.shape[0]:.0f} entries a row\n")
    with threadpool_limits(1):
        if arguments.part in (None, "trimmed"):
            against_trimmed(X, paths)
        if arguments.part in (None, "dense"):
            against_dense(X, paths)


if __name__ == "__main__":
    main()
