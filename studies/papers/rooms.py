"""The room paper's sections 4.2 to 4.4: the trees, their rivals, and the four enclosures."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import blocks as b
from ...runtime import simulate
from ..noisex import TEN
from ..plots import plot_learning, plot_lines, plot_maps
from ..result import Result
from .claims import Claim, Findings, figure_claim, lead
from .lab import Lab, mean_anr

TITLE = (
    "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting Decision Tree"
)
FS, SPEAKER_ETA2 = 8000.0, 0.002
METHODS = ("vmd-gbdt", "fxnlms", "fxrls", "random-forest", "svm", "ann")
CLEAR_DB = 0.5
LONGEST_RLS = 1024


def structure(lab: Lab) -> Findings:
    findings = Findings(
        "factory1 in the damped room, one cluster, with no early stopping: trained on its first 10 s and scored on "
        "the next 10. 'Literal' is trees alone on a linear plant. 'Working' is trees after a Wiener filter, with a "
        f"saturating loudspeaker. A choice holds if it is within {CLEAR_DB} dB of the best."
    )
    clip, room = lab.clip("factory1", FS, lab.by_size(20, 8, 2)), b.named_plant("damped-room")
    heard, unheard = np.array_split(clip, 2)
    trees = lab.by_size(500, 60, 3)
    choices: dict[str, tuple[Any, tuple[Any, ...]]] = {
        "loss": ("huber", ("squared", "absolute", "huber")),
        "depth": (4, lab.by_size((1, 2, 3, 4, 5, 6), (2, 4), (2, 4))),
        "trees": (trees, lab.by_size((100, 300, 500, 700), (20, 60), (1, 3))),
    }
    for reading, plant in (("literal", room), ("working", room.but(speaker_eta2=SPEAKER_ETA2))):
        fixed: dict[str, Any] = {
            "clusters": 1,
            "features": "bands",
            "early_stopping": False,
            "literal": reading == "literal",
        }
        for name, (chosen, values) in choices.items():
            options: dict[Any, dict[str, Any]] = {
                value: {"loss": "huber", "depth": 4, "trees": trees} | {name: value} | fixed for value in values
            }
            results = {
                v: lab.measure(lab.recipe("vmd-gbdt", plant, [heard], **o)(unheard), plant.taps, start=0.25)
                for v, o in options.items()
            }
            figures = {value: result.nmse_db for value, result in results.items()}
            wiener, best = results[chosen].wiener_db, min(figures, key=lambda value: figures[value] or np.inf)
            rows = findings.tables.setdefault("Reduction by loss, depth and tree count", [])
            rows += [
                {"reading": reading, "choice": f"{name} {v}", "dB": figure, "linear Wiener (dB)": wiener}
                for v, figure in figures.items()
            ]
            findings.figures[f"{name}-{reading}"] = plot_lines(
                {reading: (list(figures), list(figures.values()))}, name.capitalize(), "Reduction (dB)"
            )
            short = lead(figures[best], [figures[chosen]])
            findings.claims.append(
                Claim(
                    "4.2",
                    f"{name} {chosen} is best (dB short of the best)",
                    0.0,
                    short,
                    wiener,
                    f"{reading}; ours is {best}",
                    slack=CLEAR_DB,
                )
            )
    return findings


def _mean(values: list[float | None]) -> float | None:
    return None if None in values else float(np.mean(np.array(values)))


def learning_curves(lab: Lab) -> Findings:
    names = lab.by_size(TEN, TEN[::3], TEN[:1])
    lab.need(*names)
    findings = Findings(
        "The damped room, where all six methods can have the same 512 taps. Learned methods train on the first half "
        "of each noise; all run on the second half, and its last third is scored. Figures are means over the noises. "
        "The paper's figures are the weaker ends of its ranges, and are absolute levels, where ours are reductions."
    )
    halves = [np.array_split(lab.clip(name, FS, lab.by_size(20, 8, 1)), 2) for name in names]
    room, published = b.named_plant("damped-room"), (-25.6, -17.8, -17.5, -22.47, -22.05, -23.37)
    plants = {"linear": room, "saturating loudspeaker": room.but(speaker_eta2=SPEAKER_ETA2)}
    for reading, plant in list(plants.items())[: lab.by_size(2, 1, 1)]:
        results: dict[str, list[Result]] = {}
        for method in METHODS:
            made = lab.recipe(method, plant, [heard for heard, _ in halves])
            results[method] = [lab.measure(made(unheard), plant.taps) for _, unheard in halves]
        figures = {method: _mean([run.nmse_db for run in runs]) for method, runs in results.items()}
        wiener = _mean([run.wiener_db for run in results["vmd-gbdt"]])
        findings.figures[f"learning-{reading.split()[0]}"] = plot_learning(
            {method: runs[0] for method, runs in results.items()}
        )
        for (method, figure), paper in zip(figures.items(), published, strict=True):
            findings.claims.append(
                figure_claim(
                    "4.3",
                    f"{method}, steady state (dB)",
                    paper,
                    figure,
                    wiener,
                    reading,
                    is_baseline=method != METHODS[0],
                )
            )
        ahead = lead(figures["vmd-gbdt"], [figures[method] for method in METHODS[1:]])
        findings.claims.append(
            Claim("4.3", "vmd-gbdt's lead over the rest (dB)", 0.0, ahead, None, reading, "above", CLEAR_DB)
        )
        early = {method: _mean([mean_anr(run, 0, 1) for run in results[method]]) for method in ("vmd-gbdt", "fxnlms")}
        sooner, text = lead(early["vmd-gbdt"], [early["fxnlms"]]), "vmd-gbdt's lead over LMS in the first second (dB)"
        findings.claims.append(Claim("4.3", text, 0.0, sooner, None, reading, "above", CLEAR_DB))
    return findings


def enclosures(lab: Lab) -> Findings:
    lab.need(*TEN)
    findings = Findings(
        "The first 9 s of machinegun, before the file repeats itself, scored from 3 s. Learned methods train on the "
        "nine other noises and never hear it. The two room models differ: ray tracing gives each path an independent "
        "random tail, and the wave model, which holds from 40 to 800 Hz, gives them the same modes. Filters have "
        "8,192 taps in the wave model and 4,096 in the ray-traced one; RLS, whose cost grows as the square, has "
        f"{LONGEST_RLS:,}. FxNLMS chooses its own step."
    )
    published = {
        "box": (-23.27, -13.47, -14.93, -16.96, -17.86, -19.03),
        "box-obstacle": (-21.6, -10.9, -12.72, -14.5, -14.77, -16.54),
        "trapezoid": (-19.08, -7.78, -9.46, -11.06, -11.72, -13.18),
        "trapezoid-obstacle": (-15.48, -2.75, -4.53, -6.59, -7.54, -8.26),
    }
    heard = [lab.clip(name, FS, lab.by_size(8, 3, 0.5)) for name in TEN if name != "machinegun"]
    gun = lab.clip("machinegun", FS, lab.by_size(10, 10, 1))
    start, methods = 0.3 * len(gun) / FS, lab.by_size(METHODS, METHODS[:2], METHODS[:2])
    for room in list(published)[: lab.by_size(4, 2, 1)]:
        for model, reading in (("wave", "wave model"), ("rays", "ray traced")):
            plant = b.named_plant(f"{room}-{model}")
            taps = {
                method: LONGEST_RLS if method == "fxrls" else lab.by_size(plant.taps, plant.taps, 256)
                for method in methods
            }
            graphs = {method: lab.recipe(method, plant, heard, taps[method])(gun) for method in methods}
            results = {method: lab.measure(graph, taps[method], start=start) for method, graph in graphs.items()}
            for (method, result), paper in zip(results.items(), published[room], strict=False):
                findings.claims.append(
                    figure_claim(
                        "4.4",
                        f"{method}, {room} (dB)",
                        paper,
                        result.nmse_db,
                        result.wiener_db,
                        reading,
                        is_baseline=method != METHODS[0],
                    )
                )
            ahead = lead(results["vmd-gbdt"].nmse_db, [results[method].nmse_db for method in methods[1:]])
            paper = min(published[room][1:]) - published[room][0]
            findings.claims.append(
                Claim("4.4", f"vmd-gbdt's lead, {room} (dB)", paper, ahead, None, reading, "at least")
            )
            if plant.wave_model:
                run = simulate(graphs["vmd-gbdt"], record=["x", "y"])
                before, after = plant.wave_model.level_maps(run["x"], run["y"], round(0.7 * len(gun)))
                findings.figures[f"map-{room}"] = plot_maps(plant.wave_model, before, after)
                quiet = 100 * float(np.mean((after - before)[~np.isnan(after)] < -10))
                findings.claims.append(
                    Claim(
                        "4.4",
                        f"the quiet fills the {room} (% of the plane 10 dB down)",
                        100.0,
                        quiet,
                        None,
                        reading,
                        "at least",
                        50.0,
                    )
                )
    return findings
