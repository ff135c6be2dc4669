from earmark.corpus.clip import Clip
from earmark.corpus.sampling import MAX_MINUTES, sample_minutes


def make_recordings(count, seconds, start=0):
    names = [f"{index}.wav" for index in range(count)]
    return [Clip(name, "other", name, start, start + seconds, name=name) for name in names]


def test_sample_minutes_takes_one_minute_from_each_hour_of_long_files():
    recordings = make_recordings(30, 10 * 3600)
    clips = sample_minutes(recordings)
    assert len(clips) == MAX_MINUTES
    for path in {clip.path for clip in clips}:
        assert [clip.start // 3600 for clip in clips if clip.path == path] == list(range(10))
    assert len({clip.start % 3600 for clip in clips}) > 45
    assert sample_minutes(recordings[::-1]) == clips


def test_sample_minutes_splits_single_file_into_consecutive_groups():
    clips = sample_minutes(make_recordings(1, 10 * 3600, start=30))
    assert len({clip.start for clip in clips}) == MAX_MINUTES
    assert [clip.group for clip in clips] == [
        f"0.wav {(clip.start - 30) // 3600}" for clip in clips
    ]


def test_sample_minutes_covers_short_file():
    clips = sample_minutes(make_recordings(1, 150))
    assert [(clip.start, clip.end) for clip in clips] == [(0, 60), (60, 120), (120, 150)]
