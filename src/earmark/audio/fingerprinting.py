"""Audio fingerprints that are robust to re-encoding, for detecting duplicate recordings.

They follow Haitsma and Kalker (2002), "A highly robust audio fingerprinting system": each bit is
the sign of the change over time in the energy difference between two adjacent bands.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.chunking import SILENCE_RMS

FINGERPRINT_SAMPLE_RATE = 8000
_WINDOW_LENGTH, _HOP_LENGTH = 1024, 128
_WINDOW = np.hanning(_WINDOW_LENGTH).astype(np.float32)
_LAG_FRAMES = 4  # A change over this many frames is insensitive to the frames' alignment.
_BAND_EDGE_BINS = np.geomspace(250, 3300, 34) * _WINDOW_LENGTH // FINGERPRINT_SAMPLE_RATE
_MIN_ENERGY_FRACTION = 1e-4  # of the loudest frame's energy
_MIN_ANCHORS, _FRAMES_PER_ANCHOR = 64, 16
_UNRELIABLE_BIT_COUNT = 6
MIN_OVERLAP_FRAMES = 24
_MIN_OVERLAP_FRACTION = 0.4
# Unrelated audio has a bit error rate of 0.5, with a deviation that grows as the overlap shrinks.
_MAX_BIT_ERROR_RATE, _DEVIATION_SCALE = 0.3, 1.5


class AudioFingerprint(NamedTuple):
    """A sequence of 32-bit sub-fingerprints, one per frame.

    Attributes:
        words: (frames,) uint32 sub-fingerprints, with 0 for a frame that is too quiet.
        anchors: (anchors, 7) uint16. Each row is the index of one of the most reliable frames,
            followed by the positions of its least reliable bits.
    """

    words: np.ndarray
    anchors: np.ndarray

    @classmethod
    def from_samples(
        cls, samples: np.ndarray, frames_per_anchor: int = _FRAMES_PER_ANCHOR
    ) -> "AudioFingerprint":
        """Compute the fingerprint of up to 17 minutes of mono `samples` at 8,000 Hz."""
        if len(samples) < _WINDOW_LENGTH + _LAG_FRAMES * _HOP_LENGTH:
            return cls(np.zeros(0, np.uint32), np.zeros((0, 1 + _UNRELIABLE_BIT_COUNT), np.uint16))
        frames = sliding_window_view(samples, _WINDOW_LENGTH)[::_HOP_LENGTH] * _WINDOW
        power = np.abs(np.fft.rfft(frames, norm="forward")[:, : int(_BAND_EDGE_BINS[-1])]) ** 2
        band_energies = np.add.reduceat(power, _BAND_EDGE_BINS[:-1].astype(int), axis=1)
        frame_energies = band_energies.sum(axis=1)
        min_energy = max(_MIN_ENERGY_FRACTION * frame_energies.max(), SILENCE_RMS**2)
        is_audible = frame_energies > min_energy
        is_audible = is_audible[_LAG_FRAMES:] & is_audible[:-_LAG_FRAMES]

        slopes = np.diff(np.log(band_energies + np.float32(1e-20)), axis=1)
        deltas = slopes[_LAG_FRAMES:] - slopes[:-_LAG_FRAMES]
        words = np.packbits(deltas > 0, axis=1, bitorder="little").view("<u4")[:, 0] * is_audible

        margins = np.minimum(np.abs(deltas), 0.3).sum(axis=1)
        ranked_frames = np.argsort(-margins, kind="stable")
        anchor_count = max(_MIN_ANCHORS, len(words) // frames_per_anchor)
        anchor_frames = ranked_frames[words[ranked_frames] > 0][:anchor_count]
        ranked_bits = np.argsort(np.abs(deltas[anchor_frames]), axis=1, kind="stable")
        anchors = np.column_stack([anchor_frames, ranked_bits[:, :_UNRELIABLE_BIT_COUNT]])
        return cls(words, anchors.astype(np.uint16))

    def generate_probes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the (probes,) words that a duplicate likely contains, and their frame indices.

        They are each anchor's word with every combination of its unreliable bits flipped.
        """
        frame_indices = self.anchors[:, 0].astype(int)
        words = self.words[frame_indices, None]
        for bit_positions in self.anchors.T[1:]:
            words = np.hstack([words, words ^ (np.uint32(1) << bit_positions[:, None])])
        return words.ravel(), np.repeat(frame_indices, words.shape[1])

    def is_match(self, other: "AudioFingerprint", shift: int) -> bool:
        """Return whether `other`, with its frame 0 at frame `shift`, largely duplicates this."""
        words, other_words = self.words[max(shift, 0) :], other.words[max(-shift, 0) :]
        words, other_words = words[: len(other_words)], other_words[: len(words)]
        differences = (words ^ other_words)[(words > 0) & (other_words > 0)]
        audible_count = min(np.count_nonzero(self.words), np.count_nonzero(other.words))
        return is_duplicate(differences, len(differences), len(differences), int(audible_count))


def is_duplicate(
    differences: np.ndarray, overlap_frames: float, compared_frames: float, shorter_frames: int
) -> bool:
    """Return whether two aligned fingerprints are of the same audio.

    Args:
        differences: The XOR of each compared pair of words, of shape (pairs,).
        overlap_frames: The number of frames that are audible in both.
        compared_frames: The number of consecutive frames that would give as much evidence.
        shorter_frames: The number of audible frames of the fingerprint that has fewer.
    """
    if overlap_frames < max(MIN_OVERLAP_FRAMES, _MIN_OVERLAP_FRACTION * shorter_frames):
        return False
    threshold = min(_MAX_BIT_ERROR_RATE, 0.5 - _DEVIATION_SCALE / compared_frames**0.5)
    return bool(np.bitwise_count(differences).mean() / 32 <= threshold)
