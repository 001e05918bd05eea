"""The level of each engine order against the engine's speed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from ..runtime import Array, Reals, coerced, require
from ..runtime.display import WIDTH_INCHES, Picture, literal, styled
from .plots import COLOURS, LINES, UNCONTROLLED

TURNS = 16  # in a window, which tells half orders apart


def order_levels(sound: Array, rpm: Array, fs: float, orders: Sequence[float]) -> tuple[Array, Array]:
    """The speed in each window of 16 turns, and each order's level there, shaped (window, order).

    A level is in dB re an RMS of 1, averaged over microphones. It is NaN above half the sample rate.
    """
    rpm, numbers = coerced(rpm, Reals, "rpm"), coerced(orders, Reals, "the orders")
    require(len(sound) == len(rpm), "rpm needs a value for each sample of the sound.")
    turns, sound = np.cumsum(np.abs(rpm)) / (60 * fs), np.reshape(sound, (len(rpm), -1))
    require(turns[-1] > TURNS, f"the shaft must make over {TURNS} turns.")
    speeds, powers = [], []
    for first in np.arange(0, turns[-1] - TURNS, TURNS / 2):
        part = slice(*np.searchsorted(turns, [first, first + TURNS]))
        window = np.sin(np.pi * (turns[part] - first) / TURNS) ** 2 * np.abs(rpm[part])
        waves = np.exp(-2j * np.pi * np.outer(numbers, turns[part])) * window / window.sum()
        speeds.append(np.average(rpm[part], weights=window))
        powers.append(2 * np.square(np.abs(waves @ sound[part])).mean(axis=1))
    is_sampled = np.outer(np.abs(speeds), numbers) / 60 < fs / 2
    return np.array(speeds), np.where(is_sampled, 10 * np.log10(np.add(powers, 1e-300)), np.nan)


@styled
def plot_orders(sounds: Mapping[str, Array], rpm: Array, fs: float, orders: Sequence[float]) -> Figure:
    """A panel for each order, with its level in each sound against rpm. Give the sound with no control first."""
    figure = Picture((WIDTH_INCHES, 0.8 + 1.3 * len(orders)), layout="constrained")
    panels = figure.subplots(len(orders), sharex=True, sharey=True, squeeze=False)[:, 0]
    for number, (name, sound) in enumerate(sounds.items()):
        speeds, levels = order_levels(sound, rpm, fs, orders)
        look = {"color": COLOURS[(number - 1) % len(COLOURS)] if number else UNCONTROLLED, "label": literal(name)}
        for axes, order, level in zip(panels, orders, levels.T, strict=True):
            axes.plot(speeds, level, linestyle=LINES[(number - 1) % len(LINES)], linewidth=1.1, **look)
            axes.set_ylabel(f"Order {order:g} (dB)")
            axes.grid(True, alpha=0.3)
    panels[-1].set_xlabel("Speed (rpm)")
    figure.legend(handles=panels[0].lines, loc="outside upper center", ncols=4, frameon=False, fontsize="small")
    return figure
