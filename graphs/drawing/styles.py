"""How a figure is coloured, and how wide its page is."""

from __future__ import annotations

import math
from typing import NamedTuple

from ...runtime.display import COLUMNS_MM
from .marks import Ink, Picture
from .text import SMALL

POINTS_A_MM = 72 / 25.4
BLACK, WHITE = "#000000", "#ffffff"
SCREEN_SCALE = 1.25
COLUMN_MM, PAGE_MM = COLUMNS_MM.values()
NODES_A_PAGE = 32
LEGIBLE, FOR_JOURNALS = 5.0, 7.0  # points
Colours = dict[Ink, tuple[str, str | None]]  # of the line, and of what it encloses

PRINT: Colours = {**dict.fromkeys(Ink, (BLACK, WHITE)), Ink.FRAME: (BLACK, None), Ink.SOLID: (BLACK, BLACK)}
COLOUR: Colours = {
    **PRINT,
    Ink.ACOUSTIC: (BLACK, "#fdf0d8"),
    Ink.CONTROLLER: (BLACK, "#d5e6f9"),
    Ink.SUPPORT: (BLACK, "#f3f7fc"),
    Ink.TAG: ("#2563a8", WHITE),
    Ink.FRAME: ("#66717d", None),
}


class Style(NamedTuple):
    """A figure that is narrower than its page keeps its own size, and stands in the middle."""

    colours: Colours
    width_mm: float | None = None
    smallest_text: float = LEGIBLE

    def widest(self, nodes: int) -> float:
        """The widest picture whose smallest text is legible in print. On screen, a large one may outgrow a page."""
        width_mm = self.width_mm or PAGE_MM * math.sqrt(max(1, nodes / NODES_A_PAGE))
        return width_mm * POINTS_A_MM * SMALL / self.smallest_text

    def scale(self, picture: Picture) -> float:
        return min(self.page_width(picture) / picture.width, 1.0) if self.width_mm else SCREEN_SCALE

    def page_width(self, picture: Picture) -> float:
        return self.width_mm * POINTS_A_MM if self.width_mm else picture.width * SCREEN_SCALE


STYLES = {
    "screen": Style(COLOUR),
    "one-column": Style(PRINT, COLUMN_MM),
    "two-column": Style(PRINT, PAGE_MM, FOR_JOURNALS),
}
