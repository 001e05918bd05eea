"""A plant: everything physical that a controller works against, and its model of the secondary path."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import scipy

from ...runtime import AntiphaseError, Array, require
from ...runtime.limits import MAX_RATE
from ...runtime.storage.files import PathLike
from ...runtime.storage.fingerprint import fingerprint
from ..design.responses import causal_filter, check_response, check_taps, delayed, effective_length, power_of_two
from ..files.paths import fill_axes, load_paths, read_path


@dataclass(frozen=True, eq=False)
class Plant:
    """The paths are impulse responses. With several channels, ``primary`` is shaped (mic, reference, tap) and
    ``secondary`` (mic, speaker, tap).

    ``model`` is what a controller knows of the secondary path; it starts as an exact copy. ``taps`` is the control
    filter's default length. ``speaker_eta2`` and ``primary_limit`` switch on a Loudspeaker and a Saturation block, and
    ``sensor_noise`` is an RMS level at the error microphone. From ``change_at`` seconds the paths are ``changed``'s.
    """

    primary: Array = field(repr=False)
    secondary: Array = field(repr=False)
    fs: float
    name: str = "plant"
    model: Array = field(default=None, repr=False)  # type: ignore[arg-type]
    taps: int = 0
    speaker_eta2: float = math.inf
    primary_limit: float = math.inf
    sensor_noise: float = 0.0
    changed: Plant | None = None
    change_at: float | None = None
    wave_model: Any = field(default=None, repr=False)  # a WaveModel, where the plant can give sound-level maps

    def __post_init__(self) -> None:
        require(0 < self.fs <= MAX_RATE, f"the sample rate must be above 0 and at most {MAX_RATE} Hz.")
        require(self.speaker_eta2 > 0 and self.primary_limit > 0, "speaker_eta2 and primary_limit must be above 0.")
        require(0 <= self.sensor_noise < math.inf, "sensor noise is an RMS level, 0 or more.")
        paths = {"primary": self.primary, "secondary": self.secondary, "model": self.model}
        dimensions = 3 if np.ndim(self.primary) == 3 else 1
        for name, given in paths.items():
            path = np.array(self.secondary if given is None else given, float)
            check_response(path, dimensions)
            require(np.isfinite(path).all() and path.any(), f"the {name} path is all zeros, or holds NaN or infinity.")
            path.flags.writeable = False
            object.__setattr__(self, name, path)
        require(
            self.primary.shape[:-2] == self.secondary.shape[:-2] and self.model.shape[:-1] == self.secondary.shape[:-1],
            f"the paths disagree on their channels: primary {self.primary.shape}, secondary {self.secondary.shape}.",
        )
        if not self.taps:
            object.__setattr__(self, "taps", min(max(power_of_two(effective_length(self.primary, 1e-3)), 256), 8192))
        check_taps(self.taps)

    @classmethod
    def from_files(
        cls, primary: PathLike, secondary: PathLike, fs: float | None = None, *, stored_fs: float | None = None
    ) -> Plant:
        """Load both paths, as ``load_path`` does. ``fs`` may be left out if the files state it.

        For several channels, put ``{mic}`` and ``{reference}`` in the primary's name, and ``{mic}`` and ``{speaker}``
        in the secondary's: in the file's name, or where a variable or a column is chosen.
        """
        names = str(primary), str(secondary)
        if fs is None:
            rates = {read_path(fill_axes(name, {})).fs or stored_fs for name in names} - {None}
            if len(rates) != 1:
                stated = f"are at {' and '.join(f'{rate:g}' for rate in sorted(filter(None, rates)))} Hz"
                raise AntiphaseError(
                    f"the paths {stated if rates else 'store no sample rate'}. Give the rate, with --fs."
                )
            fs = rates.pop()
        assert fs is not None
        require(0 < fs <= MAX_RATE, f"the sample rate must be above 0 and at most {MAX_RATE} Hz.")
        first = load_paths(names[0], ("mic", "reference"), fs, stored_fs)
        second = load_paths(names[1], ("mic", "speaker"), fs, stored_fs)
        if first.shape[:2] == second.shape[:2] == (1, 1):
            first, second = first[0, 0], second[0, 0]
        return cls(first, second, fs, "measured")

    @property
    def is_multichannel(self) -> bool:
        return self.primary.ndim == 3

    @property
    def is_linear(self) -> bool:
        return self.speaker_eta2 == self.primary_limit == math.inf

    def but(self, **changes: Any) -> Plant:
        """A copy with some fields changed. The model stays as it is unless it is one of them."""
        return replace(self, **changes)

    def with_latency(self, samples: float) -> Plant:
        """Converters that delay the output. The model includes them, as a measured one would."""
        require(samples >= 0, "a latency cannot be negative.")
        later = self.changed.with_latency(samples) if self.changed else None
        return self.but(secondary=delayed(self.secondary, samples), model=delayed(self.model, samples), changed=later)

    def with_model_error(
        self, gain: float = 1.0, delay: float = 0.0, noise_db: float | None = None, seed: int = 0
    ) -> Plant:
        """A wrong model: scaled, late by ``delay`` samples, with white noise ``noise_db`` relative to its energy."""
        model = gain * delayed(self.model, delay)
        if noise_db is not None:
            noise = np.random.default_rng(seed).standard_normal(model.shape)
            model = model + noise * 10 ** (noise_db / 20) * np.linalg.norm(model) / np.linalg.norm(noise)
        return self.but(model=model)

    def with_secondary_shift(self, gain: float = 1.0, delay: float = 0.0) -> Plant:
        """The true secondary path scaled, and late by ``delay`` samples. The model stays."""
        return self.but(secondary=gain * delayed(self.secondary, delay))

    def changing(self, at: float, to: Plant) -> Plant:
        """A plant whose true paths become those of ``to`` after ``at`` seconds. The controller is not told."""
        require(to.fs == self.fs, f"a plant at {self.fs:g} Hz cannot change into one at {to.fs:g} Hz.")
        return self.but(changed=to, change_at=at)

    def disturbance(self, x: Array) -> Array:
        """The noise at the microphone for a whole clip. For training, where ``d`` is measured with the control off."""
        return causal_filter(self.primary, self.radiated(x))

    def radiated(self, x: Array) -> Array:
        return x if self.primary_limit == math.inf else self.primary_limit * np.tanh(x / self.primary_limit)

    def loudspeaker(self, y: Array) -> Array:
        if self.speaker_eta2 == math.inf:
            return y
        return np.sqrt(self.speaker_eta2 * np.pi / 2) * scipy.special.erf(y / np.sqrt(2 * self.speaker_eta2))

    def loudspeaker_slope(self, y: Array) -> Array:
        return np.exp(-(y**2) / (2 * self.speaker_eta2))

    def training_key(self) -> str | None:
        """Equal for plants on which training gives the same result."""
        return fingerprint(self.primary, self.model, float(self.fs), self.speaker_eta2, self.primary_limit)
