"""Rivals to the GBDT: a random forest, an SVM and a perceptron, on the same features."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import scipy

from ....runtime import Array
from ...plants.plant import Plant
from ..clips import Clips
from ..model import FELL_BACK, TrainedModel
from .estimators import export, regressor
from .kernel import LAGS
from .rehearsal import WORTHWHILE, Rehearsal, Stage

PASSES = 4
INVERSE_FLOOR = 0.02  # of the path's mean power
LEAST_SLOPE = 0.3  # of the loudspeaker's curve, so that no target asks for an endless drive
OUTLIERS = 0.002  # the share of the targets that is clipped at each end
ROWS = {"random-forest": 20_000, "svm": 3_000, "ann": 20_000}


def _candidates(kind: str, seed: int) -> list[Any]:
    from sklearn import ensemble, neural_network, svm

    return {
        "random-forest": [
            ensemble.RandomForestRegressor(30, min_samples_leaf=n, max_depth=10, random_state=seed) for n in (20, 100)
        ],
        "svm": [svm.SVR(C=c, epsilon=0.3) for c in (1.0, 10.0)],
        "ann": [
            neural_network.MLPRegressor(hidden_layer_sizes=size, early_stopping=True, max_iter=60, random_state=seed)
            for size in ((32,), (32, 32))
        ],
    }[kind]


def train_rival(clips: Clips, plant: Plant, taps: int, seed: int = 0, *, kind: str) -> TrainedModel:
    """A Wiener filter, and a regressor before and after it wherever that helps on validation sound."""
    start = clips.pooled_filter(plant, taps)[0]
    rehearsal = Rehearsal(clips, plant, start)
    model = TrainedModel(kind, plant, taps, {"filter": start})
    signal = rehearsal.x
    for name, then in (("before", start), ("after", None)):
        stage = Stage(rehearsal, signal, signal, signal, LAGS, then)
        wanted = name == "after" or plant.noise_curves() or clips.is_recorded
        signal = stage.control(_fit_stage(stage, model, name, seed) if wanted else np.zeros_like(signal))
    places = " and ".join(model.settings)
    model.notes.append(f"The regressor acts {places} the filter." if places else "No regressor beat the filter alone.")
    model.settings[FELL_BACK] = not places
    return model


def _fit_stage(stage: Stage, model: TrainedModel, name: str, seed: int) -> Array:
    """These regressors cannot be trained through a path. So each pass works out the gain that would cancel the error
    at each sample, through a regularised inverse of the path, and fits a new regressor to that."""
    from sklearn.exceptions import ConvergenceWarning

    rehearsal, plant, random = stage.rehearsal, stage.rehearsal.plant, np.random.default_rng(seed)
    scale, importance = float(stage.signal.std()), rehearsal.weights * rehearsal.training * stage.carrier**2
    features, prediction = stage.features / scale, np.zeros_like(stage.signal)
    size = scipy.fft.next_fast_len(len(prediction) + len(plant.model) + model.taps, real=True)
    path = np.fft.rfft(plant.model, size) * (1 if stage.then is None else np.fft.rfft(stage.then, size))
    inverse = path.conj() / (np.abs(path) ** 2 + INVERSE_FLOOR * np.mean(np.abs(path) ** 2))
    y = stage.control(prediction)
    loss, candidates = rehearsal.validation_loss(rehearsal.error(y)), _candidates(model.kind, seed)
    for _ in range(PASSES):
        rows = random.choice(len(y), ROWS[model.kind], p=importance / importance.sum())
        missing = np.fft.irfft(np.fft.rfft(rehearsal.error(y), size) * inverse, size)[rows]
        target = prediction[rows] + missing / (stage.carrier[rows] * np.maximum(rehearsal.slope(y[rows]), LEAST_SLOPE))
        target = np.clip(target, *np.quantile(target, [OUTLIERS, 1 - OUTLIERS]))
        gain, trials = float(target.std()) + 1e-300, []
        for estimator in candidates:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                estimator.fit(features[rows], target / gain)
            predicted = gain * regressor(estimator).process(features)
            trials.append((rehearsal.validation_loss(rehearsal.error(stage.control(predicted))), predicted, estimator))
        found, predicted, estimator = min(trials, key=lambda trial: trial[0])
        if not found < WORTHWHILE * loss:
            break
        loss, prediction, y, candidates = found, predicted, stage.control(predicted), [estimator]
        model.arrays.update({f"{name}.{key}": np.array(array) for key, array in export(estimator).items()})
        model.settings[name] = [scale, gain]
    return prediction
