"""The fixed filter with the best mean reduction over a set of plants, within limits that hold on each of them."""

from __future__ import annotations

import copy
from collections.abc import Callable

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
        self.form: Form = (
            Cascade(biquads, angles, np.pi * band / responses.frequencies[-1], scale)
            if biquads
            else Transversal(taps, angles, matters, scale)
        )
        self.aims = {name: limit - SPARE_DB for name, limit in limits.items()}
        explored = self._ranked(few, self.form.starts(), EXPLORING)
        self.parameters, self.refitting = self._ranked(few, explored[:KEPT_STARTS], FINISHING)[0], REFITTING
        if max(self._excess(few, self.form.response(self.parameters)[0]).values()) > TRAPPED_DB:
            self.parameters, self.refitting = self._ranked(few, [*explored, *self.form.starts()], STIFF)[0], STIFF

    def _ranked(self, responses: Responses, starts: list[Array], stages: Stages) -> list[Array]:
        """Where each start leads, the best first."""
        ends = [self._descend(responses, self.aims, start, stages) for start in starts]
        return [parameters for _, parameters in sorted(ends, key=lambda end: end[0])]

    def best(self, rows: Array | None = None) -> Array:
        """The coefficients. With ``rows``, the search goes on with only those plants."""
        responses = self.responses if rows is None else self.responses.of_plants(rows)
        search, stages, found = self if rows is None else copy.copy(self), self.refitting, []
        for _ in range(TIGHTENINGS):
            search.parameters = search._descend(responses.thinned(search.bins), search.aims, search.parameters, stages)[1]
            coefficients = search.form.coefficients(search.parameters)
            control = control_response(coefficients, len(responses.frequencies))
            found.append(self._within_limits(responses, coefficients))
            if max(self._excess(responses, control).values()) <= 0:
                break
            stages = EASING * search._tighten(levels(responses, control)) + self.refitting
        return min(found, key=lambda coefficients: _mean_reduction(responses, coefficients))

    def _tighten(self, found: dict[str, Array]) -> bool:
        """Aim lower. But a peak that hid between its frequencies gets one of its own, and then it returns True."""
        known, count = len(self.bins), len(self.responses.frequencies)
        for name, limit in self.limits.items():
            highest = found[name].max(axis=0)
            if len(highest) == count and highest.max() > highest[self.bins].max() + HIDDEN_DB:
                self.bins = np.union1d(self.bins, scipy.signal.find_peaks(highest, limit)[0])
            elif highest.max() > limit:
                self.aims = self.aims | {name: self.aims[name] - (highest.max() - limit + SPARE_DB)}
        self.form = self.form.at(np.pi * self.bins / (count - 1))
        return len(self.bins) > known

    def _excess(self, responses: Responses, control: Array) -> dict[str, float]:
        found = levels(responses, control)
        return {name: float(found[name].max()) - limit for name, limit in self.limits.items()}

    def _within_limits(self, responses: Responses, coefficients: Array) -> Array:
        """Whatever the search left, a weaker filter meets every limit."""
        factor = BACKING_OFF
        while True:
            control = control_response(coefficients, len(responses.frequencies))
            if max(self._excess(responses, control).values()) <= 0 and responses.is_stable(control).all():
                return coefficients
            require(factor > 1e-30, "no filter meets these limits.")
            coefficients[np.s_[0, :3] if coefficients.ndim == 2 else ...] *= factor
            factor **= 1.5

    def _descend(
        self, responses: Responses, aims: dict[str, float], start: Array, stages: Stages
    ) -> tuple[float, Array]:
        for weight, iterations in stages:
            cost, reached = self._cost(responses, aims, weight), np.inf
            while iterations > 0:  # a step into instability can end a search early, and then it starts afresh
                options = {"maxiter": iterations, "maxcor": 40, "ftol": 1e-9}
                found = scipy.optimize.minimize(
                    cost, start, jac=True, method="L-BFGS-B", bounds=self.form.bounds, options=options
                )
                iterations = (iterations - found.nit - 1) * (found.fun < reached - STALLED_DB)
                reached, start = found.fun, found.x
        return reached, start

    def _cost(
        self, responses: Responses, aims: dict[str, float], weight: float
    ) -> Callable[[Array], tuple[float, Array]]:
        """The mean reduction in dB, plus ``weight`` times the sum of the squared excesses; and its gradient."""
        used = {name: figure for name, figure in figures(responses).items() if name in {"reduction", *aims}}
        shares, has_loop = (responses.scored / responses.scored.sum())[:, None], responses.loop.any()

        def cost(parameters: Array) -> tuple[float, Array]:
            control, slope = self.form.response(parameters)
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


def _mean_reduction(responses: Responses, coefficients: Array) -> float:
    control = control_response(coefficients, len(responses.frequencies))
    return float(levels(responses, control)["reduction"][responses.scored].mean())


def needed_gain(responses: Responses) -> float:
    """About the gain with which the anti-noise is as loud as the noise."""
    wanted, given = responses.disturbance, responses.secondary * responses.reference
    return float(np.sqrt(np.sum(abs(wanted) ** 2 @ responses.noise) / np.sum(abs(given) ** 2 @ responses.noise)))
