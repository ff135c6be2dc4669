"""Segmental two-dimensional cepstra: TD, CMS.TD, CMVN.TD and NTD (Kim et al., equations 1 to 6)."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.features.families import CepstralFeature, compute_mean_and_scale, compute_safe_scale

EXAMPLES = ("TD", "CMS.TD", "CMVN.TD", "NTD")
SEGMENT_FRAMES = 48
SEGMENT_HOP_FRAMES = 25
COEFFICIENTS = 13
MODULATION_ORDERS = 8
SEGMENTS_PER_BLOCK = 128


def parse_name(name: str) -> CepstralFeature | None:
    """Return the segmental feature called `name`, or None if there is none."""
    if name not in EXAMPLES:
        return None
    dimension = COEFFICIENTS * MODULATION_ORDERS
    return SegmentalFeature(name, COEFFICIENTS, dimension, SEGMENT_FRAMES, window_ms=25.0)


def compute_modulation(trajectories: np.ndarray, order_count: int) -> np.ndarray:
    """Transform (..., frames, Q) cepstra to (..., Q, order_count) by equation 1."""
    basis = _build_cosine_basis(trajectories.shape[-2], order_count)
    # Not BLAS, whose last bits vary with the processor.
    return np.einsum("...tq,tn->...qn", trajectories, basis)


class SegmentalFeature(CepstralFeature):
    """The DCT over time of each segment of cepstra, normalized as `name` specifies."""

    def compute_vectors(self, cepstra: np.ndarray, is_audible: np.ndarray) -> np.ndarray:
        """Compute (segments, 104), with C(q, n) at index 8 q + n, skipping mute segments."""
        starts = _find_segment_starts(is_audible)
        vectors = np.empty((len(starts), self.dimension), np.float32)
        if len(starts) == 0:
            return vectors

        if self.name != "TD":
            mean, scale = compute_mean_and_scale(cepstra, is_audible)
        windows = sliding_window_view(cepstra, self.span_frames, axis=0).swapaxes(1, 2)
        for first_row in range(0, len(starts), SEGMENTS_PER_BLOCK):
            rows = slice(first_row, first_row + SEGMENTS_PER_BLOCK)
            segments = windows[starts[rows]].astype(np.float64)
            matrices = compute_modulation(segments, MODULATION_ORDERS)
            # The transform is linear and a constant affects only order 0, so normalize afterwards.
            if self.name != "TD":
                matrices[:, :, 0] -= self.span_frames * mean
            if self.name == "CMVN.TD":
                matrices /= scale[:, None]
            elif self.name == "NTD":
                matrices[:, :, 0] /= scale
                matrices[:, :, 1:] /= _compute_pooled_scale(segments)[:, None, None]
            vectors[rows] = matrices.reshape(len(segments), -1)
        return vectors


def _find_segment_starts(is_audible: np.ndarray) -> np.ndarray:
    """Return the first frame of each segment that contains no mute frame."""
    if len(is_audible) < SEGMENT_FRAMES:
        return np.empty(0, np.intp)
    segment_masks = sliding_window_view(is_audible, SEGMENT_FRAMES)[::SEGMENT_HOP_FRAMES]
    return np.flatnonzero(segment_masks.all(axis=1)) * SEGMENT_HOP_FRAMES


def _compute_pooled_scale(segments: np.ndarray) -> np.ndarray:
    """Compute each segment's standard deviation over all but c0 (equations 5 and 6)."""
    values = segments[:, :, 1:].reshape(len(segments), -1)
    return compute_safe_scale(values.var(axis=1, ddof=1))


@lru_cache(maxsize=8)
def _build_cosine_basis(frame_count: int, order_count: int) -> np.ndarray:
    products = np.outer(np.arange(frame_count) + 0.5, np.arange(order_count))
    return np.cos(np.pi / frame_count * products)
