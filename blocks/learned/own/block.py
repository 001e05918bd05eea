"""A torch module in a graph. torch is imported only when one is made."""

from __future__ import annotations

from typing import Annotated, Any

import numpy as np

from ....runtime import (
    MAX_TAPS,
    Array,
    Context,
    PythonBlock,
    Signal,
    Value,
    Within,
    derived,
    fingerprint,
    require,
    state,
)
from ..model import TrainedModel


class Torch(PythonBlock):
    """A torch module of your own: y = net(x), with both shaped (batch, channel, time).

    A recurrent module has ``forward(x, state)``, returns both, and starts from the state None. On a frame-rate wire, a
    module gets one frame at a time, which may be complex. Several inputs of one shape become its channels. It runs in
    evaluation mode, on a copy. A module that looks ahead, or that needs more of the past than ``memory``, is refused.

    net: The module.
    memory: How many earlier samples of x an output needs. A recurrent module needs none.
    trained: Weights from ``train``, which take the place of the module's own.

        g.y = b.Torch(torch.nn.Conv1d(1, 1, 8), memory=7)(g.x)
    """

    net: Any
    memory: Annotated[int, Within(0, MAX_TAPS)] = 0
    trained: TrainedModel | None = None
    runner: Any = derived()
    is_framed: bool = derived()
    past: Array = state()
    heard: int = state(0)
    carried: Array = state()

    def check(self) -> None:
        require(callable(getattr(self.net, "state_dict", None)), "Torch takes a torch.nn.Module.")
        fits = self.trained is None or self.trained.kind == self.kind
        require(fits, f"these weights are for {self.trained and self.trained.kind}, and this module is {self.kind}.")

    @property
    def kind(self) -> str:
        """What a model trained for it is called. It tells modules apart by their layers and the sizes of those."""
        layers = [(type(part).__name__, getattr(part, "dilation", None)) for part in self.net.modules()]
        shapes = [(name, tuple(value.shape)) for name, value in self.net.state_dict().items()]
        return f"{type(self.net).__name__} {str(fingerprint(layers, shapes))[:6]}"

    def __call__(self, *inputs: Any, **named: Any) -> Signal:
        return super().__call__(*([np.stack(inputs, axis=-1)] if len(inputs) > 1 else inputs), **named)

    def setup(self, context: Context) -> None:
        from .runner import Runner

        given, self.runner = context.wire_type("x"), Runner(self.net, self.memory, self.trained)
        self.is_framed = bool(given.hop and given.shape)
        context.require(len(given.shape) <= 1 + self.is_framed, f"it takes a sample, a vector or a frame, not {given}.")
        if self.is_framed:
            context.fire_every(given.hop or 1)
            example = self.runner.on_frame(np.zeros(given.shape, given.number), None)[0]
            context.produce(example.shape, dtype=np.result_type(example, float))
        else:
            context.require(given.number is not complex, "it takes complex numbers only at the frame rate.")
            channels = self.runner.checked(given.size)
            context.produce((channels,) if channels > 1 or given.shape else ())
        self.past, self.carried = np.zeros((self.memory + 1, given.size)), np.zeros(self.runner.state_size + 1)

    def output(self, x: Value) -> Value:
        if not self.is_framed:
            return self.run(np.reshape(x, (1, -1)))[0]
        y, self.carried[1:] = self.runner.on_frame(x, self.carried[1:] if self.heard else None)
        self.heard = 1
        return y

    def chunk(self, x: Array, out: Array) -> None:
        if len(x):
            out[:] = np.reshape(
                [self.output(one) for one in x] if self.is_framed else self.run(x.reshape(len(x), -1)), out.shape
            )

    def run(self, rows: Array) -> Array:
        """At the start it has less past than its memory, so that it gives what the module does on a whole signal."""
        whole = np.concatenate([self.past, rows])
        known = whole[len(self.past) - min(self.heard, self.memory) :]
        y, self.carried[1:] = self.runner.on_samples(known, self.carried[1:] if self.heard else None)
        self.past[:], self.heard = whole[-len(self.past) :], min(self.heard + len(rows), self.memory + 1)
        return y[-len(rows) :]

    def caption(self) -> str:
        return type(self.net).__name__

    def __fingerprint__(self) -> Any:
        weights = {name: value.detach().cpu().numpy() for name, value in self.net.state_dict().items()}
        settings = [{k: v for k, v in vars(part).items() if k[0] != "_"} for part in self.net.modules()]
        return [type(part) for part in self.net.modules()], settings, weights, self.memory, self.trained
