"""The fixed filter with the best mean reduction over a set of plants, within limits that hold on each of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from ...runtime import Array, require
from .filter_forms import Cascade, Form, Transversal
from .fixed_control import Responses, figures, levels

Stages = tuple[tuple[float, int], ...]  # a penalty's weight, and its iterations

POINTS_AN_OCTAVE, POINTS_A_SAMPLE = 48, 3  # the second for each sample by which the paths and the filter delay
EXPLORING, FINISHING = ((0.003, 150), (0.1, 250)), ((0.3, 600), (3.0, 600))
REFITTING = ((3.0, 200),)
HIDDEN_DB, EASING = 0.1, ((0.1, 200),)  # at full weight, a peak just found would throw the search back to no filter
# Where a filter can cancel almost exactly, the reduction in dB is a well so steep that those weights lose against it.
TRAPPED_DB, STIFF = 0.4, ((1000.0, 600),)
KEPT_STARTS = 2
SPARE_DB, TIGHTENINGS = 0.02, 6
UNSTABLE, STALLED_DB = 30.0, 1e-4
BACKING_OFF = 0.98


def control_response(coefficients: Array, count: int) -> Array:
    """Of sections or taps, at ``count`` even frequencies from 0 to half the rate."""
    if coefficients.ndim == 1:
        return np.fft.rfft(coefficients, 2 * (count - 1))
    return scipy.signal.sosfreqz(coefficients, np.linspace(0, np.pi, count))[1]


class Attempt(NamedTuple):
    """Where a search stands: its filter, the frequencies that it looks at, and the levels that it aims for."""

    form: Form
    parameters: Array
    bins: Array
    aims: dict[str, float]
    stages: Stages


class Found(NamedTuple):
    reduction_db: float
    coefficients: Array
    attempt: Attempt


class Optimiser:
    """It works on a few hundred frequencies, with a penalty for each dB past a limit, and checks on all of them.

    ``limits`` are in dB, by the name of a figure. ``delay`` is about how many samples the paths and the filter span.
    """

    def __init__(
        self, responses: Responses, limits: dict[str, float], band: Array, delay: float, biquads: int, taps: int
    ) -> None:
        self.responses, self.limits, count = responses, limits, len(responses.frequencies)
        octaves = np.geomspace(1, count - 1, round(POINTS_AN_OCTAVE * np.log2(count)))
        even = np.linspace(0, count - 1, round(POINTS_A_SAMPLE * delay) + 2)
        crossing = min(POINTS_AN_OCTAVE / np.log(2) * even[1], count - 1)  # where the even ones become the closer
        self.bins = np.unique(np.round([0, *octaves[octaves <= crossing], *even[even >= crossing]]).astype(int))
        few, angles = responses.thinned(self.bins), np.pi * self.bins / (count - 1)
        matters = few.heard * np.mean(abs(few.secondary * few.reference) ** 2, axis=0)
        scale = needed_gain(responses)
        form: Form = (
            Cascade(biquads, angles, np.pi * band / responses.frequencies[-1], scale)
            if biquads
            else Transversal(taps, angles, matters, scale)
        )
        aims = {name: limit - SPARE_DB for name, limit in limits.items()}
        self.found = self._search(Attempt(form, np.zeros(0), self.bins, aims, REFITTING))

    def best(self, rows: Array | None = None) -> Array:
        """The coefficients. With ``rows``, the search goes on with only those plants."""
        found = self.found if rows is None else self._within_limits(self.responses.of_plants(rows), self.found.attempt)
        return found.coefficients

    def _search(self, blank: Attempt) -> Found:
        """One start is the best smaller filter, whose search has fewer places to get stuck in."""
        form, few = blank.form, self.responses.thinned(blank.bins)

        def ranked(starts: list[Array], stages: Stages) -> list[Array]:
            ends = [_descend(few, blank._replace(parameters=start), stages) for start in starts]
            return [parameters for _, parameters in sorted(ends, key=lambda end: end[0])]

        explored = ranked(form.starts(), EXPLORING)
        attempts = [blank._replace(parameters=ranked(explored[:KEPT_STARTS], FINISHING)[0])]
        if max(self._excess(few, form.response(attempts[0].parameters)[0]).values()) > TRAPPED_DB:
            attempts = [blank._replace(parameters=ranked([*explored, *form.starts()], STIFF)[0], stages=STIFF)]
        if smaller := form.smaller():
            small = self._search(blank._replace(form=smaller)).attempt
            grown = small._replace(form=self._at(form, small.bins), parameters=form.grown(smaller, small.parameters))
            finished = _descend(self.responses.thinned(grown.bins), grown, FINISHING)[1]
            attempts += [grown._replace(parameters=finished), grown]
        return min((self._within_limits(self.responses, attempt) for attempt in attempts), key=_reduction)

    def _at(self, form: Form, bins: Array) -> Form:
        return form.at(np.pi * bins / (len(self.responses.frequencies) - 1))

    def _within_limits(self, responses: Responses, attempt: Attempt) -> Found:
        """Refit until the limits hold at every frequency."""
        stages, found = attempt.stages, []
        for _ in range(TIGHTENINGS):
            attempt = attempt._replace(parameters=_descend(responses.thinned(attempt.bins), attempt, stages)[1])
            coefficients = attempt.form.coefficients(attempt.parameters)
            reached = levels(responses, control_response(coefficients, len(responses.frequencies)))
            found.append(Found(*self._backed_off(responses, coefficients), attempt))
            if all(reached[name].max() <= limit for name, limit in self.limits.items()):
                break
            known, attempt = len(attempt.bins), self._tightened(attempt, reached)
            stages = EASING * (len(attempt.bins) > known) + attempt.stages
        return min(found, key=_reduction)

    def _tightened(self, attempt: Attempt, reached: dict[str, Array]) -> Attempt:
        """It aims lower. But a peak that hid between its frequencies gets one of its own."""
        bins, aims = attempt.bins, dict(attempt.aims)
        for name, limit in self.limits.items():
            highest = reached[name].max(axis=0)
            if len(highest) == len(self.responses.frequencies) and highest.max() > highest[bins].max() + HIDDEN_DB:
                bins = np.union1d(bins, scipy.signal.find_peaks(highest, limit)[0])
            elif highest.max() > limit:
                aims[name] -= highest.max() - limit + SPARE_DB
        return attempt._replace(form=self._at(attempt.form, bins), bins=bins, aims=aims)

    def _excess(self, responses: Responses, control: Array) -> dict[str, float]:
        found = levels(responses, control)
        return {name: float(found[name].max()) - limit for name, limit in self.limits.items()}

    def _backed_off(self, responses: Responses, coefficients: Array) -> tuple[float, Array]:
        """Whatever the search left, a weaker filter meets every limit. Gives its mean reduction, and the filter."""
        factor, control = BACKING_OFF, control_response(coefficients, len(responses.frequencies))
        while max(self._excess(responses, control).values()) > 0 or not responses.is_stable(control).all():
            require(factor > 1e-30, "no filter meets these limits.")
            coefficients[np.s_[0, :3] if coefficients.ndim == 2 else ...] *= factor
            control, factor = factor * control, factor**1.5
        return float(levels(responses, control)["reduction"][responses.scored].mean()), coefficients


def _descend(responses: Responses, attempt: Attempt, stages: Stages) -> tuple[float, Array]:
    start = attempt.parameters
    for weight, iterations in stages:
        cost, reached = _cost(responses, attempt.form, attempt.aims, weight), np.inf
        while iterations > 0:  # a step into instability can end a search early, and then it starts afresh
            options = {"maxiter": iterations, "maxcor": 40, "ftol": 1e-9}
            found = scipy.optimize.minimize(
                cost, start, jac=True, method="L-BFGS-B", bounds=attempt.form.bounds, options=options
            )
            iterations = (iterations - found.nit - 1) * (found.fun < reached - STALLED_DB)
            reached, start = found.fun, found.x
    return reached, start


def _cost(
    responses: Responses, form: Form, aims: dict[str, float], weight: float
) -> Callable[[Array], tuple[float, Array]]:
    """The mean reduction in dB, plus ``weight`` times the sum of the squared excesses; and its gradient."""
    used = {name: figure for name, figure in figures(responses).items() if name in {"reduction", *aims}}
    shares, has_loop = (responses.scored / responses.scored.sum())[:, None], responses.loop.any()

    def cost(parameters: Array) -> tuple[float, Array]:
        control, slope = form.response(parameters)
        signals, total, pulls = responses.signals(control), 0.0, np.zeros_like(control)
        for name, figure in used.items():
            value, derivative = signals[figure.signal]
            level = figure.level(power := figure.power(value))
            if name == "reduction":
                total, pull = total + np.vdot(shares, level), shares
            else:
                excess = np.maximum(level - aims[name], 0)
                total, pull = total + weight * np.vdot(excess, excess), 2 * weight * excess
            if pull.any():
                pulls += (2 * figure.pulled_back(pull, power) * value.conj() * derivative).sum(axis=0)
        if has_loop and not responses.is_stable(control).all():
            total = abs(total) + UNSTABLE
        return float(total), slope(pulls)

    return cost


def _reduction(found: Found) -> float:
    return found.reduction_db


def needed_gain(responses: Responses) -> float:
    """About the gain with which the anti-noise is as loud as the noise."""
    wanted, given = responses.disturbance, responses.secondary * responses.reference
    return float(np.sqrt(np.sum(abs(wanted) ** 2 @ responses.noise) / np.sum(abs(given) ** 2 @ responses.noise)))
