"""Training a named system, on a user's recordings or on generated noise."""

from __future__ import annotations

import inspect
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ... import blocks as b
from ...blocks.design.responses import check_taps
from ...blocks.learned.clips import Clip, Clips
from ...runtime import Array, require, simulate
from ...runtime.errors import suggestion
from ...runtime.storage.cache import Cache
from ...runtime.storage.fingerprint import fingerprint, own_code
from ...runtime.storage.folders import Stored
from ..graph import Graph
from .catalogue import SYSTEMS, as_system, check_channels
from .fairness import check_trained_for
from .inputs import as_plant, as_plants, noise_name, recordings_in, staged, takes_turns
from .learned_values import KIND
from .system import System

GENERATED_CLIPS, GENERATED_SECONDS = 64, 4.0


def train(
    system: Any,
    noises: Iterable[Any] | None,
    plant: Any,
    *,
    taps: int | None = None,
    validation: float = 0.2,
    seed: int = 0,
    **options: Any,
) -> b.TrainedModel:
    """Train a learned system or a Torch block on files, folders, arrays, NoiseSources, Pairs, or generated noise.

    ``noises`` is None for the last of those.
    The last ``validation`` share of each recording decides when to stop. ``options`` go to the system's own training.
    Where several sources share one reference, recordings of one channel are played from each source in turn.

    A wiring that adapts is trained through its loop, on one plant or a list of them. ``learn`` names its parameters to
    learn, beside the weights of its Torch blocks.
    """
    chosen, given = as_system(system), None if noises is None else recordings_in(noises)
    if "learn" in options or not (chosen.training or chosen.is_built_in):
        return _through_the_loop(chosen, given, as_plants(plant, *given or ()), taps, validation, seed, options)
    learned = ", ".join(name for name, entry in SYSTEMS.items() if entry.training)
    require(chosen.training, f"{chosen.name} has nothing to train. These have: {learned}, and a Torch block.")
    plant = as_plant(plant, *given or ())
    check_channels(chosen, plant)
    taps = plant.taps if taps is None else taps
    check_taps(taps)
    trainer = _trainer(chosen)
    _check_options(chosen.name, trainer, options)
    heard = [
        _heard(noise, plant, seed + number, number)
        for number, noise in enumerate(_generated(plant, seed) if given is None else given)
    ]
    model = trainer(Clips(heard, validation), plant.measured(), taps, seed, **options, **chosen.for_trainer)
    model.sound = ["generated noise"] if given is None else [noise_name(noise) for noise in given]
    return model


def _through_the_loop(
    system: System,
    given: list[Any] | None,
    plants: list[b.Plant],
    taps: int | None,
    validation: float,
    seed: int,
    options: dict[str, Any],
) -> b.TrainedModel:
    from .loop_training import train_loop

    _check_options(
        system.name, train_loop, {name: value for name, value in options.items() if name not in ("learn", "seconds")}
    )
    noises = _generated(plants[0], seed) if given is None else given
    heard = [
        Clips([_heard(noise, plant, seed + k, k) for k, noise in enumerate(noises)], validation) for plant in plants
    ]
    model = train_loop(system, heard, [plant.measured() for plant in plants], taps, seed, **options)
    model.sound = ["generated noise"] if given is None else list(map(noise_name, given))
    return model


def _trainer(system: System) -> Callable[..., b.TrainedModel]:
    return pkgutil.resolve_name(f"{b.__name__}.learned.{system.trainer}")


def _generated(plant: b.Plant, seed: int) -> list[Array]:
    """Independent noise comes from each source that has a reference of its own. Other sources take turns."""
    require(plant.primary is not None, "with a recorded disturbance, train on recorded pairs, and give that model.")
    seconds = max(GENERATED_SECONDS, 8192 / plant.fs)
    each = [
        b.generated_noises(plant.fs, GENERATED_CLIPS, seconds, seed + k)
        for k in range(1 if takes_turns(plant) else plant.sources)
    ]
    return [np.column_stack(clips).squeeze() for clips in zip(*each, strict=True)]


def _heard(noise: Any, plant: b.Plant, seed: int, place: int) -> Clip:
    """A recording as the plant's microphones hear it with the control off.

    Where the measured primary path leads from the reference to d, that says all that a recording of d would.
    """
    source, plant = staged(noise, plant, place)
    require(isinstance(source, b.NoiseSource), "training takes recordings. For a generated source, use its process().")
    g = Graph(plant.fs)
    g.y = b.Constant(np.zeros(plant.secondary.shape[1:-1]))
    g.heard = plant.but(changes=()).wire(g, source(), g.y).x
    run = simulate(g, record=["heard", "e"], seed=seed, progress=False)
    return Clip(run["heard"], run["e"] if plant.primary is None or plant.reference is not None else None)


def _check_options(system: str, trainer: Callable[..., Any], options: dict[str, Any]) -> None:
    parameters = inspect.signature(trainer).parameters.values()
    defaults = {p.name: p.default for p in parameters if p.kind is p.KEYWORD_ONLY and p.default is not p.empty}
    for name, value in options.items():
        require(name in defaults, f"training {system} has no option '{name}'.{suggestion(name, defaults)}")
        fits = defaults[name] is None or np.asarray(value).dtype.kind == np.asarray(defaults[name]).dtype.kind
        require(fits, f"the option {name} takes a value such as {defaults[name]!r}, not {value!r}.")


def model_for(
    system: System, plant: b.Plant, given: Any, taps: int | None, other_plant: bool, announce: Callable[[str], None]
) -> b.TrainedModel | None:
    """The model that was given, or its folder, once it is checked. A learned system gets a default one."""
    model = given if given is None or isinstance(given, b.TrainedModel) else b.TrainedModel.load(given)
    if model and model.kind == KIND and not system.training:
        require(
            model.plant.fs == plant.fs,
            f"this model was trained at {model.plant.fs:g} Hz, and the plant runs at {plant.fs:g} Hz.",
        )
        if model.settings["plants"] == 1 and not other_plant:  # one that met several is meant for others too
            check_trained_for(model, plant)
        return model
    if not system.is_built_in and "trained" in system.wanted and not (system.training and model):
        return model
    if not system.training:
        require(model is None, f"{system.name} is not trained, so it takes no model.")
        return None
    model = model or _default_model(system, plant, taps or plant.taps, announce)
    require(
        model.kind == system.training,
        f"this model is for {model.kind}, and {system.name} needs one for {system.training}.",
    )
    require(
        model.plant.fs == plant.fs,
        f"this model was trained at {model.plant.fs:g} Hz, and the plant runs at {plant.fs:g} Hz.",
    )
    require(taps in (None, model.taps), f"this model was trained with {model.taps} taps, not {taps}.")
    require(model.plant.channels == plant.channels, "this model was trained for other numbers of channels.")
    if not other_plant:
        check_trained_for(model, plant)
    return model


def _default_model(system: System, plant: b.Plant, taps: int, announce: Callable[[str], None]) -> b.TrainedModel:
    """A model trained on generated noise. It is cached until the plant or Antiphase's code changes."""
    kind = system.training

    def trained() -> Stored:
        _trainer(system)  # without torch, say so first
        announce(f"No model given: training {kind} on generated noise for this plant. The result is cached.")
        return train(system, None, plant, taps=taps).stored()

    cache, key = Cache.named("models"), fingerprint(own_code(), kind, plant.training_key(), taps)
    if found := cache.get(key):
        announce(f"No model given: using the cached {kind} model, trained on generated noise for this plant.")
    return b.TrainedModel.from_stored(found or cache.fetch(key, trained))
