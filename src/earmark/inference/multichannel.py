"""Recordings whose channels can be read separately. Any other `Audio` is mono."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from earmark.audio.resample import ChannelSelection, check_channel
from earmark.inference.windows import Audio


class MultichannelAudio:
    """An `Audio` of the mean of its channels.

    `read` maps a sample rate in Hz and a selection to the blocks of `convert_blocks`.
    """

    def __init__(self, read: Callable[[int, ChannelSelection], Iterable[np.ndarray]]) -> None:
        self._read = read

    def __call__(
        self, sample_rate: int, channels: ChannelSelection = "mean"
    ) -> Iterable[np.ndarray]:
        """Return the float32 blocks of `channels` at `sample_rate` Hz."""
        return self._read(sample_rate, channels)


def select_channels(audio: Audio, channels: ChannelSelection) -> Audio:
    """Return the `Audio` whose blocks are those of `channels`. It is not a `TeeAudioSource`."""
    if isinstance(audio, MultichannelAudio):
        return partial(audio, channels=channels)
    if isinstance(channels, int):
        check_channel(channels, 1)
    return audio
