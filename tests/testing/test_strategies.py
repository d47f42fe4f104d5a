import random
import subprocess
import sys

import hypothesis
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctensor as ct
from ctensor.testing.strategies import sparse_tensors, tensors
from matrices import DTYPES, FORMATS


def find(strategy, condition):
    return hypothesis.find(strategy, condition, random=random.Random(0))


def examples(strategy, count):
    seen = []
    settings(max_examples=count)(given(strategy)(lambda example: seen.append(example)))()
    return seen


def positions(A):
    """Of each stored entry or block, major axis first."""
    if A.format == "coo":
        return list(map(tuple, A.indices["coo_indices"].tolist()))
    lengths = np.diff(A.indices["outer_indices"])
    lines = np.repeat(np.arange(len(lengths)), lengths)
    return list(zip(lines.tolist(), A.indices["inner_indices"].tolist(), strict=True))


def traits(A):
    at = positions(A)
    found = {
        "duplicates": len(set(at)) < len(at),
        "unsorted": at != sorted(at),
        "stored zero": (A.values == 0).any(),
        "empty line": at and len({first for first, *_ in at}) < max(at)[0] + 1,
        "nothing stored": not at,
        "empty axis": 0 in A.shape,
    }
    return {name for name, present in found.items() if present}


def test_every_form_turns_up():
    seen = examples(sparse_tensors(), 1000)
    assert {A.dtype for A in seen} == set(DTYPES)
    assert {A.ndim for A in seen} == {1, 2, 3, 4}
    assert len({A.block_shape for A in seen}) > 6
    for format in FORMATS:
        some = [A for A in seen if A.format == format]
        assert len(set().union(*map(traits, some))) == 6
        widths = {array.dtype.name for A in some for array in A.indices.values()}
        assert widths == {"uint16", "int32", "int64"}


@given(sparse_tensors(canonical=True, max_entries=5))
def test_canonical(A):
    assert not traits(A) & {"duplicates", "unsorted"}
    assert len(positions(A)) <= 5


@given(
    sparse_tensors(
        st.tuples(st.just(3), st.integers(4, 5)),
        format=st.sampled_from(["csc", "coo"]),
        dtype="double",
        index_dtype=np.uint16,
        elements=st.floats(10, 11),
    )
)
def test_options_are_values_or_strategies(A):
    assert A.shape in ((3, 4), (3, 5))
    assert A.format in ("csc", "coo")
    assert A.dtype == np.float64
    assert all(array.dtype == np.uint16 for array in A.indices.values())
    assert np.all(A.values >= 10)


def test_a_huge_shape_gets_the_formats_and_indices_that_can_hold_it():
    seen = examples(sparse_tensors((2**40, 4)), 40)
    assert {A.format for A in seen} == {"coo", "csc"}
    assert any("duplicates" in traits(A) for A in seen)


def test_shrinking():
    A = find(sparse_tensors(), lambda A: "duplicates" in traits(A))
    assert (np.prod(A.shape), A.dtype, A.values.tolist()) == (1, np.float32, [1, 1])
    A = find(sparse_tensors(format="csr"), lambda A: "unsorted" in traits(A))
    assert (A.shape, positions(A)) == ((1, 2), [(0, 1), (0, 0)])
    t = find(tensors(), lambda t: t.size and t.numpy().max() > 1)
    assert (t.dtype, t.tolist()) == (np.float32, [2])


def test_every_dense_form_turns_up():
    seen = examples(tensors(), 800)
    assert {t.dtype.newbyteorder("=") for t in seen} == set(DTYPES)
    assert {t.ndim for t in seen} == {0, 1, 2, 3, 4}
    assert len({(t.is_row_major, t.is_column_major) for t in seen}) == 4
    assert any(not t.dtype.isnative for t in seen)
    assert any(min(t.strides, default=0) < 0 for t in seen)
    assert any(t.size == 0 for t in seen)


@given(tensors(3, dtype="string", elements=st.sampled_from(["é", "long text"])))
def test_strings(t):
    assert t.shape == (3,)
    assert set(t.tolist()) <= {"é", "long text"}


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        (sparse_tensors(format="dia"), "format must be one of .*, not 'dia'"),
        (sparse_tensors((2, 2, 2), format="csr"), r"needs a shape of two axes, not \(2, 2, 2\)"),
        (sparse_tensors((2, -1)), r"shape must be .*, not \(2, -1\)"),
        (sparse_tensors((2, 10**6), index_dtype="uint16"), "up to 999999, not uint16"),
        (tensors(layout="F"), "layout must be one of .*, not 'F'"),
    ],
)
def test_bad_options(strategy, message):
    with pytest.raises(ValueError, match=message):
        find(strategy, lambda example: True)


def test_only_the_strategies_need_hypothesis():
    script = (
        "import sys; sys.modules['hypothesis'] = None; import ctensor as ct;"
        "ct.testing.assert_equal([1], [1]); print('compared'); ct.testing.strategies"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "compared\n"
    assert "'testing' extra" in run.stderr


def test_the_module_lists_its_names():
    assert dir(ct.testing) == ["assert_close", "assert_equal", "strategies"]
    assert not hasattr(ct.testing, "assert_allclose")
