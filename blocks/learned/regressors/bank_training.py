"""Training the VMD classifier and the GBDT bank."""

from __future__ import annotations

import dataclasses

import numpy as np

from ....runtime import Array, require
from ...analyzers.clustering import NoiseClassifier, alternating, fit_clusters, window_features
from ...analyzers.features import NoiseFeatures, random_windows
from ...design.responses import causal_filter
from ...design.spectral import Designer, Noise
from ...plants.plant import Plant
from ...signal.frames import CrossFade
from ..clips import SHORTEST_CLIP, Clips
from ..model import FELL_BACK, TrainedModel
from .boosting import Boosting
from .kernel import FADE, LAGS, LITERAL_LAGS
from .rehearsal import WORTHWHILE, Rehearsal, Stage
from .trees import Trees

WINDOW = 512
MOST_WINDOWS, MOST_WINDOWS_A_CLIP = 2000, 200
MOST_STRETCHES = 12
SHARES_OF_THE_REST = (0.1, 1e-3)  # of all the sound, in a cluster's design, against being chosen for the wrong noise
SETBACK_DB = 0.2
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
    """Cluster the sound, then give each group of clusters that alternate a filter and up to ``trees`` trees in all.

    With ``literal``, there is no filter: trees alone map raw samples to the control signal.
    """
    require(1 <= clusters <= 64, "the bank takes 1 to 64 clusters.")
    boosting, random = Boosting(trees, depth, loss, early_stopping=early_stopping), np.random.default_rng(seed)
    each = int(np.clip(MOST_WINDOWS // len(clips.training), clusters, MOST_WINDOWS_A_CLIP))
    windows = np.concatenate(
        [random_windows(np.resize(c, max(len(c), WINDOW)), each, WINDOW, seed) for c, _ in clips.training]
    )
    described = window_features(NoiseFeatures(features), windows, plant.fs)
    found = fit_clusters(described, clusters, COMPONENTS[features], standardise=features == "modes", seed=seed)
    start, pooled = clips.pooled_filter(plant, taps)
    classifier = NoiseClassifier(found.mean, found.components, found.centres, features, WINDOW)
    rehearsal = Rehearsal(clips, plant, 0 * start if literal else start, WINDOW * classifier.votes + FADE)
    x = rehearsal.x
    nearest = classifier.but(votes=1).process(x, fs=plant.fs)[::WINDOW]
    parts = rehearsal.part[::WINDOW]
    groups = alternating([nearest[parts == part][2:] for part in np.unique(parts)], clusters)
    labels = classifier.but(groups=groups).process(x, fs=plant.fs)
    mix = CrossFade(clusters, FADE).process(labels, fs=plant.fs)
    arrays = {"mean": found.mean, "components": found.components, "centres": found.centres, "groups": groups}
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
        kinds = f"The {clusters} clusters form {len(set(groups))} group(s) that alternate within one sound."
        notes = [f"{kinds} {own} have a filter of their own; the rest share the one for all the sound."]
    kept = [len(one) + len(other) for one, other in zip(before, after, strict=True)]
    notes.insert(0, f"Trees kept by each cluster: {', '.join(map(str, kept))}.")
    arrays |= Trees.of(before).stored("before") | Trees.of(after).stored("after")
    settings = {"features": features, "literal": literal, "trees": kept, FELL_BACK: not (literal or own or any(kept))}
    return TrainedModel("vmd-gbdt", plant, taps, arrays, settings, notes)


def train_selection(clips: Clips, plant: Plant, taps: int, seed: int = 0, *, clusters: int = 9) -> TrainedModel:
    """For selective fixed-filter control: a filter for each cluster of band energies, and no trees."""
    model = train_bank(clips, plant, taps, seed, clusters=clusters, features="bands", trees=0)
    return dataclasses.replace(model, kind="sfanc", notes=model.notes[1:])


def _cluster_filters(rehearsal: Rehearsal, x: Array, mix: Array, start: Array, pooled: Noise) -> tuple[Array, Array]:
    """A filter for each cluster's sound, and their output.

    One is kept if it beats the shared filter on validation sound, and leaves no recording of that sound much worse.
    """
    designer, labels = Designer(rehearsal.plant, len(start)), mix.argmax(axis=1)
    filters, y = np.tile(start, (mix.shape[1], 1)), causal_filter(start, x)

    def losses(y: Array) -> Array:
        return rehearsal.validation_losses(rehearsal.error(y), rehearsal.part, 0)

    shared, least, allowed = y, losses(y).sum(), 10 ** (SETBACK_DB / 10) * losses(y)
    for cluster in range(len(filters)):
        stretches = rehearsal.stretches(x, labels == cluster)[:MOST_STRETCHES]
        noises = [clip.noise(designer) for clip in stretches if len(clip.x) >= SHORTEST_CLIP]
        if not any(noise.power > 0 for noise in noises):
            continue
        noise, others = designer.pooled(noises), y
        for share in SHARES_OF_THE_REST:
            own = designer.design(noise + pooled * share)
            trial = others + mix[:, cluster] * (causal_filter(own, x) - shared)
            if (found := losses(trial)).sum() < WORTHWHILE * least and (found <= allowed).all():
                filters[cluster], y, least = own, trial, found.sum()
    return filters, y
