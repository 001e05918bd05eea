"""Regressors as controllers. A regressor sets a gain, so what it adds shrinks with the signal, at any level."""

from __future__ import annotations

import functools
import operator
from typing import ClassVar

from ....runtime import Array, Scope, Signal, Wiring
from ...signal.filters import FIR, TapLine
from ...signal.frames import CrossFade
from ..model import TrainedModel
from .estimators import regressor_from
from .trees import TreeBank, Trees

LAGS = 4
LITERAL_LAGS = 128
FADE = 512


class FilterBank(Wiring):
    """Σ weights[k] (filters[k] * x). Every filter hears x all the time, so none starts cold."""

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("weights",)
    filters: Array

    def wire(self, g: Scope, x: Signal, weights: Signal) -> Signal:
        return functools.reduce(operator.add, (weights[k] * FIR(taps)(x) for k, taps in enumerate(self.filters)))


class GBDTBank(Wiring):
    """One regressor for each cluster: a Wiener filter, with boosted trees that reshape its input and its output.

    A change of ``label`` cross-fades over 512 samples. In a literal model, trees alone map 128 samples of x to y.
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("label",)
    trained: TrainedModel

    def wire(self, g: Scope, x: Signal, label: Signal) -> Signal:
        arrays = self.trained.arrays
        g.weights = CrossFade(len(arrays["centres"]), FADE)(label)
        if self.trained.settings["literal"]:
            return TreeBank(Trees.load(arrays, "after"))(TapLine(LITERAL_LAGS)(x), g.weights)
        g.shaped = x + x * TreeBank(Trees.load(arrays, "before"))(TapLine(LAGS)(x), g.weights)
        g.linear = FilterBank(arrays["filters"])(g.shaped, g.weights)
        return g.linear + g.linear * TreeBank(Trees.load(arrays, "after"))(TapLine(LAGS)(g.linear), g.weights)

    def caption(self) -> str:
        return "GBDT bank"


class RegressorControl(Wiring):
    """A Wiener filter whose input and output a forest, an SVM or a perceptron reshapes, as the trees do in GBDTBank."""

    trained: TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.shaped = self.reshaped(x, "before")
        g.linear = FIR(self.trained.arrays["filter"])(g.shaped)
        return self.reshaped(g.linear, "after")

    def reshaped(self, signal: Signal, stage: str) -> Signal:
        if stage not in self.trained.settings:
            return signal
        scale, gain = self.trained.settings[stage]
        own = {
            name.removeprefix(f"{stage}."): a for name, a in self.trained.arrays.items() if name.startswith(f"{stage}.")
        }
        return signal + gain * signal * regressor_from(own)(TapLine(LAGS)(signal / scale))

    def caption(self) -> str:
        return f"Wiener + {self.trained.kind}"
