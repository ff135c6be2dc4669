"""Importers of directory layouts: one directory per class, and the published corpora."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from earmark.corpus.clip import Clip
from earmark.corpus.columns import SPLIT_ALIASES, normalize_name
from earmark.corpus.importers.context import ImportContext
from earmark.corpus.lyrics import INSTRUMENTAL, VOCAL, label_song_clips
from earmark.corpus.table import read_table
from earmark.errors import EarmarkError

_FLEURS_COLUMN_COUNT = 7
_MUSAN_ARTIST_ALIASES = {"Kevin_MacLoad": "Kevin_MacLeod", "JPMOUNIER": "mounier"}


def import_class_directories(context: ImportContext) -> Iterator[Clip]:
    """Yield a clip for each `[split/]class/[group/]file`. A group's name is shared by classes."""
    parts_by_path = {
        path: path.relative_to(context.directory).parts
        for path in context.find_recordings(context.directory)
    }
    top_directories = {parts[0].lower() for parts in parts_by_path.values() if len(parts) > 1}
    has_splits = top_directories <= SPLIT_ALIASES.keys() and any(
        len(parts) > 2 for parts in parts_by_path.values()
    )
    first_spellings: dict[str, str] = {}
    ungrouped_count = 0
    for path, parts in parts_by_path.items():
        class_parts = parts[1:] if has_splits else parts
        if len(class_parts) < 2:
            name = context.get_relative_name(path)
            context.record_exclusion("file", "in no class directory", name)
            continue
        if not context.check_recording(path):
            continue
        label = class_parts[0]
        if (first_label := first_spellings.setdefault(normalize_name(label), label)) != label:
            raise EarmarkError(
                f"The directories {first_label!r} and {label!r} in {context.directory} differ "
                "only in case or spaces. Merge them, or rename one."
            )
        has_group = len(class_parts) > 2
        ungrouped_count += not has_group
        row = context.build_row(path, label.strip(), class_parts[1] if has_group else "")
        yield replace(row, split=SPLIT_ALIASES[parts[0].lower()]) if has_splits else row
    if ungrouped_count:
        context.notes.append(
            f"{ungrouped_count:,} of the files are in no subdirectory of their class, so each is "
            "its own group. If several share a speaker, artist or source, they can be in both the "
            "training and the test set, and the measured error will be too low. Put such files in "
            "one subdirectory, or give them one name in a group column."
        )


def import_common_voice(context: ImportContext) -> Iterator[Clip]:
    """Yield the clips of `locale/validated.tsv`, which has a header and no quoting."""
    for listing in context.find_files("validated.tsv", "Common Voice's validated.tsv"):
        lines = _iter_unquoted_rows(listing, "\t")
        _, header = next(lines, (0, []))
        _require_columns(listing, header, "client_id", "path")
        for _, cells in lines:
            record = dict(zip(header, cells, strict=False))
            if path := context.find_listed_file(listing.parent / "clips", record.get("path", "")):
                yield context.build_row(
                    path,
                    record.get("locale") or listing.parent.name,
                    record["client_id"],
                    gender=record.get("gender", ""),
                    age=record.get("age", ""),
                    accent=record.get("accents") or record.get("accent", ""),
                )
        if (listing.parent / "train.tsv").exists() and not context.notes:
            context.notes.append(
                "Common Voice's train, dev and test lists are not used: they are sampled per "
                "language, so one speaker can be in train for one language and in test for "
                "another. The validated clips are cross-validated by speaker instead."
            )


def import_fleurs(context: ImportContext) -> Iterator[Clip]:
    """Yield the clips of `language/SPLIT.tsv`, which has no header and no speaker column."""
    rows = []
    for listing in context.find_files("*.tsv", "FLEURS's train.tsv, dev.tsv or test.tsv"):
        language, split = listing.parent.name, listing.stem
        if split not in ("train", "dev", "test"):
            continue
        for line_number, cells in _iter_unquoted_rows(listing, "\t"):
            if len(cells) < _FLEURS_COLUMN_COUNT:
                raise EarmarkError(
                    f"{listing}, row {line_number}: expected FLEURS's {_FLEURS_COLUMN_COUNT} "
                    f"columns, not {len(cells)}."
                )
            if path := context.find_listed_file(listing.parent / "audio" / split, cells[1]):
                sentence_id = f"{language}/{split}/{cells[0]}"
                row = context.build_row(path, language, sentence_id, gender=cells[-1].lower())
                rows.append(replace(row, split=split))
    splits = {row.split for row in rows}
    if "train" not in splits or len(splits) == 1:
        split_mapping: dict[str | None, str | None] = dict.fromkeys(splits)
        caveat = (
            "Without the audio of both train and test it is cross-validated, so the same speakers "
            "will be in the training and test folds, and the measured error will be far too low."
        )
    else:
        split_mapping = {split: split for split in splits}
        caveat = (
            "Its published split is kept, because the speakers of train are not in dev or test. "
            "Do not cross-validate it. Intervals will be too narrow, and dev may share speakers "
            "with test."
        )
        if "test" not in splits:
            split_mapping["dev"] = "test"
            caveat += " The test split is missing, so dev is used as test."
    context.notes.append(f"FLEURS has no speaker ids, so groups are sentences. {caveat}")
    yield from (replace(row, split=split_mapping[row.split]) for row in rows)


def import_musan(context: ImportContext) -> Iterator[Clip]:
    """Yield the tracks of `music/*/ANNOTATIONS`: lines of stem, genres, vocals flag and artist."""
    for listing in context.find_files("ANNOTATIONS", "MUSAN's music/*/ANNOTATIONS", max_depth=3):
        for line_number, cells in _iter_unquoted_rows(listing, None):
            if not cells[0].startswith("music-"):
                continue
            if len(cells) < 4 or cells[2] not in ("Y", "N"):
                raise EarmarkError(
                    f"{listing}, row {line_number}: expected name, genres, Y or N, artist."
                )
            stem, genres, vocals_flag, artist = cells[:4]
            if path := context.find_listed_file(listing.parent, f"{stem}.wav"):
                label = VOCAL if vocals_flag == "Y" else INSTRUMENTAL
                artist = _MUSAN_ARTIST_ALIASES.get(artist, artist)
                yield context.build_row(
                    path, label, artist, genre=genres, source=listing.parent.name
                )
    context.notes.append(
        "Only MUSAN's music is imported. Its vocals flag applies to a whole track, so a clip of "
        "an introduction or a solo is labelled vocal too."
    )


def import_jamendolyrics(context: ImportContext) -> Iterator[Clip]:
    """Yield clips of the songs in `JamendoLyrics.csv`, labeled from `annotations/lines/`."""
    listing = context.find_files("JamendoLyrics.csv", "JamendoLyrics.csv")[0]
    for _, song in _read_records(listing, "filepath", "artist", "language"):
        path = context.find_listed_file(listing.parent / "mp3", song["filepath"])
        if not path:
            continue
        lyrics_directory = listing.parent / "annotations/lines"
        lyrics_path = context.find_listed_file(lyrics_directory, f"{path.stem}.csv")
        if not (lyrics_path and (seconds := context.get_duration(path))):
            continue
        sung_intervals = _read_sung_intervals(lyrics_path)
        for start, end, label in label_song_clips(seconds, sung_intervals, context.clip_seconds):
            language = song["language"] if label == VOCAL else ""
            genre = song.get("genre", "")
            row = context.build_row(path, label, song["artist"], language=language, genre=genre)
            yield replace(row, start=start, end=end)


def _read_sung_intervals(path: Path) -> list[tuple[float, float]]:
    intervals = []
    for line_number, record in _read_records(path, "start_time", "end_time"):
        start, end = record["start_time"], record["end_time"]
        try:
            intervals.append((float(start), float(end)))
        except ValueError as error:
            raise EarmarkError(
                f"{path}, row {line_number}: start_time and end_time must be numbers, "
                f"not {start!r} and {end!r}."
            ) from error
    return intervals


def _read_records(path: Path, *required_columns: str) -> Iterator[tuple[int, dict[str, str]]]:
    table = read_table(path, required_columns[0])
    _require_columns(path, table.columns, *required_columns)
    return (
        (line_number, dict(zip(table.columns, cells, strict=False)))
        for line_number, cells in table.records
    )


def _iter_unquoted_rows(path: Path, delimiter: str | None) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells, treating quotation marks as ordinary characters."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for line_number, line in enumerate(file, 1):
            if line.strip():
                yield line_number, [cell.strip() for cell in line.split(delimiter)]


def _require_columns(path: Path, header: list[str], *required_columns: str) -> None:
    for column in required_columns:
        if column not in header:
            raise EarmarkError(f"{path} has no {column!r} column.")
