"""How much each system removes, on real recordings. Prints the tables in the docs.

python benchmarks/quality.py DATA [SECTION ...]

DATA holds noisex/, recordings/ and paths/: see docs/results.md.
"""

import functools
import sys
import time
from pathlib import Path

import numpy as np
import printed

from antiphase import blocks as b
from antiphase.graphs import SYSTEMS, feedforward, replace, train
from antiphase.graphs.systems.building import prepare
from antiphase.runtime import simulate
from antiphase.studies import evaluate
from antiphase.studies.tables import to_markdown

DATA = Path(sys.argv[1])
BAND = (50, 1500)
NOISEX = sorted((DATA / "noisex").glob("*.wav"))
RECORDINGS = sorted((DATA / "recordings").iterdir())
DUCT = b.named_plant("duct")
CHANGES = {
    "unchanged": DUCT,
    "sound speed 350 m/s": DUCT.changing(5, b.Duct(sound_speed=350).plant()),
    "secondary path 2.3 samples late, gain 0.7": DUCT.changing(5, DUCT.with_secondary_shift(0.7, 2.3)),
}


@functools.cache
def clip(file, fs=4000.0, band=BAND, seconds=20):
    return b.NoiseSource(file, band).load(fs)[: round(seconds * fs)]


def ready(system, plant=DUCT, **options):
    return prepare(system, plant, announce=lambda line: None, **options)


def mean(results, figure="nmse_db"):
    figures = [getattr(result, figure) for result in results]
    return "diverged" if None in figures else float(np.mean(figures))


def duct():
    """Every system on the duct, trained on generated noise only."""
    unheard = [next(f for f in RECORDINGS if f.name.startswith(n)) for n in ("fan", "truck", "jackhammer", "libri")]
    for system in SYSTEMS:
        made = ready(system)
        results = [evaluate(made(clip(file)), made.taps) for file in NOISEX]
        quiet = [evaluate(made(1e-3 * clip(file)), wiener=False) for file in NOISEX]
        row = {"system": system, "taps": made.taps, "NOISEX mean": mean(results), "Wiener": mean(results, "wiener_db")}
        row["at level 0.001"] = mean(quiet)
        for title, file in zip(("fan", "truck", "jackhammer", "speech"), unheard, strict=True):
            result = evaluate(made(clip(file)), made.taps)
            row[f"{title} (Wiener)"] = f"{result.nmse_db:.1f} ({result.wiener_db:.1f})"
        yield row


def after_change(controller, plant, changes, taps):
    graphs = (replace(feedforward(clip(file), plant, controller), changes) for file in NOISEX)
    return [evaluate(graph, taps, seconds=15, start=13) for graph in graphs]


def changes():
    """From 8 to 10 s after the duct changes: the NOISEX mean, and the worst noise."""
    for title, plant in CHANGES.items():
        for system in ("cnn-gru", "hybrid", "self-tuning"):
            made = ready(system)
            results = after_change(made.made, plant, {}, made.taps)
            worst = max(result.nmse_db for result in results)
            yield {
                "plant": title,
                "system": system,
                "mean": mean(results),
                "worst": worst,
                "Wiener": mean(results, "wiener_db"),
            }


def during_burst(controller, changes):
    """The duct paper's burst, 10 dB above the noise, at the error sensor alone."""
    for file in NOISEX:
        burst = b.Burst(8.6, 10.5)(b.Whistle(10**0.5 * clip(file).std()))
        graph = replace(feedforward(clip(file), DUCT, controller, at_error=burst), changes)
        yield evaluate(graph, seconds=10.5, start=8.6)


def hybrid_variants(variants):
    for title, variant in variants.items():
        hybrid = ready("hybrid").made
        results = {name: after_change(hybrid, plant, variant, 256) for name, plant in CHANGES.items()}
        results["during an error-sensor burst"] = list(during_burst(hybrid, variant))
        yield {"hybrid": title} | {name: mean(found) for name, found in results.items()}
        if not variant:
            yield {"hybrid": "(Wiener)"} | {name: mean(found, "wiener_db") for name, found in results.items()}


def parts():
    """The hybrid with one part taken out, measured as in 'changes'."""
    return hybrid_variants(
        {
            "whole": {},
            "no self-loading": {"y.self_loading": 0},
            "no phase tracking": {"y.tracked.rate": 0},
            "no fine-tune filter": {"y.fine_step": 0},
            "no ASL-FxLMS branch": {"y.mixed.step": 0},
            "no online path modelling": {"y.probe": 0},
            "attention to one frame, not eight": {"y.network.attention.frames": 1},
        }
    )


def departures():
    """The hybrid with one equation read as printed, measured as in 'changes'."""
    return hybrid_variants(
        {
            "waveform head": {"y.trained": train("cnn-gru", None, DUCT, head="waveform")},
            "training from zero": {"y.trained": printed.from_zero(DUCT)},
            "kernel of 3": {"y.trained": printed.with_kernel_3(DUCT)},
            "eq. 14": {"y.mixed": printed.Combiner()},
            "eq. 21-28, one tone": {"y.tracked.tones": 1},
            "eq. 33": {"y.xf": b.Gain(1.0)},
            "eq. 44": {"y.adaptive": printed.LoadingSubtracted()},
            "eq. 45": {"y.s_hat.probe": printed.Probe()},
            "eq. 47, no burst protection": {"y.adaptive.protected": False, "y.tuned.correction.protected": False},
        }
    )


def wavenet():
    """The default system on the WaveNet-VNN benchmark."""
    folder = DATA / "paths" / "wavenet_vnn"
    linear = b.Plant.from_files(folder / "pri_channel.mat", folder / "sec_channel.mat", 16000)
    for eta2, published in ((np.inf, (-42.2, -34.0, -48.6)), (0.1, (-36.0, -25.3, -21.0))):
        made = ready("self-tuning", linear.but(speaker_eta2=eta2))
        for name, theirs in zip(("babble", "factory1", "factory2"), published, strict=True):
            x = clip(DATA / "noisex" / f"{name}.wav", 16000.0, None)
            graph = made((x / np.abs(x).max())[-160000:])
            result, began = evaluate(graph, made.taps, start=1), time.perf_counter()
            simulate(graph)
            yield {
                "loudspeaker": "linear" if eta2 == np.inf else f"eta2 = {eta2}",
                "noise": name,
                "WaveNet-VNN": theirs,
                "self-tuning": result.nmse_db,
                f"Wiener, {made.taps} taps, linear": result.wiener_db,
                "times real time": round(10 / (time.perf_counter() - began)),
            }


def trees():
    """The damped room with 1,024 taps: trained on the first 8 s of the ten noises at RMS 0.1, scored on later sound."""
    room = b.named_plant("damped-room")
    clips = [0.1 * (x := clip(file, 8000.0, None)) / x.std() for file in NOISEX]
    heard = [x[:64000] for x in clips]
    unheard = [x[64000:80000] if f.stem == "machinegun" else x[-48000:] for f, x in zip(NOISEX, clips, strict=True)]
    plants = {
        "linear": room,
        "speaker_eta2 0.002": room.but(speaker_eta2=0.002),
        "primary_limit 0.15": room.but(primary_limit=0.15),
    }
    for title, plant in plants.items():
        for system in ("wiener", "vmd-gbdt", "random-forest", "svm", "ann"):
            began = time.perf_counter()
            model = train(system, heard, plant, taps=1024)
            row = {"plant": title, "system": system, "training (s)": round(time.perf_counter() - began)}
            results = [evaluate(ready(system, plant, trained=model)(x), 1024, start=0.25) for x in unheard]
            kept = model.settings.get("trees", "")
            yield row | {
                "mean": mean(results),
                "Wiener, linear": mean(results, "wiener_db"),
                "trees": kept and f"{min(kept)}-{max(kept)}",
            }


def safety():
    """Each system's loudest ending: every recording, unfiltered, at levels 1 and 0.001, and after 2 s of silence."""
    for system in SYSTEMS:
        row = {"system": system}
        for name in ("duct", "short-duct", "damped-room"):
            plant, figures = b.named_plant(name), {}
            made = ready(system, plant)
            for file in (*NOISEX, *RECORDINGS):
                x = clip(file, plant.fs, None, 6 if system in ("fxrls", "fxrmc") and plant.taps > 256 else 20)
                for case, noise in {
                    "": x,
                    ", quiet": 1e-3 * x,
                    ", after silence": np.pad(x, (round(2 * plant.fs), 0)),
                }.items():
                    run = evaluate(made(noise), wiener=False)
                    figures[file.stem + case] = np.inf if run.diverged else run.nmse_db
            worst = max(figures, key=figures.get)
            row[name] = f"{figures[worst]:.1f} ({worst})"
        yield row


def multichannel():
    """The measured 4 x 4 paths, on factory1 from 100 to 2,000 Hz."""
    folder = DATA / "paths" / "ntu_4x4"
    plant = b.Plant.from_files(folder / "P{mic}.mat", folder / "S{speaker}{mic}.mat", 16000)
    for system in ("fxlms", "fxnlms", "wiener", "self-tuning"):
        made = ready(system, plant, taps=256)
        result = evaluate(made(clip(DATA / "noisex" / "factory1.wav", 16000.0, (100, 2000))), 256)
        yield {"system": system, "dB": result.nmse_db, "Wiener": result.wiener_db}


if __name__ == "__main__":
    sections = {f.__name__: f for f in (duct, changes, parts, departures, wavenet, trees, multichannel, safety)}
    for section in map(sections.get, sys.argv[2:] or sections):
        rows = []
        for row in section():
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
        print(f"{section.__doc__}\n\n{to_markdown(rows)}", flush=True)
