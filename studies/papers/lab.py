"""What the experiments share: recordings, trained models and measurements, each made once and kept for a resume."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ... import blocks as b
from ...blocks.files.readers import RECORDING_SUFFIXES
from ...graphs import SYSTEMS, Graph, train
from ...graphs.systems.recipe import Recipe, prepare
from ...runtime import AntiphaseError, Array, require
from ...runtime.language.design import Design
from ...runtime.storage.files import PathLike
from ...runtime.storage.fingerprint import fingerprint, own_code
from ...runtime.storage.folders import Stored
from ...runtime.storage.results import progress_in
from ..evaluation import evaluate
from ..noisex import BLOBS
from ..result import Result
from ..scores import settling_time

T = TypeVar("T")
SIZES = ("full", "quick", "smoke")
NOISEX_RATE = 19980.0  # of its .mat files, which store none
OTHER_NAMES = {"speech": ("speech", "libri"), "truck": ("truck",), "building": ("building", "jackhammer")}
UNREPEATED_SECONDS = {"machinegun": 9.0}  # from there on, the file reuses its bursts


class MissingRecordingsError(AntiphaseError):
    pass


class Lab:
    def __init__(self, data: PathLike, out: PathLike, size: str) -> None:
        require(size in SIZES, f"the size is one of {', '.join(SIZES)}.")
        self.data, self.size, self.finished = Path(data), size, progress_in(out)
        folders = [self.data, self.data / "noisex", self.data / "recordings"]
        self.files = [
            f for folder in folders for f in sorted(folder.glob("*")) if f.suffix.lower() in RECORDING_SUFFIXES
        ]

    def by_size(self, full: T, quick: T, smoke: T) -> T:
        return (full, quick, smoke)[SIZES.index(self.size)]

    def find(self, name: str) -> Path | None:
        starts = OTHER_NAMES.get(name, ())
        return next((f for f in self.files if f.stem.lower() == name or f.stem.lower().startswith(starts)), None)

    def need(self, *names: str) -> None:
        missing = [name for name in names if not self.find(name)]
        if missing:
            remedies = {
                "Run 'antiphase fetch noisex'." if n in BLOBS else f"Add a file called {n}.wav there." for n in missing
            }
            raise MissingRecordingsError(f"it needs {', '.join(missing)} in {self.data}. {' '.join(sorted(remedies))}")

    def clip(
        self, name: str, fs: float, seconds: float, band: tuple[float, float] | None = None, level: float = 0.1
    ) -> Array:
        """The start of a recording at an RMS level, cut before it repeats itself."""
        self.need(name)
        sound = b.NoiseSource(self.find(name), band, fs=NOISEX_RATE if name in BLOBS else None).load(fs)
        sound = sound[: round(min(seconds, UNREPEATED_SECONDS.get(name, seconds)) * fs)]
        return level * sound / np.sqrt(np.mean(sound**2))

    def once(self, key: Any, make: Callable[[], T]) -> T:
        """``make``'s result, which must survive JSON."""
        name = fingerprint(own_code(), [Design(item) if isinstance(item, Graph) else item for item in key])
        return self.finished.fetch(name, lambda: Stored({"value": make()}, {})).description["value"]

    def recipe(
        self, system: str, plant: b.Plant, clips: list[Array], taps: int | None = None, **options: Any
    ) -> Recipe:
        """A system made ready, and trained on the clips if it is a learned one."""
        kind = SYSTEMS[system].training
        if kind is None:
            return prepare(system, plant, taps=taps)

        def trained() -> Stored:
            return train(system, clips, plant, taps=taps, **options).stored()

        key = fingerprint(own_code(), kind, plant.training_key(), clips, taps, options)
        return prepare(system, plant, trained=b.TrainedModel.from_stored(self.finished.fetch(key, trained)))

    def measure(self, graph: Graph, taps: int, **options: Any) -> Result:
        key = fingerprint(own_code(), Design(graph), taps, options)
        return Result.from_stored(self.finished.fetch(key, lambda: evaluate(graph, taps, **options).stored()))


def anr_settling(result: Result) -> float | None:
    """The duct paper reads its times from its own smoothed curve."""
    return None if result.diverged or result.is_louder else settling_time(result.times, result.anr_db)


def mean_anr(result: Result, start: float, stop: float) -> float | None:
    """None if the run had diverged by then."""
    is_lost = result.diverged and (result.diverged_at or 0) <= stop
    return None if is_lost else float(result.anr_db[(result.times >= start) & (result.times <= stop)].mean())
