"""The duct paper's costs (Tables 3 and 5) and step-size bounds (sections 3.3 and 4.2)."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Callable

import numpy as np

from ... import blocks as b
from ...graphs import Graph, feedforward
from ...runtime import Array, DivergenceError, Simulation, simulate
from .claims import Claim, Findings
from .duct import BAND, FS, TAPS, TRAINING, recipe
from .lab import Lab

MULTIPLICATIONS = {"fxlms": 641, "fxnlms": 899, "asl-fxlms": 645, "flann": 7385, "danc": 10977, "cnn-gru": 6836}
SECONDS_FOR_200 = {
    "fxlms": 312,
    "fxrls": 940,
    "fxrmc": 1711,
    "fxgmn": 2691,
    "gfanc-kalman": 2067,
    "danc": 3987,
    "hybrid": 2670,
}
SMALLEST_STEP, LARGEST_STEP = 1e-8, 16.0
SMALL_STEP = 1e-3
TIMING_ROUNDS = 9


def _seconds_per_second(graphs: dict[str, Graph], seconds: float) -> dict[str, float]:
    """They take turns, so that a busy moment on the machine does not fall on one alone."""
    simulations = {name: Simulation(graph, record="e") for name, graph in graphs.items()}
    least = dict.fromkeys(graphs, math.inf)
    for _ in range(TIMING_ROUNDS):
        for name, simulation in simulations.items():
            began = time.perf_counter()
            simulation.advance(seconds, progress=False)
            least[name] = min(least[name], (time.perf_counter() - began) / seconds)
    return least


def costs(lab: Lab) -> Findings:
    lab.need(*TRAINING, "babble")
    findings = Findings(
        "Table 3 counts multiplications; its ratios to FxLMS are set against ratios of measured time, less the "
        "plant's, and hold if within a factor of 2. Table 5 is MATLAB on another machine, so only its ratios to FxLMS "
        "are judged, by the same rule. Its training times cannot be compared. FxLMS and FxNLMS have a fixed step, as "
        "in the paper."
    )
    x, seconds, plant = lab.clip("babble", FS, 20, BAND), lab.by_size(10.0, 3.0, 0.2), b.named_plant("duct")
    recipes = {name: recipe(lab, name) for name in MULTIPLICATIONS | SECONDS_FOR_200}
    graphs = {name: made(x) for name, made in recipes.items()} | {"plant": feedforward(x, plant, b.Gain(0.0))}
    textbook = {"fxlms": b.FxLMS(plant.model, TAPS, SMALL_STEP), "fxnlms": b.FxNLMS(plant.model, TAPS, SMALL_STEP)}
    graphs |= {name: feedforward(x, plant, controller) for name, controller in textbook.items()}
    cost = lab.once(["cost", *graphs.values(), seconds], lambda: _seconds_per_second(graphs, seconds))
    for name, count in list(MULTIPLICATIONS.items())[1:]:
        ratios = count / MULTIPLICATIONS["fxlms"], (cost[name] - cost["plant"]) / (cost["fxlms"] - cost["plant"])
        findings.claims.append(
            Claim("Table 3", f"{name}, cost against fxlms", *ratios, None, "time per sample", "near", 2.0)
        )
    for name, paper in list(SECONDS_FOR_200.items())[1:]:
        ratios = paper / SECONDS_FOR_200["fxlms"], cost[name] / cost["fxlms"]
        findings.claims.append(
            Claim("Table 5", f"{name}, time against fxlms", *ratios, None, "plant included", "near", 2.0)
        )
    return findings


def _largest_stable(graph_for: Callable[[float], Graph], rounds: int) -> float:
    """Bisects, on a log scale, for the step past which the error ends above the noise."""
    low, high = SMALLEST_STEP, LARGEST_STEP
    for _ in range(rounds):
        step = math.sqrt(low * high)
        try:
            run = simulate(graph_for(step), record=["d", "e"], progress=False)
            stable = run["e"][-run.samples // 10 :].std() < 2 * run["d"].std()
        except DivergenceError:
            stable = False
        low, high = (step, high) if stable else (low, step)
    return low


def _fine_tune(x: Array, plant: b.Plant, step: float) -> Graph:
    g = Graph(FS)
    g.x = b.NoiseSource(x)
    g.d = b.PrimaryPath(plant.primary)(g.x)
    g.e = g.d - b.SecondaryPath(plant.secondary)(b.LMSFilter(TAPS, step)(g.x, g.x, g.e))
    return g


def _self_loading(step: float) -> Graph:
    g = Graph(FS)
    g.d = b.NoiseSource(2**0.5 * np.sin(0.2 * np.arange(8000)))
    g.waves = b.Oscillator()(0.2 * FS / (2 * math.pi))
    g.e = g.d - b.LMSFilter(1, step)(g.waves[0], g.waves[0], g.e) - b.LMSFilter(1, step)(g.waves[1], g.waves[1], g.e)
    return g


def _path_modelling(plant: b.Plant, step: float) -> Graph:
    g = Graph(FS)
    g.probe = b.NoiseSource(np.random.default_rng(0).standard_normal(40000))
    g.d = b.SecondaryPath(plant.secondary)(g.probe)
    g.e = g.d - b.LMSFilter(len(plant.secondary), step)(g.probe, g.probe, g.e)
    return g


def step_bounds(lab: Lab) -> Findings:
    findings = Findings(
        "Every signal has unit power, so each printed bound is 2. Ours is the largest step at which the update, as "
        "printed, does not end 6 dB above the noise, on 20 s of babble. A bound holds if it is within a factor of 2 "
        "of that."
    )
    x, plant = lab.clip("babble", FS, 20, BAND, level=1.0), b.named_plant("duct")
    cases: dict[tuple[str, str, str], Callable[[float], Graph]] = {
        ("3.3", "fine-tune step (eq. 41)", "unfiltered x, as in eq. 33"): functools.partial(_fine_tune, x, plant),
        ("4.2", "control step (eq. 62)", "eq. 47"): lambda step: feedforward(
            x, plant, b.FxLMS(plant.model, TAPS, step)
        ),
        ("4.2", "self-loading step (eq. 63)", "eq. 50 and 51, on a tone"): _self_loading,
        ("4.2", "path-modelling step (eq. 64)", "eq. 52, on white noise"): functools.partial(_path_modelling, plant),
    }
    for (section, text, reading), graph_for in cases.items():
        found = _largest_stable(graph_for, lab.by_size(12, 10, 6))
        findings.claims.append(Claim(section, f"largest stable {text}", 2.0, found, None, reading, "near", 2.0))
    return findings
