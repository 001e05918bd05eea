"""The loop that every ready-made system shares: a noise, a plant and a controller."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from ... import blocks as b
from ...blocks.plants.plant import through
from ...blocks.signal.filters import path_filter
from ...runtime import Array, Element, Interface, Scope, Signal, Wiring, require
from ..graph import Graph
from .fairness import GIVEN_MODEL, check_training, with_model_of
from .inputs import as_source, staged


def feedforward(
    noise: Any,
    plant: b.Plant,
    controller: Element,
    *,
    at_reference: Any = None,
    at_error: Any = None,
    playback: Any = None,
    rpm: Any = None,
    neutralised: bool = False,
    own_model: bool = False,
    other_plant: bool = False,
) -> Graph:
    """A graph with the signals x (the noise), d (its sound at the microphone), y (all that is sent) and e = d - S*y.

    The controller has an input ``x``, an input ``e``, or both, and is wired to nothing else. ``at_reference`` and
    ``at_error`` are interference that only that microphone picks up; it is no part of x or e. With ``neutralised``, the
    plant's acoustic feedback, as it was measured, is taken off the reference.

    ``playback`` is wanted sound, which is added to the drive and taken off what the controller hears. Its channels are
    dealt out to the loudspeakers in turn. A controller may also have an input ``rpm``, which gets that recording of the
    speed, or else the speed of an Engine that is the noise.

    A controller with a parameter ``model`` gets the plant's, unless ``own_model`` says that the difference is meant. A
    model that was trained for another plant is refused, unless ``other_plant`` allows it.
    """
    ports = controller.interface().inputs
    require(
        ports.keys() <= {"x", "e", "rpm"},
        f"a controller's inputs are x and e, or rpm and e, and {type(controller).__name__} has {', '.join(ports)}.",
    )
    g = Graph(plant.fs)
    if not other_plant:
        check_training(controller, plant)
    if not own_model and (fitted := with_model_of(controller, plant)) is not controller:
        controller, g._notes = fitted, (GIVEN_MODEL,)
    g.x, g._plant = staged(noise, plant)
    drive = g.y
    if playback is not None:
        g.playback, shares = _dealt_out(as_source(playback), plant)
        g.drive = g.y + (shares @ g.playback if shares.ndim == 2 else shares * g.playback)
        drive = g.drive
    x, _, e = g._plant.wire(g, g.x, drive)
    sensed = {"x": _with(x, at_reference), "e": _with(e, at_error)}
    if playback is not None and "e" in ports:
        model = g._plant.measured().model
        path = np.einsum("mst,sc->mct", model, shares.reshape(len(shares), -1)) if model.ndim == 3 else model
        g.e_clean = b.PlaybackCanceller(path)(g.playback, sensed["e"])
        sensed["e"] = g.e_clean
    if "rpm" in ports:
        require(rpm is not None or isinstance(noise, b.Engine), "this controller needs the speed. Give it as rpm.")
        g.rpm = g.x.rpm if rpm is None else as_source(rpm)
        sensed["rpm"] = g.rpm
    if neutralised and (known := g._plant.measured()).feedback is not None:
        g.x_clean = without_feedback(known, sensed["x"], drive)
        sensed["x"] = g.x_clean
    g.y = controller(**{port: sensed[port] for port in ports})
    return g


def _dealt_out(source: Element, plant: b.Plant) -> tuple[Signal, Array]:
    """The playback, and each loudspeaker's share of its channels. It has no more channels than there are of those."""
    source = source.with_channels(None) if isinstance(source, b.NoiseSource) else source
    shape, speakers = source.process(fs=plant.fs, samples=1).shape[1:], plant.channels[1]
    require(len(shape) < 2, "playback has a row for each sample, and a column for each channel.")
    sound, channels = source(), shape[0] if shape else 1
    kept = min(channels, speakers)
    if kept < channels or shape == (1,):
        mixed = np.arange(channels) % kept == np.arange(kept)[:, None]
        mixed = mixed / mixed.sum(axis=1, keepdims=True)
        sound, channels = (mixed if kept > 1 else mixed[0]) @ sound, kept
    shares = 1.0 * (np.arange(speakers)[:, None] % channels == np.arange(channels))
    return sound, shares if channels > 1 else shares[:, 0] if plant.is_multichannel else shares[0, 0]


def without_feedback(known: b.Plant, x: Signal, y: Signal) -> Signal:
    assert known.feedback is not None
    return x - path_filter(known.feedback)(through(known.drive_curves(), y))


class Neutralised(Wiring):
    """A controller, with the loudspeaker's own sound taken off its reference."""

    core: ClassVar[str | None] = "sent"
    controller: Element
    known: b.Plant

    def interface(self) -> Interface:
        return self.controller.interface().untyped()

    def wire(self, g: Scope, *inputs: Signal) -> Signal:
        sensed = dict(zip(self.interface().inputs, inputs, strict=True))
        g.x_clean = without_feedback(self.known, sensed["x"], g.sent)
        g.sent = self.controller(**sensed | {"x": g.x_clean})
        return g.sent

    def caption(self) -> str:
        return self.controller.caption()


def _with(heard: Signal, interference: Any) -> Signal:
    return (
        heard
        if interference is None
        else heard + (interference if isinstance(interference, Signal) else as_source(interference))
    )
