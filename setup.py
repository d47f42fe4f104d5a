"""Builds the one extension. Everything else about the package is in pyproject.toml."""

import os
import shlex
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Free-threaded interpreters cannot load abi3 modules.
ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")

# Vector instructions are enabled per file by pragmas, so there is no -march here. Contraction is
# off because compilers differ on when they fuse a * b + c; kernels spell out their FMAs.
FLAGS = ["-std=c11", "-O3", "-g0", "-fvisibility=hidden", "-ffp-contract=off", "-fno-math-errno"]
FLAGS.append("-falign-loops=32")  # or short loops gain and lose a tenth by where they happen to lie

# Unlike CFLAGS, these come last and so override the above: for debuggers, sanitizers and coverage.
LAST_FLAGS = ["-pthread", *shlex.split(os.environ.get("CTENSOR_CFLAGS", ""))]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path("csrc").rglob(pattern))


class ParallelBuild(build_ext):
    """Compiles the sources side by side, which setuptools does only for whole extensions."""

    def build_extensions(self):
        compile_serially = self.compiler.compile

        def compile_in_parallel(sources, **options):
            with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
                jobs = [pool.submit(compile_serially, [source], **options) for source in sources]
            return [path for job in jobs for path in job.result()]

        self.compiler.compile = compile_in_parallel
        super().build_extensions()


setup(
    cmdclass={"build_ext": ParallelBuild},
    ext_modules=[
        Extension(
            "ctensor._ctensor",
            sources=files("*.c"),
            depends=files("*.h", "*.inc"),
            include_dirs=["csrc", numpy.get_include()],
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if ABI3 else [],
            extra_compile_args=FLAGS + LAST_FLAGS,
            extra_link_args=LAST_FLAGS,
            libraries=["m"],
            py_limited_api=ABI3,
        )
    ],
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
