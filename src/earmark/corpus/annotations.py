"""Recordings that a detector's manifest annotates in place.

A file is annotated if a row has an `events` cell, or if it has timed rows that are not excerpts.
Annotations may overlap, and the rest of the file is unlabeled. Intervals are (n, 2) arrays of start
and end times in seconds within the file.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.targets import get_event_cells, is_weakly_labeled
from earmark.corpus.times import parse_events

# Shorter rows on a regular grid are more likely events whose times were rounded.
MIN_SPARSE_EXCERPT_SECONDS = 5.0
_TOLERANCE_SECONDS = 1e-3
# A row that reaches the end of its file is truncated there.
_END_TOLERANCE_SECONDS = 0.1


@dataclass(frozen=True)
class AnnotatedRecording:
    """A file and its `rows`, which are clips of an inventory, sorted by start time."""

    rows: Sequence[Clip]

    @property
    def content_hash(self) -> str:
        """The hash that identifies the file."""
        return self.rows[0].content_hash

    @property
    def seconds(self) -> float:
        """The duration of the file."""
        return self.rows[0].file_seconds

    @cached_property
    def intervals_by_label(self) -> dict[str, np.ndarray]:
        """The sorted intervals of each normalized label."""
        timed: dict[str, list[tuple[float, float]]] = defaultdict(list)
        whole = {}
        for row in self.rows:
            for label, cell in get_event_cells(row).items():
                if events := parse_events(cell):
                    timed[label] += events
                elif is_whole_file(row):
                    whole[label] = [(0.0, row.seconds)]
                else:
                    timed[label].append((row.start, row.end or self.seconds))
        # A whole-file row only repeats that the file has a label whose times are given.
        return {
            label: crop_intervals(np.array(sorted(set(intervals))), 0, self.seconds)
            for label, intervals in (whole | timed).items()
        }

    def get_events(self, target: str) -> np.ndarray:
        """Return the intervals of `target`, which may overlap."""
        return self.intervals_by_label.get(normalize_name(target), np.zeros((0, 2)))

    def get_negative_intervals(self, target: str, targets: Sequence[str]) -> np.ndarray:
        """Return the intervals with another label. Where they overlap an event, the event applies.

        A label that negates another of the detector's `targets` says nothing about `target`.
        """
        ignored_labels = {normalize_name(f"not {name}") for name in targets}
        ignored_labels -= {normalize_name(f"not {target}")}
        ignored_labels.add(normalize_name(target))
        intervals = [
            label_intervals
            for label, label_intervals in self.intervals_by_label.items()
            if label not in ignored_labels
        ]
        return np.vstack([np.zeros((0, 2)), *intervals])

    def get_labeled_intervals(self, target: str, targets: Sequence[str]) -> np.ndarray:
        """Return the events of `target`, and then its negative intervals."""
        return np.vstack([self.get_events(target), self.get_negative_intervals(target, targets)])

    def has_unlocated_target(self, target: str) -> bool:
        """Return whether only a weak label says that the file contains `target`."""
        return np.array_equal(self.get_events(target), [[0, self.seconds]]) and any(
            is_weakly_labeled(row) and get_event_cells(row).get(normalize_name(target)) == ""
            for row in self.rows
        )


def find_annotated_recordings(clips: Iterable[Clip]) -> list[AnnotatedRecording]:
    """Return the annotated files among an inventory's `clips`, sorted by content hash."""
    return [AnnotatedRecording(rows) for rows in _iter_file_rows(clips) if is_annotated(rows)]


def is_annotated(rows: Sequence[Clip]) -> bool:
    """Return whether the `rows` of one file, sorted by start time, are annotations in place."""
    return any(map(has_events_cell, rows)) or not _are_excerpts(rows)


def has_events_cell(clip: Clip) -> bool:
    """Return whether any of the labels of `clip` has event times."""
    return any(cell.strip() for cell in get_event_cells(clip).values())


def is_whole_file(clip: Clip) -> bool:
    """Return whether `clip` spans its file."""
    return not clip.start and clip.end is None


def crop_intervals(intervals: np.ndarray, start: float, end: float) -> np.ndarray:
    """Return the parts of `intervals` from `start` to `end` seconds, relative to `start`."""
    cropped = intervals.clip(start, end) - start
    return cropped[cropped[:, 1] > cropped[:, 0]]


def _iter_file_rows(clips: Iterable[Clip]) -> Iterator[list[Clip]]:
    rows_by_hash = defaultdict(list)
    for clip in clips:
        rows_by_hash[clip.content_hash].append(clip)
    for _, rows in sorted(rows_by_hash.items()):
        yield sorted(rows, key=lambda row: (row.start, row.seconds, row.id))


def _are_excerpts(rows: Sequence[Clip]) -> bool:
    """Return whether `rows` tile their file from 0. Only long tiles may have gaps."""
    seconds, tile_indices = rows[0].seconds, []
    for row in rows:
        tolerance = _END_TOLERANCE_SECONDS if row.end is None else _TOLERANCE_SECONDS
        tile_indices.append(round(row.start / seconds))
        start_error = abs(row.start - tile_indices[-1] * seconds)
        if abs(row.seconds - seconds) > tolerance or start_error > _TOLERANCE_SECONDS:
            return False
    is_contiguous = tile_indices == list(range(len(rows)))
    return is_contiguous or seconds >= MIN_SPARSE_EXCERPT_SECONDS - _TOLERANCE_SECONDS
