"""A Kalman filter for the control filter's weights, written as one would in NumPy.

After Lopes and Piedade, "The Kalman filter in active noise control".
"""

import numpy as np

from antiphase import blocks as b
from antiphase.graphs import draw, system
from antiphase.runtime import Array, Block, Vector, Wiring, state
from antiphase.studies import evaluate

TAPS = 128


class KalmanGain(Block):
    """gain = P u / (uᵀ P u + noise);  P ← P - gain uᵀ P + drift I."""

    noise: float = 1e-4
    drift: float = 1e-11
    covariance: Array = state(np.eye(TAPS))

    def output(self, u: Vector) -> Vector:
        spread = self.covariance @ u
        total = u @ spread + self.noise
        self.covariance -= np.outer(spread, spread) / total - self.drift * np.eye(TAPS)
        return spread / total


class Kalman(Wiring):
    model: Array

    def wire(self, g, x, e):
        g.u = b.TapLine(TAPS)(b.FIR(self.model)(x))
        g.d_hat = e + b.FIR(self.model)(g.y)
        g.w = b.Register((TAPS,))(g.w + KalmanGain()(g.u) * (g.d_hat - g.w @ g.u))
        g.y = g.w @ b.TapLine(TAPS)(x)
        return g.y


graph = system(Kalman, b.AirConditioner(), "duct")
results = {
    "FxNLMS": evaluate(system("fxnlms", b.AirConditioner(), "duct", taps=TAPS), seconds=3),
    "Kalman": evaluate(graph, TAPS, seconds=3),
}

if __name__ == "__main__":
    draw(graph, "out/examples/kalman.svg", opened=["y"])
    for name, result in results.items():
        print(f"{name}: {result}")
