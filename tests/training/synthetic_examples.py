"""Embedded examples of Gaussian noise, in which a target is an offset of the vectors."""

import numpy as np

from earmark.features.geometry import FrameGeometry
from earmark.training.detectors.dataset import DetectorDataset, EmbeddedExample
from earmark.training.detectors.detector import score_frames
from earmark.training.detectors.trainer import train_detector

GEOMETRY = FrameGeometry(16_000, 15_600, 7_680)
DIMENSION = 24
TARGET = 2.5 * (np.arange(DIMENSION) < 4)


def train_on_examples(tag_logits=None, **subsets):
    dataset = DetectorDataset(**subsets, geometry=GEOMETRY)
    folds = {example.fold for example in (*dataset.positives, *dataset.weak_positives)}
    return train_detector(dataset, seed=0, folds=folds, tag_logits=tag_logits)


def compute_peak_scores(detector, examples):
    return np.array([score_frames(detector.head, [example.vectors]).max() for example in examples])


def make_noise_example(rng, frame_count, fold):
    vectors = rng.standard_normal((frame_count, DIMENSION), np.float32)
    return EmbeddedExample(vectors, fold, 0.48 * frame_count + 0.495)


def add_event(example, start_frame, target=TARGET):
    frame_indices = np.arange(start_frame, start_frame + 3)
    example.vectors[frame_indices] += target
    times = GEOMETRY.get_frame_times(len(example.vectors), example.seconds)[frame_indices]
    events = np.array([[times[0, 0], times[-1, 1]]])
    return example._replace(positive_frames=frame_indices, events=events, is_mixed=True)


def make_positives(rng, get_target=lambda fold: TARGET):
    return [
        add_event(make_noise_example(rng, 8, fold), 2, get_target(fold)) for fold in [0, 1, 2] * 50
    ]


def make_negatives(rng, count, frame_count):
    return [make_noise_example(rng, frame_count, index % 3) for index in range(count)]
