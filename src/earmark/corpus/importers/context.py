"""The state of one import: its options, cached durations and warnings."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from earmark.audio.decode import duration
from earmark.audio.discovery import find_audio_files, format_skipped_counts
from earmark.corpus.clip import Clip
from earmark.corpus.paths import resolve_unicode_path
from earmark.errors import EarmarkError

NO_EVENT_LABEL = "no events"
_MAX_EXAMPLES = 3


@dataclass
class ImportContext:
    """The options of `import_corpus`, and the warnings collected so far.

    Attributes:
        source: The directory or file that the user named.
        directory: `source` or, for a file, its parent, as a resolved path.
        ignored_paths: The resolved paths of tables that are not label files.
        notes: Warnings that are complete sentences.
        read_errors: The error message of each unreadable recording.
    """

    source: Path
    directory: Path
    clip_seconds: float
    audio: Path | None
    columns: Mapping[str, str]
    skip_bad_files: bool
    default_label: str = ""
    negative_label: str = ""
    ignored_paths: Collection[Path] = ()
    notes: list[str] = field(default_factory=list)
    read_errors: dict[Path, str] = field(default_factory=dict)
    _exclusions: dict[tuple[str, str], list[str]] = field(default_factory=lambda: defaultdict(list))
    _durations: dict[Path, float] = field(default_factory=dict)

    @property
    def no_event_label(self) -> str:
        """The label of a recording that is listed, or has a label file, with no events."""
        return self.negative_label or NO_EVENT_LABEL

    def add_note(self, note: str) -> None:
        """Append `note` to `notes`, unless an earlier label file caused the same one."""
        if note not in self.notes:
            self.notes.append(note)

    def get_relative_name(self, path: Path) -> str:
        """Return `path` with forward slashes, relative to `directory` if it is inside it."""
        return path.as_posix().removeprefix(f"{self.directory}/")

    def format_location(self, path: Path, line_number: int) -> str:
        """Return the file and row for a warning, as in `labels.txt row 3`."""
        return f"{self.get_relative_name(path)} row {line_number}"

    def build_row(self, path: Path, label: str, group: str, **extra: str) -> Clip:
        """Return a row for the whole file at `path`, which is its own group if `group` is blank."""
        name = self.get_relative_name(path)
        return Clip(str(path), label, group.strip() or name, name=name, extra=extra)

    def find_files(self, pattern: str, description: str, max_depth: int = 2) -> list[Path]:
        """Return the matches of the glob `pattern` up to `max_depth` levels below `directory`.

        Subdirectories are searched because archives unpack into them. If nothing matches, the
        error names `description`.
        """
        paths = [
            path
            for depth in range(max_depth + 1)
            for path in sorted(self.directory.glob("*/" * depth + pattern))
        ]
        if not paths:
            raise EarmarkError(f"{self.directory} does not contain {description}.")
        return paths

    def find_listed_file(self, directory: Path, name: str) -> Path | None:
        """Return the file `name` in `directory`, or None after recording it as missing."""
        path = Path(resolve_unicode_path(str(directory / Path(name).name)))
        if path.is_file():
            return path
        self.record_exclusion("file", "listed but missing", self.get_relative_name(path))
        return None

    def find_recordings(self, directory: Path) -> list[Path]:
        """Return the recordings under `directory`, and note how many other files were skipped."""
        listing = find_audio_files(directory)
        note = format_skipped_counts(listing.non_media_count, listing.hidden_count)
        if listing.recordings and note:
            self.notes.append(f"The search of {directory} {note}.")
        return listing.recordings

    def get_duration(self, path: Path) -> float | None:
        """Return the cached duration of `path` in seconds, or None if it is unreadable."""
        if path not in self._durations and path not in self.read_errors:
            try:
                self._durations[path] = duration(path)
            except EarmarkError as error:
                self.read_errors[path] = str(error).removeprefix(f"{self.directory}/")
        return self._durations.get(path)

    def check_recording(self, path: Path) -> bool:
        """Return whether `path` is readable and valid in a manifest, and record why if not."""
        name = self.get_relative_name(path)
        has_surrogates = any("\ud800" <= character <= "\udfff" for character in name)
        if "\\" in name or min(name) < " " or has_surrogates:
            self.record_exclusion("file", "with a name that is invalid in a manifest", ascii(name))
            return False
        return self.get_duration(path) is not None

    def record_exclusion(self, noun: str, reason: str, name: str) -> None:
        """Count `name`, which is a `noun` such as "file" or "row", as excluded for `reason`."""
        self._exclusions[noun, reason].append(name)

    def exclude_row(self, path: Path, line_number: int, reason: str) -> None:
        """Count a row of the label file at `path` as excluded for `reason`."""
        self.record_exclusion("row", reason, self.format_location(path, line_number))

    def count_exclusions(self) -> int:
        """Return the number of calls to `record_exclusion` so far."""
        return sum(map(len, self._exclusions.values()))

    def format_warnings(self) -> list[str]:
        """Return the notes, a line per reason for exclusion, and a line per unreadable file."""
        warnings = list(self.notes)
        for (noun, reason), names in self._exclusions.items():
            plural = "s" if len(names) > 1 else ""
            ellipsis = ", ..." if len(names) > _MAX_EXAMPLES else ""
            examples = ", ".join(names[:_MAX_EXAMPLES]) + ellipsis
            warnings.append(f"Excluded {len(names):,} {noun}{plural}, {reason}: {examples}")
        warnings += [f"Excluded as unreadable: {error}" for error in self.read_errors.values()]
        return warnings
