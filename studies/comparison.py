"""Several systems on the same noises, plant and seeds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import blocks as b
from ..graphs.systems.building import as_plant, prepare
from ..graphs.systems.catalogue import SYSTEMS
from ..graphs.systems.feedforward import as_source
from ..graphs.systems.own_graphs import has_plant
from ..graphs.systems.training import recordings_in
from ..runtime import Element, require
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike
from .evaluation import Result, check_seconds, evaluate
from .output import results_folder
from .plots import plot_anr, plot_spectra
from .report import Report
from .single_run import check_noise, describe_noise, noise_name
from .tables import write_csv


@dataclass
class Comparison:
    """``results[noise][system]`` holds a Result for each seed."""

    plant: b.Plant
    results: dict[str, dict[str, list[Result]]]
    notes: list[str]

    def rows(self) -> list[dict[str, Any]]:
        """A row for each noise and system. Figures are means over the seeds; if any seed diverged, they are empty."""
        rows = []
        for noise, systems in self.results.items():
            for system, runs in systems.items():
                failed = sum(bool(run.diverged) for run in runs)
                rows.append({
                    "noise": noise,
                    "system": system,
                    "taps": runs[0].taps,
                    "nmse_db": _over(runs, "nmse_db", np.mean),
                    "spread_db": _over(runs, "nmse_db", np.std),
                    "wiener_db": _over([run for run in runs if not run.diverged], "wiener_db", np.mean),
                    "settling_seconds": _over(runs, "settling_seconds", np.mean),
                    "ns_per_sample": round(min(run.nanoseconds_per_sample for run in runs)),
                    "diverged": f"{failed} of {len(runs)}" if failed else "",
                })  # fmt: skip
        return rows

    def save(self, out: PathLike, figures: str | None = None) -> None:
        """Write report.html and comparison.csv. With ``figures``, also each plot as a pdf, svg or png file."""
        report = Report(f"Comparison on the {self.plant.name} plant")
        report.table(self.rows())
        report.text(
            "nmse_db is the reduction in the last third of a run, and spread_db its standard deviation over the seeds. "
            "wiener_db is the best causal fixed filter of that length, fitted to the scored sound. The cost includes "
            "the plant.",
            *self.notes,
        )
        for number, (noise, systems) in enumerate(self.results.items(), 1):
            first = {system: runs[0] for system, runs in systems.items()}
            report.heading(noise)
            report.plot(f"anr-{number}", plot_anr(first))
            report.plot(f"spectra-{number}", plot_spectra(first))
        with results_folder(out) as folder:
            report.write(folder, figures)
            write_csv(folder / "comparison.csv", self.rows())


def _over(runs: list[Result], figure: str, summary: Callable[..., Any]) -> float | None:
    values = [getattr(run, figure) for run in runs]
    return None if None in values or not values else round(float(summary(values)), 2)


def named_noises(noises: Any) -> dict[str, Element]:
    """Sources by name. Equal names are numbered, so that none is lost."""
    if isinstance(noises, Mapping):
        return {name: as_source(noise) for name, noise in noises.items()}
    sources = [as_source(noise) for noise in recordings_in(noises)]
    return dict(zip(_distinct(map(noise_name, sources)), sources, strict=True))


def _distinct(names: Iterable[str]) -> list[str]:
    found: list[str] = []
    for name in names:
        found.append(
            next(n for n in itertools.chain([name], (f"{name} ({k})" for k in itertools.count(2))) if n not in found)
        )
    return found


def compare(
    systems: Sequence[Any] | Mapping[str, Any],
    noises: Any,
    plant: b.Plant | str = "duct",
    *,
    seeds: Iterable[int] = (0, 1, 2),
    seconds: float | None = None,
    taps: int | None = None,
    models: Sequence[Any] = (),
    other_plant: bool = False,
    announce: Callable[[str], None] = print,
) -> Comparison:
    """Run each system on each noise with each seed. Systems and noises may be dictionaries, to name them.

    Each of ``models`` goes to the named systems that it was trained for. A seed drives the generated sources, sensor
    noise and probe noise; a system with none of those has no spread on a recording.
    """
    check_seconds(seconds)
    plant, sources, seeds = as_plant(plant), named_noises(noises), list(seeds)
    require(systems and sources and seeds, "a comparison needs at least one system, one noise and one seed.")
    loaded = [model if isinstance(model, b.TrainedModel) else b.TrainedModel.load(model) for model in models]
    trained = {model.kind: model for model in loaded}
    chosen = list(systems.values() if isinstance(systems, Mapping) else systems)
    kinds = [SYSTEMS[which].training if isinstance(which, str) and which in SYSTEMS else None for which in chosen]
    require(
        len(trained) == len(loaded) and trained.keys() <= set(kinds),
        "each model must be the only one for a system that is compared.",
    )
    notes = [note for source in sources.values() for note in describe_noise(source)]
    for source in sources.values():
        check_noise(source, chosen, plant)
    for note in notes:
        announce(note)
    recipes = [
        prepare(which, plant, taps=taps, trained=trained.get(kind or ""), other_plant=other_plant, announce=announce)
        for which, kind in zip(chosen, kinds, strict=True)
    ]
    names = list(systems) if isinstance(systems, Mapping) else _distinct(recipe.name for recipe in recipes)
    for name, recipe in zip(names, recipes, strict=True):
        if not (isinstance(recipe.made, Element) or has_plant(recipe(next(iter(sources.values()))), plant)):
            notes.append(f"{name} is a whole graph, and runs on its own paths, not on the {plant.name} plant.")
            announce(notes[-1])
        if recipe.trained:
            notes.append(f"{name} was trained on: {', '.join(recipe.trained.sound)}. {' '.join(recipe.trained.notes)}")
    results: dict[str, dict[str, list[Result]]] = {noise: {name: [] for name in names} for noise in sources}
    cases = list(itertools.product(sources, zip(names, recipes, strict=True), seeds))
    with progress_bar("Comparing", len(cases)) as report:
        for done, (noise, (name, recipe), seed) in enumerate(cases, 1):
            results[noise][name].append(evaluate(recipe(sources[noise]), recipe.taps, seconds=seconds, seed=seed))
            report(done)
    return Comparison(plant, results, notes)
