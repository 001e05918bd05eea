"""What ``Simulation.set`` changes: parameters, and the two switches that any block has, as firmware does."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from ..errors import require
from ..language.arithmetic import Gain
from ..language.design import Design
from ..language.netlist import Instance, Netlist, Wire
from ..language.scope import Runnable
from ..language.state import learned_in

MUTED, FROZEN = "muted", "frozen"
Settings = Mapping[str, Any]


def checked(changes: Settings) -> dict[str, Any]:
    for path, value in changes.items():
        is_numeric = isinstance(value, Number | np.ndarray | np.generic | list | tuple)
        require(is_numeric, f"only a number or an array can change during a run, and '{path}' is given neither.")
    return {path: np.array(value) if np.ndim(value) else np.asarray(value).item() for path, value in changes.items()}


def as_json(settings: Settings) -> dict[str, Any]:
    def written(value: Any) -> Any:
        if np.iscomplexobj(value):
            return [written(value.real), written(value.imag)]
        return {"array": value.tolist()} if np.ndim(value) else value

    return {path: written(value) for path, value in settings.items()}


def from_json(settings: Settings) -> dict[str, Any]:
    def read(value: Any) -> Any:
        if isinstance(value, list):
            return read(value[0]) + 1j * read(value[1])
        return np.array(value["array"]) if isinstance(value, dict) else value

    return {path: read(value) for path, value in settings.items()}


def _switches(design: Design, settings: Settings) -> dict[str, Instance]:
    """A parameter that has a switch's name stays a parameter."""
    found = {}
    for path in settings:
        name, _, last = path.rpartition(".")
        instance = design.netlist.instance(name) if last in (MUTED, FROZEN) else None
        if instance and last not in instance.block.parameters():
            found[path] = instance
    return found


def applied(graph: Runnable, earlier: Design, settings: Settings) -> Design:
    """Blocks that stay as they are go on running."""
    switches = _switches(earlier, settings)
    changed = graph._changed({path: value for path, value in settings.items() if path not in switches})
    muted = [instance.name for path, instance in switches.items() if settings[path] and path.endswith(MUTED)]
    changed._edits += tuple(functools.partial(_mute, name) for name in muted)
    design = Design(changed, earlier.seed, earlier)
    for path, instance in switches.items():
        inside = [u for u in design.units.values() if instance.name in (i.name for i in u.instance.lineage())]
        learners = [unit for unit in inside if learned_in(unit.running)]
        require(learners or path.endswith(MUTED), f"'{instance.name}' has no state that is declared with learned().")
        for unit in learners if settings[path] else ():
            unit.is_frozen = True
    return design


def _mute(name: str, netlist: Netlist) -> None:
    """It hears silence, and what it gives is silenced."""
    outer = netlist.instance(name)
    assert outer

    def silenced(wire: Wire) -> Wire:
        gate, period = f"~{wire.instance}/{wire.port}", netlist.primitives[wire.instance].period
        if not period:
            return wire
        netlist.primitives[gate] = Instance(gate, Gain(0), None, None, {"x": wire}, period=period)
        return Wire(gate)

    for instance in list(netlist.primitives.values()):
        edge = (outer.inputs if outer in instance.lineage() else outer.outputs).values()
        instance.inputs = {port: silenced(wire) if wire in edge else wire for port, wire in instance.inputs.items()}
    outputs = outer.outputs.values()
    netlist.signals = {n: silenced(w) if w in outputs and "." not in n else w for n, w in netlist.signals.items()}
