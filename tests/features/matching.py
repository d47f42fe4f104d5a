"""Comparing a featurizer with the estimator that it came from."""

import pickle
from pydoc_data.topics import topics

import numpy as np
import scipy.sparse as sp

import ctensor as ct

PROSE = [topics[name][:1500] for name in sorted(topics)][:40]

AWKWARD = [
    "",
    " ",
    "a",
    "I a m",
    "The cat, the CAT and THE cat's hat; snake_case x2 42 3.14",
    "tabs\tand\nnewlines\r\n\x1c\x1d and  \u00a0 no-break\u2003space\u2028 \x00nul\x00",
    "Crème brûlée à São Paulo, Cre\u0300me, naïve Œuvre, Straße STRASSE ẞ",
    "İstanbul ıI İİ ǅungla ﬁnal ﷺ ½ ² ㎏ Å Ω K ™ ¨a",
    "ΟΔΟΣ ΟΔΟΣ. Σ ΣΣ ΑΣΑ ΑΣ'Α Α'Σ ΑΣ\u0301 1Σ ΑΣ\u00adΑ",
    "Привет, МИР! 你好，世界。 한국어 텍스트 हिन्दी भाषा مرحبا ٣٤ é 中",
    "emoji 😀😀 👩‍👩‍👧 𝐁𝐨𝐥𝐝 𐐀𐐁 𠀀𠀁 \U000e0041 \U0010ffff \U000f0000x",
    "x" * 15 + " " + "y" * 16 + " " + "z" * 17 + " " + "w" * 200,
    "ab " * 300,
    "é" * 70 + " " + "q" * 63 + " ends on the edge of a block of sixty-four bytes ..",
    "w" * 64,
]


def assert_same(actual, expected):
    """`actual` is a canonical float32 CSR tensor with the very bits of `expected`."""
    assert (actual.format, actual.dtype, actual.shape) == ("csr", np.float32, expected.shape)
    indices = actual.indices
    got = sp.csr_array(
        (actual.values, indices["inner_indices"], indices["outer_indices"]), actual.shape, copy=True
    )
    assert got.has_canonical_format
    want = sp.csr_array(expected if sp.issparse(expected) else np.asarray(expected, float))
    want = want.astype(np.float32)
    for matrix in (got, want):
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    np.testing.assert_array_equal(got.indptr, want.indptr)
    np.testing.assert_array_equal(got.indices, want.indices)
    np.testing.assert_array_equal(got.data, want.data)


def assert_matches(fitted, inputs):
    """The featurizer gives the estimator's matrix, and so does its saved form. Returns it."""
    featurizer, expected = ct.features.from_sklearn(fitted), fitted.transform(inputs)
    assert featurizer.n_features == expected.shape[1]
    assert_same(featurizer.transform(inputs), expected)
    assert_same(pickle.loads(pickle.dumps(featurizer)).transform(inputs), expected)
    assert featurizer.transform([]).shape == (0, featurizer.n_features)
    return featurizer
