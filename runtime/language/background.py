"""Work on frames that may take a whole frame."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from .block import Block, Element, Interface, Wiring
from .context import Context
from .ports import Frame, Value
from .scope import Scope
from .signals import Signal
from .state import state


class Handover(Block):
    """A frame-rate signal, one frame later: y(n) = x(n - hop), and zeros in the first frame.

    Work whose results reach nothing but handovers has a whole frame to be done in, so it can leave the interrupt.
    """

    held: Any = state()

    def setup(self, context: Context) -> None:
        found = context.wire_type("x")
        context.fire_every(found.hop or 1, update=True)
        context.pass_on("x")
        self.held = np.zeros(found.shape, np.result_type(found.number, int))[()]

    def output(self) -> Value:
        return self.held

    def update(self, x: Frame[Value]) -> None:
        self.held = x

    def caption(self) -> str:
        return "next frame"


class Background(Wiring):
    """A frame-rate block whose result arrives one frame later: y(n) = block(x)(n - hop), and zeros in the first frame.

    That leaves it a whole frame for its work. In firmware it then runs from the main loop, and on a sound card in
    another thread. The numbers are the same as in a simulation, as long as the work is on time.

    block: A block or a wiring whose outputs are all frame-rate signals.

        g.y = b.Background(b.LogSpectrum())(g.frame)
    """

    core: ClassVar[str | None] = "work"
    block: Element

    @property
    def adaptation_inputs(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.block.adaptation_inputs

    def interface(self) -> Interface:
        return self.block.interface().untyped()

    def wire(self, g: Scope, *inputs: Signal) -> Any:
        results, bundle = self.block(*inputs), self.interface().bundle
        g.work = results[0] if bundle else results
        return bundle(*map(Handover(), results)) if bundle else Handover()(g.work)

    def caption(self) -> str:
        return f"{self.block.caption()}, in the background"
