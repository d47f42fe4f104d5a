"""One or more calls of every public name, as source text, and the operands that they name."""

import copy
import operator
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from anndata import AnnData
from sklearn import preprocessing as pre
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction import DictVectorizer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ctensor as ct
import tflite_models
from matrices import dense_matrix
from operands import scrambled
from served import classifier, export

# Each is tried with S as every one of these tensors.
STORED = ["A", "columns", "coordinates", "blocks"]
ON_SPARSE = """
    S.shape, S.dense_shape, S.ndim, S.size, S.dtype, S.nnz, S.nbytes, S.density, S.name
    S.format, S.block_shape, S.values, S.indices, S.T, S.real, S.imag
    ct.SparseTensor(S.format, S.values, S.indices, S.shape, dtype="f8", name="S", copy=True)
    S.asformat("csr"), S.asformat("csc"), S.asformat("coo"), S.asformat("block_sparse", (2, 4))
    S.astype("c8", copy=False), S.copy(), copy.copy(S), copy.deepcopy(S)
    S.reshape((2, -1, 4), order="C"), S.transpose((1, 0)), S[:1].squeeze(0)
    S.toarray(), S.toarray(out=np.empty(S.shape, "f4")), S.diagonal(1)
    S.sum(), S.sum(0, "f8", None, True), S.mean(1), S.var(0, ddof=1), S.std(axis=(0, 1))
    S.max(0), S.min(1), S.argmax(1), S.argmin(), S.count_nonzero(0, keepdims=True)
    S.to_padded(), S.to_padded(3, ranked=True), S.tocsr(), S.tocsc(copy=True), S.tocoo(copy=False)
    S.drop_zeros(), S.with_diagonal(0), S.with_diagonal(x[:16], k=1), S.trace(1), S.dot(x)
    S.multiply(S[:1]), S[:, :1] * A[:1], S[theirs > 0], np.allclose(S, A), np.allclose(dense, S)
    np.linalg.norm(S), np.linalg.norm(S, 1, 0), np.nanmean(S, 0), np.nanstd(S), np.nanargmax(S, 1)
    ct.kron(S, A[:2, :3], "csc"), ct.kron(S[0], S[:2]), ct.block_diag([S, dense], "coo", "f8")
    ct.block_array([[S, None], [A, X[:16]]], format="csc", dtype="f8"), ct.hstack([S, S[:, 0]] * 2)
    S.any(0), S.all(), S.nonzero(), np.clip(S, 0, 1), np.triu(S), S.astype("f8") * x.tolist()
    S[3], S[1, 2], S[2:9, ::-2], S[ids], S[:, ids], S[ids, ids], S[S > 0], S[mask], list(S[:2])
    operator.getitem(S, (None, ..., [1, 2]))
    operator.add(S, coordinates), operator.mul(S, x), operator.mul(S, S), operator.truediv(S, 2)
    S * 2, S * 0
    -S, abs(S), np.log1p(S), np.maximum(S, blocks), np.sum(S, 1), S == A, S.equals(dense)
    ct.hstack([S, dense]), ct.vstack([A, S]), ct.normalize(S, "l1", 0), ct.top_k(S, 2, 1)
    operator.matmul(S, x), S @ X, X[:16].T @ S, S @ t, S @ X.astype("i1"), S @ S.T, S @ S[0]
    S.matvec(x), S.matmat(X), S.rmatvec(x[:16]), S.rmatmat(X[:16])
    ct.matmul_top_k(S, S.T, 2, threshold=0.5, exclude=A[:, :16]), ct.matmul_top_k(S[0], A.T, None)
    ct.matmul_masked(S, A.T, A[:, :16]), ct.matmul_masked(X[:16], X.T, S)
    ct.spmv(S, x, out=np.ones(16, "f4"), alpha=2, beta=1), ct.spmm(S, X, out=None, alpha=2)
    ct.fully_connected(X.T, S, x[:16], "relu"), S.optimize(), ct.Plan(S)
    ct.sparse(S.to_scipy(), "csc"), ct.sparse(S.to_torch()), ct.sparse(S.to_ort_value())
    ct.onnx.from_proto(ct.onnx.to_proto(S, name="S")), pickle.loads(pickle.dumps(S, 5))
    repr(S), S._repr_html_(), session.run(None, {"X": S}), trees.run(None, {"X": S})
    ct.testing.assert_close(S, dense, 1e-6, 0), ct.testing.assert_equal(S, A)
"""
OTHERS = """
    ct.SparseTensor.csr([1.5], [2], [0, 1], (1, 3), dtype=None, name="S", copy=None)
    ct.SparseTensor.csc(A.values, *A.indices.values(), A.T.shape)
    ct.SparseTensor.coo([1, 2], [5, 1], (2, 3)), ct.SparseTensor.coo([1j], [[0, 1, 1]], (1, 2, 2))
    ct.SparseTensor.block_sparse(np.ones((2, 1, 2)), [[1, 0], [0, 1]], (2, 4))
    ct.SparseTensor("coo", [1], {"coords": [[0], [1]]}, (1, 2))
    ct.sparse(dense, "coo", dtype="f8", copy=True), ct.sparse(theirs), ct.sparse([[0, 1]])
    ct.sparse(([1.5], ([0], [2])), shape=(1, 3)), ct.sparse(([1.5], [2], [0, 1]), "csc")
    ct.eye_array(3, 4, k=1, dtype="i1", format="csc"), ct.accelerate(False)
    ct.diags_array([x[:3], 2, 0], offsets=[0, 1, -1], shape=(3, 4), format="coo", dtype="f4")
    ct.from_rows([{3: 1.5, 1: 2}, [1, 1], ids], 40, dtype="f8")
    ct.random((8, 6), 0.4, format="block_sparse", dtype="i2", seed=1, block_shape=(2, 3))
    ct.random((3, 4, 5), 0.9, format="coo"), ct.random((9, 9), 0.1, format="csc")
    plan.shape, plan.ndim, plan.dtype, plan.nnz, plan.nbytes, plan.T, plan.to_sparse(), repr(plan)
    plan.matvec(x), plan.matmat(X), plan.rmatmat(X[:16]), A.optimize().rmatvec(x[:16])
    ct.matmul_top_k(A.T, plan, 3), ct.matmul_top_k(A.T, A.optimize(), 3)
    operator.matmul(plan, X), X[:16].T @ plan, pickle.loads(pickle.dumps(plan))
    ct.Sparsity([0, 1], [2], (1, 4)), A.to_sparsity(), pickle.loads(pickle.dumps(sparsity))
    sparsity.w1_segments, sparsity.w1_indices, sparsity.block_size, repr(sparsity)
    ct.SparseTensor.from_sparsity(A.values, sparsity, A.shape), operator.eq(sparsity, sparsity)
    ct.Tensor([[1, 2.5]], (2,), "f8", name="t", copy=None), ct.Tensor(["a", "bc"]), ct.Tensor(b"ab")
    ct.Tensor.float([1], (1,)), ct.Tensor.double(x), ct.Tensor.int32(ids), ct.Tensor.int64(3)
    ct.frombuffer(bytes(24), "f4", (2, 3), order="F", byteorder="big")
    t.shape, t.ndim, t.size, t.dtype, t.strides, t.nbytes, t.name, t.flat_data, t.raw_data
    t.is_row_major, t.is_column_major, t.is_little_endian, t.is_big_endian
    t.as_f32(), t.astype("f8").as_f64(), t.numpy(), t.tolist(), t.copy("F"), t.item(3)
    ct.Tensor(1, dtype="i1").as_i8(), ct.Tensor(1, dtype="i2").as_i16(), ct.Tensor.int32(1).as_i32()
    ct.Tensor(1).as_i64(), ct.Tensor(1, dtype="u1").as_u8(), ct.Tensor(1, dtype="u2").as_u16()
    ct.Tensor(1, dtype="u4").as_u32(), ct.Tensor(1, dtype="u8").as_u64()
    t.reshape((-1, 2)), t.transpose((1, 0)), t.T, operator.getitem(t, ids), list(t), t.equals(X)
    t.sum(0), t.mean(), t.var(), t.std(), t.max(), t.min(), t.argmax(), t.argmin(), t.all(), t.any()
    operator.add(t, 1), -t, t == t, operator.iadd(t.copy(), X), np.add(t, t, out=t.copy())
    np.from_dlpack(t), ct.Tensor(t.to_ort_value()), np.array(t, "f8"), memoryview(t)
    pickle.loads(pickle.dumps(t, 5)), copy.deepcopy(t), repr(t), t._repr_html_()
    ct.set_num_threads(2), ct.get_num_threads(), ct.show_config("dicts")
    ct.save("b.npz", A), ct.save("b.mtx", coordinates), ct.save("b.npy", t)
    ct.load("a.npz", mmap=True), ct.load("matrix.mtx"), ct.io.read_10x(".", prefix="")
    ct.io.write_svmlight("b.svm", A, x[:16], qid=np.arange(16), zero_based=True, header=False)
    ct.io.read_svmlight("a.svm", n_features=40, zero_based=False, dtype="f8", multilabel=False)
    list(ct.io.iter_svmlight("a.svm", 9, weighted=False))
    ct.io.read_h5ad("a.h5ad", layer=None), list(ct.io.iter_h5ad("a.h5ad", 9)), ct.load("a.h5ad")
    words.transform(documents), records.transform([{"a": 2, "b": "c"}]), table.transform([["a"]])
    ct.features.from_sklearn(vectorizer).n_features, words.save("b.f"), ct.features.load("a.f")
    words.takes, table.columns, table.n_inputs, words.get_feature_names_out()
    served.predict(documents), served.predict_proba(documents), served.decision_function(documents)
    served.run(documents), served.output_names, served.classes_, served.featurizer, served.session
    served.explain(), served.save("b.pipeline"), unsupervised.transform(documents)
    ct.pipeline.load("a.pipeline")
    branches.transform(gappy), branches.transform({"x0": 1.0, "x1": None, "x2": 0})
    on_sparse_rows.transform(A), on_sparse_rows.transform(columns)
    ct.onnx.InferenceSession(model, fill=0, max_dense_bytes=1 << 20).get_inputs()
    session.explain(), session.get_outputs(), session.verify({"X": theirs})
    session.get_modelmeta(), session.get_providers(), session.end_profiling()
    ct.onnx.export_padded(model, fill=0)
    ct.tflite.read_tensors("a.tflite", dequantize=True), ct.tflite.read_fully_connected("a.tflite")
    ct.tflite.FullyConnected(weights=A, bias=x[:16], activation="tanh")(X.T)
    ct.wasmcloud.Tensor.from_tensor(t).to_tensor(), message.check_dims(), message.shape()
    message.from_cbor(message.to_cbor()), message.from_msgpack(message.to_msgpack())
    ct.dask.from_sparse(A, 9).chunks
"""

LINES = [line.strip() for line in (ON_SPARSE + OTHERS).splitlines() if line.strip()]


def write_files(A, words):
    ct.save("a.npz", A)
    ct.save("matrix.mtx", A)
    Path("genes.tsv").write_text("id\tname\n" * A.shape[0])
    Path("barcodes.tsv").write_text("cell\n" * A.shape[1])
    AnnData(A.to_scipy()).write_h5ad("a.h5ad")
    ct.io.write_svmlight("a.svm", A, np.ones(A.shape[0]))
    words.save("a.f")
    layers = tflite_models.Model()
    inputs = [layers.tensor((1, A.shape[1])), layers.constant(A.toarray(), (0, 1), [1]), -1]
    layers.apply(tflite_models.FULLY_CONNECTED, inputs, (1, A.shape[0]))
    Path("a.tflite").write_bytes(bytes(layers))


def table_featurizers(A):
    """Between them, they have every kind of stage that reads a table."""
    gappy = pd.DataFrame({"x0": [1, 2, 5], "x1": [np.nan, 3, 4], "x2": [0, 1, 0]})
    branches = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), pre.StandardScaler()), ["x1"]),
        (pre.KBinsDiscretizer(2, strategy="uniform"), ["x0"]),
        (pre.OrdinalEncoder(), ["x2"]),
    )
    steps = SimpleImputer(add_indicator=True), VarianceThreshold(), pre.FunctionTransformer(np.tanh)
    on_sparse_rows = make_pipeline(*steps, pre.MaxAbsScaler(), TruncatedSVD(2))
    return {
        "gappy": gappy,
        "branches": ct.features.from_sklearn(branches.fit(gappy)),
        "on_sparse_rows": ct.features.from_sklearn(on_sparse_rows.fit(A.to_scipy())),
    }


def make_operands():
    """The namespace of the calls. It writes their files into the current folder."""
    rng = np.random.default_rng(0)
    dense = dense_matrix(rng, (16, 40), "f4", density=0.6)
    A, X = ct.sparse(dense), rng.random((40, 3), "f4")
    documents = ["The first, caf\xe9", "and the second"]
    vectorizer = TfidfVectorizer(ngram_range=(1, 2)).fit(documents)
    words = ct.features.from_sklearn(vectorizer)
    write_files(A, words)
    fitted = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(documents, [0, 1])
    served = ct.pipeline.from_sklearn(fitted, documents)
    served.save("a.pipeline")
    forest = ExtraTreesClassifier(3, random_state=0).fit(dense, np.arange(16) % 3)
    return {
        **{"ct": ct, "np": np, "copy": copy, "operator": operator, "pickle": pickle},
        **{"dense": dense, "x": X[:, 0].copy(), "X": X, "t": ct.Tensor(X, name="t")},
        **{"A": A, "S": A, "plan": A.optimize(), "sparsity": A.to_sparsity()},
        **{"documents": documents, "vectorizer": vectorizer, "words": words},
        "served": served,
        "unsupervised": ct.pipeline.from_sklearn(vectorizer, documents),
        "columns": scrambled(rng, dense, "csc", np.uint16),
        "coordinates": scrambled(rng, dense, "coo", np.int64),
        "blocks": A.asformat("block_sparse", (4, 2)),
        "theirs": sp.csr_array(dense),
        "ids": np.array([5, 1, 5]),
        "mask": np.arange(16) % 3 == 0,
        "records": ct.features.from_sklearn(DictVectorizer().fit([{"a": 1, "b": "c"}])),
        "table": ct.features.from_sklearn(pre.OneHotEncoder().fit([["a"], ["b"]])),
        **table_featurizers(A),
        "model": classifier().model,
        "session": ct.onnx.InferenceSession(classifier().model),
        "trees": ct.onnx.InferenceSession(export(forest, 40)),
        "message": ct.wasmcloud.Tensor.from_tensor(ct.Tensor(X)),
    }
