"""Gradient boosting through the secondary path. scikit-learn fits each tree."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from ....runtime import Array, require
from ....runtime.progress import progress_bar
from .rehearsal import WORTHWHILE, Stage

LOSSES = ("huber", "squared", "absolute")
KNEES = {"huber": 0.9, "absolute": 0.05}  # the quantile of the errors above which a loss grows only linearly
ROWS_PER_TREE = 6000
PATIENCE, PROGRESS = 12, 0.995  # it stops unless that many rounds bring the validation loss down to this share


@dataclass
class Boosting:
    trees: int = 500
    depth: int = 4
    loss: str = "huber"
    rate: float = 0.4
    early_stopping: bool = True

    def __post_init__(self) -> None:
        require(self.loss in LOSSES, f"the loss is one of {', '.join(LOSSES)}, not {self.loss!r}.")
        require(0 <= self.trees <= 10_000 and 1 <= self.depth <= 16, "it takes up to 10,000 trees, of depth 1 to 16.")

    def robust_weights(self, size: Array) -> Array:
        """ψ(e)/e, where ψ is the loss's slope and ``size`` is |e| against its clip's."""
        if self.loss not in KNEES:
            return np.ones_like(size)
        knee = np.quantile(size[::16], KNEES[self.loss]) + 1e-300
        return knee / np.maximum(size, knee)

    def run(self, stage: Stage, mix: Array, random: np.random.Generator) -> tuple[list[list[tuple[Any, float]]], Array]:
        """``mix`` holds each cluster's cross-fade weight at each sample. Returns each cluster's trees, and their sum.

        Each round fits a tree per cluster to the loss's gradient, and one line search scales them all. A cluster fits
        on its own samples and as many of the others', since a plant's nonlinearity is the same for every noise.
        """
        from sklearn.tree import DecisionTreeRegressor

        rehearsal, features, labels = stage.rehearsal, stage.features, mix.argmax(axis=1)
        active = [np.flatnonzero(column) for column in mix.T]
        inputs = [np.ascontiguousarray(features[rows]) for rows in active]
        trained_on = rehearsal.weights * rehearsal.training
        importance = trained_on * stage.carrier**2
        odds = [np.cumsum(importance * (1 / importance.sum() + own / (importance @ own + 1e-300))) for own in mix.T]
        groups: list[list[tuple[Any, float]]] = [[] for _ in active]
        prediction, history = np.zeros(len(labels)), []
        with progress_bar("Boosting", self.trees) as report:
            while True:
                y = stage.control(prediction)
                error = rehearsal.error(y)
                history.append(rehearsal.validation_losses(error, labels, len(groups)))
                totals = np.sum(history, axis=1)
                stalled = len(totals) > PATIENCE and totals[-PATIENCE:].min() > PROGRESS * totals[:-PATIENCE].min()
                if len(history) > self.trees or (stalled and self.early_stopping):
                    break
                weights = trained_on * self.robust_weights(np.abs(error) * rehearsal.weights**0.5)
                gradient, change, fitted = stage.blame(weights * error, y), np.zeros(len(labels)), []
                for cluster, rows in enumerate(active):
                    drawn = np.searchsorted(odds[cluster], np.sort(random.random(ROWS_PER_TREE)) * odds[cluster][-1])
                    target = gradient[drawn] / (rehearsal.weights[drawn] * stage.carrier[drawn])
                    scale = target.std() + 1e-300  # scikit-learn's tolerances are absolute
                    tree = DecisionTreeRegressor(
                        max_depth=self.depth, min_samples_leaf=20, random_state=0, max_features=min(stage.lags, 32)
                    )
                    fitted.append((tree.fit(features[drawn], target / scale), scale))
                    if len(rows):
                        change[rows] += scale * mix[rows, cluster] * tree.predict(inputs[cluster], check_input=False)
                effect = stage.effect(change, y)
                step = self.rate * (weights * error) @ effect / ((weights * effect) @ effect + 1e-300)
                prediction += step * change
                for group, (tree, scale) in zip(groups, fitted, strict=True):
                    group.append((tree, step * scale))
                report(len(history))
        for cluster, count in enumerate(_counts(np.array(history)) if self.early_stopping else ()):
            for tree, factor in groups[cluster][count:] if len(active[cluster]) else ():
                prediction[active[cluster]] -= factor * mix[active[cluster], cluster] * tree.predict(inputs[cluster])
            del groups[cluster][count:]
        return groups, prediction


def _counts(history: Array) -> list[int]:
    """Trees to keep: the count that is best overall, or a cluster's own best if that is clearly better for it."""
    totals = history.sum(axis=1)
    best = int(totals.argmin()) if totals.min() < WORTHWHILE * totals[0] else 0
    return [
        int(own[: best + 1].argmin()) if own[: best + 1].min() < WORTHWHILE * own[best] else best for own in history.T
    ]
