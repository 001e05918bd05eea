"""Training a user's module through the plant. Importing it needs torch."""

from __future__ import annotations

from ....runtime import require
from ...design.responses import effective_length
from ...plants.plant import Plant
from ..clips import Clips
from ..model import TrainedModel
from ..torch_loop import fit
from .block import Torch
from .runner import Runner

SCORED_SAMPLES = 512
SETTLED = 1e-3  # of a path's energy, which may still be on its way when a segment starts to count


def train_own(
    clips: Clips,
    plant: Plant,
    taps: int,
    seed: int = 0,
    *,
    block: Torch,
    steps: int = 1000,
    rate: float = 5e-3,
    batch: int = 16,
    device: str | None = None,
) -> TrainedModel:
    """It starts from the block's present weights, and leaves the module as it was."""
    runner = Runner(block.net, block.memory, block.trained)
    references, speakers, _ = plant.channels
    given = runner.checked(references)
    require(given == speakers, f"the module gives {given} channel(s), and the plant has {speakers} loudspeaker(s).")
    require(any(p.requires_grad for p in runner.parameters()), "the module has no weights to train.")
    reach = max(effective_length(path, SETTLED) for path in (plant.model, plant.primary) if path is not None)
    skip = max(block.memory, taps * runner.is_recurrent // 2) + reach
    length = skip + max(SCORED_SAMPLES, skip)
    note = fit(
        lambda: runner,
        clips,
        plant,
        length=length,
        skip=skip,
        steps=steps,
        seed=seed,
        device=device,
        rate=rate,
        batch=batch,
    ).note
    runner.checked(references)
    return TrainedModel(block.kind, plant, taps, {k: v.numpy() for k, v in runner.net.state_dict().items()}, {}, [note])
