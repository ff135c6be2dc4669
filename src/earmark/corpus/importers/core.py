"""The entry point of every importer, and the splitting and subsampling of imported clips."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from heapq import heappush, heappushpop
from itertools import chain, islice, pairwise
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.importers import audacity, layouts, raven, rttm, subtitles, tables, textgrid
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.metadata import METADATA_ROLES, apply_metadata
from earmark.corpus.table import MAX_ROWS
from earmark.errors import EarmarkError, format_suggestion
from earmark.files import derive_seed

_IMPORTERS = {
    "folders": layouts.import_class_directories,
    "table": tables.import_table,
    "audacity": audacity.import_label_tracks,
    "raven": raven.import_selection_tables,
    "srt": subtitles.import_srt_files,
    "vtt": subtitles.import_vtt_files,
    "rttm": rttm.import_rttm_files,
    "textgrid": textgrid.import_textgrids,
    "common-voice": layouts.import_common_voice,
    "fleurs": layouts.import_fleurs,
    "musan": layouts.import_musan,
    "jamendolyrics": layouts.import_jamendolyrics,
}
KINDS = tuple(_IMPORTERS)
_LABEL_FILE_OPTIONS = ("audio", "default-label", "negative-label")
# The kinds that read label files, and the options that each accepts in addition to those.
_COLUMN_OPTIONS: dict[str, tuple[str, ...]] = {
    "table": ("path", "label", "group", "start", "end", "duration", "split", "fold", "presence"),
    "raven": ("label", "group", "presence"),
    "textgrid": ("label",),
    **dict.fromkeys(("audacity", "srt", "vtt", "rttm"), ()),
}
DEFAULT_CLIP_SECONDS = 10.0
MIN_CLIP_SECONDS = 0.1


@dataclass(frozen=True)
class ImportResult:
    """The imported rows, the warnings for the user, and the number of unreadable recordings."""

    rows: list[Clip]
    warnings: list[str]
    unreadable_count: int


def import_corpus(
    kind: str,
    source: str | Path,
    *,
    audio: str | Path | None = None,
    columns: Mapping[str, str] | None = None,
    default_label: str | None = None,
    negative_label: str | None = None,
    metadata: str | Path | None = None,
    skip_bad_files: bool = False,
    clip_seconds: float | None = None,
    max_clips: int | None = None,
    max_per_class: int | None = None,
    output: str | Path | None = None,
) -> ImportResult:
    """List the clips of a corpus, with their labels and groups.

    Args:
        kind: One of `KINDS`.
        source: The corpus's directory, or a label file.
        audio: For label files, the recording or the directory of recordings.
        columns: For label files, the column of each role, such as `{"label": "species"}`.
        default_label: For label files, the label of rows that have none.
        negative_label: For label files, the label of each whole recording that has no events.
            Without it, those that no label file mentions are excluded.
        metadata: A table with a row for each recording. The `columns` of the group, the split and
            the fold are then its columns.
        skip_bad_files: Exclude rows whose times are past their recording's end, and recordings
            that are not in `metadata`.
        clip_seconds: Split each longer row into clips of this duration, which keep its group.
        max_clips: Keep this many evenly spaced clips per recording. Without `clip_seconds`,
            clips last 10 s.
        max_per_class: Keep this many clips per class, from as many groups as possible.
        output: The manifest that the caller will replace, which is not read as a label file.

    Raises:
        EarmarkError: If an option or the source is invalid, or no recording is usable.
    """
    if kind not in _IMPORTERS:
        raise EarmarkError(f"Unknown corpus kind {kind!r}. {format_suggestion(kind, KINDS)}")
    _check_limits(clip_seconds, max_clips, max_per_class)
    source_path = Path(source)
    columns = dict(columns or {})
    metadata_columns = {
        role: columns.pop(role) for role in METADATA_ROLES if metadata and role in columns
    }
    values = {"audio": audio, "default-label": default_label, "negative-label": negative_label}
    options = [*columns, *(option for option, value in values.items() if value)]
    _check_source(kind, source_path, audio, options)
    context = ImportContext(
        source_path,
        (source_path if source_path.is_dir() else source_path.parent).resolve(),
        clip_seconds or DEFAULT_CLIP_SECONDS,
        Path(audio).resolve() if audio else None,
        columns,
        skip_bad_files,
        (default_label or "").strip(),
        (negative_label or "").strip(),
        [Path(path).resolve() for path in (metadata, output) if path],
    )
    rows_by_path, excluded_counts = defaultdict(list), Counter[str]()
    try:
        imported_rows: Iterable[Clip] = _IMPORTERS[kind](context)
        if metadata:
            imported_rows = apply_metadata(context, Path(metadata), metadata_columns, imported_rows)
        # Also limited before splitting, so that only the selected recordings are opened.
        for row in _limit_per_class(imported_rows, max_per_class, excluded_counts):
            rows_by_path[row.path].append(row)
    except OSError as error:
        raise EarmarkError(f"{error.filename} cannot be read: {error.strerror}.") from error

    def iter_clips() -> Iterator[Clip]:
        for clips in rows_by_path.values():
            if clip_seconds or max_clips:
                clips = [clip for row in clips for clip in _split_row(row, context)]
            yield from _select_evenly(clips, max_clips or len(clips))

    selected_clips = _limit_per_class(iter_clips(), max_per_class, excluded_counts)
    rows = list(islice(selected_clips, MAX_ROWS + 1))
    if len(rows) > MAX_ROWS:
        raise EarmarkError(
            f"{source} has more than the limit of {MAX_ROWS:,} clips. "
            "Subsample each class with --max-per-class."
        )
    if excluded_counts:
        label, count = excluded_counts.most_common(1)[0]
        context.notes.append(
            f"Excluded {excluded_counts.total():,} over the limit of {max_per_class:,} clips per "
            f"class, {count:,} of them from {label!r}."
        )
    if not rows:
        lines = [f"{source} has no usable recording.", *context.format_warnings()]
        raise EarmarkError("\n  ".join(lines))
    if len({row.label for row in rows}) == 1:
        context.notes.append(
            f"Every clip has the label {rows[0].label!r}. Training needs two or more."
        )
    return ImportResult(
        _unify_group_spellings(rows), context.format_warnings(), len(context.read_errors)
    )


def _check_limits(
    clip_seconds: float | None, max_clips: int | None, max_per_class: int | None
) -> None:
    if clip_seconds is not None and not MIN_CLIP_SECONDS <= clip_seconds < math.inf:
        raise EarmarkError(
            f"--clip-seconds must be finite and at least {MIN_CLIP_SECONDS}, not {clip_seconds}."
        )
    for option, value in (("--max-clips", max_clips), ("--max-per-class", max_per_class)):
        if value is not None and value < 1:
            raise EarmarkError(f"{option} must be at least 1, not {value}.")


def _check_source(
    kind: str, source: Path, audio: str | Path | None, options: Iterable[str]
) -> None:
    supported_options = (
        (*_LABEL_FILE_OPTIONS, *_COLUMN_OPTIONS[kind]) if kind in _COLUMN_OPTIONS else ()
    )
    for option in options:
        if option not in supported_options:
            raise EarmarkError(f"`import {kind}` does not accept --{option}.")
    if kind not in _COLUMN_OPTIONS and not source.is_dir():
        raise EarmarkError(f"{source} is not a directory.")
    if audio and not Path(audio).exists():
        raise EarmarkError(f"{audio} does not exist.")


def _split_row(row: Clip, context: ImportContext) -> Iterator[Clip]:
    row_end = row.end or context.get_duration(Path(row.path))
    if row_end is None:
        return
    clip_count = round((row_end - row.start) / context.clip_seconds, 6)
    if clip_count <= 1:
        yield row
        return
    boundaries = (
        round(row.start + index * context.clip_seconds, 6) for index in range(int(clip_count) + 1)
    )
    yield from (replace(row, start=start, end=end) for start, end in pairwise(boundaries))


def _limit_per_class(
    rows: Iterable[Clip], max_per_class: int | None, excluded_counts: Counter[str]
) -> Iterable[Clip]:
    """Select rows round-robin over each class's groups, seeded by name, and keep their order."""
    if max_per_class is None:
        return rows
    heaps: dict[str, list[tuple[int, int, int, Clip]]] = defaultdict(list)
    group_counts = Counter[tuple[str, str]]()
    for index, row in enumerate(rows):
        group_counts[row.label, row.group] += 1
        entry = (-group_counts[row.label, row.group], derive_seed(row.name, row.start), index, row)
        if len(heaps[row.label]) < max_per_class:
            heappush(heaps[row.label], entry)
        else:
            heappushpop(heaps[row.label], entry)
            excluded_counts[row.label] += 1
    return [row for *_, row in sorted(chain(*heaps.values()), key=lambda entry: entry[2])]


def _select_evenly(clips: list[Clip], count: int) -> list[Clip]:
    """Return the middle clip of each of `count` equal parts of `clips`."""
    if count >= len(clips):
        return clips
    return [clips[(2 * index + 1) * len(clips) // (2 * count)] for index in range(count)]


def _unify_group_spellings(rows: list[Clip]) -> list[Clip]:
    first_spellings: dict[str, str] = {}
    spellings = {
        group: first_spellings.setdefault(normalize_name(group), group)
        for group in sorted({row.group for row in rows})
    }
    return [
        row if spellings[row.group] == row.group else replace(row, group=spellings[row.group])
        for row in rows
    ]
