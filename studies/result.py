"""The figures of one run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..blocks.design.weighting import a_weighting, band_weights, third_octaves
from ..runtime import Array, require
from ..runtime.display import styled
from ..runtime.storage.folders import Stored
from .interventions import Intervention, described
from .tables import to_html

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .quiet_zone import Field, QuietZone

LOUDER_DB = 0.5
BOOST_DB, MASKED_DB = 6.0, 30.0  # a band's boost is told if it is this large, and not this far below the whole noise
LOWEST_BAND_HZ = 20.0
FIGURES = (
    "nmse_db", "wiener_db", "whole_run_db", "worst_second_db", "peak_db", "a_weighted_db", "residual_db", "drive_rms",
    "drive_peak", "settling_seconds",
)  # fmt: skip


def _empty() -> Array:
    return np.zeros(0)


def _listed(figures: Array) -> str:
    return ", ".join(f"{figure:+.1f}" for figure in figures)


@dataclass
class Result:
    """Each figure in dB is against the same plant with its loudspeaker silent. docs/scores.md defines them.

    If the run blew up, ``diverged`` says how and ``diverged_at`` when, in seconds, and they are None.
    ``imperfections`` is None for a graph with a plant of its own, and empty for an ideal plant.
    ``interventions`` says when and why a supervisor stepped in, and ``saturations`` how often each block in fixed point
    saturated.
    """

    fs: float
    samples: int
    taps: int
    nmse_db: float | None = None
    wiener_db: float | None = None
    whole_run_db: float | None = None
    worst_second_db: float | None = None
    peak_db: float | None = None
    a_weighted_db: float | None = None
    residual_db: float | None = None
    drive_rms: float | None = None
    drive_peak: float | None = None
    settling_seconds: float | None = None
    monitors_db: float | None = None
    playback_harm_db: float | None = None
    nanoseconds_per_sample: float = 0.0
    diverged: str | None = None
    diverged_at: float | None = None
    imperfections: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()
    interventions: tuple[Intervention, ...] = ()
    saturations: dict[str, int] = field(default_factory=dict)
    by_microphone: Array = field(default_factory=_empty, repr=False)
    by_monitor: Array = field(default_factory=_empty, repr=False)
    sound_field: Field | None = field(default=None, repr=False)
    tenths: Array = field(default_factory=_empty, repr=False)
    planned_samples: int = field(default=0, repr=False)
    energies: Array = field(default_factory=_empty, repr=False)
    curves: dict[str, Array] = field(default_factory=dict, repr=False)
    seconds_db: Array = field(default_factory=_empty, repr=False)
    times: Array = field(default_factory=_empty, repr=False)
    anr_db: Array = field(default_factory=_empty, repr=False)
    frequencies: Array = field(default_factory=_empty, repr=False)
    before_db: Array = field(default_factory=_empty, repr=False)
    after_db: Array = field(default_factory=_empty, repr=False)

    def __str__(self) -> str:
        return "\n".join([self.headline(), *(f"  {line}" for line in self.details())])

    def _repr_html_(self) -> str:
        notes = [
            {"Notes": line} for line in ([self.diverged] if self.diverged else [*self.warnings(), *self.remarks()])
        ]
        return "".join(to_html(rows) for rows in ([self.titled()] if not self.diverged else [], notes) if rows)

    @styled
    def plot(self) -> Figure:
        """Its learning curve."""
        from .plots import plot_learning

        return plot_learning({"with control": self})

    def quiet_zone(self, db: float = 10.0, around: Any = None) -> QuietZone:
        """Where the scored sound fell by ``db`` or more, in the horizontal plane through a point of a wave model's
        room.

        The default point is the first microphone.
        """
        require(
            self.sound_field, "a quiet zone needs a run that ended well, on a room's wave model that does not change."
        )
        assert self.sound_field
        return self.sound_field.zone(db, around)

    def headline(self) -> str:
        figure = self.diverged or f"{self.nmse_db:.1f} dB" + (", LOUDER than no control" if self.is_louder else "")
        bound = f"  (best fixed causal filter of {self.taps} taps: {self.wiener_db or 0:.1f} dB)"
        return figure + bound * (self.wiener_db is not None)

    def details(self) -> list[str]:
        if self.diverged:
            return []
        worst = "" if self.worst_second_db is None else f", worst second {self.worst_second_db:+.1f} dB"
        figures = (
            f"Whole run {self.whole_run_db:+.1f} dB{worst}, peak {self.peak_db:+.1f} dB. "
            f"Drive {self.drive_rms:.3g} RMS, {self.drive_peak:.3g} peak."
        )
        return [figures, *self.warnings(), *self.remarks()]

    def warnings(self) -> list[str]:
        louder, found = np.flatnonzero(self.seconds_db > LOUDER_DB), []
        if len(louder):
            count = f"{len(louder)} of {len(self.seconds_db)} seconds"
            found.append(f"It was LOUDER than no control for {count}, first from {louder[0]} s.")
        if len(self.frequencies):
            centres, before, after = self.bands()
            boosts = (after - before) * (after > self.levels()["before_db"] - MASKED_DB)
            if boosts.max() > BOOST_DB:
                where = f"the third-octave band at {float(f'{centres[boosts.argmax()]:.2g}'):g} Hz"
                found.append(f"It makes {where} {boosts.max():.1f} dB LOUDER.")
        return found

    def _densities(self) -> Array:
        return 10 ** (np.array([self.before_db, self.after_db]) / 10)

    def bands(self) -> tuple[Array, Array, Array]:
        """Third-octave centres in Hz, and each band's level with no control and with it, in dB re full scale."""
        centres = third_octaves(min(LOWEST_BAND_HZ, self.fs / 200), self.fs / 2)
        before, after = 10 * np.log10(self._densities() @ band_weights(self.frequencies, centres).T + 1e-300)
        return centres, before, after

    def levels(self, calibration: float = 0.0) -> dict[str, float]:
        """The scored part's level with no control and with it, in dB and dB(A), averaged over microphones.

        ``calibration`` is the dB SPL of a signal whose RMS is 1. Without it, levels are against that RMS.
        """
        weights = np.array([np.ones(len(self.frequencies)), a_weighting(self.frequencies) ** 2]) * self.frequencies[1]
        found = 10 * np.log10(weights @ self._densities().T + 1e-300) + calibration
        return dict(zip(("before_db", "after_db", "before_dba", "after_dba"), found.ravel().tolist(), strict=True))

    def conditions(self) -> list[str]:
        if self.imperfections == ():
            return ["The plant is ideal: its microphones have no noise, and its paths are known exactly."]
        return [f"The plant has {', '.join(self.imperfections)}."] if self.imperfections else []

    def remarks(self) -> list[str]:
        found = self.conditions()
        if None not in (self.residual_db, self.nmse_db) and abs(self.residual_db - self.nmse_db) > LOUDER_DB:  # type: ignore[operator]
            found.append(f"Without the microphone's own noise, the true residual is {self.residual_db:.1f} dB.")
        if len(self.by_microphone) > 1:
            found.append(f"At each microphone: {_listed(self.by_microphone)} dB.")
        if self.monitors_db is not None:
            each = f" At each: {_listed(self.by_monitor)} dB." if len(self.by_monitor) > 1 else ""
            found.append(f"At the monitors, which no controller hears, it is {self.monitors_db:+.1f} dB.{each}")
        if self.playback_harm_db is not None:
            found.append(f"The playback is not counted as noise. The harm to it is {self.playback_harm_db:.0f} dB.")
        if self.saturations:
            places = ", ".join(f"{count} times in '{name}'" for name, count in self.saturations.items())
            found.append(f"Fixed point saturated {places}.")
        return [*found, *described(self.interventions), *self.notes]

    @property
    def is_louder(self) -> bool:
        """Whether it ended louder than no control."""
        return (self.nmse_db or 0) > LOUDER_DB

    def figures(self) -> dict[str, float | None]:
        present = [name for name in ("monitors_db", "playback_harm_db") if getattr(self, name) is not None]
        return {name: getattr(self, name) for name in (*FIGURES, *present)}

    def titled(self) -> dict[str, float | None]:
        titles = {
            "nmse_db": "Reduction (dB)",
            "wiener_db": f"Best fixed causal filter, {self.taps} taps (dB)",
            "a_weighted_db": "Reduction (dB(A))",
            "whole_run_db": "Whole run (dB)",
            "worst_second_db": "Worst second (dB)",
            "peak_db": "Peak (dB)",
            "drive_rms": "Drive (RMS)",
            "drive_peak": "Drive (peak)",
            "settling_seconds": "Settles in (s)",
        }
        return {title: getattr(self, name) for name, title in titles.items()}

    def row(self) -> dict[str, float | str | None]:
        """The figures that do not depend on the machine."""
        reason = "".join((self.diverged or "").partition("the run diverged")[1:])  # without the caller's line
        rounded = {n: v and (float(f"{v:.4g}") if "drive" in n else round(v, 3)) for n, v in self.figures().items()}
        return {**rounded, "diverged": reason}

    def stored(self) -> Stored:
        """All but its sound field."""
        plain = vars(self) | {"sound_field": None, "curves": list(self.curves)}
        arrays = {name: np.ascontiguousarray(value) for name, value in plain.items() if isinstance(value, np.ndarray)}
        numbered = {str(number): curve for number, curve in enumerate(self.curves.values())}
        return Stored({name: value for name, value in plain.items() if name not in arrays}, arrays | numbered)

    @classmethod
    def from_stored(cls, stored: Stored) -> Result:
        given: dict[str, Any] = stored.description | stored.arrays
        given["curves"] = {name: given.pop(str(number)) for number, name in enumerate(given["curves"])}
        given["interventions"] = [Intervention(*one) for one in given["interventions"]]
        given |= {name: tuple(value) for name, value in given.items() if isinstance(value, list)}
        return cls(**given)
