"""Multichannel FxLMS: 2 references, 3 loudspeakers and 4 microphones, on made-up paths."""

import numpy as np

from antiphase import blocks as b
from antiphase.graphs import Graph, draw
from antiphase.studies import evaluate

random = np.random.default_rng(0)
secondary = np.pad(random.normal(size=(4, 3, 12)) * 0.7 ** np.arange(12), [(0, 0), (0, 0), (2, 0)])  # mic, speaker, tap
hidden = random.normal(size=(3, 2, 16))  # most of the noise comes from where the loudspeakers are
primary = np.array([[sum(map(np.convolve, row, hidden[:, r])) for r in range(2)] for row in secondary])
primary += 0.1 * random.normal(size=primary.shape)  # mic, reference, tap

g = Graph(fs=4000)
g.x = b.Stack()(b.PinkNoise(0.1), b.AirConditioner())
g.d = b.PrimaryPath(primary)(g.x)
g.y = b.MultichannelFxLMS(model=secondary, taps=32)(x=g.x, e=g.e)
g.e = b.ErrorMic()(g.d, b.SecondaryPath(secondary)(g.y))

results = {"multichannel FxLMS": evaluate(g, taps=32, seconds=20)}

if __name__ == "__main__":
    draw(g, "out/examples/multichannel.svg")
    for name, result in results.items():
        print(f"{name}: {result}")
