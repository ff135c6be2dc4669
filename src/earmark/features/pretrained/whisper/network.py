"""One vector per clip from Whisper: its decoder's state, or its encoder's layers pooled over time.

The encoder processes the clip at its own length, whereas Whisper's usual front end pads it to 30 s.
"""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmark.errors import EarmarkError
from earmark.features.extractor import Precision
from earmark.features.onnx_runtime import open_session
from earmark.features.pretrained.whisper.runtime import load_converted_model
from earmark.features.pretrained.whisper.weights import read_language_tokens, require_extra

SAMPLE_RATE = 16000
_STFT_WINDOW, _STFT_HOP = 400, 160
_MIN_SECONDS = 0.5


class WhisperNetwork:
    """A Whisper model of any size, from a directory in the layout of the Hugging Face Hub.

    With `layers`, only the encoder runs, up to the last of them. Layer 0 is the convolutions.
    Nothing changes after loading, so threads can share one instance.

    Attributes:
        languages: The model's language codes.
        language_weights: Their rows of the output layer, (languages, d_model).
    """

    def __init__(
        self, directory: str | Path, precision: Precision = "float32", layers: Sequence[int] = ()
    ) -> None:
        require_extra()
        arrays = load_converted_model(Path(directory), precision, layers)
        self.layers = tuple(layers)
        self.languages = tuple(read_language_tokens(Path(directory)))
        self.language_weights = arrays.pop("language_weights")
        self._max_frames, self._band_count = arrays.pop("largest_input").tolist()
        try:
            self._session = open_session(arrays.pop("graph").tobytes(), arrays)
        except Exception as error:  # ONNX Runtime's errors have no common base class
            raise EarmarkError(f"{directory} cannot be run as a Whisper model: {error}") from error

    def embed_chunk(self, samples: np.ndarray, padded_seconds: float = 0.0) -> np.ndarray:
        """Compute a float32 vector for up to 30 s of mono `samples` at 16 kHz.

        It is the decoder's state before it predicts the language or, with `layers`, the mean of
        each layer followed by their standard deviations. The samples are padded with zeros to
        `padded_seconds`, and to at least 0.5 s.
        """
        states = self.compute_states(self.compute_spectrogram(samples, padded_seconds))
        if not self.layers:
            return states[0, 0]
        return np.concatenate([states.mean(axis=1), states.std(axis=1)], axis=None)

    def compute_language_logits(
        self, samples: np.ndarray, padded_seconds: float = 0.0
    ) -> np.ndarray:
        """Compute the logit of each of `languages`, for the arguments of `embed_chunk`.

        This needs the decoder, so `layers` must be empty.
        """
        return self.language_weights @ self.embed_chunk(samples, padded_seconds)

    def compute_spectrogram(self, samples: np.ndarray, padded_seconds: float = 0.0) -> np.ndarray:
        """Validate and pad `samples` as for `embed_chunk`, and compute (bands, frames) log mels."""
        samples = np.asarray(samples, dtype=np.float32)
        if samples.ndim != 1 or not len(samples) or not np.isfinite(samples).all():
            raise EarmarkError(
                "Whisper needs one channel of audio that is not empty and has no NaN or infinite "
                f"values; samples has shape {samples.shape}."
            )
        sample_count = max(len(samples), round(SAMPLE_RATE * max(padded_seconds, _MIN_SECONDS)))
        if sample_count // _STFT_HOP > self._max_frames:
            raise EarmarkError(
                f"Whisper processes at most {self._max_frames * _STFT_HOP / SAMPLE_RATE:g} s at "
                f"once, not {sample_count / SAMPLE_RATE:g} s. Split the recording into clips."
            )
        return compute_log_mel(np.pad(samples, (0, sample_count - len(samples))), self._band_count)

    def compute_states(self, spectrogram: np.ndarray) -> np.ndarray:
        """Map (bands, frames) to (layers, frames / 2, width), or the decoder's (1, 1, width)."""
        return self._session.run(None, {"spectrogram": spectrogram.T[None]})[0]


def compute_log_mel(samples: np.ndarray, band_count: int) -> np.ndarray:
    """Compute Whisper's spectrogram of mono 16 kHz samples: (bands, samples // 160) float32."""
    padded = np.pad(samples, _STFT_WINDOW // 2, mode="reflect")
    frames = sliding_window_view(padded, _STFT_WINDOW)[::_STFT_HOP][:-1]
    spectra = np.fft.rfft(frames * np.hanning(_STFT_WINDOW + 1)[:-1])
    power = _build_mel_filters(band_count) @ (spectra.real**2 + spectra.imag**2).T
    log_power = np.log10(np.maximum(power, max(1e-10, 1e-8 * power.max())))
    return (log_power / 4 + 1).astype(np.float32)


@cache
def _build_mel_filters(band_count: int) -> np.ndarray:
    """Build unit-area triangles on Slaney's scale: linear to 15 mel at 1 kHz, then logarithmic."""
    mel_per_nat = 27 / np.log(6.4)
    mels = np.linspace(0, 15 + mel_per_nat * np.log(SAMPLE_RATE / 2000), band_count + 2)
    edges = 1000 * np.where(mels < 15, mels / 15, np.exp((mels - 15) / mel_per_nat))
    frequencies = np.fft.rfftfreq(_STFT_WINDOW, 1 / SAMPLE_RATE)
    return np.array(
        [
            np.interp(frequencies, [low, center, high], [0, 2 / (high - low), 0])
            for low, center, high in sliding_window_view(edges, 3)
        ]
    )
