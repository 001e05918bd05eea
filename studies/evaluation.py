"""Running a graph beside the same plant with its loudspeaker silent, and scoring the one against the other."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any

import networkx as nx
import numpy as np

from .. import blocks as b
from ..graphs import Graph
from ..graphs.cuts import Place, cut, output_of, silence
from ..graphs.systems.own_graphs import controller_taps
from ..runtime import DivergenceError, Run, Simulation, Source, Wiring, require
from ..runtime.engine.buffers import firings
from ..runtime.language.design import Design
from ..runtime.language.flatten import flatten
from ..runtime.language.netlist import Instance, Netlist
from ..runtime.language.order import dependencies
from ..runtime.limits import MAX_SECONDS
from ..runtime.progress import progress_bar
from . import interventions
from .meter import Meter
from .result import Result
from .scores import magnitude, scored_start
from .wiener_figure import WienerFigure

PIECE = 2**15
RUNAWAY = 1e4  # the error's power against the loudest that the noise has been
DEFAULT_TAPS = 256
SIGNALS = ("x", "d", "y", "e")
NO_CONTROL = "no_control"


def check_seconds(seconds: float | None) -> None:
    require(
        seconds is None or 0 < seconds <= MAX_SECONDS, f"a run lasts more than 0 and at most {MAX_SECONDS} seconds."
    )


def started(graph: Graph, seed: int = 0) -> tuple[Simulation, Simulation]:
    """A graph, and its twin with no control. The twin has the same noise at its microphones, by name and seed."""
    names = [name for name in SIGNALS if name in dir(graph) or name in ("y", "e")]
    simulation = Simulation(graph, seed=seed, record=[*names, *interventions.reason_signals(flatten(graph))], every=1)
    return simulation, Simulation(_silenced(graph, simulation.design), seed=seed, every=1)


def _silenced(graph: Graph, design: Design) -> Graph:
    paths = [name for name, instance in design.netlist.wirings.items() if isinstance(instance.block, b.SecondaryPath)]
    stand_ins = {place: silence(design, place) for place in ("y", *map(output_of, paths))}
    reference = _reference(design.netlist)
    return cut(graph, stand_ins, {NO_CONTROL: "e", **({"heard": reference} if reference else {})})


def _reference(netlist: Netlist) -> Place | None:
    """What the controller hears: its input x, or else the signal x. One that has only the input e hears no more."""
    controller = netlist.instance("y")
    assert controller
    ports = list(controller.block.interface().inputs)
    # A plain filter calls its input x whatever that is, so it may be only the last piece of a controller.
    if "x" in ports and (isinstance(controller.block, Wiring) or len(ports) > 1 or _is_sensed(netlist, controller)):
        return lambda netlist: netlist.instance("y").inputs["x"]
    return "x" if "x" in netlist.signals and ports != ["e"] else None


def _is_sensed(netlist: Netlist, controller: Instance) -> bool:
    """Whether only sources, sums, choices of a channel and acoustics come before a block."""
    outer = {name: instance.lineage() for name, instance in netlist.primitives.items()}
    before = nx.ancestors(dependencies(netlist, direct_only=True), controller.name)
    return all(
        isinstance(outer[name][-1].block, Source | b.Add | b.Gain | b.Constant | b.Select)
        or any(i.block.acoustic for i in outer[name])
        for name in before
    )


def evaluate(
    graph: Graph,
    taps: int | None = None,
    *,
    seconds: float | None = None,
    seed: int = 0,
    start: float | None = None,
    wiener: bool = True,
    keep: Callable[[Run], None] | None = None,
) -> Result:
    """Run a graph that has the signals y and e, and score its last third, or from ``start`` seconds on.

    ``wiener_db`` is for the best causal fixed filter of ``taps`` taps, by default as many as the block behind y or
    its trained model has, or else 256. An error 40 dB above the noise counts as divergence. ``keep`` is given each
    piece of the run.
    """
    simulation, twin = started(graph, seed)
    require(seconds is not None or simulation.duration, "say how long to run: the noise has no length of its own.")
    check_seconds(seconds)
    fs, design = simulation.fs, simulation.design
    samples = max(round(seconds * fs), 1) if seconds else simulation.duration or 0
    first = scored_start(samples) if start is None else round(start * fs)
    require(0 <= first < samples, "the scored part must start within the run.")
    error = design.type_of(design.netlist.wire("e"))
    require(error.period and error.number is not complex, "the error e must be a real signal.")
    result = Result(fs / error.period, 0, taps or controller_taps(graph) or _filter_taps(design.netlist))
    result.imperfections = graph._plant and tuple(graph._plant.imperfections())
    result.notes = tuple(dict.fromkeys(line for model in _models(design.netlist) for line in model.caveats()))
    bound = WienerFigure(graph, result.taps, first / fs) if wiener else None
    meter, spent = Meter(result.fs, firings(0, samples, error.period)), 0
    stepped_in: dict[str, list[Any]] = {name: [] for name in simulation.recorded if name not in SIGNALS}
    with progress_bar("Simulating", samples) as report:
        while simulation.position < samples and not result.diverged:
            scored, began = simulation.position >= first, time.perf_counter_ns()
            run, failure = _advanced(simulation, min(PIECE, (samples if scored else first) - simulation.position))
            spent += time.perf_counter_ns() - began
            if failure:
                result.diverged, result.diverged_at = str(failure), failure.seconds
            if not run.samples:
                break
            silent = twin.advance(samples=run.samples, progress=False)
            e, before = run["e"], silent[NO_CONTROL]
            meter.add(e, before, run["d"] if "d" in run and run["d"].shape == e.shape else before, run["y"], scored)
            for name, found in stepped_in.items():
                interventions.extend(found, run, name)
            if bound:
                bound.add(silent.get("heard"), before, scored)
            if keep:
                keep(run | silent)
            if (when := _runaway(run, meter.peaks[1])) is not None and not (failure and failure.seconds <= when):
                seen = "the signal 'e' is 40 dB above the noise"
                result.diverged_at, result.diverged = simulation._explained(round(when * fs), seen, None, {})
            report(simulation.position)
    require(result.diverged or meter.scored[1], "the noise is silent at the microphone in the part that is scored.")
    meter.fill(result)
    result.interventions = tuple(sorted(itertools.chain(*stepped_in.values())))
    result.nanoseconds_per_sample = spent / max(result.samples, 1)
    recording = twin.duration and twin.duration / fs
    if recording and samples > (twin.duration or 0):
        result.notes += (f"The recording lasts {recording:.3g} s, and is repeated.",)
    if bound and not result.diverged:
        bound.fill(result, recording)
    return result


def _models(netlist: Netlist) -> list[b.TrainedModel]:
    values = (value for instance in netlist.wirings.values() for value in instance.block.parameters().values())
    return [value for value in values if isinstance(value, b.TrainedModel)]


def _filter_taps(netlist: Netlist) -> int:
    controller = netlist.instance("y")
    if controller and isinstance(slow := controller.block, b.AtRate) and (taps := controller_taps(slow.block)):
        return round(taps * netlist.fs / slow.fs)  # as long in time
    if controller and isinstance(controller.block, b.FIR) and controller.block.response.shape[-1] > DEFAULT_TAPS:
        return controller.block.response.shape[-1]
    return next((model.taps for model in _models(netlist)), DEFAULT_TAPS)


def _advanced(simulation: Simulation, samples: int) -> tuple[Run, DivergenceError | None]:
    try:
        return simulation.advance(samples=samples, progress=False), None
    except DivergenceError as error:
        assert error.run is not None
        return error.run, error


def _runaway(run: Run, loudest: float) -> float | None:
    e = run["e"]
    if not (len(e) and np.square(e).mean() > RUNAWAY * loudest**2 > 0):
        return None
    return float(run.times("e")[np.argmax(magnitude(e) ** 2 > RUNAWAY * loudest**2)])
