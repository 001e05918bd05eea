"""Cancelling through a sound card: listen, measure, control, and check again when something changes."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ... import blocks as b
from ...blocks.design.responses import onsets
from ...blocks.supervision.referee import REASONS
from ...graphs.systems.catalogue import DEFAULT_SYSTEM
from ...runtime import AntiphaseError, Array, DivergenceError, Within, coerced, require
from ...runtime.storage.files import PathLike
from ...runtime.storage.folders import set_aside
from ..coherence import coherence_limit
from ..result import Result
from ..scores import decibels
from ..spool import LARGEST_WAV_BYTES
from . import paths
from .card import SoundCard, Stream, opened
from .controller import Choice, LiveController, rehearse, stand_in_path
from .results import RECORDING, Experiment, write_results

LISTENING_SECONDS, SHOWN_SECONDS = 3.0, 0.5
UNPLUGGED = 1e-7  # of the power that a channel had with the control off
MOST_CHECKS, CHECKS_SECONDS = 6, 30.0  # it gives up after so many in so long
SPARE_SECONDS = 600  # of recording, for the measurements


class Session:
    def __init__(self, stream: Stream, choice: Choice, level: float, show: Callable[[str], None]) -> None:
        self.stream, self.card, self.choice, self.level, self.show = stream, stream.card, choice, level, show
        self.experiment: Experiment | None = None
        self.controller: LiveController | None = None
        self.notes, self._checks = list[str](), list[int]()

    def say(self, line: str) -> None:
        self.notes.append(line)
        self.choice.announce(line)

    def run(self, seconds: float) -> None:
        self.choice.announce("Listening with the control off.")
        self.stream.hear(SHOWN_SECONDS)  # a card may start with a click, or with silence
        self.before = self.stream.hear(LISTENING_SECONDS)
        for channel, heard in zip(self.card.inputs, self.before.T, strict=False):
            require(heard.std() > 0, f"the microphone on input {channel} is silent. Is it plugged in, and powered?")
        self.measure()
        assert self.experiment
        left = round(seconds * self.card.fs)
        while left > 0:
            start, trouble = self.stream.samples, self.control(left)
            left -= self.stream.samples - start
            if trouble:
                self.check(trouble)

    def measure(self) -> None:
        self.choice.announce("Measuring the secondary path.")
        found = paths.measured(self.stream, paths.SECONDS, self.level)
        dropouts, (x, d, _) = self.stream.dropouts, self.card.split(self.before)
        for line in found.secondary.lines()[:2]:
            self.say(line)
        if found.feedback is not None:
            self.say("The reference hears the loudspeaker. That is taken off it.")
        if x.size and not self.experiment:
            self.say(_lead(x, d, found.secondary.path, self.card.fs))
        pair = b.Pair(*(b.NoiseSource(heard, fs=self.card.fs) for heard in (x, d))) if x.size else None
        recipe = self.choice.recipe(self.card, found.secondary.path, found.feedback, pair)
        rehearse(recipe, self.card)
        self.close()
        self.controller = LiveController(recipe, self.card)
        self.experiment = self.experiment or Experiment(self.card, self.before, self.notes)
        self.experiment.begin(found, self.controller)
        if self.stream.dropouts > dropouts:
            self.check("The card dropped samples while the controller was made.")

    def check(self, trouble: str) -> None:
        assert self.experiment
        now, fs = self.stream.samples, self.card.fs
        self._checks = [*(sample for sample in self._checks if sample > now - CHECKS_SECONDS * fs), now]
        require(len(self._checks) <= MOST_CHECKS, f"{trouble} That keeps happening, so it stops. Try a larger block.")
        self.say(f"{trouble} The secondary path is checked, at {now / fs:.1f} s of the recording.")
        if not paths.still_holds(self.stream, self.experiment.paths, self.level):
            self.say("It has changed.")
            self.measure()

    def control(self, samples: int) -> str:
        """Until so many have passed, or there is trouble, which it returns."""
        stream, controller, experiment, fs = self.stream, self.controller, self.experiment, self.card.fs
        assert controller
        assert experiment
        dropouts, failures, trouble = stream.dropouts, controller.failures, ""
        with stream.playing(controller) as start:
            shown = start
            experiment.stretches.append([start, start])
            while stream.samples < start + samples and not trouble:
                then = stream.samples
                try:
                    stream.wait()
                finally:
                    experiment.stretches[-1][1] = min(stream.samples, start + samples)
                if controller.reason:
                    experiment.stepped_in((stream.samples - then) / fs, REASONS[controller.reason])
                if stream.dropouts > dropouts:
                    trouble = "The card dropped samples, which can shift its latency."
                elif controller.failures != failures:
                    trouble = "The loudspeaker is not heard as the model says."
                elif stream.samples > shown + SHOWN_SECONDS * fs:
                    trouble, shown = self.look_at(stream.recorded(shown, stream.samples)), stream.samples
        return trouble

    def look_at(self, recorded: Array) -> str:
        """Shows the levels, and returns any trouble. A silent reference ends the run."""
        assert self.experiment
        stream, card = self.stream, self.card
        powers, usual = (one[:, : len(card.inputs)].var(axis=0) for one in (recorded, self.before))
        is_dead, references = powers < UNPLUGGED * usual, len(card.references)
        levels = [10 * np.log10(np.square(part).mean() + 1e-12) for part in card.split(recorded) if part.size]
        named = zip(("reference", "error", "drive")[-len(levels) :], levels, strict=True)
        load = max(list(stream.seconds)[-len(recorded) // card.block :]) * card.fs / card.block
        reduction = decibels(powers[references:].sum(), usual[references:].sum())
        self.show(
            f"{self.experiment.samples / card.fs:5.1f} s  {reduction:+5.1f} dB  "
            + ", ".join(f"{name} {level:.0f} dBFS" for name, level in named)
            + f"  load {load:.0%}  dropouts {stream.dropouts}"
        )
        dead = [channel for channel, is_gone in zip(card.inputs, is_dead, strict=True) if is_gone]
        if is_dead.all() and references and powers.any():  # the noise has stopped
            return ""
        require(
            not is_dead[:references].any(),
            f"the microphone on input {dead[:1] and dead[0]} has gone silent. Is it plugged in?",
        )
        return f"The microphone on input {dead[0]} has gone silent." if dead else ""

    def close(self) -> None:
        if self.controller:
            self.controller.close()


def _lead(x: Array, d: Array, secondary: Array, fs: float) -> str:
    lead = int(np.min(coherence_limit(x, d, fs).onsets - onsets(secondary).min(axis=-1)))
    advice = " With no lead, only predictable noise, such as a hum, can be removed." if lead <= 0 else ""
    return f"The reference leads by {lead} samples ({1000 * lead / fs:.1f} ms), after the card's latency.{advice}"


def _status(line: str) -> None:
    print(line, end="\r" if sys.stderr.isatty() else "\n", file=sys.stderr, flush=True)


def live(
    card: SoundCard,
    out: PathLike,
    system: Any = DEFAULT_SYSTEM,
    *,
    seconds: float = 30.0,
    level: float = paths.LEVEL,
    control_fs: float | None = None,
    parameters: Mapping[str, Any] | None = None,
    announce: Callable[[str], None] = print,
    show: Callable[[str], None] = _status,
    **options: Any,
) -> Result:
    """What ``antiphase live`` does. It controls for ``seconds``, or until Ctrl-C, and writes what ``run`` writes.

    ``level`` is the RMS of the noise with which it measures. ``control_fs`` must divide the card's rate. ``parameters``
    go to the controller, and ``options`` are those of ``graphs.system``. ``show`` gets the levels twice a second.
    """
    longest = LARGEST_WAV_BYTES / (4 * (len(card.inputs) + len(card.speakers)) * card.fs) - SPARE_SECONDS
    seconds, level = (
        coerced(seconds, Annotated[float, Within(1, longest)], "seconds"),
        coerced(level, paths.Level, "the level"),
    )
    choice, record = Choice(system, control_fs or card.fs, parameters or {}, options, announce), Path(out) / RECORDING
    feedback = stand_in_path(card, len(card.references)) if card.references else None
    announce("Compiling, and checking that it keeps up.")
    rehearse(choice.recipe(card, stand_in_path(card, len(card.mics)), feedback), card)
    record.parent.mkdir(parents=True, exist_ok=True)
    if record.exists():
        announce(f"The earlier recording is kept as {set_aside(record).name}.")
    session, failure = None, None
    try:
        with opened(card, record) as stream, contextlib.closing(session := Session(stream, choice, level, show)):
            session.run(seconds)
    except (AntiphaseError, KeyboardInterrupt) as error:
        if not (session and session.experiment and session.experiment.samples):
            raise
        failure = error if isinstance(error, AntiphaseError) else None
        session.notes.append(f"It stopped early: {failure}" if failure else "It was stopped with Ctrl-C.")
    assert session
    assert session.experiment
    result = write_results(session.experiment, session.stream, Path(out))
    if failure:
        kind = DivergenceError if isinstance(failure, DivergenceError) else AntiphaseError
        raise kind(f"{failure} The loudspeakers are silent, and what came before is in {out}.")
    return result
