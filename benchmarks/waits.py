"""Every feature on a small input and on one ten times the size, beside a floor. Prints a table of docs/speed.md.

python benchmarks/waits.py [--seed N] [SECTION or FEATURE ...]

The inputs are drawn from the seed, so that another seed gives inputs that nothing was tuned to.
"""

import functools
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import scipy
import soundfile
from speed import FOLDER, best_times
from threadpoolctl import threadpool_limits

from antiphase import blocks as b
from antiphase import graphs, studies
from antiphase.graphs import system
from antiphase.runtime import simulate
from antiphase.studies.tables import to_markdown

SEED = int(sys.argv[2]) if sys.argv[1:2] == ["--seed"] else 0
RANDOM = np.random.default_rng(SEED)
DUCT, QUIET = b.named_plant("duct"), {"announce": str}
IMPORTS = [sys.executable, "-c", "import scipy.signal, matplotlib.pyplot, numba"]


def noise(seconds, fs=4000, channels=()):
    white = RANDOM.standard_normal((round(seconds * fs), *channels))
    return 0.1 * scipy.signal.lfilter([1], [1, -RANDOM.uniform(0.5, 0.9)], white, axis=0)


def paths(*shape, delay=2):
    taps = RANDOM.standard_normal(shape) * np.exp(-6 * np.arange(shape[-1]) / shape[-1])
    return np.pad(taps / np.linalg.norm(taps, axis=-1, keepdims=True), [(0, 0)] * (len(shape) - 1) + [(delay, 0)])


def saved(name, sound, fs=4000):
    soundfile.write(FOLDER / name, sound, fs, "FLOAT")
    return str(FOLDER / name)


def loop_of(which, seconds, times=1, plant=DUCT, **options):
    graph = system(which, noise(seconds * times, plant.fs), plant, **options)
    return "its loop", lambda: simulate(graph, progress=False)


def recording(seconds):
    played = noise(seconds, 16_000)
    return played, scipy.signal.lfilter(paths(200, delay=40), 1, played) + 0.01 * noise(seconds, 16_000)


def ears(count):
    usual = paths(2, 64)
    return [b.Plant(np.pad(p, (12, 0)), s, 16_000) for p, s in usual + 0.1 * paths(count, 2, 64)]


def ringing_loop(radius):
    g = graphs.Graph(4000)
    g.x = b.WhiteNoise(0.1)
    g.y = b.IIR([1 - radius], [1, -2 * radius * np.cos(RANDOM.uniform(0.1, 1)), radius**2])(g.e)
    g.e = b.ErrorMic()(g.x, b.SecondaryPath(DUCT.secondary)(b.Delay(1)(g.y)))
    return g


def chain(blocks):
    g = graphs.Graph(4000)
    g.x = b.WhiteNoise(0.1)
    g.y = functools.reduce(lambda signal, k: b.FIR(paths(4 + k))(signal), range(blocks), g.x)
    return g


def features(size):
    """Each has its input, its work, and a floor."""
    out, steps = FOLDER / "out", np.geomspace(0.002, 0.05, 4 * size)
    x = noise(20 * size)
    for name in ("self-tuning", "fxnlms"):
        graph = system(name, x, DUCT, taps=256)
        yield (
            f"evaluate {name}",
            f"{20 * size} s",
            lambda g=graph: studies.evaluate(g),
            loop_of(name, 20 * size, taps=256),
        )
    yield "run", f"{20 * size} s", lambda: studies.run(x, out, **QUIET), loop_of("self-tuning", 20 * size)
    short = {"seconds": 5, "workers": 1, **QUIET}
    yield (
        "compare",
        f"{20 * size} runs",
        lambda: studies.compare(["fxnlms"], x, seeds=range(20 * size), **short),
        loop_of("fxnlms", 5, 20 * size),
    )
    yield (
        "sweep",
        f"{4 * size} runs",
        lambda: studies.sweep("fxnlms", x, {"step": steps}, **short),
        loop_of(b.FxNLMS(DUCT.model, step=0.01), 5, 4 * size),
    )
    ranges = {"step": studies.Log(1e-3, 0.1)}
    yield (
        "tune",
        f"{10 * size} trials",
        lambda: studies.tune("fxnlms", ranges, x, trials=10 * size, **short),
        loop_of(b.FxNLMS(DUCT.model, step=0.01), 5, 10 * size),
    )
    yield (
        "prove",
        f"{4 * size} scenes",
        lambda: studies.prove("fxnlms", 4 * size, SEED, workers=1, **QUIET),
        loop_of("fxnlms", 14, 4 * size),
    )
    plant = b.Plant(paths(128 * size, delay=30), paths(64 * size), 4000)
    column = np.exp(-np.arange(256.0 * size))
    solve = "one Toeplitz solve", lambda: scipy.linalg.solve_toeplitz(column, column)
    yield (
        "system, a new plant",
        f"{128 * size} taps",
        lambda: system("self-tuning", x, plant.but(primary=plant.primary * RANDOM.uniform(1, 2))),
        solve,
    )
    yield "diagnose", f"{128 * size} taps", lambda: studies.diagnose(plant, x, 256 * size), solve
    loop, tail = ringing_loop(1 - 1e-3 / size), noise(6 * size)
    yield (
        "analyse_loop",
        f"a pole at {1 - 1e-3 / size:g}",
        lambda: studies.analyse_loop(loop),
        ("an FFT of its response", lambda: np.fft.rfft(tail, 2**19)),
    )
    played, heard = recording(4 * size)
    yield (
        "identify",
        f"{4 * size} s",
        lambda: studies.identify(played, heard, fs=16_000),
        ("SciPy's csd", lambda: scipy.signal.csd(played, heard, nperseg=4096)),
    )
    np.savetxt(
        table := FOLDER / "table.csv",
        np.c_[np.arange(len(x)) / 4000, x],
        delimiter=",",
        header="time (s),p",
        comments="",
    )
    yield (
        "reading a CSV",
        f"{len(x):,} rows",
        lambda: table.touch() or b.NoiseSource(table).load(4000),
        ("NumPy's loadtxt", lambda: np.loadtxt(table, delimiter=",", skiprows=1)),
    )
    hz, response = scipy.signal.freqz(paths(40 * size), worN=np.linspace(1, 1999, 400 * size), fs=4000)
    np.savetxt(
        frf := FOLDER / "frf.csv",
        np.c_[hz, response.real, response.imag],
        delimiter=",",
        header="Hz,real,imag",
        comments="",
    )
    matrix = RANDOM.standard_normal((800 * size, 40 * size))
    yield (
        "a frequency response",
        f"{400 * size} points",
        lambda: b.load_path(frf, 4000),
        ("one least-squares fit", lambda: np.linalg.lstsq(matrix, matrix[:, 0])),
    )
    fits = ears(2 * size)
    yield "design_feedforward", f"{2 * size} ears", lambda: studies.design_feedforward(fits), None
    sensors, cabin = noise(10, 2000, (2 * size,)), b.Plant(paths(2, 2 * size, 64, delay=20), paths(2, 2, 64), 2000)
    pair = b.Pair(sensors, cabin.process(sensors, np.zeros((len(sensors), 2)), fs=2000).e)
    unknown = b.Plant(None, cabin.secondary, 2000)
    yield "choose_references", f"{2 * size} sensors", lambda: studies.choose_references(pair, unknown, 2, taps=64), None
    drawn = chain(4 * size)
    yield "draw", f"{4 * size} blocks", lambda: graphs.draw(drawn).svg(), None
    yield (
        "export",
        f"{128 * size} taps",
        lambda: graphs.export_system("fxnlms", DUCT, FOLDER / "c", taps=128 * size),
        None,
    )
    yield (
        "train cnn-gru",
        f"{3 * size} steps",
        lambda: graphs.train("cnn-gru", [x[:40_000]], DUCT, steps=3 * size),
        None,
    )
    learning = graphs.Differentiable(system(b.FxLMS(DUCT.model, 256, 1e-4), x, DUCT), ["y.step"])
    yield (
        "a gradient",
        f"{20 * size} s",
        lambda: learning()["e"].square().mean().backward(),
        loop_of(b.FxLMS(DUCT.model, 256, 1e-4), 20 * size),
    )


def commands(size):
    fan, out = saved("fan.wav", noise(20 * size, 16_000), 16_000), f"--out {FOLDER / 'out'}"
    sweep, heard = (
        saved(name, sound, 16_000) for name, sound in zip(("a.wav", "b.wav"), recording(4 * size), strict=True)
    )
    for number, ear in enumerate(ears(2 * size)):
        saved(f"P{size}-{number}.wav", ear.primary, 16_000), saved(f"S{size}-{number}.wav", ear.secondary, 16_000)
    lines = {
        "run": (f"{20 * size} s", f"run {fan} {out}"),
        "compare": (f"{20 * size} s", f"compare {fan} --system fxnlms,fd-fxlms {out}"),
        "sweep": (f"{20 * size} s", f"sweep {fan} --system fxnlms --vary step=0.01,0.02,0.04 {out}"),
        "tune": (f"{20 * size} s", f"tune {fan} --system fxnlms --vary step=log:1e-3..0.1 --trials 10 {out}"),
        "prove": (f"{4 * size} scenes", f"prove fxnlms --scenes {4 * size} --seed {SEED} {out}"),
        "identify": (f"{4 * size} s", f"identify {sweep} {heard} {out}"),
        "design": (
            f"{2 * size} ears",
            f"design feedforward --primary {FOLDER}/P{size}-{{fit}}.wav --secondary {FOLDER}/S{size}-{{fit}}.wav {out}",
        ),
        "train": (f"{20 * size} s", f"train {fan} --system wiener {out}"),
        "export": (f"{128 * size} taps", f"export fxnlms duct --taps {128 * size} {out}"),
        "draw": (
            ["fxlms", "asl-fxlms"][size > 1],
            f"draw {['fxlms', 'asl-fxlms'][size > 1]} --open y --out {FOLDER / 'd.svg'}",
        ),
    }
    for name, (given, line) in lines.items():
        yield (
            f"antiphase {name}",
            given,
            functools.partial(command, line),
            ("the imports", lambda: subprocess.check_call(IMPORTS)),
        )


def command(line):
    """In an empty folder, so that nothing is resumed."""
    shutil.rmtree(FOLDER / "out", ignore_errors=True)
    subprocess.run([Path(sys.executable).with_name("antiphase"), *line.split()], check=True, capture_output=True)


def by_size(cases, chosen):
    rows = {}
    for size in (1, 10):
        for name, given, work, floor in cases(size):
            if not chosen or name in chosen:
                ours, *least = best_times(work, *(floor or ())[1:], rounds=1)
                row = rows.setdefault(name, {"feature": name, "floor": floor and floor[0], "seconds": ours})
                row["small" if size == 1 else "large"] = f"{given}: {ours:.2g} s" + "".join(
                    f", {ours / t:.1f} floors" for t in least
                )
                row["growth"] = round(ours / row["seconds"], 1)
    return [{key: row[key] for key in ("feature", "floor", "small", "large", "growth")} for row in rows.values()]


def ratios():
    def compared(which, runs, seconds, workers=1):
        options = {"seeds": range(runs), "seconds": seconds, "workers": workers, **QUIET}
        return lambda: studies.compare([which], b.PinkNoise(0.1), **options)

    for title, which in {"FxLMS with a step": b.FxLMS(DUCT.model, 256, 1e-3), "`fxnlms`": "fxnlms"}.items():
        many, one = best_times(compared(which, 200, 5), compared(which, 1, 1000), rounds=2)
        yield {"work": f"200 runs of 5 s in `compare`, {title}", "against": "one run of 1,000 s", "ratio": many / one}
    runs = round(10 * 50 / best_times(compared("fxnlms", 50, 15), rounds=1)[0])  # ten seconds on this machine
    began = time.perf_counter()
    compared("fxnlms", runs, 15, 2)()
    first = time.perf_counter() - began
    alone, shared = best_times(*(compared("fxnlms", runs, 15, workers) for workers in (1, 2)), rounds=1)
    work = f"{runs} runs of 15 s on one core, which take {alone:.0f} s"
    yield {"work": work, "against": "two, with starting the worker", "ratio": alone / first}
    yield {"work": "the same", "against": "two that have started", "ratio": alone / shared}
    x = noise(20)
    steady, changing = (
        system("self-tuning", x, plant)
        for plant in (DUCT, DUCT.changing(4, b.Duct(sound_speed=RANDOM.uniform(346, 352)).plant()))
    )
    slow, quick = best_times(lambda: simulate(changing), lambda: simulate(steady), rounds=2)
    yield {
        "work": "`self-tuning` for 20 s, on a duct that changes at 4 s",
        "against": "a steady duct",
        "ratio": slow / quick,
    }
    room, road = b.Plant(paths(4, 6, 400, delay=20), paths(4, 6, 400), 1200), noise(60, 1200, (6,))
    (seconds,) = best_times(lambda: simulate(system("self-tuning", road, room.but(snr_db=50), taps=128)), rounds=1)
    yield {
        "work": "60 s of sound, 6 references x 6 loudspeakers x 4 microphones",
        "against": "`self-tuning` on it",
        "ratio": 60 / seconds,
    }


if __name__ == "__main__":
    chosen = set(sys.argv[3 if sys.argv[1:2] == ["--seed"] else 1 :])
    with threadpool_limits(1):
        if not chosen or "ratios" in chosen:
            print(to_markdown(list(ratios())), flush=True)
        for cases in (features, commands):
            if rows := by_size(cases, () if cases.__name__ in chosen else chosen):
                print(to_markdown(rows), flush=True)
