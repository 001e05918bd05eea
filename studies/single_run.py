"""The main job: one system on one noise, with its report and files."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from typing import Any

from .. import blocks as b
from ..blocks.files.selection import Selection
from ..blocks.files.sound import decode
from ..graphs import draw
from ..graphs.systems.building import Recipe, as_plant, prepare
from ..graphs.systems.catalogue import DEFAULT_SYSTEM, SYSTEMS
from ..graphs.systems.feedforward import as_source
from ..runtime import Element, require
from ..runtime.storage.files import PathLike
from .diagnosis import Diagnosis, diagnose
from .evaluation import Result, check_seconds, evaluate
from .output import results_folder
from .plots import plot_anr, plot_lines, plot_maps, plot_spectra
from .report import Report
from .spool import FORMAT_VERSION, Spool

EXCERPT_SECONDS = 10.0


def run(
    noise: Any,
    out: PathLike,
    system: Any = DEFAULT_SYSTEM,
    plant: b.Plant | str = "duct",
    *,
    seconds: float | None = None,
    seed: int = 0,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> Result:
    """What ``antiphase run`` does. ``options`` are those of ``graphs.system``.

    It writes report.html, before.wav, after.wav, metrics.json and signals.npz. If the run diverges, they hold what
    came before, and the result says so.
    """
    check_seconds(seconds)
    source, plant = as_source(noise), as_plant(plant)
    check_noise(source, [system], plant)
    notes = describe_noise(source)
    with results_folder(out) as folder, contextlib.closing(Spool(folder)) as spool:
        recipe = prepare(system, plant, announce=announce, **options)
        graph = recipe(source)
        diagnosis = None
        if isinstance(recipe.made, Element):
            samples = round(3 * EXCERPT_SECONDS * min(plant.fs, 16000))
            diagnosis = diagnose(plant, source.process(fs=plant.fs, seed=seed, samples=samples), recipe.taps)
        for line in [*notes, *(diagnosis.lines() if diagnosis else ())]:
            announce(line)
        result = evaluate(graph, recipe.taps, seconds=seconds, seed=seed, keep=spool.add)
        require(spool.samples, str(result.diverged))
        gain = spool.write_before_and_after()
        if gain < 1:
            notes.append(f"before.wav and after.wav are both scaled by {gain:.4g}, so that they do not clip.")
            announce(notes[-1])
        spool.write_npz(folder / "signals.npz")
        (folder / "metrics.json").write_text(
            json.dumps(_metrics(recipe, source, result, seed, gain), indent=2) + "\n", "utf-8"
        )
        report = Report(f"{recipe.name} on {noise_name(source)}" + f", {plant.name} plant" * bool(diagnosis))
        add_result(report, recipe, result, notes)
        report.diagram(draw(graph))
        add_details(report, recipe, result, spool)
        if diagnosis:
            _add_limits(report, diagnosis)
        report.write(folder)
    return result


def check_noise(source: Element, systems: list[Any], plant: b.Plant) -> None:
    """So that a bad file fails before any training. A user's own graph may have another rate, and trains nothing."""
    if any(isinstance(which, str) and which in SYSTEMS for which in systems):
        source.process(fs=plant.fs, samples=1)


def noise_name(source: Element) -> str:
    return source.name if isinstance(source, b.NoiseSource) else source.caption()


def describe_noise(source: Element) -> list[str]:
    """Says which channel is used, where there is a choice."""
    if not (isinstance(source, b.NoiseSource) and source.is_file):
        return []
    decoder = decode(Selection.parse(source.sound), source.channel, source.fs)
    if decoder.channels == 1:
        return []
    return [
        f"{source.name} has {decoder.channels} channels: using channel {decoder.channel}. Choose another with "
        "--channel."
    ]


def add_result(report: Report, recipe: Recipe, result: Result, notes: list[str]) -> None:
    if result.diverged:
        report.warning(f"{result.diverged[0].upper()}{result.diverged[1:]} What came before is kept.")
    else:
        names = "Reduction (NMSE, dB)", f"Best fixed causal filter, {result.taps} taps (dB)", "Settles in (s)"
        report.table([dict(zip(names, (result.nmse_db, result.wiener_db, result.settling_seconds), strict=True))])
        report.text(
            f"Both figures are for the last third of {result.samples / result.fs:.1f} s at {result.fs:g} Hz. Lower is "
            "better. The fixed filter is fitted to that very sound, with a linear loudspeaker."
            + " The sound is short against the filter, so its figure flatters it."
            * result.is_short
        )
    if result.is_louder:
        report.warning("The controller makes the noise louder. It may be diverging slowly.")
    if recipe.trained:
        report.text(f"Trained on: {', '.join(recipe.trained.sound)}.", *recipe.trained.notes)
    report.text(*notes)


def add_details(report: Report, recipe: Recipe, result: Result, spool: Spool) -> None:
    report.heading("Reduction over time")
    report.plot("anr", plot_anr({recipe.name: result}))
    if not result.diverged:
        report.heading("Spectra in the last third")
        report.plot("spectra", plot_spectra({recipe.name: result}))
    report.heading("Listen")
    report.text(f"Up to the last {EXCERPT_SECONDS:g} s at the first microphone, both at one gain.")
    heard = {title: spool.tail(name, EXCERPT_SECONDS) for title, name in (("Before", "d"), ("After", "e"))}
    report.players({title: sound.reshape(len(sound), -1)[:, 0] for title, sound in heard.items()}, result.fs)
    plant = recipe.plant
    if plant.wave_model and isinstance(recipe.made, Element) and not (result.diverged or plant.changed):
        report.heading("Sound level across the room")
        x, y = spool.tail("x", EXCERPT_SECONDS), spool.tail("y", EXCERPT_SECONDS)
        maps = plant.wave_model.level_maps(
            plant.radiated(x), plant.loudspeaker(y), min(result.samples // 3 + 1, len(x) // 2)
        )
        report.plot("map", plot_maps(plant.wave_model, *maps))
        report.text(
            "At the microphone's height, from {:g} to {:.0f} Hz, the band in which the wave model holds.".format(
                *plant.wave_model.band
            )
        )


def _add_limits(report: Report, diagnosis: Diagnosis) -> None:
    report.heading("What limits this plant")
    report.text(*diagnosis.lines())
    line = list(diagnosis.wiener_db), list(diagnosis.wiener_db.values())
    report.plot("taps", plot_lines({"Wiener": line}, "Taps", "Reduction (dB)"))


def _metrics(recipe: Recipe, source: Element, result: Result, seed: int, gain: float) -> dict[str, Any]:
    return {
        "format": "antiphase-run",
        "version": FORMAT_VERSION,
        "nmse_db": result.nmse_db,
        "wiener_db": result.wiener_db,
        "diverged": result.diverged,
        "settling_seconds": result.settling_seconds,
        "system": recipe.name,
        "plant": recipe.plant.name if isinstance(recipe.made, Element) else "the graph's own",
        "noise": noise_name(source),
        "taps": result.taps,
        "fs": result.fs,
        "seconds": result.samples / result.fs,
        "seed": seed,
        "wav_gain": gain,
        "nanoseconds_per_sample": round(result.nanoseconds_per_sample),
        "training": recipe.trained and {"sound": recipe.trained.sound, "notes": recipe.trained.notes},
    }
