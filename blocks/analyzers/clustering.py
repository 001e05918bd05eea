"""From features to a cluster's number. scikit-learn does the fitting."""

from __future__ import annotations

import math
from typing import Annotated, NamedTuple

import numpy as np

from ...runtime import (
    Array,
    Block,
    Context,
    Count,
    Element,
    Frame,
    Label,
    Reals,
    Rows,
    Scope,
    Signal,
    Simulation,
    Vector,
    Wiring,
    Within,
    require,
    squared_norm,
    state,
)
from ...runtime.language.rates import Input
from ...runtime.language.scope import Runnable
from ..signal.frames import FrameBuffer
from .features import NoiseFeatures

ALTERNATING = 0.2  # of a cluster's windows, which have one of another cluster beside them
Votes = Annotated[int, Within(1, 1024)]


class PCA(Block):
    """A fitted principal-component projection: z = components (v - mean).

    mean: The mean of the features that it was fitted to.
    components: A row, as long as ``mean``, for each output.

        g.y = b.PCA(np.zeros(64), np.eye(2, 64))(g.frame)
    """

    mean: Reals
    components: Rows

    def setup(self, context: Context) -> None:
        context.require(
            self.components.shape[1] == len(self.mean), "components has a row as long as mean for each output."
        )
        context.expect("v", len(self.mean))

    def output(self, v: Frame[Vector]) -> Vector:
        return self.components @ (v - self.mean)


class NearestCentre(Block):
    """The number of the cluster whose centre is nearest to v, as k-means assigns it.

    label = argmin |v - centres[k]|².

    centres: A row for each cluster.

        g.y = b.NearestCentre(np.eye(3, 64))(g.frame)
    """

    centres: Rows

    def setup(self, context: Context) -> None:
        context.expect("v", self.centres.shape[1])

    def output(self, v: Frame[Vector]) -> Label:
        nearest, least = 0, math.inf
        for k in range(len(self.centres)):
            distance = squared_norm(v - self.centres[k])
            if distance < least:
                nearest, least = k, distance
        return nearest


class MajorityVote(Block):
    """The commonest of the last few labels. On a tie, the present choice stays.

    frames: How many labels vote.

        g.y = b.MajorityVote(8)(b.Hold(64)(g.label))
    """

    frames: Votes = 8
    recent: Array = state()
    count: int = state(0)
    choice: int = state(0)

    def setup(self, context: Context) -> None:
        self.recent = np.full(self.frames, -1)

    def output(self, label: Frame[Label]) -> Label:
        self.recent[self.count % self.frames] = label
        self.count = (self.count + 1) % self.frames
        for candidate in self.recent:
            if candidate >= 0 and self.votes(candidate) > self.votes(self.choice):
                self.choice = int(candidate)
        return self.choice

    def votes(self, label: int) -> int:
        total = 0
        for other in self.recent:
            total += other == label
        return total


class _Renamed(Block):
    names: Reals

    def output(self, label: Frame[Label]) -> Label:
        return int(self.names[label])

    def caption(self) -> str:
        return "Group"


def alternating(runs: list[Array], clusters: int) -> Array:
    """A group's number for each cluster, from runs of labels. Clusters that keep following each other are one sound."""
    moves, groups = np.zeros((clusters, clusters)), np.arange(clusters)
    for labels in runs:
        np.add.at(moves, (labels[:-1], labels[1:]), 1)
    while True:
        members = groups == np.arange(clusters)[:, None]
        between = members @ (moves + moves.T) @ members.T
        shares = between / np.maximum(between.sum(axis=1, keepdims=True), 1) * (1 - np.eye(clusters))
        if shares.max() < ALTERNATING:
            return groups
        joining, joined = np.unravel_index(shares.argmax(), shares.shape)
        groups[groups == joining] = joined


class Clusters(NamedTuple):
    mean: Array
    components: Array
    centres: Array
    labels: Array


def window_features(features: Element, windows: Array, fs: float) -> Array:
    """The features of each row, from the same blocks that run in the loop."""
    g = Runnable(fs)
    g.window = Input(windows.shape[1], hop=1)
    g.features = features(g.window)
    return Simulation(g, record="features").feed(window=windows)["features"]


def fit_clusters(
    features: Array, clusters: int, components: int | None, *, standardise: bool = False, seed: int = 0
) -> Clusters:
    """PCA, unless ``components`` is None, and then k-means++. Standardising is folded into the projection."""
    from sklearn import cluster, decomposition

    require(len(features) >= clusters, f"{clusters} clusters need at least as many windows of sound.")
    mean, scale = features.mean(axis=0), features.std(axis=0) + 1e-9 if standardise else np.ones(features.shape[1])
    projection = np.eye(len(mean))
    if components is not None:
        pca = decomposition.PCA(min(components, *features.shape), random_state=seed)
        projection = pca.fit((features - mean) / scale).components_
    projection = projection / scale
    means = cluster.KMeans(clusters, n_init=10, random_state=seed).fit((features - mean) @ projection.T)
    return Clusters(mean, projection, means.cluster_centers_, means.labels_)


class NoiseClassifier(Wiring):
    """Tells which cluster of noise is sounding. The window just finished gives the label for the next.

    label = vote(nearest centre(components (features(window) - mean))).

    mean: Goes to its PCA block. ``fit_clusters`` gives this and the next two.
    components: Goes to its PCA block.
    centres: Goes to its NearestCentre block.
    features: The kind of NoiseFeatures.
    length: The samples in a window.
    votes: How many windows vote on the label.
    groups: The label that each cluster votes for. By default it is its own.

        g.y = b.NoiseClassifier(np.zeros(6), np.eye(3, 6), np.eye(3))(g.x)

    Source: the room paper, Figure 2.
    """

    mean: Reals
    components: Rows
    centres: Rows
    features: str = "entropy"
    length: Count = 512
    votes: Votes = 8
    groups: Reals | None = None

    def check(self) -> None:
        require(self.groups is None or len(self.groups) == len(self.centres), "groups has a label for each centre.")

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.frame = FrameBuffer(self.length)(x)
        g.description = NoiseFeatures(self.features)(g.frame)
        g.projected = PCA(self.mean, self.components)(g.description)
        g.nearest = NearestCentre(self.centres)(g.projected)
        return MajorityVote(self.votes)(g.nearest if self.groups is None else _Renamed(self.groups)(g.nearest))
