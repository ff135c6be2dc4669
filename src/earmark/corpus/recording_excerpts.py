"""Division of annotated recordings into the excerpts that are embedded, each within one group."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from earmark.corpus.annotations import AnnotatedRecording, has_events_cell, is_whole_file
from earmark.corpus.clip import Clip, get_clip_id

EXCERPT_SECONDS = 60.0
# A boundary moves forward by up to this much, so that it splits no annotation.
_MAX_SHIFT_SECONDS = 120.0
_MARGIN_SECONDS = 1.0
# Of each recording. It gives as many as it has excerpts with annotations, if that is more.
_UNLABELED_EXCERPT_COUNT = 10
_WEIGHT_KEY = "sampling weight"


def select_excerpts(recording: AnnotatedRecording) -> list[Clip]:
    """Return disjoint excerpts of about a minute: all with annotations, and a sample of the rest.

    An excerpt has the group, split and fold of its rows. If those differ within the file, it is
    divided midway between the rows, so that no audio is in two groups. A timed row with an `events`
    cell annotates only its own time, so such a file is used only where it has rows.
    """
    rows = recording.rows
    is_partial = any(has_events_cell(row) and not is_whole_file(row) for row in rows)
    iter_parts = _iter_covered_parts if is_partial else _iter_group_parts
    intervals = np.vstack([*recording.intervals_by_label.values()])
    starts, ends = np.sort(intervals, axis=0).T
    labeled: list[Clip] = []
    unlabeled: list[Clip] = []
    for row, part_start, part_end in iter_parts(rows, recording.seconds):
        for start, end in pairwise(_iter_boundaries(part_start, part_end, intervals)):
            stated_end = None if end >= recording.seconds else end
            excerpt = replace(
                row,
                label="",
                start=start,
                end=stated_end,
                seconds=end - start,
                id=get_clip_id(row.content_hash, start, stated_end),
                extra={},
                extra_targets={},
            )
            is_labeled = starts.searchsorted(end) > ends.searchsorted(start, "right")
            (labeled if is_labeled else unlabeled).append(excerpt)
    count = min(len(unlabeled), max(len(labeled), _UNLABELED_EXCERPT_COUNT))
    # The middle excerpt of each of `count` equal parts stands for its part.
    bounds = [index * len(unlabeled) // max(count, 1) for index in range(count + 1)]
    sample = [
        replace(unlabeled[(start + stop) // 2], extra={_WEIGHT_KEY: str(stop - start)})
        for start, stop in pairwise(bounds)
    ]
    return sorted(labeled + sample, key=lambda excerpt: excerpt.start)


def get_sampling_weight(excerpt: Clip) -> int:
    """Return how many excerpts of its recording one result of `select_excerpts` stands for."""
    return int(excerpt.extra.get(_WEIGHT_KEY, 1))


def _iter_group_parts(rows: Sequence[Clip], seconds: float) -> Iterator[tuple[Clip, float, float]]:
    """Yield `(first row, start, end)` for each run of one group's rows. Groups never overlap."""
    first_row, start, labeled_end = rows[0], 0.0, 0.0
    for row in rows:
        if row.group != first_row.group:
            end = round((labeled_end + row.start) / 2, 6)
            yield first_row, start, end
            first_row, start = row, end
        labeled_end = max(labeled_end, row.end or seconds)
    yield first_row, start, seconds


def _iter_covered_parts(
    rows: Sequence[Clip], seconds: float
) -> Iterator[tuple[Clip, float, float]]:
    """Yield `(first row, start, end)` for each run of overlapping rows, which share a group."""
    first_row, end = rows[0], rows[0].end or seconds
    for row in rows[1:]:
        if row.start >= end:
            yield first_row, first_row.start, end
            first_row = row
        end = max(end, row.end or seconds)
    yield first_row, first_row.start, end


def _iter_boundaries(start: float, end: float, intervals: np.ndarray) -> Iterator[float]:
    """Yield `start`, the times between excerpts, and `end`."""
    yield start
    while end - start > 1.5 * EXCERPT_SECONDS:
        earliest = start + EXCERPT_SECONDS
        latest = min(earliest + _MAX_SHIFT_SECONDS, end)
        start = _find_boundary(earliest, latest, intervals)
        if start > end - _MARGIN_SECONDS:
            break
        yield start
    yield end


def _find_boundary(earliest: float, latest: float, intervals: np.ndarray) -> float:
    """Return the first time up to `latest` that splits the fewest `intervals`, with a margin."""
    is_near = (intervals[:, 1] > earliest - _MARGIN_SECONDS) & (intervals[:, 0] < latest)
    starts, ends = np.sort(intervals[is_near], axis=0).T
    times = np.unique(np.r_[earliest, ends, ends + _MARGIN_SECONDS].clip(earliest, latest))

    def count_split_intervals(margin: float) -> np.ndarray:
        return (starts - margin).searchsorted(times) - (ends + margin).searchsorted(times, "right")

    order = np.lexsort((count_split_intervals(_MARGIN_SECONDS) > 0, count_split_intervals(0)))
    return float(times[order[0]])
