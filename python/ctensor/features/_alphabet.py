"""The table of characters in csrc/features/alphabet.h, made by questioning this Python.

scikit-learn uses `re`, `str.lower` and `unicodedata`, whose answers change with each version of
Unicode. A table that comes from the same three cannot disagree with them.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

_SPACE, _CASED, _CASE_IGNORABLE, _REPLACED = 1, 2, 4, 8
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


def _matching(pattern: str, codes: NDArray[np.uint32]) -> NDArray[np.bool_]:
    matches = np.zeros(len(codes), bool)
    for run in re.finditer(pattern + "+", _as_text(codes)):
        matches[run.start() : run.end()] = True
    return matches


@cache
def _flags() -> NDArray[np.uint8]:
    codes = _codes_in_use()
    flags = _matching(r"\s", codes) * np.uint8(_SPACE)
    cased_or_ignorable = np.flatnonzero(_makes_sigma_final(codes, "a"))
    cased = _makes_sigma_final(codes[cased_or_ignorable], " ")
    flags[cased_or_ignorable] |= np.where(cased, _CASED, _CASE_IGNORABLE).astype(np.uint8)
    return flags


def _changes(lowercase: bool, strip_accents: str | None) -> Iterator[tuple[int, str]]:
    """Yield the code points that folding changes, and to what. It may skip those that vanish."""
    text = _as_text(_codes_in_use())
    for start in range(_BLOCK, len(text), _BLOCK):
        block = text[start : start + _BLOCK]
        if fold(block, lowercase, strip_accents) != ("" if strip_accents == "ascii" else block):
            for character in block:
                if (folded := fold(character, lowercase, strip_accents)) != character:
                    yield ord(character), folded


@cache
def alphabet(
    lowercase: bool, strip_accents: str | None, words_only: bool
) -> tuple[NDArray[np.uint32], bytes]:
    """Return each code point's traits, and the UTF-8 that takes the place of some.

    With `words_only`, a space takes the place of whatever is neither ASCII nor a word character.
    """
    codes = _codes_in_use()
    traits, replacements = np.zeros(_CODE_POINTS, np.uint32), bytearray(b" ")
    if strip_accents == "ascii":
        traits[:] = _REPLACED  # by nothing
    elif words_only:
        traits[:] = _REPLACED + _LENGTH_UNIT  # by the space
        traits[codes[_matching(r"\w", codes)]] = 0
    for code, folded in _changes(lowercase, strip_accents):
        spelled = (re.sub(r"\W", " ", folded) if words_only else folded).encode()
        traits[code] = _REPLACED + len(spelled) * _LENGTH_UNIT + len(replacements) * _OFFSET_UNIT
        replacements += spelled
    traits[codes] |= _flags()
    traits.flags.writeable = False
    return traits, bytes(replacements) + bytes(4)
