"""The surroundings that each block's usage line expects."""

import functools

import numpy as np
import scipy
import soundfile
import torch
from sklearn.tree import DecisionTreeRegressor
from support import TOY, S, trained_toy

from antiphase import blocks as b
from antiphase.graphs import Graph
from antiphase.runtime.language.manual import entry
from antiphase.studies.reference import catalogue

BLOCKS = [cls for family in catalogue().values() for cls in family]


class _Models:
    def __getitem__(self, system):
        return trained_toy(system)


@functools.cache
def _trees():
    return b.regressor(DecisionTreeRegressor(max_depth=2).fit(0.1 * np.eye(3), [0.0, 1.0, 2.0])).trees


def used(cls, folder, blocks=b, line=None):
    """The graph of a block's usage line, with ``blocks`` in the place of ``b``."""
    g = Graph(TOY.fs)
    g.x, g.e, g.v = b.WhiteNoise(0.1), b.WhiteNoise(0.05), b.WhiteNoise(0.1, 3)
    g.frame, g.label = b.FrameBuffer(64)(g.x), (g.x > 0).astype(int)
    if not (folder / "fan.wav").exists():
        soundfile.write(folder / "fan.wav", np.sin(np.arange(4000) / 7), 4000)
    names = {"g": g, "b": blocks, "np": np, "scipy": scipy, "model": S, "trained": _Models(), "trees": _trees()}
    names["torch"] = torch
    torch.manual_seed(0)
    exec((line or entry(cls).usage).replace("fan.wav", str(folder / "fan.wav")), names)
    return g
