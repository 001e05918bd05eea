"""Makes the plots of docs/concepts.md, from runs on the duct."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.studies import diagnose, evaluate, plot_learning
from antiphase.studies.plots import plot_lines

IMAGES = Path(__file__).resolve().parent / "images"
DUCT, TAPS, BAND, SECONDS = b.named_plant("duct"), 256, (50, 1500), 20


def sound(source: b.WhiteNoise | b.AirConditioner, band: tuple[float, float], seed: int = 0) -> np.ndarray:
    return b.NoiseSource(source.process(samples=int(SECONDS * DUCT.fs), seed=seed), band, level=0.1).load(DUCT.fs)


def filtered_reference() -> Figure:
    noise = sound(b.WhiteNoise(), BAND)
    models = {"filtered reference": DUCT.model, "plain reference": [1.0]}
    graphs = {name: system(b.FxNLMS(model, TAPS, step=0.02), noise, DUCT) for name, model in models.items()}
    figure = plot_learning({name: evaluate(graph) for name, graph in graphs.items()})
    figure.axes[0].set(ylabel="Against no control (dB)", ylim=(-40, 20))
    return figure


def causality() -> Figure:
    plants = [DUCT.with_latency(samples) for samples in range(0, 61, 4)]
    leads = [1000 * diagnose(plant).lead / DUCT.fs for plant in plants]
    noises = {"50 to 1,500 Hz": sound(b.WhiteNoise(), BAND), "190 to 210 Hz": sound(b.WhiteNoise(), (190, 210))}
    lines = {
        f"noise from {name}": (leads, [evaluate(system(b.Gain(0), noise, plant), TAPS).wiener_db for plant in plants])
        for name, noise in noises.items()
    }
    return plot_lines(lines, "Acoustic lead (ms)", f"Wiener figure, {TAPS} taps (dB)")


def coherence() -> Figure:
    heard = sound(b.WhiteNoise(), BAND)
    pair = b.Pair(heard, DUCT.disturbance(heard) + 0.3 * sound(b.WhiteNoise(), (600, 800), seed=1))
    result, limit = evaluate(system("fxrls", pair, DUCT)), diagnose(DUCT, pair).coherence
    lines = {
        f"fxrls, {TAPS} taps": (result.frequencies, result.after_db - result.before_db),
        "limit set by coherence": (limit.frequencies, 10 * np.log10(1 - limit.coherence)),
    }
    figure = plot_lines(lines, "Frequency (Hz)", "Against no control (dB)", marker="")
    figure.axes[0].set(xlim=BAND, ylim=(-50, 5))
    return figure


if __name__ == "__main__":
    for name, plot in {"filtered": filtered_reference, "causality": causality, "coherence": coherence}.items():
        plot().savefig(IMAGES / f"concept-{name}.png", dpi=110)
