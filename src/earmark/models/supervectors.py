"""GMM supervectors: one vector per clip, whose dot product compares two adapted GMMs."""

import numpy as np
from numpy.typing import ArrayLike

from earmark.models.adaptation import compute_mean_shifts
from earmark.models.mixture import GmmParameters, compute_statistics


def compute_supervector(
    ubm: GmmParameters, frames: ArrayLike, *, relevance: float = 16.0, centred: bool = False
) -> np.ndarray:
    """Concatenate the means adapted to `frames`, each scaled by sqrt(weight / variance).

    The dot product of two supervectors is equation 3 of the language paper.

    Args:
        ubm: The universal background model, with M components of D features.
        frames: The clip's frames, (T, D).
        relevance: The MAP relevance factor, in frames.
        centred: Subtract the UBM's means first, and normalize the result to unit length.
            With T = 0, the result is then zero.

    Returns:
        The float32 supervector, (M * D,).
    """
    statistics = compute_statistics(ubm, frames, second_order=False)
    supervector = compute_mean_shifts(ubm, statistics, relevance)
    if not centred:
        supervector += ubm.means
    supervector *= ubm.mean_scales
    if centred:
        supervector *= 1 / (np.linalg.norm(supervector) or 1)
    return supervector.astype(np.float32).ravel()
