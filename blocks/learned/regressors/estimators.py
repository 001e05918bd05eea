"""Fitted scikit-learn regressors as blocks, and as arrays that can be stored."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

from ....runtime import (
    Array,
    Block,
    Context,
    Element,
    Finite,
    NonNegative,
    Reals,
    Rows,
    Sample,
    Scope,
    Signal,
    Vector,
    Wiring,
    require,
)
from ..layers import ACTIVATIONS, Dense
from .trees import TreeEnsemble, Trees


class KernelMachine(Block):
    """A support-vector regressor: y = offset + Σ coefficients[i] exp(-gamma |features - supports[i]|²).

    ``regressor`` makes one from scikit-learn's SVR.

    supports: A row for each support vector.
    coefficients: A weight for each support vector.
    gamma: How narrow the kernel is, in 1 over the features' unit squared.
    offset: Added to the sum, in the unit of y.

        g.y = b.KernelMachine(np.eye(3), [1.0, -1.0, 0.5], gamma=0.3)(g.v)
    """

    memoryless: ClassVar[bool] = True
    supports: Rows
    coefficients: Reals
    gamma: NonNegative
    offset: Finite = 0.0

    def setup(self, context: Context) -> None:
        context.require(len(self.coefficients) == len(self.supports), "it needs a coefficient for each support vector.")
        context.expect("features", self.supports.shape[1])

    def output(self, features: Vector) -> Sample:
        total = self.offset
        for i in range(len(self.supports)):
            distance = 0.0
            for k in range(len(features)):
                distance += (features[k] - self.supports[i, k]) ** 2
            total += self.coefficients[i] * math.exp(-self.gamma * distance)
        return total


class Perceptron(Wiring):
    """A multilayer perceptron with one output. Each layer turns h into activation(weights h + bias).

    ``regressor`` makes one from scikit-learn's MLPRegressor.

    layers: The pair (weights, bias) of each layer.
    activation: As for Dense. The last layer has none.

        g.y = b.Perceptron([(np.ones((4, 3)), np.zeros(4)), (np.ones((1, 4)), np.zeros(1))])(g.v)
    """

    layers: tuple[tuple[Array, Array], ...]
    activation: str = "relu"

    def check(self) -> None:
        are_pairs = isinstance(self.layers, tuple | list) and all(type(p) in (tuple, list) for p in self.layers)
        require(are_pairs and {len(pair) for pair in self.layers} == {2}, "layers is a list of (weights, bias) pairs.")

    def wire(self, g: Scope, features: Signal) -> Signal:
        for weights, bias in self.layers[:-1]:
            features = Dense(weights, bias, self.activation)(features)
        return Dense(*self.layers[-1])(features)[0]


def regressor(estimator: Any) -> Element:
    """A block that predicts as a fitted scikit-learn regressor does, from a vector of features.

    It takes a GradientBoostingRegressor, RandomForestRegressor, ExtraTreesRegressor, DecisionTreeRegressor, SVR with
    the RBF kernel, or MLPRegressor.

        g.y = regressor(forest)(TapLine(32)(g.x))
    """
    return regressor_from(export(estimator))


def export(estimator: Any) -> dict[str, Array]:
    from sklearn import ensemble, neural_network, svm, tree

    name = type(estimator).__name__
    require(
        hasattr(estimator, "n_features_in_"), f"expected a fitted scikit-learn regressor, and this {name} is not one."
    )
    width, offset = np.array(estimator.n_features_in_), 0.0
    if isinstance(estimator, svm.SVR):
        require(estimator.kernel == "rbf", "an SVR must have the RBF kernel.")
        constants = np.array([estimator._gamma, estimator.intercept_[0]])
        return {"supports": estimator.support_vectors_, "coefficients": estimator.dual_coef_[0], "constants": constants}
    if isinstance(estimator, neural_network.MLPRegressor):
        require(
            estimator.n_outputs_ == 1 and estimator.out_activation_ == "identity", "an MLP must have one linear output."
        )
        pairs = enumerate(zip(estimator.coefs_, estimator.intercepts_, strict=True))
        layers = {f"layer{k}": np.column_stack([weights.T, bias]) for k, (weights, bias) in pairs}
        return layers | {"activation": np.array(ACTIVATIONS.index(estimator.activation))}
    if isinstance(estimator, ensemble.GradientBoostingRegressor):
        require(estimator.init in (None, "zero"), "a GradientBoostingRegressor must start from a constant.")
        members = [(member, estimator.learning_rate) for member in estimator.estimators_[:, 0]]
        offset = 0.0 if estimator.init == "zero" else estimator.init_.constant_.item()
    elif isinstance(estimator, ensemble.RandomForestRegressor | ensemble.ExtraTreesRegressor):
        members = [(member, 1 / len(estimator.estimators_)) for member in estimator.estimators_]
    else:
        require(isinstance(estimator, tree.DecisionTreeRegressor), f"there is no block for a {name}.")
        members = [(estimator, 1.0)]
    is_plain = all(getattr(member, "is_categorical_", None) is None for member, _ in members)
    require(is_plain, "a tree must split on thresholds. Fit it without categorical_features.")
    return Trees.of([members]).stored("trees") | {"offset": np.array(offset), "width": width}


def regressor_from(arrays: dict[str, Array]) -> Element:
    if "supports" in arrays:
        return KernelMachine(arrays["supports"], arrays["coefficients"], *arrays["constants"])
    if "activation" in arrays:
        layers = [arrays[f"layer{k}"] for k in range(len(arrays) - 1)]
        return Perceptron(
            tuple((layer[:, :-1], layer[:, -1]) for layer in layers), ACTIVATIONS[int(arrays["activation"])]
        )
    return TreeEnsemble(Trees.load(arrays, "trees"), float(arrays["offset"]), int(arrays["width"]))
