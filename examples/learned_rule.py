"""A small recurrent network as a filter's update rule, learned through the loop and scored on other ducts and
noises."""

import numpy as np
import torch
from torch import nn

from antiphase import blocks as b
from antiphase.graphs import train
from antiphase.runtime import Array, Wiring
from antiphase.studies import Log, compare

TAPS, HOP = 128, 64


class Rule(nn.Module):
    """Chooses a step for each frequency, from what has happened there. All frequencies share its weights."""

    def __init__(self):
        super().__init__()
        self.memory, self.step = nn.GRUCell(3, 8), nn.Linear(8, 2)

    def forward(self, spectra, state=None):
        xf, error, _ = spectra[0]
        powers = spectra[0].real.square() + spectra[0].imag.square() + 1e-12
        hidden, power = state or (None, powers[0])
        power = 0.7 * power + 0.3 * powers[0]
        features = torch.stack([power / power.mean(), powers[0] / power, powers[1] / powers[2].mean()], -1).log() / 5
        hidden = self.memory(features, hidden)
        step, floor = self.step(hidden).T
        change = step.sigmoid() * xf.conj() * error / (power + (3 * floor - 4).exp() * power.mean())
        return change[None, None], (hidden, power)


class LearnedRule(Wiring):
    adaptation_inputs = ("e",)
    model: Array
    taps: int = TAPS

    def wire(self, g, x, e):
        def spectrum(recent):
            return np.fft.rfft(np.concatenate([np.zeros(self.taps), recent]))

        g.old = b.Register((self.taps,), HOP)(g.w)
        g.d_hat = b.FrameBuffer(self.taps, HOP)(e + b.FIR(self.model)(g.y))
        g.xf = np.fft.rfft(b.FrameBuffer(2 * self.taps, HOP)(b.FIR(self.model)(x)))
        g.error = g.d_hat - np.fft.irfft(np.fft.rfft(g.old, 2 * self.taps) * g.xf)[self.taps :]
        g.w = g.old + np.fft.irfft(b.Torch(rule)(g.xf, spectrum(g.error), spectrum(g.d_hat)))[: self.taps]
        g.y = b.VariableFIR()(x, g.w)
        return g.y


torch.manual_seed(0)
rule = Rule()
ducts = [
    b.Duct(sound_speed=speed).plant().with_latency(late).but(snr_db=50)
    for speed, late in ((335, 0), (355, 3), (345, 1), (340, 5))
]
model = train(LearnedRule, b.generated_noises(4000, 24, 8, seed=1), ducts[:2], validation=0.3, steps=120, rate=0.02)

unseen = {"air conditioner": b.AirConditioner(), "pink noise": b.PinkNoise(0.1)}
systems = {"learned": LearnedRule, "tuned FxNLMS": b.FxNLMS, "fd-fxlms": "fd-fxlms", "fxrls": "fxrls"}
ranges = {"tuned FxNLMS": {"step": Log(1e-3, 1.0)}}
comparison = compare(systems, unseen, ducts[2:], seconds=2, taps=TAPS, models={"learned": model}, tune=ranges)

if __name__ == "__main__":
    print(comparison.markdown(["noise", "system", "taps", "whole_run_db", "nmse_db", "wiener_db"]))
