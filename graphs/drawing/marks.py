"""The things on the page. Lengths are in points, and y runs downwards."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

from .scheme import Node
from .text import Text, width_of

GRID = 4.0  # boxes and wires lie on a grid of this pitch
ABOVE, BELOW = 0.58, 0.55  # how far a line of text reaches from its middle, in ems
Point = tuple[float, float]
Cell = tuple[int, int]


class Rect(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def moved(self, x: float, y: float) -> Rect:
        return Rect(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def grown(self, margin: float) -> Rect:
        return Rect(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)


def around(rects: list[Rect]) -> Rect:
    lefts, tops, rights, bottoms = zip(*rects or [Rect(0, 0, 0, 0)], strict=True)
    return Rect(min(lefts), min(tops), max(rights), max(bottoms))


class Ink(Enum):
    """What a mark stands for. A style gives each its colours."""

    PLAIN = auto()
    ACOUSTIC = auto()
    CONTROLLER = auto()
    SUPPORT = auto()
    TAG = auto()
    FRAME = auto()
    SOLID = auto()


class Label(NamedTuple):
    """One line of text. ``y`` is its middle."""

    text: Text
    left: float
    y: float
    size: float

    @property
    def rect(self) -> Rect:
        right = self.left + width_of(self.text, self.size)
        return Rect(self.left, self.y - ABOVE * self.size, right, self.y + BELOW * self.size)

    def moved(self, x: float, y: float) -> Label:
        return self._replace(left=self.left + x, y=self.y + y)


class Outline(NamedTuple):
    """A box. With a ``radius`` of half its size it is a circle."""

    rect: Rect
    ink: Ink
    radius: float = 0.0

    def moved(self, x: float, y: float) -> Outline:
        return self._replace(rect=self.rect.moved(x, y))


class Head(Enum):
    NONE = auto()
    FILLED = auto()
    HOLLOW = auto()


class Stroke(NamedTuple):
    """A stretch of the wire that ``net`` numbers, or with None the arrow through an adaptive filter."""

    points: tuple[Point, ...]
    net: int | None
    head: Head = Head.NONE
    is_thick: bool = False
    is_dashed: bool = False

    @property
    def rect(self) -> Rect:
        return around([Rect(x, y, x, y) for x, y in self.points])

    def moved(self, x: float, y: float) -> Stroke:
        return self._replace(points=tuple((px + x, py + y) for px, py in self.points))


Mark = Label | Outline | Stroke


class Region(NamedTuple):
    """Where a block is drawn."""

    name: str
    rect: Rect


class Picture(NamedTuple):
    """``marks`` are in the order of painting."""

    width: float
    height: float
    marks: list[Mark]
    regions: list[Region]
    bodies: dict[Node, Rect]
