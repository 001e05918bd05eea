"""Plain NumPy loops to test against, and small things that several test files need."""

import functools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy

from antiphase import blocks as b
from antiphase.graphs import Graph, train

ROOT = Path(__file__).parent.parent
P = np.array([0, 0, 0, 0, 0.9, -0.5, 0.3, 0.1, -0.05])
S = np.array([0, 0.8, 0.3, -0.1])
TOY = b.Plant(P, S, 4000, "toy", taps=32)
BENT = TOY.but(speaker_eta2=0.05)  # so that the regressors have work to do
BRIEFLY = {
    "cnn-gru": {"steps": 2},
    "danc": {"steps": 2, "width": 2},
    "gfanc-kalman": {"steps": 2},
    "vmd-gbdt": {"clusters": 2, "trees": 3},
}


def noise(samples, seed=0, level=0.1):
    return level * np.random.default_rng(seed).standard_normal(samples)


def fir(taps, x):
    return scipy.signal.lfilter(taps, 1, x)


@functools.cache
def trained_toy(kind):
    return train(kind, [noise(4000, 1), fir([1, 1], noise(4000, 2))], BENT, **BRIEFLY.get(kind, {}))


def db(e, d):
    return 10 * np.log10(np.sum(np.square(e)) / np.sum(np.square(d)) + 1e-300)


def rows_of_taps(x, taps):
    return scipy.linalg.toeplitz(x, np.zeros(taps))


def fxlms_loop(x, p, s, taps, step, leak=1.0, normalised=False):
    d, xs, us = fir(p, x), rows_of_taps(x, taps), rows_of_taps(fir(s, x), taps)
    w, y, e = np.zeros(taps), np.zeros(len(x)), np.zeros(len(x))
    for n in range(len(x)):
        y[n] = w @ xs[n]
        e[n] = d[n] - sum(s[k] * y[n - k] for k in range(min(len(s), n + 1)))
        w = leak * w + step * e[n] * us[n] / (us[n] @ us[n] + 1e-200 if normalised else 1)
    return e


def loop_graph(controller, x, p=P, s=S):
    g = Graph(fs=4000)
    g.x = b.NoiseSource(x) if isinstance(x, np.ndarray) else x
    g.d = b.PrimaryPath(p)(g.x)
    g.y = controller(x=g.x, e=g.e)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(s)(g.y))
    return g


def python(*arguments, **options):
    """Run Python in a new process, and return what it prints."""
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def generated_ears(count, fs=16000):
    """Earbuds whose seals differ: a leak lets more noise in, and takes the loudspeaker's bass away."""
    impulse, ears = scipy.signal.unit_impulse(512), []
    for leak in np.linspace(1, 1.5, count):
        passive = scipy.signal.butter(1, 300 * leak, fs=fs)
        speaker = scipy.signal.butter(1, [30 * leak, 3000], "bandpass", fs=fs)
        paths = (np.pad(scipy.signal.lfilter(*f, impulse), (late, 0)) for f, late in ((passive, 2), (speaker, 1)))
        ears.append(b.Plant(*paths, fs, f"leak {leak:.2f}"))
    return ears


def some_in_ci(cases, one_in):
    """The rest are left to ``make test-long``."""
    return [pytest.param(case, marks=[pytest.mark.long] if k % one_in else []) for k, case in enumerate(cases)]
