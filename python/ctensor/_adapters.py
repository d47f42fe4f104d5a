"""The Python functions behind methods of the C types.

The extension imports nothing from the package. It is handed `find` instead, and asks for an
adapter by name when one is first needed.
"""

from collections.abc import Callable
from functools import cache
from importlib import import_module

_MODULES = {
    "sparse": "ctensor._interop",
    "is_sparse": "ctensor._interop",
    "to_array": "ctensor._interop.tables",
    "to_scipy": "ctensor._interop.scipy",
    "to_torch": "ctensor._interop.torch",
    "matmul_torch": "ctensor._interop.autograd",
    "to_ort_value": "ctensor._interop.ort",
    "to_text": "ctensor._display",
    "to_html": "ctensor._display",
    "spy": "ctensor._display",
    "array_function": "ctensor._numpy_functions",
}


@cache
def find(name: str) -> Callable[..., object]:
    """Return the adapter called `name`."""
    adapter: Callable[..., object] = getattr(import_module(_MODULES[name]), name)
    return adapter
