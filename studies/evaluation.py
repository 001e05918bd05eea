"""Running a graph beside the same plant with its loudspeaker silent, and scoring the one against the other."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from .. import blocks as b
from ..graphs import Graph
from ..graphs.cuts import Place, cut, output_of, silence
from ..graphs.systems.own_graphs import controller_taps
from ..runtime import Array, DivergenceError, Run, Simulation, Source, Wiring, require
from ..runtime.engine.buffers import firings
from ..runtime.language.design import Design
from ..runtime.language.flatten import flatten
from ..runtime.language.netlist import Instance, Netlist
from ..runtime.language.order import dependencies
from ..runtime.limits import MAX_SECONDS
from ..runtime.progress import progress_bar
from . import interventions
from .meter import Meter
from .playback import Harm, playback_alone
from .quiet_zone import Field
from .result import Result
from .scores import magnitude, scored_start
from .wiener_figure import WienerFigure

PIECE = 2**15
RUNAWAY = 1e4  # the error's power against the loudest that the noise has been
DEFAULT_TAPS = 256
SIGNALS = ("x", "d", "y", "e")
NO_CONTROL, AT_MONITORS = "no_control", "no_control_at_monitors"


def check_seconds(seconds: float | None) -> None:
    require(
        seconds is None or 0 < seconds <= MAX_SECONDS, f"a run lasts more than 0 and at most {MAX_SECONDS} seconds."
    )


class Runs(NamedTuple):
    """A graph, its twin with no control, and one in which only its playback sounds, if it has any."""

    simulation: Simulation
    twin: Simulation
    playback: Simulation | None


def started(graph: Graph, seed: int = 0) -> Runs:
    """The twin has the same noise at its microphones, by name and seed."""
    netlist = flatten(graph)
    names = [name for name in SIGNALS if name in dir(graph) or name in ("y", "e")]
    record = [*names, *_monitors(netlist), *interventions.reason_signals(netlist)]
    simulation = Simulation(graph, seed=seed, record=record, every=1)
    twin = Simulation(_silenced(graph, simulation.design), seed=seed, every=1)
    alone = playback_alone(graph, simulation.design, twin.design, NO_CONTROL, ["e", *_monitors(netlist)])
    return Runs(simulation, twin, Simulation(alone, seed=seed, every=1) if alone else None)


def _plants(netlist: Netlist) -> dict[str, b.Plant]:
    return {name: one.block for name, one in netlist.wirings.items() if isinstance(one.block, b.Plant)}


def _monitors(netlist: Netlist) -> list[str]:
    """The signal of that name, in the graph or in its Plant."""
    return [name for name in ("monitors", *(f"{n}.monitors" for n in _plants(netlist))) if name in netlist.signals][:1]


def _silenced(graph: Graph, design: Design) -> Graph:
    paths = [name for name, instance in design.netlist.wirings.items() if isinstance(instance.block, b.SecondaryPath)]
    drives = ["y", "playback"] if "playback" in design.netlist.signals else ["y"]
    stand_ins = {place: silence(design, place) for place in (*drives, *map(output_of, paths))}
    reference, monitors = _reference(design.netlist), _monitors(design.netlist)
    kept = {NO_CONTROL: "e", **({"heard": reference} if reference else {})}
    return cut(graph, stand_ins, kept | ({AT_MONITORS: monitors[0]} if monitors else {}))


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
    paths: dict[float, Array] | None = None,
) -> Result:
    """Run a graph that has the signals y and e, and score its last third, or from ``start`` seconds on.

    ``wiener_db`` is for the best causal fixed filter of ``taps`` taps, by default as many as the block behind y or
    its trained model has, or else 256. An error 40 dB above the noise counts as divergence. ``keep`` is given each
    piece of the run. Playback is taken off the error before it is scored. Runs that differ only in their noise may
    share one dictionary of ``paths``, so that the way from y to e is found once.
    """
    simulation, twin, playback = started(graph, seed)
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
    result.notes = (*graph._notes, *_caveats(graph, design.netlist))
    bound = WienerFigure(graph, result.taps, first / fs, {} if paths is None else paths) if wiener else None
    meter, spent = Meter(result.fs, firings(0, samples, error.period)), 0
    stepped_in: dict[str, list[Any]] = {name: [] for name in interventions.reason_signals(design.netlist)}
    monitors, harm = _monitors(design.netlist), Harm(result.fs)
    plant = graph._plant or next(iter(_plants(design.netlist).values()), None)
    field = Field(plant) if plant and plant.wave_model and not plant.changes and "x" in simulation.recorded else None
    with progress_bar("Simulating", samples) as report:
        while simulation.position < samples and not result.diverged:
            scored, began = simulation.position >= first, time.perf_counter_ns()
            run, failure = _advanced(simulation, min(PIECE, (samples if scored else first) - simulation.position))
            spent += time.perf_counter_ns() - began
            result.saturations |= run.saturations
            if failure:
                result.diverged, result.diverged_at = str(failure), failure.seconds
            if not run.samples:
                break
            silent = twin.advance(samples=run.samples, progress=False)
            wanted = playback.advance(samples=run.samples, progress=False) if playback else {}
            e, before = run["e"] - wanted.get("e", 0.0), silent[NO_CONTROL]
            if scored and playback:
                harm.add(wanted["e"], e)
            for name in monitors if scored else ():
                meter.add_monitors(run[name] - wanted.get(name, 0.0), silent[AT_MONITORS])
            if field:
                field.add(run["x"], run["y"], scored)
            meter.add(e, before, run["d"] if "d" in run and run["d"].shape == e.shape else before, run["y"], scored)
            for name, found in stepped_in.items():
                interventions.extend(found, run, name)
            if bound:
                bound.add(silent.get("heard"), before, scored)
            if keep:
                keep(run | _with_playback(silent, wanted.get("e")))
            if (when := _runaway(e, run, meter.peaks[1])) is not None and not (failure and failure.seconds <= when):
                seen = "the signal 'e' is 40 dB above the noise"
                result.diverged_at, result.diverged = simulation._explained(round(when * fs), seen, None, {})
            report(simulation.position)
    require(result.diverged or meter.scored[1], "the noise is silent at the microphone in the part that is scored.")
    meter.fill(result)
    if not result.diverged:
        result.playback_harm_db, result.sound_field = harm.decibels(), field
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


def _caveats(graph: Graph, netlist: Netlist) -> list[str]:
    """Those of its trained models, unless each block that ran one has been replaced."""
    lines = list(dict.fromkeys(line for model in _models(netlist) for line in model.caveats()))
    if not (lines and graph._edits):
        return lines
    written = graph._changed({})
    written._edits, written._changes = (), {}
    holders, left = (
        {
            name
            for name, one in found.wirings.items()
            if any(isinstance(v, b.TrainedModel) for v in one.block.parameters().values())
        }
        for found in (flatten(written), netlist)
    )
    innermost = {name for name in holders if not any(other.startswith(f"{name}.") for other in holders)}
    return lines if left & innermost or left - holders else []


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


def _with_playback(silent: Run, heard: Array | None) -> Run:
    if heard is not None:
        silent[NO_CONTROL][:] += heard
    return silent


def _runaway(e: Array, run: Run, loudest: float) -> float | None:
    if not (len(e) and np.square(e).mean() > RUNAWAY * loudest**2 > 0):
        return None
    return float(run.times("e")[np.argmax(magnitude(e) ** 2 > RUNAWAY * loudest**2)])
