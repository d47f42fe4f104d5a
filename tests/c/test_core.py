"""Drives the C core with no Python in the process: under sanitizers, and on emulated CPUs.

For a longer search, multiply the number of cases with CTENSOR_CASE_FACTOR.
"""

import math
import os
import platform
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HERE = Path(__file__).parent
CORE = HERE.parents[1] / "csrc"
PATTERNS = ["base/*.c", "formats/**/*.c", "kernels/**/*.c"]
PATTERNS += [
    f"ops/product/{name}.c" for name in ("by_*", "job", "packed", "plan", "product*", "re*")
]
PATTERNS += [
    f"ops/{name}.c" for name in ("indexing/take", "filter", "id_map", "line_tasks", "scan")
]
LIBRARY = [path for pattern in PATTERNS for path in sorted(CORE.glob(pattern))]
LIBRARY += [HERE / "check.c", HERE / "samples.c", HERE / "reference.c"]
FACTOR = int(os.environ.get("CTENSOR_CASE_FACTOR", 1))

FLAGS = ["-std=c11", "-g1", "-Og", "-pthread", "-ffp-contract=off", f"-I{CORE}", f"-I{HERE}"]
PLAIN = ["-DCT_UNSPECIALISED"]
ASAN = [*PLAIN, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
TSAN = [*PLAIN, "-fsanitize=thread"]
OPTIONS = {
    "ASAN_OPTIONS": "abort_on_error=1",
    "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    "TSAN_OPTIONS": "abort_on_error=1:halt_on_error=1",
}


def compile_all(compiler, flags, sources, folder):
    """The object file of each source."""
    objects = {source: folder / f"{source.parent.name}-{source.stem}.o" for source in sources}
    commands = [
        [compiler, *FLAGS, *flags, "-c", source, "-o", to] for source, to in objects.items()
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(subprocess.check_call, commands))
    return objects


def link(compiler, flags, objects, name, folder):
    sources = [HERE / f"{name}.c", *objects.values()]
    subprocess.check_call([compiler, *FLAGS, *flags, *sources, "-lm", "-o", folder / name])
    return folder / name


def check(*command):
    env, patience = os.environ | OPTIONS, 300 * FACTOR
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=patience)
    assert run.returncode == 0, run.stderr[-6000:]
    assert run.stdout.endswith("cases hold\n")


def cases(first, count):
    return str(first), str(count * FACTOR)


def require(what, *command, source=""):
    """Leaves a test out unless a tool runs."""
    try:
        subprocess.run(command, input=source, text=True, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"needs {what}")


def sanitized_objects(flags, folder):
    trial = folder / "trial"
    require(f"cc {flags[1]}", "cc", *flags, "-xc", "-", "-o", trial, source="int main(void) {}")
    return compile_all("cc", flags, LIBRARY, folder)


@pytest.fixture(scope="module")
def asan_objects(tmp_path_factory):
    return sanitized_objects(ASAN, tmp_path_factory.mktemp("asan"))


@pytest.fixture(scope="module")
def tsan_objects(tmp_path_factory):
    return sanitized_objects(TSAN, tmp_path_factory.mktemp("tsan"))


def check_races(*command):
    """Older TSan runtimes fail at random under the address randomisation of newer kernels."""
    fixed = ["setarch", "--addr-no-randomize"]
    allowed = shutil.which("setarch") and subprocess.call([*fixed, "true"]) == 0
    check(*(fixed if allowed else []), *command)


def test_products_under_asan_and_ubsan(asan_objects, tmp_path):
    check(link("cc", ASAN, asan_objects, "products", tmp_path), *cases(0, 2000))


def test_products_under_tsan(tsan_objects, tmp_path):
    check_races(link("cc", TSAN, tsan_objects, "products", tmp_path), *cases(10**6, 200))


def test_pool_under_tsan(tsan_objects, tmp_path):
    check_races(link("cc", TSAN, tsan_objects, "pool", tmp_path))


@pytest.fixture(scope="module")
def limits_program(asan_objects, tmp_path_factory):
    flags = [*ASAN, "-Wl,--wrap=fopen"]
    return link("cc", flags, asan_objects, "limits", tmp_path_factory.mktemp("limits"))


def version_1(folder, quota, memory):
    cpu = {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": 100000}
    return cpu | {"memory/memory.limit_in_bytes": memory}


@pytest.mark.parametrize(
    ("groups", "files", "quota", "fits"),
    [
        ("0::/", {"cpu.max": "100000 100000", "memory.max": 2**27}, 1, False),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, True),
        ("0::/", {"cpu.max": "150000 100000", "memory.max": 2**29}, 2, True),
        ("0::/pod/box", {"pod/cpu.max": "50000 100000", "pod/box/cpu.max": "max 100000"}, 1, True),
        ("0::/hidden/from/the/container", {"cpu.max": "10000 100000"}, 1, True),
        ("2:cpu,cpuacct:/box\n1:memory:/", version_1("cpu,cpuacct/box", 10**5, 2**27), 1, False),
        ("2:cpu:/\n1:memory:/", version_1("cpu", -1, 2**63 - 4096), math.inf, True),
        ("", {}, math.inf, True),
    ],
)
def test_a_containers_limits(limits_program, tmp_path, groups, files, quota, fits):
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    threads = min(quota, len(os.sched_getaffinity(0)))
    found = subprocess.check_output(limits_program, cwd=tmp_path, env={}, text=True)
    assert found == f"{threads} threads; 256 MiB {'fit' if fits else 'are refused'}\n"


# An Arm machine has run its own kernels above.
if platform.machine() == "x86_64":

    def test_avx512_products_through_simde(asan_objects, tmp_path):
        require("SIMDe", "cc", "-E", "-xc", "-", source="#include <simde/x86/avx512.h>")
        emulated = ['-DCT_EMULATE_AVX512="emulate_avx512.h"', "-mavx2", "-mfma", "-mf16c"]
        kernels = [CORE / "kernels/isa/avx512.c"]
        replaced = compile_all("cc", [*ASAN, *emulated, "-Wno-psabi"], kernels, tmp_path)
        program = link("cc", ASAN, asan_objects | replaced, "products", tmp_path)
        check(program, *cases(2 * 10**6, 1200), "avx512")

    def test_neon_products_under_qemu(tmp_path):
        compiler = "aarch64-linux-gnu-gcc"
        require(compiler, compiler, "--version")
        require("qemu-user", "qemu-aarch64", "--version")
        objects = compile_all(compiler, PLAIN, LIBRARY, tmp_path)
        as_shipped = ["-O3", "-Wall", "-Wextra", "-Werror"]
        objects |= compile_all(compiler, as_shipped, [CORE / "kernels/isa/neon.c"], tmp_path)
        program = link(compiler, ["-static"], objects, "products", tmp_path)
        check("qemu-aarch64", program, *cases(3 * 10**6, 1200), "neon")
