"""How much each system removes, on real recordings. Prints the tables in the docs.

python benchmarks/quality.py DATA [SECTION ...] [SYSTEM ...]

DATA holds noisex/, recordings/ and paths/: see docs/results.md. The sections duct and safety take only the systems that
are named, if any are.
"""

import functools
import sys
import time
from pathlib import Path

import numpy as np
import printed
import scipy

from antiphase import blocks as b
from antiphase.graphs import SYSTEMS, SelfTuning, feedforward, replace, train
from antiphase.graphs.systems.recipe import prepare
from antiphase.studies import evaluate
from antiphase.studies.tables import to_markdown

DATA = Path(sys.argv[1])
CHOSEN = [name for name in sys.argv[2:] if name in SYSTEMS] or list(SYSTEMS)
BAND = (50, 1500)
NOISEX = sorted((DATA / "noisex").glob("*.wav"))
RECORDINGS = sorted((DATA / "recordings").iterdir())
THREE_PLANTS = ("duct", "short-duct", "damped-room")
DUCT = b.named_plant("duct")
REALISTIC = DUCT.realistic()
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


def worst(results, figure="worst_second_db"):
    """A run that diverged counts as infinitely loud."""
    return max(np.inf if result.diverged else getattr(result, figure) for result in results)


def duct():
    """Every system on the duct, trained on generated noise only."""
    unheard = [next(f for f in RECORDINGS if f.name.startswith(n)) for n in ("fan", "truck", "jackhammer", "libri")]
    for system in CHOSEN:
        made = ready(system)
        results = [evaluate(made(clip(file)), made.taps) for file in NOISEX]
        flawed = ready(system, REALISTIC)
        realistic = [evaluate(flawed(clip(file)), flawed.taps) for file in NOISEX]
        others = [evaluate(made(clip(file)), made.taps) for file in unheard]
        row = {"system": system, "taps": made.taps}
        for title, found in {"NOISEX": results, "realistic": realistic, "four others": others}.items():
            row[title] = f"{mean(found):.1f} ({mean(found, 'wiener_db'):.1f})"
        yield row | {"worst second": worst(results + realistic)}


def after_change(controller, plant, changes, taps):
    graphs = (replace(feedforward(clip(file), plant, controller), changes) for file in NOISEX)
    return [evaluate(graph, taps, seconds=15, start=13) for graph in graphs]


def changes():
    """From 8 to 10 s after the duct changes: the NOISEX mean, and the worst noise."""
    for title, plant in CHANGES.items():
        for system in ("cnn-gru", "hybrid", "self-tuning"):
            made = ready(system)
            results = after_change(made.controller, plant, {}, made.taps)
            realistic = after_change(ready(system, REALISTIC).controller, plant.realistic(), {}, made.taps)
            yield {
                "plant": title,
                "system": system,
                "taps": made.taps,
                "mean": mean(results),
                "worst noise": worst(results, "nmse_db"),
                "Wiener": mean(results, "wiener_db"),
                "realistic": mean(realistic),
                "worst second": worst(results + realistic),
            }


def during_burst(controller, changes):
    """The duct paper's burst, 10 dB above the noise, at the error sensor alone."""
    for file in NOISEX:
        burst = b.Burst(8.6, 10.5)(b.Whistle(10**0.5 * clip(file).std()))
        graph = replace(feedforward(clip(file), DUCT, controller, at_error=burst), changes)
        yield evaluate(graph, seconds=10.5, start=8.6)


def hybrid_variants(variants):
    for title, variant in variants.items():
        hybrid = ready("hybrid").controller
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
            "no phase tracking": {"y.cnn.tracked.rate": 0},
            "no fine-tune filter": {"y.fine_step": 0},
            "no ASL-FxLMS branch": {"y.mixed.step": 0},
            "no online path modelling": {"y.probe": 0},
            "attention to one frame, not eight": {"y.cnn.network.attention.frames": 1},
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
            "eq. 21-28, one tone": {"y.cnn.tracked.tones": 1},
            "eq. 33": {"y.cnn.xf": b.Gain(1.0)},
            "eq. 44": {"y.asl.adaptive": printed.LoadingSubtracted()},
            "eq. 45": {"y.s_hat.probe": printed.Probe()},
            "eq. 47, no burst protection": {
                "y.asl.adaptive.protected": False,
                "y.cnn.tuned.correction.protected": False,
            },
        }
    )


def wavenet():
    """The default system on the WaveNet-VNN benchmark."""
    folder = DATA / "paths" / "wavenet_vnn"
    linear = b.Plant.from_files(folder / "pri_channel.mat", folder / "sec_channel.mat", 16000)
    for eta2, published in ((np.inf, (-42.2, -34.0, -48.6)), (0.1, (-36.0, -25.3, -21.0))):
        plant = linear.but(speaker_eta2=eta2)
        made, flawed = ready("self-tuning", plant), ready("self-tuning", plant.realistic())
        for name, theirs in zip(("babble", "factory1", "factory2"), published, strict=True):
            x = clip(DATA / "noisex" / f"{name}.wav", 16000.0, None)
            x = (x / np.abs(x).max())[-160000:]
            graph, realistic = made(x), evaluate(flawed(x), start=1, wiener=False)
            result = evaluate(graph, made.taps, start=1)
            yield {
                "loudspeaker": "linear" if eta2 == np.inf else f"eta2 = {eta2}",
                "noise": name,
                "WaveNet-VNN": theirs,
                "self-tuning": result.nmse_db,
                f"Wiener, {made.taps} taps, linear": result.wiener_db,
                "realistic": realistic.nmse_db,
                "worst second": worst([result, realistic]),
            }


def trees():
    """The damped room with 1,024 taps: trained on the first 8 s of the ten noises at RMS 0.1, scored on later sound."""
    room = b.named_plant("damped-room")
    clips = [0.1 * (x := clip(file, 8000.0, None)) / x.std() for file in NOISEX]
    heard = [x[:64000] for x in clips]
    unheard = [x[64000:72000] if f.stem == "machinegun" else x[-48000:] for f, x in zip(NOISEX, clips, strict=True)]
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
            flawed = plant.realistic()
            flawed = ready(system, flawed, trained=train(system, heard, flawed, taps=1024))
            realistic = [evaluate(flawed(x), start=0.25, wiener=False) for x in unheard]
            kept = model.settings.get("trees", "")
            yield row | {
                "mean": mean(results),
                "Wiener, linear": mean(results, "wiener_db"),
                "realistic": mean(realistic),
                "worst second": worst(results + realistic),
                "trees": kept and f"{min(kept)}-{max(kept)}",
            }


def machines():
    """The machine room: trained on 15 s of each machine, and scored on all of 10 s of other sound from each in turn."""
    room = b.named_plant("machine-room")
    heard, x = b.machine_noises(room.fs, 15), b.taking_turns(b.machine_noises(room.fs, 10, seed=5), room.fs, 10)
    variants = {
        "wiener": ("wiener", {}),
        "vmd-gbdt, one cluster": ("vmd-gbdt", {"clusters": 1}),
        "vmd-gbdt, no trees": ("vmd-gbdt", {"trees": 0}),
        "vmd-gbdt": ("vmd-gbdt", {}),
        "vmd-gbdt, band energies": ("vmd-gbdt", {"features": "bands"}),
        "sfanc": ("sfanc", {}),
        "fxnlms": ("fxnlms", None),
        "self-tuning": ("self-tuning", None),
    }
    plants = {"linear": room, "speaker_eta2 0.002": room.but(speaker_eta2=0.002), "realistic": room.realistic()}
    for title, (system, options) in variants.items():
        results = {}
        for name, plant in plants.items():
            trained = None if options is None else train(system, heard, plant, **options)
            results[name] = evaluate(ready(system, plant, trained=trained, taps=512)(x), 512, start=0)
        yield {"system": title} | {n: r.nmse_db for n, r in results.items()} | {"worst second": worst(results.values())}
    yield {"system": "(Wiener, 512 taps)"} | {n: r.wiener_db for n, r in results.items()} | {"worst second": ""}


def unfiltered(fs, seconds):
    """Every recording. One that is shorter than three seconds is repeated."""
    clips = {file.stem: clip(file, fs, None, seconds) for file in (*NOISEX, *RECORDINGS)}
    return {name: np.resize(x, max(len(x), round(3 * fs))) for name, x in clips.items()}


def loudest(made, noises):
    """The worst second of all, and for the default system the highest peak too."""
    results = {name: evaluate(made(x), wiener=False) for name, x in noises.items()}
    name = max(results, key=lambda name: worst([results[name]]))
    print(made.name, made.plant.name, name, results[name].seconds_db[:20].round(1), file=sys.stderr)
    peak = f" (peak {worst(results.values(), 'peak_db'):.1f})" * (made.name == "self-tuning")
    return f"{worst(results.values()):.1f}{peak}"


def safety():
    """Each system's worst second on every recording, unfiltered."""
    for system in CHOSEN:
        row = {"system": system}
        for plant in map(b.named_plant, THREE_PLANTS):
            seconds = 6 if system in ("fxrls", "fxrmc") and plant.taps > 256 else 20
            row[plant.name] = loudest(ready(system, plant), unfiltered(plant.fs, seconds))
        yield row


def rumble(fs, seconds):
    """Fresh noise with the car's spectrum."""
    car = clip(DATA / "noisex" / "volvo.wav", fs, None)
    shape = np.fft.fftshift(np.fft.irfft(b.noise_spectrum(car, 8192) ** 0.5)) * np.hanning(8192)
    x = scipy.signal.oaconvolve(np.random.default_rng(0).standard_normal(round(seconds * fs)), shape, "valid")
    return x * car.std() / x.std()


def four_by_four(fs):
    folder = DATA / "paths" / "ntu_4x4"
    return b.Plant.from_files(folder / "P{mic}.mat", folder / "S{speaker}{mic}.mat", fs, stored_fs=16000)


def hardships():
    """The worst second under each hardship. The first three are the worst of the three plants."""
    plants, ears = list(map(b.named_plant, THREE_PLANTS)), DATA / "paths" / "pandar" / "ears.mat"
    ear = b.Plant.from_files(f"{ears}:P:1", f"{ears}:S:1", 16000)
    cases = {
        "DC of ten times the RMS": [
            (plant, {name: x + 10 * x.std() for name, x in unfiltered(plant.fs, 12).items()}) for plant in plants
        ],
        "realistic": [(plant.realistic(), unfiltered(plant.fs, 12)) for plant in plants],
        "30 minutes of rumble": [(plant, {"rumble": rumble(plant.fs, 1800)}) for plant in plants],
        "an earbud": [(ear, unfiltered(16000.0, 5))],
        "4 x 4": [(four_by_four(4000), unfiltered(4000.0, 6))],
    }
    for system in ("self-tuning", "hybrid", "asl-fxlms", "fxnlms"):
        row = {"system": system}
        for title, runs in cases.items():
            taken = [(plant, x) for plant, x in runs if SYSTEMS[system].multichannel or not plant.is_multichannel]
            figures = [loudest(ready(system, plant), x) for plant, x in taken]
            row[title] = max(figures, key=lambda figure: float(figure.split()[0]), default="")
        yield row


def from_zero():
    """Systems that start with nothing but the secondary path's model, with 256 taps: the NOISEX mean."""
    controllers = {
        "self-tuning": SelfTuning(DUCT.model, 256),
        **{
            name: ready(name).controller
            for name in ("fxrls", "fd-fxlms", "subband-fxlms", "fxap", "asl-fxlms", "fxnlms")
        },
    }
    for name, controller in controllers.items():
        results = [evaluate(feedforward(clip(file), DUCT, controller), 256) for file in NOISEX]
        seconds = np.mean([result.seconds_db[:3] for result in results], axis=0)
        row = dict(zip(("first second", "second", "third"), map(float, seconds), strict=True))
        yield {"system": name, **row, "last third": mean(results), "Wiener": mean(results, "wiener_db")}


def multichannel():
    """The measured 4 x 4 paths, on factory1 from 100 to 2,000 Hz."""
    plant, x = four_by_four(16000), clip(DATA / "noisex" / "factory1.wav", 16000.0, (100, 2000))
    for system in ("fxlms", "fxnlms", "fd-fxlms", "wiener", "self-tuning"):
        result, realistic = (evaluate(ready(system, one, taps=256)(x), 256) for one in (plant, plant.realistic()))
        yield {
            "system": system,
            "dB": result.nmse_db,
            "Wiener": result.wiener_db,
            "realistic": realistic.nmse_db,
            "worst second": worst([result, realistic]),
        }


def ears():
    """fxnlms with 256 taps on each PANDAR ear at 48 kHz, with two samples of latency. The noises take turns."""
    file = DATA / "paths" / "pandar" / "ears.mat"
    plants = [ear.with_latency(2) for ear in b.Plant.set_from_files(f"{file}:P:{{fit}}", f"{file}:S:{{fit}}")]
    results = [
        evaluate(ready("fxnlms", plant, taps=256)(clip(NOISEX[k % len(NOISEX)], 48000.0, None, 9)), 256)
        for k, plant in enumerate(plants)
    ]
    yield {
        "ears": len(plants),
        "mean": mean(results),
        "Wiener": mean(results, "wiener_db"),
        "worst second": worst(results),
    }


SECTIONS = (
    ears,
    duct,
    from_zero,
    changes,
    parts,
    departures,
    wavenet,
    trees,
    machines,
    multichannel,
    safety,
    hardships,
)

if __name__ == "__main__":
    sections = {f.__name__: f for f in SECTIONS}
    for section in map(sections.get, [name for name in sys.argv[2:] if name not in SYSTEMS] or sections):
        rows = []
        for row in section():
            print(row, file=sys.stderr, flush=True)
            rows.append(row)
        print(f"{section.__doc__}\n\n{to_markdown(rows)}", flush=True)
