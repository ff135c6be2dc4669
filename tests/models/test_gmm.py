import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.mixture import GaussianMixture

from earmark import EarmarkError
from earmark.models import DiagonalGMM
from earmark.models.mixture import GmmParameters


def make_clustered_frames(frame_count, n_clusters=6, dimension=5, center_std=2.0, seed=0):
    rng = np.random.default_rng(seed)
    centers = rng.normal(0, center_std, (n_clusters, dimension))
    scales = rng.uniform(0.5, 1.5, (n_clusters, dimension))
    cluster_indices = rng.integers(n_clusters, size=frame_count)
    return rng.normal(centers[cluster_indices], scales[cluster_indices]).astype(np.float32)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("max_iter", [1, 10])
def test_fit_matches_scikit_learn_from_same_initialization(max_iter):
    frames = make_clustered_frames(3000) + 50
    start = GmmParameters(np.full(6, 1 / 6), frames[:6], np.full((6, 5), 3.0))
    actual = DiagonalGMM(6, max_iter=max_iter, tol=0, start=start).fit(frames)
    reference = GaussianMixture(
        6,
        covariance_type="diag",
        max_iter=max_iter,
        tol=0,
        reg_covar=0,
        init_params="random",
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=1 / start.variances,
    ).fit(frames.astype(float))
    assert actual.n_iter_ == reference.n_iter_
    np.testing.assert_allclose(actual.weights_, reference.weights_, atol=1e-4)
    np.testing.assert_allclose(actual.means_, reference.means_, atol=1e-3)
    np.testing.assert_allclose(actual.covariances_, reference.covariances_, rtol=1e-3)
    assert actual.lower_bounds_[-1] == pytest.approx(reference.lower_bound_, abs=1e-4)
    assert actual.score(frames) == pytest.approx(reference.score(frames.astype(float)), abs=1e-4)


@given(st.integers(1, 20), st.integers(1, 8), st.integers(0, 1000))
def test_fit_never_decreases_likelihood(n_components, dimension, seed):
    frames = make_clustered_frames(600, dimension=dimension, seed=seed)
    model = DiagonalGMM(n_components, max_iter=8, tol=0, random_state=seed).fit(frames)
    assert model.means_.shape == (n_components, dimension)
    assert np.diff([*model.lower_bounds_, model.score(frames)]).min() > -1e-5


@pytest.mark.parametrize(("n_components", "center_std"), [(7, 8.0), (24, 8.0), (24, 1.0)])
def test_default_fit_reaches_scikit_learn_likelihood(n_components, center_std):
    training_frames, held_out_frames = np.split(
        make_clustered_frames(16000, n_components, 12, center_std), 2
    )
    reference = GaussianMixture(n_components, covariance_type="diag", random_state=0).fit(
        training_frames
    )
    assert (
        DiagonalGMM(n_components).fit(training_frames).score(held_out_frames)
        > reference.score(held_out_frames) - 0.1
    )


def test_fit_returns_mean_and_variance_for_one_component():
    frames = make_clustered_frames(1500).astype(float)
    model = DiagonalGMM(1).fit(frames)
    np.testing.assert_allclose(model.means_[0], frames.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(model.covariances_[0], frames.var(axis=0), rtol=1e-5)
    assert (model.converged_, model.n_iter_) == (True, 2)


def test_fit_depends_only_on_seed():
    frames = make_clustered_frames(9000)
    model = DiagonalGMM(5, random_state=1).fit(frames)
    np.testing.assert_array_equal(clone(model).fit(np.asfortranarray(frames)).means_, model.means_)
    assert not np.array_equal(DiagonalGMM(5, random_state=2).fit(frames).means_, model.means_)


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1e6, 0), (1, 1e4)])
def test_fit_is_invariant_to_scale_and_shift(scale, shift):
    frames = make_clustered_frames(2000).astype(float)
    transformed = frames * scale + shift
    expected = DiagonalGMM(6).fit(frames).score(frames) - 5 * np.log(scale)
    assert DiagonalGMM(6).fit(transformed).score(transformed) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "frames",
    [
        np.zeros((100, 3)),
        np.full((100, 3), 1e9, np.float32),
        np.vstack([make_clustered_frames(800) + 60, np.zeros((200, 5), np.float32)]),
        np.hstack([make_clustered_frames(500), np.full((500, 1), 0.1)]),
        np.tile(np.eye(3, dtype=np.int16), (20, 1)),
        make_clustered_frames(16),
    ],
    ids=[
        "silence",
        "constant",
        "some silence",
        "constant feature",
        "three points",
        "one frame per component",
    ],
)
def test_fit_returns_finite_model_for_degenerate_frames(frames):
    model = DiagonalGMM(16).fit(frames)
    assert np.isfinite(model.score_samples(np.vstack([frames, frames + 1]))).all()
    assert (model.covariances_ >= 0.999e-3 * frames.var(axis=0, dtype=float)).all()


def test_fit_assigns_one_component_to_silence():
    frames = np.vstack([make_clustered_frames(2000) + 20, np.zeros((2000, 5), np.float32)])
    assert np.sum(DiagonalGMM(12).fit(frames).means_[:, 0] < 1) == 1


def test_fit_leaves_empty_component_unchanged():
    start = GmmParameters([0.5, 0.5], [[0.0] * 5, [500.0] * 5], np.ones((2, 5)))
    model = DiagonalGMM(2, start=start).fit(make_clustered_frames(500))
    assert model.weights_[1] < 1e-9
    np.testing.assert_allclose(model.means_[1], 500)


def test_fit_memory_does_not_grow_with_frame_count():
    frames = make_clustered_frames(600_000, dimension=20)
    DiagonalGMM(2).fit(frames[:10])  # loads the kernels
    tracemalloc.start()
    DiagonalGMM(8, max_iter=1).fit(frames)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < frames.nbytes / 3


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e30, 1e300])
def test_error_locates_invalid_frame_value(value):
    frames = make_clustered_frames(1000).astype(float)
    model = DiagonalGMM(2).fit(frames)
    frames[700, 3] = value
    for method in (model.score_samples, model.fit):
        with pytest.raises(EarmarkError, match="feature 3 of frame 700"):
            method(frames)


@pytest.mark.parametrize(
    ("settings", "frames", "message"),
    [
        ({}, np.zeros(10), "shape"),
        ({}, np.zeros((10, 0)), "shape"),
        ({}, np.zeros((0, 2)), "as many frames, got 0"),
        ({}, [[1, 2], [3]], "same number of features"),
        ({}, [["a"]], "real numbers"),
        ({"n_components": 11}, np.zeros((10, 2)), "as many frames, got 10"),
        ({"n_components": 8193}, np.zeros((9000, 2)), "from 1 to 8192"),
        ({"n_components": 0}, np.zeros((10, 2)), "from 1 to 8192"),
        ({"n_components": 2.5}, np.zeros((10, 2)), "an integer"),
        ({"max_iter": -1}, np.zeros((10, 2)), "max_iter"),
        ({"tol": np.nan}, np.zeros((10, 2)), "tol"),
        ({"variance_floor": 0}, np.zeros((10, 2)), "variance_floor"),
        ({"random_state": -1}, np.zeros((10, 2)), "random_state"),
        ({"start": GmmParameters([1], [[0]], [[1]])}, np.zeros((10, 2)), "expects 1"),
        (
            {"n_components": 2, "start": GmmParameters([1], [[0]], [[1]])},
            np.zeros((10, 1)),
            "start has",
        ),
    ],
)
def test_fit_rejects_invalid_input(settings, frames, message):
    with pytest.raises(EarmarkError, match=message):
        DiagonalGMM(**settings).fit(frames)


def test_score_requires_fitted_model_and_frames():
    with pytest.raises(EarmarkError, match="call fit"):
        DiagonalGMM().score(np.zeros((1, 5)))
    with pytest.raises(EarmarkError, match="no frames"):
        DiagonalGMM().fit(make_clustered_frames(10)).score(np.zeros((0, 5)))
