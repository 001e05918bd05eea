"""A block of your own: written, unit-tested, put in place of the hybrid's combiner, and compared with it.

Needs torch.
"""

import numpy as np

from antiphase import blocks as b
from antiphase.graphs import draw, replace, system, train
from antiphase.runtime import Block, Sample, check_block, state
from antiphase.studies import evaluate


class LeastSquaresMixer(Block):
    """y = mix a + (1 - mix) b, where mix moves to the value in [0, 1] that would have left the least recent error."""

    memory: float = 400.0
    mix: float = state(0.0)
    match: float = state(0.0)
    spread: float = state(0.0)

    def output(self, a: Sample, b: Sample) -> Sample:
        return self.mix * a + (1 - self.mix) * b

    def update(self, a_heard: Sample, b_heard: Sample, e: Sample) -> None:
        difference = a_heard - b_heard
        self.match += ((e + self.mix * difference) * difference - self.match) / self.memory
        self.spread += (difference**2 - self.spread) / self.memory
        self.mix = min(max(self.match / (self.spread + 1e-30), 0.0), 1.0)


def test_mixer():
    check_block(LeastSquaresMixer())
    ones, zeros = np.ones(10), np.zeros(10)
    y = LeastSquaresMixer().process(a=ones, b=zeros, a_heard=ones, b_heard=zeros, e=np.eye(10)[0] * 0.25)
    assert np.allclose(y[1:], 0.25)  # a quarter of branch a explains the first error


duct = b.named_plant("duct")
trained = train("hybrid", None, duct, steps=50)
warming = duct.changing(5, b.Duct(sound_speed=350).plant())
hybrid = system("hybrid", b.AirConditioner(), warming, trained=trained)
mine = replace(hybrid, {"y.mixed": LeastSquaresMixer()})

results = {"the paper's combiner": evaluate(hybrid, seconds=20), "LeastSquaresMixer": evaluate(mine, seconds=20)}

if __name__ == "__main__":
    test_mixer()
    draw(mine, "out/examples/own_block.svg", opened=["y"])
    for name, result in results.items():
        print(f"{name}: {result}")
