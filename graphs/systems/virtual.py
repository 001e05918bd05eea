"""Calibrating virtual sensing, with microphones that stand at a plant's monitors for a while."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import blocks as b
from ...blocks.design.path_fitting import fit_paths
from ...blocks.design.responses import as_matrix, delayed, effective_length, power_of_two
from ...blocks.plants.measurement import SEED
from ...blocks.plants.plant import NO_MONITORS
from ...runtime import Array, require
from .inputs import as_plant, staged
from .recipe import prepare

TAIL, MOST_TAPS, SAMPLES_A_WEIGHT = 1e-3, 1024, 16
LOOK_AHEAD = 0.25  # of the observer's taps


def virtual_sensing(
    which: Any, noise: Any, plant: b.Plant | str, monitors: Any = None, *, seconds: float = 60.0, **options: Any
) -> b.VirtualSensing:
    """A system's controller, made to cancel at some of a plant's monitors, counted from 0. The default is all.

    The calibration measures the paths to those points, and listens there to ``seconds`` of the ``noise`` with the
    control off. After that, only the plant's own microphones are heard. ``options`` are those of ``system``.

    Sound may reach a monitor before it reaches the microphones. So a controller with a reference works on a late
    estimate, through a path that is just as late.
    """
    plant = as_plant(plant, noise)
    remote = plant.at_monitors(monitors).but(changes=())
    (source, placed), mics = staged(noise, plant), plant.channels[2]
    taps = min(power_of_two(effective_length(remote.measured().primary, TAIL)), MOST_TAPS)
    samples = round(seconds * plant.fs)
    require(
        samples >= SAMPLES_A_WEIGHT * taps * mics,
        f"calibrating needs {SAMPLES_A_WEIGHT * taps * mics / plant.fs:.3g} s.",
    )
    heard = _listened(source.process(fs=plant.fs, samples=samples, seed=SEED), placed, placed.at_monitors(monitors))
    controller = prepare(which, remote, **options).controller
    require(controller and "e" in controller.interface().inputs, "virtual sensing needs a controller with an input e.")
    assert controller
    late = round(LOOK_AHEAD * taps) if "x" in controller.interface().inputs else 0
    if late:
        paths = {name: delayed(getattr(remote, name), late) for name in ("primary", "secondary", "model")}
        remote = remote.but(**paths)
        controller = prepare(which, remote, **options).controller or controller
    observer = fit_paths(heard[:, :mics], np.roll(heard[:, mics:], late, axis=0), taps, taps).paths
    observer = observer if plant.is_multichannel else observer[0, 0]
    return b.VirtualSensing(controller, plant.measured().model, observer, remote.measured().model)


def _listened(noise: Array, plant: b.Plant, remote: b.Plant) -> Array:
    """A column for each of the plant's microphones, and then for each remote one. Each has its own hiss."""
    paths = {}
    for name in ("primary", "secondary"):
        rows = [as_matrix(getattr(one, name)) for one in (plant, remote)]
        length = max(row.shape[2] for row in rows)
        paths[name] = np.vstack([np.pad(row, [(0, 0), (0, 0), (0, length - row.shape[2])]) for row in rows])
    both = plant.but(**paths, **NO_MONITORS, model=None, changes=())
    return both.process(noise=noise, y=np.zeros((len(noise), plant.channels[1])), fs=plant.fs, seed=SEED).e
