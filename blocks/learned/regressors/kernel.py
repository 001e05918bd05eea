"""Regressors as controllers. A regressor sets a gain, so what it adds shrinks with the signal, at any level."""

from __future__ import annotations

from typing import ClassVar

from ....runtime import Rows, Scope, Signal, Wiring
from ....runtime.language.state import inside
from ...signal.delays import TapLine
from ...signal.filters import FIR
from ...signal.frames import CrossFade
from ..model import TrainedModel
from .estimators import regressor_from
from .trees import TreeBank, Trees

LAGS = 4
LITERAL_LAGS = 128
FADE = 512


class FilterBank(Wiring):
    """Several filters, mixed: y = Σ weights[k] (filters[k] * x). Each hears x all the time, so none starts cold.

    filters: A row of taps for each filter.

        g.y = b.FilterBank(np.eye(3, 8))(g.x, b.CrossFade(3)(g.label))
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("weights",)
    filters: Rows

    def wire(self, g: Scope, x: Signal, weights: Signal) -> Signal:
        g.each = FIR(self.filters)(x)
        return weights @ g.each


class GBDTBank(Wiring):
    """One regressor for each cluster: a Wiener filter, with boosted trees that reshape its input and its output:

    u = x (1 + before(x));  v = filter*u;  y = v (1 + after(v)).

    The trees see the last 4 samples. A change of ``label`` cross-fades over 512 samples. In a literal model,
    trees alone map 128 samples of x to y.

    trained: A model from ``train("vmd-gbdt", ...)``.

        g.y = b.GBDTBank(trained["vmd-gbdt"])(g.x, 0)

    Source: "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting Decision
    Tree", section 2.3.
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
    """A Wiener filter whose input and output a forest, an SVM or a perceptron reshapes, as the trees do in GBDTBank:

    u = x (1 + before(x));  v = filter*u;  y = v (1 + after(v)).

    trained: A model from training "random-forest", "svm" or "ann".

        g.y = b.RegressorControl(trained["svm"])(g.x)

    Source: "A Novel Active Noise Control Method Based on Variational Mode Decomposition and Gradient Boosting Decision
    Tree", which has them as rivals.
    """

    trained: TrainedModel

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.shaped = self.reshaped(x, "before")
        g.linear = FIR(self.trained.arrays["filter"])(g.shaped)
        return self.reshaped(g.linear, "after")

    def reshaped(self, signal: Signal, stage: str) -> Signal:
        if stage not in self.trained.settings:
            return signal
        scale, gain = self.trained.settings[stage]
        regressor = regressor_from(inside(self.trained.arrays, f"{stage}."))
        return signal + gain * signal * regressor(TapLine(LAGS)(signal / scale))

    def caption(self) -> str:
        return f"Wiener + {self.trained.kind}"
