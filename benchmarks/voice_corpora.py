"""The recordings that shape `ready:vocals` and `ready:language`, and those that test them.

Each speaker, artist, society or source is on one side. A development recording may be used to
choose settings, but the voice heads are fitted only on those under CC BY or CC0.
"""

import argparse
import csv
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import soundfile

from benchmarks.corpus import ensure_corpora
from earmark.corpus.datasets.sources import find_listed_files
from earmark.corpus.download import ensure_corpus
from earmark.corpus.lyrics import INSTRUMENTAL, VOCAL
from earmark.corpus.public import PUBLIC, MusicTrack, load_music_tracks
from earmark.features.pretrained.whisper.languages import get_language_code

Kind = Literal["world-songs", "sentences", "tracks", "counting", "coughs", "breaths", "sounds"]

WORLD_SONGS = "world-songs"
_LAST_DEVELOPMENT_INITIAL = "l"  # of a Glottocode or an artist
_DEVELOPMENT_ESC_FOLDS = ("1", "2", "3")
_SAMPLING_PLUS_ESC_SOURCES = ("40730", "96460")  # the others are CC BY or CC0
_DEVELOPMENT_AMBIENCE = ("boat", "storm", "train", "wind")  # CC BY or CC0
_CC_BY_ARTIST = "kevin macleod"  # every other track is NC, ND, SA or has no license
_KINDS_BY_COSWARA_PREFIX: dict[str, Kind] = {
    "counting": "counting",
    "cough": "coughs",
    "breathing": "breaths",
}


class VoiceRecording(NamedTuple):
    """A whole file, and its expected labels."""

    path: Path
    kind: Kind
    label: str
    """The class of `ready:vocals`."""
    group: str
    is_development: bool
    is_trainable: bool = True
    """Whether it is under CC BY or CC0, and its label holds throughout."""
    language: str | None = None
    """Whisper's code, or None if it has no voice or Whisper lacks its language."""


def parse_data_directory(module: str, description: str | None) -> Path:
    """Return the absolute `--data` directory of the command `python -m MODULE`."""
    parser = argparse.ArgumentParser(prog=f"python -m {module}", description=description)
    parser.add_argument(
        "--data", type=Path, default=Path("data"), help="the directory of the public corpora"
    )
    return parser.parse_args().data.absolute()


def ensure_voice_corpora(data_directory: Path) -> None:
    """Verify or download every corpus of `list_voice_recordings`."""
    manifests = ("vocals", "spoken-language", "esc-10", "cough", "cough-segmentation", "blanket")
    ensure_corpora(data_directory, *manifests)
    ensure_corpus(WORLD_SONGS, data_directory)


def list_voice_recordings(data_directory: Path) -> list[VoiceRecording]:
    """Return the recordings of both sides, from the corpora in `data_directory`."""
    return [
        *_iter_world_songs(data_directory),
        *iter_sentences(data_directory),
        *iter_tracks(data_directory),
        *_iter_coswara_recordings(data_directory),
        *_iter_voiceless_recordings(data_directory),
    ]


def _is_development_group(group: str) -> bool:
    return zlib.crc32(group.encode()) % 3 == 0


def _iter_world_songs(data_directory: Path) -> Iterator[VoiceRecording]:
    paths = find_listed_files(data_directory, WORLD_SONGS)

    def read_table(name: str) -> list[dict[str, str]]:
        with paths[f"cldf/{name}.csv"].open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    societies = {row["ID"]: row for row in read_table("societies")}
    for row in read_table("data"):
        society = societies[row["Soc_ID"]]
        yield VoiceRecording(
            paths[f"cldf/songs/{row['Song_ID']}.mp3"],
            "world-songs",
            VOCAL,
            society["Glottocode"],
            society["Glottocode"][0] <= _LAST_DEVELOPMENT_INITIAL,
            language=get_language_code(society["Name"]),
        )


def iter_sentences(data_directory: Path) -> Iterator[VoiceRecording]:
    """Yield the sentences of Common Voice. A third of the speakers are for development."""
    for clip in PUBLIC["spoken-language"].rows(data_directory):
        is_development, language = _is_development_group(clip.group), get_language_code(clip.label)
        yield VoiceRecording(
            Path(clip.path), "sentences", "speech", clip.group, is_development, language=language
        )


def iter_tracks(data_directory: Path) -> Iterator[VoiceRecording]:
    """Yield the studio tracks. Artists from a to l are for development."""
    return map(_describe_track, load_music_tracks(data_directory))


def _describe_track(track: MusicTrack) -> VoiceRecording:
    artist = track.artist.casefold()  # the corpora capitalize it differently
    is_vocal = any(label == VOCAL for *_, label in track.labeled_intervals)
    return VoiceRecording(
        track.recording.path,
        "tracks",
        VOCAL if is_vocal else INSTRUMENTAL,
        artist,
        artist[0] <= _LAST_DEVELOPMENT_INITIAL,
        artist == _CC_BY_ARTIST,
        get_language_code(track.language) if is_vocal else None,
    )


def _iter_coswara_recordings(data_directory: Path) -> Iterator[VoiceRecording]:
    """Omit the held vowels, which are a voice but neither speech nor a song."""
    for path in find_listed_files(data_directory, "coswara").values():
        if kind := _KINDS_BY_COSWARA_PREFIX.get(path.stem.partition("-")[0]):
            label, speaker = "speech" if kind == "counting" else INSTRUMENTAL, path.parent.name
            yield VoiceRecording(path, kind, label, speaker, not _is_development_group(speaker))


def _iter_voiceless_recordings(data_directory: Path) -> Iterator[VoiceRecording]:
    for clip in PUBLIC["esc-10"].rows(data_directory):
        is_development = clip.fold in _DEVELOPMENT_ESC_FOLDS
        is_trainable = clip.group not in _SAMPLING_PLUS_ESC_SOURCES
        yield VoiceRecording(
            Path(clip.path), "sounds", INSTRUMENTAL, clip.group, is_development, is_trainable
        )
    for clip in PUBLIC["blanket"].rows(data_directory):
        is_development = clip.group in _DEVELOPMENT_AMBIENCE
        yield VoiceRecording(Path(clip.path), "sounds", INSTRUMENTAL, clip.group, is_development)
    # The recordings without a cough are omitted, since many of them are speech.
    clips = PUBLIC["cough-segmentation"].rows(data_directory)
    for clip in {clip.path: clip for clip in clips if clip.label == "cough"}.values():
        yield VoiceRecording(Path(clip.path), "coughs", INSTRUMENTAL, clip.group, True)
    for clip in PUBLIC["cough"].rows(data_directory):
        if clip.extra["source"] == "covid19-cough":
            # Its calls, whose second channel often has chatter, shaped the rule for channels.
            is_call = soundfile.info(clip.path).channels > 1
            yield VoiceRecording(
                Path(clip.path), "coughs", INSTRUMENTAL, clip.group, is_call, False
            )
