"""How ctensor runs in this process, and its place in threadpoolctl."""

import platform
import sys
from typing import Any, Literal, overload

from ctensor import _ctensor
from ctensor._extras import is_installed
from ctensor._version import __version__


@overload
def show_config(mode: Literal["stdout"] = ...) -> None: ...
@overload
def show_config(mode: Literal["dicts"]) -> dict[str, Any]: ...
def show_config(mode: str = "stdout") -> dict[str, Any] | None:
    """Print the version, instruction set and threads in use; with mode="dicts", return them."""
    config = {
        "version": __version__,
        "python": sys.version.split()[0],
        "numpy": sys.modules["numpy"].__version__,
        "machine": platform.machine(),
        "isa": _ctensor._get_isa(),
        "available_isas": _ctensor._available_isas(),
        "cpus": _ctensor._usable_cpus(),
        "threads": _ctensor.get_num_threads(),
    }
    if mode == "dicts":
        return config
    if mode != "stdout":
        raise ValueError(f"mode must be 'stdout' or 'dicts', not {mode!r}")
    for key, value in config.items():
        print(f"{key + ':':16}{', '.join(value) if isinstance(value, list) else value}")
    return None


def register_with_threadpoolctl() -> None:
    """Let threadpoolctl list and limit the pool, if it is installed."""
    if not is_installed("threadpoolctl"):
        return
    import threadpoolctl

    if not hasattr(threadpoolctl, "register"):  # before 3.2
        return

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "ctensor"
        filename_prefixes = ("_ctensor",)
        check_symbols = ("ctensor_get_num_threads",)

        def get_num_threads(self) -> int:
            return _ctensor.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            _ctensor.set_num_threads(max(num_threads, 1))

        def get_version(self) -> str:
            return __version__

    threadpoolctl.register(Controller)
