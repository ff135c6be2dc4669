"""The detection paper's system: one GMM per class, each trained by EM."""

import numpy as np

from earmark.models.mixture import compute_log_likelihoods
from earmark.training.examples import Arrays, ClassifierDataset, Scorer
from earmark.training.mixtures import (
    fit_mixtures,
    get_mixture_shapes,
    pack_mixtures,
    unpack_mixtures,
)
from earmark.training.system import SystemSpec

SHAPES = get_mixture_shapes("class", "C")


def train_arrays(spec: SystemSpec, dataset: ClassifierDataset, ubm: Arrays) -> Arrays:
    """Fit a GMM to each class of `dataset`."""
    selections = [dataset.get_class_indices(label) for label in range(len(dataset.classes))]
    return pack_mixtures("class", fit_mixtures(spec.mixture, dataset, selections))


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of each class's mean log-likelihood per vector, centered over classes."""
    mixtures = unpack_mixtures("class", arrays)

    def score_chunk(vectors: np.ndarray) -> np.ndarray:
        means = np.array(
            [compute_log_likelihoods(gmm, vectors).mean(dtype=np.float64) for gmm in mixtures]
        )
        return means - means.mean()

    return score_chunk
