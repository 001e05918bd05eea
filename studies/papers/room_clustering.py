"""The room paper's section 4.1: how well the features tell the noises apart."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ... import blocks as b
from ...blocks.learned.regressors.bank_training import COMPONENTS
from ...runtime import Array
from ..noisex import TEN
from ..plots import plot_lines
from .claims import Claim, Findings
from .lab import Lab

FS, CLUSTERS = 8000.0, 9
CLEAR = 0.02  # in V-measure: more than the spread over seeds
VARIANTS = {
    "(a) raw": (None, None),
    "(b) raw + PCA": (None, 6),
    "(c) VMD": ("entropy", None),
    "(d) VMD + PCA": ("entropy", COMPONENTS["entropy"]),
    "VMD with mode frequencies and energies + PCA": ("modes", COMPONENTS["modes"]),
    "band energies + PCA, no VMD": ("bands", COMPONENTS["bands"]),
}


def cluster_scores(
    clips: Sequence[Array],
    kind: str | None,
    components: int | None,
    *,
    windows: int = 200,
    length: int = 512,
    modes: int = 6,
) -> dict[str, float]:
    """The paper's five indicators against each window's noise, as means over three k-means seeds."""
    from sklearn import metrics

    rows = np.concatenate([b.random_windows(clip, windows, length, seed) for seed, clip in enumerate(clips)])
    features = b.window_features(b.NoiseFeatures(kind, modes) if kind else b.Normalise(min_max=True), rows, FS)
    truth = np.repeat(np.arange(len(clips)), windows)
    found = [
        b.fit_clusters(features, CLUSTERS, components, standardise=kind == "modes", seed=seed).labels
        for seed in range(3)
    ]
    indicators = {
        "V-measure": metrics.v_measure_score,
        "RI": metrics.rand_score,
        "ARI": metrics.adjusted_rand_score,
        "NMI": metrics.normalized_mutual_info_score,
        "AMI": metrics.adjusted_mutual_info_score,
    }
    return {name: float(np.mean([score(truth, labels) for labels in found])) for name, score in indicators.items()}


def clustering(lab: Lab) -> Findings:
    lab.need(*TEN)
    windows = lab.by_size(200, 60, 6)
    findings = Findings(
        f"{windows} random windows from the first 10 s of each of ten NOISEX noises, at 8 kHz, in 9 clusters. The "
        "paper gives these results only as figures, so its claims are comparisons. A difference counts if it is above "
        f"{CLEAR}."
    )
    clips = [lab.clip(name, FS, 10) for name in TEN]

    def scores(kind: str | None, components: int | None, length: int = 512, modes: int = 6) -> dict[str, float]:
        options = {"windows": windows, "length": length, "modes": modes}
        return lab.once(
            ["clustering", clips, kind, components, options], lambda: cluster_scores(clips, kind, components, **options)
        )

    table = {name: scores(*variant) for name, variant in VARIANTS.items()}
    findings.tables["Five indicators"] = [{"features": name, **row} for name, row in table.items()]
    raw, raw_pca, vmd, vmd_pca = (row["V-measure"] for row in list(table.values())[:4])
    for text, gain in (
        ("PCA helps raw windows", raw_pca - raw),
        ("VMD helps", vmd - raw),
        ("PCA helps VMD", vmd_pca - vmd),
    ):
        findings.claims.append(
            Claim("4.1", f"{text} (gain in V-measure)", 0.0, gain, None, "windows of 512, 6 modes", "above", CLEAR)
        )
    sweeps = {
        "window length": (
            512,
            {
                n: scores("entropy", 3, length=n)
                for n in lab.by_size((128, 256, 512, 1024, 2048), (256, 512, 1024), (256, 512))
            },
        ),
        "mode count": (
            6,
            {n: scores("entropy", 3, modes=n) for n in lab.by_size(range(2, 11), range(4, 9, 2), range(4, 7, 2))},
        ),
    }
    for name, (chosen, rows) in sweeps.items():
        findings.tables[f"Against {name}"] = [{name: value, **row} for value, row in rows.items()]
        lines = {
            indicator: (list(rows), [row[indicator] for row in rows.values()])
            for indicator in ("V-measure", "RI", "ARI", "AMI")
        }
        findings.figures[name.replace(" ", "-")] = plot_lines(lines, name.capitalize(), "Score")
        best = max(rows, key=lambda value: rows[value]["V-measure"])
        short = rows[best]["V-measure"] - rows[chosen]["V-measure"]
        findings.claims.append(
            Claim(
                "4.1",
                f"the best {name} is {chosen} (V-measure short of the best)",
                0.0,
                short,
                None,
                f"ours is {best}",
                slack=CLEAR,
            )
        )
    return findings
