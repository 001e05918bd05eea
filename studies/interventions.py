"""When and why a supervisor stepped in."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..blocks.supervision.referee import REASONS
from ..blocks.supervision.supervisor import Supervisor
from ..runtime import Run
from ..runtime.language.netlist import Netlist

SHORTEST_GAP_SECONDS = 0.05  # with less play between them, two interventions are one
LISTED = 3


class Intervention(NamedTuple):
    """From ``start`` to ``end``, in seconds. ``reason`` is what it began with."""

    start: float
    end: float
    reason: str


def reason_signals(netlist: Netlist) -> list[str]:
    return [f"{name}.reason" for name, instance in netlist.wirings.items() if isinstance(instance.block, Supervisor)]


def extend(found: list[Intervention], run: Run, name: str) -> None:
    """Adds those in the next piece of a run."""
    reasons, first, period = run[name], run.start / run.fs, 1 / run.rate(name)
    for start, end in np.flatnonzero(np.diff(reasons > 0, prepend=False, append=False)).reshape(-1, 2).tolist():
        if found and first + start * period < found[-1].end + SHORTEST_GAP_SECONDS:
            found[-1] = found[-1]._replace(end=first + end * period)
        else:
            found.append(Intervention(first + start * period, first + end * period, REASONS[reasons[start]]))


def described(found: tuple[Intervention, ...]) -> list[str]:
    if not found:
        return []
    longest = sorted(sorted(found, key=lambda one: one.start - one.end)[:LISTED])
    count, total = "once" if len(found) == 1 else f"{len(found)} times", sum(one.end - one.start for one in found)
    times = "; ".join(f"from {one.start:.2f} to {one.end:.2f} s, because {one.reason}" for one in longest)
    lead = ". The longest" if len(found) > LISTED else ""
    return [f"The supervisor stepped in {count}, for {total:.2g} s in all{lead}: {times}."]
