"""Training any wiring through the loop that it adapts in. Importing it needs torch."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import blocks as b
from ...blocks.learned.clips import Clip, Clips
from ...blocks.learned.differentiable import torch
from ...runtime import AntiphaseError, Count, Element, Positive, coerced, require
from ...runtime.language.flatten import flatten
from ...runtime.progress import progress_bar
from ..differentiable import Differentiable
from .learned_values import KIND, WEIGHTS
from .own_graphs import block_behind
from .recipe import prepare
from .system import System

CHECKS, VALIDATION_EPISODES = 10, 16
LARGEST_GRADIENT, SCALE_RATE = 1.0, 10.0  # a positive number is learned as its logarithm, this much faster
TINY = 1e-12  # of the noise's power


class Episode(NamedTuple):
    loop: Differentiable
    sources: dict[str, Element]
    samples: int

    def losses(self, unroll: float | None) -> Iterable[torch.Tensor]:
        """Each piece's error against its noise, as a logarithm, so that every piece counts alike in dB."""
        for run in self.loop.pieces(unroll, samples=self.samples, record=["d", "e"], sources=self.sources):
            if noise := float(run["d"].square().sum()):
                yield (run["e"].square().sum() / noise + TINY).log() * len(run["d"]) / self.samples


def _sounds(clip: Clip) -> Any:
    return clip.x if clip.d is None else b.Pair(clip.x, clip.d)


def train_loop(
    system: System,
    heard: Sequence[Clips],
    plants: Sequence[b.Plant],
    taps: int | None,
    seed: int,
    *,
    learn: str | Iterable[str] = (),
    seconds: float = 2.0,
    unroll: float | None = None,
    steps: int = 100,
    rate: float = 0.01,
    batch: int = 2,
) -> b.TrainedModel:
    """Each of the ``steps`` runs ``batch`` episodes from rest, on ``seconds`` of a recording in one of the plants.

    ``plants`` are as they were measured, and ``heard`` has each one's sound.
    """
    steps, batch = coerced(steps, Count, "steps"), coerced(batch, Count, "batch")
    seconds, rate = coerced(seconds, Positive, "seconds"), coerced(rate, Positive, "rate")
    require(len({plant.fs for plant in plants}) == 1, "the plants must have one sample rate.")
    names = [name if name.startswith("y.") else f"y.{name}" for name in ([learn] if isinstance(learn, str) else learn)]
    loops, copies, random = list[Differentiable](), dict[str, b.Torch](), np.random.default_rng(seed)
    for plant, clips in zip(plants, heard, strict=True):
        recipe = prepare(system, plant, taps=taps)
        require(recipe.controller, f"{system.name} is a whole graph. Train a controller, which takes x, e or both.")
        graph = recipe(_sounds(clips.training[0]))
        for name, instance in flatten(graph).primitives.items():
            if isinstance(instance.block, b.Torch) and name not in copies:  # the user's module stays as it is
                copies[name] = instance.block.but(net=copy.deepcopy(instance.block.net))
        loops.append(Differentiable(graph._changed(dict(copies)), names))
        loops[-1].learned = loops[0].learned
    first = loops[0]
    for name in names:
        place, _, leaf = name.rpartition(".")
        block: Any = block_behind(first.graph, place)
        require(
            leaf in block.parameters(),
            f"a model holds only parameters, and '{name}' is none.",
        )

    def episode(part: str) -> Episode:
        chosen = int(random.integers(len(loops)))
        clips = getattr(heard[chosen], part)
        clip = clips[random.integers(len(clips))]
        samples = min(round(seconds * plants[0].fs), len(clip.x))
        clip = clip.part(start := random.integers(len(clip.x) - samples + 1), start + samples)
        sources = {"x": clip.x} if clip.d is None else {"x": clip.x, "d": clip.d}
        return Episode(loops[chosen], {name: b.NoiseSource(sound) for name, sound in sources.items()}, samples)

    held_out = [episode("validation") for _ in range(VALIDATION_EPISODES)]

    def validated() -> tuple[float, dict[str, Any]]:
        try:
            with torch.no_grad():
                loss = float(np.mean([float(sum(one.losses(unroll))) for one in held_out]))
        except AntiphaseError:
            loss = math.inf
        arrays = {name: value.detach().numpy().copy() for name, value in first.learned.items()}
        for name, runner in first.networks.items():
            arrays |= {name + WEIGHTS + key: value.numpy().copy() for key, value in runner.net.state_dict().items()}
        return 10 * loss / math.log(10), arrays

    for _ in episode("training").losses(unroll):  # a mistake shows now, and is not taken for a divergence
        pass
    scales = {
        name: value.detach().log().requires_grad_()
        for name, value in first.learned.items()
        if not value.ndim and value > 0
    }
    plain = [
        one for one in first.parameters() if one.requires_grad and all(one is not first.learned[n] for n in scales)
    ]
    optimiser = torch.optim.Adam([{"params": plain}, {"params": list(scales.values()), "lr": SCALE_RATE * rate}], rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    best = before = validated()
    with progress_bar(f"Training {system.name}", steps) as report:
        for step in range(1, steps + 1):
            first.zero_grad()
            try:
                for loss in (loss for _ in range(batch) for loss in episode("training").losses(unroll)):
                    (loss / batch).backward()
            except AntiphaseError:  # what came before the divergence still says which way to go
                pass
            for name, scale in scales.items():
                value = first.learned[name]
                scale.grad = None if value.grad is None else value.grad * value.detach()
            if all(
                torch.nn.utils.clip_grad_norm_(group, LARGEST_GRADIENT).isfinite() for group in (plain, scales.values())
            ):
                optimiser.step()
                schedule.step()
            for name, scale in scales.items():
                first.learned[name].data.copy_(scale.detach().exp())
            if step % max(steps // CHECKS, 1) == 0 or step == steps:
                best = min(best, validated(), key=lambda found: found[0])
            report(step)
    require(best[0] < math.inf, f"{system.name} diverged throughout. Start it from values at which it is stable.")
    note = f"On validation sound, its first {seconds:g} s went from {before[0]:.1f} to {best[0]:.1f} dB."
    return b.TrainedModel(KIND, plants[0], recipe.taps, best[1], {"plants": len(plants)}, [note])
