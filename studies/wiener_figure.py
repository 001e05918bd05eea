"""The Wiener figure of a run: what the best causal fixed filter would leave of the scored sound."""

from __future__ import annotations

import math

import numpy as np

from ..blocks.design.responses import effective_length
from ..blocks.design.wiener import WienerFit, filtered_references
from ..graphs import Graph
from ..graphs.cuts import NEGLIGIBLE, Opened
from ..runtime import Array, GraphError
from .result import Result

MOST_FITTED = 0.5  # weights for each sample. With more, the fit says too little about other sound
UNSEEN_FLATTERY = 0.01  # that share of weights gains 0.04 dB, which no figure shows


class WienerFigure:
    """The filter hears what the controller does, and acts through the path from y to e as it is when scoring starts.

    Where nothing is heard but e, it predicts e from its own past.
    """

    def __init__(self, graph: Graph, taps: int, seconds: float, paths: dict[float, Array]) -> None:
        self.taps, self.samples, self.reason = taps, 0, ""
        self.past: Array | None = None
        self.fit: WienerFit | None = None
        try:
            if seconds not in paths:
                paths[seconds] = -Opened(graph, "y", "e", seconds).impulse_response()
            path = paths[seconds]
            self.reason = "" if path.any() else "y does not reach e"
            self.secondary = path[..., : effective_length(path, NEGLIGIBLE)]
        except GraphError:
            self.reason = "the way from y to e is not a fixed path at one rate"

    def add(self, x: Array | None, d: Array, scored: bool) -> None:
        if x is not None and (len(x) != len(d) or x.dtype.kind == "c"):
            self.reason = "the reference is not a real signal at the rate of e"
        if self.reason or not len(d):
            return
        if x is None and self.past is None and self.secondary[..., 0].any():
            self.secondary = np.pad(self.secondary, [(0, 0), (0, 0), (1, 0)])
        x = d if x is None else x
        whole = x if self.past is None else np.concatenate([self.past, x])
        self.past = whole[-(self.secondary.shape[-1] + self.taps) :]
        if not scored:
            return
        filtered = filtered_references(self.secondary, whole)
        if self.fit is None:
            self.fit = WienerFit(len(filtered), filtered.shape[1], self.taps)
            self.fit.skip(filtered[..., : -len(x)])
        self.fit.add(filtered[..., -len(x) :], d.reshape(len(d), -1).T)
        self.samples += len(d)

    def fill(self, result: Result, recording_seconds: float | None) -> None:
        """A fit of p weights to n samples takes p/n of any noise away by chance, so that is put back."""
        if self.fit is None or self.reason:
            result.notes += (f"There is no Wiener figure, because {self.reason}.",)
            return
        fresh = min(self.samples, (recording_seconds or math.inf) * result.fs)
        fitted = self.fit.cross.size / (fresh * len(self.secondary))
        if fitted > MOST_FITTED:
            sound = f"{fresh / result.fs:.3g} s of sound{' that repeats' if fresh < self.samples else ''}"
            result.notes += (f"There is no Wiener figure, because {sound} is too short to fit {self.taps} taps.",)
        else:
            left = self.fit.solve()[1] / (1 - max(fitted - UNSEEN_FLATTERY, 0))
            result.wiener_db = 10 * math.log10(min(left, 1.0))
