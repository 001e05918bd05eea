"""Islands, the nodes that only tags join to the rest, fill the free room beneath the signal's way."""

from __future__ import annotations

import itertools
import math

import numpy as np
import scipy

from .flow import Tier
from .marks import GRID, Cell, Rect, around
from .placement import FRAME_PADDING, GAP_DOWN, Placement
from .routing import Route
from .scheme import Link, Node

ASPECT = 1.6  # the figure may grow this much wider than the side of a square of its nodes' area


def packed_spots(placement: Placement, routes: dict[Link, Route]) -> dict[Node, Cell]:
    """A corner for every node. Each island goes as high as it fits, and then as far left."""
    spots = {node: (placement.x[node], placement.y[node]) for node in placement.shapes}
    rooms = {node: _room(placement, node) for node in spots}
    whole = around(list(rooms.values()))
    roomy = min(ASPECT * math.sqrt(sum(room.width * room.height for room in rooms.values())), placement.widest / GRID)
    taken = np.zeros((2 * int(whole.bottom) + 2 * GAP_DOWN, int(whole.right + max(whole.right, roomy)) + 1))
    for node, room in rooms.items():
        if node not in placement.shelf:
            _take(taken, room._replace(top=0) if placement.plan.tiers[node] <= Tier.SIGNAL else room)
    for link, route in routes.items():
        for ends in itertools.pairwise(route.corners) if link.reader not in placement.shelf else ():
            stretch = around([Rect(*end, *end) for end in ends])
            _take(taken, stretch._replace(top=0) if link in placement.plan.flow.spine else stretch)
    for island in placement.islands:
        room, home = around([rooms[node] for node in island]), island[0].frames
        first, last = placement.span(home[-1]) if home else (0, int(max(whole.right, roomy)))
        first, last = first + FRAME_PADDING * bool(home), last - FRAME_PADDING * bool(home)
        top = placement.span(home[-1], 1)[0] if home else 0
        size = int(room.height) + 1, int(room.width) + 1
        blocked = scipy.ndimage.maximum_filter(taken, size, origin=[-(length // 2) for length in size], mode="constant")
        free = np.argwhere(blocked[top:, first : max(last - size[1] + 1, first) + 1] == 0)
        down, across = free[0] if len(free) else (len(taken), 0)
        x, y = int(first + across - room.left), int(top + down - room.top)
        _take(taken, room.moved(x, y))
        spots |= {node: (spots[node][0] + x, spots[node][1] + y) for node in island}
    return spots


def _room(placement: Placement, node: Node) -> Rect:
    (left, right), (top, bottom) = placement.span(node), placement.span(node, 1)
    return Rect(left, top, right, bottom)


def _take(taken: np.ndarray, rect: Rect) -> None:
    left, top, right, bottom = (max(int(edge), 0) for edge in rect.grown(GAP_DOWN - 1))
    taken[top : bottom + 1, left : right + 1] = 1
