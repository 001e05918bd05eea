"""A run's signals on disk, written and read in pieces."""

from __future__ import annotations

import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import numpy as np
import soundfile

from ..runtime import AntiphaseError, Array, Run
from .evaluation import NO_CONTROL, SIGNALS

PIECE = 2**15
FORMAT_VERSION = 1
LARGEST_WAV_BYTES = 2**32 - 2**20


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, IO[bytes]] = {}
        self.shapes: dict[str, tuple[int, ...]] = {}
        self.peaks: dict[str, float] = {}
        self.rows: dict[str, int] = {}
        self.rates: dict[str, float] = {}

    def close(self) -> None:
        for file in self.files.values():
            file.close()

    def add(self, run: Run) -> None:
        for name, signal in ((name, run[name].real) for name in (*SIGNALS, NO_CONTROL) if name in run):
            if name not in self.files:
                self.files[name], self.shapes[name] = tempfile.TemporaryFile(dir=self.folder), signal.shape[1:]  # noqa: SIM115
            self.files[name].write(np.asarray(signal, "<f8").tobytes())
            self.peaks[name] = max(self.peaks.get(name, 0.0), float(np.abs(signal).max(initial=0)))
            self.rows[name], self.rates[name] = self.rows.get(name, 0) + len(signal), run.rate(name)

    def pieces(self, name: str, start: int = 0) -> Iterator[Array]:
        file, row_bytes = self.files[name], 8 * int(np.prod(self.shapes[name]))
        file.seek(start * row_bytes)
        while content := file.read(PIECE * row_bytes):
            yield np.frombuffer(content, "<f8").reshape(-1, *self.shapes[name])

    def tail(self, name: str, seconds: float) -> Array:
        return np.concatenate(list(self.pieces(name, max(self.rows[name] - round(seconds * self.rates[name]), 0))))

    def write_before_and_after(self) -> float:
        """The error without control and with it, as WAV files at one gain, which is 1 unless either would clip.

        Returns the gain.
        """
        gain = min(1.0, 0.999 / max(self.peaks[NO_CONTROL], self.peaks["e"], 1e-30))
        self._write_wav(NO_CONTROL, self.folder / "before.wav", gain)
        self._write_wav("e", self.folder / "after.wav", gain)
        return gain

    def _write_wav(self, name: str, path: Path, gain: float) -> None:
        """As 32-bit floats, so that a quiet run keeps its detail."""
        channels = int(np.prod(self.shapes[name]))
        kind = "WAV" if 4 * channels * self.rows[name] < LARGEST_WAV_BYTES else "RF64"
        try:
            with soundfile.SoundFile(path, "w", round(self.rates[name]), channels, "FLOAT", format=kind) as file:
                for piece in self.pieces(name):
                    file.write(gain * piece)
        except soundfile.LibsndfileError as error:
            raise AntiphaseError(f"{path.name} could not be written: {error.error_string} Is the disk full?") from None

    def write_npz(self, path: Path) -> None:
        with zipfile.ZipFile(path, "w") as archive:
            for name, shape in self.shapes.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(
                        member, {"descr": "<f8", "fortran_order": False, "shape": (self.rows[name], *shape)}
                    )
                    for piece in self.pieces(name):
                        member.write(piece.tobytes())
            for name, value in (("fs", self.rates["e"]), ("version", FORMAT_VERSION)):
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, value)
