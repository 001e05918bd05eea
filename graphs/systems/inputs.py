"""Noises and plants, from whatever they were given as."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ... import blocks as b
from ...blocks.files.readers import RECORDING_SUFFIXES
from ...blocks.files.selection import Selection
from ...runtime import Element, require
from ..user_code import load_named
from .catalogue import as_system
from .system import System


def as_source(noise: Any) -> Element:
    """A source as it is; a file or an array through NoiseSource."""
    return noise if isinstance(noise, Element) else b.NoiseSource(noise)


def takes_turns(plant: b.Plant) -> bool:
    """Whether several sources share one reference microphone."""
    return plant.sources > 1 and plant.references == 1


def staged(noise: Any, plant: b.Plant, place: int = 0) -> tuple[Element, b.Plant]:
    """The source for a noise, with the channels that the plant needs, and the plant that goes with it.

    Where sources take turns, a noise of one channel comes from the one that ``place`` counts round to.
    """
    if isinstance(noise, b.Pair):
        return noise.on(plant)
    source = as_source(noise)
    if takes_turns(plant):
        source = source.with_channels(None) if isinstance(source, b.NoiseSource) else source
        if source.process(fs=plant.fs, samples=1).ndim == 1:
            return source, plant.with_one_source(place % plant.sources)
    return source.with_channels(plant.sources) if isinstance(source, b.NoiseSource) else source, plant


def recordings_in(noises: Any) -> list[Any]:
    """One noise or several, with each folder replaced by the recordings in and below it."""
    found: list[Any] = []
    for noise in noises if isinstance(noises, list | tuple) else [noises]:
        if isinstance(noise, str | Path) and Path(noise).is_dir():
            files = [f for f in sorted(Path(noise).rglob("*")) if f.is_file() and not f.name.startswith(".")]
            files = [file for file in files if file.suffix.lower() in RECORDING_SUFFIXES]
            require(files, f"the folder {noise} holds no recordings.")
            found += files
        else:
            found.append(noise)
    return found


def noise_name(noise: Any) -> str:
    source = as_source(noise.reference if isinstance(noise, b.Pair) else noise)
    return source.name if isinstance(source, b.NoiseSource) else source.caption()


def files_of(*noises: Any) -> list[Path]:
    sides = [side for n in noises for side in ((n.reference, n.disturbance) if isinstance(n, b.Pair) else [n])]
    sounds = (side.sound if isinstance(side, b.NoiseSource) else side for side in sides)
    return [Selection.parse(sound).path for sound in sounds if isinstance(sound, str | Path)]


def named_noises(noises: Any) -> dict[str, Any]:
    """Sources and pairs by name. Equal names are numbered, so that none is lost."""
    given = list(noises.values()) if isinstance(noises, Mapping) else recordings_in(noises)
    names = list(map(_label, noises)) if isinstance(noises, Mapping) else numbered(map(noise_name, given))
    return {name: n if isinstance(n, b.Pair) else as_source(n) for name, n in zip(names, given, strict=True)}


def numbered(names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        options = itertools.chain([name], (f"{name} ({k})" for k in itertools.count(2)))
        found.append(next(option for option in options if option not in found))
    return found


def named_systems(systems: Any) -> dict[str, System]:
    """From a list, or from a dictionary that labels them."""
    chosen = list(map(as_system, systems.values() if isinstance(systems, Mapping) else systems))
    names = map(_label, systems) if isinstance(systems, Mapping) else numbered(system.name for system in chosen)
    return dict(zip(names, chosen, strict=True))


def _label(key: Any) -> str:
    return key if isinstance(key, str) else str(key)  # one that is marked as mathematics stays so


def as_plants(plants: Any, *noises: Any) -> list[b.Plant]:
    found = [as_plant(one, *noises) for one in (plants if isinstance(plants, list | tuple) else [plants])]
    require(found, "it needs at least one plant.")
    return found


def as_plant(plant: Any, *noises: Any) -> b.Plant:
    """A plant, its name, or ``"my_file.py:name"`` for a plant or a function that gives one.

    If the noises are recorded pairs, they take the place of the plant's primary path.
    """
    found: Any = plant
    if isinstance(plant, str):
        found = load_named(plant) if ".py:" in plant else b.named_plant(plant)
        found = found() if callable(found) and not isinstance(found, Element) else found
    require(isinstance(found, b.Plant), f"{plant if isinstance(plant, str) else type(plant).__name__} is not a Plant.")
    pairs = [noise for noise in noises if isinstance(noise, b.Pair)]
    require(len(pairs) in (0, len(noises)), "give recorded pairs or noises, not some of each.")
    return pairs[0].on(found)[1] if pairs else found
