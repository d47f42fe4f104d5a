"""A fitted scikit-learn pipeline as a Featurizer and an ONNX session, saved in one file."""

import io
from typing import Any

from ctensor._extras import require
from ctensor._files import FilePath, as_path, reading
from ctensor.pipeline._pipeline import Pipeline, open_file

__all__ = ["Pipeline", "from_sklearn", "load"]

Pipeline.__module__ = __name__  # pickles name the public path


def from_sklearn(fitted: object, sample: Any) -> Pipeline:
    """Convert a fitted Pipeline or estimator, and check the result against it on `sample`.

    `sample` is some rows of the training input, in the same kind of container: it also tells the
    columns' dtypes, and whether XGBoost saw sparse rows. A step that cannot be converted, or whose
    answers would differ, is a ValueError that names it. The result keeps no reference to either.
    """
    require("sklearn", "convert")
    from ctensor.pipeline._conversion import convert

    return convert(fitted, sample)


def load(path: FilePath | bytes, sess_options: Any = None) -> Pipeline:
    """Open a file that `Pipeline.save` wrote, or its bytes. `sess_options` go to ONNX Runtime.

    This runs no code from the file, and needs neither scikit-learn nor a booster's package.
    """
    if isinstance(path, bytes):
        return open_file(Pipeline.__new__(Pipeline), io.BytesIO(path), "the bytes", sess_options)
    with reading(path) as file:
        return open_file(Pipeline.__new__(Pipeline), file, as_path(path), sess_options)
