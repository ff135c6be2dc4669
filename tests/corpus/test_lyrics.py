import pytest

from earmark.corpus.lyrics import label_song_clips, parse_song


def test_label_song_clips_labels_over_half_sung_vocal_and_unsung_instrumental():
    sung_intervals = [(10, 15), (20, 23), (26, 28.1), (39.9, 40)]
    assert label_song_clips(59.9, sung_intervals) == [
        (0, 10, "instrumental"),
        (20, 30, "vocal"),
        (40, 50, "instrumental"),
    ]


def test_label_song_clips_counts_overlapping_intervals_once():
    assert label_song_clips(10, [(1, 4), (0, 4), (2, 3)]) == []


def test_label_song_clips_uses_clip_seconds():
    assert label_song_clips(9, [(0, 3)], 4) == [(0, 4, "vocal"), (4, 8, "instrumental")]


def test_parse_song_spans_each_line_from_first_to_last_note():
    text = "#ARTIST:A: B\r\n#BPM:37,5\r\n#GAP:1500\r\n: 0 2 5 la\r\n* 4 1 5 - la\r\n- 7\r\n"
    song = parse_song(text + "- 8\r\n\r\nF 10 5 0 la\r\nE\r\n")
    assert song.headers["ARTIST"] == "A: B"
    assert song.sung_intervals == [pytest.approx((1.5, 3.5)), pytest.approx((5.5, 7.5))]
