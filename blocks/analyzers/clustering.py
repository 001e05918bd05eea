"""From features to a cluster's number. scikit-learn does the fitting."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...runtime import Array, Block, Context, Element, Frame, Label, Scope, Signal, Vector, Wiring, require, state
from ...runtime.arithmetic import Input
from ...runtime.signals import System
from ...runtime.simulation import Simulation
from ..signal.frames import FrameBuffer
from .features import NoiseFeatures


class PCA(Block):
    """z = components (v - mean): a fitted principal-component projection."""

    mean: Array
    components: Array
    projected: Array = state()

    def setup(self, context: Context) -> None:
        context.require(
            self.components.shape[1:] == self.mean.shape, "components has a row as long as mean for each output."
        )
        context.expect("v", len(self.mean))
        self.projected = np.zeros(len(self.components))

    def output(self, v: Frame[Vector]) -> Vector:
        for i in range(len(self.projected)):
            self.projected[i] = 0.0
            for j in range(len(v)):
                self.projected[i] += self.components[i, j] * (v[j] - self.mean[j])
        return self.projected


class NearestCentre(Block):
    """k-means assignment: the number of the nearest row of ``centres``."""

    centres: Array

    def setup(self, context: Context) -> None:
        context.require(self.centres.ndim == 2 and self.centres.size, "centres has a row for each cluster.")
        context.expect("v", self.centres.shape[1])

    def output(self, v: Frame[Vector]) -> Label:
        nearest, least = 0, math.inf
        for k in range(len(self.centres)):
            distance = 0.0
            for j in range(len(v)):
                distance += (v[j] - self.centres[k, j]) ** 2
            if distance < least:
                nearest, least = k, distance
        return nearest


class MajorityVote(Block):
    """The commonest of the last ``frames`` labels. On a tie the present choice stays."""

    frames: int = 8
    recent: Array = state()
    count: int = state(0)
    choice: int = state(0)

    def check(self) -> None:
        require(self.frames >= 1, "a vote needs at least one frame.")

    def setup(self, context: Context) -> None:
        self.recent = np.full(self.frames, -1)

    def output(self, label: Frame[Label]) -> Label:
        self.recent[self.count % self.frames] = label
        self.count += 1
        for candidate in self.recent:
            if candidate >= 0 and self.votes(candidate) > self.votes(self.choice):
                self.choice = int(candidate)
        return self.choice

    def votes(self, label: int) -> int:
        total = 0
        for other in self.recent:
            total += other == label
        return total


class Clusters(NamedTuple):
    mean: Array
    components: Array
    centres: Array
    labels: Array


def window_features(features: Element, windows: Array, fs: float) -> Array:
    """The features of each row, from the same blocks that run in the loop."""
    g = System(fs)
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
    """The room paper's classifier. The window just finished gives the label for the next."""

    mean: Array
    components: Array
    centres: Array
    features: str = "entropy"
    length: int = 512
    votes: int = 8

    def wire(self, g: Scope, x: Signal) -> Signal:
        g.frame = FrameBuffer(self.length)(x)
        g.description = NoiseFeatures(self.features)(g.frame)
        g.projected = PCA(self.mean, self.components)(g.description)
        g.nearest = NearestCentre(self.centres)(g.projected)
        return MajorityVote(self.votes)(g.nearest)
