"""`python -m ctensor demo`: from text to an ONNX model's answer, without a dense matrix."""

import inspect
import time
import timeit
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor.features import from_sklearn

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
COLUMNS = 2**18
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


def read_docstrings() -> tuple[list[str], NDArray[np.int64]]:
    """Distinct docstrings of the standard library, shuffled, and the number of each one's topic."""
    topic_of: dict[str, int] = {}
    for topic, modules in enumerate(TOPICS.values()):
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


def _fit(X: SparseTensor, topics: NDArray[np.int64], steps: int = 40) -> NDArray[np.float32]:
    """Logistic regression by gradient descent, on nothing but ctensor's products.

    Every gradient is `X.T @ something`, so the descent keeps that small something instead.
    """
    wanted = np.eye(len(TOPICS), dtype=np.float32)[topics]
    mixture, velocity = np.zeros_like(wanted), np.zeros_like(wanted)
    for _ in range(steps):
        scores = X @ (X.T @ mixture)
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        velocity = 0.8 * velocity + 0.2 * (wanted - odds / odds.sum(axis=1, keepdims=True))
        mixture += velocity
    weights: NDArray[np.float32] = X.T @ mixture
    return weights


def _as_onnx(onnx: Any, weights: NDArray[np.float32]) -> bytes:
    """An ordinary ONNX model, which declares a dense input and knows nothing of ctensor."""
    make, types = onnx.helper, onnx.TensorProto
    graph = make.make_graph(
        [
            make.make_node("MatMul", ["X", "weights"], ["scores"]),
            make.make_node("Softmax", ["scores"], ["probabilities"], axis=1),
            make.make_node("ArgMax", ["scores"], ["topic"], axis=1, keepdims=0),
        ],
        "topics",
        [make.make_tensor_value_info("X", types.FLOAT, ["rows", COLUMNS])],
        [
            make.make_tensor_value_info("topic", types.INT64, ["rows"]),
            make.make_tensor_value_info("probabilities", types.FLOAT, ["rows", len(TOPICS)]),
        ],
        [onnx.numpy_helper.from_array(weights, "weights")],
    )
    model = make.make_model(graph, ir_version=8, opset_imports=[make.make_opsetid("", 17)])
    serialized: bytes = model.SerializeToString()
    return serialized


def _timed(call: Callable[[], Any]) -> tuple[Any, float]:
    """The result of a first call, and the seconds that the quickest of three more takes."""
    return call(), min(timeit.repeat(call, number=1, repeat=3))


def _compare(session: Any, plain: Any, X: SparseTensor, topics: NDArray[np.int64]) -> None:
    """Score `X` with ctensor's `session` and with the `plain` one, and print how they did."""
    ours, our_seconds = _timed(lambda: session.run(None, {"X": X}))
    theirs, their_seconds = _timed(lambda: plain.run(None, {"X": X.toarray()}))
    dense_bytes = len(topics) * COLUMNS * X.dtype.itemsize
    print(f"\n   {'':26}{'accuracy':>9}{'time':>13}{'input memory':>15}")
    for name, (predicted, _), seconds, size in [
        ("toarray() + ONNX Runtime", theirs, their_seconds, dense_bytes),
        ("ctensor", ours, our_seconds, X.nbytes),
    ]:
        accuracy = np.mean(predicted == topics)
        print(f"   {name:26}{accuracy:9.1%}{seconds * 1e3:10.2f} ms{size / 1e6:12.2f} MB")
    print(
        f"\n   The two agree on {np.sum(ours[0] == theirs[0])} of {len(topics)} topics, and their "
        f"probabilities differ by at most {np.abs(ours[1] - theirs[1]).max():.0e}.\n"
        f"   ctensor was {their_seconds / our_seconds:,.0f} times faster, "
        f"on an input {dense_bytes / X.nbytes:,.0f} times smaller."
    )


def main() -> None:
    """Train a small topic model on docstrings, and score it with and without `toarray()`."""
    onnx, onnxruntime = require("onnx", "demo"), require("onnxruntime", "demo")
    text = require("sklearn.feature_extraction.text", "demo")
    from ctensor.onnx import InferenceSession  # after those, so that errors name the demo's extra

    texts, topics = read_docstrings()
    held_out = len(texts) // 5
    print(f"1. Read {len(texts):,} docstrings from Python's standard library.")
    print(f"   The task is to tell their topic: {', '.join(TOPICS)}.")

    vectorizer = text.HashingVectorizer(n_features=COLUMNS, stop_words="english")
    featurizer = from_sklearn(vectorizer)
    X = featurizer.transform(texts)
    train, test = X[held_out:], X[:held_out]
    print(f"2. Hashed their words into {COLUMNS:,} columns.")
    print(f"   A row stores {X.nnz / len(texts):.0f} of them on average; the others are zero.")

    start = time.perf_counter()
    weights = _fit(train, topics[held_out:])
    seconds = time.perf_counter() - start
    print(f"3. Fitted a logistic regression to {train.shape[0]:,} rows in {seconds:.2f} s.")

    model = _as_onnx(onnx, weights)
    session = InferenceSession(model)
    plain = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    print(f"4. Wrote it as an ordinary ONNX model ({len(model) / 1e6:.1f} MB). ctensor explains:")
    print("".join(f"     {line}\n" for line in session.explain().splitlines()), end="")

    print('5. Labelled new text, with session.run(None, {"X": featurizer.transform(texts)}):')
    labels, _ = session.run(None, {"X": featurizer.transform(EXAMPLES)})
    for example, label in zip(EXAMPLES, labels, strict=True):
        print(f"     {list(TOPICS)[label]:10}{example}")

    print(f"6. Scored the {held_out} held-out rows, dense and sparse.")
    _compare(session, plain, test, topics[:held_out])
    print("\nTo serve a model of your own, see docs/serve-a-text-model.md.")
