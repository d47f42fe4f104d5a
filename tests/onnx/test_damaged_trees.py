"""Tree ensembles that are damaged at random, or short of memory: an error or a sound answer."""

import contextlib
import itertools

import numpy as np
import pytest

import ctensor as ct
import onnx
from ctensor import _ctensor
from ctensor.onnx._rules._ensembles import read

from .forests import MODES, Forest, filled, tensor
from .graphs import assert_same, one_thread, plain

INTEGERS = [-1, 0, 1, 2, 3, 7, 63, 2**31, 2**32 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0, -1, 3, np.nan, np.inf, -np.inf]


def damaged(items, rng):
    """A copy of an array with an item dropped, repeated, replaced or copied from another."""
    if not len(items):
        return items
    place, other = rng.integers(len(items), size=2)
    way = rng.integers(8)
    if way < 2:
        return np.insert(items, place, items[other]) if way else np.delete(items, place)
    odd = np.array(FLOATS if items.dtype.kind == "f" else INTEGERS).astype(items.dtype)
    items = items.copy()
    items[place] = rng.choice(odd) if way < 5 else items[other]
    return items


def damage_an_attribute(node, rng):
    found = node.attribute[rng.integers(len(node.attribute))]
    value = onnx.helper.get_attribute_value(found)
    if rng.random() < 0.15:
        others = [1, 0.5, "SUM", [1], [0.5], ["LEAF"], tensor([[1, 2]], int), onnx.GraphProto()]
        found.CopyFrom(onnx.helper.make_attribute(found.name, others[rng.integers(len(others))]))
    elif isinstance(value, list):
        (found.ints or found.floats or found.strings)[:] = damaged(np.array(value), rng).tolist()
    elif isinstance(value, onnx.TensorProto):
        items = damaged(onnx.numpy_helper.to_array(value), rng)
        found.t.CopyFrom(tensor(items, items.dtype))
    else:
        node.attribute.remove(found)


def answer_or_refusal(serialized, X):
    try:
        session = ct.onnx.InferenceSession(serialized, one_thread(), fill=0)
    except ValueError:
        return "refused"
    assert_same(session.run(None, {"X": X}), plain(serialized, X=filled(X, 0)), 0)
    return "answered"


@pytest.mark.parametrize("operator", ["regressor", "classifier", "newer"])
def test_a_damaged_model_is_refused_or_gives_onnxruntimes_answer(operator):
    forest = Forest(0, trees=4, size=5, modes=MODES if operator == "newer" else MODES[:6])
    serialized = {
        "regressor": lambda: forest.regressor(2),
        "classifier": lambda: forest.classifier(
            lambda: forest.some_weights(3), classlabels_int64s=[4, 5, 6], base_values=[0.1] * 3
        ),
        "newer": forest.newer,
    }[operator]()
    X, outcomes = forest.rows(), set()
    for seed in range(150):
        print(seed)
        proto = onnx.load_model_from_string(serialized)
        damage_an_attribute(proto.graph.node[0], np.random.default_rng(seed))
        outcomes.add(answer_or_refusal(proto.SerializeToString(), X))
    assert outcomes == {"refused", "answered"}


def arguments_for(forest):
    """The arrays that `_open_trees` takes, in one list."""
    e = read(onnx.load_model_from_string(forest.newer()).graph.node[0])
    leaves = e.weights.values.astype(forest.dtype), e.weights.targets, np.zeros(2, forest.dtype)
    return [e.columns, np.zeros(len(e.columns)), *e.branches, *leaves]


def scores(arrays, X, span=1, aggregate=1, outcome=0, transform=0):
    columns, absent, *branches, weights, targets, base = arrays
    leaves = weights, targets, base, span, aggregate, outcome, transform
    return _ctensor._run_trees(_ctensor._open_trees(columns, absent, branches, leaves), X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("trees", "size"), [(2, 3), (40, 8), (3, 150)])
def test_the_core_trusts_none_of_its_arguments(trees, size, dtype):
    """The sanitizers watch for stray reads."""
    forest = Forest(1, trees, size, modes=MODES, dtype=dtype)
    sound, X, rng, answered = arguments_for(forest), ct.sparse(forest.rows(11)), forest.rng, 0
    for _ in range(400):
        arrays, settings = sound.copy(), [1, rng.integers(4), rng.integers(2), rng.integers(3)]
        for place in rng.integers(len(arrays), size=rng.integers(1, 3)):
            arrays[place] = damaged(arrays[place], rng)
        if rng.random() < 0.1:
            settings[rng.integers(4)] = rng.choice([0, 2, 3, 4, 255])
        with contextlib.suppress(ValueError):
            found, winners = scores(arrays, X, *settings)
            assert len(found) == 11
            assert set(winners) <= set(range(found.shape[1]))
            answered += 1
    assert 40 < answered < 360


def test_any_allocation_may_fail():
    forest = Forest(2, trees=600, size=2, modes=MODES)  # enough for two groves, and for threads
    arrays, X = arguments_for(forest), ct.sparse(forest.rows(300))
    expected, live = scores(arrays, X), _ctensor._live_allocations()
    for spared in itertools.count():
        found = None
        _ctensor._fail_allocation_after(spared)
        try:
            with contextlib.suppress(MemoryError):
                found = scores(arrays, X)
        finally:
            failed = _ctensor._fail_allocation_after(-1) < 0
        assert _ctensor._live_allocations() <= live
        assert (found is None) == failed
        if not failed:
            break
    assert spared > 20
    assert_same(found, expected, 0)


def test_bad_arguments_are_refused():
    forest = Forest(3)
    arrays, X = arguments_for(forest), ct.sparse(forest.rows())
    for matrix in None, X.T, X.astype("f8"):
        with pytest.raises(TypeError, match="CSR SparseTensor of float32"):
            scores(arrays, matrix)
    with pytest.raises(ValueError, match="PyCapsule"):
        _ctensor._run_trees(None, X)
    with pytest.raises(ValueError, match="contiguous vector of int64"):
        scores([arrays[0].astype("i4"), *arrays[1:]], X)
