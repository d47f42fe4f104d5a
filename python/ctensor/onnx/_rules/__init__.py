"""How each operator is computed from sparse input."""

from ctensor.onnx._rules import _columns, _elementwise, _products, _svm, _trees

RULES = _elementwise.RULES | _columns.RULES | _products.RULES | _svm.RULES | _trees.RULES
