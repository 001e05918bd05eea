"""One node as it is drawn, with its pins, the names at them, and its tags. Its body's top left corner is at 0, 0."""

from __future__ import annotations

import math
from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from .marks import GRID, Cell, Head, Ink, Label, Mark, Outline, Point, Rect, Stroke, around
from .notation import symbol
from .scheme import Kind, Link, Net, Node, Scheme
from .text import AT_CAPITALS, AT_SPACES, SMALL, Text, is_symbol, plain, spelled, width_of, wrapped

SYMBOL_SIZE, WORD_SIZE, WIRE_SIZE, TAG_SIZE, PORT_SIZE = 10.0, 8.0, 9.0, 7.5, 7.5
WIDEST_TITLE, LINE_HEIGHT, PADDING = 52.0, 1.2, 4.0
TAG_HEIGHT, TAG_PADDING, PORT_RADIUS = 10.5, 2.5, 1.8
SLANT, SLANT_REACH = 0.6, 9.0  # the arrow's run over its rise, and how far it stands out of its box
# In cells of the grid:
STUB, PITCH, RADIUS, LEAST_WIDTH, LEAST_HEIGHT, RULE_GAP = 2, 3, 2, 6, 6, 4


class Side(Enum):
    """Its value points away from the box."""

    LEFT = (-1, 0)
    RIGHT = (1, 0)
    TOP = (0, -1)
    BOTTOM = (0, 1)

    @property
    def is_upright(self) -> bool:
        return self in (Side.LEFT, Side.RIGHT)


class Pin(NamedTuple):
    """Where a wire meets a box. It runs straight for ``reach`` cells from there."""

    x: int
    y: int
    side: Side
    reach: int = STUB

    def cell(self, distance: int) -> Cell:
        return self.x + distance * self.side.value[0], self.y + distance * self.side.value[1]

    def point(self, distance: int) -> Point:
        x, y = self.cell(distance)
        return x * GRID, y * GRID


def cells(length: float) -> int:
    return math.ceil(length / GRID - 1e-9)


def _even(count: int) -> int:
    return count + count % 2


def wire_stroke(scheme: Scheme, net: Net, points: tuple[Point, ...], link: Link | None = None) -> Stroke:
    """With an arrow if it ends at a link's input. A rule's box needs no sign that its inputs steer."""
    head = Head.NONE if link is None else Head.HOLLOW if link.adapts and not link.reader.rule else Head.FILLED
    return Stroke(points, scheme.nets.index(net), head, net.is_vector, net.is_slow)


class Shape:
    """``sides`` has each input and output in its order along its side. ``pins`` has those that wires must reach."""

    def __init__(
        self, scheme: Scheme, node: Node, sides: dict[Link | Net, Side], tagged: Mapping[Link, Text], *, is_main: bool
    ) -> None:
        self.scheme, self.node, self.sides, self.tagged = scheme, node, sides, tagged
        self.marks: list[Mark] = []
        self.pins: dict[Link | Net, Pin] = {}
        self.ink = Ink.ACOUSTIC if node.is_acoustic else Ink.CONTROLLER if is_main else Ink.SUPPORT
        self.width = self.height = 0
        if node.kind is Kind.CIRCLE:
            self.draw_circle()
        elif node.kind in (Kind.INPUT, Kind.OUTPUT):
            self.draw_port()
        else:
            self.draw_boxes()
        self.body = Rect(0, 0, self.width * GRID, self.height * GRID)
        for end, pin in list(self.pins.items()):
            if isinstance(end, Net):
                self.draw_output(end, pin)
            elif end in tagged:
                self.marks.append(wire_stroke(scheme, end.net, (pin.point(STUB + 1), pin.point(0)), end))
                self.draw_unwired(end.net, self.pins.pop(end))
        stubs = [Rect(*pin.point(pin.reach), *pin.point(pin.reach)) for pin in self.pins.values()]
        extent = around([self.body, *stubs, *(mark.rect for mark in self.marks)])
        self.left, self.top = -cells(-extent.left), -cells(-extent.top)
        self.right, self.bottom = cells(extent.right), cells(extent.bottom)

    def write(self, text: Text, x: float, y: float, size: float, align: float = 0.5) -> None:
        """``align`` is the share of the text that lies to the left of x."""
        if text:
            self.marks.append(Label(text, x - align * width_of(text, size), y, size))

    def draw_circle(self) -> None:
        self.width = self.height = 2 * RADIUS
        centre = RADIUS * GRID
        self.marks.append(Outline(Rect(0, 0, 2 * centre, 2 * centre), self.ink, centre))
        if width_of(self.node.title, WIRE_SIZE) < 1.5 * centre:
            self.write(self.node.title, centre, centre, WIRE_SIZE)
        else:
            free = next((side for side in (Side.TOP, Side.BOTTOM) if side not in self.sides.values()), None)
            y = centre + (free or Side.TOP).value[1] * (centre + 3 * GRID)
            self.write(self.node.title, centre - (0 if free else 2 * GRID), y, WORD_SIZE, 0.5 if free else 1)
        for end, side in self.sides.items():
            dx, dy = side.value
            self.pins[end] = Pin(RADIUS * (1 + dx), RADIUS * (1 + dy), side, STUB + isinstance(end, Link))
            if isinstance(end, Link):
                along, aside = centre + 4.5, 6.5
                x, y = (dx * along, -aside) if dx else (-aside if dy > 0 else aside, dy * (along + 2 * (dy < 0)))
                self.write(plain(end.sign), centre + x, centre + y, WORD_SIZE)

    def draw_port(self) -> None:
        """A small ring with the name beyond it. The open end of a wire has neither."""
        for end, side in self.sides.items():
            self.pins[end] = Pin(0, 0, side, STUB if isinstance(end, Net) else 1)
            if title := end.label if isinstance(end, Net) else self.node.title:
                self.draw_ring(title, (0, 0), (-side.value[0], 0))

    def draw_ring(self, title: Text, point: Point, away: Cell) -> None:
        x, y = (place + step * PORT_RADIUS for place, step in zip(point, away, strict=True))
        self.marks.append(Outline(Rect(x, y, x, y).grown(PORT_RADIUS), Ink.PLAIN, PORT_RADIUS))
        self.write(title, x + away[0] * PADDING, y + away[1] * 2 * PADDING, _wire_size(title), (1 - away[0]) / 2)

    def draw_unwired(self, net: Net, pin: Pin) -> None:
        (x, y), (dx, dy) = pin.point(STUB + 1), pin.side.value
        if net.driver.kind is Kind.CONSTANT:
            self.write(net.driver.title, x + 2 * dx, y + dy * TAG_HEIGHT / 2, TAG_SIZE, (1 - dx) / 2)
        elif net.driver.kind is Kind.INPUT and not self.is_wired(net):
            self.draw_near_port(net, pin)
        else:
            self.draw_tag(net, pin)

    def draw_near_port(self, net: Net, pin: Pin) -> None:
        """An input port with no wire of its own stands at each box that reads it."""
        self.draw_ring(net.label or self.tag_of(net), pin.point(STUB + 1), pin.side.value)
        name, away = self.marks[-1].rect, -1 if pin.side is Side.LEFT else 1
        x = name.left - PADDING if away < 0 else name.right + PADDING
        if pin.side.is_upright:
            self.write(plain(net.note), x, (name.top + name.bottom) / 2, SMALL, away < 0)

    def tag_of(self, net: Net) -> Text:
        return next(text for link, text in self.tagged.items() if link.net is net)

    def draw_boxes(self) -> None:
        node = self.node
        below: list[Link | Net] = [end for end in self.sides if node.rule and isinstance(end, Link) and end.adapts]
        boxes = [_Box(self, node.title, [end for end in self.sides if end not in below])]
        boxes += [_Box(self, node.rule, below)] if node.rule else []
        self.width = max(box.width for box in boxes)
        if node.is_adaptive:
            middle, height = self.width * GRID / 2, boxes[0].height * GRID
            run = SLANT * (height / 2 + SLANT_REACH)
            foot = [(middle - run, height + RULE_GAP * GRID)] if node.rule else []
            self.marks.append(
                Stroke((*foot, (middle - run, height + SLANT_REACH), (middle + run, -SLANT_REACH)), None, Head.FILLED)
            )
        for box in boxes:
            top = self.height + RULE_GAP * bool(self.height)
            box.draw(top, self.width)
            self.height = top + box.height

    def name_at(self, end: Link | Net, ends: list[Link | Net]) -> Text:
        """A pin is named where its box has several, unless its wire's name stands beside it and says the same."""
        if sum(type(other) is type(end) for other in ends) < 2:
            return ()
        if isinstance(end, Net):
            return () if end.label else symbol(end.port)
        steering = [link.adapts for link in self.scheme.inputs(self.node)]
        if sorted(steering) == [False, True] and not end.adapts and is_symbol(self.node.title):
            return ()  # the signal through a filter
        is_beside = end in self.tagged or bool(self.node.rule and end.adapts)
        return plain(end.sign) or (
            () if is_beside and spelled(end.label) == spelled(self.tagged.get(end, end.net.symbol)) else end.label
        )

    def is_wired(self, net: Net) -> bool:
        return any(link not in self.tagged for link in self.scheme.readers(net))

    def room_for(self, end: Link | Net) -> tuple[int, int]:
        """The cells that a pin on an upright side needs above and below it."""
        if isinstance(end, Link):
            return PITCH - 1, 1
        is_labelled = self.is_wired(end) and bool(end.label or self.is_tagged(end))
        return PITCH - 1 + 2 * is_labelled, 1 + 2 * bool(end.note)

    def is_tagged(self, net: Net) -> bool:
        return any(link in self.tagged for link in self.scheme.readers(net))

    def draw_output(self, net: Net, pin: Pin) -> None:
        (x, y), away, first = pin.point(0), pin.side.value[0], len(self.marks)
        start, is_port = x + away * 3, self.node.kind is Kind.INPUT
        if not self.is_wired(net):
            del self.pins[net]
            if not is_port:
                self.marks.append(
                    wire_stroke(self.scheme, net, (pin.point(0), pin.point(STUB + 1)))._replace(head=Head.FILLED)
                )
                self.draw_tag(net, pin)
            self.write(plain(net.note), start, y + TAG_HEIGHT / 2 + 4, SMALL, away < 0)
            return
        if self.is_tagged(net) and not is_port:
            self.draw_pill(net.label or self.tag_of(net), start, y - TAG_HEIGHT / 2 - 1.5, away < 0)
        elif not is_port and all(
            link.reader.title != net.label for link in self.scheme.readers(net) if link.reader.kind is Kind.OUTPUT
        ):
            self.write(net.label, start, y - 6.5, _wire_size(net.label), away < 0)
        self.write(plain(net.note), start, y + 5.5, SMALL, away < 0)
        widths = [mark.rect.width + 3 for mark in self.marks[first:]]
        self.pins[net] = pin._replace(reach=max(STUB, cells(max(widths, default=0)) + 1))

    def draw_tag(self, net: Net, pin: Pin) -> None:
        (x, y), (dx, dy) = pin.point(STUB + 1), pin.side.value
        self.draw_pill(self.tag_of(net), x, y + dy * TAG_HEIGHT / 2, (1 - dx) / 2)

    def draw_pill(self, text: Text, x: float, y: float, align: float) -> None:
        width = _tag_width(text)
        left = x - align * width
        self.marks.append(Outline(Rect(left, y - TAG_HEIGHT / 2, left + width, y + TAG_HEIGHT / 2), Ink.TAG, 4.0))
        self.write(text, left + width / 2, y, TAG_SIZE)


def _wire_size(text: Text) -> float:
    return WIRE_SIZE if is_symbol(text) else TAG_SIZE


def _tag_width(text: Text) -> float:
    return max(width_of(text, TAG_SIZE) + 2 * TAG_PADDING, TAG_HEIGHT)


class _Box:
    """A rectangle that is large enough for its title, its pins and their names."""

    def __init__(self, shape: Shape, title: Text, ends: list[Link | Net]) -> None:
        self.shape = shape
        self.size = SYMBOL_SIZE if is_symbol(title) and " " not in spelled(title) else WORD_SIZE
        breaks = AT_CAPITALS if len(ends) > 2 else AT_SPACES  # with many pins, it has the height for more lines
        area = width_of(title, self.size) * self.size
        self.lines = wrapped(title, self.size, max(WIDEST_TITLE, 2 * math.sqrt(area)), breaks)
        self.ends = {side: [end for end in ends if shape.sides[end] is side] for side in Side}
        self.names = {end: shape.name_at(end, ends) for end in ends}
        self.margins = {
            side: max((width_of(self.names[end], PORT_SIZE) + PADDING for end in ends if self.names[end]), default=0)
            for side, ends in self.ends.items()
        }
        self.rows = {side: self.stacked(self.ends[side]) for side in (Side.LEFT, Side.RIGHT)}
        self.pitch = _even(max(map(self.room_beneath, self.ends[Side.BOTTOM]), default=0))
        self.footer = PORT_SIZE * bool(self.margins[Side.BOTTOM])
        text_width = max(width_of(line, self.size) for line in self.lines) + 2 * PADDING
        width = cells(text_width + self.margins[Side.LEFT] + self.margins[Side.RIGHT])
        self.width = _even(max(width, LEAST_WIDTH, self.pitch * len(self.ends[Side.BOTTOM])))
        text_height = cells(len(self.lines) * LINE_HEIGHT * self.size + PADDING + self.footer)
        crowded = (
            side for side, rows in self.rows.items() if len(rows) > 1 or 2 * cells(self.margins[side]) >= width - 1
        )
        spans = [self.rows[side][-1] + 2 * (STUB + cells(self.footer)) for side in crowded]
        self.height = _even(max(LEAST_HEIGHT, text_height, *spans))

    def room_beneath(self, end: Link | Net) -> int:
        tag = (
            _tag_width(self.shape.tagged[end]) + 3 * PADDING
            if isinstance(end, Link) and end in self.shape.tagged
            else 0
        )
        return max(PITCH, cells(max(width_of(self.names[end], PORT_SIZE), tag) + PADDING))

    def stacked(self, ends: list[Link | Net]) -> list[int]:
        rows = [0] * len(ends)
        for index in range(1, len(ends)):
            rows[index] = (
                rows[index - 1] + self.shape.room_for(ends[index - 1])[1] + self.shape.room_for(ends[index])[0]
            )
        return rows

    def draw(self, top: int, width: int) -> None:
        shape, rect = self.shape, Rect(0, top * GRID, width * GRID, (top + self.height) * GRID)
        shape.marks.append(Outline(rect, shape.ink, 1.5 * GRID * (shape.node.kind is Kind.SOURCE)))
        x = (self.margins[Side.LEFT] + rect.right - self.margins[Side.RIGHT]) / 2
        for index, line in enumerate(self.lines):
            offset = (index - (len(self.lines) - 1) / 2) * LINE_HEIGHT * self.size
            shape.write(line, x, (rect.top + rect.bottom - self.footer) / 2 + offset, self.size)
        for side, rows in self.rows.items():
            for end, row in zip(self.ends[side], rows, strict=True):
                is_right = side is Side.RIGHT
                pin = shape.pins[end] = Pin(width * is_right, top + (self.height - rows[-1]) // 2 + row, side)
                x, y = pin.point(0)
                shape.write(self.names[end], x - 2.5 * side.value[0], y, PORT_SIZE, is_right)
        for index, end in enumerate(self.ends[Side.BOTTOM]):
            column = (width + self.pitch * (2 * index + 1 - len(self.ends[Side.BOTTOM]))) // 2
            shape.pins[end] = Pin(column, top + self.height, Side.BOTTOM, STUB + 1)
            shape.write(self.names[end], column * GRID, rect.bottom - 5, PORT_SIZE)
