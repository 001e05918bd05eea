"""Narrowband control from a tachometer: no reference microphone, and two weights for each engine order."""

import numpy as np

from antiphase import blocks as b
from antiphase.graphs import Graph, draw
from antiphase.runtime import Array, Wiring
from antiphase.studies import evaluate

duct = b.named_plant("duct")
speed = np.linspace(45, 50, 80_000)  # turns a second, over 20 s
angle = 2 * np.pi * np.cumsum(speed) / duct.fs
engine = 0.1 * np.sin(2 * angle) + 0.05 * np.sin(4 * angle + 1)


class Notch(Wiring):
    """Cancels one order of the shaft's speed."""

    adaptation_inputs = ("e",)
    order: int
    model: Array

    def wire(self, g, tachometer, e):
        g.waves = b.Oscillator()(self.order * tachometer)
        weight = b.FxLMS(self.model, taps=1, step=0.005)
        return weight(g.waves[0], e) + weight(g.waves[1], e)


g = Graph(duct.fs)
g.x = b.NoiseSource(engine)  # the controller never sees it; the fixed filter beside it does
g.tachometer = b.NoiseSource(speed)
g.d = b.PrimaryPath(duct.primary)(g.x)
g.y = Notch(2, duct.model)(g.tachometer, g.e) + Notch(4, duct.model)(g.tachometer, g.e)
g.e = b.ErrorMic(noise=1e-3)(g.d, b.SecondaryPath(duct.secondary)(g.y))

results = {"two adaptive notches": evaluate(g, taps=4)}

if __name__ == "__main__":
    draw(g, "out/examples/narrowband.svg")
    for name, result in results.items():
        print(f"{name}: {result}")
