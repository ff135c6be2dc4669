"""Naive float64 implementations of the GMM equations, as references for the optimized ones."""

import numpy as np
from scipy.special import softmax
from scipy.stats import norm

from earmark.models.mixture import GmmParameters


def make_gmm_and_frames(n_components, dimension, frame_count, seed=0):
    rng = np.random.default_rng(seed)
    shape = (n_components, dimension)
    gmm = GmmParameters(
        rng.dirichlet(np.ones(n_components)),
        rng.normal(3, 1.5, shape),
        rng.uniform(0.3, 2, shape),
    )
    return gmm, rng.normal(3.3, 1.7, (frame_count, dimension)).astype(np.float32)


def compute_component_scores(gmm, frames):
    """Compute log(weight * density), (frames, components)."""
    log_densities = norm.logpdf(frames[:, None], gmm.means, np.sqrt(gmm.variances))
    return np.log(gmm.weights) + log_densities.sum(axis=2)


def compute_component_posteriors(gmm, frames):
    return softmax(compute_component_scores(gmm, frames), axis=1)
