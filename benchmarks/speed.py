"""Speed, as ratios within one run. Prints the tables of docs/speed.md.

python benchmarks/speed.py [--no-avx512] [SECTION ...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import llvmlite.binding
import numpy as np
import peers
import soundfile
from threadpoolctl import threadpool_limits

from antiphase import blocks as b
from antiphase.graphs import Graph, system, train
from antiphase.runtime import Block, Frame, PythonBlock, Sample, Simulation, Vector, simulate
from antiphase.studies import sweep
from antiphase.studies.tables import to_markdown

TAPS, STEP = 256, 1e-4
SCRATCH = tempfile.TemporaryDirectory()
FOLDER = Path(SCRATCH.name)
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal(400_000)


def best_times(*functions, rounds=7):
    """The least time of each, taking turns so that a busy moment hits all alike. A first call warms each up."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, spans in zip(functions, times, strict=True):
            began = time.perf_counter()
            function()
            spans.append(time.perf_counter() - began)
    return [min(spans[1:]) for spans in times]


def path(length):
    taps = RANDOM.standard_normal(length) * np.exp(-5 * np.arange(length) / length)
    taps[2] += 3 * np.linalg.norm(taps)
    return taps / np.linalg.norm(taps)


def fxlms_graph(x, p, s):
    g = Graph(fs=4000)
    g.x = b.NoiseSource(x)
    g.d = b.PrimaryPath(p)(g.x)
    g.y = b.FxLMS(taps=TAPS, step=STEP, model=s)(x=g.x, e=g.e)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(s)(g.y))
    return g


def against_c(title, run, x, c, rounds=7):
    ours, theirs = best_times(lambda: run(x), lambda: c(X[: c.samples]), rounds=rounds)
    ours, theirs, e = ours / len(x), theirs / c.samples, run(x)
    difference = "" if e is None else f"{np.abs(e - c(x)).max():.0e}"
    return {
        "loop": title,
        "ns a sample": round(ours * 1e9),
        "against C": f"{ours / theirs:.3g}",
        "differs by": difference,
    }


def c_baseline(p, s, samples):
    c = peers.c_loop(p, s, TAPS, STEP, FOLDER)
    c.samples = samples
    return c


def fxlms():
    """FxLMS with 256 taps and paths of 256 and 128 taps, float64."""
    p, s = path(256), path(128)
    c = c_baseline(p, s, len(X))
    graph = fxlms_graph(X, p, s)
    yield against_c("Antiphase `simulate`, all four signals kept", lambda x: simulate(graph)["e"], X, c, 15)
    yield against_c("the same with `staged=False`", lambda x: simulate(graph, staged=False)["e"], X, c)
    yield against_c("C", c, X, c)
    others = [
        ("NumPy loop", peers.numpy_loop, 20_000),
        ("adafilt", peers.adafilt_loop, 4000),
        ("PathSim", peers.pathsim_graph, 2000),
    ]
    for title, make, samples in [("Faust", peers.faust_program, 100_000)] * bool(shutil.which("faust")) + others:
        yield against_c(title, make(p, s, TAPS, STEP, FOLDER), X[:samples], c, 2)


class FrameGain(Block):
    def output(self, frame: Frame[Vector]) -> Sample:
        return 1 / (1 + np.mean(frame**2))


class PythonFrameGain(FrameGain, PythonBlock):
    pass


def python_block():
    """The FxLMS loop with its error scaled by a block that runs every 256 samples, compiled or in plain Python."""
    p, s = path(256), path(128)

    def loop(gain):
        g = Graph(fs=4000)
        g.x = b.NoiseSource(X)
        g.d = b.PrimaryPath(p)(g.x)
        g.y = b.FxLMS(taps=TAPS, step=STEP, model=s)(x=g.x, e=gain(b.FrameBuffer(256)(g.e)) * g.e)
        g.e = b.ErrorMic()(g.d, b.SecondaryPath(s)(g.y))
        return lambda: simulate(g)

    compiled, plain = best_times(loop(FrameGain()), loop(PythonFrameGain()))
    yield {"compiled, ns a sample": round(compiled / len(X) * 1e9), "with a PythonBlock": f"{plain / compiled:.2f}"}


def long_paths():
    """The same with two paths of 8,192 taps."""
    p, s = path(8192), path(8192)
    c, graph = c_baseline(p, s, 40_000), fxlms_graph(X, p, s)
    yield against_c("Antiphase", lambda x: simulate(graph)["e"], X, c, 3)
    yield against_c("C", c, X[:40_000], c, 3)


def many_channels():
    """One reference, 8 loudspeakers and 8 microphones, paths of 2,048 taps and 256 control taps."""
    p, s = (np.array([[path(2048) for _ in range(inputs)] for _ in range(8)]) for inputs in (1, 8))
    c, x = peers.c_multichannel(p, s, TAPS, STEP / 8, FOLDER), X[:40_000]
    c.samples, graph = 10_000, system(b.MultichannelFxLMS(s, TAPS, STEP / 8), x, b.Plant(p, s, 4000))
    yield against_c("Antiphase", lambda x: simulate(graph)["e"], x, c, 5)


def streaming():
    """FxNLMS on the duct, fed in pieces, against one long run."""
    graph, x = system("fxnlms", b.Input(), "duct"), 0.1 * X[:128_000]
    simulation = Simulation(graph, record="e")
    pieces = x.reshape(-1, 64)
    whole, fed, changed = best_times(
        lambda: simulation.feed(x=x),
        lambda: [simulation.feed(x=piece) for piece in pieces],
        lambda: [simulation.set({"y.regularisation": value}) for value in np.linspace(0.01, 0.02, 10)],
    )
    yield {
        "one run, ns a sample": round(whole / len(x) * 1e9),
        "µs a call of 64": fed / len(pieces) * 1e6,
        "against one run": f"{fed / whole:.2f}",
        "set, ms": changed * 100,
    }


def own_network():
    """A convolutional torch module on the duct, against its own forward pass plus the plant."""
    import torch

    torch.set_num_threads(1)
    layers = torch.nn.ConstantPad1d((255, 0), 0), torch.nn.Conv1d(1, 8, 225), torch.nn.Tanh(), torch.nn.Conv1d(8, 1, 32)
    net, x = torch.nn.Sequential(*layers), 0.1 * X
    graph, plant = (system(controller, x, "duct") for controller in (b.Torch(net, 255), b.Gain(0.1)))
    forward = torch.no_grad()(lambda: net(torch.tensor(x, dtype=torch.float32)[None, None]))
    ours, *parts = best_times(lambda: simulate(graph), forward, lambda: simulate(plant))
    yield {"ns a sample": round(ours / len(x) * 1e9), "against the two": f"{ours / sum(parts):.2f}"}


def systems():
    """Whole systems with their plants, against the C loop for 256 taps."""
    c, duct, room = c_baseline(path(256), path(128), len(X)), b.named_plant("duct"), b.named_plant("box-wave")
    bent = b.named_plant("damped-room").but(speaker_eta2=0.002)
    clips = b.generated_noises(8000, 8, 4.0)
    noise = np.concatenate(b.generated_noises(8000, 5, 4.0, seed=1))
    graphs = {
        "fxnlms, duct": system("fxnlms", noise, duct),
        "hybrid, duct": system("hybrid", noise, duct, trained=train("hybrid", None, duct, steps=10)),
        "self-tuning, duct": system("self-tuning", noise, duct),
        "vmd-gbdt, box-wave": system("vmd-gbdt", noise, room, trained=train("vmd-gbdt", clips, room)),
        "vmd-gbdt with 500 trees a cluster, damped room": system(
            "vmd-gbdt", noise, bent, trained=train("vmd-gbdt", clips[:3], bent, early_stopping=False)
        ),
    }
    for title, graph in graphs.items():
        row = against_c(title, lambda x, graph=graph: simulate(graph) and None, noise, c, 15)
        del row["differs by"]
        yield row | {"times real time": round(1e9 / row["ns a sample"] / (4000 if "duct" in title else 8000))}


def kernels():
    """The room paper's parts, against the libraries that do the same."""
    import antropy
    import vmdpy
    from sklearn.ensemble import GradientBoostingRegressor

    windows = b.Normalise().process(b.random_windows(np.concatenate(b.generated_noises(8000, 10, 1.0)), 20))
    many, features = np.tile(windows, (10, 1)), RANDOM.standard_normal((20_000, 64))
    trees = GradientBoostingRegressor(n_estimators=500, max_depth=4, max_features=8, random_state=0)
    g = Graph(8000)
    g.features = b.Input(64)
    g.y = b.regressor(trees.fit(features[:2000], np.sin(features[:2000]).sum(axis=1)))(g.features)
    running = Simulation(g, record="y")  # built beforehand, as scikit-learn's model is
    cases = {
        "VMD, 6 modes of 512 samples": (
            lambda: b.VMD().process(many),
            200,
            "vmdpy",
            lambda: [vmdpy.VMD(w, 2000, 0, 6, 0, 1, 1e-7) for w in windows],
            20,
        ),
        "approximate entropy, 512 samples": (
            lambda: b.ApproximateEntropy().process(many, many),
            200,
            "antropy",
            lambda: list(map(antropy.app_entropy, windows)),
            20,
        ),
        "500 trees of depth 4, one sample of 64 features": (
            lambda: running.feed(features=features),
            20_000,
            "scikit-learn",
            lambda: [trees.predict(row[None]) for row in features[:100]],
            100,
        ),
    }
    for title, (ours, count, peer, theirs, their_count) in cases.items():
        fast, slow = np.array(best_times(ours, theirs, rounds=5)) / [count, their_count] * 1e6
        yield {
            "kernel": title,
            "µs": float(fast),
            "peer": peer,
            "peer's µs": float(slow),
            "times as fast": round(slow / fast),
        }


def in_new_process(code, cache, **variables):
    environment = os.environ | {"ANTIPHASE_CACHE": str(FOLDER / cache)} | variables
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, check=True, capture_output=True, text=True
    ).stdout.split()


LOOP_OF_BLOCKS = """
import re, time
import numpy as np
from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime import Simulation
g = Graph(4000)
g.x, signal = b.WhiteNoise(), b.Delay(1)(g.e)
for k in range({units}):  # five blocks each, all in one feedback loop
    xf = b.FIR(np.ones(8 + k) / 99)(signal)
    signal = 0.5 * (b.LMSFilter({taps} + k, {step})(signal, xf, g.e) + b.Delay(1 + k)(signal))
g.e = g.x - signal
began = time.perf_counter()
Simulation(g).advance(samples=1)
print(time.perf_counter() - began, int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024)
"""
NAMED_SYSTEM = """
import time
from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.graphs.systems.recipe import prepare
from antiphase.runtime import Simulation, Wiring

class Rewired(Wiring):
    inner: object
    def wire(self, g, x, e):
        return self.inner(x=x, e=0.9 * e)

graph = system({name!r}, b.WhiteNoise(0.1), trained={trained!r})
if {rewired}:
    graph = system(Rewired(prepare({name!r}, b.named_plant("duct"), trained={trained!r}).controller), b.WhiteNoise(0.1))
began = time.perf_counter()
Simulation(graph).advance(samples=1)
print(time.perf_counter() - began)
"""


def compiling():
    """From a graph to its first sample, in a new process: seconds."""
    train("hybrid", b.generated_noises(4000, 4, 2.0), "duct", steps=1).save(FOLDER / "model")
    for name, trained in (
        ("fxnlms", None),
        ("asl-fxlms", None),
        ("hybrid", str(FOLDER / "model")),
        ("self-tuning", None),
    ):
        cold, again, rewired = (
            float(in_new_process(NAMED_SYSTEM.format(name=name, trained=trained, rewired=rewired), name)[-1])
            for rewired in (False, False, True)
        )
        row = {"system": name, "empty cache": cold, "the same again": again, "with a gain in its loop": rewired}
        yield row | {"against empty": f"{rewired / cold:.2f}"}


FIRST_SAMPLE = """
import time
from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.runtime import Simulation
graph = system({name!r}, b.WhiteNoise(0.1), trained={trained!r})
began = time.perf_counter()
Simulation(graph).advance(samples=1)
print(time.perf_counter() - began)
"""
TRAIN = """
from antiphase import blocks as b
from antiphase.graphs import train
train("hybrid", b.generated_noises(4000, 4, 2.0), b.named_plant("duct"), steps=1).save({!r})
"""


def cold_start():
    """Seconds to the first sample with an empty cache, with spare cores and without."""
    model, ways = str(FOLDER / "cold-model"), {"all cores": {}, "one core": {"OMP_NUM_THREADS": "1"}}
    in_new_process(TRAIN.format(model), "training")
    for name, trained in (("fxnlms", None), ("hybrid", model)):
        code = FIRST_SAMPLE.format(name=name, trained=trained)
        rounds = [[in_new_process(code, f"{name} {way} {k}", **ways[way])[-1] for way in ways] for k in range(3)]
        yield {"system": name, **dict(zip(ways, np.array(rounds, float).min(axis=0).tolist(), strict=True))}


def large_graphs():
    """Blocks in one feedback loop, to the first sample, in a new process with an empty cache."""
    for units in (8, 60, 200):
        seconds, memory = in_new_process(LOOP_OF_BLOCKS.format(units=units, taps=32, step=1e-4), f"cache{units}")
        yield {"blocks": 5 * units, "seconds": float(seconds), "peak MB": round(float(memory))}


RUN_AND_MEASURE = """
import re, time
from antiphase.studies import run
began = time.perf_counter()
run({file!r}, {out!r}, "fxnlms", announce=str)
print(time.perf_counter() - began, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def scaling():
    """Longer runs: the loop alone, and `antiphase run` on a 16 kHz file. Memory is read from Linux's /proc."""
    p, s = path(256), path(128)
    for minutes in (1, 1, 10, 60):  # the first fills the compile cache
        file = FOLDER / "noise.wav"
        with soundfile.SoundFile(file, "w", 16000, 1) as sound:
            for _ in range(minutes):
                sound.write(0.1 * RANDOM.standard_normal(60 * 16000))
        warm = (FOLDER / "scaling").exists()
        seconds, peak = in_new_process(RUN_AND_MEASURE.format(file=str(file), out=str(FOLDER / "run")), "scaling")
        (loop,) = best_times(
            lambda n=minutes: Simulation(fxlms_graph(X, p, s), record="e").advance(60 * n, progress=False), rounds=2
        )
        if warm:
            yield {
                "minutes": minutes,
                "loop, ns a sample": round(loop / minutes / 240e3 * 1e9),
                "run, seconds": float(seconds),
                "run, peak MB": round(int(peak) / 1024),
            }


def sweeps():
    """A sweep of 64 runs of 5 minutes each."""
    from distributed import LocalCluster

    def run(**where):
        began = time.perf_counter()
        grid = {"step": np.geomspace(0.002, 0.05, 8)}
        table = sweep("fxnlms", b.AirConditioner(), grid, seeds=range(8), seconds=300, **where)
        return time.perf_counter() - began, table.rows

    sweep("fxnlms", b.AirConditioner(), {"step": [0.01]}, seconds=1)
    found = {"one core": run(workers=1), "two cores, with starting the workers": run(workers=2)}
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        found["Dask, two workers"] = run(scheduler=cluster.scheduler_address)
    for title, (seconds, rows) in found.items():
        yield {
            "where": title,
            "seconds": seconds,
            "speed-up": f"{found['one core'][0] / seconds:.2f}",
            "same table": rows == found["one core"][1],
        }


SECTIONS = (
    fxlms, python_block, long_paths, many_channels, streaming, own_network, systems, kernels, compiling, cold_start,
    large_graphs, scaling, sweeps,
)  # fmt: skip

if __name__ == "__main__":
    if "--no-avx512" in sys.argv:  # numba reads this as it is imported, and peers.py follows it
        features = llvmlite.binding.get_host_cpu_features().flatten().replace("+avx512", "-avx512")
        sys.argv.remove("--no-avx512")
        sys.exit(subprocess.call([sys.executable, *sys.argv], env=os.environ | {"NUMBA_CPU_FEATURES": features}))
    sections = {f.__name__: f for f in SECTIONS}
    for section in map(sections.get, sys.argv[1:] or sections):
        with threadpool_limits(1):
            print(f"{section.__doc__}\n\n{to_markdown(list(section()))}", flush=True)
