import numpy as np
import pytest

from earmark.audio.channels import group_channels, mix_group
from earmark.audio.chunking import SILENCE_RMS
from earmark.audio.limits import AudioError
from earmark.audio.resample import AudioBlock, convert_blocks

A, B, C = np.random.default_rng(0).normal(0, 0.02, (3, 20_480)).astype(np.float32)
BURST = 20 * C * (np.arange(len(C)) // 2048 == 4)


@pytest.mark.parametrize("gain", [1, 0.03])
@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ([A, A], [(0, 1)]),
        ([A, B], [(0, 1)]),
        ([A, 0.6 * B], [(0, 1)]),
        ([A, -A], [(0, 1)]),
        ([A, 3 * B], [(0,), (1,)]),
        ([A + BURST, A], [(0,), (1,)]),
        ([A + BURST, A - BURST], [(0,), (1,)]),
        ([A, 0 * A, 9 * C, B], [(0, 3), (2,)]),
        ([0 * A, 0 * A + 0.5], []),
    ],
)
def test_group_channels_separates_only_channels_that_differ_greatly(channels, expected, gain):
    assert group_channels(gain * np.column_stack(channels)) == expected


@pytest.mark.parametrize(("rms_ratio", "expected"), [(0.7, []), (1.3, [(0, 1)])])
def test_group_channels_omits_noise_below_silence_level(rms_ratio, expected):
    assert group_channels(np.c_[A, B] * (rms_ratio * SILENCE_RMS / A.std())) == expected


def test_mix_group_inverts_channel_in_opposite_phase():
    np.testing.assert_array_equal(mix_group(np.c_[A, B, -A], (0, 2)), A)


def test_convert_blocks_resamples_each_channel_as_if_it_were_selected():
    blocks = [AudioBlock(block, 44_100) for block in np.array_split(np.stack([A, B]), 3, axis=1)]
    actual = np.concatenate([*convert_blocks(blocks, 16_000, "all")])
    expected = [np.concatenate([*convert_blocks(blocks, 16_000, channel)]) for channel in (1, 2)]
    np.testing.assert_array_equal(actual.T, expected)


def test_convert_blocks_reports_time_at_which_selected_channel_ends():
    blocks = [AudioBlock(np.stack([A, B]), 8000), AudioBlock(A[None], 8000)]
    with pytest.raises(AudioError, match=r"no channel 2: the audio has 1 channel from 2\.560 s"):
        list(convert_blocks(blocks, 8000, 2))
