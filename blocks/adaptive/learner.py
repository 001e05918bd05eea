"""What the adaptive controllers share: the reference through the model, the rebuilt noise, and supervision."""

from __future__ import annotations

import math
from dataclasses import KW_ONLY
from typing import ClassVar

from ...runtime import Count, Paths, Scope, Signal, Wiring
from ..plants.plant import Size
from ..signal.filters import FIR, path_filter
from ..signal.recursive import audible, centred
from ..supervision.supervisor import Supervisor


class Learner(Wiring):
    """
    model: The controller's copy of the secondary path. For several channels it is shaped (mic, speaker, tap).
    taps: The length of the control filter, in samples.
    limit: The largest drive that its supervisor sends.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("e",)
    core: ClassVar[str | None] = "filter"
    model: Paths
    taps: Count = 256
    _: KW_ONLY
    limit: Size = math.inf

    def is_supervised(self) -> bool:
        raise NotImplementedError

    def controlled(self, g: Scope, x: Signal) -> Signal:
        """The drive, from a filter that is fitted to ``g.xf`` and ``g.d_hat``. No delay is in that loop."""
        raise NotImplementedError

    def textbook(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.d_hat = e + path_filter(self.model)(g.filter)
        return self.controlled(g, x)

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        if not self.is_supervised():
            g.reference, g.xf = x, FIR(self.model)(x)
            g.filter = self.textbook(g, x, e)
            return g.filter
        g.centred, g.reference = centred(self.model, x), audible(g, self.model, x)
        g.xf = FIR(self.model)(g.reference)
        g.filter = self.controlled(g, g.centred)
        g.supervisor = Supervisor(self.model, self.limit)(y=g.filter, x=x, e=e).sent
        g.d_hat = g.supervisor.d_hat
        return g.supervisor
