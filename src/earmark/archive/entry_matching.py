"""Matching the input paths of a resumed batch to journal entries, even after files have moved."""

# ruff: noqa: PTH110 (pathlib would dominate the run time for a long list)

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from earmark.archive.journal import JournalEntry, get_file_signature, hash_content, resolve_parent

_Item = TypeVar("_Item")


def group_into_stacks(
    items: Iterable[_Item], key: Callable[[_Item], Hashable]
) -> dict[Hashable, list[_Item]]:
    """Group `items` by `key`, with each group reversed so that `pop` returns them in order."""
    stacks = defaultdict(list)
    for item in reversed(list(items)):
        stacks[key(item)].append(item)
    return stacks


def match_entries(
    paths: Sequence[str], entries: Sequence[JournalEntry], old_directory: str, new_directory: str
) -> list[JournalEntry | None]:
    """Return the entry of each path, or None, and update the `resolved_path` of moved entries.

    A path that occurs twice has two entries. `old_directory` is where the results file was when
    the journal was written, and `new_directory` is where it is.
    """
    matcher = _EntryMatcher(paths, entries)
    matcher.match_by_path(entries)
    if old_directory != new_directory:
        matcher.match_moved_with_results(old_directory, new_directory)

    # If an entry's file still exists and is not listed, an identical listed file is a copy of it.
    listed_paths = set(paths)
    displaced_entries = [
        entry
        for entry in matcher.get_unmatched(entries)
        if entry.path in listed_paths or not os.path.exists(entry.resolved_path)
    ]
    matcher.match_by_content(displaced_entries)
    matcher.match_moved_with_siblings(displaced_entries)
    return matcher.matches


class _EntryMatcher:
    def __init__(self, paths: Sequence[str], entries: Sequence[JournalEntry]) -> None:
        self._paths, self._entries = paths, entries
        self._resolved_paths = list(map(resolve_parent, paths))
        self._directory_moves: dict[Path, Path] = {}
        self.matches: list[JournalEntry | None] = [None] * len(paths)

    def get_unmatched(self, entries: Iterable[JournalEntry]) -> list[JournalEntry]:
        matched_entries = set(self.matches)
        return [entry for entry in entries if entry not in matched_entries]

    def match_by_path(self, entries: Iterable[JournalEntry]) -> None:
        self._match_by_key(entries, lambda entry: entry.resolved_path, self._resolved_paths)

    def match_moved_with_results(self, old_directory: str, new_directory: str) -> None:
        """Match files that were moved or copied together with the results file."""
        moves = dict([_strip_common_suffix(old_directory, new_directory)])
        entries = self.get_unmatched(self._entries)
        for entry in entries:
            moved_path = _apply_moves(entry.resolved_path, moves)
            if os.path.exists(moved_path) or not entry.signature:
                entry.resolved_path = moved_path
        self.match_by_path(entries)

    def match_by_content(self, entries: Sequence[JournalEntry]) -> None:
        """Match files by digest. Among identical files, prefer the same path, then base name."""
        entries = [entry for entry in entries if entry.digest]
        if not entries:
            return
        sizes = {entry.signature[0] for entry in entries}
        digests = [
            hash_content(path)
            if not match and sizes.intersection(get_file_signature(path)[:1])
            else None
            for path, match in zip(self._paths, self.matches, strict=True)
        ]
        self._match_by_digest(entries, digests, get_name=str)
        self._match_by_digest(entries, digests, get_name=os.path.basename)
        self._match_by_digest(entries, digests, get_name=lambda path: "")

    def match_moved_with_siblings(self, entries: Sequence[JournalEntry]) -> None:
        """Match files that both moved and changed, by the moves of files already matched."""
        self._match_by_key(
            entries,
            lambda entry: _apply_moves(entry.resolved_path, self._directory_moves),
            self._resolved_paths,
        )

    def _match_by_digest(
        self,
        entries: Sequence[JournalEntry],
        digests: Sequence[str | None],
        get_name: Callable[[str], str],
    ) -> None:
        path_keys = zip(digests, map(get_name, self._paths), strict=True)
        self._match_by_key(entries, lambda entry: (entry.digest, get_name(entry.path)), path_keys)

    def _match_by_key(
        self,
        entries: Iterable[JournalEntry],
        get_entry_key: Callable[[JournalEntry], Hashable],
        path_keys: Iterable[Hashable],
    ) -> None:
        """Assign each unmatched path the first unmatched entry that has the path's key."""
        stacks = group_into_stacks(self.get_unmatched(entries), get_entry_key)
        if not stacks:
            return
        for index, key in enumerate(path_keys):
            if not self.matches[index] and (stack := stacks.get(key)):
                entry = self.matches[index] = stack.pop()
                resolved_path = self._resolved_paths[index]
                if entry.resolved_path != resolved_path:
                    move = _strip_common_suffix(entry.resolved_path, resolved_path)
                    self._directory_moves.setdefault(*move)
                    entry.resolved_path = resolved_path


def _strip_common_suffix(old_path: str, new_path: str) -> tuple[Path, Path]:
    """Return both paths without the trailing components that they share."""
    source, destination = Path(old_path), Path(new_path)
    while source.name and source.name == destination.name:
        source, destination = source.parent, destination.parent
    return source, destination


def _apply_moves(path: str, moves: Mapping[Path, Path]) -> str:
    """Return where `path` is after its nearest ancestor in `moves` has moved."""
    for directory in Path(path).parents if moves else ():
        if directory in moves:
            return str(moves[directory] / Path(path).relative_to(directory))
    return path
