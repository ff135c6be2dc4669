"""The families of cepstral features, one per module.

Every module in this package is a family. It defines ``parse_name(name) -> CepstralFeature | None``,
which gets an uppercase name without whitespace, and ``EXAMPLES`` of its names.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from earmark.features.cepstra import MAX_FILTERS, FeatureError, MfccSettings

MAX_DIMENSION = 2048
MAX_SPAN_FRAMES = 1000
FRAMES_PER_BLOCK = 8192
# Real cepstra vary by 1 or more, and float32 rounding changes them by about 0.0001.
MIN_STANDARD_DEVIATION = 1e-3


@dataclass(frozen=True)
class CepstralFeature(ABC):
    """A feature that is a function of the MFCCs.

    Attributes:
        name: Its canonical name.
        coefficients: The number of cepstral coefficients that it needs, including c0.
        dimension: The size of a vector.
        span_frames: The number of MFCC frames that a vector depends on.
        window_ms: The MFCC window in the feature's paper.
    """

    name: str
    coefficients: int
    dimension: int
    span_frames: int
    window_ms: float

    def __post_init__(self) -> None:
        for size, limit, unit in (
            (self.coefficients, MAX_FILTERS, "coefficients"),
            (self.dimension, MAX_DIMENSION, "values per vector"),
            (self.span_frames, MAX_SPAN_FRAMES, "frames per vector"),
        ):
            if size > limit:
                raise FeatureError(
                    f"feature {self.name!r} needs {size:,} {unit}; the limit is {limit:,}"
                )

    def get_span_ms(self, settings: MfccSettings) -> float:
        """Return the duration of the audio that one vector describes, in milliseconds."""
        return settings.window_ms + (self.span_frames - 1) * settings.shift_ms

    def from_cepstra(self, cepstra: np.ndarray, *, mute: float = 0.0) -> np.ndarray:
        """Convert (frames, coefficients or more) cepstra, c0 first, to (vectors, dimension).

        Frames whose c0 is below `mute` are excluded, unless `mute` is 0. The result is float32.
        """
        cepstra = np.asarray(cepstra)
        if cepstra.ndim != 2 or cepstra.shape[1] < self.coefficients:
            raise FeatureError(
                f"{self.name} needs frames x {self.coefficients} cepstra with c0 first, "
                f"not an array of shape {cepstra.shape}"
            )
        if not 0 <= mute < math.inf:
            raise FeatureError(f"the mute threshold must be 0 or more, not {mute}")
        is_audible = cepstra[:, 0] >= mute if mute else np.ones(len(cepstra), bool)
        return self.compute_vectors(cepstra[:, : self.coefficients], is_audible)

    @abstractmethod
    def compute_vectors(self, cepstra: np.ndarray, is_audible: np.ndarray) -> np.ndarray:
        """Compute the vectors of (frames, coefficients) cepstra, given a (frames,) mask."""


def compute_mean_and_scale(
    cepstra: np.ndarray, is_audible: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Compute each column's float64 mean and population standard deviation over audible frames."""
    # Summing offsets from one of the frames keeps a constant column's variance at exactly 0.
    origin = cepstra[is_audible.argmax()].astype(np.float64)
    total, squares = np.zeros((2, cepstra.shape[1]))
    for start in range(0, len(cepstra), FRAMES_PER_BLOCK):
        rows = slice(start, start + FRAMES_PER_BLOCK)
        offsets = cepstra[rows] - origin
        weights = is_audible[rows].astype(np.float64)
        total += np.einsum("t,td->d", weights, offsets)
        squares += np.einsum("t,td->d", weights, np.square(offsets, out=offsets))
    frame_count = np.count_nonzero(is_audible)
    mean = total / frame_count
    return origin + mean, compute_safe_scale(squares / frame_count - mean**2)


def compute_safe_scale(variance: np.ndarray) -> np.ndarray:
    """Return the standard deviation, or 1 where dividing by it would amplify rounding noise."""
    return np.sqrt(np.where(variance < MIN_STANDARD_DEVIATION**2, 1.0, variance))
