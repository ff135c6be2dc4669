"""Sketches: fixed-size samples of audio fingerprints, small enough to store in a model file.

A sketch has 32 sub-fingerprints from up to 20 s of audio. The audio that is searched supplies a
full fingerprint, so a copy is found at any offset.
"""

import math

import numpy as np

from earmark.audio.fingerprinting import MIN_OVERLAP_FRAMES, AudioFingerprint, is_duplicate

_WORD_COUNT = 32
_MAX_FRAMES = 1250
# With fewer words, an unrelated one of many sketches could match.
_MIN_MATCHED_WORDS = 12
# Frames this far apart share no sample, so more frames per word add no evidence.
_INDEPENDENT_FRAMES = 8
# Bounds the work for a word that is in many sketches, such as that of a pure tone.
_MAX_SKETCHES_PER_WORD = 8
_FILTER_BITS = 24
_SKETCH = np.dtype(
    [("audible_count", "<u2"), ("frames", "<u2", _WORD_COUNT), ("words", "<u4", _WORD_COUNT)]
)
SKETCH_BYTES = _SKETCH.itemsize
NO_SKETCHES = np.zeros((0, SKETCH_BYTES), np.uint8)


def build_sketches(fingerprint: AudioFingerprint) -> np.ndarray:
    """Return a sketch for each audible part of up to 20 s, as (sketches, `SKETCH_BYTES`) uint8."""
    records = []
    part_count = max(1, math.ceil(len(fingerprint.words) / _MAX_FRAMES))
    for words in np.array_split(fingerprint.words, part_count):
        if len(audible_frames := np.flatnonzero(words)) >= MIN_OVERLAP_FRAMES:
            frames = audible_frames[np.arange(_WORD_COUNT) * len(audible_frames) // _WORD_COUNT]
            records.append((len(audible_frames), frames, words[frames]))
    return np.array(records, _SKETCH).view(np.uint8).reshape(-1, SKETCH_BYTES)


class SketchIndex:
    """A search index of `sketches`, which are rows of `build_sketches`. It is thread-safe."""

    def __init__(self, sketches: np.ndarray) -> None:
        self._sketches = np.ascontiguousarray(sketches).reshape(-1).view(_SKETCH)
        words = self._sketches["words"].ravel()
        self._word_order = np.argsort(words, kind="stable")
        self._sorted_words = words[self._word_order]
        # A table lookup rejects most probes, far faster than a binary search.
        self._has_prefix = np.zeros(1 << _FILTER_BITS, bool)
        self._has_prefix[words >> (32 - _FILTER_BITS)] = True

    def has_match(self, fingerprint: AudioFingerprint) -> bool:
        """Return whether the audio of `fingerprint` largely contains a sketch's, or the reverse.

        Only the anchors of `fingerprint` are looked up, so most of its frames should be anchors.
        """
        audible_count = int(np.count_nonzero(fingerprint.words))
        return any(
            self._is_match(self._sketches[index], fingerprint.words, audible_count, shift)
            for index, shift in self._find_candidates(fingerprint)
        )

    def _find_candidates(self, fingerprint: AudioFingerprint) -> set[tuple[int, int]]:
        """Return the index and the offset in frames of each sketch that has one of the probes."""
        probes, frames = fingerprint.generate_probes()
        is_plausible = self._has_prefix[probes >> (32 - _FILTER_BITS)]
        probes, frames = probes[is_plausible], frames[is_plausible]
        left_bounds = self._sorted_words.searchsorted(probes)
        match_counts = self._sorted_words.searchsorted(probes, "right") - left_bounds
        rows, ranks = np.nonzero(np.arange(_MAX_SKETCHES_PER_WORD) < match_counts[:, None])
        indices, positions = np.divmod(self._word_order[left_bounds[rows] + ranks], _WORD_COUNT)
        shifts = frames[rows] - self._sketches["frames"][indices, positions]
        return set(zip(indices.tolist(), shifts.tolist(), strict=True))

    @staticmethod
    def _is_match(sketch: np.void, words: np.ndarray, audible_count: int, shift: int) -> bool:
        frames = sketch["frames"].astype(int) + shift
        aligned_words = words.take(frames, mode="clip") * ((frames >= 0) & (frames < len(words)))
        differences = (aligned_words ^ sketch["words"])[aligned_words > 0]
        frames_per_word = sketch["audible_count"] / _WORD_COUNT
        return len(differences) >= _MIN_MATCHED_WORDS and is_duplicate(
            differences,
            overlap_frames=len(differences) * frames_per_word,
            compared_frames=len(differences) * min(frames_per_word, _INDEPENDENT_FRAMES),
            shorter_frames=min(int(sketch["audible_count"]), audible_count),
        )
