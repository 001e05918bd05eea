"""The two papers crossed: the VMD classifier and GBDT bank beside ASL-FxLMS, in the duct paper's convex combiner."""

from antiphase import blocks as b
from antiphase.graphs import VMDGBDT, ASLFxLMS, draw, feedforward, train
from antiphase.runtime import Array, Wiring
from antiphase.studies import evaluate


class Crossed(Wiring):
    adaptation_inputs = ("e",)
    trained: b.TrainedModel
    model: Array

    def wire(self, g, x, e):
        heard = b.FIR(self.model)
        g.d_hat = e + heard(g.mixed)
        g.trees = VMDGBDT(self.trained)(x)
        g.adaptive_heard = heard(g.adaptive)
        g.adaptive = ASLFxLMS(self.model, probe=0)(x, g.d_hat - g.adaptive_heard)  # the error it would leave alone
        g.mixed = b.ConvexCombiner(initial=0)(g.adaptive, g.trees, g.adaptive_heard, heard(g.trees), e, 1)
        return g.mixed


duct = b.named_plant("duct")
trained = train("vmd-gbdt", b.generated_noises(duct.fs, 8, 3.0), duct)
warming = duct.changing(5, b.Duct(sound_speed=350).plant())
g = feedforward(b.AirConditioner(), warming, Crossed(trained, duct.model))

results = {
    "vmd-gbdt alone, after the air warms": evaluate(
        feedforward(b.AirConditioner(), warming, VMDGBDT(trained)), seconds=20
    ),
    "crossed with ASL-FxLMS": evaluate(g, seconds=20),
}

if __name__ == "__main__":
    draw(g, "out/examples/crossed_papers.svg", opened=["y"])
    for name, result in results.items():
        print(f"{name}: {result}")
