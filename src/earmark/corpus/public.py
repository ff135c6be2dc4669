"""The manifests of the public corpora, which substitute for the papers' private data.

Only files in the packaged file lists become clips, regardless of what else is in the directory.
"""

import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath

from earmark.corpus.clip import Clip
from earmark.corpus.datasets.sources import find_listed_files
from earmark.corpus.datasets.timed_events import iter_cough_segmentation_clips, iter_wheeze_clips
from earmark.corpus.lyrics import VOCAL, UltraStarSong, label_song_clips, parse_song
from earmark.errors import EarmarkError

CLIP_SECONDS = 10.0
# The limits on the negative clips of the `sounds` manifest.
MUSIC_CLIPS_PER_TRACK = 5
SENTENCES_PER_LANGUAGE = 25
POSITIVE_KINDS = ("breathing", "cough")
SUNG_LANGUAGES = ("English", "Spanish", "French")
SPOKEN_LANGUAGES = {
    "en": "English",
    "es": "Spanish",
    "ru": "Russian",
    "zh-CN": "Chinese",
    "hi": "Hindi",
    "pa-IN": "Punjabi",
}
ESC_LABELS_BY_TARGET = {"dog": "dog bark", "rooster": "rooster", "sneeze": "person sneeze"}
ESC_FOLD_COUNT = 5
# Out-of-domain audio is partitioned by source into the training background, the backgrounds of the
# test mixes, and a development set. The detector's recipe was chosen on the development set, which
# is in no manifest.
_TRAIN, _TEST, _DEV = "train", "test", "development"
_PARTITION_CYCLE = (_TEST, _TRAIN, _DEV, _TEST, _TRAIN, _TEST, _DEV, _TRAIN, _TEST)
_PARTITIONS_BY_LANGUAGE = {"English": _DEV, "Spanish": _TRAIN, "Russian": _TRAIN}
_PARTITIONS_BY_ESC_FOLD = {"1": _TRAIN, "2": _DEV}
_AUDIO_SUFFIXES = (".flac", ".mp3", ".ogg", ".wav")
# The artists in librosa-data, by a substring of the file name.
_LIBROSA_ARTISTS = {
    "setuniman": "Setuniman",
    "lena-orsa": "Lena Orsa",
    "Hungarian_Dance": "US Army Strings",
    "Kevin_MacLeod": "Kevin MacLeod",
    "admiralbob77": "Admiral Bob",
}


@dataclass(frozen=True)
class PublicManifest:
    """A manifest that is built from the public corpora named in `corpora`."""

    corpora: tuple[str, ...]
    _iter_clips: Callable[[Path], Iterator[Clip]]

    def rows(self, data: str | Path) -> list[Clip]:
        """Return the clips, given the directory `data` that has a subdirectory for each corpus."""
        return list(self._iter_clips(Path(data).absolute()))


@dataclass(frozen=True)
class PublicRecording:
    """An audio file of a public corpus."""

    corpus: str
    listed_path: PurePosixPath  # relative to the corpus, as in its file list
    path: Path

    @property
    def seconds(self) -> float:
        """The duration of the file."""
        from earmark.audio.decode import duration

        return duration(self.path)

    def make_clip(self, label: str, group: str, **extra: str) -> Clip:
        """Return the whole file as a clip, with `extra` as additional manifest columns."""
        name = f"{self.corpus}/{self.listed_path}"
        extra = {"source": self.corpus, "gender": "", "genre": "", **extra}
        return Clip(str(self.path), label, group, name=name, extra=extra)

    def make_truncated_clip(self, label: str, group: str, **extra: str) -> Clip:
        """Return the clip of `make_clip`, limited to its first 10 s."""
        clip = self.make_clip(label, group, **extra)
        return replace(clip, end=CLIP_SECONDS) if self.seconds > CLIP_SECONDS else clip


@dataclass(frozen=True)
class MusicTrack:
    """A music recording with its metadata. `genre` and `language` are empty if unknown."""

    recording: PublicRecording
    artist: str
    genre: str
    language: str
    labeled_intervals: list[tuple[float, float, str]]  # start, end, and vocal or instrumental

    def make_clip(self, label: str, start: float, end: float) -> Clip:
        """Return the interval from `start` to `end` seconds as a clip, grouped by artist."""
        # Corpora capitalize names differently, and an artist must be one group across all of them.
        clip = self.recording.make_clip(label, self.artist.casefold(), genre=self.genre)
        return replace(clip, start=start, end=end)


def load_music_tracks(data_directory: Path) -> list[MusicTrack]:
    """Load the tracks of jamendolyrics, ultrastar and librosa-data from `data_directory`."""
    return [*_load_songs(data_directory), *_iter_librosa_tracks(data_directory)]


def _load_songs(data_directory: Path) -> list[MusicTrack]:
    return [*_iter_jamendo_tracks(data_directory), *_iter_ultrastar_tracks(data_directory)]


def _find_recordings(data_directory: Path, corpus: str) -> dict[str, PublicRecording]:
    """Return the corpus's audio files by listed path. Raise if any listed file is missing."""
    return {
        name: PublicRecording(corpus, PurePosixPath(name), path)
        for name, path in find_listed_files(data_directory, corpus).items()
        if path.suffix in _AUDIO_SUFFIXES
    }


def _iter_jamendo_tracks(data_directory: Path) -> Iterator[MusicTrack]:
    from earmark.corpus.importers.core import import_corpus

    recordings = _find_recordings(data_directory, "jamendolyrics")
    all_clips = import_corpus("jamendolyrics", data_directory / "jamendolyrics").rows
    for name, recording in recordings.items():
        clips = [clip for clip in all_clips if unicodedata.normalize("NFC", clip.name) == name]
        if not clips:
            raise EarmarkError(f"{recording.path} is corrupt. Delete it to download it again.")
        language = max(clip.extra["language"] for clip in clips)  # empty for instrumental clips
        intervals = [(clip.start, clip.end or 0.0, clip.label) for clip in clips]
        yield MusicTrack(recording, clips[0].group, clips[0].extra["genre"], language, intervals)


def _iter_ultrastar_tracks(data_directory: Path) -> Iterator[MusicTrack]:
    for recording in _find_recordings(data_directory, "ultrastar").values():
        song = UltraStarSong({}, [])
        if recording.listed_path.stem != "instrumental":
            song = parse_song(recording.path.with_name("song.txt").read_text(encoding="utf-8-sig"))
        artist, _, _ = recording.listed_path.parent.name.partition(" - ")
        intervals = label_song_clips(recording.seconds, song.sung_intervals, CLIP_SECONDS)
        yield MusicTrack(recording, artist, song.headers.get("GENRE", ""), "English", intervals)


def _iter_librosa_tracks(data_directory: Path) -> Iterator[MusicTrack]:
    for name, recording in _find_recordings(data_directory, "librosa-data").items():
        (artist,) = (artist for substring, artist in _LIBROSA_ARTISTS.items() if substring in name)
        intervals = label_song_clips(recording.seconds, [], CLIP_SECONDS)
        yield MusicTrack(recording, artist, "", "", intervals)


def _iter_sentence_clips(
    data_directory: Path, max_per_language: int | None = None
) -> Iterator[Clip]:
    from earmark.corpus.importers.core import import_corpus

    recordings = _find_recordings(data_directory, "common-voice")
    for locale, language in SPOKEN_LANGUAGES.items():
        imported = import_corpus("common-voice", data_directory / "common-voice" / locale)
        clips = {f"{locale}/{clip.name}": clip for clip in imported.rows}
        for name in [name for name in clips if name in recordings][:max_per_language]:
            gender = clips[name].extra["gender"]
            yield recordings[name].make_truncated_clip(
                language, clips[name].group, gender=gender if gender in ("male", "female") else ""
            )


def _iter_sound_clips(data_directory: Path) -> Iterator[Clip]:
    def label_negative(clip: Clip, kind: str) -> Clip:
        return replace(clip, label="other", extra={**clip.extra, "kind": kind})

    for recording in _find_recordings(data_directory, "coswara").values():
        kind, _, _ = recording.listed_path.stem.partition("-")
        speaker = recording.listed_path.parent.name
        clip = recording.make_truncated_clip("breath-cough", speaker, kind=kind)
        yield clip if kind in POSITIVE_KINDS else label_negative(clip, kind)
    for track in load_music_tracks(data_directory):
        clip_count = min(MUSIC_CLIPS_PER_TRACK, int(track.recording.seconds / CLIP_SECONDS))
        for start in (index * CLIP_SECONDS for index in range(clip_count)):
            yield label_negative(track.make_clip("", start, start + CLIP_SECONDS), "music")
    for clip in _iter_sentence_clips(data_directory, SENTENCES_PER_LANGUAGE):
        yield label_negative(clip, "speech")


def _iter_vocal_clips(data_directory: Path) -> Iterator[Clip]:
    for track in load_music_tracks(data_directory):
        for start, end, label in track.labeled_intervals:
            yield track.make_clip(label, start, end)


def _iter_sung_language_clips(data_directory: Path) -> Iterator[Clip]:
    for track in _load_songs(data_directory):
        for start, end, label in track.labeled_intervals:
            if label == VOCAL and track.language in SUNG_LANGUAGES:
                yield track.make_clip(track.language, start, end)


def _iter_noise_clips(data_directory: Path) -> Iterator[Clip]:
    for recording in _find_recordings(data_directory, "blanket").values():
        yield recording.make_clip("noise", recording.listed_path.stem)


def _iter_esc_clips(data_directory: Path) -> Iterator[Clip]:
    for recording in _find_recordings(data_directory, "esc-10").values():
        fold, source_id, _ = recording.listed_path.stem.split("-")
        _, _, class_name = recording.listed_path.parent.name.partition(" - ")
        yield replace(recording.make_clip(class_name.lower(), source_id), fold=fold)


def _iter_coswara_clips(data_directory: Path, kinds: tuple[str, ...], label: str) -> Iterator[Clip]:
    """Yield the recordings of `kinds`, with the speakers assigned round-robin to five folds."""
    recordings = _find_recordings(data_directory, "coswara").values()
    speakers = sorted({recording.listed_path.parent.name for recording in recordings})
    for recording in recordings:
        if recording.listed_path.stem.startswith(kinds):
            speaker = recording.listed_path.parent.name
            fold = 1 + speakers.index(speaker) % ESC_FOLD_COUNT
            yield replace(recording.make_truncated_clip(label, speaker), fold=str(fold))


def _iter_target_and_speech_clips(target: str, data_directory: Path) -> Iterator[Clip]:
    for clip in _iter_esc_clips(data_directory):
        if clip.label == ESC_LABELS_BY_TARGET[target]:
            yield replace(clip, label=target)
    yield from _iter_coswara_clips(data_directory, ("counting", "vowel"), "other")


def _iter_cough_clips(data_directory: Path) -> Iterator[Clip]:
    """Yield Coswara for training, and another corpus's coughs and 1/5 of the speech for testing."""
    for clip in _iter_coswara_clips(data_directory, ("counting", "vowel"), "other"):
        yield replace(clip, fold=None, split="test" if clip.fold == "1" else "train")
    for clip in _iter_coswara_clips(data_directory, ("cough",), "cough"):
        if clip.fold != "1":
            yield replace(clip, fold=None, split="train")
    for recording in _find_recordings(data_directory, "covid19-cough").values():
        clip = recording.make_truncated_clip("cough", recording.listed_path.stem)
        yield replace(clip, split="test")


def _iter_out_of_domain_clips(partition: str, data_directory: Path) -> Iterator[Clip]:
    """Yield songs, music, ambience and speech that share no source with any detector's clips."""
    for corpora in (("jamendolyrics", "ultrastar"), ("librosa-data",), ("blanket",)):
        clips = []
        for corpus in corpora:
            for name, recording in _find_recordings(data_directory, corpus).items():
                group = "Kevin MacLeod" if "MacLeod" in name else f"{corpus}/{name}"
                clips.append(recording.make_clip("other", group))
        sorted_clips = sorted(clips, key=lambda clip: clip.name)
        groups = list(dict.fromkeys(clip.group for clip in sorted_clips))
        for clip in clips:
            if _PARTITION_CYCLE[groups.index(clip.group) % len(_PARTITION_CYCLE)] == partition:
                yield clip
    for clip in _iter_sentence_clips(data_directory):
        if _PARTITIONS_BY_LANGUAGE.get(clip.label, _TEST) == partition:
            yield replace(clip, label="other")
    for clip in _iter_esc_clips(data_directory):
        is_ambience = clip.label in ("rain", "sea waves")
        if is_ambience and _PARTITIONS_BY_ESC_FOLD.get(str(clip.fold), _TEST) == partition:
            yield replace(clip, label="other", fold=None)


_MUSIC_CORPORA = ("jamendolyrics", "ultrastar", "librosa-data")
_OUT_OF_DOMAIN_CORPORA = (*_MUSIC_CORPORA, "blanket", "common-voice", "esc-10")
PUBLIC: Mapping[str, PublicManifest] = {
    "sounds": PublicManifest(("coswara", *_MUSIC_CORPORA, "common-voice"), _iter_sound_clips),
    "vocals": PublicManifest(_MUSIC_CORPORA, _iter_vocal_clips),
    "sung-language": PublicManifest(("jamendolyrics", "ultrastar"), _iter_sung_language_clips),
    "spoken-language": PublicManifest(("common-voice",), _iter_sentence_clips),
    "blanket": PublicManifest(("blanket",), _iter_noise_clips),
    "esc-10": PublicManifest(("esc-10",), _iter_esc_clips),
    "cough": PublicManifest(("coswara", "covid19-cough"), _iter_cough_clips),
    "cough-segmentation": PublicManifest(("cough-segmentation",), iter_cough_segmentation_clips),
    "wheeze": PublicManifest(("wheeze",), iter_wheeze_clips),
    **{
        name: PublicManifest(("esc-10", "coswara"), partial(_iter_target_and_speech_clips, name))
        for name in ESC_LABELS_BY_TARGET
    },
    "background": PublicManifest(
        _OUT_OF_DOMAIN_CORPORA, partial(_iter_out_of_domain_clips, _TRAIN)
    ),
    "beds": PublicManifest(_OUT_OF_DOMAIN_CORPORA, partial(_iter_out_of_domain_clips, _TEST)),
}
