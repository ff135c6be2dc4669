"""YAMNet's embeddings of level-normalized patches, which do not depend on the recording's gain.

The loudest sound so far is scaled to `_PEAK_LEVEL`. A quieter sound is amplified towards that
level too, but only until its background reaches `_MAX_BACKGROUND_LEVEL`: at the level of an event,
the room tone between events would be detected as noise or water.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.features.extractor import FeatureSpec
from earmark.features.pretrained.yamnet import Yamnet

FEATURE = FeatureSpec("yamnet-normalized", source="pretrained", origin="yamnet")
"""Its name distinguishes these embeddings from plain YAMNet's."""

# Levels are the RMS of mel magnitudes over 0.16 s. The constants were set on ESC-10's first fold.
_LEVELS_PER_PATCH = 6
_CONTEXT_FRAMES = 4  # before a patch: later ones would delay a stream
_PEAK_LEVEL = 5.0
_MAX_BACKGROUND_LEVEL = 0.02
_SILENCE_LEVEL = 2e-3  # of white noise at `SILENCE_RMS`
_INITIAL_FRAMES = 56  # 27 s: a stream is not scored before its first 30 s anyway


class NormalizedYamnet(Yamnet):
    """Scales each patch by one gain, from its own levels and earlier ones. Thread-safe."""

    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Embed `samples` as a whole recording: (frames, 1024) float32."""
        return np.concatenate([*self.embed_batches([samples])])

    def embed_batches(self, batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        """Yield (frames, 1024) float32 vectors for each batch, once `_INITIAL_FRAMES` are read."""
        max_level, patch_batches = _peek_max_level(map(self.network.compute_patches, batches))
        context = None
        for patches in patch_batches:
            levels = _compute_levels(patches)
            context = levels[:1].repeat(_CONTEXT_FRAMES, axis=0) if context is None else context
            levels = np.concatenate([context, levels])
            windows = sliding_window_view(levels, _CONTEXT_FRAMES + 1, axis=0)
            peaks = windows[:, -1].max(axis=1)
            # The upper median of a patch ignores the zeros that pad the last one.
            backgrounds = windows[:, _LEVELS_PER_PATCH // 2].min(axis=1)
            max_levels = np.maximum(np.maximum.accumulate(peaks), max_level)
            context, max_level = levels[-_CONTEXT_FRAMES:], max_levels[-1]
            references = np.clip(
                backgrounds * (_PEAK_LEVEL / _MAX_BACKGROUND_LEVEL), peaks, max_levels
            )
            gains = _PEAK_LEVEL / np.where(peaks < _SILENCE_LEVEL, _PEAK_LEVEL, references)
            yield np.sqrt(self.network.embed_patches(patches * gains[:, None, None]))


def _peek_max_level(batches: Iterator[np.ndarray]) -> tuple[np.float32, Iterator[np.ndarray]]:
    """Return the highest level of the first `_INITIAL_FRAMES` patches, and all the `batches`."""
    first_batches = []
    levels: list[np.float32] = []
    for patches in batches:
        first_batches.append(patches)
        levels.extend(_compute_levels(patches)[:, -1])
        if len(levels) >= _INITIAL_FRAMES:
            break
    return max(levels[:_INITIAL_FRAMES], default=np.float32(0)), chain(first_batches, batches)


def _compute_levels(patches: np.ndarray) -> np.ndarray:
    """Map (frames, 96, 64) magnitudes to each frame's `_LEVELS_PER_PATCH` levels, sorted."""
    powers = np.square(patches).reshape(len(patches), _LEVELS_PER_PATCH, -1).mean(axis=2)
    return np.sqrt(np.sort(powers, axis=1))
