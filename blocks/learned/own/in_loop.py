"""A user's module inside a graph whose gradients are wanted. Importing it needs torch."""

from __future__ import annotations

from typing import Any

import numpy as np

from ....runtime import Array
from ..differentiable import torch
from .block import Torch
from .runner import Runner, refilled, tensors_in


def shared_runner(block: Torch) -> Runner:
    """That of a block that is set up. Unless the block has trained weights, it has the module's very own."""
    if not block.trained:
        block.runner.net.load_state_dict(block.net.state_dict(keep_vars=True), assign=True)
    return block.runner


def _detached(state: Any) -> Any:
    return refilled(state, (tensor.detach() for tensor in tensors_in(state)))


class Streamed:
    """A module that no learned value feeds. It runs on a whole piece at once, after what it needs of the past."""

    def __init__(self, runner: Runner, shape: tuple[int, ...]) -> None:
        self.runner, self.shape = runner, shape
        self.state: Any = None
        self.past: Array | None = None
        self.last = torch.zeros((0, *shape), dtype=torch.float64)

    def __call__(self, rows: Array, is_first_held: bool) -> torch.Tensor:
        """A piece that starts between two samples of a slower clock begins with the one that it holds."""
        new = rows.reshape(len(rows), -1)[int(is_first_held) :]
        if not len(new):
            return self.last
        whole = new if self.past is None else np.concatenate([self.past, new])
        y, state = self.runner.step(torch.tensor(whole.T[None]), self.state)
        self.past, self.state = whole[max(len(whole) - self.runner.memory, 0) :], _detached(state)
        y = torch.cat([self.last[: int(is_first_held)], y[0].T[-len(new) :].reshape(-1, *self.shape).double()])
        self.last = y[-1:].detach()
        return y


class InLoop:
    """A module at the frame rate. The backward pass undoes its frames from the last, and sums its ``gradients``."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.weights = runner, [weight for weight in runner.parameters() if weight.requires_grad]
        self.state: Any = None
        self.frames: list[tuple[list[torch.Tensor], list[torch.Tensor]]] = []

    def clear(self) -> None:
        self.gradients, self.carried = list(map(torch.zeros_like, self.weights)), list[torch.Tensor]()

    def forward(self, x: Array, is_taped: bool) -> Array:
        with torch.set_grad_enabled(is_taped):
            given = [torch.tensor(x), *(tensor.detach() for tensor in tensors_in(self.state))]
            given = [
                tensor.requires_grad_(is_taped and (tensor.is_floating_point() or tensor.is_complex()))
                for tensor in given
            ]
            y, state = self.runner.step(given[0].reshape(len(x), -1).T[None], refilled(self.state, iter(given[1:])))
            y = y.squeeze().permute(*range(y.squeeze().ndim)[::-1]) if y.squeeze().ndim else y.squeeze()
        if is_taped:
            self.frames.append((given, [y, *tensors_in(state)]))
        self.state = _detached(state)
        return y.detach().resolve_conj().numpy()

    def backward(self, adjoint: Array) -> Array:
        given, results = self.frames.pop()
        adjoints = [torch.tensor(adjoint, dtype=results[0].dtype), *self.carried]
        pairs = [pair for pair in zip(results, adjoints, strict=False) if pair[0].requires_grad]
        wanted = [*self.weights, *(tensor for tensor in given if tensor.requires_grad)]
        found = iter(
            torch.autograd.grad([y for y, _ in pairs], wanted, [g for _, g in pairs], materialize_grads=True)
            if pairs
            else map(torch.zeros_like, wanted)
        )
        for total in self.gradients:
            total += next(found)
        own, *self.carried = (next(found) if tensor.requires_grad else tensor for tensor in given)
        return own.resolve_conj().numpy()
