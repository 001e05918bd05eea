"""Training the VMD classifier and the GBDT bank."""

from __future__ import annotations

import numpy as np

from ....runtime import Array, require
from ...analyzers.clustering import NoiseClassifier, fit_clusters, window_features
from ...analyzers.features import NoiseFeatures, random_windows
from ...design.responses import causal_filter
from ...design.spectral import Designer, Noise, noise_spectrum
from ...plants.plant import Plant
from ...signal.frames import CrossFade
from ..clips import Clips
from ..model import TrainedModel
from .boosting import Boosting
from .kernel import FADE, LAGS, LITERAL_LAGS
from .rehearsal import WORTHWHILE, Rehearsal, Stage
from .trees import Trees

WINDOW = 512
MOST_WINDOWS = 2000
COMPONENTS = {"entropy": 3, "modes": 8, "bands": 12}


def train_bank(
    clips: Clips,
    plant: Plant,
    taps: int,
    seed: int = 0,
    *,
    clusters: int = 9,
    features: str = "entropy",
    trees: int = 500,
    depth: int = 4,
    loss: str = "huber",
    literal: bool = False,
    early_stopping: bool = True,
) -> TrainedModel:
    """Cluster the sound, then give each cluster a filter and up to ``trees`` trees in all.

    With ``literal``, there is no filter: trees alone map raw samples to the control signal, as the paper reads.
    """
    require(1 <= clusters <= 64, "the bank takes 1 to 64 clusters.")
    boosting, random = Boosting(trees, depth, loss, early_stopping=early_stopping), np.random.default_rng(seed)
    each = int(np.clip(MOST_WINDOWS // len(clips.training), clusters, 200))
    windows = np.concatenate(
        [random_windows(np.resize(c, max(len(c), WINDOW)), each, WINDOW, seed) for c, _ in clips.training]
    )
    described = window_features(NoiseFeatures(features), windows, plant.fs)
    found = fit_clusters(described, clusters, COMPONENTS[features], standardise=features == "modes", seed=seed)
    start, pooled = clips.pooled_filter(plant, taps)
    rehearsal = Rehearsal(clips, plant, 0 * start if literal else start)
    x = rehearsal.x
    labels = NoiseClassifier(found.mean, found.components, found.centres, features).process(x, fs=plant.fs)
    mix = CrossFade(clusters, FADE).process(labels, fs=plant.fs)
    arrays = {"mean": found.mean, "components": found.components, "centres": found.centres}
    if literal:
        after = boosting.run(Stage(rehearsal, x, 0 * x, np.ones_like(x), LITERAL_LAGS), mix, random)[0]
        before, notes = [[] for _ in after], []  # type: ignore[var-annotated]
    else:
        # Where only the loudspeaker saturates, trees before the filter would take work that those after it do better.
        first = Boosting(0) if plant.primary_limit == np.inf else boosting
        before, gain = first.run(Stage(rehearsal, x, x, x, LAGS, then=start), mix, random)
        arrays["filters"], linear = _cluster_filters(rehearsal, x + x * gain, mix, start, pooled)
        boosting.trees -= max(map(len, before))
        after = boosting.run(Stage(rehearsal, linear, linear, linear, LAGS), mix, random)[0]
        own = sum(not np.array_equal(weights, start) for weights in arrays["filters"])
        notes = [f"{own} of {clusters} clusters have a filter of their own; the rest share the one for all the sound."]
    kept = [len(one) + len(other) for one, other in zip(before, after, strict=True)]
    notes.insert(0, f"Trees kept by each cluster: {', '.join(map(str, kept))}.")
    arrays |= Trees.of(before).stored("before") | Trees.of(after).stored("after")
    return TrainedModel(
        "vmd-gbdt", plant, taps, arrays, {"features": features, "literal": literal, "trees": kept}, notes
    )


def _cluster_filters(rehearsal: Rehearsal, x: Array, mix: Array, start: Array, pooled: Noise) -> tuple[Array, Array]:
    """A filter for each cluster's spectrum, where that beats the shared one on validation sound; and their output."""
    designer, labels = Designer(rehearsal.plant, len(start)), mix.argmax(axis=1)
    filters, y = np.tile(start, (mix.shape[1], 1)), causal_filter(start, x)
    shared, loss = y, rehearsal.validation_loss(rehearsal.error(y))
    for cluster in range(len(filters)):
        members = (x * rehearsal.weights**0.5 * mix[:, cluster])[rehearsal.training]
        if not (members.any() and (labels[~rehearsal.training] == cluster).any()):
            continue
        noise = designer.noise(noise_spectrum(members))
        own = designer.design(noise * (1 / noise.power) + pooled * 0.1)
        trial = y + mix[:, cluster] * (causal_filter(own, x) - shared)
        if (found := rehearsal.validation_loss(rehearsal.error(trial))) < WORTHWHILE * loss:
            filters[cluster], y, loss = own, trial, found
    return filters, y
