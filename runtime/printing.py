"""A plot as a journal prints it: as wide as a column, in black and white, with text of 8 pt."""

from __future__ import annotations

from typing import Any

from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.text import Text

DASHES: tuple[Any, ...] = ("-", (0, (4, 1.5)), (0, (1, 1)), (0, (4, 1.2, 1, 1.2)))
GREYS = ("#000000", "#808080", "#b8b8b8")
MARKERS = "os^Dv"
KEPT = "kept"  # the gid of a line whose look has a meaning of its own
TEXT_POINTS, LEGEND_POINTS, LINE_POINTS = 8.0, 7.0, 0.9
ROW_INCHES, LETTER_INCHES, HANDLE_INCHES = 0.15, 0.05, 0.5


def for_print(figure: Figure, inches: float) -> Figure:
    """Lines that differed in colour differ in their dashes, their grey and their markers. The legend goes beneath."""
    looks: dict[str, int] = {}
    for axes in figure.axes:
        for line in (line for line in axes.lines if line.get_gid() != KEPT and to_hex(line.get_color()) != GREYS[0]):
            number = looks.setdefault(to_hex(line.get_color()), len(looks))
            line.set(color=GREYS[(number + number // len(DASHES)) % 2 + number // (2 * len(DASHES)) % 2])
            line.set_linewidth(min(line.get_linewidth(), LINE_POINTS))
            if line.get_linestyle() != "None":
                line.set_linestyle(DASHES[number % len(DASHES)])
            if line.get_marker() == "o":
                line.set(marker=MARKERS[number % len(MARKERS)], markersize=3)
        for filled in (*axes.collections, *axes.images):
            if filled.get_array() is not None and hasattr(filled, "set_cmap") and not hasattr(filled, "levels"):
                filled.set_cmap("gray")
            elif filled.get_alpha():
                filled.set_facecolor(GREYS[1])  # type: ignore[attr-defined]
        axes.tick_params(labelsize=TEXT_POINTS)
    old = [(legend.legend_handles, [text.get_text() for text in legend.texts]) for legend in figure.legends]
    figure.legends.clear()
    for text in figure.findobj(Text):
        text.set(fontsize=min(text.get_fontsize(), TEXT_POINTS), fontfamily="STIXGeneral", math_fontfamily="stix")
    height = figure.get_figheight() * min(inches / figure.get_figwidth(), 1.0) ** 0.5 * 0.9
    drawn = {str(artist.get_label()): artist for axes in figure.axes for artist in axes.lines}
    for handles, labels in old:
        lines = [label.replace("\n", " ") for label in labels]
        columns = max(int(inches / (HANDLE_INCHES + LETTER_INCHES * max(map(len, lines)))), 1)
        now: Any = [drawn.get(label, handle) for label, handle in zip(labels, handles, strict=True)]
        font: Any = {"family": "STIXGeneral", "size": LEGEND_POINTS, "math_fontfamily": "stix"}
        figure.legend(now, lines, loc="outside lower center", ncols=columns, frameon=False, prop=font, handlelength=3)
        height += ROW_INCHES * -(-len(labels) // columns)
    figure.set_size_inches(inches, height)
    return figure
