"""One system over a grid of parameters, noises and seeds."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from .. import blocks as b
from ..graphs import Graph, replace
from ..graphs.systems.catalogue import as_system
from ..graphs.systems.inputs import as_plant, named_noises
from ..graphs.systems.recipe import INTERFERENCE, Recipe, prepare
from ..runtime import require
from ..runtime.language.block import summary
from ..runtime.language.design import Design
from ..runtime.language.flatten import flatten
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike
from ..runtime.storage.fingerprint import fingerprint, own_code
from ..runtime.storage.folders import Stored
from ..runtime.storage.results import progress_in, results_folder
from .evaluation import check_seconds, evaluate, started
from .plots import plot_lines, rendered
from .tables import Tabular, write_csv
from .workers import check_workers, on_cores, on_dask

MOST_RUNS = 1_000_000


@dataclass(repr=False)
class Sweep(Tabular):
    """A tidy table: a row for each run, with its parameters, noise, seed and figures."""

    parameters: list[str]
    rows: list[dict[str, Any]]

    def dataframe(self) -> Any:
        import pandas

        return pandas.DataFrame(self.rows)

    def plot(self) -> Figure:
        """The reduction against the first parameter, averaged over seeds. A run that diverged leaves a gap."""
        across, *others = [*self.parameters, "noise"]
        groups: dict[str, dict[Any, list[float]]] = {}
        for row in self.rows:
            label = ", ".join(row[name] if name == "noise" else f"{name}={row[name]}" for name in others) or "mean"
            bound = "Wiener" + "".join(f", {row[name]} taps" for name in others if name in ("taps", "y.taps"))
            for line, figure in ((label, row["nmse_db"]), (f"{bound} (mean)", row["wiener_db"])):
                if figure is not None or line == label:
                    groups.setdefault(line, {}).setdefault(row[across], []).append(np.nan if figure is None else figure)
        lines = {name: (list(points), [np.mean(v) for v in points.values()]) for name, points in groups.items()}
        return plot_lines(lines, across, "Reduction (dB)")

    def save(self, out: PathLike, figures: str = "svg") -> None:
        with results_folder(out) as folder:
            write_csv(folder / "sweep.csv", self.rows)
            (folder / f"sweep.{figures}").write_bytes(rendered(self.plot(), figures))


def sweep(
    system: Any,
    noises: Any,
    parameters: Mapping[str, Iterable[Any]] | None = None,
    plant: b.Plant | str = "duct",
    *,
    seeds: Iterable[int] = (0,),
    seconds: float | None = None,
    out: PathLike | None = None,
    figures: str = "svg",
    workers: int | None = None,
    scheduler: str | None = None,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> Sweep:
    """Run every combination, on all cores or on the Dask cluster whose ``scheduler`` address is given.

    ``parameters`` maps a path, as ``replace`` takes it, to its values. A bare name is an argument of the
    function that makes the system, or else the controller's, as ``y.step``. ``taps`` builds the system again.

    With ``out``, it writes sweep.csv and a plot there, and a second call runs only what is missing. ``options`` are
    those of ``graphs.system``.
    """
    check_seconds(seconds)
    system, sources, seeds = as_system(system), named_noises(noises), list(seeds)
    plant, interference = as_plant(plant, *sources.values()), {n: options.pop(n, None) for n in INTERFERENCE}
    grid: dict[str, list[Any]] = {
        name: [v.item() if isinstance(v, np.generic) else v for v in ([values] if np.isscalar(values) else values)]
        for name, values in (parameters or {}).items()
    }
    total = np.prod([*map(len, grid.values()), len(sources), len(seeds)], dtype=float)
    require(0 < total <= MOST_RUNS, f"a sweep has from 1 to {MOST_RUNS} runs, and this has {total:.0f}.")
    check_workers(workers)
    default_taps = options.pop("taps", None)

    @functools.cache
    def recipe_for(taps: int | None, **arguments: Any) -> Recipe:
        return prepare(system, plant, taps=taps, announce=announce, arguments=arguments, **options)

    finished, jobs, keys = progress_in(out), dict[int, Job](), list[str | None]()
    rows: list[dict[str, Any]] = []
    for values, noise in itertools.product(itertools.product(*grid.values()), sources):
        point = dict(zip(grid, values, strict=True))
        arguments, changes = system.settings({name: value for name, value in point.items() if name != "taps"})
        recipe = recipe_for(point.get("taps", default_taps), **arguments)
        graph, taps = replace(recipe(sources[noise], **interference), changes), changes.get("y.taps", recipe.taps)
        described = fingerprint(own_code(), Design(graph)) if out else None
        for seed in seeds:
            jobs[len(rows)] = Job(graph, taps, seconds, seed)
            keys.append(described and fingerprint(described, taps, seconds, seed))
            rows.append({name: _shown(value) for name, value in point.items()} | {"noise": noise, "seed": seed})
    if len(set(grid.get("taps", ()))) > 1:
        source = next(iter(sources.values()))
        shortest, longest = (fingerprint(Design(recipe_for(pick(grid["taps"]))(source))) for pick in (min, max))
        require(
            shortest is None or shortest != longest,
            "this system does not change with taps. Name the parameter by its path, as y.NAME.",
        )
    done = {number: found.description for number, key in enumerate(keys) if (found := finished.get(key))}
    waiting = {key: job for key, job in jobs.items() if key not in done}
    if done:
        announce(f"Resuming: {len(done)} of {len(jobs)} runs are done.")
    if waiting:
        started(next(iter(waiting.values()))[0])  # compiles once, for all workers
        with progress_bar("Sweeping", len(jobs)) as report:
            for key, row in on_dask(waiting, scheduler, Job.loaded) if scheduler else on_cores(waiting, workers):
                finished.put(keys[key], Stored(row, {}))
                done[key] = row
                report(len(done))
    table = Sweep(list(grid), [row | done[number] for number, row in enumerate(rows)])
    if out is not None:
        table.save(out, figures)
    return table


def _shown(value: Any) -> Any:
    """A parameter as a table can hold it."""
    if value is None or isinstance(value, int | float | str):
        return value
    return getattr(value, "__name__", None) or summary(value)


class Job(NamedTuple):
    graph: Graph
    taps: int
    seconds: float | None
    seed: int

    def __call__(self) -> dict[str, Any]:
        return evaluate(self.graph, self.taps, seconds=self.seconds, seed=self.seed).row()

    def loaded(self) -> Job:
        """With its recordings in it, because a cluster's workers may not see these files."""
        netlist = flatten(self.graph)
        blocks = {name: instance.block for name, instance in netlist.primitives.items()}
        files = {name: block for name, block in blocks.items() if isinstance(block, b.NoiseSource) and block.is_file}
        arrays = {name: b.NoiseSource(block.load(netlist.fs)) for name, block in files.items()}
        return self._replace(graph=replace(self.graph, arrays))
