"""A state machine that chains every operation against the dense model, and abuses what it lends.

It runs seeded and briefly. CTENSOR_FUZZ_MINUTES=20 makes it try new examples for that long.
"""

import contextlib
import os
import threading
import time
from typing import NamedTuple

import numpy as np
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import ctensor as ct
from ctensor import _ctensor
from properties.model import (
    ERRORS,
    any_tensors,
    assert_matches,
    assert_valid,
    bulky_tensors,
    check,
    densify,
    seeds,
)
from properties.operations import OPERATIONS

MOST_TENSORS, MOST_ELEMENTS = 5, 250_000
RACES = 3


class Known(NamedTuple):
    tensor: ct.SparseTensor
    dense: np.ndarray


def is_tame(dense):
    """Whether further sums and products of these values will still be exact."""
    parts = np.array([dense.real, dense.imag], np.float64)
    return dense.size <= MOST_ELEMENTS and bool(
        np.all((abs(parts) <= 16) & (np.rint(4 * parts) == 4 * parts))
    )


def draw_case(draw, A):
    name = draw(st.sampled_from([name for name, op in OPERATIONS.items() if op.applies_to(A)]))
    return OPERATIONS[name](draw, A)


def lend(A):
    """`A` over index arrays that the caller can write to, and those arrays."""
    indices = {key: array.copy() for key, array in A.indices.items()}
    return ct.SparseTensor(A.format, A.values, indices, A.shape), list(indices.values())


def spoiled(draw, indices, A):
    """A copy of `indices` with a few items, or all, set to values in or out of range."""
    rng, limits = draw(seeds), np.iinfo(indices.dtype)
    nasty = [0, 1, -1, *A.shape, max(A.shape) - 1, A.nnz, A.nnz + 1, limits.max, limits.min, 2**32]
    result = indices.copy()
    count = min(draw(st.sampled_from([1, 2, 30, result.size])), result.size)
    if draw(st.booleans()):
        values = rng.choice(indices.ravel(), count)  # often valid, but no longer in order
    else:
        values = np.array(draw(st.sampled_from(nasty))).astype(indices.dtype)
    result.flat[rng.integers(0, max(result.size, 1), count)] = values
    return result


@np.errstate(all="ignore")
def survive(case, A):
    """Run `case` against the odds, and return a copy of its result if that is a sparse tensor."""
    try:
        result = case.ours(A)
    except ERRORS:
        return None
    with contextlib.suppress(ValueError, MemoryError):  # it may share the bad indices
        return result.copy() if isinstance(result, ct.SparseTensor) else None


def assert_sound(*results):
    """Any numbers will do, but no indices that a later call would trust to its cost."""
    for result in results:
        if result is not None:
            assert_valid(result)


@contextlib.contextmanager
def overwriting(indices, bad):
    """Has another thread flip `indices` between their values and `bad`."""
    good, stop = indices.copy(), threading.Event()

    def flip():
        while not stop.is_set():
            np.copyto(indices, bad)
            np.copyto(indices, good)
            time.sleep(0)

    thread = threading.Thread(target=flip)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


class Tensors(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.known = []
        self.isa = _ctensor._get_isa()

    def teardown(self):
        _ctensor._set_isa(self.isa)

    def keep(self, A):
        if isinstance(A, ct.SparseTensor) and is_tame(dense := densify(A)):
            self.known = [Known(A, dense), *self.known[: MOST_TENSORS - 1]]

    def pick(self, draw):
        return self.known[draw(st.integers(0, len(self.known) - 1))]

    @initialize(
        A=any_tensors(), threads=st.integers(1, 4), isa=st.sampled_from(_ctensor._available_isas())
    )
    def start(self, A, threads, isa):
        ct.set_num_threads(threads)
        _ctensor._set_isa(isa)
        self.known = [Known(A, densify(A))]

    @rule(A=any_tensors())
    def create(self, A):
        self.keep(A)

    @rule(data=st.data(), steps=st.integers(1, 6))
    def operate(self, data, steps):
        for _ in range(steps):
            A, dense = self.pick(data.draw)
            self.keep(check(draw_case(data.draw, A), A, dense))

    @rule(data=st.data())
    def edit_values(self, data):
        """The next call sees the change: nothing is cached."""
        A = self.pick(data.draw).tensor.copy()
        case = draw_case(data.draw, A)
        check(case, A, densify(A))
        A.values[::2] = 1
        self.keep(check(case, A, densify(A)))

    @rule(data=st.data())
    def overwrite_indices_between_calls(self, data):
        original, dense = self.pick(data.draw)
        A, lent = lend(original)
        indices = lent[data.draw(st.integers(0, len(lent) - 1))]
        good, case = indices.copy(), draw_case(data.draw, A)
        indices[...] = spoiled(data.draw, indices, A)
        result = survive(case, A)
        indices[...] = good
        assert_sound(result)
        check(case, A, dense)

    @precondition(lambda self: len(self.known) >= 3)
    @rule(data=st.data(), shape=st.sampled_from([(360, 400), (4, 40_000), (30, 60, 80)]))
    def overwrite_indices_during_calls(self, data, shape):
        """Only calls on a large tensor release the GIL."""
        A, lent = lend(data.draw(bulky_tensors(shape)))
        indices = lent[data.draw(st.integers(0, len(lent) - 1))]
        case = draw_case(data.draw, A)
        with overwriting(indices, spoiled(data.draw, indices, A)):
            results = [survive(case, A) for _ in range(RACES)]
        assert_sound(*results)
        check(case, A, densify(A))

    @rule(data=st.data(), allowed=st.integers(0, 12))
    def run_out_of_memory(self, data, allowed):
        A, dense = self.pick(data.draw)
        case = draw_case(data.draw, A)
        _ctensor._fail_allocation_after(allowed)
        try:
            result = survive(case, A)
        finally:
            _ctensor._fail_allocation_after(-1)
        assert_sound(result)
        check(case, A, dense)

    @rule(data=st.data())
    def let_scipy_sort_in_place(self, data):
        """It does so unasked, and every tensor that shares those arrays must keep its value."""
        A = self.pick(data.draw).tensor
        if A.format != "coo" and A.dtype != np.float16:
            A.to_scipy().sort_indices()
            with contextlib.suppress(ValueError):  # for arrays that it could not share
                A.to_scipy(copy=False).sort_indices()

    @invariant()
    def nothing_has_changed(self):
        for A, dense in self.known:
            assert_matches(A.toarray(), dense)


def test_the_machine():
    minutes = float(os.environ.get("CTENSOR_FUZZ_MINUTES", "0"))
    deadline = time.monotonic() + 60 * minutes
    # Shrinking a run with races in it takes many minutes, and the steps are printed anyway.
    brief = settings(
        max_examples=30, stateful_step_count=15, derandomize=not minutes, phases=[Phase.generate]
    )
    run_state_machine_as_test(Tensors, settings=brief)
    while time.monotonic() < deadline:
        run_state_machine_as_test(
            Tensors, settings=settings(brief, max_examples=100, print_blob=True)
        )
