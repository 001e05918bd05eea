"""Several systems on the same noises, plants and seeds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import blocks as b
from ..graphs.systems.catalogue import as_system
from ..graphs.systems.inputs import as_plant, named_noises, numbered
from ..graphs.systems.own_graphs import has_plant
from ..graphs.systems.recipe import Recipe, prepare
from ..runtime import require
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .evaluation import check_seconds, evaluate
from .plots import BAND_PERCENTILES, plot_anr, plot_spectra
from .report import Report
from .result import Result, sound_runs
from .single_run import describe_noise
from .tables import Tabular, to_latex, to_markdown, write_csv

PAPER_COLUMNS = (
    "noise",
    "system",
    "taps",
    "nmse_db",
    "spread_db",
    "wiener_db",
    "worst_second_db",
    "diverged",
    "louder",
)
AVERAGING = (
    "A run has failed if it diverged, or ended louder than no control. Figures and curves are means in dB over the "
    "other runs, and a curve's band holds their percentiles {} to {}. worst_db and worst_second_db are the worst of "
    "all runs that did not diverge."
).format(*BAND_PERCENTILES)


@dataclass(repr=False)
class Comparison(Tabular):
    """``results[noise][system]`` holds a Result for each plant and seed."""

    plants: list[b.Plant]
    results: dict[str, dict[str, list[Result]]]
    notes: list[str]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each noise and system. AVERAGING says how runs are combined."""
        return [
            {"noise": noise, "system": system, **_summary(runs)}
            for noise, systems in self.results.items()
            for system, runs in systems.items()
        ]

    def plot(self, noise: str | None = None) -> Figure:
        """The reduction over time on one noise, by default the first."""
        require(noise is None or noise in self.results, f"the noises are: {', '.join(self.results)}.")
        return plot_anr(self.results[noise or next(iter(self.results))])

    def latex(self, columns: Sequence[str] = PAPER_COLUMNS) -> str:
        return to_latex(self.rows(), columns)

    def markdown(self, columns: Sequence[str] = PAPER_COLUMNS) -> str:
        return to_markdown(self.rows(), columns)

    def save(self, out: PathLike, figures: str | None = None) -> None:
        """Write report.html, and the table as CSV, Markdown and LaTeX. ``figures`` adds each plot as a file."""
        where = f"the {self.plants[0].name} plant" if len(self.plants) == 1 else f"{len(self.plants)} plants"
        report = Report(f"Comparison on {where}")
        report.table(self.rows())
        report.text(
            "nmse_db is the reduction in the last third of a run, and spread_db its standard deviation. wiener_db is "
            "for the best causal fixed filter of that length. The cost includes the plant.",
            AVERAGING,
            *self.notes,
        )
        for number, (noise, systems) in enumerate(self.results.items(), 1):
            report.heading(noise)
            report.plot(f"anr-{number}", plot_anr(systems))
            report.plot(f"spectra-{number}", plot_spectra(systems))
        with results_folder(out) as folder:
            report.write(folder, figures)
            write_csv(folder / "comparison.csv", self.rows())
            (folder / "comparison.md").write_text(self.markdown(), "utf-8", "replace")
            (folder / "comparison.tex").write_text(self.latex(), "utf-8", "replace")


def _summary(runs: list[Result]) -> dict[str, Any]:
    def over(chosen: list[Result], figure: str, combine: Callable[..., Any]) -> float | None:
        values = [value for run in chosen if (value := getattr(run, figure)) is not None]
        return round(float(combine(values)), 2) if values else None

    def count(failed: int) -> str:
        return f"{failed} of {len(runs)}" if failed else ""

    sound, settled = sound_runs(runs), all(run.settling_seconds is not None for run in sound_runs(runs))
    return {
        "taps": max(run.taps for run in runs),
        "nmse_db": over(sound, "nmse_db", np.mean),
        "spread_db": over(sound, "nmse_db", np.std),
        "wiener_db": over(sound, "wiener_db", np.mean),
        "worst_db": over(runs, "nmse_db", max),
        "worst_second_db": over(runs, "worst_second_db", max),
        "settling_seconds": over(sound, "settling_seconds", np.mean) if settled else None,
        "ns_per_sample": round(min(run.nanoseconds_per_sample for run in runs)),
        "diverged": count(sum(bool(run.diverged) for run in runs)),
        "louder": count(sum(run.is_louder for run in runs)),
    }


def compare(
    systems: Sequence[Any] | Mapping[str, Any],
    noises: Any,
    plant: b.Plant | str | Sequence[b.Plant] = "duct",
    *,
    seeds: Iterable[int] = (0, 1, 2),
    seconds: float | None = None,
    taps: int | None = None,
    models: Sequence[Any] = (),
    other_plant: bool = False,
    at_reference: Any = None,
    at_error: Any = None,
    announce: Callable[[str], None] = print,
) -> Comparison:
    """Run each system on each noise with each seed, on one plant or on each of a set.

    Systems and noises may be dictionaries, to label them. Each of ``models`` goes to the systems that it was trained
    for. A seed drives the generated sources, microphone noise and probe noise; a system with none of those has no
    spread on a recording.
    """
    check_seconds(seconds)
    sources, seeds = named_noises(noises), list(seeds)
    plants: list[Any] = list(plant) if isinstance(plant, list | tuple) else [plant]
    require(systems and sources and seeds and plants, "a comparison needs at least one system, noise, plant and seed.")
    plants = [as_plant(one, *sources.values()) for one in plants]
    chosen = list(map(as_system, systems.values() if isinstance(systems, Mapping) else systems))
    names = list(map(str, systems)) if isinstance(systems, Mapping) else numbered(system.name for system in chosen)
    loaded = [model if isinstance(model, b.TrainedModel) else b.TrainedModel.load(model) for model in models]
    trained = {model.kind: model for model in loaded}
    require(
        len(trained) == len(loaded) and trained.keys() <= {system.training for system in chosen},
        "each model must be the only one for a system that is compared.",
    )
    notes = [
        *plants[0].notes,
        *(note for noise in sources.values() for note in describe_noise(noise, chosen, plants[0])),
    ]
    for note in notes:
        announce(note)
    options = {"taps": taps, "other_plant": other_plant, "announce": announce}
    recipes = {
        name: [prepare(system, one, trained=trained.get(system.training or ""), **options) for one in plants]  # type: ignore[arg-type]
        for name, system in zip(names, chosen, strict=True)
    }
    results: dict[str, dict[str, list[Result]]] = {noise: {name: [] for name in names} for noise in sources}
    cases = list(itertools.product(sources, names, range(len(plants)), seeds))
    with progress_bar("Comparing", len(cases)) as report:
        for done, (noise, name, fit, seed) in enumerate(cases, 1):
            recipe = recipes[name][fit]
            graph = recipe(sources[noise], at_reference=at_reference, at_error=at_error)
            results[noise][name].append(evaluate(graph, recipe.taps, seconds=seconds, seed=seed))
            report(done)
    first = (runs[0] for systems in results.values() for runs in systems.values())
    remarks = [*(line for result in first for line in (*result.conditions(), *result.notes))]
    remarks += [line for name, made in recipes.items() for line in _about(name, made[0], next(iter(sources.values())))]
    for remark in dict.fromkeys(remarks):
        announce(remark)
    return Comparison(plants, results, [*notes, *dict.fromkeys(remarks)])


def _about(name: str, recipe: Recipe, noise: Any) -> list[str]:
    if recipe.whole and not has_plant(recipe(noise), recipe.plant):
        return [f"{name} is a whole graph, and runs on its own paths, not on the {recipe.plant.name} plant."]
    trained = recipe.trained
    return [f"{name} was trained on: {', '.join(trained.sound)}. {' '.join(trained.notes)}".strip()] if trained else []
