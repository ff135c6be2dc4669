"""`--channel`."""

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files
from media import write_media


@pytest.fixture
def stereo_path(small, tmp_path):
    channels = [concatenate_files(small.clips[label][0])[:24_000] for label in ("other", "breath")]
    return write_media(tmp_path / "stereo.wav", np.column_stack(channels), SAMPLE_RATE)


@pytest.mark.parametrize("command", [["predict"], ["scan", "--summary"]])
def test_channel_is_scored_and_file_without_it_gets_error_row(earmark, small, stereo_path, command):
    arguments = (*command, small.sounds, stereo_path, small.clips["breath"][0], "--channel")
    assert [row["label"] for row in earmark(*arguments, 1).rows] == ["other", "breath"]
    result = earmark(*arguments, 2)
    assert (result.status, result.rows[0]["label"]) == (1, "breath")
    assert result.rows[1]["error"] == "there is no channel 2: the audio has 1 channel"
    assert earmark(*arguments, 0).status == 2


@pytest.mark.parametrize("options", [[], ["--channel", 1]])
def test_resuming_requires_same_channel(earmark, small, stereo_path, options):
    arguments = ("predict", small.sounds, stereo_path, "-o", "out.csv", "--resume")
    assert earmark(*arguments, *options).status == 0
    assert "a different --channel" in earmark(*arguments, "--channel", 2).err
    assert earmark(*arguments, *options).status == 0
