"""Every public call: short of memory, with nonsense for each argument, and over and over.

CTENSOR_SOAK_ROUNDS=1000 makes the soak longer.
"""

import ast
import contextlib
import copy
import gc
import os
import pickle
import re
import sys

import numpy as np
import pytest

import ctensor as ct
from ctensor import _ctensor
from public_names import public_names
from reliability.calls import LINES, STORED, make_operands

ERRORS = (ValueError, TypeError, IndexError, OverflowError, MemoryError, OSError)
ROUNDS = int(os.environ.get("CTENSOR_SOAK_ROUNDS", 4))

pytestmark = pytest.mark.filterwarnings("ignore")


def abridged(line):
    return line[:50]


every_line = pytest.mark.parametrize("line", LINES, ids=abridged)


class Unwilling:
    """Claims every protocol, and then raises."""

    def refuse(self, *args, **kwargs):
        raise ValueError("refused")

    __index__ = __float__ = __bool__ = __len__ = __iter__ = __getitem__ = refuse
    __array__ = __dlpack__ = __fspath__ = refuse


NONSENSE = [
    *[None, -1, 2**62, 2**70, float("nan"), "what\0", "\ud800", object(), Unwilling()],
    *[(), [[1], [1, 2]], [None], [Unwilling()] * 2, (2**62, 2**62), {"X": None}],
    *[np.array(["a"]), np.zeros((0, 2, 3)), np.array([None]), ct.Tensor(1), ct.random((3, 3), 1)],
]


@pytest.fixture(scope="module")
def operands(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("files")):
        namespace = make_operands() | {"nonsense": None}
        for line in LINES:  # imports, and caches: Dask's hold 128 calls
            for _ in range(128 if "dask" in line else 1):
                eval(line, namespace)
        gc.freeze()  # or each collection would walk through all of torch and scikit-learn
        yield namespace
        gc.unfreeze()


def expressions(line):
    body = ast.parse(line, mode="eval").body
    return body.elts if isinstance(body, ast.Tuple) else [body]


def calls(line, operands):
    """Yield the text and code of each call in `line`, with S set to each tensor in turn."""
    for name in STORED if re.search(r"\bS\b(?!\")", line) else STORED[:1]:
        operands["S"] = operands[name]
        for node in expressions(line):
            yield f"{ast.unparse(node)} with S = {name}", compile(ast.unparse(node), "", "eval")


def with_an_argument_replaced(node):
    """Yield the text of `node` with `nonsense` for each argument of its calls in turn."""
    for position, call in enumerate(ast.walk(node)):
        if not isinstance(call, ast.Call) or re.match(r"pickle|list|np\.", ast.unparse(call)):
            continue
        for i in range(len(call.args) + len(call.keywords)):
            changed = copy.deepcopy(node)
            target = list(ast.walk(changed))[position]
            if i < len(call.args):
                target.args[i] = ast.Name("nonsense")
            else:
                target.keywords[i - len(call.args)].value = ast.Name("nonsense")
            yield ast.unparse(changed)


def contents(operands):
    kinds = np.ndarray, ct.Tensor, ct.SparseTensor, ct.Plan, ct.Sparsity
    return {name: pickle.dumps(it) for name, it in operands.items() if isinstance(it, kinds)}


def census(operands):
    """Counts that a leak would raise: blocks of memory, and references to long-lived objects."""
    sys._clear_type_cache()
    gc.collect()
    shared = [None, True, False, NotImplemented, (), ct.Tensor, ct.SparseTensor, ct.Plan, _ctensor]
    dtypes = map(np.dtype, "?bhilBHILefFD")  # not float64, on which numpy.ones leaks references
    watched = [*operands.values(), *NONSENSE, *shared, *dtypes]
    references = map(sys.getrefcount, watched)
    return np.array([_ctensor._live_allocations(), sys.getallocatedblocks(), *references])


def assert_steady(run, operands, rounds, what):
    """A leak moves a count every time. Caches, which move some at first, soon fill."""
    drifting = True
    for _ in range(4):
        before = census(operands)
        for _ in range(rounds):
            run()
        change = census(operands) - before
        drifting &= abs(change) >= rounds
        if not drifting.any():
            return
    pytest.fail(f"{what}: counts {np.flatnonzero(drifting)} move by {change[drifting] / rounds}")


def test_the_calls_name_everything():
    """But for plain fields and the parts that only pass a tensor on to another library."""
    used = set(re.findall(r"\w+", " ".join(LINES)))
    left_out = r"Data|ValueType|Error|Column|Featurizer$|Pipeline$|FullyConnected\."
    left_out += r"|wasmcloud\.Tensor\.|dask|strateg|spy"
    names = [name for name, _ in public_names() if not re.search(left_out, name)]
    assert [name for name in names if name.rpartition(".")[2] not in used] == []


def test_a_leak_would_be_seen(operands):
    kept = []
    for leak in "A.copy()", "x":
        with pytest.raises(pytest.fail.Exception, match="move by"):
            assert_steady(lambda leak=leak: kept.append(eval(leak, operands)), operands, 4, leak)


@every_line
def test_counts_of_references_and_memory_are_steady(line, operands):
    for text, code in calls(line, operands):
        assert_steady(lambda code=code: eval(code, operands), operands, ROUNDS, text)


def fail_each_allocation(code, operands):
    for spared in range(10_000):
        _ctensor._fail_allocation_after(spared)
        try:
            eval(code, operands)
            refused = False
        except MemoryError:
            refused = True
        finally:
            failed = _ctensor._fail_allocation_after(-1) < 0
        assert refused == failed, f"allocation {spared}"
        if not failed:
            return
    pytest.fail("it never ends")


# Dask tries out operations on a chunk, and drops whatever they raise.
@pytest.mark.parametrize("line", [line for line in LINES if "dask" not in line], ids=abridged)
def test_each_failed_allocation_gives_a_memory_error_and_does_no_harm(line, operands):
    for text, code in calls(line, operands):
        before = contents(operands)
        print(text)
        assert_steady(lambda code=code: fail_each_allocation(code, operands), operands, 2, text)
        assert contents(operands) == before


@every_line
def test_nonsense_gives_a_plain_error_or_a_result_and_leaks_nothing(line, operands):
    operands["S"] = operands["A"]
    allowed = (*ERRORS, AssertionError) if "assert_" in line else ERRORS
    surprises = set()

    def misuse(text):
        code = compile(text, "", "eval")
        for operands["nonsense"] in NONSENSE:
            try:
                eval(code, operands)
            except allowed:
                pass
            except Exception as error:
                surprises.add(f"{text} with {operands['nonsense']!a:.40}: {error!a:.200}")
        operands["nonsense"] = None

    for node in expressions(line):
        for text in with_an_argument_replaced(node):
            assert_steady(lambda text=text: misuse(text), operands, 1, text)
    assert not surprises, "\n".join(sorted(surprises))
