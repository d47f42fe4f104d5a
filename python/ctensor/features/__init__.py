"""scikit-learn's fitted transformers, run without it and saved without pickle."""

import io
import warnings
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from ctensor._ctensor import SparseTensor
from ctensor._extras import require
from ctensor._files import FilePath, as_path, reading, replacing
from ctensor.features._archive import FEATURES
from ctensor.features._composites import build
from ctensor.features._errors import CellError
from ctensor.features._schema import Column, Schema
from ctensor.features._stage import Recipe, pack_terms, unpack_terms

__all__ = ["CellError", "Column", "Featurizer", "from_sklearn", "load"]


class Featurizer:
    """Turns raw inputs into the matrix that a fitted scikit-learn transformer would give.

    `from_sklearn` and `load` make one. It never changes, so threads can share it, and it pickles.
    """

    __slots__ = ("_recipe", "_schema", "_stage")

    def __init__(self) -> None:
        raise TypeError("a Featurizer comes from ct.features.from_sklearn or ct.features.load")

    @property
    def n_features(self) -> int:
        """The number of columns that `transform` gives."""
        return self._stage.width

    @property
    def takes(self) -> str:
        """What `transform` takes: "documents", "records" or "tables"."""
        return self._stage.takes

    @property
    def n_inputs(self) -> int:
        """The number of columns in training; 1 for documents and records."""
        return self._stage.input_width

    @property
    def columns(self) -> tuple[Column, ...]:
        """The columns of a table that are read; none for documents and records."""
        return self._schema.columns() if self.takes == "tables" else ()

    def transform(self, inputs: Any) -> SparseTensor:
        """Return a float32 CSR matrix with a row for each document, record or row of `inputs`.

        Documents and records come in a list or other iterable, a numpy array, or a pandas, polars
        or Arrow column. A table is a data frame, an Arrow table, a dict of columns, a list of rows
        or of dicts, one dict, a column of vectors, or a dense or sparse matrix.
        """
        try:
            table = self._schema.as_fitted(inputs) if self._schema.is_narrow else inputs
            return self._stage.run(table)  # type: ignore[return-value]
        except CellError as error:
            raise self._named(error) from None

    def get_feature_names_out(self) -> NDArray[np.object_]:
        """Return the names that scikit-learn gives the columns. Where it has none, raise."""
        if (terms := self._recipe.get("names_out") or self._recipe.get("vocabulary")) is None:
            raise AttributeError(
                "these features have no names: scikit-learn gives none after a hasher or a "
                "FunctionTransformer without feature_names_out, and version 1 files kept none"
            )
        return np.array(unpack_terms(terms), object)

    def save(self, path: FilePath) -> None:
        """Write one file that `load` opens, in this release or any later one.

        If that fails, an earlier file at `path` is left as it was.
        """
        with replacing(path) as file:
            file.write(FEATURES.pack(self._recipe))

    def __repr__(self) -> str:
        return f"<Featurizer: {self.takes} to {self.n_features:,} columns>"

    def __getstate__(self) -> bytes:
        return FEATURES.pack(self._recipe)

    def __setstate__(self, state: bytes) -> None:
        self._open(io.BytesIO(state), "the pickled Featurizer")

    def _named(self, error: CellError) -> CellError:
        names = self._stage.input_names
        return (
            error._in_column(names[error.column]) if names and type(error.column) is int else error
        )

    @classmethod
    def _of(cls, recipe: Recipe) -> "Featurizer":
        return cls.__new__(cls)._follow(recipe)

    def _follow(self, recipe: Recipe) -> "Featurizer":
        """Beside a stage's keys, the recipe may have `names_out`, `sampled` and `double`."""
        self._recipe = recipe
        self._stage = build(recipe, np.float64 if recipe.get("double") else np.float32)
        self._schema = Schema(self._stage, recipe.get("sampled"))
        self._stage.run([])  # the extension checks the settings that it is passed
        return self

    def _open(self, file: BinaryIO, name: str) -> "Featurizer":
        recipe = FEATURES.unpack(file, name)
        with FEATURES.blaming(name):
            return self._follow(recipe)


def _names_out(fitted: Any, recipe: Recipe) -> Recipe | None:
    """None where scikit-learn has no names, and where the recipe's vocabulary holds them."""
    if recipe.get("vocabulary") and not recipe.get("other_names"):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return pack_terms(map(str, fitted.get_feature_names_out()))
    except (AttributeError, TypeError, ValueError):
        return None


def from_sklearn(fitted: object) -> Featurizer:
    """Convert a fitted scikit-learn transformer. The result keeps no reference to it.

    It may be a text vectorizer, hasher, encoder, imputer, scaler, discretizer or feature selector,
    or a Pipeline, FeatureUnion or ColumnTransformer of them; docs/features.md lists them. Any other
    estimator is a TypeError, and an option that cannot be matched is a ValueError; both are named.
    """
    from ctensor.features._sklearn import describe

    require("sklearn", "sklearn")
    recipe = describe(fitted)
    return Featurizer._of({**recipe, "names_out": _names_out(fitted, recipe)})


def load(path: FilePath) -> Featurizer:
    """Open a file that `Featurizer.save` wrote. This runs no code from it and needs no sklearn."""
    with reading(path) as file:
        return Featurizer.__new__(Featurizer)._open(file, as_path(path))
