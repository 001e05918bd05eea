"""The wiring language, diagrams, and the ready-made systems."""

from .diagram import Diagram, draw
from .graph import Graph, replace, signals
from .systems.building import system
from .systems.catalogue import SYSTEMS
from .systems.feedforward import feedforward
from .systems.hybrid import ASLFxLMS, Hybrid, NetworkControl
from .systems.self_tuning import SelfTuning
from .systems.training import train
from .systems.vmd_gbdt import VMDGBDT

__all__ = [
    "SYSTEMS", "VMDGBDT", "ASLFxLMS", "Diagram", "Graph", "Hybrid", "NetworkControl", "SelfTuning", "draw",
    "feedforward", "replace", "signals", "system", "train",
]  # fmt: skip
