"""The room paper's blocks, against vmdpy, antropy and scikit-learn."""

import antropy
import numpy as np
import pytest
import vmdpy
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, decomposition, ensemble, metrics, neural_network, svm
from support import db, fir, noise

from antiphase import blocks as b
from antiphase.runtime import GraphError, check_block

N = np.arange(512)
WINDOW = np.sin(0.1 * N) + 0.5 * np.sin(0.9 * N) + fir([1, 0.7], noise(512, level=0.3))


@pytest.mark.parametrize("tau", [0.0, 0.3])
def test_vmd_agrees_with_vmdpy(tau):
    modes, _, centres = vmdpy.VMD(WINDOW, 2000, tau, 6, 0, 1, 0.0)
    # It returns its second-last iterate, unsorted, and fills the Nyquist bin from its neighbour.
    ours, order = b.VMD(tau=tau, tolerance=0, iterations=498).process(WINDOW[None], fs=1), np.argsort(centres[-1])
    assert_allclose(ours.frequencies[0], centres[-1][order], atol=1e-9)
    assert_allclose(ours.modes[0].reshape(6, -1), modes[order], atol=2e-3)


def test_vmd_stops_near_its_limit_at_any_level():
    limit = b.VMD(tolerance=0).process(WINDOW[None]).modes
    assert db(1e6 * b.VMD().process(1e-6 * WINDOW[None]).modes - limit, limit) < -40


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(20, 512), st.integers(2, 4))
def test_entropy_agrees_with_antropy(seed, length, order):
    modes = fir([1, 1], noise((2, length), seed))
    expected = [antropy.app_entropy(mode, order, tolerance=0.2 * modes.sum(axis=0).std()) for mode in modes]
    assert_allclose(
        b.ApproximateEntropy(order).process(modes.reshape(1, -1), modes.sum(axis=0)[None])[0], expected, atol=1e-12
    )


@pytest.mark.parametrize("kind", ["entropy", "modes", "bands"])
def test_features_are_finite_in_silence_and_blind_to_the_level(kind):
    features = b.window_features(b.NoiseFeatures(kind), np.array([0 * N, 0 * N + 1, WINDOW, 2**-10 * WINDOW]), 8000)
    assert np.isfinite(features).all()
    assert_allclose(features[2], features[3], atol=1e-9)


def test_windows_advance_by_random_steps_and_are_normalised():
    windows = b.random_windows(np.arange(9000.0), 20)
    assert (np.diff(windows, axis=1) == 1).all()
    assert (np.diff(windows[:, 0]) >= 0).all()
    assert np.diff(windows[:, 0]).std() > 0
    assert_allclose(b.Normalise().process(WINDOW[None])[0], (WINDOW - WINDOW.mean()) / WINDOW.std())
    assert_allclose(b.Normalise(min_max=True).process(WINDOW[None])[0], (WINDOW - WINDOW.min()) / np.ptp(WINDOW))


def test_pca_and_assignment_equal_scikit_learn():
    features = noise((200, 6)) * np.arange(1, 7)
    pca = decomposition.PCA(3).fit(features)
    means = cluster.KMeans(4, random_state=0).fit(pca.transform(features))
    projected = b.PCA(pca.mean_, pca.components_).process(features)
    assert_allclose(projected, pca.transform(features), atol=1e-12)
    assert_array_equal(b.NearestCentre(means.cluster_centers_).process(projected), means.labels_)


def test_the_vote_ignores_a_stray_label():
    assert_array_equal(b.MajorityVote(3).process([1, 1, 2, 1, 1, 2, 2, 2]), [1, 1, 1, 1, 1, 1, 2, 2])


def test_the_classifier_labels_a_window_after_it_has_ended():
    low, high = fir(np.ones(16), noise(4096)), fir([1, -1], noise(4096, 1))
    x = np.concatenate([low, high])
    found = b.fit_clusters(b.window_features(b.NoiseFeatures(), x.reshape(-1, 512), 4000), 2, 3)
    assert metrics.v_measure_score(np.repeat([0, 1], 8), found.labels) == 1
    labels = b.NoiseClassifier(found.mean, found.components, found.centres, votes=1).process(x)
    assert_array_equal(labels[512:], np.repeat(found.labels[:-1], 512))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "tolerance"),
    [
        (ensemble.GradientBoostingRegressor(loss="huber", n_estimators=50, max_depth=4, random_state=0), 1e-9),
        (ensemble.RandomForestRegressor(7, random_state=0), 1e-9),
        (svm.SVR(), 1e-9),
        (neural_network.MLPRegressor(hidden_layer_sizes=(8, 4), activation="tanh", max_iter=20, random_state=0), 1e-5),
    ],
    ids=["boosting", "forest", "svm", "mlp"],
)
def test_a_fitted_regressor_predicts_as_in_scikit_learn(estimator, tolerance):
    features = noise((500, 5), level=1).round(1)  # many ties, zeros of both signs, and values on a threshold
    estimator.fit(features, np.sin(features).sum(axis=1))
    unseen = np.concatenate([features, features + 0.05, noise((300, 5), 1, 1)])
    assert_allclose(b.regressor(estimator).process(unseen), estimator.predict(unseen), atol=tolerance, rtol=0)
    check_block(b.regressor(estimator), unseen[:30], tolerance=tolerance)


def test_damaged_trees_and_too_few_features_are_refused():
    block = b.regressor(ensemble.RandomForestRegressor(2, random_state=0).fit(noise((50, 3)), noise(50)))
    with pytest.raises(GraphError, match="vector of 3"):
        block.process(noise((5, 2)))
    with pytest.raises(GraphError, match="damaged"):
        block.but(trees=block.trees._replace(left=block.trees.left + 10**6)).process(noise((5, 3)))


def test_the_bank_switches_without_a_click():
    weights = b.CrossFade(2, 512).process(np.repeat([0, 1], 1000))
    y = b.FilterBank([[1.0], [-1.0]]).process(np.ones(2000), weights)
    assert_allclose(y[[999, -1]], [1, -1])
    assert np.abs(np.diff(y)).max() < 0.004


def test_a_tree_that_splits_on_categories_is_refused():
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor().fit([[0], [1], [2]], [0.0, 5.0, 1.0])
    if "categorical_features" in tree.get_params():
        tree.set_params(categorical_features=[0]).fit([[0], [1], [2]], [0.0, 5.0, 1.0])
    else:
        tree.is_categorical_ = np.array([True])  # as scikit-learn 1.10 marks it
    with pytest.raises(GraphError, match="categorical_features"):
        b.regressor(tree)
