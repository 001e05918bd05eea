"""Tree ensembles, evaluated in the loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ....runtime import Array, Block, Context, Count, Finite, Part, Sample, Vector, derived, require, scratch, unchecked

LARGEST_THRESHOLD = float(np.finfo(np.float32).max)  # infinity marks a leaf here, and a split on NaN in scikit-learn
MAGNITUDE = 0x7FFFFFFF  # the bits of a float32, less its sign


class Trees(NamedTuple):
    """Groups of trees, whose leaves add up. Tree t starts at node ``roots[t]``; group k has trees ``bounds[k]`` on.

    A node sends a sample to ``left``, or to the node after that if its feature is above the threshold. A leaf is its
    own ``left``, with an infinite threshold.
    """

    feature: Array
    threshold: Array
    left: Array
    value: Array
    roots: Array
    bounds: Array

    @classmethod
    def of(cls, groups: Sequence[Sequence[tuple[Any, float]]]) -> Trees:
        """From groups of (fitted DecisionTreeRegressor, the factor on its leaves)."""
        rows: list[tuple[int, float, int, float]] = []
        roots = []
        for estimator, factor in (pair for group in groups for pair in group):
            tree, order, root = estimator.tree_, [0], len(rows)
            require(tree.n_outputs == 1, "a regressor must have one output.")
            lefts, rights, values = tree.children_left, tree.children_right, factor * tree.value[:, 0, 0]
            features, thresholds = tree.feature, np.minimum(tree.threshold, LARGEST_THRESHOLD)
            roots.append(root)
            for node in order:  # breadth first, so that the two children are neighbours
                if lefts[node] < 0:
                    rows.append((0, np.inf, len(rows), values[node]))
                else:
                    rows.append((features[node], thresholds[node], root + len(order), 0.0))
                    order += [lefts[node], rights[node]]
        feature, threshold, left, value = np.array(rows).reshape(-1, 4).T
        bounds = np.cumsum([0, *map(len, groups)])
        return cls(feature.astype(np.int64), threshold, left.astype(np.int64), value, np.array(roots, np.int64), bounds)

    def stored(self, prefix: str) -> dict[str, Array]:
        return {f"{prefix}.{name}": array for name, array in self._asdict().items()}

    @classmethod
    def load(cls, arrays: dict[str, Array], prefix: str) -> Trees:
        return cls(*(arrays[f"{prefix}.{name}"] for name in cls._fields))


class Forest(Part):
    """All trees step down a level together, with no branches. Nodes lie level by level, so memory is read in order."""

    at: Array = scratch()
    features: Array = scratch()
    keys: Array = scratch()

    def __init__(self, trees: Trees, features: int) -> None:
        nodes, is_leaf = np.arange(len(trees.left)), trees.threshold == np.inf
        sound = (  # the walk is unchecked, and the trees may come from a file
            len(trees.feature) == len(trees.threshold) == len(trees.value) == len(nodes)
            and np.where(is_leaf, trees.left == nodes, (trees.left > nodes) & (trees.left < len(nodes) - 1)).all()
            and ((trees.roots >= 0) & (trees.roots < len(nodes))).all()
            and (np.diff([0, *trees.bounds, len(trees.roots)]) >= 0).all()
            and trees.feature.min(initial=0) >= 0
        )
        require(sound, "the trees are damaged.")
        require(
            trees.feature.max(initial=0) < features, f"the trees read more than the {features} features they are given."
        )
        levels = [trees.roots]
        while len(lefts := trees.left[levels[-1][~is_leaf[levels[-1]]]]):
            levels.append(np.column_stack([lefts, lefts + 1]).ravel())
            require(sum(map(len, levels)) <= len(nodes), "the trees are damaged.")
        self.depth, order = len(levels) - 1, np.concatenate(levels)
        inner = ~is_leaf[order]
        left = np.where(inner, len(trees.roots) + 2 * (np.cumsum(inner) - 1), np.arange(len(order)))
        # scikit-learn compares float32 features with float64 thresholds. Rounded down, float32 ones split alike.
        exact = trees.threshold[order]
        threshold = exact.astype(np.float32)
        bits = np.where(threshold > exact, np.nextafter(threshold, np.float32(-np.inf)), threshold).view(np.int32)
        self.threshold = np.where(bits < 0, -(bits & MAGNITUDE), bits)
        self.feature, self.left = trees.feature[order].astype(np.uint32), left.astype(np.uint32)
        self.value, self.bounds = trees.value[order].astype(float), trees.bounds.astype(np.int64)
        self.at, self.features = np.zeros(len(trees.roots), np.uint32), np.zeros(features, np.float32)
        self.keys = np.zeros(features, np.int32)

    @unchecked
    def show(self, features: Array) -> None:
        for k in range(len(self.features)):
            self.features[k] = features[k]
        bits = self.features.view(np.int32)
        for k in range(len(bits)):  # integers in the same order, which compare faster
            self.keys[k] = -(bits[k] & MAGNITUDE) if bits[k] < 0 else bits[k]

    @unchecked
    def total(self, group: int) -> float:
        first, at = self.bounds[group], self.at[: self.bounds[group + 1] - self.bounds[group]]
        x, feature, threshold, left = self.keys, self.feature, self.threshold, self.left
        for tree in range(len(at)):
            root = np.uint32(first + tree)
            at[tree] = left[root] + np.uint32(x[feature[root]] > threshold[root])
        for _ in range(self.depth - 1):
            for tree in range(len(at)):
                node = at[tree]
                at[tree] = left[node] + np.uint32(x[feature[node]] > threshold[node])
        total = 0.0
        for tree in range(len(at)):
            total += self.value[at[tree]]
        return total


class TreeEnsemble(Block):
    """The sum of the leaves that ``features`` reaches in several trees: y = offset + Σ tree[k](features).

    ``regressor`` makes one from scikit-learn's.

    trees: The trees.
    offset: Added to the sum, in the unit of y.
    width: The number of features that they were fitted to.

        g.y = b.TreeEnsemble(trees)(g.v)
    """

    memoryless: ClassVar[bool] = True
    trees: Trees
    offset: Finite = 0.0
    width: Count | None = None
    forest: Forest = derived()

    def setup(self, context: Context) -> None:
        context.expect("features", self.width or context.length("features"))
        context.require(len(self.trees.bounds) >= 2, "it has no group of trees.")
        self.forest = Forest(self.trees, self.width or context.length("features"))

    def output(self, features: Vector) -> Sample:
        self.forest.show(features)
        return self.offset + self.forest.total(0)


class TreeBank(Block):
    """Several tree ensembles, mixed: y = Σ weights[k] ensemble[k](features). Only those with a weight are evaluated.

    trees: A group of trees for each ensemble.

        g.y = b.TreeBank(trees)(g.v, b.CrossFade(1)(0))
    """

    adaptation_inputs: ClassVar[tuple[str, ...]] = ("weights",)
    trees: Trees
    forest: Forest = derived()

    def setup(self, context: Context) -> None:
        context.expect("weights", len(self.trees.bounds) - 1)
        self.forest = Forest(self.trees, context.length("features"))

    def output(self, features: Vector, weights: Vector) -> Sample:
        self.forest.show(features)
        total = 0.0
        for group in range(len(weights)):
            if weights[group] != 0.0:
                total += weights[group] * self.forest.total(group)
        return total
