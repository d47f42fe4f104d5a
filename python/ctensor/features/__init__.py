"""scikit-learn's fitted vectorizers and encoders, run in C and saved without pickle."""

from pathlib import Path
from typing import Any

from ctensor._ctensor import SparseTensor
from ctensor._files import FilePath, as_path, replacing
from ctensor.features import _archive
from ctensor.features._composites import build
from ctensor.features._stage import Recipe

__all__ = ["Featurizer", "from_sklearn", "load"]


class Featurizer:
    """Turns raw inputs into the matrix that a fitted scikit-learn transformer would give.

    `from_sklearn` and `load` make one. It never changes, so threads can share it, and it pickles.
    """

    __slots__ = ("_recipe", "_stage")

    def __init__(self) -> None:
        raise TypeError("a Featurizer comes from ct.features.from_sklearn or ct.features.load")

    @property
    def n_features(self) -> int:
        """The number of columns that `transform` gives."""
        return self._stage.width

    def transform(self, inputs: Any) -> SparseTensor:
        """Return a float32 CSR matrix with a row for each document, record or row of `inputs`.

        Documents and records come in a list or other iterable, a numpy array, or a pandas or Arrow
        column. A table is a data frame, an Arrow table, a dict of columns, a list of rows or of
        dicts, or a dense or sparse matrix.
        """
        return self._stage.run(inputs)

    def save(self, path: FilePath) -> None:
        """Write one file that `load` opens, in this release or any later one.

        If that fails, an earlier file at `path` is left as it was.
        """
        with replacing(path) as file:
            file.write(_archive.pack(self._recipe))

    def __repr__(self) -> str:
        return f"<Featurizer: {self._stage.takes} to {self.n_features:,} columns>"

    def __getstate__(self) -> bytes:
        return _archive.pack(self._recipe)

    def __setstate__(self, state: bytes) -> None:
        self._open(state, "the pickled Featurizer")

    def _follow(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._stage = build(recipe, final=True)
        self._stage.run([])  # the extension checks the settings that it is passed

    def _open(self, content: bytes, name: str) -> None:
        recipe = _archive.unpack(content, name)
        with _archive.blaming(name):
            self._follow(recipe)


def from_sklearn(fitted: object) -> Featurizer:
    """Convert a fitted scikit-learn transformer. The result keeps no reference to it.

    It may be a HashingVectorizer, CountVectorizer, TfidfVectorizer, TfidfTransformer,
    FeatureHasher, DictVectorizer, OneHotEncoder, Normalizer, MaxAbsScaler or Binarizer, or a
    Pipeline, FeatureUnion or ColumnTransformer of them. Any other estimator is a TypeError, and an
    option that cannot be matched is a ValueError; both are named.
    """
    from ctensor.features._sklearn import describe

    featurizer = Featurizer.__new__(Featurizer)
    featurizer._follow(describe(fitted))
    return featurizer


def load(path: FilePath) -> Featurizer:
    """Open a file that `Featurizer.save` wrote. This runs no code from it and needs no sklearn."""
    name = as_path(path)
    featurizer = Featurizer.__new__(Featurizer)
    featurizer._open(Path(name).read_bytes(), name)
    return featurizer
