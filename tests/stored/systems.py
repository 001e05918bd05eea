"""The graphs whose checkpoints are kept here. Their plant changes early, so that each controller has to learn it.

With a release's code, ``python systems.py SUFFIX`` writes each checkpoint, and the error that followed it.
"""

import sys
from pathlib import Path

import numpy as np
import scipy

from antiphase import blocks as b
from antiphase.graphs import system
from antiphase.runtime import Simulation

NAMES = ("fxnlms", "asl-fxlms", "hybrid", "self-tuning", "fd-fxlms", "fxrls", "flann")
FS, TAPS, SAVED_AT, AFTER = 1000, 32, 20_123, 250
P, S = np.array([0, 0, 0, 0, 0.9, -0.5, 0.3, 0.1, -0.05]), np.array([0, 0.8, 0.3, -0.1])
BEFORE = b.Plant(P, S, FS, taps=TAPS)
PLANT = BEFORE.changing(1, b.Plant(np.convolve(P, [0.5, -0.6]), np.convolve(S, [0.8, 0.2]), FS))
X = scipy.signal.lfilter([1, 0.5], 1, np.random.RandomState(0).normal(0, 0.1, 24_000))


def network():
    """Seeded weights around a Wiener filter, because real ones would take 5 MB."""
    shapes = {"conv1": (4, 1, 7), "conv2": (16, 4, 7), "conv3": (16, 4, 7), "full": (256, 256), "qkv": (768, 256)}
    shapes |= {"merge": (256, 256), "head": (TAPS, 256)}
    sizes = {f"{name}.weight": shape for name, shape in shapes.items()}
    sizes |= {f"{name}.bias": shape[name == "conv3"] for name, shape in shapes.items()}
    for side, layer in ((side, layer) for side in ("ih", "hh") for layer in "01"):
        sizes |= {f"gru.weight_{side}_l{layer}": (768, 256), f"gru.bias_{side}_l{layer}": 768}
    random = np.random.RandomState(1)
    arrays = {name: random.normal(0, 0.01, size).astype(np.float32) for name, size in sizes.items()}
    arrays["head.bias"] = scipy.signal.lfilter(P[1:], S[1:], np.eye(TAPS)[0]).astype(np.float32)
    return b.TrainedModel("cnn-gru", BEFORE, TAPS, arrays, {"head": "taps"})


def graph(name):
    return system(
        name, X, PLANT.but(sensor_noise=1e-3), taps=TAPS, **({"trained": network()} if name == "hybrid" else {})
    )


if __name__ == "__main__":
    for name in NAMES:
        folder, simulation = Path(__file__).parent / f"{name}-{sys.argv[1]}", Simulation(graph(name), record=["d", "e"])
        simulation.advance(samples=SAVED_AT)
        simulation.save(folder)
        np.savetxt(folder / "next-errors.txt", simulation.advance(samples=AFTER)["e"], "%.6g")
