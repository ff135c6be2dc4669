import naive_mixtures as naive
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from earmark.models.supervectors import compute_supervector


def compute_map_means(ubm, frames, relevance):
    posteriors = naive.compute_component_posteriors(ubm, frames)
    counts = posteriors.sum(axis=0)[:, None]
    return (posteriors.T @ frames + relevance * ubm.means) / (counts + relevance)


@given(st.integers(0, 99), st.floats(1, 64))
def test_supervector_dot_product_equals_paper_kernel(seed, relevance):
    ubm, frames = naive.make_gmm_and_frames(7, 4, 200, seed)
    clips = frames[:60], frames[60:] - 1
    means_a, means_b = (compute_map_means(ubm, clip, relevance) for clip in clips)
    kernel = sum(
        ubm.weights[i] * means_a[i] @ np.linalg.inv(np.diag(ubm.variances[i])) @ means_b[i]
        for i in range(7)
    )
    vector_a, vector_b = (compute_supervector(ubm, clip, relevance=relevance) for clip in clips)
    assert (vector_a.shape, vector_a.dtype) == ((28,), np.float32)
    assert vector_a @ vector_b == pytest.approx(kernel, rel=1e-4)


@given(st.integers(0, 99))
def test_centered_supervector_is_unit_offset_from_ubm(seed):
    ubm, frames = naive.make_gmm_and_frames(7, 4, 50, seed)
    shift = (compute_map_means(ubm, frames, 16) - ubm.means) * np.sqrt(
        ubm.weights[:, None] / ubm.variances
    )
    expected = shift.ravel() / np.linalg.norm(shift)
    np.testing.assert_allclose(compute_supervector(ubm, frames, centred=True), expected, atol=1e-4)


def test_supervector_of_zero_frames_is_scaled_ubm_means():
    ubm, frames = naive.make_gmm_and_frames(7, 4, 0)
    expected = ubm.means * np.sqrt(ubm.weights[:, None] / ubm.variances)
    np.testing.assert_allclose(compute_supervector(ubm, frames), expected.ravel(), rtol=1e-6)
    assert not compute_supervector(ubm, frames, centred=True).any()
