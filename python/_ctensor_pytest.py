"""The pytest plugin, which explains a failed `assert A == B` on sparse tensors.

pytest loads it in every project of the environment, so it lives outside the package and imports
nothing until a test has failed on a SparseTensor. PYTEST_DONT_REWRITE
"""

import sys


def pytest_assertrepr_compare(op: str, left: object, right: object) -> list[str] | None:
    """Return the lines that say where the two sides differ, or None if neither is sparse."""
    sparse_type = getattr(sys.modules.get("ctensor"), "SparseTensor", None)
    if op != "==" or sparse_type not in (type(left), type(right)):
        return None
    from ctensor.testing._compare import explain_inequality

    return explain_inequality(left, right)
