"""Files that anndata writes."""

import os

import anndata
import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import ctensor as ct
from ctensor.io import _batches, _spill

DENSE = sp.random_array((23, 7), density=0.3, dtype="float32", rng=0).toarray()
CELLS, GENES = [f"cell-\xe9{i}" for i in range(23)], [f"G{i}" for i in range(7)]
KINDS = {"csr": sp.csr_matrix, "csc": sp.csc_array, "dense": np.array}


def cells(kind="csr", **var):
    made = KINDS[kind]
    obs, var = pd.DataFrame(index=CELLS), pd.DataFrame(var, index=GENES)
    return anndata.AnnData(made(DENSE), obs, var, layers={"counts": made((DENSE * 9).astype("i4"))})


def dense(X):
    return X.toarray() if isinstance(X, ct.SparseTensor) else X.numpy()


@pytest.fixture
def path(tmp_path):
    cells().write_h5ad(tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


@pytest.mark.parametrize("compression", [None, "gzip", "lzf"])
@pytest.mark.parametrize("kind", KINDS)
def test_x_and_a_layer_whole_and_in_batches(path, monkeypatch, kind, compression):
    for module in _batches, _spill:
        monkeypatch.setattr(module, "BATCH_SIZE", 16)
    cells(kind).write_h5ad(path, compression=compression)
    loaded = ct.load(path)
    assert getattr(loaded, "format", "dense") == kind
    np.testing.assert_array_equal(dense(loaded), DENSE, strict=True)
    for layer, expected in (None, DENSE), ("counts", (DENSE * 9).astype("i4")):
        data, batches = ct.io.read_h5ad(path, layer), list(ct.io.iter_h5ad(path, 10, layer))
        np.testing.assert_array_equal(dense(data.X), expected, strict=True)
        assert data[1:] == (CELLS, GENES, GENES, ["Gene Expression"] * 7)
        assert [batch.barcodes for batch in batches] == [CELLS[:10], CELLS[10:20], CELLS[20:]]
        np.testing.assert_array_equal(
            np.vstack([dense(b.X) for b in batches]), expected, strict=True
        )


def test_names_in_columns_of_var(path):
    ids, types = [f"E{i}" for i in range(7)], ["Peaks"] * 6 + [None]
    adata = cells(gene_ids=pd.array(ids, "string"), feature_types=pd.Categorical(types))
    adata.obs.index.name = "barcode"
    with anndata.settings.override(allow_write_nullable_strings=True):
        adata.write_h5ad(path)
    assert ct.io.read_h5ad(path)[1:] == (CELLS, ids, GENES, ["Peaks"] * 6 + ["Gene Expression"])


def test_gene_ids_may_be_numbers(path):
    cells(gene_ids=range(7150, 7157)).write_h5ad(path)
    assert ct.io.read_h5ad(path).feature_ids == [str(i) for i in range(7150, 7157)]


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (2, 2)])
def test_nothing_stored(path, shape):
    anndata.AnnData(sp.csr_matrix(shape, dtype="float32")).write_h5ad(path)
    assert ct.io.read_h5ad(path).X.shape == shape
    assert sum(batch.X.shape[0] for batch in ct.io.iter_h5ad(path, 2)) == shape[0]


@pytest.mark.filterwarnings("ignore")
def test_the_layout_of_early_versions_reads_as_anndata_reads_it(path):
    with h5py.File(path, "r+") as file:
        for name in "obs", "var", "layers", "obsm", "varm", "obsp", "varp", "uns":
            del file[name]
        for attributes in file.attrs, file["X"].attrs:
            attributes.clear()
        file["X"].attrs.update(h5sparse_format="csr", h5sparse_shape=(23, 7))
        file["obs"] = np.array([(f"c{i}",) for i in range(23)], [("index", "S3")])
        file["var"] = np.array([(g, "E" + g) for g in GENES], [("index", "S2"), ("gene_ids", "S3")])
    theirs, ours = anndata.read_h5ad(path), ct.io.read_h5ad(path)
    assert ours.X.toarray().tolist() == theirs.X.toarray().tolist()
    assert (ours.barcodes, ours.feature_ids) == (list(theirs.obs_names), list(theirs.var.gene_ids))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("X", None, r"has no X; pass layer=, one of \['counts'\]"),
        ("X", np.ones(3), "expected a numeric matrix"),
        ("X", np.array([[b"a"]]), "expected a numeric matrix"),
        ("X", h5py.ExternalLink("other.h5", "X"), "another file"),
        ("X/indices", None, "expected AnnData's 'indices' in /X"),
        ("X/indices", np.zeros(3, "i4"), r"'indices' has shape \(3,\)"),
        ("X/indices", np.full(np.count_nonzero(DENSE), 7), "column 7"),
        ("X/indptr", np.zeros(24, "i4"), "'indptr' ends at 0"),
        ("X/indptr", np.zeros(9, "i4"), r"'indptr' has shape \(9,\)"),
        ("obs/_index", np.array([b"a"]), r"'obs' has shape \(1,\)"),
        ("var", None, "expected AnnData's 'var'"),
    ],
)
def test_damaged_contents(path, name, value, message):
    with h5py.File(path, "r+") as file:
        del file[name]
        if value is not None:
            file[name] = value
    for read in ct.io.read_h5ad, lambda path: list(ct.io.iter_h5ad(path, 5)):
        with pytest.raises(ValueError, match=rf"cells\.h5ad: .*{message}"):
            read(path)


def test_files_of_other_kinds(path):
    with pytest.raises(ValueError, match=r"'raw' in /layers, found \['counts'\]"):
        ct.io.read_h5ad(path, "raw")
    with pytest.raises(ValueError, match="only read"):
        ct.save(path, DENSE)
    whole = path.read_bytes()
    for content, message in (
        (whole[:-900], "cut short"),
        (b"", "not an HDF5"),
        (b"a,b", "not an HDF5"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=rf"cells\.h5ad: {message}"):
            ct.load(path)
    with h5py.File(path, "w") as file:
        file.create_group("matrix")
    with pytest.raises(ValueError, match=r"expected AnnData's 'X' in /, found \['matrix'\]"):
        ct.load(path)
    with pytest.raises(FileNotFoundError):
        ct.load(path.with_name("absent.h5ad"))


def test_a_file_that_changes_between_batches(path):
    batches = ct.io.iter_h5ad(path, 5)
    next(batches)
    os.truncate(path, 100)
    with pytest.raises(ValueError, match="changed after it was opened"):
        next(batches)


@pytest.mark.parametrize("kind", KINDS)
def test_sparse_takes_an_anndata_and_its_matrix_on_disk(path, kind):
    (adata := cells(kind)).write_h5ad(path)
    backed = anndata.read_h5ad(path, backed="r")
    adata.raw = adata
    for source in adata, adata.raw, backed, backed.X:
        np.testing.assert_array_equal(ct.sparse(source).toarray(), DENSE, strict=True)
    for view in adata[3:9, 1:], backed[3:9, 1:]:
        np.testing.assert_array_equal(ct.sparse(view).toarray(), DENSE[3:9, 1:], strict=True)
    with pytest.raises(ValueError, match="copy"):
        ct.sparse(backed, copy=False)
    backed.file.close()
    if kind != "dense":
        assert np.shares_memory(ct.sparse(adata, copy=False).values, adata.X.data)
    adata.X = None
    with pytest.raises(ValueError, match="has no X"):
        ct.sparse(adata)
