"""Builds the one extension. Everything else about the package is in pyproject.toml."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, PlatformError

PLATFORM = sysconfig.get_platform()
WINDOWS_TARGETS = {"win-amd64": "x86_64-windows-gnu", "win-arm64": "aarch64-windows-gnu"}

# Free-threaded interpreters cannot load abi3 modules.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")

# Vector instructions are enabled per file by pragmas, so there is no -march here. Contraction is
# off because compilers differ on when they fuse a * b + c; kernels spell out their FMAs.
FLAGS = ["-std=c11", "-O3", "-g0", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno"]
FLAGS.append("-falign-loops=32")  # or short loops gain and lose a tenth by where they happen to lie

# Unlike CFLAGS, these come last and so override the above: for debuggers, sanitizers and coverage.
LAST_FLAGS = shlex.split(os.environ.get("CTENSOR_CFLAGS", ""))


def files(*patterns: str) -> list[str]:
    return sorted(path.as_posix() for pattern in patterns for path in Path("csrc").rglob(pattern))


class PosixBuild(build_ext):
    """Compiles the sources side by side, which setuptools does only for whole extensions."""

    def build_extensions(self):
        compile_serially = self.compiler.compile

        def compile_in_parallel(sources, **options):
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                jobs = [pool.submit(compile_serially, [source], **options) for source in sources]
            return [path for job in jobs for path in job.result()]

        self.compiler.compile = compile_in_parallel
        super().build_extensions()


def windows_compiler() -> list[str]:
    """The command for CC, or else for zig, which is clang with MinGW's headers in a pip package."""
    if PLATFORM not in WINDOWS_TARGETS:
        raise PlatformError("ctensor needs a 64-bit Python: install one, and use its pip")
    chosen = os.environ.get("CC")
    command = [chosen] if chosen else [sys.executable, "-m", "ziglang", "cc"]
    command += ["-target", WINDOWS_TARGETS[PLATFORM]]
    try:
        trial = [*command, "-E", "-Icsrc", "csrc/base/os_windows.c"]
        subprocess.run(trial, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        raise PlatformError(
            f"{chosen} cannot build ctensor, which needs clang for MinGW: "
            "install a wheel, or unset CC so that the build uses the ziglang package"
            if chosen
            else "ctensor is built with the ziglang package, which is missing or does not run: "
            "install a wheel, or pip install ziglang, or set CC to the clang of llvm-mingw"
        ) from None
    return command


class WindowsBuild(build_ext):
    """Calls the compiler itself. setuptools would call MSVC, which lacks the GNU C of the core.

    To build from another system, as .ci/windows does, set CTENSOR_WINDOWS_PYTHON to the folder of
    a Windows Python that has numpy.
    """

    def get_ext_filename(self, fullname):
        return os.path.join(*fullname.split(".")) + ".pyd"

    def build_extension(self, extension):
        python, numpy_headers = Path(sys.base_prefix), numpy.get_include()
        if foreign := os.environ.get("CTENSOR_WINDOWS_PYTHON"):
            python, numpy_headers = (
                Path(foreign),
                f"{foreign}/Lib/site-packages/numpy/_core/include",
            )
        library = "python3.lib" if ABI3 else f"python3{sys.version_info.minor}t.lib"
        macros = extension.define_macros if ABI3 else [("Py_GIL_DISABLED", "1")]
        # The linker leaves other files beside its output, and they should not reach the wheel.
        linked = Path(self.build_temp, "_ctensor.pyd")
        final = Path(self.get_ext_fullpath(extension.name))
        command = [*windows_compiler(), "-shared", "-s", "-DNDEBUG", *FLAGS, *LAST_FLAGS, "-Icsrc"]
        command += [f"-D{name}={value}" for name, value in macros]
        command += ["-isystem", python / "include", "-isystem", numpy_headers, *extension.sources]
        for path in linked, final:
            path.parent.mkdir(parents=True, exist_ok=True)
        if subprocess.call([*command, python / "libs" / library, "-o", linked]):
            raise CompileError("the compiler failed; its messages are above")
        shutil.copyfile(linked, final)


setup(
    cmdclass={"build_ext": WindowsBuild if PLATFORM.startswith("win") else PosixBuild},
    ext_modules=[
        Extension(
            "ctensor._ctensor",
            sources=files("*.c"),
            depends=files("*.h", "*.inc"),
            include_dirs=["csrc", numpy.get_include()],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
            extra_compile_args=[*FLAGS, "-pthread", *LAST_FLAGS],
            extra_link_args=["-pthread", *LAST_FLAGS],
            libraries=["m"],
            py_limited_api=ABI3,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
