"""One fixed filter for every fit of a device, and what it does on each."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from matplotlib.figure import Figure as Plot

from .. import blocks as b
from ..blocks.design import fixed_control
from ..blocks.design.fixed_control import LOOP_PEAK_DB, Responses, levels
from ..blocks.design.responses import mean_delay, power_of_two
from ..blocks.design.under_limits import Optimiser, control_response, needed_gain
from ..blocks.design.weighting import a_weighting
from ..graphs.systems.designs import DESIGN_FILE, FORMAT, VERSION, fixed_controller
from ..graphs.systems.inputs import as_plant, as_source, numbered
from ..runtime import Array, Element, Reals, Within, require
from ..runtime.display import styled
from ..runtime.language.parameters import coerced
from ..runtime.progress import progress_bar
from ..runtime.storage.files import PathLike
from ..runtime.storage.results import results_folder
from .plots import plot_by_frequency
from .report import Report
from .tables import Tabular, write_csv

DEFAULT_BAND, DEFAULT_BIQUADS = (50.0, 2000.0), 6
MOST_BIQUADS, MOST_TAPS = 32, 2048
FEEDFORWARD_BOOST_DB, FEEDBACK_BOOST_DB = 3.0, 6.0
SPARE_GAIN_DB = 30.0  # the default limit, above the gain that makes the anti-noise as loud as the noise
FEWEST_BINS, BINS_A_TAP = 2**15, 8
NOISE_SECONDS = 60
WIENER_TAPS = 1024
Level = Annotated[float, Within(-200, 200)]
LEAVE_ONE_OUT = (
    "The unseen figures are for a filter that was optimised again without that fit, starting from this one. They say "
    "what to expect on a fit that was not measured, where the boost may pass its limit."
)


@dataclass(repr=False)
class Design(Tabular):
    """A filter K, as ``sos`` or as ``taps``, and its figures in dB for each plant."""

    names: list[str]
    coefficients: Array
    optimiser: Optimiser
    notes: list[str]

    @property
    def fs(self) -> float:
        return 2 * float(self.optimiser.responses.frequencies[-1])

    @property
    def kind(self) -> str:
        return "feedback" if self.optimiser.responses.is_feedback else "feedforward"

    @property
    def sos(self) -> Array | None:
        """Second-order sections in SciPy's layout, or None for an FIR filter."""
        return self.coefficients if self.coefficients.ndim == 2 else None

    @property
    def taps(self) -> Array | None:
        return self.coefficients if self.coefficients.ndim == 1 else None

    @property
    def block(self) -> Element:
        """The controller. Its input is x for feedforward, and e for feedback."""
        return fixed_controller(self.kind, self.coefficients)

    def _response(self, coefficients: Array) -> Array:
        return control_response(coefficients, len(self.optimiser.responses.frequencies))

    def _figures(self, coefficients: Array, rows: Any) -> dict[str, Array]:
        responses, control = self.optimiser.responses.of_plants(rows), self._response(coefficients)
        found = {f"{name}_db": level.max(axis=1) for name, level in levels(responses, control).items()}
        return found | {"stable": responses.is_stable(control)}

    @functools.cached_property
    def figures(self) -> dict[str, Array]:
        """``reduction_db``, ``boost_db``, ``effort_db`` and ``stable`` for each plant, and the peak ``gain_db``."""
        return self._figures(self.coefficients, slice(None))

    @functools.cached_property
    def unseen(self) -> dict[str, Array]:
        """The same for each scored plant when the design leaves it out. It is empty if there is only one."""
        scored, found = np.flatnonzero(self.optimiser.responses.scored), []
        with progress_bar("Leaving out each fit", len(scored)) as report:
            for row in scored if len(scored) > 1 else ():
                found.append(self._figures(self.optimiser.best(np.arange(len(self.names)) != row), [row]))
                report(len(found))
        return {name: np.concatenate([one[name] for one in found]) for name in found[0]} if found else {}

    @functools.cached_property
    def wiener_db(self) -> Array:
        """For each plant alone, with no limits."""
        return self.optimiser.responses.wiener_db(max(WIENER_TAPS, len(self.coefficients)))

    @property
    def mean_db(self) -> float:
        return float(self.figures["reduction_db"][self.optimiser.responses.scored].mean())

    @property
    def worst_db(self) -> float:
        return float(self.figures["reduction_db"][self.optimiser.responses.scored].max())

    @property
    def boost_db(self) -> float:
        return float(self.figures["boost_db"].max())

    def rows(self) -> list[dict[str, Any]]:
        shown = {name: self.figures[name] for name in ("reduction_db", "boost_db", "effort_db")}
        shown |= {"wiener_db": self.wiener_db}
        shown |= {f"unseen_{name}": self.unseen[name] for name in ("reduction_db", "boost_db") if self.unseen}
        return [
            {"fit": fit} | {name: round(float(v[row]), 4) if row < len(v) else None for name, v in shown.items()}
            for row, fit in enumerate(self.names)
        ]

    def lines(self) -> list[str]:
        size = f"{len(self.coefficients)} {'taps' if self.sos is None else 'biquads'}"
        where = "at any frequency" if self.kind == "feedback" else "in a third-octave band"
        found = [
            f"A {self.kind} filter of {size} at {self.fs:g} Hz gives {self.mean_db:.1f} dB on average, and "
            f"{self.worst_db:.1f} dB on the worst fit.",
            f"A Wiener filter of {max(WIENER_TAPS, len(self.coefficients))} taps for each fit alone, with no limits, "
            f"averages {self.wiener_db[self.optimiser.responses.scored].mean():.1f} dB.",
            f"The largest boost {where} is {self.boost_db:.1f} dB, and the filter's largest gain is "
            f"{self.figures['gain_db'].max():.1f} dB.",
        ]
        if self.optimiser.responses.loop.any():
            found.append("The loop is stable on every plant given, by Nyquist's criterion.")
        if self.unseen:
            unstable = np.count_nonzero(~self.unseen["stable"])
            found.append(
                f"On a fit that it has not seen, it gives {self.unseen['reduction_db'].mean():.1f} dB on average, "
                f"with a boost of up to {self.unseen['boost_db'].max():.1f} dB."
                + (f" It is UNSTABLE on {unstable} of them." if unstable else "")
            )
        return [*found, *self.notes]

    def __str__(self) -> str:
        return "\n".join(self.lines())

    @styled
    def plot(self) -> Plot:
        """Each fit's reduction by frequency."""
        responses = self.optimiser.responses.thinned(self.optimiser.bins)
        error = responses.signals(self._response(self.coefficients)[self.optimiser.bins])["error"][0]
        curves = fixed_control.DB * np.log((abs(error) ** 2 + 1e-300) / (abs(responses.disturbance) ** 2 + 1e-300))
        groups = {"fits": curves[responses.scored], "for the limits only": curves[~responses.scored]}
        return plot_by_frequency(responses.frequencies, groups, "Against no control (dB)")

    def save(self, out: PathLike, inputs: Sequence[PathLike] = ()) -> None:
        """Write report.html, design.csv, design.json, and the coefficients as sos.txt or taps.txt."""
        report, responses = Report(f"{self.kind.capitalize()} design"), self.optimiser.responses
        report.text(*self.lines())
        report.heading("Each fit, by frequency")
        report.plot("fits", self.plot())
        report.table(self.rows())
        if self.unseen:
            report.text(LEAVE_ONE_OUT)
        report.heading("The filter")
        gain = 20 * np.log10(abs(self._response(self.coefficients)[self.optimiser.bins]) + 1e-300)
        report.plot("filter", plot_by_frequency(responses.frequencies[self.optimiser.bins], {"": [gain]}, "Gain (dB)"))
        name = "taps" if self.sos is None else "sos"
        stored = {"format": FORMAT, "version": VERSION, "kind": self.kind, "fs": self.fs}
        stored |= {name: self.coefficients.tolist(), "limits_db": self.optimiser.limits}
        stored |= {"mean_db": self.mean_db, "worst_db": self.worst_db, "boost_db": self.boost_db}
        with results_folder(out, inputs, stale=["sos.txt", "taps.txt"]) as folder:
            report.write(folder)
            write_csv(folder / "design.csv", self.rows())
            (folder / DESIGN_FILE).write_text(json.dumps(stored, indent=2) + "\n", "utf-8")
            np.savetxt(folder / f"{name}.txt", self.coefficients, header=f"fs = {self.fs:g}")


def design_feedforward(plants: Any, *, max_boost_db: float = FEEDFORWARD_BOOST_DB, **options: Any) -> Design:
    """The filter K in y = K x. No third-octave band of any plant is made louder by more than ``max_boost_db``.

    ``plants`` has a Plant for each fit. The options are:

    biquads, taps: The filter's size: one or the other. The default is six biquads.
    band: The noise is pink between these frequencies in Hz.
    noise: A recording or an array, whose spectrum within any ``band`` is used instead.
    a_weighted: Whether the reduction is taken in dB(A).
    max_gain_db: A limit on the gain of K at every frequency.
    max_effort_db: A limit on the drive's power, against that of the controller's input with no control.
    also_safe_on: More plants on which the limits must hold, but whose reduction does not count.
    """
    return _design(plants, False, max_boost_db, **options)


def design_feedback(plants: Any, *, max_boost_db: float = FEEDBACK_BOOST_DB, **options: Any) -> Design:
    """The filter K in y = K e, so that e = d / (1 + K S). The options are those of ``design_feedforward``.

    The loop is stable on every plant, and makes no frequency louder by more than ``max_boost_db``.
    """
    return _design(plants, True, max_boost_db, **options)


def _design(
    plants: Any,
    is_feedback: bool,
    max_boost_db: float,
    *,
    biquads: int | None = None,
    taps: int | None = None,
    band: tuple[float, float] | None = None,
    noise: Any = None,
    a_weighted: bool = False,
    max_gain_db: float | None = None,
    max_effort_db: float | None = None,
    also_safe_on: Any = (),
) -> Design:
    scored, others = (
        [as_plant(p) for p in (g if isinstance(g, list | tuple) else [g])] for g in (plants, also_safe_on)
    )
    require(scored, "a design needs at least one plant.")
    _check_plants(scored + others, is_feedback)
    require(biquads is None or taps is None, "give biquads or taps, not both.")
    if taps is None:
        biquads = DEFAULT_BIQUADS if biquads is None else biquads
        biquads = coerced(biquads, Annotated[int, Within(1, MOST_BIQUADS)], "the number of biquads")
    else:
        taps = coerced(taps, Annotated[int, Within(1, MOST_TAPS)], "the number of taps")
    known, fs = [plant.measured() for plant in scored + others], scored[0].fs
    whole = (DEFAULT_BAND[0], min(DEFAULT_BAND[1], fs / 2)) if noise is None else (0, fs / 2)
    edges = coerced(whole if band is None else band, Reals, "the band")
    is_band = len(edges) == 2 and 0 <= edges[0] < edges[1] <= fs / 2 and (edges[0] or noise is not None)
    require(is_band, f"a band must rise, and lie between 0 and {fs / 2:g} Hz, half the rate.")
    responses = _responses(known, len(scored), is_feedback, edges, noise, a_weighted)
    limits = {
        "boost": coerced(max_boost_db, Annotated[float, Within(0.1, 60)], "max_boost_db"),
        "gain": 20 * np.log10(needed_gain(responses)) + SPARE_GAIN_DB,
        **({"loop peak": LOOP_PEAK_DB} if responses.loop.any() and not is_feedback else {}),
    }
    given = {"gain": max_gain_db, "effort": max_effort_db}
    limits |= {name: coerced(v, Level, f"max_{name}_db") for name, v in given.items() if v is not None}
    paths = (path for plant in known for path in (plant.primary, plant.model, plant.feedback) if path is not None)
    delay = max(map(mean_delay, paths)) + (taps or 0)
    focus = np.maximum(edges, min(DEFAULT_BAND[0], edges[1] / 10) * (not edges[0]))
    optimiser = Optimiser(responses, limits, focus, delay, biquads or 0, taps or 0)
    names = [*numbered(plant.name for plant in scored), *(f"also safe on {k + 1}" for k in range(len(others)))]
    notes = ["Reductions are A-weighted."] * a_weighted
    if not all(plant.is_linear for plant in known):
        notes.append("The design takes the plants to be linear.")
    return Design(names, optimiser.best(), optimiser, [*notes, *dict.fromkeys(n for p in scored for n in p.notes)])


def _check_plants(plants: list[b.Plant], is_feedback: bool) -> None:
    require(len({plant.fs for plant in plants}) == 1, "the plants must have one sample rate.")
    for plant in plants:
        require(not plant.is_multichannel and plant.sources == 1, "a design under limits is for one channel.")
        require(
            is_feedback or plant.primary is not None,
            "a feedforward design needs a primary path. 'antiphase identify' finds one from a recorded pair.",
        )
        require(
            not (is_feedback and plant.secondary[0]),
            "the secondary path starts at its first tap, and no digital loop is that fast. Add the converters' "
            "latency, with --latency or with_latency(samples).",
        )


def _responses(
    plants: list[b.Plant], scored: int, is_feedback: bool, band: Array, noise: Any, a_weighted: bool
) -> Responses:
    paths = [
        [[1.0] if plant.primary is None else plant.primary for plant in plants],
        [plant.model for plant in plants],
        [[0.0] if plant.feedback is None else plant.feedback for plant in plants],
    ]
    fs, longest = plants[0].fs, max(MOST_TAPS, *(len(path) for each in paths for path in each))
    size = 2 * max(FEWEST_BINS, power_of_two(BINS_A_TAP * longest))
    primary, secondary, feedback = (np.array([np.fft.rfft(path, size) for path in each]) for each in paths)
    frequencies = np.fft.rfftfreq(size, 1 / fs)
    power = _spectrum(noise, frequencies) * (band[0] <= frequencies) * (frequencies <= band[1])
    require(np.sum(abs(primary * secondary) ** 2 @ power), "none of the noise lies in the band.")
    heard = power * a_weighting(frequencies) ** 2 if a_weighted else power
    reference, loop = (primary, secondary) if is_feedback else (np.ones_like(primary), -feedback)
    counted = np.arange(len(plants)) < scored
    return Responses(frequencies, primary, reference, secondary, loop, power, heard, counted, is_feedback)


def _spectrum(noise: Any, frequencies: Array) -> Array:
    if noise is None:
        return 1 / np.maximum(frequencies, frequencies[1])
    require(not isinstance(noise, b.Pair), "a design takes a noise, and not a recorded pair.")
    fs, source = 2 * frequencies[-1], as_source(noise)
    sound = (
        source.load(fs) if isinstance(source, b.NoiseSource) else source.process(fs=fs, samples=int(NOISE_SECONDS * fs))
    )
    require(sound.ndim == 1, "a design takes one channel of noise.")
    spectrum = b.noise_spectrum(sound, power_of_two(fs / 4))
    return np.interp(frequencies, np.linspace(0, fs / 2, len(spectrum)), spectrum)
