"""Training on a reviewer's verdicts on detections.

A few dozen more clips have no effect among thousands of examples. So each false alarm is also
mixed, with and without the target, and reviewed frames get a fixed fraction of the training data.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from earmark.audio import mixing
from earmark.features.embedding import EmbeddingModel
from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import (
    EmbeddedExample,
    SourceAudio,
    embed_audio,
    label_recording,
)
from earmark.training.detectors.mixes import MixBackgroundSampler, mix_positive_example

MAX_DETECTION_SECONDS = 600
_MIXES_PER_FALSE_ALARM = 3  # with the target, and as many without
_MAX_MIXED_FALSE_ALARMS = 200
_MIN_VERDICTS = 3
_CONTEXT_SECONDS = 2.8  # what a dense frame depends on, on each side
# Of the true positives, or of the detected events when the threshold rises.
_MAX_MISSED_FRACTION = 0.1


def get_context_seconds(geometry: FrameGeometry) -> float:
    """Return the context to read around a detection, so that its frames align with the scan's."""
    margin = (geometry.window_samples - geometry.hop_samples) / 2
    frame_count = math.ceil(_CONTEXT_SECONDS / geometry.hop_seconds)
    return (frame_count * geometry.hop_samples + margin) / geometry.sample_rate


def embed_reviewed_detection(
    audio: SourceAudio, model: EmbeddingModel, start: float, end: float, *, is_correct: bool
) -> EmbeddedExample:
    """Embed a detection from `start` to `end` seconds of `audio`, and label its frames.

    The frames in that interval are positive if it `is_correct`, and otherwise negative. The
    context around it was not reviewed, so it has no label.
    """
    interval = np.array([[start, end]])
    example = label_recording(embed_audio(audio, model), model.geometry, interval, interval[:0])
    if is_correct:
        return example
    return example._replace(
        positive_frames=example.negative_frames,
        negative_frames=example.positive_frames,
        events=interval[:0],
    )


def generate_false_alarm_mixes(
    false_alarms: Sequence[SourceAudio],
    clips: Sequence[SourceAudio],
    sampler: MixBackgroundSampler,
    model: EmbeddingModel,
    *,
    seed: int,
) -> Iterator[EmbeddedExample]:
    """Yield mixes with each false alarm as the event, and as the background of target `clips`."""
    for index, false_alarm in enumerate(false_alarms[:_MAX_MIXED_FALSE_ALARMS]):
        rng, fold = np.random.default_rng([seed, 3, index]), false_alarm.fold
        fold_clips = [clip for clip in clips if clip.fold == fold]
        for _ in range(_MIXES_PER_FALSE_ALARM):
            background = sampler.draw_background(fold, model, rng)
            mix = mixing.mix_event(background, false_alarm.samples, model.playback_rate, rng)
            example = embed_audio(false_alarm._replace(samples=mix.samples), model)
            yield example._replace(negative_frames=np.arange(len(example.vectors)), is_mixed=True)
            if fold_clips:
                background = MixBackgroundSampler([false_alarm], []).draw_background(
                    fold, model, rng, synthetic_probability=0
                )
                clip = fold_clips[rng.integers(len(fold_clips))]
                yield mix_positive_example(clip, background, model, rng)


def raise_threshold(threshold: float, false_scores: np.ndarray, event_scores: np.ndarray) -> float:
    """Raise `threshold` toward the median false alarm, as far as few more events are missed.

    Both arrays are held-out peak scores: of the reviewed false alarms, and of the events.
    """
    detected_scores = event_scores[event_scores > threshold]
    if len(false_scores) < _MIN_VERDICTS or not len(detected_scores):
        return threshold
    max_threshold = np.quantile(detected_scores, _MAX_MISSED_FRACTION)
    return float(np.clip(np.median(false_scores), threshold, max_threshold))


def lower_threshold(
    threshold: float, true_scores: np.ndarray, false_scores: np.ndarray, min_threshold: float
) -> float:
    """Lower `threshold` below most `true_scores`, but not below `false_scores` or `min_threshold`.

    The arrays are the held-out peak scores of the reviewed detections. A head that was trained on
    an archive's false alarms scores all of that archive lower.
    """
    if len(true_scores) < _MIN_VERDICTS:
        return threshold
    lower_bound = max(min_threshold, np.quantile(true_scores, _MAX_MISSED_FRACTION))
    return min(threshold, float(false_scores.max(initial=lower_bound)))
