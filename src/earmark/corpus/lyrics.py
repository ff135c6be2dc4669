"""Labels for a song's clips, from the times of its sung lines."""

from collections.abc import Sequence
from dataclasses import dataclass

VOCAL = "vocal"
INSTRUMENTAL = "instrumental"

_NOTE_TYPES = frozenset(":*FRG")  # plain, golden, freestyle, rap and golden rap
_LINE_BREAK = "-"


def label_song_clips(
    song_seconds: float, sung_intervals: Sequence[tuple[float, float]], clip_seconds: float = 10.0
) -> list[tuple[float, float, str]]:
    """Split a song into consecutive clips of `clip_seconds`, and return `(start, end, label)`.

    A clip is vocal if over half of it is sung, and instrumental if none is. Other clips, and the
    remainder of the song, are excluded. `sung_intervals` are `(start, end)` in seconds, and may
    overlap or be unsorted.
    """
    intervals = _merge_intervals(sung_intervals)
    clips = []
    for index in range(int(song_seconds / clip_seconds)):
        start, end = float(index * clip_seconds), float((index + 1) * clip_seconds)
        sung_seconds = sum(
            max(0.0, min(end, offset) - max(start, onset)) for onset, offset in intervals
        )
        if sung_seconds > clip_seconds / 2:
            clips.append((start, end, VOCAL))
        elif sung_seconds == 0:
            clips.append((start, end, INSTRUMENTAL))
    return clips


def _merge_intervals(intervals: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    merged_intervals: list[tuple[float, float]] = []
    for start, end in sorted(intervals):
        if merged_intervals and start <= merged_intervals[-1][1]:
            previous_start, previous_end = merged_intervals[-1]
            merged_intervals[-1] = (previous_start, max(end, previous_end))
        else:
            merged_intervals.append((start, end))
    return merged_intervals


@dataclass(frozen=True)
class UltraStarSong:
    """The metadata and lyric times of a song of the karaoke game UltraStar."""

    headers: dict[str, str]  # ARTIST, GENRE and so on
    sung_intervals: list[tuple[float, float]]  # each lyric line's start and end, in seconds


def parse_song(text: str) -> UltraStarSong:
    """Parse the `text` of an UltraStar file. A lyric line spans its first note to its last."""
    headers = {}
    lyric_lines: list[list[tuple[int, int]]] = [[]]
    for line in text.splitlines():
        if line.startswith("#"):
            key, _, value = line[1:].partition(":")
            headers[key] = value.strip()
        elif line.startswith(_LINE_BREAK):
            lyric_lines.append([])
        elif line[:1] in _NOTE_TYPES:
            start_beat, beat_count = map(int, line[1:].split()[:2])
            lyric_lines[-1].append((start_beat, start_beat + beat_count))
    beat_seconds = 15 / float(headers["BPM"].replace(",", "."))
    gap_seconds = float(headers.get("GAP", "0").replace(",", ".")) / 1000
    sung_intervals = [
        (gap_seconds + beat_seconds * notes[0][0], gap_seconds + beat_seconds * notes[-1][1])
        for notes in lyric_lines
        if notes
    ]
    return UltraStarSong(headers, sung_intervals)
