"""Feature files from earlier releases. Never rewrite one: add another."""

import math
from pathlib import Path

import numpy as np

import ctensor as ct


def test_version_1():
    """The file has a stage of every kind. The expected rows are scikit-learn's, block by block."""
    featurizer = ct.features.load(Path(__file__).parent / "v1" / "table.features")
    matrix = featurizer.transform(
        {
            "text": ["Open, open, the CAFÉ open!", ""],
            "city": ["Oslo", math.nan],
            "price": [9.0, -1.0],
            "tags": [{"k": "v", b"n": 3}, {"other": 2}],
        }
    )
    text = [[0.395156, 0.395156, 0, 0.829279, 0.272727, 0.181818, 0.545455, 0], [0] * 8]
    city = [[2, 0], [0, 2]]
    price = [[1, 1], [0, -0.25]]
    tags = [[1, 3, -1, -0.333333], [0, 0, -1, 0]]
    np.testing.assert_allclose(matrix.toarray(), np.hstack([text, city, price, tags]), atol=1e-6)


def test_version_2():
    """The file has each stage that version 2 added. The expected rows are scikit-learn's."""
    featurizer = ct.features.load(Path(__file__).parent / "v2" / "table.features")
    matrix = featurizer.transform(
        [
            {"text": "red hen", "city": "Lima", "price": None, "floor": 9},
            {"text": None, "city": None, "price": 2.0, "floor": 3},
        ]
    )
    expected = [
        [0.957092, 0, 0, 0, -0.174078, 1.732051, 1, 0, 1],
        [0, -1, 0, 1, -0.870388, -0.57735, 0.5, 1, 0],
    ]
    np.testing.assert_allclose(matrix.toarray(), expected, atol=1e-6)
    assert featurizer.get_feature_names_out()[1] == "ordinalencoder__city"
