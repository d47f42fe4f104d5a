"""ONNX models on real text hashed to 2^18 columns: ctensor beside the two usual ways.

    python benchmarks/serving.py [--models FOLDER] [--only REGEX] [--part PART...]

The text is the standard library's docstrings. Everything runs on one thread, and every result is
checked against plain ONNX Runtime. By default one model of each family is run; `--only .` runs the
whole zoo, which takes some ten minutes to fit. The exported models are kept in --models.

Targets:
    trimmed   1.5x scipy's product and a graph trimmed by hand
    dense     at 1,024 rows, 50x toarray() and ONNX Runtime (trees 10x), in under 32 MB
    opening   at most 4 times ONNX Runtime's own time, plus 0.2 s
    padded    at 14 entries a row, 100x toarray() and the dense graph (trees 20x)
    pruned    no layer that runs as a plan is under 0.95x of itself in ONNX Runtime
"""

import argparse
import ast
import ctypes
import functools
import gc
import mmap
import re
import sys
import sysconfig
import time
from collections import Counter
from itertools import pairwise, product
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
from graphs import as_array, model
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
PADDED_ENTRIES = 14
PADDED = [name for name in FAMILIES if not name.startswith("SVC")]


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


def open_session(source):
    """The dense peers read absent entries as zeros."""
    return ct.onnx.InferenceSession(source, options(), fill=0)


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
    proto = onnx.load(path)
    graph = proto.graph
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
    rest = onnxruntime.InferenceSession(proto.SerializeToString(), options())
    return lambda X: rest.run(None, {fed: X @ weights})


def against_trimmed(X, paths):
    print("Microseconds a call, beside scipy's X @ W and a graph trimmed by hand\n")
    table = []
    for name in filter(paths.__contains__, TRIMMED):
        session = open_session(paths[name])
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
    print("Gain over toarray() and ONNX Runtime; memory of a first call on 1,024 rows\n")
    table = []
    for name, path in paths.items():
        plain, session = onnxruntime.InferenceSession(path, options()), open_session(path)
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
        table.append([name, *gains, our_seconds * 1e3, extra / 2**20, off, f"{error:.0e}"])
    header = ["model", *(f"gain at {n:,}" for n in BATCHES), "ms at 1,024", "extra MB"]
    print_table([*header, "rows off", "score error"], table)


def opening(X, paths):
    print("Seconds to open, and the memory that a session keeps\n")
    table, deep = [], next(iter(paths.values())).with_name("deep.onnx")
    steps = " ".join(f"v{i + 1} = Tanh(v{i})" for i in range(1999))
    weights = np.ones((12, 2), np.float32)
    deep.write_bytes(model(f"v0 = MatMul(X, W) {steps}", outputs="v1999", W=weights))
    for name, path in (paths | {"2,000 small nodes": deep}).items():
        calls = {
            "ours": functools.partial(open_session, path),
            "theirs": functools.partial(onnxruntime.InferenceSession, path, options()),
        }
        best = race(calls, rounds=1)
        sizes = [path.stat().st_size, *map(kept_bytes, calls.values())]
        limit = 4 * best["theirs"] + 0.2
        table.append([name, best["ours"], best["theirs"], limit, *(s / 2**20 for s in sizes)])
    header = ["model", "ctensor", "ONNX Runtime", "limit", "file MB", "ctensor MB", "ORT MB"]
    print_table(header, table)


def kept_bytes(make):
    def resident():
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    before, _kept = resident(), make()
    return resident() - before


def evenly_filled(X, rows):
    """The first rows of `X` that are long enough, each cut to PADDED_ENTRIES random entries."""
    rng, chosen = np.random.default_rng(0), X[np.diff(X.indptr) >= PADDED_ENTRIES][:rows]
    for start, stop in pairwise(chosen.indptr):
        chosen.data[start + rng.permutation(stop - start)[PADDED_ENTRIES:]] = 0
    chosen.eliminate_zeros()
    return chosen


def padded_gains(source, batches):
    """Both sides start from the CSR matrix."""
    exported = ct.onnx.export_padded(source, fill=0).SerializeToString()
    plain, padded = (onnxruntime.InferenceSession(m, options()) for m in (source, exported))

    def run_padded(A):
        ids, values = A.to_padded()
        return padded.run(None, {"X_ids": ids, "X_values": values})

    for rows in batches:
        fed = as_fed(rows, plain)
        calls = {
            "padded": functools.partial(run_padded, ct.sparse(fed)),
            "dense": functools.partial(run_dense, plain, fed),
        }
        assert disagreement(calls["padded"](), calls["dense"]())[1] < 1e-4
        best = race(calls, rounds=2)
        yield best["dense"] / best["padded"]


def padded_against_dense(X, paths):
    print("Gain of the padded graph over toarray() and the dense graph\n")
    batches = evenly_filled(X, 128), evenly_filled(X, 1), X[:128]
    names = filter(paths.__contains__, PADDED)
    table = [[name, *padded_gains(paths[name], batches)] for name in names]
    for width in 500, 5000:
        weights = np.random.default_rng(0).standard_normal((width, CLASSES), np.float32)
        narrow = model("Y = MatMul(X, W)", f"float[N, {width}] X", W=weights)
        folded = [ct.from_rows(columns_of(A, width), width).to_scipy() for A in batches]
        table.append([f"linear, {width:,} columns", *padded_gains(narrow, folded)])
    even = f"of {PADDED_ENTRIES} entries"
    padding = np.diff(batches[-1].indptr).max() * 128 / batches[-1].nnz
    uneven = f"128 texts, padded {padding:.0f}-fold"
    print_table(["model", f"128 rows {even}", f"1 row {even}", uneven], table)


def columns_of(A, width):
    """The columns of each row, hashed again into fewer."""
    return [(row % width).tolist() for row in np.split(A.indices, A.indptr[1:-1])]


def pruned_layers(X, paths):
    print("Gain of a session whose second layer is pruned, over that layer in ONNX Runtime\n")
    rng, width, table = np.random.default_rng(0), 2000, []
    X = ct.from_rows(columns_of(evenly_filled(X, max(BATCHES)), width), width)
    body = "T = MatMul(X, first) U = Relu(T) V = MatMul(U, second) W = Relu(V) Y = MatMul(W, last)"
    for side, density in product((512, 1024, 2048), (0.12, 0.1, 0.05)):
        shapes = {"first": (width, side), "second": (side, side), "last": (side, CLASSES)}
        weights = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        zeros, sessions = rng.random((side, side)) > density, {}
        for name, blank in {"plan": 0, "dense": 1e-20}.items():
            weights["second"][zeros] = blank
            sessions[name] = open_session(model(body, f"float[N, {width}] X", **weights))
            assert ("runs as a plan" in sessions[name].explain()) == (name == "plan")
        row = [f"{side} x {side}", f"{1 - density:.0%}"]
        for rows in BATCHES:
            calls = {
                n: functools.partial(s.run, None, {"X": X[:rows]}) for n, s in sessions.items()
            }
            assert disagreement(calls["plan"](), calls["dense"]())[0] == 0
            best = race(calls, rounds=3)
            row.append(best["dense"] / best["plan"])
        table.append(row)
    print_table(["layer", "zeros", *(f"gain at {n:,}" for n in BATCHES)], table)


PARTS = {
    "trimmed": against_trimmed,
    "dense": against_dense,
    "opening": opening,
    "padded": padded_against_dense,
    "pruned": pruned_layers,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, default=Path("build/serving-models"))
    parser.add_argument("--only", help="a regular expression for the models' names")
    parser.add_argument("--part", choices=["fit", *PARTS], nargs="+", default=list(PARTS))
    arguments = parser.parse_args()
    names = (
        [name for name in ZOO if re.search(arguments.only, name)] if arguments.only else FAMILIES
    )
    X, paths = prepare(arguments.models, names)
    ct.set_num_threads(1)
    print(f"{machine()}; {X.nnz / X.shape[0]:.0f} entries a row\n")
    with threadpool_limits(1):
        for part in filter(PARTS.__contains__, arguments.part):
            PARTS[part](X, paths)


if __name__ == "__main__":
    main()
