"""Exporting a system as it is made for a plant."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from ... import blocks as b
from ...blocks.design.responses import as_matrix
from ...runtime import DivergenceError, require, sample_rate, simulate
from ...runtime.language.flatten import flatten
from ...runtime.language.netlist import Netlist, Wire
from ...runtime.storage.files import PathLike
from ..cuts import cut
from ..graph import replace
from ..systems.feedforward import Neutralised
from ..systems.inputs import as_plant
from ..systems.recipe import prepare
from .exporting import TEST_LEVEL, Export, export

TEST_SAMPLES = 8192


def _input_of(port: str, netlist: Netlist) -> Wire:
    return netlist.instance("y").inputs[port]  # type: ignore[union-attr]


def export_system(
    system: Any,
    plant: b.Plant | str,
    folder: PathLike,
    precision: str = "float32",
    *,
    prefix: str = "controller",
    changes: dict[str, Any] | None = None,
    background: bool = False,
    tunable: Iterable[str] = (),
    budget: float | None = None,
    **options: Any,
) -> Export:
    """What ``antiphase export`` does. ``options`` are those of ``system``, and ``changes`` go to its controller.

    The self-test and the cost table use what the controller meets in a run on generated noise.
    """
    recipe = prepare(system, plant := as_plant(plant), **options)
    if recipe.controller and recipe.system.is_built_in and plant.feedback is not None:
        recipe = prepare(Neutralised(recipe.controller.but(**changes or {}), plant.measured()), plant)
        changes = None
    if recipe.controller and plant.primary is None:  # with no primary path, the noise reaches both microphones alike
        recipe.plant = plant.but(primary=as_matrix(plant.secondary)[:, [0] * plant.references])
    noise = b.PinkNoise(TEST_LEVEL) if plant.sources == 1 else b.WhiteNoise(TEST_LEVEL, plant.sources)
    graph = replace(
        recipe(noise) if recipe.controller else recipe.to_draw(), {f"y.{k}": v for k, v in (changes or {}).items()}
    )
    controller = flatten(graph).instance("y")
    require(controller, f"{recipe.name} has no signal y, so it has no controller to export.")
    assert controller
    ports = {port: functools.partial(_input_of, port) for port in controller.inputs}
    try:
        run = simulate(cut(graph, {}, ports), samples=TEST_SAMPLES, every=1, progress=False)
    except DivergenceError as error:
        raise DivergenceError(f"it is not exported, because {error}") from None
    fs = sample_rate(graph) / controller.period
    firmware: Any = {"prefix": prefix, "background": background, "tunable": tunable, "budget": budget}
    return export(controller.block, folder, fs, precision, inputs=dict(run), **firmware)
