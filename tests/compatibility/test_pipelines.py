"""Pipeline files from earlier releases. Never rewrite one: add another."""

from pathlib import Path

import numpy as np

import ctensor as ct


def test_version_1():
    """It holds features of version 2. The expected values are LightGBM's."""
    p = ct.pipeline.load(Path(__file__).parent / "v2" / "prices.pipeline")
    rows = [{"city": "Oslo", "price": 15}, {"city": "Lima", "price": None}]
    assert p.predict(rows).tolist() == ["yes", "no"]
    np.testing.assert_allclose(p.predict_proba(rows)[:, 1], [0.900688, 0.052228], atol=1e-5)
    np.testing.assert_allclose(p.decision_function(rows), [2.204897, -2.898493], atol=1e-5)
