"""A custom classifier: a user's file whose ``estimator()`` returns a scikit-learn estimator.

The fitted estimator is pickled, so it stays in the work directory and never enters a model file.
"""

import pickle
from typing import Any

import numpy as np

from earmark.errors import EarmarkError
from earmark.features.custom import run_custom_file
from earmark.training.examples import Arrays, ClassifierDataset, Scorer
from earmark.training.system import SystemSpec

SHAPES: dict[str, str] = {}
_MIN_PROBABILITY = 1e-6


def train_arrays(spec: SystemSpec, dataset: ClassifierDataset, ubm: Arrays) -> Arrays:
    """Fit the estimator in the file `spec.classifier`, and return its pickle as an array."""
    import cloudpickle

    estimator = run_custom_file(spec.classifier, "estimator()")["estimator"]()
    has_scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if not has_scores or not hasattr(estimator, "get_params"):
        raise EarmarkError(
            f"{spec.classifier}: estimator() must return a scikit-learn classifier that has "
            "predict_proba or decision_function"
        )
    seeds = {
        name: spec.seed
        for name, value in estimator.get_params().items()
        if "random_state" in name and value is None
    }
    estimator.set_params(**seeds)
    if spec.each_vector:
        class_labels = range(len(dataset.classes))
        max_vectors = spec.max_frames // len(class_labels)
        class_vectors = [
            dataset.sample_vectors(dataset.get_class_indices(label), max_vectors, spec.seed)
            for label in class_labels
        ]
        rows = np.concatenate(class_vectors)
        labels = np.repeat(class_labels, [*map(len, class_vectors)])
    else:
        rows = dataset.stack_rows(lambda vectors: _to_rows(vectors, spec)[0])
        labels = dataset.labels
    estimator.fit(rows, labels)
    return {"estimator": np.frombuffer(cloudpickle.dumps(estimator), np.uint8)}


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of the estimator's mean score over a chunk's rows, centered over classes."""
    run_custom_file(spec.classifier, "estimator()")  # so that its sibling modules can be imported
    estimator = pickle.loads(arrays["estimator"].tobytes())

    def score_chunk(vectors: np.ndarray) -> np.ndarray:
        means = _score_rows(estimator, _to_rows(vectors, spec)).mean(axis=0)
        return means - means.mean()

    return score_chunk


def _to_rows(vectors: np.ndarray, spec: SystemSpec) -> np.ndarray:
    if spec.each_vector or spec.feature.source == "pretrained" or spec.feature.embedding:
        return vectors
    return np.hstack([vectors.mean(axis=0), vectors.std(axis=0)])[None]


def _score_rows(estimator: Any, rows: np.ndarray) -> np.ndarray:
    if not hasattr(estimator, "decision_function"):
        return np.log(np.maximum(estimator.predict_proba(rows), _MIN_PROBABILITY))
    scores = estimator.decision_function(rows)
    return scores if scores.ndim > 1 else np.column_stack([0 * scores, scores])
