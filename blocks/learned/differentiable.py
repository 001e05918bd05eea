"""A plant in torch, read off its wiring. Importing it needs torch."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...runtime import AntiphaseError, require
from ...runtime.language.arithmetic import Add, Constant, Select
from ...runtime.language.design import Design
from ...runtime.language.netlist import Wire
from ...runtime.language.rates import Input
from ...runtime.language.scope import Runnable
from ..design.responses import as_matrix, power_of_two
from ..plants.plant import Heard, Plant
from ..signal.curves import Curve
from ..signal.filters import FIR

try:
    import torch
except ImportError:
    raise AntiphaseError("a network needs torch. Install it with: pip install torch") from None

SLOPE_STEP = 1e-5  # of the signal's RMS


def convolve(signal: torch.Tensor, taps: torch.Tensor) -> torch.Tensor:
    """Causal filtering along the last axis."""
    length = signal.shape[-1]
    size = power_of_two(length + min(taps.shape[-1], length) - 1)
    return torch.fft.irfft(torch.fft.rfft(signal, size) * torch.fft.rfft(taps[..., :length], size), size)[..., :length]


def _bent(curve: Curve, x: torch.Tensor) -> torch.Tensor:
    """The block itself gives the values and their slopes, so that no curve is written twice."""
    values = x.detach().cpu().double().numpy()
    step = SLOPE_STEP * values.std() + 1e-300
    low, high = curve.applied(np.stack([values - step, values + step]))
    return x.new_tensor((low + high) / 2) + x.new_tensor((high - low) / (2 * step)) * (x - x.detach())


class DifferentiablePlant(torch.nn.Module):
    """A plant as its own microphones measured it, for a training loop of your own.

    ``heard = plant(noise, y)`` has ``x``, ``d`` and ``e``. Every signal is shaped (batch, channel, time), and starts at
    rest. For a recorded pair, give the recorded ``d`` too.
    """

    def __init__(self, plant: Plant) -> None:
        super().__init__()
        known, g = plant.measured(), Runnable(plant.fs)
        _, speakers, mics = known.channels
        g.noise, g.y = (Input(count if known.is_multichannel else None) for count in (known.sources, speakers))
        known = known.but(recorded=Input(mics if known.is_multichannel else None)) if known.primary is None else known
        g.x, g.d, g.e = known(g.noise, g.y)
        self.netlist, self.widths = Design(g).netlist, {"noise": known.sources, "y": speakers, "d": mics}

    def forward(self, noise: torch.Tensor, y: torch.Tensor, d: torch.Tensor | None = None) -> Heard:
        given = {name: value for name, value in {"noise": noise, "y": y, "d": d}.items() if value is not None}
        for name, value in given.items():
            fits = value.ndim == 3 and value.shape[1:] == (self.widths[name], y.shape[-1])
            require(fits, f"{name} must be shaped (batch, {self.widths[name]}, time), not {tuple(value.shape)}.")
        known = {self.netlist.wire(name): value for name, value in given.items()}
        return Heard(*(self._value(self.netlist.wire(name), known) for name in Heard._fields))

    def _value(self, wire: Wire, known: dict[Wire, Any]) -> Any:
        if wire not in known:
            instance = self.netlist.primitives[wire.instance]
            known[wire] = _applied(instance.block, *(self._value(source, known) for source in instance.inputs.values()))
        return known[wire]


def _applied(block: Any, *inputs: Any) -> Any:
    if isinstance(block, FIR):
        return convolve(inputs[0][:, None], inputs[0].new_tensor(np.array(as_matrix(block.response)))).sum(2)
    if isinstance(block, Curve):
        return _bent(block, *inputs)
    if isinstance(block, Add):
        return sum(value if sign == "+" else -value for sign, value in zip(block.signs, inputs, strict=True))
    if isinstance(block, Select):
        return inputs[0][:, [block.index]]
    require(isinstance(block, Constant), "this plant has no primary path, so give the recorded d.")
    return block.value
