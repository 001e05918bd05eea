"""Systems over a grid of parameters, properties of the plant, noises and seeds."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from .. import blocks as b
from ..graphs.systems.catalogue import as_system
from ..graphs.systems.inputs import as_plant, named_noises, named_systems
from ..runtime import require
from ..runtime.display import styled
from ..runtime.language.block import summary
from ..runtime.language.design import Design
from ..runtime.storage.files import PathLike
from ..runtime.storage.fingerprint import fingerprint
from ..runtime.storage.results import results_folder
from .plots import plot_grid, plot_lines, rendered
from .result import LOUDER_DB
from .runs import Cases, Job, Runner, check_size, mean_figure
from .tables import TITLES, Tabular, exactly, write_csv


@dataclass(repr=False)
class Sweep(Tabular):
    """A tidy table: a row for each run, with its parameters, noise, seed and figures."""

    parameters: list[str]
    rows: list[dict[str, Any]]

    def dataframe(self) -> Any:
        import pandas

        return pandas.DataFrame(self.rows)

    def printed(self) -> list[dict[str, Any]]:
        return [row | {name: exactly(row[name]) for name in self.parameters} for row in self.rows]

    def _by(self, names: Sequence[str]) -> dict[tuple[Any, ...], list[dict[str, Any]]]:
        groups: dict[tuple[Any, ...], list[dict[str, Any]]] = {}
        for row in self.rows:
            groups.setdefault(tuple(row[name] for name in names), []).append(row)
        return groups

    @styled
    def plot(self) -> Figure:
        """The reduction against the first parameter, averaged over seeds. A cross marks where a run diverged."""
        across, *others = [*self.parameters, "noise"]
        lines: dict[str, dict[Any, float | None]] = {}
        failed = []
        for (place, *rest), rows in self._by([across, *others]).items():
            named = zip(others, rest, strict=True)
            label = ", ".join(v if n in ("noise", "system") else f"{n}={exactly(v)}" for n, v in named) or "mean"
            lines.setdefault(label, {})[place] = mean_figure(rows, "nmse_db")
            failed += [(place, lines[label][place])] if any(row["diverged"] for row in rows) else []
        for (place, *taps), rows in self._by(
            [across, *(name for name in others if name in ("taps", "y.taps"))]
        ).items():
            if (bound := mean_figure(rows, "wiener_db")) is not None:
                lines.setdefault(f"Wiener{''.join(f', {n} taps' for n in taps)} (mean)", {})[place] = bound
        points = {name: (list(line), list(line.values())) for name, line in lines.items()}
        return plot_lines(points, across, "Reduction (dB)", diverged=failed)

    @styled
    def plot_map(self, across: str, up: str, figure: str = "nmse_db") -> Figure:
        """A figure over two parameters, averaged over all else. Cells with a diverged or a louder run are hatched."""
        require(across != up and {across, up} <= set(self.parameters), f"name two of: {', '.join(self.parameters)}.")
        require(figure in self.rows[0], f"the table has no column '{figure}'.")
        cells, (columns, lines) = self._by([across, up]), ([key for (key,) in self._by([n])] for n in (across, up))

        def grid(of: Callable[[list[dict[str, Any]]], Any]) -> Any:
            return np.array([[of(cells[column, line]) for column in columns] for line in lines], float)

        hatched = {
            "diverged": grid(lambda rows: any(row["diverged"] for row in rows)),
            "louder": grid(lambda rows: any((row["nmse_db"] or 0) > LOUDER_DB for row in rows)),
        }
        values = grid(lambda rows: mean_figure(rows, figure))
        return plot_grid(values, {across: columns, up: lines}, TITLES.get(figure, figure), hatched)

    def save(self, out: PathLike, figures: str = "svg") -> None:
        """Write sweep.csv and the plot. With two parameters, it also writes their map."""
        with results_folder(out) as folder:
            write_csv(folder / "sweep.csv", self.rows)
            (folder / f"sweep.{figures}").write_bytes(rendered(self.plot(), figures))
            if len(self.parameters) == 2:
                (folder / f"map.{figures}").write_bytes(rendered(self.plot_map(*self.parameters), figures))


def sweep(
    system: Any,
    noises: Any,
    parameters: Mapping[str, Iterable[Any]] | None = None,
    plant: b.Plant | str = "duct",
    *,
    seeds: Iterable[int] = (0,),
    seconds: float | None = None,
    wiener: bool = True,
    out: PathLike | None = None,
    figures: str = "svg",
    workers: int | None = None,
    scheduler: str | None = None,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> Sweep:
    """Run every combination, on all cores or on the Dask cluster whose ``scheduler`` address is given.

    ``parameters`` maps a path, as ``replace`` takes it, to its values. A bare name is an argument of the function that
    makes the system, or else the controller's, as ``y.step``. ``taps`` builds the system again, and so does a property
    of the plant, such as ``plant.model_delay``. A list or a dictionary of systems is one more axis.

    With ``out``, it writes sweep.csv and a plot there, and a second call runs only what is missing. ``options`` are
    those of ``graphs.system``.
    """
    cases, sources = Cases(seconds, announce, options, wiener, is_figures_only=True), named_noises(noises)
    is_several = isinstance(system, list | tuple | Mapping)
    systems, seeds = named_systems(system) if is_several else {"": as_system(system)}, list(seeds)
    plant = as_plant(plant, *sources.values())
    grid: dict[str, list[Any]] = {
        name: [v.item() if isinstance(v, np.generic) else v for v in ([values] if np.isscalar(values) else values)]
        for name, values in (parameters or {}).items()
    }
    check_size(*map(len, grid.values()), len(systems), len(sources), len(seeds))
    jobs, rows = list[Job](), list[dict[str, Any]]()
    for values, name, noise in itertools.product(itertools.product(*grid.values()), systems, sources):
        point = dict(zip(grid, values, strict=True))
        case = cases.case(cases.recipe(systems[name], plant, point), sources[noise], point)
        shown = {key: _shown(value) for key, value in point.items()} | ({"system": name} if is_several else {})
        jobs += [Job(case, seed) for seed in seeds]
        rows += [shown | {"noise": noise, "seed": seed} for seed in seeds]
    for chosen in systems.values() if len(set(grid.get("taps", ()))) > 1 else ():
        recipes = (cases.recipe(chosen, plant, {"taps": pick(grid["taps"])}) for pick in (min, max))
        shortest, longest = (fingerprint(Design(cases.case(one, sources[noise], {}).graph)) for one in recipes)
        require(
            shortest is None or shortest != longest,
            "this system does not change with taps. Name the parameter by its path, as y.NAME.",
        )
    found = [stored.description for stored in Runner(out, workers, scheduler, announce)(jobs, "Sweeping")]
    columns = dict.fromkeys(itertools.chain(*found))
    table = Sweep(
        [*grid, *(["system"] if is_several else [])],
        [row | columns | one for row, one in zip(rows, found, strict=True)],
    )
    if out is not None:
        table.save(out, figures)
    return table


def _shown(value: Any) -> Any:
    """A parameter as a table can hold it."""
    if value is None or isinstance(value, int | float | str):
        return value
    return getattr(value, "__name__", None) or summary(value)
