"""Wires on the grid: at right angles, round every box and label, with few bends and fewer crossings."""

from __future__ import annotations

import heapq
import itertools
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .marks import GRID, Cell, Rect, around
from .placement import Placement
from .scheme import Link, Net
from .shapes import Pin

# Costs, in cells of length:
BEND, CROSSING, CROWDING, ASTRAY = 5, 25, 1, 2
MOST_DETOUR = 90  # a wire that needs more than this over the direct way is given up
MARGIN, FORK_FROM = 6, 2  # in cells: round the figure, and from a box to the first fork
BOX_CLEARANCE, TEXT_CLEARANCE = 4.5, 1.5  # points
FREE, WALL = 0, -1


class Route(NamedTuple):
    """Its corners, from its driver or from a fork in its net to its reader."""

    corners: list[Cell]
    crossings: int
    length: int
    is_branch: bool


class Router:
    """A cell has a track across and a track down. A net that runs straight takes one, and a corner takes both."""

    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        rects = [label.rect.grown(TEXT_CLEARANCE) for label in placement.headings()]
        for node, shape in placement.shapes.items():
            x, y = placement.x[node] * GRID, placement.y[node] * GRID
            rects.append(shape.body.grown(BOX_CLEARANCE).moved(x, y))
            rects += [mark.rect.grown(TEXT_CLEARANCE).moved(x, y) for mark in shape.marks]
        self.frames = {name: placement.frame_rect(name) for name in placement.frames}
        extent = around([*rects, *self.frames.values()])
        self.columns, rows = (math.ceil(size / GRID) + 2 * MARGIN for size in (extent.right, extent.bottom))
        walls = np.full((rows, self.columns), WALL)
        rows_of_noise = [placement.y[node] + 1 for node in placement.shapes if placement.is_noise(node)]
        walls[MARGIN + min(rows_of_noise, default=-2) : -1, 1:-1] = FREE  # no wire passes over the noise
        for rect in rects:
            walls[self.covered(rect)] = WALL
        crowded = np.zeros((2, rows, self.columns), int)
        for rect in self.frames.values():
            down, across = self.covered(rect)
            for offset, cost in ((1, CROWDING), (0, CROSSING)):  # beside a frame's line, and along it
                crowded[0, [down.start + offset, down.stop - 1 - offset], across] = cost
                crowded[1][down, [across.start + offset, across.stop - 1 - offset]] = cost
        self.tracks: list[list[int]] = [walls.ravel().tolist(), walls.ravel().tolist()]
        self.crowding: list[list[int]] = crowded.reshape(2, -1).tolist()
        self.steps = {(1, 0): 1, (-1, 0): -1, (0, 1): self.columns, (0, -1): -self.columns}
        self.numbers = {net: number for number, net in enumerate(placement.plan.scheme.nets, 1)}
        self.forks: dict[Net, list[int]] = defaultdict(list)
        for link in placement.plan.wired:
            for pin in self.pins(link):
                for distance in range(pin.reach + 1):
                    cell = self.index(pin.cell(distance))
                    self.tracks[0][cell] = self.tracks[1][cell] = self.numbers[link.net]

    def covered(self, rect: Rect) -> tuple[slice, slice]:
        left, top, right, bottom = (edge / GRID + MARGIN for edge in rect)
        return slice(math.ceil(top), math.floor(bottom) + 1), slice(math.ceil(left), math.floor(right) + 1)

    def index(self, cell: Cell) -> int:
        return (cell[1] + MARGIN) * self.columns + cell[0] + MARGIN

    def cell(self, index: int) -> Cell:
        return index % self.columns - MARGIN, index // self.columns - MARGIN

    def pins(self, link: Link) -> tuple[Pin, Pin]:
        x, y = self.placement.x, self.placement.y
        source, target = self.placement.pins(link)
        return (
            source._replace(x=source.x + x[link.driver], y=source.y + y[link.driver]),
            target._replace(x=target.x + x[link.reader], y=target.y + y[link.reader]),
        )

    def routes(self) -> dict[Link, Route]:
        """Straight wires first, then the spine's nets, each from near to far. One with no way is left out."""
        plan, found = self.placement.plan, {}
        main = {link.net for link in plan.flow.spine}

        def precedence(link: Link) -> tuple[bool, bool, bool, int]:
            source, target = self.pins(link)
            is_straight = source.y == target.y and link in plan.ordered
            return not is_straight, link.net not in main or link.adapts, link in plan.loops, abs(source.x - target.x)

        for link in sorted(plan.wired, key=precedence):
            if route := self.route(link):
                found[link] = route
        return found

    def route(self, link: Link) -> Route | None:
        source, target = self.pins(link)
        number, is_branch = self.numbers[link.net], bool(self.forks[link.net])
        stub = [self.index(source.cell(distance)) for distance in range(source.reach + 1)]
        starts = [(cell, 0) for cell in self.forks[link.net]] or [(stub[-1], self.steps[source.side.value])]
        shared = [name for name in link.driver.frames if name in link.reader.frames]
        goal, inwards = self.index(target.cell(target.reach)), -self.steps[target.side.value]
        path = self.search(starts, goal, inwards, self.frames[shared[-1]] if shared else None)
        if path is None:
            return None
        crossed = [cell for cell in path if {self.tracks[0][cell], self.tracks[1][cell]} - {FREE, number}]
        for before, after in itertools.pairwise(path):
            axis = int(abs(after - before) > 1)
            for cell in (before, after):
                self.tracks[axis][cell] = number
                for beside in (cell - 1, cell + 1) if axis else (cell - self.columns, cell + self.columns):
                    self.crowding[axis][beside] = max(self.crowding[axis][beside], CROWDING)
        for net, forks in self.forks.items():
            self.forks[net] = [cell for cell in forks if cell not in crossed and cell != path[0]]
        fresh = [*([] if is_branch else stub[FORK_FROM:]), *path[1 : -1 if path[-2:-1] == [goal - inwards] else None]]
        self.forks[link.net] += [cell for cell in fresh if cell not in crossed]
        whole = [*([] if is_branch else stub[:-1]), *path, self.index(target.cell(0))]
        return Route(_corners(list(map(self.cell, whole))), len(crossed), len(path), is_branch)

    def search(self, starts: list[tuple[int, int]], goal: int, inwards: int, frame: Rect | None) -> list[int] | None:
        """A* over cells and headings."""
        columns, tracks, crowding = self.columns, self.tracks, self.crowding
        goal_row, goal_column = divmod(goal, columns)
        down, across = self.covered(frame) if frame else (slice(0, len(tracks[0])), slice(0, columns))

        def distance(cell: int) -> int:
            row, column = divmod(cell, columns)
            return abs(row - goal_row) + abs(column - goal_column) + BEND * (row != goal_row and column != goal_column)

        queue: list[tuple[int, int, int, int, tuple[int, int] | None]]
        queue = sorted((distance(cell), 0, cell, heading, None) for cell, heading in starts)
        limit, came_from = queue[0][0] + MOST_DETOUR, dict[tuple[int, int], tuple[int, int] | None]()
        while queue:
            estimate, negated, cell, heading, before = heapq.heappop(queue)
            if estimate > limit:
                break
            if (cell, heading) in came_from:
                continue
            came_from[cell, heading] = before
            if cell == goal:
                path = [cell]
                while before:
                    path.append(before[0])
                    before = came_from[before]
                return path[::-1]
            for step, axis in ((1, 0), (-1, 0), (columns, 1), (-columns, 1)):
                after, cost = cell + step, 1 - negated + BEND * (heading not in (0, step))
                if after == goal:
                    cost += BEND * (step != inwards)
                elif tracks[axis][after] or (after, step) in came_from:
                    continue
                else:
                    cost += crowding[axis][after] + CROSSING * bool(tracks[1 - axis][after])
                    if not (down.start < after // columns < down.stop and across.start < after % columns < across.stop):
                        cost += ASTRAY
                heapq.heappush(queue, (cost + distance(after), -cost, after, step, (cell, heading)))
        return None


def _corners(cells: list[Cell]) -> list[Cell]:
    turns = (b for a, b, c in zip(cells, cells[1:], cells[2:], strict=False) if a[0] != c[0] and a[1] != c[1])
    return [cells[0], *turns, cells[-1]]
