"""Sampling of unlabeled audio, at a cost that barely depends on how much there is."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from earmark.audio.decode import duration
from earmark.audio.discovery import MEDIA_SUFFIXES, find_audio_files
from earmark.corpus.clip import Clip
from earmark.corpus.manifest import ManifestError, read_manifest
from earmark.errors import EarmarkError
from earmark.files import derive_seed

MAX_MINUTES = 180
# If there are enough files. Each file is hashed whole, so more files of fewer minutes cost more.
MINUTES_PER_FILE = 10
MAX_FILES = 2000
# With fewer groups, each file is split into several, so that every fold has some.
MIN_GROUPS = 10


def list_recordings(source: Path) -> list[Clip]:
    """Return a row for each recording of `source`: a directory, a manifest or one media file."""
    if source.is_dir():
        recordings = find_audio_files(source).recordings
        paths = {str(path.relative_to(source)): path for path in recordings}
    elif source.suffix.lower() in MEDIA_SUFFIXES:
        paths = {source.name: source}
    else:
        return read_manifest(source)
    if not paths:
        raise ManifestError(f"{source}: the directory contains no recordings")
    return make_unlabeled_rows(paths)


def make_unlabeled_rows(paths: Mapping[str, Path]) -> list[Clip]:
    """Return a row for each file, whose key in `paths` is its name and its group."""
    return [Clip(str(path.resolve()), "other", name, name=name) for name, path in paths.items()]


def sample_minutes(recordings: Sequence[Clip]) -> list[Clip]:
    """Return clips of up to 60 s from a sample of `recordings`, which is seeded by file name.

    The clips of a long recording are spread over all of it. An unreadable recording is returned
    whole, so that the inventory reports it.
    """
    shuffled_rows = sorted(recordings, key=_derive_row_seed)
    row_durations, unreadable_rows, total_seconds = [], [], 0.0
    for row in shuffled_rows[:MAX_FILES]:
        try:
            seconds = (row.end or duration(row.path)) - row.start
        except EarmarkError:
            unreadable_rows.append(row)
            continue
        row_durations.append((row, seconds))
        total_seconds += min(seconds, 60 * MINUTES_PER_FILE)
        if total_seconds >= 60 * MAX_MINUTES:
            break

    def is_sufficient(minutes: int) -> bool:
        return sum(min(seconds, 60 * minutes) for _, seconds in row_durations) >= 60 * MAX_MINUTES

    minute_limit = next(filter(is_sufficient, range(MINUTES_PER_FILE, MAX_MINUTES)), MAX_MINUTES)
    group_count = len({row.group for row, _ in row_durations})
    subgroup_count = math.ceil(MIN_GROUPS / max(1, group_count))
    clips = []
    for row, seconds in row_durations:
        # A remainder of up to 1 s is too short to use.
        minutes = _select_minutes(row, max(1, math.ceil((seconds - 1) / 60)), minute_limit)
        for index, minute in enumerate(minutes):
            start, end = row.start + 60 * minute, row.start + min(60 * (minute + 1), seconds)
            subgroup = index * subgroup_count // len(minutes)
            group = f"{row.group} {subgroup}" if subgroup_count > 1 else row.group
            clips.append(Clip(row.path, "other", group, start, end))
    return clips + [replace(row, label="other", split=None, fold=None) for row in unreadable_rows]


def _derive_row_seed(row: Clip) -> int:
    return derive_seed(*Path(row.name).parts[-2:], row.start)


def _select_minutes(row: Clip, minute_count: int, max_count: int) -> list[int]:
    """Return the index of one minute from each of up to `max_count` equal parts of `row`.

    Its position in the part is random, so that an hourly sound is not always hit or missed.
    """
    part_count, seed = min(minute_count, max_count), _derive_row_seed(row)
    bounds = [index * minute_count // part_count for index in range(part_count + 1)]
    return [start + derive_seed(seed, start) % (end - start) for start, end in pairwise(bounds)]
