"""A short, seeded libFuzzer run of each parser, under ASan and UBSan.

For a long run, set CTENSOR_FUZZ_SECONDS.
"""

import itertools
import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CORE = HERE.parents[2] / "csrc"
FLAGS = ["-std=c11", "-O1", "-g", "-pthread", "-fno-sanitize-recover=all", f"-I{CORE}"]
SANITIZERS = "-fsanitize=address,undefined"
RUNS = 20_000

# libFuzzer's limit on memory goes by the peak, which a process inherits from the one that starts
# it, so it would count the tests that ran before. ASan's limit goes by what is in use now.
LIMITS = ["-max_len=1024", "-malloc_limit_mb=16", "-rss_limit_mb=0"]
ASAN_OPTIONS = "hard_rss_limit_mb=2048"

TOKENS = ["1.5D+02", "1.5-100", "e-308", "inf", "nan", "-", "+", ".", ",", ":", "#", "%", "qid:"]
TOKENS += ["\\x0d\\x0a", "\\xef\\xbb\\xbf", "2147483648", "9223372036854775807", "16777217"]
TOKENS += ["e+05", "9007199254740993", "18446744073709551616", "# Column indices are zero-based"]


def mtx_seeds():
    fields = {"real": " -1.5e3", "integer": " -7", "complex": " 1 .5", "pattern": ""}
    symmetries = ["general", "symmetric", "skew-symmetric", "hermitian"]
    for (field, value), symmetry in itertools.product(fields.items(), symmetries):
        kind = f"{field} {symmetry}\n% note\n"
        yield f"%%MatrixMarket matrix coordinate {kind}3 3 2\n2 1{value}\n\n3 2{value}\n"
        count = {"general": 4, "skew-symmetric": 1}.get(symmetry, 3)
        yield f"%%MatrixMarket matrix array {kind}2 2\n" + f"{value}\n" * count
    yield "%%MatrixMarket matrix coordinate pattern general\n1e+05 2.0e0 3\n1 2\n1e+05 1\n1E5 2\n"
    yield "%%MatrixMarket vector coordinate unsigned-integer general\r\n4294967296 1\r\n3 8"


def svmlight_seeds():
    yield "+1 1:0.5 3:-2e3 # note\n\n-1 2:1\n"
    yield "# ids\r\n1,2 qid:7 0:1 9:0 4:1\r\n qid:8 2:1"
    yield "# Column indices are one-based\n-1:0.5 1e+05:1\n1 2:100\n"
    yield "1:0.5 qid:1 0:3 4:1\n0:2 qid:1 2:5\n# Column indices are zero-based\n1 qid:2\n"
    yield "9007199254740992,1.2345678901234567e17 1:1\n-18014398509481984 2.5e1:1\n"
    yield "0 1:1 2:1\n" * 9 + "3.5 4294967296:1\n"


@pytest.fixture(scope="module")
def objects(tmp_path_factory):
    if not shutil.which("clang"):
        pytest.skip("needs clang and its libFuzzer")
    folder = tmp_path_factory.mktemp("objects")
    tested = sorted(CORE.glob("text/*.c"))
    rest = [*CORE.glob("base/*.c"), CORE / "formats/sparse.c", CORE / "formats/validate.c"]
    for sources, options in (tested, [SANITIZERS + ",fuzzer-no-link"]), (rest, [SANITIZERS, "-O0"]):
        subprocess.run(["clang", "-c", *FLAGS, *options, *sources], cwd=folder, check=True)
    return sorted(folder.glob("*.o"))


@pytest.mark.parametrize(("name", "seeds"), [("mtx", mtx_seeds), ("svmlight", svmlight_seeds)])
def test_fuzzing_finds_nothing(objects, tmp_path, name, seeds):
    target, corpus, words = tmp_path / "target", tmp_path / "corpus", tmp_path / "words"
    sources = [HERE / f"fuzz_{name}.c", *objects]
    subprocess.run(["clang", *FLAGS, SANITIZERS + ",fuzzer", *sources, "-o", target], check=True)
    corpus.mkdir()
    for number, seed in enumerate(seeds()):
        (corpus / str(number)).write_bytes(seed.encode())
    words.write_text("".join(f'"{token}"\n' for token in TOKENS))

    seconds = os.environ.get("CTENSOR_FUZZ_SECONDS")
    length = [f"-max_total_time={seconds}"] if seconds else [f"-runs={RUNS}", "-seed=1"]
    run = subprocess.run(
        [target, corpus, f"-dict={words}", *LIMITS, *length],
        cwd=tmp_path,
        env=os.environ | {"ASAN_OPTIONS": ASAN_OPTIONS},
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert run.returncode == 0, run.stderr[-5000:]
    print(run.stderr.splitlines()[-1])
    assert "Done" in run.stderr
