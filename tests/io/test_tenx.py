import gzip
import shutil

import pytest
import scipy.io

import ctensor as ct

MATRIX = "%%MatrixMarket matrix coordinate integer general\n3 2 3\n3 2 7\n1 1 5\n2 2 1\n"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "matrix.mtx").write_text(MATRIX)
    (tmp_path / "genes.tsv").write_bytes("\ufeffE1\tNA\r\nE2\tTGF-\u03b2\r\nE3\r\n\r\n".encode())
    (tmp_path / "barcodes.tsv").write_text("AAC-1\nGGT-1")
    return tmp_path


def test_the_old_layout_gives_cells_by_features(folder):
    data = ct.io.read_10x(folder)
    assert (data.X.format, data.X.toarray().tolist()) == ("csr", [[5, 0, 0], [0, 1, 7]])
    assert data.barcodes == ["AAC-1", "GGT-1"]
    assert data.feature_ids == ["E1", "E2", "E3"]
    assert data.feature_names == ["NA", "TGF-\u03b2", "E3"]
    assert data.feature_types == ["Gene Expression"] * 3


def test_the_gzipped_layout_with_a_prefix(shared, tmp_path):
    shutil.copy(shared / "data/mtx/10x_v3_matrix.mtx.gz", tmp_path)
    for name, line, count in (
        ("features", "E{}\tCD3\tAntibody Capture\n", 507),
        ("barcodes", "B{}\n", 1107),
    ):
        text = "".join(map(line.format, range(count)))
        (tmp_path / f"10x_v3_{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    data = ct.io.read_10x(tmp_path, prefix="10x_v3_")
    assert (data.X.to_scipy() != scipy.io.mmread(tmp_path / "10x_v3_matrix.mtx.gz").T).nnz == 0
    assert (data.barcodes[-1], data.feature_types[0]) == ("B1106", "Antibody Capture")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("barcodes.tsv", b"AAC-1\n", "barcodes.tsv: names 1 cells, but the matrix has 2"),
        ("genes.tsv", b"E1\nE2\xe9\nE3\n", "genes.tsv, line 2: expected UTF-8 text, .* 0xe9"),
        ("matrix.mtx", b"%%MatrixMarket vector array real general\n0", "expected a matrix"),
    ],
)
def test_files_that_do_not_fit(folder, name, content, message):
    (folder / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        ct.io.read_10x(folder)


def test_a_missing_file(folder):
    (folder / "genes.tsv").unlink()
    with pytest.raises(FileNotFoundError, match="features.tsv.gz, .*genes.tsv"):
        ct.io.read_10x(folder)
