"""A real reference microphone in the duct hears the loudspeaker too. Unless that is taken out, the loop howls."""

from antiphase import blocks as b
from antiphase.graphs import Graph, draw
from antiphase.studies import evaluate

duct = b.Duct()
plant = duct.plant()
to_reference, back_to_reference = duct.from_fan(0.5)[:512], duct.from_speaker(0.5)[:512]

# The filter is designed with the control off, on other noise, so it knows nothing of the feedback.
tuning = b.PinkNoise(0.1).process(samples=80_000)
weights = b.wiener_filter(b.FIR(to_reference).process(tuning), plant.disturbance(tuning), plant.model, taps=512)


def controller(neutralised):
    g = Graph(plant.fs)
    g.fan = b.AirConditioner()
    g.d = b.PrimaryPath(plant.primary)(g.fan)
    g.sent = b.Delay(1)(g.y)  # the sound is many samples on its way, so its path can give up the first
    g.heard = b.AcousticPath(to_reference)(g.fan) + b.AcousticPath(back_to_reference[1:])(g.sent)
    g.x = g.heard - b.FIR(back_to_reference[1:])(g.sent) if neutralised else g.heard
    g.y = b.FIR(weights)(g.x)
    g.e = b.ErrorMic()(g.d, b.SecondaryPath(plant.secondary)(g.y))
    return g


results = {
    "without neutralisation": evaluate(controller(False), taps=512, seconds=30),
    "with neutralisation": evaluate(controller(True), taps=512, seconds=30),
}

if __name__ == "__main__":
    draw(controller(True), "out/examples/acoustic_feedback.svg")
    for name, result in results.items():
        print(f"{name}: {result}")
