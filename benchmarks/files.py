"""Reading files, against scikit-learn, scipy and anndata; and `ctensor predict`, alone and on Dask.

    python benchmarks/files.py CORPUS [--part PART] [--only REGEX] [--scratch FOLDER]

The inputs are written once, by the peers' own writers, and kept in --scratch (about 5 GB). Every
matrix is read as it is, and some of each kind with their rows repeated ten times; --only chooses
the matrices for both. ctensor and scipy parse on all CPUs, and scikit-learn on one.

Targets, as speed-ups: 5 for svmlight and for a mapped .npz; 1 for Matrix Market, and 0.5 for its
17-digit reals; all within 2.5 times the result's memory. 1 for .h5ad, within 1.5 times. 1.6 for two
Dask workers over one. `predict` on ten times the input takes ten times the time and the same
memory. Rows of a sorted .mtx file cost what they cost in memory, and a damaged .npz is refused
without being inflated.
"""

import argparse
import contextlib
import filecmp
import json
import os
import re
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
from ctensor import _cli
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
TENFOLD = "20news|amazon|bcsstk16|cora|dlmc_rn50|ex15|rail"
SERVED = "polarity_tfidf"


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


def written(scratch, name, matrix, suffix, times):
    """The file that holds the rows of `matrix` that many times."""
    if suffix == ".svm":
        return repeated(made(scratch / f"{name}.svm", partial(write_svmlight, matrix)), times)
    save = write_mtx if suffix == ".mtx" else lambda a, path: ct.save(path, a)
    path = scratch / f"{name}.{times}{suffix}"
    return made(path, lambda draft: save(sp.vstack([matrix] * times, "csr"), draft))


def inputs(options, suffix, times):
    """Yield each matrix's name, its kind of values, and its file. svmlight has no complex ones."""
    for name, matrix in corpus(options.corpus, options.only or (TENFOLD if times > 1 else "")):
        if suffix != ".svm" or matrix.dtype.kind != "c":
            path = written(options.scratch, name, matrix, suffix, times)
            yield name, KINDS[matrix.dtype.kind], path


def keep(results, read, path):
    results.pop(read, None)
    results[read] = read(path)


def measure(path, ours, theirs, check, rounds):
    """Race two readers. `check` returns the bytes of our result once it has compared the two."""
    path.read_bytes()  # into the page cache
    peak, results = peak_extra_bytes(partial(ours, path)), {}
    best = race(
        {read: partial(keep, results, read, path) for read in (ours, theirs)}, rounds=rounds
    )
    size = check(results[ours], results[theirs])
    return 1e3 * best[ours], best[theirs] / best[ours], size / 1e6, peak / size


def compare(options, suffix, *contest, rounds=2):
    header = ["matrix", "values", "file MB", "ms", "speed-up", "result MB", "peak / result"]
    for times in 1, 10:
        rows = [
            [name, kind, path.stat().st_size / 1e6, *measure(path, *contest, rounds)]
            for name, kind, path in inputs(options, suffix, times)
        ]
        for kind in "pattern", "integer", "real", None:
            if gains := [row[4] for row in rows if kind in (row[1], None)]:
                summary = f"geometric mean {geometric_mean(gains):.2f}x, least {min(gains):.2f}x"
                print(f"{suffix}, size x{times}, {kind or 'all'} ({len(gains)}): {summary}")
        print()
        print_table(header, rows)


def svmlight(options):
    def check(ours, theirs):
        assert np.array_equal(ours.X.values, theirs[0].data)
        assert np.array_equal(ours.X.indices["inner_indices"], theirs[0].indices)
        assert np.array_equal(ours.X.indices["outer_indices"], theirs[0].indptr)
        assert np.array_equal(ours.y, theirs[1])
        return ours.X.nbytes + ours.y.nbytes

    same = {"zero_based": False, "dtype": np.float32}
    readers = partial(ct.io.read_svmlight, **same), partial(load_svmlight_file, **same)
    compare(options, ".svm", *readers, check, rounds=1)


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

    compare(options, ".npz", partial(ct.load, mmap=True), sp.load_npz, check, rounds=5)


def h5ad(options):
    """Both read the names too. `ct.load` leaves them out."""
    import anndata

    rows = []
    for name, matrix in corpus(options.corpus, options.only or "pbmc|20news|imdb"):
        matrix = matrix.astype("float32")
        forms = {"csr": matrix, "csc": matrix.tocsc(), "csr, gzip": matrix, "dense": None}
        for form, X in forms.items():

            def write(path, X=X, form=form, matrix=matrix):
                X = matrix[: 10_000_000 // matrix.shape[1]].toarray() if X is None else X
                anndata.AnnData(X).write_h5ad(path, compression="gzip" if "gzip" in form else None)

            def check(ours, theirs, dense=X is None):
                assert np.array_equal(
                    *((ours.X, theirs.X) if dense else (ours.X.values, theirs.X.data))
                )
                assert ours.barcodes == list(theirs.obs_names)
                texts = {id(text): text for names in ours[1:] for text in names}.values()
                return ours.X.nbytes + sum(map(sys.getsizeof, [*ours[1:], *texts]))

            path = made(options.scratch / f"{name}.{form.replace(', ', '.')}.h5ad", write)
            ct.io.read_h5ad(path)  # so that h5py's own start is not counted
            rows.append([name, form, *measure(path, ct.io.read_h5ad, anndata.read_h5ad, check, 3)])
    print_table(["matrix", "stored as", "ms", "speed-up", "result MB", "peak / result"], rows)


def costs(options):
    """Work that must follow the job, and not the size of the file."""
    rows = []
    for side in 10_000, 100_000:
        matrix = ct.random((side, side), 10 / side, format="coo", seed=0)
        loaded = ct.load(
            made(options.scratch / f"sorted.{side}.mtx", partial(ct.save, tensor=matrix))
        )
        best = race({k: partial(A.__getitem__, 7) for k, A in enumerate([loaded, matrix])})
        rows.append([matrix.nnz, 1e6 * best[0], 1e6 * best[1]])
    print_table(["entries", "a row of a sorted .mtx, us", "of the tensor that was saved, us"], rows)

    def refuse(path):
        with contextlib.suppress(ValueError):
            ct.load(path)
            raise AssertionError("it was read")

    rows = []
    for items in 10**7, 10**8:
        arrays = {"format": b"csr", "shape": [1, 3], "indptr": [0, 1], "indices": [0]}
        write = partial(np.savez_compressed, **arrays, data=np.zeros(items, "float32"))
        call = partial(refuse, made(options.scratch / f"damaged.{items}.npz", write))
        rows.append([4 * items / 1e6, 1e3 * race({0: call})[0], peak_extra_bytes(call) / 1e6])
    print_table(["MB if inflated", "refusal of a damaged .npz, ms", "peak MB"], rows)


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
    name, matrix = next(corpus(options.corpus, options.only or SERVED))
    model = made(options.scratch / f"{name}.onnx", partial(write_model, matrix))
    return str(model), str(written(options.scratch, name, matrix, suffix, times))


MEASURE = """
import json, re, sys, time
import ctensor.onnx, ctensor.pipeline, ctensor._cli._predict, onnxruntime
if sys.argv[2].endswith(".pipeline"):
    import pandas, pyarrow.csv, pyarrow.json, pyarrow.parquet  # pyarrow imports pandas late
start = time.perf_counter()
assert ctensor._cli.main(sys.argv[1:]) == 0
peak = re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]
print(json.dumps([time.perf_counter() - start, int(peak) * 1024 / 1e6]))
"""


def scaling(options, cases):
    """Each run is a process of its own, timed from after its imports.

    A case gives the model, the input and any options, for an input of so many times the rows.
    """
    rows, output = [], options.scratch / "out.csv"
    for name, arguments in cases.items():
        figures, lines = [], []
        for times in 1, 10:
            model, path, *extra = arguments(times)
            command = [sys.executable, "-c", MEASURE, "predict", model, path, *extra, "-o", output]
            runs = [subprocess.check_output(command) for _ in range(options.runs)]
            figures += [os.path.getsize(path) / 1e6, *min(map(json.loads, runs))]
            lines.append(output.read_text().splitlines()[1:])
        assert lines[1] == lines[0] * 10
        rows.append([name, *figures, figures[4] / figures[1], figures[5] / figures[2]])
    sizes = ["file MB", "s", "peak MB"]
    print_table(["input", *sizes, *sizes, "time ratio", "memory ratio"], rows)


def predict(options):
    def arguments(suffix, times):
        return *serving_inputs(options, suffix, times), "--one-based"

    scaling(options, {suffix: partial(arguments, suffix) for suffix in (".svm", ".mtx", ".npz")})


def write_pipeline(census, path):
    from sklearn.compose import make_column_transformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    X = census.drop(columns="income")
    numbers = list(X.select_dtypes("number"))
    others = [name for name in X if name not in numbers]
    columns = make_column_transformer((StandardScaler(), numbers), (OneHotEncoder(), others))
    fitted = make_pipeline(columns, LogisticRegression()).fit(X, census["income"])
    ct.pipeline.from_sklearn(fitted, X[:500]).save(path)


def tables(options):
    """The census table, 3 and 30 times over, through a pipeline with logistic regression."""
    import pandas as pd

    census = pd.read_csv(options.corpus.parent / "tables/adult.csv.gz", skipinitialspace=True)
    model = made(options.scratch / "census.pipeline", partial(write_pipeline, census))
    writers = {
        ".csv": partial(pd.DataFrame.to_csv, index=False),
        ".parquet": pd.DataFrame.to_parquet,
        ".jsonl": partial(pd.DataFrame.to_json, orient="records", lines=True),
    }

    def arguments(suffix, times):
        def write(path):
            writers[suffix](pd.concat([census] * 3 * times, ignore_index=True), path)

        return model, made(options.scratch / f"census.{times}{suffix}", write), "--keep", "fnlwgt"

    chosen = [suffix for suffix in writers if re.search(options.only or "", suffix)]
    scaling(options, {suffix: partial(arguments, suffix) for suffix in chosen})


def dask(options):
    """Clusters of one and two single-threaded workers take turns; the first turn warms them up."""
    from distributed import LocalCluster

    model, path = serving_inputs(options, ".svm", 20)

    def run(name, *extra):
        output = options.scratch / f"{name}.csv"
        assert _cli.main(["predict", model, path, "--one-based", "-o", str(output), *extra]) == 0
        return output

    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    settings["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, **settings) as one, LocalCluster(n_workers=2, **settings) as two:
        clusters = {"one worker": one, "two workers": two}
        calls = {
            k: partial(run, k, "--scheduler", c.scheduler_address) for k, c in clusters.items()
        }
        best = race(calls, rounds=6)
    alone = run("alone")
    assert all(filecmp.cmp(alone, options.scratch / f"{k}.csv", shallow=False) for k in clusters)
    row = [os.path.getsize(path) / 1e6, *best.values(), best["one worker"] / best["two workers"]]
    print_table(["file MB", *(f"{name}, s" for name in best), "speed-up"], [row])


def main():
    parts = {
        part.__name__: part for part in (svmlight, mtx, npz, h5ad, costs, predict, tables, dask)
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path, help="a folder of .npz matrices")
    parser.add_argument("--part", choices=parts, help="do only this")
    parser.add_argument("--only", help="a regular expression for the names of the inputs")
    parser.add_argument("--runs", type=int, default=2, help="of each predict command")
    parser.add_argument("--scratch", type=Path, default=Path("build/benchmark-files"))
    options = parser.parse_args()
    options.scratch.mkdir(parents=True, exist_ok=True)
    print(machine(), end="\n\n")
    for name in [options.part] if options.part else parts:
        parts[name](options)


if __name__ == "__main__":
    main()
