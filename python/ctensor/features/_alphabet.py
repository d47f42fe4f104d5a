"""The table of characters in csrc/text/features/alphabet.h, made by questioning this Python.

scikit-learn uses `re`, `str.lower` and `unicodedata`, whose answers change with each version of
Unicode. A table that comes from the same three cannot disagree with them.
"""

import re
import unicodedata
from functools import cache

import numpy as np
from numpy.typing import NDArray

_WORD, _SPACE, _CASED, _CASE_IGNORABLE, _REPLACED = 1, 2, 4, 8, 16
_LENGTH_UNIT, _OFFSET_UNIT = 1 << 5, 1 << 11
_CODE_POINTS = 0x110000
_BLOCK = 128

# The other planes are unassigned or for private use, so their characters have no properties.
_PLANES_IN_USE = (0, 1, 2, 3, 14)


def fold(text: str, lowercase: bool, strip_accents: str | None) -> str:
    """Preprocess a document."""
    if lowercase:
        text = text.lower()
    if strip_accents is None or text.isascii():
        return text
    text = unicodedata.normalize("NFKD", text)
    if strip_accents == "ascii":
        return text.encode("ascii", "ignore").decode()
    return "".join([character for character in text if not unicodedata.combining(character)])


def _as_text(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def _codes_in_use() -> NDArray[np.uint32]:
    return np.concatenate([np.arange(1 << 16, dtype="<u4") + (p << 16) for p in _PLANES_IN_USE])


def _makes_sigma_final(codes: NDArray[np.uint32], before: str) -> NDArray[np.bool_]:
    """For each character, whether a capital sigma after `before` and it ends a word."""
    probes = np.empty((len(codes), 3), "<u4")
    probes[:] = ord(before), 0, ord("\N{GREEK CAPITAL LETTER SIGMA}")
    probes[:, 1] = codes
    # Lower-casing may lengthen a character, so the sigmas are found by the line ends after them.
    probes[codes == ord("\n"), 1] = ord(" ")
    lines = np.column_stack([probes, np.full(len(codes), ord("\n"), "<u4")])
    lowered = np.frombuffer(_as_text(lines).lower().encode("utf-32-le", "surrogatepass"), "<u4")
    sigmas = lowered[np.flatnonzero(lowered == ord("\n")) - 1]
    final: NDArray[np.bool_] = sigmas == ord("\N{GREEK SMALL LETTER FINAL SIGMA}")
    return final


@cache
def _flags() -> NDArray[np.uint8]:
    codes = _codes_in_use()
    text, flags = _as_text(codes), np.zeros(len(codes), np.uint8)
    for pattern, flag in ((r"\w+", _WORD), (r"\s+", _SPACE)):
        for run in re.finditer(pattern, text):
            flags[run.start() : run.end()] |= flag
    cased_or_ignorable = np.flatnonzero(_makes_sigma_final(codes, "a"))
    cased = _makes_sigma_final(codes[cased_or_ignorable], " ")
    flags[cased_or_ignorable] |= np.where(cased, _CASED, _CASE_IGNORABLE).astype(np.uint8)
    return flags


@cache
def alphabet(lowercase: bool, strip_accents: str | None) -> tuple[NDArray[np.uint32], bytes]:
    """Return each code point's traits, and the UTF-8 that folding puts in place of some."""
    codes = _codes_in_use()
    traits = np.zeros(_CODE_POINTS, np.uint32)
    traits[codes] = _flags()
    if strip_accents == "ascii":
        traits[128:] |= _REPLACED  # by nothing, unless found otherwise below
    text, replacements = _as_text(codes), bytearray()
    replaced, places = [], []
    for start in range(_BLOCK, len(text), _BLOCK):
        block = text[start : start + _BLOCK]
        if fold(block, lowercase, strip_accents) == ("" if strip_accents == "ascii" else block):
            continue
        for character in block:
            if (folded := fold(character, lowercase, strip_accents)) != character:
                spelled = folded.encode()
                replaced.append(ord(character))
                places.append(len(spelled) * _LENGTH_UNIT + len(replacements) * _OFFSET_UNIT)
                replacements += spelled
    traits[replaced] |= np.array(places, np.uint32) | _REPLACED
    traits.flags.writeable = False
    return traits, bytes(replacements)
