"""The systems that have names."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ... import blocks as b
from ...blocks.adaptive.lms import PEAK_MEMORY_SECONDS
from ...runtime import AntiphaseError, Element, Scope, Signal, Wiring, require
from ...runtime.errors import suggestion
from .hybrid import ASLFxLMS, Hybrid, NetworkControl
from .self_tuning import self_tuning
from .vmd_gbdt import VMDGBDT

DEFAULT_SYSTEM = "self-tuning"


class Guarded(Wiring):
    """A controller that reads only x, behind a Guard."""

    adaptation_inputs = ("e",)
    controller: Element
    model: Any

    def wire(self, g: Scope, x: Signal, e: Signal) -> Signal:
        g.unguarded = self.controller(x)
        return b.Guard(self.model)(g.unguarded, e)

    def caption(self) -> str:
        return self.controller.caption()


def _fxlms(plant: b.Plant, taps: int) -> Element:
    if plant.is_multichannel:
        return b.MultichannelFxLMS(plant.model, taps, normalised=True, memory=PEAK_MEMORY_SECONDS)
    return b.FxLMS(plant.model, taps)


def _fxnlms(plant: b.Plant, taps: int) -> Element:
    return (
        b.MultichannelFxLMS(plant.model, taps, normalised=True)
        if plant.is_multichannel
        else b.FxNLMS(plant.model, taps)
    )


def _wiener(trained: b.TrainedModel) -> Element:
    return (b.MatrixFIR if trained.plant.is_multichannel else b.FIR)(trained.arrays["weights"])


@dataclass(frozen=True)
class NamedSystem:
    """``controller`` takes any of plant, model, taps and trained.

    ``training`` names the kind of model that it needs.
    """

    summary: str
    controller: Callable[..., Element]
    training: str | None = None
    multichannel: bool = False


SYSTEMS = {
    DEFAULT_SYSTEM: NamedSystem("a long Wiener filter that follows the plant (the default)", self_tuning, None, True),
    "fxlms": NamedSystem("filtered-x LMS", _fxlms, None, True),
    "fxnlms": NamedSystem("normalised filtered-x LMS", _fxnlms, None, True),
    "wiener": NamedSystem("one fixed filter, designed on training sound", _wiener, "wiener", True),
    "asl-fxlms": NamedSystem("the duct paper's adaptive self-loading FxLMS", ASLFxLMS),
    "cnn-gru": NamedSystem("the duct paper's network, with no adaptation", NetworkControl, "cnn-gru"),
    "hybrid": NamedSystem("the duct paper's ASL-FxLMS + CNN-GRU", Hybrid, "cnn-gru"),
    "vmd-gbdt": NamedSystem("the room paper's classifier and bank of boosted trees", VMDGBDT, "vmd-gbdt"),
    "fxrls": NamedSystem("filtered-x recursive least squares", b.FxRLS),
    "fxrmc": NamedSystem("filtered-x recursive maximum correntropy", b.FxRMC),
    "fxgmn": NamedSystem("filtered-x generalised mixed norm", b.FxGMN),
    "flann": NamedSystem("a functional-link network", b.FLANN),
    "gfanc-kalman": NamedSystem(
        "a CNN that switches the bands of a fixed filter",
        lambda trained, model: Guarded(b.GFANC(trained), model),
        "gfanc-kalman",
    ),
    "danc": NamedSystem("a small Deep ANC network", lambda trained, model: Guarded(b.DANC(trained), model), "danc"),
    "random-forest": NamedSystem("a Wiener filter reshaped by a random forest", b.RegressorControl, "random-forest"),
    "svm": NamedSystem("a Wiener filter reshaped by a support-vector machine", b.RegressorControl, "svm"),
    "ann": NamedSystem("a Wiener filter reshaped by a perceptron", b.RegressorControl, "ann"),
}


def named_system(name: str, plant: b.Plant) -> NamedSystem:
    if name not in SYSTEMS:
        raise AntiphaseError(
            f"there is no system '{name}'.{suggestion(name, SYSTEMS)} Name your own as my_file.py:name."
        )
    several = ", ".join(other for other, entry in SYSTEMS.items() if entry.multichannel)
    require(
        SYSTEMS[name].multichannel or not plant.is_multichannel,
        f"{name} has one channel. For this plant, use one of {several}.",
    )
    return SYSTEMS[name]
