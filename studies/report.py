"""One self-contained HTML page."""

from __future__ import annotations

import base64
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
from matplotlib.figure import Figure

from ..graphs import Diagram
from ..runtime import Array
from ..runtime.display import players
from .plots import rendered
from .tables import Rows, cell


class Spot(NamedTuple):
    """A box in a diagram, in percent of the image. ``opens`` numbers the view of its inside."""

    left: float
    width: float
    top: float
    height: float
    hint: str
    opens: int | None


class DiagramView(NamedTuple):
    """``trail`` has the number and the name of each view on the way to this one."""

    image: str
    trail: list[tuple[int, str]]
    spots: list[Spot]


class Report:
    """Parts are added in order. All text is escaped, and pictures are images, so nothing in them can run."""

    def __init__(self, title: str) -> None:
        self.title = title
        self.items: list[tuple[str, Any]] = []
        self.figures: dict[str, Figure] = {}

    def heading(self, text: str) -> None:
        self.items.append(("heading", text))

    def text(self, *paragraphs: str) -> None:
        self.items += [("text", paragraph) for paragraph in paragraphs]

    def warning(self, text: str) -> None:
        self.items.append(("warning", text))

    def table(self, rows: Rows) -> None:
        self.items.append(("table", rows))

    def plot(self, name: str, figure: Figure) -> None:
        """``name`` is the figure's file name, when figures are saved too."""
        self.figures[name] = figure
        self.items.append(("plot", (name, _embedded("image/svg+xml", rendered(figure, "svg")))))

    def diagram(self, diagram: Diagram) -> None:
        """A click on a wiring shows its inside in the diagram's place, and resting on a box describes it."""
        diagrams = diagram.with_insides()
        numbers = {name: number for number, name in enumerate(diagrams)}
        views, trails = [], {"": [(0, "The whole graph")]}
        for name, shown in diagrams.items():
            svg, boxes = shown.sheet()
            trails |= {box: [*trails[name], (numbers[box], box)] for box in boxes if numbers.get(box)}
            spots = [Spot._make([*about, numbers.get(box)]) for box, about in boxes.items()]
            views.append(DiagramView(_embedded("image/svg+xml", svg.encode()), trails[name], spots))
        self.items.append(("diagram", views))

    def players(self, sounds: Mapping[str, Array], fs: float) -> None:
        made = players(sounds, fs).items()
        self.items.append(("players", [(name, _embedded("audio/wav", player.wav)) for name, player in made]))

    def html(self) -> str:
        template = jinja2.Template(
            Path(__file__).with_suffix(".html").read_text("utf-8"), autoescape=True, trim_blocks=True
        )
        return template.render(title=self.title, items=self.items, cell=cell)

    def write(self, folder: Path, figure_format: str | None = None) -> None:
        (folder / "report.html").write_text(self.html(), "utf-8", "replace")
        for name, figure in self.figures.items() if figure_format else ():
            (folder / f"{name}.{figure_format}").write_bytes(rendered(figure, str(figure_format)))


def _embedded(kind: str, content: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"
