"""A linear SVM on GMM supervectors, with optional nuisance attribute projection."""

from collections.abc import Callable
from functools import partial

import numpy as np

from earmark.models.linear import LinearClassifier, fit_svm
from earmark.models.nuisance import estimate_nuisance_directions, remove_directions
from earmark.models.supervectors import compute_supervector
from earmark.training.examples import Arrays, ClassifierDataset, Scorer
from earmark.training.mixtures import fit_ubm, get_mixture_shapes, unpack_mixtures
from earmark.training.system import SystemSpec

SHAPES = get_mixture_shapes("ubm", "1") | {"weights": "C M*D", "bias": "C"}


def _make_supervector_function(
    spec: SystemSpec, arrays: Arrays
) -> Callable[[np.ndarray], np.ndarray]:
    (ubm,) = unpack_mixtures("ubm", arrays)
    return partial(compute_supervector, ubm, relevance=spec.relevance, centred=spec.centred)


def train_arrays(
    spec: SystemSpec,
    dataset: ClassifierDataset,
    ubm: Arrays,
    fit_classifier: Callable[..., LinearClassifier] = fit_svm,
) -> Arrays:
    """Apply `fit_classifier` to the chunks' supervectors. If `ubm` is empty, fit it first."""
    ubm = ubm or fit_ubm(spec.mixture, dataset)
    supervectors = dataset.stack_rows(_make_supervector_function(spec, ubm))
    if spec.nuisance_rank:
        # Weights fitted to projected vectors lie in their span, so scoring needs no projection.
        directions = estimate_nuisance_directions(
            supervectors, dataset.labels, dataset.groups, spec.nuisance_rank
        )
        supervectors = remove_directions(supervectors, directions)
    classifier = fit_classifier(
        supervectors, dataset.labels, len(dataset.classes), cost=spec.cost, balanced=spec.balanced
    )
    return ubm | {"weights": classifier.weights, "bias": classifier.bias}


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of the classifier's decision values for a chunk's supervector."""
    to_supervector = _make_supervector_function(spec, arrays)
    classifier = LinearClassifier(arrays["weights"], arrays["bias"])
    return lambda vectors: classifier.compute_scores(to_supervector(vectors)[None])[0]
