"""Models as their exporters really write them, for the tests and for benchmarks/serving.py.

Each entry of ZOO takes a scipy CSR matrix and class numbers, and returns a serialised model.
"""

import contextlib
import io
import warnings
from functools import partial

import numpy as np
import scipy.sparse as sp
from sklearn import (
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    naive_bayes,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline, make_union

# What must be dense to be fitted, or is written densely row by row, is fitted on this many rows.
FEW_ROWS = 48
# XGBoost's default method builds a histogram for every column, which takes minutes on 2^18.
XGBOOST_SETTINGS = {"n_estimators": 10, "max_depth": 5, "tree_method": "exact", "n_jobs": 1}


def _from_sklearn(
    estimator, X, y, *, dtype=np.float32, few=False, dense=False, labels=None, **options
):
    from skl2onnx import to_onnx

    X, y = X.astype(dtype), y if labels is None else labels(y)
    if few or dense:
        X, y = X[:FEW_ROWS], y[:FEW_ROWS]
    estimator = clone(estimator).fit(X.toarray() if dense else X, y)
    last = estimator[-1] if hasattr(estimator, "steps") else estimator
    options = {id(last): options} if options and is_classifier(last) else None
    return to_onnx(estimator, X[:1].toarray(), options=options).SerializeToString()


def _from_booster(library, kind, X, y):
    import lightgbm
    import onnxmltools
    import xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType

    types = [("X", FloatTensorType([None, X.shape[1]]))]
    if library == "xgboost":
        booster = getattr(xgboost, f"XGB{kind}")(**XGBOOST_SETTINGS).fit(X, y)
        return onnxmltools.convert_xgboost(booster, initial_types=types).SerializeToString()
    settings = {"n_estimators": 10, "min_child_samples": 3, "n_jobs": 1, "verbose": -1}
    booster = getattr(lightgbm, f"LGBM{kind}")(**settings).fit(X, y)
    return onnxmltools.convert_lightgbm(booster, initial_types=types).SerializeToString()


def _from_torch(X, y, *, dynamo=True, any_batch=True, normalize=False):
    import torch
    from torch import nn

    class Network(nn.Sequential):
        def forward(self, x):
            x = x.view(x.size(0), -1)
            return super().forward(nn.functional.normalize(torch.log1p(x)) if normalize else x)

    torch.manual_seed(0)
    layers = nn.Linear(X.shape[1], 64), nn.ReLU(), nn.Linear(64, y.max() + 1), nn.Softmax(1)
    example = (torch.zeros(2 if any_batch else 1, X.shape[1]),)
    export = partial(torch.onnx.export, Network(*layers).eval(), example, input_names=["X"])
    if dynamo:
        program = export(dynamic_shapes=({0: "rows"},) if any_batch else None, verbose=False)
        return program.model_proto.SerializeToString()
    file = io.BytesIO()
    export(file, dynamo=False, dynamic_axes={"X": {0: "rows"}} if any_batch else None)
    return file.getvalue()


def _sk(*steps, **settings):
    return partial(_from_sklearn, make_pipeline(*steps) if steps[1:] else steps[0], **settings)


def _binary(y):
    return y % 2


def _named(y):
    return np.array([f"topic é{number}" for number in y])


_LOGISTIC = linear_model.LogisticRegression(solver="saga", max_iter=5, random_state=0)
_RIDGE = linear_model.Ridge(solver="lsqr", max_iter=5)
_SGD = linear_model.SGDClassifier("log_loss", max_iter=5, random_state=0)
_MLP = neural_network.MLPClassifier((64,), max_iter=2, batch_size=1000, random_state=0)
_FOREST = ensemble.RandomForestClassifier(20, max_depth=30, random_state=0)
_SVD = decomposition.TruncatedSVD(32, n_iter=1, random_state=0)
_BEST = feature_selection.SelectKBest(feature_selection.chi2, k=40)
_COLUMNS = compose.ColumnTransformer(
    [
        ("scaled", preprocessing.StandardScaler(), slice(0, 20)),
        ("normalised", preprocessing.Normalizer(), slice(10, 120)),
        ("kept", "passthrough", [150, 3, 7]),
    ]
)

ZOO = {
    "logistic": _sk(_LOGISTIC, zipmap=False),
    "logistic, ZipMap": _sk(_LOGISTIC),
    "logistic, binary": _sk(_LOGISTIC, labels=_binary, zipmap=False),
    "logistic, string labels": _sk(_LOGISTIC, labels=_named),
    "logistic, float64": _sk(_LOGISTIC, dtype=np.float64, zipmap=False),
    "one-vs-rest logistic": _sk(OneVsRestClassifier(_LOGISTIC)),
    "LinearSVC": _sk(svm.LinearSVC(max_iter=20)),
    "LinearSVC, binary": _sk(svm.LinearSVC(max_iter=20), labels=_binary),
    "RidgeClassifier": _sk(linear_model.RidgeClassifier(solver="lsqr", max_iter=5)),
    "Ridge": _sk(_RIDGE),
    "Ridge, two targets": _sk(_RIDGE, labels=lambda y: np.c_[y, y % 2]),
    "LinearSVR": _sk(svm.LinearSVR(max_iter=20)),
    "SGDClassifier": _sk(_SGD),
    "SGDClassifier, binary": _sk(_SGD, labels=_binary),
    "PoissonRegressor": _sk(linear_model.PoissonRegressor(alpha=1e-3, max_iter=5)),
    "MultinomialNB": _sk(naive_bayes.MultinomialNB()),
    "ComplementNB": _sk(naive_bayes.ComplementNB()),
    "BernoulliNB": _sk(naive_bayes.BernoulliNB()),
    "MLP": _sk(_MLP, zipmap=False),
    "SVD": _sk(_SVD),
    "PCA": _sk(decomposition.PCA(8, whiten=True, random_state=0), few=True),
    "KMeans": _sk(cluster.KMeans(8, n_init=1, max_iter=3, random_state=0)),
    "SVC, linear": _sk(svm.SVC(kernel="linear"), dense=True),
    "SVC, polynomial": _sk(svm.SVC(kernel="poly", coef0=1), dense=True),
    "SVC, sigmoid": _sk(svm.SVC(kernel="sigmoid"), dense=True, labels=_binary),
    "SVC, RBF": _sk(svm.SVC(probability=True, random_state=0), dense=True),
    "SVR, RBF": _sk(svm.SVR(), dense=True),
    "OneClassSVM": _sk(svm.OneClassSVM(kernel="poly", degree=4), dense=True),
    "decision tree": _sk(tree.DecisionTreeRegressor(max_depth=30, random_state=0)),
    "random forest": _sk(_FOREST, zipmap=False),
    "random forest, binary": _sk(_FOREST, labels=_binary),
    "gradient boosting": _sk(ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0)),
    "XGBoost": partial(_from_booster, "xgboost", "Classifier"),
    "XGBoost regressor": partial(_from_booster, "xgboost", "Regressor"),
    "LightGBM": partial(_from_booster, "lightgbm", "Classifier"),
    "LightGBM regressor": partial(_from_booster, "lightgbm", "Regressor"),
    "torch MLP": _from_torch,
    "torch MLP, batch of 1": partial(_from_torch, dynamo=False, any_batch=False),
    "torch MLP, normalised": partial(_from_torch, dynamo=False, normalize=True),
    "StandardScaler, Ridge": _sk(preprocessing.StandardScaler(), _RIDGE, dense=True),
    "StandardScaler, float64": _sk(preprocessing.StandardScaler(), _RIDGE, dense=True, dtype=float),
    "MaxAbsScaler, logistic": _sk(preprocessing.MaxAbsScaler(), _LOGISTIC),
    "MinMaxScaler, Ridge": _sk(preprocessing.MinMaxScaler((-1, 1), clip=True), _RIDGE, dense=True),
    "Normalizer, SGD": _sk(preprocessing.Normalizer("l1"), _SGD),
    "Binarizer, Ridge": _sk(preprocessing.Binarizer(threshold=1), _RIDGE),
    "Binarizer, float64": _sk(preprocessing.Binarizer(threshold=2), _RIDGE, dtype=float),
    "imputer, Ridge": _sk(impute.SimpleImputer(), _RIDGE),
    "tf-idf, logistic": _sk(TfidfTransformer(sublinear_tf=True), _LOGISTIC),
    "tf-idf, float64": _sk(TfidfTransformer(sublinear_tf=True), _RIDGE, dtype=float),
    "tf-idf, random forest": _sk(TfidfTransformer(), _FOREST),
    "tf-idf, SVD, logistic": _sk(TfidfTransformer(), _SVD, preprocessing.Normalizer(), _LOGISTIC),
    "SelectKBest, logistic": _sk(_BEST, _LOGISTIC),
    "SelectKBest alone": _sk(_BEST),
    "ColumnTransformer, Ridge": _sk(_COLUMNS, _RIDGE, dense=True),
    "FeatureUnion, forest": _sk(make_union(_SVD, _BEST), _FOREST),
}


def export(name, X, y):
    """The model `name`, fitted without the complaints about so few iterations."""
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
        warnings.simplefilter("ignore")
        return ZOO[name](sp.csr_matrix(X), y)
