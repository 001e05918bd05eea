"""What training produces, and how it is stored."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...runtime import AntiphaseError, Array
from ...runtime.storage.files import PathLike
from ...runtime.storage.folders import Stored, load_folder, save_folder
from ..plants.plant import Plant

VERSION = 1
PLANT_PREFIX = "plant."


class _Named(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise AntiphaseError(f"the model is damaged: it has no '{name}'.")


@dataclass(eq=False)
class TrainedModel:
    """Weights, and the plant that they were trained for. ``kind`` names the training; several systems may share one.

    ``settings`` says how to wire the weights, ``notes`` what training found, and ``sound`` what it heard.
    """

    kind: str
    plant: Plant
    taps: int
    arrays: dict[str, Array] = field(repr=False)
    settings: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list, compare=False)
    sound: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        self.arrays, self.settings = _Named(self.arrays), _Named(self.settings)

    def save(self, folder: PathLike) -> None:
        """Write ``model.json`` and a safetensors file. Other files in the folder stay."""
        save_folder(folder, "model", VERSION, self.stored())

    def stored(self) -> Stored:
        plant = self.plant
        limits = {
            name: value for name in ("speaker_eta2", "primary_limit") if (value := getattr(plant, name)) < math.inf
        }
        description = {
            "kind": self.kind,
            "taps": self.taps,
            "plant": {"name": plant.name, "fs": plant.fs, **limits},
            "settings": self.settings,
            "notes": self.notes,
            "sound": self.sound,
        }
        paths = {PLANT_PREFIX + "primary": plant.primary, PLANT_PREFIX + "secondary": plant.model}
        return Stored(description, self.arrays | paths)

    @classmethod
    def load(cls, folder: PathLike) -> TrainedModel:
        try:
            return cls.from_stored(load_folder(folder, "model", VERSION))
        except (KeyError, TypeError, ValueError) as error:
            raise AntiphaseError(f"the model in {folder} is damaged: model.json lacks or garbles {error}.") from None

    @classmethod
    def from_stored(cls, stored: Stored) -> TrainedModel:
        header, arrays = stored.description, dict(stored.arrays)
        plant = Plant(arrays.pop(PLANT_PREFIX + "primary"), arrays.pop(PLANT_PREFIX + "secondary"), **header["plant"])
        texts = (list(map(str, header[name])) for name in ("notes", "sound"))
        return cls(str(header["kind"]), plant, int(header["taps"]), arrays, dict(header["settings"]), *texts)

    def differences(self, plant: Plant) -> list[str]:
        """How a plant, as its controller knows it, differs from the one that this was trained for."""
        own = self.plant
        found = {
            "primary path": not _same_path(own.primary, plant.primary),
            "secondary-path model": not _same_path(own.model, plant.model),
            "loudspeaker curve": own.speaker_eta2 != plant.speaker_eta2,
            "primary path's saturation": own.primary_limit != plant.primary_limit,
        }
        return [name for name, differs in found.items() if differs]


def _same_path(one: Array, other: Array) -> bool:
    """To within the rounding of another machine or another file format."""
    if one.shape[:-1] != other.shape[:-1]:
        return False
    size = 2 * max(one.shape[-1], other.shape[-1])
    one, other = np.fft.rfft(one, size), np.fft.rfft(other, size)
    return bool(np.linalg.norm(one - other) <= 1e-4 * np.linalg.norm(one))
