"""Running a user's module, and checking that it is causal. Importing it needs torch."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from ....runtime import Array, GraphError, require
from ..differentiable import torch
from ..model import TrainedModel

CHECKED_SAMPLES, CUTS = 1024, (1, 2, 3, 5, 8, 64, 257)  # counted back from the end
LEVELS = (0.1, 1.0)
TOLERANCE = 1e-5  # of the output's peak: what float32 may differ by


def tensors_in(state: Any) -> Iterator[torch.Tensor]:
    if isinstance(state, torch.Tensor):
        yield state
    else:
        for item in state.values() if isinstance(state, dict) else state or ():
            yield from tensors_in(item)


def refilled(state: Any, pieces: Iterator[torch.Tensor]) -> Any:
    if isinstance(state, torch.Tensor):
        return next(pieces).reshape(state.shape).to(state.dtype)
    if isinstance(state, dict):
        return {name: refilled(item, pieces) for name, item in state.items()}
    return state and type(state)(refilled(item, pieces) for item in state)


def _flat(tensor: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor).ravel()


class Runner(torch.nn.Module):
    """A copy of a module, which gives an output for each input. One that does not pad its input is given zeros."""

    def __init__(self, net: torch.nn.Module, memory: int, trained: TrainedModel | None = None) -> None:
        super().__init__()
        self.net, self.memory, self.padding = copy.deepcopy(net).cpu().eval(), memory, 0
        if trained:
            self.net.load_state_dict({name: torch.tensor(value) for name, value in trained.arrays.items()})
        second = list(inspect.signature(net.forward).parameters.values())[1:2]
        self.is_recurrent = any(p.default in (None, p.empty) and p.kind.name.startswith("POSITIONAL") for p in second)
        require(not (self.is_recurrent and memory), "a recurrent module keeps its own past, so its memory must be 0.")
        self.dtype = next((p.dtype for p in self.net.parameters() if p.is_floating_point()), torch.float32)
        self.example: Any = None

    @property
    def state_size(self) -> int:
        return sum(_flat(tensor).numel() for tensor in tensors_in(self.example))

    def step(self, x: torch.Tensor, state: Any = None) -> tuple[torch.Tensor, Any]:
        x = torch.nn.functional.pad(x.to(self.dtype.to_complex() if x.is_complex() else self.dtype), (self.padding, 0))
        try:
            y, state = self.net(x, state) if self.is_recurrent else (self.net(x), None)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            given = f"an input shaped {tuple(x.shape)}" + (" and a state" if self.is_recurrent else "")
            reason = (str(error) or type(error).__name__).splitlines()[0]
            raise GraphError(f"{type(self.net).__name__} fails on {given}: {reason}") from error
        require(isinstance(y, torch.Tensor), "a module gives one tensor, or with forward(x, state) that and its state.")
        return y, state

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.step(x)[0]

    @torch.no_grad()
    def _carrying(self, x: Array, carried: Array | None) -> tuple[torch.Tensor, Array]:
        state = None
        if carried is not None and self.is_recurrent:
            examples = list(tensors_in(self.example))
            pieces = zip(torch.tensor(carried).split([_flat(one).numel() for one in examples]), examples, strict=True)
            state = refilled(
                self.example, (torch.complex(p[::2], p[1::2]) if one.is_complex() else p for p, one in pieces)
            )
        y, self.example = self.step(torch.tensor(x.reshape(len(x), -1).T[None]), state)
        return y, np.concatenate([np.zeros(0), *(_flat(tensor).numpy() for tensor in tensors_in(self.example))])

    def on_samples(self, rows: Array, carried: Array | None) -> tuple[Array, Array]:
        y, carried = self._carrying(rows, carried)
        return y[0].numpy().T, carried

    def on_frame(self, frame: Array, carried: Array | None) -> tuple[Array, Array]:
        y, carried = self._carrying(frame, carried)
        return y.resolve_conj().numpy().squeeze().T, carried

    def checked(self, channels: int) -> int:
        """Refuse it unless it can run sample by sample. Returns how many channels it gives."""
        with torch.no_grad():  # as a decorator, its line would be blamed for a refusal
            return self._checked(channels)

    def _checked(self, channels: int) -> int:
        length, name = CHECKED_SAMPLES + 4 * self.memory, type(self.net).__name__
        random, self.padding = torch.Generator().manual_seed(0), 0
        x, other = torch.randn(2, len(LEVELS), channels, length, generator=random) * torch.tensor(LEVELS)[:, None, None]
        y = self.forward(x)
        require(y.ndim == 3 and len(y) == len(x), f"{name} must give (batch, channel, time), not {tuple(y.shape)}.")
        self.padding = length - y.shape[-1]
        require(self.padding >= 0, f"{name} gives more samples than it takes. Pad its input on the left only.")
        require(
            self.padding <= self.memory,
            f"{name} gives {self.padding} samples fewer than it takes, which is more than its memory of {self.memory}.",
        )
        y = self.forward(x)
        allowed = TOLERANCE * y.abs().max()
        require(y.isfinite().all(), f"{name} gives NaN or infinity.")
        for cut in (length - back for back in CUTS):
            changed = self.forward(torch.cat([x[..., :cut], other[..., cut:]], -1))
            require(
                (changed - y)[..., :cut].abs().max() <= allowed,
                f"{name} looks ahead: an output changes with a later input. Pad on the left only, and do not "
                "normalise, pool or attend over time without a mask.",
            )
            state = self.step(x[..., :cut])[1] if self.is_recurrent else None
            resumed = self.step(x[..., cut - self.memory :], state)[0]
            require(
                (resumed[..., self.memory :] - y[..., cut:]).abs().max() <= allowed,
                f"{name} does not carry its whole past in its state."
                if self.is_recurrent
                else f"{name} needs more of the past than its memory of {self.memory} samples, or depends on where a "
                "signal starts. Give its receptive field, less one, as memory.",
            )
        self.on_samples(np.zeros((1, channels)), None)
        return y.shape[1]
