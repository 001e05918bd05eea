"""The experiments of the duct paper's section 5."""

from __future__ import annotations

from typing import Any

import numpy as np

from ... import blocks as b
from ...graphs import feedforward
from ...graphs.systems.recipe import Recipe, prepare
from ...runtime import Array, Element
from ..noisex import TEN
from ..plots import plot_anr, plot_spectra
from ..result import Result
from .claims import Claim, Findings, figure_claim, lead
from .lab import Lab, anr_settling, mean_anr

TITLE = (
    "A New Hybrid Adaptive Self-Loading Filter and GRU-Net for Active Noise Control in a Right-Angle Bending Pipe "
    "of an Air Conditioner"
)
FS, TAPS, BAND, LEVEL = 4000.0, 256, (50.0, 1500.0), 0.1
TRAINING = tuple(name for name in TEN if name not in ("babble", "leopard"))  # those two are for testing
BURST = (8.6, 10.5)
PLACES = ("in the duct", "at the reference sensor", "at the error sensor")
STEPS = {"cnn-gru": (1000, 200, 2), "hybrid": (1000, 200, 2), "danc": (1200, 150, 2), "gfanc-kalman": (300, 50, 2)}


def recipe(lab: Lab, system: str, **options: Any) -> Recipe:
    if system not in STEPS:
        return lab.recipe(system, b.named_plant("duct"), [])
    clips = [lab.clip(name, FS, 20, BAND) for name in TRAINING]
    # The paper trains with Gaussian noise too.
    hiss = np.random.default_rng(1).normal(0, LEVEL * 10 ** (-15 / 20), 20000)
    clips += [b.Harmonics(f0, 12, (3,), LEVEL, drift=0.02).process(samples=len(hiss)) + hiss for f0 in (61.0, 131.0)]
    return lab.recipe(system, b.named_plant("duct"), clips, steps=lab.by_size(*STEPS[system]), **options)


def _with_hiss(made: Recipe, x: Array, snr_db: float, **interference: Any) -> Any:
    """Gaussian noise at the error microphone, this far below the noise there."""
    hiss = made.plant.disturbance(x[: round(8 * FS)]).std() * 10 ** (-snr_db / 20)
    assert made.controller
    return feedforward(
        x, made.plant.but(sensor_noise=hiss), made.controller, own_model=True, other_plant=True, **interference
    )


def three_snrs(lab: Lab) -> Findings:
    lab.need(*TRAINING, "babble")
    findings = Findings(
        "Babble plus a harmonic noise, neither of them trained on, and Gaussian noise. The paper does not say where "
        "the Gaussian noise enters, so both readings are run. The figure is the ANR around 10 s."
    )
    samples = round(10.5 * FS)
    clean = np.resize(lab.clip("babble", FS, 11, BAND), samples) + b.Harmonics(97.3, 14, (4, 7, 11), LEVEL).process(
        samples=samples
    )
    recipes = {name: recipe(lab, name) for name in ("fxlms", "flann", "danc", "cnn-gru")}
    published = {25: (-4.6, -11.3, -36.7, -31.7), 15: (-7.2, -14.7, -27.4, -31.3), 5: (-9.4, -17.3, -11.9, -16.7)}
    for snr in lab.by_size([25, 15, 5], [25, 15, 5], [15]):
        noisy = clean + b.WhiteNoise(clean.std() * 10 ** (-snr / 20)).process(samples=samples)
        for place in ("source", "error microphone"):
            graphs = {
                name: made(noisy) if place == "source" else _with_hiss(made, clean, snr)
                for name, made in recipes.items()
            }
            results = {name: lab.measure(graph, TAPS) for name, graph in graphs.items()}
            findings.figures[f"snr-{snr}-at-{place.split()[0]}"] = plot_anr(results)
            ours, reading = [mean_anr(result, 9.9, 10.1) for result in results.values()], f"noise at the {place}"
            for (name, result), paper, figure in zip(results.items(), published[snr], ours, strict=True):
                text = f"{name}, SNR {snr} dB (dB)"
                findings.claims.append(
                    figure_claim("5.1", text, paper, figure, result.wiener_db, reading, is_baseline=name != "cnn-gru")
                )
            margin, ahead = round(min(published[snr][:-1]) - published[snr][-1], 1), lead(ours[-1], ours[:-1])
            text = f"cnn-gru's lead over the rest, SNR {snr} dB (dB)"
            findings.claims.append(Claim("5.1", text, margin, ahead, None, reading, "at least"))
        if snr == 15:
            literal = lab.measure(recipe(lab, "cnn-gru", head="waveform")(noisy), TAPS)
            reading = "noise at the source; the literal waveform head"
            findings.claims.append(
                Claim("5.1", "cnn-gru, SNR 15 dB (dB)", -31.3, mean_anr(literal, 9.9, 10.1), literal.wiener_db, reading)
            )
    return findings


def _engine_and_babble(lab: Lab) -> tuple[Array, str]:
    engine = "destroyerengine" if lab.find("destroyerengine") else "leopard"
    lab.need(engine, "babble")
    hum, babble = (np.resize(lab.clip(name, FS, 12, BAND), round(12 * FS)) for name in (engine, "babble"))
    return hum + babble, f"{engine} plus babble"


def _with_burst(x: Array, place: str | None) -> tuple[Array, dict[str, Any]]:
    """The noise, and the interference for ``feedforward``: a whistle and hiss, 10 dB above the noise."""
    burst = b.Burst(*BURST).process(b.Whistle(x.std() * 10**0.5).process(samples=len(x)))
    if place in (None, PLACES[0]):
        return x + burst * bool(place), {}
    return x, {"at_reference" if place == PLACES[1] else "at_error": b.NoiseSource(burst)}


def _burst_table(results: dict[str | None, dict[str, Result]]) -> list[dict[str, Any]]:
    spans = {"before (dB)": (7.6, 8.6), "during (dB)": BURST, "after (dB)": (11.5, 12.0)}
    return [
        {"burst": place, "system": name}
        | {title: "diverged" if (anr := mean_anr(result, *span)) is None else anr for title, span in spans.items()}
        | {"Wiener, no burst (dB)": results[None][name].wiener_db}
        for place in PLACES
        for name, result in results[place].items()
    ]


def adaptive_filters(lab: Lab) -> Findings:
    x, sound = _engine_and_babble(lab)
    findings = Findings(
        f"The noise is {sound}, with Gaussian noise 15 dB down at the error microphone. A whistle and hiss 10 dB above "
        "the noise last from 8.6 to 10.5 s. FxLMS and FxNLMS have fixed steps, each 0.05 in normalised terms. "
        "Figures are mean ANR. A time holds if it is within a factor of 2."
    )
    recipes, plant = {"asl-fxlms": recipe(lab, "asl-fxlms")}, b.named_plant("duct")
    rivals: dict[str, Element] = {
        "fxlms": b.FxLMS(plant.model, TAPS, 0.05 / TAPS / np.convolve(x, plant.model).var()),
        "fxnlms": b.FxNLMS(plant.model, TAPS, 0.05),
    }
    recipes = {name: prepare(made, plant) for name, made in rivals.items()} | recipes
    results: dict[str | None, dict[str, Result]] = {}
    for place in (None, *PLACES):
        noise, interference = _with_burst(x, place)
        results[place] = {
            name: lab.measure(_with_hiss(made, noise, 15, **interference), TAPS) for name, made in recipes.items()
        }
        findings.figures[f"adaptive-burst-{(place or 'none').replace(' ', '-')}"] = plot_anr(results[place])
    for (name, result), seconds in zip(results[None].items(), (2.3, 3.2, 7.8), strict=True):
        findings.claims += [
            figure_claim(
                "5.2",
                f"{name}, steady state (dB)",
                -15.0,
                mean_anr(result, 10, 12),
                result.wiener_db,
                "no burst",
                is_baseline=name != "asl-fxlms",
            ),
            Claim(
                "5.2",
                f"{name}, time to settle (s)",
                seconds,
                anr_settling(result),
                None,
                "to within 3 dB",
                "near",
                2.0,
            ),
        ]
    for place in PLACES:
        after = {name: mean_anr(result, 11.5, 12) for name, result in results[place].items()}
        before, reading = mean_anr(results[place]["asl-fxlms"], 7.6, 8.6), f"burst {place}"
        recovers = before is not None and after["asl-fxlms"] is not None and after["asl-fxlms"] < before + 3
        findings.claims += [
            Claim("5.2", "fxlms diverges", True, after["fxlms"] is None, None, reading, "same"),
            Claim("5.2", "asl-fxlms is back within 3 dB by 11.5 s", True, recovers, None, reading, "same"),
            Claim(
                "5.2",
                "asl-fxlms's lead over fxnlms after it (dB)",
                0.0,
                lead(after["asl-fxlms"], [after["fxnlms"]]),
                None,
                reading,
                "above",
                0.0,
            ),
        ]
    findings.tables["Before, during and after the burst"] = _burst_table(results)
    return findings


def hybrid_under_interference(lab: Lab) -> Findings:
    lab.need(*TRAINING)
    x, sound = _engine_and_babble(lab)
    findings = Findings(
        f"The noise is {sound}, not trained on, with the burst of 5.2 and no Gaussian noise. A burst at a sensor is "
        "heard by that sensor alone, and is no part of e or d. Figures are mean ANR."
    )
    recipes = {name: recipe(lab, name) for name in ("asl-fxlms", "cnn-gru", "hybrid")}
    results: dict[str | None, dict[str, Result]] = {}
    for place in (None, *PLACES):
        noise, interference = _with_burst(x, place)
        results[place] = {name: lab.measure(made(noise, **interference), TAPS) for name, made in recipes.items()}
        findings.figures[f"hybrid-burst-{(place or 'none').replace(' ', '-')}"] = plot_anr(results[place])
    wiener = results[None]["hybrid"].wiener_db
    for name, paper in (("cnn-gru", -26.3), ("hybrid", -27.2)):
        findings.claims.append(
            Claim("5.3", f"{name}, steady state (dB)", paper, mean_anr(results[None][name], 10, 12), wiener, "no burst")
        )
    for place, paper, margin in zip(PLACES, (-21.4, -21.4, -20.3), (24.4, 24.4, 23.7), strict=True):
        during = {name: mean_anr(result, *BURST) for name, result in results[place].items()}
        ahead = lead(during["hybrid"], [during["cnn-gru"]])
        findings.claims += [
            Claim("5.3", "hybrid, during the burst (dB)", paper, during["hybrid"], wiener, f"burst {place}"),
            Claim("5.3", "hybrid's lead over cnn-gru then (dB)", margin, ahead, None, f"burst {place}", "at least"),
        ]
    findings.tables["Before, during and after the burst"] = _burst_table(results)
    return findings


def three_noises(lab: Lab) -> Findings:
    systems = ("fxlms", "fxrls", "fxrmc", "fxgmn", "gfanc-kalman", "danc", "hybrid")
    published = {
        "speech": ((5.2, 10.6, 13.7, 10.5, 16.1, 22.9, 23.3), 0.17),
        "truck": ((3.1, 8.2, 12.4, 8.1, 12.1, 18.1, 18.7), 0.7),
        "building": ((1.3, 4.2, 8.7, 3.2, 8.8, 10.1, 13.3), 0.13),
    }
    noises = lab.by_size(list(published), list(published), ["truck"])
    lab.need(*TRAINING, *noises)
    findings = Findings(
        "No system was trained on these recordings. Each runs for 12 s, repeated if it is shorter, and its last third "
        "is scored."
    )
    for noise in noises:
        x, (figures, seconds) = lab.clip(noise, FS, 12, BAND), published[noise]
        results = {name: lab.measure(recipe(lab, name)(x), TAPS, seconds=lab.by_size(12, 12, 3)) for name in systems}
        findings.figures |= {f"{noise}-anr": plot_anr(results), f"{noise}-spectra": plot_spectra(results)}
        reading, hybrid = str(getattr(lab.find(noise), "name", "")), results["hybrid"]
        for (name, result), paper in zip(results.items(), figures, strict=True):
            findings.claims.append(
                figure_claim(
                    "5.4",
                    f"{name} on {noise} (dB)",
                    -paper,
                    result.nmse_db,
                    result.wiener_db,
                    reading,
                    is_baseline=name != "hybrid",
                )
            )
        ahead = lead(hybrid.nmse_db, [results[name].nmse_db for name in systems[:-1]])
        findings.claims += [
            Claim("5.4", f"hybrid's lead over the rest on {noise} (dB)", 0.0, ahead, None, reading, "above", 0.0),
            Claim(
                "5.4",
                f"hybrid's time to settle on {noise} (s)",
                seconds,
                anr_settling(hybrid),
                None,
                "to within 3 dB",
                slack=0.05,
            ),
        ]
    return findings
