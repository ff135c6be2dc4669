"""Mixing of short events into background audio, for training and testing detectors.

All audio is (samples,) float32, `sample_rate` is in Hz, and `rng` supplies every random draw.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator

from earmark.audio.limits import AudioError
from earmark.audio.noise import apply_random_channel, generate_white_noise, sample_excerpt
from earmark.audio.synthesis import (
    compute_rms,
    generate_ambience,
    generate_effect,
    generate_music,
    normalize_rms,
    sample_log_uniform,
)

POWER_FRAME_SECONDS = 0.02
LOUD_RANGE_DB = 25.0
EVENT_SECONDS = (0.7, 3.0)
MAX_EVENT_SPEED = 1.15
MAX_BACKGROUND_SPEED = 1.4
SNR_DB = (-3.0, 15.0)
LEVEL_DBFS = (-40.0, -16.0)
NARROW_BAND_HZ = (3400.0, 7000.0)
NARROW_BAND_PROBABILITY = 0.25
REVERB_PROBABILITY = 0.3
SYNTHETIC_PROBABILITY = 0.5
QUIET_BACKGROUND_PROBABILITY = 0.1
QUIET_BACKGROUND_ATTENUATION_DB = (15.0, 60.0)
TEST_SNR_DB = (0.0, 10.0)
TEST_LEVEL_DBFS = (-34.0, -22.0)
EVENT_GAP_SECONDS = 3.0


class AudioMix(NamedTuple):
    """Events mixed into a background.

    Attributes:
        samples: (samples,) mixed audio.
        foreground: (samples,) audio of the events without the background.
        events: (events, 2) start and end times in seconds.
    """

    samples: np.ndarray
    foreground: np.ndarray
    events: np.ndarray


def compute_frame_powers(samples: np.ndarray, frame_length: int) -> np.ndarray:
    """Return the (frames,) mean square of centered `samples`, zero-padding the last frame."""
    centered_samples = np.pad(samples - samples.mean(), (0, -len(samples) % frame_length))
    return np.square(centered_samples, dtype=np.float64).reshape(-1, frame_length).mean(axis=1)


def sample_loud_excerpt(
    samples: np.ndarray, sample_rate: int, max_seconds: float, rng: Generator
) -> np.ndarray:
    """Return up to `max_seconds` of `samples`, drawn in proportion to energy.

    Quiet frames at both ends are trimmed. The excerpt of silence is empty.
    """
    if not len(samples):
        return samples
    frame_length = round(POWER_FRAME_SECONDS * sample_rate)
    powers = compute_frame_powers(samples, frame_length)
    frame_count = min(len(powers), max(1, round(max_seconds / POWER_FRAME_SECONDS)))
    window_energies = np.convolve(powers, np.ones(frame_count), "valid")
    if not window_energies.any():
        return samples[:0]
    start_frame = rng.choice(len(window_energies), p=window_energies / window_energies.sum())
    window_powers = powers[start_frame : start_frame + frame_count]
    min_power = window_powers.max() * 10 ** (-LOUD_RANGE_DB / 10)
    loud_frames = start_frame + np.flatnonzero(window_powers >= min_power)
    return samples[loud_frames[0] * frame_length : (loud_frames[-1] + 1) * frame_length]


def perturb_speed(samples: np.ndarray, speed: float) -> np.ndarray:
    """Return `samples` played at `speed` times the original speed, which also shifts the pitch."""
    return soxr.resample(samples, speed, 1, "LQ")


def add_reverb(samples: np.ndarray, sample_rate: int, rng: Generator) -> np.ndarray:
    """Convolve `samples` with a random room impulse response, keeping the original length."""
    response_length = int(rng.uniform(0.15, 0.9) * sample_rate)
    decay = np.geomspace(1, 1e-3, response_length, dtype=np.float32)
    response = generate_white_noise(response_length, rng) * decay
    response = normalize_rms(response, rng.uniform(-12, 3)) / np.float32(np.sqrt(response_length))
    response[0] = 1
    fft_size = 1 << (len(samples) + response_length).bit_length()
    spectrum = np.fft.rfft(samples, fft_size, norm="ortho") * np.fft.rfft(response, fft_size)
    return np.fft.irfft(spectrum, fft_size, norm="ortho")[: len(samples)]


def augment_channel(samples: np.ndarray, sample_rate: int, rng: Generator) -> np.ndarray:
    """Apply a random room, bandwidth and microphone to `samples`: an event or a background."""
    if rng.random() < REVERB_PROBABILITY:
        samples = add_reverb(samples, sample_rate, rng)
    if rng.random() < NARROW_BAND_PROBABILITY:
        reduced_rate = min(sample_rate, 2 * rng.uniform(*NARROW_BAND_HZ))
        downsampled = perturb_speed(samples, sample_rate / reduced_rate)
        upsampled = perturb_speed(downsampled, reduced_rate / sample_rate)
        samples = np.pad(upsampled, (0, len(samples)))[: len(samples)]
    return apply_random_channel(samples, sample_rate, rng)


def sample_background(
    recordings: Sequence[np.ndarray],
    length: int,
    sample_rate: int,
    rng: Generator,
    *,
    synthetic_probability: float = SYNTHETIC_PROBABILITY,
) -> np.ndarray:
    """Return `length` samples of background audio at a random level.

    The first layer is synthetic with `synthetic_probability`, and otherwise an excerpt of one of
    the negative `recordings`. Another excerpt may be added as a second layer.
    """

    def sample_recorded_layer() -> np.ndarray:
        recording, speed = _sample_recording_and_speed(recordings, rng)
        excerpt = sample_excerpt(recording, int(length * speed) + 2, rng)
        return perturb_speed(excerpt, speed)[:length]

    if not recordings or rng.random() < synthetic_probability:
        generate_audio = generate_music if rng.random() < 0.7 else generate_ambience
        first_layer = generate_audio(length, sample_rate, rng)
    else:
        first_layer = sample_recorded_layer()
    samples = normalize_rms(first_layer, 0)
    if recordings and rng.random() < 0.4:
        samples += normalize_rms(sample_recorded_layer(), rng.uniform(-10, 5))
    return normalize_rms(augment_channel(samples, sample_rate, rng), rng.uniform(*LEVEL_DBFS))


def sample_distractor(
    recordings: Sequence[np.ndarray], sample_rate: int, rng: Generator
) -> np.ndarray:
    """Return a non-target event: an excerpt of the negative `recordings`, or a synthetic effect.

    Without distractors, a detector would learn to detect the mixing itself.
    """
    if recordings and rng.random() < 0.5:
        recording, speed = _sample_recording_and_speed(recordings, rng)
        excerpt = sample_loud_excerpt(recording, sample_rate, sample_log_uniform(0.2, 3, rng), rng)
        return perturb_speed(excerpt, speed)
    return generate_effect(int(EVENT_SECONDS[1] * sample_rate), sample_rate, rng)


def mix_event(
    background: np.ndarray,
    clip: np.ndarray,
    sample_rate: int,
    rng: Generator,
    *,
    frame_seconds: float = 1.0,
) -> AudioMix:
    """Mix an augmented loud excerpt of `clip` into `background` at a random offset and SNR.

    This is the mix for training. A silent `clip` adds no event. An excerpt may be as short as
    `frame_seconds`, the detector's resolution, if that is below `EVENT_SECONDS`.
    """
    max_seconds = rng.uniform(min(EVENT_SECONDS[0], frame_seconds), EVENT_SECONDS[1])
    event = sample_loud_excerpt(clip, sample_rate, max_seconds, rng)
    if not len(event):
        return AudioMix(background, np.zeros_like(background), np.zeros((0, 2)))
    speed = sample_log_uniform(1 / MAX_EVENT_SPEED, MAX_EVENT_SPEED, rng)
    event = perturb_speed(event, speed)[: len(background)]
    start = int(rng.integers(len(background) - len(event) + 1))
    end = start + len(event)
    event = augment_channel(event, sample_rate, rng)
    foreground = np.zeros_like(background)
    foreground[start:end] = _scale_to_snr(event, background, rng.uniform(*SNR_DB))
    if rng.random() < QUIET_BACKGROUND_PROBABILITY:
        attenuation_db = rng.uniform(*QUIET_BACKGROUND_ATTENUATION_DB)
        background = background * np.float32(10 ** (-attenuation_db / 20))
    return _sum_without_clipping(background, foreground, np.array([[start, end]]) / sample_rate)


def iter_test_backgrounds(
    recordings: Iterable[np.ndarray], length: int, rng: Generator
) -> Iterator[np.ndarray]:
    """Concatenate `recordings` at equal RMS, and yield each `length` samples at a random gain."""
    buffer: np.ndarray = np.zeros(0, np.float32)
    for samples in recordings:
        buffer = np.concatenate([buffer, normalize_rms(samples, 0)])
        while len(buffer) >= length:
            yield buffer[:length] * np.float32(10 ** (rng.uniform(*TEST_LEVEL_DBFS) / 20))
            buffer = buffer[length:]


def mix_soundtrack(
    background: np.ndarray,
    clips: Sequence[np.ndarray],
    sample_rate: int,
    rng: Generator,
    *,
    snr_db: tuple[float, float] = TEST_SNR_DB,
    max_event_seconds: float = EVENT_SECONDS[1],
) -> AudioMix:
    """Mix up to `max_event_seconds` of each of `clips` into `background`, in order and apart.

    This is the mix for testing, so the events are not augmented. Each SNR is drawn uniformly
    from the range `snr_db`.

    Raises:
        AudioError: If a clip is silent, or the events and their gaps exceed the background.
    """
    foreground, intervals = np.zeros_like(background), []
    slot_length = len(background) // max(1, len(clips))
    gap_length = int(EVENT_GAP_SECONDS * sample_rate)
    for index, clip in enumerate(clips):
        event = sample_loud_excerpt(clip, sample_rate, max_event_seconds, rng)
        if not len(event):
            raise AudioError(f"clip {index} is silent, so it cannot be an event in a soundtrack")
        max_offset = slot_length - len(event) - gap_length
        if max_offset < 0:
            raise AudioError(
                f"{len(clips)} events, {EVENT_GAP_SECONDS:g} s apart, do not fit in a background "
                f"of {len(background) / sample_rate:.1f} s"
            )
        start = index * slot_length + int(rng.integers(max_offset + 1)) + gap_length // 2
        end = start + len(event)
        foreground[start:end] = _scale_to_snr(event, background, rng.uniform(*snr_db))
        intervals.append((start, end))
    events = np.reshape(intervals, (-1, 2)) / sample_rate
    return _sum_without_clipping(background, foreground, events)


def _sample_recording_and_speed(
    recordings: Sequence[np.ndarray], rng: Generator
) -> tuple[np.ndarray, float]:
    speed = sample_log_uniform(1 / MAX_BACKGROUND_SPEED, MAX_BACKGROUND_SPEED, rng)
    return recordings[int(rng.integers(len(recordings)))], speed


def _scale_to_snr(event: np.ndarray, background: np.ndarray, snr_db: float) -> np.ndarray:
    """Return `event` at `snr_db` above `background`, or above a typical level if that is silent."""
    level_dbfs = 20 * np.log10(compute_rms(background)) if background.any() else np.mean(LEVEL_DBFS)
    return normalize_rms(event - event.mean(), level_dbfs + snr_db)


def _sum_without_clipping(
    background: np.ndarray, foreground: np.ndarray, events: np.ndarray
) -> AudioMix:
    samples = background + foreground
    peak = np.abs(samples).max(initial=1)
    return AudioMix(samples / peak, foreground / peak, events)
