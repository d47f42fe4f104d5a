"""Reading files, against scikit-learn and scipy; and `ctensor predict`, alone and on Dask.

    python benchmarks/files.py SECTION CORPUS SCRATCH [--times 10] [--only REGEX]

The inputs are written to SCRATCH by the peers' own writers, once. --prepare does only that.
"""

import argparse
import filecmp
import json
import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse as sp
from sklearn.datasets import dump_svmlight_file, load_svmlight_file

import ctensor as ct
from harness import (
    corpus,
    geometric_mean,
    machine,
    peak_extra_bytes,
    print_table,
    race,
    with_precision,
)

KINDS = {"b": "pattern", "i": "integer", "u": "integer", "f": "real", "c": "real"}


def made(path, write):
    if not path.exists():
        write(draft := path.with_name("draft" + path.suffix))
        draft.rename(path)
    return path


def repeated(path, times):
    def write(target):
        with open(target, "wb") as file:
            for _ in range(times):
                with open(path, "rb") as source:
                    shutil.copyfileobj(source, file)

    return made(path.with_stem(f"{path.stem}.{times}"), write) if times > 1 else path


def write_svmlight(matrix, path):
    matrix = matrix.astype("int64" if matrix.dtype.kind in "biu" else "float64")
    dump_svmlight_file(matrix, np.arange(matrix.shape[0]) % 2, str(path), zero_based=False)


def write_mtx(matrix, path):
    field = "pattern" if matrix.dtype == bool else None
    precision = 17 if matrix.dtype.kind in "fc" else None
    matrix = with_precision(matrix, np.float64) if precision else matrix
    scipy.io.mmwrite(path, matrix, field=field, precision=precision, symmetry="general")


def inputs(options, suffix):
    """Yield each matrix's name, its kind of values, and its file."""
    for name, matrix in corpus(options.corpus, options.only):
        if suffix == ".svm" and matrix.dtype.kind == "c":
            continue
        if suffix == ".svm":
            once = made(options.scratch / f"{name}.svm", partial(write_svmlight, matrix))
            path = repeated(once, options.times)
        else:
            save = write_mtx if suffix == ".mtx" else lambda a, path: ct.save(path, a)
            path = made(
                options.scratch / f"{name}.{options.times}{suffix}",
                lambda path, a=matrix, save=save: save(sp.vstack([a] * options.times, "csr"), path),
            )
        if not options.prepare:
            yield name, KINDS[matrix.dtype.kind], path


def keep(results, key, read, path):
    results.pop(key, None)
    results[key] = read(path)


def compare(options, suffix, ours, theirs, check):
    """Race two readers. `check` returns the bytes of our result once it has compared the two."""
    rows, readers = [], {"ours": ours, "theirs": theirs}
    for name, kind, path in inputs(options, suffix):
        path.read_bytes()  # into the page cache
        peak = peak_extra_bytes(partial(ours, path))
        results = {}
        calls = {key: partial(keep, results, key, read, path) for key, read in readers.items()}
        best = race(calls, rounds=options.rounds - 1, batch_seconds=0.02)
        size = check(results["ours"], results["theirs"])
        seconds = [1e3 * best["ours"], 1e3 * best["theirs"], best["theirs"] / best["ours"]]
        rows.append([name, kind, path.stat().st_size / 1e6, *seconds, size / 1e6, peak / size])
    if not rows:
        return
    header = [
        "matrix",
        "values",
        "file MB",
        "ms",
        "peer ms",
        "speed-up",
        "result MB",
        "peak/result",
    ]
    print_table(header, rows)
    for kind in "pattern", "integer", "real", None:
        if ratios := [row[5] for row in rows if kind in (row[1], None)]:
            mean = geometric_mean(ratios)
            print(f"{kind or 'all'}: geometric mean {mean:.2f}x, least {min(ratios):.2f}x")


def svmlight(options):
    def check(ours, theirs):
        assert np.array_equal(ours.X.values, theirs[0].data)
        assert np.array_equal(ours.X.indices["inner_indices"], theirs[0].indices)
        assert np.array_equal(ours.X.indices["outer_indices"], theirs[0].indptr)
        assert np.array_equal(ours.y, theirs[1])
        return ours.X.nbytes + ours.y.nbytes

    same = {"zero_based": False, "dtype": np.float32}
    readers = partial(ct.io.read_svmlight, **same), partial(load_svmlight_file, **same)
    compare(options, ".svm", *readers, check)


def mtx(options):
    def check(ours, theirs):
        assert np.array_equal(ours.values, theirs.data)
        assert np.array_equal(ours.indices["coo_indices"].T, theirs.coords)
        return ours.nbytes

    compare(options, ".mtx", ct.load, scipy.io.mmread, check)


def npz(options):
    def check(ours, theirs):
        assert np.array_equal(ours.values, theirs.data)
        assert np.array_equal(ours.indices["inner_indices"], theirs.indices)
        return ours.nbytes

    compare(options, ".npz", partial(ct.load, mmap=True), sp.load_npz, check)


def write_model(matrix, path):
    """A logistic regression of the matrix's width, with seeded weights."""
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    model = LogisticRegression()
    model.coef_ = np.random.default_rng(0).standard_normal((1, matrix.shape[1]))
    model.classes_, model.intercept_ = np.array([0, 1]), np.zeros(1)
    example = np.zeros((1, matrix.shape[1]), "float32")
    path.write_bytes(to_onnx(model, example, options={"zipmap": False}).SerializeToString())


def serving_inputs(options, suffix, times):
    ((name, matrix),) = corpus(options.corpus, options.only or "polarity_tfidf")
    model = made(options.scratch / f"{name}.onnx", partial(write_model, matrix))
    settings = vars(options) | {"only": name, "times": times, "prepare": False}
    ((_, _, path),) = inputs(argparse.Namespace(**settings), suffix)
    return str(model), str(path)


MEASURE = """
import json, re, sys, time
import ctensor.onnx, ctensor._cli._predict, onnxruntime
start = time.perf_counter()
assert ctensor._cli.main(sys.argv[1:]) == 0
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([time.perf_counter() - start, int(peak) * 1024 / 1e6]))
"""


def predict(options):
    """Each run is a process of its own, timed from after its imports."""
    rows, output = [], options.scratch / "out.csv"
    for suffix in ".svm", ".mtx", ".npz":
        figures, lines = [], []
        for times in options.times, 10 * options.times:
            model, path = serving_inputs(options, suffix, times)
            if options.prepare:
                continue
            command = [sys.executable, "-c", MEASURE, "predict", model, path, "--one-based"]
            runs = [
                subprocess.check_output([*command, "-o", output]) for _ in range(options.rounds)
            ]
            figures += [os.path.getsize(path) / 1e6, *min(map(json.loads, runs))]
            lines.append(output.read_text().splitlines()[1:])
        if figures:
            assert lines[1] == lines[0] * 10
            rows.append([suffix, *figures, figures[4] / figures[1], figures[5] / figures[2]])
    sizes = ["file MB", "s", "peak MB"]
    print_table(["input", *sizes, *sizes, "time ratio", "memory ratio"], rows)


def dask(options):
    """Clusters of one and two single-threaded workers take turns; the first turn warms them up."""
    from distributed import LocalCluster

    from ctensor._cli import main

    model, path = serving_inputs(options, ".svm", options.times)
    if options.prepare:
        return

    def run(name, *extra):
        output = options.scratch / f"{name}.csv"
        assert main(["predict", model, path, "--one-based", "-o", str(output), *extra]) == 0
        return output

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **settings) as one, LocalCluster(n_workers=2, **settings) as two:
        clusters = {"one worker": one, "two workers": two}
        calls = {
            k: partial(run, k, "--scheduler", c.scheduler_address) for k, c in clusters.items()
        }
        best = race(calls, rounds=options.rounds)
    alone = run("alone")
    assert all(filecmp.cmp(alone, options.scratch / f"{k}.csv", shallow=False) for k in clusters)
    row = [os.path.getsize(path) / 1e6, *best.values(), best["one worker"] / best["two workers"]]
    print_table(["file MB", *(f"{name}, s" for name in best), "speed-up"], [row])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (svmlight, mtx, npz, predict, dask)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("section", choices=sections)
    parser.add_argument("corpus", type=Path, help="a folder of .npz matrices")
    parser.add_argument("scratch", type=Path, help="a folder for the written-out files")
    parser.add_argument("--only", help="a regular expression for the matrices' names")
    parser.add_argument("--times", type=int, default=1, help="repeat the rows this many times")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--prepare", action="store_true")
    arguments = parser.parse_args()
    arguments.scratch.mkdir(parents=True, exist_ok=True)
    print(machine(), end="\n\n")
    sections[arguments.section](arguments)
