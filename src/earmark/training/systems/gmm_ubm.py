"""GMM-UBM: each class's model is the universal background model, adapted to that class."""

from functools import reduce
from operator import add

from earmark.models.adaptation import AdaptedGmmScorer, adapt_gmm
from earmark.models.mixture import compute_statistics
from earmark.training.examples import Arrays, ClassifierDataset, Scorer
from earmark.training.mixtures import fit_ubm, get_mixture_shapes, pack_mixtures, unpack_mixtures
from earmark.training.system import SystemSpec

SHAPES = get_mixture_shapes("ubm", "1") | get_mixture_shapes("class", "C")


def train_arrays(spec: SystemSpec, dataset: ClassifierDataset, ubm: Arrays) -> Arrays:
    """Adapt `ubm` to each class of `dataset` by MAP. If `ubm` is empty, fit it first."""
    ubm = ubm or fit_ubm(spec.mixture, dataset)
    (ubm_gmm,) = unpack_mixtures("ubm", ubm)
    means_only = spec.adapt == "means"
    class_gmms = []
    for label in range(len(dataset.classes)):
        chunk_statistics = (
            compute_statistics(ubm_gmm, dataset.read_vectors(index), second_order=not means_only)
            for index in dataset.get_class_indices(label)
        )
        statistics = reduce(add, chunk_statistics)
        class_gmms.append(
            adapt_gmm(ubm_gmm, statistics, relevance=spec.relevance, means_only=means_only)
        )
    return ubm | pack_mixtures("class", class_gmms)


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of each class's log-likelihood ratio against the UBM."""
    (ubm,) = unpack_mixtures("ubm", arrays)
    return AdaptedGmmScorer(ubm, unpack_mixtures("class", arrays)).compute_log_likelihood_ratios
