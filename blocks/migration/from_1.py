"""Bringing a checkpoint of version 1 to the form of version 2, under the present names.

Version 1 stored every variable as it lay in memory, under the name of a primitive block. Here each is read by what it
meant. Scratch space is dropped, and a block that version 1 did not have starts afresh.
"""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from typing import Any

import numpy as np

from ...runtime import Array, GraphError
from ...runtime.engine.checkpoint import Checkpoint
from ...runtime.engine.machine import Machine
from ...runtime.language.design import Unit
from ...runtime.language.state import Stateful, inside, parts_of
from ..adaptive.lms import LMSFilter
from ..adaptive.model_checks import SignificantChange
from ..adaptive.plant_tracker import PlantTracker
from ..adaptive.redesign import WienerDesigner
from ..adaptive.step import Normaliser
from ..analyzers.clustering import MajorityVote
from ..analyzers.fourier import CrossSpectrum
from ..learned.regressors.kernel import FilterBank
from ..signal.convolver import Direct
from ..signal.delays import Delay
from ..signal.filters import FadingFIR, VariableFIR
from ..signal.frames import FrameBuffer, Ring
from ..signal.parts import ChannelLines, DelayLine, Energy, MovingSum
from ..signal.recursive import DCBlocker
from ..sources.generated import Burst
from .names import IN_VERSION_1, earlier_name

Values = dict[str, Array]


def upgrade(checkpoint: Checkpoint, machine: Machine) -> None:
    old: dict[str, Values] = defaultdict(dict)
    for path, value in checkpoint.values.items():
        name, mark, variable = re.split(r"(:\.|>)", path, maxsplit=1)
        old[name][variable if mark == ":." else f">{variable}"] = value
    _check_same_graph(checkpoint.blocks, machine)
    checkpoint.values = {}
    for unit in machine.units:
        name, present = unit.instance.name, machine.saved_state(unit)
        outer = next((i.name for i in unit.instance.lineage() if type(i.block).__name__ == "SelfTuning"), None)
        values = (
            _of_self_tuning(unit, inside(old, outer), name.removeprefix(outer), checkpoint.position) if outer else {}
        )
        values = values or _of_unit(unit, old, checkpoint)
        checkpoint.values |= {f"{name}:{key}": _reshaped(values[key], present[key]) for key in values.keys() & present}


def _check_same_graph(blocks: dict[str, dict[str, Any]], machine: Machine) -> None:
    tops = (
        {re.split("[./]", name)[0] for name in names} for names in (blocks, (u.instance.name for u in machine.units))
    )
    for name in sorted(set.symmetric_difference(*tops)):
        raise GraphError(f"only one of them has the block '{name}'.")
    for unit in machine.units:
        name, block, saved = unit.instance.name, unit.instance.block, blocks.get(unit.instance.name)
        if saved and not unit.instance.parent and saved["type"] != type(block).__name__:
            raise GraphError(f"'{name}' differs in its type.")
        for key, value in block.parameters().items() if saved and saved["type"] == type(block).__name__ else ():
            is_set_by_user = isinstance(value, int | float) and (key == "taps" or not unit.instance.parent)
            if is_set_by_user and saved.get(f"parameter {key}", f"{value:.9g}") != f"{value:.9g}":  # type: ignore[union-attr]
                raise GraphError(f"'{name}' differs in its {key}.")


def _of_unit(unit: Unit, old: dict[str, Values], checkpoint: Checkpoint) -> Values:
    running = unit.running
    name = earlier_name(
        unit.instance.name + (".out" if isinstance(running, VariableFIR) else ""), unit.instance, IN_VERSION_1
    )
    around = unit.instance.parent and unit.instance.parent.block
    if isinstance(running, Burst):
        return {"now": np.array(min(checkpoint.position, running.last_edge))}
    values = old.get(name, {})
    if checkpoint.blocks.get(name, {}).get("type") == "MultichannelFxLMS":
        return _of_multichannel(running, values, is_main=unit.instance.name.endswith(".xf"))
    if isinstance(around, FilterBank) and hasattr(running, "convolver"):
        values = next((v for other, v in old.items() if other.startswith(name) and "convolver.window" in v), {})
    found = {key: value for key, value in values.items() if key.startswith(">")} | read(running, values)
    if isinstance(running, VariableFIR):
        found["age"] = np.array(checkpoint.position % running.hop)
    if isinstance(around, FadingFIR):  # it was a plain switch
        if isinstance(running, Delay) and ">out" in values:
            found["line.past"] = values[">out"]
        found |= {"age": np.array((checkpoint.position - 1) % around.hop)} if hasattr(running, "values") else {}
    if isinstance(running, Delay) and unit.hop and "line.samples" in values:
        found["line.past"] = newest_first(inside(values, "line."))[:: unit.hop]
    return found


@functools.singledispatch
def read(owner: Stateful, old: Values) -> Values:
    """The present form of a block's or a part's old variables."""
    found = {name: old[name] for name in owner._initial_state.keys() & old.keys()}
    for name, part in parts_of(owner):
        values = inside(old, f"{name}.") or (old if isinstance(part, Direct) and "inputs" in old else {})
        found |= {f"{name}.{key}": value for key, value in (read(part, values) if values else {}).items()}
    return found


def newest_first(line: Values, rows: str = "samples", position: str = "position") -> Array:
    """The past in a doubled ring buffer, with time as its first axis."""
    start = int(line[position])
    return line[rows][..., start : start + line[rows].shape[-1] // 2].T


@read.register
def _(owner: DelayLine | ChannelLines | Ring, old: Values) -> Values:
    return {"past": newest_first(old)}


@read.register
def _(owner: MovingSum, old: Values) -> Values:
    """It was an Energy, which holds the samples themselves."""
    return {"line.past": newest_first(inside(old, "line.")) ** (1 if isinstance(owner, Energy) else 2)}


@read.register
def _(owner: MajorityVote, old: Values) -> Values:
    return old | {"count": old["count"] % owner.frames} if old else {}


@read.register
def _(owner: Direct, old: Values) -> Values:
    return {"past": newest_first(old, "inputs") if "inputs" in old else convolver_past(old, owner.length)}


@read.register
def _(owner: DCBlocker, old: Values) -> Values:
    return {"count": np.array(owner.memory)}


@read.register
def _(owner: SignificantChange, old: Values) -> Values:
    return dict.fromkeys(("anchor", "last", "shown"), old["model"])


def _of_self_tuning(unit: Unit, old: dict[str, Values], name: str, position: int) -> Values:
    """Its blocks all changed, but the paths, the filter and the sound that it had heard mean what they did.

    With several channels it was an adaptive filter, so only that filter and the references carry over.
    """
    running, is_single = unit.running, ".p_hat" in old
    w = old[".weights" if is_single else ""]["w"]
    x = newest_first(inside(old[".p_hat/x"], "line.")) if is_single else newest_first(old[""], "references")

    def past(signal: Array, like: Array) -> Array:
        return np.pad(signal, [(0, max(len(like) - len(signal), 0))] + [(0, 0)] * (signal.ndim - 1))[: len(like)]

    if isinstance(running, PlantTracker) and is_single:
        primary, secondary = old[".p_hat"][">primary"], old[".p_hat"][">secondary"]
        paths = np.array([past(path, running.paths[0]) for path in (primary, secondary)])
        shown = {"shown_primary": primary, "shown_secondary": secondary, ">primary": primary, ">secondary": secondary}
        return {"paths": paths, "fit.anchor": paths, ">@trust": np.array(1.0)} | shown
    if isinstance(running, PlantTracker):
        return {">primary": running.primary, ">secondary": running.secondary, ">@trust": np.array(1.0)}
    if isinstance(running, WienerDesigner):
        return {"w": w, ">out": w, "deaf": np.array(0.0)}
    if isinstance(running, Delay):
        return {"line.past": w, ">out": w}
    if isinstance(running, CrossSpectrum) and is_single:
        power = old[".heard"]["power"]
        return {
            "power": np.interp(np.linspace(0, 1, running.power.size), np.linspace(0, 1, len(power)), power) + 0j,
            "memory": np.array(float(running.frames)),
        }
    if isinstance(running, FrameBuffer):
        heard = newest_first(inside(old[name], "line.")) if name in old else x
        is_known = name in old or (name in (".p_hat/x", ".heard/frame") and is_single)
        return {"line.past": past(heard, running.line.recent())} if is_known else {}
    if isinstance(running, VariableFIR):
        heard = past(x, np.zeros(running.convolver.length))
        return {"age": np.array(position % running.hop)} | ({"convolver.past": heard} if "filtered" in name else {})
    return {"age": np.array((position - 1) % len(running.values))} if hasattr(running, "values") else {}


def convolver_past(old: Values, length: int) -> Array:
    """The last samples that a filter heard, newest first. Older blocks were kept only as spectra."""
    block = len(old["window"]) // 2
    spectra = np.roll(old["history"][:, 0] + 1j * old["history"][:, 1], -1 - int(old["newest"]), axis=0)
    earlier = np.fft.irfft(spectra)[:, :block].ravel() if len(spectra) else np.zeros(0)
    heard = np.concatenate([np.zeros(length), earlier, old["window"][: block + int(old["position"])]])
    return heard[: -length - 1 : -1]


def _of_multichannel(running: Any, old: Values, *, is_main: bool) -> Values:
    """It was one block, and is now a filter bank, a Normaliser and an LMSFilter."""
    x, xf = newest_first(old, "references"), newest_first(old, "filtered", "filtered_position")
    if isinstance(running, LMSFilter):
        ahead = np.concatenate([0 * x[:1], x[: running.taps - 1]])
        from_past = np.einsum("lrk,kr->l", old["w"], ahead)
        return {"w": old["w"], "from_past": from_past, "reference.past": ahead, "filtered.past": xf}
    if isinstance(running, Normaliser):
        power = np.mean(np.square(x).sum(axis=1))
        levels = {
            "energy.line.past": np.square(xf).sum(axis=1),
            "held.value": old["held.value"],
            "loudest.value": power,
        }
        return levels | {f"error.{name}": value for name, value in inside(old, "hiss.").items()}
    return {"convolver.past": x[: running.convolver.length]} if is_main else read(running, {})


def _reshaped(value: Array, present: Array) -> Array:
    """Version 1 had only real vectors on wires. A spectrum was a and b for each bin in turn, for a cos + b sin."""
    value = np.asarray(value)
    if present.dtype.kind == "c" and value.size == 2 * present.size:
        return value[::2] - 1j * value[1::2]
    return value.reshape(present.shape).astype(present.dtype) if value.size == present.size else value
