"""A scene: a plant, a noise, their flaws and an upset, all of which follow from a seed and a number."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ... import blocks as b
from ...blocks.design.responses import as_matrix, delayed, onsets
from ...blocks.sources.corpus import log_uniform
from ...runtime import Array
from . import noises, plants

Random = np.random.Generator
RATES = {1000: 2, 2000: 3, 4000: 6, 8000: 4, 16000: 2, 22050: 0.5, 48000: 1}  # and how often each is drawn
TAPS = (32, 64, 128, 256, 512)
LEVELS = 1e-4, 1e4
UPSET_WITHIN = 0.15, 0.6  # as shares of the scene
CALM = "none"
CALM_SHARE = 0.35


@dataclass(frozen=True)
class Scene:
    """``level`` is the RMS of the noise, and ``traits`` names what else was drawn."""

    plant: b.Plant
    taps: int
    noise: Array
    at_error: Array | None
    upset_at: float | None
    level: float
    traits: dict[str, Any]


@dataclass(frozen=True)
class Scenery:
    """What scenes are drawn from: the generated ``kinds`` of plant, the ``plants`` given, and any ``recordings``."""

    seed: int
    seconds: float
    kinds: Sequence[str] = tuple(plants.KINDS)
    plants: Sequence[b.Plant] = ()
    recordings: Mapping[str, b.NoiseSource] = field(default_factory=dict)

    def scene(self, number: int) -> Scene:
        """Each trait has a generator of its own, so none depends on how another fell."""
        place, sound, flaws, trouble, size = np.random.default_rng([self.seed, number]).spawn(5)
        plant, other = self._plants(place)
        taps, level = int(size.choice(TAPS)), log_uniform(size, *LEVELS)
        times = np.arange(round(self.seconds * plant.fs)) / plant.fs
        name, noise = self._noise(sound, plant, times)
        traits: dict[str, Any] = {"plant": plant.name, "rate": plant.fs, "taps": taps, "noise": name}
        chosen = [flaw for flaw, share in FLAWS.items() if flaws.random() < share]
        for flaw in (flaw for flaw in chosen if flaw in PLANT_FLAWS):
            plant = PLANT_FLAWS[flaw](flaws, plant, level)
        noise = noise + flaws.uniform(1, 10) if "DC" in chosen else noise
        start = flaws.uniform(0.03, 0.2) * self.seconds if "silence first" in chosen else 0.0
        noise[times < start] = 0.0
        talker = level * flaws.uniform(0.1, 1) * noises.speech(flaws, plant.fs, times) if "a talker" in chosen else None
        upset, at = CALM if trouble.random() < CALM_SHARE else str(trouble.choice(list(UPSETS))), None
        if upset != CALM:
            at = trouble.uniform(*UPSET_WITHIN) * self.seconds
            plant = UPSETS[upset](trouble, plant, other, at)
        traits |= {"upset": upset, "flaws": tuple(chosen)}
        return Scene(plant, taps, level * noise, talker, at, level, traits)

    def _plants(self, random: Random) -> tuple[b.Plant, Callable[[], b.Plant]]:
        """A plant, and a way to draw another that it could turn into."""
        choice = int(random.integers(len(self.kinds) + len(self.plants)))
        if choice >= len(self.kinds):
            plant = self.plants[choice - len(self.kinds)]
            return plant, lambda: _moved(random, plant)
        kind, weights = self.kinds[choice], np.array(list(RATES.values()))
        plant = plants.drawn_plant(kind, random, float(random.choice(list(RATES), p=weights / weights.sum())))
        return plant, lambda: _moved(random, plant) if plant.is_multichannel else _another(random, plant, kind)

    def _noise(self, random: Random, plant: b.Plant, times: Array) -> tuple[str, Array]:
        """With an RMS of 1, and a column for each source if there are several."""
        name = str(random.choice([*noises.KINDS, *self.recordings]))

        def channel() -> Array:
            if name not in self.recordings:
                return noises.unit(noises.KINDS[name](random, plant.fs, times))
            recording = self.recordings[name].load(plant.fs)
            return noises.unit(np.resize(np.roll(recording, random.integers(len(recording))), len(times)))

        return name, channel() if plant.sources == 1 else np.stack([channel() for _ in range(plant.sources)], axis=1)


def is_calm(traits: Mapping[str, Any]) -> bool:
    return traits["upset"] == CALM and not set(WRONG_MODELS) & set(traits["flaws"])


def _another(random: Random, plant: b.Plant, kind: str) -> b.Plant:
    """Of the same kind, with a loudspeaker that is as strong."""
    other = plants.drawn_plant(kind, random, plant.fs)
    return other.but(secondary=other.secondary * np.linalg.norm(plant.secondary) / np.linalg.norm(other.secondary))


def _moved(random: Random, plant: b.Plant) -> b.Plant:
    """Each path gains an echo, and comes a little later."""

    def echoed(path: Array) -> Array:
        echo = delayed(path, int(random.integers(2, 20)))
        direct = np.pad(path, [(0, 0)] * (path.ndim - 1) + [(0, echo.shape[-1] - path.shape[-1])])
        return delayed(direct + random.uniform(-0.7, 0.7, (*path.shape[:-1], 1)) * echo, int(random.integers(4)))

    return plant.but(primary=echoed(plant.primary), secondary=echoed(plant.secondary))


def _feedback(random: Random, plant: b.Plant, strength: float) -> Array:
    """An echo from each loudspeaker to each reference, against the gain of the secondary path over the primary's."""
    references, speakers, _ = plant.channels
    gain = np.linalg.norm(plant.secondary) / np.linalg.norm(plant.primary) / math.sqrt(speakers)
    late = int(onsets(as_matrix(plant.secondary)).min() + random.integers(5, 40))
    return strength * gain * random.choice([-1, 1], (references, speakers, 1)) * np.eye(late + 1)[late]


def _usual_drive(plant: b.Plant, level: float) -> float:
    return level * float(np.linalg.norm(plant.primary) / np.linalg.norm(plant.secondary))


PLANT_FLAWS: dict[str, Callable[[Random, b.Plant, float], b.Plant]] = {
    "microphone noise": lambda random, plant, _: plant.but(snr_db=random.uniform(25, 60)),
    "latency": lambda random, plant, _: plant.with_latency(int(random.integers(1, 9))),
    "acoustic feedback": lambda random, plant, _: plant.but(
        feedback=_feedback(random, plant, random.uniform(0.1, 0.4))
    ),
    "a drive limit": lambda random, plant, level: plant.but(
        drive_limit=random.uniform(1, 6) * _usual_drive(plant, level)
    ),
    "saturation": lambda random, plant, level: plant.but(
        speaker_eta2=(random.uniform(1.5, 6) * _usual_drive(plant, level)) ** 2
    ),
    "a rough model": lambda random, plant, _: plant.with_model_error(
        random.uniform(0.7, 1.4), random.uniform(0, 0.3), random.uniform(-30, -15), int(random.integers(2**32))
    ),
    "a late model": lambda random, plant, _: plant.with_model_error(delay=random.uniform(1, 4)),
}
FLAWS = {
    "microphone noise": 0.7, "latency": 0.25, "acoustic feedback": 0.15, "a drive limit": 0.15, "saturation": 0.1,
    "a rough model": 0.2, "a late model": 0.1, "DC": 0.1, "silence first": 0.15, "a talker": 0.1,
}  # fmt: skip
WRONG_MODELS = ("a late model",)
MUTED_GAIN, LOUDER_GAIN, QUIETER_GAIN = 0.01, 2.5, 0.5
MUTE_SECONDS = 0.5, 5.0

Upset = Callable[[Random, b.Plant, Callable[[], b.Plant], float], b.Plant]


def _shift(gain: float = 1.0, latest: float = 0.0) -> Upset:
    return lambda random, plant, _, at: plant.changing(
        at, plant.with_secondary_shift(gain, random.uniform(latest / 6, latest))
    )


def _mute(random: Random, plant: b.Plant, other: Callable[[], b.Plant], at: float) -> b.Plant:
    return plant.changing(at, plant.with_secondary_shift(MUTED_GAIN)).changing(
        at + random.uniform(*MUTE_SECONDS), plant
    )


def _more_feedback(random: Random, plant: b.Plant, other: Callable[[], b.Plant], at: float) -> b.Plant:
    grown = _feedback(random, plant, random.uniform(0.15, 0.5)) if plant.feedback is None else 1.5 * plant.feedback
    return plant.changing(at, plant.but(feedback=grown))


UPSETS: dict[str, Upset] = {
    "a flipped loudspeaker": _shift(gain=-1.0),
    "a later loudspeaker": _shift(latest=6.0),
    "a louder loudspeaker": _shift(gain=LOUDER_GAIN),
    "a quieter loudspeaker": _shift(gain=QUIETER_GAIN),
    "a mute and its end": _mute,
    "more feedback": _more_feedback,
    "other paths": lambda random, plant, other, at: plant.changing(at, other().but(feedback=None)),
}
