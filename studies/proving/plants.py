"""Plants drawn at random. Each function takes a random generator and a rate, and gives the two paths."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import scipy

from ... import blocks as b
from ...blocks.design.responses import delayed, effective_length
from ...blocks.sources.corpus import log_uniform
from ...runtime import Array

Random = np.random.Generator
Acoustics = Callable[[Random, float], tuple[Array, Array]]
LONGEST_PATH = 1024
NEGLIGIBLE_TAIL = 1e-7  # of a path's energy
DUCT_RATE = 4000.0  # at any other rate, the duct is a scale model of one at this rate
LONGEST_DELAY_SECONDS = 0.03


def duct(random: Random, fs: float) -> tuple[Array, Array]:
    bend, speaker, mic, end = np.cumsum(random.uniform([0.2, 0.5, 0.2, 0.1], [1.8, 1.5, 0.8, 0.5]))
    plant = b.Duct(bend, speaker, mic, end, fan_reflection=random.uniform(0, 0.5)).plant(DUCT_RATE)
    return plant.primary, plant.secondary


def room(random: Random, fs: float) -> tuple[Array, Array]:
    """A direct sound, and a diffuse tail that is stronger for the distant source."""
    decay = min(random.uniform(0.004, 0.03) * fs, LONGEST_PATH / 8)

    def path(tail_energy: float) -> Array:
        tail = random.standard_normal(round(8 * decay)) * np.exp(-np.arange(round(8 * decay)) / decay)
        return np.concatenate([[1.0], tail * tail_energy**0.5 / np.linalg.norm(tail)])

    return _placed(random, fs, path(random.uniform(0.5, 3)), path(random.uniform(0.02, 0.5)))


def modes(random: Random, fs: float) -> tuple[Array, Array]:
    return _placed(random, fs, *_resonances(random, 2))


def long_delay(random: Random, fs: float) -> tuple[Array, Array]:
    late = min(random.uniform(0.3, 1) * LONGEST_DELAY_SECONDS * fs, LONGEST_PATH / 2)
    primary, secondary = modes(random, fs)
    return delayed(primary, round(late)), delayed(secondary, round(late))


def no_lead(random: Random, fs: float) -> tuple[Array, Array]:
    """The noise reaches the microphone before any answer to it can."""
    primary, secondary = _resonances(random, 2)
    return _placed(random, fs, primary, secondary, lead=-random.uniform(0, 12))


def non_minimum_phase(random: Random, fs: float) -> tuple[Array, Array]:
    """An echo of the loudspeaker is louder than its direct sound."""
    primary, secondary = modes(random, fs)
    echo = np.zeros(random.integers(2, 12))
    echo[[0, -1]] = random.uniform(0.3, 0.8) * random.choice([-1, 1]), 1.0
    return primary, np.convolve(secondary, echo)


def earbud(random: Random, fs: float) -> tuple[Array, Array]:
    """A seal that lets the low frequencies through, and hardly any lead."""
    corner = min(random.uniform(150, 600), fs / 8)
    sealed = scipy.signal.lfilter(*scipy.signal.butter(1, corner, fs=fs), scipy.signal.unit_impulse(LONGEST_PATH))
    (shell,) = _resonances(random, 1, strength=0.3)
    return _placed(random, fs, np.convolve(sealed, shell), _resonances(random, 1, 0.3)[0], random.uniform(-2, 4))


def several_channels(random: Random, fs: float) -> tuple[Array, Array]:
    references, speakers = int(random.integers(1, 3)), int(random.integers(2, 4))
    mics = speakers + int(random.integers(2))

    def matrix(inputs: int, is_secondary: bool) -> Array:
        paths = [modes(random, fs)[is_secondary] for _ in range(mics * inputs)]
        longest = max(map(len, paths))
        found = np.array([np.pad(path, (0, longest - len(path))) for path in paths]).reshape(mics, inputs, -1)
        return found * (0.4 + 0.6 * np.eye(mics, inputs))[..., None]

    return matrix(references, False), matrix(speakers, True)


KINDS: dict[str, Acoustics] = {
    kind.__name__.replace("_", " "): kind
    for kind in (duct, room, modes, long_delay, no_lead, non_minimum_phase, earbud, several_channels)
}


def drawn_plant(kind: str, random: Random, fs: float) -> b.Plant:
    primary, secondary = (
        path[..., : min(effective_length(path, NEGLIGIBLE_TAIL), LONGEST_PATH)] for path in KINDS[kind](random, fs)
    )
    return b.Plant(primary, secondary * log_uniform(random, 0.3, 3), fs, kind)


def _resonances(random: Random, count: int, strength: float = 1.0) -> Array:
    """Paths that share their modes, and differ in how strongly they meet each."""
    times, number = np.arange(LONGEST_PATH // 4), random.integers(2, 7)
    angles, decays = random.uniform(0.05, 2.2, (number, 1)), random.uniform(4, 30, (number, 1))
    shapes = np.exp(-times / decays) * np.cos(angles * times) / np.sqrt(decays)
    return scipy.signal.unit_impulse(len(times)) + strength * random.uniform(-0.4, 1, (count, number)) @ shapes


def _placed(
    random: Random, fs: float, primary: Array, secondary: Array, lead: float | None = None
) -> tuple[Array, Array]:
    """With a loudspeaker that has no bass, and with the time that each sound takes. ``lead`` is in samples."""
    band = min(random.uniform(20, 80), fs / 40), random.uniform(0.3, 0.45) * fs
    speaker = scipy.signal.butter(random.integers(1, 3), band, "bandpass", fs=fs, output="sos")
    secondary = scipy.signal.sosfilt(speaker, np.pad(secondary, (0, LONGEST_PATH)))
    late = int(random.integers(1, 16))
    lead = random.uniform(16, 40) if lead is None else lead
    paths = delayed(primary, max(round(late + lead), 0)), delayed(secondary, late)
    return paths[0] / np.linalg.norm(paths[0]), paths[1] / np.linalg.norm(paths[1])
