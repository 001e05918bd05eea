"""The files of a plant, or of a set of fits, brought to one rate."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...runtime import AntiphaseError, Array, check_rate, require
from ...runtime.storage.files import PathLike
from ..design.resampling import delay_needed, resample_path
from .paths import read_paths

AXES = {
    "primary": ("fit", "mic", "reference"),
    "secondary": ("fit", "mic", "speaker"),
    "model": ("fit", "mic", "speaker"),
    "feedback": ("fit", "reference", "speaker"),
}


def read_plants(
    names: Mapping[str, PathLike | None], fs: float | None, stored_fs: float | None, *, may_delay: bool = True
) -> list[dict[str, Any]]:
    """Plant's arguments for each fit.

    Resampling rings before a path's start, and what comes before time 0 cannot be kept. So where that matters, every
    path to the error microphone is delayed alike, which a feedforward controller cannot tell.
    """
    stored = {role: read_paths(str(name), AXES[role], stored_fs or fs) for role, name in names.items() if name}
    if fs is None:
        rates: set[Any] = {path.fs or stored_fs for paths in stored.values() for path in paths.flat} - {None}
        if len(rates) != 1:
            stated = f"are at {' and '.join(f'{rate:g}' for rate in sorted(rates))} Hz"
            raise AntiphaseError(f"the paths {stated if rates else 'store no sample rate'}. Give the rate, with --fs.")
        fs = float(rates.pop())
    check_rate(fs)
    fits = max(map(len, stored.values()), default=1)
    counts = ", ".join(f"{role} {len(paths)}" for role, paths in stored.items())
    require(all(len(paths) in (1, fits) for paths in stored.values()), f"the paths disagree on their fits: {counts}.")
    unstated = stored_fs or fs
    to_mic = [path for role, paths in stored.items() if role != "feedback" and may_delay for path in paths.flat]
    delay = max((delay_needed(path.taps, path.fs or unstated, fs) for path in to_mic), default=0)
    notes = [_described(role, names[role], paths, fs, stored_fs) for role, paths in stored.items()]
    if delay:
        notes.append(
            f"All paths to the error microphone are delayed by {delay} samples ({1000 * delay / fs:.3g} ms), so that "
            "resampling keeps their starts. The lead is unchanged, but a feedback loop meets that delay."
        )
    matrices = {
        role: _matrices(paths, unstated, fs, delay * (role != "feedback"), fits) for role, paths in stored.items()
    }
    return [
        {role: each[fit] for role, each in matrices.items()} | {"fs": fs, "notes": tuple(notes)} for fit in range(fits)
    ]


def _matrices(paths: Array, unstated: float, fs: float, delay: int, fits: int) -> Array:
    rows = [resample_path(path.taps, path.fs or unstated, fs, delay) for path in paths.flat]
    length = max(map(len, rows))
    padded = np.array([np.pad(row, (0, length - len(row))) for row in rows]).reshape(*paths.shape, length)
    return np.broadcast_to(padded, (fits, *padded.shape[1:]))


def _described(role: str, name: Any, paths: Array, fs: float, stored_fs: float | None) -> str:
    why = "as given" if stored_fs else "the rate of the run"
    assumed = f"taken to be at {stored_fs or fs:g} Hz, {why}, since it states no rate"
    found = dict.fromkeys(f"at {path.fs:g} Hz, by {path.origin}" if path.fs else assumed for path in paths.flat)
    is_resampled = any((path.fs or stored_fs or fs) != fs for path in paths.flat)
    lines = [
        f"The {role} path {Path(name).name} is {' or '.join(found)}.",
        *max((p.notes for p in paths.flat), key=len),
    ]
    return " ".join([*lines, f"It is resampled to {fs:g} Hz."] if is_resampled else lines)
