"""Resuming a batch: which files are complete, and which existing rows to keep."""

# ruff: noqa: PTH110, PTH113 (pathlib would dominate the run time for a long list)

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from earmark.archive.entry_matching import group_into_stacks, match_entries
from earmark.archive.formats import ResultFormat, escape_cell
from earmark.archive.journal import (
    JOURNAL_VERSION,
    Journal,
    JournalEntry,
    JournalHeader,
    get_file_signature,
    hash_content,
    parse_entries,
)
from earmark.archive.journal_migration import migrate_entries
from earmark.archive.results_file import ResultLine, ResultsFile, ResumeError, hash_row
from earmark.errors import EarmarkError
from earmark.files import add_path_to_write_errors
from earmark.messages import format_count

logger = logging.getLogger(__name__)

_RowsByEntry = Mapping[JournalEntry, list[ResultLine]]


class ResumeState(NamedTuple):
    """The starting point of a batch that writes to a file."""

    result_format: ResultFormat
    """The format for new rows, adapted to the existing file."""
    completed_entries: list[JournalEntry | None]
    """For each path, its entry, or None if the file must be scored."""


def prepare_results(
    journal: Journal,
    settings: Mapping[str, object],
    result_format: ResultFormat,
    paths: list[str],
    resume: bool,
) -> ResumeState:
    """Prepare the results file and its journal for appending the rows of `paths`.

    With `resume`, existing rows are kept unless they are outdated, and `settings` must equal those
    in the journal. Otherwise both files are reset.
    """
    results_path = journal.results_path
    json_settings = json.loads(json.dumps(settings))  # comparable with the stored settings
    header = JournalHeader(JOURNAL_VERSION, str(results_path.parent.resolve()), json_settings)
    if resume and results_path.exists():
        try:
            return _resume_results(journal, header, result_format, paths)
        except ResumeError as error:
            if results_path.stat().st_size:
                raise EarmarkError(
                    f"{results_path} cannot be resumed: {error}, "
                    "or restart with --force instead of --resume."
                ) from None
    journal.replace_contents(header, [], result_format.format_header().encode())
    return ResumeState(result_format, [None] * len(paths))


def _resume_results(
    journal: Journal, header: JournalHeader, result_format: ResultFormat, paths: list[str]
) -> ResumeState:
    journal_lines = journal.read_lines()
    stored_header = _parse_header(journal, journal_lines, header.results_directory)
    _check_settings(stored_header.settings, header.settings)
    old_contents = journal.results_path.read_bytes()
    results = ResultsFile(old_contents, result_format)
    rows_to_back_up: set[ResultLine] = set()
    if stored_header.version == JOURNAL_VERSION:
        entries = list(parse_entries(journal_lines[1:]))
    else:
        entries, rows_to_back_up = migrate_entries(journal, journal_lines[1:], results, paths)
    stored_paths = {entry: entry.resolved_path for entry in entries}
    matches = match_entries(
        paths, entries, stored_header.results_directory, header.results_directory
    )
    if header.settings.get("--shard"):
        _check_shard_paths(paths, matches)

    rows_by_entry, edited_rows = _assign_rows(results, entries)
    outdated_entries = _find_outdated_entries(entries, set(filter(None, matches)), rows_by_entry)
    completed_entries = [None if entry in outdated_entries else entry for entry in matches]
    pending_paths = [
        path for path, entry in zip(paths, completed_entries, strict=True) if not entry
    ]
    rows_to_back_up |= _find_orphaned_rows(results, rows_by_entry, pending_paths)
    rows_to_remove = set(rows_to_back_up)
    for entry in outdated_entries:
        rows = rows_by_entry[entry]
        rows_to_remove.update(rows)
        # A row is deleted without a backup only if it is unedited and can be regenerated.
        is_disposable = entry.failed or (
            entry.resolved_path == stored_paths[entry] and os.path.isfile(entry.resolved_path)
        )
        rows_to_back_up.update(line for line in rows if line in edited_rows or not is_disposable)
    for path, match in zip(paths, completed_entries, strict=True):
        if match and match.path != path:
            rows = rows_by_entry[match]
            for line in rows:
                results.replace_path(line, match.path, path)
            match.path = path
            match.row_hashes = ["" if line in edited_rows else hash_row(line.text) for line in rows]

    _back_up_rows(journal.results_path, [line for line in results.lines if line in rows_to_back_up])
    current_entries = [entry for entry in entries if entry not in outdated_entries]
    contents = results.encode_lines([line for line in results.lines if line not in rows_to_remove])
    journal.replace_contents(
        header, current_entries, None if contents == old_contents else contents
    )
    if rescored_count := sum(entry in outdated_entries for entry in matches):
        logger.info(
            "rescoring %s with changed content or missing rows",
            format_count(rescored_count, "file"),
        )
    if unlisted_count := len(current_entries) - (len(paths) - len(pending_paths)):
        logger.info(
            "keeping the results of %s not among the input paths",
            format_count(unlisted_count, "file"),
        )
    return ResumeState(results.result_format, completed_entries)


def _parse_header(
    journal: Journal, journal_lines: Sequence[bytes], results_directory: str
) -> JournalHeader:
    try:
        fields = dict(json.loads(journal_lines[0]))
        if "journal" not in fields:
            return JournalHeader(1, results_directory, fields)
        if fields["journal"] > JOURNAL_VERSION:
            raise ResumeError(
                f"its journal has version {fields['journal']}, and this release supports up to "
                f"{JOURNAL_VERSION}. Use the newer release of earmark"
            )
        return JournalHeader.from_json(fields)
    except (LookupError, ValueError, TypeError):
        raise ResumeError(
            f"its journal {journal.path} is missing or corrupt. Restore the journal"
        ) from None


def _check_settings(stored_settings: Mapping[str, object], settings: Mapping[str, object]) -> None:
    changed_keys = [
        key
        for key in {**settings, **stored_settings}
        if settings.get(key) != stored_settings.get(key)
    ]
    # The same timeline directory has another relative path from another working directory.
    if stored_settings.get("--timeline") and os.path.exists(str(settings.get("--timeline") or "")):
        changed_keys = [key for key in changed_keys if key != "--timeline"]
    if changed_keys:
        raise ResumeError(
            f"it was started with a different {' and '.join(changed_keys)}. "
            "Use the original settings"
        )


def _check_shard_paths(paths: Sequence[str], matches: Sequence[JournalEntry | None]) -> None:
    for path, entry in zip(paths, matches, strict=True):
        if entry and os.path.normpath(entry.path) != os.path.normpath(path):
            raise ResumeError(
                f"--shard partitions files by path, and {path} was specified as {entry.path}. "
                "Use the original paths"
            )


def _assign_rows(
    results: ResultsFile, entries: Sequence[JournalEntry]
) -> tuple[_RowsByEntry, set[ResultLine]]:
    """Return each entry's rows, and the edited rows, which matched by path and not by hash."""
    lines = [line for line in results.lines if line.path is not None or not results.has_path_column]
    lines_by_hash = group_into_stacks(lines, lambda line: hash_row(line.text))
    rows_by_entry = {
        entry: [stack.pop() for key in entry.row_hashes if (stack := lines_by_hash.get(key))]
        for entry in entries
    }
    unedited_rows = {line for rows in rows_by_entry.values() for line in rows}
    # A modified row without a line terminator may have lost its last digits.
    candidate_rows = (line for line in lines if line not in unedited_rows and line.is_terminated)
    lines_by_path = group_into_stacks(candidate_rows, lambda line: line.path)
    edited_rows = set()
    for entry, rows in rows_by_entry.items():
        while len(rows) < len(entry.row_hashes) and (
            stack := lines_by_path.get(escape_cell(entry.path))
        ):
            rows.append(stack.pop())
            edited_rows.add(rows[-1])
    return rows_by_entry, edited_rows


def _find_outdated_entries(
    entries: Sequence[JournalEntry], listed_entries: set[JournalEntry], rows_by_entry: _RowsByEntry
) -> set[JournalEntry]:
    changed_paths = {entry.resolved_path for entry in listed_entries if _has_changed(entry)}

    def is_outdated(entry: JournalEntry) -> bool:
        if entry.resolved_path in changed_paths:
            return True
        if entry in listed_entries:
            return len(rows_by_entry[entry]) < len(entry.row_hashes)
        # For example, an upload's temporary name, or a directory that was still empty.
        return entry.failed and bool(entry.signature) and not os.path.isfile(entry.resolved_path)

    return set(filter(is_outdated, entries))


def _has_changed(entry: JournalEntry) -> bool:
    """Return whether the file's content has changed. A deleted file keeps its results.

    If only the file's timestamps have changed, this updates `entry.signature`.
    """
    signature = get_file_signature(entry.resolved_path)
    if not signature or signature == entry.signature:
        return False
    if not entry.digest or signature[0] != entry.signature[0]:
        return True
    digest = hash_content(entry.resolved_path)
    if digest == entry.digest:
        entry.signature = signature
    return digest not in ("", entry.digest)


def _find_orphaned_rows(
    results: ResultsFile, rows_by_entry: _RowsByEntry, pending_paths: list[str]
) -> set[ResultLine]:
    """Return the rows without an entry that scoring would duplicate, and a truncated last row."""
    assigned_rows = {line for rows in rows_by_entry.values() for line in rows}
    pending_cells = set(map(escape_cell, pending_paths))
    orphaned_rows = {
        line for line in results.lines if line.path in pending_cells and line not in assigned_rows
    }
    last_line = results.lines[-1] if results.lines else None
    if last_line and last_line not in assigned_rows and not last_line.is_terminated:
        incomplete_paths = [
            entry.path for entry, rows in rows_by_entry.items() if len(rows) < len(entry.row_hashes)
        ]
        if results.has_path_column:
            candidate_paths = incomplete_paths + pending_paths
            is_truncated = any(
                results.is_row_prefix(last_line.text, path) for path in candidate_paths
            )
        else:
            is_truncated = bool(incomplete_paths)
        if is_truncated:
            orphaned_rows.add(last_line)
    return orphaned_rows


def _back_up_rows(results_path: Path, lines: Sequence[ResultLine]) -> None:
    if not lines:
        return
    backup_path = results_path.with_name(f"{results_path.name}.removed")
    with (
        add_path_to_write_errors(backup_path),
        backup_path.open("a", encoding="utf-8", newline="") as file,
    ):
        file.writelines(line.text if line.is_terminated else line.text + "\n" for line in lines)
    logger.warning("moved %s to %s", format_count(len(lines), "outdated row"), backup_path)
