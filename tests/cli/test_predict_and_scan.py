import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from inference.small_models import SAMPLE_RATE, concatenate_files
from media import write_media

from earmark import load_model


@pytest.fixture
def long_recording(small, tmp_path):
    """Return a 72 s recording with breathing from 24 s to 48 s."""
    negative_clips = small.clips["other"][:6]
    return write_media(
        tmp_path / "recording.wav",
        concatenate_files(*negative_clips, *small.clips["breath"][:6], *negative_clips),
        SAMPLE_RATE,
    )


def test_predict_csv_and_json_lines_match_model_predict(earmark, small):
    clip = small.clips["breath"][0]
    [expected] = load_model(small.sounds).predict(clip, prior=0.2)
    csv_result = earmark("predict", small.sounds, "--prior", "0.2", clip)
    json_result = earmark("predict", small.sounds, clip, "--format=jsonl", "--prior=breath=0.2")
    [row] = csv_result.rows
    assert (csv_result.status, csv_result.err) == (0, "")
    assert (row["path"], row["label"], row["error"], row["prior:breath"]) == (
        clip,
        "breath",
        "",
        "0.2",
    )
    assert float(row["score"]) == pytest.approx(expected.score, rel=1e-6)
    assert json.loads(json_result.out) | {"voiced_fractions": {}} == vars(expected)


@pytest.mark.parametrize("command", [["predict"], ["scan"], ["scan", "--summary"]])
def test_unreadable_file_produces_error_row_and_exit_status_1(earmark, small, command):
    Path("bad.mp3").write_text("not audio")
    result = earmark(*command, small.sounds, "bad.mp3", "absent.wav", small.clips["breath"][0])
    assert result.status == 1
    assert [(row["label"], bool(row["error"])) for row in result.rows] == [("", True)] * 2 + [
        ("breath", False)
    ]
    assert "2 of 3 files" in result.err


@pytest.mark.parametrize("command", [["predict"], ["scan"], ["scan", "--summary"]])
def test_directory_input_reports_truncated_and_skipped_files(
    earmark, small, long_recording, command
):
    directory = Path("audio")
    directory.mkdir()
    (directory / "truncated").write_bytes(
        long_recording.read_bytes()[: long_recording.stat().st_size * 3 // 4]
    )
    shutil.copy(long_recording, directory / "whole.dat")
    (directory / "notes.txt").write_text("Recorded on Monday.")
    result = earmark(*command, small.sounds, directory)
    assert result.status == 0
    assert [(row["path"], row["note"], row["error"]) for row in result.rows] == [
        ("audio/truncated", "the file is cut short", ""),
        ("audio/whole.dat", "", ""),
    ]
    assert "skipped 1 file that is not audio or video" in result.err
    high_threshold_result = earmark("scan", small.sounds, directory, "--threshold", "1000")
    assert "audio/truncated: the file is cut short" in high_threshold_result.err


def test_constant_signal_is_labeled_no_decision(earmark, small):
    constant_audio = write_media("constant.flac", np.full(25 * 44100, 0.05), 44100)
    for command in (["predict"], ["scan", "--summary"]):
        [row] = earmark(*command, small.sounds, constant_audio).rows
        assert (row["label"], row["note"]) == ("no decision", "silence")


def test_output_escapes_special_characters_in_file_names(earmark, small):
    names = ["=cmd().wav", "two\nlines.wav", "\x1b[2Jwipe\r.wav", "-o.wav", "歌, $x$.wav"]
    if sys.platform == "linux":
        names.append(os.fsdecode(b"caf\xe9.wav"))
    for name in names:
        shutil.copy(small.clips["breath"][0], name)
    rows = earmark("predict", small.sounds, "--", *names).rows
    cells = ["'=cmd().wav", names[1], r"\x1b[2Jwipe\r.wav", "'-o.wav", names[4], r"caf\xe9.wav"]
    assert [(row["path"], row["label"]) for row in rows] == [
        (cell, "breath") for cell in cells[: len(names)]
    ]
    lines = earmark("predict", "--format=jsonl", small.sounds, "--", *names).out.splitlines()
    assert [json.loads(line)["path"] for line in lines] == names
    table = earmark("scan", "--format=table", small.sounds, "--", *names).out.splitlines()
    assert len(table) == 1 + len(names)
    assert all(line.isprintable() for line in table)


@pytest.mark.parametrize(
    "list_contents",
    [
        "é a.wav\nsub/b.wav".encode(),
        "é a.wav\0sub/b.wav\0".encode(),
        '"é a.wav" \r\n\r\n sub\\b.wav\r\n'.encode("utf-8-sig"),
        "é a.wav\r\nsub\r\n".encode("utf-16"),
    ],
)
def test_files_from_accepts_common_encodings_and_separators(earmark, small, list_contents):
    Path("sub").mkdir()
    shutil.copy(small.clips["breath"][0], "é a.wav")
    shutil.copy(small.clips["other"][0], "sub/b.wav")
    Path("list.txt").write_bytes(list_contents)
    rows = earmark("predict", small.sounds, "--files-from", "list.txt").rows
    assert [(row["path"], row["label"]) for row in rows] == [
        ("é a.wav", "breath"),
        ("sub/b.wav", "other"),
    ]


def test_shard_partitions_files_independently_of_other_paths(earmark, small):
    names = [f"{index}.wav" for index in range(60)]

    def get_shard_paths(index, names):
        rows = earmark("predict", small.sounds, *names, "--shard", f"{index}/3").rows
        return [row["path"] for row in rows]

    shards = [get_shard_paths(index, names) for index in (1, 2, 3)]
    assert sorted(name for shard in shards for name in shard) == sorted(names)
    assert min(map(len, shards)) > 10
    assert set(get_shard_paths(2, names[:20:-1])) == set(shards[1]) - set(names[:21])
    assert earmark("predict", small.sounds, "a.wav", "--shard", "0/3").status == 2


def test_scan_rows_audacity_labels_and_summary_are_consistent(earmark, small, long_recording):
    [segment] = earmark("scan", small.sounds, long_recording).rows
    start, end = float(segment["start"]), float(segment["end"])
    assert (start, end) == pytest.approx((24, 48), abs=10)
    labels = earmark("scan", small.sounds, long_recording, "--format", "audacity").out
    assert labels == f"{start:.6f}\t{end:.6f}\tbreath {float(segment['score']):.2f}\n"
    [summary] = earmark("scan", small.sounds, long_recording, "--summary").rows
    assert (summary["score"], summary["start"]) == (segment["score"], segment["peak"])
    assert (summary["ranges"], float(summary["flagged_seconds"])) == ("1", end - start)
    assert earmark("scan", small.sounds, long_recording, "--threshold", "1000").rows == []


def test_scan_summary_table_is_sorted_by_descending_score(earmark, small, long_recording):
    silent_path = write_media("silent.wav", np.zeros(SAMPLE_RATE), SAMPLE_RATE)
    files = [silent_path, small.clips["other"][0], long_recording]
    table = earmark("scan", small.sounds, *files, "--summary", "--format", "table")
    for line, file in zip(table.out.splitlines()[1:], reversed(files), strict=True):
        assert str(file) in line
    assert "prior other 0.5, breath 0.5" in table.err
    assert "no decision (silence)" in earmark("scan", small.sounds, silent_path).err


def test_scan_timeline_writes_one_image_or_a_directory_of_images(earmark, small, long_recording):
    unusual_path = shutil.copy(long_recording, r"$\oops{$ 歌.wav")
    assert earmark("scan", small.sounds, unusual_path, "--timeline", "one.svg").status == 0
    assert "score for breath" in Path("one.svg").read_text()
    assert "exists" in earmark("scan", small.sounds, unusual_path, "--timeline", "one.svg").err
    assert (
        earmark("scan", small.language, long_recording, unusual_path, "--timeline", "all").status
        == 0
    )
    assert [file.read_bytes()[1:4] for file in Path("all").iterdir()] == [b"PNG"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No input paths"),
        (["a.wav", "--resume"], "-o FILE"),
        (["a.wav", "--false-alarm-rate", "0.001"], "3,000 held-out negative"),
        (["a.wav", "--prior", "1%"], "such as 0.01"),
        (["a.wav", "--prior", "breath=0,1"], "such as 0.01"),
        (["a.wav", "b.wav", "--format", "audacity"], "one file"),
        (["a.wav", "b.wav", "--timeline", "t.png"], "must be a directory"),
        (["--files-from", "absent.txt"], "No such file"),
        (["a.wav", "-o", "."], "is a directory"),
    ],
)
def test_scan_rejects_invalid_arguments_without_output(earmark, small, arguments, message):
    result = earmark("scan", small.sounds, *arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_info_prints_model_card(earmark, small):
    assert "Detects breath against other." in earmark("info", small.sounds).out
    card = json.loads(earmark("info", small.language, "--format", "json").out)
    assert card["classes"] == ["Baikou", "Miatuo", "Seolau", "Toebui"]
