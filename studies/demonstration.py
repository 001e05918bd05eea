"""Both papers' systems on generated noise, with nothing to download."""

from __future__ import annotations

import contextlib
import importlib.util
from collections.abc import Callable
from pathlib import Path

from .. import blocks as b
from ..graphs import draw, train
from ..graphs.systems.recipe import prepare
from ..runtime import Array
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .evaluation import NO_CONTROL, evaluate
from .plots import plot_anr, plot_spectra
from .report import Report
from .result import Result
from .single_run import add_details, add_result
from .spool import Spool

SECONDS = 12.0


def demo(out: PathLike, announce: Callable[[str], None] = print) -> dict[str, Result]:
    """Write report.html, and the duct's sound before and after. Without torch, ASL-FxLMS stands in for the hybrid."""
    report = Report("Antiphase: a generated air conditioner, in a duct and in a room")
    with results_folder(out) as folder:
        results = _duct(report, folder, announce) | _room(report, folder, announce)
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
    report.table(
        [
            {"System": n, "Reduction (NMSE, dB)": r.nmse_db, "Best fixed causal filter (dB)": r.wiener_db}
            for n, r in results.items()
        ]
    )
    report.diagram(draw(graph))
    report.plot("duct-anr", plot_anr(results))
    report.plot("duct-spectra", plot_spectra(results))
    report.players(heard, plant.fs)
    return results


def _room(report: Report, folder: Path, announce: Callable[[str], None]) -> dict[str, Result]:
    plant = b.named_plant("box-obstacle-wave")
    announce("Training vmd-gbdt on other generated noise, and running it in a room.")
    model = train("vmd-gbdt", b.generated_noises(plant.fs, 8, 5.0), plant)
    model.sound = ["other generated noise"]
    recipe = prepare("vmd-gbdt", plant, trained=model)
    graph = recipe(b.AirConditioner())
    with contextlib.closing(Spool(folder)) as spool:
        result = evaluate(graph, recipe.taps, seconds=3 * SECONDS, keep=spool.add)
        report.heading("A concrete box with an obstacle: vmd-gbdt")
        add_result(report, recipe, result, [])
        report.diagram(draw(graph, opened=["y"]))
        add_details(report, recipe, result, spool)
    return {"vmd-gbdt": result}
