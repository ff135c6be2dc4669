import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files, make_random_detector

from earmark import load_model
from earmark.features.cepstral_embedding import CepstralEmbeddingModel
from earmark.inference.options import InferenceOptions
from earmark.inference.recordings import iter_recordings


def make_recording(samples):
    return next(iter_recordings(samples, SAMPLE_RATE))


def create_predictor(*targets, **settings):
    model = make_random_detector(*targets, **settings).create_model({})
    return model.create_predictor(InferenceOptions())


@pytest.fixture(scope="module")
def samples(small):
    paths = [path for label in ("breath", "vocal", "Baikou") for path in small.clips[label][:4]]
    return np.r_[np.zeros(35 * SAMPLE_RATE, np.float32), concatenate_files(*paths)[:-777]]


@pytest.mark.parametrize(("kind", "expected_batch_count"), [("detector", 2), ("fusion", 0)])
def test_predict_and_scan_equals_separate_calls_and_embeds_each_clip_once(
    small, samples, monkeypatch, kind, expected_batch_count
):
    fusion_predictor = load_model(small.sounds).create_predictor(InferenceOptions())
    predictor = create_predictor("a") if kind == "detector" else fusion_predictor
    recording, intervals = make_recording(samples), [(36, 50), (60, None)]
    expected = [
        (predictor.predict(clip), predictor.scan(clip)) for clip in recording.iter_clips(intervals)
    ]
    batch_sizes, embed_batch = [], CepstralEmbeddingModel.embed_batch

    def record_batch(model, batch):
        batch_sizes.append(len(batch))
        return embed_batch(model, batch)

    monkeypatch.setattr(CepstralEmbeddingModel, "embed_batch", record_batch)
    assert list(predictor.predict_and_scan(recording, intervals)) == expected
    assert len(batch_sizes) == expected_batch_count
