"""Detectors with a segmenter, fitted in closed form to synthetic events."""

from dataclasses import replace
from functools import cache

import numpy as np
from inference.small_models import make_random_detector

from earmark.features.embedding import open_embedding_model
from earmark.features.extractor import FeatureSpec
from earmark.inference.detector_artifact import EmbeddingSource
from earmark.training.detectors.segmenter import Segmenter, make_identity_head

SAMPLE_RATE = 16_000
EVENT_SECONDS = 1.0
PITCHES_HZ = {"low": 310, "high": 1270}
FEATURES = {
    "cepstra": FeatureSpec("cepstra", source="frames"),
    "dense": FeatureSpec("yamnet-dense", source="pretrained", origin="yamnet-dense"),
}


def make_noise(seconds, rms, seed=0):
    return np.random.default_rng(seed).normal(0, rms, round(seconds * SAMPLE_RATE)).astype("f4")


def make_events(seconds, starts, target="low"):
    """Return harmonic tones of `EVENT_SECONDS` at `starts`, with decreasing levels, in silence."""
    samples = np.zeros(round(seconds * SAMPLE_RATE), np.float32)
    phases = 2 * np.pi * PITCHES_HZ[target] * np.arange(EVENT_SECONDS * SAMPLE_RATE) / SAMPLE_RATE
    tone = sum(np.sin(harmonic * phases) for harmonic in range(1, 6))
    for index, start in enumerate(starts):
        samples[round(start * SAMPLE_RATE) :][: len(tone)] = 0.05 * 0.9**index * tone
    return samples


def make_recording(seconds, starts, target="low"):
    return make_events(seconds, starts, target) + make_noise(seconds, 0.01)


@cache
def make_segmenter_detector(feature_name):
    """Return the artifact of a detector of `PITCHES_HZ`, whose scores are about -5 or 5."""
    feature, artifact = FEATURES[feature_name], make_random_detector(*PITCHES_HZ)
    model, starts = open_embedding_model(feature), np.array([1.0, 4.1, 7.2])
    silence = np.zeros(2 * SAMPLE_RATE, np.float32)
    vectors = np.stack(
        [model.embed_frames(make_recording(10, starts, target), silence) for target in PITCHES_HZ]
    )
    centers = model.geometry.get_frame_times(vectors.shape[1], 12).mean(axis=1)
    is_event = (np.abs(centers[:, None] - starts - EVENT_SECONDS / 2) < EVENT_SECONDS / 2).any(1)
    features = np.concatenate(vectors).astype(float)
    mean = features.mean(axis=0)
    gram = (features - mean) @ (features - mean).T
    gram += 0.03 * gram.diagonal().mean() * np.eye(len(gram))  # ridge regression

    boundary_head = make_identity_head(model.envelope_size)
    boundary_head.linear[7:8] = 0.2  # the step's own level, if the model has an envelope
    segmenter, detectors = Segmenter(boundary_head, -1.0, 3, 2), []
    for detector, is_target in zip(artifact.detectors, np.eye(2), strict=True):
        labels = 10 * np.outer(is_target, is_event).ravel() - 5
        linear = (features - mean).T @ np.linalg.solve(gram, labels - labels.mean())
        head = replace(
            detector.head,
            linear=linear.astype(np.float32),
            hidden=np.zeros((len(linear), 8), np.float32),
            bias=np.array(labels.mean() - mean @ linear, np.float32),
        )
        detectors.append(replace(detector, head=head, segmenter=segmenter))
    sha256 = model.get_weights_sha256() if feature.source == "pretrained" else ""
    card = replace(artifact.card, prior=[0.25, 0.5, 0.5])
    source = EmbeddingSource.from_feature(feature, sha256)
    return replace(artifact, card=card, embedding_source=source, detectors=detectors)


def get_bounds(scan, target="low"):
    """Return the (start, end) of the target's ranges: (ranges, 2)."""
    assert scan.error is None
    bounds = [(segment.start, segment.end) for segment in scan.ranges if segment.label == target]
    return np.reshape(bounds, (-1, 2))


def assert_finds_events(scan, starts, target="low"):
    expected = np.reshape(starts, (-1, 1)) + np.array([0, EVENT_SECONDS])
    np.testing.assert_allclose(get_bounds(scan, target), expected, atol=0.6)
