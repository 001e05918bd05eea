"""Running a system through many scenes, and telling what that showed."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import scipy
from matplotlib.figure import Figure

from ... import blocks as b
from ...graphs import Graph
from ...graphs.systems.catalogue import as_system, check_channels
from ...graphs.systems.inputs import as_plant, named_noises, numbered
from ...graphs.systems.recipe import prepare
from ...graphs.systems.system import System
from ...runtime import AntiphaseError, Simulation, require
from ...runtime.display import styled
from ...runtime.storage.files import PathLike
from ...runtime.storage.results import results_folder
from ..plots import COLOURS, UNCONTROLLED, add_legend, new_axes
from ..report import Report
from ..runs import Runner
from ..scores import TENTHS
from ..tables import to_html, to_text, write_csv
from .plants import KINDS
from .scenes import Scenery
from .trial import BURST_DB, LOUDER_DB, NOTICED_DB, Attempt, Ground, Trial

MOST_SCENES = 100_000
SECONDS = 4.0, 14.0, 600.0  # the least, the usual and the most
TRAINED_ON = ("duct", "short-duct", "damped-room")
SEVERAL = "several channels"
UNLIKELY = 0.005  # the chance of so many failures with a trait, if it did not matter
SHOWN_TRAITS, SHOWN_SCENES, PLOTTED = 5, 20, 4
PLOTTED_RANGE_DB = 70
METHOD = (
    f"A scene fails if the run diverges, if a whole second is over {LOUDER_DB:g} dB louder than no control, or if a "
    f"tenth of a second is over {BURST_DB:g} dB above the loudest tenth of no control within half a second. A calm "
    "scene has no upset and no late model. Reductions are for the last third, and in a calm scene wiener_db "
    "is for the best causal fixed filter with the scene's taps."
)


@dataclass(repr=False)
class Proof:
    """``trials`` has one for each scene, in order."""

    ground: Ground
    trials: list[Trial]

    @functools.cached_property
    def ranked(self) -> list[Trial]:
        """Worst first."""
        return sorted(self.trials, key=lambda trial: -trial.severity)

    @property
    def failures(self) -> list[Trial]:
        """Worst first. Each has its ``number`` and its ``problem``."""
        return [trial for trial in self.ranked if trial.problem]

    def scene(self, number: int) -> Graph:
        """That scene's graph, to run, draw and debug."""
        require(isinstance(number, Integral) and number >= 0, f"a scene's number is 0 or more, not {number}.")
        return self.ground.graph(self.ground.scenery.scene(int(number)))

    def figures(self) -> dict[str, Any]:
        calm = [t for t in self.trials if t.is_calm and t.nmse_db is not None and t.wiener_db is not None]
        return {
            "system": self.ground.system.name,
            "scenes": len(self.trials),
            "failed": len(self.failures),
            "diverged": sum(bool(trial.diverged) for trial in self.trials),
            f"over {LOUDER_DB:g} dB": sum(trial.worst_second_db > LOUDER_DB for trial in self.trials),
            f"over {NOTICED_DB:g} dB": sum(trial.worst_second_db > NOTICED_DB for trial in self.trials),
            "bursts": sum(trial.burst_db > BURST_DB for trial in self.trials),
            "worst_second_db": max(trial.worst_second_db for trial in self.trials),
            "calm_db": float(np.mean([trial.nmse_db for trial in calm])) if calm else None,  # type: ignore[arg-type]
            "wiener_db": float(np.mean([trial.wiener_db for trial in calm])) if calm else None,  # type: ignore[arg-type]
        }

    def shared_traits(self) -> list[dict[str, Any]]:
        """The traits that are more common among the failures than chance would have them, most telling first."""
        everywhere, failed = (
            Counter(name for t in some for name in _traits(t)) for some in (self.trials, self.failures)
        )
        chances = {
            name: scipy.stats.hypergeom.sf(count - 1, len(self.trials), everywhere[name], len(self.failures))
            for name, count in failed.items()
        }
        telling = sorted((name for name in failed if chances[name] < UNLIKELY), key=chances.__getitem__)
        return [
            {
                "trait": name,
                "failed with it": f"{failed[name]} of {everywhere[name]}",
                "failed without it": f"{len(self.failures) - failed[name]} of {len(self.trials) - everywhere[name]}",
            }
            for name in telling[:SHOWN_TRAITS]
        ]

    def rows(self) -> list[dict[str, Any]]:
        """One for each scene, worst first."""
        return [trial.row() for trial in self.ranked]

    def _tables(self) -> list[list[dict[str, Any]]]:
        shown = ("scene", "plant", "noise", "upset", "problem")
        worst = [{name: trial.row()[name] for name in shown} for trial in self.failures[:SHOWN_TRAITS]]
        return [rows for rows in ([self.figures()], worst, self.shared_traits()) if rows]

    def __repr__(self) -> str:
        return "\n".join(map(to_text, self._tables()))

    def _repr_html_(self) -> str:
        return "".join(map(to_html, self._tables()))

    @styled
    def plot(self, number: int | None = None) -> Figure:
        """The level at the microphones over time in one scene, by default the worst."""
        require(number is None or number in range(len(self.trials)), f"the scenes are 0 to {len(self.trials) - 1}.")
        trial = self.ranked[0] if number is None else self.trials[number]
        figure, axes = new_axes("Time (s)", "Level (dB re the mean of no control)")
        levels = 10 * np.log10(trial.tenths / (trial.tenths[1].mean() or 1) + 1e-30)
        edges = np.arange(levels.shape[1] + 1) / TENTHS
        axes.stairs(levels[1], edges, baseline=None, color=UNCONTROLLED, label="no control")
        axes.stairs(levels[0], edges, baseline=None, color=COLOURS[0], label="with control")
        for index, (start, end, _) in enumerate(trial.interventions):
            axes.axvspan(start, end, color=COLOURS[4], alpha=0.2, linewidth=0, label=None if index else "supervisor")
        if trial.upset_at:
            axes.axvline(trial.upset_at, color=COLOURS[1], linestyle="--", label="upset")
        top = min(levels.max(initial=0), PLOTTED_RANGE_DB) + 3
        axes.set(xlim=(0, self.ground.scenery.seconds), ylim=(max(levels.min(initial=0) - 3, -PLOTTED_RANGE_DB), top))
        return add_legend(figure)

    @styled
    def plot_spread(self) -> Figure:
        """How many scenes have a second that is at least so much louder than no control."""
        figure, axes = new_axes("Worst second (dB)", "Scenes at least as loud")
        worst = np.sort([min(trial.worst_second_db, PLOTTED_RANGE_DB) for trial in self.trials])[::-1]
        axes.step(worst, np.arange(1, len(worst) + 1), where="post")
        axes.axvline(LOUDER_DB, color=COLOURS[1], linestyle="--", label="failure")
        axes.set(yscale="log", xlim=(-LOUDER_DB, max(worst[0], LOUDER_DB) + 1))
        return add_legend(figure)

    def save(self, out: PathLike) -> None:
        """Write report.html, and every scene's row to proof.csv."""
        scenery = self.ground.scenery
        report = Report(f"{self.ground.system.name} on the proving ground")
        report.table([self.figures()])
        report.text(
            f"Each scene lasts {scenery.seconds:g} s, and follows from the seed {scenery.seed} and its number.", METHOD
        )
        report.plot("spread", self.plot_spread())
        if self.failures:
            report.heading("What the failures share")
            traits = self.shared_traits()
            report.table(traits) if traits else report.text("No trait is more common among them than chance explains.")
        report.heading("The worst scenes" if self.failures else "No scene failed. These came nearest")
        report.table(self.rows()[:SHOWN_SCENES])
        for trial in self.ranked[:PLOTTED]:
            report.heading(f"Scene {trial.number}")
            report.text(f"{'; '.join(_traits(trial))}.", trial.problem)
            report.plot(f"scene-{trial.number}", self.plot(trial.number))
        with results_folder(out) as folder:
            report.write(folder)
            write_csv(folder / "proof.csv", self.rows())


def _traits(trial: Trial) -> list[str]:
    traits, decade = trial.traits, 2 * math.floor(math.log10(trial.level) / 2)
    return [
        *(f"{name}: {traits[name]}" for name in ("plant", "noise", "upset", "taps")),
        f"rate: {traits['rate']:g} Hz",
        f"level: {10.0**decade:g} to {10.0 ** (decade + 2):g}",
        *traits["flaws"],
    ]


def prove(
    system: Any,
    scenes: int = 200,
    seed: int = 0,
    *,
    plants: Iterable[b.Plant | str] = (),
    noises: Any = (),
    seconds: float = SECONDS[1],
    out: PathLike | None = None,
    workers: int | None = None,
    announce: Callable[[str], None] = print,
) -> Proof:
    """Run a system through seeded scenes, on all cores. With ``out``, it saves the report there, and can resume.

    Scenes also draw from your own ``plants`` and from the recordings in ``noises``. A learned system meets only those
    plants, or else three named ones, because it is trained for each. A controller that is already made gets each
    scene's ``model`` and ``taps``, wherever it has parameters of those names.
    """
    require(isinstance(scenes, Integral) and 1 <= scenes <= MOST_SCENES, f"a proof has from 1 to {MOST_SCENES} scenes.")
    require(isinstance(seed, Integral) and seed >= 0, "the seed is a whole number, 0 or more.")
    require(SECONDS[0] <= seconds <= SECONDS[2], f"a scene lasts from {SECONDS[0]:g} to {SECONDS[2]:g} s.")
    chosen, recordings = as_system(system), named_noises(noises)
    given = _own_plants(chosen, [plants] if isinstance(plants, str | b.Plant) else list(plants))
    for name, source in recordings.items():
        require(isinstance(source, b.NoiseSource), f"{name} is not a recording of one microphone.")
        require(source.load(given[0].fs if given else 4000).any(), f"{name} is silent.")
    trained = {p.name: prepare(chosen, p, announce=announce).trained for p in given} if chosen.training else {}
    kinds = [] if trained else [kind for kind in KINDS if kind != SEVERAL or _takes_several_channels(chosen)]
    ground = Ground(chosen, Scenery(int(seed), seconds, kinds, given, recordings), trained)  # type: ignore[arg-type]
    found = Runner(out, workers, None, announce)([Attempt(ground, number) for number in range(scenes)], "Proving")
    proof = Proof(ground, list(map(Trial.from_stored, found)))
    if out is not None:
        proof.save(out)
    return proof


def _own_plants(system: System, given: Sequence[b.Plant | str]) -> list[b.Plant]:
    """Each under a name of its own."""
    plants = [as_plant(plant) for plant in given or (TRAINED_ON if system.training else ())]
    for plant in plants:
        check_channels(system, plant)
        require(plant.primary is not None, f"the plant {plant.name} needs a primary path, to carry any noise.")
    return [p.but(name=name) for p, name in zip(plants, numbered(p.name for p in plants), strict=True)]


def _takes_several_channels(system: System) -> bool:
    """A user's system does not say, so it is tried."""
    if system.is_built_in:
        return system.multichannel
    ground = Ground(system, Scenery(0, SECONDS[0], [SEVERAL]), {})
    try:
        for number in range(SHOWN_TRAITS):
            Simulation(ground.graph(ground.scenery.scene(number)), engine="python").advance(samples=2)
    except (AntiphaseError, ValueError, IndexError, TypeError):
        return False
    return True
