"""Filtered-u LMS: a controller with poles, which can model the loudspeaker's own sound at the reference microphone.

After Eriksson, Allie and Greiner, "The selection and application of an IIR adaptive filter for use in active sound
attenuation".
"""

import numpy as np

from antiphase import blocks as b
from antiphase.graphs import draw, system
from antiphase.runtime import Array, Wiring
from antiphase.studies import evaluate

TAPS, STEP = 16, 0.1


class FilteredU(Wiring):
    """y(n) = a·x(n) + c·y(n - 1). Each filter adapts on its own input through the model."""

    adaptation_inputs = ("e",)
    model: Array

    def wire(self, g, x, e):
        g.past = b.Delay(1)(g.y)
        g.y = b.FxLMS(self.model, TAPS, STEP)(x, e) + b.FxLMS(self.model, TAPS, STEP)(g.past, e)
        return g.y


delay = np.eye(12)
plant = b.Plant(0.9 * delay[10], delay[3], fs=4000, feedback=0.8 * delay[7])
graph = system(FilteredU, b.WhiteNoise(0.1), plant)
results = {
    "FxLMS": evaluate(system(b.FxLMS(plant.model, 2 * TAPS, STEP), b.WhiteNoise(0.1), plant), seconds=20),
    "filtered-u": evaluate(graph, 2 * TAPS, seconds=20),
}

if __name__ == "__main__":
    draw(graph, "out/examples/filtered_u.svg", opened=["y"])
    for name, result in results.items():
        print(f"{name}: {result}")
