"""Random graphs against plain ONNX Runtime: the rules must be right without the probe's help."""

import re

import numpy as np
import onnxruntime
import pytest

import ctensor as ct

from .graphs import assert_same, one_thread, padded
from .random_graphs import RandomGraph

GRAPHS_IN_A_TEST = 25


def check_graph(seed):
    """Return whether the graph was served sparse, and whether it was exported."""
    graph = RandomGraph(seed)
    fill, limit = graph.pick(0, 0, 0, -1.5), graph.pick(1 << 20, 4000)
    original = onnxruntime.InferenceSession(graph.model, one_thread())
    session = ct.onnx.InferenceSession(graph.model, one_thread(), fill=fill, max_dense_bytes=limit)
    assert "rewritten" not in session.explain()
    regular = graph.feed(9)

    def expected(dense):
        return original.run(None, {"X": np.where(dense == 0, dense.dtype.type(fill), dense)})

    for dense in regular, regular[:1], graph.feed(30, [np.nan, np.inf, -np.inf]):
        assert_same(session.run(None, {"X": ct.sparse(dense)}), expected(dense), 2e-4)
    try:
        exported = ct.onnx.export_padded(graph.model, fill=fill).SerializeToString()
    except ValueError as error:
        if not re.search("must be dense|no padded form|different orders|by zero", str(error)):
            raise
        return "served sparse" in session.explain(), False
    actual = onnxruntime.InferenceSession(exported, one_thread()).run(None, padded(regular[2:3]))
    assert_same(actual, expected(regular[2:3]), 2e-4)
    return True, True


@pytest.mark.parametrize("first", range(0, 200, GRAPHS_IN_A_TEST))
def test_random_graphs(first):
    outcomes = []
    for seed in range(first, first + GRAPHS_IN_A_TEST):
        try:
            outcomes.append(check_graph(seed))
        except Exception as error:
            error.add_note(f"seed {seed}:\n{RandomGraph(seed).text}")
            raise
    served, exported = np.mean(outcomes, axis=0)
    assert served > 0.4
    assert exported > 0.25
