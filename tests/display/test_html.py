import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

import ctensor as ct
from ctensor.testing.strategies import sparse_tensors, tensors


class Page(HTMLParser):
    """What a browser would make of a tensor's repr."""

    def __init__(self, tensor):
        super().__init__()
        self.tags, self.texts, self.open, self.image = set(), [], [], None
        self.source = tensor._repr_html_()
        self.feed(self.source)
        assert not self.open
        self.facts = dict(zip(self.texts, self.texts[1:], strict=False))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            self.image = dict(attrs)
        else:
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.texts.append(data)

    def pixels(self):
        png = base64.b64decode(self.image["src"].removeprefix("data:image/png;base64,"))
        return np.asarray(Image.open(io.BytesIO(png)).convert("RGBA"))

    def opacity(self):
        return self.pixels()[..., 3]


def test_the_facts():
    page = Page(ct.random((1000, 2000), 0.01, format="csc", seed=0))
    expected = {
        "shape": "(1000, 2000)",
        "dtype": "float32",
        "format": "csc",
        "stored": "20,000",
        "density": "1%",
        "memory": "168 kB",
        "if dense": "8 MB",
    }
    assert page.facts.items() >= expected.items()
    assert "and 19,992 more" in page.texts


@given(sparse_tensors())
def test_a_small_picture_has_ink_on_exactly_the_non_zeros(A):
    page = Page(A)
    if 0 in A.shape:
        assert page.image is None
    else:
        present = np.atleast_2d(A.toarray() != 0)
        expected = present.any(axis=tuple(range(present.ndim - 2)))
        np.testing.assert_array_equal(page.opacity() > 0, expected)


@pytest.mark.parametrize(
    "shape", [(32, 2**18), (2**18, 32), (3000, 3000), (500, 1000), (2**40, 2**20), (241, 481)]
)
def test_any_aspect_ratio_gives_a_readable_picture_of_bounded_size(shape):
    page = Page(ct.random(shape, 60_000 / np.prod(shape, dtype=float), format="coo", seed=0))
    assert 80 <= int(page.image["height"]) <= 240
    assert 80 <= int(page.image["width"]) <= 480
    assert len(np.unique(page.opacity())) > 3
    assert len(page.source) < 30_000


def test_a_lone_entry_shows_beside_a_crowd():
    crowd = np.argwhere(np.ones((300, 300)))
    at = np.vstack([crowd, [[10**6 - 1, 10**6 - 1]]])
    opacity = Page(ct.SparseTensor.coo(np.ones(len(at)), at, (10**6, 10**6))).opacity()
    assert np.count_nonzero(opacity) == 2
    assert opacity[0, 0] == 255
    assert 80 < opacity[-1, -1] < 100


def test_an_even_spread_looks_even_up_to_its_edges():
    opacity = Page(ct.random((5000, 5000), 0.02, seed=0)).opacity()
    for edge in (opacity[-1], opacity[:, -1]):
        assert edge.min() > 0
        assert abs(edge.mean() - opacity.mean()) < 8
    assert opacity.mean() < 220


def test_the_ink_stands_out_from_light_and_dark_pages():
    def luminance(colour):
        return np.dot([0.2126, 0.7152, 0.0722], ((np.divide(colour, 255) + 0.055) / 1.055) ** 2.4)

    page = Page(ct.sparse(np.ones((1, 1))))
    *ink, opacity = page.pixels()[0, 0]
    assert opacity == 255
    assert (luminance([255] * 3) + 0.05) / (luminance(ink) + 0.05) > 3
    assert (luminance(ink) + 0.05) / (luminance([17] * 3) + 0.05) > 3


def test_a_shape_whose_size_overflows():
    page = Page(ct.SparseTensor.coo([1.0], [[2**62 - 1] * 20], (2**62,) * 20))
    assert page.facts["if dense"] == "over 10^373 B"
    assert page.opacity()[-1, -1] > 0


def test_indices_that_went_bad_are_reported_in_place_of_the_picture():
    columns = np.array([0, 1], np.int32)
    A = ct.SparseTensor.csr([1.0, 2.0], columns, [0, 1, 2], (2, 2))
    columns[1] = 99
    page = Page(A)
    assert page.image is None
    assert any("99" in text and "overwritten" in text for text in page.texts)


def test_names_and_strings_stay_text():
    nasty = '<script>alert("&")</script><img src=x>'
    sparse = Page(ct.SparseTensor.coo([1], [0], (1,), name=nasty))
    dense = Page(ct.Tensor([nasty], name=nasty))
    assert nasty in sparse.texts
    assert {nasty, repr(nasty)} <= set(dense.texts)
    assert sparse.tags | dense.tags == {"div", "b", "bdi", "table", "tr", "td", "img"}
    assert dense.image is None


def test_dense_values_and_layout():
    page = Page(ct.Tensor(np.arange(6000, dtype=">i4").reshape(2, 100, 30).transpose(0, 2, 1)))
    expected = {"layout": "strided, big-endian", "strides": "(12000, 4, 120)", "memory": "24 kB"}
    assert page.facts.items() >= expected.items()
    assert " ".join(page.texts).endswith("29 29 59 89 119 … 2909 2939 2969 2999 showing [0, :, :]")


@given(tensors() | tensors(dtype="string"))
def test_every_dense_tensor_has_a_card(t):
    assert Page(t).facts["shape"] == str(t.shape)
