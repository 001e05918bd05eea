"""Several systems on the same noises, plants and seeds."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import blocks as b
from ..graphs.systems.inputs import as_plants, named_noises, named_systems
from ..graphs.systems.own_graphs import has_plant
from ..graphs.systems.recipe import Recipe
from ..graphs.systems.system import System
from ..runtime import require
from ..runtime.display import styled
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .curves import learning_curve
from .plots import plot_learning, plot_spectra
from .report import Report
from .result import LOUDER_DB, Result
from .runs import DIVERGED_DB, Cases, Job, Runner, check_size, mean_figure
from .single_run import describe_noise
from .tables import Tabular, exactly, to_latex, to_markdown, write_csv
from .tuning import UNSEEN_SEEDS, Objective, Search, halves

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
TUNING_SEEDS = 4
AVERAGING = (
    f"Figures are means in dB over all the runs, louder or not. One that diverged counts as {DIVERGED_DB:+g} dB, "
    "where it was stopped. A curve is the mean square error of those that did not, and gives the time to settle."
)


@dataclass(repr=False)
class Comparison(Tabular):
    """``results[noise][system]`` holds a Result for each plant and seed, and ``tuned`` each system's parameters."""

    plants: list[b.Plant]
    results: dict[str, dict[str, list[Result]]]
    notes: list[str]
    tuned: dict[str, dict[str, Any]] = field(default_factory=dict)

    def rows(self) -> list[dict[str, Any]]:
        """A row for each noise and system. AVERAGING says how runs are combined."""
        return [
            {"noise": noise, "system": system, **_summary(runs), **self._settings(system)}
            for noise, systems in self.results.items()
            for system, runs in systems.items()
        ]

    def _settings(self, system: str) -> dict[str, str]:
        shown = ", ".join(f"{name} = {exactly(value)}" for name, value in self.tuned.get(system, {}).items())
        return {"tuned": shown} if self.tuned else {}

    @styled
    def plot(self, noise: str | None = None, curve: str | None = None) -> Figure:
        """The learning curves on one noise, by default the first, or else one of the ``curves`` that were asked for."""
        if noise in self._curves() and noise not in self.results:
            noise, curve = None, noise
        require(curve is None or curve in self._curves(), f"the curves are: {', '.join(self._curves()) or 'none'}.")
        require(noise is None or noise in self.results, f"the noises are: {', '.join(self.results)}.")
        return plot_learning(self.results[noise or next(iter(self.results))], curve)

    def _curves(self) -> list[str]:
        return next(list(runs[0].curves) for systems in self.results.values() for runs in systems.values())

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
            report.plot(f"anr-{number}", plot_learning(systems))
            for count, curve in enumerate(self._curves(), 1):
                report.plot(f"curve-{number}-{count}", plot_learning(systems, curve))
            report.plot(f"spectra-{number}", plot_spectra(systems))
        with results_folder(out) as folder:
            report.write(folder, figures)
            write_csv(folder / "comparison.csv", self.rows())
            (folder / "comparison.md").write_text(self.markdown(), "utf-8", "replace")
            (folder / "comparison.tex").write_text(self.latex(), "utf-8", "replace")


def _summary(runs: list[Result]) -> dict[str, Any]:
    def count(failed: int) -> str:
        return f"{failed} of {len(runs)}" if failed else ""

    def rounded(value: float | None) -> float | None:
        return None if value is None else round(float(value), 2)

    def worst(figure: str) -> float | None:
        values = [math.inf if run.diverged else getattr(run, figure) for run in runs]
        return rounded(max((value for value in values if value is not None), default=None))

    rows, diverged = [run.row() for run in runs], sum(bool(run.diverged) for run in runs)
    mean = mean_figure(rows, "nmse_db")
    others = [name for name in ("monitors_db", "playback_harm_db") if any(name in row for row in rows)]
    settling = None if diverged or (mean or 0) > LOUDER_DB else learning_curve(runs).settling_seconds()
    return {
        "taps": max(run.taps for run in runs),
        "nmse_db": rounded(mean),
        "spread_db": rounded(np.std([mean_figure([row], "nmse_db") for row in rows])),  # type: ignore[arg-type]
        **{name: rounded(mean_figure(rows, name)) for name in ("wiener_db", "whole_run_db", *others)},
        "worst_db": worst("nmse_db"),
        "worst_second_db": worst("worst_second_db"),
        "settling_seconds": settling and float(f"{settling:.3g}"),
        "ns_per_sample": round(min(run.nanoseconds_per_sample for run in runs)),
        "diverged": count(diverged),
        "louder": count(sum(run.is_louder for run in runs)),
    }


def compare(
    systems: Sequence[Any] | Mapping[str, Any],
    noises: Any,
    plant: b.Plant | str | Sequence[b.Plant] = "duct",
    *,
    seeds: Iterable[int] = (0, 1, 2),
    seconds: float | None = None,
    models: Sequence[Any] | Mapping[str, Any] = (),
    curves: Mapping[str, Any] | None = None,
    wiener: bool = True,
    tune: Mapping[str, Any] | None = None,
    objective: Objective = "whole_run_db",
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> Comparison:
    """Run each system on each noise with each seed, on one plant or on each of a set.

    Systems and noises may be dictionaries, to label them. Each of ``models`` goes to the systems that it was trained
    for, or in a dictionary to the one with its label. ``curves`` names further curves: each is a signal or a state
    variable, or a pair of one and its best value.

    ``tune`` has ranges, as ``studies.tune`` takes them, either for all the systems or under each one's label. Each is
    first tuned alike for the ``objective``, with other seeds. Recordings are then tuned on in their first half, and
    compared in their second. With ``out``, it saves itself there and can resume. The rest is as for ``sweep``.
    """
    sources, seeds, chosen = named_noises(noises), list(seeds), named_systems(systems)
    require(chosen and sources and seeds, "a comparison needs at least one system, noise and seed.")
    plants, runner = as_plants(plant, *sources.values()), Runner(out, workers, scheduler, announce)
    check_size(len(chosen), len(sources), len(plants), len(seeds))
    trained, cases = _by_system(models, chosen), Cases(seconds, announce, options, wiener, curves or {})
    described = (describe_noise(noise, list(chosen.values()), plants[0]) for noise in sources.values())
    notes = [*plants[0].notes, *itertools.chain(*described)]
    for note in notes:
        announce(note)
    tuned = {}
    if tune:
        heard, sources = halves(sources, plants[0])
        unseen = [(seed + UNSEEN_SEEDS) % 2**32 for seed in seeds[:TUNING_SEEDS]]
        trying = Cases(seconds, announce, options, wiener=callable(objective))
        for name, space in (tune if tune.keys() <= chosen.keys() else dict.fromkeys(chosen, tune)).items():
            search = Search(chosen[name], dict(space), heard, plants, unseen, objective, trying, runner, trained[name])
            tuned[name] = search.best(None)[0]
    recipes = {n: [cases.recipe(chosen[n], one, tuned.get(n, {}), trained[n]) for one in plants] for n in chosen}
    ready = (cases.case(one, sources[s], tuned.get(n, {})) for s in sources for n in chosen for one in recipes[n])
    found = map(Result.from_stored, runner([Job(case, seed) for case in ready for seed in seeds], "Comparing"))
    results = {s: {n: list(itertools.islice(found, len(plants) * len(seeds))) for n in chosen} for s in sources}
    first = (runs[0] for each in results.values() for runs in each.values())
    remarks = [*(line for result in first for line in (*result.conditions(), *result.notes))]
    remarks += [line for name, made in recipes.items() for line in _about(name, made[0], next(iter(sources.values())))]
    for remark in dict.fromkeys(remarks):
        announce(remark)
    comparison = Comparison(plants, results, [*notes, *dict.fromkeys(remarks)], tuned)
    if out is not None:
        comparison.save(out)
    return comparison


def _by_system(models: Any, systems: Mapping[str, System]) -> dict[str, Any]:
    if isinstance(models, Mapping):
        require(models.keys() <= systems.keys(), f"the systems are: {', '.join(systems)}.")
        return {name: models.get(name) for name in systems}
    loaded = [model if isinstance(model, b.TrainedModel) else b.TrainedModel.load(model) for model in models]
    trained = {model.kind: model for model in loaded}
    require(
        len(trained) == len(loaded) and trained.keys() <= {system.training for system in systems.values()},
        "each model must be the only one for a system that is compared.",
    )
    return {name: trained.get(system.training or "") for name, system in systems.items()}


def _about(name: str, recipe: Recipe, noise: Any) -> list[str]:
    if recipe.whole and not recipe.trained and not has_plant(recipe(noise), recipe.plant):
        return [f"{name} is a whole graph, and runs on its own paths, not on the {recipe.plant.name} plant."]
    trained = recipe.trained
    return (
        [f"{name} was trained on: {', '.join(dict.fromkeys(trained.sound))}. {' '.join(trained.notes)}".strip()]
        if trained
        else []
    )
