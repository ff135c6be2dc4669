"""`--resume` with real models and audio files."""

import hashlib
import json
import os
import shutil
import time
import zlib
from pathlib import Path

import pytest

from earmark.archive import workers

RESULTS, JOURNAL, BACKUP = Path("out.csv"), Path(".out.csv.journal"), Path("out.csv.removed")


@pytest.fixture
def resume_batch(earmark, small, monkeypatch):
    """Return a function that resumes a batch and returns the names of the files that it scored.

    The working directory contains `in/0.wav` to `in/2.wav`. The function asserts that the rows
    equal those of a new run, in any order.
    """
    Path("project/in").mkdir(parents=True)
    monkeypatch.chdir("project")
    for index, clip in enumerate(small.clips["breath"][:3]):
        shutil.copy(clip, f"in/{index}.wav")
    scored_names, process_item = [], workers.process_item

    def record_item(task, item, read_ahead):
        scored_names.append(Path(item.path).name)
        return process_item(task, item, read_ahead)

    monkeypatch.setattr(workers, "process_item", record_item)

    def run_and_compare(directory="in", output=RESULTS, command=("predict",)):
        expected = earmark(*command, small.sounds, directory)
        scored_names.clear()
        actual = earmark(*command, small.sounds, directory, "-o", output, "--resume")
        assert actual.status == expected.status
        assert sorted(Path(output).read_text().splitlines()) == sorted(expected.out.splitlines())
        return list(scored_names)

    return run_and_compare


@pytest.mark.parametrize("command", [["predict"], ["scan"], ["scan", "--format=jsonl"]])
def test_resume_rescores_replaced_file_with_same_size_and_mtime(resume_batch, small, command):
    resume_batch(command=command)
    original_stat = Path("in/1.wav").stat()
    shutil.copy(small.clips["other"][0], "in/1.wav")
    os.utime("in/1.wav", ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert Path("in/1.wav").stat().st_size == original_stat.st_size
    assert resume_batch(command=command) == ["1.wav"]
    assert not BACKUP.exists()


@pytest.mark.parametrize(("name", "size"), [("1.wav", 20), ("1.wav", 40_000), ("part.wav", 20)])
def test_resume_rescores_partial_upload_only_after_it_changes(resume_batch, name, size):
    complete_audio = Path("in/1.wav").read_bytes()
    upload_path = Path("in/1.wav").rename(f"in/{name}")
    upload_path.write_bytes(complete_audio[:size])
    resume_batch()
    assert resume_batch() == []
    upload_path.rename("in/1.wav").write_bytes(complete_audio)
    assert resume_batch() == ["1.wav"]


@pytest.mark.parametrize(
    ("transfer_directory", "is_absolute", "output"),
    [
        (shutil.move, False, "out.csv"),
        (shutil.move, True, "results/out.csv"),
        (shutil.move, False, "{outside}/out.csv"),
        (shutil.move, True, "{outside}/out.csv"),
        (shutil.copytree, False, "out.csv"),
        (shutil.copytree, True, "results/out.csv"),
        (shutil.copytree, False, "{outside}/out.csv"),
    ],
)
def test_resume_rescores_only_changed_file_in_moved_or_copied_directory(
    resume_batch, small, tmp_path, monkeypatch, transfer_directory, is_absolute, output
):
    output = output.format(outside=tmp_path)
    resume_batch(Path("in").absolute() if is_absolute else "in", output)
    monkeypatch.chdir(transfer_directory(tmp_path / "project", tmp_path / "new" / "location"))
    shutil.copy(small.clips["other"][0], "in/1.wav")
    assert resume_batch(Path("in").absolute() if is_absolute else "in", output) == ["1.wav"]


def test_resume_matches_renamed_files_and_changed_working_directory(resume_batch, monkeypatch):
    resume_batch()
    Path("in").rename("done")
    Path("done/0.wav").rename("done/zero.wav")
    assert resume_batch("done") == []
    monkeypatch.chdir("done")
    assert resume_batch("../done", "../out.csv") == []


def write_version_1_journal(paths):
    """Convert the journal of a CSV file that has one row per file to version 1."""
    settings = json.loads(JOURNAL.read_text().splitlines()[0])["settings"]
    keys = [hashlib.sha256(bytes(Path(path).absolute())).hexdigest()[:24] for path in paths]
    rows = RESULTS.read_bytes().splitlines(keepends=True)
    lines = [
        f"{key} 0 {len(row)} {zlib.crc32(row)}\n"
        for key, row in zip(["header", *keys], rows, strict=True)
    ]
    JOURNAL.write_text(json.dumps(settings) + "\n" + "".join(lines))
    time.sleep(0.02)  # file timestamps have a coarse resolution


@pytest.mark.parametrize(
    ("change", "expected_names"),
    [
        ("none", []),
        ("moved", []),
        ("sorted", []),
        ("replaced", ["1.wav"]),
        ("truncated row", ["2.wav"]),
        ("truncated journal", ["2.wav"]),
        ("renamed", ["0.wav", "1.wav", "2.wav"]),
    ],
)
def test_resume_migrates_version_1_journal(resume_batch, small, tmp_path, change, expected_names):
    resume_batch()
    write_version_1_journal([f"in/{index}.wav" for index in range(3)])
    directory = "in"
    if change == "moved":
        (tmp_path / "project").rename(tmp_path / "elsewhere")
    elif change == "renamed":
        directory = Path("in").rename("done")
    elif change == "sorted":
        RESULTS.write_text("\n".join(sorted(RESULTS.read_text().splitlines(), reverse=True)) + "\n")
    elif change == "replaced":
        shutil.copy(small.clips["other"][0], "in/1.wav")
    elif change.startswith("truncated"):
        os.truncate(JOURNAL, JOURNAL.stat().st_size - 5)
        os.truncate(RESULTS, RESULTS.stat().st_size - 9 * (change == "truncated row"))
    assert resume_batch(directory) == expected_names
    Path(directory).rename("later")
    assert resume_batch("later") == []


def test_resume_reproduces_bytes_with_duplicate_and_missing_paths(earmark, small):
    breath, other = small.clips["breath"][0], small.clips["other"][0]
    arguments = ["predict", small.sounds, "absent.wav", breath, other, breath, "-o", RESULTS]
    assert earmark(*arguments).status == 1
    expected = RESULTS.read_bytes()
    assert expected.count(breath.encode()) == 2
    for size in (len(expected), len(expected) - 9, len(expected) // 2):
        RESULTS.write_bytes(expected[:size])
        assert earmark(*arguments, "--resume").status == 1
        assert RESULTS.read_bytes() == expected


def test_resume_rejects_changed_settings_and_incompatible_results(earmark, small):
    clip = small.clips["breath"][0]
    assert earmark("scan", small.sounds, clip, "-o", RESULTS, "--resume").status == 0
    original_text = RESULTS.read_text()
    for arguments, message in [
        (["scan", small.vocals], "model"),
        (["predict", small.sounds], "command"),
        (["scan", small.sounds, "--prior=0.1"], "prior"),
        (["scan", small.sounds, "--hop=2"], "hop"),
        (["scan", small.sounds, "--summary"], "--summary"),
    ]:
        result = earmark(*arguments, clip, "-o", RESULTS, "--resume")
        assert (result.status, RESULTS.read_text()) == (2, original_text)
        assert message in result.err
    for contents, message in [
        (original_text.partition("\n")[2].encode(), "header row is missing"),
        (original_text.encode("utf-16"), "UTF-8"),
        (original_text.replace(",", ";").replace("0.", "0,").encode(), "decimal commas"),
    ]:
        RESULTS.write_bytes(contents)
        assert message in earmark("scan", small.sounds, clip, "-o", RESULTS, "--resume").err
        assert RESULTS.read_bytes() == contents


@pytest.mark.usefixtures("resume_batch")
def test_resume_rejects_shard_with_different_paths(earmark, small):
    options = ["--shard=1/1", "-o", RESULTS, "--resume"]
    assert earmark("predict", small.sounds, "in", *options).status == 0
    assert "--shard" in earmark("predict", small.sounds, Path("in").absolute(), *options).err


@pytest.mark.parametrize("flags", [[], ["--resume"]])
def test_predict_does_not_overwrite_unrelated_or_input_file(earmark, small, flags):
    Path("notes.csv").write_text("user data")
    assert earmark("predict", small.sounds, "a.wav", "-o", "notes.csv", *flags).status == 2
    assert earmark("predict", small.sounds, "notes.csv", "-o", "notes.csv", "--force").status == 2
    assert Path("notes.csv").read_text() == "user data"
    assert [file.name for file in Path().iterdir()] == ["notes.csv"]
