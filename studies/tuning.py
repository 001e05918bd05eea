"""Searching for a system's best parameters, and reporting them on other sound."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import scipy

from .. import blocks as b
from ..graphs.systems.catalogue import as_system
from ..graphs.systems.inputs import as_plants, named_noises, staged
from ..graphs.systems.system import System
from ..runtime import Array, require
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .result import FIGURES, Result
from .runs import Cases, Job, Runner, check_size, mean_figure
from .tables import Tabular, exactly, write_csv

TRIALS_A_PARAMETER = 30
EXPLORING = 0.25  # of the trials
FIRST_STRIDE, LAST_STRIDE = 0.15, 0.004  # of each range
DIGITS = 4
WORST = 1e30  # the simplex cannot subtract infinities
UNSEEN_SEEDS = 2**30  # is added to each seed for held-out sound
Objective = str | Callable[[Result], float]


class Log(NamedTuple):
    """A range that is searched evenly in its logarithm. Between two integers, its values are integers."""

    low: float
    high: float


def _at(span: Any, place: float) -> Any:
    if isinstance(span, list):
        return span[min(int(place * len(span)), len(span) - 1)]
    low, high = span
    are_whole = isinstance(low, Integral) and isinstance(high, Integral)
    value = low * (high / low) ** place if isinstance(span, Log) else low + (high - low) * place
    if are_whole and high - low > 1:
        return round(value)
    resolution = value if isinstance(span, Log) else high - low
    return min(max(round(float(value), DIGITS - 1 - math.floor(math.log10(resolution))), low), high)


def _checked(name: str, span: Any) -> Any:
    if not isinstance(span, tuple):
        require(np.iterable(span) and not isinstance(span, str), f"{name} needs a range, or a list of choices.")
        require(choices := list(span), f"{name} has no choices.")
        return choices
    is_range = len(span) == 2 and all(isinstance(end, Real) and math.isfinite(end) for end in span)
    require(is_range and span[0] < span[1], f"the range of {name} is (low, high). For choices, give a list.")
    require(not isinstance(span, Log) or span.low > 0, f"the logarithmic range of {name} must lie above 0.")
    return span


@dataclass(repr=False)
class Tuned(Tabular):
    """``figure`` is the objective on the sound that was tuned on, and ``held_out_figure`` on the other sound.

    ``held_out`` has the results there, and ``trials`` a row for each point that was tried.
    """

    parameters: dict[str, Any]
    figure: float
    held_out_figure: float
    held_out: list[Result]
    trials: list[dict[str, Any]]

    def rows(self) -> list[dict[str, Any]]:
        found = [result.row() for result in self.held_out]
        return [
            {name: exactly(value) for name, value in self.parameters.items()}
            | {"trials": len(self.trials), "objective": self.figure, "held_out": self.held_out_figure}
            | {f"held_out_{name}": mean_figure(found, name) for name in ("nmse_db", "wiener_db")}
            | {"wiener_taps": self.held_out[0].taps, "diverged": sum(bool(row["diverged"]) for row in found)}
        ]

    def save(self, out: PathLike) -> None:
        with results_folder(out) as folder:
            write_csv(folder / "tuned.csv", [self.rows()[0] | self.parameters])
            write_csv(folder / "trials.csv", self.trials)


def _score(results: Sequence[Result], objective: Objective) -> float:
    """Infinite if a run diverged, or lacks the figure."""
    of = (lambda result: getattr(result, objective)) if isinstance(objective, str) else objective
    values = [None if result.diverged else of(result) for result in results]
    return math.inf if any(value is None or math.isnan(value) for value in values) else float(np.mean(values))  # type: ignore[arg-type]


class _Spent(Exception):
    pass


@dataclass
class Search:
    """A Sobol sequence explores, and SciPy's Nelder-Mead simplex then descends from its best points."""

    system: System
    space: dict[str, Any]
    sources: Mapping[str, Any]
    plants: Sequence[b.Plant]
    seeds: Sequence[int]
    objective: Objective
    cases: Cases
    runner: Runner
    trained: Any = None

    def __post_init__(self) -> None:
        require(self.space, "name a parameter to tune.")
        known = (*FIGURES, "monitors_db", "playback_harm_db")
        require(
            callable(self.objective) or self.objective in known,
            f"the objective is a function, or one of {', '.join(known)}.",
        )
        self.space = {name: _checked(name, span) for name, span in self.space.items()}
        self.tried: dict[str, tuple[dict[str, Any], float]] = {}

    def jobs(self, point: Mapping[str, Any]) -> list[Job]:
        recipes = [self.cases.recipe(self.system, plant, point, self.trained) for plant in self.plants]
        ready = [self.cases.case(recipe, noise, point) for recipe in recipes for noise in self.sources.values()]
        return [Job(case, seed) for case in ready for seed in self.seeds]

    def results(self, points: Sequence[Mapping[str, Any]]) -> list[list[Result]]:
        each = list(map(self.jobs, points))
        found = map(Result.from_stored, self.runner([*itertools.chain(*each)], None))
        return [list(itertools.islice(found, len(jobs))) for jobs in each]

    def scores(self, places: Iterable[Array]) -> list[float]:
        points = [{n: _at(span, at) for (n, span), at in zip(self.space.items(), row, strict=True)} for row in places]
        fresh = {repr(point): point for point in points if repr(point) not in self.tried}
        for (key, point), results in zip(fresh.items(), self.results(list(fresh.values())), strict=True):
            self.tried[key] = point, _score(results, self.objective)
        return [self.tried[repr(point)][1] for point in points]

    def best(self, trials: int | None) -> tuple[dict[str, Any], float]:
        size, budget = len(self.space), TRIALS_A_PARAMETER * len(self.space) if trials is None else trials
        check_size(budget, len(self.sources), len(self.plants), len(self.seeds))
        sequence = scipy.stats.qmc.Sobol(size, seed=0).random_base2(math.ceil(math.log2(budget)))[:budget]
        with progress_bar("Tuning", budget) as report:
            count = math.ceil(EXPLORING * budget)
            while min(explored := self.scores(sequence[:count])) == math.inf and count < budget:
                count = min(2 * count, budget)

            def score(place: Array) -> float:
                if len(self.tried) >= budget:
                    raise _Spent
                report(len(self.tried))
                return min(self.scores([place])[0], WORST)

            with contextlib.suppress(_Spent):
                for start in sequence[np.argsort(explored)]:
                    simplex = np.vstack([start, start + FIRST_STRIDE * np.diag(np.where(start < 0.5, 1, -1))])
                    options = {"initial_simplex": simplex, "xatol": LAST_STRIDE, "fatol": math.inf}
                    scipy.optimize.minimize(score, start, method="Nelder-Mead", bounds=[(0, 1)] * size, options=options)
        point, figure = min(self.tried.values(), key=lambda trial: trial[1])
        require(
            figure < math.inf, f"{self.system.name} diverged or had no such figure in every trial. Try other ranges."
        )
        return point, figure


def halves(sources: Mapping[str, Any], plant: b.Plant) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each recording's first half, and its second. A generated source is in both, and needs other seeds."""
    parts = []
    for noise in sources.values():
        source, placed = staged(noise, plant)
        sides = [source, placed.recorded] if isinstance(noise, b.Pair) else [source]
        cut = [np.array_split(side.load(plant.fs), 2) for side in sides if isinstance(side, b.NoiseSource)]
        kind = b.Pair if isinstance(noise, b.Pair) else b.NoiseSource
        parts.append([kind(*half) for half in zip(*cut, strict=True)] or [noise, noise])
    first, second = (dict(zip(sources, half, strict=True)) for half in zip(*parts, strict=True))
    return first, second


def tune(
    system: Any,
    parameters: Mapping[str, Any],
    noises: Any,
    plant: b.Plant | str | Sequence[b.Plant] = "duct",
    *,
    objective: Objective = "nmse_db",
    held_out: Any = None,
    trials: int | None = None,
    seeds: Iterable[int] = (0,),
    seconds: float | None = None,
    out: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    announce: Callable[[str], None] = print,
    **options: Any,
) -> Tuned:
    """Find the parameters with the lowest mean ``objective`` over the noises, plants and seeds.

    Each parameter is named as in ``sweep``, and has a range (low, high), a ``Log`` range, or a list of choices. The
    objective is a figure's name, or a function of a Result. A point at which any run diverges is the worst. It tries
    ``trials`` points, by default 30 for each parameter.

    The best is then run on the ``held_out`` noises, with other seeds. Without those, it tunes on the first half of each
    recording, and reports on the second. The other options are those of ``sweep``.
    """
    sources, seeds = named_noises(noises), list(seeds)
    require(sources and seeds, "tuning needs at least one noise and one seed.")
    plants = as_plants(plant, *sources.values())
    sources, others = halves(sources, plants[0]) if held_out is None else (sources, named_noises(held_out))
    require(others, "held_out needs at least one noise.")
    chosen, space, runner = as_system(system), dict(parameters), Runner(out, workers, scheduler, announce)
    cases = Cases(seconds, announce, options, wiener=callable(objective) or objective == "wiener_db")
    search = Search(chosen, space, sources, plants, seeds, objective, cases, runner)
    point, figure = search.best(trials)
    unseen = [(seed + UNSEEN_SEEDS) % 2**32 for seed in seeds]
    (results,) = Search(
        chosen, space, others, plants, unseen, objective, Cases(seconds, announce, options), runner
    ).results([point])
    rows = [one | {"objective": score} for one, score in search.tried.values()]
    tuned = Tuned(point, figure, _score(results, objective), results, rows)
    if out is not None:
        tuned.save(out)
    return tuned
