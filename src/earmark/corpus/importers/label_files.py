"""The steps that all importers of label files share: from files to clips of recordings."""

import codecs
import string
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from earmark.corpus.clip import Clip
from earmark.corpus.columns import normalize_name
from earmark.corpus.importers.context import NO_EVENT_LABEL, ImportContext
from earmark.corpus.importers.label_rows import NAMESAKE, ParsedLabels
from earmark.corpus.importers.locator import RecordingLocator
from earmark.corpus.inventory import END_TOLERANCE_SECONDS, get_range_error
from earmark.corpus.issues import ValidationIssue, raise_for_issues
from earmark.errors import EarmarkError

TEXT_SUFFIXES = (".txt", ".tsv", ".csv", ".ann", ".lab")
_SNIFF_BYTES = 100_000
_BLANK_BYTES = string.whitespace.encode() + codecs.BOM_UTF8 + codecs.BOM_UTF16


class LabelFormat(NamedTuple):
    """A format of label files.

    Attributes:
        suffixes: The lower-case suffixes of the files to consider in a directory.
        is_supported: Tests the ASCII characters at the start of such a file for the format.
        parse_file: Reads a file.
        allows_empty: Whether a blank file is valid, and not the result of a failed export.
    """

    suffixes: Sequence[str]
    is_supported: Callable[[str], bool]
    parse_file: Callable[[ImportContext, Path], ParsedLabels]
    allows_empty: bool = False


def import_label_files(context: ImportContext, label_format: LabelFormat) -> Iterator[Clip]:
    """Yield the clips of the label file `context.source`, or of each label file under it."""
    is_directory = context.source.is_dir()
    label_files = _list_label_files(context, label_format) if is_directory else [context.source]
    locator = RecordingLocator(context)
    labeled_paths: set[Path] = set()
    # A recording whose annotations were excluded may contain the target, so it is no negative.
    annotated_paths: set[Path | None] = set()
    no_event_rows: list[Clip] = []
    first_spellings: dict[str, tuple[str, Path]] = {}
    lists_recordings = is_directory
    for label_file in label_files:
        labels = _parse_label_file(context, label_file, label_format)
        path_cells = labels.annotated_paths | {row.path for row in labels.rows}
        lists_recordings |= NAMESAKE not in path_cells
        paths = {cell: locator.find_recording(cell, label_file) for cell in sorted(path_cells)}
        annotated_paths.update(paths[cell] for cell in labels.annotated_paths)
        annotated_lines = {
            row.line_number for row in labels.rows if row.path in labels.annotated_paths
        }
        for row in _fit_to_recordings(context, label_file, labels, paths):
            _check_spelling(row, label_file, first_spellings)
            labeled_paths.add(Path(row.path))
            if row.line_number in annotated_lines:
                yield row
            else:
                no_event_rows.append(row)
    # An empty file does not contradict another annotator's file for the same recording.
    no_event_rows = [row for row in no_event_rows if Path(row.path) not in annotated_paths]
    if no_event_rows and not context.negative_label:
        context.add_note(
            f"Recordings with no events are labelled {NO_EVENT_LABEL!r}; --negative-label sets "
            "that label."
        )
    yield from no_event_rows
    if lists_recordings:
        yield from _iter_unlisted_rows(context, locator, labeled_paths, annotated_paths)
    elif context.negative_label and not no_event_rows:
        raise EarmarkError(
            "--negative-label requires a directory of label files, or a file that names its "
            "recordings, as the source."
        )


def _iter_unlisted_rows(
    context: ImportContext,
    locator: RecordingLocator,
    labeled_paths: set[Path],
    annotated_paths: set[Path | None],
) -> Iterator[Clip]:
    """Yield a row of `context.negative_label`, if set, for each recording without annotations."""
    if not (context.negative_label or context.source.is_dir()):
        return
    labeled_paths = {path.resolve() for path in labeled_paths}
    annotated_paths = {path.resolve() for path in annotated_paths if path}
    for path in locator.recordings:
        if path.resolve() in labeled_paths or path in context.read_errors:
            continue
        if not context.negative_label or path.resolve() in annotated_paths:
            context.record_exclusion("recording", "with no labels", context.get_relative_name(path))
            if labeled_paths and not context.negative_label:
                context.add_note("--negative-label LABEL keeps the recordings that have no labels.")
        elif context.check_recording(path):
            yield context.build_row(path, context.negative_label, "")


def _list_label_files(context: ImportContext, label_format: LabelFormat) -> list[Path]:
    if context.audio and not context.audio.is_dir():
        raise EarmarkError(
            f"--audio must be a directory when the source is a directory, not {context.audio}."
        )
    return sorted(
        path
        for path in context.directory.rglob("*")
        if path.suffix.lower() in label_format.suffixes
        and "/." not in f"/{context.get_relative_name(path)}"
        and path.is_file()
        and path not in context.ignored_paths
    )


def _parse_label_file(
    context: ImportContext, label_file: Path, label_format: LabelFormat
) -> ParsedLabels:
    """Return the contents of `label_file`. One without events has a row for its whole recording."""
    if not label_file.is_file():
        raise EarmarkError(f"{label_file} does not exist, or is not a file.")
    with label_file.open("rb") as file:
        # Only ASCII is tested, so that the encoding of a README cannot matter.
        data = file.read(_SNIFF_BYTES).replace(b"\0", b"")
    exclusion_count, labels = context.count_exclusions(), ParsedLabels()
    if data.strip(_BLANK_BYTES) or not (label_format.allows_empty or context.negative_label):
        if not context.source.is_dir() or label_format.is_supported(data.decode("ascii", "ignore")):
            labels = label_format.parse_file(context, label_file)
        else:
            name = context.get_relative_name(label_file)
            context.record_exclusion("file", "in another format", name)
    if labels.rows or labels.annotated_paths:
        return labels
    if context.count_exclusions() > exclusion_count:
        return ParsedLabels(annotated_paths={NAMESAKE} if context.negative_label else set())
    return ParsedLabels([Clip(NAMESAKE, context.no_event_label, "")])


def _check_spelling(
    row: Clip, label_file: Path, first_spellings: dict[str, tuple[str, Path]]
) -> None:
    key = normalize_name(row.label)
    first_label, first_file = first_spellings.setdefault(key, (row.label, label_file))
    if first_label != row.label:
        raise EarmarkError(
            f"{label_file}, row {row.line_number}: the label {row.label!r} differs only "
            f"in case or spaces from {first_label!r} in {first_file}."
        )


def _fit_to_recordings(
    context: ImportContext, label_file: Path, labels: ParsedLabels, paths: Mapping[str, Path | None]
) -> list[Clip]:
    """Return the rows whose recordings are readable, with the `paths` of their path cells."""
    usable_paths = {}
    for cell in dict.fromkeys(row.path for row in labels.rows):
        if (path := paths[cell]) is None:
            reason, name = "listed but missing", cell
            if cell == NAMESAKE:
                reason = "with no recording of the same name"
                name = context.get_relative_name(label_file)
            context.record_exclusion("file", f"{reason} (--audio sets the search path)", name)
        elif context.check_recording(path):
            usable_paths[cell] = path
    rows = []
    for row in labels.rows:
        if path := usable_paths.get(row.path):
            name = context.get_relative_name(path)
            rows.append(replace(row, path=str(path), name=name, group=row.group or name))
    if labels.may_have_source_times and _has_source_times(context, rows):
        context.add_note(
            "The files are already trimmed to the table's times, so each is used whole."
        )
        rows = [replace(row, start=0.0, end=None) for row in rows]
    return _clamp_to_recordings(context, label_file, rows, labels.max_overrun_seconds)


def _has_source_times(context: ImportContext, rows: Sequence[Clip]) -> bool:
    """Return whether the times refer to the files' source recordings, as in UrbanSound8K.

    A segment that starts late and is as long as its file cannot lie within that file.
    """
    duration_errors = [
        abs(row.end - row.start - (context.get_duration(Path(row.path)) or 0.0))
        for row in rows
        if row.end and row.start > 2 * END_TOLERANCE_SECONDS
    ]
    match_count = sum(error <= END_TOLERANCE_SECONDS for error in duration_errors)
    return 2 * match_count > len(duration_errors)


def _clamp_to_recordings(
    context: ImportContext, label_file: Path, rows: Sequence[Clip], max_overrun_seconds: float
) -> list[Clip]:
    """Return `rows`, truncating those that overrun their recording by up to `max_overrun_seconds`.

    Raises:
        ManifestError: For other rows of `label_file` that are past their recording's end, unless
            `context.skip_bad_files` excludes them.
    """
    valid_rows, issues, truncated_lines = [], [], []
    for row in rows:
        file_seconds = context.get_duration(Path(row.path)) or 0.0
        if not (error := get_range_error(row, file_seconds)):
            valid_rows.append(row)
        elif row.start < file_seconds and (row.end or 0.0) - file_seconds <= max_overrun_seconds:
            valid_rows.append(replace(row, end=None))
            truncated_lines.append(row.line_number)
        elif context.skip_bad_files:
            context.exclude_row(label_file, row.line_number, "past the recording's end")
        else:
            message = f"{row.name}: {error}"
            issues.append(ValidationIssue("times past the end", row.line_number, message))
    raise_for_issues(label_file, issues)
    if truncated_lines:
        location = context.format_location(label_file, truncated_lines[0])
        suffix = f" and {len(truncated_lines) - 1:,} more" if len(truncated_lines) > 1 else ""
        context.notes.append(f"Truncated at the recording's end: {location}{suffix}.")
    return valid_rows
