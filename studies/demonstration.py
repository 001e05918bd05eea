"""Both papers' systems on generated noise, with nothing to download."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Callable
from pathlib import Path

from .. import blocks as b
from ..graphs import draw, system, train
from ..graphs.systems.recipe import prepare
from ..runtime import Array, simulate
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .evaluation import NO_CONTROL, evaluate
from .plots import plot_learning, plot_lines, plot_spectra, plot_spectrogram
from .report import Report
from .result import Result
from .spool import Spool

SECONDS, TRAINING_SECONDS, TURN_SECONDS = 12.0, 15.0, 8.0


def demo(out: PathLike, announce: Callable[[str], None] = print) -> dict[str, Result]:
    """Write report.html, and the duct's sound before and after. Without torch, ASL-FxLMS stands in for the hybrid."""
    report = Report("Antiphase: generated noise in a duct and in a room")
    with results_folder(out) as folder:
        results = _duct(report, folder, announce) | _room(report, announce)
        report.write(folder)
    return results


def _duct(report: Report, folder: Path, announce: Callable[[str], None]) -> dict[str, Result]:
    paper, plant = "hybrid" if importlib.util.find_spec("torch") else "asl-fxlms", b.named_plant("duct")
    noise = b.NoiseSource(b.AirConditioner().process(fs=plant.fs, samples=round(SECONDS * plant.fs)), band=(50, 1500))
    report.heading(f"The bent duct: {paper} beside FxNLMS")
    if paper != "hybrid":
        report.text(
            "torch is not installed, so the hybrid's network cannot be trained. Its adaptive branch is shown alone."
        )
        announce("torch is not installed, so asl-fxlms stands in for the hybrid. For the hybrid: pip install torch")
    results: dict[str, Result] = {}
    heard: dict[str, Array] = {}
    for name in ("fxnlms", paper):
        announce(f"Running {name} in the duct.")
        graph = prepare(name, plant, announce=announce)(noise)
        with contextlib.closing(Spool(folder)) as spool:
            results[name] = evaluate(graph, plant.taps, keep=spool.add)
            heard |= {"No control": spool.tail(NO_CONTROL, SECONDS), name: spool.tail("e", SECONDS)}
            spool.write_before_and_after()
    report.text(*results[paper].remarks())
    report.table(_rows(results))
    report.diagram(draw(graph))
    report.plot("duct-anr", plot_learning(results))
    report.plot("duct-spectra", plot_spectra(results))
    report.players(heard, plant.fs)
    return results


def _room(report: Report, announce: Callable[[str], None]) -> dict[str, Result]:
    plant = b.named_plant("machine-room")
    announce("Training vmd-gbdt on four machines in a room, and running it on other sound from them.")
    heard = b.machine_noises(plant.fs, TRAINING_SECONDS)
    noise = b.taking_turns(b.machine_noises(plant.fs, TURN_SECONDS, seed=1), plant.fs, TURN_SECONDS)
    graphs = {name: system(name, noise, plant, trained=train(name, heard, plant)) for name in ("wiener", "vmd-gbdt")}
    results = {name: evaluate(graph, plant.taps, start=0) for name, graph in graphs.items()}
    run = simulate(graphs["vmd-gbdt"], record=["d", "e", "y.cluster"], progress=False)
    report.heading("A room with four machines: vmd-gbdt beside one fixed filter")
    report.text(
        f"A pump, a fan, a grinder and a jet of air stand at four places, and each runs for {TURN_SECONDS:g} s. They "
        "share one reference, so no one filter suits them all. Both systems were trained on other sound from the "
        "same machines. The whole run is scored.",
        *results["vmd-gbdt"].remarks(),
    )
    report.table(_rows(results))
    report.diagram(draw(graphs["vmd-gbdt"], opened=["y"]))
    report.plot("room-anr", plot_learning(results))
    chosen = {"chosen": (run.times("y.cluster"), run["y.cluster"])}
    report.plot("room-cluster", plot_lines(chosen, "Time (s)", "Cluster", marker=""))
    sounds = {"No control": run["d"], "vmd-gbdt": run["e"]}
    report.plot("room-spectrogram", plot_spectrogram(sounds, plant.fs))
    report.players(sounds, plant.fs)
    return results


def _rows(results: dict[str, Result]) -> list[dict[str, object]]:
    return [
        {
            "System": name,
            "Reduction (dB)": result.nmse_db,
            f"Best fixed causal filter, {result.taps} taps (dB)": result.wiener_db,
            "Worst second (dB)": result.worst_second_db,
        }
        for name, result in results.items()
    ]
