"""An embedding model computed from cepstra, for detectors that need no downloaded weights."""

from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.audio.resample import resample_audio
from earmark.features.cepstra import MfccSettings, mfcc
from earmark.features.embedding import EmbeddingModel
from earmark.features.extractor import AudioChunk
from earmark.features.geometry import FrameGeometry

# With this many filters, the higher coefficients resolve harmonics.
_MFCC = MfccSettings(coefficients=40, filters=64, lifter=0, low_hz=125, high_hz=7500)
_MODULATION_EDGES = (1, 3, 6, 12, 24, 49)  # in cycles per frame
_FOREGROUND_COLUMNS = 16
_MODULATION_FLOOR = 0.02


class CepstralEmbeddingModel(EmbeddingModel):
    """Gain-invariant statistics of the MFCCs in each frame. Thread-safe."""

    geometry = FrameGeometry(sample_rate=16_000, window_samples=15_600, hop_samples=7_680)

    def load_resources(self) -> None:
        """Set the dimension. There are no weights."""
        self.dimension = _MFCC.coefficients * (len(_MODULATION_EDGES) + 1) - 1

    def extract_vectors(self, chunk: AudioChunk) -> np.ndarray:
        """Embed every frame of `chunk`: (frames, dimension) float32."""
        return self.embed_frames(
            resample_audio(chunk.samples, self.front_end.sample_rate, self.geometry.sample_rate)
        )

    def embed_batch(self, samples: np.ndarray) -> np.ndarray:
        """Compute each frame's mean cepstrum, foreground contrast and modulation spectrum.

        The foreground contrast is the mean of the loudest MFCC columns minus the mean of all.
        """
        sample_rate = self.geometry.sample_rate
        window_columns = _MFCC.count_frames(self.geometry.window_samples, sample_rate)
        hop_columns = self.geometry.hop_samples // _MFCC.get_shift_samples(sample_rate)
        windows = sliding_window_view(mfcc(samples, sample_rate, _MFCC), window_columns, axis=0)
        patches = np.ascontiguousarray(windows[::hop_columns])
        mean = patches.mean(axis=2)
        loudest = np.argsort(patches[:, :1], axis=2, kind="stable")[..., -_FOREGROUND_COLUMNS:]
        foreground = np.take_along_axis(patches, loudest, axis=2).mean(axis=2) - mean
        powers = np.abs(np.fft.rfft(patches, norm="forward")) ** 2
        bands = [powers[..., low:high].sum(axis=2) for low, high in pairwise(_MODULATION_EDGES)]
        modulation = np.log(np.sqrt(np.hstack(bands)) + _MODULATION_FLOOR)
        return np.hstack([np.arcsinh(mean[:, 1:]) / 2, np.arcsinh(foreground), modulation])


EXTRACTOR = CepstralEmbeddingModel
