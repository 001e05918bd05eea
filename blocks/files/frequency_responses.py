"""Columns of real and imaginary parts, or of magnitudes and phases, as paths."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator

import numpy as np

from ...runtime import AntiphaseError, Array
from ..design.response_fitting import fit_response
from .axes import HERTZ, words_of
from .series import Channel, Request, Series

PARTS = {
    "real": r"re|real\w*",
    "imaginary": r"im|imag\w*",
    "phase": r"phas\w*|phi|angle|arg|deg\w*|rad\w*|°",
    "magnitude": r"mag\w*|amp\w*|abs|gain|level|spl|betrag|modul\w*|db\w*",
}
PAIRS = {"real": "imaginary", "magnitude": "phase"}
NO_PHASE = (
    "it holds a frequency response with no phase, or with columns that are not named. Name them Real and Imaginary, or "
    "Magnitude (dB) and Phase (deg)."
)
BEYOND = 0.9  # of the rate: how far a response is fitted at twice that rate, before it is resampled


def part_of(title: str) -> str | None:
    words = words_of(re.sub(r"(?<=[a-z\d])(?=[A-Z][a-z])", " ", title))
    return next((part for part, names in PARTS.items() if any(re.fullmatch(names, word) for word in words)), None)


def name_of(title: str) -> str:
    """Without the words that say which part it is."""
    return " ".join(word for word in re.findall(r"[^\W_]+", title) if not part_of(word) and word.lower() != "part")


def responses_among(request: Request, signals: dict[int, Channel]) -> dict[int, Channel]:
    """Each has the number of its first column. Other columns, such as a coherence, are left out."""
    if request.channel:
        raise request.selection.error("it holds a frequency response, which is a path and no sound.")
    found = {number: one for number, one in signals.items() if one.values.dtype.kind == "c"}
    for first, second in PAIRS.items():
        firsts, seconds = ([n for n, one in signals.items() if part_of(one.title) == part] for part in (first, second))
        for number in firsts if len(firsts) == len(seconds) else ():
            one = signals[number]
            seconds.remove(partner := min(seconds, key=lambda n: name_of(signals[n].title) != name_of(one.title)))
            other = signals[partner]
            flaw = (
                one.flaw
                or other.flaw
                or ("its two parts differ in length." if len(one.values) != len(other.values) else "")
            )
            values = one.values if flaw else _joined(request, first, one, other)
            found[min(number, partner)] = one._replace(title=name_of(one.title), values=values, flaw=flaw)
    if not found:
        raise request.selection.error(NO_PHASE)
    return dict(sorted(found.items()))


def _joined(request: Request, part: str, one: Channel, other: Channel) -> Array:
    if part == "real":
        return one.values + 1j * other.values
    is_in_db = re.search(r"db|spl", one.title, re.IGNORECASE) or (one.values < 0).any()
    return (10 ** (one.values / 20) if is_in_db else one.values) * np.exp(1j * _radians(request, other))


def _radians(request: Request, phase: Channel) -> Array:
    """With no unit, only a phase that wraps shows which it has."""
    turns = {360.0: r"deg|°|grad", 2 * np.pi: r"rad"}
    named = [turn for turn, names in turns.items() if re.search(names, phase.title, re.IGNORECASE)]
    wraps = [
        turn
        for turn in turns
        if turn / 2 < np.abs(np.diff(phase.values)).max(initial=0) <= np.ptp(phase.values) <= 1.001 * turn
    ]
    if not named + wraps:
        raise request.selection.error("write the unit of its phase in its name: deg or rad.")
    return phase.values * (2 * np.pi / (named + wraps)[0])


def as_path(request: Request, channel: Channel, stated_fs: float | None) -> Series:
    """It is fitted when it is first read."""
    axis, selection, notes = channel.axis, request.selection, list[str]()
    assert axis
    listed = axis.start + axis.step * np.arange(len(channel.values)) if axis.values is None else axis.values
    frequencies = np.asarray(listed[: len(channel.values)], float) * HERTZ.get(axis.unit, 1)
    top, is_from_0 = (
        frequencies.max(),
        np.allclose(frequencies, np.linspace(0, frequencies[-1], len(frequencies)), 1e-4),
    )
    fs = request.fs or stated_fs or (2 * top if is_from_0 else None)
    own_fs = fs and (2 * fs if top > 0.5001 * fs else fs)

    def fitted() -> Iterator[Array]:
        if not (fs and own_fs):
            raise selection.error("a frequency response has no sample rate. Give the rate, with --fs.")
        kept = ~np.isfinite(frequencies) | (np.abs(frequencies) <= BEYOND * fs)
        try:
            fit = fit_response(frequencies[kept], channel.values[kept], own_fs)
        except AntiphaseError as error:
            raise selection.error(str(error)) from None
        notes.extend(fit.lines())
        if fit.doubts():
            warnings.warn(f"{selection.path}: {' '.join(fit.lines())}", stacklevel=2)
        yield fit.taps

    return Series(fitted(), own_fs, "a fit to its frequency response", notes=notes)
