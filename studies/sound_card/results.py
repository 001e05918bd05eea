"""What a live run leaves: the usual results, and a recorded pair with its paths, to replay."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import soundfile

from ...blocks.design.responses import as_matrix, filtered
from ...blocks.design.wiener import figures_by_taps
from ...runtime import Array, Run
from ...runtime.storage.results import results_folder
from ..evaluation import NO_CONTROL, PIECE
from ..interventions import SHORTEST_GAP_SECONDS, Intervention
from ..measuring import write_paths
from ..meter import Meter
from ..result import Result
from ..scores import scored_start
from ..single_run import write_run
from ..spool import Spool
from .card import SoundCard, Stream
from .controller import LiveController
from .paths import Measured

RECORDING = "recording.wav"
LONGEST_PAIR_SECONDS, WIENER_SECONDS = 120, 10


@dataclass
class Experiment:
    """``before`` is what was heard with the control off. Each of the ``stretches`` of control is a start and a stop."""

    card: SoundCard
    before: Array
    notes: list[str]
    stretches: list[list[int]] = field(default_factory=list)
    interventions: list[Intervention] = field(default_factory=list)

    def begin(self, paths: Measured, controller: LiveController) -> None:
        self.paths, self.controller, self.first_on_these_paths = paths, controller, len(self.stretches)

    @property
    def samples(self) -> int:
        return sum(stop - start for start, stop in self.stretches)

    def stepped_in(self, seconds: float, reason: str) -> None:
        end, found = self.samples / self.card.fs, self.interventions
        if found and end - seconds < found[-1].end + SHORTEST_GAP_SECONDS:
            found[-1] = found[-1]._replace(end=end)
        else:
            found.append(Intervention(max(end - seconds, 0), end, reason))


def _pair(experiment: Experiment, stream: Stream) -> tuple[Array, Array]:
    """The longest stretch since the paths were measured, less the loudspeakers' own sound."""
    card, paths = experiment.card, experiment.paths
    start, stop = max(
        [[0, 0], *experiment.stretches[experiment.first_on_these_paths :]], key=lambda one: one[1] - one[0]
    )
    x, e, played = card.split(stream.recorded(start, min(stop, start + round(LONGEST_PAIR_SECONDS * card.fs))))
    if len(e) < len(experiment.before):
        return tuple(card.split(experiment.before)[:2])  # type: ignore[return-value]
    d = e - filtered(as_matrix(paths.secondary.path), played)
    return x if paths.feedback is None else x - filtered(paths.feedback, played), d


def _replay(experiment: Experiment, folder: Path, out: Path, x: Array, d: Array) -> str:
    """Writes its files, and gives its command."""
    fs, paths, recipe = experiment.card.fs, experiment.paths, experiment.controller.recipe
    soundfile.write(folder / "disturbance.wav", d, round(fs), "FLOAT")
    soundfile.write(folder / "reference.wav", x if x.size else d, round(fs), "FLOAT")
    named = {
        "disturbance": "disturbance.wav",
        "secondary": write_paths(paths.secondary.path, fs, folder, "path", "mic"),
    }
    if paths.feedback is not None:
        named["feedback"] = write_paths(-paths.feedback, fs, folder, "feedback", "reference")
    options = " ".join(f'--{option} "{out / name}"' for option, name in named.items())
    taps = round(recipe.taps * fs / recipe.plant.fs)
    return f'antiphase run "{out / "reference.wav"}" {options} --drive-limit {experiment.card.limit:g} --taps {taps}'


def write_results(experiment: Experiment, stream: Stream, out: Path) -> Result:
    """The sound with no control is what was heard first, repeated."""
    card, recipe, total = experiment.card, experiment.controller.recipe, experiment.samples
    result, meter, before = Result(card.fs, 0, recipe.taps), Meter(card.fs, total), card.split(experiment.before)[1]
    with results_folder(out) as folder, contextlib.closing(Spool(folder)) as spool:
        for start, stop in experiment.stretches:
            while start < stop:
                done = meter.count
                count = min(PIECE, stop - start, (scored_start(total) if done < scored_start(total) else total) - done)
                x, e, played = card.split(stream.recorded(start, start + count))
                quiet = before[(done + np.arange(count)) % len(before)]
                meter.add(e, quiet, quiet, played, done >= scored_start(total))
                signals = {"x": x, "e": e, "y": -played, NO_CONTROL: quiet}
                signals = {name: one[:, 0] if one.shape[1] == 1 else one for name, one in signals.items() if one.size}
                spool.add(Run(card.fs, done, count, signals, dict.fromkeys(signals, 1)))
                start += count
        meter.fill(result)
        x, d = _pair(experiment, stream)
        taps, heard = round(recipe.taps * card.fs / recipe.plant.fs), slice(round(WIENER_SECONDS * card.fs))
        figures = figures_by_taps((x if x.size else d)[heard], d[heard], experiment.paths.secondary.path, [taps], 1)
        loads = np.array(stream.seconds) * card.fs / card.block
        result.taps, result.wiener_db, result.residual_db = taps, figures[taps], None
        result.interventions = tuple(experiment.interventions)
        result.nanoseconds_per_sample = 1e9 * np.median(loads) / card.fs
        result.notes = (
            f"The card had {stream.dropouts} dropout(s). A callback took {np.median(loads):.0%} of its block, and "
            f"{loads.max():.0%} at worst.",
            f"To try another system on it: {_replay(experiment, folder, out, x, d)} --system NAME --out DIR",
        )
        notes = [f"No control is the first {len(before) / card.fs:.0f} s, repeated.", *experiment.notes]
        write_run(folder, recipe, "a sound card", experiment.controller.graph, result, spool, notes).write(folder)
    return result
