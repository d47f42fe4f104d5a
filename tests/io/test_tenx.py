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


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("genes.tsv", f"E1{mark}A\nE2{mark}B\nE3{mark}C\n") for mark in (",", ";", ", ")),
        ("genes.tsv", '"E1"\t"A"\n"E2"\t"B"\n"E3"\t"C"\n\t\n'),
        ("genes.tsv", '"1","E1","A"\n"2","E2","B"\n"3","E3","C"\n'),
        ("barcodes.tsv", "0\tAAC-1\n1\tGGT-1\n"),
        ("barcodes.tsv", '"AAC-1"\n"GGT-1"\n'),
        ("features.tsv", "E1\tA\tGene Expression\nE2\tB\tGene Expression\nE3\tC\tCustom\n"),
    ],
)
def test_names_as_r_and_pandas_save_them(folder, name, content):
    (folder / "genes.tsv").write_text("E1\tA\nE2\tB\nE3\tC\n")
    (folder / name).write_text(content)
    data = ct.io.read_10x(folder)
    assert data[1:4] == (["AAC-1", "GGT-1"], ["E1", "E2", "E3"], ["A", "B", "C"])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("genes.tsv", "id\tname\nE1\tA\nE2\tB\nE3\tC\n", "'name'.* is a header"),
        ("genes.tsv", "E1 A\nE2 B\nE3 C\n", "found spaces"),
        ("genes.tsv", '"E1" "A"\n"E2" "B"\n"E3" "C"\n', "expected tabs"),
        ("genes.tsv", "4\tE1\tA\n7\tE2\tB\n9\tE3\tC\n", "row numbers"),
        ("genes.tsv", "Gene Expression\tE1\tA\n" * 3, "a name and then a type"),
        ("genes.tsv", "A\tE1\tA\tGene Expression\n" * 3, "a name and then a type"),
        ("barcodes.tsv", "4\tAAC-1\n9\tGGT-1\n", "row numbers"),
        ("barcodes.tsv", "1 AAC-1\n2 GGT-1\n", "row numbers"),
        ("features.tsv", "F1\nF2\nF3\n", "differs from .*genes.tsv"),
        ("matrix.mtx", MATRIX.split("\n")[0] + "\n2 3 0\n", "cells by features"),
    ],
)
def test_refusals_name_the_cause(folder, name, content, message):
    (folder / name).write_text(content)
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        ct.io.read_10x(folder)


def test_a_file_beside_its_gzipped_copy(folder):
    (folder / "matrix.mtx.gz").write_bytes(gzip.compress(MATRIX.encode()))
    assert ct.io.read_10x(folder).X.sum() == 13
    (folder / "matrix.mtx").write_text(MATRIX.replace("7", "8"))
    with pytest.raises(ValueError, match=r"matrix\.mtx\.gz: differs from"):
        ct.io.read_10x(folder)


@pytest.mark.parametrize("content", ["1,5,9\n2,5,9\n3,7,8\n", "0,1,5,9\n1,2,5,9\n2,3,7,8\n"])
def test_numbered_chromosomes_are_told_from_row_numbers(folder, content):
    (folder / "genes.tsv").unlink()
    (folder / "peaks.bed").write_text(content)
    assert ct.io.read_10x(folder).feature_ids == ["1:5-9", "2:5-9", "3:7-8"]


def test_peaks_and_a_prefix_that_is_the_only_one(folder):
    (folder / "genes.tsv").unlink()
    (folder / "peaks.bed").write_text("# id=a\nchr1\t5\t9\nchr1\t20\t30\nchrX\t1\t2\n")
    for path in list(folder.iterdir()):
        path.rename(folder / f"GSM1_{path.name}")
    data = ct.io.read_10x(folder)
    assert (data.feature_ids, data.feature_types[0]) == (
        ["chr1:5-9", "chr1:20-30", "chrX:1-2"],
        "Peaks",
    )
    (folder / "GSM2_matrix.mtx").write_text(MATRIX)
    with pytest.raises(ValueError, match=r"prefix=, one of \['GSM1_', 'GSM2_'\]"):
        ct.io.read_10x(folder)
