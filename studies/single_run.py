"""The main job: one system on one noise, with its report and files."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .. import blocks as b
from ..blocks.files.selection import Selection
from ..blocks.files.sound import decode
from ..graphs import Graph, draw, replace
from ..graphs.systems.catalogue import DEFAULT_SYSTEM, as_system
from ..graphs.systems.inputs import as_plant, files_of, named_noises, noise_name, staged
from ..graphs.systems.recipe import OTHER_SOUNDS, Recipe, prepare
from ..graphs.systems.system import System
from ..runtime import require
from ..runtime.language.block import summary
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .analysis import fixed_loop
from .diagnosis import Diagnosis, diagnose
from .evaluation import NO_CONTROL, check_seconds, evaluate
from .plots import plot_bands, plot_by_frequency, plot_learning, plot_lines, plot_maps, plot_spectra
from .report import Report
from .result import Result
from .spool import FORMAT_VERSION, Spool

EXCERPT_SECONDS = 10.0
LOUDEST_DB = 1000
SPL = (
    "The level goes from {before_db:.1f} to {after_db:.1f} dB SPL, and from {before_dba:.1f} to {after_dba:.1f} dB(A)."
)


def run(
    noise: Any,
    out: PathLike,
    system: Any = DEFAULT_SYSTEM,
    plant: b.Plant | str = "duct",
    *,
    seconds: float | None = None,
    seed: int = 0,
    calibration: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> Result:
    """What ``antiphase run`` does. ``options`` are those of ``graphs.system``.

    It writes report.html, before.wav, after.wav, metrics.json and signals.npz. If the run diverges, they hold what
    came before, and the result says so. ``calibration`` is the dB SPL of an error signal whose RMS is 1. ``parameters``
    gives a value to any of those that a sweep can vary.
    """
    check_seconds(seconds)
    require(calibration is None or abs(calibration) < LOUDEST_DB, "a calibration is a level in dB SPL.")
    ((name, source),), chosen = named_noises({noise_name(noise): noise}).items(), as_system(system)
    plant = as_plant(plant, source)
    notes = [*plant.notes, *describe_noise(source, [chosen], plant)]
    sounds = {place: options.pop(place, None) for place in OTHER_SOUNDS}
    arguments, changes = chosen.settings(parameters or {})
    require("y.taps" not in changes, "give the length of the filter as taps, or with --taps.")
    notes += [f"Set: {', '.join(f'{n} = {summary(v)}' for n, v in parameters.items())}."] if parameters else []
    inputs = files_of(source, *sounds.values())
    with results_folder(out, inputs) as folder, contextlib.closing(Spool(folder)) as spool:
        recipe = prepare(chosen, plant, announce=announce, arguments=arguments, **options)
        graph, diagnosis = replace(recipe(source, **sounds), changes), None
        if recipe.controller:
            samples = round(3 * EXCERPT_SECONDS * min(plant.fs, 16000))
            noise = staged(source, plant)[0]
            samples = min(samples, len(noise.load(plant.fs))) if plant.recorded else samples
            diagnosis = diagnose(plant, noise.process(fs=plant.fs, seed=seed, samples=samples), recipe.taps)
        for line in [*notes, *(diagnosis.lines() if diagnosis else ())]:
            announce(line)
        result = evaluate(graph, recipe.taps, seconds=seconds, seed=seed, keep=spool.add)
        require(spool.rows, str(result.diverged))
        loop = fixed_loop(graph)
        result.notes += tuple(loop.lines() if loop else ())
        if calibration is not None and not result.diverged:
            result.notes += (SPL.format(**result.levels(calibration)),)
        told = len(notes)
        report = write_run(folder, recipe, name, graph, result, spool, notes, seed, calibration)
        for line in notes[told:]:
            announce(line)
        if loop:
            report.heading("The feedback loop")
            report.plot("bode", loop.plot())
            report.plot("nyquist", loop.plot_nyquist())
        if diagnosis:
            _add_limits(report, diagnosis)
        report.write(folder)
    return result


def write_run(
    folder: Path,
    recipe: Recipe,
    name: str,
    graph: Graph,
    result: Result,
    spool: Spool,
    notes: list[str],
    seed: int = 0,
    calibration: float | None = None,
) -> Report:
    """Writes the sound, the signals and the figures, and starts the report. It may add to ``notes``."""
    gain = spool.write_before_and_after()
    if gain < 1:
        notes.append(f"before.wav and after.wav are both scaled by {gain:.4g}, so that they do not clip.")
    spool.write_npz(folder / "signals.npz")
    (folder / "metrics.json").write_text(
        json.dumps(_metrics(recipe, name, result, seed, gain), indent=2) + "\n", "utf-8"
    )
    is_named = recipe.controller and recipe.plant.name not in name
    report = Report(f"{recipe.name} on {name}" + (f", {recipe.plant.name} plant" if is_named else ""))
    _add_result(report, recipe, result, notes)
    report.diagram(draw(graph))
    _add_details(report, recipe, result, spool, calibration)
    return report


def describe_noise(noise: Any, systems: list[System], plant: b.Plant) -> list[str]:
    """Says which channel is used, where there is a choice. A bad file fails here, before any training."""
    source = staged(noise, plant)[0]
    if any(system.is_built_in for system in systems):  # a user's own graph may have another rate
        source.process(fs=plant.fs, samples=1)
    if not (isinstance(source, b.NoiseSource) and source.is_file) or isinstance(source.channel, tuple):
        return []
    decoder = decode(Selection.parse(source.sound), source.channel, source.fs)
    choice = f"using channel {decoder.channel}. Choose another with --channel."
    return [f"{source.name} has {decoder.channels} channels: {choice}"] if decoder.channels > 1 else []


def _add_result(report: Report, recipe: Recipe, result: Result, notes: list[str]) -> None:
    if result.diverged:
        report.warning(f"{result.diverged[0].upper()}{result.diverged[1:]} What came before is kept.")
    else:
        report.table([result.titled()])
        report.text(
            f"The run lasts {result.samples / result.fs:.1f} s at {result.fs:g} Hz. Each figure in dB is against the "
            "same plant with its loudspeaker silent, and lower is better. The reduction, in dB and in dB(A), and the "
            "fixed filter's figure are for the last third."
        )
    for warning in result.warnings():
        report.warning(warning)
    report.text(*result.remarks())
    if recipe.trained:
        report.text(f"Trained on: {', '.join(recipe.trained.sound)}.", *recipe.trained.notes)
    report.text(*notes)


def _add_details(
    report: Report, recipe: Recipe, result: Result, spool: Spool, calibration: float | None = None
) -> None:
    report.heading("Reduction over time")
    report.plot("anr", plot_learning({recipe.name: result}))
    if not result.diverged:
        report.heading("Spectra in the last third")
        report.plot("spectra", plot_spectra({recipe.name: result}))
        report.plot("bands", plot_bands(result, calibration))
    report.heading("Listen")
    report.text(f"Up to the last {EXCERPT_SECONDS:g} s at the first microphone, both at one gain.")
    heard = {title: spool.tail(name, EXCERPT_SECONDS) for title, name in (("Before", NO_CONTROL), ("After", "e"))}
    report.players({title: sound.reshape(len(sound), -1)[:, 0] for title, sound in heard.items()}, result.fs)
    if field := result.sound_field:
        report.heading("Sound level across the room")
        zone = result.quiet_zone()
        report.plot("map", plot_maps(field.model, *zone.levels()))
        report.plot("zone", zone.plot())
        report.table(zone.rows())
        report.text(
            "At the first microphone's height, from {:g} to {:.0f} Hz, the band in which the wave model holds.".format(
                *field.model.band
            )
        )


def _add_limits(report: Report, diagnosis: Diagnosis) -> None:
    report.heading("What limits this plant")
    report.text(*diagnosis.lines())
    line = list(diagnosis.wiener_db), list(diagnosis.wiener_db.values())
    report.plot("taps", plot_lines({"Wiener": line}, "Taps", "Reduction (dB)"))
    if limit := diagnosis.coherence:
        curves = {"": [10 * np.log10(1 - limit.coherence)]}
        report.plot("coherence", plot_by_frequency(limit.frequencies, curves, "Limit set by coherence (dB)"))


def _metrics(recipe: Recipe, name: str, result: Result, seed: int, gain: float) -> dict[str, Any]:
    return {
        "format": "antiphase-run",
        "version": FORMAT_VERSION,
        **result.figures(),
        "diverged": result.diverged,
        "ideal": None if result.imperfections is None else not result.imperfections,
        "imperfections": result.imperfections,
        "notes": result.notes,
        "interventions": [one._asdict() for one in result.interventions],
        "system": recipe.name,
        "plant": recipe.plant.name if recipe.controller else "the graph's own",
        "noise": name,
        "taps": result.taps,
        "fs": result.fs,
        "seconds": result.samples / result.fs,
        "seed": seed,
        "wav_gain": gain,
        "nanoseconds_per_sample": round(result.nanoseconds_per_sample),
        "training": recipe.trained and {"sound": recipe.trained.sound, "notes": recipe.trained.notes},
    }
