"""Which wires are drawn, and which become a name tag at each end.

A figure starts with its spine alone. Each other wire is then tried, and stays if it adds less clutter than its tags.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection, Mapping

from .arrangement import Arrangement
from .flow import Flow
from .marks import GRID, Cell
from .notation import symbol
from .packing import packed_spots
from .placement import Placement
from .routing import Route, Router
from .scheme import Kind, Link, Net, Node, Scheme
from .text import Text, spelled

MANY_READERS = 4
WIDEST_FAN = 8  # of the spine, out of one wire or into one box
MOST_CROSSINGS = 3
EFFORT = 1200  # trials times nodes, so that a large graph is tried several wires at a time
# Clutter, of what is drawn and of a pair of tags:
PER_CELL, BENDING, PER_CROSSING = 0.4, 2.5, 50
NAMED_TAGS, UNNAMED_TAGS, ERROR_TAGS = 36, 55, 115  # the last two add to the first
SMALL_FIGURE, PER_NODE_SHORT = 18, 9


class Draft:
    """A figure with some links tagged. A link that found no way has no route."""

    def __init__(
        self, flow: Flow, widest: float, tagged: Collection[Link], spots: Mapping[Node, Cell] | None = None
    ) -> None:
        self.flow, self.tagged = flow, [link for link in flow.scheme.links if link in tagged]
        self.placement = Placement(Arrangement(flow, _tags(flow.scheme, self.tagged)), widest, spots)
        self.routes: dict[Link, Route] = {}
        self.lost: list[Link] = []

    def routed(self) -> Draft:
        self.routes = Router(self.placement).routes()
        self.lost = [link for link in self.placement.plan.wired if link not in self.routes]
        return self

    @property
    def crossings(self) -> int:
        return sum(route.crossings for route in self.routes.values())

    @property
    def clutter(self) -> float:
        return sum(map(_clutter, self.routes.values()))

    def with_wires(self, links: list[Link]) -> Draft | None:
        """The figure with these drawn too, if that is the better one."""
        trial = Draft(self.flow, self.placement.widest, {*self.tagged} - {*links})
        if trial.placement.excess > self.placement.excess or trial.routed().lost:
            return None
        saved = {link: _tags_clutter(self.flow, link) for link in links}
        is_local = all(_clutter(trial.routes[link]) <= saved[link] for link in links)
        is_clear = trial.crossings <= (max(MOST_CROSSINGS, self.crossings) if len(links) == 1 else self.crossings)
        return trial if is_local and is_clear and trial.clutter - self.clutter <= sum(saved.values()) else None


def best_draft(scheme: Scheme, widest: float) -> Draft:
    flow = Flow(scheme)
    draft = _spine_alone(flow, widest)
    candidates = sorted(
        (link for link in draft.tagged if _may_be_wired(flow, link)), key=lambda link: _need(flow, link)
    )
    if whole := draft.with_wires(candidates):
        draft = whole
    else:
        size = math.ceil(len(candidates) * len(scheme.nodes) / EFFORT) or 1
        for start in range(0, len(candidates), size):
            draft = draft.with_wires(candidates[start : start + size]) or draft
    if not draft.placement.islands:
        return draft
    packed = Draft(flow, widest, draft.tagged, packed_spots(draft.placement, draft.routes)).routed()
    is_worse = packed.crossings > draft.crossings or packed.placement.excess > draft.placement.excess
    return draft if packed.lost or is_worse else packed


def _spine_alone(flow: Flow, widest: float) -> Draft:
    """Folded until it fits a page, and without any part that finds no way."""
    tagged = {link for link in flow.scheme.links if link not in flow.spine and link.reader.kind is not Kind.OUTPUT}
    tagged |= {link for link in flow.scheme.links if link.driver.kind is Kind.CONSTANT}
    tagged |= {link for link in flow.spine if _is_in_wide_fan(flow, link)}
    while True:
        draft = Draft(flow, widest, tagged)
        if draft.placement.width > widest and (cut := _fold(draft.placement)):
            tagged.add(cut)
        elif draft.routed().lost:
            tagged.update(draft.lost)
        elif draft.crossings > MOST_CROSSINGS:
            crossing = [link for link, route in draft.routes.items() if route.crossings]
            tagged.update(crossing[len(crossing) // 2 :])
        else:
            return draft


def _fold(placement: Placement) -> Link | None:
    """The middle of the longest chain of nodes. Cutting a short one would not make the figure narrower."""
    chain = [link for link in placement.longest_chain() if link.reader.kind is not Kind.OUTPUT]
    ends = {link: placement.span(link.driver)[1] * GRID for link in chain}
    return min(chain, key=lambda link: abs(ends[link] - placement.width / 2)) if len(chain) > 2 else None


def _readers(scheme: Scheme, net: Net) -> list[Link]:
    return [link for link in scheme.readers(net) if link.reader.kind is not Kind.OUTPUT]


def _is_in_wide_fan(flow: Flow, link: Link) -> bool:
    out_of = sum(other.net is link.net for other in flow.spine)
    into = sum(other.reader is link.reader for other in flow.spine)
    return max(out_of, into) > WIDEST_FAN


def _may_be_wired(flow: Flow, link: Link) -> bool:
    """Not if it forks many ways, unless it is the error's first way back; and a port that steers stands at its box."""
    if _is_in_wide_fan(flow, link):
        return False
    readers = _readers(flow.scheme, link.net)
    if link.driver.gives_error:
        return len(readers) < MANY_READERS or link is min(readers, key=lambda link: _need(flow, link))
    if link.driver.kind is Kind.CONSTANT or (
        link.driver.kind is Kind.INPUT and link not in flow.spine and (link.adapts or link.driver not in flow.tiers)
    ):
        return False
    is_from_noise = link.driver in flow.tiers and not link.adapts and link.driver.kind in (Kind.INPUT, Kind.SOURCE)
    return link in flow.spine or is_from_noise or len(readers) < MANY_READERS


def _need(flow: Flow, link: Link) -> tuple[object, ...]:
    """First the wires that a reader would miss most: those with no name, the error, and those near the spine."""
    return (
        flow.only_watches(link.reader),
        bool(link.net.label),
        not link.driver.gives_error,
        not any(map(flow.is_bridge, (link.driver, link.reader))),
        link.driver not in flow.hearing_error,
        flow.steps_to_spine.get(link.reader, math.inf),
        len(_readers(flow.scheme, link.net)),
    )


def _clutter(route: Route) -> float:
    bends = len(route.corners) - 2
    return PER_CELL * route.length + BENDING * bends**2 + PER_CROSSING * route.crossings


def _tags_clutter(flow: Flow, link: Link) -> float:
    """Tags are more out of place in a small figure, whose wires can all be followed."""
    if flow.only_watches(link.reader) and flow.steps_to_spine and link.net.label:
        return NAMED_TAGS
    size = sum(not flow.only_watches(node) for node in flow.scheme.nodes)
    named = NAMED_TAGS + PER_NODE_SHORT * max(SMALL_FIGURE - size, 0)
    return named + max(ERROR_TAGS * link.driver.gives_error, UNNAMED_TAGS * (not link.net.label))


def _tags(scheme: Scheme, tagged: list[Link]) -> dict[Link, Text]:
    """A wire with no name takes that of a port at one of its ends, or else a number."""
    names = {net: net.symbol for net in scheme.nets if net.symbol}
    names |= {net: net.driver.title for net in scheme.nets if net.driver.kind is Kind.CONSTANT}
    taken = set(map(spelled, names.values()))
    for link in tagged:
        if link.net not in names:
            ports = (port for port in (link.net.port, link.port) if port.isidentifier() and port[1:] and port != "out")
            options = map(symbol, itertools.chain(ports, (f"v{number}" for number in itertools.count(1))))
            names[link.net] = next(option for option in options if spelled(option) not in taken)
            taken.add(spelled(names[link.net]))
    return {link: names[link.net] for link in tagged}
