"""Bringing the checkpoints of earlier releases to the present form."""

from ...runtime.engine.checkpoint import UPGRADES
from . import from_1, from_2

UPGRADES.update({1: from_1.upgrade, 2: from_2.upgrade})
