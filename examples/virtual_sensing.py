"""Quiet at a listener's ear, where there is no microphone: the remote microphone technique, in the wave model."""

from dataclasses import replace

from antiphase import blocks as b
from antiphase.graphs import Graph, draw
from antiphase.studies import evaluate

room = replace(b.DAMPED_ROOM, speaker=(1.8, 0.58, 0.62))
mic = replace(room, mic=(1.65, 0.58, 0.62)).wave(fs=4000, seconds=0.25)
ear = replace(room, mic=(2.05, 0.38, 0.62)).wave(fs=4000, seconds=0.25)
noise = b.AirConditioner()

# Beforehand, with a microphone at the ear and other noise: how the sound there follows from the real microphone's.
tuning = noise.process(samples=40_000, seed=1)
observer = b.identify_path(mic.disturbance(tuning), ear.disturbance(tuning), taps=512)


def controller(virtual):
    g = Graph(mic.fs)
    g.x = noise
    g.measured = b.ErrorMic()(b.AcousticPath(mic.primary)(g.x), b.AcousticPath(mic.secondary)(g.y))
    g.estimate = b.FIR(observer)(g.measured + b.FIR(mic.model)(g.y)) - b.FIR(ear.model)(g.y) if virtual else g.measured
    g.y = b.FxNLMS((ear if virtual else mic).model)(g.x, g.estimate)
    g.d = b.PrimaryPath(ear.primary)(g.x)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(ear.secondary)(g.y))  # at the ear: scored, and never fed back
    return g


results = {
    "at the ear, controlling the microphone": evaluate(controller(False), seconds=20),
    "at the ear, with virtual sensing": evaluate(controller(True), seconds=20),
}

if __name__ == "__main__":
    draw(controller(True), "out/examples/virtual_sensing.svg")
    for name, result in results.items():
        print(f"{name}: {result}")
