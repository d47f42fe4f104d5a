import warnings

import pytest


@pytest.fixture(autouse=True)
def _fail_where_a_rule_fails():
    """A session survives any exception in a rule, which would hide it from the tests."""
    warnings.filterwarnings("error", "ctensor feeds .* dense")
