"""Finding what a divergence began with, and saying what to try."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..errors import is_ours
from ..language.design import Unit
from ..language.netlist import Instance
from ..language.state import Stateful, parts_of
from .machine import Machine

LOOKS = 32  # in each round of the search
ADVICE = {  # by the name of a parameter
    r"(.*_)?(step|mu|rate)(_.*)?": "try a smaller {}",
    r"forget.*|lam(b?da)?_?": "try a {} nearer 1, or give it a sound that fills more frequencies",
    r"model": "check its {} of the path",
}


class Cause(NamedTuple):
    """A state variable that ran away. ``sample`` is when it passed its limit, if that could be found."""

    unit: Unit
    variable: str
    sample: int | None = None


def _variables(owner: Stateful, prefix: str = "") -> Iterator[tuple[str, float]]:
    """The size of each. A built-in part only remembers a signal or its power, so it is never the cause."""
    for name in owner._initial_state:
        values = np.asarray(getattr(owner, name))
        if values.dtype.kind in "fc" and name not in owner._scratch:
            yield prefix + name, float(np.abs(values).max(initial=0))
    for name, part in parts_of(owner):
        if not is_ours(type(part).__module__):
            yield from _variables(part, f"{prefix}{name}.")


def beyond(machine: Machine, level: float) -> list[tuple[str, str]]:
    """The blocks and variables that are NaN or past a level now."""
    machine.pull(machine.units)
    return [(u.instance.name, name) for u in machine.units for name, size in _variables(u.running) if not size <= level]


def first_beyond(
    machine: Machine, run: Callable[[int, int], bool], suspects: list[tuple[str, str]], level: float, end: int
) -> Cause | None:
    """Runs a fresh machine again, in ever smaller steps. ``run(start, stop)`` says whether it got that far."""
    run(0, 1)
    suspects = [suspect for suspect in suspects if suspect not in beyond(machine, level)]  # those are large by nature
    start, step = 1, -(-end // LOOKS)
    while suspects and start < end:
        saved = [(unit, machine.saved_state(unit)) for unit in machine.units]
        is_whole, found = run(start, min(start + step, end)), [one for one in beyond(machine, level) if one in suspects]
        if is_whole and not found:
            start += step
        elif step > 1:
            for unit, values in saved:
                machine.restore_state(unit, values)
            step = -(-step // LOOKS)
        else:
            return Cause(machine.design.units[found[0][0]], found[0][1], start) if found else None
    return None


def advice(blocks: list[Instance]) -> str:
    """For the first of these blocks that has a parameter which is known to matter."""
    for instance in blocks:
        names = [name for name, value in instance.block.parameters().items() if value is not None]
        if steps := [
            text.format(name) for pattern, text in ADVICE.items() for name in names if re.fullmatch(pattern, name)
        ]:
            return f"In {instance}, {', and '.join(steps)}."
    return "Check the gain round each feedback loop, and any division."
