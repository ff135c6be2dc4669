import csv
import json
import shutil
import subprocess
import sys
import unicodedata
from collections import Counter
from dataclasses import replace
from functools import cache
from pathlib import Path

import openpyxl
import pytest
import soundfile

from earmark.audio.encoding import hash_pcm_samples
from earmark.corpus.datasets import sources
from earmark.corpus.datasets.sources import SOURCES, ListedFile, read_file_list
from earmark.corpus.public import PUBLIC, SPOKEN_LANGUAGES
from earmark.errors import EarmarkError


@pytest.fixture(scope="module")
def load_rows(shared):
    return cache(lambda name: PUBLIC[name].rows(shared / "corpora"))


def symlink_corpora(shared, corpora, data_directory, unicode_form="NFC"):
    for corpus in corpora:
        for file in read_file_list(corpus):
            link = data_directory / corpus / unicodedata.normalize(unicode_form, file.path)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(shared / "corpora" / corpus / file.path)


def strip_paths(rows):
    return [replace(row, path="") for row in rows]


@pytest.mark.parametrize(
    ("name", "labels"),
    [
        ("sounds", {"breath-cough": 260, "other": 441}),
        ("vocals", {"vocal": 193, "instrumental": 84}),
        ("sung-language", {"English": 70, "Spanish": 55, "French": 55}),
        ("spoken-language", dict.fromkeys(SPOKEN_LANGUAGES.values(), 100)),
        ("blanket", {"noise": 8}),
    ],
)
def test_public_manifest_has_published_label_counts(load_rows, name, labels):
    rows = load_rows(name)
    assert Counter(row.label for row in rows) == labels
    assert len({(row.path, row.start) for row in rows}) == len(rows)
    assert {row.extra["source"] for row in rows} == set(PUBLIC[name].corpora)
    assert {row.end - row.start for row in rows if row.end} <= {10}


def test_sounds_manifest_is_grouped_by_speaker_and_has_kind_column(load_rows):
    rows = load_rows("sounds")
    kinds = {
        "breathing": 130,
        "cough": 130,
        "counting": 123,
        "vowel": 63,
        "music": 105,
        "speech": 150,
    }
    assert Counter(row.extra["kind"] for row in rows) == kinds
    assert len({row.group for row in rows if row.extra["source"] == "coswara"}) == 71
    assert max(soundfile.info(row.path).duration for row in rows if row.end is None) <= 10


def test_music_manifests_have_one_group_per_artist(load_rows):
    assert len({row.group for row in load_rows("sung-language")}) == 14
    tracks = {(row.group, row.path) for row in load_rows("vocals")}
    assert Counter(group for group, _ in tracks).most_common(1)[0] == ("kevin macleod", 2)
    assert (len(tracks), len(dict(tracks))) == (22, 21)


def test_gender_column_is_male_female_or_empty(load_rows):
    genders = Counter(row.extra["gender"] for row in load_rows("spoken-language"))
    assert genders == {"male": 387, "female": 66, "": 147}


def test_manifest_ignores_extra_files_and_nfd_names(shared, load_rows, tmp_path):
    symlink_corpora(shared, PUBLIC["vocals"].corpora, tmp_path, "NFD")
    corpus_directory = tmp_path / "jamendolyrics"
    for subdirectory, suffix in (("mp3", "mp3"), ("annotations/lines", "csv")):
        song_path = corpus_directory / subdirectory / f"Fantasma_-_Los_Rombos.{suffix}"
        shutil.copyfile(song_path, song_path.with_stem("HILA_-_Give_Me_the_Same"))
    (tmp_path / "librosa-data/audio/unlisted.ogg").write_bytes(b"")
    rows = PUBLIC["vocals"].rows(tmp_path)
    assert strip_paths(rows) == strip_paths(load_rows("vocals"))
    assert all(Path(row.path).is_file() for row in rows)


def test_packaged_file_lists_match_recordings(shared):
    with (shared / "corpora/files.tsv").open(encoding="utf-8") as file:
        _, *expected = csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
    for row in expected:
        if row[0] == "coswara":
            row[3] = hash_pcm_samples(shared / "corpora/coswara" / row[1])
    packaged = [
        [corpus, file.path, str(file.size), file.sha256]
        for corpus in SOURCES.keys() - {"cough-segmentation", "wheeze", "world-songs"}
        for file in read_file_list(corpus)
    ]
    assert sorted(packaged) == sorted(row for row in expected if row[0] in SOURCES)


@pytest.mark.parametrize("name", PUBLIC)
def test_manifest_error_names_missing_file(tmp_path, name):
    corpus = PUBLIC[name].corpora[0]
    with pytest.raises(
        EarmarkError, match=f"{corpus} .*: {read_file_list(corpus)[0].path} is missing"
    ):
        PUBLIC[name].rows(tmp_path)


@pytest.fixture
def write_corpus(write_files, monkeypatch):
    def write_corpus(corpus, files):
        """Write `files`, and substitute them for the packaged file list."""
        listed_files = [ListedFile(name, 0, "") for name in files]
        monkeypatch.setattr(sources, "read_file_list", lambda _: listed_files)
        return write_files({f"{corpus}/{name}": content for name, content in files.items()})

    return write_corpus


def get_fields(rows):
    return [(row.group, row.label, row.start, row.end, row.split) for row in rows]


def test_cough_segmentation_has_timed_coughs_and_whole_negatives(write_corpus):
    files = {"Data/a.wav": 2, "Data/a.txt": "0.5\t1.0\t\n", "Data/b.wav": 2, "Datasheet.xlsx": ""}
    data = write_corpus("cough-segmentation", files)
    directory = data / "cough-segmentation"
    shutil.copyfile(directory / "Data/b.wav", directory / "Data/unlisted.wav")
    workbook = openpyxl.Workbook()
    for cells in ["ID", "Cough", "Test Recording"], ["a", 1, 0], ["b", 0, 1], ["unlisted", 0, 0]:
        workbook.active.append(cells)
    workbook.save(directory / "Datasheet.xlsx")
    expected = [("a", "cough", 0.5, 1, "train"), ("b", "other", 0, None, "test")]
    assert get_fields(PUBLIC["cough-segmentation"].rows(data)) == expected


def test_wheeze_has_timed_rows_grouped_by_patient(write_corpus):
    def format_events(*kinds):
        events = [{"start": "250", "end": "1500", "type": kind} for kind in kinds]
        return json.dumps({"event_annotation": events})

    files = {
        "train2022_json/7_p1.json": format_events("Wheeze+Crackle", "Rhonchi"),
        "train2022_wav/7_p1.wav": 2,
        "test2022_json/inter_test_json/8_p2.json": format_events("Wheeze"),
        "test2022_wav/8_p2.wav": 2,
    }
    data = write_corpus("wheeze", {f"BioCAS2022/{name}": value for name, value in files.items()})
    assert get_fields(PUBLIC["wheeze"].rows(data)) == [
        ("7", "wheeze", 0.25, 1.5, "train"),
        ("7", "other", 0.25, 1.5, "train"),
        ("8", "wheeze", 0.25, 1.5, "test"),
    ]


def test_wheeze_file_list_has_no_patient_in_both_splits():
    paths = [Path(file.path) for file in read_file_list("wheeze") if file.path.endswith(".wav")]
    assert Counter(path.parent.name for path in paths) == {
        "train2022_wav": 500,
        "test2022_wav": 347,
    }
    patient_splits = {(path.name.partition("_")[0], path.parent.name) for path in paths}
    assert len(dict(patient_splits)) == len(patient_splits)


def test_docs_list_every_pinned_commit():
    page = (Path(__file__).parents[2] / "docs/corpora.md").read_text(encoding="utf-8")
    for name, source in SOURCES.items():
        assert f"| `{name}` | {source.repository} | `{source.commit}` |" in page


def test_importing_public_manifests_does_not_import_numpy():
    code = "import sys, earmark.corpus.public, earmark.corpus.times; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
