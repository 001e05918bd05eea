"""Giving a controller the values that were learned through its loop."""

from __future__ import annotations

from typing import Any

from ... import blocks as b
from ...runtime import require
from ...runtime.language.flatten import flatten
from ..graph import Graph, replace

KIND = "learned values"
WEIGHTS = ":"  # stands between a Torch block's name and that of one of its weights


def parameters_of(model: b.TrainedModel) -> dict[str, Any]:
    return {name: value if value.ndim else float(value) for name, value in model.arrays.items() if WEIGHTS not in name}


def with_learned(graph: Graph, model: b.TrainedModel) -> Graph:
    changes, netlist, weights = parameters_of(model), flatten(graph), dict[str, dict[str, Any]]()
    for name, value in model.arrays.items():
        place, is_weight, key = name.partition(WEIGHTS)
        if is_weight:
            weights.setdefault(place, {})[key] = value
    for place, arrays in weights.items():
        block = getattr(netlist.instance(place), "block", None)
        fits = isinstance(block, b.Torch) and {k: tuple(v.shape) for k, v in block.net.state_dict().items()} == {
            key: value.shape for key, value in arrays.items()
        }
        require(fits, f"this model has weights for a Torch block '{place}', and the system has no such block.")
        changes[f"{place}.trained"] = b.TrainedModel(block.kind, model.plant, model.taps, arrays)  # type: ignore[union-attr]
    return replace(graph, changes)
