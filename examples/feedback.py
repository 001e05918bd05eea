"""Feedback control with no reference microphone (internal model control), alone and with feedforward.

The fan reaches the reference sensor. A pump does not, so only feedback can remove it, and only because it is
predictable.
"""

from antiphase import blocks as b
from antiphase.graphs import Graph, draw
from antiphase.studies import evaluate

duct = b.named_plant("duct")
pump = b.Harmonics(131.0, partials=5, level=0.1)


def feedback_only():
    g = Graph(duct.fs)
    g.d = b.PrimaryPath(duct.primary)(pump + b.WhiteNoise(0.003))
    g.x = b.Delay(1)(g.e + b.FIR(duct.model)(g.y))  # the noise, rebuilt from the error, is the reference
    g.y = b.FxNLMS(duct.model, taps=128, step=0.01)(g.x, g.e)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(duct.secondary)(g.y))
    return g


def combined(feedback_step):
    g = Graph(duct.fs)
    g.x = b.PinkNoise(0.05, corner=200)
    g.d = b.PrimaryPath(duct.primary)(g.x + pump)
    g.forward = b.FxNLMS(duct.model, step=0.02)(g.x, g.e)
    g.rebuilt = b.Delay(1)(g.e + b.FIR(duct.model)(g.back))  # what feedforward leaves
    g.back = b.FxNLMS(duct.model, taps=128, step=feedback_step)(g.rebuilt, g.e)
    g.y = g.forward + g.back
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(duct.secondary)(g.y))
    return g


results = {
    "feedback alone, pump only": evaluate(feedback_only(), taps=128, seconds=20),
    "feedforward alone, fan and pump": evaluate(combined(0.0), seconds=40),
    "feedforward and feedback": evaluate(combined(0.005), seconds=40),
}

if __name__ == "__main__":
    draw(feedback_only(), "out/examples/feedback.svg")
    draw(combined(0.005), "out/examples/feedback_and_feedforward.svg")
    for name, result in results.items():
        print(f"{name}: {result}")
