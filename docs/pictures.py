"""Makes the pictures in docs/images. Run by ``make docs``."""

import contextlib
import runpy
import shutil
import tempfile
from pathlib import Path

from antiphase import blocks as b
from antiphase.graphs import draw, system
from antiphase.studies import evaluate, plot_learning

IMAGES = Path(__file__).resolve().parent / "images"

duct = b.named_plant("duct")
noise = b.NoiseSource(b.AirConditioner().process(samples=64_000), band=(50, 1500))
warming = duct.changing(6, b.Duct(sound_speed=350).plant())
results = {name: evaluate(system(name, noise, warming), 256) for name in ("fxnlms", "cnn-gru", "hybrid")}
plot_learning(results).savefig(IMAGES / "result.png", dpi=120)
draw(system("fxnlms", b.AirConditioner()), IMAGES / "fxnlms.svg")
draw(system("hybrid", noise), IMAGES / "hybrid.svg", opened=["y"])
textbook = system(b.FxLMS(duct.model, step=1e-4), b.WhiteNoise(0.1), duct)
draw(textbook, IMAGES / "fxlms.svg", opened=["y"], style="one-column")
draw(system("asl-fxlms", noise), IMAGES / "asl-branch.svg", inside="y.asl", style="two-column")

with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
    for example in sorted(
        path for path in (IMAGES.parents[1] / "examples").glob("*.py") if "out/examples" in path.read_text("utf-8")
    ):
        runpy.run_path(str(example), run_name="__main__")
    shutil.copytree(
        "out/examples", IMAGES, dirs_exist_ok=True, ignore=shutil.ignore_patterns("own_block.svg", "kalman.svg")
    )
