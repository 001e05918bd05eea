"""A paper's results: tuned baselines, curves of 200 runs, a map of stability, an ablation and a LaTeX table."""

from pathlib import Path

import numpy as np

from antiphase import blocks as b
from antiphase.graphs import replace, system
from antiphase.studies import Log, compare, evaluate, plot_learning, sweep

out, duct = Path("out/paper"), b.named_plant("duct").but(snr_db=40)
out.mkdir(parents=True, exist_ok=True)

# Each rule gets the step that serves it best on other seeds, so that none is a straw man.
rules = {"FxLMS": b.FxLMS(duct.model), "FxNLMS": b.FxNLMS(duct.model), "FxAP": b.FxAP(duct.model)}
comparison = compare(rules, b.AirConditioner(), duct, seeds=range(200), seconds=2, tune={"step": Log(1e-4, 1.0)})
comparison.plot(style="one-column").savefig(out / "curves.pdf")
(out / "table.tex").write_text(comparison.latex(["system", "tuned", "nmse_db", "wiener_db", "taps"]), "utf-8")

# At 200 Hz, a model that is five samples late is 90 degrees out.
grid = {"step": np.geomspace(3e-4, 0.1, 8), "plant.model_delay": np.arange(-8, 9)}
table = sweep(b.FxNLMS(duct.model, 8), b.Tone(200, 0.1), grid, duct, seconds=3, wiener=False)
table.plot_map("step", "plant.model_delay", style="one-column").savefig(out / "map.pdf")

# The duct paper's hybrid, and each of its branches alone, in a duct that warms up.
g = system("hybrid", b.AirConditioner(), duct.changing(4, b.Duct(sound_speed=350).plant()))
parts = {
    "hybrid": g,
    "adaptive branch": replace(g, {"y.mixed": g.y.asl}),
    "network branch": replace(g, {"y.mixed": g.y.cnn}),
}
ablation = {name: evaluate(graph, duct.taps, seconds=10) for name, graph in parts.items()}
plot_learning(ablation, style="two-column").savefig(out / "ablation.pdf")

print(comparison, *(f"{name}: {result.headline()}" for name, result in ablation.items()), sep="\n")
