"""GMMs trained by EM with as many components as the data supports, and their stored arrays."""

from collections.abc import Sequence

import numpy as np

from earmark.models.gmm import DiagonalGMM
from earmark.models.mixture import GmmParameters
from earmark.models.scoring import GmmError
from earmark.training.examples import Arrays, ClassifierDataset, InsufficientDataError
from earmark.training.system import MixtureSpec

MIN_VECTORS_PER_COMPONENT = 10
# With this and `MAX_ABSOLUTE_VALUE`, no float32 score of cepstra can overflow.
_MIN_CEPSTRAL_VARIANCE = 1e-9


def get_mixture_shapes(prefix: str, count_axis: str) -> dict[str, str]:
    """Return the `SHAPES` of the arrays of `pack_mixtures`, whose first axis is `count_axis`."""
    return {
        f"{prefix}_weights": f"{count_axis} M",
        f"{prefix}_means": f"{count_axis} M D",
        f"{prefix}_variances": f"{count_axis} M D",
    }


def fit_mixtures(
    spec: MixtureSpec, dataset: ClassifierDataset, selections: Sequence[np.ndarray]
) -> list[GmmParameters]:
    """Fit one GMM to each array of chunk indices in `selections`, all with one component count."""
    vector_count = min(
        spec.max_frames, *(int(dataset.vector_counts[indices].sum()) for indices in selections)
    )
    max_components = vector_count // MIN_VECTORS_PER_COMPONENT
    component_count = spec.mixtures or 1
    while spec.shrink and component_count > max(1, max_components):
        component_count //= 2
    if component_count > max_components:
        raise InsufficientDataError(
            f"corpus too small: {component_count} mixtures need "
            f"{component_count * MIN_VECTORS_PER_COMPONENT} training vectors, "
            f"and there are {vector_count}"
        )
    return [
        DiagonalGMM(component_count, random_state=spec.seed)
        .fit(dataset.sample_vectors(indices, spec.max_frames, spec.seed))
        .mixture_
        for indices in selections
    ]


def fit_ubm(spec: MixtureSpec, dataset: ClassifierDataset) -> Arrays:
    """Fit the universal background model to all classes, and return its `ubm_*` arrays."""
    return pack_mixtures("ubm", fit_mixtures(spec, dataset, [np.arange(len(dataset.labels))]))


def pack_mixtures(prefix: str, mixtures: Sequence[GmmParameters]) -> Arrays:
    """Stack GMMs of one size into the arrays `<prefix>_weights`, `_means` and `_variances`."""
    return {
        f"{prefix}_weights": np.stack([mixture.weights for mixture in mixtures]),
        f"{prefix}_means": np.stack([mixture.means for mixture in mixtures]),
        f"{prefix}_variances": np.stack([mixture.variances for mixture in mixtures]),
    }


def unpack_mixtures(prefix: str, arrays: Arrays) -> list[GmmParameters]:
    """Return the GMMs that `pack_mixtures` stored under `prefix`."""
    stacks = (arrays[f"{prefix}_{name}"] for name in ("weights", "means", "variances"))
    return [GmmParameters(*parameters) for parameters in zip(*stacks, strict=True)]


def check_mixtures(arrays: Arrays, is_cepstral: bool) -> None:
    """Raise `GmmError` if any GMM in `arrays` cannot be scored.

    `is_cepstral` means that they model a cepstral feature, whose variances have a lower bound.
    """
    for prefix in (name.removesuffix("_variances") for name in arrays if "_variances" in name):
        for mixture in unpack_mixtures(prefix, arrays):
            if is_cepstral and mixture.variances.min() < _MIN_CEPSTRAL_VARIANCE:
                raise GmmError(
                    f"{prefix}_variances contains a variance of almost 0; "
                    f"expected at least {_MIN_CEPSTRAL_VARIANCE:g}"
                )
            _ = mixture.scorer  # raises if its scores would overflow float32
