"""A checkpoint of version 2 has no supervisor, no shadow filter, no handovers, and a PlantTracker without modes."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from ...runtime import Array
from ...runtime.engine.checkpoint import Checkpoint
from ...runtime.engine.machine import Machine
from ...runtime.language.background import Handover
from ...runtime.language.design import Unit
from ...runtime.language.state import inside
from ..acoustics.elements import SecondaryPath
from ..adaptive.lms import ShadowedFilter
from ..adaptive.plant_tracker import LISTENING, RECOVERING, TRUSTING, PlantTracker
from ..supervision.governor import Governor
from ..supervision.referee import Referee
from ..supervision.supervisor import Supervisor
from .names import IN_VERSION_2, earlier_name

Values = dict[str, Array]
PAST = "convolver.past"
MOVED_TO_FIT = ("heard", "age", "waited", "is_due", "is_learning", "least", "expected", "secondary_doubt")
DRIVE_FILTERS = r"\.(anti|d_hat\.out/b|d_hat(/x)?/b|(adaptive\.)?keep/heard|(sent|out)\.gain/heard)"
HAD_A_USUAL_STEP = ("FxAP", "FrequencyDomainFxLMS", "SubbandFxLMS")


def upgrade(checkpoint: Checkpoint, machine: Machine) -> None:
    old = dict(checkpoint.values)
    for unit in machine.units:
        name = unit.instance.name
        values = inside(old, f"{earlier_name(name, unit.instance, IN_VERSION_2)}:") or inside(old, f"{name}:")
        values = _of_supervision(unit, old, machine, checkpoint.position) or _of_learner(unit.running, values)
        checkpoint.values |= {f"{name}:{key}": value for key, value in values.items()}
        if ".power/" in name:  # the arithmetic before BinPower has other names, and computes its held outputs anew
            checkpoint.values.pop(f"{name}:>out", None)
    for unit in machine.units:
        if isinstance(unit.running, Handover):  # it starts with what had just been worked out
            source, name = unit.instance.inputs["x"], unit.instance.name
            in_its_place = old.get(f"{name}:>out", machine.saved_outputs(unit)[">out"])  # a source with no name
            value = checkpoint.values.get(f"{source.instance}:>{source.port}", in_its_place)
            checkpoint.values |= {f"{name}:held": value, f"{name}:>out": value}
    for name, saved in checkpoint.blocks.items():
        now: Any = (instance := machine.design.netlist.wirings.get(name)) and instance.block
        saved["type"] = "Supervised" if saved["type"] == "Guarded" else saved["type"]
        if saved["type"] in HAD_A_USUAL_STEP and getattr(now, "step", 0) is None:
            saved.get("parameters", {}).pop("step", None)
        if saved["type"] == "SelfTuning":  # its expected spectrum hung on rounding errors
            saved.get("parameters", {}).pop("spectrum", None)


def _of_learner(running: Any, old: Values) -> Values:
    if isinstance(running, ShadowedFilter) and "w" in old:  # its line held a 0 for the sample to come
        return old | {"shadow": old["w"], "reference.past": np.roll(old["reference.past"], -1, axis=0)}
    if isinstance(running, PlantTracker) and "trust" in old:
        mode = LISTENING if old["listening"] else RECOVERING if old["trust"] < 1 else TRUSTING
        return old | {f"fit.{name}": old[name] for name in MOVED_TO_FIT} | {"mode": np.array(mode)}
    return old


def _of_supervision(unit: Unit, old: Values, machine: Machine, position: int) -> Values:
    """The controller goes on playing while its supervisor first hears the noise."""
    around = next((i for i in unit.instance.lineage() if isinstance(i.block, Supervisor)), None)
    if not around or not around.parent:
        return {}
    outer, present = around.parent.name, machine.saved_state(unit)
    if isinstance(unit.running, Referee):
        return {"allowed": np.array(1.0)}
    if isinstance(unit.running, Governor):
        gains = (old.get(f"{outer}{part}.gain:gain") for part in ("", ".sent", ".out"))
        return dict.fromkeys(("gain", "aim"), next((gain for gain in gains if gain is not None), np.array(1.0)))
    if PAST not in present:
        return {}
    pasts = [value for key, value in old.items() if re.fullmatch(f"{re.escape(outer)}{DRIVE_FILTERS}:{PAST}", key)]
    paths = [u.instance for u in machine.units if any(isinstance(i.block, SecondaryPath) for i in u.instance.lineage())]
    pasts += [old[key] for path in paths if (key := f"{path.name}:{PAST}") in old]
    drive = np.zeros_like(present[PAST])
    for past in [past for past in pasts if past.shape[1:] == drive.shape[1:]][:1]:
        drive[: len(past)] = past[: len(drive)]
    return {PAST: drive} | ({"age": np.array(position % unit.running.hop)} if "age" in present else {})
