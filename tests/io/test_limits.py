"""Files and machines at their limits. Each cap is set in a process of its own."""

import errno
import gzip
import os
import shutil
import subprocess
import sys
import textwrap
import threading

import numpy as np
import pytest

import ctensor as ct
from ctensor import _ctensor
from ctensor._files import replacing

BANNER = b"%%MatrixMarket matrix coordinate real general\n"


def run(folder, script, **environment):
    command = [sys.executable, "-c", "import ctensor as ct, resource\n" + textwrap.dedent(script)]
    environment = os.environ | environment
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.posix
def test_oversized_files_are_refused_under_a_memory_cap(tmp_path):
    megabyte = gzip.compress(b"1" * 2**20)
    entries = gzip.compress(b"1 1 1\n" * 2**17)
    (tmp_path / "claim.mtx").write_bytes(BANNER + b"9 9 1000000000000\n1 1 1\n")
    (tmp_path / "dense.mtx").write_bytes(
        BANNER.replace(b"coordinate", b"array") + b"999999 999999\n"
    )
    (tmp_path / "line.mtx.gz").write_bytes(gzip.compress(BANNER) + megabyte * 4096)
    (tmp_path / "more.mtx.gz").write_bytes(gzip.compress(BANNER + b"1 1 1\n") + entries * 4096)
    (tmp_path / "line.svm.gz").write_bytes(megabyte * 4096)
    script = """
        import os, psutil
        cap = psutil.Process().memory_info().vms + (300 << 20)
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
        for name in sorted(os.listdir()):
            try:
                (ct.load if ".mtx" in name else ct.io.read_svmlight)(name)
            except ValueError as error:
                print(str(error)[:70])
    """
    assert run(tmp_path, script, CTENSOR_NUM_THREADS="1") == [
        "claim.mtx, line 2: declares 1000000000000 entries, but the file holds ",
        "dense.mtx, line 2: declares 999998000001 entries, but the file holds 0",
        "line.mtx.gz, line 2: longer than the limit of 16777216 bytes",
        "line.svm.gz, line 1: longer than the limit of 134217728 bytes",
        "more.mtx.gz, line 2: declares 1 entries, but the file holds at least 4",
    ]


@pytest.mark.posix
def test_a_full_disk_leaves_the_earlier_file(tmp_path):
    names = ["a.mtx", "a.mtx.gz", "a.npy", "a.npz", "a.svm"]
    for name in names:
        (tmp_path / name).write_text("earlier")
    script = f"""
        import numpy as np, ctensor.io
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
        dense = np.random.default_rng(0).random((50, 50))
        for name in {names}:
            try:
                if name.endswith("svm"):
                    ct.io.write_svmlight(name, dense, dense[0])
                ct.save(name, ct.sparse(dense) if name.endswith("npz") else dense)
            except OSError as error:
                print(error.errno, error.filename)
    """
    assert run(tmp_path, script) == [f"{errno.EFBIG} {name}" for name in names]
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(
        names, "earlier"
    )


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\W+a\.npy'"):
        ct.save(tmp_path / "absent/a.npy", [1])


@pytest.mark.posix
def test_replacing_follows_links_and_keeps_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_text("earlier")
    target.chmod(0o640)
    link.symlink_to(target)
    with replacing(link) as file:
        file.write(b"later")
        file.flush()
        assert target.read_text() == "earlier"
    assert (link.is_symlink(), target.read_text()) == (True, "later")
    assert target.stat().st_mode & 0o777 == 0o640


@pytest.mark.posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe.npz")
    writer = threading.Thread(target=ct.save, args=[pipe, ct.sparse(np.eye(2))], daemon=True)
    writer.start()
    (tmp_path / "copy.npz").write_bytes(pipe.read_bytes())
    writer.join()
    assert pipe.is_fifo()
    assert ct.load(tmp_path / "copy.npz").toarray().tolist() == [[1, 0], [0, 1]]


@pytest.mark.posix
def test_a_locale_with_decimal_commas_changes_nothing(tmp_path):
    if not shutil.which("localedef"):
        pytest.skip("needs glibc's localedef")
    source = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    charmap = "<code_set_name> ASCII\nCHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n"
    (tmp_path / "source").write_text(source)
    (tmp_path / "charmap").write_text(charmap)
    command = ["localedef", "-c", "-i", "./source", "-f", "./charmap", "./commas"]
    subprocess.run(command, cwd=tmp_path, capture_output=True)  # warns of the missing categories
    script = """
        import locale
        locale.setlocale(locale.LC_NUMERIC, "commas")
        ct.save("a.mtx", [1.5])
        print(locale.str(1.5), open("a.mtx").read().split()[-1], ct.load("a.mtx").tolist())
    """
    assert run(tmp_path, script, LOCPATH=str(tmp_path)) == ["1,5 1.5 [1.5]"]


def test_every_allocation_may_fail_without_a_leak(tmp_path):
    a = ct.sparse(np.eye(3) / 3)
    symmetric = b"%%MatrixMarket matrix array real symmetric\n1 1\n2\n"
    (tmp_path / "s.mtx").write_bytes(symmetric)
    for call in (
        lambda: ct.save(tmp_path / "a.mtx", a),
        lambda: ct.load(tmp_path / "a.mtx"),
        lambda: ct.load(tmp_path / "s.mtx"),
        lambda: ct.io.write_svmlight(tmp_path / "a.svm", a, [1, 2, 3], qid=[1, 1, 2]),
        lambda: ct.io.read_svmlight(tmp_path / "a.svm", n_features=2**40),
    ):
        live, failures = _ctensor._live_allocations(), 0
        while True:
            _ctensor._fail_allocation_after(failures)
            try:
                call()
                break
            except MemoryError:
                failures += 1
            finally:
                _ctensor._fail_allocation_after(-1)
        assert failures
        assert _ctensor._live_allocations() <= live
