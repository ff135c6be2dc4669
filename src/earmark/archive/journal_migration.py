"""Migration of version 1 journals, which earmark 0.1.0 wrote.

The settings line is followed by one line for the header and one for each file. Each has a hash of
the absolute path, a failure flag, and the byte length and CRC of the rows. There is no content
digest.
"""

import re
import zlib
from collections import defaultdict, deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from earmark.archive.file_list import hash_absolute_path
from earmark.archive.formats import escape_cell
from earmark.archive.journal import (
    Journal,
    JournalEntry,
    get_file_signature,
    hash_content,
    resolve_parent,
)
from earmark.archive.results_file import ResultLine, ResultsFile, ResumeError, hash_row

_ENTRY_PATTERN = re.compile(
    rb"(?P<path_hash>[0-9a-f]{24}) (?P<failed>[01]) (?P<size>\d{1,15}) (?P<crc>\d{1,10})\n"
)


class _LegacyEntry(NamedTuple):
    path_hash: str
    failed: bool
    rows: list[ResultLine]
    is_unedited: bool


def migrate_entries(
    journal: Journal, entry_lines: Sequence[bytes], results: ResultsFile, paths: Sequence[str]
) -> tuple[list[JournalEntry], set[ResultLine]]:
    """Convert the `entry_lines` of a version 1 journal, for a batch over `paths`.

    Returns:
        The entries, and the rows without an entry that may belong to one of `paths` under a
        path that no longer exists.
    """
    journal_mtime_ns = journal.path.stat().st_mtime_ns
    paths_by_hash = {hash_absolute_path(path): path for path in paths}
    paths_by_cell = {escape_cell(path): path for path in paths}
    # Results under the working directory have moved with it. Results elsewhere may describe
    # another directory with the same file names.
    is_under_working_directory = Path.cwd() in journal.results_path.resolve().parents
    entries, assigned_rows = [], set()
    for path_hash, failed, rows, is_unedited in _parse_legacy_entries(entry_lines, results):
        row_path = rows[0].path if rows else None
        path = paths_by_hash.get(path_hash)
        if path is None and row_path is not None:
            if hash_absolute_path(row_path) == path_hash:
                path = row_path
            elif is_under_working_directory:
                path = paths_by_cell.get(row_path)
        if path is None and rows and not results.has_path_column:
            if len(paths) != 1:
                raise ResumeError(
                    "earmark 0.1.0 wrote this table in another directory. Resume it there first"
                )
            path = paths[0]
        if path is None:
            continue
        signature = get_file_signature(path)
        if not signature and path_hash not in paths_by_hash:
            continue
        # A file that failed, or was modified after the last row was written, is scored again.
        is_current = bool(signature) and not failed and max(signature[1:]) <= journal_mtime_ns
        entries.append(
            JournalEntry(
                path=path if row_path in (None, escape_cell(path)) else str(row_path),
                resolved_path=resolve_parent(path),
                signature=signature if is_current else [],
                digest=hash_content(path) if is_current else "",
                failed=failed,
                row_hashes=[hash_row(line.text) if is_unedited else "" for line in rows],
            )
        )
        assigned_rows.update(rows)
    return entries, _find_ambiguous_rows(results, entries, assigned_rows, paths)


def _find_ambiguous_rows(
    results: ResultsFile,
    entries: Sequence[JournalEntry],
    assigned_rows: set[ResultLine],
    paths: Sequence[str],
) -> set[ResultLine]:
    migrated_paths = {entry.resolved_path for entry in entries}
    pending_names = {
        Path(escape_cell(path)).name for path in paths if resolve_parent(path) not in migrated_paths
    }
    first_row_index = 1 if results.result_format.format_header() else 0
    unassigned_rows = {
        line for line in results.lines[first_row_index:] if line not in assigned_rows
    }
    if not results.has_path_column:
        # The batch may have been killed after writing these rows and before their journal line.
        return unassigned_rows if pending_names else set()
    return {
        line
        for line in unassigned_rows
        if line.path and Path(line.path).name in pending_names and not get_file_signature(line.path)
    }


def _parse_legacy_entries(entry_lines: Sequence[bytes], results: ResultsFile) -> list[_LegacyEntry]:
    """Return each file's entry with its rows, located by length and CRC or else by path."""
    matches = [match for line in entry_lines if (match := _ENTRY_PATTERN.fullmatch(line))]
    remaining_lines = deque(results.lines)
    if results.result_format.format_header() and remaining_lines[0].path is None:
        remaining_lines.popleft()
    entries = []
    for match in matches:
        rows, data, expected_size = [], b"", int(match["size"])
        while remaining_lines and len(data) < expected_size:
            rows.append(remaining_lines.popleft())
            data += rows[-1].text.encode()
        if zlib.crc32(data) != int(match["crc"]):
            is_truncated = not remaining_lines and len(data) < expected_size
            if not is_truncated:
                remaining_lines.extendleft(reversed(rows))
            break
        path_hash = match["path_hash"].decode()
        entries.append(_LegacyEntry(path_hash, match["failed"] == b"1", rows, is_unedited=True))
    if remaining_lines and len(entries) < len(matches) and not results.has_path_column:
        raise ResumeError("earmark 0.1.0 wrote it, and it has since been edited. Revert the edits")

    # From the first edited row on, rows are identified by their path column.
    rows_by_path_hash = defaultdict(list)
    for line in remaining_lines:
        if line.path and line.is_terminated:
            rows_by_path_hash[hash_absolute_path(line.path)].append(line)
    for match in matches[len(entries) :]:
        path_hash, failed = match["path_hash"].decode(), match["failed"] == b"1"
        rows = rows_by_path_hash.pop(path_hash, [])
        if rows or match["size"] == b"0":
            entries.append(_LegacyEntry(path_hash, failed, rows, is_unedited=False))
    return entries
