"""The stored form of a running simulation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .errors import AntiphaseError, GraphError
from .machine import Machine
from .ports import Array
from .storage import PathLike, fingerprint, load_folder, save_folder

VERSION = 1
COMPLEX = "#complex"  # safetensors has no complex128, so such a value is stored as real and imaginary rows


@dataclass
class Checkpoint:
    position: int
    settings: dict[str, float]
    options: dict[str, Any]
    fs: float
    blocks: dict[str, dict[str, Any]]
    values: dict[str, Array]

    def restore(self, machine: Machine) -> None:
        if self.fs != machine.design.netlist.fs:
            raise GraphError(f"it was saved at {self.fs:g} Hz.")
        current = _describe(machine)
        for name in sorted(current.keys() ^ self.blocks.keys()):
            raise GraphError(f"only one of them has the block '{name}'.")
        for name, saved in self.blocks.items():
            for key, value in saved.items():
                if current[name].get(key) != value:
                    raise GraphError(f"'{name}' differs in its {key}.")
        machine.restore(self.values)


def write_checkpoint(folder: PathLike, machine: Machine, progress: dict[str, Any]) -> None:
    arrays = {}
    for path, value in machine.snapshot().items():
        if value.dtype.kind == "c":
            arrays[path + COMPLEX] = np.stack([value.real, value.imag])
        else:
            arrays[path] = value
    description = {**progress, "fs": machine.design.netlist.fs, "blocks": _describe(machine)}
    save_folder(folder, "checkpoint", VERSION, description, arrays)


def read_checkpoint(folder: PathLike) -> Checkpoint:
    header, arrays = load_folder(folder, "checkpoint", VERSION)
    values = {
        path.removesuffix(COMPLEX): np.asarray(value[0] + 1j * value[1]) if path.endswith(COMPLEX) else value
        for path, value in arrays.items()
    }
    try:
        return Checkpoint(*(header[key] for key in ("position", "settings", "options", "fs", "blocks")), values)  # type: ignore[call-arg]
    except KeyError as error:
        raise AntiphaseError(f"the checkpoint in {folder} is damaged: it has no {error}.") from None


def _describe(machine: Machine) -> dict[str, dict[str, Any]]:
    """Enough about each block to notice that a checkpoint meets the wrong graph."""
    blocks: dict[str, dict[str, Any]] = {}
    for unit in machine.units:
        block = unit.instance.block
        entry = {"type": type(block).__name__, "wiring": [list(wire) for wire in unit.instance.inputs.values()]}
        for name, value in block.parameters().items():
            if isinstance(value, np.ndarray):
                entry[f"parameter {name}"] = fingerprint(value.shape)
            elif isinstance(value, int | float):
                entry[f"parameter {name}"] = f"{value:.9g}"
        blocks[unit.instance.name] = entry
    return blocks
