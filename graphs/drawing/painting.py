"""A picture as SVG, PDF or PNG, through matplotlib's renderers. Text stays text."""

from __future__ import annotations

import io
import math
import re
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.patches import BoxStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D

from ...runtime.display import DRAWING
from .marks import Head, Ink, Label, Outline, Picture, Stroke
from .styles import BLACK, WHITE, Style
from .text import HAT, Run

SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "antiphase",
    "pdf.fonttype": 42,
    "path.snap": False,
    "text.hinting": "no_hinting",
    "font.serif": ["STIXGeneral", "Times New Roman", "Times", "Liberation Serif"],  # all of much the same widths
}
UNDATED = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
PNG_DPI, MOST_PIXELS = 200, 16_000
THIN, THICK, FINE = 0.7, 1.6, 0.45
OUTLINES = {Ink.ACOUSTIC: 1.0, Ink.CONTROLLER: 1.0, Ink.SUPPORT: 0.6, Ink.TAG: FINE}
WIRE_DASHES, FRAME_DASHES = (3.5, 1.8), (1.0, 1.8)
HEAD_LENGTH, HEAD_WIDTH = 5.0, 1.8
# In ems:
BASELINE, LEVELS = 0.3, {-1: -0.2, 0: 0.0, 1: 0.38}
HAT_RISE, HAT_SLANT = 0.25, 0.06
TALL_LETTERS = "bdfhklt"


def painted(picture: Picture, style: Style, format: str) -> bytes:
    width, height = style.page_width(picture), picture.height * style.scale(picture)
    with DRAWING, matplotlib.style.context(["default", SETTINGS]):
        figure, file = Figure(figsize=(width / 72, height / 72)), io.BytesIO()
        painter = _Painter(picture, style)
        figure.add_artist(painter)
        dpi = min(PNG_DPI, 72 * MOST_PIXELS / max(width, height))
        figure.savefig(file, format=format, dpi=dpi, metadata=UNDATED[format])
    return _with_widths(file.getvalue(), painter.widths) if format == "svg" else file.getvalue()


def _with_widths(svg: bytes, widths: list[float]) -> bytes:
    """Each text is held to the width that it was laid out with, whatever font the viewer has."""
    each = iter(widths)
    return re.sub(b"<text ", lambda _: b'<text textLength="%.2f" lengthAdjust="spacingAndGlyphs" ' % next(each), svg)


class _Painter(Artist):
    """One artist for all marks, because an artist for each takes ten times as long."""

    def __init__(self, picture: Picture, style: Style) -> None:
        super().__init__()
        self.picture, self.style, self.scale = picture, style, style.scale(picture)

    def draw(self, renderer: Any) -> None:
        self.renderer, self.widths = renderer, list[float]()
        margin = (self.style.page_width(self.picture) - self.picture.width * self.scale) / 2
        to_points = Affine2D().translate(0, -self.picture.height).scale(self.scale, -self.scale).translate(margin, 0)
        self.to_page = to_points.scale(renderer.points_to_pixels(1.0))
        for mark in self.picture.marks:
            if isinstance(mark, Label):
                self.label(mark)
            elif isinstance(mark, Outline):
                self.outline(mark)
            else:
                self.stroke(mark)

    def path(self, path: Path, width: float, line: str, fill: str | None, dashes: tuple[float, ...] = ()) -> None:
        context = self.renderer.new_gc()
        context.set_foreground(line)
        context.set_linewidth(width * self.scale)
        context.set_joinstyle("miter")
        context.set_snap(False)
        context.set_dashes(0, [dash * self.scale for dash in dashes] or None)
        self.renderer.draw_path(context, path, self.to_page, fill and to_rgba(fill))
        context.restore()

    def outline(self, mark: Outline) -> None:
        rect, radius = mark.rect, mark.radius
        if math.isclose(2 * radius, rect.width) and math.isclose(2 * radius, rect.height):
            path = Path.circle((rect.left + radius, rect.top + radius), radius)
        else:
            corners = BoxStyle.Round(0, radius) if radius else BoxStyle.Square(0)
            path = corners(rect.left, rect.top, rect.width, rect.height, 1)
        width = OUTLINES.get(mark.ink, THIN)
        self.path(path, width, *self.style.colours[mark.ink], FRAME_DASHES * (mark.ink is Ink.FRAME))

    def stroke(self, mark: Stroke) -> None:
        points = np.array(mark.points)
        tip, along = points[-1].copy(), points[-1] - points[-2]
        along /= np.hypot(*along)
        if mark.head is not Head.NONE:
            points[-1] -= HEAD_LENGTH * along
        self.path(Path(points), THICK if mark.is_thick else THIN, BLACK, None, WIRE_DASHES * mark.is_dashed)
        if mark.head is not Head.NONE:
            aside = (HEAD_WIDTH + THICK / 3 * mark.is_thick) * along[::-1] * [1, -1]
            tip -= THIN * along
            head = Path([tip, points[-1] + aside, points[-1] - aside, tip], closed=True)
            self.path(head, FINE, BLACK, WHITE if mark.head is Head.HOLLOW else BLACK)

    def label(self, mark: Label) -> None:
        x = mark.left
        self.renderer.open_group("label")
        for run in mark.text:
            baseline, size = mark.y + (BASELINE - LEVELS[run.level]) * mark.size, run.size(mark.size)
            # Few fonts can put a combining hat on an italic letter, so it is set apart.
            letter, hat, _ = run.letters.partition(HAT) if run.italic else ("", "", "")
            self.letters(run._replace(letters=run.letters.replace(hat, "")), x, baseline, size)
            if hat:
                accent, is_tall = (
                    Run("\N{MODIFIER LETTER CIRCUMFLEX ACCENT}", True),
                    letter.isupper() or letter in TALL_LETTERS,
                )
                centred = x + (Run(letter, True).width(size) - accent.width(size)) / 2
                self.letters(
                    accent, centred + 2 * HAT_SLANT * size * is_tall, baseline - HAT_RISE * size * is_tall, size
                )
            x += run.width(mark.size)
        self.renderer.close_group("label")

    def letters(self, run: Run, x: float, baseline: float, size: float) -> None:
        slant: Any = "italic" if run.italic else "normal"
        font = FontProperties(family=["serif", "DejaVu Sans"], style=slant, size=size * self.scale)
        letters = run.letters.lstrip()  # browsers drop a space at the start
        x += run._replace(letters=run.letters.removesuffix(letters), level=0).width(size)
        x, y = self.to_page.transform_point((x, baseline))
        if self.renderer.flipy():
            y = self.renderer.get_canvas_width_height()[1] - y
        self.widths.append(Run(letters.rstrip(), run.italic).width(size) * self.scale)
        context = self.renderer.new_gc()
        context.set_foreground(BLACK)
        self.renderer.draw_text(context, x, y, letters, font, 0.0)
        context.restore()
