"""A saved design as a system."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ... import blocks as b
from ...runtime import AntiphaseError, Array, Element, require
from .system import System

DESIGN_FILE, FORMAT, VERSION = "design.json", "antiphase-design", 1


def fixed_controller(kind: str, coefficients: Array) -> Element:
    block = b.Biquads(coefficients) if coefficients.ndim == 2 else b.FIR(coefficients)
    return b.Feedback(block) if kind == "feedback" else block


def is_design(name: Any) -> bool:
    return os.path.isfile(Path(name) / DESIGN_FILE)


def load_design(folder: Any) -> tuple[Element, float]:
    """The controller, and its sample rate."""
    file = Path(folder) / DESIGN_FILE
    try:
        stored = json.loads(file.read_bytes())
        require(stored["format"] == FORMAT, f"{file} is not a design.")
        require(stored["version"] == VERSION, f"{file} was written by a newer release of Antiphase.")
        return fixed_controller(stored["kind"], np.array(stored.get("sos") or stored["taps"], float)), float(
            stored["fs"]
        )
    except (ValueError, KeyError, TypeError) as error:
        raise AntiphaseError(f"{file} is damaged: {error}.") from None


def design_as_system(folder: Any) -> System:
    controller, fs = load_design(folder)

    def make(plant: b.Plant) -> Element:
        require(plant.fs == fs, f"this design is for {fs:g} Hz, and the plant runs at {plant.fs:g} Hz.")
        return controller

    return System(str(folder), make, is_built_in=False)
