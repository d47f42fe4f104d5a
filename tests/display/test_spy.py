import sys

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib.figure import Figure

import ctensor as ct


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_small_matrix_is_drawn_element_by_element(ax):
    dense = np.array([[0, 2, 0], [3, 0, -1]])
    image = ct.sparse(dense).spy(ax)
    np.testing.assert_array_equal(image.get_array().filled(0), dense != 0)
    assert (ax.get_xlim(), ax.get_ylim(), ax.get_aspect()) == ((-0.5, 2.5), (1.5, -0.5), 1)


def test_a_wide_batch_fills_the_axes_with_its_density(ax):
    image = ct.random((32, 2**18), 0.001, seed=0).spy(ax=ax)
    density = image.get_array().filled(0)
    assert density.shape[0] == 32
    assert 100 < density.shape[1] <= ax.bbox.width / 2
    assert density.mean() == pytest.approx(0.001, rel=0.01)
    assert (ax.get_xlim(), ax.get_aspect()) == ((-0.5, 2**18 - 0.5), "auto")


def test_an_entry_is_rendered_at_its_own_coordinates(ax):
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    ct.SparseTensor.coo([1.0], [[700_000, 200_000]], (10**6, 10**6)).spy(ax)
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1].astype(int)
    blue = np.argwhere(pixels[..., 2] - pixels[..., 0] > 30)
    assert 0 < len(blue) < 20
    assert blue.mean(axis=0)[::-1] == pytest.approx(ax.transData.transform((2e5, 7e5)), abs=3)


@pytest.mark.parametrize("shape", [(0, 3), (4, 4), (7,), (2, 3, 4)])
def test_nothing_stored(ax, shape):
    assert ct.random(shape, 0, format="coo").spy(ax).get_array().mask.all()


def test_the_current_axes_are_the_default():
    mpl.use("agg")
    import matplotlib.pyplot as plt

    assert ct.random((5, 5), 0.5).spy().axes is plt.gca()
    plt.close()


def test_bad_axes():
    with pytest.raises(TypeError, match="ax must be matplotlib Axes or None, not Figure"):
        ct.random((5, 5), 0.5).spy(Figure())


def test_only_spy_needs_matplotlib(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("matplotlib")]:
        monkeypatch.setitem(sys.modules, name, None)
    A = ct.random((5, 5), 0.5)
    assert "<img" in A._repr_html_()
    with pytest.raises(ImportError, match="'plot' extra"):
        A.spy()
