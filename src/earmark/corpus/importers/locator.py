"""Resolution of the recordings that label files refer to."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

from earmark.audio.discovery import MEDIA_SUFFIXES
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.importers.label_rows import NAMESAKE
from earmark.corpus.importers.label_studio import get_original_path
from earmark.corpus.paths import ManifestDirectory
from earmark.errors import EarmarkError

# What tools and people append to a recording's name, as in `talk.Table.1.selections.txt`.
_LABEL_FILE_SUFFIX = re.compile(
    r"(\.(table(\.\d+)?|birdnet|results|events|scores|annot)"
    r"|[._ -](audacity|raven|selections?|labels?|annotations?|detections|predictions))$",
    re.IGNORECASE,
)
_ABSOLUTE_PATH = re.compile(r"/|[A-Za-z]:/")


class RecordingLocator:
    """Finder of recordings under `context.audio`, or else near the label files."""

    def __init__(self, context: ImportContext) -> None:
        self._context = context
        self._absolute_names: dict[Path, str] = {}

    @cached_property
    def recordings(self) -> list[Path]:
        """Every recording that a label file could refer to."""
        context = self._context
        if audio := context.audio:
            return context.find_recordings(audio) if audio.is_dir() else [audio]
        # Published corpora have meta/ or metadata/train/ next to audio/.
        audio_directories = [parent / "audio" for parent in context.directory.parents[:2]]
        for directory in [context.directory, *filter(Path.is_dir, audio_directories)]:
            if recordings := context.find_recordings(directory):
                return recordings
        return []

    @cached_property
    def _recordings_by_name(self) -> dict[str, list[Path]]:
        recordings_by_name = defaultdict(list)
        for path in self.recordings:
            for name in {path.stem, path.name}:
                recordings_by_name[_normalize_case(name)].append(path)
        return recordings_by_name

    @cached_property
    def _recording_directories(self) -> set[Path]:
        return {path.parent for path in self.recordings}

    def find_recording(self, cell: str, label_file: Path) -> Path | None:
        """Return the recording for a path `cell` of `label_file`, or None if there is none.

        The `cell` `NAMESAKE` means the recording with the label file's stem.

        Raises:
            EarmarkError: If the match is ambiguous.
        """
        if cell == NAMESAKE:
            return self._find_by_stem(label_file)
        name, audio = cell.replace("\\", "/"), self._context.audio
        directory = audio if audio and audio.is_dir() else label_file.absolute().parent
        literal_path = _get_manifest_directory(directory).resolve_path(name)[0]
        if os.path.isfile(literal_path):  # noqa: PTH113 (pathlib raises on an overlong name)
            return Path(literal_path)
        path = self._find_by_suffix(name, label_file)
        if not path and (original_name := get_original_path(name)):
            path = self._find_by_suffix(original_name, label_file)
        # Two paths from another computer may share a suffix, with only one of their files here.
        if path and _ABSOLUTE_PATH.match(name):
            first_name = self._absolute_names.setdefault(path, name)
            if first_name != name:
                raise EarmarkError(f"{label_file}: {path} could be {first_name} or {name}.")
        return path

    def _find_by_stem(self, label_file: Path) -> Path | None:
        context = self._context
        if context.audio and not context.audio.is_dir():
            return context.audio
        stems = [label_file.stem]
        while (stem := _LABEL_FILE_SUFFIX.sub("", stems[-1])) != stems[-1]:
            stems.append(stem)
        # A single label file may be in a home directory, where a recursive search is slow.
        if not context.audio and not context.source.is_dir():
            siblings = [
                path
                for path in context.directory.iterdir()
                if path.suffix.lower() in MEDIA_SUFFIXES
            ]
            for stem in stems:
                matches = [path for path in siblings if stem in (path.stem, path.name)]
                if len(matches) == 1:
                    return matches[0]
        paths = (self._find_by_suffix(stem, label_file, is_stem=True) for stem in stems)
        return next(filter(None, paths), None)

    def _filter_by_tree(self, candidates: list[Path], label_file: Path) -> list[Path]:
        """Return the `candidates` for `label_file`, whose directory tree may mirror `--audio`."""
        audio, label_root = self._context.audio, self._context.directory
        if not (audio and self._context.source.is_dir()):
            return candidates
        mirror = audio / label_file.parent.relative_to(label_root)
        mirrored = [path for path in candidates if path.parent == mirror]
        if mirrored or (mirror != audio and mirror in self._recording_directories):
            return mirrored
        return [
            path
            for path in candidates
            if not (label_root / path.parent.relative_to(audio) / label_file.name).exists()
        ]

    def _find_by_suffix(self, name: str, label_file: Path, is_stem: bool = False) -> Path | None:
        """Return the recording whose path ends in `name`, possibly converted to another format."""
        expected = PurePosixPath(_normalize_case(name))
        expected_parents = expected.parts[:-1][::-1]
        label_directory = label_file.parent.resolve()
        label_parents = [_normalize_case(part) for part in label_directory.parts[::-1]]
        candidates = list(self._recordings_by_name.get(expected.name, ()))
        if expected.suffix in MEDIA_SUFFIXES:
            candidates += self._recordings_by_name.get(expected.stem, ())
        if is_stem:
            candidates = self._filter_by_tree(candidates, label_file)
        ranks = {}
        for path in candidates:
            match_count = _count_matching_parents(path, expected_parents)
            # dog/1.wav is never cat/1.wav, but another computer's directories need not exist here.
            if match_count == len(expected_parents) or _ABSOLUTE_PATH.match(name):
                ranks[path] = (
                    match_count,
                    path.parent == label_directory,
                    _count_matching_parents(path, label_parents),
                    expected.name == _normalize_case(path.name),
                )
        best_rank = max(ranks.values(), default=None)
        best_paths = [path for path, rank in ranks.items() if rank == best_rank]
        if len(best_paths) > 1:
            raise EarmarkError(
                f"{label_file}: {name!r} could be {best_paths[0]} or {best_paths[1]}. "
                "Select one with --audio."
            )
        return best_paths[0] if best_paths else None


def _count_matching_parents(path: Path, expected_parents: Sequence[str]) -> int:
    """Return how many directories of `path`, from the innermost, have the expected names."""
    pairs = zip(expected_parents, path.parts[-2::-1], strict=False)
    return [*(expected == _normalize_case(name) for expected, name in pairs), False].index(False)


@lru_cache(maxsize=1)
def _get_manifest_directory(directory: Path) -> ManifestDirectory:
    return ManifestDirectory(directory / "clips.csv")


def _normalize_case(name: str) -> str:
    return normalize("NFC", name).casefold()
