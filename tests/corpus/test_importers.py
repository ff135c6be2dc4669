from collections import Counter

import pytest

from earmark.corpus.importers.core import import_corpus
from earmark.corpus.manifest import read_manifest, write_manifest
from earmark.errors import EarmarkError


def get_fields(rows, *fields):
    return [tuple(getattr(row, field) for field in fields) for row in rows]


def test_import_folders_shares_subdirectory_groups_across_classes(write_files):
    directory = write_files(
        {"cat/Ann/day/1.wav": 1, "dog/ann/1.wav": 1, "dog/notes.txt": "", "x.wav": 1}
    )
    imported = import_corpus("folders", directory)
    assert get_fields(imported.rows, "label", "group") == [("cat", "Ann"), ("dog", "Ann")]
    assert "skipped 1 file that is not audio or video" in imported.warnings[0]
    assert imported.warnings[1:] == ["Excluded 1 file, in no class directory: x.wav"]


def test_import_folders_warns_of_files_without_group_directory(write_files):
    directory = write_files({"cat/1.wav": 1, "dog/1.wav": 1})
    imported = import_corpus("folders", directory)
    assert "in both the training and the test set" in imported.warnings[0]
    write_manifest(directory / "m.csv", imported.rows)
    assert get_fields(read_manifest(directory / "m.csv"), "group") == [
        ("cat/1.wav",),
        ("dog/1.wav",),
    ]


def test_import_folders_treats_train_and_test_directories_as_splits(write_files):
    directory = write_files({"Test/cat/a/1.wav": 1, "train/dog/b/1.wav": 1})
    rows = import_corpus("folders", directory).rows
    assert get_fields(rows, "split", "label", "group") == [
        ("test", "cat", "a"),
        ("train", "dog", "b"),
    ]


def test_import_corpus_splits_long_recordings_and_selects_clips_evenly(write_files):
    directory = write_files(
        {"a/g/long.wav": 9.5, "b/g/short.wav": 0.5, "b/g/broken.wav": "no audio"}
    )
    assert len(import_corpus("folders", directory, clip_seconds=1).rows) == 10
    imported = import_corpus("folders", directory, clip_seconds=1, max_clips=3)
    assert get_fields(imported.rows, "start", "end") == [(1, 2), (4, 5), (7, 8), (0, None)]
    assert {row.group for row in imported.rows} == {"g"}
    assert "unreadable: b/g/broken.wav" in imported.warnings[0]


def test_import_common_voice_ignores_quotes_and_groups_by_speaker(write_files):
    listing = (
        "client_id\tpath\tsentence\tgender\taccents\n"
        'ann\t1.mp3\t"An open quote\tfemale\tus\nbob\t2.mp3\tHi"\t\t\nbob\tgone.mp3\tHi\t\t\n'
    )
    files = {"validated.tsv": listing, "train.tsv": "", "clips/1.mp3": 1, "clips/2.mp3": 1}
    directory = write_files({f"cv-corpus/en/{name}": content for name, content in files.items()})
    imported = import_corpus("common-voice", directory)
    assert get_fields(imported.rows, "label", "group", "split") == [
        ("en", "ann", None),
        ("en", "bob", None),
    ]
    assert imported.rows[0].extra == {"gender": "female", "age": "", "accent": "us"}
    assert "cross-validated by speaker" in imported.warnings[0]
    assert "gone.mp3" in imported.warnings[-1]
    assert get_fields(
        import_corpus("common-voice", directory / "cv-corpus/en").rows, "path"
    ) == get_fields(imported.rows, "path")


@pytest.mark.parametrize(
    ("audio_splits", "splits", "warning"),
    [
        (["dev", "test", "train"], ["dev", "test", "train"], "Its published split is kept"),
        (["dev", "train"], ["test", "train"], "dev is used as test"),
        (["dev", "test"], [None, None], "far too low"),
    ],
)
def test_import_fleurs_keeps_only_speaker_disjoint_splits(
    write_files, audio_splits, splits, warning
):
    line = '7\t1.wav\t"Hi\thi\th i |\t16000\tFEMALE\n'
    files = {f"data/bn_in/{split}.tsv": line for split in ("train", "dev", "test")}
    files |= {f"data/bn_in/audio/{split}/1.wav": 1 for split in audio_splits}
    imported = import_corpus("fleurs", write_files(files))
    assert get_fields(imported.rows, "label", "split") == [("bn_in", split) for split in splits]
    assert imported.rows[0].extra == {"gender": "female"}
    assert warning in imported.warnings[0]


def test_import_musan_reads_vocals_flag_and_artist(write_files):
    files = {
        "music/fma/ANNOTATIONS": "music-fma-0000 pop,rock Y Band\nmusic-fma-0001 jazz N Duo Bach\n",
        "music/fma/music-fma-0000.wav": 1,
        "music/fma/music-fma-0001.wav": 1,
        "speech/librivox/ANNOTATIONS": "speech-librivox-0000 f english\n",
    }
    rows = import_corpus("musan", write_files(files)).rows
    assert get_fields(rows, "label", "group") == [("vocal", "Band"), ("instrumental", "Duo")]
    assert rows[0].extra == {"genre": "pop,rock", "source": "fma"}


def test_import_musan_merges_artist_aliases(write_files):
    artists = ["Kevin_MacLeod", "Kevin_MacLoad", "mounier", "JPMOUNIER"]
    files = {
        "rfm/ANNOTATIONS": "".join(
            f"music-{index} pop N {artist}\n" for index, artist in enumerate(artists)
        )
    }
    rows = import_corpus(
        "musan", write_files(files | {f"rfm/music-{index}.wav": 1 for index in range(4)})
    ).rows
    assert Counter(row.group for row in rows) == {"Kevin_MacLeod": 2, "mounier": 2}


def test_import_corpus_max_per_class_keeps_every_group_within_row_limit(write_files, monkeypatch):
    monkeypatch.setattr("earmark.corpus.importers.core.MAX_ROWS", 6)
    files = {f"big/talker/{index}.wav": 1 for index in range(9)} | {
        f"big/{group}/0.wav": 2 for group in "xy"
    }
    directory = write_files(files | {"small/z/0.wav": 1})
    with pytest.raises(EarmarkError, match="--max-per-class"):
        import_corpus("folders", directory)
    imported = import_corpus("folders", directory, max_per_class=4)
    assert Counter(row.group for row in imported.rows) == {"talker": 2, "x": 1, "y": 1, "z": 1}
    assert (
        "Excluded 7 over the limit of 4 clips per class, 7 of them from 'big'"
        in imported.warnings[0]
    )
    split_rows = import_corpus("folders", directory, max_per_class=4, clip_seconds=0.5).rows
    assert Counter(row.label for row in split_rows) == {"big": 4, "small": 2}


def test_import_jamendolyrics_labels_clips_and_sets_language_of_vocal_clips(write_files):
    files = {
        "JamendoLyrics.csv": "Filepath,Artist,Genre,Language\né.x.mp3,A,Pop,French\nb.mp3,B,,\n",
        "mp3/é.x.mp3": 35,
        "annotations/lines/é.x.csv": 'start_time,end_time,lyrics_line\n12,21,"la, la"\n',
    }
    imported = import_corpus("jamendolyrics", write_files(files))
    assert get_fields(imported.rows, "start", "label", "group", "extra") == [
        (0, "instrumental", "A", {"language": "", "genre": "Pop"}),
        (10, "vocal", "A", {"language": "French", "genre": "Pop"}),
    ]
    assert imported.warnings == ["Excluded 1 file, listed but missing: mp3/b.mp3"]


@pytest.mark.parametrize(
    ("kind", "files", "options", "message"),
    [
        ("commonvoice", {}, {}, "Did you mean 'common-voice'"),
        ("folders", {}, {}, "no usable recording"),
        (
            "folders",
            {},
            {"clip_seconds": float("nan")},
            "--clip-seconds must be finite and at least 0.1",
        ),
        ("folders", {}, {"max_clips": 0}, "--max-clips must be at least 1"),
        ("folders", {"hip hop/1.wav": 1, "hiphop/1.wav": 1}, {}, "only in case or spaces"),
        ("common-voice", {}, {}, "does not contain Common Voice's validated.tsv"),
        ("common-voice", {"validated.tsv": "path\n"}, {}, "no 'client_id' column"),
        ("fleurs", {"x/dev.tsv": "1\ta.wav\n"}, {}, "row 1"),
        ("musan", {"fma/ANNOTATIONS": "music-1 pop maybe Band\n"}, {}, "row 1"),
    ],
)
def test_import_corpus_error_names_cause(write_files, kind, files, options, message):
    with pytest.raises(EarmarkError, match=message):
        import_corpus(kind, write_files(files), **options)


def test_import_corpus_returns_class_counts_of_public_corpora(shared):
    speech_counts = Counter(
        row.label for row in import_corpus("common-voice", shared / "corpora/common-voice").rows
    )
    assert speech_counts == dict.fromkeys(["en", "es", "hi", "pa-IN", "ru", "zh-CN"], 100)
    song_counts = Counter(
        row.extra["language"]
        for row in import_corpus("jamendolyrics", shared / "corpora/jamendolyrics").rows
    )
    assert (song_counts["Spanish"], song_counts["French"]) == (55, 55)
