"""How much of each block a live controller's callback takes, at 16 kHz. It needs no sound card."""

import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from antiphase.studies import SoundCard
from antiphase.studies.sound_card.card import SWITCH_SECONDS, Stream
from antiphase.studies.sound_card.controller import Choice, LiveController, stand_in_path

FS, SECONDS, TAPS = 16_000, 20, 1024


def loads(system: str, block: int) -> np.ndarray:
    """Blocks come in real time, so the background has the time that it would have."""
    card = SoundCard(fs=FS, block=block, references=[1], mics=[2])
    recipe = Choice(system, FS, {}, {"taps": TAPS}, print).recipe(card, stand_in_path(card, 1), None)
    x = np.random.default_rng(0).normal(0, 0.05, FS * SECONDS)
    heard, played = np.column_stack([x, np.roll(x, 2 * block + 50)]), np.zeros((len(x), 1))
    path = stand_in_path(card, 1)[0, 0]
    with tempfile.TemporaryDirectory() as folder:
        stream, controller, began = Stream(card, Path(folder) / "a.wav"), LiveController(recipe, card), time.monotonic()
        stream._job, stream._aim = controller, 1.0
        for start in range(0, len(x) - block - len(path), block):
            time.sleep(max(began + start / FS - time.monotonic(), 0))
            stream.callback(heard[start : start + block], played[start : start + block], block, None, None)
            heard[start : start + block + len(path) - 1, 1] += np.convolve(played[start : start + block, 0], path)
        controller.close()
    return np.array(stream.seconds) * FS / block


if __name__ == "__main__":
    gc.disable()
    sys.setswitchinterval(SWITCH_SECONDS)
    print("| System | Block | Median | 99.9th percentile | Worst |\n| --- | ---: | ---: | ---: | ---: |")
    for system in sys.argv[1:] or ("fxnlms", "self-tuning"):
        for block in (32, 64, 128, 256):
            figures = np.percentile(loads(system, block), [50, 99.9, 100])
            print(f"| `{system}` | {block} | {' | '.join(f'{figure:.0%}' for figure in figures)} |", flush=True)
