"""A table of runs: the one way in which every study builds its cases, uses cores, resumes and sums up."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from .. import blocks as b
from ..graphs import Graph, replace
from ..graphs.systems.recipe import OTHER_SOUNDS, Recipe, prepare
from ..graphs.systems.system import System
from ..runtime import require
from ..runtime.errors import suggestion
from ..runtime.language.design import Design
from ..runtime.language.flatten import flatten
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike
from ..runtime.storage.fingerprint import fingerprint, own_code
from ..runtime.storage.folders import Stored
from ..runtime.storage.results import progress_in
from .curves import signal_curve
from .evaluation import check_seconds, evaluate
from .seeds import noises_of, varied
from .workers import check_workers, done_here, on_cores, on_dask

MOST_RUNS = 1_000_000
WORTH_STARTING_SECONDS = 4.0  # of work that is left, for which it pays to start other processes
DIVERGED_DB = 40.0  # above the noise: where a run is stopped
PLANT = "plant."
FLAWS: dict[str, Callable[[b.Plant, Any], b.Plant]] = {  # in the order in which they apply
    "latency": b.Plant.with_latency,
    "secondary_gain": lambda plant, gain: plant.with_secondary_shift(gain=gain),
    "secondary_delay": lambda plant, delay: plant.with_secondary_shift(delay=delay),
    **{
        f"model_{name}": lambda plant, value, name=name: plant.with_model_error(**{name: value})
        for name in ("gain", "delay", "phase", "noise_db")
    },
}


class Task(Protocol):
    def __call__(self) -> Stored: ...

    def key(self) -> str | None:
        """Equal for tasks that give the same."""

    def portable(self) -> Task:
        """In a form that needs none of this machine's files."""


class Runner(NamedTuple):
    """With ``out``, finished tasks are kept there, and are not run again."""

    out: PathLike | None = None
    workers: int | None = None
    scheduler: str | None = None
    announce: Callable[[str], None] = print

    def __call__(self, tasks: Sequence[Task], title: str | None) -> list[Stored]:
        check_workers(self.workers)
        finished, keys = progress_in(self.out), [task.key() if self.out else None for task in tasks]
        done = {number: found for number, key in enumerate(keys) if (found := finished.get(key))}
        if done and title:
            self.announce(f"Resuming: {len(done)} of {len(tasks)} runs are done.")
        with progress_bar(title, len(tasks)) if title else contextlib.nullcontext(int) as report:
            for number, outcome in self._outcomes({n: task for n, task in enumerate(tasks) if n not in done}):
                finished.put(keys[number], outcome)
                done[number] = outcome
                report(len(done))
        return [done[number] for number in range(len(tasks))]

    def _outcomes(self, waiting: dict[int, Task]) -> Iterator[tuple[int, Stored]]:
        """The first runs here, so that a mistake shows at once and the workers find the code compiled."""
        spent, numbers = list[float](), iter(list(waiting))
        while waiting and not (spent and self._is_worth_sharing(spent, len(waiting))):
            number, began = next(numbers), time.perf_counter()
            yield number, done_here(waiting.pop(number))
            spent.append(time.perf_counter() - began)
        if waiting and self.scheduler:
            yield from on_dask(waiting, self.scheduler, lambda task: task.portable())
        elif waiting:
            yield from on_cores(waiting, self.workers)

    def _is_worth_sharing(self, spent: list[float], left: int) -> bool:
        if self.scheduler or self.workers:
            return bool(self.scheduler) or self.workers != 1
        return len(spent) > 1 and min(spent[-2:]) * left > WORTH_STARTING_SECONDS


@dataclass
class Case:
    """A graph that is ready to be scored with any seed."""

    graph: Graph
    taps: int
    seconds: float | None
    wiener: bool
    curves: Mapping[str, Any]
    is_figures_only: bool

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A worker gets none of what is cached here."""
        return Case, tuple(getattr(self, one.name) for one in dataclasses.fields(self))

    @functools.cached_property
    def paths(self) -> dict[float, Any]:
        return {}

    @functools.cached_property
    def settled(self) -> Graph:
        return self.graph._settled()

    @functools.cached_property
    def noises(self) -> dict[str, Any]:
        return noises_of(self.settled)

    @functools.cached_property
    def key(self) -> str | None:
        settings = self.taps, self.seconds, self.wiener, dict(self.curves), self.is_figures_only
        return fingerprint(own_code(), Design(self.graph), settings)


class Job(NamedTuple):
    case: Case
    seed: int

    def __call__(self) -> Stored:
        case = self.case
        graph = varied(case.settled, case.noises, self.seed, case.seconds) if self.seed else case.settled
        result = evaluate(graph, case.taps, seconds=case.seconds, seed=self.seed, wiener=case.wiener, paths=case.paths)
        if case.is_figures_only:
            return Stored(result.row(), {})
        samples = round(result.planned_samples * graph._fs / result.fs)
        result.curves = {name: signal_curve(graph, wanted, self.seed, samples) for name, wanted in case.curves.items()}
        return result.stored()

    def key(self) -> str | None:
        return self.case.key and fingerprint(self.case.key, self.seed)

    def portable(self) -> Job:
        netlist = flatten(self.case.graph)
        blocks = {name: instance.block for name, instance in netlist.primitives.items()}
        files = {name: block for name, block in blocks.items() if isinstance(block, b.NoiseSource) and block.is_file}
        arrays = {name: b.NoiseSource(block.load(netlist.fs)) for name, block in files.items()}
        return Job(dataclasses.replace(self.case, graph=replace(self.case.graph, arrays)), self.seed)


@dataclass
class Cases:
    """What a study's runs share. ``options`` are those of ``graphs.system``."""

    seconds: float | None
    announce: Callable[[str], None]
    options: dict[str, Any]
    wiener: bool = True
    curves: Mapping[str, Any] = field(default_factory=dict)
    is_figures_only: bool = False

    def __post_init__(self) -> None:
        check_seconds(self.seconds)
        self.sounds = {name: self.options.get(name) for name in OTHER_SOUNDS}
        self.recipes: dict[Any, tuple[Any, Recipe]] = {}

    def recipe(self, system: System, plant: b.Plant, point: Mapping[str, Any], trained: Any = None) -> Recipe:
        """A learned system keeps the training that it had on the plant as it was given."""
        flaws = {name: value for name, value in point.items() if name.startswith(PLANT)}
        options = {name: value for name, value in self.options.items() if name not in OTHER_SOUNDS}
        options |= {name: point[name] for name in ("taps",) if name in point} | (
            {"trained": trained} if trained else {}
        )
        arguments = system.settings({name: value for name, value in point.items() if name != "taps"})[0]
        given = system, plant, trained, *flaws.values(), *arguments.values()
        key = *map(id, given), *flaws, *arguments, options.get("taps")
        if key not in self.recipes:
            if flaws and system.training:
                unflawed = {name: value for name, value in point.items() if name not in flaws}
                options |= {"trained": self.recipe(system, plant, unflawed, trained).trained, "other_plant": True}
            made = prepare(system, flawed(plant, flaws), announce=self.announce, arguments=arguments, **options)
            self.recipes[key] = given, made  # keeps them alive, so that their ids stay theirs
        return self.recipes[key][1]

    def case(self, recipe: Recipe, noise: Any, point: Mapping[str, Any]) -> Case:
        own = {name: value for name, value in point.items() if name != "taps" and not name.startswith(PLANT)}
        changes = recipe.system.settings(own)[1]
        graph, taps = replace(recipe(noise, **self.sounds), changes), changes.get("y.taps", recipe.taps)
        return Case(graph, taps, self.seconds, self.wiener, self.curves, self.is_figures_only)


def flawed(plant: b.Plant, flaws: Mapping[str, Any]) -> b.Plant:
    """Each name is ``plant.`` and then one of FLAWS, or a parameter of the plant."""
    given, known = {name.removeprefix(PLANT): value for name, value in flaws.items()}, [*FLAWS, *plant.parameters()]
    for name in given:
        require(name in known, f"a plant has no property '{name}'.{suggestion(name, known)}")
    own = {name: value for name, value in given.items() if name not in FLAWS}
    plant = plant.but(**own) if own else plant
    return functools.reduce(lambda p, name: FLAWS[name](p, given[name]), (n for n in FLAWS if n in given), plant)


def check_size(*counts: int) -> None:
    total = np.prod(counts, dtype=float)
    require(0 < total <= MOST_RUNS, f"a study has from 1 to {MOST_RUNS} runs, and this has {total:.0f}.")


def mean_figure(rows: Sequence[Mapping[str, Any]], figure: str) -> float | None:
    """The one rule. Every run counts, louder or not, and one that diverged counts as 40 dB louder than no control.

    A figure that is not against no control is the mean of the runs that have it.
    """
    is_level = figure.endswith("_db") and figure != "wiener_db"
    values = [DIVERGED_DB if is_level and row["diverged"] else row.get(figure) for row in rows]
    return float(np.mean(known)) if (known := [value for value in values if value is not None]) else None
