"""Which blocks can leave the interrupt: those whose results reach nothing but the handovers of their own frame rate."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from ..language.background import Background, Handover
from ..language.design import Unit
from ..language.netlist import Wire


def is_handover(unit: Unit) -> bool:
    return isinstance(unit.running, Handover)


def can_wait(unit: Unit) -> bool:
    """Its ``update`` stays in the interrupt, and its output can be worked out at any time during the next frame."""
    return hasattr(unit.running, "late_output")


def in_background(units: list[Unit], outputs: Collection[Wire]) -> set[str]:
    """Their names."""
    readers: dict[str, list[Unit]] = defaultdict(list)
    for unit in units:
        for wire in unit.instance.inputs.values():
            readers[wire.instance].append(unit)
    found = {unit.instance.name: unit for unit in units if _works_on_frames(unit)}
    for wire in outputs:
        found.pop(wire.instance, None)

    def blocker(unit: Unit) -> Unit | None:
        def is_patient(reader: Unit) -> bool:
            stays_out = is_handover(reader) or (reader.instance.name in found and not can_wait(reader))
            return stays_out and reader.stride("output") == unit.stride("output")

        return next((reader for reader in readers[unit.instance.name] if not is_patient(reader)), None)

    while blocked := [(unit, reader) for unit in found.values() if (reader := blocker(unit))]:
        for unit, reader in blocked:
            around = next((i for i in unit.instance.lineage() if isinstance(i.block, Background)), None)
            if around and around not in reader.instance.lineage():
                raise around.error(f"{reader.instance} reads from inside it without waiting a frame. Read its outputs.")
            del found[unit.instance.name]
    return set(found)


def _works_on_frames(unit: Unit) -> bool:
    is_whole = can_wait(unit) or not hasattr(unit.running, "update") or unit.stride("update") == unit.stride("output")
    return bool(unit.hop and unit.instance.period) and is_whole and not is_handover(unit)
