"""Resolving the paths in a scan's results to audio files."""

import os
from contextlib import suppress
from pathlib import Path

from earmark.archive.formats import escape_cell
from earmark.archive.journal import get_journal_path, parse_entries
from earmark.corpus.paths import resolve_unicode_path
from earmark.errors import EarmarkError


def resolve_audio_paths(results_path: Path, path_cells: set[str]) -> dict[str, str]:
    """Map each value of the `path` column in `results_path` to an absolute path.

    A relative path starts at the scan's working directory, which the journal records. Without a
    journal, the current directory and the directory of `results_path` are searched.

    Raises:
        EarmarkError: If a path matches more than one file.
    """
    journal_paths = {}
    with suppress(OSError), get_journal_path(results_path).open("rb") as journal_file:
        for entry in parse_entries(journal_file):
            for cell in path_cells.intersection([entry.path, escape_cell(entry.path).strip()]):
                journal_paths[cell] = entry.resolved_path
    return {
        cell: journal_paths[cell]
        if cell in journal_paths and os.path.lexists(journal_paths[cell])
        else _search_for_file(results_path, cell)
        for cell in sorted(path_cells)
    }


def _search_for_file(results_path: Path, cell: str) -> str:
    candidates = [
        file
        for directory in (Path(), results_path.parent)
        for file in _find_candidate_files(directory, cell)
    ]
    if len({file.resolve() for file in candidates}) > 1:
        raise EarmarkError(
            f"The path {cell} in {results_path} is ambiguous: it matches "
            f"{candidates[0].absolute()} and {candidates[-1].absolute()}. Move {results_path.name} "
            "to the scan's working directory, and review it there."
        )
    file = candidates[0] if candidates else Path(cell)
    return str(Path(os.path.realpath(file.parent), file.name))


def _find_candidate_files(directory: Path, cell: str) -> list[Path]:
    """Return the files that `cell` may refer to. CSV escapes some characters and strips spaces."""
    for relative_path in (cell, cell.replace("\\", "/")):
        with suppress(UnicodeError):
            path = resolve_unicode_path(str(directory / relative_path))
            if os.path.exists(path):  # noqa: PTH110
                return [Path(path)]
    candidates = [directory]
    for name in Path(cell).parts:
        candidates = [child for parent in candidates for child in _find_children(parent, name)]
    return candidates


def _find_children(directory: Path, name: str) -> list[Path]:
    with suppress(OSError, UnicodeError):
        if (directory / name).exists():
            return [directory / name]
        return [child for child in directory.iterdir() if escape_cell(child.name).strip() == name]
    return []
