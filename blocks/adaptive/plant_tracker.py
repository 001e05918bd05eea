"""Following both of a plant's paths while the controller runs, and starting afresh when they jump."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Fraction,
    Frame,
    Label,
    Paths,
    Real,
    Sample,
    Value,
    derived,
    element,
    flat,
    learned,
    require,
    squared_norm,
    state,
)
from ..design.responses import as_matrix, check_model, power_of_two
from ..signal.parts import TINY
from .misfit import DRIFT, Watch, energy
from .path_fit import PathFit

TRUSTING, LISTENING, RECOVERING, MUTED = range(4)
# Misfits are powers, as shares of the noise's.
NEGLIGIBLE = 1e-8
UNNOTICED = 0.05  # of the error: a smaller misfit is left alone too
LEAP = 50.0  # a misfit this many times what the last fit expected is a jump
HARMFUL = 0.25  # after a jump that leaves this, the present filter may make the noise louder
PROBE_SHARE = 0.05  # of the noise, after the largest jump. It falls as the root of a smaller one's misfit
PROBE_SECONDS, PROBE_SMEAR_HZ = 1.0, 160.0
TRUST_STEP = 0.2  # for each hop in which the secondary path is in less doubt than this
WEAKEST = 0.04  # of the first model's power. A weaker loudspeaker would be driven so hard that its return is a bang
WATCHED_HOPS = 4
MATURE = 5  # a fit to fewer samples for each tap may still be far off


class Tracked(NamedTuple):
    primary: Value
    secondary: Value
    probe_level: Sample


class PlantTracker(Block):
    """Keeps models of both paths that explain the error: e = primary*x - secondary*u, where u is what was played.

    An estimator refines them by least squares, with a bounded amount of work in each frame. A detector says when the
    misfit follows from x and u in one frame after another, so speech and hiss raise no alarm. If that misfit has leapt
    up, the plant has jumped. Then the estimator starts afresh and asks for a probe, which tells the two paths apart: x
    times noise of unit power, times ``probe_level``.

    Its ``mode`` is 0 while its ``trust`` is 1. After a jump that may do harm, the trust is 0 while it listens (mode 1),
    and climbs as the secondary path becomes known (mode 2). It stays 0 while the loudspeaker is mute (mode 3).

    The inputs are frames that are several times as long as the paths.

    primary: The model to start from, or several as (mic, reference, tap). Zeros will do.
    secondary: The model to start from, or several as (mic, speaker, tap).
    doubt: The energy of the models' errors, against their own.

        g.frames = b.FrameBuffer(512, 64)(g.x)
        g.y, g.secondary, g.level = b.PlantTracker(model, model)(g.frames, g.frames, g.frames)
    """

    primary: Paths
    secondary: Paths
    doubt: Fraction = 0.0
    watch: Watch = derived()
    fit: PathFit = derived()
    nominal: Array = derived()
    hop: int = derived()
    smear: float = derived()
    fading: float = derived()
    paths: Array = learned()
    shown_primary: Array = learned()
    shown_secondary: Array = learned()
    mode: int = state(TRUSTING)
    trust: float = state(1.0)
    probe_share: float = state(0.0)

    def check(self) -> None:
        check_model(self.secondary)
        require(self.primary.shape[:-2] == self.secondary.shape[:-2], "the two paths differ in their microphones.")

    def setup(self, context: Context) -> None:
        models = as_matrix(self.primary), as_matrix(self.secondary)
        (mics, references, _), speakers = models[0].shape, models[1].shape[1]
        lengths = [model.shape[2] for model in models for _ in range(model.shape[1])]
        size, self.hop, taps = (*context.shape("x"), 1)[0], context.wire_type("x").hop or 1, max(lengths)
        context.require(context.length("x") == size * references, f"'x' needs frames of {references} channel(s).")
        context.require(
            self.hop >= 4 and taps + 2 * self.hop <= size, "its frames are too short for its paths and hop."
        )
        for port, count in {"u": speakers, "e": mics}.items():
            context.expect(port, (size, count)[: 1 + (self.secondary.ndim == 3)])
        context.produce(self.primary.shape, "primary")
        context.produce(self.secondary.shape, "secondary")
        padded = [np.pad(model, [(0, 0), (0, 0), (0, taps - model.shape[2])]) for model in models]
        self.paths = np.concatenate(padded, axis=1).reshape(-1, taps)
        self.shown_primary, self.shown_secondary = (model.reshape(-1, model.shape[2]).copy() for model in models)
        powers = np.concatenate([np.ones(model.shape[1]) * (np.square(model).mean() or math.inf) for model in models])
        near = min(power_of_two(taps + WATCHED_HOPS * self.hop), size)
        self.watch, self.nominal = Watch(mics, references, lengths, near, self.hop), self.paths.copy()
        doubt = max(self.doubt, NEGLIGIBLE)
        self.fit = PathFit(self.paths, powers * doubt, references, lengths, size, self.hop, context.fs)
        self.fit.know(doubt if self.primary.any() else 1.0)
        self.fading, self.smear = math.exp(-self.hop / (PROBE_SECONDS * context.fs)), PROBE_SMEAR_HZ * near / context.fs

    def output(self, x: Frame[Real[Value]], u: Frame[Real[Value]], e: Frame[Real[Value]]) -> Tracked:
        watch, fit = self.watch, self.fit
        watch.hear(self.paths, x, u, e)
        fit.advance()
        misfit, noise = energy(watch.residual, self.hop), energy(watch.noise, self.hop)
        share, is_heard = misfit / (noise + TINY), min(misfit, energy(watch.inputs, watch.size)) > TINY
        small = NEGLIGIBLE * noise + UNNOTICED * _energy_at_end(e, watch.mics * self.hop)
        is_notable = is_heard and (misfit > small or self.mode != TRUSTING)
        if is_notable:
            share = watch.typical_share() if noise > TINY else 1.0
            if fit.heard < watch.taps:
                fit.size_up(
                    energy(watch.residual, watch.size) / watch.mics, energy(watch.inputs[: fit.references], watch.size)
                )
            elif fit.age >= 2 * self.hop and noise > TINY:
                self.respond(watch.gather(fit.age, share))
        else:
            watch.dismiss()
        if is_heard:
            fit.note(max(share, NEGLIGIBLE))
        if fit.is_ready(is_notable):
            fit.hear(self.paths, x, u, e)
            fit.refine(self.paths)
        self.move_on(share)
        return Tracked(flat(self.shown_primary), flat(self.shown_secondary), self.probe_level(share))

    def respond(self, found: float) -> None:
        """To a misfit that follows from the inputs. A young fit, or one that is hardly trusted, has not jumped."""
        if not found:
            return
        fit = self.fit
        is_mature = 2 * self.trust * fit.age >= fit.size and fit.age >= min(MATURE * fit.taps, fit.size)
        has_leapt = found > LEAP * (fit.expected + NEGLIGIBLE)
        if self.mode == MUTED and found < WEAKEST * PROBE_SHARE and not has_leapt:  # the probe is still not heard
            fit.allow_for(found)
        elif self.mode == MUTED:  # where the probe is silent, the mute's path would stay, and invite a huge gain
            for row in range(len(self.paths)):
                if row % fit.channels >= fit.references:
                    self.paths[row] = self.nominal[row]
            self.start_afresh(1.0)
        elif is_mature and (has_leapt or found > HARMFUL):
            # While little is played, a wrong secondary path shows that much less.
            held_back = energy(self.watch.noise, 2 * self.hop) / (energy(self.watch.anti, 2 * self.hop) + TINY)
            share = min(found * max(held_back, 1.0), 1.0)
            self.start_afresh(share)
            fit.loosen(share, self.watch.shares)
        elif self.probe_share and fit.age > self.watch.size and not self.is_foretold(found):
            self.mode, self.trust = RECOVERING, 0.0
        else:
            fit.allow_for(found)
        self.watch.dismiss()
        fit.is_learning = True

    def start_afresh(self, share: float) -> None:
        """The paths are now in doubt by as much as the misfit shows."""
        rows = min(max(self.watch.suspected - self.hop, self.hop), self.watch.valid)
        primary = squared_norm(self.shown_primary) / self.shown_primary.size
        secondary = max(squared_norm(self.shown_secondary), squared_norm(self.secondary)) / self.secondary.size
        self.fit.start_afresh(self.paths, share, primary, secondary, rows)
        self.probe_share = PROBE_SHARE * math.sqrt(share)
        if share > HARMFUL:
            self.mode, self.trust = LISTENING, 0.0

    def move_on(self, share: float) -> None:
        """From one mode to the next."""
        watch = self.watch
        if self.mode == LISTENING and self.fit.age < min(watch.valid + self.hop, self.fit.size):
            return
        if self.probe_share and (self.is_weak(self.smear) or self.is_weak(0.0)):
            self.mode, self.trust, self.probe_share = MUTED, 0.0, PROBE_SHARE
            return
        self.show()
        if self.mode != TRUSTING:
            if self.fit.secondary_doubt < TRUST_STEP and (watch.evidence < DRIFT or self.is_foretold(share)):
                self.trust = min(self.trust + TRUST_STEP, 1.0)
            self.mode = TRUSTING if self.trust == 1 else RECOVERING

    def is_weak(self, smear: float) -> bool:
        """Whether the loudspeaker hardly plays the noise's frequencies. On a tone, a mute may be learned only there."""
        return self.watch.probe_power(self.paths, smear) < WEAKEST * self.watch.probe_power(self.nominal, smear)

    def show(self) -> None:
        fit = self.fit
        for row in range(len(self.paths)):
            mic, channel = row // fit.channels, row % fit.channels
            taps = self.paths[row, : fit.lengths[channel]]
            if channel < fit.references:
                self.shown_primary[mic * fit.references + channel] = taps
            else:
                self.shown_secondary[row - (mic + 1) * fit.references] = taps

    def is_foretold(self, share: float) -> bool:
        """Whether a misfit is small against what the loudspeaker is trusted to play."""
        return share < 2 * TRUST_STEP * max(self.trust, TRUST_STEP) ** 2

    def probe_level(self, share: float) -> float:
        """The loudspeaker may be as loud as either its first model or its present one says."""
        watch, wanted = self.watch, self.probe_share
        if self.mode == TRUSTING:
            self.probe_share = self.fading * wanted if wanted > NEGLIGIBLE else 0.0
            wanted = min(wanted, WATCHED_HOPS * share)
        if wanted < NEGLIGIBLE:
            return 0.0
        heard = max(watch.probe_power(self.paths, self.smear), watch.probe_power(self.nominal, self.smear))
        # It is made from x, which may hear it. So it never has more gain than it would need for white noise.
        largest = squared_norm(self.shown_primary) / squared_norm(self.secondary)
        return math.sqrt(wanted * min(watch.noise_power / (heard + TINY), largest))


class WarnedTracker(PlantTracker):
    """It also starts afresh when a supervisor's count of ``failures`` moves, because the secondary path is wrong."""

    failures_seen: int = state(0)

    def output(self, x: Frame[Real[Value]], u: Frame[Real[Value]], e: Frame[Real[Value]], failures: Label) -> Tracked:  # type: ignore[override]
        if failures != self.failures_seen and self.mode == TRUSTING:
            self.start_afresh(1.0)
        self.failures_seen = failures
        return PlantTracker.output(self, x, u, e)

    def caption(self) -> str:
        return "PlantTracker"


def _energy_at_end(frame: Any, count: int) -> float:
    total = 0.0
    for n in range(frame.size - count, frame.size):
        total += element(frame, n) ** 2
    return total
