"""A plant: everything physical that a controller works against."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np

from ...runtime import (
    MAX_TAPS,
    Array,
    Element,
    NonNegative,
    Paths,
    Scope,
    Signal,
    Wiring,
    Within,
    check_rate,
    coerced,
    fingerprint,
    require,
)
from ...runtime.storage.files import PathLike
from ..acoustics.elements import AcousticPath, Limit, Loudspeaker, PrimaryPath, Saturation, SecondaryPath
from ..acoustics.microphones import ErrorMic, ReferenceMic
from ..design.responses import as_matrix, check_taps, delayed, effective_length, filtered, never_instant, power_of_two
from ..files.plant_files import read_plants
from ..signal.curves import Curve
from .measurement import measure

if TYPE_CHECKING:
    from ...runtime.display import Picture

Size = Annotated[float, Within(0, math.inf, above=True)]  # infinity switches its block off
Decibels = Annotated[float, Within(-100, math.inf)]
REALISTIC_SNR_DB, REALISTIC_LATENCY, FULL_SCALE = 40.0, 2, 1.0
FEWEST_TAPS, MOST_TAPS = 256, 8192
TO_MONITORS = ("monitor_primary", "monitor_secondary")
NO_MONITORS = dict.fromkeys(TO_MONITORS)
UNMATCHED_TAIL = 1e-3  # of the primary path's energy, which may lie beyond the default taps


class Heard(NamedTuple):
    x: Signal
    d: Signal
    e: Signal


class Change(NamedTuple):
    at: float
    to: Plant


class Plant(Wiring):
    """The acoustics around a controller. From the noise and the drive y, it gives what the microphones hear.

    ``x`` is the reference microphone's signal, d = P*noise the noise at the error microphone, and e = d - S*y its
    signal.

    primary: The impulse response from the noise to the error microphone, or several as (mic, source, tap).
    secondary: The one from the loudspeaker to the error microphone, or several as (mic, speaker, tap).
    fs: Their sample rate in Hz.
    name: What results call it.
    model: The controller's copy of the secondary path. It starts exact.
    taps: The default length of a control filter, in samples. 0 takes it from the primary path.
    speaker_eta2: The η² of a Loudspeaker that saturates, in the drive's unit squared.
    primary_limit: The limit of a Saturation before the primary path, in the noise's unit.
    sensor_noise: The RMS of the error microphone's own noise.
    reference_noise: The RMS of the reference microphone's own noise.
    snr_db: Each microphone also adds noise that is this many dB below what it hears with no control.
    drive_limit: The size at which the drive is clipped.
    feedback: The path from the loudspeaker back to the reference microphone, or several as (reference, speaker, tap).
    reference: The paths to the reference microphones, as (reference, source, tap). By default each hears one source.
    recorded: A source that plays d, for a plant whose ``primary`` is None.
    references: How many reference microphones such a plant has.
    changes: Pairs of a time in seconds and the plant whose paths it has from then on: see ``changing``.
    doubt: For a measured plant, the energy of its paths' errors against their own.
    notes: What the user should know about how its paths were read.
    wave_model: A room's wave model, which can give maps of the sound level.
    recorded_reference: The source that was recorded together with ``recorded``. It serves only to choose the taps.
    monitor_primary: The paths from the noise to points that are scored but not heard, as (monitor, source, tap).
    monitor_secondary: Those from the loudspeakers, as (monitor, speaker, tap). The signal ``monitors`` is their sound.

        g.heard, g.d, g.y = b.Plant([0, 0, 0.9], model, fs=4000)(g.x, g.e)
    """

    acoustic: ClassVar[bool] = True
    primary: Any
    secondary: Paths
    fs: float
    name: str = "plant"
    model: Any = None
    taps: Annotated[int, Within(0, MAX_TAPS)] = 0
    speaker_eta2: Size = math.inf
    primary_limit: Size = math.inf
    sensor_noise: NonNegative = 0.0
    reference_noise: NonNegative = 0.0
    snr_db: Decibels = math.inf
    drive_limit: Size = math.inf
    feedback: Paths | None = None
    reference: Paths | None = None
    recorded: Element | None = None
    references: Annotated[int, Within(1, MAX_TAPS)] = 1
    changes: Any = ()
    doubt: NonNegative = 0.0
    notes: Any = ()
    wave_model: Any = None
    recorded_reference: Element | None = None
    monitor_primary: Paths | None = None
    monitor_secondary: Paths | None = None

    def check(self) -> None:
        check_rate(self.fs)
        self.model = self.secondary if self.model is None else self.model
        for name in ("primary", "secondary", "model", "feedback", "reference", *TO_MONITORS):
            path = coerced(getattr(self, name), Paths | None, f"the {name} path")
            require(path is None or path.any() or (name == "primary" and self.doubt), f"the {name} path is all zeros.")
            check_taps(1 if path is None else path.shape[-1])
            setattr(self, name, path)
        require(self.primary is None or self.recorded is None, "give a primary path or a recording of d, not both.")
        require(self.primary is not None or self.reference is None, "reference paths need a primary path.")
        has_both = self.monitor_primary is not None and self.monitor_secondary is not None and self.primary is not None
        require(has_both or not self.monitors, "monitors need a path from the noise and one from the loudspeaker.")
        self._settle_channels()
        longest = effective_length(self.secondary if self.primary is None else self.primary, UNMATCHED_TAIL)
        self.taps = self.taps or min(max(power_of_two(longest), FEWEST_TAPS), MOST_TAPS)
        is_listed = isinstance(self.changes, tuple) and all(isinstance(change, Change) for change in self.changes)
        require(is_listed and isinstance(self.notes, tuple), "changes and notes are tuples. Use changing(at, to).")
        for _, to in self.changes:
            require(to.fs == self.fs, f"a plant at {self.fs:g} Hz cannot change into one at {to.fs:g} Hz.")
            is_alike = (to.channels, to.monitors) == (self.channels, self.monitors)
            require(is_alike, "a plant cannot change its number of channels or of monitors.")

    def _settle_channels(self) -> None:
        """With one channel, paths are plain impulse responses. With several, all are matrices."""
        if self.primary is not None:
            self.references = self.sources if self.reference is None else len(as_matrix(self.reference))
        references, speakers, mics = self.channels
        wanted = {
            "primary": (mics, self.sources),
            "model": (mics, speakers),
            "secondary": (mics, speakers),
            "feedback": (references, speakers),
            "reference": (references, self.sources),
            "monitor_primary": (self.monitors, self.sources),
            "monitor_secondary": (self.monitors, speakers),
        }
        for name, shape in wanted.items():
            if (path := getattr(self, name)) is not None:
                found = as_matrix(path).shape[:2]
                require(found == shape, f"the paths disagree on their channels: {name} has {found}, and needs {shape}.")
                is_matrix = max(*self.channels, *shape) > 1 or name in TO_MONITORS
                setattr(self, name, as_matrix(path) if is_matrix else path.reshape(-1))

    @classmethod
    def from_files(
        cls,
        primary: PathLike | None,
        secondary: PathLike,
        fs: float | None = None,
        *,
        stored_fs: float | None = None,
        model: PathLike | None = None,
        feedback: PathLike | None = None,
    ) -> Plant:
        """Load its paths, as ``load_path`` does. ``fs`` may be left out if the files state it.

        For several channels, put ``{mic}`` and ``{reference}`` in the primary's name, and ``{mic}`` and ``{speaker}``
        in the secondary's: in the file's name, or where a variable or a column is chosen.
        """
        plants = cls.set_from_files(primary, secondary, fs, stored_fs=stored_fs, model=model, feedback=feedback)
        require(len(plants) == 1, f"{{fit}} gives {len(plants)} plants. Load them with Plant.set_from_files.")
        return plants[0]

    @classmethod
    def set_from_files(
        cls,
        primary: PathLike | None,
        secondary: PathLike,
        fs: float | None = None,
        *,
        stored_fs: float | None = None,
        **more: PathLike | None,
    ) -> list[Plant]:
        """A plant for each measurement of one device. ``{fit}`` stands for its number, as ``{mic}`` does."""
        fits = read_plants({"primary": primary, "secondary": secondary, **more}, fs, stored_fs)
        names = [f"fit {number}" for number in range(1, len(fits) + 1)] if len(fits) > 1 else ["measured"]
        return [cls(paths.pop("primary", None), name=name, **paths) for name, paths in zip(names, fits, strict=True)]

    def with_files(self, *, stored_fs: float | None = None, **names: PathLike | None) -> Plant:
        """With some paths, such as ``model`` or ``feedback``, from files."""
        paths, *others = read_plants(names, self.fs, stored_fs, may_delay=False)
        require(not others, "{fit} needs --primary and --secondary.")
        return self.but(**paths | {"notes": self.notes + paths["notes"]})

    @property
    def sources(self) -> int:
        """How many channels the noise has."""
        return self.references if self.primary is None else as_matrix(self.primary).shape[1]

    @property
    def channels(self) -> tuple[int, int, int]:
        """How many references, loudspeakers and error microphones it has."""
        mics, speakers, _ = as_matrix(self.secondary).shape
        return self.references, speakers, mics

    @property
    def monitors(self) -> int:
        """How many points are scored, and heard by no controller."""
        paths = [getattr(self, name) for name in TO_MONITORS]
        return max((len(as_matrix(path)) for path in paths if path is not None), default=0)

    @property
    def is_multichannel(self) -> bool:
        return max(self.channels) > 1

    @property
    def is_linear(self) -> bool:
        return not (self.drive_curves() or self.noise_curves())

    def drive_curves(self) -> list[Curve]:
        """What the drive passes on its way to the air."""
        return _switched_on((Limit, self.drive_limit), (Loudspeaker, self.speaker_eta2))

    def noise_curves(self) -> list[Curve]:
        return _switched_on((Saturation, self.primary_limit))

    def wire(self, g: Scope, noise: Signal, y: Signal) -> Heard:
        references, _, mics = self.channels
        played = through(self.drive_curves(), y)
        if self.primary is None:
            require(self.recorded, "this plant has no primary path, so it needs a recorded disturbance.")
            g.d = self.recorded
        else:
            g.d = self._along(PrimaryPath, "primary", through(self.noise_curves(), noise))
        error_mic = ErrorMic(self.sensor_noise, mics if self.is_multichannel else None, self.snr_db)
        g.e = error_mic(g.d, self._along(SecondaryPath, "secondary", played))
        if self.monitors:
            radiated = self._along(AcousticPath, "monitor_primary", through(self.noise_curves(), noise))
            g.monitors = radiated - self._along(AcousticPath, "monitor_secondary", played)
        sound = noise if self.reference is None else self._along(AcousticPath, "reference", noise)
        has_feedback = self.feedback is not None or any(to.feedback is not None for _, to in self.changes)
        if not (has_feedback or self.reference_noise or self.snr_db < math.inf):
            return Heard(sound, g.d, g.e)
        reference_mic = ReferenceMic(self.reference_noise, references if references > 1 else None, self.snr_db)
        g.x_heard = reference_mic(sound, self._along(AcousticPath, "feedback", played) if has_feedback else 0.0)
        return Heard(g.x_heard, g.d, g.e)

    def _along(self, kind: type[AcousticPath], name: str, sound: Signal) -> Signal:
        changes = [(at, getattr(to, name)) for at, to in self.changes if getattr(to, name) is not None]
        first = getattr(self, name)
        paths = [0 * changes[0][1] if first is None else first, *(path for _, path in changes)]
        paths = list(map(never_instant, paths)) if name == "feedback" else paths
        arrived = kind(paths[0], paths[1:] or None, [at for at, _ in changes] or None)(sound)
        return arrived[0] if paths[0].ndim == 3 and not (self.is_multichannel or name in TO_MONITORS) else arrived

    def caption(self) -> str:
        return self.name

    def plot(self, *, style: str = "screen") -> Picture:
        """Its paths in time and by frequency, with a line for each pair of channels."""
        from .picture import plot_paths

        paths = {name: getattr(self, name) for name in ("primary", "secondary", "model", "feedback")}
        paths["model"] = None if np.array_equal(self.model, self.secondary) else self.model
        return plot_paths(
            {name: path for name, path in paths.items() if path is not None}, self.fs, self.name, style=style
        )

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()

    def with_latency(self, samples: float) -> Plant:
        """Converters that delay the output. The model includes them, as a measured one would."""
        require(samples >= 0, "a latency cannot be negative.")
        paths = {name: getattr(self, name) for name in ("secondary", "model", "feedback", "monitor_secondary")}
        later = {name: delayed(path, samples) for name, path in paths.items() if path is not None}
        # The ringing of a fractional delay must not make a path that is a whole sample late answer at once.
        later = {
            name: never_instant(path) if samples >= 1 and path[..., 0].any() else path for name, path in later.items()
        }
        return self.but(**later, changes=tuple(Change(at, to.with_latency(samples)) for at, to in self.changes))

    def with_model_error(
        self, gain: float = 1.0, delay: float = 0.0, noise_db: float | None = None, seed: int = 0, phase: float = 0.0
    ) -> Plant:
        """A wrong model: scaled, late by ``delay`` samples, with white noise ``noise_db`` relative to its energy.

        ``phase`` turns every frequency by so many degrees. What that would put before time 0 is lost.
        """
        model = gain * delayed(self.model, delay)
        if phase:
            taps = 2 * model.shape[-1]
            model = np.fft.irfft(np.fft.rfft(model, 4 * taps) * np.exp(1j * np.radians(phase)))[..., :taps]
        if noise_db is not None:
            noise = np.random.default_rng(seed).standard_normal(model.shape)
            model = model + noise * 10 ** (noise_db / 20) * np.linalg.norm(model) / np.linalg.norm(noise)
        return self.but(model=model)

    def with_secondary_shift(self, gain: float = 1.0, delay: float = 0.0) -> Plant:
        """The true secondary path scaled, and late by ``delay`` samples. The model stays."""
        names = ["secondary", "monitor_secondary"] if self.monitors else ["secondary"]
        return self.but(**{name: gain * delayed(getattr(self, name), delay) for name in names})

    def with_monitors(self, mics: Sequence[int]) -> Plant:
        """With these of its microphones, counted from 0, as its monitors. The others stay error microphones."""
        require(self.primary is not None, "monitors need a primary path.")
        chosen = _indices(mics, self.channels[2], "microphones")
        others = [mic for mic in range(self.channels[2]) if mic not in chosen]
        require(others, "one error microphone must stay.")
        paths = {name: as_matrix(getattr(self, name))[others] for name in ("primary", "secondary", "model")}
        paths |= {f"monitor_{name}": as_matrix(getattr(self, name))[chosen] for name in ("primary", "secondary")}
        return self.but(**paths, changes=tuple(Change(at, to.with_monitors(mics)) for at, to in self.changes))

    def at_monitors(self, monitors: Sequence[int] | None = None) -> Plant:
        """With error microphones at these monitors, counted from 0, in place of its own. The default is all of them."""
        require(self.monitors, "this plant has no monitors.")
        chosen = _indices(range(self.monitors) if monitors is None else monitors, self.monitors, "monitors")
        paths = {name: getattr(self, f"monitor_{name}")[chosen] for name in ("primary", "secondary")}
        return self.but(
            **paths, model=None, changes=tuple(Change(at, to.at_monitors(chosen)) for at, to in self.changes)
        )

    def with_one_source(self, index: int) -> Plant:
        """With only one of its sources, counted from 0."""
        require(
            self.reference is not None and 0 <= index < self.sources, "it has no such source with paths of its own."
        )
        names = ["primary", "reference", "monitor_primary"] if self.monitors else ["primary", "reference"]
        paths = {name: as_matrix(getattr(self, name))[:, [index]] for name in names}
        return self.but(**paths, changes=tuple(Change(at, to.with_one_source(index)) for at, to in self.changes))

    def changing(self, at: float, to: Plant) -> Plant:
        """A plant whose true paths become those of ``to`` after ``at`` seconds. The controller is not told.

        A path that ``to`` lacks stays as it was.
        """
        require(isinstance(to, Plant), "a plant changes into another Plant.")
        at = coerced(at, NonNegative, "the time of a change")
        changes = [*self.changes, Change(at, to.but(changes=())), *(later for later in to.changes if later.at > at)]
        return self.but(changes=tuple(sorted(changes, key=lambda change: change.at)))

    def realistic(self) -> Plant:
        """With ordinary imperfections: microphone noise 40 dB down, two samples of latency, a drive that is clipped at
        full scale, and a model that is measured through that noise."""
        limits = {"snr_db": min(self.snr_db, REALISTIC_SNR_DB), "drive_limit": min(self.drive_limit, FULL_SCALE)}
        plant = self.with_latency(REALISTIC_LATENCY).but(**limits)
        return plant.but(model=plant.measured().model)

    def measured(self) -> Plant:
        """This plant as its own microphones show it. Controllers, trainers and designers get nothing else."""
        return measure(self)

    def imperfections(self) -> list[str]:
        """What sets it apart from an ideal plant."""
        found = {
            "microphone noise": self.sensor_noise or self.reference_noise or self.snr_db < math.inf,
            "an inexact model": not np.array_equal(self.model, self.secondary),
            "a drive limit": self.drive_limit < math.inf,
            "saturation": min(self.speaker_eta2, self.primary_limit) < math.inf,
            "acoustic feedback": self.feedback is not None,
            "a recorded disturbance": self.primary is None,
            "paths that change": self.changes,
        }
        return [name for name, is_present in found.items() if is_present]

    def disturbance(self, x: Array) -> Array:
        """The noise at the error microphone for a whole clip, with a column for each channel if there are several."""
        require(self.primary is not None, "this plant has no primary path.")
        d = filtered(self.primary, self.radiated(np.asarray(x, float)))
        return d if self.is_multichannel else d.reshape(-1)

    def radiated(self, x: Array) -> Array:
        return through([curve.applied for curve in self.noise_curves()], x)

    def loudspeaker(self, y: Array) -> Array:
        return through([curve.applied for curve in self.drive_curves()], y)

    def training_key(self) -> str | None:
        """Equal for plants on which training gives the same result."""
        return fingerprint(self.but(name="", taps=1, changes=(), notes=(), wave_model=None, **NO_MONITORS))


def through(steps: list[Any], value: Any) -> Any:
    for step in steps:
        value = step(value)
    return value


def _indices(given: Any, count: int, what: str) -> list[int]:
    chosen = [coerced(index, Annotated[int, Within(0, count - 1)], f"one of the {what}") for index in np.ravel(given)]
    require(0 < len(chosen) == len(set(chosen)), f"name one or more {what}, each once.")
    return chosen


def _switched_on(*curves: tuple[Any, float]) -> list[Curve]:
    return [kind(size) for kind, size in curves if size < math.inf]
