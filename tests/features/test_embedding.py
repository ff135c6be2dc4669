import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from earmark.errors import EarmarkError
from earmark.features.embedding import ChunkMonitor, get_frame_geometry, open_embedding_model
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry

CEPSTRAL_MODEL = open_embedding_model(FeatureSpec("cepstra", source="frames"))
GEOMETRY = CEPSTRAL_MODEL.geometry
SAMPLE_RATE = GEOMETRY.sample_rate
NOISE = 0.1 * np.random.default_rng(0).standard_normal(70 * SAMPLE_RATE, np.float32)


@pytest.mark.parametrize("geometry", [GEOMETRY, FrameGeometry(8000, 4096, 1600)])
@given(data=st.data(), block_count=st.integers(1, 9))
def test_iter_batches_yields_each_frame_once_and_covers_every_sample(geometry, data, block_count):
    window, hop = geometry.window_samples, geometry.hop_samples
    boundary_lengths = [1, window, window + 1, window + 63 * hop, window + 63 * hop + 1]
    length = data.draw(st.integers(1, len(NOISE)) | st.sampled_from(boundary_lengths))
    samples, seconds = NOISE[:length], length / geometry.sample_rate
    starts = [0]
    while starts[-1] + window < length:
        starts.append(starts[-1] + hop)
    padded = np.pad(samples, (0, window))
    expected_frames = np.array([padded[start : start + window] for start in starts])

    batches = geometry.iter_batches(np.array_split(samples, block_count))

    frames = np.vstack([sliding_window_view(batch, window)[::hop] for batch in batches])
    assert np.array_equal(frames, expected_frames)
    energies = geometry.compute_frame_energies(samples)
    assert energies == pytest.approx((expected_frames**2).sum(axis=1), rel=1e-4)
    times = geometry.get_frame_times(len(frames), seconds)
    assert (np.diff(times) > 0).all()
    assert np.diff(times).sum() == pytest.approx(seconds)


def test_iter_batches_uses_constant_memory():
    tracemalloc.start()
    for _ in GEOMETRY.iter_batches(NOISE[: 4 * SAMPLE_RATE] for _ in range(300)):
        pass
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10e6


@pytest.mark.parametrize("hop_samples", [0, 401])
def test_frame_geometry_rejects_hop_outside_window(hop_samples):
    with pytest.raises(EarmarkError, match=rf"hop_samples .*\(400\), not {hop_samples}"):
        FrameGeometry(16_000, 400, hop_samples)


def test_get_frame_geometry_loads_no_weights_or_runtime():
    script = """
import sys
from earmark.features.embedding import get_frame_geometry
from earmark.features.extractor import FeatureSpec
from earmark.features.geometry import FrameGeometry

for origin, expected in [
    ("yamnet", FrameGeometry(16_000, 15_600, 7_680)),
    ("/missing/whisper", FrameGeometry(16_000, 480_000, 480_000)),
]:
    assert get_frame_geometry(FeatureSpec("a", source="pretrained", origin=origin)) == expected
assert not {"ai_edge_litert", "onnxruntime", "huggingface_hub", "pooch"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_get_frame_geometry_rejects_cepstral_feature():
    with pytest.raises(EarmarkError, match="'TD' has no frame geometry"):
        get_frame_geometry(FeatureSpec("TD"))


def test_chunk_monitor_measures_seconds_at_its_sample_rate():
    monitor = ChunkMonitor([(0, NOISE[:8000]), (8000, np.zeros(4000, np.float32))], 8000)
    assert [len(samples) for samples in monitor] == [8000, 4000]
    assert (monitor.seconds, monitor.skip_reason) == (1.5, None)


def test_cepstral_embeddings_are_invariant_to_gain_and_block_size():
    samples = NOISE[: 33 * SAMPLE_RATE]
    expected = CEPSTRAL_MODEL.embed_frames(samples)
    assert (expected.shape, expected.dtype) == ((68, CEPSTRAL_MODEL.dimension), np.float32)
    actual = np.vstack(list(CEPSTRAL_MODEL.iter_embeddings(np.array_split(samples / 4, 5))))
    assert np.allclose(actual[:-1], expected[:-1], atol=0.01)


def test_cepstral_embeddings_are_finite_for_silence():
    assert np.isfinite(CEPSTRAL_MODEL.embed_frames(np.zeros(5, np.float32))).all()


def test_cepstral_embedding_model_is_thread_safe():
    clips = np.split(NOISE, 14)
    with ThreadPoolExecutor(4) as executor:
        actual = list(executor.map(CEPSTRAL_MODEL.embed_frames, clips))
    np.testing.assert_array_equal(actual, [CEPSTRAL_MODEL.embed_frames(clip) for clip in clips])
