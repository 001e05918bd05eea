"""What training produces, and how it is stored."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...runtime import AntiphaseError, Array
from ...runtime.language.memory import frozen
from ...runtime.storage.files import PathLike
from ...runtime.storage.folders import Stored, load_folder, save_folder
from ..plants.plant import Plant

VERSION = 2
LIMITS = ("speaker_eta2", "primary_limit", "drive_limit")
ROUNDING = 1e-4  # of another machine or another file format
PLANT_PREFIX = "plant."
FELL_BACK = "fell_back"  # a setting: training found nothing better than the fixed filter that it started from
WORTHWHILE_DB = 0.1  # the least gain on validation sound for which an addition is kept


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
        self.arrays = _Named({name: frozen(np.asarray(array)) for name, array in self.arrays.items()})
        self.settings = _Named(self.settings)

    def save(self, folder: PathLike) -> None:
        """Write ``model.json`` and a safetensors file. Other files in the folder stay."""
        save_folder(folder, "model", VERSION, self.stored())

    def stored(self) -> Stored:
        plant = self.plant
        limits = {name: value for name in LIMITS if (value := getattr(plant, name)) < math.inf}
        description = {
            "kind": self.kind,
            "taps": self.taps,
            "plant": {
                "name": plant.name,
                "fs": plant.fs,
                "references": plant.references,
                "doubt": plant.doubt,
                **limits,
            },
            "settings": self.settings,
            "notes": self.notes,
            "sound": self.sound,
        }
        paths = {PLANT_PREFIX + "primary": plant.primary, PLANT_PREFIX + "secondary": plant.model}
        return Stored(description, self.arrays | {name: path for name, path in paths.items() if path is not None})

    @classmethod
    def load(cls, folder: PathLike) -> TrainedModel:
        try:
            return cls.from_stored(load_folder(folder, "model", VERSION))
        except (KeyError, TypeError, ValueError) as error:
            raise AntiphaseError(f"the model in {folder} is damaged: model.json lacks or garbles {error}.") from None

    @classmethod
    def from_stored(cls, stored: Stored) -> TrainedModel:
        header, arrays = stored.description, dict(stored.arrays)
        plant = Plant(
            arrays.pop(PLANT_PREFIX + "primary", None), arrays.pop(PLANT_PREFIX + "secondary"), **header["plant"]
        )
        texts = (list(map(str, header[name])) for name in ("notes", "sound"))
        return cls(str(header["kind"]), plant, int(header["taps"]), arrays, dict(header["settings"]), *texts)

    def caveats(self) -> list[str]:
        """What must be said beside any figure that it reaches."""
        said = f"The {self.kind} model has fallen back on its one fixed Wiener filter: training found nothing to add."
        return [said] if self.settings.get(FELL_BACK) else []

    def differences(self, plant: Plant) -> list[str]:
        """How a plant, as it was measured, differs from the one that this was trained for."""
        own, other = self.plant, plant.measured()
        allowed = ROUNDING + 3 * (own.doubt + other.doubt) ** 0.5
        found = {
            "primary path": not _same_path(own.primary, other.primary, allowed),
            "secondary-path model": not _same_path(own.model, other.model, allowed),
            "loudspeaker curve": own.speaker_eta2 != other.speaker_eta2,
            "primary path's saturation": own.primary_limit != other.primary_limit,
            "drive limit": own.drive_limit != other.drive_limit,
        }
        return [name for name, differs in found.items() if differs]


def _same_path(one: Array | None, other: Array | None, allowed: float) -> bool:
    """With a recorded disturbance there is no primary path to compare."""
    if one is None or other is None:
        return True
    size = 2 * max(one.shape[-1], other.shape[-1])
    one, other = np.fft.rfft(one, size), np.fft.rfft(other, size)
    return one.shape == other.shape and bool(np.linalg.norm(one - other) <= allowed * np.linalg.norm(one))
