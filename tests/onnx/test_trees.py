"""Tree ensembles against ONNX Runtime, and against the libraries that fitted them."""

import itertools

import numpy as np
import pytest
import scipy.sparse as sp

import ctensor as ct
import onnx

from .forests import MODES, Forest, filled, numbers, tensor
from .graphs import assert_same, ml_model, model, one_thread, plain

IN_C = "trees on the stored values"
AGGREGATES = ["AVERAGE", "SUM", "MIN", "MAX"]
TRANSFORMS = ["NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"]


def opened(serialized, fill=0):
    return ct.onnx.InferenceSession(serialized, one_thread(), fill=fill)


def check(serialized, X, fill=0, how=IN_C, tolerance=0):
    """Without a post-transform, even the bits are ONNX Runtime's."""
    session = opened(serialized, fill)
    assert how in session.explain()
    expected = plain(serialized, X=filled(X, fill))
    assert_same(session.run(None, {"X": X}), expected, tolerance)
    assert_same(session.run(None, {"X": X[-1:]}), [part[-1:] for part in expected], 10 * tolerance)
    return session


FILLS = pytest.mark.parametrize("fill", [0, np.nan, 1])
DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@FILLS
@DTYPES
@pytest.mark.parametrize("modes", [*([mode] for mode in MODES), MODES], ids="-".join)
def test_each_test_sends_each_value_the_right_way(modes, dtype, fill):
    forest = Forest(0, trees=40, modes=modes, dtype=dtype)
    check(forest.newer(1), forest.rows(), fill)
    if "MEMBER" not in modes:
        check(forest.regressor(), forest.rows(), fill)


def test_a_number_near_a_member_is_none():
    forest = Forest(0, trees=1, size=1, width=1, modes=["MEMBER"])
    changes = {"membership_values": tensor([40, -1, 2, 40, np.nan], np.float32)}
    changes |= {"leaf_weights": tensor([1, 0], np.float32), "nodes_missing_value_tracks_true": [0]}
    session = opened(forest.newer(1, **changes))
    column = np.array([[*numbers(np.float32), 2.5, -1.5]], np.float32).T
    (found,) = session.run(None, {"X": ct.sparse(column)})
    np.testing.assert_array_equal(found, np.isin(column, [40, -1, 2]))


@FILLS
@pytest.mark.parametrize(
    ("trees", "size", "width"),
    [(1, 1, 1), (1, 300, 3), (1100, 3, 2), (40, 63, 30), (20, 64, 8), (30, 300, 400)],
)
def test_forests_of_any_shape(trees, size, width, fill):
    forest = Forest(trees, trees, size, width)
    check(forest.regressor(), forest.rows(301), fill)


@DTYPES
@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("aggregate", AGGREGATES)
@pytest.mark.parametrize("targets", [1, 5])
def test_aggregates_and_transforms(targets, aggregate, transform, dtype):
    forest = Forest(1, trees=3, dtype=dtype)
    weights = (0.1, 0.2) if transform == "PROBIT" else (-1, 1)
    for base in {}, {"base_values": np.linspace(0.05, 0.1, targets)}:
        names = {"aggregate_function": aggregate, "post_transform": transform}
        check(forest.regressor(targets, weights, **names, **base), forest.rows(), tolerance=1e-6)
    numbers = {"aggregate_function": AGGREGATES.index(aggregate)}
    numbers["post_transform"] = TRANSFORMS.index(transform)
    check(forest.newer(targets, weights, **numbers), forest.rows(), tolerance=1e-6)


@DTYPES
@pytest.mark.parametrize("base", [{}, {"base_values": [0.0, 0.5, 0.0, -0.5]}])
@pytest.mark.parametrize(
    "labels", [{"classlabels_int64s": [7, -1, 3, 0]}, {"classlabels_strings": [*"dbéa"]}]
)
def test_the_first_of_equal_classes_wins_and_one_without_a_weight_never(labels, base, dtype):
    forest = Forest(2, trees=2, dtype=dtype)

    def weights():
        return {target: round(weight) / 2 for target, weight in forest.some_weights(4).items()}

    check(forest.classifier(weights, **labels, **base), forest.rows(200))


@DTYPES
@pytest.mark.parametrize("base", [{}, {"base_values": [0.1]}])
@pytest.mark.parametrize(
    ("weights", "transform"),
    [((0.0, 0.1), "NONE"), ((-0.1, 0.1), "NONE"), ((-0.1, 0.1), "LOGISTIC")],
)
def test_two_classes_part_where_the_sum_rounds_as_onnxruntimes(weights, transform, base, dtype):
    forest = Forest(3, trees=10, dtype=dtype)
    serialized = forest.classifier(
        lambda: {0: forest.rng.choice(weights)},
        classlabels_int64s=[5, 3],
        post_transform=transform,
        **base,
    )
    check(serialized, forest.rows(200), tolerance=1e-6)


@pytest.mark.parametrize(
    ("weights", "changes"),
    [
        ({0: 0.1, 1: -0.2}, {}),
        ({1: 0.1}, {}),
        ({0: 0.1}, {"base_values": [0.1, 0.2]}),
        ({0: 0.1}, {"post_transform": "LOGISTIC"}),
        ({0: np.inf}, {}),
        ({0: 1.0, 999: 2.0}, {"classlabels_int64s": np.arange(1000)}),
    ],
)
def test_unusual_classifiers_stay_with_onnxruntime(weights, changes):
    forest = Forest(4)
    serialized = forest.classifier(lambda: weights, **{"classlabels_int64s": [0, 1]} | changes)
    check(serialized, forest.rows(), how="is fed only the 6 columns that it reads")


def stump(**changes):
    """A branch on column 3, and two leaves."""
    attributes = {
        "n_targets": 1,
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [3, 11, 10],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        "target_treeids": [0, 0],
        "target_nodeids": [1, 2],
        "target_ids": [0, 0],
        "target_weights": [1.0, 2.0],
    }
    return ml_model("TreeEnsembleRegressor", **attributes | changes)


ROWS = Forest(5, width=12).rows()
TWO_BRANCHES = {
    "nodes_treeids": [0] * 4,
    "nodes_nodeids": [0, 3, 1, 2],
    "nodes_featureids": [3, 3, 0, 0],
    "nodes_modes": ["BRANCH_EQ", "BRANCH_EQ", "LEAF", "LEAF"],
    "nodes_values": [1.0, 40.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 1, 0, 0],
    "nodes_falsenodeids": [3, 2, 0, 0],
}


def test_odd_trees_that_exporters_write():
    check(stump(**TWO_BRANCHES), ROWS)  # a leaf with two parents
    check(stump(target_nodeids=[0, 2]), ROWS)  # a weight on a branch, and a leaf without one
    check(stump(target_nodeids=[0, 2], aggregate_function="MIN"), ROWS)
    check(stump(target_nodeids=[2, 2]), ROWS, how="two weights for one target")
    lone = {name: [0] for name in TWO_BRANCHES} | {"nodes_modes": ["LEAF"], "nodes_values": [0.0]}
    weight = {"target_treeids": [0], "target_nodeids": [0], "target_ids": [0]}
    check(stump(**lone, **weight, target_weights=[3.0]), ROWS)
    forest = Forest(0, trees=1, size=1, width=12)
    check(forest.newer(nodes_truenodeids=[0], nodes_falsenodeids=[0]), ROWS)  # a lone leaf


def test_integers_are_compared_as_float32():
    X = sp.csr_array(np.tile([[0], [2**24], [2**24 + 1], [2**24 + 2]], 12))
    proto = onnx.load_model_from_string(stump(nodes_values=[2.0**24, 0.0, 0.0]))
    node = proto.graph.node[0]
    node.op_type, node.output[:] = "TreeEnsembleClassifier", ["L", "Y"]
    del node.attribute[[found.name for found in node.attribute].index("n_targets")]
    for found in node.attribute:
        found.name = found.name.replace("target", "class")
    node.attribute.append(onnx.helper.make_attribute("classlabels_int64s", [0, 1]))
    proto.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    check(proto.SerializeToString(), X)


def test_absent_values_differ_by_column_after_a_shift():
    forest = Forest(6, trees=30)
    offsets = np.array([1, 0, -1, -2, 0.1, -3], np.float32)
    proto = onnx.load_model_from_string(model("T = Sub(X, row)", "float[N, 6] X", row=offsets))
    proto.graph.node.extend(onnx.load_model_from_string(forest.regressor()).graph.node)
    proto.graph.node[1].input[0] = "T"
    check(proto.SerializeToString(), forest.rows())


@DTYPES
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_long_unsorted_rows_with_duplicates(index, dtype):
    forest = Forest(7, trees=50, width=300, dtype=dtype)
    serialized, rng = forest.regressor(), forest.rng
    pointers = np.array([0, 0, 5, 900, 1156, 1413], index)
    columns, values = rng.integers(300, size=1413).astype(index), rng.integers(-1, 3, 1413)
    X = ct.SparseTensor.csr(values.astype(dtype), columns, pointers, (5, 300))
    session = opened(serialized)
    assert_same(session.run(None, {"X": X}), plain(serialized, X=X.toarray()), 0)


def test_a_vast_width_costs_nothing():
    narrow, wide = Forest(8, trees=30, width=50), Forest(8, trees=30, width=50)
    wide.width, wide.columns = 50 << 25, wide.columns << 25
    session = opened(wide.regressor())
    serialized, X = narrow.regressor(), narrow.rows()
    spread = sp.csr_array((X.data, X.indices.astype(np.int64) << 25, X.indptr), (60, wide.width))
    assert_same(session.run(None, {"X": spread}), plain(serialized, X=filled(X, 0)), 0)


def test_trees_that_declare_no_width_take_any_that_is_enough():
    session = check(stump(inputs="float[N, M] X"), ROWS)
    with pytest.raises(ValueError, match="'X' takes at least 4 columns, but was fed 3"):
        session.run(None, {"X": ROWS[:, :3]})


def test_no_rows():
    (scores,) = opened(stump()).run(None, {"X": ROWS[:0]})
    assert scores.shape == (0, 1)


def test_threads_give_the_same_bits():
    forest = Forest(9, trees=40, size=150, width=40)
    serialized, X, before = forest.regressor(3), forest.rows(3001), ct.get_num_threads()
    try:
        for threads in 1, 2, 5:
            ct.set_num_threads(threads)
            check(serialized, X)
    finally:
        ct.set_num_threads(before)


def test_borrowed_indices_that_change_are_an_error():
    X = ROWS.copy()
    A, session = ct.sparse(X, copy=False), opened(stump())
    for indices, bad in itertools.product([X.indices, X.indptr], [-5, 2**30]):
        good, indices[7] = indices[7], bad
        with pytest.raises(ValueError, match="overwritten"):
            session.run(None, {"X": A})
        indices[7] = good


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        (TWO_BRANCHES | {"nodes_truenodeids": [1, 0, 0, 0]}, "cycle"),
        (TWO_BRANCHES | {"nodes_truenodeids": [1, 3, 0, 0]}, "cycle"),
        ({"nodes_falsenodeids": [3, 0, 0]}, "node 3 of tree 0, which is missing"),
        ({"nodes_falsenodeids": [-1, 0, 0]}, "node -1 of tree 0, which is missing"),
        ({"nodes_falsenodeids": [2**32 + 2, 0, 0]}, "which is missing"),
        ({"nodes_featureids": [12, 0, 0]}, "column 12"),
        ({"nodes_featureids": [-1, 0, 0]}, "column -1"),
        ({"nodes_nodeids": [0, 1, 1]}, "two nodes 1"),
        ({"nodes_values": [0.5]}, "nodes_values has 1 items, not 3"),
        ({"nodes_modes": ["BRANCH_MEMBER", "LEAF", "LEAF"]}, "fewer sets"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "unknown mode 'BRANCH'"),
        ({"target_ids": [0, 1]}, "target 1"),
        ({"target_ids": [0, -1]}, "target -1"),
        ({"target_treeids": [0, 1]}, "node 2 of tree 1, which is missing"),
        ({"aggregate_function": "MEDIAN"}, "aggregate_function is 'MEDIAN'"),
    ],
)
def test_malformed_older_operators_are_refused(changes, message):
    with pytest.raises(ValueError, match=f"TreeEnsembleRegressor is malformed: .*{message}"):
        opened(stump(**changes))


A_SET = {"nodes_modes": tensor([6], np.uint8)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"nodes_trueleafs": [0]}, "cycle"),
        ({"nodes_falseleafs": [0]}, "branch 1 of 1"),
        ({"nodes_truenodeids": [2]}, "leaf 2 of 2"),
        ({"nodes_truenodeids": [-1]}, "node -1"),
        ({"tree_roots": [1]}, "starts at node 1"),
        ({"nodes_modes": tensor([7], np.uint8)}, "mode 7"),
        (A_SET, "fewer sets"),
        (A_SET | {"membership_values": tensor([np.nan], np.float32)}, "empty set"),
        ({"nodes_featureids": [0.5]}, "nodes_featureids is not a list of int64"),
        ({"leaf_targetids": [0, 2]}, "target 2"),
        ({"leaf_targetids": [0]}, "leaf_weights has 2 items, not 1"),
        ({"post_transform": 5}, "post_transform is 5"),
    ],
)
def test_a_malformed_newer_operator_is_refused(changes, message):
    with pytest.raises(ValueError, match=f"TreeEnsemble is malformed: .*{message}"):
        opened(Forest(0, trees=1, size=1).newer(**changes))


def test_branches_with_countless_paths_are_refused():
    forest = Forest(0, trees=80, size=1)
    forest.roots = [0]
    forest.children = [*((i, i) for i in range(1, 80)), (~0, ~1)]
    with pytest.raises(ValueError, match="form no trees"):
        opened(forest.newer())


def test_too_deep_a_tree_is_refused():
    forest = Forest(0, trees=10_001, size=1)
    forest.roots = [0]
    forest.children = [*((~i, i) for i in range(1, 10_001)), (~0, ~1)]
    with pytest.raises(ValueError, match="over 10000 levels deep"):
        opened(forest.newer())


def exported(library, kind, X, y):
    """A fitted estimator and its export."""
    import lightgbm
    import onnxmltools
    import skl2onnx
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from sklearn import ensemble

    types = [("X", FloatTensorType([None, X.shape[1]]))]
    if library == "XGBoost":
        fitted = getattr(xgboost, f"XGB{kind}")(n_estimators=8, max_depth=8, n_jobs=1).fit(X, y)
        return fitted, onnxmltools.convert_xgboost(fitted, initial_types=types)
    if library == "LightGBM":
        fitted = getattr(lightgbm, f"LGBM{kind}")(n_estimators=8, n_jobs=1, verbose=-1)
        fitted.fit(X, y, categorical_feature=[0])
        return fitted, onnxmltools.convert_lightgbm(fitted, initial_types=types)
    fitted = getattr(ensemble, library + kind)(n_estimators=8, random_state=0).fit(X, y)
    return fitted, skl2onnx.to_onnx(fitted, X[:1].toarray())


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("library", ["XGBoost", "LightGBM", "RandomForest", "GradientBoosting"])
def test_real_exports(library, classes):
    rng = np.random.default_rng(0)
    dense = (rng.poisson(0.3, (900, 30)) * rng.choice([-1, 1, 1], 30)).astype(np.float32)
    dense[:, 0] = rng.integers(9, size=900)
    signal = dense[:, 1:] @ rng.standard_normal(29) + 3 * (dense[:, 0] % 3)
    X, y = sp.csr_matrix(dense), signal.argsort().argsort() * classes // 900 if classes else signal
    fitted, proto = exported(library, "Classifier" if classes else "Regressor", X[:700], y[:700])
    fill = np.nan if library == "XGBoost" else 0
    session = check(proto.SerializeToString(), X[700:], fill, tolerance=1e-6)
    predictions = session.run(None, {"X": X[700:]})[0].ravel()
    np.testing.assert_allclose(predictions, fitted.predict(X[700:]), atol=1e-5)
