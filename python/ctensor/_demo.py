"""`python -m ctensor demo`: from a fitted pipeline to one file, and from text to its answers."""

import inspect
import tempfile
import textwrap
import timeit
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ctensor as ct
from ctensor._extras import require

TOPICS = {
    "archives": "bz2 gzip lzma shutil tarfile zipfile zipimport",
    "concurrency": "asyncio.base_events asyncio.locks asyncio.queues asyncio.streams asyncio.tasks "
    "asyncio.transports concurrent.futures._base multiprocessing.managers multiprocessing.pool "
    "queue threading",
    "logging": "logging logging.config logging.handlers",
    "mail": "email._header_value_parser email.charset email.generator email.header email.message "
    "email.utils imaplib mailbox poplib smtplib",
    "markup": "html.parser xml.dom.minidom xml.etree.ElementTree xml.sax.handler xml.sax.saxutils "
    "xml.sax.xmlreader",
    "numbers": "_pydecimal fractions numbers random statistics",
    "testing": "bdb doctest pdb unittest.case unittest.loader unittest.mock unittest.result",
    "web": "http.client http.cookiejar http.server ipaddress socket socketserver urllib.parse "
    "urllib.request wsgiref.handlers",
}
EXAMPLES = [
    "Extract every member of the compressed archive",
    "Round the decimal to three digits of precision",
    "Follow the redirect and send the cookie with the request",
]


def _docstrings(owner: object, module: str) -> Iterator[str]:
    for member in list(vars(owner).values()):
        if (inspect.isfunction(member) or inspect.isclass(member)) and member.__module__ == module:
            if member.__doc__ and len(member.__doc__.split()) >= 8:
                yield member.__doc__
            if inspect.isclass(member) and inspect.ismodule(owner):
                yield from _docstrings(member, module)


def read_docstrings() -> tuple[list[str], NDArray[np.str_]]:
    """Distinct docstrings of the standard library, shuffled, and each one's topic."""
    topic_of: dict[str, str] = {}
    for topic, modules in TOPICS.items():
        for name in modules.split():
            try:
                module = import_module(name)
            except ImportError:  # a Python that was built without bz2 or lzma, say
                continue
            topic_of.update(dict.fromkeys(_docstrings(module, name), topic))
    if not topic_of:
        raise ValueError("the demo reads docstrings, which python -OO removes")
    texts = sorted(topic_of)
    np.random.default_rng(0).shuffle(texts)
    return texts, np.array([topic_of[text] for text in texts])


def _seconds(call: Callable[[Any], Any], rows: Any) -> float:
    call(rows)
    return min(timeit.repeat(lambda: call(rows), number=1, repeat=5))


def _compare(fitted: Any, served: Any, texts: list[str], topics: NDArray[np.str_]) -> None:
    """Print how the original and the served pipeline do on `texts`."""
    print(f"\n   {'':14}{'accuracy':>9}{'one text':>13}{f'{len(texts)} texts':>13}")
    times = []
    for name, model in [("scikit-learn", fitted), ("ctensor", served)]:
        one, many = (_seconds(model.predict_proba, rows) for rows in (texts[:1], texts))
        accuracy = np.mean(model.predict(texts) == topics)
        print(f"   {name:14}{accuracy:9.1%}{one * 1e3:10.3f} ms{many * 1e3:10.2f} ms")
        times.append((one, many))
    for_one, for_many = np.divide(times[0], times[1])
    same = np.sum(served.predict(texts) == fitted.predict(texts))
    difference = np.abs(served.predict_proba(texts) - fitted.predict_proba(texts)).max()
    X = served.featurizer.transform(texts)
    dense_bytes = X.shape[0] * X.shape[1] * X.dtype.itemsize
    print(
        f"\n   The two agree on {same} of {len(texts)} topics, and their probabilities differ by "
        f"at most {difference:.0e}.\n"
        f"   ctensor was {for_one:,.0f} times faster on one, and {for_many:,.0f} times on all.\n"
        f"   The model's input took {X.nbytes / 1e6:.2f} MB. "
        f"Dense, as ONNX Runtime wants it, it would take {dense_bytes / 1e6:.0f} MB."
    )


def main() -> None:
    """Train a small topic model on docstrings, and serve it from one file."""
    for package in ("onnx", "onnxruntime", "sklearn", "skl2onnx"):
        require(package, "demo")
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    texts, topics = read_docstrings()
    held_out = len(texts) // 5
    print(f"1. Read {len(texts):,} docstrings from Python's standard library.")
    print(f"   The task is to tell their topic: {', '.join(TOPICS)}.")

    words = TfidfVectorizer(ngram_range=(1, 2), stop_words="english")
    fitted = make_pipeline(words, LogisticRegression(C=100, solver="newton-cg"))
    fitted.fit(texts[held_out:], topics[held_out:])
    print(f"2. Trained tf-idf and logistic regression on {len(texts) - held_out:,}, as usual.")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "topics.pipeline")
        ct.pipeline.from_sklearn(fitted, texts[held_out:]).save(path)
        print(f'3. ct.pipeline.from_sklearn(fitted, texts).save("{path.name}")')
        print(
            f"   checked its answers, and wrote {path.stat().st_size / 1e6:.1f} MB with no pickle."
        )
        served = ct.pipeline.load(path)
    print(f'4. p = ct.pipeline.load("{path.name}") needs no scikit-learn. p.explain() says:')
    print(textwrap.indent(served.explain(), " " * 5))

    print("5. p.predict(texts) labels new text:")
    for example, label in zip(EXAMPLES, served.predict(EXAMPLES), strict=True):
        print(f"     {label:10}{example}")

    print(f"6. Both ran predict_proba on the {held_out} held-out texts.")
    _compare(fitted, served, texts[:held_out], topics[:held_out])
    print("\nTo serve a model of your own, see docs/serve-a-model.md.")
