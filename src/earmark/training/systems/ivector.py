"""Logistic regression on centered, length-normalized i-vectors: the head of `pretrained`."""

import numpy as np

from earmark.models.ivectors import TotalVariabilityModel, compute_whitened_statistics
from earmark.training.examples import Arrays, ClassifierDataset, InsufficientDataError, Scorer
from earmark.training.mixtures import fit_ubm, get_mixture_shapes, unpack_mixtures
from earmark.training.system import SystemSpec
from earmark.training.systems import pretrained

SHAPES = get_mixture_shapes("ubm", "1") | {
    "total_variability": "M D R",
    "centre": "R",
    "weights": "C R",
    "bias": "C",
}
# With as many dimensions as chunks, EM would give each training chunk a dimension of its own.
MIN_CHUNKS_PER_DIMENSION = 2
_MIN_RANK = 2  # length normalization reduces a single value to its sign


def train_arrays(spec: SystemSpec, dataset: ClassifierDataset, ubm: Arrays) -> Arrays:
    """Fit the total-variability matrix and the back end. If `ubm` is empty, fit it first."""
    # Imported here so that a process that only scores does not import SciPy's LAPACK.
    from earmark.models import total_variability

    chunk_count = len(dataset.labels)
    if chunk_count < _MIN_RANK * MIN_CHUNKS_PER_DIMENSION:
        raise InsufficientDataError(
            f"corpus too small: i-vectors need {_MIN_RANK * MIN_CHUNKS_PER_DIMENSION} training "
            f"chunks, and there are {chunk_count}"
        )
    ubm = ubm or fit_ubm(spec.mixture, dataset)
    (ubm_gmm,) = unpack_mixtures("ubm", ubm)
    rank = min(spec.ivector_dimension, chunk_count // MIN_CHUNKS_PER_DIMENSION, ubm_gmm.means.size)
    chunk_statistics = (compute_whitened_statistics(ubm_gmm, vectors) for vectors in dataset)
    shape = (chunk_count, ubm_gmm.n_components, ubm_gmm.dimension)
    with total_variability.spool_statistics(chunk_statistics, shape) as statistics:
        model = total_variability.fit_total_variability(
            statistics, rank, spec.ivector_iterations, spec.seed
        )
        ivectors = total_variability.extract_training_ivectors(model, statistics)
    return ubm | {"total_variability": model.matrix} | pretrained.fit_head(spec, dataset, ivectors)


def make_scorer(spec: SystemSpec, arrays: Arrays) -> Scorer:
    """Return a scorer of the regression's logits for a chunk's i-vector."""
    (ubm,) = unpack_mixtures("ubm", arrays)
    model = TotalVariabilityModel(arrays["total_variability"])
    score_ivector = pretrained.make_scorer(spec, arrays)

    def score_chunk(vectors: np.ndarray) -> np.ndarray:
        counts, first_order = compute_whitened_statistics(ubm, vectors)
        return score_ivector(model.extract_ivectors(counts[None], first_order[None]))

    return score_chunk
