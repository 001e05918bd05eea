"""A paper's figure and table: four controllers on impulsive noise, over 50 runs."""

from antiphase import blocks as b
from antiphase.studies import compare

duct = b.named_plant("duct")
systems = {
    "FxLMS, μ = 0.002": b.FxLMS(duct.model, step=0.002),
    "FxNLMS": b.FxNLMS(duct.model),
    "FxGMN": b.FxGMN(duct.model),
    "Subband FxLMS": b.SubbandFxLMS(duct.model),
}
noise = {"alpha = 1.6": b.AlphaStable(1.6, scale=0.02)}
comparison = compare(systems, noise, duct, seeds=range(50), seconds=4)

if __name__ == "__main__":
    comparison.save("out/monte_carlo", figures="pdf")  # with anr-1.pdf and comparison.tex
    print(comparison.markdown())
