"""Logistic regression on a pretrained model's embeddings, centered and scaled to unit length."""

import numpy as np

from earmark.models.linear import LinearClassifier, fit_logistic
from earmark.training.examples import Arrays, ClassifierDataset, Scorer
from earmark.training.system import SystemSpec

SHAPES = {"centre": "D", "weights": "C D", "bias": "C"}


def _normalize_embeddings(embeddings: np.ndarray, center: np.ndarray) -> np.ndarray:
    offsets = embeddings - center
    return offsets / np.maximum(np.linalg.norm(offsets, axis=1, keepdims=True), 1e-6)


def train_arrays(spec: SystemSpec, dataset: ClassifierDataset, ubm: Arrays) -> Arrays:
    """Fit the center and the regression to `dataset`, which has one embedding per chunk."""
    return fit_head(spec, dataset, dataset.stack_rows(np.ravel))


def fit_head(spec: SystemSpec, dataset: ClassifierDataset, embeddings: np.ndarray) -> Arrays:
    """Fit the arrays of `SHAPES` to the (chunks, dimension) `embeddings` of `dataset`."""
    center = embeddings.mean(axis=0)
    classifier = fit_logistic(
        _normalize_embeddings(embeddings, center),
        dataset.labels,
        len(dataset.classes),
        cost=spec.cost,
        balanced=spec.balanced,
    )
    return {"centre": center, "weights": classifier.weights, "bias": classifier.bias}


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of the regression's logits for a (1, dimension) embedding."""
    classifier, center = LinearClassifier(arrays["weights"], arrays["bias"]), arrays["centre"]
    return lambda embedding: classifier.compute_scores(_normalize_embeddings(embedding, center))[0]
