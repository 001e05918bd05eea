"""The wiring language, diagrams, and the ready-made systems."""

from typing import Any

from .drawing.diagram import Diagram, draw
from .firmware.exported import Exported
from .firmware.exporting import export
from .firmware.of_systems import export_system
from .graph import Graph, replace, signals
from .systems.catalogue import SYSTEMS
from .systems.feedforward import feedforward
from .systems.hybrid import ASLFxLMS, Hybrid, NetworkControl
from .systems.recipe import system
from .systems.self_tuning import SelfTuning
from .systems.sfanc import SFANC
from .systems.training import train
from .systems.virtual import virtual_sensing
from .systems.vmd_gbdt import VMDGBDT

__all__ = [
    "SFANC", "SYSTEMS", "VMDGBDT", "ASLFxLMS", "Diagram", "Exported", "Graph", "Hybrid", "NetworkControl", "SelfTuning",
    "draw", "export", "export_system", "feedforward", "replace", "signals", "system", "train", "virtual_sensing",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    """torch is imported only if it is needed."""
    if name != "Differentiable":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .differentiable import Differentiable

    return Differentiable
