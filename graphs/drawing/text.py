"""Text with italics, hats and subscripts, and its size on the page. No string is ever read as markup."""

from __future__ import annotations

import functools
import re
import threading
import unicodedata
from pathlib import Path
from typing import Any, NamedTuple

SMALL = 7.5  # points: subscripts, and the smallest text of any kind
HAT, PRIME = "\N{COMBINING CIRCUMFLEX ACCENT}", "\N{PRIME}"
SUBSCRIPTS, SUPERSCRIPTS = "₀₁₂₃₄₅₆₇₈₉", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"
LETTER = "[A-Za-z\N{GREEK SMALL LETTER ALPHA}-\N{GREEK SMALL LETTER OMEGA}]"
SYMBOL = re.compile(rf"({LETTER}{HAT}?{PRIME}?)([{SUBSCRIPTS}]*)([{SUPERSCRIPTS}]*)(\([a-z]\))?")
AT_SPACES, AT_CAPITALS = "(?<= )", "(?<= )|(?<=[a-z])(?=[A-Z][a-z])"
# Matplotlib brings these. The first two have the widths of Times, and the last stands in for letters that they lack.
UPRIGHT, ITALIC, FALLBACK = "STIXGeneral.ttf", "STIXGeneralItalic.ttf", "DejaVuSans.ttf"


class Run(NamedTuple):
    """A stretch in one face. Its ``level`` is -1 for a subscript and 1 for a superscript."""

    letters: str
    italic: bool = False
    level: int = 0

    def size(self, size: float) -> float:
        return SMALL if self.level else size

    def width(self, size: float) -> float:
        return self.size(size) * sum(_advance(letter, self.italic) for letter in self.letters if letter != HAT)


Text = tuple[Run, ...]


def plain(letters: str) -> Text:
    return (Run("".join(letter if letter.isprintable() else " " for letter in letters)),) if letters else ()


def typeset(letters: str) -> Text:
    """A symbol, such as Ŝ₁(z) or z⁻¹, as a book sets it. Anything else stays as it is."""
    found = SYMBOL.fullmatch(unicodedata.normalize("NFD", letters))
    if not found:
        return plain(letters)
    stem, below, above, argument = (unicodedata.normalize("NFC", part or "") for part in found.groups())
    if not below and not above:
        return (Run(stem + argument, italic=True),)
    below, above = (unicodedata.normalize("NFKC", part) for part in (below, above))
    runs = Run(stem, True), Run(below, level=-1), Run(above, level=1), Run(argument, True)
    return tuple(run for run in runs if run.letters)


def subscripted(text: Text, index: str) -> Text:
    """The subscript goes before an argument such as (z)."""
    *before, last = text
    stem, argument = re.fullmatch(r"(.*?)(\([a-z]\))?", last.letters).groups("")  # type: ignore[union-attr]
    runs = *before, last._replace(letters=stem), Run(index, level=-1), last._replace(letters=argument)
    return tuple(run for run in runs if run.letters)


def spelled(text: Text) -> str:
    return "".join(run.letters for run in text)


def is_symbol(text: Text) -> bool:
    return bool(text) and text[0].italic


def width_of(text: Text, size: float) -> float:
    return sum(run.width(size) for run in text)


def wrapped(text: Text, size: float, widest: float, breaks: str) -> list[Text]:
    """Broken into lines where the pattern ``breaks`` matches."""
    words: list[list[Run]] = [[]]
    for run in text:
        for place, piece in enumerate(re.split(breaks, run.letters)):
            if place:
                words.append([])
            if piece:
                words[-1].append(run._replace(letters=piece))
    lines: list[Text] = [()]
    for word in words:
        if lines[-1] and width_of(_joined((*lines[-1], *word)), size) > widest and word:
            lines.append(())
        lines[-1] += tuple(word)
    return [_joined(line) for line in lines]


def _joined(runs: Text) -> Text:
    """With neighbours in one face as one run, and no space at the end."""
    joined: list[Run] = []
    for run in runs:
        if joined and joined[-1][1:] == run[1:]:
            run = run._replace(letters=joined.pop().letters + run.letters)
        joined.append(run)
    ending = [last._replace(letters=last.letters.rstrip()) for last in joined[-1:]]
    return tuple(run for run in (*joined[:-1], *ending) if run.letters)


@functools.cache
def _font(file: str, thread: int) -> Any:
    """A font holds the last letter that it loaded, so each thread has its own."""
    import matplotlib
    from matplotlib.ft2font import FT2Font

    font = FT2Font(str(Path(matplotlib.get_data_path(), "fonts", "ttf", file)))
    font.set_size(1, 72)
    return font


@functools.cache
def _advance(letter: str, italic: bool) -> float:
    """In ems. A letter that no font has is given a whole one."""
    for font in (_font(file, threading.get_ident()) for file in (ITALIC if italic else UPRIGHT, FALLBACK)):
        if font.get_char_index(ord(letter)):
            return font.load_char(ord(letter)).linearHoriAdvance / 2**16
    return 1.0
