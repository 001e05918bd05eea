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
    Paths,
    Real,
    Sample,
    Value,
    derived,
    dot,
    element,
    flat,
    require,
    state,
)
from ..design.responses import as_matrix, check_model, power_of_two
from ..signal.parts import TINY
from .misfit import DRIFT, Watch, energy
from .path_fit import PathFit

# Misfits are powers, as shares of the noise's.
NEGLIGIBLE = 1e-8
UNNOTICED = 0.05  # of the error: a smaller misfit is left alone too
LEAST_DOUBT = 1e-7
LEAP, LEAST_LEAP = 50.0, 1e-6  # a misfit this many times what the last fit expected is a jump
HARMFUL = 0.25  # after a jump that leaves this, the present filter may make the noise louder
TOLERATED, MOST_FORGOTTEN = 4.0, 0.9  # times the expected misfit; and the share of what is known
UNKNOWN = 2.0  # the variance of a path after a jump, against what the misfit shows
LEAST_RISE = 1.3  # a hop, of the least recent misfit
PROBE_SHARE = 0.05  # of the noise, after the largest jump. It falls as the root of a smaller one's misfit
PROBE_FOLLOWS = 4.0  # later it is at most this many times the present misfit
PROBE_SECONDS, PROBE_SMEAR_HZ = 1.0, 80.0
TRUST_STEP, SAFE_DOUBT, FORETOLD = 0.2, 0.2, 0.4
MEMORY_SECONDS = 30.0
CELL_SECONDS = 0.025
WATCHED_HOPS = 4
PROGRESS, PATIENCE = 0.05, 6  # while a fit takes this share off the misfit, the next comes when the rows grow by 1/6
WIDEST = 1e12  # of the ratio of the error's power to the reference's


class Tracked(NamedTuple):
    primary: Value
    secondary: Value
    probe_level: Sample


class PlantTracker(Block):
    """Keeps models of both paths that explain the error: e = primary*x - secondary*u, where u is what was played.

    It refines them by least squares. When the misfit follows from x and u in one frame after another, and has leapt up,
    the plant has jumped. Then it forgets what it knew, and asks for a probe, which tells the two paths apart: x times
    noise of unit power, times ``probe_level``. If the jump may do harm, its state ``trust`` goes to 0, and climbs back
    to 1 once the secondary path is known again. Speech and hiss raise no alarm.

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
    forgetting: float = derived()
    fading: float = derived()
    paths: Array = state()
    shown_primary: Array = state()
    shown_secondary: Array = state()
    heard: int = state()
    age: int = state()
    waited: int = state(0)
    is_due: bool = state(False)
    is_learning: bool = state(True)
    least: float = state(1.0)
    expected: float = state()
    secondary_doubt: float = state(0.0)
    probe_share: float = state(0.0)
    listening: int = state(0)
    trust: float = state(1.0)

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
        powers = np.repeat([np.square(model).mean() or math.inf for model in models], [references, speakers])
        near, step = min(power_of_two(taps + WATCHED_HOPS * self.hop), size), power_of_two(CELL_SECONDS * context.fs)
        self.watch, self.nominal = Watch(mics, references, lengths, near, self.hop), self.paths.copy()
        variances = powers * max(self.doubt, LEAST_DOUBT)
        self.fit = PathFit(self.paths, variances, references, lengths, size, min(step, self.hop // 2))
        self.forgetting = min(self.fit.valid / (MEMORY_SECONDS * context.fs), MOST_FORGOTTEN)
        self.fading, self.smear = math.exp(-self.hop / (PROBE_SECONDS * context.fs)), PROBE_SMEAR_HZ * near / context.fs
        self.expected, self.age, self.heard = (self.doubt, size, size) if self.primary.any() else (1.0, 0, 0)

    def output(self, x: Frame[Real[Value]], u: Frame[Real[Value]], e: Frame[Real[Value]]) -> Tracked:
        watch, fit = self.watch, self.fit
        watch.hear(self.paths, x, u, e)
        misfit, noise = energy(watch.residual, self.hop), energy(watch.noise, self.hop)
        share, self.listening = misfit / (noise + TINY), max(self.listening - self.hop, 0)
        small = NEGLIGIBLE * noise + (UNNOTICED * _energy_at_end(e, watch.mics * self.hop) if self.trust == 1 else 0.0)
        fit.rows, self.age = fit.rows + self.hop, min(self.age + self.hop, fit.size)
        self.waited = min(self.waited + self.hop, fit.size)
        is_heard = min(misfit, energy(watch.inputs, watch.size)) > TINY
        is_notable = is_heard and (misfit > small or self.trust < 1)
        if is_notable:
            share, self.is_due = watch.typical_share() if noise > TINY else 1.0, True
            if self.heard < watch.taps:
                self.prime()
            elif self.age >= 2 * self.hop and noise > TINY:
                self.respond(watch.gather(self.age, share))
        else:
            watch.dismiss()
        self.least = max(min(LEAST_RISE * self.least, share), NEGLIGIBLE) if is_heard else self.least
        is_full = fit.rows + self.hop > fit.valid
        if is_full and not self.is_due:
            fit.rows = 0
        elif is_full or (is_notable and self.is_learning and self.waited * PATIENCE >= fit.rows):
            fit.hear(self.paths, x, u, e)
            self.refine()
        if not self.listening:
            self.show()
            self.regain_trust(share)
        return Tracked(flat(self.shown_primary), flat(self.shown_secondary), self.probe_level(share))

    def prime(self) -> None:
        """With no primary path to start from, the first sound says about how large one is."""
        watch = self.watch
        heard = energy(watch.inputs[: watch.references], watch.size) + TINY
        size = min(max(energy(watch.residual, watch.size) / watch.mics / heard, 1 / WIDEST), WIDEST)
        for r in range(watch.references):
            self.fit.information[r, r] = watch.taps / (UNKNOWN * size)
        self.heard += self.hop
        self.age = self.heard

    def respond(self, found: float) -> None:
        """To a misfit that follows from the inputs. A young fit, or one that is hardly trusted, has not jumped."""
        if not found:
            return
        if found > min(LEAP * self.expected + LEAST_LEAP, HARMFUL) and 2 * self.trust * self.age >= self.fit.size:
            self.start_afresh(min(found, 1.0))
        elif self.probe_share and self.age > self.watch.size and not self.is_foretold(found):
            self.trust = 0.0
        else:
            self.fit.forget(min(max(1 - TOLERATED * self.expected / found, 0.0), MOST_FORGOTTEN))
        self.watch.dismiss()
        self.is_learning = True

    def start_afresh(self, share: float) -> None:
        """The paths are now in doubt by as much as the misfit shows."""
        fit = self.fit
        flat(fit.anchor)[:] = flat(self.paths)
        flat(fit.information)[:] = 0.0
        for channel in range(fit.channels):
            taps = flat(self.shown_primary) if channel < fit.references else flat(self.shown_secondary)
            fit.information[channel, channel] = len(taps) / (UNKNOWN * share * dot(taps, taps) + TINY)
        self.least, self.probe_share = share, PROBE_SHARE * math.sqrt(share)
        fit.rows = self.age = self.waited = min(max(self.watch.suspected - self.hop, self.hop), self.watch.valid)
        if share > HARMFUL:
            self.listening, self.trust = self.watch.valid, 0.0

    def refine(self) -> None:
        fit = self.fit
        self.is_learning, self.waited = fit.improve(self.paths, self.least) > PROGRESS, 0
        self.expected, self.secondary_doubt = fit.expected_misfit(), fit.secondary_doubt(self.paths)
        if fit.rows + self.hop > fit.valid:
            fit.commit(self.paths)
            fit.forget(self.forgetting)
            self.is_due = False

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
        return share < FORETOLD * max(self.trust, TRUST_STEP) ** 2

    def regain_trust(self, share: float) -> None:
        if self.secondary_doubt < SAFE_DOUBT and (self.watch.evidence < DRIFT or self.is_foretold(share)):
            self.trust = min(self.trust + TRUST_STEP, 1.0)

    def probe_level(self, share: float) -> float:
        """The loudspeaker may be as loud as either its first model or its present one says."""
        watch, wanted = self.watch, self.probe_share
        if self.trust == 1:
            self.probe_share = self.fading * wanted if wanted > NEGLIGIBLE else 0.0
            wanted = min(wanted, PROBE_FOLLOWS * share)
        if wanted < NEGLIGIBLE:
            return 0.0
        heard = max(watch.probe_power(self.paths, self.smear), watch.probe_power(self.nominal, self.smear))
        return math.sqrt(wanted * energy(watch.noise, watch.valid) / watch.valid / (heard + TINY))


def _energy_at_end(frame: Any, count: int) -> float:
    total = 0.0
    for n in range(frame.size - count, frame.size):
        total += element(frame, n) ** 2
    return total
