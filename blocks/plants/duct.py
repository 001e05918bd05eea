"""A square duct with one right-angle bend, as a chain of acoustic two-ports. It holds for plane waves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from ...runtime import Array, check_rate, require
from .plant import Plant

GRID = 2**16
OVERSAMPLING = 4
AIR_VISCOSITY = 1.5e-5  # m²/s
THERMAL_FACTOR = 1.475  # 1 + (gamma - 1)/√Pr
ROUGHNESS = 3.0  # wall loss against that of a smooth wall
BEND_INERTANCE = 0.559  # in duct widths
END_CORRECTION = 0.6133  # in radii, for an unflanged pipe
END_RESISTANCE = 1.5045
SPEAKER_RESONANCE = 50.0  # Hz
CONVERTER_CORNER = 3 / 8  # of the sample rate
SHORTEST_SECONDS, CROSSINGS = 0.128, 12  # of the primary path; the second counts sound's trips along the duct
PRIMARY_TAPS = GRID // 4  # at most, so that echoes do not wrap round the transform


@dataclass(frozen=True)
class Duct:
    """Positions are metres from the fan. The reference is the wave that the fan launches.

    The secondary path includes the loudspeaker (a 2nd-order high-pass at 50 Hz), two 4th-order converter low-passes at
    3/8 of the sample rate, and one sample of latency. The primary path is tapered to zero between there and fs/2.
    """

    bend: float = 1.6
    speaker: float = 2.6
    mic: float = 3.2
    end: float = 3.6
    width: float = 0.10
    fan_reflection: float = 0.3
    sound_speed: float = 343.0

    def __post_init__(self) -> None:
        require(
            0 < self.bend <= self.speaker <= self.mic <= self.end <= 1000, "the order is fan, bend, speaker, mic, end."
        )
        require(self.width > 0 and self.sound_speed > 0, "the width and the speed of sound must be above 0.")
        require(-1 < self.fan_reflection < 1, "the fan's reflection lies between -1 and 1.")

    def plant(self, fs: float = 4000.0, name: str = "duct") -> Plant:
        """The paths from the fan and from the loudspeaker to the error microphone."""
        check_rate(fs)
        crossing = self.end / self.sound_speed * fs
        require(2 * crossing < PRIMARY_TAPS, f"sound takes {crossing:.0f} samples to cross this duct. Lower the rate.")
        length = round(max(SHORTEST_SECONDS * fs, CROSSINGS * crossing))
        return Plant(
            self.from_fan(self.mic, fs)[:length],
            self.from_speaker(self.mic, fs)[: length // 2],
            fs,
            name,
            taps=length // 2,
        )

    def from_fan(self, position: float, fs: float = 4000.0) -> Array:
        """The pressure at a position, per wave launched by the fan."""
        frequencies, s = _grid(fs)
        pressure, flow = self._standing_wave(s, 0.0)
        launched = (pressure + self._fan_impedance * flow) / (1 + self._fan_impedance)
        taper = np.cos(np.pi / 2 * np.clip((frequencies / fs - CONVERTER_CORNER) / (0.5 - CONVERTER_CORNER), 0, 1)) ** 2
        return np.fft.irfft(taper * self._standing_wave(s, position)[0] / launched)[:PRIMARY_TAPS]

    def from_speaker(self, position: float, fs: float = 4000.0) -> Array:
        """The pressure at a position, upstream or downstream, per controller output."""
        _, s = _grid(OVERSAMPLING * fs)  # sampled from the continuous response, so nothing comes before the sound
        downstream, upstream = self._standing_wave(s, self.speaker), self._reverse_wave(s, self.speaker)
        at_speaker = 2 / (downstream[1] / downstream[0] + upstream[1] / upstream[0])
        if position >= self.speaker:
            carried = self._standing_wave(s, position)[0] / downstream[0]
        else:
            carried = self._reverse_wave(s, position)[0] / upstream[0]
        high_pass = _response(s, 2, SPEAKER_RESONANCE, "highpass")
        electronics = high_pass * _response(s, 4, CONVERTER_CORNER * fs, "lowpass") ** 2 * np.exp(-s / fs)
        return np.fft.irfft(at_speaker * carried * electronics)[: GRID // 2 : OVERSAMPLING] * OVERSAMPLING

    @property
    def _fan_impedance(self) -> float:
        return (1 + self.fan_reflection) / (1 - self.fan_reflection)

    def _standing_wave(self, s: Array, position: float) -> Array:
        """Pressure and flow at a position, for unit flow out of the open end."""
        mass = s * END_CORRECTION * self.width / np.sqrt(np.pi) / self.sound_speed
        return self._carry(
            s, np.array([mass * END_RESISTANCE / (mass + END_RESISTANCE), np.ones_like(s)]), self.end, position
        )

    def _reverse_wave(self, s: Array, position: float) -> Array:
        """Pressure and flow towards the fan, for unit flow into it."""
        return self._carry(s, np.array([np.full_like(s, self._fan_impedance), np.ones_like(s)]), 0.0, position)

    def _carry(self, s: Array, wave: Array, start: float, stop: float) -> Array:
        require(0 <= stop <= self.end, f"a position in this duct lies from 0 to {self.end:g} m.")
        if not min(start, stop) < self.bend <= max(start, stop):
            return self._straight(s, wave, abs(stop - start))
        pressure, flow = self._straight(s, wave, abs(self.bend - start))
        series, shunt = s * BEND_INERTANCE * self.width / (2 * self.sound_speed), s * self.width / self.sound_speed
        pressure = pressure + series * flow
        flow = flow + shunt * pressure
        return self._straight(s, np.array([pressure + series * flow, flow]), abs(stop - self.bend))

    def _straight(self, s: Array, wave: Array, length: float) -> Array:
        loss = ROUGHNESS * 2 / (self.width * self.sound_speed) * np.sqrt(AIR_VISCOSITY * s.imag / 2) * THERMAL_FACTOR
        angle = (s / self.sound_speed + loss * (1 + 1j)) * length
        return np.cosh(angle) * wave + np.sinh(angle) * wave[::-1]


SHORT_DUCT = Duct(bend=0.1, speaker=0.15, mic=0.75, end=1.15)


def _grid(fs: float) -> tuple[Array, Array]:
    frequencies = np.maximum(np.fft.rfftfreq(GRID, 1 / fs), 1e-6)
    return frequencies, 2j * np.pi * frequencies


def _response(s: Array, order: int, corner: float, kind: str) -> Array:
    return scipy.signal.freqs(*scipy.signal.butter(order, 2 * np.pi * corner, kind, analog=True), s.imag)[1]
