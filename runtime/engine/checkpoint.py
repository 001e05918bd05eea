"""The stored form of a running simulation."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import AntiphaseError, GraphError, is_ours
from ..language.block import Element, Source
from ..language.design import Design
from ..language.netlist import Instance
from ..language.ports import Array
from ..language.state import inside
from ..limits import DIVERGENCE_LEVEL
from ..storage.files import PathLike
from ..storage.fingerprint import fingerprint
from ..storage.folders import Stored, load_folder, save_folder
from .machine import Machine

VERSION, FIRST_DESCRIBED = 3, 2
PROJECTIONS = 3
TOLERANCE = 1e-7  # arrays that were computed on another machine differ by their rounding
EXCERPT = 2**16


@dataclass
class Checkpoint:
    """``blocks`` describes what the user wired, and ``values`` holds each block's state as ``block:variable``."""

    version: int
    position: int
    scale: float
    settings: dict[str, Any]
    options: dict[str, Any]
    fs: float
    blocks: dict[str, dict[str, Any]]
    values: dict[str, Array]

    def restore(self, machine: Machine, allow: bool | Collection[str]) -> None:
        if self.fs != machine.design.netlist.fs:
            raise GraphError(f"it was saved at {self.fs:g} Hz.")
        for version in range(self.version, VERSION):
            UPGRADES[version](self, machine)
        for path, difference in self._differences(described(machine)) if self.version >= FIRST_DESCRIBED else ():
            if not (
                allow is True or any(path == name or path.startswith((f"{name}.", f"{name}/")) for name in allow or ())
            ):
                raise GraphError(f"{difference}. To go on all the same, pass allow={[path]}.")
        machine.limits.rise_to(self.scale)
        for unit in machine.units:
            machine.restore_state(unit, inside(self.values, f"{unit.instance.name}:"))

    def _differences(self, present: dict[str, dict[str, Any]]) -> list[tuple[str, str]]:
        found = []
        for name in sorted(present.keys() | self.blocks.keys(), key=lambda name: (name.count("."), name)):
            if name not in present or name not in self.blocks:
                found.append((name, f"only one of them has the block '{name}'"))
                continue
            saved, now = self.blocks[name], present[name]
            if saved["type"] != now["type"] or saved["inputs"] != now["inputs"]:
                found.append((name, f"'{name}' differs in its {'type' if saved['type'] != now['type'] else 'wiring'}"))
            for key in sorted(saved["parameters"].keys() & now["parameters"].keys()):
                if not _agree(saved["parameters"][key], now["parameters"][key]):
                    found.append((f"{name}.{key}", f"'{name}' differs in its {key}"))
        return found


# Each brings a checkpoint from that version to the next. The catalogue adds them, as it knows what its blocks were.
UPGRADES: dict[int, Callable[[Checkpoint, Machine], None]] = {}


def write_checkpoint(folder: PathLike, machine: Machine, progress: dict[str, Any]) -> None:
    arrays = {f"{u.instance.name}:{key}": value for u in machine.units for key, value in machine.saved_state(u).items()}
    description = {**progress, "fs": machine.design.netlist.fs, "blocks": described(machine)}
    save_folder(folder, "checkpoint", VERSION, Stored(description, arrays))


def read_checkpoint(folder: PathLike) -> Checkpoint:
    header, arrays = load_folder(folder, "checkpoint", VERSION)
    try:
        if header["version"] < 3:  # the default limit was a fixed one
            header["scale"], limit = 1.0, header["options"]["limit"]
            header["options"]["limit"] = None if limit == DIVERGENCE_LEVEL else limit
        return Checkpoint(*(header[field.name] for field in dataclasses.fields(Checkpoint)[:-1]), arrays)  # type: ignore[call-arg]
    except KeyError as error:
        raise AntiphaseError(f"the checkpoint in {folder} is damaged: it has no {error}.") from None


def described(machine: Machine) -> dict[str, dict[str, Any]]:
    """The blocks that the user wired. The inside of a built-in wiring is left out, so that a later release may tune it.

    What ``replace`` has changed in there is the user's too.
    """
    design = machine.design
    changed = {design.netlist.canonical(part) for path in design.changes for part in (path, path.rpartition(".")[0])}
    running = {outer for unit in machine.units for outer in unit.instance.lineage()}

    def is_users(instance: Instance) -> bool:
        return instance.name in changed or not any(is_ours(type(w.block).__module__) for w in instance.lineage()[:-1])

    shown = {instance for instance in running if is_users(instance)}

    def driver(name: str) -> str:
        return next(i.name for i in reversed(design.netlist.primitives[name].lineage()) if i in shown)

    return {
        instance.name: {
            "type": type(instance.block).__name__,
            "inputs": {
                port: driver(wire.instance)
                for port, wire in instance.inputs.items()
                if design.netlist.primitives[wire.instance] in running and instance.name not in changed - {""}
            },
            "parameters": _parameters(instance, design),
        }
        for instance in sorted(shown, key=lambda instance: instance.name)
    }


def _parameters(instance: Instance, design: Design) -> dict[str, Any]:
    found = {name: _summary(value) for name, value in instance.block.parameters().items()}
    if isinstance(instance.block, Source) and (samples := design.units[instance.name].context._duration):
        # A recording is known by its sound, so that its file may move, and may not change.
        running, places = design.units[instance.name].running, {0, samples // 2, max(samples - EXCERPT, 0)}
        found.pop("sound", None)
        found["sound"] = [samples, *(_summary(running.read(start, min(EXCERPT, samples))) for start in sorted(places))]
        found["whole sound"] = _summary(_projected(running, samples))
    return found | ({"formula": instance.block.caption()} if type(instance.block).__name__ == "Formula" else {})


def _projected(source: Any, samples: int) -> Array:
    """A number for each excerpt of a recording, which any of its samples would change."""
    weights = np.random.default_rng(0).standard_normal(EXCERPT)
    excerpts = (np.asarray(source.read(start, min(EXCERPT, samples - start))) for start in range(0, samples, EXCERPT))
    return np.array([weights[: len(excerpt)] @ excerpt.reshape(len(excerpt), -1) for excerpt in excerpts])


def _summary(value: Any) -> Any:
    """What JSON can hold of a parameter. An array is its shape, its size, and a few fixed projections."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        values = np.concatenate([value.real.ravel(), value.imag.ravel()]) if value.dtype.kind == "c" else value.ravel()
        values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
        places = np.arange(1.0, len(values) + 1)
        projections = [float(np.sin(places * places % 1009 * (k + 1) + places) @ values) for k in range(PROJECTIONS)]
        return {"shape": list(value.shape), "norm": float(np.linalg.norm(values)), "projections": projections}
    if isinstance(value, Element) or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        names = [field.name for field in dataclasses.fields(value) if field.init and field.compare]  # type: ignore[arg-type]
        return {"type": type(value).__name__} | {name: _summary(getattr(value, name)) for name in names}
    if isinstance(value, dict):
        return {str(key): _summary(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_summary, value))
    if isinstance(value, enum.Enum) or callable(value):
        return getattr(value, "__name__", None) or str(getattr(value, "name", type(value).__name__))
    if isinstance(value, int | float | np.integer | np.floating) and np.isfinite(value):
        return float(value)
    return str(value) if value is None or isinstance(value, str | complex | float | slice) else fingerprint(value)


def _agree(saved: Any, now: Any) -> bool:
    if isinstance(saved, dict) and isinstance(now, dict):
        if "projections" in saved and "projections" in now:
            allowed = TOLERANCE * saved["norm"]
            return saved["shape"] == now["shape"] and np.allclose(saved["projections"], now["projections"], 0, allowed)
        return all(_agree(saved[key], now[key]) for key in saved.keys() & now.keys())
    if isinstance(saved, list) and isinstance(now, list):
        return len(saved) == len(now) and all(map(_agree, saved, now))
    if isinstance(saved, float) and isinstance(now, float):
        return abs(saved - now) <= TOLERANCE * abs(saved)
    return saved == now
