"""Training a named system, on a user's recordings or on generated noise."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ... import blocks as b
from ...blocks.design.responses import check_taps
from ...blocks.files.arrays import ARRAY_SUFFIXES
from ...blocks.files.sound import SOUND_SUFFIXES
from ...blocks.learned.clips import Clips
from ...runtime import AntiphaseError, require
from ...runtime.errors import suggestion
from ...runtime.storage.cache import Cache
from ...runtime.storage.fingerprint import fingerprint, own_code
from ...runtime.storage.folders import Stored
from .catalogue import SYSTEMS, named_system

GENERATED_CLIPS, GENERATED_SECONDS = 64, 4.0
TRAINERS = {  # by name, because some import torch
    "wiener": ("clips", "train_wiener"),
    "cnn-gru": ("cnn_gru.training", "train_cnn_gru"),
    "danc": ("danc.training", "train_danc"),
    "gfanc-kalman": ("gfanc.training", "train_gfanc"),
    "vmd-gbdt": ("regressors.bank_training", "train_bank"),
    **dict.fromkeys(("random-forest", "svm", "ann"), ("regressors.rival_training", "train_rival")),
}


def recordings_in(noises: Any) -> list[Any]:
    """One noise or several, with each folder replaced by the recordings in and below it."""
    found: list[Any] = []
    for noise in noises if isinstance(noises, list | tuple) else [noises]:
        if isinstance(noise, str | Path) and Path(noise).is_dir():
            files = [f for f in sorted(Path(noise).rglob("*")) if f.is_file() and not f.name.startswith(".")]
            files = [file for file in files if file.suffix.lower() in (*SOUND_SUFFIXES, *ARRAY_SUFFIXES)]
            require(files, f"the folder {noise} holds no recordings.")
            found += files
        else:
            found.append(noise)
    return found


def train(
    system: str,
    noises: Iterable[Any] | None,
    plant: b.Plant,
    *,
    taps: int | None = None,
    validation: float = 0.2,
    seed: int = 0,
    **options: Any,
) -> b.TrainedModel:
    """Train a learned system for a plant, on files, folders, arrays or NoiseSources; with None, on generated noise.

    The last ``validation`` share of each recording decides when to stop. ``options`` go to the system's own training.
    """
    kind = named_system(system, plant).training
    learned = ", ".join(name for name, entry in SYSTEMS.items() if entry.training)
    if kind is None:
        raise AntiphaseError(f"{system} needs no training. These systems do: {learned}.")
    taps = plant.taps if taps is None else taps
    check_taps(taps)
    module, function = TRAINERS[kind]
    trainer = getattr(importlib.import_module(f"{b.__name__}.learned.{module}"), function)
    _check_options(system, trainer, options)
    if "kind" in inspect.signature(trainer).parameters:
        options["kind"] = kind
    if noises is None:
        clips, names = (
            b.generated_noises(plant.fs, GENERATED_CLIPS, max(GENERATED_SECONDS, 8192 / plant.fs), seed),
            ["generated noise"],
        )
    else:
        sources = [n if isinstance(n, b.NoiseSource) else b.NoiseSource(n) for n in recordings_in(noises)]
        clips, names = [source.load(plant.fs) for source in sources], [source.name for source in sources]
    model = trainer(Clips(clips, validation), plant, taps, seed, **options)
    model.sound = names
    return model


def _check_options(system: str, trainer: Callable[..., Any], options: dict[str, Any]) -> None:
    parameters = inspect.signature(trainer).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty}
    for name, value in options.items():
        require(name in defaults, f"training {system} has no option '{name}'.{suggestion(name, defaults)}")
        fits = defaults[name] is None or np.asarray(value).dtype.kind == np.asarray(defaults[name]).dtype.kind
        require(fits, f"the option {name} takes a value such as {defaults[name]!r}, not {value!r}.")


def default_model(kind: str, plant: b.Plant, taps: int, announce: Callable[[str], None]) -> b.TrainedModel:
    """A model trained on generated noise. It is cached until the plant or Antiphase's code changes."""

    def trained() -> Stored:
        importlib.import_module(f"{b.__name__}.learned.{TRAINERS[kind][0]}")  # without torch, say so first
        announce(f"No model given: training {kind} on generated noise for this plant. The result is cached.")
        return train(kind, None, plant, taps=taps).stored()

    cache, key = Cache.named("models"), fingerprint(own_code(), kind, plant.training_key(), taps)
    if found := cache.get(key):
        announce(f"No model given: using the cached {kind} model, trained on generated noise for this plant.")
    return b.TrainedModel.from_stored(found or cache.fetch(key, trained))


def check_model(
    model: b.TrainedModel, system: str, kind: str, plant: b.Plant, taps: int | None, other_plant: bool
) -> None:
    require(model.kind == kind, f"this model is for {model.kind}, and {system} needs one for {kind}.")
    require(
        model.plant.fs == plant.fs,
        f"this model was trained at {model.plant.fs:g} Hz, and the plant runs at {plant.fs:g} Hz.",
    )
    require(taps in (None, model.taps), f"this model was trained with {model.taps} taps, not {taps}.")
    differences = model.differences(plant)
    require(
        other_plant or not differences,
        f"this model was trained for the plant '{model.plant.name}', and '{plant.name}' differs in its "
        f"{' and '.join(differences)}. Train again, or allow it with --other-plant.",
    )
