"""Whisper's own prediction among the experiment's languages: a baseline without training."""

import numpy as np

from earmark.features.pretrained.whisper import load_whisper
from earmark.features.pretrained.whisper.languages import get_language_code
from earmark.features.pretrained.whisper.weights import locate_model
from earmark.training.examples import Arrays, ClassifierDataset, InsufficientDataError, Scorer
from earmark.training.system import SystemSpec

SHAPES = {"weights": "C D"}


def train_arrays(spec: SystemSpec, dataset: ClassifierDataset, ubm: Arrays) -> Arrays:
    """Select the rows of Whisper's output layer for the languages in `dataset.classes`."""
    feature = spec.feature
    if not feature.is_whisper or feature.layers:
        raise InsufficientDataError(
            f"{feature.name} predicts no languages: only Whisper's decoder does"
        )
    whisper = load_whisper(locate_model(feature.origin), precision=feature.precision)
    rows = []
    for label in dataset.classes:
        code = get_language_code(label)
        if code is None or code not in whisper.languages:
            raise InsufficientDataError(f"{label!r} is not a language that Whisper supports")
        rows.append(whisper.languages.index(code))
    return {"weights": whisper.language_weights[rows]}


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of the centered language logits for a (1, dimension) decoder state."""

    def score_chunk(embedding: np.ndarray) -> np.ndarray:
        logits = arrays["weights"] @ embedding[0]
        return logits - logits.mean()

    return score_chunk
