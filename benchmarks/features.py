"""ct.features against the scikit-learn estimators that it was made from.

python benchmarks/features.py FOLDER [--text FILE] [--only REGEX] [--cache FILE]

FOLDER holds adult_onehot.npz, from which the records and categories are rebuilt. The text is one
document a line of FILE or, without it, the docstrings of scipy, scikit-learn, pandas and numpy.
"""

import argparse
import ast
import itertools
import pickle
import random
import re
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
import scipy.sparse as sp
import sklearn
from sklearn.base import clone
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import (
    CountVectorizer,
    HashingVectorizer,
    TfidfTransformer,
    TfidfVectorizer,
)
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import ctensor as ct
from harness import corpus, machine, peak_extra_bytes, print_table, race

WIDTH = 2**18
SIZES = (1, 32, 1024)
SERVED = max(SIZES)


def hashed_tfidf(**options):
    hashing = HashingVectorizer(n_features=WIDTH, alternate_sign=False, norm=None, **options)
    return make_pipeline(hashing, TfidfTransformer())


TEXT = {
    "Hashing, words": HashingVectorizer(n_features=WIDTH),
    "Hashing, words 1-2": HashingVectorizer(n_features=WIDTH, ngram_range=(1, 2)),
    "Hashing, char_wb 3-5": HashingVectorizer(
        n_features=WIDTH, analyzer="char_wb", ngram_range=(3, 5)
    ),
    "Hashing and tf-idf, words 1-2": hashed_tfidf(ngram_range=(1, 2)),
    "Count, words 1-2": CountVectorizer(ngram_range=(1, 2), max_features=WIDTH),
    "Tfidf, words": TfidfVectorizer(),
    "Tfidf, words 1-2": TfidfVectorizer(ngram_range=(1, 2), max_features=WIDTH),
    "Tfidf, words 1-2, stop words, accents, sublinear": TfidfVectorizer(
        ngram_range=(1, 2),
        max_features=WIDTH,
        stop_words="english",
        strip_accents="unicode",
        sublinear_tf=True,
    ),
    "Tfidf, char 2-4": TfidfVectorizer(analyzer="char", ngram_range=(2, 4), max_features=WIDTH),
    "Tfidf, a pattern run by re": TfidfVectorizer(token_pattern=r"[a-z][a-z']+"),
}
LABELLED = ("Hashing and tf-idf, words 1-2", "Tfidf, words 1-2")

# Cyrillic for Latin: the same words, with no ASCII letter among them.
CYRILLIC = {ord("a") + i: 0x430 + i for i in range(26)} | {
    ord("A") + i: 0x410 + i for i in range(26)
}


def docstrings():
    """Return (text, package) for each docstring of 200 characters or more."""
    found = {}
    for package in (scipy, sklearn, pd, np):
        for path in sorted(Path(package.__file__).parent.rglob("*.py")):
            if "tests" not in path.parts:
                for node in ast.walk(ast.parse(path.read_bytes())):
                    if isinstance(node, (ast.Module, ast.ClassDef, ast.FunctionDef)):
                        found[ast.get_docstring(node) or ""] = package.__name__
    return [(text, label) for text, label in found.items() if len(text) >= 200]


def text_cases(path):
    """Fit on all but the documents that are served."""
    lines = path.read_text().splitlines() if path else None
    pairs = [(line, str(len(line) % 2)) for line in lines] if lines else docstrings()
    random.Random(0).shuffle(pairs)
    texts, labels = map(list, zip(*pairs, strict=True))
    served, training = texts[:SERVED], texts[SERVED:]
    cases = {name: (clone(model).fit(training), served) for name, model in TEXT.items()}
    foreign = [text.translate(CYRILLIC) for text in served]
    cases["Hashing, words 1-2, Cyrillic"] = (TEXT["Hashing, words 1-2"], foreign)
    cases["Tfidf, words 1-2, pandas column"] = (cases["Tfidf, words 1-2"][0], pd.Series(served))
    for name in LABELLED:
        vectorizer = cases[name][0]
        model = LogisticRegression(tol=1e-2).fit(vectorizer.transform(training), labels[SERVED:])
        cases[f"To label: {name}"] = (make_pipeline(vectorizer, model), served)
    return cases


def table_cases(folder):
    """The Adult census rows: 13 attributes, with made-up names for their values."""
    _, adult = next(corpus(folder, "adult_onehot"))
    codes = adult.indices.reshape(-1, 13)
    frame = pd.DataFrame({f"field{j}": [f"value {v}" for v in codes[:, j]] for j in range(13)})
    records = frame.assign(field0=codes[:, 0] + 17, field9=codes[:, 9] / 8).to_dict("records")
    encoder = OneHotEncoder(handle_unknown="ignore")
    return {
        "DictVectorizer": (DictVectorizer().fit(records), records[:SERVED]),
        "FeatureHasher": (FeatureHasher(WIDTH), records[:SERVED]),
        "OneHotEncoder, data frame": (clone(encoder).fit(frame), frame[:SERVED]),
        "OneHotEncoder, rows": (clone(encoder).fit(frame.values), frame.values[:SERVED].tolist()),
        "OneHotEncoder, integers": (clone(encoder).fit(codes), codes[:SERVED]),
    }


def labeller(pipeline):
    """Text to label through ct.features and ct.onnx."""
    from skl2onnx import to_onnx

    featurizer, model = ct.features.from_sklearn(pipeline[:-1]), pipeline[-1]
    example = np.zeros((1, featurizer.n_features), np.float32)
    graph = to_onnx(model, example, options={"zipmap": False})
    session = ct.onnx.InferenceSession(graph.SerializeToString())
    return lambda texts: session.run(["label"], {"X": featurizer.transform(texts)})[0]


def contestants(fitted, inputs):
    """Return scikit-learn's function and ours, having checked that they agree."""
    if hasattr(fitted, "predict"):
        theirs, ours = fitted.predict, labeller(fitted)
        np.testing.assert_array_equal(ours(inputs), theirs(inputs))
    else:
        theirs, ours = fitted.transform, ct.features.from_sklearn(fitted).transform
        expected = sp.csr_array(theirs(inputs))
        assert abs(ours(inputs).to_scipy() - expected).max() <= 1e-6 * abs(expected).max()
    return theirs, ours


def measure(theirs, ours, inputs, size, rounds):
    """Seconds per batch. A turn takes many different small batches, so that none stays in cache."""
    count = max(1, min(128, 256 // size))
    batches = [inputs[start : start + size] for start in range(0, count * size, size)]

    def over_batches(function):
        return lambda: [function(batch) for batch in batches]

    times = race({"theirs": over_batches(theirs), "ours": over_batches(ours)}, rounds=rounds)
    return times["theirs"] / count, times["ours"] / count


def prepare(arguments):
    if arguments.cache and arguments.cache.exists():
        return pickle.loads(arguments.cache.read_bytes())
    cases = text_cases(arguments.text) | table_cases(arguments.folder)
    cases = {name: pickle.dumps(case) for name, case in cases.items()}
    if arguments.cache:
        arguments.cache.write_bytes(pickle.dumps(cases))
    return cases


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", type=Path, help="a file of over 1,024 documents, one a line")
    parser.add_argument("--only", default="", help="a regular expression for the cases to run")
    parser.add_argument("--cache", type=Path, help="where to keep the fitted models between runs")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    ct.set_num_threads(arguments.threads)
    rows = []
    for name, case in prepare(arguments).items():
        if re.search(arguments.only, name):
            fitted, inputs = pickle.loads(case)
            theirs, ours = contestants(fitted, inputs)
            times = [measure(theirs, ours, inputs, size, arguments.rounds) for size in SIZES]
            cells = itertools.chain(*((mine * 1e6, peer / mine) for peer, mine in times))
            rows.append([name, *cells, peak_extra_bytes(lambda: ours(inputs)) / 1e6])  # noqa: B023
    print(f"{machine()}, {arguments.threads} thread(s), scikit-learn {sklearn.__version__}\n")
    header = itertools.chain(*((f"{size:,}: us", "speed-up") for size in SIZES))
    print_table(["Case", *header, "Extra MB"], rows)


if __name__ == "__main__":
    main()
