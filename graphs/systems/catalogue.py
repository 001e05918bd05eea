"""The systems that have names."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from ... import blocks as b
from ...blocks.adaptive.lms import PEAK_MEMORY_SECONDS
from ...blocks.design.responses import power_of_two
from ...blocks.signal.filters import path_filter
from ...runtime import AntiphaseError, Element, require
from ...runtime.errors import suggestion
from ..user_code import load_named
from .designs import design_as_system, is_design
from .hybrid import ASLFxLMS, Hybrid, NetworkControl
from .self_tuning import self_tuning, suitable_taps
from .sfanc import SFANC
from .system import System
from .vmd_gbdt import VMDGBDT

DEFAULT_SYSTEM = "self-tuning"
RLS_PRODUCTS_PER_SECOND = 4e9  # about real time


def _supervised(kind: Callable[[b.TrainedModel], Element]) -> Callable[..., Element]:
    return lambda plant, trained: b.Supervised(kind(trained), plant.model, plant.drive_limit)


def _learner(kind: Callable[..., Element], **options: Any) -> Callable[..., Element]:
    return lambda plant, taps: kind(plant.model, taps, limit=plant.drive_limit, **options)


def _fd_fxlms(plant: b.Plant, taps: int) -> Element:
    return _learner(b.FrequencyDomainFxLMS, references=plant.references)(plant, taps)


def _fxlms(plant: b.Plant, taps: int) -> Element:
    several = _learner(b.MultichannelFxLMS, normalised=True, memory=PEAK_MEMORY_SECONDS)
    return (several if plant.is_multichannel else _learner(b.FxLMS))(plant, taps)


def _fxnlms(plant: b.Plant, taps: int) -> Element:
    several = _learner(b.MultichannelFxLMS, normalised=True)
    return (several if plant.is_multichannel else _learner(b.FxNLMS))(plant, taps)


def _sfanc(plant: b.Plant, trained: b.TrainedModel) -> Element:
    return SFANC(trained, plant.model, plant.drive_limit)


def _asl_fxlms(plant: b.Plant, taps: int) -> Element:
    return ASLFxLMS(plant.model, taps, limit=plant.drive_limit)


def _hybrid(plant: b.Plant, trained: b.TrainedModel) -> Element:
    return Hybrid(trained, plant.model, limit=plant.drive_limit)


def _wiener(trained: b.TrainedModel) -> Element:
    return path_filter(trained.arrays["weights"])


def _affordable_taps(plant: b.Plant) -> int:
    """The cost of RLS grows as the square of its taps."""
    return min(plant.taps, power_of_two((RLS_PRODUCTS_PER_SECOND / plant.fs) ** 0.5) // 2)


def _learned(name: str, make: Callable[..., Element], summary: str, trainer: str, **more: Any) -> System:
    return System(name, make, summary, more.pop("training", name), trainer, **more)


def _rival(name: str, regressor: str) -> System:
    summary, trainer = f"a Wiener filter reshaped by {regressor}", "regressors.rival_training:train_rival"
    return _learned(name, b.RegressorControl, summary, trainer, for_trainer={"kind": name})


_NETWORK = "cnn_gru.training:train_cnn_gru"
_LISTED = (
    System(
        DEFAULT_SYSTEM,
        self_tuning,
        "a long Wiener filter that follows the plant (the default)",
        multichannel=True,
        taps=suitable_taps,
    ),
    System("fxlms", _fxlms, "filtered-x LMS", multichannel=True),
    System("fxnlms", _fxnlms, "normalised filtered-x LMS", multichannel=True),
    _learned(
        "wiener", _wiener, "one fixed filter, designed on training sound", "clips:train_wiener", multichannel=True
    ),
    System("asl-fxlms", _asl_fxlms, "the duct paper's adaptive self-loading FxLMS"),
    _learned("cnn-gru", NetworkControl, "the duct paper's network, with no adaptation", _NETWORK),
    _learned("hybrid", _hybrid, "the duct paper's ASL-FxLMS + CNN-GRU", _NETWORK, training="cnn-gru"),
    _learned(
        "vmd-gbdt",
        VMDGBDT,
        "the room paper's classifier and bank of boosted trees",
        "regressors.bank_training:train_bank",
    ),
    System("fxap", _learner(b.FxAP), "filtered-x affine projection"),
    System("fd-fxlms", _fd_fxlms, "delayless frequency-domain FxLMS", multichannel=True),
    System("subband-fxlms", _learner(b.SubbandFxLMS), "delayless subband FxLMS"),
    _learned(
        "sfanc",
        _sfanc,
        "a fixed filter for each kind of noise, then FxNLMS",
        "regressors.bank_training:train_selection",
    ),
    System("fxrls", _learner(b.FxRLS, supervised=True), "filtered-x recursive least squares", taps=_affordable_taps),
    System(
        "fxrmc", _learner(b.FxRMC, supervised=True), "filtered-x recursive maximum correntropy", taps=_affordable_taps
    ),
    System("fxgmn", _learner(b.FxGMN), "filtered-x generalised mixed norm"),
    System("flann", _learner(b.FLANN), "a functional-link network"),
    _learned(
        "gfanc-kalman",
        _supervised(b.GFANC),
        "a CNN that switches the bands of a fixed filter",
        "gfanc.training:train_gfanc",
    ),
    _learned("danc", _supervised(b.DANC), "a small Deep ANC network", "danc.training:train_danc"),
    _rival("random-forest", "a random forest"),
    _rival("svm", "a support-vector machine"),
    _rival("ann", "a perceptron"),
)
SYSTEMS = {entry.name: entry for entry in _LISTED}


def as_system(which: Any) -> System:
    """From a name, ``"my_file.py:name"``, a design's folder, a block, a graph, a class or a function."""
    if isinstance(which, System):
        return which
    if isinstance(which, str | Path) and which not in SYSTEMS and is_design(which):
        return design_as_system(which)
    if not isinstance(which, str):
        return System.own(getattr(which, "__name__", type(which).__name__), which)
    if ".py:" in which:
        return System.own(which, load_named(which))
    if which not in SYSTEMS:
        raise AntiphaseError(
            f"there is no system '{which}'.{suggestion(which, SYSTEMS)} Name your own as my_file.py:name."
        )
    return SYSTEMS[which]


def check_channels(system: System, plant: b.Plant) -> None:
    several = ", ".join(name for name, entry in SYSTEMS.items() if entry.multichannel)
    require(
        system.multichannel or not plant.is_multichannel,
        f"{system.name} has one channel. For this plant, use one of {several}.",
    )
