"""Whether an export's answers are the original's."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor

Answers = dict[str, Any]
"""The original's results, by method."""

TOLERANCE = 1e-4  # of a probability, or of the range of other values
_ROUNDING = 1e-5  # what long sums lose in float32, as a share of their size


def difference(actual: Any, answers: Answers, method: str, name: str) -> str | None:
    """Describe how the output `name` differs from the original's `method`, if it does."""
    expected = answers[method]
    if isinstance(actual, SparseTensor):  # too wide to be dense: compare sums with random weights
        weights = np.random.default_rng(0).standard_normal((actual.shape[1], 4))
        actual, expected = actual @ weights, expected @ weights
    expected = expected.toarray() if hasattr(expected, "tocsr") else np.asarray(expected)
    if actual.shape != expected.shape:
        return f"gives the shape {expected.shape}, and the export {actual.shape}"
    if name == "label":
        wrong = (actual != expected).reshape(len(actual), -1).any(axis=1) & ~_is_tie(answers)
        shown = ""
    else:
        expected = expected.astype(np.float64)
        limit = TOLERANCE if name == "probabilities" else _limits(expected, name)
        close = np.isclose(actual, expected, rtol=0, atol=limit, equal_nan=True)
        wrong = ~close.reshape(len(actual), -1).all(axis=1)
        shown = f", by up to {np.abs(actual - expected)[~close].max(initial=0):.2g}"
    if not wrong.any():
        return None
    rows = f"{wrong.sum():,} of {len(wrong):,} rows"
    return f"differs in {rows}{shown}; the first is row {wrong.argmax()}"


def _limits(expected: NDArray[Any], name: str) -> Any:
    """One for each column, or a target in thousands would hide a wrong one in units."""
    finite = np.ma.masked_invalid(expected)
    spread = np.maximum(np.ma.filled(finite.ptp(axis=0), 0), 1 if name == "scores" else 0)
    size = abs(finite).max(axis=0 if name == "prediction" else None)
    return TOLERANCE * spread + _ROUNDING * np.ma.filled(size, 0)


def _is_tie(answers: Answers) -> Any:
    """The rows whose two best classes are so close that rounding decides.

    Probabilities that saturate look like a tie where the scores behind them are far apart.
    """
    known = [answers[one] for one in ("predict_proba", "decision_function") if one in answers]
    return reduce(np.logical_and, map(_is_close_call, known or [None]))


def _is_close_call(scores: Any) -> Any:
    if not isinstance(scores, np.ndarray) or scores.shape[1:] == (1,):
        return np.False_
    best = np.sort(scores, axis=1) if scores.ndim == 2 else np.stack([0 * scores, abs(scores)], 1)
    return best[:, -1] - best[:, -2] <= _ROUNDING
