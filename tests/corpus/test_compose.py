from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile

from earmark.corpus.clip import Clip
from earmark.corpus.compose import compose_soundtracks
from earmark.corpus.times import parse_events
from earmark.errors import EarmarkError
from earmark.features import mfcc

SAMPLE_RATE = 11_025
TARGET_HZ, OTHER_HZ, BACKGROUND_HZ = 1500, 700, 2300


def make_tone(frequency_hz, seconds=3):
    phases = 2 * np.pi * frequency_hz * np.arange(seconds * SAMPLE_RATE) / SAMPLE_RATE
    return np.sin(phases).astype(np.float32)


def make_clip(name, label):
    return Clip(f"/{name}.wav", label, name, end=3.0, fold="1", name=name, id=name, seconds=3.0)


# The classes differ in level by 34 dB, which normalization must remove.
SAMPLES = {
    "a": 0.01 * make_tone(TARGET_HZ),
    "b": 0.01 * make_tone(TARGET_HZ, 1),
    "c": 0.5 * make_tone(OTHER_HZ),
    "d": 0.5 * make_tone(OTHER_HZ, 20),
    "empty": np.zeros(0, np.float32),
    "silent": np.zeros(SAMPLE_RATE, np.float32),
}
CLIPS = [make_clip(name, "cough" if name in ("a", "b", "empty") else "speech") for name in SAMPLES]


def compose_with_defaults(output_directory, clips=CLIPS, **overrides):
    settings = {"positive": "cough", "fold": "1", "count": 2, "seconds": 6, "rate": SAMPLE_RATE}
    return compose_soundtracks(
        clips, lambda clip: SAMPLES[clip.id], output_directory, **settings | overrides
    )


def read_samples(row):
    return soundfile.read(row.path, dtype="float32")[0]


def compute_spectrogram(samples):
    """Compute the magnitudes of 40 ms frames, in bins of 25 Hz."""
    return np.abs(np.fft.rfft(samples[: len(samples) // 441 * 441].reshape(-1, 441)))


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return compose_with_defaults(tmp_path_factory.mktemp("tracks"), count=30, seconds=20)


def test_half_of_soundtracks_have_events_and_each_has_unique_group(rows):
    assert [row.label for row in rows] == ["cough", "other"] * 15
    assert [bool(row.extra["events"]) for row in rows] == [True, False] * 15
    assert len({row.group for row in rows}) == 30
    assert {(row.fold, len(read_samples(row))) for row in rows} == {("1", 20 * SAMPLE_RATE)}


def test_target_is_present_only_during_events(rows):
    for row in rows:
        magnitudes = compute_spectrogram(read_samples(row))
        # A boundary between two clips can move the peak by a bin.
        peaks_at_target = np.abs(magnitudes.argmax(axis=1) - TARGET_HZ // 25) <= 1
        has_target = peaks_at_target & (magnitudes.max(axis=1) > 0.1)
        frame_centers = (np.arange(len(has_target)) + 0.5) * 0.04
        events = np.reshape(parse_events(row.extra["events"]), (-1, 2))
        is_in_event = (
            (frame_centers[:, None] > events[:, 0]) & (frame_centers[:, None] < events[:, 1])
        ).any(axis=1)
        is_at_boundary = (np.abs(frame_centers[:, None] - events.ravel()) < 0.021).any(axis=1)
        assert (has_target == is_in_event)[~is_at_boundary].all()
        assert (events[1:, 0] > events[:-1, 1]).all()


def test_silences_occur_at_both_ends_and_between_scenes(rows):
    for row in rows:
        is_silent = mfcc(read_samples(row), SAMPLE_RATE)[:, 0] < 30
        assert is_silent[0]
        assert is_silent[-1]
        assert np.count_nonzero(np.diff(is_silent)) >= 4
        assert 0.04 < is_silent.mean() < 0.31
    assert {read_samples(row)[:500].any() for row in rows} == {True, False}


def test_level_is_independent_of_class(rows):
    levels = np.array([20 * np.log10(read_samples(row).std()) for row in rows])
    assert abs(levels[::2].mean() - levels[1::2].mean()) < 2.5
    assert np.ptp(levels) > 5


def test_custom_backgrounds_are_mixed_in(tmp_path):
    def compute_background_fraction(row):
        power = np.square(compute_spectrogram(read_samples(row))).sum(axis=0)
        return power[BACKGROUND_HZ // 25] / power.sum()

    backgrounds = [SAMPLES["empty"], make_tone(BACKGROUND_HZ)]
    custom_rows = compose_with_defaults(tmp_path / "custom", backgrounds=backgrounds, count=6)
    default_rows = compose_with_defaults(tmp_path / "generated", count=6)
    custom_fraction = np.median([compute_background_fraction(row) for row in custom_rows])
    default_fraction = np.median([compute_background_fraction(row) for row in default_rows])
    assert custom_fraction > 20 * default_fraction


def test_soundtracks_depend_on_ids_and_seed_but_not_paths_or_order(tmp_path):
    def read_contents(rows):
        return [Path(row.path).read_bytes() for row in rows]

    renamed_clips = [
        replace(clip, path=f"/moved/{-index}", name=str(-index)) for index, clip in enumerate(CLIPS)
    ][::-1]
    expected = read_contents(compose_with_defaults(tmp_path / "first"))
    assert read_contents(compose_with_defaults(tmp_path / "moved", renamed_clips)) == expected
    assert read_contents(compose_with_defaults(tmp_path / "seeded", seed=1)) != expected


def test_folds_with_any_names_can_share_output_directory(tmp_path):
    rows = compose_with_defaults(tmp_path, fold="../a") + compose_with_defaults(tmp_path, fold="b")
    assert len(list(tmp_path.iterdir())) == len({row.group for row in rows}) == 4


def test_positive_label_other_gets_distinct_negative_label(tmp_path):
    rows = compose_with_defaults(
        tmp_path, [make_clip("a", "other"), make_clip("c", "speech")], positive="other"
    )
    assert [row.label for row in rows] == ["other", "not-other"]


@pytest.mark.parametrize(
    ("names", "message"),
    [(["empty", "c"], "with label 'cough'"), (["a"], "with a label other than 'cough'")],
)
def test_compose_requires_both_classes_in_fold(tmp_path, names, message):
    with pytest.raises(EarmarkError, match=f"fold 1 has no non-silent clip {message}"):
        compose_with_defaults(tmp_path, [clip for clip in CLIPS if clip.id in names])


@pytest.mark.parametrize("overrides", [{"count": 1}, {"seconds": 1}, {"seconds": 1e9}])
def test_compose_rejects_count_or_duration_out_of_range(tmp_path, overrides):
    with pytest.raises(
        EarmarkError, match="count must be from 2 to 10,000 per fold, and seconds from 4 to 3600"
    ):
        compose_with_defaults(tmp_path, **overrides)
