import bz2
import gzip
import itertools
import lzma
import re

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

import ctensor as ct
from ctensor.io import _mtx, _text

REAL = "%%MatrixMarket matrix coordinate real general\n"
CLEAN = REAL + "% a note\n2 3 3\n1 1 1.5\n2 3 -2e3\n1 2 7\n"
DENSE = [[1.5, 7, 0], [0, 0, -2000]]


def dense(tensor):
    return tensor.toarray() if hasattr(tensor, "toarray") else np.asarray(tensor)


@pytest.fixture
def read(tmp_path):
    def read(text, name="m.mtx"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return ct.load(tmp_path / name)

    return read


def test_every_sample_file_reads_as_scipy_reads_it_once_tidied(shared, tmp_path):
    paths = sorted((shared / "data/mtx").iterdir())
    assert len(paths) >= 40
    for path in paths:
        with {".gz": gzip.open, ".bz2": bz2.open}.get(path.suffix, open)(path, "rt") as file:
            banner, *rest = [line.strip() for line in file]
        tidy = [banner, *(line for line in rest if line and not line.startswith("%")), ""]
        (tmp_path / "tidy.mtx").write_text("\n".join(tidy))
        expected, actual = scipy.io.mmread(tmp_path / "tidy.mtx"), ct.load(path)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), path
        if sp.issparse(expected):
            assert actual.nnz == expected.nnz, path
            assert (actual.to_scipy() != expected).nnz == 0, path
        else:
            assert isinstance(actual, ct.Tensor)
            assert np.array_equal(actual, expected), path


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN[1:],
        CLEAN.replace(" ", " \t "),
        "\n" + CLEAN.replace("\n", "\n \n\t"),
        CLEAN.replace("a note", "caf\xe9 \u65e5\u672c"),
        CLEAN.replace("a note", "caf\xe9").encode("latin-1"),
        CLEAN.rstrip(),
        CLEAN.rstrip() + " ",
        CLEAN.rstrip() + "\r",
        CLEAN.replace("1.5\n", "+1.5 % why\n% and more\n"),
        CLEAN.replace("1.5", "1.500000000000000000000001"),
        CLEAN.replace("2 3 -", "0000000002 03 -"),
        CLEAN.replace("real", "double"),
    ],
)
def test_ordinary_forms_read_as_the_clean_file(read, text):
    assert read(text, "donn\xe9es.MTX").toarray().tolist() == DENSE


@pytest.mark.parametrize(
    ("token", "value"),
    [
        ("1.25D+02", 125),
        ("1.5d2", 150),
        ("1.5-100", 1.5e-100),
        ("-.5+100", -0.5e100),
        ("1.", 1),
        ("-0", -0.0),
        ("-0.00", -0.0),
        ("16777217", 16777217),
        ("9007199254740993", 9007199254740992),
        ("1" + "0" * 30, 1e30),
        ("5e-324", 5e-324),
        ("1e-999", 0),
        ("-Infinity", -np.inf),
        ("NaN", np.nan),
    ],
)
def test_numbers(read, token, value):
    assert read(f"{REAL}1 1 1\n1 1 {token}").values.tobytes() == np.float64(value).tobytes()


@pytest.mark.parametrize(
    "token",
    [
        "2,75",
        "1.25e+",
        "1.5D",
        "1e400",
        "0x10",
        "1_0",
        "1.2.3",
        "--1",
        "-",
        ".",
        "5%",
        "3-100",
        "1.5-10",
        "nan(1)",
        "infinite",
        "1.5f",
        "one",
        "1e2d3",
        "1." + "0" * 200 + "1d2",
    ],
)
def test_other_tokens_are_refused_with_file_line_and_token(read, token):
    with pytest.raises(ValueError, match=rf"m\.mtx, line 3: .*found '{re.escape(token[:40])}"):
        read(f"{REAL}1 1 1\n1 1 {token}")


def test_integer_files_are_exact(read):
    banner = "%%MatrixMarket matrix array integer general\n"
    tokens = "9223372036854775807\n-9223372036854775808\n1.5e2\n3.0\n"
    assert read(f"{banner}1 4\n{tokens}").tolist() == [[2**63 - 1, -(2**63), 150, 3]]
    for token in "9223372036854775808", "1.5", "1e30", "nan":
        with pytest.raises(ValueError, match=f"line 3: expected an integer.*'{token}'"):
            read(f"{banner}1 1\n{token}")


def banner(words):
    return f"%%MatrixMarket {words}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1: expected the banner %%MatrixMarket, found the end of the file"),
        ("2 2 1\n1 1 1\n", "line 1: expected the banner %%MatrixMarket, found '2'"),
        (REAL + "% only\n", "line 3: expected the sizes"),
        (banner("matrix coordinate real"), "line 1: expected general, .* the end of the line"),
        (banner("matrix coordinate really general"), "line 1: .*found 'really'"),
        (banner("matrix array pattern general"), "line 1: an array cannot be a pattern"),
        (banner("vector array real symmetric"), "line 1: a vector must be general"),
        (banner("matrix array unsigned-integer skew-symmetric"), "line 1: unsigned"),
        (banner("matrix array real symmetric") + "2 3\n", r"line 2: .* square, not \(2, 3\)"),
        (REAL + "2 -2 1\n", "line 2: expected the number of columns.*'-2'"),
        (REAL + "2 2\n", "line 2: expected the number of entries"),
        (REAL + f"{2**63} 2 0\n", "line 2: expected the number of rows, below 2"),
        (REAL + f"2 2 {2**48 + 1}\n", "line 2: declares 281474976710657 entries, over the limit"),
        (banner("matrix array real general") + f"{2**40} {2**40}\n", "line 2: .*over the limit"),
        (REAL + "2 2 2\n1 1 1\n", "line 2: declares 2 entries, but the file holds 1"),
        (REAL + "2 2 1\n1 1 1\n2 2 2\n1 2 3", "line 2: declares 1 entries, but the file holds 3"),
        (REAL + f"9 9 {10**12}\n1 1 1\n", "line 2: declares 1000000000000 entries, .* holds 1"),
        (REAL + "2 2 1\n1,1,1.5\n", "line 3: expected a row from 1 to 2, found '1,1,1.5'"),
        (REAL + "2 2 1\n0 1 1\n", "line 3: expected a row from 1 to 2, found '0'"),
        (REAL + "2 2 1\n1 3 1\n", "line 3: expected a column from 1 to 2, found '3'"),
        (REAL + f"2 2 1\n1 {2**32 + 1} 1\n", "line 3: .*found '4294967297'"),
        (REAL + f"2 2 1\n1 {2**64 + 1} 1\n", "line 3: .*found '18446744073709551617'"),
        (REAL + "2 2 1\n1 1.9999999 1\n", "line 3: .*found '1.9999999'"),
        (REAL + "2 2 1\r\n1 1\r\n2\r\n", "line 3: expected a number .* the end of the line"),
        (REAL + "2 2 1\n1 1 1 0\n", "line 3: expected the end of the line, found '0'"),
        (REAL + "2 2 1\n1 1 \u22121\n", r"line 3: .*found '\\xe2\\x88\\x921'"),
        (CLEAN.replace("\n", "\r"), "line 1: .*carriage return alone"),
        (CLEAN.encode("utf-16"), "line 1: .*the file is UTF-16"),
        (gzip.compress(CLEAN.encode(), mtime=0), "line 1: .*end its name in .gz"),
        (
            banner("matrix coordinate real symmetric") + "2 2 2\n2 1 5\n1 2 5\n",
            "line 4: this entry and that of line 3 lie on opposite sides",
        ),
        (
            banner("matrix coordinate real skew-symmetric") + "2 2 1\n1 1 5\n",
            "line 3: the diagonal",
        ),
        (
            banner("matrix coordinate integer skew-symmetric") + f"2 2 1\n2 1 {-(2**63)}\n",
            "line 3: the mirror image",
        ),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(ValueError, match=r"m\.mtx, " + message):
        read(text)


@pytest.mark.parametrize(
    ("field", "symmetry", "sparse"),
    list(
        itertools.product(
            ["real", "integer", "complex"],
            ["general", "symmetric", "skew-symmetric", "hermitian"],
            [False, True],
        )
    ),
)
def test_every_header_variant_as_scipy_writes_it(tmp_path, rng, field, symmetry, sparse):
    a = rng.integers(-3, 4, (5, 5)) * {"real": 0.1, "integer": 1, "complex": 0.3 + 2j}[field]
    a = a + {"general": 0, "symmetric": a.T, "skew-symmetric": -a.T}.get(symmetry, a.T.conj())
    scipy.io.mmwrite(tmp_path / "m.mtx", sp.coo_array(a) if sparse else a, symmetry=symmetry)
    read = ct.load(tmp_path / "m.mtx")
    assert type(read) is (ct.SparseTensor if sparse else ct.Tensor)
    assert read.dtype == a.dtype
    assert np.array_equal(dense(read), a)


def test_variants_that_scipy_does_not_write(read):
    upper = read(banner("matrix coordinate pattern skew-symmetric") + "2 2 1\n1 2\n")
    assert upper.toarray().tolist() == [[0, 1], [-1, 0]]
    vector = read(banner("vector coordinate real general") + "3 1\n2 1.5\n")
    assert vector.toarray().tolist() == [0, 1.5, 0]
    assert read(banner("vector array integer general") + "2\n4\n5\n").tolist() == [4, 5]
    huge = read(f"{REAL}{2**40} {2**40} 1\n{2**40} {2**31 + 6} 2\n")
    assert huge.indices["coo_indices"].tolist() == [[2**40 - 1, 2**31 + 5]]


def test_symmetry_is_never_guessed(tmp_path):
    for a in [[5, -2], [2, 7]], [[0, 1], [1, 0]]:
        for tensor in ct.Tensor(a), ct.sparse(np.array(a)):
            ct.save(tmp_path / "m.mtx", tensor)
            assert scipy.io.mminfo(tmp_path / "m.mtx")[-1] == "general"
            assert dense(ct.load(tmp_path / "m.mtx")).tolist() == a


@pytest.mark.parametrize("dtype", [*"?bhilBHILefdFD"])
@pytest.mark.parametrize("sparse", [False, True])
def test_written_numbers_read_back_exactly(tmp_path, rng, dtype, sparse):
    a = np.frombuffer(rng.bytes(600 * np.dtype(dtype).itemsize), dtype).reshape(20, 30)
    a = a.view("u1") > 99 if dtype == "?" else np.nan_to_num(a)
    ct.save(tmp_path / "m.mtx", ct.sparse(a) if sparse else a)
    for reader in ct.load, scipy.io.mmread:
        assert dense(reader(tmp_path / "m.mtx")).tolist() == a.tolist()


@given(st.lists(st.floats(allow_nan=False) | st.just(np.nan), min_size=1))
def test_doubles_keep_their_bits(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "doubles.mtx"
    ct.save(path, np.array(values))
    assert ct.load(path).numpy().tobytes() == np.array(values).tobytes()


def test_duplicates_are_written_as_their_sum_in_their_own_dtype(tmp_path):
    ct.save(tmp_path / "m.mtx", ct.SparseTensor.coo([True, True], [[0, 1], [0, 1]], (1, 2)))
    assert (tmp_path / "m.mtx").read_text().split("\n")[2:] == ["1 2 1", "1 2", ""]


def test_what_the_format_cannot_hold_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"1 or 2 dimensions, not shape \(1, 1, 1\)"):
        ct.save(tmp_path / "m.mtx", np.ones((1, 1, 1)))
    with pytest.raises(TypeError, match="hold numbers"):
        ct.save(tmp_path / "m.mtx", [["a"]])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("suffix", "codec"), [(".gz", gzip), (".bz2", bz2), (".xz", lzma)])
def test_compressed_files(read, tmp_path, suffix, codec):
    path = tmp_path / f"m.mtx{suffix}"
    ct.save(path, read(codec.compress(CLEAN.encode()), path.name))
    assert scipy.io.mmread(codec.open(path)).toarray().tolist() == DENSE
    for damaged in path.read_bytes()[:-9], CLEAN:
        with pytest.raises(ValueError, match=f"m.mtx{suffix}: cut short or damaged"):
            read(damaged, path.name)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_many_blocks_and_threads(read, rng, monkeypatch, threads):
    monkeypatch.setattr(_text, "BLOCK_BYTES_PER_THREAD", 30_000)
    ct.set_num_threads(threads)
    rows, cols, values = (
        rng.integers(0, 999, 20_000),
        rng.integers(0, 9, 20_000),
        rng.random(20_000),
    )
    lines = [f"{r + 1} {c + 1} {v}" for r, c, v in zip(rows, cols, values, strict=True)]
    lines[::700] = [f"\n% {'long ' * 9000}\n{line}" for line in lines[::700]]
    text = REAL + "999 9 20000\n" + "\n".join(lines)
    a = read(text)
    assert a.values.tolist() == values.tolist()
    assert a.indices["coo_indices"].T.tolist() == [rows.tolist(), cols.tolist()]

    first = text[: text.index(lines[15_001])].count("\n") + 1
    with pytest.raises(ValueError, match=f"line {first}: .*found 'first'"):
        read(text.replace(lines[15_001], "first").replace(lines[15_900], "second"))


def test_line_limit(read, monkeypatch):
    monkeypatch.setattr(_mtx, "MAX_LINE_BYTES", 100)
    assert read(CLEAN.replace("% a note", "%" * 99)).nnz == 3
    with pytest.raises(ValueError, match="line 2: longer than the limit of 100 bytes"):
        read(CLEAN.replace("% a note", "%" * 100))


def test_indices_and_sizes_as_r_and_savetxt_print_them(tmp_path):
    (tmp_path / "a.mtx").write_text(REAL + "1e+05 2 1e+00\n1e+05 2.000e+00 7\n")
    a = ct.load(tmp_path / "a.mtx")
    assert (a.shape, a[99_999, 1]) == ((100_000, 2), 7)
    (tmp_path / "a.mtx").write_text(REAL + "2 2 1\n1.5e+00 2 7\n")
    with pytest.raises(ValueError, match="line 3: expected a row"):
        ct.load(tmp_path / "a.mtx")


@pytest.mark.parametrize("seed", range(12))
def test_rows_are_right_whether_or_not_the_file_is_sorted(tmp_path, seed):
    cells = np.sort(np.random.default_rng(seed).choice(12, 4, replace=seed % 3 == 0))
    rows, cols = np.divmod(cells[::-1] if seed % 3 == 1 else cells, 4)
    lines = "".join(f"{row + 1} {col + 1} 1\n" for row, col in zip(rows, cols, strict=True))
    (tmp_path / "a.mtx").write_text(REAL + "3 4 4\n" + lines)
    a, dense = ct.load(tmp_path / "a.mtx"), np.bincount(cells, minlength=12).reshape(3, 4)
    assert [a[row].toarray().ravel().tolist() for row in range(3)] == dense.tolist()
    assert a.max() == dense.max()
