"""How tensors show themselves: as text, as HTML in notebooks, and on matplotlib axes."""

from ctensor._display.html import to_html
from ctensor._display.plot import spy
from ctensor._display.text import to_text

__all__ = ["spy", "to_html", "to_text"]
