from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from earmark.audio import synthesis
from earmark.features.cepstra import FeatureError
from earmark.features.embedding import get_frame_geometry, open_embedding_model
from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained import yamnet

FEATURE = FeatureSpec("yamnet-dense", source="pretrained", origin="yamnet-dense")
SAMPLE_RATE = 16_000


@pytest.fixture(scope="module")
def yamnet_weights(shared):
    return shared / "models" / "yamnet.tflite"


@pytest.fixture(scope="module")
def model(yamnet_weights):
    return open_embedding_model(FEATURE, search_paths=[yamnet_weights])


@pytest.fixture(scope="module")
def samples():
    ambience = synthesis.generate_ambience(25 * SAMPLE_RATE, SAMPLE_RATE, np.random.default_rng(0))
    return 0.05 * ambience / ambience.std()


def test_embeddings_are_bit_identical_for_any_block_and_batch_size(model, samples):
    expected = model.embed_frames(samples)
    assert expected.shape == (model.geometry.count_frames(len(samples)), model.dimension)
    offsets = np.sort(np.random.default_rng(1).integers(len(samples), size=40))
    assert np.array_equal(model.embed_frames(*np.split(samples, offsets)), expected)
    for frames_per_batch in (4, 12, 256):
        batches = model.iter_batches([samples], frames_per_batch)
        assert np.array_equal(np.concatenate([*model.embed_batches(batches)]), expected)


def test_embeddings_equal_one_run_of_network_on_whole_spectrogram(model, samples, yamnet_weights):
    graph = yamnet.YamnetGraph(yamnet_weights, 83)
    magnitudes = graph.compute_mel_magnitudes(samples[: model.geometry.count_samples(150)], 64)
    window = np.hanning(417)
    powers = np.pad(np.square(magnitudes).mean(axis=1), 208, "symmetric")
    levels = np.sqrt([np.average(powers[index:][:417], weights=window) for index in range(2400)])
    columns = graph.quantize_magnitudes(0.3 * magnitudes / levels[:, None])[8:-8]
    interpreter = graph.create_interpreter(1, len(columns))
    get_input, get_output = graph.get_tensor_accessors(interpreter)
    get_input()[0, :, :, 0] = columns
    interpreter.invoke()
    expected = (get_output()[0].reshape(149, -1) - graph.output_zero_point) * graph.output_scale

    actual = np.square(model.embed_frames(samples)[1:150, : expected.shape[1]])
    # Rounding moves a few inputs by one quantization step.
    assert np.abs(actual - expected[:149])[5:-20].mean() < 0.01 * expected.mean()


@pytest.mark.parametrize("gain_db", [-40, 20])
def test_embeddings_do_not_depend_on_gain(model, samples, gain_db):
    expected = model.embed_frames(samples)
    actual = model.embed_frames(samples * np.float32(10 ** (gain_db / 20)))
    assert np.linalg.norm(actual - expected) < 0.08 * np.linalg.norm(expected)


def test_click_changes_envelope_and_activations_most_in_its_own_frame(model, samples):
    with_click = samples.copy()
    with_click[round(10.03 * SAMPLE_RATE) :][:160] += np.random.default_rng(0).normal(0, 0.4, 160)
    change = model.embed_frames(with_click) - model.embed_frames(samples)
    times = model.geometry.get_frame_times(len(change), len(samples) / SAMPLE_RATE)
    start, end = times[np.abs(change[:, : -model.envelope_size]).sum(axis=1).argmax()]
    assert start - 0.16 < 10.035 < end + 0.16
    frame, step = np.divmod(change[:, -model.envelope_size :].argmax(), model.envelope_size)
    assert times[frame, 0] + 0.04 * (step + 0.5) == pytest.approx(10.035, abs=0.021)


@pytest.mark.parametrize("sample_count", [1, 2800, 2801, 50_000])
def test_digital_silence_of_any_length_has_finite_embeddings(model, sample_count):
    vectors = model.embed_frames(np.zeros(sample_count, np.float32))
    assert len(vectors) == model.geometry.count_frames(sample_count)
    assert np.isfinite(vectors).all()


def test_threads_get_identical_embeddings(model, samples):
    clips = [samples[start:][: 3 * SAMPLE_RATE] for start in range(0, 80_000, 10_000)]
    with ThreadPoolExecutor(4) as pool:
        actual = list(pool.map(model.embed_frames, clips))
    assert np.array_equal(actual, [*map(model.embed_frames, clips)])


def test_sample_rate_changes_playback_speed_and_not_vectors(model, samples, yamnet_weights):
    slowed_model = open_embedding_model(
        replace(FEATURE, sample_rate=160_000), search_paths=[yamnet_weights]
    )
    assert slowed_model.playback_speed == 0.1
    assert slowed_model.geometry.hop_seconds == 0.016
    assert np.array_equal(slowed_model.embed_frames(samples), model.embed_frames(samples))


def test_patch_model_rejects_another_sample_rate():
    with pytest.raises(FeatureError, match="sample_rate=8000"):
        get_frame_geometry(replace(FEATURE, name="yamnet", origin="yamnet", sample_rate=8000))
