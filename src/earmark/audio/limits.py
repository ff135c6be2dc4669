"""Limits on audio input, and the errors for invalid audio."""

from numbers import Real

from earmark.errors import EarmarkError

MAX_HOURS = 24
MIN_SAMPLE_RATE = 1_000
MAX_SAMPLE_RATE = 768_000
MAX_CHANNELS = 64


class AudioError(EarmarkError):
    """Audio cannot be read. The message names the file and the cause."""


class CorruptAudioError(AudioError):
    """Part of a recording cannot be decoded. It is raised after the rest has been decoded."""


def check_sample_rate(sample_rate: float) -> None:
    """Raise `AudioError` unless `sample_rate`, in Hz, is a number within the supported range."""
    if not isinstance(sample_rate, Real) or not MIN_SAMPLE_RATE <= sample_rate <= MAX_SAMPLE_RATE:
        raise AudioError(
            f"a sample rate of {sample_rate} Hz is outside the supported range of "
            f"{MIN_SAMPLE_RATE:,} to {MAX_SAMPLE_RATE:,} Hz"
        )


def check_layout(sample_rate: float, channel_count: int) -> None:
    """Raise `AudioError` if `sample_rate`, in Hz, or `channel_count` is unsupported."""
    check_sample_rate(sample_rate)
    if channel_count > MAX_CHANNELS:
        raise AudioError(f"the audio has {channel_count:,} channels; the limit is {MAX_CHANNELS}")


def check_duration(seconds: float) -> None:
    """Raise `AudioError` unless `seconds` is positive and at most `MAX_HOURS` hours."""
    if seconds <= 0:
        raise AudioError("the audio contains no samples")
    if round(seconds) > MAX_HOURS * 3600:
        raise AudioError(
            f"the audio duration exceeds the limit of {MAX_HOURS} hours; split the recording"
        )
